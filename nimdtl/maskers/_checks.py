"""Whether a volume is a brain of the right kind, where the atlas has one.

A scan is refused only on evidence that it is wrong. Images that show no head (phantoms, noise,
toy examples) or that were painted from the atlas are taken as they are.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage

from nimdtl._utils.types import Floats
from nimdtl.atlases import Atlas, load_atlas
from nimdtl.maskers._overlap import Overlap, RegionMeans
from nimdtl.maskers._reading import Grid, Volume

_STEP = 3  # mm between points
_REACH = 7  # steps, the largest distance that is computed
_POINTS_PER_TISSUE = 600
_POINTS_PER_PATCH = 100
_MIN_PATCH_IN_VIEW = 0.5


@dataclass(frozen=True)
class Landmarks:
    """Mean values, or NaN for what is out of view.

    `cortex`, `subcortex` and `outside` have a patch for each direction from the brain's centre,
    in the outer grey matter, the white matter beneath it, and 9 to 15 mm beyond the brain. `ends`
    are the outermost grey matter along each axis.
    """

    grey: float
    white: float
    ventricles: float
    cortex: Floats
    subcortex: Floats
    outside: Floats
    ends: Floats


def measure_landmarks(volume: Volume) -> Landmarks:
    found = _sampler(volume.grid).average(volume)
    patches = np.where(found.coverage >= _MIN_PATCH_IN_VIEW, found.means, np.nan)
    _, bounds = _points()
    return Landmarks(*found.means[:3].tolist(), *(patches[part] for part in bounds))


@lru_cache(maxsize=8)
def lies_in_mni(atlas: Atlas) -> bool:
    """Whether nearly all of an atlas is inside the MNI brain, or just beyond."""
    if atlas.name != "custom":
        return True
    _, distance, affine = _brain()
    to_lattice = np.linalg.solve(affine, atlas.affine)
    labelled = np.flatnonzero(atlas.positions.T)
    sample = np.unravel_index(labelled[:: 1 + labelled.size // 5000], atlas.shape, order="F")
    places = apply_affine(to_lattice, np.transpose(sample)).T
    return bool(np.mean(ndimage.map_coordinates(distance, places, order=0, cval=99) <= 6) > 0.97)


@cache
def _brain() -> tuple[NDArray[np.uint16], Floats, Floats]:
    """CerebrA on a coarse lattice, the signed distance from its surface in mm, and the affine."""
    atlas = load_atlas("cerebra")
    positions = atlas.positions[::_STEP, ::_STEP, ::_STEP].copy()
    closed = ndimage.binary_closing(np.pad(positions > 0, 3), iterations=3)
    spaces, _ = ndimage.label(~closed)
    brain = spaces != spaces[0, 0, 0]
    beyond, within = (_distance_to(side) for side in (brain, ~brain))
    affine = atlas.affine @ np.diag([_STEP, _STEP, _STEP, 1])
    return positions, (beyond - within)[3:-3, 3:-3, 3:-3], affine


def _distance_to(mask: NDArray[np.bool_]) -> Floats:
    """The distance in mm to a mask, up to `_REACH`: far quicker than a full distance transform."""
    squares = ~mask * np.uint8(_REACH**2)
    for _ in range(3):
        before = squares.transpose(1, 2, 0).copy()
        squares = before.copy()
        for k in range(1, _REACH):
            np.minimum(squares[k:], before[:-k] + k**2, out=squares[k:])
            np.minimum(squares[:-k], before[k:] + k**2, out=squares[:-k])
    return _STEP * np.sqrt(squares, dtype=float)


def _named(pattern: str) -> NDArray[np.bool_]:
    names = load_atlas("cerebra").lut["name"]
    return np.append(False, names.str.contains(pattern))[_brain()[0]]


@cache
def tissue_masks() -> tuple[list[NDArray[np.bool_]], Floats]:
    """CerebrA's grey and white matter on a coarse lattice, and its affine."""
    positions, distance, affine = _brain()
    white = _named("White|Brainstem|Pallidum|Diencephalon|Chiasm")
    grey = (positions > 0) & ~white & ~_named("Ventricle")
    return [grey, white | ((positions == 0) & (distance <= -6))], affine


