"""Covariates, such as age and sex, as the columns of a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features._standardize import mean_and_sd
from nimdtl._tables import cell_text
from nimdtl._utils.types import Floats
from nimdtl.domains import as_labels, names_a_category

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
