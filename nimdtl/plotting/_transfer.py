"""What a fitted model took from the other stages."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from nimdtl._features import final_step, find_attribute
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.types import Floats
from nimdtl.classifiers import OTTransferClassifier, replay_transport
from nimdtl.domains import class_name, people_of
from nimdtl.plotting._style import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    PLAIN,
    VERMILION,
    prepare,
    shorten,
    stage_colours,
)
from nimdtl.plotting._subjects import draw_groups, legend_above


def plot_transfer(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the posterior of how strongly the other stages' direction carries over.

    Parameters
    ----------
    model : estimator
        A fitted `StageTransferClassifier`, or a pipeline or decoder around one.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the bar chart.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier, datasets
    >>> from nimdtl.plotting import plot_transfer
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> model = StageTransferClassifier(cohort.target).fit(cohort.X, cohort.y)
    >>> plot_transfer(model).get_ylabel()
    'Posterior probability'
    """
    posterior = find_attribute(model, "transfer_posterior_")
    if posterior is None:
        raise ValueError(f"Expected a fitted stage transfer model; got {model!r:.60}.")
    ax = prepare(ax, 5.2, 2.8)
    strength = posterior.index.to_numpy()
    colours = np.select([strength > 0, strength < 0], [BLUE, VERMILION], GREY)
    ax.bar(strength, posterior, width=0.08, color=colours)
    ax.set_xticks(
        [-0.8, -0.4, 0, 0.4, 0.8], ["−0.8", "−0.4\nreversed", "0\nnone", "0.4\nshared", "0.8"]
    )
    ax.set(xlim=(-1, 1), xlabel="Strength of transfer", ylabel="Posterior probability")
    return ax


def _plane(rows: Floats, auxiliary: Floats, signs: Any) -> Floats:
    """The direction that tells the auxiliary classes apart, and the leading component across it."""
    # The plain difference of the means would mostly show head size and the like.
    ridge = Ridge(alpha=len(auxiliary))
    along = ridge.fit(auxiliary, signs, balanced_weights(signs)).coef_
    along /= np.linalg.norm(along) or 1
    rest = rows - np.outer(rows @ along, along)
    across = randomized_svd(rest - rest.mean(axis=0), 1, random_state=0)[2][0]
    return np.column_stack([along, across])


def plot_transport(
    model: Any, X: Any, y: Any, *, groups: Any = None, max_scans: int = 2000, axes: Any = None
) -> tuple[Axes, Axes]:
    """Plot the target's and the auxiliary task's subjects, before and after transport.

    The plan is solved again with the model's settings, since a model keeps no subject. It uses
    the diagnoses, so a separation in the picture is no evidence of accuracy.

    Parameters
    ----------
    model : estimator
        A fitted `OTTransferClassifier`, or a pipeline or decoder around one.
    X : array-like, DataFrame or scans
        The data that the model was fitted on.
    y : array-like of shape (rows,)
        Each row's diagnosis.
    groups : array-like of shape (rows,), optional
        Each row's person, as given to `fit`.
    max_scans : int, default=2000
        Of a larger cohort, the same share of each diagnosis is moved and shown.
    axes : pair of matplotlib.axes.Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    before : matplotlib.axes.Axes
        The panel with the subjects where they are.
    after : matplotlib.axes.Axes
        The panel with the subjects after transport.

    Examples
    --------
    >>> from nimdtl import OTTransferClassifier, datasets
    >>> from nimdtl.plotting import plot_transport
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> model = OTTransferClassifier(cohort.target).fit(cohort.X, cohort.y)
    >>> plot_transport(model, cohort.X, cohort.y)[0].get_xlabel()
    'Direction from NC to AD'
    """
    people = people_of(X, groups)
    model, table = final_step(model, X)
    if not (isinstance(model, OTTransferClassifier) and hasattr(model, "candidates_")):
        raise ValueError(f"Expected a fitted OTTransferClassifier; got {model!r:.60}.")
    if not model.auxiliary_:
        raise ValueError("The model has no auxiliary task to move onto. Fit it on more stages.")
    target, auxiliary, after = replay_transport(model, table, y, people, max_scans)
    before = np.vstack([target.X, auxiliary.X])
    plane = _plane(before, auxiliary.X, auxiliary.signs)

    column = getattr(y, "name", None)
    sides = [tuple(dict.fromkeys(sum(side, ()))) for side in zip(*model.auxiliary_, strict=True)]
    healthy, ill = (class_name(side, column) for side in sides)
    in_target = [f"{class_name(side, column)} (target)" for side in model.target_]
    names = [f"{healthy} (auxiliary)", *in_target, f"{ill} (auxiliary)"]
    group = np.append(np.where(target.signs > 0, 2, 1), np.where(auxiliary.signs > 0, 3, 0))
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 2, figsize=(9.6, 4.4), layout="constrained")[1]
    left, right = axes
    right.sharex(left)
    right.sharey(left)
    panels = (("Before", left, before), ("After", right, after))
    for moment, ax, rows in panels:
        prepare(ax, 0, 0)
        points = [rows[group == k] @ plane for k in range(len(names))]
        colours = stage_colours(len(names))
        legend_above(ax, draw_groups(ax, points, colours), names, n_columns=2)
        for members, colour, marker in zip(points, colours, MARKERS, strict=False):
            ax.scatter(
                *members.mean(axis=0), 110, color=colour, marker=marker, edgecolor=INK, zorder=3
            )
        ax.set_xlabel(f"Direction from {shorten(healthy)} to {shorten(ill)}", **PLAIN)
        ax.text(0.02, 0.98, f"{moment} transport", weight="bold", va="top", transform=ax.transAxes)
    left.set_ylabel("Largest remaining component")
    return left, right
