"""Multi-domain transfer learning (Cheng et al. 2017): its classifier, its search and the whole."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._solvers.support_vectors import balanced_weights, fit_svm
from nimdtl._utils.parameters import check_choice, check_kernel, check_positive
from nimdtl._utils.types import Floats, Mask, Rows, Signs
from nimdtl.base import CohortClassifier, HeldOut, Kernel, Scorer, dual_scorer, weighted_sum
from nimdtl.domains import Domains
from nimdtl.exceptions import NimdtlWarning
from nimdtl.feature_selection import (
    MAX_FEATURES,
    PENALTIES,
    MDTFSFolds,
    auc_noise,
    check_grid,
    domain_signs,
    given_penalties,
    penalty_grid,
)


@dataclass(frozen=True)
class _SVMs:
    """SVMs on the same rows and kernel. `dual_coef` has shape (SVMs, rows)."""

    kernel: Kernel
    rows: Floats
    dual_coef: Floats
    intercept: Floats

    def __call__(self, X: Floats) -> Floats:
        if self.kernel.kind == "linear":
            return self.kernel.weights(self.rows, self.dual_coef) @ X.T + self.intercept[:, None]
        return self.dual_coef @ self.kernel(self.rows, X) + self.intercept[:, None]

    def mixed(self, shares: Floats) -> Scorer:
        intercept = float(shares @ self.intercept)
        return dual_scorer(self.kernel, self.rows, shares @ self.dual_coef, intercept)


@dataclass(frozen=True)
class MDTCEnsemble:
    """The classifiers of one choice of features, for each C and each mix of auxiliary tasks.

    Each one's score is put on a common scale, so that they can be averaged and so that the
    folds' scores can be pooled: on the target's training rows it has unit variance, and zero
    is midway between the classes' means.
    """

    auxiliary: dict[int, _SVMs]
    correction: _SVMs
    costs: Floats
    mixes: Floats
    centre: Floats
    inverse_std: Floats

    def __call__(self, X: Floats) -> Floats:
        """Scores of shape (costs, mixes, rows)."""
        scores = self.correction(X).reshape(*self.inverse_std.shape, len(X))
        scores += _auxiliary_scores(self.auxiliary, self.mixes, X, len(self.costs))
        return (scores - self.centre[..., None]) * self.inverse_std[..., None]

    def mixed(self, shares: Floats) -> Scorer:
        """The sum of the classifiers, weighted by `shares` of shape (costs, mixes)."""
        shares = shares * self.inverse_std
        intercept = self.correction.intercept - self.centre.ravel()
        parts = [replace(self.correction, intercept=intercept).mixed(shares.ravel())]
        parts += [svms.mixed(shares @ self.mixes[:, task]) for task, svms in self.auxiliary.items()]
        return weighted_sum(parts, np.ones(len(parts)))


def _auxiliary_scores(
    auxiliary: dict[int, _SVMs], mixes: Floats, X: Floats, n_costs: int
) -> Floats:
    scores = np.zeros((n_costs, mixes.shape[1], len(X)))
    for task, svms in auxiliary.items():
        scores[:, task] = svms(X)
    return mixes @ scores


class MDTCTrainer:
    """Fits ensembles on the same rows. Each domain's SVM is warm-started from its last fit.

    Parameters
    ----------
    signs : ndarray of shape (domains, rows)
        The target first.
    mixes : ndarray of shape (mixes, domains - 1)
        The auxiliary classifiers' weights.
    """

    def __init__(
        self,
        X: Floats,
        signs: Signs,
        mixes: Floats,
        kernel: str = "linear",
        degree: int = 3,
        balanced: bool = True,
    ) -> None:
        self.mixes, self.kernel, self.degree = mixes, kernel, degree
        self.rows = [X[sign != 0] for sign in signs]
        self.signs = [sign[sign != 0] for sign in signs]
        self.weights = [balanced_weights(sign) if balanced else None for sign in self.signs]
        self.centring_weights = balanced_weights(self.signs[0]) / len(self.signs[0])
        # An inner fold of a tiny cohort can leave a task without one of its classes.
        self.tasks = [
            task
            for task, sign in enumerate(self.signs[1:])
            if mixes[:, task].any() and np.unique(sign).size == 2
        ]
        self.starts = [np.zeros(len(sign)) for sign in self.signs]

    def _fit_svms(
        self, domain: int, support: Mask, costs: Floats, offset: Floats | None = None
    ) -> _SVMs:
        rows, columns = self.rows[domain], np.flatnonzero(support)
        if self.kernel == "linear":
            kernel = Kernel(columns=columns)
            data = rows if support.all() else rows.take(columns, axis=1)
        else:
            kernel = Kernel.scaled(self.kernel, rows, self.degree, columns)
            data = kernel(rows, rows)
        fit = fit_svm(
            data,
            self.signs[domain],
            costs,
            precomputed=self.kernel != "linear",
            offset=offset,
            sample_weight=self.weights[domain],
            start=self.starts[domain] * costs[0],
        )
        self.starts[domain] = fit.dual_coef[0] / costs[0]
        return _SVMs(kernel, rows, fit.dual_coef, fit.intercept)

    def __call__(self, supports: Mask, costs: Floats) -> MDTCEnsemble:
        """Fit on each domain's features, given as a mask of shape (domains, features)."""
        auxiliary = {t: self._fit_svms(t + 1, supports[t + 1], costs) for t in self.tasks}
        offset = _auxiliary_scores(auxiliary, self.mixes, self.rows[0], len(costs))
        correction = self._fit_svms(
            0,
            supports[0],
            np.repeat(costs, len(self.mixes)),
            offset.reshape(-1, offset.shape[-1]),
        )
        scores = offset + correction(self.rows[0]).reshape(offset.shape)
        std = scores.std(axis=-1)
        inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 1e-9)
        return MDTCEnsemble(
            auxiliary, correction, costs, self.mixes, scores @ self.centring_weights, inverse_std
        )


