"""The rules of the layout that import-linter cannot state."""

import ast
import re
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import nimdtl

ROOT = Path(nimdtl.__file__).parent
# A wheel also holds the atlases, with the script that derived them.
SOURCES = [path for path in ROOT.rglob("*.py") if "_atlas_data" not in path.parts]
TREES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in SOURCES}


def nodes(kind):
    return [
        (path, n) for path, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, kind)
    ]


def test_a_sub_package_uses_another_only_through_its_exports():
    trespasses = []
    for path, node in nodes(ast.ImportFrom):
        for alias in node.names:
            top, *rest = f"{node.module}.{alias.name}".split(".")
            if top == "nimdtl" and rest[0] != path.parts[0]:
                trespasses += [f"{path}: {name}" for name in rest[1:] if name.startswith("_")]
    assert trespasses == []


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_released_name_still_imports():
    lines = Path(__file__).with_name("released_names.txt").read_text().splitlines()
    for module, *names in map(str.split, lines):
        assert set(names) <= set(import_module(module).__all__)
        assert all(hasattr(import_module(module), name) for name in names)


def test_the_wheel_lists_every_file_that_is_not_code():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    listed = project["tool"]["setuptools"]["package-data"]
    patterns = [*listed["*"], *listed["nimdtl.preprocessing"], "*.py", "*.pyc", "_solvers/*"]
    files = (path for path in ROOT.rglob("*") if path.is_file() and "_atlas_data" not in path.parts)
    assert [path for path in files if not any(map(path.match, patterns))] == []


def test_data_travel_in_arguments():
    assert [path for path, node in nodes(ast.Attribute) if node.attr == "attrs"] == []
    assert [path for path in SOURCES if "ContextVar" in path.read_text("utf-8")] == []
    stack = re.compile(r"walk_stack|_getframe|inspect\.stack|currentframe|extract_stack")
    assert sum(len(stack.findall(path.read_text("utf-8"))) for path in SOURCES) == 1
