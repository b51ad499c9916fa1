"""Registration: of a T1 scan to the template, and of PET to the T1 scan.

Each step runs on the coarsest grid that serves it, and only the centre of the brain gets 1 mm.
greedy, which registers, and SimpleITK see only small grids along the world's axes, so they never
judge a user's header. Their LPS coordinates stay in this file.
"""

import io
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._raster import Raster, move, translation

_FADE_VOXELS = 4
_INVERSION_STEPS = 10
# Whole steps would overshoot wherever the deformation doubles a length.
_INVERSION_DAMPING = 0.6

_RAS_TO_LPS = np.array([-1, -1, 1], np.float32)

_CRANIUM_HEIGHT_MM = 110
_SMALLEST_BRAIN_ML, _LARGEST_BRAIN_ML = 600, 2300
_THICKEST_SCALP_MM = 10
# Sizes, nods of the head, and shifts up in mm.
_POSES = ((0.84, 0.94), np.radians(range(-45, 46, 15)), (-8, 0, 8, 16))
# Heads have signal in a quarter or more of the shell where the scalp lies, and brains in none.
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
_TO_CENTRE = "-n 10 -s 2vox 0.5vox"

_TO_TISSUES = [f"-dof 6 -m NCC 2x2x2 -jitter 0 -n {n}" for n in ("30x20x0", "30x0", "30x0")]
_TO_T1 = "-dof 6 -m NMI -n 25"
_LARGEST_REFINEMENT_MM = 6


@dataclass(frozen=True)
class Deformation:
    """Displacements of shape (*grid, 3), towards the scan and back."""

    forward: Raster
    backward: Raster

    @classmethod
    def of(cls, field: Raster) -> "Deformation":
        """Fade a field out at its grid's edge, so that it tears nothing, and invert it."""
        steps = [np.arange(size, dtype=np.float32) for size in field.data.shape[:3]]
        ramps = [np.minimum(np.minimum(step, step[::-1]) / _FADE_VOXELS, 1) for step in steps]
        forward = field.with_data(field.data * np.einsum("i,j,k", *ramps)[..., None])
        targets = forward.points()
        points = targets.copy()
        for _ in range(_INVERSION_STEPS):
            miss = forward.at(points)
            miss += points
            miss -= targets
            points -= _INVERSION_DAMPING * miss
        return cls(forward, field.with_data(np.moveaxis(points - targets, 0, 3).copy()))


@dataclass(frozen=True)
class Warp:
    """`matrix` takes the template to the scan; each deformation refines all that precedes it."""

    matrix: np.ndarray
    deformations: tuple[Deformation, ...] = ()

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        for step in reversed(self.deformations):
            points = points + step.forward.at(points)
        return move(self.matrix, points)

    def to_template(self, points: np.ndarray) -> np.ndarray:
        points = move(np.linalg.inv(self.matrix), points)
        for step in self.deformations:
            points = points + step.backward.at(points)
        return points


def jacobian(grid: Raster, mapped: np.ndarray) -> np.ndarray:
    """The volume that each voxel of `grid` is mapped to, over its own.

    `mapped` holds whole positions, not displacements, so the affine part is included.
    """
    (a, b, c), (d, e, f), (g, h, i) = np.gradient(mapped, axis=(1, 2, 3))
    spanned = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    return spanned / np.float32(np.linalg.det(grid.affine))


def modulate(fraction: Raster, grid: Raster, mapped: np.ndarray, scale: np.ndarray) -> Raster:
    """Carry a tissue onto `grid`, keeping its volume. `scale` is the Jacobian of `mapped`."""
    # Interpolation does the rest of the smoothing.
    return grid.with_data(fraction.blurred_for(grid.spacing.min() / 1.5).at(mapped) * scale)


def _image(raster: Raster) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(raster.data.T.astype(np.float32))
    image.SetSpacing(raster.spacing.tolist())
    image.SetOrigin((raster.affine[:3, 3] * _RAS_TO_LPS).tolist())
    image.SetDirection(np.diag(_RAS_TO_LPS).ravel().tolist())
    return image


