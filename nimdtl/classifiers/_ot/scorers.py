"""The scorers of a fitted transport model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from nimdtl._composite import positive_score
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import LinearScorer, Scorer
from nimdtl.transport import LinearMap, Map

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
        if not (isinstance(scorer, LinearScorer) and isinstance(self.map, LinearMap | None)):
            return TransportedScorer(self, scorer, offset)
        coef, intercept = np.zeros(self.support.size), scorer.intercept + offset
        coef[self.support] = scorer.coef
        if self.map is not None:
            coef[self.support] += self.strength * (self.map.matrix @ scorer.coef)
            intercept += self.strength * float(self.map.offset @ scorer.coef)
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
