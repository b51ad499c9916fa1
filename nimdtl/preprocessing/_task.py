"""One session, from its scans to its files.

Each session's process loads this module, so it leaves the readers, and with them scikit-learn,
until there is a PET scan.
"""

import json
import pickle
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from nimdtl._utils.images import write_compressed
from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._hippocampus import (
    HIPPOCAMPI,
    fill_with_grey,
    match_volumes,
    relabel,
    segment_hippocampi,
)
from nimdtl.preprocessing._quality import Picture, Scorecard
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._registration import (
    Warp,
    align,
    align_pet,
    best_mix,
    correlation,
    deform,
    jacobian,
    modulate,
    refine_pet,
    remove_bias,
    template_fit,
)
from nimdtl.preprocessing._segmentation import TISSUES, follow_tissues, gather, segment

OUTCOME = "outcome.pickle"
RESULTS = "results"
PICTURE = "quality.jpg"

_ALIGNED = "T1 after the affine step. Red: the template's brain."
_WITH_PET = "PET ({}) on the T1 scan. Red: brain mask. Blue: white matter."
_SEGMENTED = "T1. Red: brain mask. Blue: white matter. Yellow: hippocampus."
# Stripping takes the fluid around the brain, which the template's mask includes.
_STRIPPED_MARGIN_MM = 8
_MAPPED_MARGIN_MM = 3
_PET_FWHM_MM = 8


@dataclass(frozen=True)
class Options:
    pet_fwhm: float
    pet_window: tuple[float, float] | None
    fast: bool
    random_state: int

    @property
    def method(self) -> str:
        """The mark in every image's header, by which maps that must not be mixed are told apart.

        Its number rises with each change to the maps. The first method left no mark.
        """
        return "nimdtl preprocess method 5" + (" fast" if self.fast else "")


@dataclass(frozen=True)
class Task:
    """A session. The voxels of `atlas` hold places in `ids`, which starts with the background."""

    name: str
    t1: Path
    pets: tuple[Path, ...]
    scan: Raster
    atlas: Raster
    ids: np.ndarray
    atlas_entity: str
    options: Options


@dataclass
class Outcome:
    """`status` is "ok", "pet-failed" (the other maps stand) or "failed"."""

    status: str = "failed"
    problem: str = ""
    scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Anatomy:
    """A processed T1 scan. Its rasters share one grid: the scan's own, cropped to the head."""

    corrected: Raster
    brain: Raster
    tissues: dict[str, Raster]
    warp: Warp


def _view(scan: Raster, stripped: bool) -> Raster:
    """Where the scan could show brain, as ones among zeros."""
    if not stripped:
        return scan.in_view()
    reach = np.ceil(_STRIPPED_MARGIN_MM / scan.spacing).astype(int)
    signal = np.pad((scan.data != 0).view(np.uint8), np.column_stack([reach, reach]))
    return Raster(ndimage.maximum_filter(signal, 2 * reach + 1), scan.affine @ translation(-reach))


def _register(
    scan: Raster, scores: Scorecard, picture: Picture, options: Options
) -> tuple[Raster, Warp, Raster, float | None]:
    """The cropped scan without its bias, its warp, its field of view and the head's size in mL."""
    small, seed = scan.blurred_for(2, kept=0.8), options.random_state
    matrix, stripped = align(small, seed)
    picture.add(_ALIGNED, scan, matrix, template.brain_mask().moved(matrix))
    if matrix[1, 1] < 0:
        raise ValueError(
            "it fits best with front and back swapped, so its header's orientation is wrong, "
            "and left and right are unknown. Convert it again from DICOM."
        )
    scores.enter("affine_r", template_fit(small, Warp(matrix), template.head(4, stripped), 8))
    head = template.head(4)
    scan = scan.around(move(matrix, head.points_in(template.near_brain(head.points(), 12))))
    scan = scan.with_data(np.ascontiguousarray(scan.data))
    view = _view(scan, stripped)
    # Before the deformation, which could squeeze the template into what there is.
    seen = view.nearest(move(matrix, head.points_in(template.near_brain(head.points()))))
    scores.enter("coverage", seen.mean())
    scan = remove_bias(scan, matrix)
    warp = deform(scan, matrix, seed, stripped=stripped, fast=options.fast)
    scores.enter("template_r", template_fit(scan, warp, template.head(3, stripped)))
    # The matrix fits the skull too, and unlike the deformation it does not follow atrophy.
    return scan, warp, view, None if stripped else template.ICV_ML * np.linalg.det(matrix)