# The features selected on some rows under each setting, of shape (selections, domains, features).
Select = Callable[[Rows, pd.DataFrame], Mask]

# For a kernel whose diagonal is about 1.
_LINEAR_COSTS = np.array([0.5, 1.0, 2.0])
_KERNEL_COSTS = np.array([0.5, 2.0, 8.0])
_PAPER_STEPS = 10
# Candidates with less than this part of the best one's share are not refitted.
_LEAST_SHARE = 0.02
_MAX_HELD_OUT_SCORES = 10**8


def _simplex(n_tasks: int) -> Floats:
    """All weights in steps of 0.1 that sum to 1."""
    picks = combinations_with_replacement(range(n_tasks), _PAPER_STEPS)
    return np.array([np.bincount(pick, minlength=n_tasks) for pick in picks]) / _PAPER_STEPS


def _default_mixes(n_tasks: int) -> Floats:
    """No transfer, equal weights, and each task alone.

    A strongly regularised SVM has small scores, so the weights are allowed to sum to 2.
    """
    equal = np.full(n_tasks, 1 / n_tasks)
    return np.vstack([0 * equal, equal, 2 * np.eye(n_tasks)])


@dataclass(eq=False, repr=False, kw_only=True)
class _MDTCSettings:
    """The parameters of `MDTCClassifier`."""

    C: float | None = None
    auxiliary_weights: Any = None
    kernel: str = "linear"
    degree: int = 3
    balanced: bool = True
    grid: str = "default"
    cv: int = 5
    random_state: Any = 0


@dataclass(eq=False, repr=False, kw_only=True)
class MDTLSettings(_MDTCSettings):
    """The parameters that `MDTLClassifier` and its decoder share."""

    alpha_similarity: float | None = None
    alpha_l1: float | None = None
    alpha_l21: float | None = None
    alpha_manifold: float | None = 0.0
    strategy: int = 1
    transfer_classifier: bool = True
    tol: float = 1e-8


