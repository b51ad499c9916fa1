"""From a PET scan's frames to one image in the template's space."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from nimdtl._utils.sidecars import read_sidecar
from nimdtl.maskers import tracer_of
from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._frames import NEEDS_WINDOW, Timing, Window, frame_timing
from nimdtl.preprocessing._greedy import register_linearly
from nimdtl.preprocessing._picture import Picture
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._reading import read_volumes
from nimdtl.preprocessing._registration import correlation, cranium_centre
from nimdtl.preprocessing._scores import Scorecard
from nimdtl.preprocessing._t1 import Anatomy
from nimdtl.preprocessing._task import Options

_COARSEST_MM = 8
_BETWEEN_FRAMES = "-dof 6 -m NCC 3x3x3 -n 30 -jitter 0"
_TO_TISSUES = [f"-dof 6 -m NCC 2x2x2 -jitter 0 -n {n}" for n in ("30x20x0", "30x0", "30x0")]
_TO_T1 = "-dof 6 -m NMI -n 25"
_LARGEST_REFINEMENT_MM = 6
# Late frames of one scan differ less than this in activity.
_MOST_STATIC_RATIO = 1.6
_RESOLUTION_FWHM_MM = 8


def _frame_matrices(frames: list[Raster], seed: int) -> tuple[list[np.ndarray], float]:
    """The matrix from the middle frame to each frame, and the largest displacement."""
    middle = frames[len(frames) // 2].smoothed(_RESOLUTION_FWHM_MM)
    head = middle.data > np.percentile(middle.data, 99) / 5
    # Near the ends of the view, a frame that has moved is cut off where the others are not.
    head &= ndimage.binary_erosion(frames[len(frames) // 2].in_view().data, iterations=2)
    points = middle.points_in(head)
    middle, head = middle.cropped(box := middle.box_around(points)), head[box]
    matrices = [
        np.eye(4)
        if place == len(frames) // 2
        else register_linearly(
            middle, frame.smoothed(_RESOLUTION_FWHM_MM), _BETWEEN_FRAMES, mask=head, seed=seed
        )
        for place, frame in enumerate(frames)
    ]
    shifts = [np.linalg.norm(move(matrix, points) - points, axis=0).mean() for matrix in matrices]
    return matrices, float(max(shifts))


def _chosen_frames(path: Path, timing: Timing) -> Iterator[Raster]:
    """The frames that count, corrected for decay."""
    for place, (frame, _) in enumerate(read_volumes(path, _COARSEST_MM)):
        if timing.seconds[place]:
            if frame.data.max() <= 0:
                raise ValueError(f"its frame {place + 1} is empty. {NEEDS_WINDOW}")
            yield frame.with_data(frame.data * float(timing.decay[place]))


def average_frames(path: Path, window: Window | None, seed: int) -> tuple[Raster, float]:
    """The aligned frames' mean, by duration, and the largest displacement of a frame."""
    first, count = next(read_volumes(path, _COARSEST_MM))
    timing = frame_timing(read_sidecar(path), count, window)
    durations = timing.seconds[timing.seconds > 0]
    if len(durations) == 1:
        return next(_chosen_frames(path, timing)), 0.0
    small = [frame.resampled(4) for frame in _chosen_frames(path, timing)]
    activity = [frame.data.sum(dtype=float) for frame in small]
    if window is None and max(activity) > _MOST_STATIC_RATIO * min(activity):
        raise ValueError(
            "its activity changes from frame to frame, as in a dynamic scan or one that is not "
            f"corrected for decay. {NEEDS_WINDOW}"
        )
    matrices, motion = _frame_matrices(small, seed)
    points = first.points()
    total, time = np.zeros((2, *first.data.shape), np.float32)
    frames = _chosen_frames(path, timing)
    for frame, matrix, duration in zip(frames, matrices, durations.tolist(), strict=True):
        moved = move(matrix, points)
        total += duration * frame.at(moved)
        time += duration * frame.in_view().at(moved)
    seen = time > durations.min() / 2
    return first.with_data(np.divide(total, time, out=np.zeros_like(total), where=seen)), motion


def _sample(pet: Raster, points: np.ndarray, fwhm: float) -> np.ndarray:
    """Values smoothed within the field of view only, and NaN beyond it."""
    view = pet.in_view()
    values, weights = (part.smoothed(fwhm).at(points) for part in (pet, view))
    return np.divide(values, weights, out=np.full_like(values, np.nan), where=view.at(points) > 0.5)


def _best_mix(tissues: np.ndarray, uptake: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The mix of blurred tissues that is most like the uptake, whichever the tracer prefers."""
    design = np.stack([*tissues, np.ones_like(uptake)], axis=-1)
    return design @ np.linalg.lstsq(design[inside], uptake[inside])[0]


def _align(small: Raster, brain: Raster, tissues: np.ndarray, seed: int) -> np.ndarray:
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
        expected = _best_mix(tissues, uptake, inside) if step else tissues.sum(axis=0)
        fixed, moving = map(brain.with_data, (expected, uptake))
        matrix = matrix @ register_linearly(
            fixed, moving, options, mask=inside if step else seen, seed=seed
        )
    return matrix


def _refine(small: Raster, t1: Raster, brain: Raster, matrix: np.ndarray, seed: int) -> np.ndarray:
    """Mutual information is more exact, but from a poor start it leads greedy out of the head."""
    moving = t1.with_data(small.at(move(matrix, t1.points())))
    mask = ndimage.binary_dilation(brain.data > 0.5, iterations=2)
    step = register_linearly(t1, moving, _TO_T1, mask=mask, seed=seed)
    points = t1.points_in(mask)
    is_near = np.linalg.norm(move(step, points) - points, axis=0).mean() < _LARGEST_REFINEMENT_MM
    return matrix @ step if is_near else matrix


def tracer_entity(*files: Path) -> str:
    """Another tracer keeps its name, so that it is never read as FDG."""
    tracer = next((name for name in map(tracer_of, files) if name not in (None, "fdg")), None)
    return f"trc-{tracer}_" if tracer else ""


def process_pet(
    path: Path, anatomy: Anatomy, scores: Scorecard, picture: Picture, options: Options
) -> Raster:
    """Average, register and warp a scan. Raises ValueError if a score is past its limits."""
    seed = options.random_state
    pet, motion = average_frames(path, options.pet_window, seed)
    scores.enter("pet_motion_mm", motion)
    brain = anatomy.brain.resampled(3)
    blurred = (anatomy.tissues[name].blurred_for(_RESOLUTION_FWHM_MM) for name in ("GM", "WM"))
    tissues = np.stack([tissue.at(brain.points()) for tissue in blurred])
    small = pet.resampled(3)
    matrix = _align(small, brain, tissues, seed)
    matrix = _refine(small, anatomy.corrected.resampled(3), brain, matrix, seed)
    pet = pet.moved(np.linalg.inv(matrix))
    title = "PET on the T1 scan. Red: brain mask. Blue: white matter."
    picture.add(
        title, pet, anatomy.warp.matrix, anatomy.brain, anatomy.tissues["WM"].blurred_for(3)
    )

    uptake = _sample(pet, brain.points(), _RESOLUTION_FWHM_MM / 2)
    seen = np.isfinite(uptake) & (brain.data > 0.5)
    scores.enter("pet_coverage", seen.sum() / (brain.data > 0.5).sum())
    scores.enter("pet_r", correlation(_best_mix(tissues, uptake, seen)[seen], uptake[seen]))
    grid = template.output_grid()
    return grid.with_data(_sample(pet, anatomy.warp.to_scan(grid.points()), options.pet_fwhm))
