"""Measures of the time to conversion, under censoring.

The measures at a month t use inverse probability of censoring weights. A person's state at t is
known if they converted by t, or were followed until t. Each such person is weighted by the inverse
of the probability of being followed so long.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import check_follow_up
from nimdtl.metrics._classification import _probabilities, _scores, _table
from nimdtl.metrics._estimates import Z_95, Estimate

# Pairs are counted in blocks of so many conversions, which bounds the memory.
_BLOCK = 256


def kaplan_meier(months: Floats, event: Mask, at: Floats) -> tuple[Floats, Floats, Floats]:
    """The share who have converted by these months, and the ends of its log-log interval.

    An end is NaN where the share is 0 or 1.
    """
    curve = stats.ecdf(stats.CensoredData.right_censored(months, ~event)).cdf
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The confidence interval is undefined")
        interval = curve.confidence_interval(method="log-log")
    return tuple(one.evaluate(at) for one in (curve, interval.low, interval.high))


@dataclass(frozen=True)
class CensoredSet:
    """The months, event, person code and fold code of each held-out prediction.

    `row` is the same for all predictions of one scan.
    """

    months: Floats
    event: Mask
    row: NDArray[np.intp]
    person: NDArray[np.intp]
    fold: NDArray[np.intp]

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{one.name: getattr(self, one.name)[rows] for one in fields(self)})

    @cached_property
    def scans(self) -> Self:
        """Each scan once."""
        return self.take(np.unique(self.row, return_index=True)[1])

    def c_index(self, score: Floats) -> Estimate:
        """Harrell's C. Only the pairs that were tested in one fold are compared."""
        weight = np.where(self.event, self._weight_of_two_events, 1.0)
        return self._concordance(score, self.event.astype(float), weight, by_order=True)

    def mean(self, values: Floats, weight: Floats) -> Estimate:
        """A weighted mean. Taking the weights as fixed makes its interval a little too wide."""
        counted = np.unique(self.person[weight > 0]).size
        return self._ratio(values * weight, weight, counted, shares=1)

    def _ratio(self, good: Floats, total: Floats, n_people: int, shares: int) -> Estimate:
        """The ratio of two sums, in which each term is counted for `shares` predictions."""
        with np.errstate(invalid="ignore"):
            value = good.sum() / total.sum()
            by_fold = np.bincount(self.fold, good) / np.bincount(self.fold, total)
            error = np.bincount(self.person, good - value * total) * shares / total.sum()
        error *= np.sqrt(n_people / max(n_people - 1, 1))
        return Estimate(float(value), by_fold, error, n_people)

    def _concordance(self, score: Floats, first: Floats, later: Floats, by_order: bool) -> Estimate:
        """The weighted share of pairs in which the one who converted `first` scores higher."""
        good, total = np.zeros((2, len(score)))
        order = np.argsort(self.fold, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.fold[order])) + 1):
            converters = rows[first[rows] > 0]
            for start in range(0, len(converters), _BLOCK):
                block = converters[start : start + _BLOCK]
                pairs = np.outer(first[block], later[rows])
                if by_order:
                    pairs *= self._rank[block, None] < self._rank[rows]
                above, below = score[block, None] > score[rows], score[block, None] < score[rows]
                for sums, terms in ((total, pairs), (good, pairs * (1.0 + above - below) / 2)):
                    sums[block] += terms.sum(axis=1)
                    sums[rows] += terms.sum(axis=0)
        n_people = np.unique(self.person[(first > 0) & (total > 0)]).size
        return self._ratio(good, total, n_people, shares=2)

    @cached_property
    def _rank(self) -> NDArray[np.intp]:
        """The order in time. At one visit, those who have converted come before the others."""
        return 2 * np.unique(self.months, return_inverse=True)[1] + ~self.event

    @cached_property
    def _weight_of_two_events(self) -> float:
        """The weight of a pair of two converters, of which stratified folds hold too few."""
        events, others = (np.bincount(self.fold, side) for side in (self.event, ~self.event))
        n_events, n_others = self.scans.event.sum(), (~self.scans.event).sum()
        met, mixed = events @ (events - 1), events @ others
        return float(mixed / n_others * (n_events - 1) / met) if met and mixed else 1.0

    def _known_at(self, month: float) -> tuple[Mask, Floats]:
        """Who had converted by a month, and the weights: 0 for those censored earlier."""
        converted = self.event & (self.months <= month)
        known = converted | (self.months >= month)
        # At tied times conversions come first, so a converter is not at risk of censoring then.
        scans = self.scans
        ends = np.where(scans.event, np.nextafter(scans.months, -np.inf), scans.months)
        followed = stats.ecdf(stats.CensoredData.right_censored(ends, scans.event)).sf
        chance = followed.evaluate(np.nextafter(np.minimum(self.months, month), -np.inf))
        return converted, np.divide(1, chance, out=np.zeros(len(known)), where=known)

    def at_month(self, score: Floats, probability: Floats, month: float) -> dict[str, Estimate]:
        """The AUC, the Brier score, and the predicted minus the observed share of conversions."""
        converted, weight = self._known_at(month)
        cases, controls = weight * converted, weight * ~converted
        # The observed share equals Kaplan and Meier's estimate.
        observed = self.mean(converted.astype(float), weight)
        predicted = self.mean(probability, np.ones(len(score)))
        return {
            # How well those who had converted rank above those who had not.
            "auc": self._concordance(score, cases, controls, by_order=False),
            "brier": self.mean((converted - probability) ** 2, weight),
            "calibration": predicted.plus(observed, -1),
        }