@dataclass(eq=False, repr=False)
class MDTCSearch(_MDTCSettings, CohortClassifier):
    """Cross-validates every candidate, and refits the best ones. Subclasses give the supports."""

    def _selections(self, X: Floats, domains: Domains) -> tuple[pd.DataFrame, Select]:
        """The settings of feature selection to try, one per row, and what applies them."""
        nonzero, n_domains = X != 0, 1 + len(domains.auxiliary["mdtl"])

        def select(rows: Rows, selections: pd.DataFrame) -> Mask:
            return np.tile(nonzero[rows].any(axis=0), (len(selections), n_domains, 1))

        return pd.DataFrame(index=range(1)), select

    def _check_settings(self, n_rows: int) -> None:
        check_grid(self.grid)
        check_kernel(self.kernel, self.degree, n_rows)
        if self.C is not None:
            check_positive("C", self.C)

    def _mixes(self, domains: Domains, n_selections: int) -> Floats:
        """The auxiliary weights to try, of shape (mixes, tasks)."""
        tasks = domains.auxiliary["mdtl"]
        if self.auxiliary_weights is not None:
            given = np.asarray(self.auxiliary_weights, float)
            if given.shape != (len(tasks),) or not (np.isfinite(given) & (given >= 0)).all():
                raise ValueError(
                    "`auxiliary_weights` needs one weight, 0 or more, for each of the tasks "
                    f"{[str(task) for task in tasks]}; got {self.auxiliary_weights!r}."
                )
            return given[None]
        if not tasks:
            return np.zeros((1, 0))
        if self.grid != "paper":
            return _default_mixes(len(tasks))
        n_candidates = n_selections * comb(len(tasks) + _PAPER_STEPS - 1, _PAPER_STEPS)
        if n_candidates * np.count_nonzero(domains.target) > _MAX_HELD_OUT_SCORES:
            raise ValueError(
                f"With {len(tasks)} auxiliary tasks the paper's grid has {n_candidates:,} "
                "candidates, too many for this cohort. Fix `auxiliary_weights` or a penalty, or "
                "use the default grid."
            )
        return _simplex(len(tasks))

    def _costs(self, n_selected: int, n_varying: int) -> Floats:
        if self.C is not None or self.grid == "paper":
            return np.array([self.C or 1.0], float)
        if self.kernel != "linear":
            return _KERNEL_COSTS
        # Selected features carry more signal each, so C scales with the counts' geometric mean.
        return _LINEAR_COSTS / np.sqrt(max(n_selected * n_varying, 1))

    def _trainer(
        self, X: Floats, signs: Signs, rows: Rows, mixes: Floats
    ) -> Callable[[Mask], MDTCEnsemble]:
        """What fits an ensemble on these rows, given each domain's features."""
        kept = np.zeros_like(signs)
        kept[:, rows] = signs[:, rows]
        train = MDTCTrainer(X, kept, mixes, self.kernel, self.degree, self.balanced)
        n_varying = int((X != 0)[rows].any(axis=0).sum())
        return lambda support: train(support, self._costs(int(support[0].sum()), n_varying))

    def _shares(self, auc: Floats, domains: Domains) -> Floats:
        """Each candidate's part in the final model."""
        if self.grid == "paper":
            return (np.arange(auc.size) == auc.argmax()).reshape(auc.shape).astype(float)
        shares = np.exp((auc - auc.max()) / auc_noise(auc.max(), domains))
        # Only one selection stays, so that no feature outside it has a weight.
        shares[np.arange(len(shares)) != shares.sum(axis=(1, 2)).argmax()] = 0
        shares[shares < _LEAST_SHARE * shares.max()] = 0
        return shares / shares.sum()

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        self._check_settings(len(X))
        selections, select = self._selections(X, domains)
        mixes, signs = self._mixes(domains, len(selections)), domain_signs(domains)

        def score_fold(train: Rows, X_test: Floats) -> Floats:
            fit, supports = self._trainer(X, signs, train, mixes), select(train, selections)
            # Many selections share a support, which is fitted once.
            distinct = {support.tobytes(): support for support in supports}
            scores = {key: fit(support)(X_test) for key, support in distinct.items()}
            return np.array([scores[support.tobytes()] for support in supports])

        folds = domains.folds(self.cv, self.random_state)
        parts = [score_fold(train, X[test]) for train, test in folds]
        held_out = HeldOut.collect(parts, domains, folds)
        auc = held_out.auc()
        shares = self._shares(auc, domains)

        best, rows = int(shares.any(axis=(1, 2)).argmax()), np.arange(len(X))
        (support,) = select(rows, selections[best : best + 1])
        ensemble = self._trainer(X, signs, rows, mixes)(support)
        self.auxiliary_ = domains.auxiliary["mdtl"]
        self.auxiliary_weights_ = shares.sum(axis=(0, 1)) @ mixes
        self.support_ = support[np.append(True, self.auxiliary_weights_ > 0)].any(axis=0)
        used = np.argsort(-shares, axis=None, kind="stable")[: np.count_nonzero(shares)]
        _, cost, mix = np.unravel_index(used, shares.shape)
        self.candidates_ = pd.DataFrame(
            dict(zip(selections, selections.to_numpy()[best], strict=True))
            | {"n_features": support[0].sum(), "C": ensemble.costs[cost]}
            | {str(task): mixes[mix, k] for k, task in enumerate(self.auxiliary_)}
            | {"auc": auc.flat[used], "share": shares.flat[used]}
        )
        return ensemble.mixed(shares[best]), np.tensordot(shares, held_out.scores, 3)


