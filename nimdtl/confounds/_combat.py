"""ComBat (Johnson, Li and Rabinovic 2007), as a fit and a transform."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import Coding, least_squares, less_fit, level_names, take_columns
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats
from nimdtl.confounds._columns import ColumnAdjuster
from nimdtl.confounds._disease import without_disease
from nimdtl.domains import as_names
from nimdtl.exceptions import UnseenSiteWarning

_MIN_FEATURES_FOR_PRIOR = 3
# Relative to the pooled variance. Anything smaller is rounding error.
_LEAST_VARIANCE = 1e-20


def _site_posterior(count: Floats, mean: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """A site's shift and variance in each feature, shrunk to those of its other features.

    `squares` is the sum of its `count` values' squared deviations from their `mean`.
    """
    shift, variance = np.zeros(count.size), np.ones(count.size)
    # With one row, the site's effect cannot be separated from the person's.
    known = count > 1
    n, mean = count[known], mean[known]
    spread = squares[known] / (n - 1)
    shift[known], variance[known] = mean, np.where(spread > _LEAST_VARIANCE, spread, 1)
    if n.size < _MIN_FEATURES_FOR_PRIOR or not (np.ptp(mean) > 0 and np.ptp(spread) > 0):
        return shift, variance

    # A normal prior for the shifts and an inverse gamma for the variances, by their moments.
    centre, width = mean.mean(), mean.var(ddof=1)
    shape = 2 + spread.mean() ** 2 / spread.var(ddof=1)
    rate = spread.mean() * (shape - 1)
    estimate = spread
    for _ in range(200):
        location = (n * width * mean + estimate * centre) / (n * width + estimate)
        squares = (n - 1) * spread + n * (mean - location) ** 2
        previous, estimate = estimate, (rate + squares / 2) / (n / 2 + shape - 1)
        if np.abs(estimate - previous).max() < 1e-10:
            break
    shift[known], variance[known] = location, estimate
    return shift, variance


class ComBat(ColumnAdjuster):
    """Remove each site's shift and scale from the numeric columns, and drop the site column.

    Given `y`, `fit` preserves the effect of the disease. `transform` needs no diagnosis.

    Parameters
    ----------
    site : str
        The column of `X` that names the site or scanner.
    covariates : list of str, optional
        Columns whose effects are to be kept, such as age. They pass through unchanged.
    unseen : {"error", "keep"}, default="error"
        For a row whose site was not in training, or is empty though none was there: refuse it, or
        leave it as it is. Its site's effect is never estimated from the other rows in the call.

    Attributes
    ----------
    sites_ : list of str
    shift_, variance_ : ndarray of shape (sites, features)
        In units of the pooled standard deviation.

    References
    ----------
    Johnson, W. E., Li, C. and Rabinovic, A. (2007). Adjusting batch effects in microarray
    expression data using empirical Bayes methods. Biostatistics, 8, 118-127.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"site": list("AABB"), "hippocampus": [3.0, 4.0, 5.0, 6.0]})
    >>> ComBat("site").fit_transform(X)["hippocampus"].round(2).tolist()
    [4.15, 4.85, 4.15, 4.85]
    """

    def __init__(self, site: str = "site", covariates: Any = None, unseen: str = "error") -> None:
        self.site = site
        self.covariates = covariates
        self.unseen = unseen

    def _learn(self, X: Any, y: Any) -> None:
        check_choice("unseen", self.unseen, ("error", "keep"))
        preserved = as_names(self.covariates)
        values = self._start_fit(X, [self.site], preserved)
        names = level_names(X[self.site])
        self.sites_ = sorted(set(names) - {None})
        if 2 * len(self.sites_) > len(X) or not self.sites_:
            raise ValueError(
                f"The column {self.site!r} names {len(self.sites_)} sites for {len(X)} rows. "
                "ComBat needs several scans from each site."
            )
        member = names[:, None] == np.array(self.sites_, object)
        if not member.any(axis=1).all():
            values = np.where(member.any(axis=1)[:, None], values, np.nan)
        self.coding_ = Coding.fit(take_columns(X, preserved))
        design = np.hstack([member, self.coding_(X)])
        if y is not None:
            values = without_disease(values, design, y)

        coef = least_squares(design, values)
        residuals = less_fit(values, design, coef)
        missing, by_site = np.isnan(residuals), member.T.astype(float)
        residuals[missing] = 0
        count, squares = by_site @ ~missing, by_site @ np.square(residuals, out=residuals)
        total = np.maximum(count.sum(axis=0), 1)
        self.mean_ = (count * coef[: len(count)]).sum(axis=0) / total
        self.coef_ = coef[len(count) :]
        scale = np.sqrt(squares.sum(axis=0) / total)
        varies = scale > 1e-10 * np.abs(coef).max(axis=0)
        self.scale_ = np.where(varies, scale, 1)

        # The residuals sum to zero within a site, so its coefficient is its mean.
        mean = np.where(count > 0, coef[: len(count)] - self.mean_, 0) / self.scale_
        posteriors = map(_site_posterior, count * varies, mean, squares / self.scale_**2)
        self.shift_, self.variance_ = map(np.array, zip(*posteriors, strict=True))
        # A feature that is constant within each site has only a site effect, so none is shrunk.
        self.shift_[:, ~varies] = mean[:, ~varies]

    def _site_of(self, table: pd.DataFrame) -> Any:
        """Each row's position in `sites_`, or -1."""
        place = {site: k for k, site in enumerate(self.sites_)}
        return np.array([place.get(name, -1) for name in level_names(table[self.site])], np.intp)

    def _scale(self, table: pd.DataFrame) -> Floats:
        site = self._site_of(table)
        return np.where(site[:, None] < 0, 1, self.variance_[site] ** -0.5)

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        site = self._site_of(table)
        unseen = sorted(set(level_names(table[self.site])[site < 0]) - {None})
        if unseen:
            message = f"The sites {unseen} were not in training: their scans are left as they are."
            warnings.warn(message, UnseenSiteWarning, stacklevel=2)
        expected = np.einsum("ik,kj->ij", self.coding_(table), self.coef_)
        expected += self.mean_
        harmonised = np.subtract(values, expected, order="C")
        harmonised -= (self.shift_ * self.scale_)[site]
        harmonised /= np.sqrt(self.variance_)[site]
        harmonised += expected
        harmonised[site < 0] = values[site < 0]
        return harmonised
