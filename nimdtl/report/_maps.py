"""A comparison's brain maps, as images and as a figure."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from nimdtl._results import Results
from nimdtl._utils.files import PathLike, atomic_path
from nimdtl._utils.images import write_compressed
from nimdtl.plotting import (
    Effects,
    draw_slices,
    draw_surface,
    in_mni_space,
    layers_of,
    report_style,
)

_LONGEST_STEM = 80
_MAX_LAYERS = 4
# In inches: a journal's page.
_WIDTH, _MAP_HEIGHT = 7.2, 3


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
    paths = write_images(result, Path(folder), result.regions["model"].unique())
    with report_style():
        if paths and (figure := brain_figure(Effects.of(result), "pattern")):
            paths.append(Path(folder) / "maps.png")
            with atomic_path(paths[-1]) as draft:
                figure.savefig(draft, format="png", dpi=140)
    return paths


def write_images(result: Results, folder: Path, models: Iterable[str]) -> list[Path]:
    """Write these models' maps, without the selection of one that keeps everything."""
    paths: list[Path] = []
    taken: set[str] = set()
    layers: set[str] = set()
    for model in models:
        effects = Effects.of(result, model)
        kinds = [kind for kind in effects.kinds if effects.selects or kind != "selection_frequency"]
        for key, layer in layers_of(effects).items():
            stem = _stem(model, key, taken)
            for kind in kinds:
                if kind == "cohort_effect" and key in layers:  # It is the same for every model.
                    continue
                name = _stem(kind, key, taken) if kind == "cohort_effect" else f"{stem}_{kind}"
                paths.append(folder / f"{name}.nii.gz")
                write_compressed(layer.map(kind).paint(), paths[-1])
            layers.add(key)
    return paths


def brain_figure(effects: Effects, kind: str) -> Figure | None:
    """A row for each of the first measures, which its colour bar names."""
    layers = list(layers_of(effects).values())[:_MAX_LAYERS]
    if not layers:
        return None
    figure, height = Figure((_WIDTH, _MAP_HEIGHT * len(layers))), 1 / len(layers)
    for row, layer in enumerate(layers):
        ax = figure.add_axes((0.01, 1 - (row + 0.99) * height, 0.96, 0.98 * height))
        brain_map = layer.map(kind)
        brain_map = replace(brain_map, unit=f"{layer.label}\n{brain_map.unit}".strip())
        (draw_surface if in_mni_space(layer.atlas) else draw_slices)(brain_map, ax, title="")
    return figure
