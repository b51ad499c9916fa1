"""From the scans that a caller gives to volumes of voxels."""

import glob
import math
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import deflate
import numpy as np
import pandas as pd
from nibabel.analyze import AnalyzeImage
from nibabel.arrayproxy import ArrayProxy
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray

from nimdtl._solvers.regions import DTYPES
from nimdtl._utils.images import as_damage, open_image, voxel_size
from nimdtl.maskers._making import PREPROCESS_MARK


@dataclass(frozen=True)
class Grid:
    """Where voxels lie. Equal grids share their cached weights."""

    shape: tuple[int, ...]
    coefficients: tuple[float, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: NDArray[np.float64]) -> "Grid":
        return cls(shape, tuple(affine.ravel().tolist()))

    @property
    def affine(self) -> NDArray[np.float64]:
        return np.reshape(self.coefficients, (4, 4))

    @property
    def millilitres(self) -> float:
        return math.prod(self.shape) * voxel_size(self.affine) / 1000


@dataclass(frozen=True)
class Volume:
    """Fortran-ordered voxels, whose values are ``stored * slope + intercept``."""

    stored: NDArray[Any]
    grid: Grid
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def of(
        cls, stored: NDArray[Any], affine: NDArray[np.float64], slope: float = 1, inter: float = 0
    ) -> "Volume":
        if stored.dtype.kind not in "biuf":
            raise ValueError(f"its voxels are of the type {stored.dtype}. Give real numbers.")
        if not stored.flags.f_contiguous:
            stored, affine = stored.T, affine[:, [2, 1, 0, 3]]
        native = stored.dtype.newbyteorder("=")
        stored = np.require(stored, native if native in DTYPES else float, ["F", "A"])
        return cls(stored, Grid.of(stored.shape, affine), float(slope), float(inter))

    @property
    def stored_zero(self) -> float:
        """The stored value that stands for 0."""
        zero = -self.intercept / self.slope
        return zero if self.stored.dtype.kind == "f" else round(zero)

    def values(self, index: Any) -> NDArray[np.float64]:
        """The values of some voxels, with 0 where one is not finite."""
        scaled = self.stored[index].astype(float) * self.slope + self.intercept
        return np.where(np.isfinite(scaled), scaled, 0)

    def cropped(self, box: list[slice]) -> "Volume":
        stored = np.asfortranarray(self.stored[tuple(box)])
        affine = self.grid.affine
        affine[:, 3] = affine @ [*(part.start for part in box), 1]
        return replace(self, stored=stored, grid=Grid.of(stored.shape, affine))


def is_absent(scan: Any) -> bool:
    """Whether a table's cell stands for no scan."""
    return scan == "" if isinstance(scan, str) else pd.isna(scan) is True


def is_pattern(scans: Any) -> bool:
    """Whether this is a glob, and not the name of a file."""
    if not isinstance(scans, str | os.PathLike):
        return False
    return glob.escape(os.fspath(scans)) != os.fspath(scans) and not Path(scans).exists()


def is_one_scan(scans: Any) -> bool:
    return isinstance(scans, str | os.PathLike | SpatialImage) and not is_pattern(scans)


def list_scans(scans: Any) -> list[Any]:
    """The scans, in order. Paths become absolute, since workers may run in another folder."""
    if is_pattern(scans):
        pattern = str(Path(scans).expanduser())
        scans = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (absolute patterns)
        if not scans:
            raise FileNotFoundError(f"No file matches {pattern!r}. Check the folder and the name.")
    elif is_one_scan(scans):
        scans = [scans]
    elif isinstance(scans, pd.DataFrame | np.ndarray) and scans.ndim > 1:
        if scans.shape[1:] != (1,):
            raise ValueError(
                f"Expected one column of scans; got the shape {scans.shape}. "
                "Give paths or images, and use MultimodalMasker for several columns."
            )
        scans = np.asarray(scans)[:, 0]
    listed = [
        str(Path(scan).expanduser().absolute())
        if isinstance(scan, str | os.PathLike) and not is_absent(scan)
        else scan
        for scan in scans
    ]
    if not listed:
        raise ValueError("There are no scans. Give at least one.")
    return listed


def scan_columns(X: Any, modalities: list[str]) -> pd.DataFrame:
    """The column of scans of each modality, from a table or a dict."""
    table = pd.DataFrame(X) if isinstance(X, Mapping) else X
    columns = list(table.columns) if isinstance(table, pd.DataFrame) else []
    if any(columns.count(modality) != 1 for modality in modalities):
        raise ValueError(
            f"Expected a DataFrame with one column of scans for each of {modalities}; "
            f"got {columns or type(X).__name__}."
        )
    return table[modalities]


def describe(scan: Any, place: int) -> str:
    """What to call a scan in messages."""
    if isinstance(scan, SpatialImage):
        scan = scan.get_filename()
    return scan if isinstance(scan, str) and scan else f"scan {place}"


_TRUNCATED = "the file is shorter than its header says"
_MAX_GZIP_RATIO = 1032
_GZIP_WINDOW = 31
_HEADER_BYTES = 352
# Most scans are smaller, and are read in one call. Each call hands the GIL to another thread.
_READ_AHEAD = 2**23
# How the header of a single-file NIfTI-1 image without extensions ends.
_PLAIN_NIFTI = b"n+1" + bytes(5)
# What differs from scan to scan in a study's headers: scaling, display range and description.
_PER_SCAN_FIELDS = slice(112, 120), slice(124, 132), slice(140, 252)
_DESCRIPTION = slice(148, 228)


