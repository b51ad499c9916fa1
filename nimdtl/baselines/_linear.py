"""Linear baselines: ridge regression, SVMs, logistic regression and the signature alone."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nimdtl._solvers.axes import Components, Scatter
from nimdtl._solvers.cox import RiskSets, fit_cox
from nimdtl._solvers.support_vectors import balanced_weights, fit_svm
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats, Signs
from nimdtl.base import CohortClassifier, CohortSurvival, LinearScorer, Scorer
from nimdtl.baselines._base import (
    ParamGrid,
    TunedBaseline,
    cost_grid,
    logistic_path,
    n_varying,
    on_columns,
    source_signs,
)
from nimdtl.domains import Domains

_ALPHA_PER_FEATURE = np.logspace(-2.5, 3, 23)


def _left_out_residuals(
    scores: Floats, centred: Floats, person: NDArray[np.intp], precision: Floats
) -> Floats:
    """Residuals (rows, penalties) of the fit without the row's person: (I - H_person)⁻¹ r."""
    residuals = centred[:, None] - scores @ (precision * (centred @ scores)).T
    order = np.argsort(person, kind="stable")
    n_scans = np.bincount(person)[person[order]]
    for size in np.unique(n_scans):
        rows = order[n_scans == size].reshape(-1, size)
        if size == 1:
            leverage = (precision @ np.square(scores).T).T[rows]
            residuals[rows] /= 1 - 1 / len(scores) - leverage
            continue
        visits = scores[rows]
        for k, diagonal in enumerate(precision):
            hat = 1 / len(scores) + (visits * diagonal) @ visits.swapaxes(1, 2)
            solved = np.linalg.solve(np.eye(size) - hat, residuals[rows, k, None])
            residuals[rows, k] = solved[..., 0]
    return residuals


def fit_ridge(
    X: Floats, signs: Signs, person: NDArray[np.intp], alphas: Floats
) -> tuple[LinearScorer, float, Floats]:
    """Ridge on the rows with a sign, at the penalty with the least leave-one-person-out error.

    Also returns that penalty, and every row's score under the weights learnt without its person.
    The scores have no intercept: leaving someone out would bias it against their label.
    """
    trained = signs != 0
    train, y = X[trained], signs[trained]
    mean = train.mean(axis=0)
    train -= mean
    components = Components(Scatter(train))
    variances, scores = components.values, components.scores
    precision = 1 / (variances + alphas[:, None])
    centred = y - y.mean()
    residuals = _left_out_residuals(scores, centred, person[trained], precision)
    best = (residuals**2).sum(axis=0).argmin()

    # The axes are `train.T @ scores / variances`, and are never formed.
    coef = scores @ (precision[best] * (centred @ scores) / variances) @ train
    # Leaving out a person subtracts their rows times their residuals from the weights.
    by_person = sparse.csr_array(
        (residuals[:, best], (person[trained], np.arange(y.size))), shape=(person.max() + 1, y.size)
    )
    others = ~trained & np.isin(person, person[trained])
    of_others = np.linalg.multi_dot([X[others] - mean, train.T, scores]) / variances
    held_out = X @ coef - mean @ coef
    for rows, projected in ((trained, scores), (others, of_others)):
        influence = by_person[person[rows]] @ scores
        held_out[rows] -= np.einsum("ij,ij,j->i", projected, influence, precision[best])
    return LinearScorer(coef, float(-mean @ coef)), float(alphas[best]), held_out


@dataclass(eq=False, repr=False, kw_only=True)
class RidgeBaseline(CohortClassifier):
    """Ridge regression on labels of ±1, tuned by leaving out one person at a time."""

    alpha: float | None = None

    @abstractmethod
    def _signs(self, domains: Domains) -> Signs:
        """The label that each row is trained on, or 0."""

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        alphas = _ALPHA_PER_FEATURE * n_varying(X)
        if self.alpha is not None:
            check_positive("alpha", self.alpha)
            alphas = np.array([self.alpha], float)
        scorer, self.alpha_, held_out = fit_ridge(X, self._signs(domains), domains.person, alphas)
        return scorer, held_out[domains.target != 0]


class TargetOnlyClassifier(RidgeBaseline):
    """Tuned ridge regression on the target's people alone.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Not used: the model learns from the target alone.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.

    Examples
    --------
    >>> from nimdtl.baselines import TargetOnlyClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> TargetOnlyClassifier(cohort.target).fit(cohort.X, cohort.y).coef_.shape
    (1, 10)
    """

    def _signs(self, domains: Domains) -> Signs:
        return domains.target


class PooledClassifier(RidgeBaseline):
    """Tuned ridge regression on everyone, each stage on the side of the target nearer to it.

    A stage midway between the sides is left out.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        If given, a diagnosis outside the target takes the side that it has in most of these tasks.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.

    Examples
    --------
    >>> from nimdtl.baselines import PooledClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> PooledClassifier(cohort.target).fit(cohort.X, cohort.y).coef_.shape
    (1, 10)
    """

    def _signs(self, domains: Domains) -> Signs:
        if self.auxiliary is None:
            side = domains.direction * (domains.rank - np.mean(domains.side_ranks))
        else:
            side = domains.tasks("mdtl").sum(axis=0)
        return np.where(domains.target != 0, domains.target, np.sign(side)).astype(np.int8)