def interval_of(measure: str, estimate: Estimate, inflation: float = 1.0) -> tuple[float, float]:
    """The 95% interval of one of `at_month`'s measures. Calibration is a difference, not a rate."""
    if measure != "calibration":
        return estimate.interval(inflation)
    half = Z_95 * float(np.linalg.norm(estimate.error_by_person)) * np.sqrt(inflation)
    return estimate.value - half, estimate.value + half


def survival_metrics(
    months: ArrayLike,
    event: ArrayLike,
    score: ArrayLike,
    probabilities: Mapping[float, ArrayLike] | None = None,
) -> pd.DataFrame:
    """Measure one model of time to conversion on one test set, with 95% intervals.

    For cross-validation use :func:`nimdtl.compare`, which allows for the overlap of the folds.

    Parameters
    ----------
    months : array-like of shape (n_people,)
        The time to conversion, or else to the last visit.
    event : array-like of shape (n_people,)
        1 for a conversion, and 0 for none.
    score : array-like of shape (n_people,)
        Higher for an earlier conversion.
    probabilities : dict of array-like, optional
        By month, each person's probability of converting by then.

    Returns
    -------
    DataFrame
        The ``estimate``, ``low`` and ``high`` of ``c_index``, and for a month such as 24 of
        ``auc_24``, ``brier_24`` and ``calibration_24``. The last is the predicted share of
        conversions minus the observed one.

    Examples
    --------
    >>> from nimdtl.metrics import survival_metrics
    >>> table = survival_metrics([6, 12, 18, 24], [1, 1, 0, 0], [4, 2, 3, 1])
    >>> float(table.loc["c_index", "estimate"])
    0.8
    """
    rows = np.arange(len(np.atleast_1d(months)))
    times, flags = _scores(months, "months", len(rows)), _scores(event, "event", len(rows))
    check_follow_up(times, flags, [f"Row {row}" for row in rows])
    if not flags.any():
        raise ValueError("Nobody converted, so there is nothing to measure.")
    people = CensoredSet(times, flags == 1, rows, rows, 0 * rows)
    scores = _scores(score, "score", len(rows))
    c_index = people.c_index(scores)
    found = {"c_index": (c_index.value, *c_index.interval())}
    for month, given in (probabilities or {}).items():
        probability = _probabilities(given, "probabilities", len(rows))
        if not 0 < month <= times.max():
            raise ValueError(f"Month {month:g} is outside the follow-up of {times.max():g} months.")
        for name, one in people.at_month(scores, probability, month).items():
            found[f"{name}_{month:g}"] = (one.value, *interval_of(name, one))
    return _table(found)
