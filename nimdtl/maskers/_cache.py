"""Scans' features on disk, under names that change with anything that could change them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import nimdtl
from nimdtl._utils.files import atomic_path
from nimdtl._utils.images import file_stamp
from nimdtl.maskers._plan import VolumeResult


def cache_folder(memory: Any, settings: tuple[Any, ...]) -> Path | None:
    """The folder for all that was measured with these settings. It has one small file per scan.

    `joblib.Memory` makes a folder and two files for each, which takes as long as measuring it.
    """
    location = getattr(memory, "location", memory)
    if location is None:
        return None
    name = f"nimdtl-{joblib.hash((nimdtl.__version__, *settings))}"
    # Where `joblib.Memory.clear` finds it.
    folder = Path(location).expanduser().absolute() / "joblib" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_entry(folder: Path, files: list[str]) -> Path:
    """Where the features of an image in these files are, or are to go."""
    stamps = ascii([file_stamp(file) for file in files])
    return folder / f"{hashlib.sha256(stamps.encode()).hexdigest()[:32]}.json"


def load_rows(entry: Path) -> list[VolumeResult] | None:
    """The stored rows, or None if there are none or their file is damaged."""
    try:
        return [VolumeResult(*row) for row in json.loads(entry.read_bytes())]
    except (FileNotFoundError, ValueError):
        return None


def save_rows(entry: Path, rows: list[VolumeResult]) -> None:
    with atomic_path(entry) as draft:
        draft.write_bytes(json.dumps(rows, default=np.ndarray.tolist).encode())
