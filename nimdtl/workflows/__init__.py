"""What each command does, as one call: from a cohort to files."""

import lazy_loader

# The stub's names load on first use, so that a command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
