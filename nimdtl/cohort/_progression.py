"""Stable and progressive MCI, and time to conversion, from the diagnoses at a person's visits."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nimdtl._records import (
    CDR_LABELS,
    DATE_COLUMNS,
    DATE_PART_COLUMNS,
    DAYS_COLUMNS,
    DAYS_PER_MONTH,
    MOST_MONTHS,
    Identity,
    cell_text,
    find_column,
    is_numeric,
    natural_order,
    people_in,
    person_key,
    require_column,
    simplify,
    source_of,
    text_of,
    to_numbers,
    visit_month,
)
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._ledger import PERSON, VISIT, Ledger
from nimdtl.cohort._rows import (
    Table,
    as_values,
    dates_in,
    identify_rows,
    key_columns,
    label_key,
    read_people,
    require_keys,
)

_USUAL_LABELS = (
    ("cn", "nc", "nl", "hc", "smc", "normal", "control", "mci to nl", "dementia to nl"),
    ("mci", "emci", "lmci", "nl to mci", "dementia to mci"),
    ("dementia", "ad", "mci to dementia", "nl to dementia"),
)
STATE_NAMES = ("CN", "MCI", "AD")
USUAL_STATES = {label: state for state, labels in enumerate(_USUAL_LABELS) for label in labels}
# What stands for normal, MCI and dementia in the studies' own columns. ADNI has a column for each
# phase; DXCHANGE also says what came before. NACC's 2 and 8, other impairments, are none of these.
_ADNI_PHASES = {
    "DIAGNOSIS": (1, 2, 3),
    "DXCHANGE": ((1, 7, 9), (2, 4, 8), (3, 5, 6)),
    "DXCURREN": (1, 2, 3),
}
_NACC_LABELS = (1, 3, 4)
_NACC_OTHERS = ("2", "8")
_CDR_COLUMNS = ("CDR", "CDGLOBAL", "CDRGLOB", "CDRGLOBAL", "CDRTOT")
_SCALES = {simplify(name): CDR_LABELS for name in _CDR_COLUMNS} | {"naccudsd": _NACC_LABELS}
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
    return bool(_BARE_CODE.fullmatch(label)) and column not in (*_SCALES, "dxcurren", "dxchange")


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
    usual = ["DX", *_ADNI_PHASES, "NACCUDSD", *_CDR_COLUMNS]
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
    return {column: stages or _SCALES.get(simplify(column), _USUAL_LABELS)}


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
        no_stage = {*_MISSING_CODES, *(_NACC_OTHERS if stages is _NACC_LABELS else ())}
        labels = as_values(table, column).dropna().map(label_key)
        labels = labels[~labels.isin(no_stage - set(rank))]
        if unknown := [label for label in labels.unique() if label not in rank]:
            raise ValueError(
                f"{source_of(table)}, column {column!r}: what {some_of(unknown)} means is not "
                f"known. The labels found are {some_of(sorted(labels.unique()), 20)}. Say which "
                "stand for normal, MCI and dementia, in `stages` (--stages 1 2 3,4), and empty "
                "the cells of any other diagnosis."
            )
        for row, label in labels.items():
            if states.setdefault(row, rank[label]) != rank[label]:
                raise ValueError(
                    f"{source_of(table)}, row {row}: the columns {some_of(columns)} give "
                    "different diagnoses. Correct the row, or keep one of the columns."
                )
    return states


MONTHS_PER_UNIT = {"days": 1 / DAYS_PER_MONTH, "months": 1.0, "years": 12.0}
_TIME_UNITS = {
    **dict.fromkeys(DAYS_COLUMNS, "days"),
    "days": "days",
    "Month_bl": "months",
    "months": "months",
    "month": "months",
    "Years_bl": "years",
    "years": "years",
}


def months_by_row(
    table: pd.DataFrame,
    rows: dict[Any, Identity],
    people: pd.Series,
    time: str | None,
    unit: str | None,
) -> pd.Series:
    """Return each visit's time in months, from an origin that is fixed for each person."""
    if unit not in (None, "date", "code", *MONTHS_PER_UNIT):
        raise ValueError(f"The time unit {unit!r} is none of days, months, years, date and code.")
    dated = (*DATE_PART_COLUMNS[-1], "year", "month", "day")
    parts = [part for name in dated if (part := find_column(table, [name]))][:3]
    # Beside a calendar year, a month is the calendar's too.
    if not (parts and text_of(table, parts[0]).str.fullmatch(r"(19|20)\d\d").any()):
        parts = []
    usual = (find_column(table, [name]) for name in (*DATE_COLUMNS, *_TIME_UNITS))
    usable = (name for name in usual if name not in parts and text_of(table, name).any())
    column = require_column(table, time) if time else next(usable, None)
    coded = pd.Series({row: visit_month(who.visit) for row, who in rows.items()}, dtype=float)
    unit = unit or unit_named_by(column)
    if column and unit in (None, "code"):
        months = text_of(table, column).map(visit_month).astype(float)
        if months.isna().all():
            raise ValueError(
                f"What does the column {column!r} hold? "
                "Give `time_unit` (--time-unit) days, months, years or date."
            )
        return months
    if column and unit in MONTHS_PER_UNIT:
        months = to_numbers(table, [column])[column] * MONTHS_PER_UNIT[unit]
    elif column or len(parts) == 3:
        dates = dates_in(table[[column] if column else parts])
        months = (dates - pd.Timestamp(2000, 1, 1)).dt.days / DAYS_PER_MONTH
    else:
        named = {row: who.day.toordinal() if who.day else who.days for row, who in rows.items()}
        months = pd.Series(named, dtype=float) / DAYS_PER_MONTH
        if months.isna().all() and coded.isna().all():
            raise ValueError(
                f"Which column of {source_of(table)} says when each visit was? It has "
                f"{some_of(table.columns, 12)}. Name it with `time` (--time)."
            )
    # Where a time is missing, the code says how long after the person's other visits it was.
    origin = (months - coded).groupby(people).transform("median")
    undated = months.isna().groupby(people).transform("all")
    return months.fillna(coded + origin.mask(undated, 0))


