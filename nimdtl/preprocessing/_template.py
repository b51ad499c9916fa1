"""The template: a head, its brain mask, its tissue priors and its zones."""

from enum import IntFlag
from functools import cache
from importlib.resources import files

import nibabel as nib
import numpy as np
from scipy import ndimage

from nimdtl.preprocessing._raster import Raster

SPACE = "MNI152NLin2009cSym"
_OUTPUT_MM = 1.5
_CROP_MM = 8
# The brain mask, and the 2 mm of fluid and meninges between it and the skull.
ICV_ML = 2041
# The intensities of CSF, grey matter and white matter.
LEVELS = (58.0, 175.0, 225.0)


class Zone(IntFlag):
    """Places where intensity alone misleads, as bits of ``zones.nii.gz``."""

    VENTRICLE = 1
    NEAR_VENTRICLE = 2
    NO_GREY = 4
    CAUDATE = 8
    NEAR_CAUDATE = 16
    PALE_NUCLEUS = 32
    BODY = 64
    FRINGE = 128

    def holds(self, zones: np.ndarray) -> np.ndarray:
        return zones & self.value > 0


@cache
def _shipped(name: str, folder: str = "template") -> Raster:
    image = nib.Nifti1Image.from_filename(str(files("nimdtl._atlas_data") / folder / name))
    return Raster(np.asarray(image.dataobj), image.affine)


@cache
def head(spacing: float, stripped: bool = False) -> Raster:
    whole = _shipped("head.nii.gz")
    if stripped:
        whole = whole.with_data(whole.data * _coarse_mask().data)
    return whole.resampled(spacing)


def centre() -> Raster:
    """The deep nuclei and the medial temporal lobes, at 1 mm."""
    return _shipped("centre.nii.gz")


def zones() -> Raster:
    return _shipped("zones.nii.gz")


def cerebra() -> Raster:
    return _shipped("cerebra_dseg.nii.gz", "cerebra")


def brain_mask() -> Raster:
    """The brain, with its ventricles and sulci."""
    return _shipped("brain_mask.nii.gz")


@cache
def _coarse_mask() -> Raster:
    return brain_mask().blurred_for(2, kept=1)


@cache
def output_grid() -> Raster:
    """The grid of normalised maps. It holds the brain mask."""
    return _coarse_mask().resampled(_OUTPUT_MM)


@cache
def _distance_to_brain() -> Raster:
    mask = _coarse_mask()
    distance = ndimage.distance_transform_edt(mask.data < 0.5, sampling=2)
    return mask.with_data(distance.astype(np.float32))


def near_brain(points: np.ndarray, margin: float = 0) -> np.ndarray:
    """Which points lie in the brain, or within `margin` millimetres of it."""
    return _distance_to_brain().at(points, extend=True) <= margin + 0.5


def around_brain(grid: Raster, margin: float = _CROP_MM) -> Raster:
    """Crop a grid to the brain, and `margin` millimetres more."""
    return grid.around(grid.points_in(near_brain(grid.points(), margin)))


def tissue_priors(points: np.ndarray) -> np.ndarray:
    """The shares of CSF, GM and WM at points in the brain, as the template's intensity has them."""
    values = head(2).at(points)
    return np.stack([np.interp(values, LEVELS, pure) for pure in np.eye(3)])