@cache
def _points() -> tuple[list[Floats], list[slice]]:
    """The groups of points in the order of `Landmarks`, and where its arrays lie among them."""
    positions, distance, affine = _brain()

    def world(mask: NDArray[np.bool_]) -> Floats:
        return apply_affine(affine, np.argwhere(mask))

    def subsample(points: Floats, count: int) -> Floats:
        return points[np.random.default_rng(0).permutation(len(points))[:count]]

    brain = world(distance < 0).T.copy()
    centre, spread = brain.mean(axis=1), brain.std(axis=1)
    directions = np.array([step for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)]) - 1.0
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)

    def by_direction(mask: NDArray[np.bool_]) -> list[Floats]:
        points = world(mask)
        nearest = ((points - centre) / spread @ directions.T).argmax(axis=1)
        patches = (points[nearest == k] for k in range(len(directions)))
        return [patch for patch in patches if len(patch) > _POINTS_PER_PATCH]

    unlabelled = positions == 0
    (grey, _), _ = tissue_masks()
    deep_white = (distance < 0) & (_distance_to(~unlabelled) > 6.5)
    tissues = [world(mask) for mask in (grey, deep_white, _named("Lateral Ventricle"))]
    coordinates = [*tissues[0].T, *-tissues[0].T]
    families = [
        by_direction(grey & (distance >= -9)),
        by_direction(unlabelled & (distance <= -9) & (distance >= -18)),
        by_direction((distance >= 9) & (distance <= 15)),
        [tissues[0][along >= along.max() - 6] for along in coordinates],
    ]
    groups = [subsample(points, _POINTS_PER_TISSUE) for points in tissues]
    bounds = []
    for family in families:
        bounds.append(slice(len(groups), len(groups) + len(family)))
        groups += [subsample(points, _POINTS_PER_PATCH) for points in family]
    return groups, bounds


@lru_cache(maxsize=8)
def _sampler(grid: Grid) -> Overlap:
    groups, _ = _points()
    to_scan = np.linalg.inv(grid.affine)
    indices = []
    for points in groups:
        voxels = apply_affine(to_scan, points).round()
        seen = voxels[((voxels >= 0) & (voxels < grid.shape)).all(axis=1)].astype(np.intp)
        indices.append(np.sort(np.ravel_multi_index(tuple(seen.T), grid.shape, order="F")))
    weights = [np.ones(len(part)) for part in indices]
    return Overlap.of(indices, weights, [len(points) for points in groups], _STEP**3)


_HEAD_ML = 1000
_WHOLE_BRAIN_ATLAS_ML = 500
_MIN_BRAIN_IN_VIEW = 0.25
_MAX_TISSUE_VALUE = 10
# A patch of cortex holds 0.7 or more of the mean of grey matter in normalised scans, and a patch of
# the white matter beneath it 0.33 or more of deep white matter. These leave room for disease.
_EMPTY_CORTEX = 0.4
_EMPTY_SUBCORTEX = 0.25
_CUT_FACE_MM2 = 1000
# Amyloid and tau make some of the cortex several times as bright as the rest. That also changes
# how smooth a scan looks.
EVEN_CORTEX = ("tissue", "fdg")

_NORMALISE = "Normalise it to the atlas's template first, for example with `nimdtl preprocess`."
_GIVE_TISSUE = "Give a tissue map in template space, such as mwp1* or mwc1*."
_OVERRIDE = " If the scan is right, pass check_scans=False."
_LIKE_TISSUE = (
    "has values below 1 and none in white matter, like a grey-matter map. "
    "That is right only for PET that was masked or corrected for partial volume."
)
_LIKE_FDG = "is much brighter in the cortex than in white matter, like FDG. Check its tracer."


