"""A comparison's brain maps, as files and for the page's viewer."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import deflate
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from nimdtl._results import SIGNATURE, Results
from nimdtl._utils.files import PathLike, atomic_path
from nimdtl._utils.images import write_compressed
from nimdtl.atlases import Atlas
from nimdtl.plotting import (
    FAINT,
    KIND_LABELS,
    BrainMap,
    Effects,
    draw_slices,
    draw_surface,
    for_display,
    in_mni_space,
    layers_of,
    report_style,
)
from nimdtl.report._figures import DPI
from nimdtl.report._wording import mapped_model

_LONGEST_STEM = 80
_MAX_LAYERS = 4
# In inches: a journal's page.
_WIDTH, _MAP_HEIGHT = 7.2, 3.25


def all_maps(result: Results) -> Iterator[tuple[str, str, list[BrainMap]]]:
    """The maps of each model and layer, without the selection of a model that keeps everything."""
    for model in result.regions["model"].unique():
        effects = Effects.of(result, model)
        kinds = [kind for kind in effects.kinds if effects.selects or kind != "selection_frequency"]
        for modality, layer in layers_of(effects).items():
            yield model, modality, list(map(layer.map, kinds))


def _stem(model: str, modality: str, taken: set[str]) -> str:
    """A name that is safe in any file system, and differs from those taken in any case."""
    text = "_".join(filter(None, (model, modality)))
    stem = wanted = re.sub(r"[^A-Za-z0-9_+@]+", "-", text).strip("-")[:_LONGEST_STEM] or "model"
    number = 1
    while stem.lower() in taken:
        number += 1
        stem = f"{wanted}-{number}"
    taken.add(stem.lower())
    return stem


def write_maps(result: Results, folder: PathLike) -> list[Path]:
    """Write each model's maps on its atlas's grid, and a picture of the leading model's.

    The files are ``MODEL[_MODALITY][_MEASURE]_KIND.nii.gz`` and ``maps.png``. The kinds are
    ``pattern`` and ``weight``, ``weight_std`` for a model that knows it, and
    ``selection_frequency`` for one that selects. ``cohort_effect[_MODALITY][_MEASURE].nii.gz`` is
    the cohort's own effect. Nothing is written if no column is named after a region.

    Parameters
    ----------
    result : Comparison
        From `nimdtl.compare`.
    folder : path
        Where to write. Files of the same names are replaced.

    Returns
    -------
    list of Path
        The files that were written.

    References
    ----------
    Haufe, S. et al. (2014). On the interpretation of weight vectors of linear models in
    multivariate neuroimaging. NeuroImage, 87, 96-110.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.report import write_maps
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("pooled", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> [path.name for path in write_maps(result, mkdtemp())]
    ['pooled_pattern.nii.gz', 'cohort_effect.nii.gz', 'pooled_weight.nii.gz', 'maps.png']
    """
    paths: list[Path] = []
    taken: set[str] = set()
    layers: set[str] = set()
    for model, layer, maps in all_maps(result):
        stem = _stem(model, layer, taken)
        for one in maps:
            name = f"{stem}_{one.kind}"
            if one.kind == "cohort_effect":
                if layer in layers:  # It is the same for every model.
                    continue
                layers.add(layer)
                name = _stem("cohort_effect", layer, taken)
            paths.append(Path(folder) / f"{name}.nii.gz")
            write_compressed(one.paint(), paths[-1])
    with report_style():
        if paths and (maps := _model_maps(result)):
            paths.append(Path(folder) / "maps.png")
            with atomic_path(paths[-1]) as draft:
                _draw_maps(maps).savefig(draft, format="png", dpi=DPI)
    return paths


def brain_figures(result: Results) -> dict[str, Figure]:
    """The cohort's own effects, and the lead model's maps with the first selection frequency."""
    cohort = _leading_maps(Effects.of(result, mapped_model(result)), "cohort_effect")
    figures = {"brain_cohort_effect": cohort, "brain_model": _model_maps(result)}
    return {name: _draw_maps(maps) for name, maps in figures.items() if maps}


def _leading_maps(effects: Effects, kind: str) -> list[BrainMap]:
    layers = list(layers_of(effects).values())[:_MAX_LAYERS]
    return [layer.map(kind) for layer in layers] if kind in effects.kinds else []


def _model_maps(result: Results) -> list[BrainMap]:
    lead = Effects.of(result, mapped_model(result))
    maps = _leading_maps(lead, "pattern") + _leading_maps(lead, "weight")
    for name in result.regions["model"].unique():
        if name != SIGNATURE and (effects := Effects.of(result, name)).selects:
            return maps + _leading_maps(effects, "selection_frequency")
    return maps


def _draw_maps(maps: list[BrainMap]) -> Figure:
    figure = Figure((_WIDTH, _MAP_HEIGHT * len(maps)))
    height = 1 / len(maps)
    for row, brain_map in enumerate(maps):
        ax = figure.add_axes((0.01, 1 - (row + 0.98) * height, 0.98, 0.89 * height))
        draw = draw_surface if in_mni_space(brain_map.atlas) else draw_slices
        draw(brain_map, ax)
    return figure


_VOXEL_SIZE = (2, 2, 2)
# Fewer shades of grey compress better.
_SHADES = 31
# Short of white, which is the colour of values near zero.
_BRIGHTEST = 186
_COLOURS = 65


def _packed(voxels: Any) -> str:
    return base64.b64encode(deflate.gzip_compress(voxels.tobytes("F"))).decode()


def _grid(atlas: Atlas) -> dict[str, Any]:
    shown, background = for_display(atlas, _VOXEL_SIZE)
    shades = np.round(np.asarray(background.dataobj) * _SHADES) * (_BRIGHTEST // _SHADES)
    return {
        "names": atlas.names,
        "shape": shown.shape,
        "origin": shown.affine[:3, 3].tolist(),
        "step": float(shown.affine[0, 0]),
        "regions": _packed(shown.positions.astype("<u2")),
        "anatomy": _packed(shades.astype(np.uint8)),
    }


def viewer_data(result: Results) -> dict[str, Any] | None:
    """What ``viewer.js`` reads, or None if no column is named after a region."""
    atlases: list[Atlas] = []
    maps, palettes = [], {}
    for model, modality, brain_maps in all_maps(result):
        # The menu keeps the model's own maps together.
        for one in sorted(brain_maps, key=lambda one: one.kind == "cohort_effect"):
            if one.atlas not in atlases:
                atlases.append(one.atlas)
            colours = colormaps[one.palette](np.linspace(0, 1, _COLOURS), bytes=True)
            palettes[one.palette] = colours[:, :3].tolist()
            values = [None if value is None else float(f"{value:.3g}") for value in one.values]
            maps.append(
                {"model": model, "modality": modality, "kind": KIND_LABELS[one.kind]}
                | {"grid": atlases.index(one.atlas), "values": values}
                | {"palette": one.palette, "ends": one.ends}
                | {"faint": np.flatnonzero(one.faint or []).tolist()}
            )
    if not maps:
        return None
    grids = list(map(_grid, atlases))
    return {"grids": grids, "maps": maps, "palettes": palettes, "faint": FAINT}
