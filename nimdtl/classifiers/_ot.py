"""Transfer by optimal transport (Liu et al. 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.parameters import check_choice, check_count, check_kernel
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import (
    CohortClassifier,
    CohortSelector,
    Kernel,
    Scorer,
    cross_score,
    platt_scaling,
    weighted_sum,
)
from nimdtl.classifiers._ot_parts import (
    COSTS,
    Candidates,
    Classifiers,
    Coupling,
    Distribution,
    LogisticClassifiers,
    OTEnsemble,
    RowTransform,
    UserClassifiers,
    VoteScorer,
    domain_measures,
    gaussian_move,
)
from nimdtl.domains import Domains
from nimdtl.feature_selection import AnovaSelector, MDTFSSelector, RMLTFLSelector
from nimdtl.transport import MAPPINGS, check_plan_settings

_SELECTORS = {"anova": AnovaSelector, "mdtfs": MDTFSSelector, "rmltfl": RMLTFLSelector}
_RANGES = {
    "class_cost": (0, 1e3),
    "strength": (0, 1),
    "auxiliary_weight": (0, 1e6),
    "C": (1e-12, 1e12),
}
# The search only ranks candidates, so it needs less precision than the final fit.
_SEARCH_TOL, _FINAL_TOL = 3e-2, 1e-5
_DEFAULT_REG = 0.1


@dataclass(eq=False, repr=False, kw_only=True)
class OTSettings:
    """The parameters that `OTTransferClassifier` and its decoder share."""

    selector: Any = None
    reg: float | None = None
    penalty: str | None = None
    eta: float = 0.1
    class_cost: float | None = None
    mapping: str | None = None
    strength: float | None = None
    auxiliary_weight: float | None = None
    direction: str = "to_auxiliary"
    kernel: str = "linear"
    degree: int = 3
    C: float | None = None
    estimator: Any = None
    n_bags: int = 1
    voting: str = "soft"
    cv: int = 5
    random_state: Any = 0


@dataclass(eq=False, repr=False)
class OTTransferClassifier(OTSettings, CohortClassifier):
    """Map the target's features onto those of an easier task, then classify (Liu et al.).

    Optimal transport maps ("moves") the target's subjects onto the distribution of the auxiliary
    task's subjects. A classifier learns from both groups, and each new subject is mapped in the
    same way. Models with several weights of the auxiliary subjects are averaged by their
    performance in an inner cross-validation.

    The default map has a closed form, is linear, and holds no subject's row. The entropic and
    nearest maps and the kernels do hold rows, as may an `estimator`. For the paper's own settings,
    use ``make_model("ot-paper")``.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        By default the first stage against the last. Several tasks are pooled, class by class.
        Empty means the target alone.
    prior : float or "empirical", optional
        The probability of the positive class that `predict_proba` assumes; by default 0.5.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    selector : {None, "anova", "rmltfl", "mdtfs"} or selector, default=None
        Chooses features anew in each inner fold and bag, for this model's target and tasks.
    reg : float, optional
        The entropic regularisation, for squared distances divided by their median; 0.1 by default.
        0 is exact transport.
    penalty : {None, "lpl1", "l1l2"}, default=None
        The plan's class penalty; see `nimdtl.transport.sinkhorn`.
    eta : float, default=0.1
        The weight of `penalty`.
    class_cost : float, optional
        The extra cost of moving onto the other class, in median squared distances. None
        averages over 0.25 and 1. ``"lpl1"`` does nothing once this has separated the classes.
    mapping : {"gaussian", "linear", "entropic", "nearest"}, optional
        How subjects move. ``"gaussian"`` matches the domains' means, spreads and correlations.
        The others follow a plan between subjects: by a ridge regression of its displacements, as
        a new row of the entropic plan, or as the nearest training subject did. The default is
        ``"gaussian"``, or ``"linear"`` if `reg`, `penalty` or `class_cost` is given.
    strength : float, optional
        The fraction of the displacement that is applied, from 0 to 1. By default it is 1 for the
        Gaussian map. The others average over 0, 0.5 and 1, with priors of 0.5, 0.3 and 0.2.
    auxiliary_weight : float, optional
        An auxiliary subject's weight in the classifier, where a target subject's is 1. None
        averages over 0, 1 and -1, which swaps the auxiliary classes; their priors are 0.7, 0.2
        and 0.1.
    direction : {"to_auxiliary", "to_target"}, default="to_auxiliary"
        ``"to_target"`` is the usual one: the auxiliary subjects move, and new ones do not.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        The logistic regression's kernel.
    degree : int, default=3
        Of the polynomial kernel.
    C : float, optional
        The logistic regression's inverse penalty. None averages over 1 and 6, divided by the
        number of features for the linear kernel, and by `degree` for the polynomial one.
    estimator : scikit-learn classifier, optional
        Replaces the logistic regression.
    n_bags : int, default=1
        Above 1, the target's people are split into so many folds, and each of as many sub-models
        leaves one out.
    voting : {"soft", "hard"}, default="soft"
        Whether the bags' mean probability or their majority decides. Under ``"hard"`` the
        probability is the share of votes, with the mean probability as one more voter.
    cv : int, default=5
        Inner folds, by person.
    random_state : int, default=0
        Seeds the inner folds, the bags, a named `selector` and an unseeded `estimator`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The two class labels.
    pos_label_ : label
        The class of ``target[1]``.
    coef_, intercept_ : ndarray of shapes (1, features) and (1,)
        Of a linear model without bags, on the subject's own features.
    support_ : ndarray of bool, of shape (features,)
        The features that the model uses, in any bag.
    auxiliary_ : list of Contrast
        The auxiliary tasks.
    candidates_ : DataFrame
        The settings that were averaged, with their inner ``auc`` and their ``share``.
    strength_, auxiliary_weight_ : float
        Their averages. A weight near 0 means that the auxiliary task did not help, and a negative
        one that its classes differ in the opposite direction.

    References
    ----------
    Liu, Z., Johnson, T. S., Shao, W., Zhang, M., Zhang, J. and Huang, K. (2022). Optimal
    transport- and kernel-based early detection of mild cognitive impairment patients based on
    magnetic resonance and positron emission tomography images. Alzheimer's Research & Therapy,
    14(1). doi:10.1186/s13195-021-00915-3

    Flamary, R., Lounici, K. and Ferrari, A. (2019). Concentration bounds for linear Monge mapping
    estimation and optimal transport domain adaptation. arXiv:1905.10155.

    Examples
    --------
    >>> from nimdtl import OTTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(100)
    >>> model = OTTransferClassifier(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> str(model.auxiliary_[0]), model.coef_.shape
    ('NC vs AD', (1, 102))
    """

    _max_rows = 20_000
    _max_features = 5_000

    @property
    def _reg(self) -> float:
        return _DEFAULT_REG if self.reg is None else self.reg

    @property
    def _describes_plan(self) -> bool:
        return any(value is not None for value in (self.reg, self.penalty, self.class_cost))

    @property
    def _mapping(self) -> str:
        return self.mapping or ("linear" if self._describes_plan else "gaussian")

    def _check_settings(self, n_rows: int) -> None:
        check_plan_settings(self._reg, self.penalty, self.eta)
        check_kernel(self.kernel, self.degree, n_rows)
        check_choice("mapping", self.mapping, (None, *MAPPINGS))
        check_choice("direction", self.direction, ("to_auxiliary", "to_target"))
        check_choice("voting", self.voting, ("soft", "hard"))
        check_count("n_bags", self.n_bags)
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not (value is None or (isinstance(value, Real) and low <= float(value) <= high)):
                raise ValueError(
                    f"`{name}` must lie between {low:g} and {high:g}, or be None to tune it; "
                    f"got {value!r}."
                )
        if self.mapping == "gaussian" and self._describes_plan:
            raise ValueError(
                "The Gaussian map has no plan, so `reg`, `penalty` and `class_cost` do not apply. "
                "Drop them, or change `mapping`."
            )
        if self.mapping == "entropic" and self.reg == 0:
            raise ValueError("The entropic map needs `reg` above 0. Raise it, or change `mapping`.")
        if self.estimator is not None:
            self._check_estimator()

    def _check_estimator(self) -> None:
        if not (isinstance(self.estimator, BaseEstimator) and is_classifier(self.estimator)):
            raise ValueError(
                f"`estimator` must be a classifier, such as SVC(); got {self.estimator!r}."
            )
        if self.C is not None or self.kernel != "linear":
            raise ValueError(
                "`C` and `kernel` belong to the built-in logistic regression. With `estimator`, "
                "set that classifier's own parameters."
            )
        takes_weights = has_fit_parameter(self.estimator, "sample_weight")
        if not takes_weights and self.auxiliary_weight not in (None, 0, 1):
            raise ValueError(
                f"{type(self.estimator).__name__} takes no sample weights, so `auxiliary_weight` "
                "must be 0, 1 or None."
            )

    def _grid(self, domains: Domains) -> Candidates:
        tunes_cost = self.estimator is None and self.C is None
        if not domains.auxiliary["transport"]:
            return Candidates(None, 0.0, 0.0, tunes_cost)
        if self._mapping == "gaussian":
            strength = 1.0 if self.strength is None else self.strength
            return Candidates(np.nan, strength, self.auxiliary_weight, tunes_cost)
        return Candidates(self.class_cost, self.strength, self.auxiliary_weight, tunes_cost)

    def _support(self, X: Floats, domains: Domains) -> Mask:
        varies = np.asarray(X.any(axis=0))
        if self.selector is None:
            return varies
        selector = self.selector
        if not isinstance(selector, CohortSelector):
            if not (isinstance(selector, str) and selector in _SELECTORS):
                raise ValueError(
                    f"`selector` must be None, one of {list(_SELECTORS)}, or a selector from "
                    f"nimdtl.feature_selection; got {selector!r}. Put any other in a Pipeline."
                )
            selector = _SELECTORS[selector](random_state=self.random_state)
        return varies & self._part(selector, np.ones_like(varies))._select(X, domains)

    def _costs(self, n_features: int) -> Floats:
        if self.estimator is not None:
            return np.array([np.nan])
        if self.C is not None:
            return np.array([self.C], float)
        diagonal = {"linear": max(n_features, 1), "poly": self.degree, "rbf": 1}[self.kernel]
        return np.array(list(COSTS)) / diagonal

    def _classifiers(self, X: Floats, signs: Any, weightings: Floats, tol: float) -> Classifiers:
        if self.estimator is None:
            is_linear = self.kernel == "linear"
            kernel = Kernel() if is_linear else Kernel.scaled(self.kernel, X, self.degree)
            return LogisticClassifiers(X, signs, weightings, self._costs(X.shape[1]), kernel, tol)
        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.random_state))
        return UserClassifiers(X, signs, weightings, estimator)

    def _transport(
        self, support: Mask, target: Distribution, auxiliary: Distribution, moves: Floats
    ) -> Iterator[tuple[RowTransform, Floats]]:
        """For each class cost and strength: the transform of new rows, and the transported rows.

        The target's rows come first, then the auxiliary ones.
        """
        forward = self.direction == "to_auxiliary"
        source, destination = (target, auxiliary) if forward else (auxiliary, target)
        source_rows = slice(len(target.X)) if forward else slice(len(target.X), None)
        moving = (moves[:, 1] > 0) & (auxiliary.X.size > 0)
        has_plan = self._mapping != "gaussian"
        if moving.any() and has_plan:
            coupling = Coupling(source, destination, self._reg, self.penalty, self.eta)
            solved = {cost: coupling.move(cost, self._mapping) for cost in set(moves[moving, 0])}
        for (class_cost, strength), does_move in zip(moves.tolist(), moving, strict=True):
            transform, transported = RowTransform(support), np.vstack([target.X, auxiliary.X])
            if does_move:
                move = solved[class_cost] if has_plan else gaussian_move(source, destination)
                displacements, new_row_map = move
                transported[source_rows] += strength * displacements
                if forward:
                    transform = RowTransform(support, new_row_map, strength)
            yield transform, transported

    def _ensembles(
        self, X: Floats, domains: Domains, moves: Floats, auxiliary_weights: Floats, tol: float
    ) -> Iterator[OTEnsemble]:
        """Select, transport and fit: one ensemble for each move."""
        support = self._support(X, domains)
        target, auxiliary = domain_measures(X.compress(support, axis=1), domains)
        signs = np.append(target.signs, auxiliary.signs)
        of_target, of_auxiliary = balanced_weights(target.signs), balanced_weights(auxiliary.signs)
        weightings = np.array([np.append(of_target, w * of_auxiliary) for w in auxiliary_weights])
        for transform, transported in self._transport(support, target, auxiliary, moves):
            classifiers = self._classifiers(transported, signs, weightings, tol)
            yield OTEnsemble(transform, classifiers, transported[: len(target.X)], target.signs)

    def _refit(
        self, X: Floats, domains: Domains, grid: Candidates, shares: Floats
    ) -> tuple[Scorer, Mask]:
        """The average of the candidates that have a share, and the features that it uses."""
        moves, weights = shares.any(axis=(1, 2)), shares.any(axis=(0, 2))
        ensembles = self._ensembles(
            X, domains, grid.moves[moves], grid.auxiliary_weights[weights], _FINAL_TOL
        )
        parts = []
        for ensemble, own_shares in zip(ensembles, shares[moves][:, weights], strict=True):
            parts.append(ensemble.mixed(own_shares))
        return weighted_sum(parts, np.ones(len(parts))), ensemble.transform.support

    @property
    def _separates_level(self) -> bool:
        return self.selector is None

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats | None]:
        self._check_settings(len(X))
        grid = self._grid(domains)

        def score_fold(X_train: Floats, train: Domains, X_test: Floats) -> Floats:
            fits = self._ensembles(X_train, train, grid.moves, grid.auxiliary_weights, _SEARCH_TOL)
            return np.array([ensemble(X_test) for ensemble in fits])

        held_out = cross_score(score_fold, X, domains, domains.folds(self.cv, self.random_state))
        shares = grid.shares(held_out, domains)
        scores = np.tensordot(shares, held_out.scores, 3)

        bags = [np.arange(len(X))]
        if self.n_bags > 1:
            bags = [train for train, _ in domains.folds(self.n_bags, self.random_state)]
        fits = [self._refit(X[rows], domains.take(rows), grid, shares) for rows in bags]
        scorers, supports = zip(*fits, strict=True)

        self.auxiliary_ = domains.auxiliary["transport"]
        self.support_ = np.any(supports, axis=0)
        self.candidates_ = grid.table(self._costs(self.support_.sum()), held_out.auc(), shares)
        self.strength_ = float(shares.sum(axis=(1, 2)) @ grid.moves[:, 1])
        self.auxiliary_weight_ = float(shares.sum(axis=(0, 2)) @ grid.auxiliary_weights)
        if self.n_bags == 1:
            return scorers[0], scores
        calibration = platt_scaling(scores, held_out.signs)
        return VoteScorer(scorers, calibration, self.voting == "hard"), None


def replay_transport(
    model: OTTransferClassifier, X: Any, y: Any, groups: Any, max_rows: int
) -> tuple[Distribution, Distribution, Floats]:
    """Solve the plans again, since a fitted model keeps no subject.

    Returns the target and the auxiliary domain in z-scores, and the rows of both, the target's
    first, after transport and averaged over the model's candidates. Beyond about `max_rows`, the
    same share of each diagnosis is used.
    """
    features = model._read_features(X)
    if len(features) != len(y):
        raise ValueError(f"X has {len(features)} rows and y has {len(y)}. Give one of each.")
    domains = Domains.build(y, model.target_, model.stages_, model.auxiliary_, groups)
    stride = -(-len(features) // max_rows)
    rows = np.concatenate(
        [np.flatnonzero(domains.label == label)[::stride] for label in range(len(domains.labels))]
    )
    Z = model.representation_.transform(features[rows])[:, model.support_]
    target, auxiliary = domain_measures(Z, domains.take(rows))
    shares = model.candidates_.groupby(["class_cost", "strength"], dropna=False)["share"].sum()
    results = model._transport(model.support_, target, auxiliary, np.array(shares.index.tolist()))
    return target, auxiliary, np.average([moved for _, moved in results], axis=0, weights=shares)
