"""Tables as people save them: read as text, turned into numbers on request, written safely."""

from nimdtl._tables.files import SPREADSHEET_SUFFIXES, read_rows, read_table, write_table
from nimdtl._tables.values import (
    cell_text,
    find_column,
    is_numeric,
    present_text,
    require_column,
    simplify,
    source_of,
    text_of,
    to_dates,
    to_numbers,
)

__all__ = [
    "SPREADSHEET_SUFFIXES",
    "cell_text",
    "find_column",
    "is_numeric",
    "present_text",
    "read_rows",
    "read_table",
    "require_column",
    "simplify",
    "source_of",
    "text_of",
    "to_dates",
    "to_numbers",
    "write_table",
]
