"""Values by region on the cortex, with slices through the deep structures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from nibabel.affines import apply_affine, from_matvec
from nibabel.nifti1 import Nifti1Image
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from nimdtl._utils.types import Floats
from nimdtl.atlases import Atlas, load_atlas, pack, parse_region
from nimdtl.plotting._layers import BrainMap, choose_map
from nimdtl.plotting._regions import Effects
from nimdtl.plotting._style import FAINT, INK, PLAIN, prepare

_MARGIN_MM = 6
# Bounds the grid of an atlas whose affine is not in millimetres.
_MAX_EXTENT_MM = 240
# An atlas with less than this share of its voxels in the template's brain is in another space.
_LEAST_OVERLAP = 0.85
_SAMPLED_VOXELS = 20_000


def _on_grid(voxels: Any, affine: Any, grid: Any, shape: Any, order: int) -> Any:
    to_source = np.linalg.inv(affine) @ grid
    return ndimage.affine_transform(voxels, to_source, output_shape=shape, order=order)


@cache
def _template(name: str) -> tuple[Any, Any]:
    image: Any = nibabel.load(str(files("nimdtl._atlas_data") / "template" / name))
    return np.asarray(image.dataobj), image.affine


def _read_at(name: str, points: Any) -> Any:
    voxels, affine = _template(name)
    places = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
    return ndimage.map_coordinates(voxels, places, np.float32, order=1) / voxels.max()


def template_at(points: Any) -> tuple[Any, Any]:
    """The MNI template's brightness at points in millimetres, and whether they are in its brain."""
    return _read_at("head.nii.gz", points), _read_at("brain_mask.nii.gz", points) > 0.5


