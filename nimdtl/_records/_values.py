"""Finding columns in a table, and reading text, numbers and dates from them.

A column holds text, or else the numbers that a caller's DataFrame had there, or that
`read_table` was allowed to convert.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress

import fastnumbers
import numpy as np
import pandas as pd

_MISSING = frozenset(
    {"", "n/a", "na", "n.a.", "nan", "<na>", "nat", "null", "-", ".", "?"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_SAMPLE_CELLS = 500


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%m-%d-%Y", "%d-%m-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_OF_DAY = r"[T ]\d{1,2}:\d\d.*"


def source_of(table: pd.DataFrame) -> str:
    """Return the table's name for messages."""
    return table.columns.name or "the table"


@lru_cache(maxsize=2**14, typed=True)
def simplify(name: object) -> str:
    """Reduce a name to its letters and digits, so that `DX.bl` equals `dx_bl`."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def find_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """Return the column that has the first of these names, whatever its case and punctuation."""
    columns = table.columns.tolist()
    keys = list(map(simplify, columns))
    for name in names:
        if name in table.columns:
            return name
        alike = list(compress(columns, map(simplify(name).__eq__, keys)))
        if len(alike) > 1:
            raise ValueError(f"{source_of(table)} has columns {alike}; {name!r} could be either.")
        if alike:
            return alike[0]
    return None


def require_column(table: pd.DataFrame, name: str) -> str:
    """Return the column that matches `name`, or raise an error that lists the closest names."""
    column = find_column(table, [name])
    if column is None:
        closest = difflib.get_close_matches(name, list(table.columns), n=12, cutoff=0)
        more = ", ..." if table.shape[1] > len(closest) else "."
        raise ValueError(
            f"{source_of(table)} has no column {name!r}. It has {', '.join(closest)}{more}"
        )
    return column


def cell_text(cell: object) -> str:
    """Write a value as a file would hold it."""
    # A spreadsheet stores the id 7 as 7.0, and so does pandas as soon as one id is missing.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def text_of(table: pd.DataFrame, column: str | None) -> pd.Series:
    """Return a column as text, or with no column, as many empty cells.

    A cell that says it is missing (n/a, NaN, #N/A and the like) is empty too.
    """
    if column is None:
        return pd.Series("", table.index, dtype=object)
    cells = list(map(cell_text, table[column].tolist()))
    # Beside a plus, a minus is a result.
    missing = _MISSING - {"-"} if "+" in cells else _MISSING
    text = ["" if cell.lower() in missing else cell for cell in cells]
    return pd.Series(text, table.index, dtype=object, name=column)


def present_text(table: pd.DataFrame, column: str) -> pd.Series:
    """Return a column's text, in the rows that have any."""
    return text_of(table, column)[lambda cells: cells != ""]


def is_numeric(table: pd.DataFrame, column: str) -> bool:
    """Tell whether a column is meant as numbers: at least half of its values are."""
    if table[column].dtype.kind != "O":
        return True
    present = present_text(table.head(_SAMPLE_CELLS), column)
    return 2 * sum(bool(_readings(cell)) for cell in present) >= len(present)


def to_numbers(table: pd.DataFrame, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Turn columns (by default all) into floats, with NaN where a value is missing.

    Decimal commas, thousands separators and a top-coded age of ``89+`` are understood. A value
    such as ``1,234`` is read as the rest of its column shows, or else the rest of the table.
    """
    names = list(table.columns if columns is None else columns)
    chosen = table[names]
    is_mixed = len({dtype.kind == "O" for dtype in chosen.dtypes}) > 1
    numbers = None if is_mixed else _plain_numbers(chosen.to_numpy())
    marks = _table_marks(table, table.columns.difference([] if numbers is None else names))
    if numbers is None or "," in marks:
        numbers = np.empty((len(table), len(names)))
        for position, name in enumerate(names):
            numbers[:, position] = _column_numbers(table, name, marks)
    return pd.DataFrame(numbers, index=table.index, columns=names, copy=False)


def to_dates(table: pd.DataFrame, column: str) -> pd.Series:
    """Turn a column of text into dates, if exactly one reading fits all of it."""
    cells = present_text(table, column).replace(_TIME_OF_DAY, "", regex=True)
    readings = [pd.to_datetime(cells, format=form, errors="coerce") for form in _DATE_FORMATS]
    best = min(readings, key=lambda dates: dates.isna().sum())
    doubtful, problem = best.isna(), "is not a date like the others"
    if not doubtful.any():
        disagreements = [dates != best for dates in readings if dates.notna().all()]
        doubtful, problem = max(disagreements, key=sum), "could have the day or the month first"
    if doubtful.any():
        row = doubtful.idxmax()
        raise ValueError(
            f"{source_of(table)}, row {row}, column {column!r}: {cells[row]!r} {problem}. "
            "Write dates as 2011-12-31."
        )
    return best.reindex(table.index)


def parse_numbers(cells: Sequence[str]) -> np.ndarray:
    """Read numbers as programs write them: NaN where missing, and infinity for other text."""
    # fastnumbers would accept the Chinese numeral for 1, which people type as a dash.
    if not "".join(cells).isascii():
        return np.full(len(cells), np.inf)
    numbers = np.empty(len(cells))
    fastnumbers.try_array(cells, numbers, on_fail=_nan_if_missing)
    return numbers


def has_comma_in_number(cells: np.ndarray) -> bool:
    """Tell whether any of these cells is a number such as ``1,5`` or ``1,234``."""
    return any("," in cell and _readings(cell) for cell in cells.flat)


def _plain_numbers(cells: np.ndarray) -> np.ndarray | None:
    """Read a block of cells if all are missing or written as programs write numbers."""
    numbers = np.empty(cells.shape)
    if cells.dtype.kind != "O":
        numbers[:] = cells
    else:
        # Row by row is the order in which a file's cells lie in memory, and several times as fast.
        for row, out in zip(cells, numbers, strict=True):
            out[:] = parse_numbers(row.tolist())
    return None if np.isinf(numbers).any() else numbers


def _nan_if_missing(cell: str) -> float:
    return np.nan if cell.strip().lower() in _MISSING else np.inf


def _readings(cell: str) -> dict[str, float]:
    """Return the cell's value for each decimal mark with which it is a valid number."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").removesuffix("+")
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text)
    }


