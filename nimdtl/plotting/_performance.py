"""Plots of how well models do, for two classes and for the time to conversion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from nimdtl._results import Results
from nimdtl.domains import pool_name
from nimdtl.metrics import wilson_interval
from nimdtl.plotting._style import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    METRIC_LABELS,
    ORANGE,
    PLAIN,
    VERMILION,
    add_legend,
    choose,
    draw_intervals,
    label_rows,
    line_style,
    prepare,
    shorten,
    side_names,
)

Models = str | Sequence[str] | None

_PEOPLE_PER_BIN = 60


def _names(result: Results, models: Models) -> list[str]:
    known = result.summary.index.tolist()
    if models is None:
        return known
    return [
        choose("model", name, known) for name in ([models] if isinstance(models, str) else models)
    ]


def _require_classes(result: Results) -> None:
    if result.task.is_timed:
        raise ValueError("This figure is for two classes. For times, use `plot_kaplan_meier`.")


def _with_probabilities(result: Results, models: Models) -> list[tuple[int, str]]:
    """The models that give probabilities, each with its position, which sets its style."""
    _require_classes(result)
    names = _names(result, models)
    found = [one for one in enumerate(names) if pd.notna(result.summary.loc[one[1], "brier"])]
    if not found:
        raise ValueError(f"None of the models {names} gives probabilities. Choose another.")
    return found


def _unit_square(ax: Axes | None) -> Axes:
    ax = prepare(ax, 4.6, 4.6)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    return ax


def plot_roc(result: Results, models: Models = None, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of all held-out scores. A dot marks the model's own threshold.

    The AUC compares people within a fold only, so it can differ a little from the curve's area.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`.
    models : str or list of str, optional
        The models to show. By default all.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_roc
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> plot_roc(result).get_ylabel()
    'Sensitivity (pMCI)'
    """
    _require_classes(result)
    names = _names(result, models)
    ax = _unit_square(ax)
    by_model = result.predictions.groupby("model")
    lines, labels = [], []
    for position, name in enumerate(names):
        table, style = by_model.get_group(name), line_style(position)
        curve = roc_curve(table["positive"], table["score"].rank())[:2]
        lines += ax.plot(*curve, **style)
        sensitivity, specificity = result.summary.loc[name, ["sensitivity", "specificity"]]
        ax.scatter(1 - specificity, sensitivity, s=24, color=style["color"], zorder=4)
        auc, low, high = result.summary.loc[name, ["auc", "auc_low", "auc_high"]]
        labels.append(f"{shorten(name)}: {auc:.2f} ({low:.2f}–{high:.2f})")
    add_legend(ax, lines, labels, loc="lower right", title="AUC (95% CI)", title_fontsize="small")
    negative, positive = map(shorten, side_names(result))
    ax.set_xlabel(f"1 − specificity ({negative})", **PLAIN)
    ax.set_ylabel(f"Sensitivity ({positive})", **PLAIN)
    return ax