def require_one_lifetime(months: pd.Series, people: pd.Series, source: str) -> None:
    """Refuse placeholders such as 1900-01-01 or 999, which would pass for long follow-up."""
    by_person = months.groupby(people)
    spans = by_person.transform("max") - by_person.transform("min")
    if (spans > MOST_MONTHS).any():
        own = months[people == people[spans.idxmax()]]
        raise ValueError(
            f"{source}, rows {own.idxmin()} and {own.idxmax()}: one person's visits are "
            f"{spans.max() / 12:.0f} years apart. Empty any cell that stands for an unknown time, "
            "or check `time_unit` (--time-unit)."
        )


def unit_named_by(column: Any) -> str | None:
    """Return the unit of time that a column's name states, if any."""
    name = simplify(column)
    named = [unit for known, unit in _TIME_UNITS.items() if simplify(known) in name]
    return "date" if "date" in name else next(iter(named), None)


# What `label_progression` adds. No model may use any of them except `baseline`.
LABEL_COLUMNS = (
    *("progression", "reason", "months_to_dementia", "months_followed"),
    *("baseline", "months", "progressed", "note", "horizon_months", "window_months"),
    "staged_by",
)
_NORMAL, _MCI, _DEMENTIA = range(3)


class _Assessment(NamedTuple):
    row: Any
    name: str
    month: float
    state: int | None


