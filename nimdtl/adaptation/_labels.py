"""What a few local labels change in a classifier: its calibration."""

from typing import Any

import numpy as np
from scipy.special import logit
from scipy.stats import mannwhitneyu

from nimdtl._composite import plain_score
from nimdtl._solvers.newton import fit_small_logistic
from nimdtl._utils.types import Mask

MIN_PEOPLE_OF_A_CLASS = 5
# Prior standard deviations of the changes, in log-odds.
_SLOPE_SD = 0.25
_INTERCEPT_SD = {"adapted": 0.3, "unadapted": 3.0}
_MIN_SLOPE = 0.05


def recalibration(model: Any, X: Any, positive: Mask, site_adapted: bool) -> tuple[float, float]:
    """The slope and intercept from a classifier's log-odds, which are the prior, to a site's."""
    prior_log_odds = logit(model.prior_)
    old = plain_score(model, X) - prior_log_odds
    if mannwhitneyu(old[positive], old[~positive], alternative="less").pvalue < 0.005:
        raise ValueError(
            f"At this site the model ranks {model.target_} the wrong way round, by more than "
            "chance. Check the diagnoses, and that they mean what they did in training."
        )
    centre, level_sd = old.mean(), _INTERCEPT_SD["adapted" if site_adapted else "unadapted"]
    line = np.column_stack([_SLOPE_SD * (old - centre), np.full(len(old), level_sd)])
    # The offset keeps the local share of positives out of the model's own prior.
    offset = old + logit(positive.mean())
    change = fit_small_logistic(line, positive.astype(float), 1.0, offset=offset)[0]
    slope = max(1 + _SLOPE_SD * change[0], _MIN_SLOPE)
    return float(slope), float(level_sd * change[1] + (1 - slope) * (centre + prior_log_odds))