@dataclass(frozen=True)
class Scan:
    """An image, and the file that holds its voxels if they can be read from it directly.

    With such a file, `scaling` is its slope and intercept, and `image` gives only the header.
    `compressed` is all of a gzip file, if it was read along with the header. `mark` is the
    header's description, if `nimdtl preprocess` wrote it.
    """

    image: SpatialImage
    voxel_file: str | None = None
    scaling: tuple[float, float] = (1, 0)
    compressed: bytes = field(default=b"", repr=False)
    mark: str = ""

    @classmethod
    def open(cls, source: str | SpatialImage) -> "Scan":
        if isinstance(source, str) and source.endswith((".nii", ".nii.gz")):
            gzipped = source.endswith(".gz")
            with Path(source).open("rb", buffering=0) as file:
                header = start = file.read(_READ_AHEAD if gzipped else _HEADER_BYTES)
            if gzipped:
                inflater = zlib.decompressobj(_GZIP_WINDOW)
                header = inflater.decompress(start[: 2 * _HEADER_BYTES], _HEADER_BYTES)
            if len(header) == _HEADER_BYTES and header.endswith(_PLAIN_NIFTI):
                image, scaling = _read_header(header)
                is_whole = gzipped and len(start) < _READ_AHEAD
                return cls(
                    image, source, scaling, start if is_whole else b"", _mark(header[_DESCRIPTION])
                )
        image = open_image(source)
        proxy: Any = image.dataobj
        # Subclasses of the proxy scale their voxels in ways of their own.
        direct = type(proxy) is ArrayProxy and isinstance(proxy.file_like, str | os.PathLike)
        fields: Any = image.header
        mark = _mark(fields["descrip"].item()) if isinstance(image, AnalyzeImage) else ""
        if not direct:
            return cls(image, mark=mark)
        return cls(image, os.fspath(proxy.file_like), (proxy.slope, proxy.inter), mark=mark)

    @property
    def n_volumes(self) -> int:
        return math.prod(map(int, self.image.shape[3:]))

    @property
    def has_orientation(self) -> bool:
        header = self.image.header
        if isinstance(header, Nifti1Header):
            return bool(header["sform_code"] or header["qform_code"])
        if isinstance(self.image, AnalyzeImage) and self.voxel_file:
            # Analyze keeps its orientation, if at all, in SPM's .mat file.
            matrix = self.image.file_map.get("mat")
            return bool(matrix and matrix.filename in self.files)
        return True

    @property
    def files(self) -> list[str]:
        """All files that the image is read from."""
        names = {self.voxel_file, *(holder.filename for holder in self.image.file_map.values())}
        return sorted(name for name in names if name and Path(name).exists())

    def volumes(self) -> Iterator[Volume]:
        """Each 3D volume. The image is left as it was."""
        proxy: Any = self.image.dataobj
        affine = self.image.affine
        if self.voxel_file is None:
            for index in np.ndindex(*proxy.shape[3:]):
                with as_damage():
                    stored = np.asarray(proxy[(..., *index)])
                yield Volume.of(stored, affine)
            return
        shape = tuple(map(int, proxy.shape[:3]))
        size = math.prod(shape) * proxy.dtype.itemsize
        path, offset = Path(self.voxel_file), int(proxy.offset)
        for block in _blocks(path, offset, size, self.n_volumes, self.compressed):
            stored = np.frombuffer(block, proxy.dtype).reshape(shape, order=proxy.order)
            yield Volume.of(stored, affine, *self.scaling)


def _mark(description: bytes) -> str:
    text = description.partition(b"\0")[0].decode("latin-1")
    return text if text.startswith(PREPROCESS_MARK) else ""


def _read_header(header: bytes) -> tuple[SpatialImage, tuple[float, float]]:
    """An image shared by all headers that differ only in `_PER_SCAN_FIELDS`, and the scaling."""
    shared = bytearray(header)
    for own in _PER_SCAN_FIELDS:
        shared[own] = bytes(own.stop - own.start)
    image: Any = _parse_header(bytes(shared))
    fields = Nifti1Header(header[: Nifti1Header.sizeof_hdr], image.header.endianness, check=False)
    slope, intercept = fields.get_slope_inter()
    return image, (1, 0) if slope is None else (slope, intercept)


@lru_cache(maxsize=8)
def _parse_header(header: bytes) -> SpatialImage:
    """A study's scans often share a header, and parsing it takes as long as the sums."""
    return open_image(Nifti1Image.from_bytes(header))


def _blocks(
    path: Path, offset: int, size: int, count: int, compressed: bytes
) -> Iterator[bytes | memoryview]:
    """`count` runs of `size` bytes, from `offset` into the file as it is when decompressed."""
    end = offset + size * count
    suffix, on_disk = path.suffix.lower(), len(compressed) or path.stat().st_size
    plain, gzipped = suffix not in ImageOpener.compress_ext_map, suffix in (".gz", ".mgz")
    if (plain and end > on_disk) or (gzipped and end > on_disk * _MAX_GZIP_RATIO):
        raise EOFError(_TRUNCATED)
    if count == 1 and plain:
        with path.open("rb", buffering=0) as file:
            content = mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ)
        yield memoryview(content)[offset:]
        return
    if count == 1 and gzipped and on_disk < 2 * end:
        compressed = compressed or path.read_bytes()
        # libdeflate stops after one gzip member. A file ends with the length of its last member,
        # so a file of several members fails one of these tests, and is streamed.
        if int.from_bytes(compressed[-4:], "little") == end:
            inflated = deflate.gzip_decompress(compressed)
            if len(inflated) == end:
                yield memoryview(inflated)[offset:]
                return
    with ImageOpener(str(path)) as stream:
        stream.seek(offset)
        for _ in range(count):
            if len(block := stream.read(size)) < size:
                raise EOFError(_TRUNCATED)
            yield block
        # The checksum is tested only at the end of the stream.
        while stream.read(1 << 16):
            pass
