"""The papers' methods of domain adaptation: IW, TCA, SUBA, FLDA and TrAdaBoost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.special import softmax
from sklearn.linear_model import Ridge

from nimdtl._solvers.axes import Components, Scatter
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.parameters import check_kernel, check_positive
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import Kernel, LinearScorer, Scorer, dual_scorer
from nimdtl.baselines._base import (
    ParamGrid,
    TunedBaseline,
    TwoDomains,
    component_grid,
    cost_grid,
    logistic_path,
)
from nimdtl.domains import Domains


def importance_weights(both: TwoDomains, cost: float) -> Floats:
    """Row weights: 1 in the target; elsewhere a domain discriminator's odds, averaging 1."""
    weights = np.ones(len(both.X))
    if len(both.source):
        domain = np.where(both.in_target, 1, -1).astype(np.int8)
        (discriminator,) = logistic_path(both.X, domain, [cost], balanced_weights(domain))
        weights[~both.in_target] = len(both.source) * softmax(discriminator(both.source))
    return weights


@dataclass(eq=False, repr=False, kw_only=True)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    C: float | None = None
    discriminator_C: float = 0.01

    def _default_grid(self, X: Floats) -> ParamGrid:
        check_positive("discriminator_C", self.discriminator_C)
        return {"C": cost_grid(X)}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        weights = importance_weights(both, self.discriminator_C)
        return logistic_path(both.X, both.signs, grid["C"], weights)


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


@dataclass(eq=False, repr=False, kw_only=True)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    n_components: int | None = None
    C: float | None = None
    mu: float = 1.0
    kernel: str = "linear"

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


@dataclass(eq=False, repr=False, kw_only=True)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    n_components: int | None = None
    C: float | None = None

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"n_components": component_grid(X), "C": cost_grid(X)[::2]}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        mean = both.target.mean(axis=0)
        source, target = both.source, both.target - mean
        if len(source):
            source = source - source.mean(axis=0)
        source_axes, target_axes = (Components(Scatter(rows)).axes for rows in (source, target))
        for count in grid["n_components"]:
            S, T = source_axes[:, -count:], target_axes[:, -count:]
            aligned = np.vstack([source @ S @ (S.T @ T), target @ T])
            for fit in logistic_path(aligned, both.signs, grid["C"]):
                coef = T @ fit.coef
                yield LinearScorer(coef, fit.intercept - float(mean @ coef))


def dropout_rates(source: Floats, target: Floats) -> Floats:
    """Each feature's dropout rate: how much less often it is present in the target.

    A region is never zero, so it counts as present where it is above the cohort's mean. Half a
    subject is added on either side, which keeps every rate below 1.
    """
    in_source = ((source > 0).sum(axis=0) + 0.5) / (len(source) + 1)
    in_target = ((target > 0).sum(axis=0) + 0.5) / (len(target) + 1)
    return np.maximum(1 - in_target / in_source, 0)


@dataclass(eq=False, repr=False, kw_only=True)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    alpha : float, optional
        The L2 penalty. By default it is tuned.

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

    alpha: float | None = None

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


# The update needs an error strictly between 0 and 1/2.
_LEAST_ERROR, _MOST_ERROR = 1e-10, 0.499


@dataclass(frozen=True)
class StumpScorer:
    """The sum of each stump's vote where its feature is above its threshold, and minus it below."""

    features: NDArray[np.intp]
    thresholds: Floats
    votes: Floats

    def __call__(self, X: Floats) -> Floats:
        sides = np.where(X[:, self.features] > self.thresholds, self.votes, -self.votes)
        # Summed in one order for every row, so that equal rows tie exactly.
        return np.cumsum(sides, axis=1)[:, -1]

    def last(self, share: float) -> "StumpScorer":
        """The vote of that share of the rounds; a half is the rounds from ⌈N / 2⌉ to N."""
        first = max(int(np.ceil((1 - share) * len(self.votes))) - 1, 0)
        # A stump without errors has a huge vote, which would put that inner fold's scores on
        # another scale.
        votes = self.votes[first:] / (np.abs(self.votes[first:]).sum() or 1)
        return StumpScorer(self.features[first:], self.thresholds[first:], votes)


def boost(both: TwoDomains, n_rounds: int) -> tuple[StumpScorer, Floats]:
    """Each round's stump with its vote, and the rows' last weights."""
    X, signs, in_target = both.X, both.signs, both.in_target
    order = np.argsort(X.T, axis=1)
    values = np.take_along_axis(X.T, order, axis=1)
    can_split = values[:, 1:] > values[:, :-1]
    source_factor = 1 / (1 + np.sqrt(2 * np.log(max(len(both.source), 1)) / n_rounds))
    weights = np.full(len(X), 1 / len(X))
    features, thresholds, votes = np.zeros(n_rounds, np.intp), *np.zeros((2, n_rounds))
    for t in range(n_rounds if can_split.any() else 0):
        # The edge, 1/2 minus the weighted error, at each split of each feature.
        signed = weights * signs
        edges = signed.sum() / 2 - signed[order[:, :-1]].cumsum(axis=1)
        feature, split = np.unravel_index(np.where(can_split, abs(edges), -1).argmax(), edges.shape)
        threshold = values[feature, split : split + 2].mean()
        side = np.copysign(1, edges[feature, split])
        wrong = (X[:, feature] > threshold) != (side * signs > 0)
        error = np.average(wrong[in_target], weights=weights[in_target])
        error = np.clip(error, _LEAST_ERROR, _MOST_ERROR)
        odds = (1 - error) / error
        weights[wrong] *= np.where(in_target[wrong], odds, source_factor)
        weights /= weights.sum()
        features[t], thresholds[t], votes[t] = feature, threshold, side * np.log(odds)
    return StumpScorer(features, thresholds, votes), weights


@dataclass(eq=False, repr=False, kw_only=True)
class TrAdaBoostClassifier(TunedBaseline):
    """Boosting in which misclassified target subjects gain weight, and auxiliary ones lose it.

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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    n_rounds : int or None, default=100
        The number of decision stumps. None tunes it.
    voting_share : float, optional
        The share of the rounds, counted from the last, that vote. Dai et al. take a half, which
        loses the strongest stumps. By default the better of a half and all is chosen.

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.

    References
    ----------
    Dai, W., Yang, Q., Xue, G.-R. and Yu, Y. (2007). Boosting for transfer learning. International
    Conference on Machine Learning.

    Examples
    --------
    >>> from nimdtl.baselines import TrAdaBoostClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> model = TrAdaBoostClassifier(cohort.target, n_rounds=20).fit(cohort.X, cohort.y)
    >>> model.predict_risk(cohort.X).shape
    (120,)
    """

    n_rounds: int | None = 100
    voting_share: float | None = None

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"n_rounds": [10, 30, 100], "voting_share": [0.5, 1.0]}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        for n_rounds in grid["n_rounds"]:
            stumps, _ = boost(both, n_rounds)
            yield from map(stumps.last, grid["voting_share"])
