"""How a study was read, in the few lines with which every run opens."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._utils.feature_names import CLINICAL, modality_of, some_of, without_modality
from nimdtl.cohort._ledger import count_reasons
from nimdtl.domains import FollowUp, Task, pool_name


def summary(cohort: Any) -> str:
    """People and scans by diagnosis, features by kind, what was left out, and the notes."""
    return "\n".join(
        [
            *_people(cohort),
            *_keys(cohort),
            *_columns(cohort),
            *count_reasons(cohort.ledger),
            *cohort.notes,
        ]
    )


def _people(cohort: Any) -> list[str]:
    people = pd.Series(np.arange(len(cohort)) if cohort.groups is None else list(cohort.groups))
    size = f"{len(cohort)} rows of {people.nunique()} people"
    if cohort.y is None:
        return [size]
    groups = [(pool_name((label,)), rows) for label, rows in people.groupby(cohort.y.to_numpy())]
    counts = ", ".join(
        f"{label} ({len(rows)})"
        if rows.is_unique
        else f"{label} ({len(rows)} rows of {rows.nunique()} people)"
        for label, rows in groups
    )
    return [f"{size}; {cohort.y.name or 'diagnosis'}: {counts}"]


def _keys(cohort: Any) -> list[str]:
    if cohort.id_column is None:
        return []
    visits = f"the column {cohort.visit_column!r}" if cohort.visit_column else "no column"
    return [f"Ids: the column {cohort.id_column!r}; visits: {visits}"]


def _columns(cohort: Any) -> list[str]:
    roles = cohort.roles
    by_modality = Counter(map(modality_of, roles.regions))
    regions = ", ".join(f"{n} {modality}".strip() for modality, n in by_modality.items())

    def described(table: pd.DataFrame, names: tuple[str, ...]) -> str:
        return ", ".join(
            without_modality(name, CLINICAL)
            + (f" (categories: {table[name].nunique()})" if table[name].dtype.kind == "O" else "")
            for name in names
        )

    lines = {
        "Scans": "; ".join(
            f"{n} of {cohort.making[name]}" for name, n in cohort.scans.notna().sum().items()
        ),
        "Regions": regions and f"{regions} ({some_of(roles.regions, 3)})",
        "Clinical features": described(cohort.features, roles.clinical),
        "Confounds": described(cohort.covariates, roles.confounds),
        "Site": described(cohort.covariates, (roles.site,) if roles.site else ()),
    }
    return [f"{what}: {which}" for what, which in lines.items() if which]


def describe_task(cohort: Any, task: Task) -> str:
    """Say in a line which diagnoses are told apart, and the order of all."""
    order = " < ".join(map(pool_name, task.stages or ())) or "unknown"
    if not task.is_timed:
        return f"Target: {task.target} (positive); stages: {order}"
    found = FollowUp.read(cohort.outcome, task.diagnoses)
    months = found.months[found.rows]
    n_unseen = (months == 0).sum()
    unseen = f" ({n_unseen} have no later visit)" if n_unseen else ""
    return (
        f"At risk: {len(months)} people with {pool_name(found.at_risk)}{unseen}, of whom "
        f"{found.event.sum()} converted; followed for up to {months.max():.0f} months; "
        f"stages: {order}"
    )
