"""The tables and settings of a comparison that come from its cohorts and fits."""

import datetime
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from nimdtl._features import Coding, Provenance, first_scans, gap_patterns
from nimdtl._records import simplify, text_of
from nimdtl._results import EXTERNAL_PREFIX
from nimdtl._utils.feature_names import CLINICAL, without_modality
from nimdtl._utils.files import without_folder
from nimdtl._utils.types import Floats
from nimdtl._utils.warnings import ExternalNote
from nimdtl.base import pattern_intervals
from nimdtl.cohort import Cohort
from nimdtl.domains import Roles, age_sex_or_head_size, names_a_site, person_codes
from nimdtl.evaluation._candidates import Lineup
from nimdtl.evaluation._folds import Candidate, Setup
from nimdtl.evaluation._inputs import Input
from nimdtl.evaluation._jobs import Fits, versions
from nimdtl.evaluation._protocols import pairs_compared, site_record
from nimdtl.evaluation._study import Study

_ROUNDING = 1e-8
# Several columns are tested, and a false alarm would stand in the report's first lines.
_IMBALANCE = 0.01


def cohort_effects(
    regions: pd.DataFrame, positive: Any, people: Any, confounds: pd.DataFrame, site: Any = None
) -> pd.DataFrame:
    """Each region's standardised difference, positive minus negative, with interval and p-values.

    It is the class's coefficient in a regression on class, confounds and site, over the residual
    standard deviation. Each person is one row, the mean of their scans that have the region. The
    result is NaN where the confounds or the site leave nothing to compare.
    """
    columns = [np.ones((len(regions), 1)), Coding.fit(confounds)(confounds)]
    if site is not None:
        columns.append(pd.get_dummies(site.astype(str)).to_numpy(float))
    design = np.column_stack([*columns, positive])
    values = regions.to_numpy(float, na_value=np.nan)
    patterns, which = gap_patterns(np.isnan(values).T)
    found = np.full((values.shape[1], 5), np.nan)
    for number, gaps in enumerate(patterns):
        rows, places = ~gaps, which == number
        if rows.any():
            both = np.hstack([design[rows], values[np.ix_(rows, places)]])
            means = pd.DataFrame(both).groupby(np.asarray(people)[rows]).mean().to_numpy()
            found[places, :4] = _differences(*np.hsplit(means, [design.shape[1]]))
    tested = ~np.isnan(found[:, 3])
    found[tested, 4] = stats.false_discovery_control(found[tested, 3])
    names = [f"cohort_effect{end}" for end in ("", "_low", "_high", "_p", "_p_fdr")]
    return pd.DataFrame(found, regions.columns, names)


def _differences(design: Floats, values: Floats) -> Any:
    """The effect of the design's last column on each column of values, its interval and p-value."""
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
    df_robust, variance = (contrast @ contrast) ** 2 / squares, weights @ residuals**2 / spread**2
    # The second term is the uncertainty of the standard deviation.
    half = special.stdtrit(df_robust, 0.975) * np.sqrt(variance + effect**2 / (2 * df))
    p_value = 2 * special.stdtr(df_robust, -np.abs(effect) / np.sqrt(variance))
    return np.column_stack([effect, effect - half, effect + half, p_value])


def unadjusted_differences(cohort: Cohort, signs: Any) -> list[str]:
    """Columns of age, sex, head size or site that were not named, but differ between the sides."""
    named = {
        simplify(without_modality(n, CLINICAL)) for n in (*cohort.clinical, *cohort.covariates)
    }
    allowed = {None, *map(age_sex_or_head_size, named), "site" if cohort.site else None}
    rows, found = first_scans(signs != 0, person_codes(cohort.groups, len(cohort))), []
    for name in cohort.participants:
        kind = "site" if names_a_site(name) else age_sex_or_head_size(name)
        if kind in allowed or simplify(name) in named:
            continue
        cells = text_of(cohort.participants, name).str.lower().iloc[rows]
        values = cells.mask(cells == "")
        if kind not in ("site", "sex"):
            values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        values, side = values.dropna().to_numpy(), signs[rows][values.notna()]
        if len(set(side)) < 2:
            continue
        if kind in ("site", "sex"):
            test = stats.chi2_contingency(pd.crosstab(values, side))
        else:
            test = stats.mannwhitneyu(values[side > 0], values[side < 0])
        if test.pvalue < _IMBALANCE:
            found.append(str(name))
    return found


