"""How far two classes differ in each region, by the data alone."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from nimdtl._features import Coding, gap_patterns
from nimdtl._utils.types import Floats

_ROUNDING = 1e-8


def cohort_effects(
    regions: pd.DataFrame, positive: Any, people: Any, confounds: pd.DataFrame, site: Any = None
) -> pd.DataFrame:
    """Each region's standardised difference, positive minus negative, with a 95% interval.

    It is the class's coefficient in a regression on class, confounds and site, over the residual
    standard deviation. Each person is one row, the mean of their scans that have the region. The
    result is NaN where the confounds or the site leave nothing to compare.
    """
    columns = [np.ones((len(regions), 1)), Coding.fit(confounds)(confounds)]
    if site is not None:
        columns.append(pd.get_dummies(site.astype(str).str.strip().str.lower()).to_numpy(float))
    design = np.column_stack([*columns, positive])
    values = regions.to_numpy(float, na_value=np.nan)
    patterns, which = gap_patterns(np.isnan(values).T)
    found = np.full((values.shape[1], 3), np.nan)
    for number, gaps in enumerate(patterns):
        rows, places = ~gaps, which == number
        if rows.any():
            both = np.hstack([design[rows], values[np.ix_(rows, places)]])
            means = pd.DataFrame(both).groupby(np.asarray(people)[rows]).mean().to_numpy()
            found[places] = _differences(*np.hsplit(means, [design.shape[1]]))
    names = ["cohort_effect", "cohort_effect_low", "cohort_effect_high"]
    return pd.DataFrame(found, regions.columns, names)


def _differences(design: Floats, values: Floats) -> Any:
    """The effect of the design's last column on each column of values, and its interval's ends."""
    basis = linalg.orth(design[:, :-1])
    side = design[:, -1] - basis @ (basis.T @ design[:, -1])
    df = len(design) - basis.shape[1] - 1
    if df < 1 or side @ side < _ROUNDING:
        return np.nan
    basis = np.column_stack([basis, side / np.linalg.norm(side)])
    contrast, leverage = side / (side @ side), (basis**2).sum(axis=1)
    alone = leverage > 1 - _ROUNDING
    if (np.abs(contrast[alone]) > _ROUNDING).any():  # A class of one person has no known variance.
        return np.nan
    residuals = values - basis @ (basis.T @ values)
    spread = np.sqrt((residuals**2).sum(axis=0) / df)
    spread[spread <= _ROUNDING * np.abs(values).max(axis=0)] = np.nan
    effect = contrast @ values / spread

    # Variances can differ by class and site: use HC2, with Satterthwaite's degrees of freedom.
    weights = contrast**2 / np.where(alone, np.inf, 1 - leverage)
    squares = weights**2 @ (1 - 2 * leverage) + np.sum(((basis.T * weights) @ basis) ** 2)
    quantile = special.stdtrit((contrast @ contrast) ** 2 / squares, 0.975)
    # The second term is the uncertainty of the standard deviation.
    half = quantile * np.sqrt(weights @ residuals**2 / spread**2 + effect**2 / (2 * df))
    return np.column_stack([effect, effect - half, effect + half])
