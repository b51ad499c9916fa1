"""The transport model's candidates, and each one's share of the final average."""

import numpy as np
import pandas as pd

from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.types import Floats
from nimdtl.base import HeldOut
from nimdtl.domains import Domains, count_people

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
