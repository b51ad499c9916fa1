"""Tables of regions: FreeSurfer's, CAT12's, Clinica's or a lab's own."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._identity import VISIT_COLUMNS, Identity, id_names, identify_files, person_key
from nimdtl._tables import find_column, simplify, source_of, text_of
from nimdtl._utils.feature_names import ROLES, feature_name, modality_of, some_of
from nimdtl.atlases import current_name, parse_region, respellings
from nimdtl.cohort._ledger import Ledger
from nimdtl.cohort._making import making_of_tables
from nimdtl.cohort._region_columns import choose_regions, is_region
from nimdtl.cohort._region_files import measures_in_files, read_region_files, with_scans_as_rows
from nimdtl.cohort._rows import as_cells, find_id_column, identify_rows, is_freesurfer_id
from nimdtl.maskers import Making

_STACKED = "the region tables"
_SHARED = 0.75
_CLINICA_COLUMN = re.compile(r".*_ROI-(.+?)(?:_intensity)?")


@dataclass
class RegionTable:
    """A table of text, who each of its rows is about, and which of its columns are features."""

    cells: pd.DataFrame
    keys: tuple[str, str | None]
    rows: dict[Any, Identity]
    names: dict[str, str]
    unused: list[str]
    making: dict[str, Making]
    measures: dict[str, str]

    def features(self, modality: str) -> dict[str, str]:
        """Each chosen column's name in the cohort."""
        names = self.names.items()
        return {own: n if modality_of(n) else feature_name(modality, n) for own, n in names}


def read_region_tables(
    tables: list[Path] | pd.DataFrame,
    known: Collection[str],
    keys: tuple[str | None, str | None],
    reserved: Collection[str],
    columns: Sequence[str] | None,
    ledger: Ledger,
) -> list[RegionTable]:
    """Read a modality's tables. Those with the same columns are one table, in parts."""
    id_column, visit_column = keys
    if isinstance(tables, pd.DataFrame):
        given, making = with_scans_as_rows([as_cells(tables)], known), {}
    else:
        spelt = [*reserved, *filter(None, keys)]
        given = read_region_files(tables, known, lambda names: _measured(names, spelt))
        making = making_of_tables(given)
    measures, alike = measures_in_files(given), defaultdict(list)
    for cells in given:
        alike[frozenset(cells.columns.tolist())].append(cells)
    whole = _in_one_spelling(list(map(_stack, alike.values())), set(columns or ()))
    found = []
    for cells in map(_stack, _parts_of_tables(whole, id_column)):
        ids = find_id_column(cells, id_column)
        visits = find_column(cells, filter(None, [visit_column, *VISIT_COLUMNS]))
        rows = _match_names(text_of(cells, ids), identify_rows(cells, ids, visits, ledger), known)
        others = [n for n in cells if n not in (ids, visits) and modality_of(n) not in ROLES]
        names = _region_names(_choose_features(cells, others, reserved, columns))
        unused = [name for name in others if name not in names]
        found.append(RegionTable(cells, (ids, visits), rows, names, unused, making, measures))
    return found


def _measured(names: list[str], spelt: list[str]) -> list[str]:
    """Return the columns to read as numbers. In an id, visit or category, 1.10 is not 1.1."""
    keys = set(map(simplify, [names[0], *spelt, *id_names(names), *VISIT_COLUMNS]))
    return [name for name in names if simplify(name) not in keys and not is_freesurfer_id(name)]


def _in_one_spelling(tables: list[pd.DataFrame], asked: Collection[str]) -> list[pd.DataFrame]:
    """Give a region that a tool has renamed one name: that asked for, or else its latest here."""
    names = {name for cells in tables for name in cells.columns.tolist()}
    spellings = defaultdict(list)
    for name in sorted({*names, *asked}, key=lambda n: (n not in asked, n != current_name(n), n)):
        spellings[current_name(name)].append(name)
    renamed = {
        name: first for first, *others in spellings.values() for name in others if name not in asked
    }
    tables = [_respelt(cells, renamed) for cells in tables]
    not_patterns = [name for name in asked if not set(name) & set("*?[")]
    return [cells.rename(columns=respellings(cells, not_patterns)) for cells in tables]


def _respelt(cells: pd.DataFrame, renamed: dict[str, str]) -> pd.DataFrame:
    for old in cells.columns.intersection(list(renamed)):
        new = renamed[old]
        if new not in cells:
            cells = cells.rename(columns={old: new})
            continue
        # Tables of two versions were pasted together, if no row has both.
        was, now = text_of(cells, old), text_of(cells, new)
        if ((was == "") | (now == "")).all():
            cells = cells.drop(columns=old).assign(**{new: was + now})
    return cells