@lru_cache(maxsize=4)
def in_mni_space(atlas: Atlas) -> bool:
    """Whether nearly all of an atlas lies in the template's brain."""
    voxels = np.argwhere(atlas.positions)
    sample = voxels[:: 1 + len(voxels) // _SAMPLED_VOXELS]
    return bool(template_at(apply_affine(atlas.affine, sample))[1].mean() >= _LEAST_OVERLAP)


@lru_cache(maxsize=4)
def for_display(atlas: Atlas, voxel_size: tuple[int, int, int]) -> tuple[Atlas, Nifti1Image]:
    """The atlas on a grid in RAS order, and a background from 0 to 1 on the same grid.

    The background is the MNI template's brain, or the atlas's outline if it lies elsewhere.
    """
    spans = [np.flatnonzero(atlas.positions.any(axis=other)) for other in ((1, 2), (0, 2), (0, 1))]
    corners = np.stack(np.meshgrid(*(span[[0, -1]] for span in spans)), axis=-1).reshape(-1, 3)
    points = apply_affine(atlas.affine, corners)
    # An atlas of a few deep structures still gets the whole brain around it.
    low = np.minimum(points.min(axis=0), (-70, -104, -70)) - _MARGIN_MM
    high = np.maximum(points.max(axis=0), (70, 72, 80)) + _MARGIN_MM
    step = np.multiply(voxel_size, max(1, (high - low).max() / _MAX_EXTENT_MM))
    low = np.floor(low / step) * step
    shape = tuple(int(size) + 1 for size in (high - low) / step)
    grid = from_matvec(np.diag(step), low)
    positions = _on_grid(atlas.positions, atlas.affine, grid, shape, order=0)
    labelled = positions > 0
    if in_mni_space(atlas):
        brain = _on_grid(*_template("brain_mask.nii.gz"), grid, shape, order=0) > 0
        head = _on_grid(*_template("head.nii.gz"), grid, shape, order=1)
        background = brain * head / head[brain].max()
    else:
        # Two greys give the outline a rim.
        background = 0.4 * labelled + 0.5 * ndimage.binary_erosion(labelled)
    shown = replace(atlas, shape=shape, affine=grid, packed=pack(positions))
    return shown, Nifti1Image(background.astype(np.float32), grid)


# fsaverage lies in MNI305. From FreeSurfer's wiki, "CoordinateSystems".
_TO_MNI152 = np.array(
    [
        [0.9975, -0.0073, 0.0176, -0.0429],
        [0.0146, 1.0009, -0.0024, 1.5496],
        [-0.0130, -0.0093, 0.9971, 1.1840],
        [0, 0, 0, 1],
    ]
)
_DEEP = {
    *("accumbens", "amygdala", "brainstem", "caudate", "cerebellum", "chiasm", "diencephalon"),
    *("forebrain", "hippocampus", "pallidum", "putamen", "thalamus", "ventricle", "vermis"),
    "white",
}
# Where the atlas is read, from the white surface (0) to the pial one (1).
_DEPTHS = np.linspace(-0.25, 1.25, 7)
# The medial wall has almost no cortex.
_WALL_MM = 1.0
# In steps along the mesh, of about 3 mm each.
_REACH = 4
# A piece of a parcel with less than this share of its largest piece is a stray fragment.
_SPECK = 0.25


class View(NamedTuple):
    """Each pixel's region (from 1; 0 for none, -1 outside the brain) and its brightness."""

    regions: Any
    light: Any


class Hemisphere(NamedTuple):
    """A mesh. Multiplying by `average` takes the mean of each vertex and its neighbours."""

    white: Floats
    pial: Floats
    inflated: Floats
    faces: Any
    depth: Floats
    wall: Any
    average: Any


@cache
def hemisphere(side: str) -> Hemisphere:
    """The left or the right half of fsaverage5, which comes with nilearn."""
    from nilearn.datasets import fetch_surf_fsaverage

    files = fetch_surf_fsaverage("fsaverage5")
    read: dict[str, Any] = {
        name: nibabel.GiftiImage.from_filename(files[f"{name}_{side}"]).agg_data()
        for name in ("white", "pial", "infl", "sulc", "thick")
    }
    inflated, faces = read["infl"]
    edges = sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())))
    edges = edges + sparse.identity(len(inflated))
    average = sparse.csr_array(sparse.diags(1 / edges.sum(axis=1)) @ edges, dtype=np.float32)
    white, pial = (apply_affine(_TO_MNI152, read[name][0]) for name in ("white", "pial"))
    wall = _without_specks((average @ read["thick"] < _WALL_MM).astype(int), average) == 1
    return Hemisphere(white, pial, inflated.astype(float), faces, read["sulc"], wall, average)


def regions_at(atlas: Atlas, points: Floats) -> Any:
    """The region, from 1, at each point in millimetres."""
    voxels = np.rint(apply_affine(np.linalg.inv(atlas.affine), points)).astype(int)
    inside = ((voxels >= 0) & (voxels < atlas.shape)).all(axis=-1)
    found = np.zeros(inside.shape, int)
    found[inside] = atlas.positions[tuple(voxels[inside].T)]
    return found


def _named(atlas: Atlas) -> tuple[Any, Any]:
    """For the background and each region: whether its name is a deep structure's, and its side."""
    names = [None, *map(parse_region, atlas.names)]
    deep = [bool(name and _DEEP.intersection(name.structure.split())) for name in names]
    return np.array(deep), np.array([name.side or "" if name else "" for name in names])


def _lies_deep(atlas: Atlas) -> Any:
    """For the background and each region: whether most of it is in CerebrA's deep structures."""
    cerebra = load_atlas("cerebra")
    voxels = 2 * np.argwhere(cerebra.positions[::2, ::2, ::2])
    deep = _named(cerebra)[0][cerebra.positions[tuple(voxels.T)]]
    own = regions_at(atlas, apply_affine(cerebra.affine, voxels))
    return np.bincount(own, np.where(deep, 1, -1), len(atlas.ids) + 1) > 0


