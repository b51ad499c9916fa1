"""Subspace alignment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
    component_grid,
    cost_grid,
    logistic_path,
)
from nimdtl._baselines.two_domains import TwoDomains
from nimdtl._solvers.axes import feature_axes
from nimdtl._utils.types import Floats
from nimdtl.base import LinearScorer, Scorer
from nimdtl.domains import Domains


class SUBAClassifier(TunedBaseline):
    """A variant of SUBA: subspace alignment, then logistic regression on both domains.

    With the domains' leading principal axes S and T, the target's centred rows are projected by T,
    and the auxiliary ones by S Sᵀ T. It was not checked against the SUBA that Liu et al. cite.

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
        The number of principal axes in each domain. By default it is tuned.
    C : float, optional
        The logistic regression's inverse penalty. By default it is tuned.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    References
    ----------
    Fernando, B., Habrard, A., Sebban, M. and Tuytelaars, T. (2013). Unsupervised visual domain
    adaptation using subspace alignment. International Conference on Computer Vision, 2960-2967.

    Examples
    --------
    >>> from nimdtl.baselines import SUBAClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> SUBAClassifier(cohort.target, n_components=4).fit(cohort.X, cohort.y).coef_.shape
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
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.n_components = n_components
        self.C = C
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"n_components": component_grid(X), "C": cost_grid(X)[::2]}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        mean = both.target.mean(axis=0)
        source, target = both.source, both.target - mean
        if len(source):
            source = source - source.mean(axis=0)
        source_axes, target_axes = feature_axes(source)[1], feature_axes(target)[1]
        for count in grid["n_components"]:
            S, T = source_axes[:, :count], target_axes[:, :count]
            aligned = np.vstack([source @ S @ (S.T @ T), target @ T])
            for fit in logistic_path(aligned, both.signs, grid["C"]):
                coef = T @ fit.coef
                yield LinearScorer(coef, fit.intercept - float(mean @ coef))
