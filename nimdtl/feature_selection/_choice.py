"""What selectors share: selecting by modality and over folds, and choosing among candidates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.parameters import check_choice, check_count, check_number
from nimdtl._utils.types import Floats
from nimdtl.base import CohortSelector
from nimdtl.domains import Domains, count_people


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


def check_grid(grid: Any) -> None:
    """Refuse an unknown name."""
    check_choice("grid", grid, ("default", "paper"))


def check_penalty(name: str, value: Any) -> None:
    """Refuse a penalty that is negative or infinite."""
    rule = "a positive number, 0 to switch it off, or None to tune it"
    check_number(name, 0 if value is None else value, rule, lambda alpha: 0 <= alpha < np.inf)


def auc_noise(best: float, domains: Domains) -> float:
    """The approximate standard error of the difference in AUC of two similar candidates.

    It is a third of the binomial standard error, since candidates err on the same people.
    """
    n_negative, n_positive = count_people(domains.target, domains.person)
    variance = max(best * (1 - best), 0.01) * (1 / n_negative + 1 / n_positive)
    return float(np.sqrt(variance) / 3)


def rank_selections(
    auc: Floats, sizes: NDArray[Any], grid: str, domains: Domains
) -> NDArray[np.intp]:
    """The candidates in order of preference: first the smallest of those near the best.

    The paper's grid counts only ties as near. Empty selections come last.
    """
    auc = np.where(sizes > 0, auc, -1)
    margin = 0 if grid == "paper" else auc_noise(auc.max(), domains)
    return np.lexsort((-auc, sizes, auc < auc.max() - margin))