def plot_calibration(
    result: Results, models: Models = None, *, n_bins: int | None = None, ax: Axes | None = None
) -> Axes:
    """The share of positive scans against their predicted probability, at the cohort's prevalence.

    The first model's bins have 95% intervals, by Wilson's method on the people in each.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`.
    models : str or list of str, optional
        The models to show. By default all. Those without probabilities are left out.
    n_bins : int, optional
        Bins of equal counts. By default one per 60 people, from 3 to 10.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_calibration
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> plot_calibration(result).get_xlabel()
    'Predicted probability of pMCI'
    """
    shown = _with_probabilities(result, models)
    if n_bins is None:
        n_bins = min(max(result.predictions["participant_id"].nunique() // _PEOPLE_PER_BIN, 3), 10)
    ax = _unit_square(ax)
    by_model = result.predictions.groupby("model")
    lines: list[Any] = []
    labels = []
    for position, name in shown:
        table, style = by_model.get_group(name), line_style(position)
        edges = np.quantile(table["probability"], np.linspace(0, 1, n_bins + 1)[1:-1])
        bins = table.groupby(np.searchsorted(edges, table["probability"]))
        predicted, observed = bins[["probability", "positive"]].mean().to_numpy().T
        marker = MARKERS[position % len(MARKERS)]
        if not lines:
            people = bins.size() * table["participant_id"].nunique() / len(table)
            low, high = wilson_interval(observed, people.to_numpy())
            ax.vlines(predicted, low, high, color=style["color"], linewidth=0.9)
        lines += ax.plot(predicted, observed, marker=marker, markersize=4, **style)
        brier, slope = result.summary.loc[name, ["brier", "calibration_slope"]]
        labels.append(
            f"{shorten(name)}: {brier:.3f}" + ("" if np.isnan(slope) else f", {slope:.2f}")
        )
    add_legend(
        ax, lines, labels, loc="lower right", title="Brier score, slope", title_fontsize="small"
    )
    positive = shorten(side_names(result)[1])
    ax.set_xlabel(f"Predicted probability of {positive}", **PLAIN)
    ax.set_ylabel(f"Observed proportion of {positive}", **PLAIN)
    return ax


def plot_decision_curve(result: Results, models: Models = None, *, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on each model, beside acting on everyone and on no one.

    A model is useful at the thresholds where its curve lies above both.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`. Its `prevalence` applies.
    models : str or list of str, optional
        The models to show. By default all. Those without probabilities are left out.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_decision_curve
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> plot_decision_curve(result).get_ylabel()
    'Net benefit'
    """
    shown = _with_probabilities(result, models)
    ax = prepare(ax, 5.2, 4.2)
    lines, labels = [], []
    for position, name in shown:
        curve = result.decision_curve[result.decision_curve["model"] == name]
        lines += ax.plot(curve["threshold"], curve["net_benefit"], **line_style(position))
        labels.append(shorten(name))
    lines += ax.plot(curve["threshold"], curve["treat_all"], color=GREY, linewidth=1)
    lines += ax.plot([0, 1], [0, 0], color=INK, linewidth=0.8)
    add_legend(ax, lines, [*labels, "Treat all", "Treat none"], loc="upper right")
    most = result.settings["prevalence"]
    ax.set(xlim=(0, 1), ylim=(-0.15 * most, 1.1 * most), ylabel="Net benefit")
    ax.set_xlabel(f"Threshold probability of {shorten(side_names(result)[1])}", **PLAIN)
    return ax


def plot_confusion(result: Results, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """One model's confusion matrix, in scans and as a share of each true class.

    With repeated folds, a count is the mean over the repeats.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`.
    model : str, optional
        The model to show. By default the first.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_confusion
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> plot_confusion(result).get_xlabel()
    'Predicted'
    """
    _require_classes(result)
    model = choose("model", model, result.summary.index)
    cells = ["true_positive", "false_negative", "false_positive", "true_negative"]
    counts = result.confusion.set_index("model").loc[model, cells].to_numpy(float).reshape(2, 2)
    shares = counts / counts.sum(axis=1, keepdims=True)
    ax = prepare(ax, 3.8, 3.4)
    ax.imshow(shares, vmin=0, vmax=1, cmap=LinearSegmentedColormap.from_list("", ["white", BLUE]))
    for (row, column), share in np.ndenumerate(shares):
        text = f"{round(counts[row, column], 1):g}\n{share:.0%}"
        ax.text(column, row, text, ha="center", va="center", color="white" if share > 0.7 else INK)
    names = [shorten(name) for name in side_names(result)][::-1]
    ax.set_xticks([0, 1], names, **PLAIN)
    ax.set_yticks([0, 1], names, **PLAIN)
    ax.set(xlabel="Predicted", ylabel="True")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _forest_plot(ax: Axes | None, table: pd.DataFrame, names: Any, metric: str) -> Axes:
    choose("metric", metric, [name for name in METRIC_LABELS if name in table])
    ax = prepare(ax, 6.4, 1 + 0.32 * len(table))
    draw_intervals(ax, table[metric], table[f"{metric}_low"], table[f"{metric}_high"])
    if metric in ("auc", "c_index", "balanced_accuracy"):
        ax.axvline(0.5, color=GREY, linewidth=0.8, zorder=0)
    label_rows(ax, names)
    ax.set_xlabel(f"{METRIC_LABELS[metric]}, with 95% CI")
    return ax


def plot_fold_scores(
    result: Results, models: Models = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each model's score over all folds, with its 95% interval.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`.
    models : str or list of str, optional
        The models to show. By default all.
    metric : str, optional
        One of `nimdtl.metrics.METRICS`. By default the AUC, or the C-index of a time to conversion.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_fold_scores
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> plot_fold_scores(result, metric="sensitivity").get_xlabel()
    'Sensitivity, with 95% CI'
    """
    names, metric = _names(result, models), metric or result.measure
    return _forest_plot(ax, result.summary.loc[names], names, metric)


def plot_subgroups(
    result: Results, model: str | None = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """One model's score and 95% interval in everyone, and by sex, site and the like.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`, made with `confounds` or `site`.
    model : str, optional
        The model to show. By default the first.
    metric : str, optional
        One of `nimdtl.metrics.METRICS`. By default the AUC, or the C-index of a time to conversion.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_subgroups
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> X = cohort.X.join(cohort.participants["sex"])
    >>> result = compare("stage", X, cohort.y, target=cohort.target, cv=3, confounds=["sex"])
    >>> len(plot_subgroups(result).get_yticks())
    3
    """
    if result.subgroups.empty:
        raise ValueError("The comparison has no subgroups. Give `compare` a site, or sex.")
    model = choose("model", model, result.summary.index)
    groups = result.subgroups[result.subgroups["model"] == model]
    joint = ", " if result.task.is_timed else " + "
    sizes = groups.filter(regex="^n_").astype(str).agg(joint.join, axis=1)
    names = [
        f"{row.variable}: {pool_name((row.level,))} ({size})"
        for row, size in zip(groups.itertuples(), sizes, strict=True)
    ]
    table = pd.concat([result.summary.loc[[model]], groups])
    return _forest_plot(ax, table, ["Everyone", *names], metric or result.measure)


_GROUPS = {"low": (BLUE, ":"), "middle": (ORANGE, "--"), "high": (VERMILION, "-")}
_MOST_TICKS = 8


def _top(shares: Any) -> float:
    """The end of an axis that fits these shares, with room for a legend."""
    return float(np.clip(1.15 * np.nanmax(np.append(shares, 0)), 0.05, 1))


def _of_model(result: Results, table: pd.DataFrame, model: str | None) -> pd.DataFrame:
    if not result.task.is_timed:
        raise ValueError("This figure is for the time to conversion. Give `time` and `event`.")
    return table[table["model"] == choose("model", model, result.summary.index)]


def plot_kaplan_meier(result: Results, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The share who have converted, by held-out risk, with 95% bands and the numbers at risk.

    Parameters
    ----------
    result : Comparison
        The result of `nimdtl.compare`, for the time to conversion.
    model : str, optional
        The model whose risk forms the groups. By default the first.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_kaplan_meier
    >>> study = datasets.make_cohort((0, 15, 15, 0), n_regions=4)
    >>> y = study.conversion.clip(upper=36).to_frame()
    >>> y = y.assign(event=study.y == "pMCI", diagnosis="MCI")
    >>> len(plot_kaplan_meier(compare("stage", study.X, y, cv=2)).lines)
    2
    """
    table, ax = _of_model(result, result.risk_groups, model), prepare(ax, 6.4, 4.8)
    last = table["month"].max()
    step = next((k for k in (1, 3, 6, 12, 24) if last / k < _MOST_TICKS), 60)
    ticks, lines, names = np.arange(0, last * 1.001, step), [], []
    ax.set(
        xlim=(0, last), ylim=(0, _top(table["high"])), xticks=ticks, xlabel="Months from baseline"
    )

    def write(text: str, x: float, line: int, shift: int = 0, **style: Any) -> None:
        style |= {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        ax.annotate(text, (x, 0), (shift, -44 - 12 * line), size="small", **style)

    write("Number at risk", 0, 0, ha="left", weight="bold")
    for place, (group, curve) in enumerate(list(table.groupby("group", sort=False))[::-1], 1):
        colour, dash = _GROUPS[group]
        month = curve["month"].to_numpy()
        lines += ax.step(month, curve["converted"], dash, where="post", color=colour)
        ax.fill_between(
            month, curve["low"], curve["high"], step="post", color=colour, alpha=0.13, lw=0
        )
        names.append(f"{group.capitalize()} risk")
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(month, ticks)]
        for tick, number in zip(ticks, at_risk, strict=True):
            write(str(number), tick, place, ha="center", color=colour)
        write(group.capitalize(), 0, place, -16, ha="right", color=colour)
    ax.set_ylabel("Converted")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, lines, names, loc="upper left")
    return ax


def draw_conversion_calibration(result: Results, model: str, ax: Axes) -> None:
    """Each risk group's observed share against its predicted one, at each of the chosen months."""
    table, ax = _of_model(result, result.calibration, model), prepare(ax, 4.8, 4.8)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    lines, names = [], []
    for place, (month, points) in enumerate(table.groupby("month")):
        style, marker = line_style(place), MARKERS[place % len(MARKERS)]
        lines += ax.plot(
            points["predicted"], points["converted"], marker=marker, clip_on=False, **style
        )
        ax.vlines(points["predicted"], points["low"], points["high"], style["color"], alpha=0.4)
        names.append(f"By month {month:g}")
    top = _top(table[["predicted", "converted", "high"]])
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted", ylabel="Observed, with 95% CI")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, lines, names, loc="lower right")