def cohort_fields(cohorts: list[Cohort], setup: Setup) -> dict[str, Any]:
    """The fields of `Results` that describe the rows. Those of an external cohort come last."""
    study, (own, *others) = setup.study, cohorts
    tested = np.zeros(len(study.ids), bool)
    tested[np.concatenate([split.test for split in setup.splits])] = True
    rows = {"participant_id": study.ids, "diagnosis": study.labels, "side": study.signs}
    ledgers = [one.ledger.assign(reason=EXTERNAL_PREFIX + one.ledger["reason"]) for one in others]
    follow_up = [one.follow_up.reset_index(drop=True).reindex(range(len(one))) for one in cohorts]
    quality = [
        (table if any(table.index.names) else table.rename_axis("row")).reset_index()
        for table in (cohort.quality for cohort in cohorts)
    ]
    if others:
        quality = [part.assign(external=place > 0) for place, part in enumerate(quality)]
    notes = [ExternalNote(f"External cohort. {note}") for one in others for note in one.notes]
    return {
        "unadjusted": unadjusted_differences(own, study.signs[: len(own)]),
        "cohort": pd.DataFrame(rows | {"external": study.external, "tested": tested}),
        "ledger": pd.concat([own.ledger, *ledgers], ignore_index=True),
        "quality": pd.concat(quality, ignore_index=True),
        "follow_up": pd.concat(follow_up, ignore_index=True),
        "look_alikes": study.look_alike_table(),
        "notes": own.notes
        + notes
        + study.id_notes()
        + study.look_alike_notes(own.regions.shape[1]),
    }


def region_table(
    candidates: list[Candidate], fits: Fits, inputs: dict[str, Input], roles: Roles, study: Study
) -> pd.DataFrame:
    """Each model's effects by region with their intervals, and the cohort's own effects."""
    own = ~study.external
    target, people = study.signs[own] != 0, study.named[own]
    positive = (study.signs > 0 if study.follow_up is None else study.follow_up.event)[own][target]
    columns = ["model", "region", "weight", "pattern", "support", "selection_frequency"]
    tables, of_cohort = [], {}
    for one in candidates:
        model, effects, _ = fits.refits[one.name]
        if effects is None:
            continue
        kept = np.mean([output["kept"] for output in fits.outputs[one.name]], axis=0)
        table = effects.assign(selection_frequency=pd.Series(kept, one.columns), model=one.name)
        table = table.reset_index()
        X = inputs[one.name].table[own]
        if (key := id(inputs[one.name].table)) not in of_cohort:
            rows = X[target]
            nuisance = rows[list(roles.confounds)], None if roles.site is None else rows[roles.site]
            of_cohort[key] = cohort_effects(
                rows[effects.index], positive, people[target], *nuisance
            )
        more = pattern_intervals(model, X, target, people, effects["pattern"]), of_cohort[key]
        table = table[[*columns, *table.columns.difference(columns)]]
        tables.append(pd.concat([table, *(part.set_axis(table.index) for part in more)], axis=1))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def weight_table(fits: Fits) -> pd.DataFrame:
    """Each model's weights of the columns that are not brain regions."""
    tables = [
        weights.assign(model=name, column=[without_modality(k, CLINICAL) for k in weights.index])
        for name, (*_, weights) in fits.refits.items()
        if weights is not None
    ]
    columns = ["model", "column", "weight", "per", "ratio", "ratio_low", "ratio_high"]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=columns)


def permutation_table(fits: Fits, measure: str) -> pd.DataFrame:
    """Each model's `measure` on each permutation."""
    records = [
        (name, number, auc)
        for name, aucs in fits.null_aucs.items()
        for number, auc in enumerate(aucs)
    ]
    return pd.DataFrame(records, columns=["model", "permutation", measure])


def run_settings(setup: Setup, lineup: Lineup, roles: Roles, **more: Any) -> dict[str, Any]:
    """The entries of ``run.json``, with `more`."""
    study, _, protocol, splits = setup
    return {
        "target": [list(side) for side in study.target],
        "stages": study.task.stages and [list(stage) for stage in study.task.stages],
        "protocol": protocol.name,
        "cv": protocol.cv,
        "n_repeats": protocol.n_repeats,
        "rotated": protocol.rotated,
        "pairs_compared": pairs_compared(splits, study),
        "sites": site_record(splits, study),
        "n_folds": len(splits),
        "random_state": protocol.seed,
        "confounds": list(roles.confounds),
        "site": roles.site,
        "clinical": list(roles.clinical),
        "identical": lineup.identical,
        "added_value": lineup.added_value,
        "without_modality": lineup.without,
        **more,
        "models": {one.name: settings_of(one.model) for one in lineup.candidates},
        "versions": dict(versions()),
    }


def settings_of(value: Any) -> Any:
    """An estimator's class and all its parameters as plain data, without folders or caches."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        parameters = value.get_params(deep=False)
        parameters.pop("memory", None)
        if isinstance(parameters.get("measure"), Provenance):
            parameters["measure"] = parameters["measure"].default
        return {"class": type(value).__name__} | settings_of(parameters)
    if isinstance(value, Mapping):
        return {str(key): settings_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [settings_of(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | os.PathLike):
        return without_folder(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, float | datetime.date):
        return str(value)
    return getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__
