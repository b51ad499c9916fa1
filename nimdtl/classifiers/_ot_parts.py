"""The transport model's parts: its plans, its classifiers, its candidates and its scorers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_expit, logit, logsumexp
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nimdtl._features import Shared, fit_with_people, positive_score
from nimdtl._solvers.axes import row_dots
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base import HeldOut, Kernel, KernelScorer, LinearScorer, Scorer, weighted_sum
from nimdtl.domains import Domains, count_people
from nimdtl.transport import (
    EntropicMap,
    GaussianMap,
    LinearMap,
    Map,
    NearestMap,
    Transport,
    nearness,
    solve_transport,
)

_LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class RowTransform:
    """Takes the selected columns of a row, and moves them `strength` of the way along a map."""

    support: Mask
    map: Map | None = None
    strength: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        X = X[:, self.support]
        return X if self.map is None else X + self.strength * self.map(X)

    def then(self, scorer: Scorer, offset: float) -> Scorer:
        """Score the transformed rows: with a single weight vector, if everything is linear."""
        if not isinstance(scorer, LinearScorer) or isinstance(self.map, EntropicMap | NearestMap):
            stored = self.map.stored() if isinstance(self.map, GaussianMap) else self.map
            return TransportedScorer(replace(self, map=stored), scorer, offset)
        coef, intercept = np.zeros(self.support.size), scorer.intercept + offset
        coef[self.support] = scorer.coef
        if self.map is not None:
            coef[self.support] += self.strength * self.map.weight_change(scorer.coef)
            (shift,) = self.map(np.zeros((1, scorer.coef.size)))
            intercept += self.strength * float(shift @ scorer.coef)
        return LinearScorer(coef, intercept)


@dataclass(frozen=True)
class TransportedScorer:
    """``scorer(transform(X)) + offset``."""

    transform: RowTransform
    scorer: Scorer
    offset: float

    def __call__(self, X: Floats) -> Floats:
        return self.scorer(self.transform(X)) + self.offset


@dataclass(frozen=True)
class EstimatorScorer:
    """A scikit-learn classifier that was fitted to labels of -1 and +1."""

    estimator: Any

    def __call__(self, X: Floats) -> Floats:
        if hasattr(self.estimator, "decision_function"):
            return positive_score(self.estimator, X, 1)
        if hasattr(self.estimator, "predict_proba"):
            risk = self.estimator.predict_proba(X)[:, 1]
            return logit(_LEAST_PROBABILITY + (1 - 2 * _LEAST_PROBABILITY) * risk)
        return np.asarray(self.estimator.predict(X), float)


@dataclass(frozen=True)
class VoteScorer:
    """The log-odds of a vote among bags, each of whose scores `calibration` makes log-odds.

    A soft vote is the mean probability. A hard vote is the share of bags in favour, where the
    mean probability counts as one more voter: it settles ties, and can overturn no majority.
    """

    bags: tuple[Scorer, ...]
    calibration: tuple[float, float]
    hard: bool

    def __call__(self, X: Floats) -> Floats:
        slope, intercept = self.calibration
        log_odds = slope * np.array([bag(X) for bag in self.bags]) + intercept
        return self._log_support(log_odds) - self._log_support(-log_odds)

    def _log_support(self, log_odds: Floats) -> Floats:
        soft = logsumexp(log_expit(log_odds), axis=0) - np.log(len(self.bags))
        if not self.hard:
            return soft
        votes = np.heaviside(log_odds, 0.5).sum(axis=0)
        return np.where(votes > 0, np.log(np.maximum(votes, 0.5) + np.exp(soft)), soft)


_TOL = 1e-7


@dataclass(frozen=True)
class Distribution:
    """One domain as an empirical measure: its rows, with their classes, people and masses."""

    X: Floats
    signs: Signs
    person: NDArray[np.intp]
    mass: Floats

    def mean_and_deviations(self) -> tuple[Floats, Floats]:
        """The mean by mass, and each row minus the mean of its class."""
        members = np.array([self.signs < 0, self.signs > 0], float)
        means = members @ self.X / np.maximum(members.sum(axis=1, keepdims=True), 1)
        return members @ self.mass @ means, self.X - members.T @ means


def domain_measures(X: Floats, domains: Domains) -> tuple[Distribution, Distribution]:
    """The target, and the auxiliary tasks pooled and weighted to the target's class shares."""
    target = domains.target
    auxiliary = np.sign(domains.tasks("transport").sum(axis=0)).astype(np.int8)
    if not auxiliary.min() < 0 < auxiliary.max():
        auxiliary[:] = 0
    positive_share = np.mean(target[target != 0] > 0)

    def measure(all_signs: Signs) -> Distribution:
        rows = np.flatnonzero(all_signs)
        positive = all_signs[rows] > 0
        mass = np.where(positive, positive_share, 1 - positive_share)
        mass /= np.where(positive, positive.sum(), (~positive).sum())
        return Distribution(X[rows], all_signs[rows], domains.person[rows], mass)

    return measure(target), measure(auxiliary)


