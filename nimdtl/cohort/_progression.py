"""Stable and progressive MCI, and time to conversion, from the diagnoses at a person's visits."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._identity import Identity, natural_order, people_in, person_key, visit_month
from nimdtl._tables import cell_text, find_column, source_of, text_of
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._ledger import PERSON, VISIT, Ledger
from nimdtl.cohort._rows import Table, as_cells, identify_rows, key_columns, label_key
from nimdtl.cohort._visit_states import (
    STATE_NAMES,
    USUAL_STATES,
    describe_states,
    diagnosis_columns,
    states_by_row,
)
from nimdtl.cohort._visit_times import months_by_row, require_one_lifetime

# What `label_progression` adds. No model may use any of them except `baseline`.
LABEL_COLUMNS = (
    *("progression", "reason", "months_to_dementia", "months_followed"),
    *("baseline", "months", "progressed", "note", "horizon_months", "window_months"),
    "staged_by",
)
_NORMAL, _MCI, _DEMENTIA = range(3)


@dataclass(frozen=True)
class _Assessment:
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
    table = as_cells(visits)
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
    if baseline.state is None or (visit_month(baseline.name) or 0) > 0:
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
