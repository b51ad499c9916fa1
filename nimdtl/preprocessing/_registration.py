"""Registering a T1 scan to the template.

Each step runs on the coarsest grid that serves it, and only the centre of the brain gets 1 mm.
The inverse of the deformation gives the brain mask.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._greedy import _image, register_deformably, register_linearly
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._warp import Deformation, Warp

_CRANIUM_HEIGHT_MM = 110
_SMALLEST_BRAIN_ML, _LARGEST_BRAIN_ML = 600, 2300
# Sizes, nods of the head, and shifts up in mm.
_POSES = ((0.84, 0.94), np.radians(range(-45, 46, 15)), (-8, 0, 8, 16))
# Heads have signal in a third or more of the shell where the scalp lies, and brains in none.
_LEAST_SCALP = 0.15

# Between the template's CSF and its grey matter.
_FLOOR = 110
_BRAIN_MARGIN_MM = 3
_LOCAL_CORRELATION = "-m NCC 2x2x2"
_LINEAR = f"{_LOCAL_CORRELATION} -n 30 -jitter 0"
# Iterations (before an x, at half the resolution), the largest step in voxels, and the smoothing
# of each step and of their sum.
_TO_HEAD = "-n 15x10 -e 0.5 -s 2vox 0.7vox"
_TO_BRAIN = {4: "-n 15x20 -e 0.7 -s 2vox 0.5vox", 2: "-n 12 -s 1.7vox 0.5vox"}
_TO_CENTRE = "-n 15 -s 2vox 0.5vox"


def cranium_centre(scan: Raster) -> np.ndarray:
    """The centre of the top of what is bright. Unlike the centre of mass, it ignores the neck."""
    points = scan.points_in(scan.data > scan.data[scan.data >= scan.data.mean()].mean() / 2)
    top = np.percentile(points[2], 99.8)
    return points[:, points[2] > top - _CRANIUM_HEIGHT_MM].mean(axis=1, dtype=float)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r, or zero if either is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def template_fit(scan: Raster, warp: Warp, fixed: Raster, margin: float = 0) -> float:
    """The correlation between a warped scan and the template, in and around the brain."""
    inside = template.near_brain(fixed.points(), margin)
    warped = scan.blurred_for(fixed.spacing[0]).at(warp.to_scan(fixed.points_in(inside)))
    return correlation(warped, fixed.data[inside])


def _rough_brain(scan: Raster) -> Raster:
    """Erase the scalp, which would otherwise pass for the edge of a large brain."""
    middle = move(translation(cranium_centre(scan)), np.mgrid[-48:49:4, -48:49:4, -40:41:4])
    white = np.percentile(scan.at(middle), 75)
    # Fat is brighter than any brain, and the rest of the scalp is thin.
    lean = np.interp(scan.data, white * np.array([0.2, 0.7, 1.4, 1.8]), [0, 1, 1, 0])
    return scan.with_data(ndimage.grey_opening(lean, size=5)).resampled(4)


def _best_pose(brain: Raster, turn: float) -> np.ndarray:
    """Search a grid of poses, since a descent finds only the nearest fit."""
    fixed, blurred = template.head(12, stripped=True), brain.blurred_for(12)
    near = template.near_brain(fixed.points(), 16)
    points, expected = fixed.points_in(near), fixed.data[near]
    centre, to_origin = cranium_centre(brain), translation(-cranium_centre(fixed))
    poses = (
        from_matvec(size * euler2mat(z=turn, x=nod), centre + np.array([0, 0, up])) @ to_origin
        for size, nod, up in product(*_POSES)
    )
    return max(poses, key=lambda pose: correlation(blurred.at(move(pose, points)), expected))


def _refine(matrix: np.ndarray, scan: Raster, fixed: Raster, degrees: int, seed: int) -> np.ndarray:
    spacing = fixed.spacing[0]
    fixed = template.around_brain(fixed, 3 * spacing)
    moving = fixed.with_data(scan.blurred_for(spacing).at(move(matrix, fixed.points())))
    options, mask = f"-dof {degrees} {_LINEAR}", template.near_brain(fixed.points(), 2 * spacing)
    return matrix @ register_linearly(fixed, moving, options, mask=mask, seed=seed)


def align(scan: Raster, seed: int) -> tuple[np.ndarray, bool]:
    """The matrix from the template to a scan of 2 mm, and whether the scan lacks its skull."""
    bright = scan.data[scan.data >= scan.data.mean()].mean()
    signal = scan.with_data(scan.data > max(bright, 0) / 5)
    if signal.total_ml() < _SMALLEST_BRAIN_ML:
        raise ValueError(
            f"it has signal in {signal.total_ml():,.0f} mL, too little for a brain. "
            "Give the whole scan."
        )
    brain, coarse = _rough_brain(scan), template.head(8, stripped=True)
    # Back to front, a brain still fits well enough to pass the limits, so both ways are tried.
    found = [_refine(_best_pose(brain, turn), brain, coarse, 7, seed) for turn in (0, np.pi)]
    fine = template.head(4, stripped=True)
    matrix = max(found, key=lambda one: template_fit(scan, Warp(one), fine))
    points = template.head(4).points()
    scalp = points[:, template.near_brain(points, 20) & ~template.near_brain(points, 10)]
    has_scalp = signal.at(move(matrix, scalp)).mean() > _LEAST_SCALP
    stripped = not has_scalp and signal.total_ml() < _LARGEST_BRAIN_ML
    return _refine(matrix, scan, template.head(4, stripped), 12, seed), stripped


def _deformed(warp: Warp, fixed: Raster, moving: np.ndarray, steps: str, seed: int) -> Warp:
    options, mask = f"{_LOCAL_CORRELATION} {steps}", template.near_brain(fixed.points(), 6)
    field = register_deformably(fixed, fixed.with_data(moving), options, mask=mask, seed=seed)
    return replace(warp, deformations=(*warp.deformations, Deformation.of(field)))


def _strip_skull(scan: Raster, matrix: np.ndarray, seed: int) -> Raster:
    """Keep what a deformation of the whole head takes into the template's brain."""
    head, warp = template.around_brain(template.head(4)), Warp(matrix)
    warp = _deformed(warp, head, _like_template(scan, warp, head), _TO_HEAD, seed)
    grid = scan.resampled(2)
    brain = template.near_brain(warp.to_template(grid.points()), _BRAIN_MARGIN_MM)
    return scan.with_data(scan.data * grid.with_data(brain).at(scan.points()))


