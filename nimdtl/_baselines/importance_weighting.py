"""Importance weighting of the auxiliary subjects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
    cost_grid,
    logistic_path,
)
from nimdtl._baselines.two_domains import TwoDomains
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats
from nimdtl.base import Scorer
from nimdtl.domains import Domains


def importance_weights(both: TwoDomains, cost: float) -> Floats:
    """Row weights: 1 in the target; elsewhere a domain discriminator's odds, averaging 1."""
    weights = np.ones(len(both.X))
    if len(both.source):
        domain = np.where(both.in_target, 1, -1).astype(np.int8)
        (discriminator,) = logistic_path(both.X, domain, [cost], balanced_weights(domain))
        weights[~both.in_target] = len(both.source) * softmax(discriminator(both.source))
    return weights


class IWClassifier(TunedBaseline):
    """Importance weighting: auxiliary subjects who resemble the target's get more weight.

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
    C : float, optional
        The logistic regression's inverse penalty. By default it is tuned.
    discriminator_C : float, default=0.01
        The inverse penalty of the logistic regression that tells the domains apart.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    References
    ----------
    Shimodaira, H. (2000). Improving predictive inference under covariate shift by weighting the
    log-likelihood function. Journal of Statistical Planning and Inference, 90, 227-244.

    Examples
    --------
    >>> from nimdtl.baselines import IWClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> list(IWClassifier(cohort.target).fit(cohort.X, cohort.y).best_params_)
    ['C']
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
        C: float | None = None,
        discriminator_C: float = 0.01,
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.C = C
        self.discriminator_C = discriminator_C
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        check_positive("discriminator_C", self.discriminator_C)
        return {"C": cost_grid(X)}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        weights = importance_weights(both, self.discriminator_C)
        return logistic_path(both.X, both.signs, grid["C"], weights)
