from nimdtl._solvers.rmltfl import *  # noqa: F403
