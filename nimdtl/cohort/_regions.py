"""Tables of regions: FreeSurfer's, CAT12's, Clinica's or a lab's own."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import (
    DATE_PART_COLUMNS,
    DAYS_COLUMNS,
    IMAGE_COLUMNS,
    VISIT_COLUMNS,
    Identity,
    find_column,
    id_names,
    identify_files,
    person_key,
    present_text,
    require_column,
    simplify,
    source_of,
    text_of,
    with_time,
)
from nimdtl._utils.feature_names import ROLES, feature_name, modality_of, some_of
from nimdtl._utils.modalities import MODALITY_OF_TRACER, TRACERS, usual_name
from nimdtl._utils.sidecars import record_beside
from nimdtl.atlases import current_name, parse_region, respellings, split_side
from nimdtl.cohort._layouts import Files, below, expand
from nimdtl.cohort._ledger import PERSON, VISIT, Ledger
from nimdtl.cohort._region_columns import choose_regions, in_pairs, is_region
from nimdtl.cohort._rows import (
    add_scan_keys,
    as_cells,
    id_columns,
    identify_rows,
    is_freesurfer_id,
    key_columns,
    label_key,
    read_sheets,
    stack,
    stacked_label,
    with_visits,
)
from nimdtl.domains import ranges_of
from nimdtl.maskers import Making

# A rating of anything else, such as genotyping or a PET scan, says nothing about these regions.
_WORDS = (
    "(overall|final|visual|manual|fs|freesurfer|recon|cat(12)?|spm|mri|t1w?|scan|image"
    "|seg(mentation)?|control|check|status|result|rating|grade|outcome|flag)*"
)
_RATING = f"{_WORDS}(qc|quality){_WORDS}"
# ADNI rates FreeSurfer's segmentation by lobe and structure. TADPOLE adds the file's name.
_PARTS = "(overall|temp|front|par|insula|occ|bg|cwm|vent|[lr]hip|hippo)qc(ucsffs.*)?"
# A reason may follow, as in "Fail (motion)".
_FAILED = r"(fail(ed|ure)?|unusable|reject(ed)?|excluded?|quarantined)(\W.*)?"
# The columns' names, and the cells that mean failure.
_FAILURES = {
    f"{_RATING}|{_PARTS}": f"{_FAILED}|hippocampus only",
    f"{_RATING}pass(ed)?|pass(ed)?{_RATING}": f"{_FAILED}|no?|false|0",
}


def rating_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that rate the scan's quality."""
    return [name for name in table.columns if re.fullmatch("|".join(_FAILURES), simplify(name))]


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


# What is read from a folder: of each line, the first that is there. The others are FastSurfer's.
_IN_FOLDERS = (
    ("aseg.stats", "aseg+DKT.stats"),
    ("lh.aparc.stats", "lh.aparc.DKTatlas.mapped.stats"),
    ("rh.aparc.stats", "rh.aparc.DKTatlas.mapped.stats"),
)
# Files whose column names omit the measure. Each pattern finds it in the file's name.
_CONTENTS = (
    r".+_(Vgm|Vwm|Vcsf)\.csv",  # CAT12's volumes, under any name that the user gave
    r".*ROIs?_.+_(V[a-z]+|thickness|gyrification|depth|sqrtsulc|fractaldimension)\.csv",  # CAT12
    r".+_parcellation-.+_(volume|thickness|area|meancurv)\.tsv",  # Clinica's FreeSurfer
    r".+_map-([a-zA-Z]+)_statistics\.tsv",  # Clinica's volumes
    r"[lr]h\.(?:aparc\.)?(.+)\.stats",  # FreeSurfer
)
# FreeSurfer's subfields and nuclei, in the folder mri.
_is_list_of_volumes = re.compile(
    r".*(hippoSf|amygNuc|brainstemSs|Nuclei.*)Volumes.*\.txt", re.I
).match
# What those names, or the column of ids in FreeSurfer's tables, say is measured.
_MEASURES = {
    **dict.fromkeys(("vgm", "volume", "measure:volume"), "volume"),
    **dict.fromkeys(("vwm", "whitematter"), "white matter"),
    **dict.fromkeys(("vcsf", "csf"), "fluid"),
    "graymatter": "density",
    "thickness": "thickness",
}
_SIDES: dict[str | None, str] = {"left": "lh", "right": "rh"}
# The columns of FreeSurfer's stats files, and the names that its own tables give them.
_STATS_COLUMNS = {
    "Volume_mm3": "{name}",
    "ThickAvg": "{side}_{name}_thickness",
    "GrayVol": "{side}_{name}_volume",
    "SurfArea": "{side}_{name}_area",
}


