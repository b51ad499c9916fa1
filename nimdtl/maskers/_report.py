"""The maskers' page: the atlas over a scan, coverage, and outlying scans."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory
from nibabel.affines import apply_affine
from scipy import ndimage

from nimdtl._utils.html import Report, png_uri, render
from nimdtl._utils.types import Floats
from nimdtl.atlases import Atlas
from nimdtl.maskers._checks import FULL_COVERAGE, MIN_SCANS_FOR_OUTLIERS, Outliers, find_outliers
from nimdtl.maskers._extraction import Extraction
from nimdtl.maskers._reading import Scan, Volume, list_scans

# The axis that each panel cuts, and where, as a quantile of the atlas's voxels.
_CUTS = ((0, 0.25), (1, 0.62), (2, 0.22), (2, 0.5), (2, 0.8))
_PIXELS = 330
_MARGIN_MM = 12
_HUE_STEP = 0.618  # The golden ratio keeps successive hues far apart.


def draw_overlay(atlas: Atlas, scan: Volume | None) -> Figure:
    """Cuts through the regions' outlines over a scan, or through the filled regions."""
    labelled = np.argwhere(atlas.positions.T)[:, ::-1]
    points = apply_affine(atlas.affine, labelled[:: 1 + len(labelled) // 20_000])
    low, high = points.min(axis=0) - _MARGIN_MM, points.max(axis=0) + _MARGIN_MM
    step = (high - low).max() / _PIXELS
    ticks = [np.arange(start, stop, step) for start, stop in zip(low, high, strict=True)]
    hues = np.arange(len(atlas.ids) + 1) * _HUE_STEP % 1
    colours = hsv_to_rgb(np.column_stack(np.broadcast_arrays(hues, 0.8, 1)))
    voxels = np.zeros((1, 1, 1)) if scan is None else scan.values(...)
    # The scan stays short of white, so that the outlines show on it.
    white = 1.3 * np.percentile(np.abs(voxels[::2, ::2, ::2]), 99.5) or None

    figure = Figure(figsize=(14, 3.7), facecolor="black")
    widths = [len(ticks[1 if axis == 0 else 0]) for axis, _ in _CUTS]
    panels = figure.subplots(1, len(_CUTS), width_ratios=widths)
    figure.subplots_adjust(0, 0.08, 1, 1, wspace=0.02)
    for panel, (axis, quantile) in zip(panels, _CUTS, strict=True):
        at = np.quantile(points[:, axis], quantile, method="nearest")
        mesh = np.meshgrid(*ticks[:axis], [at], *ticks[axis + 1 :], indexing="ij")
        plane = np.stack(mesh, axis=-1).squeeze(axis).swapaxes(0, 1)
        regions = _sample(atlas.positions, atlas.affine, plane, order=0)
        drawn = regions > 0
        if scan is not None:
            grey = _sample(voxels, scan.grid.affine, plane, order=1)
            panel.imshow(grey, "gray", origin="lower", vmin=0, vmax=white)
            cross = ndimage.generate_binary_structure(2, 1)
            drawn &= ndimage.morphological_gradient(regions, footprint=cross) > 0
        panel.imshow(np.dstack([colours[regions], drawn * 0.85]), origin="lower")
        panel.set_axis_off()
        left, right = "PA" if axis == 0 else "LR"
        below = blended_transform_factory(panel.transAxes, figure.transFigure)
        for x, text in ((0.12, left), (0.5, f"{'xyz'[axis]} = {at:.0f}"), (0.88, right)):
            panel.text(x, 0.03, text, color="white", size=12, ha="center", transform=below)
    return figure


def _sample(voxels: Any, affine: Floats, plane: Floats, order: int) -> Any:
    places = np.moveaxis(apply_affine(np.linalg.inv(affine), plane), -1, 0)
    return ndimage.map_coordinates(voxels, places, order=order, mode="grid-constant")


_ROWS_SHOWN = 30


def masker_report(title: str, parts: list[tuple[str, Any, Any]]) -> Report:
    """A page with a section for each modality, given with its masker and its scans."""
    sections = [_section(*part) for part in parts]
    return render("masker.html", title=title, sections=sections, rows_shown=_ROWS_SHOWN)


def _section(modality: str, masker: Any, X: Any) -> dict[str, Any]:
    regions = masker.lut_.set_axis(["Id", "Region"], axis=1)
    section = {"modality": modality, "masker": masker, "regions": regions}
    shown = None
    if X is not None:
        scans = list_scans(X)
        found = masker._extract(scans, one_per_row=bool(modality))
        values = found.values.dropna(how="all")
        section |= {"failures": found.failures, "n_measured": len(values)}
        if len(values):
            tables, row = _tables(values, found, regions)
            section |= tables | {"shown": found.scans[row]}
            volumes = Scan.open(scans[found.places[row]]).volumes()
            shown = next(islice(volumes, row - found.places.index(found.places[row]), None))
    return section | {"overlay": png_uri(draw_overlay(masker.atlas_, shown))}


def _tables(values: pd.DataFrame, found: Extraction, regions: pd.DataFrame) -> tuple[Any, int]:
    """The tables of the measured scans, and the row of the most typical well-covered one."""
    coverage, labels = found.coverage.to_numpy()[values.index], np.take(found.scans, values.index)
    gaps = regions[["Region"]].copy()
    gaps["Least coverage"] = coverage.min(axis=0)
    gaps["Scans below 95%"] = (coverage < FULL_COVERAGE).sum(axis=0)
    gaps["Scans with no value"] = values.isna().sum().to_numpy()
    gaps["Least covered in"] = labels[coverage.argmin(axis=0)]
    tables = {
        "regions": regions.assign(Median=values.median().to_numpy()).join(gaps["Least coverage"]),
        "gaps": gaps[gaps["Scans below 95%"] > 0].sort_values("Least coverage"),
    }
    distance = np.zeros(len(values))
    if len(values) >= MIN_SCANS_FOR_OUTLIERS:
        far = find_outliers(values.to_numpy())
        distance = far.distance
        table = pd.DataFrame({"Scan": labels, "Distance": distance})
        table["Farthest region"], table["Its z-score"] = values.columns[far.farthest], far.z
        tables["outliers"] = table[far.outlying].sort_values("Distance", ascending=False)
        tables["distances"] = png_uri(_draw_distances(values.index, far))
    return tables, values.index[np.lexsort([distance, -coverage.mean(axis=1).round(2)])[0]]


def _draw_distances(rows: pd.Index, found: Outliers) -> Figure:
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(rows, found.distance, s=14, c=np.where(found.outlying, "#b2182b", "#2166ac"))
    axes.axhline(found.limit, color="#55616e", linestyle="--", linewidth=1)
    axes.set(xlabel="Scan, in the order given (from 0)", ylabel="Distance", ylim=(0, None))
    axes.locator_params("x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
