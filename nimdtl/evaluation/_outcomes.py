"""A fold's predictions and their measures, for two classes and for the time to conversion.

The protocols, the jobs and `FoldStatistics` use an outcome only through the members of this class.
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from nimdtl._features import find_attribute, positive_class
from nimdtl._utils.parameters import check_number
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.base import CohortClassifier, held_out_log_odds
from nimdtl.domains import FollowUp
from nimdtl.evaluation._study import Study
from nimdtl.exceptions import StudyDesignWarning
from nimdtl.metrics import (
    METRICS,
    Z_95,
    CensoredSet,
    Estimate,
    HeldOutSet,
    calibration_line,
    interval_of,
    kaplan_meier,
    net_benefit,
    predictive_values,
    threshold_for,
)

Intervals = dict[str, tuple[float, float, float]]

_RANKINGS = ("auc", "c_index")
_HALF_BY_CHANCE = (*_RANKINGS, "balanced_accuracy")
_FEW_PEOPLE = 20


def inflation(estimate: Estimate, share: float) -> float:
    """The factor on a variance. One from few people is uncertain, as Student's t allows for."""
    if estimate.n_people >= _FEW_PEOPLE:
        return 1 + share
    return (1 + share) * (stdtrit(max(estimate.n_people - 1, 1), 0.975) / Z_95) ** 2


def intervals(estimates: Mapping[str, Estimate], share: float) -> Intervals:
    """Each estimate as (value, low, high), given the model's training share."""
    found = {}
    for name, estimate in estimates.items():
        if name.startswith("miscalibration"):  # Used in paired tests only.
            continue
        widening = inflation(estimate, share) if name.startswith(_RANKINGS) else 1 + share
        low, high = interval_of(name.partition("_")[0], estimate, widening)
        if name.startswith(_HALF_BY_CHANCE) and share > 0.5 and high < 0.5:
            # Without signal, cross-validation is biased below 0.5: removing a person moves
            # their class's training mean away from them. New people would score at chance.
            high = 0.5
        found[name] = estimate.value, low, high
    return found


def interval_columns(found: Intervals, names: Iterable[str]) -> dict[str, float]:
    """Each measure and the ends of its interval; NaN for one that a model lacks."""
    return {
        name + end: value
        for name in names
        for end, value in zip(("", "_low", "_high"), found.get(name, [np.nan] * 3), strict=True)
    }


# A model's outputs by name, each with a value per held-out prediction. "score" is always there.
Predictions = Mapping[str, NDArray[Any]]

