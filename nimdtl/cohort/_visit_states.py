"""Normal, MCI or dementia at each visit, from a study's own columns and codes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._tables import cell_text, find_column, is_numeric, require_column, simplify, source_of
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._rows import as_values, label_key

_USUAL_LABELS = (
    ("cn", "nc", "nl", "hc", "smc", "normal", "control", "mci to nl", "dementia to nl"),
    ("mci", "emci", "lmci", "nl to mci", "dementia to mci"),
    ("dementia", "ad", "mci to dementia", "nl to dementia"),
)
STATE_NAMES = ("CN", "MCI", "AD")
USUAL_STATES = {label: state for state, labels in enumerate(_USUAL_LABELS) for label in labels}
_CDR_LABELS = ((0,), (0.5,), (1, 2, 3))
# What stands for normal, MCI and dementia in the studies' own columns. ADNI has a column for each
# phase; DXCHANGE also says what came before. NACC's 2, impaired but not MCI, is none of the three.
_ADNI_PHASES = {
    "DIAGNOSIS": (1, 2, 3),
    "DXCHANGE": ((1, 7, 9), (2, 4, 8), (3, 5, 6)),
    "DXCURREN": (1, 2, 3),
}
_NACC_COLUMN = "NACCUDSD"
_NACC_LABELS = (1, 3, 4)
_NACC_OTHER = "2"
_CDR_COLUMNS = ("CDR", "CDGLOBAL", "CDRGLOB", "CDRGLOBAL", "CDRTOT")
_MISSING_CODES = ("-1", "-4")
_COURSE = re.compile(r"conver|progress(?!ive.*(?:aphasia|palsy))|stable|declin")
_BARE_CODE = re.compile(r"-?\d+|[a-z]|yes|no|true|false")
_KINDS_OF_MCI = re.compile(r"(?:e|l|a|na|early|late|amnestic|nonamnestic|pd)?mci")


def is_progression(label: str, column: str) -> bool:
    """Tell whether a label describes progression, and so applies only to the baseline scan."""
    text = simplify(label)
    if _COURSE.search(text) or ("mci" in text and not _KINDS_OF_MCI.fullmatch(text)):
        return True
    return bool(_COURSE.search(column)) and label not in USUAL_STATES


def is_bare_code(label: str, column: str) -> bool:
    """Tell whether a label, such as 0 or ``yes``, could mean a diagnosis or a progression."""
    scales = map(simplify, (*_CDR_COLUMNS, _NACC_COLUMN, "DXCURREN", "DXCHANGE"))
    return bool(_BARE_CODE.fullmatch(label)) and column not in scales


def diagnosis_columns(
    table: pd.DataFrame, name: str | None, stages: Sequence[Any] | None
) -> dict[str, Sequence[Any]]:
    """Return the columns of diagnoses, each with its labels for normal, MCI and dementia."""
    if stages is not None and len(stages) != 3:
        raise ValueError(f"Give three stages, for normal, MCI and dementia; got {stages!r}.")
    phases = {
        column: labels
        for usual, labels in _ADNI_PHASES.items()
        if (column := find_column(table, [usual]))
    }
    usual = ["DX", *_ADNI_PHASES, _NACC_COLUMN, *_CDR_COLUMNS]
    column = require_column(table, name) if name else find_column(table, usual)
    if column is None:
        raise ValueError(
            f"Which column of {source_of(table)} holds the diagnosis at each visit? It has "
            f"{some_of(table.columns, 12)}. Name it with `diagnosis` (--diagnosis)."
        )
    # Any lab may call a column diagnosis, and number it in its own way.
    is_adni = find_column(table, ["DXCHANGE", "DXCURREN", "DXNORM", "DXMCI"]) or (
        find_column(table, ["RID"]) and find_column(table, ["Phase", "COLPROT"])
    )
    if is_adni and column in phases:
        in_words = {c: _USUAL_LABELS for c in phases if not is_numeric(table, c)}
        return phases | in_words | ({column: stages} if stages else {})
    known = dict.fromkeys(map(simplify, _CDR_COLUMNS), _CDR_LABELS)
    by_name: dict[str, Any] = known | {simplify(_NACC_COLUMN): _NACC_LABELS}
    return {column: stages or by_name.get(simplify(column), _USUAL_LABELS)}


def describe_states(columns: dict[str, Sequence[Any]]) -> str:
    """Name the columns of diagnoses and their codes, as in ``CDR: 0 = CN, 0.5 = MCI, ...``."""

    def codes(stages: Sequence[Any]) -> str:
        pools = (" or ".join(map(cell_text, _pool(stage))) for stage in stages)
        return ", ".join(map("{} = {}".format, pools, STATE_NAMES))

    return "; ".join(
        column if stages is _USUAL_LABELS else f"{column}: {codes(stages)}"
        for column, stages in columns.items()
    )


def _pool(stage: Any) -> Sequence[Any]:
    return [stage] if np.isscalar(stage) else stage


def states_by_row(table: pd.DataFrame, columns: dict[str, Sequence[Any]]) -> dict[Any, int]:
    """Return normal, MCI or dementia for each row that has a diagnosis in any of these columns."""
    states: dict[Any, int] = {}
    for column, stages in columns.items():
        rank = {label_key(label): k for k, stage in enumerate(stages) for label in _pool(stage)}
        no_stage = {*_MISSING_CODES, *([_NACC_OTHER] if stages is _NACC_LABELS else [])}
        labels = as_values(table, column).dropna().map(label_key)
        labels = labels[~labels.isin(no_stage - set(rank))]
        if unknown := [label for label in labels.unique() if label not in rank]:
            raise ValueError(
                f"{source_of(table)}, column {column!r}: what {some_of(unknown)} means is not "
                f"known. The labels found are {some_of(sorted(labels.unique()), 20)}. Say which "
                "stand for normal, MCI and dementia, in `stages` (--stages 1 2 3,4)."
            )
        for row, label in labels.items():
            if states.setdefault(row, rank[label]) != rank[label]:
                raise ValueError(
                    f"{source_of(table)}, row {row}: the columns {some_of(columns)} give "
                    "different diagnoses. Correct the row, or keep one of the columns."
                )
    return states
