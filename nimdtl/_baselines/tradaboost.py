"""TrAdaBoost on decision stumps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
)
from nimdtl._baselines.two_domains import TwoDomains
from nimdtl._utils.types import Floats
from nimdtl.base import Scorer
from nimdtl.domains import Domains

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
    tied = np.flatnonzero(values[:, 1:] == values[:, :-1])
    below, edges = order[:, :-1].copy(), np.empty((X.shape[1], len(X) - 1))
    source_factor = 1 / (1 + np.sqrt(2 * np.log(max(len(both.source), 1)) / n_rounds))
    weights = np.full(len(X), 1 / len(X))
    features, thresholds, votes = np.zeros(n_rounds, np.intp), *np.zeros((2, n_rounds))
    for t in range(n_rounds if tied.size < edges.size else 0):
        # The edge, 1/2 minus the weighted error, of the better sign at each split of each feature.
        signed = weights * signs
        np.cumsum(signed.take(below, out=edges, mode="clip"), axis=1, out=edges)
        np.abs(np.subtract(signed.sum() / 2, edges, out=edges), out=edges)
        edges.put(tied, -1)
        feature, split = np.unravel_index(edges.argmax(), edges.shape)
        threshold = values[feature, split : split + 2].mean()
        side = np.copysign(1, signed.sum() / 2 - signed[below[feature]].cumsum()[split])
        wrong = (X[:, feature] > threshold) != (side * signs > 0)
        error = np.average(wrong[in_target], weights=weights[in_target])
        error = np.clip(error, _LEAST_ERROR, _MOST_ERROR)
        odds = (1 - error) / error
        weights[wrong] *= np.where(in_target[wrong], odds, source_factor)
        weights /= weights.sum()
        features[t], thresholds[t], votes[t] = feature, threshold, side * np.log(odds)
    return StumpScorer(features, thresholds, votes), weights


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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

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
        n_rounds: int | None = 100,
        voting_share: float | None = None,
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.n_rounds = n_rounds
        self.voting_share = voting_share
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"n_rounds": [10, 30, 100], "voting_share": [0.5, 1.0]}

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        both = TwoDomains.stack(X, domains)
        for n_rounds in grid["n_rounds"]:
            stumps, _ = boost(both, n_rounds)
            yield from map(stumps.last, grid["voting_share"])
