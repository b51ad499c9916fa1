"""Clinical categories, such as sex or a genotype, as features."""

from typing import Any

import pandas as pd

from nimdtl._features import Coding, level_names
from nimdtl._utils.feature_names import CLINICAL, feature_name, without_modality
from nimdtl._utils.types import Floats
from nimdtl.confounds._columns import ColumnAdjuster
from nimdtl.domains import as_names


class CategoryCoder(ColumnAdjuster):
    """Replace each of these columns by one of 0 and 1 for each of its categories but the first.

    The new columns are named like ``clinical__sex=m``. A gap stays a gap.
    """

    def __init__(self, categorical: Any) -> None:
        self.categorical = categorical

    def _learn(self, X: Any, y: Any) -> None:
        names = as_names(self.categorical)
        self._start_fit(X, names, [])
        levels = pd.DataFrame({name: level_names(X[name]) for name in names}, dtype="category")
        self.coding_ = Coding.fit(levels)

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        return values

    def _indicators(self) -> list[str]:
        return [
            feature_name(CLINICAL, f"{without_modality(name, CLINICAL)}={level}")
            for name, levels in self.coding_.levels.items()
            for level in (levels or [])[1:]
        ]

    def _transform(self, X: Any) -> pd.DataFrame:
        others = super()._transform(X)
        coded = pd.DataFrame(self.coding_.unscaled(X), others.index, self._indicators())
        return pd.concat([others, coded], axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the output's columns."""
        return pd.Index([*super().get_feature_names_out(), *self._indicators()], object).to_numpy()
