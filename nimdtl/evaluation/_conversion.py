"""The time to conversion as an outcome. It has the members of `BinaryOutcome`."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.domains import FollowUp
from nimdtl.evaluation._binary import BinaryOutcome, Predictions, stack_folds
from nimdtl.evaluation._study import Study
from nimdtl.exceptions import StudyDesignWarning
from nimdtl.metrics import CensoredSet, Estimate, kaplan_meier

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
