"""A scan's position and smoothness, and how far its regions lie from other scans'."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from nimdtl._utils.types import Floats, Mask
from nimdtl.maskers._checks import tissue_masks
from nimdtl.maskers._reading import Grid, Volume

_LINES = 64
_STEP_MM = 2
_REACH_MM = 12
_NEAR_MM, _FAR_MM = 4, 12
_COARSEST_MM = 6
_MIN_CORRELATION = 0.15


class _Lines(NamedTuple):
    """Lines along one axis of a grid, laid end to end."""

    voxels: Any
    step: Floats
    # For each tissue, the template's detail along the lines, padded for the largest displacement.
    templates: Any


def measure_appearance(volume: Volume) -> Floats | None:
    """The displacement from the template in x, y and z, and the smoothness as a FWHM, all in mm.

    Both use local contrast across the whole brain, so the amount of tissue has little effect.
    There are none for an image that does not look like grey matter, white matter or FDG-PET.
    """
    axes = _lines(volume.grid)
    if not axes:
        return None
    voxels = volume.stored.ravel("F")
    matches, near, far = [], 0.0, 0.0
    for lines in axes:
        values = voxels.take(lines.voxels).astype(np.float32, copy=False)
        values[~np.isfinite(values)] = 0
        values -= values.sum() / values.size
        power = float(values @ values)
        if not 0 < power < np.inf:
            return None
        match = np.array([np.correlate(template, values)[::-1] for template in lines.templates])
        matches.append(match * math.copysign(power**-0.5, volume.slope))
        spacing = float(lines.step @ lines.step) ** 0.5
        near += _variogram(values, _NEAR_MM / spacing) / power
        far += _variogram(values, _FAR_MM / spacing) / power
    peaks = np.add.reduce([match.max(axis=1) for match in matches]) / 3
    tissue = peaks.argmax()
    if peaks[tissue] < _MIN_CORRELATION:
        return None
    shift = sum(_peak(m[tissue]) * lines.step for m, lines in zip(matches, axes, strict=True))
    return np.append(shift, np.interp(-near / far, *_fwhm_by_ratio()))


def _variogram(values: Any, lag: float) -> float:
    """The sum of squared differences between values `lag` steps apart, as a power law in `lag`."""

    def at(steps: int) -> float:
        differences = values[steps:] - values[:-steps]
        return float(differences @ differences)

    low = max(int(lag + 1e-3), 1)
    share = math.log(lag / low, 1 + 1 / low)
    return at(low) if abs(share) < 1e-2 else at(low) ** (1 - share) * at(low + 1) ** share


@cache
def _fwhm_by_ratio() -> tuple[Floats, Floats]:
    """The negated ratio of the variogram, near to far, in white noise smoothed by each FWHM."""
    fwhm = np.geomspace(2, 60, 200)
    near, far = (-np.expm1(-2 * np.log(2) * (lag / fwhm) ** 2) for lag in (_NEAR_MM, _FAR_MM))
    return -near / far, fwhm


def _peak(match: Floats) -> float:
    """Where a curve is highest, in steps from its middle, by a parabola through its top."""
    top = int(match.argmax())
    if top in (0, len(match) - 1):
        return top - len(match) // 2
    before, at, after = match[top - 1 : top + 2].tolist()
    return top - len(match) // 2 + (after - before) / (2 * (2 * at - before - after))


@lru_cache(maxsize=8)
def _lines(grid: Grid) -> list[_Lines]:
    masks, affine = tissue_masks()
    spacing = voxel_sizes(grid.affine)
    to_scan = np.linalg.solve(grid.affine, affine)
    points = apply_affine(to_scan, np.argwhere(masks[0])).round().astype(int)
    points = points[np.random.default_rng(0).permutation(len(points))]
    points = points[((points >= 0) & (points < grid.shape)).all(axis=1)][:_LINES]
    if len(points) < _LINES or spacing.max() > _COARSEST_MM:
        return []
    axes = []
    for axis in range(3):
        stride = max(round(_STEP_MM / spacing[axis]), 1)
        along = np.arange(0, grid.shape[axis], stride)
        voxels = np.repeat(points[:, None], len(along), axis=1)
        voxels[..., axis] = along
        places = np.moveaxis(apply_affine(np.linalg.inv(to_scan), voxels), -1, 0)
        profiles = np.array([ndimage.map_coordinates(m, places, np.float32, 1) for m in masks])
        mm = stride * spacing[axis]
        fine, broad = (ndimage.gaussian_filter1d(profiles, sigma / mm) for sigma in (2, 10))
        detail = (fine - broad).reshape(len(masks), -1)
        detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-12
        reach = round(_REACH_MM / mm)
        templates = np.pad(detail, [(0, 0), (reach, reach)])
        index = np.ravel_multi_index(tuple(voxels.reshape(-1, 3).T), grid.shape, order="F")
        axes.append(_Lines(index, stride * grid.affine[:3, axis], templates))
    return axes


MIN_SCANS_FOR_OUTLIERS = 8
FULL_COVERAGE = 0.95
_OUTLYING_DISTANCE = 2.5
_MAD_TO_SD = 1.4826


class Outliers(NamedTuple):
    """Each scan's root-mean-square robust z-score, and the limit beyond which it is outlying.

    `farthest` is the place of its most unusual region, and `z` that region's z-score.
    """

    distance: Floats
    limit: float
    farthest: np.ndarray
    z: Floats

    @property
    def outlying(self) -> Mask:
        return self.distance > self.limit


def find_outliers(values: Floats) -> Outliers:
    """Compare each row with the median and the median absolute deviation of each column."""
    table = pd.DataFrame(values)
    centred = table - table.median()
    spread = _MAD_TO_SD * centred.abs().median()
    scores = centred / spread.where(spread > 0)
    distance = (scores**2).mean(axis=1) ** 0.5
    z = scores.fillna(0).to_numpy()
    farthest = np.abs(z).argmax(axis=1)
    limit = _OUTLYING_DISTANCE * max(1, distance.median())
    return Outliers(distance.to_numpy(), limit, farthest, z[np.arange(len(z)), farthest])