class MDTCClassifier(MDTCSearch):
    """Mix one SVM per auxiliary task, and correct the mix on the target (Cheng et al., Eq. 5, 6).

    It uses every feature; `MDTLClassifier` selects some first.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    prior : float or "empirical", optional
        The probability of the positive class before the scan is seen; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    C : float, optional
        The cost of margin violations in every SVM, on z-scored features. None tunes it.
    auxiliary_weights : array-like of shape (tasks,), optional
        The weight of each auxiliary SVM. None tunes them.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        Gamma is one over the features' total variance. A non-linear model holds its support
        vectors, which are subjects' rows.
    degree : int, default=3
        Of the polynomial kernel.
    balanced : bool, default=True
        Whether both classes of a task weigh the same, or all its rows do, as in the paper.
    grid : {"default", "paper"}, default="default"
        The default averages the candidates whose inner AUC is near the best, and can give the
        auxiliary tasks no weight. ``"paper"`` tries weights that sum to 1 in steps of 0.1, at
        ``C=1`` unless it is given, and keeps the single best.
    cv : int, default=5
        Inner folds, by person.
    random_state : int, default=0
        Seeds the inner folds.

    Attributes
    ----------
    auxiliary_ : list of Contrast
        The auxiliary tasks.
    auxiliary_weights_ : ndarray of shape (tasks,)
        Their mean weights over the averaged candidates.
    candidates_ : DataFrame
        The averaged candidates, best first: their settings, ``share`` and inner ``auc``. That
        AUC chose them, so it overstates their accuracy.
    coef_ : ndarray of shape (1, features)
        The weights in `decision_function`, for the linear kernel.
    intercept_ : ndarray of shape (1,)
        Its constant, for the linear kernel.

    References
    ----------
    Cheng et al. (2017). Multi-domain transfer learning for early diagnosis of Alzheimer's disease.
    Neuroinformatics, 15(2), 115-132. doi:10.1007/s12021-016-9318-5

    Examples
    --------
    >>> from nimdtl.classifiers import MDTCClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(50)
    >>> model = MDTCClassifier(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> [str(task) for task in model.auxiliary_]
    ['NC vs AD', 'NC vs sMCI+pMCI']
    """


# (similarity, sparsity), as shares of their scales. The first barely couples the domains.
_DEFAULT_GRID = ((0.03, 0.03), (3.0, 0.06))
# Those sparsities suit an atlas of this size. A finer one has more regions to leave out.
_USUAL_REGIONS = 120
_MAX_SPARSER = 3
# Times the square root of the number of features: 32 of 102 regions, and 101 of 1,000.
_SELECTED_PER_ROOT = 3.2


def _largest(coef: Floats, count: int) -> Mask:
    """Where the `count` largest weights are, along the last axis. A zero is never among them."""
    ranks = np.argsort(-np.abs(coef), axis=-1, kind="stable").argsort(axis=-1)
    return (ranks < count) & (coef != 0)