def _register(fixed: Raster, moving: Raster, options: str, mask: np.ndarray, seed: int) -> Any:
    from picsl_greedy import GreedyFloat3D

    images = {
        "fixed": _image(fixed),
        "moving": _image(moving),
        "mask": _image(fixed.with_data(mask)),
    }
    greedy, log = GreedyFloat3D(), io.StringIO()
    # greedy takes a seed of zero to mean the clock.
    command = f"-i fixed moving -gm mask -o found {options} -threads 1 -V 0 -seed {seed + 1}"
    try:
        greedy.execute(command, out=log, err=log, found=None, **images)
    except RuntimeError as error:
        raise ValueError(
            f"it could not be registered ({error}). Check that it shows a whole brain."
        ) from error
    return greedy["found"]


def register_linearly(
    fixed: Raster, moving: Raster, options: str, *, mask: np.ndarray, seed: int
) -> np.ndarray:
    """The matrix from points of `fixed` to those of `moving`. `mask` picks voxels of `fixed`."""
    return np.array(_register(fixed, moving, f"-a -ia-identity {options}", mask, seed))


def register_deformably(
    fixed: Raster, moving: Raster, options: str, *, mask: np.ndarray, seed: int
) -> Raster:
    """Displacements from `fixed` to `moving`, of shape (*fixed's grid, 3)."""
    import SimpleITK as sitk

    field = sitk.GetArrayFromImage(_register(fixed, moving, f"{options} -wp 0", mask, seed))
    return fixed.with_data((field * _RAS_TO_LPS).transpose(2, 1, 0, 3).copy())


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
    size = np.rint(_THICKEST_SCALP_MM / scan.spacing).astype(int)
    return scan.with_data(ndimage.grey_opening(lean, size=size)).resampled(4)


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
    """The matrix from the template to a scan, and whether the scan lacks its skull."""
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
    grid = scan.blurred_for(2, kept=0.8)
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


def best_mix(tissues: np.ndarray, uptake: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The mix of blurred tissues that is most like the uptake, whichever the tracer prefers."""
    design = np.stack([*tissues, np.ones_like(uptake)], axis=-1)
    return design @ np.linalg.lstsq(design[inside], uptake[inside])[0]


def align_pet(small: Raster, brain: Raster, tissues: np.ndarray, seed: int) -> np.ndarray:
    """The matrix from the T1 scan to PET: by the brain's outline, and then by its tissues."""
    view, points = small.in_view(), brain.points()
    matrix = translation(cranium_centre(small) - cranium_centre(brain))
    for step, options in enumerate(_TO_TISSUES):
        moved = move(matrix, points)
        uptake = small.at(moved)
        # Blanks beyond the field of view would pull the scan over them.
        seen = ndimage.binary_erosion(view.at(moved) > 0.5, iterations=2, border_value=1)
        inside = seen & (brain.data > 0.5)
        if not inside.any():
            break
        expected = best_mix(tissues, uptake, inside) if step else tissues.sum(axis=0)
        fixed, moving = map(brain.with_data, (expected, uptake))
        matrix = matrix @ register_linearly(
            fixed, moving, options, mask=inside if step else seen, seed=seed
        )
    return matrix


def refine_pet(
    small: Raster, t1: Raster, brain: Raster, matrix: np.ndarray, seed: int
) -> np.ndarray:
    """Mutual information is more exact, but from a poor start it leads greedy out of the head."""
    moving = t1.with_data(small.at(move(matrix, t1.points())))
    mask = ndimage.binary_dilation(brain.data > 0.5, iterations=2)
    step = register_linearly(t1, moving, _TO_T1, mask=mask, seed=seed)
    points = t1.points_in(mask)
    is_near = np.linalg.norm(move(step, points) - points, axis=0).mean() < _LARGEST_REFINEMENT_MM
    return matrix @ step if is_near else matrix
