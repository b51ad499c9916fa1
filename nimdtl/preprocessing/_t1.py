"""From a T1 scan to tissue maps, in its own space and in the template's."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._hippocampus import (
    HIPPOCAMPI,
    fill_with_grey,
    match_volumes,
    relabel,
    segment_hippocampi,
)
from nimdtl.preprocessing._labels import follow_tissues
from nimdtl.preprocessing._picture import Picture
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._registration import (
    align,
    deform,
    remove_bias,
    template_fit,
)
from nimdtl.preprocessing._scores import Scorecard
from nimdtl.preprocessing._segmentation import gather, segment
from nimdtl.preprocessing._task import Options, Task
from nimdtl.preprocessing._tissues import TISSUES
from nimdtl.preprocessing._warp import Warp, jacobian, modulate

_ALIGNED = "T1 after the affine step. Red: the template's brain."
_SEGMENTED = "T1. Red: brain mask. Blue: white matter. Yellow: hippocampus."
# Stripping takes the fluid around the brain, which the template's mask includes.
_STRIPPED_MARGIN_MM = 8
_MAPPED_MARGIN_MM = 3


@dataclass(frozen=True)
class Anatomy:
    """A processed T1 scan. Native rasters share one grid: the scan's own, cropped to the head."""

    stripped: bool
    corrected: Raster
    brain: Raster
    tissues: dict[str, Raster]
    labels: Raster
    modulated: dict[str, Raster]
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
    small, mask, seed = (
        scan.resampled(2),
        template.brain_mask(),
        options.random_state,
    )
    matrix, stripped = align(small, seed)
    picture.add(_ALIGNED, scan, matrix, mask.moved(matrix))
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


def process_t1(task: Task, scores: Scorecard, picture: Picture) -> Anatomy:
    """Register, segment and modulate a scan. Raises ValueError if a score is past its limits."""
    scan, warp, view, icv = _register(task.scan, scores, picture, task.options)
    grid = template.around_brain(template.output_grid(), _MAPPED_MARGIN_MM)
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
    return Anatomy(icv is None, scan, mask, tissues, labels, modulated, warp)
