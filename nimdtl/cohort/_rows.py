"""Who each row of a table is about, and the cohort's index of people and visits."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nimdtl._records import (
    DATE_COLUMNS,
    DATE_PART_COLUMNS,
    DAYS_COLUMNS,
    FREESURFER_ID_COLUMN,
    IMAGE_COLUMNS,
    VISIT_COLUMNS,
    Identity,
    cell_text,
    find_column,
    id_names,
    is_numeric,
    person_column,
    person_key,
    present_text,
    read_table,
    require_column,
    simplify,
    source_of,
    split_ids,
    text_of,
    to_dates,
    to_numbers,
    visit_key,
    with_time,
)
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.files import PathLike
from nimdtl.cohort._ledger import Ledger

Table: TypeAlias = PathLike | pd.DataFrame

is_freesurfer_id = re.compile(FREESURFER_ID_COLUMN, re.I).fullmatch
_DECIMAL = re.compile(r"-?\d+\.\d*")
# A date that has lost its format in a spreadsheet is a count of days: these are 1982 to 2064.
_SERIAL_DATE, _SERIAL_ORIGIN = r"^([345]\d{4})(?:[.,]\d+)?$", pd.Timestamp(1899, 12, 30)
_is_summary = re.compile("(totals?|grand total|sum|mean|average|median):*", re.I).fullmatch


def as_cells(table: Table) -> pd.DataFrame:
    """Read a file, or give a DataFrame as its file would be read, but with numbers as they are."""
    if not isinstance(table, pd.DataFrame):
        return read_table(table)
    named = [name for name in table.index.names if name and name not in table.columns]
    frame = (table.reset_index(named) if named else table).reset_index(drop=True)
    frame = frame.set_axis(frame.columns.map(str), axis=1)
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"The table has several columns named {some_of(twice)}. Rename them.")
    for name, kind in frame.dtypes.items():
        if not (isinstance(kind, np.dtype) and kind.kind in "iuf"):
            cells = frame[name].astype(object).where(frame[name].notna(), "")
            frame[name] = pd.Series(list(map(cell_text, cells)), dtype=object)
    return frame.rename_axis(columns=None)


def find_id_column(table: pd.DataFrame, preferred: str | None = None) -> str:
    """Return the column that names people, by the usual names and its values, or ask for it."""
    column = find_column(table, [preferred]) if preferred else None
    if column is None and (names := id_names(table.columns)):
        ids = {name: text_of(table, find_column(table, [name])) for name in names}
        column = person_column(pd.DataFrame(ids), source_of(table))
    first = table.columns[0]
    # An unnamed column of numbers counts the rows, and would join by position.
    holds_names = first.startswith("Unnamed: ") and not is_numeric(table, first)
    column = column or next(filter(is_freesurfer_id, table.columns), None)
    if column is None and not holds_names:
        raise ValueError(
            f"Which column of {source_of(table)} holds the ids? It has "
            f"{some_of(table.columns, 12)}. Call it participant_id, "
            "or name it with `id_column` (--id-column)."
        )
    return column or first


def key_columns(
    table: pd.DataFrame, id_column: str | None, visit_column: str | None
) -> tuple[str, str | None]:
    """Return the columns of ids and visits: those named, which must exist, or the usual ones."""
    return (
        require_column(table, id_column) if id_column else find_id_column(table),
        require_column(table, visit_column) if visit_column else find_column(table, VISIT_COLUMNS),
    )


def identify_rows(
    table: pd.DataFrame, id_column: str, visit_column: str | None, ledger: Ledger
) -> dict[Any, Identity]:
    """Return who each row is about, by row number."""
    found = {}
    people = split_ids(text_of(table, id_column).tolist())
    visits, headings = (text_of(table, name).tolist() for name in (visit_column, table.columns[0]))
    for row, who, visit, heading in zip(table.index, people, visits, headings, strict=True):
        if not who.name or _is_summary(who.name) or _is_summary(heading):
            ledger.add(Identity(who.name), "no id", f"{source_of(table)}, row {row}")
        else:
            visit = "" if who.visit else visit or who.tag
            found[row] = with_time(replace(who, visit=visit)) if visit else who
    return found


def add_scan_keys(
    table: pd.DataFrame, rows: dict[Any, Identity], ledger: Ledger
) -> dict[Any, Identity]:
    """Add the image id, date, day in the study and RID that a row's other columns state."""
    images, days, rids = (
        _whole_numbers(table, names) for names in (IMAGE_COLUMNS, DAYS_COLUMNS, ["RID"])
    )
    try:
        dates = dates_in(table[_date_columns(table)].loc[list(rows)]).dropna().dt.date.to_dict()
    except ValueError as error:
        # Most tables join without their dates.
        ledger.unreadable_dates.append(str(error))
        dates = {}
    if not (images or days or rids or dates):
        return rows
    return {
        row: replace(
            who,
            image=f"I{images[row]}" if row in images else who.image,
            day=dates.get(row, who.day),
            days=days.get(row, who.days),
            rid=rids.get(row, who.rid),
        )
        for row, who in rows.items()
    }