def region_files(files: Files, ledger: Ledger) -> list[Path]:
    """List the tables that paths, globs and FreeSurfer's folders stand for."""
    paths = expand(files)
    stats = sorted(chain(*(below(folder, "*.stats") for folder in filter(Path.is_dir, paths))))
    names = {path.name for path in stats}
    chosen = {next(filter(names.__contains__, choices), "") for choices in _IN_FOLDERS}
    found = [path for path in paths if not path.is_dir()] + [p for p in stats if p.name in chosen]
    if unread := sorted(names - chosen):
        ledger.notes.append(f"Files not read (for these, give a glob): {some_of(unread)}.")
    if paths and not found:
        raise ValueError(
            f"The folder {paths[0]} has neither aseg.stats nor ?h.aparc.stats. Give "
            "`features` (--features) the tables themselves, as paths or a glob."
        )
    runs = {path: _run_of(path) for path in found if path.suffix == ".stats"}
    earlier = {path for path, run in runs.items() if ".long." not in run}
    if earlier and len(earlier) < len(runs):
        ledger.notes.append(f"Files of FreeSurfer not read, as not longitudinal: {len(earlier)}.")
        found = [path for path in found if path not in earlier]
    return list(dict.fromkeys(found))


def _run_of(stats: Path) -> str:
    """Name the scan of a stats file, by the folder that holds ``stats`` and ``mri``."""
    folder = stats.absolute().parent
    folder = folder.parent if folder.name in ("stats", "mri") else folder
    is_visit = with_time(Identity(""), folder.name).visit == folder.name
    return f"{folder.parent.name}_{folder.name}" if is_visit else folder.name


def _told_apart(tables: list[pd.DataFrame], spelt: list[str]) -> list[pd.DataFrame]:
    """Give columns of the same name their file's side and measure, as in ``lHip_Vwm``."""
    files = [Path(source_of(cells)) for cells in tables]
    said = [(_SIDES.get(split_side(file.name)[0]), _contents(file)) for file in files]
    sides, kinds = defaultdict(set), defaultdict(set)
    for cells, (side, kind) in zip(tables, said, strict=True):
        for name in _measured(cells.columns.tolist(), spelt) if side or kind else ():
            if is_region(name) or not (parse_region(name) or ranges_of(name)):
                sides[name].add(side if is_region(name) or _by_tool(cells) else None)
                kinds[name].add(kind)

    def renamed(name: str, side: str | None, kind: str | None) -> str:
        start = f"{side}_" if side and sides[name] >= {"lh", "rh"} else ""
        return start + name + (f"_{kind}" if kind and len(kinds[name] - {None}) > 1 else "")

    return [
        cells.set_axis(cells.columns.map(lambda name, own=own: renamed(name, *own)), axis=1)
        for cells, own in zip(tables, said, strict=True)
    ]


def _by_tool(cells: pd.DataFrame) -> bool:
    path = Path(source_of(cells))
    is_named = _contents(path) or path.name.endswith("_statistics.tsv")
    return bool(is_named or is_freesurfer_id(cells.columns[0]) or record_beside(path).is_file())


def measures_in_files(tables: list[pd.DataFrame]) -> dict[str, str]:
    """The measure of each column whose file's name states it, or whose own names the tracer."""
    found = {}
    for cells in tables:
        path = Path(source_of(cells))
        said = (_contents(path) or "", cells.columns[0])
        stated = next((_MEASURES[word.lower()] for word in said if word.lower() in _MEASURES), None)
        for name in cells.columns.tolist():
            tracer = re.search("trc-([a-zA-Z0-9]+)", f"{name} {path.name}")
            if measure := MODALITY_OF_TRACER.get(usual_name(tracer[1])) if tracer else stated:
                found[name] = measure
    return found


def _any_known(people: Iterable[Identity], known: Collection[str]) -> bool:
    return not set(map(person_key, known)).isdisjoint(person_key(who.person) for who in people)


def _named_by_paths(
    tables: list[pd.DataFrame], keys: Sequence[str | None], known: Collection[str]
) -> list[pd.DataFrame]:
    """Identify the files of one scan each as scans are, if their own ids name nobody."""
    singles = {source_of(cells): cells for cells in tables if len(cells) == 1}
    columns = [next(iter(id_columns(cells, keys[0])), None) for cells in singles.values()]
    own = [text_of(*one).item() for one in zip(singles.values(), columns, strict=True)]
    found, named = (identify_files(list(filter(None, names)), known) for names in (singles, own))
    is_better = _any_known(found, known) and not _any_known(named, known)
    for (source, cells), column, who in zip(singles.items(), columns, found, strict=True):
        if is_better or column is None:
            has_visits = find_column(cells, filter(None, [keys[1], *VISIT_COLUMNS]))
            visit = {} if has_visits else {VISIT: who.visit or str(who.day or "")}
            singles[source] = cells.assign(**{column or PERSON: who.person}, **visit)
    return [singles.get(source_of(cells), cells) for cells in tables]