def _marks_shown(cells: pd.Series) -> frozenset[str]:
    readings = map(_readings, cells.unique()[:_SAMPLE_CELLS])
    return frozenset(mark for reading in readings if len(reading) == 1 for mark in reading)


def _table_marks(table: pd.DataFrame, unread: pd.Index) -> frozenset[str]:
    """Return the decimal marks in use. Only the `unread` columns can hold a comma."""
    text = table[unread].select_dtypes(exclude="number").to_numpy()
    if not any("," in "".join(row.tolist()) for row in text):
        return frozenset(".")
    numeric = (name for name in table if is_numeric(table, name))
    return frozenset().union(*(_marks_shown(text_of(table, name)) for name in numeric))


def _column_numbers(table: pd.DataFrame, column: str, table_marks: frozenset[str]) -> np.ndarray:
    stored = table[column].to_numpy()
    if "," not in table_marks or stored.dtype.kind != "O":
        plain = _plain_numbers(stored[None])
        if plain is not None:
            return plain[0]
    cells = present_text(table, column)
    marks = _marks_shown(cells) or table_marks
    numbers = {}
    for row, cell in cells.drop_duplicates().items():
        readings = _readings(cell)
        values = set(readings.values())
        if len(values) > 1 and len(marks) == 1:
            values = {readings[mark] for mark in marks}
        where = f"{source_of(table)}, row {row}, column {column!r}: {cell!r}"
        if len(values) > 1:
            raise ValueError(
                f"{where} could be {min(values):g} or {max(values):g}. Write numbers with a "
                "decimal point and no thousands separator."
            )
        if not values or np.isinf(list(values)).any():
            raise ValueError(f"{where} is not a number. Correct it, or leave the cell empty.")
        numbers[cell] = values.pop()
    return cells.map(numbers).reindex(table.index).to_numpy(float)
