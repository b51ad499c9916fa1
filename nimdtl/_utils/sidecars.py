"""The JSON files that describe a scan, by BIDS's inheritance principle."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nimdtl._utils.files import PathLike
from nimdtl._utils.images import IMAGE_ENDING

_DESCRIPTION = "dataset_description.json"
_INSIDE_DATASET = re.compile(r"(sub|ses)-[a-zA-Z0-9+]+|anat|pet")

Lister = Callable[[Path], dict[str, list[str]]]


def list_sidecars(folder: Path) -> dict[str, list[str]]:
    """The names of a folder's JSON files, without their ending, by the subject that they name."""
    found: dict[str, list[str]] = {}
    for file in folder.glob("[!.]*.json"):
        subject = re.search(r"sub-[^_]+", file.stem)
        if subject or all("-" in entity for entity in file.stem.split("_")[:-1]):
            found.setdefault(subject[0] if subject else "", []).append(file.stem)
    return found


def sidecar_files(scan: PathLike, lister: Lister = list_sidecars) -> list[Path]:
    """The sidecars that apply to a scan, from the most general to its own.

    One applies if it lies beside or above the scan, has its suffix, and has no entity that the
    scan lacks. For many scans, give a cached `lister`.
    """
    path = Path(scan).absolute()
    name = re.sub(IMAGE_ENDING, "", path.name)
    # SPM puts letters before the name of the file that it worked on.
    *entities, suffix = re.sub(r"^[a-z\d]+(?=sub-)", "", name).split("_")
    subjects = ["", *(entity for entity in entities if entity.startswith("sub-"))]
    found = []
    for folder in reversed(list(_levels(path.parent))):
        listed = lister(folder)
        candidates = [one.split("_") for subject in subjects for one in listed.get(subject, ())]
        found += [
            folder / f"{'_'.join(parts)}.json"
            for parts in sorted(candidates, key=lambda parts: (len(parts), parts))
            if parts[-1] == suffix and set(parts[:-1]) <= set(entities)
        ]
    own = path.with_name(f"{name}.json")
    return found + ([own] if own not in found and own.is_file() else [])


def read_sidecar(scan: PathLike, lister: Lister = list_sidecars) -> dict[str, Any]:
    """The fields of a scan's sidecars. The nearer file wins."""
    files = sidecar_files(scan, lister)
    return {key: value for file in files for key, value in _read(file).items()}


def read_description(folder: Path) -> dict[str, Any]:
    """The description of the dataset that a folder lies in, if there is one."""
    *_, root = _levels(folder.absolute())
    return _read(root / _DESCRIPTION) if (root / _DESCRIPTION).is_file() else {}


def _levels(start: Path) -> Iterator[Path]:
    """The folders from a scan's own up to the root of its dataset."""
    for folder in (start, *start.parents):
        yield folder
        if not _INSIDE_DATASET.fullmatch(folder.name) or (folder / _DESCRIPTION).is_file():
            return


def _read(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes().decode("utf-8-sig", "replace"))
    except (ValueError, OSError) as error:
        raise ValueError(f"{file} cannot be read as JSON ({error}). Correct it.") from error
    if not isinstance(fields, dict):
        raise ValueError(f"{file} holds no named fields, as a sidecar must. Correct it.")
    return fields


def record_beside(table: Path | str) -> Path:
    """Return where the record of how a table was made lies: ``gm.tsv.json`` for ``gm.tsv``."""
    return Path(f"{table}.json").expanduser()
