"""Who each row of a table is about, and the cohort's index of people and visits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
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
    sheet_headers,
    simplify,
    source_of,
    split_ids,
    text_of,
    to_dates,
    to_numbers,
    visit_key,
    visits_in_paths,
    with_time,
)
from nimdtl._utils.feature_names import some_of, split_feature
from nimdtl._utils.files import PathLike
from nimdtl.cohort._ledger import CONFLICT, VISIT, Ledger

Table: TypeAlias = PathLike | pd.DataFrame

is_freesurfer_id = re.compile(FREESURFER_ID_COLUMN, re.I).fullmatch
_DECIMAL = re.compile(r"-?\d+\.\d*")
# A date that has lost its format in a spreadsheet is a count of days: these are 1982 to 2064.
_SERIAL_DATE, _SERIAL_ORIGIN = r"^([345]\d{4})(?:[.,]\d+)?$", pd.Timestamp(1899, 12, 30)
_STACKED = "the tables"
_is_summary = re.compile("(totals?|grand total|sum|mean|average|median):*", re.I).fullmatch


def read_sheets(
    path: PathLike,
    keys: Sequence[str | None],
    ledger: Ledger,
    is_part: Callable[[list[str], list[str]], bool],
    as_numbers: Any = None,
) -> list[pd.DataFrame]:
    """Read a file, or a workbook's sheets with ids whose header `is_part` beside the first's."""
    headers = sheet_headers(path)
    usable = {name: header for name, header in headers.items() if _key_names(header, keys)}
    first = next(iter(usable.values()), [])
    read = [name for name in usable if is_part(usable[name], first)] or list(headers)[:1]
    if len(headers) < 2:
        return [read_table(path, as_numbers=as_numbers)]
    unread = some_of(name for name in headers if name not in read) or "none"
    ledger.notes.append(f"Of a workbook's sheets, read: {some_of(read)}; not read: {unread}.")
    return [read_table(path, name) for name in read]


def id_columns(names: Collection[str], asked: str | None) -> list[str]:
    """Return the columns that may hold ids: the one `asked` for, and those with the usual names."""
    named = [name for name in names if asked and simplify(name) == simplify(asked)]
    row_names = [name for name in islice(names, 1) if name.startswith("Unnamed: ")]
    return [*named, *id_names(names), *filter(is_freesurfer_id, names), *row_names]


def _key_names(header: list[str], keys: Sequence[str | None]) -> set[str]:
    """Return the names in a header that may be of ids or visits."""
    known = filter(None, [*id_columns(header, keys[0]), *VISIT_COLUMNS, keys[1]])
    return set(map(simplify, known)).intersection(map(simplify, header))


def with_visits(tables: list[pd.DataFrame], visit_column: str | None) -> list[pd.DataFrame]:
    """Give a table the visit that its path or its sheet names, unless it has a column for that."""
    usual = list(filter(None, [visit_column, *VISIT_COLUMNS]))
    visits = visits_in_paths(list(map(source_of, tables)))
    return [
        cells.assign(**{VISIT: visit}) if visit and not find_column(cells, usual) else cells
        for cells, visit in zip(tables, visits, strict=True)
    ]


def stack(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Put tables below each other. Each row's label says where it is from."""
    if len(parts) == 1:
        return parts[0]
    columns = list(dict.fromkeys(name for part in parts for name in part.columns.tolist()))
    cells = pd.concat([part.reindex(columns=columns, fill_value="") for part in parts])
    cells.index = pd.Index([stacked_label(row, part) for part in parts for row in part.index])
    return cells.rename_axis(columns=_STACKED)


def stacked_label(row: Any, part: pd.DataFrame) -> str:
    """Return the label that `stack` gives to a row."""
    return row if source_of(part) == _STACKED else f"{row} of {source_of(part)}"


def read_people(table: Table, keys: tuple[str | None, str | None], ledger: Ledger) -> pd.DataFrame:
    """Read a table of people or visits. Sheets that are keyed alike are parts of it."""
    if isinstance(table, pd.DataFrame):
        return as_cells(table)
    parts = read_sheets(
        table, keys, ledger, lambda a, b: _key_names(a, keys) == _key_names(b, keys)
    )
    return stack(with_visits(parts, keys[1])).rename_axis(columns=str(table))