def check_volume(volume: Volume, atlas: Atlas, kind: str) -> tuple[Volume, str | None]:
    """Refuse a volume that is not in the atlas's space, or not of the `kind`: "tissue" or a PET's.

    Returns the part of the volume that is in the field of view, and a warning if there is one.
    """
    if volume.grid.millilitres < _HEAD_ML:
        return volume, None
    if kind == "tissue" and _holds_intensities(volume) and not _is_painted(volume, atlas):
        raise ValueError(
            f"its values reach {volume.values(np.s_[::4, ::4, ::4]).max():,.0f}, as in a T1 or PET "
            f"scan. {_GIVE_TISSUE} Rescale a map that runs to 100 or 255.{_OVERRIDE}"
        )
    if not lies_in_mni(atlas):
        return volume, None
    whole = volume
    landmarks = measure_landmarks(volume)
    if _has_blank_end(landmarks) and not _is_painted(volume, atlas):
        volume = _without_blank_slabs(volume, landmarks.grey)
        landmarks = measure_landmarks(volume)
    error = _space_error(landmarks, kind)
    # An atlas on the scan's own grid may have been brought into the scan's space.
    if error and atlas.name == "custom" and _on_grid(atlas, whole.grid):
        return whole, None
    error = error or _kind_error(landmarks, kind)
    if error and _shows_head(whole) and not _is_painted(whole, atlas):
        raise ValueError(error + _OVERRIDE)
    if kind != "tissue" and landmarks.white < 0.2 * landmarks.grey and landmarks.grey < 0.9:
        return volume, _LIKE_TISSUE
    # Averages of amyloid-positive scans have 1.4 to 1.5, and one of FDG scans has 0.6.
    if kind == "amyloid" and landmarks.white < 0.7 * landmarks.grey:
        return volume, _LIKE_FDG
    return volume, None


def without_nan_background(volume: Volume) -> Volume:
    """Put zeros where a tissue map has NaN for "no tissue", as it has after masking.

    Then NaN surrounds the brain on all sides. Otherwise it marks what is out of view.
    """
    stored = volume.stored
    if not np.isnan(stored[0, 0, 0]) or volume.grid.millilitres < _HEAD_ML:
        return volume
    faces = (np.moveaxis(stored, axis, 0)[end] for axis in range(3) for end in (0, -1))
    if min(np.isnan(face).mean() for face in faces) < 0.5:
        return volume
    filled = stored.copy("F")
    filled[np.isnan(stored)] = volume.stored_zero
    return replace(volume, stored=filled)


def check_not_empty(found: RegionMeans) -> None:
    """Refuse a scan that is empty in the atlas's regions, or covers few of them."""
    _, coverage = found.pooled()
    whole_brain = found.millilitres.sum() > _WHOLE_BRAIN_ATLAS_ML
    if not (np.abs(found.means) > 0).any():
        raise ValueError(
            "it is empty wherever the atlas has a region. Check that the file holds data, "
            "and that it is in the atlas's space."
        )
    if whole_brain and coverage < _MIN_BRAIN_IN_VIEW:
        raise ValueError(f"it covers {coverage:.0%} of the atlas. {_NORMALISE}{_OVERRIDE}")


def _on_grid(atlas: Atlas, grid: Grid) -> bool:
    return any(
        grid.shape == tuple(np.take(atlas.shape, axes))
        and np.allclose(grid.affine, atlas.affine[:, [*axes, 3]], atol=1e-3)
        for axes in ([0, 1, 2], [2, 1, 0])
    )


