"""Finding a modality's files, and choosing one kind among them."""

import errno
import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from nimdtl._records import person_key
from nimdtl._utils.files import PathLike, is_result_map
from nimdtl._utils.images import IMAGE_SUFFIXES, is_image_name
from nimdtl._utils.modalities import MODALITIES, TRACERS
from nimdtl.maskers import (
    NATIVE,
    UNSMOOTHED,
    WITHOUT_HEAD_SIZE,
    Making,
    check_makings,
    makings_of,
    tracer_in_name,
)

Files = PathLike | Iterable[PathLike]

_HEADER = re.compile(r"\.hdr(?=(\.gz|\.bz2)?$)", re.I)
_BESIDE_PET = re.compile(r"_(mask|dseg|probseg|T1w|ct|xfm|petref)\.", re.I)
_KNOWN = (None, *MODALITIES)
_VARIANT = re.compile(r"_(?:res|desc)-[a-zA-Z0-9]+")


def expand(files: Files) -> list[Path]:
    """List the paths that a path, a glob or several of them stand for."""
    if not isinstance(files, str | os.PathLike):
        return list(dict.fromkeys(path for entry in files for path in expand(entry)))
    path = Path(files).expanduser()
    if path.exists():
        return [path]
    if not set("*?[") & set(str(path)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
    if not matches:
        raise FileNotFoundError(f"No file matches {str(files)!r}, looking from {Path.cwd()}.")
    return [Path(match) for match in matches]


def find_images(files: Files) -> list[Path]:
    """List the images in folders (at any depth), globs and paths.

    Parameters
    ----------
    files : path, glob, or a list of them
        Where to look.

    Returns
    -------
    list of Path
        Each image once; of an Analyze pair, the header.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl.datasets import make_cohort, write_scans
    >>> folder = tempfile.mkdtemp()
    >>> _ = write_scans(make_cohort(2), folder)
    >>> len(find_images(folder))
    8
    """
    found = [image for path in expand(files) for image in below(path)]
    images = dict.fromkeys(p for p in found if is_image_name(p.name) and not is_result_map(p))
    if not images:
        named = files if isinstance(files, str | os.PathLike) else " ".join(map(str, files))
        raise ValueError(f"{named!s:.200} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    # Analyze stores one image as two files.
    second_halves = {_HEADER.sub(".img", str(p)).lower() for p in images if _HEADER.search(p.name)}
    return [p for p in images if str(p).lower() not in second_halves]


def below(path: Path, pattern: str = "*") -> list[Path]:
    """List what a folder holds, at any depth; or else the file itself."""
    if not path.is_dir():
        return [path]
    # Unlike Path.rglob, this follows linked folders and skips hidden files.
    found = glob.glob(f"{glob.escape(str(path))}/**/{pattern}", recursive=True)  # noqa: PTH207
    return sorted(map(Path, found))


def choose_scans(
    files: Files, modality: str, known: Collection[str]
) -> tuple[list[Path], list[Path], list[str]]:
    """List a modality's scans, a folder's other images that may be such scans, and a note.

    A folder gives its most suitable kind.
    """
    paths = expand(files)
    folders = [path for path in paths if path.is_dir()]
    named = [path for path in paths if not path.is_dir()]
    if not folders:
        return find_images(named or files), [], []
    images = find_images(folders)
    # Choosing by the skull, or between two amyloid tracers, would choose people.
    makings = (replace(m, modality=m.kind, skull=None) for m in _makings(images, modality, known))
    kinds = dict(zip(images, makings, strict=True))
    if modality in TRACERS:
        # Where the folder has other modalities, someone who lacks this one has lost nothing.
        images = [path for path in images if kinds[path].modality in (None, modality)]
        images = [path for path in images if not _BESIDE_PET.search(path.name)]
        if not images:
            raise ValueError(
                f"By names and sidecars, {folders[0]} holds no {modality} scans. Give another "
                "folder. For a tracer that nimdtl lacks, name the files trc-amyloid or trc-tau."
            )
    ranks = {p: _suitability(p, kinds[p]) for p in images if kinds[p].modality == modality}
    best = max(ranks.values(), default=None)
    # Take the most common of the most suitable kinds, and those that do not conflict with it.
    common = Making()
    for kind, _ in Counter(kinds[path] for path in ranks if ranks[path] == best).most_common():
        common = common if common.conflict(kind) else common | kind
    chosen = [path for path in ranks if ranks[path] == best and not common.conflict(kinds[path])]
    chosen = _one_variant(chosen) or [p for p in images if kinds[p].modality is None] or images
    passed_over = Counter(
        _other_kind(path, kinds[path], common)
        for path in sorted(kinds.keys() - set(chosen))
        # A tracer that is not known may have been meant as this modality.
        if path in ranks or (modality in TRACERS and kinds[path].modality not in _KNOWN)
    )
    others = "; ".join(f"{count} that are {kind}" for kind, count in passed_over.items())
    note = f"The {modality} scans that were chosen are {common}. Passed over: {others}."
    chosen += find_images(named) if named else []
    return chosen, sorted(set(images) - set(chosen)), [note] if others else []


def _other_kind(path: Path, kind: Making, chosen: Making) -> str:
    """Describe how a file differs from those that were chosen."""
    if words := kind.conflict(chosen):
        return words[0]
    return "".join(_VARIANT.findall(path.name)).strip("_") or "less suitable by their names"


def _one_variant(paths: list[Path]) -> list[Path]:
    """Of files whose names differ only in resolution or description, take the commonest sort."""
    sorts = {path: tuple(_VARIANT.findall(path.name)) for path in paths}
    counts = Counter(sorts.values())
    kept: dict[Path, Path] = {}
    for path in sorted(paths, key=lambda path: (-counts[sorts[path]], sorts[path])):
        kept.setdefault(path.with_name(_VARIANT.sub("", path.name)), path)
    return sorted(kept.values(), key={path: k for k, path in enumerate(paths)}.__getitem__)


def _suitability(path: Path, kind: Making) -> tuple[bool, ...]:
    is_pet = kind.modality in TRACERS
    return (
        kind.space != NATIVE,
        # A scan whose name states no tracer may be of another tracer.
        is_pet and tracer_in_name(path.name) is not None,
        kind.scaled is True,
        kind.scaled is not None,
        # A PET file's name need not state its space, but one that does is preferred.
        is_pet and bool(re.search(r"^(s\d*)?w|_space-", path.name)),
        kind.smoothing in (None, UNSMOOTHED),
        kind.modulation != WITHOUT_HEAD_SIZE,
        not is_merged(path),
        # Clinica writes masked, corrected and cropped copies, and maps from two registrations.
        *(variant not in path.name for variant in ("_pvc-", "_mask-", "_desc-Crop")),
        "dartel" in path.parts,
        kind.space is None or kind.space.startswith(("MNI", "Ixi")),
    )


def is_merged(path: Path) -> bool:
    """Tell whether this is FSL-VBM's 4D file of everyone's maps."""
    return bool(re.match(r"GM(_mod)?_merg", path.name))


def making_of(
    scans: Sequence[Path | None], modality: str, known: Collection[str], sites: Sequence[Any]
) -> Making:
    """Tell how the rows' scans were processed. Unusable scans and mixtures are refused."""
    paths = list(filter(None, scans))
    makings = _makings(paths, modality, known)
    return check_makings(paths, makings, modality, list(compress(sites, scans)))


def refuse_shared(scans: pd.DataFrame) -> None:
    """A PET scan that states no tracer passes as any kind, so two modalities may have found it."""
    paths = (path for kind in scans.filter(TRACERS) for path in scans[kind].dropna().unique())
    for path, count in Counter(paths).items():
        if count > 1:
            raise ValueError(f"{path} was taken for two kinds of PET. Give each a glob of its own.")


def _makings(paths: list[Path], modality: str, known: Collection[str]) -> list[Making]:
    keys = {person_key(person) for person in known}
    is_id = (lambda start: person_key(start) in keys) if keys else None
    return makings_of(paths, modality, is_id)
