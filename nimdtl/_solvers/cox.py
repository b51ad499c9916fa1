"""Cox's partial likelihood, with Efron's method for tied times."""

import numpy as np
from numpy.typing import NDArray

from nimdtl._solvers.logistic import maximise
from nimdtl._utils.types import Floats, Mask


class RiskSets:
    """Who was still at risk at each conversion.

    Efron's method: for the k-th of d tied events, each of the d people has the weight 1 - k/d.
    """

    def __init__(self, months: Floats, event: Mask) -> None:
        self.months, self.event, self.last = months, event, float(months.max())
        self.times, counts = np.unique(months[event], return_counts=True)
        # The number of times at which each person was at risk.
        self.reach = np.searchsorted(self.times, months, side="right")
        self.time_of = np.repeat(np.arange(counts.size), counts)
        self.first_tied = counts.cumsum() - counts
        place = np.arange(self.time_of.size) - self.first_tied[self.time_of]
        self.gone = place / counts[self.time_of]
        # Latest first, so that each risk set is a run from the start.
        self.order = np.argsort(-months, kind="stable")
        self.converters = self.order[event[self.order]][::-1]
        self.last_at_risk = np.searchsorted(-months[self.order], -self.times, side="right") - 1

    def take(self, rows: NDArray[np.intp]) -> "RiskSets":
        """The risk sets of some of the people."""
        return RiskSets(self.months[rows], self.event[rows])

    def _sums(self, values: Floats) -> Floats:
        """Each column's sum over each conversion's risk set."""
        at_risk = np.cumsum(values[self.order], axis=0)[self.last_at_risk]
        converting = np.add.reduceat(values[self.converters], self.first_tied)
        return at_risk[self.time_of] - self.gone[:, None] * converting[self.time_of]

    def _totals(self, score: Floats) -> Floats:
        return self._sums(np.exp(score)[:, None])[:, 0]

    def log_likelihood(self, score: Floats) -> float:
        """The partial log-likelihood of these log hazard ratios."""
        score = score - score.max()
        with np.errstate(divide="ignore"):
            value = score[self.event].sum() - np.log(self._totals(score)).sum()
        return float(value) if np.isfinite(value) else -np.inf

    def baseline(self, score: Floats) -> Floats:
        """The cumulative hazard at `times`, for a score of 0."""
        return np.cumsum(np.bincount(self.time_of, 1 / self._totals(score)))

    def expected(self, score: Floats) -> Floats:
        """Each person's expected events. Observed minus expected is the likelihood's gradient."""
        score = score - score.max()
        spared = np.append(0, np.bincount(self.time_of, self.gone / self._totals(score)))
        hazard = np.append(0, self.baseline(score))[self.reach] - self.event * spared[self.reach]
        return hazard * np.exp(score)

    def information(self, X: Floats, score: Floats) -> Floats:
        """The negative Hessian of the likelihood in the weights of `X`."""
        score = score - score.max()
        means = self._sums(np.exp(score)[:, None] * X) / self._totals(score)[:, None]
        weighted = np.sqrt(self.expected(score))[:, None] * X
        return weighted.T @ weighted - means.T @ means


def fit_cox(
    X: Floats, risk_sets: RiskSets, alpha: float, start: Floats | None = None, tol: float = 1e-10
) -> Floats:
    """Maximise the likelihood minus alpha/2 times the squared weights, by damped Newton steps."""

    def objective(weights: Floats) -> float:
        return risk_sets.log_likelihood(X @ weights) - alpha / 2 * float(weights @ weights)

    def derivatives(coef: Floats) -> tuple[Floats, Floats]:
        score = X @ coef
        gradient = (risk_sets.event - risk_sets.expected(score)) @ X - alpha * coef
        return gradient, risk_sets.information(X, score) + alpha * np.eye(len(coef))

    return maximise(objective, derivatives, np.zeros(X.shape[1]) if start is None else start, tol)