def label_progression(
    visits: Table,
    *,
    horizon: float = 36,
    window: float = 3,
    diagnosis: str | None = None,
    stages: Sequence[Any] | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    id_column: str | None = None,
    visit_column: str | None = None,
) -> pd.DataFrame:
    """Label each person's baseline visit as CN, sMCI, pMCI or AD.

    MCI at baseline is pMCI if dementia is found by ``horizon + window``, unless MCI was still
    found at the horizon. Otherwise it is sMCI if MCI is found at ``horizon - window`` or later.
    Anyone whose diagnosis ever improves is a reverter, and gets no such label.

    Everyone who is CN or MCI at baseline also gets a time to conversion, reverters included.

    Parameters
    ----------
    visits : path or DataFrame
        A row per visit. The columns of ADNI, OASIS and NACC are recognised by name.
    horizon : float, default=36
        Months from baseline.
    window : float, default=3
        A visit within this many months of the horizon counts as a visit at the horizon.
    diagnosis : str, optional
        The column of diagnoses at each visit; by default ``DX``, ``diagnosis`` or ``CDR``.
        ADNI's ``DXCURREN``, ``DXCHANGE`` and ``DIAGNOSIS`` are read together.
    stages : three labels or lists of labels, optional
        The labels for normal, MCI and dementia. By default their usual names, or in a column
        named CDR the ratings 0, 0.5 and 1 or more.
    time : str, optional
        The column of dates, times or visit codes such as ``m12``.
    time_unit : {"days", "months", "years", "date", "code"}, optional
        The unit or type of that column. Needed only if its name does not state it.
    id_column, visit_column : str, optional
        By default these are found by their usual names.

    Returns
    -------
    DataFrame
        A row per person, indexed by ``participant_id`` and the baseline's ``session_id``, so that
        as a participants table it joins the baseline scan alone. ``progression`` is the label,
        or NaN with a ``reason``; ``months_to_dementia`` and ``months_followed`` count from
        baseline. ``baseline`` is CN, MCI or AD. ``progressed`` is 1 if a later visit found a
        worse diagnosis, and ``months`` is the time to the first such visit, or else to the last
        visit. ``note`` lists conflicts. ``horizon_months`` and ``window_months`` record the
        settings, and ``staged_by`` the column of diagnoses and its codes.
        The baseline row's other columns follow.

    Examples
    --------
    >>> import pandas as pd
    >>> visits = pd.DataFrame({
    ...     "PTID": ["a", "a", "b", "b", "c", "c"],
    ...     "VISCODE": ["bl", "m24", "bl", "m36", "bl", "m06"],
    ...     "DX": ["MCI", "Dementia", "MCI", "MCI", "MCI", "MCI"],
    ... })
    >>> label_progression(visits)["progression"].tolist()
    ['pMCI', 'sMCI', nan]
    >>> label_progression(visits)[["months", "progressed"]].to_numpy().tolist()
    [[24.0, 1], [36.0, 0], [6.0, 0]]
    """
    if not 0 <= window < horizon < np.inf:
        raise ValueError(
            f"The horizon is {horizon} months and the window {window}. The window must be 0 or "
            "more, and less than the horizon."
        )
    table = read_people(visits, (id_column, visit_column), Ledger())
    require_keys([table], (id_column, visit_column))
    ids, codes = key_columns(table, id_column, visit_column)
    rows = identify_rows(table, ids, codes, Ledger())
    table = table.loc[list(rows)]
    if len({who.person for who in rows.values()}) == len(rows):
        rows = _split_marks(rows)
    names = pd.Series({row: who.visit for row, who in rows.items()}, dtype=object)
    columns = diagnosis_columns(table, diagnosis, stages)
    states = states_by_row(table, columns)
    people = pd.Series({row: person_key(who.person) for row, who in rows.items()}, dtype=object)
    months = months_by_row(table, rows, people, time, time_unit)
    require_one_lifetime(months, people, source_of(table))
    at_screening = text_of(table, find_column(table, ["DX_bl"])).to_dict()

    histories = defaultdict(list)
    for row, key, name, month in zip(rows, people, names, months, strict=True):
        histories[key].append(_Assessment(row, name, month, states.get(row)))
    labels, baselines = [], []
    for key in sorted(histories, key=natural_order):
        baseline = _baseline(histories[key])
        label = _label(histories[key], baseline, horizon, window)
        screened = USUAL_STATES.get(label_key(at_screening[baseline.row]))
        if None not in (screened, baseline.state) and screened != baseline.state:
            found = filter(None, map(cell_text, table.loc[baseline.row, list(columns)]))
            label["note"] = (
                f"{at_screening[baseline.row]} at screening, but {some_of(found)} at baseline"
            )
        labels.append({PERSON: rows[baseline.row].person, VISIT: baseline.name} | label)
        baselines.append(baseline.row)

    result = pd.DataFrame(labels, columns=[PERSON, VISIT, *LABEL_COLUMNS])
    result = result.astype({"months": float, "progressed": "Int64"})
    result = result.assign(horizon_months=horizon, window_months=window)
    result = result.assign(staged_by=describe_states(columns))
    others = [name for name in table if name not in (ids, codes, *result.columns)]
    result = result.join(table.loc[baselines, others].reset_index(drop=True))
    if not result[VISIT].any():
        return result.drop(columns=VISIT).set_index(PERSON)
    return result.set_index([PERSON, VISIT])


