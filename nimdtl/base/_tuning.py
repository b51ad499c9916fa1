"""Held-out scores of the target's people, and their calibration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from nimdtl._solvers.logistic import fit_small_logistic
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.types import Floats, Signs
from nimdtl.domains import Domains, Fold


def auc(scores: Floats, signs: Signs) -> Floats:
    """The area under the ROC curve along the last axis, ties counting a half."""
    positive = signs > 0
    n_positive, n_negative = positive.sum(), (~positive).sum()
    rank_sum = rankdata(scores, axis=-1) @ positive
    return (rank_sum - n_positive * (n_positive + 1) / 2) / (n_positive * n_negative)


@dataclass(frozen=True)
class HeldOut:
    """Scores of shape (..., target rows), each from a model that did not see that person."""

    scores: Floats
    signs: Signs
    fold: NDArray[np.intp]

    @classmethod
    def collect(cls, parts: list[Floats], domains: Domains, folds: list[Fold]) -> "HeldOut":
        """Join each fold's scores, of shape (..., test rows)."""
        rows = np.concatenate([test for _, test in folds])
        fold = np.repeat(np.arange(len(folds)), [test.size for _, test in folds])
        order = np.argsort(rows)
        scores = np.concatenate(parts, axis=-1)[..., order]
        return cls(scores, domains.target[rows[order]], fold[order])

    def auc(self) -> Floats:
        """Each candidate's mean AUC over the folds."""
        masks = [self.fold == k for k in np.unique(self.fold)]
        return np.mean([auc(self.scores[..., rows], self.signs[rows]) for rows in masks], axis=0)


def cross_score(
    score_fold: Callable[[Floats, Domains, Floats], Floats],
    X: Floats,
    domains: Domains,
    folds: list[Fold],
) -> HeldOut:
    """Collect ``score_fold(X_train, train_domains, X_test)``, of shape (..., test rows)."""
    parts = [score_fold(X[train], domains.take(train), X[test]) for train, test in folds]
    return HeldOut.collect(parts, domains, folds)


# Log-odds per standard deviation of the score. Held-out scores that point the wrong way by
# chance flatten the probabilities, but never reverse the ranking.
_MIN_SLOPE = 0.01


def platt_scaling(scores: Floats, signs: Signs) -> tuple[float, float]:
    """The slope and intercept that turn scores into log-odds, both classes weighing the same."""
    weight = balanced_weights(signs) / signs.size
    centre = float(weight @ scores)
    spread = float(np.sqrt(weight @ (scores - centre) ** 2))
    # Scores are fitted to labels of ±1, so a smaller spread than this is rounding error.
    if spread <= 1e-12 * max(abs(centre), 1):
        return _MIN_SLOPE, -_MIN_SLOPE * centre
    # Soft labels keep the slope finite when the classes are separable.
    smoothing = 1 / (len(scores) / 2 + 2)
    soft = np.where(signs > 0, 1 - smoothing, smoothing)
    design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])
    line = fit_small_logistic(design, soft, 1e-12, weight)
    slope, intercept = line if line[0] > _MIN_SLOPE else (_MIN_SLOPE, 0.0)
    return float(slope / spread), float(intercept - slope * centre / spread)