def _clinica_values(cells: pd.DataFrame) -> dict[str, str]:
    """Read one of Clinica's files of one scan, which have a row per region."""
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


def _read_stats(path: Path, modality: str) -> pd.DataFrame:
    """One of FreeSurfer's stats files. The person is the folder that holds ``stats``."""
    text = path.read_text("utf-8", "replace")
    lines = [line.strip() for line in text.splitlines()]
    named = (line.split()[2:] for line in lines if line.startswith("# ColHeaders"))
    # The files of subfields and nuclei do not name their columns.
    unnamed = ["Index", "SegId", "NVoxels", "Volume_mm3", "StructName"]
    header = next(
        named, ["StructName", "Volume_mm3"] if _is_list_of_volumes(path.name) else unnamed
    )
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    stated = re.search(r"^# NRows +(\d+)", text, re.M)
    is_short = len(rows) < (int(stated[1]) if stated else 1)
    if "StructName" not in header or is_short or any(len(row) != len(header) for row in rows):
        raise ValueError(
            f"{path} is cut short, or is no table of regions. Run FreeSurfer on this scan again, "
            "or leave the file out."
        )
    # Of a PET scan, mri_segstats gives each region's mean beside its volume.
    wanted = {"Mean": "{name}"} if modality in TRACERS else _STATS_COLUMNS
    columns = [column for column in wanted if column in header]
    hemisphere = re.search(r"^# hemi +([lr]h)", text, re.M)
    side = hemisphere[1] if hemisphere else path.name[:2].lower()
    values = {"Measure:volume" if "Volume_mm3" in columns else PERSON: _run_of(path)}
    for column, row in product(columns, rows):
        name = wanted[column].format(side=side, name=row[header.index("StructName")])
        values[name] = row[header.index(column)]
    for name, value in re.findall(r"^# Measure .+?, ([\w-]+),.* ([\d.]+),", text, re.M):
        if path.name.lower().startswith("aseg") or _is_size(name):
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


_is_no_pattern = frozenset("*?[").isdisjoint
_CLINICA_COLUMN = re.compile(r".*_ROI-(.+?)(?:_intensity)?")


@dataclass(eq=False)
class RegionTable:
    """A table of text, who each of its rows is about, and the feature in each chosen column."""

    cells: pd.DataFrame
    rows: dict[Any, Identity]
    names: dict[str, str]
    unused: list[str]


def read_region_tables(
    tables: list[Path] | pd.DataFrame,
    prefix: str,
    known: Collection[str],
    keys: tuple[str | None, str | None],
    reserved: Collection[str],
    columns: Sequence[str] | None,
    ledger: Ledger,
) -> tuple[list[RegionTable], dict[str, Making], dict[str, str]]:
    """Read a modality's files and sheets. Those that share a feature are one table, in parts.

    Also return the processing records by the features' prefix, and the measures that files state.
    """
    spelt = [*reserved, *filter(None, keys)]
    if isinstance(tables, pd.DataFrame):
        given, making = [as_cells(tables)], {}
    else:
        # Several files may be stacked, and then their text as a whole shows the decimal mark.
        numeric = None if tables[1:] else lambda header: _measured(header[1:], spelt)
        read = [
            one
            for path in tables
            for one in _read_file(path, prefix, keys, columns, ledger, numeric)
        ]
        given = _named_by_paths(read, keys, known)
        given, making = _told_apart(with_visits(given, keys[1]), spelt), making_of_tables(given)
    measures, alike = measures_in_files(given), defaultdict(list)
    for cells in given:
        alike[frozenset(cells.columns.tolist())].append(cells)
    present = frozenset().union(*alike)
    paired, roles = in_pairs(present), set(map(simplify, reserved))
    found: list[RegionTable] = []
    for parts in alike.values():
        cells = _in_one_spelling(stack(parts), present, columns or ())
        ids, visits = key_columns(cells, *keys)
        rows = identify_rows(cells, ids, visits, ledger)
        rows = _match_names(text_of(cells, ids), rows, known, ledger)
        _require_aligned(cells)
        others = [n for n in cells if n not in (ids, visits) and modality_of(n) not in ROLES]
        free = _measured(others, spelt)
        if columns is None:
            has_roles = any(simplify(n) in roles and not parse_region(n) for n in others)
            free = [name for name in free if not _weights_uptake(name, prefix)]
            chosen = choose_regions(cells, free, paired, _by_tool(parts[0]), has_roles)
        else:
            chosen = _asked_for(free, columns)
        unused = [name for name in others if name not in chosen]
        rows = add_scan_keys(cells, rows, ledger)
        table = RegionTable(cells, rows, _feature_names(chosen, prefix), unused)
        for other in [one for one in found if one.names.keys() & table.names.keys()]:
            found.remove(other)
            table = _joined(other, table)
        found.append(table)
    names = {own: name for table in found for own, name in table.names.items()}
    making = {key if any(map(modality_of, names)) else prefix or key: making[key] for key in making}
    return found, making, {names[own]: measures[own] for own in names if own in measures}


