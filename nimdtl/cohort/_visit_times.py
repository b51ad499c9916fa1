"""When each visit was, from a study's dates, durations or visit codes."""

from typing import Any

import pandas as pd

from nimdtl._identity import (
    DATE_COLUMNS,
    DATE_PART_COLUMNS,
    DAYS_COLUMNS,
    DAYS_PER_MONTH,
    MOST_MONTHS,
    Identity,
    visit_month,
)
from nimdtl._tables import find_column, require_column, simplify, source_of, text_of, to_numbers
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._rows import dates_in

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
    usual = [*DATE_COLUMNS, *_TIME_UNITS]
    column = require_column(table, time) if time else find_column(table, usual)
    coded = pd.Series({row: visit_month(who.visit) for row, who in rows.items()}, dtype=float)
    parts = [part for name in DATE_PART_COLUMNS[-1] if (part := find_column(table, [name]))]
    unit = unit or (column and _unit_of(table, column))
    if column and unit == "code":
        return text_of(table, column).map(visit_month).astype(float)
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


def _unit_of(table: pd.DataFrame, column: str) -> str:
    if unit := unit_named_by(column):
        return unit
    if text_of(table, column).map(visit_month).notna().any():
        return "code"
    raise ValueError(
        f"What does the column {column!r} hold? "
        "Give `time_unit` (--time-unit) days, months, years or date."
    )
