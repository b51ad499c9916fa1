"""The linear SVM and logistic regression on the target alone, after an optional selection."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nimdtl._baselines.base import ParamGrid, TunedBaseline, cost_grid, logistic_path, on_columns
from nimdtl._solvers.support_vectors import balanced_weights, fit_svm
from nimdtl._utils.types import Floats, Signs
from nimdtl.base import LinearScorer, Scorer
from nimdtl.domains import Domains


class LinearBaseline(TunedBaseline):
    """A linear classifier of the target's rows."""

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
        C: float | None = 1.0,
        balanced: bool = False,
        selector: Any = None,
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.C = C
        self.balanced = balanced
        self.selector = selector
        self.measure = measure

    @property
    def _separates_level(self) -> bool:
        return self.selector is None

    @abstractmethod
    def _path(
        self, X: Floats, signs: Signs, costs: Sequence[float], weights: Floats | None
    ) -> Iterator[LinearScorer]:
        """The classifier at each C."""

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"C": cost_grid(X)}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        kept = np.ones(X.shape[1], bool)
        if self.selector is not None:
            chosen = self._part(self.selector, kept)._select(X, domains)
            kept = chosen if chosen.any() else kept
        in_target = domains.target != 0
        signs = domains.target[in_target]
        weights = balanced_weights(signs) if self.balanced else None
        for scorer in self._path(X[in_target][:, kept], signs, grid["C"], weights):
            yield on_columns(scorer, kept)


class SVMClassifier(LinearBaseline):
    """The linear support vector machine (SVM) on the target alone.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Only `selector` learns from them.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    C : float or None, default=1
        The cost of the loss against ``‖w‖² / 2``. The default is the papers'; None tunes it.
    balanced : bool, default=False
        Whether both classes weigh the same in the loss.
    selector : a selector of `nimdtl.feature_selection`, optional
        Chooses the features first, from this model's tasks, anew in every inner fold.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    Examples
    --------
    >>> from nimdtl.baselines import SVMClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> SVMClassifier(cohort.target).fit(cohort.X, cohort.y).best_params_
    {'C': 1.0}
    """

    def _path(
        self, X: Floats, signs: Signs, costs: Sequence[float], weights: Floats | None
    ) -> Iterator[LinearScorer]:
        fit = fit_svm(X, signs, costs, sample_weight=weights)
        return map(LinearScorer, fit.dual_coef @ X, fit.intercept.tolist())


class LogisticClassifier(LinearBaseline):
    """Logistic regression with an L2 penalty on the target alone.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Only `selector` learns from them.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    C : float or None, default=1
        The cost of the loss against ``‖w‖² / 2``. The default is the papers'; None tunes it.
    balanced : bool, default=False
        Whether both classes weigh the same in the loss.
    selector : a selector of `nimdtl.feature_selection`, optional
        Chooses the features first, from this model's tasks, anew in every inner fold.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    Examples
    --------
    >>> from nimdtl.baselines import LogisticClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> LogisticClassifier(cohort.target, C=None).fit(cohort.X, cohort.y).coef_.shape
    (1, 10)
    """

    def _path(
        self, X: Floats, signs: Signs, costs: Sequence[float], weights: Floats | None
    ) -> Iterator[LinearScorer]:
        return logistic_path(X, signs, costs, weights)
