"""Which frames of a PET scan to average, by the times in its BIDS sidecar."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

Window = tuple[float, float]

NEEDS_WINDOW = "Give the minutes after injection to average in `pet_window` (--pet-window)."
# Until then a frame shows blood flow more than uptake.
_EARLY_MINUTES = 10
_LONGEST_STATIC_MINUTES = 60
_LEAST_COVER = 0.9
_ROUNDING_SECONDS = 2
# By mass number, which every spelling has: F18, [18F], 18Fluorine.
_HALF_LIFE_MINUTES = {"18": 109.77, "11": 20.36, "15": 2.04, "13": 9.97, "68": 67.7}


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
