"""Colours, labels and axes that all figures share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context, style
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from nimdtl._results import Results
from nimdtl._utils.feature_names import split_feature


def side_names(result: Results) -> tuple[str, str]:
    """The target's negative and positive side."""
    return result.task.name(result.target.negative), result.task.name(result.target.positive)


def region_label(column: Any) -> str:
    """A column's name: ``gm__Left Amygdala`` becomes ``Left Amygdala (gm)``."""
    if not isinstance(column, str):
        return f"Feature {column}"
    modality, region = split_feature(column)
    return f"{region} ({modality})" if modality and region else column


# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, INK, GREY = "#E69F00", "#56B4E9", "#1C2530", "#8A949E"
# The opacity of a value whose interval holds zero.
FAINT = 0.25
MARKERS = "os^Dv<>PX"

# For text that holds a user's names, which must never be read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

METRIC_LABELS = {
    "auc": "AUC",
    "c_index": "C-index",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
}

_LINE_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_STAGE_COLOURS = {
    2: [BLUE, VERMILION],
    3: [BLUE, ORANGE, "#9E2A00"],
    4: [BLUE, SKY, ORANGE, "#9E2A00"],
}
_LONGEST_LABEL = 44


def prepare(ax: Axes | None, width: float, height: float) -> Axes:
    """The caller's axes, or those of a new pyplot figure of this many inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def line_style(position: int) -> dict[str, Any]:
    """A colour and a dash, so that lines differ in grey print too."""
    return {
        "color": _LINE_COLOURS[position % len(_LINE_COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
        "zorder": 3 - position / 100,  # The first model is on top.
    }


def stage_colours(n_stages: int) -> list[Any]:
    """From cool for the healthiest stage to warm for the most ill."""
    return _STAGE_COLOURS.get(n_stages) or list(colormaps["plasma"](np.linspace(0, 0.85, n_stages)))


def shorten(name: Any) -> str:
    """A name on one line, short enough to leave room for the plot."""
    text, half = " ".join(str(name).split()), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> Legend:
    """A legend that shows each label as it is; matplotlib would hide those that start with "_"."""
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def label_rows(ax: Axes, names: Iterable[Any]) -> None:
    """Name the rows at y = 0, 1, 2 and so on, from the top down."""
    labels = list(map(shorten, names))
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def draw_intervals(ax: Axes, values: Any, low: Any, high: Any, colour: Any = BLUE) -> None:
    """A point and an interval in each row."""
    rows = np.arange(len(values))
    ax.hlines(rows, low, high, color=colour, linewidth=1.8, zorder=3)
    ax.scatter(values, rows, s=34, color=colour, edgecolor="white", linewidth=0.6, zorder=4)


def choose(kind: str, wanted: Any, known: Iterable[Any]) -> Any:
    """`wanted`, or by default the first that is known."""
    options = list(known)
    if not options:
        raise ValueError(f"There is no {kind} to plot.")
    if wanted is not None and wanted not in options:
        raise ValueError(f"There is no {kind} {wanted!r} to plot. Choose among {options}.")
    return options[0] if wanted is None else wanted


@contextmanager
def report_style() -> Iterator[None]:
    """Matplotlib's own defaults, and no redrawing of the user's figures."""
    with style.context("default"), rc_context({"interactive": False}):
        yield
