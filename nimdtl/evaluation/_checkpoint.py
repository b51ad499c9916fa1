"""Finished work on disk, under a name that changes with anything that could change it."""

import inspect
import io
import pickle
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._utils.files import PathLike, atomic_path

_PACKAGES = ("nimdtl", "numpy", "scipy", "scikit-learn", "pandas", "nilearn", "pot")

Arrays = Mapping[str, NDArray[Any]]


@cache
def versions() -> dict[str, str]:
    """The versions that a result depends on."""
    return {"python": sys.version.split()[0]} | {name: version(name) for name in _PACKAGES}


def fingerprint(value: Any) -> str:
    """A digest of data, settings and models."""
    if isinstance(value, pd.DataFrame):
        content = pd.util.hash_pandas_object(value).to_numpy()
        value = [list(value.columns), list(map(str, value.dtypes)), content]
    return str(joblib.hash(value))


def is_versioned(value: Any) -> bool:
    """Whether all code in a model is fixed by `versions`. A caller's own could change unseen."""
    modules = set()

    class Finder(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if inspect.isclass(part) or inspect.isfunction(part):
                modules.add(str(part.__module__).partition(".")[0])
            return NotImplemented

    try:
        Finder(io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return modules <= {"nimdtl", "numpy", "scipy", "sklearn", "pandas", *sys.stdlib_module_names}


class Checkpoint:
    """A folder with one file of plain arrays for each finished job."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Arrays | None:
        """A job's arrays, or None if it never finished or its file was damaged."""
        try:
            with (self.folder / f"{key}.npz").open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except (FileNotFoundError, BadZipFile, EOFError, ValueError):
            return None

    def save(self, key: str, arrays: Arrays) -> None:
        with atomic_path(self.folder / f"{key}.npz") as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]
