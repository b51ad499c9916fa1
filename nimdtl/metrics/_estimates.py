"""Estimates with their variances, intervals and paired tests, for folds that overlap.

Every metric here is a weighted mean of one value per prediction. Summing the weighted deviations
by person, and only then squaring, gives a cluster-robust variance: neither repeated
cross-validation nor repeat visits increase the sample size. For the AUC the value is DeLong's
placement, so one fold of distinct people gives DeLong's variance exactly.

If i's presence in training happens to favour j's test score, then j's presence favours i's. The
usual variance counts each of these two effects, but not their correlation. Their covariance
is at most the part of the variance that comes from sampling the training set, the *training
share* s, so the variance is multiplied by 1 + s. The jackknife estimates s from how much the
folds' models disagree.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from nimdtl._utils.types import Floats, Mask

Z_95 = float(ndtri(0.975))


def wilson_interval(share: Any, size: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval. `size` may be an effective sample size, and need not be whole."""
    shrinkage = Z_95**2 / size
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


METRICS = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "brier")


@dataclass(frozen=True)
class Estimate:
    """A metric, and its value in each fold (NaN where the fold lacks a class that it needs)."""

    value: float
    by_fold: Floats
    error_by_person: Floats
    n_people: int
    # A rate's precision is limited by the number of scans, however stable the repeats are.
    largest_size: float = np.inf

    def plus(self, other: "Estimate", factor: float, scale: float = 1.0) -> "Estimate":
        """``scale * (self + factor * other)``, for two estimates on the same people."""
        linear = ("value", "by_fold", "error_by_person")
        sums = {key: scale * (vars(self)[key] + factor * vars(other)[key]) for key in linear}
        return Estimate(**sums, n_people=min(self.n_people, other.n_people))

    def interval(self, inflation: float = 1.0) -> tuple[float, float]:
        """Wilson's interval at the effective sample size, which is valid near 0 and 1."""
        value = self.value
        if np.isnan(value):
            return np.nan, np.nan
        variance = float(self.error_by_person @ self.error_by_person)
        # A perfect result has no variance, nor has one person's. Use the binomial variance of n
        # people, an upper bound.
        known = variance > 1e-20 and self.n_people > 1
        size = min(value * (1 - value) / variance, self.largest_size) if known else self.n_people
        low, high = wilson_interval(value, size / inflation)
        return float(low), float(high)


def paired_difference(
    first: Estimate, second: Estimate, inflation: float = 1.0
) -> tuple[float, float, float, float, float]:
    """The difference, its interval, its z statistic and its two-sided p-value."""
    difference = first.value - second.value
    error = float(np.linalg.norm(first.error_by_person - second.error_by_person))
    error *= np.sqrt(inflation)
    if error < 1e-10:
        # The difference is the same for everyone, as when both models are perfect. To avoid an
        # interval of zero width, add two people on whom the models disagree.
        error = np.sqrt(inflation * (abs(difference) + 2 / first.n_people) / first.n_people)
    z = difference / error
    low, high = difference - Z_95 * error, difference + Z_95 * error
    return difference, low, high, z, float(2 * ndtr(-abs(z)))


def midranks(values: Floats, group: NDArray[np.intp]) -> Floats:
    """How many values of the same group lie below each one, with ties and itself as halves."""
    return pd.Series(values).groupby(group).rank(na_option="bottom").to_numpy() - 0.5


