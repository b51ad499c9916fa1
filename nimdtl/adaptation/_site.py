"""ComBat against stored norms: a site's shift and scale, from its controls alone."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nimdtl._features import (
    MIN_CONTROLS,
    Norms,
    expected_values,
    mean_and_sd,
    on_regression_scale,
)
from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.types import Floats
from nimdtl.confounds import ColumnAdjuster
from nimdtl.domains import as_labels, as_names

_MIN_REGIONS_FOR_PRIOR = 3


def _shrunk(shift: Floats, log_variance: Floats, count: Floats, dof: Floats) -> Floats:
    """Each region's shift and scale, shrunk towards the others', and the scale's precision.

    The shift is ComBat's. Its prior for variances is as wide as their estimates, noise included.
    Here the noise is subtracted first, so that equal true scales give equal estimates.
    """
    kept = np.ones(shift.size)
    if shift.size >= _MIN_REGIONS_FOR_PRIOR:
        noise = 2 / (count - 2) + 2 / (dof - 1)
        real = max(log_variance.var(ddof=1) - noise.mean(), 0)
        kept = real / (real + noise)
        log_variance = log_variance.mean() + kept * (log_variance - log_variance.mean())
        width = shift.var(ddof=1)
        weight = width / (width + np.exp(log_variance) / count)
        shift = shift.mean() + weight * (shift - shift.mean())
    return np.array([shift, np.exp(log_variance / 2), (count - 1) / np.maximum(kept, 0.1)])


class SiteAdapter(ColumnAdjuster):
    """Move a site's regions so that its controls match the norms.

    `shift_` and `scale_` are in the norms' standard deviations, of logarithms where the norms take
    them. They are NaN for a region that too few controls had, which then counts as not measured.
    Without `norms`, nothing moves. The column `site`, if any, is dropped.
    """

    def __init__(self, norms: Norms | None = None, site: Any = None) -> None:
        self.norms = norms
        self.site = site

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from screened controls, with one row each. Without `y`, all rows are controls."""
        self._learn(X, y)
        return self

    def _learn(self, X: Any, y: Any) -> None:
        self._start_fit(X, as_names(self.site), [])
        self.ancestry_: list[Any] = []
        norms = self.norms
        self.features_ = [] if norms is None else list(norms.regions)
        self.shift_, self.scale_, self.dof_ = np.full((3, len(self.features_)), np.nan)
        self.n_controls_ = 0
        if norms is None:
            return
        controls = X if y is None else X[pd.Index(as_labels(y)).isin(norms.stage)]
        self.n_controls_ = len(controls)
        expected = expected_values(norms, controls)[0]
        residuals = (on_regression_scale(norms, controls) - expected) / norms.sd
        # A failed measurement has no logarithm, and says nothing of the site.
        residuals[norms.logged & (controls[norms.regions].to_numpy(float) <= 0)] = np.nan
        count = np.count_nonzero(~np.isnan(residuals), axis=0).astype(float)
        mean, sd = mean_and_sd(residuals)
        known = (count >= MIN_CONTROLS) & (sd > 0)
        for columns in modality_columns(norms.regions, known.size).values():
            at = columns[known[columns]]
            log_variance = np.log(sd[at] ** 2 * count[at] / (count[at] - 1))
            # The logarithm of a variance with d degrees of freedom is too low by about 1 / d.
            log_variance += 1 / (count[at] - 1) - 1 / norms.dof[at]
            found = _shrunk(mean[at], log_variance, count[at], norms.dof[at])
            self.shift_[at], self.scale_[at], self.dof_[at] = found

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        if (norms := self.norms) is None:
            return values
        expected = expected_values(norms, table)[0]
        residuals = on_regression_scale(norms, table) - expected
        moved = expected + (residuals - self.shift_ * norms.sd) / self.scale_
        np.exp(moved, out=moved, where=norms.logged)
        return np.where(np.isnan(norms.sd) | norms.logged & (values <= 0), values, moved)

    def _scale(self, table: pd.DataFrame) -> Floats | float:
        if (norms := self.norms) is None:
            return 1.0
        values = table[self.features_].to_numpy(float, na_value=np.nan)
        ratio = np.ones(values.shape)
        np.divide(self._adjust(values, table), values, out=ratio, where=norms.logged & (values > 0))
        return np.where(np.isnan(norms.sd), 1, np.nan_to_num(ratio / self.scale_))

    def widened(self, norms: Norms) -> Norms:
        """The norms, with the uncertainty of the site's level and scale in place of their own."""
        inverse_gram = norms.inverse_gram.copy()
        inverse_gram[0, 0] += max(1 / self.n_controls_ - 1 / norms.n_people, 0)
        return replace(norms, inverse_gram=inverse_gram, dof=np.fmin(norms.dof, self.dof_))
