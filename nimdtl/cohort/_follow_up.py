"""A study's columns of time and event, as months and numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._tables import require_column, source_of, text_of, to_numbers
from nimdtl.cohort._rows import as_cells, label_key
from nimdtl.cohort._visit_times import MONTHS_PER_UNIT, unit_named_by
from nimdtl.domains import as_pool, check_follow_up

_LABELS = "diagnosis at baseline"
_EVENT_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def months_per_unit(column: Any, unit: str | None) -> float:
    """How many months one unit of a time column is. Its name says so, unless `unit` does."""
    named = unit_named_by(column)
    if (unit or named) not in MONTHS_PER_UNIT:
        raise ValueError(
            f"What is the unit of the time {column!r}? Give `time_unit` (--time-unit): days, "
            "months or years."
        )
    if unit and named and unit != named:
        raise ValueError(
            f"The time {column!r} is in {named} by its name, but `time_unit` (--time-unit) says "
            f"{unit}. Leave that out, or rename the column."
        )
    return MONTHS_PER_UNIT[str(unit or named)]


@dataclass(frozen=True)
class FollowUpColumns:
    """The columns of time and event, the unit of time, and the diagnoses at risk."""

    time: str
    event: str
    unit: str | None
    at_risk: Any

    def read(self, table: pd.DataFrame, diagnosis: str | None) -> pd.DataFrame:
        """The columns ``months`` and ``event``, by row. Both are NaN for those not at risk."""
        time, event = (require_column(table, name) for name in (self.time, self.event))
        factor = months_per_unit(time, self.unit)
        rows = table
        if self.at_risk is not None:
            wanted = set(map(label_key, as_pool(self.at_risk)))
            rows = table[text_of(table, diagnosis).map(label_key).isin(wanted)]
        rows = rows.assign(**{event: text_of(rows, event).str.lower().replace(_EVENT_WORDS)})
        months, events = to_numbers(rows, [time, event]).to_numpy().T
        where = [f"{source_of(table)}, row {row}" for row in rows.index]
        check_follow_up(months * factor, events, where, (time, event))
        found = pd.DataFrame({"months": months * factor, "event": events}, rows.index)
        return found.reindex(table.index)


def follow_up_columns(time: Any, event: Any, unit: Any, at_risk: Any) -> FollowUpColumns | None:
    """The columns for time to conversion, or None if none of these arguments is given."""
    if all(value is None for value in (time, event, unit, at_risk)):
        return None
    if time is None or event is None:
        raise ValueError(
            "Time to conversion needs both `time` (--time) and `event` (--event). In a table from "
            "`nimdtl label` they are `months` and `progressed`."
        )
    return FollowUpColumns(time, event, unit, at_risk)


def follow_up_in(X: Any, y: Any, columns: FollowUpColumns) -> tuple[Any, pd.DataFrame]:
    """Take the time and the event out of `X`, or from arrays. Return the rest, and those two."""
    values = {}
    for name, given in (("time", columns.time), ("event", columns.event)):
        if isinstance(given, str):
            if not (isinstance(X, pd.DataFrame) and given in X):
                raise ValueError(f"X has no column {given!r}. Give `{name}` as one, or as values.")
            given = X[given]
        if np.shape(given) != np.shape(y)[:1]:
            raise ValueError(f"`{name}` needs a value for each of the {len(y)} diagnoses.")
        indexed = isinstance(given, pd.Series) and isinstance(X, pd.DataFrame | pd.Series)
        if indexed and any(X.index.names) and not given.index.equals(X.index):
            raise ValueError(f"X and `{name}` list different rows. Align them, with `.loc`.")
        values[str(getattr(given, "name", None) or name)] = np.asarray(given, object)
    table = as_cells(pd.DataFrame(values | {_LABELS: np.asarray(y, object)}))
    time, event = values
    found = FollowUpColumns(time, event, columns.unit, columns.at_risk).read(table, _LABELS)
    is_frame = isinstance(X, pd.DataFrame)
    return X.drop(columns=[time, event], errors="ignore") if is_frame else X, found
