"""A PET scan's frames: which count, by the times in its BIDS sidecar, and their aligned mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from nimdtl._utils.sidecars import read_sidecar
from nimdtl.preprocessing._dicom import read_volumes
from nimdtl.preprocessing._raster import Raster, move
from nimdtl.preprocessing._registration import register_linearly

Window = tuple[float, float]

NEEDS_WINDOW = "Give the minutes after injection to average in `pet_window` (--pet-window)."
# Until then a frame shows blood flow more than uptake.
_EARLY_MINUTES = 10
_LONGEST_STATIC_MINUTES = 60
_LEAST_COVER = 0.9
_ROUNDING_SECONDS = 2
# By mass number, which every spelling has: F18, [18F], 18Fluorine.
_HALF_LIFE_MINUTES = {"18": 109.77, "11": 20.36, "15": 2.04, "13": 9.97, "68": 67.7}

_COARSEST_MM = 8
_BETWEEN_FRAMES = "-dof 6 -m NCC 3x3x3 -n 30 -jitter 0"
# Late frames of one scan differ less than this in activity.
_MOST_STATIC_RATIO = 1.6
_SMOOTHING_FWHM_MM = 8


@dataclass(frozen=True)
class Timing:
    """For each frame, the `seconds` that count, and the factor that undoes its `decay`."""

    seconds: np.ndarray
    decay: np.ndarray


def _numbers(sidecar: dict[str, Any], field: str, count: int) -> np.ndarray | None:
    if sidecar.get(field, "n/a") == "n/a":
        return None
    remedy = f"its sidecar's {field} must be " + (
        "one number." if count == 1 else f"a number for each of {count} frames."
    )
    try:
        numbers = np.array(sidecar[field], float, ndmin=1)
    except (ValueError, TypeError) as error:
        raise ValueError(remedy) from error
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise ValueError(remedy)
    return numbers


def _decay(
    sidecar: dict[str, Any], starts: np.ndarray | None, durations: np.ndarray | None
) -> np.ndarray:
    """One over the mean share of the isotope that is left during each frame."""
    mass = re.sub(r"\D", "", str(sidecar.get("TracerRadionuclide")))
    half_life = _numbers(sidecar, "RadionuclideHalfLife", 1) or 60 * _HALF_LIFE_MINUTES.get(mass, 0)
    if half_life <= 0 or starts is None or durations is None:
        raise ValueError(
            "its frames are not corrected for decay. Correct them, or give the sidecar "
            "FrameTimesStart, FrameDuration and the RadionuclideHalfLife in seconds."
        )
    rate = np.log(2) / half_life
    return np.exp(rate * starts) * rate * durations / -np.expm1(-rate * durations)


def _within(window: Window, starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """The seconds that each frame shares with the window."""
    first, last = 60 * np.array(window)
    shared = np.maximum(np.minimum(starts + durations, last) - np.maximum(starts, first), 0)
    if (
        shared.sum() < _LEAST_COVER * (last - first)
        or durations[shared > 0].max() > 2 * shared.sum()
    ):
        raise ValueError(
            f"its {len(starts)} frames, from {starts[0] / 60:.0f} to "
            f"{(starts + durations)[-1] / 60:.0f} minutes after injection, do not fit the window "
            f"of {window[0]:g} to {window[1]:g}. Change `pet_window` (--pet-window)."
        )
    return shared


def frame_timing(sidecar: dict[str, Any], count: int, window: Window | None) -> Timing:
    """Without a `window` all frames count, unless they are those of a whole dynamic scan."""
    if count == 1 and window is None:
        return Timing(np.ones(1), np.ones(1))
    starts, durations = (_numbers(sidecar, f, count) for f in ("FrameTimesStart", "FrameDuration"))
    injection = _numbers(sidecar, "InjectionStart", 1)
    if durations is not None and durations.min() <= 0:
        raise ValueError(f"its sidecar's FrameDuration must be above 0 for each of {count} frames.")
    gaps = 0 if starts is None or durations is None else np.diff(starts) - durations[:-1]
    if np.any(gaps < -_ROUNDING_SECONDS):
        raise ValueError("by its sidecar, frames overlap. FrameDuration must hold their lengths.")
    # BIDS's field, and DICOM's, which is all that an older dcm2niix writes.
    corrected = sidecar.get("ImageDecayCorrected", sidecar.get("DecayCorrection") != "NONE")
    decay = (
        _decay(sidecar, starts, durations) if str(corrected).lower() == "false" else np.ones(count)
    )
    starts = None if starts is None or injection is None else starts - injection
    if window is not None:
        if starts is None or durations is None:
            raise ValueError(
                "`pet_window` (--pet-window) needs a BIDS sidecar with FrameTimesStart, "
                "FrameDuration and InjectionStart, or DICOM files with the time of injection."
            )
        return Timing(_within(window, starts, durations), decay)
    seconds = np.ones(count) if durations is None else durations
    if starts is not None and starts[0] < 60 * _EARLY_MINUTES:
        raise ValueError(f"it is a dynamic scan that starts with the injection. {NEEDS_WINDOW}")
    if seconds.sum() > 60 * _LONGEST_STATIC_MINUTES:
        raise ValueError(
            f"it is a dynamic scan of {seconds.sum() / 60:.0f} minutes. {NEEDS_WINDOW}"
        )
    return Timing(seconds, decay)


def _frame_matrices(frames: list[Raster], seed: int) -> tuple[list[np.ndarray], float]:
    """The matrix from the middle frame to each frame, and the largest displacement."""
    middle = frames[len(frames) // 2].smoothed(_SMOOTHING_FWHM_MM)
    head = middle.data > np.percentile(middle.data, 99) / 5
    # Near the ends of the view, a frame that has moved is cut off where the others are not.
    head &= ndimage.binary_erosion(frames[len(frames) // 2].in_view().data, iterations=2)
    points = middle.points_in(head)
    middle, head = middle.cropped(box := middle.box_around(points)), head[box]
    matrices = [
        np.eye(4)
        if place == len(frames) // 2
        else register_linearly(
            middle, frame.smoothed(_SMOOTHING_FWHM_MM), _BETWEEN_FRAMES, mask=head, seed=seed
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