def _parts_of_tables(tables: list[pd.DataFrame], id_column: str | None) -> list[list[pd.DataFrame]]:
    """Group the tables that have most of their regions in common, and none of their scans."""
    if len(tables) == 1:
        return [tables]
    groups: list[tuple[list[pd.DataFrame], set[str], set[Any], Any]] = []
    for cells in tables:
        keys = find_id_column(cells, id_column), find_column(cells, VISIT_COLUMNS)
        scans = set(zip(*(text_of(cells, key) for key in keys), strict=True))
        regions = set(filter(is_region, cells))
        for parts, their_regions, their_scans, their_keys in groups:
            is_alike = len(regions & their_regions) > _SHARED * len(regions | their_regions)
            if is_alike and keys == their_keys and not scans & their_scans:
                parts.append(cells)
                their_scans |= scans
                break
        else:
            groups.append(([cells], regions, scans, keys))
    return [parts for parts, *_ in groups]


def _stack(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    columns = list(dict.fromkeys(name for part in parts for name in part.columns.tolist()))
    cells = pd.concat([_with_columns(part, columns) for part in parts])
    cells.index = pd.Index(
        [
            row if source_of(part) == _STACKED else f"{row} of {source_of(part)}"
            for part in parts
            for row in part.index
        ]
    )
    return cells.rename_axis(columns=_STACKED)


def _with_columns(cells: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    if cells.shape[1] == len(columns):
        return cells
    return cells.reindex(columns=columns, fill_value="").astype(object)


def _match_names(
    ids: pd.Series, rows: dict[Any, Identity], known: Collection[str]
) -> dict[Any, Identity]:
    """If no id matches a participant, parse the ids as file names, which CAT12 lists."""
    keys = {person_key(person) for person in known}
    if not rows or not keys or any(person_key(who.person) in keys for who in rows.values()):
        return rows
    named = identify_files([text.replace("\\", "/") for text in ids[list(rows)]], known)
    return {
        row: replace(who, visit=who.visit or rows[row].visit)
        for row, who in zip(rows, named, strict=True)
    }


def _choose_features(
    cells: pd.DataFrame,
    names: list[str],
    reserved: Collection[str],
    patterns: Sequence[str] | None,
) -> list[str]:
    """Pick the columns asked for, or else those that look like regions."""
    taken = set(map(simplify, reserved))
    free = [name for name in names if simplify(name) not in taken]
    if patterns is not None:
        exact = set(patterns)
        wild = [pattern for pattern in patterns if set(pattern) & set("*?[")]
        return [name for name in free if {name, _short_name(name)} & exact or _matches(name, wild)]
    has_roles = any(simplify(name) in taken and not parse_region(name) for name in names)
    return choose_regions(cells, free, has_roles=has_roles)


def _matches(column: str, patterns: Collection[str]) -> set[str]:
    """Return the names and wildcard patterns that stand for this column."""
    names = {column, _short_name(column)}
    return names.intersection(patterns) or {
        pattern for pattern in patterns if fnmatchcase(column.casefold(), pattern.casefold())
    }


def _unmatched(patterns: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Return the names and wildcard patterns that stand for none of these columns."""
    left = set(patterns).difference(columns, map(_short_name, columns))
    return [p for p in patterns if p in left and not any(_matches(name, [p]) for name in columns)]


def require_columns(tables: Collection[RegionTable], columns: Sequence[str]) -> None:
    """Refuse a name or a pattern that stands for no column."""
    absent = _unmatched(columns, [name for table in tables for name in table.names])
    if absent:
        raise ValueError(
            f"These features are needed, but the tables lack them: {some_of(absent)}. "
            "Check their names, and that the atlas is the right one."
        )


def describe_choice(tables: Collection[RegionTable], columns: Sequence[str] | None) -> list[str]:
    """List the unused and the unknown columns."""
    used = [name for table in tables for name in table.names]
    notes = []
    if columns is None and (unsure := [name for name in used if not is_region(name)]):
        notes.append(f"Columns taken for regions: {some_of(unsure, 20)}.")
    if unused := dict.fromkeys(name for table in tables for name in table.unused):
        notes.append(f"Columns not used as regions: {some_of(unused, 20)}.")
    return notes


def _short_name(column: str) -> str:
    found = _CLINICA_COLUMN.fullmatch(column)
    return found[1] if found else column


def _region_names(columns: list[str]) -> dict[str, str]:
    """Shorten Clinica's columns to their regions, unless that makes two alike."""
    short = list(map(_short_name, columns))
    return dict(zip(columns, short if len(set(short)) == len(short) else columns, strict=True))


def add_regions(
    found: pd.DataFrame, table: RegionTable, numbers: pd.DataFrame, modality: str
) -> pd.DataFrame:
    """Add a table's `numbers` to the features `found`, filling the gaps of those already there."""
    numbers = numbers.set_axis(list(table.features(modality).values()), axis=1).set_axis(
        found.index
    )
    shared = numbers.columns.intersection(found.columns)
    for name in shared:
        if ((found[name] - numbers[name]).abs() > 0).any():
            raise ValueError(
                f"Two tables differ in the column {name!r}. If they are two modalities, "
                "name them in a dict for `features` (--features gm=a.tsv fdg=b.tsv)."
            )
        found[name] = found[name].fillna(numbers[name])
    return pd.concat([found, numbers.drop(columns=shared)], axis=1)
