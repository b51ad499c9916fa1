"""Reading and writing delimited text and spreadsheets."""

import csv
import io
import os
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import python_calamine

from nimdtl._records._values import cell_text, has_comma_in_number, parse_numbers
from nimdtl._utils.files import atomic_path

# Twice the size of 10,000 rows of 1,300 full-precision numbers.
MAX_TABLE_BYTES = 500 * 2**20
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_SAMPLE_ROWS = 60
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?!\d*\.?\d+(?:[eE][+-]?\d+)?\Z))")


def read_table(
    path: str | os.PathLike[str],
    sheet: str | None = None,
    as_numbers: Callable[[list[str]], Iterable[str]] | None = None,
) -> pd.DataFrame:
    """Read a table as text, without its title rows, empty rows and stray spaces.

    Empty cells are ``""``. The index holds the file's own row numbers, and the columns are
    named after its path, so that a message can point at a cell. Of a workbook, the first table is
    read unless a `sheet` is named.

    `as_numbers` takes the column names, and returns those that need not stay text (as the id 007
    must). If they hold plain numbers they are read as floats, in a quarter of the time and memory.
    """
    source, rows = f"{path}, sheet {sheet}" if sheet else str(path), _rows(path, sheet)
    sample = dict(islice(rows, _SAMPLE_ROWS))
    top, header = _find_header({number: _clean(cells) for number, cells in sample.items()})
    first = {number: cells for number, cells in sample.items() if number > top}
    numeric = _numeric_positions(header, first.values(), as_numbers(header)) if as_numbers else []
    others = sorted(set(range(len(header))).difference(numeric))
    texts, numbers = {}, array("d")
    for number, cells in chain(first.items(), rows):
        row = _fit_to_header(cells, header, f"{source}, row {number}")
        texts[number] = _clean([row.pop(position) for position in reversed(others)])[::-1]
        numbers.frombytes(parse_numbers(row).tobytes())
    if not texts:
        raise ValueError(f"{source} has a row of column names but no rows of data.")
    text = pd.DataFrame(np.array(list(texts.values()), object), None, others, object, False)
    values = np.frombuffer(numbers).reshape(len(texts), len(numeric))
    # Read as text if a cell is not a number, or if a comma elsewhere makes 1.234 ambiguous.
    if numeric and (np.isinf(values).any() or has_comma_in_number(text.to_numpy())):
        return read_table(path, sheet)
    parts = text, pd.DataFrame(values, columns=numeric, copy=False)
    table = pd.concat([part for part in parts if part.size], axis=1)
    positions = _distinct_columns(header, table, source)
    table = table[list(positions.values())].set_axis(pd.Index(list(positions), name=source), axis=1)
    return table.set_axis(pd.Index(list(texts), name="row"))


