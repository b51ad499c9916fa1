"""The tables of a comparison that come from its cohorts and fits, not from its predictions."""

from typing import Any

import numpy as np
import pandas as pd

from nimdtl._results import EXTERNAL_PREFIX
from nimdtl._utils.feature_names import CLINICAL, without_modality
from nimdtl._utils.warnings import ExternalNote
from nimdtl.base import pattern_intervals
from nimdtl.cohort import Cohort
from nimdtl.domains import Roles
from nimdtl.evaluation._cohort_effects import cohort_effects
from nimdtl.evaluation._folds import Candidate, Setup
from nimdtl.evaluation._inputs import Input
from nimdtl.evaluation._jobs import Fits
from nimdtl.evaluation._study import Study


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
        "cohort": pd.DataFrame(rows | {"external": study.external, "tested": tested}),
        "ledger": pd.concat([own.ledger, *ledgers], ignore_index=True),
        "quality": pd.concat(quality, ignore_index=True),
        "follow_up": pd.concat(follow_up, ignore_index=True),
        "look_alikes": study.look_alike_table(),
        "notes": own.notes + notes + study.id_notes() + study.look_alike_notes(),
    }


def region_table(
    candidates: list[Candidate], fits: Fits, inputs: dict[str, Input], roles: Roles, study: Study
) -> pd.DataFrame:
    """Each model's effects by region with their intervals, and the cohort's own effects."""
    own = ~study.external
    target, people = study.signs[own] != 0, study.person[own]
    positive = (study.signs > 0 if study.follow_up is None else study.follow_up.event)[own][target]
    columns = ["model", "region", "weight", "pattern", "support", "selection_frequency"]
    tables = []
    for one in candidates:
        model, effects, _ = fits.refits[one.name]
        if effects is None:
            continue
        kept = np.mean([output.kept for output in fits.outputs[one.name]], axis=0)
        table = effects.assign(selection_frequency=pd.Series(kept, one.columns), model=one.name)
        table = table.reset_index()
        X = inputs[one.name].table[own]
        rows = X[target]
        sites = None if roles.site is None else rows[roles.site]
        confounds = rows[list(roles.confounds)]
        more = (
            pattern_intervals(model, X, target, people, effects["pattern"]),
            cohort_effects(rows[effects.index], positive, people[target], confounds, sites),
        )
        table = table[[*columns, *table.columns.difference(columns)]]
        tables.append(pd.concat([table, *(part.set_axis(table.index) for part in more)], axis=1))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def clinical_table(fits: Fits) -> pd.DataFrame:
    """Each model's weights of the columns that are not brain regions."""
    records = [
        (name, without_modality(column, CLINICAL), weight)
        for name, refit in fits.refits.items()
        if refit.clinical_weights is not None
        for column, weight in refit.clinical_weights.items()
    ]
    return pd.DataFrame(records, columns=["model", "column", "weight"])


def permutation_table(fits: Fits, measure: str) -> pd.DataFrame:
    """Each model's `measure` on each permutation."""
    records = [
        (name, number, auc)
        for name, aucs in fits.null_aucs.items()
        for number, auc in enumerate(aucs)
    ]
    return pd.DataFrame(records, columns=["model", "permutation", measure])
