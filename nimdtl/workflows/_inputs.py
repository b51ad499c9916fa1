"""From files to a cohort that suits a model, and from a cohort to its masker and features."""

from copy import copy
from typing import Any

import pandas as pd

from nimdtl._features import (
    MEASURES,
    input_names,
    masker_and_estimator,
    roles_of,
    screen_of,
)
from nimdtl._records import DIAGNOSIS_COLUMNS, find_column, text_of
from nimdtl._utils.feature_names import (
    CLINICAL,
    feature_name,
    modality_of,
    some_of,
    split_feature,
    without_modality,
)
from nimdtl._utils.modalities import MODALITIES
from nimdtl._utils.parallel import dask_cluster
from nimdtl.cohort import Cohort, read_cohort, refuse_displaced
from nimdtl.decoding import fit_masker


def measured(
    cohort: Cohort,
    masker: Any,
    *,
    skip_bad: bool,
    like: Any = None,
    scheduler: Any = None,
    **settings: Any,
) -> Cohort:
    """Return the cohort with its scans, if it has any, turned into features."""
    masker = masker and copy(masker).set_params(**settings)
    with dask_cluster(scheduler):
        cohort = cohort.extract(masker, skip_bad=skip_bad, like=like)
    refuse_displaced(cohort, like or {})
    return cohort


def fitted_masker(cohort: Cohort, masker: Any) -> Any:
    """Return a fitted copy of the caller's masker, or the one that suits the cohort's scans."""
    if cohort.scans.columns.empty:
        return None
    return fit_masker(masker, cohort)


def require_controls(cohort: Cohort, remedy: str) -> None:
    """Refuse to take everyone for a control if their table tells them apart."""
    table = cohort.participants.reindex(cohort.scans.index)
    for column in filter(None, (find_column(table, [name]) for name in DIAGNOSIS_COLUMNS)):
        if len(found := sorted(set(text_of(table, column)) - {""})) > 1:
            raise ValueError(
                f"Not all can be controls: the column {column!r} has {some_of(found)}. {remedy}"
            )


def read_for_model(
    model: Any, participants: Any, sources: dict[str, Any], *, with_site: bool = True
) -> Cohort:
    """Read what a fitted model takes from tables, under the names that it knows."""
    masker, estimator = masker_and_estimator(model)
    if not roles_of(model).regions:  # A clinical model reads no scan.
        sources = {key: value for key, value in sources.items() if key not in MODALITIES}
    has_scans = any(sources.get(modality) is not None for modality in MODALITIES)
    if has_scans and masker is None:
        raise ValueError(
            "This model was fitted on a table of regions. Give one, in `features` (--features)."
        )
    from_scans = set(masker.get_feature_names_out()) if masker and has_scans else set()
    roles = roles_of(model).over(name for name in input_names(estimator) if name not in from_scans)
    clinical = [without_modality(name, CLINICAL) for name in roles.clinical]
    # A table may have a region under its plain name, or with the prefix of its measure.
    plain = [split_feature(name)[1] for name in roles.regions]
    prefixes = {prefix for measure in MEASURES.values() for prefix in measure.prefixes}
    columns = [*roles.regions, *plain, *(feature_name(p, n) for p in prefixes for n in plain)]
    return read_cohort(
        participants,
        **sources,
        columns=list(dict.fromkeys(columns)),
        confounds=roles.confounds,
        site=roles.site if with_site else None,
        clinical=clinical,
        check_values=False,
    )


def model_table(
    estimator: Any, cohort: Cohort, optional: Any = None
) -> tuple[pd.DataFrame, list[str]]:
    """The cohort's columns under a model's names, and notes. A modality that nobody has is NaN."""
    names, screen, table = input_names(estimator), screen_of(estimator), cohort.table
    if screen is not None:
        table = screen.renamed(table, cohort.provenance)
    absent = [name for name in names if name not in table and name != optional]
    given = {modality_of(name) for name in roles_of(estimator).regions if name in table}
    lacking = set(map(modality_of, absent))
    if absent and (not given or given & lacking or "" in lacking):
        raise ValueError(
            f"The model needs {some_of(absent)}. Give the scans and tables that it was fitted "
            "on, under the same names, and check that the atlas is the right one."
        )
    table = table.reindex(columns=[name for name in names if name in table or name != optional])
    return table, [f"Kept without {name}: everyone." for name in sorted(lacking)]
