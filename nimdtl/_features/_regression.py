"""Regressing many columns on covariates, each from the rows in which it is measured.

The design is factorised once. Each pattern of missing values then needs only a downdate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features._scaling import gap_patterns, mean_and_sd
from nimdtl._records import cell_text
from nimdtl._utils.types import Floats
from nimdtl.domains import as_labels, names_a_category

# The relative size below which a singular value or an eigenvalue counts as zero.
_LEAST_SHARE = 1e-10


def orthonormal(design: Floats) -> tuple[Floats, Floats]:
    """A basis of the design's columns, and the coefficients that give it."""
    left, lengths, right = np.linalg.svd(design, full_matrices=False)
    real = lengths > _LEAST_SHARE * lengths.max(initial=0)
    return left[:, real], right[real].T / lengths[real]


def measured_moments(
    design: Floats, values: Floats
) -> Iterator[tuple[NDArray[np.intp], Floats, Floats]]:
    """Each set of columns that are measured in the same rows, with DᵀD and DᵀV over those rows."""
    missing = np.isnan(values)
    total = design.T @ design
    moments = design.T @ (np.where(missing, 0, values) if missing.any() else values)
    patterns, which = gap_patterns(np.ascontiguousarray(missing.T))
    for k, gaps in enumerate(patterns):
        columns, few = np.flatnonzero(which == k), 2 * np.count_nonzero(gaps) < gaps.size
        rows = design[gaps if few else ~gaps]
        yield columns, total - rows.T @ rows if few else rows.T @ rows, moments[:, columns]


def inverse_and_unseen(gram: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse of a basis's Gram matrix on some rows, and its null space."""
    shares, vectors = np.linalg.eigh(gram)
    seen = shares > _LEAST_SHARE
    return vectors[:, seen] / shares[seen] @ vectors[:, seen].T, vectors[:, ~seen]


def least_squares(design: Floats, values: Floats) -> Floats:
    """Each column's coefficients; the minimum-norm solution, where they are not unique."""
    basis, to_coef = orthonormal(design)
    coef = np.zeros((design.shape[1], values.shape[1]))
    for columns, gram, moments in measured_moments(basis, values):
        inverse, unseen = inverse_and_unseen(gram)
        found = to_coef @ (inverse @ moments)
        if unseen.size:
            free = np.linalg.qr(to_coef @ unseen)[0]
            found -= free @ (free.T @ found)
        coef[:, columns] = found
    return coef


def less_fit(values: Floats, design: Floats, coef: Floats) -> Floats:
    """``values - design @ coef``, in the memory order of `values`, which a table has by column."""
    fitted = np.matmul(design, coef, out=np.empty_like(values))
    return np.subtract(values, fitted, out=fitted)


_MAX_LEVELS = 20
# A confound cannot be removed from rows where it is missing, so its effect stays in them.
_MOST_GAPS = 0.2
_MOST_GAPS_IN_A_DIAGNOSIS = 0.5
_FEWEST_ROWS = 5


def take_columns(table: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    """``table[names]``, in a third of the time: pandas makes an index of the names first."""
    place = {name: k for k, name in enumerate(table.columns.tolist())}
    return table.take([place[name] for name in names], axis=1)


def level_names(column: pd.Series) -> NDArray[Any]:
    """A categorical column as text, in which "M" and "m", or 1 and 1.0, are one level."""
    codes, levels = pd.factorize(column)
    names = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in levels]
    names = [name.strip().lower() for name in names]
    return np.array([*names, None], object)[codes]


def in_one_spelling(column: pd.Series) -> pd.Series:
    """A categorical column in which each level is spelt as in its first row."""
    _, first, level = np.unique(level_names(column).astype(str), True, True)
    return column.iloc[first[level]].set_axis(column.index)


def is_category(name: Any, column: pd.Series) -> bool:
    """Whether a column is text, or by its name holds codes. Other whole numbers are numbers."""
    if not pd.api.types.is_numeric_dtype(column.infer_objects()):
        return True
    return names_a_category(name) and bool((column.dropna() % 1 == 0).all())


@dataclass(frozen=True)
class Coding:
    """Confounds as centred, scaled numbers. A missing value or a new category becomes the mean."""

    levels: dict[Any, list[str] | None]
    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "Coding":
        levels: dict[Any, list[str] | None] = dict.fromkeys(table)
        for name, column in table.items():
            if not is_category(name, column):
                continue
            levels[name] = found = sorted(set(level_names(column)) - {None})
            if len(found) > _MAX_LEVELS:
                raise ValueError(
                    f"The column {name!r} has {len(found)} categories, such as "
                    f"{found[0]!r}. Convert it to numbers or, if it is the site, name it in "
                    "`site` (--site), for ComBat."
                )
        mean, sd = mean_and_sd(cls(levels, np.zeros(1), np.ones(1)).unscaled(table))
        return cls(levels, mean, np.where(sd > 0, sd, np.inf))

    @property
    def names(self) -> list[Any]:
        """Those of the coded columns, such as ``age`` and ``sex=m``."""
        return [
            coded
            for name, levels in self.levels.items()
            for coded in ([name] if levels is None else [f"{name}={one}" for one in levels[1:]])
        ]

    def unscaled(self, table: pd.DataFrame) -> Floats:
        """Numbers as they are, and a column of 0 and 1 for each category but the first."""
        columns = [np.empty((len(table), 0))]
        for name, levels in self.levels.items():
            if levels is None:
                columns.append(table[name].to_numpy(float, na_value=np.nan)[:, None])
            else:
                indicators = level_names(table[name])[:, None] == np.array(levels, object)
                columns.append(np.where(indicators.any(axis=1)[:, None], indicators[:, 1:], np.nan))
        return np.hstack(columns)

    def __call__(self, table: pd.DataFrame) -> Floats:
        return np.nan_to_num((self.unscaled(table) - self.mean) / self.scale)


def gap_notes(nuisance: pd.DataFrame, y: Any) -> list[str]:
    """Count missing confounds and sites. With diagnoses, refuse a column that lacks many."""
    gaps = nuisance.isna()
    for name, empty in gaps.items() if y is not None else ():
        groups = [("rows", empty, _MOST_GAPS)] + [
            (f"rows with the diagnosis {cell_text(label)}", rows, _MOST_GAPS_IN_A_DIAGNOSIS)
            for label, rows in empty.groupby(as_labels(y), sort=False)
            if len(rows) >= _FEWEST_ROWS
        ]
        for whose, rows, limit in groups:
            if rows.all() or rows.sum() > max(limit * len(rows), 1):
                raise ValueError(
                    f"The column {name!r} is empty or impossible in {rows.sum()} of {len(rows)} "
                    f"{whose}, so its effect cannot be removed. Fill it in, leave these rows out, "
                    "or take it out of `confounds` (--confounds) or `site` (--site)."
                )
    return [
        f"Not adjusted for {name}, which is missing: {n}." for name, n in gaps.sum().items() if n
    ]
