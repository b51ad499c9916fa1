"""Values by region on the cortex, with slices through the deep structures."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from nimdtl.atlases import Atlas
from nimdtl.plotting._anatomy import in_mni_space, template_at
from nimdtl.plotting._cortex import View, parcels, regions_at, surface_picture
from nimdtl.plotting._layers import BrainMap, choose_map
from nimdtl.plotting._regions import Effects
from nimdtl.plotting._style import FAINT, INK, PLAIN, prepare

# In pixels, for 300 per inch across a journal's page.
_VIEW_WIDTH, _SLICE_WIDTH, _HEIGHT, _CAPTION = 540, 420, 370, 44
_PIXELS_PER_MM = 2.2
# For each row: the view of the cortex, then two slices. They cross the basal ganglia and the
# amygdala, the hippocampus along its length, its body and the thalamus, and the precuneus.
_ROWS = (("lateral", ("y", -4), ("y", -22)), ("medial", ("x", -27), ("x", -5)))
# SVG runs plain spaces together.
_GAP = 2 * "\N{EM SPACE}"
_NO_VALUE, _FAINT_GROUND = 0.74, 0.97


def plot_surface_map(
    source: Any,
    kind: str = "pattern",
    *,
    model: str | None = None,
    modality: str | None = None,
    measure: str | None = None,
    atlas: Any = None,
    vmax: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw regions as parcels on the cortex, with slices through the deep structures.

    Both hemispheres of fsaverage5 are shown in lateral and medial views. A region whose 95%
    interval contains 0 is faint, and one without a value is grey.

    Parameters
    ----------
    source : Comparison, fitted decoder, Series or dict
        A result, or a value for each region. Names are matched to the atlas's, in the spelling of
        any common tool, such as FreeSurfer's ``lh_precuneus_thickness``.
    kind : {"pattern", "cohort_effect", "weight", "weight_std", "selection_frequency"}
        What to show of a result, as in `plot_region_effects`. By default the pattern.
    model : str, optional
        Which model of a comparison. By default the first.
    modality : str, optional
        Which modality of a multimodal model. By default the first.
    measure : str, optional
        Which measure, such as "thickness" or "area", if there are several. By default the first.
    atlas : str, path, image or Atlas, optional
        An atlas in MNI space for a table's columns. By default the comparison's, or CerebrA.
    vmax : float, optional
        The end of the colour scale.
    title : str, optional
        By default it says what is shown.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the picture.

    Examples
    --------
    >>> from nimdtl.plotting import plot_surface_map
    >>> values = {"lh_precuneus": -0.6, "rh_entorhinal": -0.8, "Left-Hippocampus": -1.0}
    >>> plot_surface_map(values, title="Atrophy").get_title("left")
    'Atrophy'
    """
    if isinstance(source, Mapping | pd.Series):
        table = pd.Series(source, dtype=float).to_frame("value")
        if np.isinf(table["value"]).any():
            raise ValueError("A value in `source` is infinite. Use NaN for a region without one.")
        effects, kind = Effects(table), "value"
    else:
        effects = Effects.of(source, model)
    brain_map = choose_map(effects, kind, modality, measure, atlas)
    if not in_mni_space(brain_map.atlas):
        raise ValueError(
            "The atlas lies outside the brain of MNI space, so it fits no standard surface. "
            "Use `plot_brain_map`."
        )
    if vmax is not None and not vmax > 0:
        raise ValueError(f"`vmax` must be above 0; got {vmax}.")
    ax = prepare(ax, 7.2, 3.4)
    draw_surface(brain_map, ax, vmax, title)
    return ax


def _slice_picture(atlas: Atlas, axis: str, at: int) -> View:
    up, across = (np.arange(n) - n / 2 for n in (_HEIGHT, _SLICE_WIDTH))
    z, across = np.meshgrid(3 + up / _PIXELS_PER_MM, across / _PIXELS_PER_MM, indexing="ij")
    fixed = np.full_like(z, at)
    points = np.stack([across, fixed, z] if axis == "y" else [fixed, -17 - across, z], axis=-1)
    regions = regions_at(atlas, points)
    anatomy, brain = template_at(points)
    # A majority filter smooths the steps of the voxels.
    border = ndimage.maximum_filter(regions, 3) != ndimage.minimum_filter(regions, 3)
    around = sliding_window_view(np.pad(regions, 2), (5, 5))[border].reshape(-1, 25)
    votes = (around[:, :, None] == around[:, None, :]).sum(axis=2)
    regions[border] = around[np.arange(len(around)), votes.argmax(axis=1)]
    # White matter comes out at the grey of regions without a value, and fluid darker.
    light = np.where(regions > 0, 0.97, 0.7 + 0.5 * anatomy)
    inside = brain | (regions > 0)
    return View(np.where(inside, regions, -1), np.where(inside, light, 1))