def _find_brain(scan: Raster, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of the brain, and their points in the template."""
    brain = scan.data != 0
    points = warp.to_template(scan.points_in(brain))
    inside = template.brain_mask().at(points) > 0.5
    brain[brain] = inside
    return brain, points[:, inside]


def _scaled(part: Raster, whole: Raster, dtype: type[np.integer]) -> nib.Nifti1Image:
    """In whole numbers and a slope. Rounding the crop first saves nibabel's passes over all."""
    slope = float(np.abs(part.data).max()) / np.iinfo(dtype).max
    image = part.with_data(np.rint(part.data / slope).astype(dtype)).padded_to(whole).image()
    image.header.set_slope_inter(slope, 0)
    return image


def _process_t1(
    task: Task, scores: Scorecard, picture: Picture
) -> tuple[Anatomy, dict[str, nib.Nifti1Image]]:
    """Register, segment and modulate a scan. Raises ValueError if a score is past its limits."""
    scan, warp, view, icv = _register(task.scan, scores, picture, task.options)
    whole = template.output_grid()
    grid = template.around_brain(whole, _MAPPED_MARGIN_MM)
    in_scan, in_brain = warp.to_scan(grid.points()), grid.data > 0.5
    scale = jacobian(grid, in_scan)
    scores.enter("min_jacobian", scale[in_brain].min())

    brain, in_template = _find_brain(scan, warp)
    mask = scan.with_data(brain.astype(np.uint8))
    fractions, apparent, contrast = segment(scan, brain, warp, in_template)
    structures = segment_hippocampi(scan, warp)
    fill_with_grey(fractions, mask, structures)
    tissues = dict(zip(TISSUES, map(scan.with_data, fractions), strict=True))
    if icv is not None:
        # One matrix is a rough fit, and a skull holds at least its brain.
        scores.enter("icv", max(icv, mask.total_ml()))
    del picture.rows[_ALIGNED]
    outlines = mask, tissues["WM"], *(structures[region] for region in HIPPOCAMPI)
    picture.add(_SEGMENTED, scan, warp.matrix, *outlines)
    scores.enter("cnr", contrast)

    modulated = {name: modulate(own, grid, in_scan, scale) for name, own in tissues.items()}
    gather(modulated["GM"], template.zones())
    match_volumes(modulated["GM"], structures)
    for name, own in tissues.items():
        scores.enter(f"{name.lower()}_ml", own.total_ml())
    picture.add("Modulated GM. Red: the template's brain.", modulated["GM"], np.eye(4), grid)
    scores.enter("gm_kept", modulated["GM"].total_ml() / tissues["GM"].total_ml())
    # Brain beyond the field of view is missing: zero would pass for atrophy.
    unseen = in_brain.copy()
    unseen[in_brain] = view.nearest(in_scan[:, in_brain]) == 0
    for tissue in modulated.values():
        tissue.data[unseen] = np.nan

    warped = np.zeros(brain.shape, task.atlas.data.dtype)
    warped[brain] = task.atlas.nearest(in_template)
    labels = scan.with_data(task.ids[follow_tissues(scan.with_data(warped), apparent).data])
    if task.atlas_entity == "seg-cerebra":
        relabel(labels, structures)
    images = {
        "desc-preproc_T1w": _scaled(scan, task.scan, np.int16),
        "desc-brain_mask": mask.padded_to(task.scan).image(),
        f"{task.atlas_entity}_dseg": labels.padded_to(task.scan).image(),
    }
    for name, own in modulated.items():
        images[f"label-{name}_probseg"] = _scaled(tissues[name], task.scan, np.uint8)
        images[f"space-{template.SPACE}_label-{name}_mod"] = own.padded_to(whole).image()
    return Anatomy(scan, mask, tissues, warp), images


def _sample(pet: Raster, points: np.ndarray, fwhm: float) -> np.ndarray:
    """Values smoothed within the field of view only, and NaN beyond it."""
    view = pet.in_view()
    values, weights = (part.smoothed(fwhm).at(points) for part in (pet, view))
    return np.divide(values, weights, out=np.full_like(values, np.nan), where=view.at(points) > 0.5)


def _process_pet(
    pet: Raster, name: str, anatomy: Anatomy, scores: Scorecard, picture: Picture, options: Options
) -> Raster:
    """Register and warp the mean of the frames. Raises ValueError if a score is past its limits."""
    seed = options.random_state
    brain = anatomy.brain.resampled(3)
    blurred = (anatomy.tissues[name].blurred_for(_PET_FWHM_MM) for name in ("GM", "WM"))
    tissues = np.stack([tissue.at(brain.points()) for tissue in blurred])
    small = pet.resampled(3)
    matrix = align_pet(small, brain, tissues, seed)
    matrix = refine_pet(small, anatomy.corrected.resampled(3), brain, matrix, seed)
    pet = pet.moved(np.linalg.inv(matrix))
    white = anatomy.tissues["WM"].blurred_for(3)
    picture.add(_WITH_PET.format(name), pet, anatomy.warp.matrix, anatomy.brain, white)

    uptake = _sample(pet, brain.points(), _PET_FWHM_MM / 2)
    seen = np.isfinite(uptake) & (brain.data > 0.5)
    scores.enter("pet_coverage", seen.sum() / (brain.data > 0.5).sum())
    scores.enter("pet_r", correlation(best_mix(tissues, uptake, seen)[seen], uptake[seen]))
    grid = template.output_grid()
    return grid.with_data(_sample(pet, anatomy.warp.to_scan(grid.points()), options.pet_fwhm))


def process(task: Task, scratch: Path) -> Outcome:
    """Write a session's files to ``scratch / RESULTS``. A failed scan leaves only its picture."""

    def destination(kind: str, ending: str) -> Path:
        # Without its parents: a process that outlives a killed run must not make `scratch` anew.
        (scratch / RESULTS / kind).mkdir(exist_ok=True)
        return scratch / RESULTS / kind / f"{task.name}_{ending}"

    def save(image: nib.Nifti1Image, kind: str, name: str, **sidecar: object) -> None:
        image.header["descrip"] = task.options.method
        write_compressed(image, destination(kind, f"{name}.nii.gz"))
        if name.endswith(("_T1w", "_pet")):
            # The one field that BIDS requires.
            sidecar["SkullStripped"] = kind == "anat" and "icv" not in scores
            destination(kind, f"{name}.json").write_text(json.dumps(sidecar) + "\n")

    def save_pet(source: Path, folder: Path, own: Scorecard) -> None:
        from nimdtl.maskers import best_stated, tracer_of
        from nimdtl.preprocessing._dicom import as_image
        from nimdtl.preprocessing._frames import average_frames

        path = as_image(source, folder)
        pet, motion = average_frames(path, task.options.pet_window, task.options.random_state)
        own.enter("pet_motion_mm", motion)
        tracer = best_stated(map(tracer_of, (source, path)))
        image = _process_pet(
            pet, tracer or source.name, anatomy, own, picture, task.options
        ).image()
        entity = "" if tracer in (None, "fdg") else f"trc-{tracer}_"
        name = f"{entity}space-{template.SPACE}_desc-preproc_pet"
        save(image, "pet", name, TracerName=tracer or "n/a")

    (scratch / RESULTS).mkdir()
    scores, picture = Scorecard(), Picture()
    status, problems = "ok", []
    try:
        anatomy, images = _process_t1(task, scores, picture)
        for name, image in images.items():
            save(image, "anat", name)
    except ValueError as error:
        status, problems = "failed", [f"{task.t1}: {error}"]
    cards = {} if problems else {source: Scorecard() for source in task.pets}
    for place, (source, own) in enumerate(cards.items()):
        try:
            save_pet(source, scratch / f"pet{place}", own)
        except ValueError as error:
            status = "pet-failed"
            problems.append(f"{source}: {error}")
    # The table has one row for a session, which shows the PET scan that fits worst.
    scores.update(min(cards.values(), key=lambda own: own.get("pet_r", -1), default={}))
    if picture.rows:
        picture.save(destination("", PICTURE))
    return Outcome(status, " ".join(problems), dict(scores))


def main() -> None:
    """The program that `run_isolated` starts."""
    # Python's own handler would wait for ITK to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    task, scratch = pickle.load(sys.stdin.buffer)
    (scratch / OUTCOME).write_bytes(pickle.dumps(process(task, scratch)))
