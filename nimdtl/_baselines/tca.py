"""Transfer component analysis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh

from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
    component_grid,
    logistic_path,
)
from nimdtl._baselines.two_domains import TwoDomains
from nimdtl._utils.parameters import check_kernel, check_positive
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import Kernel, LinearScorer, Scorer, dual_scorer
from nimdtl.domains import Domains


def transfer_components(K: Floats, in_target: Mask, mu: float) -> Floats:
    """The eigenvectors W of (K L K + mu I)⁻¹ K H K, the leading first, scaled to unit variance.

    H centres, and K L K is the outer product of the difference between the domains' mean rows.
    """
    difference = np.zeros(K.shape[1])
    if not in_target.all():
        difference = K[~in_target].mean(axis=0) - K[in_target].mean(axis=0)
    centred = K - K.mean(axis=0)
    discrepancy = np.outer(difference, difference) + mu * np.eye(difference.size)
    variances, W = eigh(centred.T @ centred / len(K), discrepancy)
    kept = np.flatnonzero(variances > 1e-12 * variances.max(initial=0))[::-1]
    return W[:, kept] / np.sqrt(variances[kept])


class TCAClassifier(TunedBaseline):
    """Transfer component analysis, then logistic regression on both domains' components.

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
    n_components : int, optional
        The number of transfer components. By default it is tuned.
    C : float, optional
        The logistic regression's inverse penalty. By default it is tuned.
    mu : float, default=1
        The penalty on the components' coefficients, against the distance between the domains.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        The last two keep the training rows in the model.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    References
    ----------
    Pan, S. J., Tsang, I. W., Kwok, J. T. and Yang, Q. (2011). Domain adaptation via transfer
    component analysis. IEEE Transactions on Neural Networks, 22, 199-210.

    Examples
    --------
    >>> from nimdtl.baselines import TCAClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> TCAClassifier(cohort.target, n_components=4).fit(cohort.X, cohort.y).coef_.shape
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
        n_components: int | None = None,
        C: float | None = None,
        mu: float = 1.0,
        kernel: str = "linear",
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.n_components = n_components
        self.C = C
        self.mu = mu
        self.kernel = kernel
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        check_positive("mu", self.mu)
        return {"n_components": component_grid(X), "C": [0.001, 0.01, 1.0]}

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        check_kernel(self.kernel, 3, len(TwoDomains.stack(X, domains).X))
        return super()._learn(X, domains)

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        scorer: Callable[[Floats, float], Scorer] = LinearScorer
        if self.kernel == "linear":
            # With X = U S Vᵀ, X V S is the kernel X Xᵀ up to a rotation, and has fewer columns.
            _, S, Vt = np.linalg.svd(both.X, full_matrices=False)
            W = Vt.T * S @ transfer_components(both.X @ (Vt.T * S), both.in_target, self.mu)
            components = both.X @ W
        else:
            kernel = Kernel.scaled(self.kernel, both.X)
            K = kernel(both.X, both.X)
            W = transfer_components(K, both.in_target, self.mu)
            components, scorer = K @ W, partial(dual_scorer, kernel, both.X)
        for count in grid["n_components"]:
            for fit in logistic_path(components[:, :count], both.signs, grid["C"]):
                yield scorer(W[:, :count] @ fit.coef, fit.intercept)
