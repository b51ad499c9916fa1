"""Whether scans agree in position and smoothness, with each other and with training scans."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import median_abs_deviation

from nimdtl._utils.types import Floats
from nimdtl.maskers import Making

# A scan differs if it is beyond both the fixed limit below and this many standard deviations.
_DEVIATIONS = 5
# The limits for position, in mm, and for smoothness, as a ratio. See docs/maskers.md.
_LEAST_IN_TISSUE = 1.75, 1.3
_LEAST_IN_PET = 3.0, 1.35
# A study is a mixture if its scans fall into two groups that are this far apart.
_GAP = 3.0, 1.5
_SMALLEST_GROUP = 3


def _logarithmic(appearance: Any) -> Floats:
    """Smoothness is compared by its ratio."""
    return np.concatenate([appearance[..., :3], np.log(appearance[..., 3:])], axis=-1)


def _limits(shift: float, ratio: float) -> Floats:
    return _logarithmic(np.array([shift, shift, shift, ratio]))


def with_appearance(making: Making, appearance: Floats) -> Making:
    """Record the median and the spread of these scans' position and smoothness."""
    seen = appearance[np.isfinite(appearance).all(axis=1)]
    if not len(seen):
        return making
    spread = median_abs_deviation(_logarithmic(seen), scale="normal")
    return replace(
        making,
        appearance=np.median(seen, axis=0).round(2).tolist(),
        spread=spread.round(3).tolist(),
    )


def unlike_scans(appearance: Floats, training: Making) -> NDArray[Any]:
    """How each row differs from the training scans, with the remedy, or ``""``."""
    causes = np.full(len(appearance), "", object)
    if training.appearance is None or training.spread is None:
        return causes
    typical = np.array(training.appearance)
    least = _LEAST_IN_PET if training.measure in ("suvr", "uptake") else _LEAST_IN_TISSUE
    limits = np.maximum(_limits(*least), _DEVIATIONS * np.array(training.spread))
    scores = np.abs(_logarithmic(appearance) - _logarithmic(typical)) / limits
    for row in np.flatnonzero(scores[:, 3] > 1):
        fwhm = appearance[row, 3]
        causes[row] = (
            f"it is {'smoother' if fwhm > typical[3] else 'sharper'} than the training scans: its "
            f"smoothness is {fwhm:.1f} mm, and theirs {typical[3]:.1f} mm. Give scans that were "
            "smoothed and sampled as those were, or fit the model on scans like this one."
        )
    for row in np.flatnonzero(np.linalg.norm(scores[:, :3], axis=1) > 1):
        distance = np.linalg.norm(appearance[row, :3] - typical[:3])
        causes[row] = (
            f"its brain lies about {distance:.0f} mm from where that of the training scans does. "
            "Check its header, and normalise it to the same template by the same pipeline."
        )
    return causes


def refuse_two_groups(appearance: Floats, names: list[str]) -> None:
    """Refuse a study whose scans were processed in two ways, even if their names do not show it."""
    rows = np.flatnonzero(np.isfinite(appearance).all(axis=1))
    if len(rows) < 2 * _SMALLEST_GROUP:
        return
    for column, (values, limit) in enumerate(
        zip(_logarithmic(appearance).T, _limits(*_GAP), strict=True)
    ):
        order = rows[np.argsort(values[rows])]
        sizes = np.arange(_SMALLEST_GROUP, len(rows) - _SMALLEST_GROUP + 1)
        gaps = values[order[sizes]] - values[order[sizes - 1]]
        if gaps.max() > limit:
            size = sizes[gaps.argmax()]
            how = "are much smoother than" if column == 3 else f"lie {gaps.max():.0f} mm from"
            raise ValueError(
                f"{len(rows) - size} scans, such as {names[order[-1]]}, {how} the other {size}, "
                f"such as {names[order[0]]}. Their values cannot be compared. Give scans that "
                "were all normalised and smoothed in one way."
            )


def refuse_other_making(modality: str, making: Making, training: Making) -> None:
    """Refuse scans that are, as a whole, of another kind than the training scans."""
    if words := making.conflict(training):
        raise ValueError(
            f"These {modality} scans are {words[0]}, but the training scans were {words[1]}. "
            "Process both in the same way: give other scans, or fit the model again."
        )


def refuse_displaced(cohort: Any, like: Mapping[str, Making]) -> None:
    """Refuse a batch whose scans all lie elsewhere than the training scans, or are smoother."""
    for modality, making in cohort.making.items():
        if making.appearance and modality in like and len(cohort) >= _SMALLEST_GROUP:
            [cause] = unlike_scans(np.array([making.appearance]), like[modality])
            if cause:
                raise ValueError(f"The typical {modality} scan cannot be used: {cause}")
