"""Summaries that a model stores: norms of the controls' regions, and each stage's scores."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri_exp, stdtr

from nimdtl._features._regression import Coding, least_squares, take_columns
from nimdtl._features._scaling import mean_and_sd
from nimdtl._utils.feature_names import CLINICAL, TABLE, modality_of
from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import Domains, Roles, age_sex_or_head_size, as_labels

# Summaries of fewer people would be noisy, and close to one person's values.
MIN_CONTROLS = 10
_MIN_PEOPLE_OF_A_STAGE = 5
_ROWS_PER_COEFFICIENT = 2
# Logarithms are taken unless they fit this much worse, as they do with a tail towards zero.
_LOG_MISFIT = 1.1
_SMALLEST = np.finfo(float).tiny


def first_scans(rows: Mask, person: NDArray[np.intp]) -> NDArray[np.intp]:
    """The first of each person's rows among these: a repeat scan is not one more person."""
    places = np.flatnonzero(rows)
    return places[np.unique(person[places], return_index=True)[1]]


@lru_cache(maxsize=2**15)
def _is_covariate(name: Any) -> bool:
    return modality_of(name) in ("", TABLE, CLINICAL) and bool(age_sex_or_head_size(name))


def _suits_logarithms(values: Floats) -> Mask:
    positive = ~(values <= 0).any(axis=0)
    mean, sd = mean_and_sd(np.log(np.where(positive, values, 1)))
    # Times the geometric mean, the logarithm's SD is in the column's units (Box and Cox 1964).
    return positive & (sd * np.exp(mean) < _LOG_MISFIT * mean_and_sd(values)[1])


@dataclass(frozen=True)
class Norms:
    """Each region's linear regression on the covariates, in a cohort's healthiest stage.

    Parameters
    ----------
    stage : tuple
        The diagnoses of the controls.
    n_people : int
        Their number. Each counts once, with the first scan.
    regions : list
        The columns that are described.
    logged : ndarray of bool, of shape (regions,)
        Where the regression is of the natural logarithm.
    coding : Coding or None
        Turns the `covariates` into centred, scaled numbers.
    coef : ndarray of shape (1 + coded covariates, regions)
        The intercept, then the slopes.
    inverse_gram : ndarray
        The covariance of each region's `coef`, over its residual variance.
    sd, dof : ndarray of shape (regions,)
        The residual standard deviation and its degrees of freedom. `sd` is NaN for a region that
        is constant, or was measured in too few.
    steps_after : int
        How many steps of a pipeline lie between the table that is described and the model.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> norms = StageTransferClassifier(study.target).fit(study.X, study.y).norms_
    >>> norms.stage, norms.n_people, norms.covariates
    (('NC',), 20, [])
    """

    stage: tuple[Any, ...]
    n_people: int
    regions: list[Any]
    logged: Mask
    coding: Coding | None
    coef: Floats
    inverse_gram: Floats
    sd: Floats
    dof: Floats
    steps_after: int = 0

    @classmethod
    def fit(
        cls,
        X: pd.DataFrame,
        y: Any,
        person: Any,
        stage: Any,
        confounds: Any = (),
        clinical: Any = (),
    ) -> Self | None:
        """Learn from a cohort.

        Parameters
        ----------
        X : DataFrame
            The regions and the covariates: the confounds, and any column of age, sex or head size.
        y, person : array-like of shape (scans,)
            Each scan's diagnosis, and its person as a number.
        stage : tuple
            The diagnoses of the controls.
        confounds, clinical : list of str, optional
            The columns of `X` that are no regions, besides those whose prefix says so.

        Returns
        -------
        Norms or None
            None if the controls are too few.
        """
        rows = first_scans(pd.Index(as_labels(y)).isin(stage), person)
        if rows.size < MIN_CONTROLS:
            return None
        names = X.columns.tolist()
        covariates = [name for name in names if name in confounds or _is_covariate(name)]
        roles = Roles(clinical=tuple(clinical)).over(names)
        wanted = set(roles.regions) - set(covariates)
        kinds = zip(names, X.dtypes.tolist(), strict=True)
        regions = [name for name, dtype in kinds if name in wanted and dtype.kind in "fiu"]
        coding = Coding.fit(take_columns(X, covariates)) if covariates else None
        design = _design(coding, X)[rows]
        rank = np.linalg.matrix_rank(design)
        least = max(MIN_CONTROLS, _ROWS_PER_COEFFICIENT * rank)
        if rows.size < least or not regions:
            return None

        values = take_columns(X, regions).to_numpy(float, na_value=np.nan)[rows]
        count = np.count_nonzero(~np.isnan(values), axis=0)
        values[:, count < least] = 0
        logged = _suits_logarithms(values)
        np.log(values, out=values, where=logged)
        coef = least_squares(design, values)
        dof = np.maximum(count - rank, 1.0)
        sd = np.sqrt(np.nansum(np.square(values - design @ coef), axis=0) / dof)
        sd[sd <= 1e-9 * np.abs(coef).max(axis=0)] = np.nan
        inverse_gram: Any = np.linalg.pinv(design.T @ design, hermitian=True)
        return cls(tuple(stage), rows.size, regions, logged, coding, coef, inverse_gram, sd, dof)

    @property
    def covariates(self) -> list[Any]:
        """The columns that z-scores are adjusted for. With none, they are unadjusted."""
        return [] if self.coding is None else list(self.coding.levels)


def on_regression_scale(norms: Norms, table: pd.DataFrame) -> Floats:
    """The regions on the regression's scale."""
    values = take_columns(table, norms.regions).to_numpy(float, na_value=np.nan)
    return np.where(norms.logged, np.log(np.maximum(values, _SMALLEST)), values)


def expected_values(norms: Norms, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """The regression's value for each row, and that value's variance as a share of `sd`²."""
    design = _design(norms.coding, table)
    leverage = np.einsum("ik,kl,il->i", design, norms.inverse_gram, design)
    return np.einsum("ik,kj->ij", design, norms.coef), leverage[:, None]


def normal_scores(norms: Norms, table: pd.DataFrame) -> Floats:
    """A new control's residual follows Student's t. Give the z-score of the same quantile."""
    expected, leverage = expected_values(norms, table)
    t = (on_regression_scale(norms, table) - expected) / (norms.sd * np.sqrt(1 + leverage))
    tail = np.maximum(stdtr(norms.dof, -np.abs(t)), _SMALLEST)
    return -np.sign(t) * ndtri_exp(np.log(tail))


def _design(coding: Coding | None, table: pd.DataFrame) -> Floats:
    ones = np.ones((len(table), 1))
    return ones if coding is None else np.hstack([ones, coding(table)])


def score_summaries(log_odds: Floats, domains: Domains) -> dict[str, tuple[int, float, float]]:
    """For each stage of enough people: their number, and the mean and SD of their log-odds."""
    rank, found = domains.rank, {}
    for place, stage in enumerate(domains.stages):
        own = log_odds[first_scans(rank == place, domains.person)]
        if own.size >= _MIN_PEOPLE_OF_A_STAGE:
            found["+".join(map(str, stage))] = (own.size, float(own.mean()), float(own.std(ddof=1)))
    return found
