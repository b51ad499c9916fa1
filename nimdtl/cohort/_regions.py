"""Tables of regions: FreeSurfer's, CAT12's, Clinica's or a lab's own."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import (
    VISIT_COLUMNS,
    Identity,
    find_column,
    id_names,
    identify_files,
    person_key,
    present_text,
    read_table,
    require_column,
    simplify,
    source_of,
    text_of,
)
from nimdtl._utils.feature_names import ROLES, feature_name, modality_of, some_of
from nimdtl._utils.sidecars import record_beside
from nimdtl.atlases import current_name, parse_region, respellings
from nimdtl.cohort._layouts import Files, expand
from nimdtl.cohort._ledger import PERSON, VISIT, Ledger
from nimdtl.cohort._region_columns import choose_regions, is_region
from nimdtl.cohort._rows import as_cells, find_id_column, identify_rows, is_freesurfer_id, label_key
from nimdtl.maskers import Making

# A rating of anything else, such as genotyping or a PET scan, says nothing about these regions.
_WORDS = (
    "(overall|final|visual|manual|fs|freesurfer|recon|cat(12)?|spm|mri|t1w?|scan|image"
    "|seg(mentation)?|control|check|status|result|rating|grade|outcome|flag)*"
)
_RATING = f"{_WORDS}(qc|quality){_WORDS}"
# ADNI rates FreeSurfer's segmentation by lobe and structure.
_PARTS = "(temp|front|par|insula|occ|bg|cwm|vent|[lr]hip|hippo)qc"
# A reason may follow, as in "Fail (motion)".
_FAILED = r"(fail(ed|ure)?|unusable|reject(ed)?|excluded?)(\W.*)?"
# The columns' names, and the cells that mean failure.
_FAILURES = {
    f"{_RATING}|{_PARTS}": f"{_FAILED}|hippocampus only",
    f"{_RATING}pass(ed)?|pass(ed)?{_RATING}": f"{_FAILED}|no?|false|0",
}


def failed_rows(table: pd.DataFrame) -> dict[Any, str]:
    """Return the rows that failed quality control, each with its rating as text for messages."""
    return {
        row: f": {name} is {cell}"
        for names, failure in _FAILURES.items()
        for name in table.columns
        if re.fullmatch(names, simplify(name))
        for row, cell in text_of(table, name).items()
        if re.fullmatch(failure, label_key(cell))
    }


# What is read from a folder.
_IN_FOLDERS = ("aseg.stats", "lh.aparc.stats", "rh.aparc.stats")
# Files whose column names omit the measure. Each pattern finds it in the file's name.
_CONTENTS = (
    r".+_(Vgm|Vwm|Vcsf)\.csv",  # CAT12's volumes, under any name that the user gave
    r".*ROIs?_.+_(V[a-z]+|thickness|gyrification|depth|sqrtsulc|fractaldimension)\.csv",  # CAT12
    r".+_parcellation-.+_(volume|thickness|area|meancurv)\.tsv",  # Clinica's FreeSurfer
    r".+_map-([a-zA-Z]+)_statistics\.tsv",  # Clinica's volumes
    r"[lr]h\.(?:aparc\.)?(.+)\.stats",  # FreeSurfer
)
# What those names, or the column of ids in FreeSurfer's tables, say is measured.
_MEASURES = {
    **dict.fromkeys(("vgm", "volume", "aseg", "measure:volume"), "volume"),
    **dict.fromkeys(("vwm", "whitematter"), "white matter"),
    **dict.fromkeys(("vcsf", "csf"), "fluid"),
    "graymatter": "density",
    "thickness": "thickness",
}
_ID_COLUMNS = (PERSON, VISIT, "names")
# The columns of FreeSurfer's stats files, and the names that its own tables give them.
_STATS_COLUMNS = {
    "Volume_mm3": "{name}",
    "ThickAvg": "{side}_{name}_thickness",
    "GrayVol": "{side}_{name}_volume",
    "SurfArea": "{side}_{name}_area",
}


def region_files(files: Files) -> list[Path]:
    """List the tables that paths, globs and FreeSurfer's folders stand for."""
    paths = expand(files)
    found = [path for path in paths if not path.is_dir()]
    for folder in filter(Path.is_dir, paths):
        found += sorted(path for path in folder.rglob("*.stats") if path.name in _IN_FOLDERS)
    if paths and not found:
        raise ValueError(
            f"The folder {paths[0]} has none of FreeSurfer's {', '.join(_IN_FOLDERS)}. Give "
            "`features` (--features) the tables themselves, as paths or a glob."
        )
    return list(dict.fromkeys(found))


