"""How a column's name carries its modality or role: ``gm__Left Hippocampus``, ``confound__age``."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

MODALITY_SEPARATOR = "__"
# The prefixes of columns that are no brain regions. Only the first are features.
ROLES = CLINICAL, CONFOUND, SITE = "clinical", "confound", "site"
# The modality of a table of regions that was given no name, where there are others.
TABLE = "table"


def feature_name(modality: str, name: str) -> str:
    """A name under its modality; the name itself under the modality ``""``."""
    return f"{modality}{MODALITY_SEPARATOR}{name}" if modality else name


@lru_cache(maxsize=2**15, typed=True)
def split_feature(column: object) -> tuple[str, str]:
    """A column's modality, ``""`` if it names none, and its name within that modality."""
    modality, separator, name = str(column).partition(MODALITY_SEPARATOR)
    modality = modality.lower() if modality.lower() in ROLES else modality
    return (modality, name) if separator and modality else ("", str(column))


@lru_cache(maxsize=2**15, typed=True)
def modality_of(column: object) -> str:
    """A column's modality, or ``""``."""
    return split_feature(column)[0]


def without_modality(column: object, modality: str) -> str:
    """A column's name, less its prefix if it is of this modality."""
    own, name = split_feature(column)
    return name if own == modality else str(column)


def modality_columns(names: Any, n_features: int) -> dict[str, NDArray[np.intp]]:
    """The positions of each modality's columns. Without names, all are of the modality ``""``."""
    modalities = [""] * n_features if names is None else [modality_of(name) for name in names]
    return {key: np.flatnonzero(np.array(modalities) == key) for key in dict.fromkeys(modalities)}


def some_of(names: Iterable[object], limit: int = 6) -> str:
    """List the first few names, and count the rest."""
    listed = list(map(str, names))
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