_COUNTS = ("true_positive", "false_negative", "false_positive", "true_negative")
_CLINICAL = (
    *("ppv", "npv", "sensitivity_at_specificity", "specificity_reached"),
    *("calibration_slope", "calibration_intercept"),
)
_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class BinaryOutcome:
    """Which side of the target a scan is on."""

    specificity: float
    prevalence: float | None

    # The measures that each fold and subgroup has. Models are compared by the first.
    metrics: ClassVar[tuple[str, ...]] = METRICS
    also_compared: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        check_number(
            "specificity", self.specificity, "between 0 and 1", lambda value: 0 < value < 1
        )

    @property
    def fold_settings(self) -> Any:
        """What `predict` depends on, for the checkpoint."""
        return self.specificity

    def predict(
        self, model: Any, X: Any, score: Floats, study: Study, trained: Rows, training_score: Floats
    ) -> Predictions:
        """A fold's outputs besides `score`. `model` is the last step, and `X` what reaches it."""
        positive = study.signs[trained] > 0
        predicted, risk = _decisions(model, X, score)
        shift = logit(positive.mean()) - logit(find_attribute(model, "prior_"))
        # A model scores its own training rows too well, and would seem more specific than it is.
        unseen = held_out_log_odds(model)
        reference = (training_score if unseen is None else unseen)[~positive]
        return {
            "predicted": predicted,
            "risk": risk,
            "probability": expit(logit(risk) + shift),
            "threshold": np.full(len(score), threshold_for(self.specificity, reference)),
        }

    def held_out(self, study: Study, rows_by_fold: list[Rows], by_pairs: bool) -> HeldOutSet:
        """The true classes and the people of these folds' predictions."""
        rows, fold = stack_folds(rows_by_fold)
        n_repeats = len(rows) / len(np.unique(rows))
        return HeldOutSet(study.signs[rows] > 0, study.person[rows], fold, n_repeats, by_pairs)

    def truth(self, held_out: HeldOutSet) -> dict[str, Any]:
        """The columns of the predictions that say what happened."""
        return {"positive": held_out.positive}

    def sizes(self, held_out: HeldOutSet) -> dict[str, int]:
        """The people of a subgroup."""
        return dict(zip(("n_negative", "n_positive"), held_out.n_people, strict=True))

    def estimates(self, held_out: HeldOutSet, outputs: Predictions) -> dict[str, Estimate]:
        """Those of `metrics` that the outputs allow."""
        return held_out.estimates(outputs["score"], outputs.get("predicted"), _probability(outputs))

    def counts(self, held_out: HeldOutSet, outputs: Predictions) -> dict[str, float]:
        """The confusion matrix: each tested scan counts once, shared out over its repeats."""
        cell = 2 * ~held_out.positive + ~outputs["predicted"]
        return dict(zip(_COUNTS, np.bincount(cell, minlength=4) / held_out.n_repeats, strict=True))

    def further(self, held_out: HeldOutSet, outputs: Predictions, share: float) -> dict[str, float]:
        """The summary's columns that the folds and subgroups lack."""
        rates = [
            intervals(held_out.rates(predicted), share)
            for predicted in (outputs["predicted"], outputs["score"] > outputs["threshold"])
        ]
        own, fixed = ((one["sensitivity"], one["specificity"]) for one in rates)
        found = [*predictive_values(*own, self.prevalence_in(held_out)), *fixed]
        if (probability := _probability(outputs)) is not None:
            found += calibration_line(held_out, probability, 1 + share)
        return interval_columns(dict(zip(_CLINICAL, found, strict=False)), _CLINICAL)

    def prevalence_in(self, held_out: HeldOutSet) -> float:
        """The prevalence that was given, or else that among the tested scans."""
        return float(held_out.positive.mean() if self.prevalence is None else self.prevalence)

    def tables(self, held_out: HeldOutSet, outputs: dict[str, Predictions]) -> dict[str, Any]:
        """The tables of a comparison that only this outcome has."""
        prevalence, positive = self.prevalence_in(held_out), held_out.positive
        shift = logit(prevalence) - logit(positive.mean())
        treat_all = net_benefit(positive, np.ones(len(positive)), _THRESHOLDS, prevalence)
        curves = []
        for name, one in outputs.items():
            if (probability := _probability(one)) is not None:
                shifted = expit(logit(probability) + shift) if shift else probability
                benefit = net_benefit(positive, shifted, _THRESHOLDS, prevalence)
                curves += [(name, *at) for at in zip(_THRESHOLDS, benefit, treat_all, strict=True)]
        counts = [{"model": name} | self.counts(held_out, one) for name, one in outputs.items()]
        columns = ["model", "threshold", "net_benefit", "treat_all"]
        return {
            "confusion": pd.DataFrame(counts),
            "decision_curve": pd.DataFrame(curves, columns=columns),
        }

    def settings(self, held_out: HeldOutSet) -> dict[str, Any]:
        """Entries for ``run.json``."""
        return {
            "specificity": self.specificity,
            "prevalence": self.prevalence_in(held_out),
            "prevalence_given": self.prevalence is not None,
        }


def stack_folds(rows_by_fold: list[Rows]) -> tuple[Rows, Rows]:
    """The rows of all folds, one fold after another, and each row's fold."""
    sizes = [len(rows) for rows in rows_by_fold]
    return np.concatenate(rows_by_fold), np.repeat(np.arange(len(sizes)), sizes)


def _probability(outputs: Predictions) -> Floats | None:
    probability = outputs.get("probability")
    return None if probability is None or np.isnan(probability).any() else probability


def _decisions(model: Any, X: Any, score: Floats) -> tuple[Mask, Floats]:
    """Whether the model predicts the positive side, and its probability of it, if it has one."""
    positive = positive_class(model)
    second = bool(model.classes_[1] == positive)
    if isinstance(model, CohortClassifier):
        # The score is the log-odds: checking a wide table twice more would take as long as a fit.
        return score > 0 if second else score >= 0, expit(score)
    if not hasattr(model, "predict_proba"):
        return model.predict(X) == positive, np.full(len(score), np.nan)
    return model.predict(X) == positive, np.asarray(model.predict_proba(X)[:, int(second)], float)


_AT_A_MONTH = ("auc", "brier", "calibration")
_MAX_MONTHS = 12
# With fewer people, thirds are too small to draw.
_PEOPLE_FOR_THIRDS = 60