def read_region_files(
    paths: list[Path], known: Collection[str], measured: Callable[[list[str]], list[str]]
) -> list[pd.DataFrame]:
    """Read each file. Columns with the same name get their file's measure, as in ``lHip_Vwm``.

    `measured` picks the columns that may be read as numbers at once.
    """
    # Several files may be stacked, and then their text as a whole shows the decimal mark.
    as_numbers = measured if len(paths) == 1 else None
    tables = [
        _read_stats(p) if p.suffix.lower() == ".stats" else read_table(p, as_numbers) for p in paths
    ]
    tables = with_scans_as_rows(tables, known)
    contents = [_contents(path) for path in paths]
    kinds = defaultdict(set)
    for cells, kind in zip(tables, contents, strict=True):
        for name in cells.columns.tolist() if kind else ():
            kinds[name].add(kind)
    clashing = {n for n in kinds if len(kinds[n]) > 1 and n not in _ID_COLUMNS and not _is_size(n)}
    return [
        cells.rename(columns={n: f"{n}_{kind}" for n in clashing}) if kind and clashing else cells
        for cells, kind in zip(tables, contents, strict=True)
    ]


def measures_in_files(tables: list[pd.DataFrame]) -> dict[str, str]:
    """The measure of each column whose file's name states it, or whose own names the tracer."""
    found = {}
    for cells in tables:
        path = Path(source_of(cells))
        said = (_contents(path) or path.name.removesuffix(".stats"), cells.columns[0])
        measure = next(
            (_MEASURES[word.lower()] for word in said if word.lower() in _MEASURES), None
        )
        for name in cells.columns.tolist():
            if "trc-18ffdg" in f"{path.name}{name}".lower():
                found[name] = "fdg"
            elif measure:
                found[name] = measure
    return found


def with_scans_as_rows(tables: list[pd.DataFrame], known: Collection[str]) -> list[pd.DataFrame]:
    """Turn Clinica's files of one scan, which have a row per region, into a row each."""
    sources = [source_of(cells) for cells in tables if find_column(cells, ["label_name"])]
    people = dict(zip(sources, identify_files(sources, known), strict=True)) if sources else {}
    return [
        _row({PERSON: who.person, VISIT: who.visit} | _clinica_values(cells), source_of(cells))
        if (who := people.get(source_of(cells)))
        else cells
        for cells in tables
    ]


def _clinica_values(cells: pd.DataFrame) -> dict[str, str]:
    column = find_column(cells, ["mean_scalar", "label_value"])
    labels = present_text(cells, require_column(cells, "label_name"))
    names, values = labels.tolist(), text_of(cells, column)[labels.index].tolist()
    counts = Counter(names)
    twice = [name for name in counts if counts[name] == 2]
    measure = _contents(Path(source_of(cells)))
    if column and len(counts) == len(names):
        return dict(zip(names, values, strict=True))
    # A parcellation lists the left hemisphere, then the right, then the left file's totals.
    if not column or not measure or not twice or names[: 2 * len(twice)] != 2 * twice:
        raise ValueError(
            f"{source_of(cells)} is not as Clinica writes it: with a column mean_scalar or "
            "label_value, and each label_name once, or once for each hemisphere. Put lh_ and rh_ "
            "before the names that repeat."
        )
    sided = [f"{side}_{name}_{measure}" for side in ("lh", "rh") for name in twice]
    sizes = {name: value for name, value in zip(names, values, strict=True) if _is_size(name)}
    return dict(zip(sided, values, strict=False)) | sizes


