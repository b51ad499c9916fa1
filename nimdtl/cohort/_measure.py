"""Applying a masker to a cohort's scans, and comparing them with each other and with training."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import median_abs_deviation

from nimdtl._features import Provenance
from nimdtl._utils.feature_names import feature_name, modality_of, some_of
from nimdtl._utils.modalities import TRACERS
from nimdtl._utils.types import Floats
from nimdtl.atlases import regions_by_overlap
from nimdtl.exceptions import UnlikeTrainingWarning
from nimdtl.maskers import AtlasMasker, GMMasker, Making, MultimodalMasker, parts_of

# A scan differs if it is beyond both the fixed limit below and this many standard deviations.
_DEVIATIONS = 5
# The limits for position, in mm, and for smoothness, as a ratio.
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


# The measures that a record names in other words.
_MEASURES = {"wm": "white matter", "csf": "fluid", "suvr": "fdg", "uptake": "fdg"}
_MEASURES |= {modality: modality for modality in TRACERS}


class Measured(NamedTuple):
    """The result of `measure_scans`. A failure is a row number, a reason and a full message."""

    values: pd.DataFrame
    failures: list[tuple[int, str, str]]
    notes: list[str]
    making: dict[str, Making]
    coverage: pd.DataFrame
    unusual: pd.DataFrame


def measure_scans(
    scans: pd.DataFrame,
    volumes: pd.DataFrame,
    stated: Mapping[str, Making],
    masker: Any,
    like: Mapping[str, Making] | None,
    sites: list[Any],
) -> Measured:
    """Measure each modality. One that the masker reads but nobody has is NaN.

    For new scans, `like` is the processing record of the training scans.
    """
    parts = parts_of(masker)
    if unread := [modality for modality in scans if modality not in parts]:
        raise ValueError(f"The model reads {some_of(parts)} scans, not {some_of(unread)} scans.")
    blocks, shares, failures, notes, made = [], [], [], [], {}
    unusual = {modality: np.full(len(scans), "", object) for modality in parts}
    for modality, part in parts.items():
        values = np.full((len(scans), len(part.get_feature_names_out())), np.nan)
        coverage = values.astype(np.float32)
        blocks.append(values)
        shares.append(coverage)
        rows = np.flatnonzero(scans[modality].notna() if modality in scans else [])
        if not rows.size:
            notes.append(f"Kept without {modality}: everyone.")
            continue
        volume = volumes[modality].iloc[rows].to_numpy(int) if modality in volumes else None
        training = None if like is None else like.get(modality, Making())
        listed = scans[modality].iloc[rows].tolist()
        found = _measure(part, listed, volume, training, [sites[row] for row in rows])
        values[rows], coverage[rows], unusual[modality][rows], causes, making = found
        made[modality] = making | stated[modality]
        if training is not None:
            refuse_other_making(modality, made[modality], training)
            odd = unusual[modality][unusual[modality] != ""]
            if odd.size:
                message = (
                    f"Unusual {modality} scans, which were used: {odd.size}. Of the first, {odd[0]}"
                )
                warnings.warn(message, UnlikeTrainingWarning, stacklevel=2)
        notes += _remarks(modality, made[modality])
        failures += [(int(rows[k]), f"bad {modality} scan", cause) for k, cause in causes.items()]
        if n_cut := np.isnan(values[np.delete(rows, list(causes))]).any(axis=1).sum():
            notes.append(f"Kept with regions missing from the {modality} scan: {n_cut}.")
    table = pd.DataFrame(np.hstack(blocks), scans.index, list(masker.get_feature_names_out()))
    covered = pd.DataFrame(np.hstack(shares), table.index, table.columns)
    return Measured(table, failures, notes, made, covered, pd.DataFrame(unusual, scans.index))


def anatomy_of(masker: Any) -> dict[str, str]:
    """Return the CerebrA region in which each column lies, where its name does not say."""
    prefixed = isinstance(masker, MultimodalMasker)
    return {
        feature_name(modality if prefixed else "", region): structure
        for modality, part in parts_of(masker).items()
        if isinstance(part, AtlasMasker)
        for region, structure in regions_by_overlap(part.atlas_).items()
    }


def _measure(
    masker: Any, scans: list[Any], volume: Any, training: Making | None, sites: list[Any]
) -> tuple[Floats, Floats | float, Any, dict[int, str], Making]:
    """Each row's regions, coverage and unusual traits, each failure's cause, and the record."""
    # A 4D file is read once, for all the rows that it holds.
    keys = (
        range(len(scans)) if volume is None else [s if isinstance(s, str) else id(s) for s in scans]
    )
    file, _ = pd.factorize(pd.Index(keys, dtype=object))
    firsts = np.unique(file, return_index=True)[1]
    files = [scans[row] for row in firsts]
    if not isinstance(masker, AtlasMasker):  # One of nilearn's.
        return np.atleast_2d(masker.transform(files)), np.nan, "", {}, Making()
    found = masker.extract(files, [sites[row] for row in firsts])
    counts = np.bincount(found.places)
    if volume is None and counts.max() > 1:
        raise ValueError(
            f"{files[counts.argmax()]!s:.200} holds several volumes. Give a "
            "3D file per scan, or the id of each volume in `volume_ids` (--volume-ids)."
        )
    if volume is not None and (volume >= counts[file]).any():
        raise ValueError(next(iter(found.failures.values())))
    places = np.searchsorted(found.places, file) + (0 if volume is None else volume)
    causes = {row: found.failures[at] for row, at in enumerate(places) if at in found.failures}
    values, appearance = found.values.to_numpy()[places], found.appearance[places]
    names = [found.scans[at] for at in places]
    if training is None and isinstance(masker, GMMasker):
        refuse_two_groups(appearance, names)
    making = with_appearance(found.making, appearance)
    unusual = unlike_scans(appearance, training or making)
    return values, found.coverage.to_numpy()[places], unusual, causes, making


def _remarks(modality: str, making: Making) -> list[str]:
    """Describe what was measured, if it is not the default."""
    if making.measure == "relative volume":
        return [
            f"The {modality} maps are {making.modulation}: their volumes are in {making.unit}, "
            "not the person's own."
        ]
    if making.scaled is None:
        return []
    if making.measure == "uptake":
        how = (
            "are SUVR already"
            if making.scaled
            else "were taken as SUVR, which their names do not say"
        )
        return [f"The {modality} scans {how}; they were not scaled."]
    if making.measure == "density":
        how = "modulated" if making.scaled else "unmodulated, and hold no volumes"
        return [f"The {modality} maps are {how}; each region's mean was taken."]
    return []


def measures_from(making: Mapping[str, Making], regions: Iterable[Any]) -> dict[Any, str]:
    """The measure of each region, by its modality's record. A lone record needs no prefix."""
    known = {
        modality: _MEASURES.get(one.kind or modality) or _MEASURES.get(one.measure, one.measure)
        for modality, one in making.items()
        if one.measure
    }
    if len(known) == 1:
        known[""] = next(iter(known.values()))
    return {name: known[modality_of(name)] for name in regions if modality_of(name) in known}


def provenance_of(masker: Any) -> Provenance:
    """What a fitted masker alone says of its columns."""
    parts = parts_of(masker).items()
    making = {key: part._measured(Making()) for key, part in parts if hasattr(part, "atlas_")}
    return Provenance(measures_from(making, masker.get_feature_names_out()), anatomy_of(masker))
