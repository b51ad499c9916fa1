"""numpydoc's validation of every public function, class and method."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.validate import validate

API_PAGE = Path(__file__).parents[1] / "docs" / "api.md"
# The summary starts beside the quotes, and an extended summary and "See Also" are optional.
WAIVED = {"GL01", "GL02", "ES01", "SA01", "SS06"}


def public_objects():
    for module in map(import_module, re.findall(r"automodule:: (\S+)", API_PAGE.read_text())):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and not name.endswith("Warning"):
                yield f"{module.__name__}.{name}", WAIVED
            for method, function in inspect.getmembers(value, inspect.isfunction):
                if not method.startswith("_") and function.__module__.startswith("nimdtl"):
                    yield f"{module.__name__}.{name}.{method}", WAIVED | {"EX01"}


OBJECTS = dict(public_objects())


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring(name):
    assert [error for error in validate(name)["errors"] if error[0] not in OBJECTS[name]] == []
