"""Some rows of a table or of a list of scans, such as those in the target."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._utils.types import Signs
from nimdtl.domains import Contrast, people_of


def target_rows(
    X: Any, y: Any, target: Contrast, strata: Any = None
) -> tuple[Any, Signs, NDArray[Any] | None]:
    """The rows of `X` that are in the target, their signs and, if known, their ids."""
    signs, people = target.signs(y if strata is None else strata), people_of(X, y=y)
    if not signs.any():
        raise ValueError(
            f"No row to score is in the target {target}. "
            "Cross-validate with `cv=TargetKFold(target)`."
        )
    rows = np.flatnonzero(signs)
    return take_rows(X, rows), signs[rows], None if people is None else np.asarray(people)[rows]


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """Some rows of a table, an array or a list of scans."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) else np.asarray(X)[rows]