def _split_marks(rows: dict[Any, Identity]) -> dict[Any, Identity]:
    """Read P07_1 and P07_2 as two visits: a table of visits has several rows of a person."""
    people = people_in(who.person for who in rows.values())
    return {
        row: replace(who, person=person, visit=who.visit or mark.strip("-_. "))
        for (row, who), person in zip(rows.items(), people, strict=True)
        for mark in [who.person.replace(person, "", 1) if person in who.person else ""]
    }


def _baseline(history: list[_Assessment]) -> _Assessment:
    """Return the visit coded as baseline, or else the first."""
    return min(
        history,
        key=lambda visit: (
            visit_month(visit.name) != 0,
            math.inf if math.isnan(visit.month) else visit.month,
            visit.state is None,
        ),
    )


def _label(
    history: list[_Assessment], baseline: _Assessment, horizon: float, window: float
) -> dict[str, Any]:
    if (visit_month(baseline.name) or 0) > 0:
        note = f"the first visit is {baseline.name!r}; if that is the baseline, call it 'bl'"
        return {"reason": "no diagnosis at baseline", "note": note}
    if baseline.state is None:
        return {"reason": "no diagnosis at baseline"}
    # The diagnosis at baseline replaces that at screening.
    later = [v for v in history if v is baseline or visit_month(v.name) != -1]
    seen = [v for v in later if v.state is not None]
    untimed = [v for v in seen if math.isnan(v.month)]
    timed = sorted({(v.month - baseline.month, v.state) for v in seen if v not in untimed})
    # A visit that cannot be placed in time matters only if it shows a change.
    if baseline in untimed or any(visit.state != baseline.state for visit in untimed):
        return {"reason": "visit without a time", "note": f"row {some_of(v.row for v in untimed)}"}
    months, states = np.array([visit for visit in timed if visit[0] >= 0]).T
    course = ", ".join(STATE_NAMES[int(state)] for state, _ in groupby(states))
    if (np.diff(months) == 0).any():
        month = months[np.diff(months).argmin()]
        return {"reason": "conflicting rows", "note": f"two diagnoses at month {month:.0f}"}
    times: dict[str, Any] = {"baseline": STATE_NAMES[baseline.state]}
    if baseline.state != _DEMENTIA:
        worse = months[states > baseline.state]
        times |= {
            "months": round(worse.min(initial=months[-1]), 2),
            "progressed": int(worse.size > 0),
        }
    if (np.diff(states) < 0).any():
        return times | {"reason": "reverter", "note": course}
    onset = months[states == _DEMENTIA].min(initial=np.inf)
    times |= {
        "months_to_dementia": round(onset, 1) if onset < np.inf else np.nan,
        "months_followed": round(months[-1], 1),
    }
    if baseline.state != _MCI:
        return times | {"progression": STATE_NAMES[baseline.state]}
    last_stable = months[states == _MCI].max()
    if onset <= horizon + window and last_stable < horizon:
        return times | {"progression": "pMCI"}
    if last_stable >= horizon - window:
        return times | {"progression": "sMCI"}
    return times | {"reason": "undetermined"}
