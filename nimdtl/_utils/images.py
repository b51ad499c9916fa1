"""Opening and writing images."""

import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import deflate
import nibabel
import numpy as np
from isal.igzip import IGzipFile
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from nimdtl._utils.files import atomic_path

MAX_VOXELS = 512**3
_VOXEL_MM = 0.02, 200
# By NIfTI's codes for the metre and the micron.
_MM_PER_UNIT = {1: 1e3, 3: 1e-3}
IMAGE_SUFFIXES = (".nii", ".hdr", ".img", ".mgz", ".mgh", ".mnc")
# As a pattern, with the compression that nibabel takes off.
IMAGE_ENDING = rf"(?i:(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?:\.gz|\.bz2)?)$"

# What nibabel and the decompressors raise on a damaged file.
DAMAGE = (
    ImageFileError,
    HeaderDataError,
    MGHError,
    WrapStructError,
    deflate.DeflateError,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
)


def is_image_name(name: str) -> bool:
    """Whether a file's name ends as an image's does."""
    return re.search(IMAGE_ENDING, name) is not None


def voxel_size(affine: Any) -> float:
    """A voxel's volume in mm³."""
    # Written out, because this runs for every scan and `numpy.linalg.det` takes ten times as long.
    (a, b, c), (d, e, f), (g, h, i) = affine[:3, :3].tolist()
    return abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


def check_grid(shape: tuple[int, ...], affine: Any) -> None:
    """Refuse a grid that no brain image has."""
    if len(shape) < 3 or min(shape) < 1 or math.prod(shape[4:]) > 1:
        raise ValueError(f"its shape is {shape}. Give a 3D or 4D image.")
    if math.prod(shape[:3]) > MAX_VOXELS:
        raise ValueError(
            f"its header claims {shape[:3]} voxels, past the limit of 512 × 512 × 512. "
            "Replace the file if it is damaged; otherwise resample it."
        )
    if affine is None or not np.isfinite(affine).all() or voxel_size(affine) == 0:
        raise ValueError("its affine is missing or singular. Export it again with its orientation.")


@contextmanager
def as_damage() -> Iterator[None]:
    """Turn whatever one of nibabel's readers raises into one of `DAMAGE`."""
    try:
        yield
    except (*DAMAGE, ValueError, MemoryError):
        raise
    except ImportError as error:
        raise ImageFileError(f"its format needs a package that is missing: {error}") from error
    except Exception as error:
        # nibabel does not check every format's header before it uses it.
        raise HeaderDataError("its header is damaged") from error


def open_image(source: Any) -> SpatialImage:
    """An image from a path or an image, with its header checked and its voxels unread."""
    with as_damage():
        image = source if isinstance(source, SpatialImage) else nibabel.load(source)
    if not isinstance(image, SpatialImage):
        raise ValueError("it is not a volume. Give a NIfTI, Analyze or MGH image.")
    check_grid(tuple(map(int, image.shape)), image.affine)
    return _in_millimetres(image)


def _in_millimetres(image: Any) -> SpatialImage:
    """Convert a header in metres or microns, unless its numbers are plainly in mm all the same."""
    is_nifti = isinstance(image.header, nibabel.Nifti1Header)
    factor = _MM_PER_UNIT.get(int(image.header["xyzt_units"]) % 8, 1) if is_nifti else 1
    side = voxel_size(image.affine) ** (1 / 3)
    if abs(math.log(side * factor)) < abs(math.log(side)):
        side, affine = side * factor, np.diag([factor, factor, factor, 1]) @ image.affine
        is_oriented = image.header["sform_code"] or image.header["qform_code"]
        image = type(image)(image.dataobj, affine, image.header, file_map=image.file_map)
        image.header.set_xyzt_units("mm")
        if not is_oriented:
            image.header["sform_code"] = 0
    if not _VOXEL_MM[0] <= side <= _VOXEL_MM[1]:
        raise ValueError(
            f"its voxels are {side:.3g} mm wide. Correct the unit of length in its header."
        )
    return image


def write_compressed(image: nibabel.Nifti1Image, path: Path) -> None:
    """Write a ``.nii.gz`` file. ISA-L takes an eighth of libdeflate's time on a painted atlas."""
    # Without a name and a time in it, the same image gives the same file.
    with (
        atomic_path(path) as draft,
        draft.open("wb") as file,
        IGzipFile("", "wb", fileobj=file, mtime=0) as stream,
    ):
        image.to_stream(stream)