def gaussian_move(source: Distribution, destination: Distribution) -> tuple[Floats, Map]:
    """The source's displacements between Gaussian models of the domains, and their map."""
    linear = GaussianMap(*source.mean_and_deviations(), *destination.mean_and_deviations())
    return linear(source.X), linear


class Coupling:
    """Plans that move `source` onto `destination`, and the maps that extend them."""

    def __init__(
        self,
        source: Distribution,
        destination: Distribution,
        reg: float,
        penalty: str | None,
        eta: float,
    ) -> None:
        self.source, self.destination = source, destination
        self.reg, self.penalty, self.eta = reg, penalty, eta
        distances = row_dots(source.X, source.X)[:, None] - nearness(source.X, destination.X)
        middle = distances.size // 2
        median = np.partition(distances, middle, axis=None)[middle]
        # Where most rows coincide, the median is rounding noise.
        self.unit = float(max(median, 1e-3 * distances.mean(), 1e-12))
        self.cost = np.divide(distances, self.unit, out=distances)
        self.same_person = np.nonzero(source.person[:, None] == destination.person)

    def _solve(self, cost: Floats, **penalty: Any) -> Transport:
        """Moving a person onto their own rows is made too costly, in `cost` itself."""
        cost[self.same_person] = 2 * cost.max() + 50 * self.reg + 1
        a, b = self.source.mass, self.destination.mass
        return solve_transport(a, b, cost, self.reg, tol=_TOL, **penalty)

    def plan(self, class_cost: float) -> Floats:
        """The plan under the scaled cost plus `class_cost` wherever the classes differ."""
        signs = self.source.signs
        cost = self.cost + class_cost * (signs[:, None] != self.destination.signs)
        plan = self._solve(cost, labels=signs, penalty=self.penalty, eta=self.eta).plan
        # A finite cost leaves mass here if one person holds most of it in both domains.
        plan[self.same_person] = 0
        return plan

    def move(self, class_cost: float, mapping: str) -> tuple[Floats, Map]:
        """The source's displacements, and the map for new subjects."""
        X, plan = self.source.X, self.plan(class_cost)
        mass = plan.sum(axis=1, keepdims=True)
        displacements = np.divide(plan @ self.destination.X, mass, out=X.copy(), where=mass > 0) - X
        if mapping == "linear":
            linear = LinearMap.fit(X, displacements)
            return linear(X), linear
        if mapping == "nearest":
            return displacements, NearestMap(X, displacements)
        # A new subject has no class, so this comes from the plan that ignores the classes.
        potential = self._solve(self.cost.copy()).potential
        log_weights = np.log(self.destination.mass) + potential / self.reg
        return displacements, EntropicMap(self.destination.X, log_weights, self.reg * self.unit)


def _sides(signs: Signs, weights: Floats) -> Signs:
    """A row with a negative weight counts for the other class."""
    return np.where(weights < 0, -signs, signs)


class LogisticClassifiers:
    """Logistic regressions, linear or on a kernel."""

    def __init__(
        self,
        X: Floats,
        signs: Signs,
        weightings: Floats,
        costs: Floats,
        kernel: Kernel,
        tol: float,
    ) -> None:
        self.X, self.kernel, self.is_linear = X, kernel, kernel.kind == "linear"
        basis = X if self.is_linear else kernel(X, X)
        sides, weights = _sides(signs, weightings)[:, None], np.abs(weightings)[:, None]
        self.coef, self.intercept = fit_logistic(
            basis, sides, costs, weights, precomputed=not self.is_linear, tol=tol
        )

    def __call__(self, X: Floats) -> Floats:
        basis = X if self.is_linear else self.kernel(X, self.X)
        return np.tensordot(self.coef, basis.T, 1) + self.intercept[..., None]

    def mixed(self, weights: Floats) -> Scorer:
        coef, intercept = np.tensordot(weights, self.coef), float(np.vdot(weights, self.intercept))
        if self.is_linear:
            return LinearScorer(coef, intercept)
        return KernelScorer(self.kernel, self.X, coef, intercept)


class UserClassifiers:
    """Clones of the user's classifier, which has its own cost."""

    def __init__(self, X: Floats, signs: Signs, weightings: Floats, estimator: Any) -> None:
        self.scorers, takes_weights = [], has_fit_parameter(estimator, "sample_weight")
        for weights in weightings:
            rows = weights != 0
            fitted, sides = clone(estimator), _sides(signs, weights)[rows]
            if takes_weights:
                fitted.fit(X[rows], sides, sample_weight=np.abs(weights[rows]))
            else:
                fit_with_people(fitted, X[rows], sides, fold=Shared())
            self.scorers.append(EstimatorScorer(fitted))

    def __call__(self, X: Floats) -> Floats:
        return np.array([[scorer(X)] for scorer in self.scorers])

    def mixed(self, weights: Floats) -> Scorer:
        used = np.flatnonzero(weights)
        return weighted_sum([self.scorers[k] for k in used], weights.ravel()[used])