@dataclass(frozen=True)
class HeldOutSet:
    """The true class, person code and fold code of each held-out prediction.

    With `by_pairs`, a fold's AUC is weighted by its number of pairs; otherwise, all equally.
    """

    positive: Mask
    person: NDArray[np.intp]
    fold: NDArray[np.intp]
    n_repeats: float = 1
    by_pairs: bool = False

    def take(self, rows: Mask) -> "HeldOutSet":
        return replace(
            self, positive=self.positive[rows], person=self.person[rows], fold=self.fold[rows]
        )

    @cached_property
    def n_people(self) -> tuple[int, int]:
        """The number of people on the negative side and on the positive side."""
        negative, positive = self.person[~self.positive], self.person[self.positive]
        return len(np.unique(negative)), len(np.unique(positive))

    def auc(self, score: Floats) -> Estimate:
        """The share of pairs in the right order; scores of different folds are never compared."""
        n_other_class = self._sizes[self.fold, (~self.positive).astype(np.intp)]
        below = midranks(score, self.fold) - midranks(score, 2 * self.fold + self.positive)
        share_below = below / np.maximum(n_other_class, 1)
        placement = np.where(self.positive, share_below, 1 - share_below)
        # Both classes' placements average to the fold's AUC, so each gets half of the variance
        # between folds. Repeats average that variance out, so the correction shrinks with them.
        fold_weight = np.sqrt(1 - 0.5 / self.n_repeats)
        n_own_class = self._sizes[self.fold, self.positive.astype(np.intp)]
        weights = n_other_class.astype(float) if self.by_pairs else 1 / n_own_class
        positives, negatives = (
            self._mean(placement, side & (n_other_class > 0), weights, fold_weight)
            for side in (self.positive, ~self.positive)
        )
        error = positives.error_by_person + negatives.error_by_person
        n_people = min(positives.n_people, negatives.n_people)
        return Estimate(positives.value, positives.by_fold, error, n_people)

    def estimates(
        self,
        score: Floats,
        predicted: Mask | None,
        probability: Floats | None,
    ) -> dict[str, Estimate]:
        """Every metric that these outputs allow, in the order of `METRICS`."""
        found = {"auc": self.auc(score)}
        if predicted is not None:
            found |= self.rates(predicted)
        if probability is not None:
            found["brier"] = self._mean((probability - self.positive) ** 2, self._everyone)
        return found

    def rates(self, predicted: Mask) -> dict[str, Estimate]:
        """The metrics that follow from the counts of right and wrong predictions."""
        correct = (predicted == self.positive).astype(float)
        accuracy, positives, negatives = (
            replace(self._mean(correct, rows), largest_size=max(rows.sum() / self.n_repeats, 1))
            for rows in (self._everyone, self.positive, ~self.positive)
        )
        size = 4 / (1 / positives.largest_size + 1 / negatives.largest_size)
        balanced = replace(positives.plus(negatives, 1, scale=0.5), largest_size=size)
        return dict(zip(METRICS[1:5], (accuracy, balanced, positives, negatives), strict=True))

    @property
    def _everyone(self) -> Mask:
        return np.ones(len(self.positive), dtype=bool)

    @cached_property
    def _sizes(self) -> NDArray[np.intp]:
        cells = 2 * (self.fold.max() + 1)
        return np.bincount(2 * self.fold + self.positive, minlength=cells).reshape(-1, 2)

    def _mean(
        self,
        values: Floats,
        rows: Mask,
        weights: Floats | None = None,
        fold_weight: float = 1.0,
    ) -> Estimate:
        """The weighted mean; `fold_weight` scales a fold's deviation from that mean."""
        values, fold, person = values[rows], self.fold[rows], self.person[rows]
        weight = np.ones(len(values)) if weights is None else weights[rows]
        sizes = np.bincount(fold, weight, minlength=len(self._sizes))
        sums = np.bincount(fold, weight * values, minlength=len(sizes))
        by_fold = sums / np.where(sizes > 0, sizes, np.nan)
        value = float(sums.sum() / sizes.sum()) if len(values) else np.nan
        deviations = values - by_fold[fold] + fold_weight * (by_fold[fold] - value)
        deviations *= weight / sizes.sum()
        error = np.bincount(person, deviations, minlength=self.person.max() + 1)
        n_people = int(np.count_nonzero(np.bincount(person)))
        return Estimate(value, by_fold, error * np.sqrt(n_people / max(n_people - 1, 1)), n_people)


def training_shares(scores: Floats, positive: Mask, train_to_test: Floats) -> Floats:
    """The training share of each model (diagonal) and of each pair's difference (elsewhere).

    `scores` is (models, folds, rows): each fold's model on its own training rows, NaN elsewhere.
    `train_to_test` is the ratio of each fold's training people to its left-out people.
    """
    n_models = len(scores)
    trained = ~np.isnan(scores[0])
    fold, row = np.nonzero(trained & (trained.sum(axis=0) > 1))
    if not len(row):
        return np.ones((n_models, n_models))
    # The AUC depends only on ranks, which also put all models on one scale.
    cell = 2 * fold + positive[row]
    ranks = np.array([midranks(model[fold, row], cell) for model in scores])
    ranks = ranks / np.bincount(cell)[cell] - 0.5
    n_folds = np.bincount(row)[row]
    mean_rank = np.array([np.bincount(row, model)[row] for model in ranks]) / n_folds
    deviations = (ranks - mean_rank) * np.sqrt(train_to_test[fold] * n_folds / (n_folds - 1))
    training = _difference_variances(deviations @ deviations.T)
    total = _difference_variances(ranks @ ranks.T)
    # A model that memorises its training rows has no variance on them: assume a share of 1.
    shares = np.divide(training, total, out=np.ones_like(training), where=total > 1e-9).clip(0, 1)
    own = np.diag(shares)
    return np.maximum(shares, (own[:, None] + own) / 2)


def _difference_variances(gram: Floats) -> Floats:
    """Variances of pairwise differences, from covariances. The diagonal is kept."""
    own = np.diag(gram)
    return own[:, None] + own - 2 * gram + np.diag(own)
