"""Feature-level domain adaptation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
    cost_grid,
)
from nimdtl._baselines.two_domains import TwoDomains
from nimdtl._utils.types import Floats
from nimdtl.base import LinearScorer, Scorer
from nimdtl.domains import Domains


def dropout_rates(source: Floats, target: Floats) -> Floats:
    """Each feature's dropout rate: how much less often it is present in the target.

    A region is never zero, so it counts as present where it is above the cohort's mean. Half a
    subject is added on either side, which keeps every rate below 1.
    """
    in_source = ((source > 0).sum(axis=0) + 0.5) / (len(source) + 1)
    in_target = ((target > 0).sum(axis=0) + 0.5) / (len(target) + 1)
    return np.maximum(1 - in_target / in_source, 0)


class FLDAClassifier(TunedBaseline):
    """A variant of feature-level domain adaptation: the expected squared loss under dropout.

    An auxiliary row's feature is dropped at its rate θ and otherwise scaled by 1 / (1 - θ), which
    adds the variance x² θ / (1 - θ). The target's rows are used as they are. The rates are
    nimdtl's own, and the method was not checked against the paper.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        The first is the task to borrow from; by default the widest. Empty means none.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    alpha : float, optional
        The L2 penalty. By default it is tuned.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    References
    ----------
    Kouw et al. (2016). Feature-level domain adaptation.

    Examples
    --------
    >>> from nimdtl.baselines import FLDAClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> FLDAClassifier(cohort.target).fit(cohort.X, cohort.y).coef_.shape
    (1, 10)
    """

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        cv: int = 5,
        bagging: bool = False,
        random_state: Any = 0,
        alpha: float | None = None,
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.alpha = alpha
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"alpha": [4 / cost for cost in cost_grid(X)]}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        rates = dropout_rates(both.source, both.target)
        variance = (both.source**2).sum(axis=0) * rates / (1 - rates)
        for alpha in grid["alpha"]:
            # A penalty for each feature is a penalty of 1 on rescaled features.
            scale = 1 / np.sqrt(alpha + variance)
            ridge = Ridge(alpha=1).fit(both.X * scale, both.signs)
            yield LinearScorer(ridge.coef_ * scale, float(ridge.intercept_))
