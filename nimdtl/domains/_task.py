"""What is predicted: one of two classes, the time to conversion, or the distance from controls.

A cohort, a fitted model and a comparison each have one of these. Other code asks it, and not the
data or the model, which kind of outcome there is.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from nimdtl._records import MOST_MONTHS
from nimdtl._utils.types import Floats, Mask
from nimdtl.domains._labels import (
    Contrast,
    Pool,
    as_labels,
    as_pool,
    infer_stages,
    is_past,
    labels_in,
    next_stage,
    pool_name,
    require_order,
    resolve_stages,
    resolve_target,
)
from nimdtl.domains._people import person_codes

OUTCOME = ("diagnosis", "months", "event")
# A study needs more events than a model, because each fold holds some out.
MIN_EVENTS_OF_A_STUDY = 5
_MIN_EVENTS = 3
_LARGEST_EARLY_SHARE = 0.75


def check_follow_up(months: Floats, event: Floats, where: Any, names: Any = OUTCOME[1:]) -> None:
    """Refuse impossible times and events. `where` names each row, and `names` the columns."""
    time, flag = map(repr, names)
    no_time, no_flag, converted = np.isnan(months), np.isnan(event), event == 1
    is_flag = no_flag | np.isin(event, (0, 1))
    faults = {
        f"{time} is negative. Count the time from the baseline scan.": months < 0,
        f"{time} is over {MOST_MONTHS // 12} years. Check its unit.": months > MOST_MONTHS,
        f"{flag} must be 1 for a conversion or 0 for none.": ~is_flag,
        f"{flag} is 1, but {time} is empty. Give the time of the conversion.": converted & no_time,
        f"{flag} is 0, but {time} is empty. Give the time of the last visit, or 0 if there was "
        "none after baseline.": (event == 0) & no_time,
        f"{time} is given, but {flag} is empty. Write 0 if there was no conversion.": (
            no_flag & ~no_time
        ),
        f"{flag} is 1 at the time 0. Someone who had converted at baseline is not at risk: "
        "correct the diagnosis or the time.": converted & (months == 0),
    }
    for fault, rows in faults.items():
        if rows.any():
            more = f" and {rows.sum() - 1} more" if rows.sum() > 1 else ""
            raise ValueError(f"{where[rows.argmax()]}{more}: {fault}")


@dataclass(frozen=True)
class FollowUp:
    """Each row's diagnosis at baseline and, if it is `at_risk`, the months to its event or end.

    Folds and stages work on labels. `strata` therefore splits the people at risk into two
    labels, which are the sides of `target`.
    """

    diagnosis: NDArray[Any]
    months: Floats
    event: Mask
    at_risk: Pool

    @classmethod
    def read(cls, y: Any, at_risk: Any = None) -> Self:
        """Check a table with the columns of `OUTCOME`. An empty row is censored at baseline."""
        if not (isinstance(y, pd.DataFrame) and set(OUTCOME) <= set(y.columns)):
            raise ValueError(
                "For time to conversion, y is a DataFrame with the columns 'diagnosis' (at "
                "baseline), 'months' and 'event', such as `cohort.outcome`. Give the time in "
                "months, under that name."
            )
        diagnosis = as_labels(y)
        try:
            months, event = (y[name].to_numpy(float, na_value=np.nan) for name in OUTCOME[1:])
        except (TypeError, ValueError) as error:
            raise ValueError(f"'months' and 'event' must be numbers ({error}).") from error
        pool = _who_is_at_risk(diagnosis, months, at_risk)
        rows = pd.Index(diagnosis).isin(pool)
        check_follow_up(months[rows], event[rows], [f"Row {k}" for k in np.flatnonzero(rows)])
        months = np.where(rows, np.nan_to_num(months), np.nan)
        return cls(diagnosis, months, rows & (event == 1), pool)

    @property
    def rows(self) -> Mask:
        """Which rows are at risk."""
        return ~np.isnan(self.months)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(
            self, diagnosis=self.diagnosis[rows], months=self.months[rows], event=self.event[rows]
        )

    def table(self) -> pd.DataFrame:
        """What `read` takes."""
        return pd.DataFrame(dict(zip(OUTCOME, vars(self).values(), strict=False)))

    def require_enough(self, people: Any, least: int = _MIN_EVENTS) -> None:
        """Refuse too few events, and a person who is at risk twice."""
        if self.event.sum() < least:
            raise ValueError(
                f"Too few events: {self.event.sum()} of the {self.rows.sum()} people at risk "
                f"({pool_name(self.at_risk)}) converted, and at least {least} must. Check "
                "`at_risk` (--at-risk) and `event` (--event), or wait for longer follow-up."
            )
        rows = np.flatnonzero(self.rows)
        again = pd.Index(person_codes(people, len(self.months))[rows]).duplicated()
        if again.any():
            raise ValueError(
                f"{np.asarray(people)[rows[again.argmax()]]} has several rows at risk. Time counts "
                "from the baseline scan, so keep that row alone, as `nimdtl label` does. If the "
                "rows are different people, give `distinct_ids` (--distinct-ids) to `read_cohort`."
            )

    @property
    def target(self) -> Contrast:
        name = pool_name(self.at_risk)
        return Contrast((f"{name}, not converted",), (f"{name}, converted",))

    @cached_property
    def strata(self) -> NDArray[np.str_]:
        """Labels as text. If nearly all convert, the latest converters count as non-converters."""
        codes, labels = pd.factorize(self.diagnosis)
        names = [*(pool_name((label,)) for label in as_pool(labels)), *self.target.classes]
        events = np.flatnonzero(self.event)
        events = events[np.argsort(self.months[events], kind="stable")]
        codes[self.rows] = len(labels)
        codes[events[: int(_LARGEST_EARLY_SHARE * self.rows.sum())]] += 1
        return np.array(names)[codes]

    def contrasts(self, pairs: Any) -> list[Contrast] | None:
        """Contrasts of diagnoses, as contrasts of `strata`."""

        def side(pool: Pool) -> Pool:
            others = tuple(pool_name((label,)) for label in pool if label not in self.at_risk)
            return others + (self.target.classes if len(others) < len(pool) else ())

        return pairs and [Contrast(*map(side, Contrast.parse(pair))) for pair in pairs]

    def supports(self, month: float, least: int = 1) -> bool:
        """Whether at least `least` people had converted by this month, and as many had not."""
        converted = self.event & (self.months <= month)
        return bool(min(converted.sum(), (~converted & (self.months >= month)).sum()) >= least)

    def usual_months(self) -> list[float]:
        """Up to three whole years that the follow-up supports, or else the median conversion."""
        years = [12.0 * k for k in (1, 2, 3, 4, 5, 10)]
        years = [month for month in years if self.supports(month, MIN_EVENTS_OF_A_STUDY)]
        median = np.quantile(self.months[self.event], 0.5, method="lower")
        return years[:3] or [float(min(np.ceil(median), np.nanmax(self.months)))]

    def order(self, stages: Any) -> list[Pool]:
        """The diagnoses from healthy to ill, among which those at risk must be neighbours."""
        found = labels_in(self.diagnosis)
        if stages is None and set(found) <= set(self.at_risk):
            return [found]
        order = resolve_stages(self.diagnosis, stages)
        steps = [k for k, stage in enumerate(order) if set(stage) & set(self.at_risk)]
        if steps[-1] - steps[0] >= len(steps):
            raise ValueError(
                f"The diagnoses at risk, {pool_name(self.at_risk)}, have another stage between "
                "them. Add it to `at_risk` (--at-risk), or correct `stages` (--stages)."
            )
        return order

    def stages(self, stages: Any) -> list[Pool]:
        """The order of the `strata`."""
        order: list[Pool] = []
        for stage in self.order(stages):
            others = tuple(pool_name((k,)) for k in stage if k not in self.at_risk)
            order += [others] if others else []
            if len(others) < len(stage) and self.target.negative not in order:
                order += self.target
        return order


def _who_is_at_risk(diagnosis: NDArray[Any], months: Floats, at_risk: Any) -> Pool:
    found = labels_in(diagnosis)
    pool = labels_in(diagnosis[~np.isnan(months)]) if at_risk is None else as_pool(at_risk)
    if at_risk is None and len(pool) != 1:
        raise ValueError(
            f"Who is at risk, of the diagnoses {list(found)}? Give `at_risk` (--at-risk)."
        )
    if not set(pool) & set(found):
        raise ValueError(
            f"`at_risk` (--at-risk) is {pool_name(pool)!r}, which no row has. The labels found "
            f"are {list(found)}."
        )
    return pool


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
    has_outcome: ClassVar[bool] = True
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
        elif order:
            order = resolve_stages(y, None, contrast)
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

    @property
    def later(self) -> Pool:
        """The diagnoses of training that come after those of the people who are predicted."""
        stages, own = self.stages or [], {*self.diagnoses, *self.target.positive}
        last = max((k for k, stage in enumerate(stages) if own & set(stage)), default=len(stages))
        return sum(stages[last + 1 :], ())

    def is_past(self, diagnosis: str) -> bool:
        """Whether someone with this diagnosis, as a table spells it, is past the task's stages."""
        spelt = re.sub(r"(?<=\d)[.,]0$", "", diagnosis).replace(",", ".").lower()
        is_later = spelt in (pool_name((label,)).lower() for label in self.later)
        return self.has_outcome and (is_later or is_past(diagnosis, self.diagnoses))

    def is_before(self, diagnosis: str) -> bool:
        """Whether someone with this diagnosis is surely healthier than all who are predicted."""
        return self.has_outcome and all(is_past(one, (diagnosis,)) for one in self.diagnoses)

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
                "Give either `target` (--target), to tell two diagnoses apart, or `at_risk`, "
                "`time` and `event` (--at-risk, --time, --event), for the time to conversion."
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
    def converts_to(self) -> str:
        """The stage that a conversion leads to, in words."""
        later = f" ({self.name(self.later)})" if self.later else ""
        return next_stage(self.at_risk) or f"a later stage{later}"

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


@dataclass(frozen=True)
class Normative(Classification):
    """To compare people with the controls, who are the only side of `target`."""

    has_outcome: ClassVar[bool] = False

    def check_options(self, prevalence: Any, months: Any) -> None:
        if prevalence is not None or months is not None:
            raise ValueError("Norms give no probability. Leave out `prevalence` and `months`.")

    def columns(self, model: Any, score: Floats, prevalence: Any, months: Any) -> dict[str, Any]:
        return {"signature_z": score if model.signature_ else np.nan * score}


Task = Classification | Conversion | Normative