def _without_specks(labels: Any, average: Any) -> Any:
    """Give each small, separate piece of a parcel to the parcels around it."""
    rows, columns = average.nonzero()
    same = labels[rows] == labels[columns]
    pieces = connected_components(
        sparse.coo_array((same[same], (rows[same], columns[same]))), directed=False
    )[1]
    sizes = np.bincount(pieces)[pieces]
    largest = np.zeros(labels.max() + 1)
    np.maximum.at(largest, labels, sizes)
    labels = np.where(sizes < _SPECK * largest[labels], -1, labels)
    while (labels < 0).any():
        border = (labels[rows] < 0) & (labels[columns] >= 0)
        labels[rows[border]] = labels[columns[border]]
    return labels


def _shares(labels: Any, n_labels: int) -> Any:
    """From labels of shape (samples, vertices), how often each vertex has each."""
    vertices = np.broadcast_to(np.arange(labels.shape[1]), labels.shape)
    ones = np.ones(labels.size, np.float32)
    return sparse.csr_array((ones, (vertices.ravel(), labels.ravel())), (labels.shape[1], n_labels))


def parcels(atlas: Atlas) -> dict[str, Any]:
    """For each side, every vertex's region, from 1. The medial wall has 0."""
    deep, sides = _named(atlas)
    deep = deep | _lies_deep(atlas)
    deep[0] = True
    found = {}
    for side, other in (("left", "right"), ("right", "left")):
        mesh = hemisphere(side)
        points = mesh.white + _DEPTHS[:, None, None] * (mesh.pial - mesh.white)
        samples = regions_at(atlas, points)
        # Near the midline, the other hemisphere's regions are within reach.
        everywhere = np.argwhere(atlas.positions[::2, ::2, ::2]) * 2
        x = apply_affine(atlas.affine, everywhere)[:, 0]
        owners = atlas.positions[tuple(everywhere.T)]
        here = np.bincount(owners, (x < 0) == (side == "left"), len(deep))
        beyond = (here < 0.1 * np.bincount(owners, minlength=len(deep))) | (sides == other)
        votes = _shares(samples, len(deep)) @ sparse.diags(1.0 * ~(deep | beyond))
        for _ in range(_REACH):
            votes = mesh.average @ votes
        labels = votes.toarray().argmax(axis=1)
        # An atlas of a few regions must not spread over cortex that it leaves out.
        if np.mean(labels[~mesh.wall] > 0) < 0.9:
            labels[mesh.average @ (samples == labels).any(axis=0) < 0.5] = 0
        labels[mesh.wall] = 0
        found[side] = _without_specks(labels, mesh.average)
    return found


def _rasterize(corners: Floats, width: int) -> tuple[Any, Any, Floats]:
    """The covered pixels, the last triangle over each, and the pixel's barycentric weights."""
    low = np.ceil(corners.min(axis=1) - 0.5).astype(int)
    size = np.floor(corners.max(axis=1) + 0.5).astype(int) - low
    # Try every pixel in each triangle's bounding box.
    areas = size.prod(axis=1)
    face = np.repeat(np.arange(len(corners)), areas)
    row, column = np.divmod(np.arange(len(face)) - (areas.cumsum() - areas)[face], size[face, 0])
    row, column = row + low[face, 1], column + low[face, 0]
    x, y = corners.T[0][:, face] - (column + 0.5), corners.T[1][:, face] - (row + 0.5)
    # A vertex's weight is the area of the triangle between the pixel and the other two.
    weights = np.array([x[j] * y[k] - y[j] * x[k] for j, k in ((1, 2), (2, 0), (0, 1))])
    inside = np.flatnonzero((weights >= 0).all(axis=0))[::-1]
    pixels, last = np.unique((row * width + column)[inside], return_index=True)
    weights = weights[:, inside[last]].T
    return pixels, face[inside[last]], weights / weights.sum(axis=1, keepdims=True)