@lru_cache(maxsize=2)
def _plate(atlas: Atlas) -> tuple[View, list[tuple[float, int, str]]]:
    """All views of an atlas in one picture, with row 0 on top, and the captions' places."""
    labels = parcels(atlas)
    shape = len(_ROWS) * (_HEIGHT + _CAPTION), 2 * (_VIEW_WIDTH + _SLICE_WIDTH)
    regions, light, captions = np.full(shape, -1), np.ones(shape), []
    for row, (view, *cuts) in enumerate(_ROWS):
        panels = {
            f"{side.capitalize()}, {view}": surface_picture(one, side, view, _VIEW_WIDTH, _HEIGHT)
            for side, one in labels.items()
        }
        for axis, at in cuts:
            place = f"{axis} = {at}".replace("-", "−")
            caption = f"L{_GAP}{place}{_GAP}R" if axis == "y" else f"Left, {place}"
            panels[caption] = _slice_picture(atlas, axis, at)
        top, left = row * (_HEIGHT + _CAPTION), 0
        for caption, panel in panels.items():
            width = panel.regions.shape[1]
            area = np.s_[top : top + _HEIGHT, left : left + width]
            regions[area], light[area] = panel.regions[::-1], panel.light[::-1]
            captions.append((left + width / 2, top + _HEIGHT, caption))
            left += width
    border = (regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1))
    light *= 1 - 0.8 * ndimage.gaussian_filter(np.float32(border), 0.6).clip(0, 0.7)
    return View(regions.astype(np.int32), light.clip(0, 1).astype(np.float32)), captions


def draw_surface(
    brain_map: BrainMap, ax: Axes, vmax: float | None = None, title: str | None = None
) -> None:
    """Draw a map whose atlas is in MNI space, with its colour bar, title and legend."""
    plate, captions = _plate(brain_map.atlas)
    low, high = brain_map.ends
    scale = Normalize(low, high) if vmax is None else Normalize(np.sign(low) * vmax, vmax)
    values = np.array(brain_map.values, float)
    colours = colormaps[brain_map.palette](scale(values))[:, :3]
    faint = np.flatnonzero(brain_map.faint or [])
    colours[faint] = FAINT * colours[faint] + (1 - FAINT) * _FAINT_GROUND
    colours[np.isnan(values)] = _NO_VALUE
    # Region 0 has no value, and -1, the last, is the page.
    colours = np.vstack([[_NO_VALUE] * 3, colours, [1] * 3]).astype(np.float32) * 255
    pixels = colours.take(plate.regions, axis=0) * plate.light[..., None]
    ax.imshow(pixels.astype(np.uint8), interpolation="none")
    ax.set_axis_off()
    height, width = plate.regions.shape
    # The room to the right and below is for the colour bar and the legend.
    ax.set(xlim=(0, 1.12 * width), ylim=(height + _CAPTION, 0))
    size = max(7, ax.bbox.width / ax.figure.dpi)
    for x, y, caption in captions:
        ax.text(x, y + 4, caption, ha="center", va="top", size=size, color=INK)
    legend = "Faint: the 95% interval contains 0. " * bool(brain_map.faint) + "Grey: no value."
    if brain_map.kind in ("pattern", "weight"):
        legend += " This describes the model and its prior, not the cohort."
    ax.text(0, height + _CAPTION, legend, va="bottom", size=size, color=INK)
    title = brain_map.title if title is None else title
    ax.set_title(title, loc="left", size=1.15 * size, weight="bold", **PLAIN)
    bar = ax.figure.colorbar(
        ScalarMappable(scale, brain_map.palette), ax.inset_axes((0.905, 0.2, 0.013, 0.72))
    )
    bar.ax.locator_params(nbins=5)
    bar.ax.tick_params(labelsize=size, length=2, pad=2)
    bar.set_label(brain_map.unit, size=size, labelpad=3, **PLAIN)