def _whole_numbers(table: pd.DataFrame, names: Sequence[str]) -> dict[Any, int]:
    """Read the first of these columns, by row. An image id may have an I before its number."""
    cells = text_of(table, find_column(table, names)).items()
    found = {row: re.fullmatch(r"[Ii]?(\d+)(?:[.,]0+)?", cell) for row, cell in cells if cell}
    return {row: int(number[1]) for row, number in found.items() if number}


def _date_columns(table: pd.DataFrame) -> list[str]:
    """Return the column of dates, or those of the year, month and day, or none."""
    for names in (DATE_COLUMNS,), *([[name] for name in parts] for parts in DATE_PART_COLUMNS):
        columns = [column for usual in names if (column := find_column(table, usual))]
        if len(columns) == len(names):
            return columns
    return []


def dates_in(columns: pd.DataFrame) -> pd.Series:
    """Read one column of dates, or three of the year, month and day. NaT is missing."""
    if columns.shape[1] == 1:
        name = columns.columns[0]
        # ADNI writes -4 for a date that is missing.
        cells = text_of(columns, name)
        days = cells.str.extract(_SERIAL_DATE, expand=False).astype(float)
        written = to_dates(columns[days.isna() & ~cells.isin(["-1", "-4"])], name)
        return (_SERIAL_ORIGIN + pd.to_timedelta(days, unit="D")).fillna(written)
    if columns.columns.empty:
        return pd.Series(pd.NaT, columns.index)
    parts = to_numbers(columns).set_axis(["year", "month", "day"], axis=1)
    return pd.to_datetime(parts.where(parts["year"] < 2100), errors="coerce")


def check_same_ids(participants: pd.DataFrame, ids: str, other: pd.DataFrame) -> None:
    """Raise if a second table would be joined by numbers that may count records, not people."""
    if not id_names(other.columns):
        return
    used = find_id_column(other, ids)
    theirs = text_of(other, used)
    is_guess = simplify(used) == "id" and not find_column(participants, ["RID"])
    # The other columns that could have been used for this join.
    rivals = [(participants, ids, find_column(participants, [used]))]
    rivals += [(other, used, find_column(other, ["RID"]))] if is_guess else []
    for table, chosen, rival in rivals:
        if rival is None or simplify(rival) == simplify(chosen) or simplify(used) == "rid":
            continue
        mine, other_ids = text_of(table, chosen), text_of(table, rival)
        listed = theirs if table is participants else text_of(participants, ids)
        differing = mine != other_ids
        if listed.isin(mine[differing]).any() and listed.isin(other_ids[differing]).any():
            raise ValueError(
                f"{source_of(table)} has the columns {chosen!r} and {rival!r}, and the ids of the "
                "other table occur in both, for different people. Give the column of people one "
                "name in both tables, such as participant_id, and name it with `id_column` "
                "(--id-column)."
            )


def distinct_rows(
    table: pd.DataFrame,
    rows: dict[Any, Identity],
    keys: Sequence[str | None],
    ledger: Ledger,
    *,
    scan_columns: Sequence[str] = (),
) -> dict[Any, Identity]:
    """Count equal rows once, and leave out rows that disagree about one person and visit.

    Rows that differ in their image, their date, a scan's name or one of `scan_columns` are about
    different scans, and do not disagree.
    """
    if len({(person_key(who.person), visit_key(who.visit)) for who in rows.values()}) == len(rows):
        return rows
    telling = [find_column(table, names) for names in (IMAGE_COLUMNS, DAYS_COLUMNS)]
    scan_columns = [*scan_columns, *filter(None, telling), *_date_columns(table)]
    compared = [name for name in table if name not in keys and not name.startswith("Unnamed: ")]
    scans = dict(zip(table.index, map(tuple, table[list(scan_columns)].to_numpy()), strict=True))
    alike = defaultdict(list)
    for row, who in rows.items():
        scan = person_key(who.name or who.person), scans[row]
        alike[person_key(who.person), visit_key(who.visit), scan].append(row)
    kept = {}
    for same in alike.values():
        cells: Any = table.loc[same, compared] if len(same) > 1 else {}
        differing = [name for name in cells if len(set(map(label_key, text_of(cells, name)))) > 1]
        if differing:
            ledger.add(
                rows[same[0]],
                "conflicting rows",
                f"{source_of(table)}, rows {some_of(same)} differ in {some_of(differing)}; "
                "if they are visits, add a column session_id",
            )
        else:
            kept[same[0]] = rows[same[0]]
    return kept


@lru_cache(maxsize=2**10, typed=True)
def label_key(label: object) -> str:
    """Return a key for all spellings of a label: ``Lmci`` is ``LMCI``, and ``1.0`` is ``1``."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")
    return repr(float(text)).removesuffix(".0") if _DECIMAL.fullmatch(text) else text


def as_categories(table: pd.DataFrame, column: str) -> pd.Series:
    """Return text in which each label has one spelling, its commonest; NaN where it is missing."""
    cells = present_text(table, column)
    counts = cells.value_counts().sort_index().sort_values(kind="stable", ascending=False)
    spelling = {label_key(label): label for label in reversed(counts.index)}
    return cells.map(lambda label: spelling[label_key(label)]).reindex(table.index)


def as_values(table: pd.DataFrame, column: str) -> pd.Series:
    """Return a column as numbers if it is meant so, and otherwise as categories."""
    if is_numeric(table, column):
        return to_numbers(table, [column])[column]
    return as_categories(table, column)
