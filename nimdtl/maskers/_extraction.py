"""Measuring each scan, or reading its features from the cache, and collecting the results."""

import hashlib
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

import nimdtl
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.files import atomic_path, file_stamp
from nimdtl._utils.images import DAMAGE
from nimdtl._utils.types import Floats
from nimdtl.exceptions import NimdtlWarning
from nimdtl.maskers._making import Making, one_making
from nimdtl.maskers._reading import Scan, describe, is_absent


class VolumeResult(NamedTuple):
    """One volume's result. `message` is the error if it has no values, or else a warning.

    `appearance` is from `measure_appearance`, and `mark` is the scan's.
    """

    values: ArrayLike | None = None
    coverage: ArrayLike | None = None
    message: str | None = None
    appearance: ArrayLike | None = None
    mark: str = ""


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


Rows = list[VolumeResult]


@dataclass(frozen=True)
class Extraction:
    """The result of a masker's `extract`: values, coverage and failures.

    Parameters
    ----------
    values : DataFrame of shape (scans, regions)
        NaN for a region with too little coverage, and throughout for a scan that failed.
    coverage : DataFrame of shape (scans, regions)
        The fraction of each region that the scan covers, from 0 to 1.
    scans : list of str
        Each row's name: its file, if it has one.
    places : list of int
        Each row's position in the input. The volumes of a 4D file share one.
    failures : dict
        For the position of each row that failed, the file, the cause and the remedy.
    appearance : ndarray of shape (scans, 4)
        The displacement from the template in x, y and z, and the smoothness as a FWHM, all
        in mm. NaN if they cannot be estimated. It is empty for a `MultimodalMasker`.
    making : record
        How the scans were processed, according to their names, sidecars and headers.

    Examples
    --------
    >>> from nilearn.datasets import load_mni152_gm_template
    >>> from nimdtl.maskers import GMMasker
    >>> found = GMMasker().fit().extract([load_mni152_gm_template(resolution=2), "lost.nii"])
    >>> found.values.shape, list(found.failures)
    ((2, 102), [1])
    """

    values: pd.DataFrame
    coverage: pd.DataFrame
    scans: list[str]
    places: list[int]
    failures: dict[int, str]
    appearance: Floats = field(default_factory=lambda: np.empty((0, 4)))
    making: Making = field(default_factory=Making)


class ScanError(ValueError):
    """Some scans could not be measured.

    Parameters
    ----------
    extraction : Extraction
        The failures, and the results of all other scans. It is kept as an attribute.

    Examples
    --------
    >>> from nimdtl.maskers import GMMasker, ScanError
    >>> try:
    ...     GMMasker().fit_transform(["lost.nii"])
    ... except ScanError as error:
    ...     print(list(error.extraction.failures))
    [0]
    """

    def __init__(self, extraction: Extraction) -> None:
        super().__init__(extraction)
        self.extraction = extraction

    def __str__(self) -> str:
        failures = self.extraction.failures
        heading = f"{len(failures):,} of {len(self.extraction.scans):,} scans cannot be used:"
        return "\n".join([heading, *failures.values()])


def collect(scans: list[Any], results: list[Rows], names: list[str], may_lack: bool) -> Extraction:
    """Make tables of the scans' results. With `may_lack`, an absent scan is no failure."""
    n_rows = sum(map(len, results))
    values, coverage = np.full((n_rows, len(names)), np.nan), np.zeros((n_rows, len(names)))
    appearance = np.full((n_rows, 4), np.nan)
    marks: dict[str, str] = {}
    labels: list[str] = []
    failures: dict[int, str] = {}
    warned: dict[str, list[str]] = {}
    for place, (scan, rows) in enumerate(zip(scans, results, strict=True)):
        for volume, row in enumerate(rows):
            position = len(labels)
            labels.append(describe(scan, place) + (f", volume {volume}" if len(rows) > 1 else ""))
            if row.values is not None:
                values[position], coverage[position] = row.values, row.coverage
                marks.setdefault(row.mark, labels[-1])
                if row.appearance is not None:
                    appearance[position] = row.appearance
                if row.message:
                    warned.setdefault(row.message, []).append(labels[-1])
            elif not (may_lack and is_absent(scan)):
                failures[position] = f"{labels[-1]}: {row.message}"
    for message, which in warned.items():
        warnings.warn(f"{some_of(which, 1)}: it {message}", NimdtlWarning, stacklevel=2)
    values, coverage = (pd.DataFrame(one, columns=names, copy=False) for one in (values, coverage))
    places = [place for place, rows in enumerate(results) for _ in rows]
    making = one_making((label, Making(mark=mark)) for mark, label in marks.items())
    return Extraction(values, coverage, labels, places, failures, appearance, making)


def measure_scan(
    scan: Any, measure: Callable[[Scan], Rows], only_3d: bool, cache: Path | None
) -> Rows:
    """A row for each volume, or one that says why not."""
    try:
        if is_absent(scan):
            raise ValueError("it is missing. Leave its row out.")
        if not isinstance(scan, str | SpatialImage):
            raise ValueError(f"it is of the type {type(scan).__name__}. Give a path or an image.")
        opened, entry = Scan.open(scan), None
        if only_3d and opened.n_volumes > 1:
            raise ValueError(
                f"it has {opened.n_volumes} volumes. Align and average one person's frames "
                "(`nimdtl preprocess`), or split a file of people (`nilearn.image.iter_img`)."
            )
        # An image object may have been changed since it was read from its file.
        if cache and isinstance(scan, str):
            stamps = ascii([file_stamp(file) for file in opened.files])
            entry = cache / f"{hashlib.sha256(stamps.encode()).hexdigest()[:32]}.json"
            # A missing or damaged entry is measured again.
            with suppress(FileNotFoundError, ValueError):
                return [VolumeResult(*row) for row in json.loads(entry.read_bytes())]
        rows = measure(opened)
    except FileNotFoundError:
        return [VolumeResult(message="there is no such file. Check the path.")]
    except DAMAGE as error:
        return [VolumeResult(message=f"it cannot be read ({error}). Copy or convert it again.")]
    except ValueError as error:
        return [VolumeResult(message=str(error))]
    # Outside the `try`, so that a full disk is not reported as a damaged scan.
    if entry:
        with atomic_path(entry) as draft:
            draft.write_bytes(json.dumps(rows, default=np.ndarray.tolist).encode())
    return rows