def _read_stats(path: Path) -> pd.DataFrame:
    """One of FreeSurfer's stats files. The person is the folder that holds ``stats``."""
    text = path.read_text("utf-8", "replace")
    lines = [line.strip() for line in text.splitlines()]
    header = next((line.split()[2:] for line in lines if line.startswith("# ColHeaders")), [])
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    stated = re.search(r"^# NRows +(\d+)", text, re.M)
    is_short = len(rows) < (int(stated[1]) if stated else 1)
    if "StructName" not in header or is_short or any(len(row) != len(header) for row in rows):
        raise ValueError(
            f"{path} is cut short, or is no table of regions. Run FreeSurfer on this scan again, "
            "or leave the file out."
        )
    folder = path.absolute().parent
    values = {PERSON: (folder.parent if folder.name == "stats" else folder).name}
    for column in filter(header.__contains__, _STATS_COLUMNS):
        for row in rows:
            name = row[header.index("StructName")]
            name = _STATS_COLUMNS[column].format(side=path.name[:2].lower(), name=name)
            values[name] = row[header.index(column)]
    for name, value in re.findall(r"^# Measure .+?, ([\w-]+),.* ([\d.]+),", text, re.M):
        if path.name.lower() == "aseg.stats" or _is_size(name):
            values[name] = value
    return _row(values, str(path))


def _row(values: dict[str, str], source: str) -> pd.DataFrame:
    columns = pd.Index(list(values), name=source)
    return pd.DataFrame([list(values.values())], columns=columns, dtype=object)


def _contents(path: Path) -> str | None:
    matches = (re.fullmatch(pattern, path.name, re.I) for pattern in _CONTENTS)
    return next((match[1] for match in matches if match), None)


def _is_size(name: str) -> bool:
    region = parse_region(name)
    return region is not None and region.kind == "head size"


def making_of_tables(tables: list[pd.DataFrame]) -> dict[str, Making]:
    """Return each modality's processing record. Tables with the same regions must agree on it."""
    records = [(cells, _read_record(record_beside(source_of(cells)))) for cells in tables]
    found: dict[str, Making] = {}
    for cells, record in records:
        for modality, making in record.items():
            regions = set(filter(is_region, cells))
            for other, theirs in records:
                if regions.isdisjoint(other.columns):
                    # Otherwise the measure would be applied to the other table's regions too.
                    making = making if theirs else replace(making, measure=None)
                    continue
                # A table without a record is from 0.1, before `preprocess` stated its method.
                rival = theirs.get(modality) or next(iter(theirs.values()), Making(mark=""))
                if words := making.conflict(rival):
                    raise ValueError(
                        f"The scans of {source_of(cells)} were {words[0]}, but those of "
                        f"{source_of(other)} were {words[1]}. Process and extract all scans in one "
                        "way, and keep each table with its .json file."
                    )
            # One table's median position and smoothness do not describe several tables.
            is_second = modality in found
            found[modality] = replace(making, appearance=None, spread=None) if is_second else making
    return found


def _read_record(path: Path) -> dict[str, Making]:
    if not path.is_file():
        return {}
    try:
        stated = json.loads(path.read_bytes()).get("making", {})
        return {modality: Making(**fields) for modality, fields in stated.items()}
    except (ValueError, TypeError, AttributeError):
        raise ValueError(f"{path} is not as `nimdtl extract` wrote it. Extract again.") from None


def write_record(making: dict[str, Making], path: Path) -> None:
    """Write how each modality's scans were processed."""
    record = {"making": {modality: vars(one) for modality, one in making.items()}}
    path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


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
