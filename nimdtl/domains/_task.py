"""What is predicted: one of two classes, or the time to conversion.

A cohort, a fitted model and a comparison each have one of these. Other code asks it, and not the
data or the model, which kind of outcome there is.
"""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from nimdtl._utils.types import Floats
from nimdtl.domains._follow_up import MIN_EVENTS_OF_A_STUDY, FollowUp
from nimdtl.domains._labels import (
    Contrast,
    Pool,
    as_labels,
    as_pool,
    infer_stages,
    pool_name,
    require_order,
    resolve_stages,
    resolve_target,
)

_SMALLEST_PROBABILITY = 1e-6


def short_of_certainty(probabilities: Any) -> Any:
    """Keep probabilities off 0 and 1, which an extreme score reaches by rounding."""
    return np.clip(probabilities, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)


def class_name(pool: Pool, column: Any = None) -> str:
    """Name a pool of diagnoses. Bare numbers follow their column's name, as in ``CDR 0.5``."""
    name = pool_name(pool)
    if not re.fullmatch(r"[-+.\d]+", name):
        return name
    return f"{column if column and isinstance(column, str) else 'class'} {name}"


@dataclass(frozen=True)
class Classification:
    """To tell the sides of `target` apart. `column` is the name of the diagnoses' column."""

    target: Contrast
    stages: list[Pool] | None
    column: Any = None

    is_timed: ClassVar[bool] = False
    measure: ClassVar[str] = "auc"

    @classmethod
    def of(cls, y: Any, target: Any, stages: Any) -> Self:
        """Check a study's diagnoses against its settings."""
        require_order(y, target, stages)
        contrast, order = resolve_target(y, target, stages), infer_stages(y)
        if stages is not None:
            # A stage without rows stays only if the target names it, which the models check.
            kept = set().union(*resolve_stages(y, stages), *contrast)
            order = [pool for pool in map(as_pool, stages) if kept.intersection(pool)]
        return cls(contrast, order, y.name)

    def __str__(self) -> str:
        return " vs ".join(map(self.name, self.target))

    def name(self, pool: Pool) -> str:
        """Some of the diagnoses, in words."""
        return class_name(tuple(pool), self.column)

    @property
    def diagnoses(self) -> Pool:
        """Those of the people who are predicted."""
        return self.target.negative + self.target.positive

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters that give a model this task."""
        return {"target": tuple(self.target), "stages": self.stages}

    def strata(self, y: Any) -> NDArray[Any]:
        """The labels in which `target` is spelt, and by which folds are balanced."""
        return as_labels(y)

    def check_options(self, prevalence: Any, months: Any) -> None:
        """Refuse the option of the other kind of task."""
        if months is not None:
            raise ValueError("`months` (--months) applies only to the time to conversion.")
        if not (prevalence is None or (isinstance(prevalence, Real) and 0 < float(prevalence) < 1)):
            raise ValueError(
                f"`prevalence` (--prevalence) is between 0 and 1, such as 0.15; got {prevalence!r}."
            )

    def columns(self, model: Any, score: Floats, prevalence: Any, months: Any) -> dict[str, Any]:
        """The predictions from a model's scores. `probability` is NaN at an unknown prevalence."""
        if prevalence is None:
            prevalence = model.prior_ if model.prior == "empirical" else model.prevalence_
        shift = logit(np.nan if prevalence is None else prevalence) - logit(model.prior_)
        negative, positive = self.target.classes
        return {
            "probability": short_of_certainty(expit(score + shift)),
            "probability_of": positive,
            "risk": short_of_certainty(expit(score)),
            "predicted": np.where(score > 0, positive, negative),
        }


@dataclass(frozen=True)
class Conversion(Classification):
    """To predict when the people `at_risk` convert. `target` is whether they did."""

    at_risk: Pool = ()

    is_timed: ClassVar[bool] = True
    measure: ClassVar[str] = "c_index"

    @classmethod
    def of_times(cls, y: Any, people: Any, at_risk: Any, target: Any, stages: Any) -> Self:
        """Check a study's times, and that it has enough events."""
        if target is not None:
            raise ValueError(
                "Give either `target` (--target), to tell two diagnoses apart, or `at_risk`, `time` "
                "and `event` (--at-risk, --time, --event), for the time to conversion."
            )
        follow_up = FollowUp.read(y, at_risk)
        follow_up.require_enough(people, MIN_EVENTS_OF_A_STUDY)
        unknown = set(follow_up.at_risk) - set(follow_up.diagnosis.tolist())
        if unknown:
            raise ValueError(f"`at_risk` (--at-risk) names {unknown.pop()!r}, which no row has.")
        return cls(follow_up.target, follow_up.order(stages), y.columns.name, follow_up.at_risk)

    def __str__(self) -> str:
        return f"Time to conversion from {self.name(self.at_risk)}"

    @property
    def diagnoses(self) -> Pool:
        return self.at_risk

    @property
    def settings(self) -> dict[str, Any]:
        return {"at_risk": self.at_risk, "stages": self.stages}

    def strata(self, y: Any) -> NDArray[Any]:
        return FollowUp.read(y, self.at_risk).strata

    def check_options(self, prevalence: Any, months: Any) -> None:
        if prevalence is not None:
            raise ValueError(
                "`prevalence` (--prevalence) does not apply to the time to conversion."
            )

    def columns(self, model: Any, score: Floats, prevalence: Any, months: Any) -> dict[str, Any]:
        months = np.unique(model.months_ if months is None else months)
        risk = short_of_certainty(model.hazard_.risk(score, months))
        by_month = {f"probability_{month:g}": risk[:, k] for k, month in enumerate(months)}
        return by_month | {"hazard_ratio": np.exp(score)}


Task = Classification | Conversion
