"""Selection within each modality, and as the union of several folds' selections."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.parameters import check_count
from nimdtl.base import CohortSelector
from nimdtl.domains import Domains


class ScopedSelector(CohortSelector):
    """A selector with the options `per_modality` and `union_folds`."""

    per_modality: bool
    union_folds: int | None
    random_state: Any

    def _blocks(self, n_features: int) -> dict[str, NDArray[np.intp]]:
        """The groups of columns to select from, each by itself."""
        if not self.per_modality:
            return modality_columns(None, n_features)
        if not hasattr(self, "feature_names_in_"):
            raise ValueError(
                "`per_modality` reads modalities from column names such as 'gm__Left Hippocampus'. "
                "Pass a DataFrame; in a Pipeline, call `set_output(transform='pandas')`."
            )
        return modality_columns(self.feature_names_in_, n_features)

    def _union_rows(self, domains: Domains) -> list[NDArray[np.intp]]:
        """The training rows of each fold, or nothing if no union is asked for."""
        if self.union_folds is None:
            return []
        check_count("union_folds", self.union_folds, least=2)
        return [train for train, _ in domains.folds(self.union_folds, self.random_state)]