@dataclass(frozen=True)
class ConversionOutcome:
    """When someone at risk converts. Measures are given at the chosen `months`."""

    months: tuple[float, ...]
    follow_up: FollowUp

    @classmethod
    def choose(cls, follow_up: FollowUp, external: Mask, months: Any) -> Self:
        """Check the months against the follow-up of each cohort, or choose them by it."""
        cohorts = [follow_up.take(rows) for rows in (~external, external) if rows.any()]
        if months is None:
            shorter = min(cohorts, key=lambda one: np.nanmax(one.months))
            months = [m for m in shorter.usual_months() if all(c.supports(m) for c in cohorts)]
        chosen = np.unique(np.asarray(months, float)).tolist()
        if len(chosen) > _MAX_MONTHS:
            raise ValueError(f"Give up to {_MAX_MONTHS} `months` (--months).")
        for one in cohorts:
            if bad := [month for month in chosen if not one.supports(month)]:
                raise ValueError(
                    f"There are no metrics at month {bad[0]:g}: someone must have converted by "
                    "then, and someone must be known not to have converted. The first conversion "
                    f"was at month {one.months[one.event].min():g}, and follow-up ends at month "
                    f"{np.nanmax(one.months):g}. Choose other `months` (--months)."
                )
        return cls(tuple(chosen), follow_up)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("c_index", *(f"{name}_{m:g}" for m in self.months for name in _AT_A_MONTH))

    @property
    def also_compared(self) -> tuple[str, ...]:
        """Calibration is compared by its absolute error."""
        return tuple(name.replace("calibration", "miscalibration") for name in self.metrics[1:])

    @property
    def fold_settings(self) -> Any:
        return [self.months, self.follow_up.months, self.follow_up.event]

    def predict(
        self, model: Any, X: Any, score: Floats, study: Study, trained: Rows, training_score: Floats
    ) -> Predictions:
        """The probabilities, and each score's place among those of the fold's training people."""
        risk, known = model.hazard_.risk(score, self.months), np.sort(training_score)
        below = np.searchsorted(known, score, "left") + np.searchsorted(known, score, "right")
        found = {f"probability_{month:g}": risk[:, k] for k, month in enumerate(self.months)}
        return found | {"percentile": 50 * below / len(known)}

    def held_out(self, study: Study, rows_by_fold: list[Rows], by_pairs: bool) -> CensoredSet:
        rows, fold = stack_folds(rows_by_fold)
        tested = (study.follow_up or self.follow_up).take(rows)
        return CensoredSet(tested.months, tested.event, rows, study.person[rows], fold)

    def truth(self, held_out: CensoredSet) -> dict[str, Any]:
        return {"months": held_out.months, "event": held_out.event}

    def sizes(self, held_out: CensoredSet) -> dict[str, int]:
        event = held_out.scans.event
        return {"n_at_risk": len(event), "n_converted": int(event.sum())}

    def estimates(self, held_out: CensoredSet, outputs: Predictions) -> dict[str, Estimate]:
        found = {"c_index": held_out.c_index(outputs["score"])}
        for month in self.months if len(outputs) > 1 else ():
            at = held_out.at_month(outputs["score"], outputs[f"probability_{month:g}"], month)
            gap = at["calibration"]
            error = np.copysign(1, gap.value) * gap.error_by_person
            at["miscalibration"] = Estimate(abs(gap.value), abs(gap.by_fold), error, gap.n_people)
            found |= {f"{name}_{month:g}": one for name, one in at.items()}
        return found

    def counts(self, held_out: CensoredSet, outputs: Predictions) -> dict[str, float]:
        return {}

    def further(self, held_out: CensoredSet, outputs: Predictions, share: float) -> dict[str, Any]:
        return {}

    def tables(self, held_out: CensoredSet, outputs: dict[str, Predictions]) -> dict[str, Any]:
        """Kaplan-Meier curves of groups by held-out risk, and those beside the predicted risk."""
        if np.bincount(held_out.fold, held_out.event).max() < 2:
            warnings.warn(
                "No fold has two test people who converted, so the C-index cannot compare their "
                "times, and is probably too high. Use fewer folds, or the default.",
                StudyDesignWarning,
                stacklevel=2,
            )
        scans, curves, points = held_out.scans, [], []
        for name, one in outputs.items():
            means = pd.DataFrame(one).groupby(held_out.row).mean()
            for group, rows in _risk_groups(means["percentile"]).items():
                about, members = {"model": name, "group": group}, scans.take(rows)
                curves.append(about | _curve(members, np.union1d(0, members.months)))
                predicted = [means[f"probability_{m:g}"][rows].mean() for m in self.months]
                points.append(about | _curve(members, np.array(self.months)))
                points[-1] |= {"n_people": rows.sum(), "predicted": predicted}
        return {
            key: pd.concat(map(pd.DataFrame, parts), ignore_index=True)
            for key, parts in (("risk_groups", curves), ("calibration", points))
        }

    def settings(self, held_out: CensoredSet) -> dict[str, Any]:
        return {"at_risk": list(self.follow_up.at_risk), "months": list(self.months)}


Outcome = BinaryOutcome | ConversionOutcome


def _risk_groups(percentile: pd.Series) -> dict[str, Mask]:
    """Thirds or halves of the people. Those with equal scores stay together."""
    names = ("low", "middle", "high") if len(percentile) >= _PEOPLE_FOR_THIRDS else ("low", "high")
    place = (percentile.rank().to_numpy() - 0.5) / len(percentile)
    group = (place * len(names)).astype(int)
    return {names[k]: group == k for k in np.unique(group)}


def _curve(people: CensoredSet, at: Floats) -> dict[str, Any]:
    """The share converted by each month. It is NaN after the last person is censored."""
    at_risk = len(people.months) - np.searchsorted(np.sort(people.months), at)
    converted, low, high = kaplan_meier(people.months, people.event, at)
    unknown = np.where((at_risk == 0) & (converted < 1), np.nan, 0)
    shares = {"converted": converted, "low": low, "high": high}
    return {"month": at, "at_risk": at_risk} | {key: one + unknown for key, one in shares.items()}