# Fitted to the same rows under several weightings and costs. Their scores have the shape
# (weightings, costs, rows), and `mixed` adds them up by weights of shape (weightings, costs).
Classifiers = LogisticClassifiers | UserClassifiers


class OTEnsemble:
    """Classifiers of transported rows. Their scores are z-scored, so that they can be averaged."""

    def __init__(
        self, transform: RowTransform, classifiers: Classifiers, X: Floats, signs: Signs
    ) -> None:
        """Take the scale from the target's transported training rows and their signs."""
        self.transform, self.classifiers = transform, classifiers
        scores = classifiers(X)
        self.centre, std = scores @ balanced_weights(signs) / signs.size, scores.std(axis=-1)
        varies = std > 1e-12 * (1 + np.abs(self.centre))
        self.inverse_std = np.divide(1, std, out=np.zeros_like(std), where=varies)

    def __call__(self, X: Floats) -> Floats:
        scores = self.classifiers(self.transform(X))
        return (scores - self.centre[..., None]) * self.inverse_std[..., None]

    def mixed(self, shares: Floats) -> Scorer:
        """The average by shares of shape (weightings, costs)."""
        weights = shares * self.inverse_std
        if not weights.any():
            return LinearScorer(np.zeros(self.transform.support.size))
        offset = -float(np.vdot(weights, self.centre))
        return self.transform.then(self.classifiers.mixed(weights), offset)


# Each value with its prior weight. The prior dominates when there are few held-out subjects.
_CLASS_COSTS = {0.25: 0.5, 1.0: 0.5}
_STRENGTHS = {0.0: 0.5, 0.5: 0.3, 1.0: 0.2}
# At -1 the auxiliary classes are swapped. A useless task then cancels out of the average.
_AUXILIARY_WEIGHTS = {-1.0: 0.1, 0.0: 0.7, 1.0: 0.2}
# For a kernel whose diagonal is about 1.
COSTS = {1.0: 0.5, 6.0: 0.5}
# The likelihood of a linear regression of label on score would give about 0.5.
_SHARPNESS = 0.75

# Candidates with less than this part of the best one's share are not refitted.
_LEAST_SHARE = 0.01
# Scores are clipped at this many standard deviations, so that no outlier decides the shares.
_SCORE_LIMIT = 5


def _choices(given: float | None, tuned: dict[float, float]) -> dict[float, float]:
    return tuned if given is None else {float(given): 1.0}


class Candidates:
    """Candidates have the shape (moves, auxiliary weights, costs).

    A move is a class cost and a strength. Where there is no plan, the cost is NaN.
    """

    def __init__(
        self,
        class_cost: float | None,
        strength: float | None,
        auxiliary_weight: float | None,
        tunes_cost: bool,
    ) -> None:
        """Try several values of each setting that is None."""
        moves = [
            (cost, value, strength_prior * cost_prior)
            for value, strength_prior in _choices(strength, _STRENGTHS).items()
            for cost, cost_prior in _choices(class_cost if value else np.nan, _CLASS_COSTS).items()
        ]
        weights = _choices(auxiliary_weight, _AUXILIARY_WEIGHTS)
        cost_prior = list(COSTS.values()) if tunes_cost else [1.0]
        table = np.array(moves)
        self.moves, self.auxiliary_weights = table[:, :2], np.array(list(weights))
        self.prior = np.einsum("i,j,k->ijk", table[:, 2], list(weights.values()), cost_prior)

    def shares(self, held_out: HeldOut, domains: Domains) -> Floats:
        """The prior times exp(0.75 n r |r|), so that a negative r lowers the share.

        r is the held-out correlation of score and label, with the classes weighted alike, and n
        counts people.
        """
        weights = balanced_weights(held_out.signs) / held_out.signs.size
        scores = np.clip(held_out.scores, -_SCORE_LIMIT, _SCORE_LIMIT)
        scores -= (scores @ weights)[..., None]
        r = scores @ (weights * held_out.signs) / np.sqrt(scores**2 @ weights + 1e-12)
        n_negative, n_positive = count_people(domains.target, domains.person)
        evidence = _SHARPNESS * 4 / (1 / n_negative + 1 / n_positive) * r * np.abs(r)
        shares = self.prior * np.exp(evidence - evidence.max())
        shares[shares < _LEAST_SHARE * shares.max()] = 0
        return shares / shares.sum()

    def table(self, costs: Floats, auc: Floats, shares: Floats) -> pd.DataFrame:
        """The candidates that have a share, the largest first."""
        used = np.argsort(-shares, axis=None, kind="stable")[: np.count_nonzero(shares)]
        move, weight, cost = np.unravel_index(used, shares.shape)
        return pd.DataFrame(
            {
                "strength": self.moves[move, 1],
                "class_cost": self.moves[move, 0],
                "auxiliary_weight": self.auxiliary_weights[weight],
                "C": costs[cost],
                "auc": auc.flat[used],
                "share": shares.flat[used],
            }
        )