@cache
def _camera(side: str, view: str, width: int, height: int) -> tuple[Any, Any, Any, Any]:
    """The pixels that show cortex, their three vertices, the weights of those, and the light."""
    mesh = hemisphere(side)
    sign = -1 if (side == "left") == (view == "lateral") else 1
    # From a little below, so that the entorhinal and fusiform cortex show.
    tilt = np.radians(8 if view == "lateral" else 22)
    towards = np.array([sign * np.cos(tilt), 0, -np.sin(tilt)])
    right = np.array([0, sign, 0])
    points = mesh.inflated @ np.column_stack([right, np.cross(towards, right), towards])
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    points *= 0.96 * min((width, height) / np.ptp(points[:, :2], axis=0))
    points[:, :2] += (width / 2, height / 2)

    a, b, c = points[mesh.faces.T]
    normals = np.cross(b - a, c - a)
    front = mesh.faces[normals[:, 2] > 0]
    front = front[np.argsort(points[front, 2].sum(axis=1))]
    shown, faces, weights = _rasterize(points[front, :2], width)
    vertices = front[faces]

    at_vertices = np.zeros_like(points)
    np.add.at(at_vertices, mesh.faces, normals[:, None])
    facing = at_vertices[:, 2] / np.linalg.norm(at_vertices, axis=1)
    light = 0.70 + 0.28 * facing.clip(0) - 0.03 * mesh.depth.clip(-1, 1)
    return shown, vertices, weights, (light[vertices] * weights).sum(axis=1)


def surface_picture(labels: Any, side: str, view: str, width: int, height: int) -> View:
    """The lateral or the medial view of a hemisphere's parcels, with row 0 at the bottom."""
    shown, vertices, weights, light = _camera(side, view, width, height)
    average = hemisphere(side).average
    shares = _shares(labels[None], labels.max() + 1)
    # Borders follow the smoothed shares, not the edges of triangles.
    shares = (average @ (average @ shares)).toarray()
    candidates = labels[vertices]
    regions = candidates[:, 0].copy()
    mixed = np.flatnonzero(np.ptp(candidates, axis=1))
    near = shares[vertices[mixed, :, None], candidates[mixed, None, :]]
    regions[mixed] = candidates[mixed, (weights[mixed, :, None] * near).sum(axis=1).argmax(axis=1)]
    picture = View(np.full((height, width), -1), np.ones((height, width)))
    picture.regions.flat[shown], picture.light.flat[shown] = regions, light
    return picture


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


def surface_pixels(brain_map: BrainMap, scale: Normalize, step: int = 1) -> tuple[Any, Any]:
    """The picture of a map, with every `step`-th pixel, and its captions at the full size."""
    plate, captions = _plate(brain_map.atlas)
    values = np.array(brain_map.values, float)
    colours = colormaps[brain_map.palette](scale(values))[:, :3]
    faint = np.flatnonzero(brain_map.faint or [])
    colours[faint] = FAINT * colours[faint] + (1 - FAINT) * _FAINT_GROUND
    colours[np.isnan(values)] = _NO_VALUE
    # Region 0 has no value, and -1, the last, is the page.
    colours = np.vstack([[_NO_VALUE] * 3, colours, [1] * 3]).astype(np.float32) * 255
    regions, light = (one[::step, ::step] for one in plate)
    return (colours.take(regions, axis=0) * light[..., None]).astype(np.uint8), captions


def draw_surface(
    brain_map: BrainMap, ax: Axes, vmax: float | None = None, title: str | None = None
) -> None:
    """Draw a map whose atlas is in MNI space, with its colour bar, title and legend."""
    low, high = brain_map.ends
    scale = Normalize(low, high) if vmax is None else Normalize(np.sign(low) * vmax, vmax)
    pixels, captions = surface_pixels(brain_map, scale)
    ax.imshow(pixels, interpolation="none")
    ax.set_axis_off()
    height, width = pixels.shape[:2]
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
