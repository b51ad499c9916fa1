"""Linear removal of confounds such as age, sex and head size."""

from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import Coding, least_squares, take_columns
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats
from nimdtl.confounds._columns import ColumnAdjuster
from nimdtl.confounds._disease import without_disease
from nimdtl.domains import as_labels, as_names, resolve_stages

_ROWS_PER_COEFFICIENT = 2


class ConfoundRegressor(ColumnAdjuster):
    """Subtract the confounds' linear effect from every other numeric column, and drop them.

    Parameters
    ----------
    confounds : list of str
        Columns of `X`. Text columns are categories, and so are the codes of a site. A missing
        value gets no adjustment.
    stages : list, optional
        All diagnoses, from healthy to ill, for ``reference="healthiest"``.
    reference : {"all", "healthiest"}, default="all"
        The rows from which the effect is estimated: all, with the diagnosis in the model, or those
        of the healthiest stage. Both preserve the disease's effect. Without `y`, all rows are used.

    Attributes
    ----------
    coef_ : ndarray of shape (coded confounds, features)
        Per standard deviation of each confound.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [60, 70, 80, 90, 80], "hippocampus": [4.2, 4.0, 3.8, 3.6, 3.0]})
    >>> y = ["NC", "NC", "NC", "NC", "AD"]
    >>> regressor = ConfoundRegressor(["age"], reference="healthiest")
    >>> regressor.fit_transform(X, y)["hippocampus"].round(2).tolist()
    [3.88, 3.88, 3.88, 3.88, 3.08]
    """

    def __init__(self, confounds: Any, stages: Any = None, reference: str = "all") -> None:
        self.confounds = confounds
        self.stages = stages
        self.reference = reference

    def _learn(self, X: Any, y: Any) -> None:
        check_choice("reference", self.reference, ("all", "healthiest"))
        confounds = as_names(self.confounds)
        values = self._start_fit(X, confounds, [])
        table = take_columns(pd.DataFrame(X), confounds)
        self.coding_ = Coding.fit(table)
        design = np.column_stack([np.ones(len(values)), self.coding_(X)])
        whose = "X"
        if y is not None and self.reference == "all":
            values = without_disease(values, design, y)
        elif y is not None:
            healthiest = resolve_stages(y, self.stages)[0]
            rows = pd.Index(as_labels(y)).isin(healthiest)
            values, design = values[rows], design[rows]
            design[:, 1:] -= design[:, 1:].mean(axis=0)
            whose = f"The healthiest stage, {list(healthiest)},"
        if len(values) < _ROWS_PER_COEFFICIENT * design.shape[1]:
            raise ValueError(
                f"{whose} has {len(values)} training rows: too few to learn the effect of "
                f"{confounds}. Use fewer confounds."
            )
        self.coef_ = least_squares(design, values)[1:]

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        return values - np.einsum("ik,kj->ij", self.coding_(table), self.coef_)
