"""From whatever names an atlas to an `Atlas`."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from nibabel.spatialimages import SpatialImage

from nimdtl._records import find_column, read_rows, read_table
from nimdtl._utils.files import file_stamp, starts_with
from nimdtl._utils.images import DAMAGE, open_image
from nimdtl.atlases._atlas import Atlas, pack

_ID_COLUMNS = ("index", "roi_value", "roi_id", "id", "label_id", "value", "number", "label")
_NAME_COLUMNS = ("name", "roi_name", "label_name", "region", "label")
# The id, red, green, blue, opacity, two switches, and the name in quotes.
_ITK_SNAP = re.compile(r'(?P<index>\d+)([\s,]+[\d.]+){6}[\s,]+"?(?P<name>.*?)"?[\s,]*')


def name_regions(ids: tuple[int, ...], lut: Any) -> tuple[str, ...]:
    """A distinct name for each id."""
    source = "The label table"
    if isinstance(lut, str | os.PathLike):
        source = f"{source} {lut}"
        lut = _read(Path(lut).expanduser(), ids)
    elif isinstance(lut, Mapping):
        lut = pd.DataFrame({"index": list(lut), "name": list(lut.values())})
    elif not isinstance(lut, pd.DataFrame):
        lut = _from_list(list(lut), ids)
    by_id = _names_by_id(lut, source)
    if unnamed := [number for number in ids if number not in by_id]:
        raise ValueError(
            f"{source} has no name for {len(unnamed)} of the image's ids, such as {unnamed[:5]}. "
            "Give the table that belongs to this image."
        )
    # A double underscore sets off the modality in feature names.
    names = [re.sub("__+", "_", by_id[number]) for number in ids]
    count = Counter(names)
    return tuple(
        name if count[name] == 1 else f"{name} ({number})"
        for name, number in zip(names, ids, strict=True)
    )


def _from_list(names: list[Any], ids: tuple[int, ...]) -> pd.DataFrame:
    if names and str(names[0]).lower() == "background":
        names = names[1:]
    if len(names) != len(ids):
        raise ValueError(
            f"{len(names)} names for an image with {len(ids)} ids are ambiguous. "
            "Give a table of ids and names, with the columns 'index' and 'name'."
        )
    return pd.DataFrame({"index": ids, "name": names})


def _names_by_id(table: pd.DataFrame, source: str) -> dict[int, str]:
    table = table.rename(columns=str)
    name_key = find_column(table, _NAME_COLUMNS)
    id_key = find_column(table.drop(columns=name_key or []), _ID_COLUMNS)
    if id_key is None or name_key is None:
        raise ValueError(
            f"{source} has the columns {list(table.columns)}. "
            "Name the column of ids 'index', and that of names 'name'."
        )
    by_id: dict[int, str] = {}
    cells = table[id_key]
    numbers = pd.to_numeric(cells, errors="coerce")
    for cell, number, name in zip(cells, numbers, table[name_key], strict=True):
        if pd.isna(name) or not (name := " ".join(str(name).split())):
            continue
        if pd.isna(number) or number % 1:
            raise ValueError(f"{source} gives {name!r} the id {cell!r}. Ids are whole numbers.")
        if by_id.setdefault(int(number), name) != name:
            raise ValueError(
                f"{source} names the id {cell} both {by_id[int(number)]!r} and {name!r}. Keep one."
            )
    return by_id


def _read(path: Path, ids: tuple[int, ...]) -> pd.DataFrame:
    lines = [cells for cells in read_rows(path).values() if cells[0][:1] != "#"]
    # A comma in a name may have split its line.
    labels = list(filter(None, (_ITK_SNAP.fullmatch(", ".join(cells)) for cells in lines)))
    if labels and len(labels) == len(lines):
        return pd.DataFrame([label.groupdict() for label in labels])
    rows = [words for words in (" ".join(c).partition("#")[0].split() for c in lines) if words]
    # A header would put a word where every other row has a number.
    if rows and any(all(row[place].isdecimal() for row in rows) for place in (0, -1)):
        return _without_header(rows, ids)
    return read_table(path)


def _without_header(rows: list[list[str]], ids: tuple[int, ...]) -> pd.DataFrame:
    """FreeSurfer's ``id name r g b a``, or AAL's ``id name code`` and ``tag name code``."""
    n_numbers = min(len(list(takewhile(str.isdecimal, row[:1:-1]))) for row in rows)
    names = [" ".join(row[1 : len(row) - n_numbers]) for row in rows]
    first, last = ([row[place] for row in rows] for place in (0, -1))
    if n_numbers == 1 and len(set(names)) < len(names):
        # The number is part of the name, as in "Crus 1".
        return pd.DataFrame({"index": first, "name": [" ".join(row[1:]) for row in rows]})
    # Some copies of AAL number their voxels by the code.
    by_code = n_numbers == 1 and not set(map(str, ids)) <= {cell.lstrip("0") for cell in first}
    return pd.DataFrame({"index": last if by_code else first, "name": names})


MAX_REGIONS = 10_000

_SCHAEFER_SIZES = {"schaefer": 400} | {f"schaefer-{n}": n for n in range(100, 1001, 100)}
ATLAS_NAMES = ("cerebra", "aal", "harvard-oxford", *_SCHAEFER_SIZES)

# Integers saved with a scale factor come back slightly off.
_ROUNDING = 1e-3


def load_atlas(atlas: Any = "cerebra", lut: Any = None) -> Atlas:
    """Load an atlas by name, or from a label image.

    Parameters
    ----------
    atlas : str, path, image, nilearn atlas or Atlas
        ``"cerebra"`` ships with nimdtl. nilearn downloads ``"aal"`` (116 regions),
        ``"harvard-oxford"`` (cortex and deep grey matter) and ``"schaefer"`` (400 parcels; or
        ``"schaefer-100"`` to ``"schaefer-1000"``) on first use.
    lut : path, DataFrame, dict or list, optional
        The regions' names: a table of ids and names, a dict by id, or a list in the order of the
        ids. By default the table beside the image (``X.tsv`` or ``X.nii.txt`` for ``X.nii.gz``),
        and failing that ``"Region <id>"``.

    Returns
    -------
    Atlas
        The regions, their names and their grid.

    Examples
    --------
    >>> from nimdtl.atlases import load_atlas
    >>> atlas = load_atlas("cerebra")
    >>> atlas
    <Atlas cerebra: 102 regions>
    >>> atlas.names[98]
    'Left Hippocampus'
    """
    if isinstance(atlas, str) and (name := atlas.lower().replace("_", "-")) in ATLAS_NAMES:
        atlas = _named(name)
    elif isinstance(atlas, Mapping) and "maps" in atlas:
        return load_atlas(atlas["maps"], atlas.get("lut") if lut is None else lut)
    elif isinstance(atlas, str | os.PathLike):
        path = Path(atlas).expanduser()
        if not path.is_file():
            raise ValueError(
                f"The atlas {str(atlas)!r} is neither a file nor one of: {', '.join(ATLAS_NAMES)}."
            )
        atlas, lut = _from_file(file_stamp(path)), label_table_beside(path) if lut is None else lut
    elif isinstance(atlas, SpatialImage):
        atlas = _from_image(atlas)
    elif not isinstance(atlas, Atlas):
        raise ValueError(
            f"An atlas is a name, a label image or a nilearn atlas; got {type(atlas).__name__}."
        )
    return atlas if lut is None else replace(atlas, regions=name_regions(atlas.ids, lut))


def label_table_beside(image: Path) -> Path | None:
    """The label table named after an image. A table of people, such as an output, is skipped."""
    plain = image.with_name(image.name.removesuffix(".gz"))
    candidates = plain.with_suffix(".tsv"), plain.with_name(f"{plain.name}.txt")
    tables = (table for table in candidates if table.is_file())
    return next((table for table in tables if not starts_with(table, "participant_id\t")), None)


@lru_cache(maxsize=8)
def _from_file(stamp: tuple[Any, ...]) -> Atlas:
    return _from_image(stamp[0])


def _from_image(source: Any) -> Atlas:
    try:
        return _index_regions(open_image(source))
    except (ValueError, *DAMAGE) as error:
        which = source if isinstance(source, str) else "image"
        raise ValueError(f"The atlas {which} cannot be used: {error}") from error


def _index_regions(image: SpatialImage) -> Atlas:
    if math.prod(image.shape[3:]) > 1:
        raise ValueError("it has several volumes. Give a label image, not probability maps.")
    shape = tuple(map(int, image.shape[:3]))
    voxels = np.asanyarray(image.dataobj).ravel("F")
    # Labels come in runs, which are far fewer than the voxels.
    starts = np.append(0, np.flatnonzero(voxels[1:] != voxels[:-1]) + 1)
    runs = voxels[starts].astype(float)
    codes, values = pd.factorize(np.where(np.isnan(runs), 0, runs))
    whole = np.rint(values)
    if (odd := values[~np.isclose(values, whole, 0, _ROUNDING) | (abs(values) >= 2**31)]).size:
        raise ValueError(
            f"it holds values such as {odd[0]:.4g}, so it was rescaled or interpolated. "
            "Use the original, or resample it with nearest-neighbour interpolation."
        )
    if (whole < 0).any():
        raise ValueError("it holds negative ids. Set the background to 0, and regions above it.")
    ids = np.unique(whole[whole > 0])
    if not 0 < ids.size <= MAX_REGIONS:
        raise ValueError(f"it has {ids.size:,} regions. Give one with 1 to {MAX_REGIONS:,}.")
    places = np.searchsorted(ids, whole, side="right").astype(np.uint16)
    positions = places[codes].repeat(np.diff(starts, append=voxels.size))
    numbers = tuple(map(int, ids))
    names = tuple(f"Region {number}" for number in numbers)
    return Atlas("custom", numbers, names, shape, np.array(image.affine, float), pack(positions))


@cache
def _named(name: str) -> Atlas:
    if name == "cerebra":
        return _cerebra()
    try:
        return replace(_fetch(name), name=name)
    except OSError as error:
        raise OSError(
            f"nilearn could not download the atlas {name!r}: {error}. Give the path of a copy, "
            "or use 'cerebra', which needs no download."
        ) from error


def _cerebra() -> Atlas:
    """Read the voxels from a copy that is packed already, which takes a tenth of the time."""
    folder = files("nimdtl._atlas_data") / "cerebra"
    image = open_image(str(folder / "cerebra_dseg.nii.gz"))
    lut = pd.read_csv(str(folder / "cerebra_dseg.tsv"), sep="\t")
    ids = tuple(sorted(lut["index"].tolist()))
    packed = np.frombuffer((folder / "cerebra_dseg.packed").read_bytes(), np.uint8)
    return Atlas("cerebra", ids, name_regions(ids, lut), image.shape, image.affine, packed)


def _fetch(name: str) -> Atlas:
    from nilearn import datasets

    if name == "aal":
        # nilearn's default is AAL3, which has other regions.
        return load_atlas(datasets.fetch_atlas_aal("SPM12", verbose=0))
    if name == "harvard-oxford":
        cortex, deep = (
            load_atlas(datasets.fetch_atlas_harvard_oxford(f"{part}-maxprob-thr25-1mm", verbose=0))
            for part in ("cortl", "sub")
        )
        return _with_deep_grey_matter(cortex, deep)
    return load_atlas(datasets.fetch_atlas_schaefer_2018(_SCHAEFER_SIZES[name], verbose=0))


def _with_deep_grey_matter(cortex: Atlas, deep: Atlas) -> Atlas:
    """Harvard-Oxford's two halves as one: the cortical half alone has no hippocampus."""
    kept = deep.lut[~deep.lut["name"].str.contains("Cerebral|Ventricle")]
    offset = cortex.ids[-1]
    labels, deep_labels = (np.asarray(part.labels_img.dataobj) for part in (cortex, deep))
    merged = np.where(np.isin(deep_labels, kept["index"]), deep_labels + offset, labels)
    lut = pd.concat([cortex.lut, kept.assign(index=kept["index"] + offset)])
    return load_atlas(Nifti1Image(merged, cortex.affine), lut)