def _read_file(
    path: Path, modality: str, keys: Any, columns: Any, ledger: Ledger, as_numbers: Any
) -> list[pd.DataFrame]:
    def has_features(header: list[str], _: list[str]) -> bool:
        return any(map(is_region, header)) or bool(_asked_for(header, columns or ()))

    if path.suffix.lower() == ".stats" or _is_list_of_volumes(path.name):
        return [_read_stats(path, modality)]
    return [
        _row(_clinica_values(one), source_of(one)) if find_column(one, ["label_name"]) else one
        for one in read_sheets(path, keys, ledger, has_features, as_numbers)
    ]


def _joined(first: RegionTable, second: RegionTable) -> RegionTable:
    parts = first, second
    return replace(
        first,
        cells=stack([part.cells for part in parts]),
        rows={stacked_label(row, one.cells): who for one in parts for row, who in one.rows.items()},
        names=first.names | second.names,
        unused=first.unused + second.unused,
    )


def _measured(names: list[str], spelt: list[str]) -> list[str]:
    """Return the columns that may hold measurements, unlike keys and those `spelt` in options."""
    usual = chain(VISIT_COLUMNS, IMAGE_COLUMNS, DAYS_COLUMNS, *DATE_PART_COLUMNS)
    keys = set(map(simplify, (*spelt, *id_names(names), *usual)))
    return [
        name
        for name in names
        if not (simplify(name) in keys or is_freesurfer_id(name) or name.startswith("Unnamed: "))
    ]


def _require_aligned(cells: pd.DataFrame) -> None:
    """Refuse FreeSurfer's tables that were pasted side by side in different orders."""
    names = list(filter(is_freesurfer_id, cells))
    if any((text_of(cells, name) != text_of(cells, names[0])).any() for name in names[1:]):
        raise ValueError(
            f"In {source_of(cells)}, the columns {some_of(names)} list different people in one "
            "row. Give `features` (--features) the tables as FreeSurfer wrote them."
        )


def _weights_uptake(name: str, modality: str) -> bool:
    """PET tables, as UC Berkeley's, give each region's volume only to weight its uptake."""
    region = parse_region(name)
    return modality in TRACERS and bool(region and region.measure == "volume")


def _in_one_spelling(
    cells: pd.DataFrame, present: Collection[str], asked: Collection[str]
) -> pd.DataFrame:
    """Give a region that a tool has renamed one name: that asked for, or else its latest here."""
    for old in cells.columns.tolist():
        new = current_name(old)
        if new != old and new in present:
            # Tables of two versions were pasted together, if no row has both.
            was, now = text_of(cells, old), text_of(cells, new if new in cells else None)
            if ((was == "") | (now == "")).all():
                cells = cells.drop(columns=old).assign(**{new: was + now})
    return cells.rename(columns=respellings(cells, filter(_is_no_pattern, asked)))


def _match_names(
    ids: pd.Series, rows: dict[Any, Identity], known: Collection[str], ledger: Ledger
) -> dict[Any, Identity]:
    """If no id matches a participant, parse the ids as file names, which CAT12 lists."""
    if not rows or not known or _any_known(rows.values(), known):
        return rows
    named = identify_files([text.replace("\\", "/") for text in ids[list(rows)]], known)
    if _any_known(named, known):
        ledger.notes.append("A table's ids are read as the names of scans, which hold the ids.")
    return {
        row: replace(who, visit=who.visit or rows[row].visit)
        for row, who in zip(rows, named, strict=True)
    }


def _asked_for(names: list[str], patterns: Sequence[str]) -> list[str]:
    """Return the columns that these names and wildcard patterns stand for."""
    exact, wild = set(patterns), [p.casefold() for p in patterns if not _is_no_pattern(p)]
    return [
        name
        for name in names
        if {name, _short_name(name)} & exact or any(fnmatchcase(name.casefold(), p) for p in wild)
    ]


def require_columns(tables: Collection[RegionTable], columns: Sequence[str]) -> None:
    """Refuse a name or a pattern that stands for no column."""
    names = [name for table in tables for name in table.names]
    named = {*names, *map(_short_name, names)}
    absent = [one for one in columns if one not in named and not _asked_for(names, [one])]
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


def _feature_names(columns: list[str], prefix: str) -> dict[str, str]:
    """Add the prefix, and shorten Clinica's columns to their regions unless two become alike."""
    short = list(map(_short_name, columns))
    names = zip(columns, short if len(set(short)) == len(short) else columns, strict=True)
    return {own: name if modality_of(name) else feature_name(prefix, name) for own, name in names}
