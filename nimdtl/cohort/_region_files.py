"""How tools lay out their tables of regions. Each file becomes a table with a row per scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from nimdtl._identity import identify_files
from nimdtl._tables import find_column, present_text, read_table, require_column, source_of, text_of
from nimdtl.atlases import parse_region
from nimdtl.cohort._layouts import Files, expand
from nimdtl.cohort._ledger import PERSON, VISIT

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