def as_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Give a DataFrame as its file would be read, but with numbers as they are."""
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
    if column := find_column(table, filter(None, [preferred])):
        return column
    if names := id_names(table.columns):
        ids = {name: text_of(table, find_column(table, [name])) for name in names}
        return person_column(pd.DataFrame(ids), source_of(table))
    # An unnamed column of numbers counts the rows, and would join by position.
    for name in id_columns(table.columns, None):
        if is_freesurfer_id(name) or not is_numeric(table, name):
            return name
    raise ValueError(
        f"Which column of {source_of(table)} holds the ids? It has {some_of(table.columns, 12)}. "
        "Call it participant_id, or name it with `id_column` (--id-column)."
    )


def key_columns(
    table: pd.DataFrame, id_column: str | None, visit_column: str | None
) -> tuple[str, str | None]:
    """Return the columns of ids and visits: those named, if it has them, or the usual ones."""
    visits = find_column(table, filter(None, [visit_column, *VISIT_COLUMNS]))
    return find_id_column(table, id_column), visits


def require_keys(tables: list[pd.DataFrame], keys: Sequence[str | None]) -> None:
    """Refuse a column of ids or visits that was named, and that none of the tables has."""
    for name in filter(None, keys if tables else ()):
        require_column(next((one for one in tables if find_column(one, [name])), tables[0]), name)


def identify_rows(
    table: pd.DataFrame, id_column: str, visit_column: str | None, ledger: Ledger
) -> dict[Any, Identity]:
    """Return who each row is about, by row number."""
    found = {}
    people = split_ids(text_of(table, id_column).tolist())
    visits, headings = (text_of(table, name).tolist() for name in (visit_column, table.columns[0]))
    uses = Counter(headings)
    others = [text_of(table, n).tolist() for n in id_names(table.columns) if n != id_column]
    cells = zip(table.index, people, visits, headings, *others, strict=True)
    for row, who, visit, heading, *records in cells:
        # A word that heads several rows, such as an "average" education, is a value.
        if not who.name or _is_summary(who.name) or (_is_summary(heading) and uses[heading] == 1):
            ledger.add(Identity(who.name), "no id", f"{source_of(table)}, row {row}")
        else:
            visit = "" if who.visit else visit or who.tag
            # A second id, as OAS30001_MR_d0129 beside OAS30001, may say when the row is from.
            ends = list(filter(None, (record.partition(who.person)[2] for record in records)))
            found[row] = with_time(replace(who, visit=visit), *ends) if visit or ends else who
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


def check_same_ids(first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Raise if a table's ids are numbers which, in the other table, may count records."""
    for table, other in ((first, second), (second, first)):
        own, theirs = find_id_column(table), find_id_column(other)
        rival = find_column(table, [theirs])
        if rival and not find_column(other, [own]) and simplify(rival) == "id":
            raise ValueError(
                f"{source_of(table)} names people in {own!r}, but {source_of(other)} has only "
                f"{theirs!r}, which may count records. If it names the people in both, give "
                f"`id_column` (--id-column {theirs}). Otherwise add the column {own!r}."
            )


def merged_rows(
    table: pd.DataFrame,
    rows: dict[Any, Identity],
    used: Collection[str],
    ledger: Ledger,
    scan_columns: Sequence[str] = (),
) -> dict[Any, Identity]:
    """Merge the rows of one person and visit into the first, whose empty cells are filled in.

    They are left out if they give two values for a column that is `used`. Rows that differ in
    their image, their date, a scan's name or one of `scan_columns` are about different scans.
    """
    # REDCap gives a row to each repeat of a form, whose dates are not those of visits.
    if not find_column(table, ["redcap_repeat_instrument"]):
        telling = [find_column(table, names) for names in (IMAGE_COLUMNS, DAYS_COLUMNS)]
        scan_columns = [*scan_columns, *filter(None, telling), *_date_columns(table)]
    scans = dict(zip(table.index, map(tuple, table[list(scan_columns)].to_numpy()), strict=True))
    alike = defaultdict(list)
    for row, who in rows.items():
        scan = person_key(who.name or who.person), scans[row]
        alike[person_key(who.person), visit_key(who.visit), scan].append(row)
    repeats = {same[0]: same for same in alike.values() if len(same) > 1}
    first = pd.Series({row: same[0] for same in repeats.values() for row in same}, dtype=object)
    wanted, repeated = set(map(simplify, used)), table.loc[first.index]
    differing = defaultdict(list)
    for name in table.columns if repeats else ():
        if wanted & {simplify(name), simplify(split_feature(name)[1])}:
            cells = present_text(repeated, name)
            counts = cells.map(label_key).groupby(first).nunique()
            for row in counts.index[counts > 1]:
                differing[row].append(name)
            filled = cells.index.to_series().groupby(first).first()
            table.loc[filled.index, name] = table.loc[filled, name].to_numpy()
    for row, names in differing.items():
        ledger.add(
            rows[row],
            CONFLICT,
            f"{source_of(table)}, rows {some_of(repeats[row])} differ in {some_of(names)}; name a "
            "column of visits (--visit-column), or each modality (--features gm=a.tsv fdg=b.tsv)",
        )
    return {same[0]: rows[same[0]] for same in alike.values() if same[0] not in differing}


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
