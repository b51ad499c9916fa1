"""The subjects themselves, by stage."""

from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from nimdtl._features import Standardizer
from nimdtl._utils.types import Floats
from nimdtl.domains import as_labels, class_name, infer_stages, labels_in, resolve_stages
from nimdtl.plotting._style import (
    GREY,
    INK,
    MARKERS,
    PLAIN,
    add_legend,
    choose,
    prepare,
    region_label,
    shorten,
    stage_colours,
)

_TSNE_COMPONENTS = 30
_TSNE_ITERATIONS = 400
_VIOLIN_POINTS = 60
_FEWEST_FOR_VIOLIN = 8


def _rows_by_stage(y: Any, stages: Any, n_rows: int) -> dict[str, NDArray[np.intp]]:
    labels = pd.Series(as_labels(y))
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows and y has {len(labels)}. Give one of each.")
    order = infer_stages(y) if stages is None else resolve_stages(y, stages)
    pools = order or [(label,) for label in labels_in(y)]
    column = getattr(y, "name", None)
    return {class_name(pool, column): np.flatnonzero(labels.isin(pool)) for pool in pools}


def draw_groups(ax: Axes, groups: Sequence[Floats], colours: Sequence[Any]) -> list[Any]:
    """Scatter each group's points in its own colour and shape."""
    size = float(np.clip(8000 / sum(map(len, groups)), 4, 22))
    styles = zip(groups, colours, cycle(MARKERS))
    return [
        ax.scatter(points[:, 0], points[:, 1], size, color=colour, marker=marker, alpha=0.7, lw=0)
        for points, colour, marker in styles
    ]


def plot_embedding(
    X: Any,
    y: Any,
    method: str = "pca",
    *,
    stages: Any = None,
    max_scans: int = 2000,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The scans in two dimensions, coloured by stage. The diagnoses do not shape the embedding.

    Parameters
    ----------
    X : array or DataFrame of shape (scans, regions)
        The table of regions. Columns are z-scored, and missing values are imputed.
    y : array-like of shape (scans,)
        The diagnosis of each scan.
    method : {"pca", "tsne"}, default="pca"
        Principal component analysis, or t-SNE of the first 30 components.
    stages : list, optional
        All diagnoses, from healthy to ill.
    max_scans : int, default=2000
        A larger cohort is shown by a random sample of this size.
    random_state : int, default=0
        Seeds that sample and the embedding.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    References
    ----------
    van der Maaten, L. and Hinton, G. (2008). Visualizing data using t-SNE. Journal of Machine
    Learning Research, 9, 2579-2605.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> from nimdtl.plotting import plot_embedding
    >>> cohort = make_cohort(30, n_regions=4)
    >>> [text.get_text() for text in plot_embedding(cohort.X, cohort.y).get_legend().get_texts()]
    ['NC', 'sMCI', 'pMCI', 'AD']
    """
    choose("method", method, ["pca", "tsne"])
    values = pd.DataFrame(X).select_dtypes("number").to_numpy(float)
    by_stage = _rows_by_stage(y, stages, len(values))
    shown = np.sort(np.random.default_rng(random_state).permutation(len(values))[:max_scans])
    Z = Standardizer.fit(values[shown]).transform(values[shown])
    if len(Z) < 4 or Z.any(axis=0).sum() < 2:
        raise ValueError("An embedding needs at least four scans and two columns that vary.")
    if method == "pca":
        pca = PCA(2, random_state=random_state)
        points = pca.fit_transform(Z)
        shares = enumerate(pca.explained_variance_ratio_, 1)
        labels = [f"Component {number} ({share:.0%} of variance)" for number, share in shares]
    else:
        points, labels = _tsne(Z, random_state), ["t-SNE 1", "t-SNE 2"]
    ax = prepare(ax, 4.8, 4.6)
    groups = [points[np.isin(shown, rows)] for rows in by_stage.values()]
    legend_above(ax, draw_groups(ax, groups, stage_colours(len(groups))), by_stage)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    if method == "tsne":
        ax.set(xticks=[], yticks=[])
    return ax


def _tsne(Z: Floats, random_state: int) -> Floats:
    from sklearn.manifold import TSNE

    leading = PCA(min(_TSNE_COMPONENTS, *Z.shape), random_state=random_state).fit_transform(Z)
    perplexity = min(30, (len(Z) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, random_state=random_state)
    return tsne.fit_transform(leading)


def legend_above(ax: Axes, handles: list[Any], stages: Any, n_columns: int = 4) -> None:
    """Name the groups over the plot, where the legend hides no point."""
    labels = list(map(shorten, stages))
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": n_columns}
    add_legend(ax, handles, labels, markerscale=1.5, handletextpad=0.4, columnspacing=1.2, **place)


def plot_violins(
    X: Any, y: Any, regions: Sequence[Any], *, stages: Any = None, ax: Axes | None = None
) -> Axes:
    """Some regions' distributions in each stage, as z-scores against the first stage.

    Each violin holds the median and the quartiles. Fewer than eight scans are drawn as points.

    Parameters
    ----------
    X : array or DataFrame of shape (scans, regions)
        The table of regions.
    y : array-like of shape (scans,)
        The diagnosis of each scan.
    regions : list
        Columns of `X`, such as those with the largest pattern.
    stages : list, optional
        All diagnoses, from healthy to ill.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> from nimdtl.plotting import plot_violins
    >>> cohort = make_cohort(30)
    >>> plot_violins(cohort.X, cohort.y, ["Left Hippocampus", "Left Amygdala"]).get_ylabel()
    'z-score against NC'
    """
    table = pd.DataFrame(X)
    regions = [regions] if isinstance(regions, str) else list(regions)
    if unknown := [region for region in regions if region not in table]:
        raise ValueError(f"X has no columns {unknown}. Name some of its own.")
    table = table[regions].astype(float)
    by_stage = _rows_by_stage(y, stages, len(table))
    first, first_rows = next(iter(by_stage.items()))
    spread = table.iloc[first_rows].std()
    scores = (table - table.iloc[first_rows].mean()) / spread.where(spread > 0, table.std())

    ax = prepare(ax, 1.2 + 1.5 * len(regions), 3.6)
    colours, width = stage_colours(len(by_stage)), 0.8 / len(by_stage)
    for stage, (rows, colour) in enumerate(zip(by_stage.values(), colours, strict=True)):
        for place, column in enumerate(scores.to_numpy()[rows].T):
            at = place - 0.4 + (stage + 0.5) * width
            _draw_violin(ax, column[np.isfinite(column)], at, 0.95 * width, colour)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    labels = [fill(shorten(region_label(region)), 20) for region in regions]
    ax.set_xticks(range(len(regions)), labels, fontsize="small", **PLAIN)
    ax.set_xlim(-0.55, len(regions) - 0.45)
    ax.set_ylabel(f"z-score against {shorten(first)}", **PLAIN)
    legend_above(ax, [Patch(color=colour, alpha=0.8) for colour in colours], by_stage)
    return ax


def _draw_violin(ax: Axes, values: Floats, at: float, width: float, colour: Any) -> None:
    if values.size < _FEWEST_FOR_VIOLIN or not np.ptp(values):
        ax.plot(np.full(values.size, at), values, "o", color=colour, markersize=3.5)
        return
    parts: Any = ax.violinplot(values, [at], widths=width, showextrema=False, points=_VIOLIN_POINTS)
    parts["bodies"][0].set(facecolor=colour, edgecolor="none", alpha=0.8)
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    ax.plot([at, at], [low, high], color=INK, linewidth=1.4)
    ax.plot(at, median, "o", color="white", markeredgecolor=INK, markersize=3.5)
