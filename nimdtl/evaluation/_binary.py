"""An outcome of two classes: a fold's predictions, and their metrics.

The protocols, the jobs and `FoldStatistics` use an outcome only through the members of this class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from nimdtl._composite import find_attribute, positive_class
from nimdtl._utils.parameters import check_number
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.base import CohortClassifier, held_out_log_odds
from nimdtl.evaluation._clinical_model import ClinicalModel
from nimdtl.evaluation._intervals import interval_columns, intervals
from nimdtl.evaluation._study import Study
from nimdtl.metrics import (
    METRICS,
    Estimate,
    HeldOutSet,
    calibration_line,
    net_benefit,
    predictive_values,
    threshold_for,
)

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
        is_clinical = isinstance(model, ClinicalModel)
        unseen = model.left_out_log_odds_ if is_clinical else held_out_log_odds(model)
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
    if isinstance(model, CohortClassifier | ClinicalModel):
        # The score is the log-odds: checking a wide table twice more would take as long as a fit.
        return score > 0 if second else score >= 0, expit(score)
    if not hasattr(model, "predict_proba"):
        return model.predict(X) == positive, np.full(len(score), np.nan)
    return model.predict(X) == positive, np.asarray(model.predict_proba(X)[:, int(second)], float)
