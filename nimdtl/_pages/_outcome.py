"""What the model says of each person: a probability or a curve, and a place among the stages."""

import re
from typing import Any

import numpy as np
from scipy.special import ndtr

from nimdtl._pages._words import percent
from nimdtl._utils.types import Floats
from nimdtl.adaptation import stage_scores

_CURVE_POINTS = 121
# The middle 80% of a normal distribution, in standard deviations.
_MIDDLE = 1.2816


def probability(model: Any, value: float, prevalence: float | None) -> dict[str, Any]:
    """A classifier's probability, and the prevalence at which it holds."""
    known = model.prior_ if model.prior == "empirical" else model.prevalence_
    known = known if prevalence is None else prevalence
    return {
        "positive": model.task_.name(model.target_.positive),
        "negative": model.task_.name(model.target_.negative),
        "value": value,
        "prevalence": model.prior_ if known is None else known,
        "prevalence_known": known is not None,
        "as_in_training": np.isclose(known or 1, model.prevalence_ or 0),
    }


def curve(model: Any, score: float, named: Floats) -> dict[str, Any]:
    """The probability of converting by each month, beside that of the average person at risk."""
    last = model.follow_up_
    months = np.union1d(np.linspace(0, last, _CURVE_POINTS), named)
    risk, average = model.hazard_.risk(np.array([score, 0]), months)

    def points(shares: Floats) -> str:
        """In a box of 100 by 100, with 0 at the bottom."""
        pairs = zip(100 * months / last, 100 * (1 - shares), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    step = 3 if last < 24 else 12 * np.ceil(last / 96)
    return {
        "at_risk": model.task_.name(model.at_risk_),
        "first": model.hazard_.months[0],
        "by": [(months[k], risk[k], average[k]) for k in np.searchsorted(months, named)],
        "curve": points(risk),
        "average": points(average),
        "ticks": [(month, 100 * month / last) for month in np.arange(0, last + 1e-9, step)],
    }


def among_stages(model: Any, score: float) -> dict[str, Any] | None:
    """The middle of each stage's scores and the person's own, on a line from 0 to 100."""
    stages = stage_scores(model)
    if stages is None:
        return None
    mean, sd = stages["mean"].to_numpy(), np.maximum(stages["sd"].to_numpy(), 1e-12)
    low, high = mean - _MIDDLE * sd, mean + _MIDDLE * sd
    ends = min(low.min(), score), max(high.max(), score)
    left, middle, right = (np.interp(at, ends, (3, 97)) for at in (low, mean, high))
    rows = [
        {
            "name": model.task_.name((re.sub(r"(?<=\d)\.0\b", "", name),)),
            "people": people,
            "left": left[k],
            "middle": middle[k],
            "right": right[k],
            "below": percent(ndtr((score - mean[k]) / sd[k])),
        }
        for k, (name, people) in enumerate(stages["people"].items())
    ]
    return {"rows": rows, "person": np.interp(score, ends, (3, 97))}
