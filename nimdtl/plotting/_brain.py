"""A model's numbers on the brain."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from nimdtl.plotting._layers import BrainMap, choose_map
from nimdtl.plotting._regions import SIGNED, Effects
from nimdtl.plotting._style import FAINT, PLAIN
from nimdtl.plotting._surface import for_display

# From the temporal poles, through the hippocampi and the thalami, to the parietal lobes.
_CUTS = (-32, -20, -8, 8, 28, 48)
# Through the left precuneus and posterior cingulate.
_SAGITTAL_CUT = -8
_COLOUR_BAR_WIDTH = 0.09


def plot_brain_map(
    source: Any,
    kind: str = "pattern",
    *,
    model: str | None = None,
    modality: str | None = None,
    measure: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Any:
    """Draw slices through a model's map, or through the cohort's own effects.

    In red regions a higher value indicates the positive class, and in blue ones a lower value does.
    A region whose 95% interval contains 0 is faint. By default six slices are axial, and one is
    sagittal.

    Parameters
    ----------
    source : Comparison or fitted decoder
        A table's columns are matched by name to the comparison's `atlas`, by default CerebrA.
    kind : {"pattern", "cohort_effect", "weight", "weight_std", "selection_frequency"}
        What to show, as in `plot_region_effects`. By default the pattern.
    model : str, optional
        Which model of a comparison. By default the first.
    modality : str, optional
        Which modality of a multimodal model. By default the first.
    measure : str, optional
        Which measure, such as "thickness" or "area", if there are several. By default the first.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.
    **options : dict
        For `nilearn.plotting.plot_stat_map`, such as `display_mode`, `cut_coords` or `vmax`.

    Returns
    -------
    nilearn display
        The slices, with methods such as `savefig` and `add_contours`.

    References
    ----------
    Haufe, S. et al. (2014). On the interpretation of weight vectors of linear models in
    multivariate neuroimaging. NeuroImage, 87, 96-110.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_brain_map
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> display = plot_brain_map(result, "weight", cut_coords=[-20])
    >>> list(display.axes)
    [-20.0]
    """
    brain_map = choose_map(Effects.of(source, model), kind, modality, measure)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(11, 2.2), layout="none").add_axes((0.01, 0, 0.99, 0.88))
    return draw_slices(brain_map, ax, **options)


def draw_slices(brain_map: BrainMap, ax: Axes, **options: Any) -> Any:
    """Draw a map with nilearn, and return its display."""
    from nilearn.plotting import plot_stat_map

    usual_cuts = "display_mode" not in options and "cut_coords" not in options
    atlas, background = for_display(brain_map.atlas, (1, 1, 1))
    vmax = options.pop("vmax", brain_map.ends[1])
    vmin = options.pop("vmin", -vmax if brain_map.kind in SIGNED else 0)
    settings = {
        "display_mode": "z",
        "cut_coords": list(_CUTS) if usual_cuts else None,
        "bg_img": background,
        "black_bg": False,
        "dim": 0.8,
        "cmap": brain_map.palette,
        "threshold": 1e-12 * vmax,
        "resampling_interpolation": "nearest",
        "draw_cross": False,
    } | options
    if brain_map.faint and "transparency" not in options:
        settings["transparency"] = atlas.paint(np.where(brain_map.faint, FAINT, 1))
    if settings.pop("colorbar", True):
        _add_colour_bar(ax, settings["cmap"], vmin, vmax, brain_map.unit)
    legend = ". Faint: the 95% interval contains 0." * bool(brain_map.faint)
    if title := settings.pop("title", brain_map.title + legend):
        ax.text(0, 1, title, transform=ax.transAxes, va="bottom", size=9, weight="bold", **PLAIN)
    annotate = settings.pop("annotate", True)
    settings |= {"vmin": vmin, "vmax": vmax, "colorbar": False, "annotate": False}
    with warnings.catch_warnings():
        # A modality that the model does not use has a map of zeros.
        warnings.filterwarnings("ignore", "empty mask")
        image = brain_map.paint(atlas)
        display = plot_stat_map(image, axes=ax, **settings)
        if usual_cuts:
            settings |= {"display_mode": "x", "cut_coords": [_SAGITTAL_CUT]}
            (sagittal,) = plot_stat_map(image, axes=ax, **settings).axes.values()
            # nilearn has no mode for this mixture, but lays out whichever cuts a display holds.
            sagittal.ax.set_axes_locator(display.axes[_CUTS[0]].ax.get_axes_locator())
            display.axes["x"] = sagittal
    if annotate:
        display.annotate(size=8)
    return display


def _add_colour_bar(ax: Axes, palette: Any, vmin: float, vmax: float, label: str) -> None:
    left, bottom, width, height = ax.get_position().bounds
    bar = _COLOUR_BAR_WIDTH * width
    ax.set_position((left, bottom, width - bar, height))
    figure: Any = ax.figure
    place = (left + width - 0.74 * bar, bottom + 0.12 * height, 0.12 * bar, 0.76 * height)
    colours, ticks = ScalarMappable(Normalize(vmin, vmax), palette), np.linspace(vmin, vmax, 3)
    drawn = figure.colorbar(colours, figure.add_axes(place))
    drawn.set_ticks(ticks, labels=[f"{tick:.2g}".replace("-", "−") for tick in ticks], size=8)
    drawn.set_label(label, size=8, labelpad=2, **PLAIN)
    drawn.ax.yaxis.set_label_position("left")