def _holds_intensities(volume: Volume) -> bool:
    # The middle slices are read anyway. A prime stride avoids aliasing with the row length.
    size = volume.stored.size
    sample = volume.stored.ravel("F")[size // 3 : size // 2 : 1009 if size > 1e6 else 53]
    high = sample * volume.slope + volume.intercept > _MAX_TISSUE_VALUE
    return bool(np.count_nonzero(high) > 0.1 * sample.size)


def _is_painted(volume: Volume, atlas: Atlas) -> bool:
    if volume.grid.shape != atlas.shape or not _on_grid(atlas, volume.grid):
        return False
    voxels, positions = volume.stored.ravel("F"), atlas.positions.ravel("F")
    by_position = np.zeros(len(atlas.ids) + 1, voxels.dtype)
    by_position[positions] = voxels
    return np.array_equal(by_position[positions], voxels, equal_nan=True)


def _shows_head(volume: Volume) -> bool:
    """Whether the image is bright somewhere and dark in its corners, as a head in air is."""
    corners = volume.values(np.ix_(*([0, size - 1] for size in volume.grid.shape)))
    bright = np.percentile(volume.values(np.s_[::3, ::3, ::3]), 99)
    return bool(np.count_nonzero(np.abs(corners) <= 0.2 * bright) >= 7)


def _is_white_matter(landmarks: Landmarks) -> bool:
    return landmarks.white > 2 * landmarks.grey


def _is_fluid(landmarks: Landmarks) -> bool:
    return landmarks.ventricles > 2 * max(landmarks.grey, landmarks.white)


def _has_blank_end(landmarks: Landmarks) -> bool:
    if _is_white_matter(landmarks) or _is_fluid(landmarks):
        return False
    return landmarks.grey > 0 and bool((np.abs(landmarks.ends) < 1e-3 * landmarks.grey).any())


def _without_blank_slabs(volume: Volume, level: float) -> Volume:
    """Drop the zeros that resampling puts beyond the field of view.

    A brain tapers towards its ends, whereas a cut leaves a wide face of tissue.
    """
    filled = np.isfinite(volume.stored) & (volume.stored != volume.stored_zero)
    spacing = np.linalg.norm(volume.grid.affine[:3, :3], axis=0)
    box = []
    for axis, size in enumerate(filled.shape):
        planes = np.flatnonzero(filled.any(axis=tuple({0, 1, 2} - {axis})))
        if not planes.size:
            return volume
        faces = (volume.values((*[slice(None)] * axis, planes[end])).sum() for end in (0, -1))
        low, high = (face / level * spacing.prod() / spacing[axis] for face in faces)
        start = planes[0] if low > _CUT_FACE_MM2 else 0
        box.append(slice(start, planes[-1] + 1 if high > _CUT_FACE_MM2 else size))
    return volume.cropped(box)


def _space_error(landmarks: Landmarks, kind: str) -> str | None:
    level = max(landmarks.grey, landmarks.white, landmarks.ventricles)
    # A brain without tau may be no brighter than its scalp.
    if kind != "tau" and np.count_nonzero(landmarks.outside > 0.8 * level) >= 2:
        return f"it has tissue well outside the atlas's brain, as in native space. {_NORMALISE}"
    if _is_fluid(landmarks):
        return None
    if _is_white_matter(landmarks):
        patches, floor = landmarks.subcortex, _EMPTY_SUBCORTEX * landmarks.white
    else:
        patches, floor = landmarks.cortex, _EMPTY_CORTEX * landmarks.grey
    if kind not in EVEN_CORTEX:
        floor /= 4
    # In PET a blank patch is recorded as missing. In a tissue map it would read as atrophy.
    if np.count_nonzero(patches < floor) >= 3 or (kind == "tissue" and (patches < floor / 4).any()):
        return f"it leaves part of the atlas's brain empty, as in native space. {_NORMALISE}"
    return None


def _max_white_ratio(cortex: float) -> float:
    """The largest value in deep white matter, as a share of the cortex's, in a grey-matter map.

    It is 0.3 after smoothing by 16 mm, against 0.6 in FDG-PET and 1.3 in a T1 scan. Only PET has a
    cortex that averages 1 or more. An atrophied brain whose confluent lesions were segmented as
    grey matter has a faint cortex, and can reach 1.
    """
    return 1.15 if cortex < 0.5 else 0.5 if cortex < 0.95 else 0.25


def _kind_error(landmarks: Landmarks, kind: str) -> str | None:
    grey, white, ventricles = tissues = landmarks.grey, landmarks.white, landmarks.ventricles
    if min(tissues) > 0.9 * max(tissues):
        return None
    if kind == "fdg" and max(white, ventricles) > 1.1 * grey:
        return (
            "its white matter or ventricles are brighter than its cortex, as in a T1 scan, "
            "a tissue map or amyloid PET. Give an FDG-PET scan."
        )
    # Neither T1 nor PET is brightest in the ventricles, as a patient's CSF map is.
    is_other_tissue = _is_white_matter(landmarks) or ventricles > grey
    if kind == "tissue" and not is_other_tissue and white > _max_white_ratio(grey) * grey:
        like = "a T1 scan" if white > grey else "FDG-PET"
        return f"it is bright in both grey and white matter, like {like}. {_GIVE_TISSUE}"
    return None