def deform(scan: Raster, matrix: np.ndarray, seed: int, *, stripped: bool, fast: bool) -> Warp:
    """Add deformations, from coarse to fine.

    The fit of the head serves only to remove the skull. The brain then starts afresh, so that
    scans with and without a skull take the same steps and give the same volumes.
    """
    brain = scan if stripped else _strip_skull(scan, matrix, seed)
    warp = Warp(_refine(matrix, brain, template.head(4, stripped=True), 12, seed))
    for spacing, steps in _TO_BRAIN.items():
        fixed = template.around_brain(template.head(spacing, stripped=True), 2 * spacing)
        moving = _floored(_like_template(brain, warp, fixed))
        warp = _deformed(warp, fixed.with_data(_floored(fixed.data)), moving, steps, seed)
    if fast:
        return warp
    centre = template.centre()
    return _deformed(warp, centre, _like_template(scan, warp, centre), _TO_CENTRE, seed)


def _grey_and_white(scan: Raster, warp: Warp) -> tuple[float, float]:
    """Rough intensities of the two tissues."""
    grid = template.head(4)
    points = grid.points_in(template.near_brain(grid.points()))
    values, (_, grey, white) = scan.at(warp.to_scan(points)), template.tissue_priors(points)
    bright = np.percentile(values[white > 0.8], 65)
    return float(np.clip(np.median(values[grey > 0.8]), bright / 2, 0.85 * bright)), float(bright)


def _like_template(scan: Raster, warp: Warp, grid: Raster) -> np.ndarray:
    """The warped scan in the template's contrast, or its darker cortex would be left outside.

    Fat and vessels are dimmed, but not to a flat ceiling, which would stall greedy's descent.
    """
    values = scan.blurred_for(grid.spacing[0]).at(warp.to_scan(grid.points()))
    (grey, white), (_, to_grey, to_white) = _grey_and_white(scan, warp), template.LEVELS
    own, wanted = [0, grey, 1.05 * white, 6 * white], [0, to_grey, 1.05 * to_white, 1.5 * to_white]
    return np.interp(values, own, wanted).astype(np.float32)


def _floored(values: np.ndarray) -> np.ndarray:
    """Make CSF look nearly like the blank that skull stripping leaves."""
    return np.maximum(values, 0.85 * _FLOOR + 0.15 * values)


def remove_bias(scan: Raster, matrix: np.ndarray) -> Raster:
    """Divide by N4's field, which is estimated in the tissue within the template's brain mask."""
    import SimpleITK as sitk

    grid = template.around_brain(template.head(6))
    small = grid.with_data(scan.blurred_for(3).at(move(matrix, grid.points())))
    brain = template.near_brain(grid.points())
    tissue = brain & (small.data > small.data[brain].mean() / 2)
    n4, image = sitk.N4BiasFieldCorrectionImageFilter(), _image(small)
    n4.SetMaximumNumberOfIterations([15, 15, 15])
    n4.Execute(image, sitk.Cast(_image(small.with_data(tissue & (small.data > 0))), sitk.sitkUInt8))
    gain = np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)).T)
    field = small.with_data(gain / np.median(gain[tissue])).moved(matrix)
    return scan.with_data(scan.data / field.at(scan.points(), extend=True))
