"""Choosing among cross-validated candidates, whose AUCs are noisy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._utils.parameters import check_choice, check_number
from nimdtl._utils.types import Floats
from nimdtl.domains import Domains, count_people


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
