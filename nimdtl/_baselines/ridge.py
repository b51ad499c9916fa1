"""The three main baselines: one ridge regression, on different rows."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nimdtl._baselines.base import Baseline, n_varying, source_signs
from nimdtl._solvers.axes import feature_axes
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats, Signs
from nimdtl.base import LinearScorer, Scorer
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
    variances, axes = feature_axes(train)
    scores = train @ axes
    precision = 1 / (variances + alphas[:, None])
    centred = y - y.mean()
    residuals = _left_out_residuals(scores, centred, person[trained], precision)
    best = (residuals**2).sum(axis=0).argmin()

    coef = axes @ (precision[best] * (centred @ scores))
    # Leaving out a person subtracts their rows times their residuals from the weights.
    by_person = sparse.csr_array(
        (residuals[:, best], (person[trained], np.arange(y.size))), shape=(person.max() + 1, y.size)
    )
    others = ~trained & np.isin(person, person[trained])
    held_out = X @ coef - mean @ coef
    for rows, projected in ((trained, scores), (others, (X[others] - mean) @ axes)):
        influence = by_person[person[rows]] @ scores
        held_out[rows] -= np.einsum("ij,ij,j->i", projected, influence, precision[best])
    return LinearScorer(coef, float(-mean @ coef)), float(alphas[best]), held_out


class RidgeBaseline(Baseline):
    """Ridge regression on labels of ±1, tuned by leaving out one person at a time."""

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        alpha: float | None = None,
        measure: Any = None,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.prior = prior
        self.alpha = alpha
        self.measure = measure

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
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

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
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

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
    alpha : float, optional
        The penalty on the z-scores' weights. By default it is tuned, by leaving out one person at a
        time.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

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
