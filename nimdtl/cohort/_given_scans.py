"""From the lists and tables of scans that a caller gives as `X` to a column per modality."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from nimdtl._utils.images import DAMAGE, is_image_name, open_image
from nimdtl.maskers import MultimodalMasker, is_absent, is_pattern, modalities_of, scan_columns


def is_scan(value: Any) -> bool:
    if isinstance(value, str):
        return is_image_name(value)
    return isinstance(value, os.PathLike | SpatialImage)


def scans_in(X: Any, masker: Any, known: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A column of scans for each modality, and each row's volume where they are 4D."""
    modalities = (known or ["gm"]) if masker is None else modalities_of(masker)
    if isinstance(masker, MultimodalMasker) or (known and masker is None):
        scans = scan_columns(X, modalities).astype(object)
        return scans.mask(scans.map(is_absent), None), scans[[]]
    listed = _list_of_scans(X)
    counts = list(map(_n_volumes, listed)) if _n_volumes(listed[0]) > 1 else [1] * len(listed)
    rows = [(scan, k) for scan, count in zip(listed, counts, strict=True) for k in range(count)]
    is_indexed = isinstance(X, pd.DataFrame | pd.Series) and len(rows) == len(X)
    scans, volumes = (
        pd.DataFrame({modalities[0]: np.fromiter(cells, object)}, X.index if is_indexed else None)
        for cells in zip(*rows, strict=True)
    )
    return scans, volumes if len(rows) > len(listed) else scans[[]]


def _list_of_scans(X: Any) -> list[Any]:
    if isinstance(X, pd.DataFrame):
        columns = [name for name in X if X[name].dtype.kind == "O" and X[name].map(is_scan).any()]
        if len(columns) != 1:
            raise ValueError(
                f"X must have one column of scans, but has {columns or 'none'} among "
                f"{list(X.columns)[:10]}. For several modalities use a MultimodalMasker."
            )
        X = X[columns[0]]
    if isinstance(X, Iterator | set | frozenset):
        raise ValueError(
            "The scans come in no fixed order, as from a glob, and so cannot be matched to y. "
            "Give a list, or join them by id with `nimdtl.cohort`."
        )
    scans = [X] if isinstance(X, str | os.PathLike | SpatialImage) else list(X)
    if pattern := next(filter(is_pattern, scans), None):
        raise ValueError(
            f"{pattern} is a glob, or does not exist. The order of a glob's matches cannot be "
            "matched to y: give a list of scans, or join them by id with `nimdtl.cohort`."
        )
    if not scans or any(map(is_absent, scans)):
        raise ValueError("X needs a scan in every row. Leave out the rows that have none.")
    return scans


def _n_volumes(scan: Any) -> int:
    # A file that does not open counts as one scan; the masker reports the error.
    with suppress(ValueError, *DAMAGE):
        return (*open_image(scan).shape, 1)[3]
    return 1