def sheet_headers(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Return the column names of each visible sheet that has a table. A text file has no sheets."""
    names = _sheets(Path(path)) if Path(path).suffix.lower() in SPREADSHEET_SUFFIXES else {}
    return {name: _find_header(read_rows(path, name))[1] for name in names}


def read_rows(path: str | os.PathLike[str], sheet: str | None = None) -> dict[int, list[str]]:
    """Read the cells of each row that has any, by row number, with no notion of a header."""
    return {number: _clean(cells) for number, cells in _rows(path, sheet)}


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV if the name ends so, and TSV otherwise; an index is written if it has a name.

    Text that a spreadsheet would run gets a leading apostrophe, which `read_table` takes off.
    """
    suffix = Path(path).suffix.lower()
    if suffix in SPREADSHEET_SUFFIXES:
        raise ValueError(f"{path}: tables are written as text. End the name in .tsv or .csv.")
    table = frame.reset_index(drop=not any(frame.index.names))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype(object).map(_escape, na_action="ignore")
    with atomic_path(path) as draft:
        table.rename(columns=_escape).to_csv(
            draft,
            sep="," if suffix == ".csv" else "\t",
            na_rep="n/a",
            index=False,
            lineterminator="\n",
        )


def _escape(value: object) -> str:
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _rows(path: str | os.PathLike[str], sheet: str | None) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row that is not empty, and its cells, yet to be cleaned."""
    file, is_empty = Path(path), True
    if file.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_TABLE_BYTES >> 20} MB, the limit for tables.")
    is_spreadsheet = file.suffix.lower() in SPREADSHEET_SUFFIXES
    for number, cells in _spreadsheet_rows(file, sheet) if is_spreadsheet else _text_rows(file):
        start = "".join(_clean(cells[:1]))
        if (start or any(_clean(cells))) and not start.startswith("```"):
            is_empty = False
            yield number, cells
    if is_empty:
        raise ValueError(f"{path} is empty. Export the table again.")


def _numeric_positions(
    header: list[str], rows: Iterable[list[str]], allowed: Iterable[str]
) -> list[int]:
    """Return the `allowed` columns in which these rows have plain numbers, and nothing else."""
    names = set(allowed).intersection(n for n, count in Counter(header).items() if n and count == 1)
    columns = zip(*(row for row in rows if len(row) == len(header)), strict=True)
    return [
        position
        for position, cells in enumerate(columns)
        if header[position] in names and np.isfinite(np.fmax.reduce(parse_numbers(cells)))
    ]


def _clean(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    joined = "".join(cells)
    if not joined.isascii():
        cells = [unicodedata.normalize("NFC", c).strip("\ufeff\u200b").strip() for c in cells]
    if "'" in joined:
        cells = [c[1:].strip() if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]
    return cells


def _text_rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    lines = _open_text(file)
    delimiter = _find_delimiter(lines.readlines(2**21))
    lines.seek(0)
    number = 1
    for line in lines:
        # A quoted cell may go on in the next lines. Without one, splitting is three times as fast.
        more = chain([line], lines)
        reader = csv.reader(more, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield number, next(reader) if '"' in line or delimiter == " " else line.split(delimiter)
        except csv.Error as error:
            raise ValueError(f"{file}, row {number}: {error}. Look for a stray quote.") from None
        number += reader.line_num or 1


def _open_text(file: Path) -> io.TextIOWrapper:
    matches = charset_normalizer.from_path(
        file, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=10
    )
    # Its ranking can put Windows-1252 ahead of valid UTF-8, and garble a name such as Aβ42.
    best = next((m for m in matches if "utf_8" in m.could_be_from_charset), matches.best())
    if best is None or "\0" in str(best):
        raise ValueError(
            f"{file} is not a table of text in UTF-8, UTF-16 or Windows-1252, or holds NUL "
            "bytes. Save it as UTF-8 CSV or TSV; a spreadsheet's name must end in .xlsx, .xls "
            "or .ods."
        )
    # StringIO would hold four bytes for each letter.
    return io.TextIOWrapper(io.BytesIO(str(best).encode()), "utf-8")


def _find_delimiter(lines: list[str]) -> str:
    """Choose the delimiter that splits the most rows into equally many cells."""

    def widths(delimiter: str) -> list[int]:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            return list(map(len, islice(filter(any, rows), _SAMPLE_ROWS)))
        except csv.Error:
            return []

    def agreeing_rows(delimiter: str) -> int:
        return max((n for width, n in Counter(widths(delimiter)).items() if width > 1), default=0)

    # The comma comes last, so that it loses a tie: it may be a decimal mark.
    best = max("\t;|,", key=agreeing_rows)
    # Spaces also occur inside cells, so they delimit only where all rows below the first agree.
    spaced = widths(" ")
    is_spaced = len(set(spaced[1:])) == 1 and min(spaced) > 1
    return " " if is_spaced and not agreeing_rows(best) else best


def _sheets(file: Path) -> dict[str, python_calamine.CalamineSheet]:
    """Return the visible sheets with at least two rows and columns, unless there are none."""
    try:
        with python_calamine.CalamineWorkbook.from_path(str(file)) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            }
    except python_calamine.CalamineError as error:
        raise ValueError(
            f"{file} is a damaged or incomplete spreadsheet ({error}). Save it again."
        ) from None
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1}
    return tables or dict(islice(sheets.items(), 1))


def _spreadsheet_rows(file: Path, name: str | None) -> Iterator[tuple[int, list[str]]]:
    sheets = _sheets(file)
    for sheet in [sheets[name]] if name else islice(sheets.values(), 1):
        for number, row in enumerate(sheet.to_python(skip_empty_area=False), start=1):
            yield number, list(map(cell_text, row))


def _find_header(rows: dict[int, list[str]]) -> tuple[int, list[str]]:
    """Return the number and the cells of the first row that is too full for a title or a note."""
    top, *below = sample = list(islice(rows.values(), _SAMPLE_ROWS))
    # R's write.table has no cell above the row names. Unlike a title's, its next row has data.
    is_short = {len(row) - len(top) for row in below} == {1} and any(row[-1] for row in below)
    if is_short and np.isfinite(parse_numbers(below[0])).any():
        return min(rows), ["", *top]
    filled = [sum(map(bool, cells)) for cells in sample]
    usual = np.quantile(filled, 0.75, method="higher")
    return next(
        (number, cells)
        for (number, cells), count in zip(rows.items(), filled, strict=False)
        # pandas and R leave the column of row names unnamed.
        if count + (not cells[0]) >= usual or count > max(2, usual / 2)
    )


def _fit_to_header(cells: list[str], header: list[str], where: str) -> list[str]:
    """Pad or trim a row, unless its values may have slipped into the wrong columns."""
    if len(cells) == len(header):
        return cells
    is_note = len(cells) == 1
    if any(_clean(cells[len(header) :])) or (any(header[len(cells) :]) and not is_note):
        raise ValueError(
            f"{where} has {len(cells)} cells, but there are {len(header)} column names. Give "
            "every row one cell per name, and quote cells that hold the separator."
        )
    return (cells + [""] * len(header))[: len(header)]


def _distinct_columns(header: list[str], cells: pd.DataFrame, source: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, name in enumerate(header):
        if not name and not any(cells[position]):
            continue
        # A table that pandas has saved twice has an "Unnamed: 0" already.
        unnamed = f"Unnamed: {position}" if f"Unnamed: {position}" not in header else "Unnamed: "
        first = positions.setdefault(name or unnamed, position)
        # FreeSurfer's tables repeat eTIV once they are pasted side by side.
        if first != position and (cells[first] != cells[position]).any():
            raise ValueError(
                f"{source} has two different columns named {name!r}. Keep one row of column "
                "names, each used once."
            )
    return positions
