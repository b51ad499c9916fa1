"""A site's shift and scale against a model's norms, and a person's z-scores."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nimdtl._features import (
    MIN_CONTROLS,
    Norms,
    classifier_in,
    expected_values,
    final_step,
    find_attribute,
    masker_and_estimator,
    mean_and_sd,
    normal_scores,
    on_regression_scale,
    steps_of,
)
from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.types import Floats
from nimdtl.confounds import ColumnAdjuster
from nimdtl.domains import as_labels, as_names, split_roles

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


def norms_of(model: Any) -> Norms | None:
    """Give what a model keeps of its healthiest stage.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.

    Returns
    -------
    Norms or None
        None for a file of version 1, a model fitted on an array, or one with too few controls.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> norms_of(StageTransferClassifier(study.target).fit(study.X, study.y)).stage
    ('NC',)
    """
    found = (
        getattr(part, "norms_", None)
        for part in (masker_and_estimator(model)[1], classifier_in(model))
    )
    return next(filter(None, found), None)


def z_scores(model: Any, X: Any) -> pd.DataFrame:
    """Compare each region of each scan with the model's controls.

    The controls are the healthiest stage in training. The comparison is adjusted for the model's
    confounds, and for any clinical column of age, sex or head size: see `norms_of`. Without
    such columns it is unadjusted. The site's effect is removed first, if the model knows it.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.
    X : DataFrame, Cohort or list of scans
        Whatever its `predict` takes. A decoder also takes the table from its `features`.

    Returns
    -------
    DataFrame of shape (scans, regions)
        Negative where the value is lower than in controls. In new controls, z-scores are about
        standard normal. NaN where the region was not measured, here or in enough controls.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> model = StageTransferClassifier(study.target).fit(study.X, study.y)
    >>> z_scores(model, study.X[:3]).shape
    (3, 10)
    """
    norms = norms_of(model)
    if norms is None:
        raise ValueError(
            "This model holds no norms of controls. It was fitted by an early release or on "
            f"an array, or it was fitted or adapted with under {MIN_CONTROLS} controls, or under "
            "two for each covariate. Fit a nimdtl model again, on a table or on scans."
        )
    if hasattr(model, "masker_"):
        is_table = isinstance(X, pd.DataFrame) and set(model.regions_.index) <= set(X)
        model, X = (
            model.estimator_,
            split_roles(X)[0][model.columns_in_] if is_table else model.features(X),
        )
    X = model._screened(X) if hasattr(model, "_screened") else X
    final_step(model, X)  # Rows that get no prediction get no z-scores either.
    for step in steps_of(model)[: -1 - norms.steps_after]:
        X = step.transform(X)
        if isinstance(step, SiteAdapter) and step.norms is not None:
            norms = step.widened(norms)
    return pd.DataFrame(normal_scores(norms, X), X.index, norms.regions)


def stage_scores(model: Any) -> pd.DataFrame | None:
    """Give the log-odds that each stage had in training.

    Those of the target are held-out scores, where the model has such. The other stages helped to
    fit the model, so they lie a little further apart than new people would.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.

    Returns
    -------
    DataFrame or None
        A row for each stage of five people or more, from healthy to ill: ``people``, and the
        ``mean`` and ``sd`` of the logit of `predict_risk`, or of the log hazard ratio. None if the
        model holds none.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> stage_scores(StageTransferClassifier(study.target).fit(study.X, study.y)).index.tolist()
    ['NC', 'sMCI', 'pMCI', 'AD']
    """
    found = find_attribute(model, "stage_scores_")
    if not found:
        return None
    table = pd.DataFrame.from_dict(found, "index", columns=["people", "mean", "sd"])
    return table.rename_axis("stage")
