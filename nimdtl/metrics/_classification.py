"""Measures of two classes on held-out people, for a paper and for a clinic."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from nimdtl._solvers.logistic import fit_logistic
from nimdtl._utils.types import Floats, Mask
from nimdtl.metrics._estimates import Z_95, HeldOutSet, paired_difference


class PairedTest(NamedTuple):
    """The result of `delong_test`.

    Parameters
    ----------
    difference : float
        The first AUC minus the second.
    low, high : float
        The 95% confidence interval of the difference.
    statistic : float
        The z statistic.
    p_value : float
        The two-sided p-value.

    Examples
    --------
    >>> from nimdtl.metrics import delong_test
    >>> test = delong_test([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6], [1, 5, 4, 3, 2, 6])
    >>> test.low < 0 < test.high
    True
    """

    difference: float
    low: float
    high: float
    statistic: float
    p_value: float


def classification_metrics(
    y_true: ArrayLike,
    y_score: ArrayLike,
    y_pred: ArrayLike | None = None,
    y_prob: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    pos_label: Hashable | None = None,
) -> pd.DataFrame:
    """Measure one model on one test set, with 95% intervals over people.

    For cross-validation use :func:`nimdtl.compare`, which allows for the overlap of the folds.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels, of two classes.
    y_score : array-like of shape (n_rows,)
        Higher for `pos_label`. Gives the AUC.
    y_pred : array-like of shape (n_rows,), optional
        Predicted labels. Give accuracy, balanced accuracy, sensitivity and specificity.
    y_prob : array-like of shape (n_rows,), optional
        Probabilities of `pos_label`. Give the Brier score.
    groups : array-like of shape (n_rows,), optional
        The person of each row, where some have several.
    pos_label : label, optional
        The ill class. Needed for text labels; of numbers it is the larger by default.

    Returns
    -------
    DataFrame
        Indexed by metric, with the columns ``estimate``, ``low`` and ``high``.

    References
    ----------
    DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing the areas under two or
    more correlated receiver operating characteristic curves: a nonparametric approach. Biometrics,
    44, 837-845.

    Wilson, E. B. (1927). Probable inference, the law of succession, and statistical inference.
    Journal of the American Statistical Association, 22, 209-212.

    Examples
    --------
    >>> from nimdtl.metrics import classification_metrics
    >>> table = classification_metrics([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], [0, 1, 1, 1])
    >>> table.loc[["auc", "sensitivity", "specificity"], "estimate"].tolist()
    [0.75, 1.0, 0.5]
    """
    held_out, (negative, positive) = _held_out(y_true, groups, pos_label)
    n_rows = len(held_out.positive)
    predicted = probability = None
    if y_pred is not None:
        labels = _column(y_pred, "y_pred", n_rows)
        predicted = labels == positive
        if not (predicted | (labels == negative)).all():
            raise ValueError(f"y_pred must hold only the labels {negative!r} and {positive!r}.")
    if y_prob is not None:
        probability = _probabilities(y_prob, "y_prob", n_rows)
    estimates = held_out.estimates(_scores(y_score, "y_score", n_rows), predicted, probability)
    return _table({name: (one.value, *one.interval()) for name, one in estimates.items()})


def delong_test(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    pos_label: Hashable | None = None,
) -> PairedTest:
    """Test whether two fixed models have the same AUC on one test set (DeLong's paired test).

    It rejects too often on cross-validated scores; :func:`nimdtl.compare` corrects for that.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels, of two classes.
    score_a, score_b : array-like of shape (n_rows,)
        Each model's scores, higher for `pos_label`.
    groups : array-like of shape (n_rows,), optional
        The person of each row. A person's rows then count as one observation.
    pos_label : label, optional
        The ill class. Needed for text labels; of numbers it is the larger by default.

    Returns
    -------
    PairedTest
        Positive where `score_a` has the higher AUC.

    References
    ----------
    DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing the areas under two or
    more correlated receiver operating characteristic curves: a nonparametric approach. Biometrics,
    44, 837-845.

    Examples
    --------
    >>> from nimdtl.metrics import delong_test
    >>> test = delong_test([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6], [1, 5, 4, 3, 2, 6])
    >>> round(test.difference, 3), round(test.p_value, 3)
    (0.333, 0.221)
    """
    held_out, _ = _held_out(y_true, groups, pos_label)
    if min(held_out.n_people) < 2:
        raise ValueError("DeLong's test needs at least two people in each class.")
    n_rows = len(held_out.positive)
    first = held_out.auc(_scores(score_a, "score_a", n_rows))
    second = held_out.auc(_scores(score_b, "score_b", n_rows))
    return PairedTest(*map(float, paired_difference(first, second)))


def adjust_p_values(p_values: ArrayLike) -> Floats:
    """Correct for many comparisons by Holm's method, which holds under any dependence.

    Parameters
    ----------
    p_values : array-like of shape (n_tests,)
        The whole family of tests.

    Returns
    -------
    ndarray of shape (n_tests,)
        In the same order. Rejecting those below α keeps the family-wise error rate at or below α.

    References
    ----------
    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal
    of Statistics, 6, 65-70.

    Examples
    --------
    >>> from nimdtl.metrics import adjust_p_values
    >>> adjust_p_values([0.04, 0.01, 0.03]).tolist()
    [0.06, 0.03, 0.06]
    """
    p = np.asarray(p_values, dtype=float)
    if p.ndim != 1 or not ((p >= 0) & (p <= 1)).all():
        raise ValueError("p_values must be a list of numbers between 0 and 1.")
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def _held_out(
    y_true: ArrayLike, groups: ArrayLike | None, pos_label: Hashable | None
) -> tuple[HeldOutSet, list]:
    """One fold of these rows, and its negative and positive labels."""
    y = _column(y_true, "y_true", len(np.atleast_1d(y_true)))
    classes = np.unique(y).tolist()
    if len(classes) != 2:
        raise ValueError(f"y_true must hold two classes, but holds {classes[:10]}.")
    if pos_label is None and not isinstance(classes[1], str):
        pos_label = classes[1]
    if pos_label not in classes:
        raise ValueError(f"Say which of {classes} is the ill class, with pos_label.")
    classes.sort(key=lambda label: label == pos_label)
    people = np.arange(len(y)) if groups is None else _column(groups, "groups", len(y))
    return HeldOutSet(y == pos_label, pd.factorize(people)[0], np.zeros(len(y), np.intp)), classes


def _column(values: ArrayLike, name: str, n_rows: int) -> NDArray:
    column = np.asarray(values)
    if column.shape != (n_rows,):
        raise ValueError(f"{name} must have one value for each of {n_rows} rows: {column.shape}.")
    if (missing := pd.isna(column)).any():
        raise ValueError(f"{name} has no value in row {missing.argmax()}. Leave that row out.")
    return column


def _table(found: dict[str, Any]) -> pd.DataFrame:
    columns = ["estimate", "low", "high"]
    return pd.DataFrame(list(found.values()), pd.Index(list(found), name="metric"), columns)


def _probabilities(values: ArrayLike, name: str, n_rows: int) -> Floats:
    probability = _scores(values, name, n_rows)
    if probability.min() < 0 or probability.max() > 1:
        raise ValueError(f"{name} must hold probabilities, between 0 and 1.")
    return probability


def _scores(values: ArrayLike, name: str, n_rows: int) -> Floats:
    return _column(values, name, n_rows).astype(float)


Interval = tuple[float, float, float]

_UNDEFINED = (np.nan, np.nan, np.nan)
# Probabilities of exactly 0 and 1 have no log-odds.
_SMALLEST_PROBABILITY = 1e-6


def predictive_values(
    sensitivity: Interval, specificity: Interval, prevalence: float
) -> tuple[Interval, Interval]:
    """The positive and the negative predictive value, by Bayes' rule, as (value, low, high)."""
    return (
        _posterior(prevalence, sensitivity, _complement(specificity)),
        _posterior(1 - prevalence, specificity, _complement(sensitivity)),
    )


def _complement(rate: Interval) -> Interval:
    return 1 - rate[0], 1 - rate[2], 1 - rate[1]


def _posterior(prior: float, hits: Interval, alarms: Interval) -> Interval:
    if hits[0] == alarms[0] == 0:  # No one got this result.
        return _UNDEFINED
    odds = prior / (1 - prior)
    low, inverse_high = odds * _lowest_ratio(hits, alarms), _lowest_ratio(alarms, hits) / odds
    return odds * hits[0] / (odds * hits[0] + alarms[0]), low / (1 + low), 1 / (1 + inverse_high)


def _lowest_ratio(top: Interval, bottom: Interval) -> float:
    """The r at which the interval of a - r b, combined from those of a and b, reaches 0.

    It solves (a - r b)² = (a - low of a)² + r² (high of b - b)², and so holds at rates of 0 too.
    """
    (a, low, _), (b, _, high) = top, bottom
    if a == 0:
        return 0.0
    constant = low * (2 * a - low)
    return constant / (a * b + np.sqrt(max((a * b) ** 2 - constant * high * (2 * b - high), 0)))


def calibration_line(
    held_out: HeldOutSet, probability: Floats, inflation: float = 1.0
) -> tuple[Interval, Interval]:
    """The calibration slope and intercept, ideally 1 and 0, with variances by person.

    Both are from logistic regression of the outcome on the predicted log-odds; for the intercept,
    the slope is held at 1. The slope is undefined where the classes do not overlap.
    """
    from scipy.optimize import brentq  # Slow to import.

    y = held_out.positive
    x = logit(probability.clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY))

    def last_coefficient(value: float, design: Floats, log_odds: Floats) -> Interval:
        fitted = expit(log_odds)
        information = (design.T * (fitted * (1 - fitted))) @ design
        influence = np.linalg.solve(information, design.T)[-1] * (y - fitted)
        by_person, n = np.bincount(held_out.person, influence), np.unique(held_out.person).size
        half = Z_95 * np.sqrt(inflation * (by_person @ by_person) * n / max(n - 1, 1))
        return float(value), value - half, value + half

    shift = brentq(lambda shift: np.mean(expit(x + shift) - y), -40, 40)
    ones = np.ones((len(x), 1))
    intercept = last_coefficient(shift, ones, x + shift)
    if min(x[y].max() - x[~y].min(), x[~y].max() - x[y].min()) < 1e-9:
        return _UNDEFINED, intercept
    z = (x - x.mean())[:, None] / x.std()
    slope, offset = fit_logistic(z, np.where(y, 1, -1).astype(np.int8), C=1e8)
    design = np.column_stack([ones, x - x.mean()])
    return last_coefficient(slope[0] / x.std(), design, z @ slope + offset), intercept


def net_benefit(
    positive: Mask, probability: Floats, thresholds: Floats, prevalence: float
) -> Floats:
    """True positives per person, minus the false ones times the odds of each threshold."""
    hits, alarms = (
        1 - np.searchsorted(np.sort(probability[side]), thresholds) / side.sum()
        for side in (positive, ~positive)
    )
    return prevalence * hits - (1 - prevalence) * alarms * thresholds / (1 - thresholds)


def threshold_for(specificity: float, negative_scores: Floats) -> float:
    """The score that a new negative stays at or below with at least this probability.

    A new score is equally likely to fall in each of the n + 1 gaps between n others. With too few
    scores for the specificity, it is the highest of them.
    """
    rank = int(np.ceil(specificity * (len(negative_scores) + 1) - 1e-9))
    return float(np.sort(negative_scores)[np.clip(rank, 1, len(negative_scores)) - 1])
