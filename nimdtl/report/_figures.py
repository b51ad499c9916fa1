"""The report's figures, drawn apart from pyplot and from the user's style."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from nimdtl import plotting
from nimdtl._results import CLINICAL_ONLY, SIGNATURE, Results
from nimdtl._utils.files import atomic_path
from nimdtl.plotting import Effects
from nimdtl.report._tables import stages_of
from nimdtl.report._wording import lead_model, transfer_pair

# Text stays text, and the same results give the same file.
_EDITABLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "nimdtl"}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_figures(figures: Mapping[str, Figure], folder: Path, figure_format: str) -> None:
    """Write each figure as ``NAME.svg`` or ``NAME.pdf``, with text that can be edited."""
    with rc_context(_EDITABLE):  # type: ignore[arg-type]
        for name, figure in figures.items():
            with atomic_path(folder / f"{name}.{figure_format}") as draft:
                figure.savefig(
                    draft, format=figure_format, dpi=300, metadata=_UNDATED[figure_format]
                )


DPI = 140
EMBEDDED_SCANS = {"pca": 2000, "tsne": 400}
_N_VIOLINS = 6
_WIDTH = 10
_MAX_CURVES = 4
_REGIONS_DRAWN = 12


def _panels(height: float, *plots: Callable[..., Any]) -> Figure:
    """A row of panels. Each plot is called with its `ax`."""
    figure = Figure((_WIDTH, height), layout="constrained")
    for ax, plot in zip(figure.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
        plot(ax=ax)
    return figure


def _diagnoses(result: Results) -> Any:
    return result.cohort["diagnosis"].rename(result.task.column)


def distinct_models(result: Results) -> list[str]:
    """The models, without those that are copies of another on this cohort."""
    return [name for name in result.summary.index if name not in result.settings["identical"]]


def curve_models(result: Results) -> list[str]:
    """As many models as one plot can tell apart, starting with those that the answer names."""
    names = distinct_models(result)
    named = {lead_model(result), *(transfer_pair(result) or ()), SIGNATURE, CLINICAL_ONLY}
    kept = sorted(names, key=lambda name: name not in named)[:_MAX_CURVES]
    return sorted(kept, key=names.index)


def discrimination(result: Results, model: str) -> Figure:
    """ROC curves, and one model's confusion matrix."""
    roc = partial(plotting.plot_roc, result, curve_models(result))
    return _panels(4.2, roc, partial(plotting.plot_confusion, result, model))


def calibration(result: Results) -> Figure:
    """Calibration and decision curves."""
    plots = plotting.plot_calibration, plotting.plot_decision_curve
    return _panels(4.2, *(partial(plot, result, curve_models(result)) for plot in plots))


def fold_scores(result: Results) -> Figure:
    """Every model's AUC, with its interval."""
    names = distinct_models(result)
    return _panels(0.8 + 0.3 * len(names), partial(plotting.plot_fold_scores, result, names))


def subgroups(result: Results, model: str) -> Figure:
    """One model's AUC by sex and site."""
    height = 1.1 + 0.24 * (result.subgroups["model"] == model).sum()
    return _panels(height, partial(plotting.plot_subgroups, result, model))


def transfer(model: Any) -> Figure:
    """The posterior of the strength of transfer."""
    return _panels(2.3, partial(plotting.plot_transfer, model))


def transport(result: Results, model: str) -> Figure:
    """The subjects before and after a transport model moved them."""
    figure, own = Figure((_WIDTH, 4.3), layout="constrained"), ~result.cohort["external"].to_numpy()
    X, y = result.inputs(model)[0][own], _diagnoses(result)[own]
    people = result.cohort["participant_id"][own]
    plotting.plot_transport(result.models[model], X, y, groups=people, axes=figure.subplots(1, 2))
    return figure


def region_effects(result: Results, model: str, *kinds: str) -> Figure:
    """The leading regions by each of these kinds, side by side."""
    n_regions = min(_REGIONS_DRAWN, len(Effects.of(result, model).table))
    plot = partial(plotting.plot_region_effects, result, model=model, n_regions=n_regions)
    figure = _panels(1 + 0.24 * n_regions, *(partial(plot, kind) for kind in kinds))
    for ax in figure.axes:
        ax.tick_params(labelsize="small")
        ax.xaxis.label.set_fontsize("small")
    return figure


def violins(result: Results, model: str) -> Figure:
    """The regions with the largest cohort effect, stage by stage."""
    X, y = result.inputs(model)[0], _diagnoses(result)
    regions = Effects.of(result, model).top(_N_VIOLINS, "cohort_effect").index
    return _panels(3.5, partial(plotting.plot_violins, X, y, regions, stages=stages_of(result)))


def embeddings(result: Results, model: str) -> Figure | None:
    """PCA beside t-SNE, if at least two regions vary."""
    X = result.inputs(model)[0][Effects.of(result, model).table.index]
    if (X.max() > X.min()).sum() < 2:
        return None
    plot = partial(plotting.plot_embedding, X, _diagnoses(result), stages=stages_of(result))
    return _panels(4.3, *(partial(plot, name, max_scans=n) for name, n in EMBEDDED_SCANS.items()))
