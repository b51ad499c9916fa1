"""The test of whether the regions carry information that the other columns lack.

Imaging can raise the AUC only if it is related to the outcome given the other columns (Pepe et al.
2013). A test of that relation has far more power than one of two AUCs, and needs no folds.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import expit
from scipy.stats import rankdata

from nimdtl._features import Standardizer, final_step, first_scans
from nimdtl._results import N_PERMUTATIONS
from nimdtl._solvers.cox import RiskSets, fit_cox
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.evaluation._study import Study

# Ridge penalties, in units of the regions' mean variance along their principal axes.
_PENALTIES = np.array([0.1, 1, 10])
_BATCH = 500
_SPARE_PEOPLE = 5


def added_value_p(
    study: Study, covariates: Floats, model: Any, table: Any, external_score: Floats
) -> float:
    """The p-value, from the first scan of each person who has all `covariates`.

    `model` is `brain+clinical`, fitted on `table`. In an external cohort, only the brain's score
    there is tested. NaN if the people are too few.
    """
    has_external = study.external.any()
    complete = ~np.isnan(covariates).any(axis=1)
    tested = (study.signs != 0) & (study.external == has_external)
    rows = first_scans(tested & complete, study.person)
    if np.unique(study.signs[rows]).size < 2:
        return np.nan
    if has_external:
        scores, regions = (
            external_score[np.cumsum(tested)[rows] - 1, None],
            np.empty((rows.size, 0)),
        )
    else:
        last, adjusted = final_step(model, table, refuse=False)
        regions, signature = last.regions_and_signature(adjusted)
        scores = np.column_stack([signature, regions @ _decline(regions, study, tested)])[rows]
        regions = regions[rows]
    design = Standardizer.fit(covariates[rows]).transform(covariates[rows])
    site = np.zeros(rows.size, int) if study.site is None else pd.factorize(study.site[rows])[0]
    return permutation_p(_residuals(study, rows, design), design, scores, regions, site)


def _decline(regions: Floats, study: Study, in_target: Mask) -> Floats:
    """How the regions change with the stage, in the people outside the target."""
    rank = {label: k for k, stage in enumerate(study.task.stages or ()) for label in stage}
    others = study.rows_of_others(np.flatnonzero(in_target))
    ranks = np.array([rank.get(label, 0) for label in study.labels[others]], float)
    return (ranks - ranks.mean()) @ regions[others] if others.size else np.zeros(regions.shape[1])


def _residuals(study: Study, rows: Rows, design: Floats) -> Floats:
    """Observed minus expected, under a model of the covariates alone."""
    if study.follow_up is None:
        weights, intercept = fit_logistic(design, study.signs[rows])
        return (study.signs[rows] > 0) - expit(design @ weights + intercept)
    risk_sets = RiskSets(study.follow_up.months[rows], study.follow_up.event[rows])
    return risk_sets.event - risk_sets.expected(design @ fit_cox(design, risk_sets, 1.0))


def permutation_p(
    residuals: Floats, design: Floats, scores: Floats, regions: Floats, strata: Any
) -> float:
    """Test whether any of the fixed `scores`, or a ridge model of `regions`, explains `residuals`.

    The `design` is regressed out of all three, and the residuals are permuted within `strata`
    (Freedman and Lane 1983). The smallest p-value is compared with that of each permutation. The
    result is doubled, so that 0.05 means what it does in a two-sided test.
    """
    basis = linalg.orth(np.column_stack([np.ones(len(design)), design]))
    if len(design) < basis.shape[1] + _SPARE_PEOPLE:
        return np.nan
    order = np.argsort(strata, kind="stable")
    basis, strata = basis[order], strata[order]
    residuals, scores, regions = (
        one[order] - basis @ (basis.T @ one[order]) for one in (residuals, scores, regions)
    )
    axes, lengths = np.linalg.svd(regions, full_matrices=False)[:2]
    variances = lengths[:, None] ** 2
    shrinkage = variances / (variances + _PENALTIES * (variances.sum() / max(len(lengths), 1) or 1))

    def statistics(drawn: Floats) -> Floats:
        explained = np.hstack([(drawn @ scores) ** 2, (drawn @ axes) ** 2 @ shrinkage])
        left = residuals @ residuals - np.sum((drawn @ basis) ** 2, axis=1, keepdims=True)
        return explained / np.maximum(left, 1e-12)

    # The seed is fixed: a cohort has one p-value.
    random, found = np.random.default_rng(0), [statistics(residuals[None])]
    for start in range(0, N_PERMUTATIONS, _BATCH):
        keys = strata + random.random((min(_BATCH, N_PERMUTATIONS - start), len(strata)))
        found.append(statistics(residuals[keys.argsort(axis=1)]))
    ranks = rankdata(-np.vstack(found).astype(np.float32), "max", axis=0).min(axis=1)
    return float(min(2 * np.mean(ranks <= ranks[0]), 1))