class AuxiliaryOnlyClassifier(RidgeBaseline):
    """Tuned ridge regression on the widest auxiliary task, such as NC against AD.

    The target's labels set only the calibration, which never changes the ranking.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        The first is the task to learn from; by default the widest.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.

    Examples
    --------
    >>> from nimdtl.baselines import AuxiliaryOnlyClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> AuxiliaryOnlyClassifier(cohort.target).fit(cohort.X, cohort.y).coef_.shape
    (1, 10)
    """

    def _signs(self, domains: Domains) -> Signs:
        signs = source_signs(domains)
        if not signs.any():
            raise ValueError(
                "The auxiliary-only model needs an auxiliary task, and the cohort has none. "
                "Add people with a diagnosis outside the target, or leave this model out."
            )
        return signs


@dataclass(eq=False, repr=False, kw_only=True)
class LinearBaseline(TunedBaseline):
    """A linear classifier of the target's rows."""

    # The classifier at each C, from the rows, their signs, the values of C and the rows' weights.
    _path: ClassVar[Callable[..., Iterator[LinearScorer]]]

    C: float | None = 1.0
    balanced: bool = False
    selector: Any = None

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


def svm_path(X: Floats, signs: Signs, costs: Any, weights: Floats | None) -> Iterator[LinearScorer]:
    """The linear SVM at each C."""
    fit = fit_svm(X, signs, costs, sample_weight=weights)
    return map(LinearScorer, fit.dual_coef @ X, fit.intercept.tolist())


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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    _path = staticmethod(svm_path)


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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    _path = staticmethod(logistic_path)


def require_signature(weights: Floats) -> Floats:
    """Refuse the weights of a signature that matched no column."""
    if not weights.any():
        raise ValueError(
            "No column is a region of the signature. Name the columns after their regions, "
            "such as 'Left Hippocampus', and state their `measure` (--features volume=FILE), or "
            "give effects by column in `signature`."
        )
    return weights


@dataclass(eq=False, repr=False, kw_only=True)
class SignatureClassifier(CohortClassifier):
    """A fixed average of the regions that the disease is known to affect, with no fitted weights.

    The target's labels set only the calibration, which never changes the ranking.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Not used.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    signature : "alzheimer" or dict, default="alzheimer"
        As in `StageTransferClassifier`.

    Examples
    --------
    >>> from nimdtl.baselines import SignatureClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30)
    >>> model = SignatureClassifier(cohort.target).fit(cohort.X, cohort.y)
    >>> model.signature_, set(model.measures_)
    ('alzheimer', {'volume'})
    """

    signature: Any = "alzheimer"

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        weights = require_signature(self._signature_weights(self.signature, X, domains))
        scorer = LinearScorer(domains.direction * weights)
        return scorer, scorer(X[domains.target != 0])


# Penalties, per feature: the prior variance of the score is about their inverse.
_PENALTIES = np.geomspace(100, 0.01, 9)
_LEAST_SLOPE = 1e-3


@dataclass(eq=False, repr=False, kw_only=True)
class TargetOnlySurvival(CohortSurvival):
    """A ridge Cox model of the people at risk alone, tuned by cross-validated likelihood.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    random_state : int, default=0
        Seeds the folds.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.

    Examples
    --------
    >>> from nimdtl.baselines import TargetOnlySurvival
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort((0, 20, 20, 0), n_regions=4)
    >>> y = study.conversion.clip(upper=36).to_frame()
    >>> y = y.assign(event=study.y == "pMCI", diagnosis="MCI")
    >>> TargetOnlySurvival().fit(study.X, y).predict_risk(study.X, 24).shape
    (40,)
    """

    random_state: Any = 0

    def _learn(self, X: Floats, domains: Domains, risk_sets: RiskSets) -> tuple[Floats, None]:
        rows = np.flatnonzero(domains.target)
        components = Components(Scatter(X[rows] - X[rows].mean(axis=0)))
        coordinates, alphas = components.scores, _PENALTIES * X.shape[1]
        fit = np.zeros(len(alphas))
        for train, _ in domains.take(rows).folds(5, self.random_state):
            known, coef = risk_sets.take(train), None
            for k, alpha in enumerate(alphas):
                coef = fit_cox(coordinates[train], known, alpha, coef, tol=1e-2)
                score = coordinates @ coef
                # The left-out people's contribution to the full likelihood: alone they form too few
                # risk sets.
                fit[k] += risk_sets.log_likelihood(score) - known.log_likelihood(score[train])
        self.alpha_ = float(alphas[fit.argmax()])
        return components.axes @ fit_cox(coordinates, risk_sets, self.alpha_), None


@dataclass(eq=False, repr=False, kw_only=True)
class SignatureSurvival(CohortSurvival):
    """The published signature, with no fitted weights. The times set only its hazard ratio.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    signature : "alzheimer" or dict, default="alzheimer"
        As in `StageTransferClassifier`.

    Examples
    --------
    >>> from nimdtl.baselines import SignatureSurvival
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort((0, 20, 20, 0))
    >>> y = study.conversion.clip(upper=36).to_frame()
    >>> y = y.assign(event=study.y == "pMCI", diagnosis="MCI")
    >>> SignatureSurvival().fit(study.X, y).signature_
    'alzheimer'
    """

    signature: Any = "alzheimer"

    def _learn(self, X: Floats, domains: Domains, risk_sets: RiskSets) -> tuple[Floats, None]:
        weights = require_signature(self._signature_weights(self.signature, X, domains))
        (slope,) = fit_cox(X[domains.target != 0] @ weights[:, None], risk_sets, 1.0)
        return weights * max(slope, _LEAST_SLOPE), None
