"""Figures of a comparison, of a cohort and of the brain.

Each function draws on the matplotlib axes that it is given, or else on a new pyplot figure.
"""

from nimdtl.plotting._brain import plot_brain_map
from nimdtl.plotting._performance import (
    plot_calibration,
    plot_confusion,
    plot_decision_curve,
    plot_fold_scores,
    plot_kaplan_meier,
    plot_roc,
    plot_subgroups,
)
from nimdtl.plotting._regions import plot_region_effects
from nimdtl.plotting._subjects import plot_embedding, plot_violins
from nimdtl.plotting._surface import plot_surface_map
from nimdtl.plotting._transfer import plot_transfer, plot_transport

# isort: split
# For other sub-packages only.
from nimdtl.plotting._brain import draw_slices as draw_slices
from nimdtl.plotting._layers import layers_of as layers_of
from nimdtl.plotting._performance import draw_conversion_calibration as draw_conversion_calibration
from nimdtl.plotting._regions import CREDIBLE_SDS as CREDIBLE_SDS
from nimdtl.plotting._regions import Effects as Effects
from nimdtl.plotting._style import METRIC_LABELS as METRIC_LABELS
from nimdtl.plotting._style import PLAIN as PLAIN
from nimdtl.plotting._style import region_label as region_label
from nimdtl.plotting._style import report_style as report_style
from nimdtl.plotting._style import shorten as shorten
from nimdtl.plotting._style import side_names as side_names
from nimdtl.plotting._surface import draw_surface as draw_surface
from nimdtl.plotting._surface import in_mni_space as in_mni_space
from nimdtl.plotting._surface import surface_pixels as surface_pixels

__all__ = [
    "plot_brain_map",
    "plot_calibration",
    "plot_confusion",
    "plot_decision_curve",
    "plot_embedding",
    "plot_fold_scores",
    "plot_kaplan_meier",
    "plot_region_effects",
    "plot_roc",
    "plot_subgroups",
    "plot_surface_map",
    "plot_transfer",
    "plot_transport",
    "plot_violins",
]
