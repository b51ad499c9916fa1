"""Scans as items to join: from files, from a column of paths, or from one 4D file."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import (
    Identity,
    copies,
    find_column,
    identify_files,
    person_key,
    read_rows,
    read_table,
    source_of,
    stem,
    text_of,
    visit_key,
)
from nimdtl._utils.files import PathLike
from nimdtl._utils.images import open_image
from nimdtl._utils.modalities import TISSUES
from nimdtl.cohort._join import Item, Visit
from nimdtl.cohort._layouts import Files, choose_scans, expand, find_images, is_merged
from nimdtl.cohort._ledger import Ledger
from nimdtl.cohort._rows import identify_rows, key_columns

VolumeIds = PathLike | Sequence[str]


def scans_in_files(
    files: Files,
    modality: str,
    known: Collection[str],
    volume_ids: VolumeIds | None,
    ledger: Ledger,
) -> list[Item]:
    """Return an item per scan, whose value is its path and its volume in a 4D file, or None."""
    paths, notes = choose_scans(files, modality, known)
    ledger.notes += notes
    _list_unused(files, paths, known, ledger)
    if volume_ids is not None and modality in TISSUES:
        return _volumes(paths, known, volume_ids)
    if merged := next(filter(is_merged, paths), None):
        raise ValueError(
            f"{merged} holds everyone's maps, but no ids. Give struc/*_GM_to_template_GM_mod* "
            "instead, or list the id of each volume, one per line, "
            "in a file for `volume_ids` (--volume-ids)."
        )
    people = identify_files(paths, known)
    return [Item(who, (path, None), str(path)) for who, path in zip(people, paths, strict=True)]


def _list_unused(files: Files, used: list[Path], known: Collection[str], ledger: Ledger) -> None:
    """List a folder's images that were not used, if the user may have expected them to be.

    Other maps of a scan that is used, such as its white matter, are not listed.
    """
    folders = [path for path in expand(files) if path.is_dir()]
    unused = sorted(set(find_images(folders)).difference(used)) if folders else []
    if not unused:
        return
    people = identify_files([*used, *unused], known)
    reasons = copies(people)
    taken, keys = set(map(_occasion, people[: len(used)])), set(map(person_key, known))
    names = tuple(who.name for who in people[: len(used)])
    for place, path in enumerate(unused, len(used)):
        who = people[place]
        if place in reasons and who.name.startswith(names):
            ledger.add(who, reasons[place], path)
        elif _occasion(who) not in taken and person_key(who.person) in keys:
            ledger.add(who, "not the kind of image that is used", path)


def _occasion(who: Identity) -> tuple[object, ...]:
    return person_key(who.person), visit_key(who.visit), who.day


def _volumes(paths: list[Path], known: Collection[str], volume_ids: VolumeIds) -> list[Item]:
    if isinstance(volume_ids, str | os.PathLike):
        volume_ids = [" ".join(cells) for cells in read_rows(volume_ids).values()]
    if len(paths) > 1:
        raise ValueError(f"--volume-ids describes one 4D file, but {len(paths)} were given.")
    (path,) = paths
    n_volumes = (*open_image(path).shape, 1)[3]
    if n_volumes != len(volume_ids):
        raise ValueError(
            f"{path} has {n_volumes} volumes, but {len(volume_ids)} ids are listed. "
            "List one id per volume, in the file's order, with no header."
        )
    return [
        Item(who, (path, volume), f"{path}, volume {volume + 1}")
        for volume, who in enumerate(identify_files(volume_ids, known))
    ]


def preprocessing_table(
    files: Files, known: Collection[str], ledger: Ledger
) -> pd.DataFrame | None:
    """Return the head sizes and statuses in a folder from `nimdtl preprocess`, if it is one."""
    folder = expand(files)[0]
    description, listing = folder / "dataset_description.json", folder / "participants.tsv"
    if not (description.is_file() and listing.is_file()):
        return None
    if not re.search(rb'"Name": *"nimdtl"', description.read_bytes()):
        return None
    table = read_table(listing)
    for row, who in identify_rows(table, *key_columns(table, None, None), ledger).items():
        if table.at[row, "status"] != "ok":
            listed = replace(who, person=identify_files([who.person], known)[0].person)
            ledger.add(listed, "preprocessing failed", table.at[row, "problem"])
    return table


def preprocessed_rows(table: pd.DataFrame, scans: list[Item | None]) -> list[Any]:
    """Return the row of each scan in the table of `nimdtl preprocess`, or None."""
    listed = identify_rows(table, *key_columns(table, None, None), Ledger())
    row_of = {(who.person, who.visit): row for row, who in listed.items()}
    owners = (scan and identify_files([scan.value[0].name])[0] for scan in scans)
    return [row_of.get((who.person, who.visit)) if who else None for who in owners]


def path_column(table: pd.DataFrame, files: Files) -> str | None:
    """Return the column of image paths that `files` names, if it names one."""
    names = [files] if isinstance(files, str | os.PathLike) else list(files)
    name = str(names[0]) if len(names) == 1 else ""
    column = None if set(name) & set("/\\*") else find_column(table, [name])
    has_paths = column and any(stem(cell) != Path(cell).name for cell in text_of(table, column))
    return column if has_paths else None


def scans_in_column(
    table: pd.DataFrame, column: str, modality: str, visits: list[Visit], ledger: Ledger
) -> None:
    """Give each visit the scan that its own row names."""
    cells = text_of(table, column)
    folder = Path(source_of(table)).parent
    owners: dict[Path, str] = {}
    for visit in visits:
        if not cells[visit.row]:
            continue
        written = Path(cells[visit.row].replace("\\", "/")).expanduser()
        path = next((path for path in (folder / written, written) if path.is_file()), None)
        if path is None:
            ledger.add(visit.who, f"{modality} file not found", folder / written)
        elif owners.setdefault(path.resolve(), visit.who.person) != visit.who.person:
            raise ValueError(
                f"{source_of(table)} gives {path} to both {owners[path.resolve()]} and "
                f"{visit.who.person}. Correct row {visit.row}."
            )
        else:
            visit.items[modality] = Item(visit.who, (path, None), str(path))
