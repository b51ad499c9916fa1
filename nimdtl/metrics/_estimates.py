"""Each metric as a mean over folds, with every person's share of its error.

Every metric here is a weighted mean of one value per prediction. Summing the weighted deviations
by person, and only then squaring, gives a variance in which repeats and repeat visits add no
people. For the AUC the value is DeLong's placement, so one fold of distinct people gives DeLong's
variance exactly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

METRICS = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "brier")
CONFIDENCE = 0.95
_Z = float(ndtri((1 + CONFIDENCE) / 2))


@dataclass(frozen=True)
class Estimate:
    """A metric, and its value in each fold (NaN where the fold lacks a class that it needs)."""

    value: float
    by_fold: NDArray[np.float64]
    error_by_person: NDArray[np.float64]
    n_people: int

    def interval(self, inflation: float = 1.0) -> tuple[float, float]:
        """Wilson's interval at the effective sample size, which stays sound near 0 and 1."""
        value = self.value
        if self.n_people < 2:
            return np.nan, np.nan
        variance = self.error_by_person @ self.error_by_person
        # A faultless result shows no spread; a mean over n people varies at most as n coins do.
        size = value * (1 - value) / variance if variance > 1e-20 else self.n_people
        pull = _Z**2 * inflation / size
        centre = (value + pull / 2) / (1 + pull)
        half = np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
        return float(np.clip(centre - half, 0, value)), float(np.clip(centre + half, value, 1))


def paired_difference(
    first: Estimate, second: Estimate, inflation: float = 1.0
) -> tuple[float, float, float, float, float]:
    """The difference, its interval, its z statistic and its two-sided p-value."""
    difference = first.value - second.value
    error = float(np.linalg.norm(first.error_by_person - second.error_by_person))
    error *= np.sqrt(inflation)
    if error < 1e-10:
        # Everyone moved alike, as when both are faultless: suppose that two more people had not.
        error = np.sqrt(inflation * (abs(difference) + 2 / first.n_people) / first.n_people)
    z = difference / error
    return difference, difference - _Z * error, difference + _Z * error, z, float(2 * ndtr(-abs(z)))


def midranks(values: NDArray[np.float64], group: NDArray[np.intp]) -> NDArray[np.float64]:
    """How many values of the same group lie below each one, with ties and itself as halves."""
    order = np.lexsort((values, group))
    values, group = values[order], group[order]
    starts = np.flatnonzero(np.r_[True, (values[1:] != values[:-1]) | (group[1:] != group[:-1])])
    lengths = np.diff(starts, append=len(values))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(starts + lengths / 2, lengths) - np.searchsorted(group, group)
    return ranks


@dataclass(frozen=True)
class Examinees:
    """Whom a list of predictions is about: each one's true side, person code and fold code."""

    positive: NDArray[np.bool_]
    person: NDArray[np.intp]
    fold: NDArray[np.intp]
    n_repeats: float = 1

    def take(self, rows: NDArray[np.bool_]) -> "Examinees":
        return Examinees(self.positive[rows], self.person[rows], self.fold[rows], self.n_repeats)

    @cached_property
    def n_people(self) -> tuple[int, int]:
        """The number of people on the negative side and on the positive side."""
        negative, positive = self.person[~self.positive], self.person[self.positive]
        return len(np.unique(negative)), len(np.unique(positive))

    def auc(self, score: NDArray[np.float64]) -> Estimate:
        """The mean over folds of the AUC; scores of different folds are never compared."""
        opponents = self._sizes[self.fold, (~self.positive).astype(np.intp)]
        below = midranks(score, self.fold) - midranks(score, 2 * self.fold + self.positive)
        share_below = below / np.maximum(opponents, 1)
        placement = np.where(self.positive, share_below, 1 - share_below)
        # Both classes' placements carry their fold's own luck, so each takes half its variance.
        # Repeats average that luck out, and with it the need for this.
        between = np.sqrt(1 - 0.5 / self.n_repeats)
        ill = self._mean(placement, self.positive & (opponents > 0), between)
        well = self._mean(placement, ~self.positive & (opponents > 0), between)
        error = ill.error_by_person + well.error_by_person
        return Estimate(ill.value, ill.by_fold, error, min(ill.n_people, well.n_people))

    def estimates(
        self,
        score: NDArray[np.float64],
        predicted: NDArray[np.bool_] | None,
        probability: NDArray[np.float64] | None,
    ) -> dict[str, Estimate]:
        """Every metric that these outputs allow, in the order of `METRICS`."""
        found = {"auc": self.auc(score)}
        everyone = np.ones(len(score), dtype=bool)
        if predicted is not None:
            right = (predicted == self.positive).astype(float)
            ill, well = self._mean(right, self.positive), self._mean(right, ~self.positive)
            found["accuracy"] = self._mean(right, everyone)
            found["balanced_accuracy"] = Estimate(
                (ill.value + well.value) / 2,
                (ill.by_fold + well.by_fold) / 2,
                (ill.error_by_person + well.error_by_person) / 2,
                min(ill.n_people, well.n_people),
            )
            found["sensitivity"], found["specificity"] = ill, well
        if probability is not None:
            found["brier"] = self._mean((probability - self.positive) ** 2, everyone)
        return found

    @cached_property
    def _sizes(self) -> NDArray[np.intp]:
        cells = 2 * (self.fold.max() + 1)
        return np.bincount(2 * self.fold + self.positive, minlength=cells).reshape(-1, 2)

    def _mean(
        self, values: NDArray[np.float64], rows: NDArray[np.bool_], between: float = 1.0
    ) -> Estimate:
        values, fold, person = values[rows], self.fold[rows], self.person[rows]
        sizes = np.bincount(fold, minlength=len(self._sizes))
        sums = np.bincount(fold, values, minlength=len(sizes))
        by_fold = sums / np.where(sizes > 0, sizes, np.nan)
        value = float(by_fold[sizes > 0].mean()) if len(values) else np.nan
        deviations = values - by_fold[fold] + between * (by_fold[fold] - value)
        deviations /= sizes[fold] * np.count_nonzero(sizes)
        error = np.bincount(person, deviations, minlength=self.person.max() + 1)
        n_people = int(np.count_nonzero(np.bincount(person)))
        return Estimate(value, by_fold, error * np.sqrt(n_people / max(n_people - 1, 1)), n_people)