@dataclass(eq=False, repr=False)
class MDTLClassifier(MDTLSettings, MDTCSearch):
    """Select features as `MDTFSSelector` does, then classify as `MDTCClassifier` does.

    Both steps are tuned together, on the held-out AUC of the whole model. Only the selected
    features have a weight.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    prior : float or "empirical", optional
        The probability of the positive class before the scan is seen; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    C : float, optional
        The cost of margin violations in every SVM, on z-scored features. None tunes it.
    auxiliary_weights : array-like of shape (tasks,), optional
        The weight of each auxiliary SVM. None tunes them.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        Gamma is one over the features' total variance. A non-linear model holds its support
        vectors, which are subjects' rows.
    degree : int, default=3
        Of the polynomial kernel.
    balanced : bool, default=True
        Whether both classes of a task weigh the same, or all its rows do, as in the paper.
    grid : {"default", "paper"}, default="default"
        The default selects at most 3.2 times the square root of the number of features (32 of 102),
        unless `alpha_l1` or `alpha_l21` is fixed above 0, and averages classifiers on them.
        ``"paper"`` tries ten values of each penalty and auxiliary weights in steps of 0.1, at
        ``C=1`` unless it is given, and keeps the single best.
    cv : int, default=5
        Inner folds, by person.
    random_state : int, default=0
        Seeds the inner folds.
    alpha_similarity : float, optional
        The penalty on the differences between the target's weights and each auxiliary task's.
        For each penalty, 0 switches it off and None tunes it on the held-out AUC.
    alpha_l1 : float, optional
        The L1 penalty, which drops a feature from single domains.
    alpha_l21 : float, optional
        The L2,1 penalty, which drops a feature from all domains.
    alpha_manifold : float or None, default=0
        The further penalty of M2TFS, as in `MDTFSSelector`.
    strategy : {1, 2}, default=1
        Whether the auxiliary SVMs use the target's features (1), or each its own (2).
    transfer_classifier : bool, default=True
        False follows the selection with a plain SVM on the target.
    tol : float, default=1e-8
        The selection's duality gap at which to stop, as a share of the objective at zero.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
        The selected features; with ``strategy=2``, those of every domain in use. No other feature
        has a weight.
    auxiliary_ : list of Contrast
        The auxiliary tasks.
    auxiliary_weights_ : ndarray of shape (tasks,)
        Their mean weights over the averaged candidates.
    candidates_ : DataFrame
        The averaged candidates, best first: their settings, ``share`` and inner ``auc``. That
        AUC chose them, so it overstates their accuracy.
    coef_ : ndarray of shape (1, features)
        The weights in `decision_function`, for the linear kernel.
    intercept_ : ndarray of shape (1,)
        Its constant, for the linear kernel.

    References
    ----------
    Cheng et al. (2017). Multi-domain transfer learning for early diagnosis of Alzheimer's disease.
    Neuroinformatics, 15(2), 115-132. doi:10.1007/s12021-016-9318-5

    Examples
    --------
    >>> from nimdtl import MDTLClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> train, test = make_cohort(100), make_cohort(100, random_state=1)
    >>> model = MDTLClassifier(target=("sMCI", "pMCI")).fit(train.X, train.y)
    >>> model.score(test.X, test.y) > 0.6
    True
    """

    _max_features = MAX_FEATURES

    def _check_settings(self, n_rows: int) -> None:
        super()._check_settings(n_rows)
        check_choice("strategy", self.strategy, (1, 2))
        if not self.transfer_classifier and self.auxiliary_weights is not None:
            raise ValueError(
                "`auxiliary_weights` have no effect with `transfer_classifier=False`. Drop one."
            )

    def _selections(self, X: Floats, domains: Domains) -> tuple[pd.DataFrame, Select]:
        given = given_penalties(self)
        problems = MDTFSFolds(X, domain_signs(domains), manifold=self.alpha_manifold != 0)
        n_varying = X.any(axis=0).sum()
        sparser = np.clip(np.sqrt(n_varying / _USUAL_REGIONS), 1, _MAX_SPARSER)
        default = [(similarity, sparser * sparsity) for similarity, sparsity in _DEFAULT_GRID]
        grid = penalty_grid(problems.problem(), given, self.grid, default)
        most = X.shape[1]
        if self.grid == "default" and not (given[2:] > 0).any():
            most = round(_SELECTED_PER_ROOT * np.sqrt(n_varying))
        select_all = super()._selections(X, domains)[1]

        def select(rows: Rows, selections: pd.DataFrame) -> Mask:
            penalties, chosen = selections.to_numpy(), select_all(rows, selections)
            sparse = penalties[:, 2:].any(axis=1)
            if sparse.any():
                path = problems.problem(rows).solve(penalties[sparse], self.tol)
                chosen[sparse] = _largest(path.coef, most)
            return chosen if self.strategy == 2 else np.broadcast_to(chosen[:, :1], chosen.shape)

        return pd.DataFrame(grid, columns=PENALTIES), select

    def _mixes(self, domains: Domains, n_selections: int) -> Floats:
        if self.transfer_classifier:
            return super()._mixes(domains, n_selections)
        return np.zeros((1, len(domains.auxiliary["mdtl"])))

    @property
    def _separates_level(self) -> bool:
        return False

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        learnt = super()._learn(X, domains)
        if not self.candidates_["n_features"].any():
            warnings.warn(
                "MDTL selected no feature for the target. Lower `alpha_l1` or `alpha_l21`.",
                NimdtlWarning,
                stacklevel=3,
            )
        return learnt
