"""A model's pattern, weight and selection frequency by region, as a table and as a plot."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from nimdtl._results import Results
from nimdtl._utils.feature_names import modality_columns
from nimdtl.domains import class_name
from nimdtl.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    PLAIN,
    VERMILION,
    choose,
    draw_intervals,
    label_rows,
    prepare,
    region_label,
    shorten,
    side_names,
)

KIND_LABELS = {
    "pattern": "Pattern",
    "cohort_effect": "Cohort effect",
    "weight": "Weight",
    "weight_std": "Weight's SD",
    "selection_frequency": "Selection frequency",
    "value": "Value",
}
_UNITS = {
    "pattern": "SDs per SD of the score",
    "weight": "Score per SD",
    "weight_std": "Score per SD",
    "selection_frequency": "Proportion of folds",
}
SIGNED = ("pattern", "cohort_effect", "weight", "value")
CREDIBLE_SDS = 1.96


@dataclass(frozen=True)
class Effects:
    """One model's numbers by column, with what is needed to place and to label them."""

    table: pd.DataFrame
    positive: str = ""
    masker: Any = None
    atlas: Any = None
    model: str = ""
    negative: str = ""
    measures: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Any, model: str | None = None) -> "Effects":
        """Read a comparison's model, by default its first, or a fitted decoder.

        Modalities that the model was not given are left out.
        """
        if isinstance(source, Results):
            model = choose("model", model, source.regions["model"].unique())
            table = source.regions[source.regions["model"] == model].set_index("region")
            given = source.roles[model].modalities
            places = modality_columns(table.index, len(table))
            if used := [places[key] for key in places if key in given]:
                table = table.iloc[np.concatenate(used)]
            negative, positive = side_names(source)
            masker = source.inputs(model)[1] or source.masker
            return cls(
                table, positive, masker, source.atlas, model, negative, source.provenance.measures
            )
        if not hasattr(source, "regions_"):
            raise ValueError(
                f"Expected the result of `compare` or a fitted decoder; got {source!r:.60}."
            )
        positive = getattr(source, "pos_label_", "converters")
        return cls(source.regions_, class_name((positive,)), source.masker_)

    @property
    def kinds(self) -> list[str]:
        """Those of `KIND_LABELS` that the model has."""
        return [
            kind for kind in KIND_LABELS if kind in self.table and self.table[kind].notna().any()
        ]

    @property
    def selects(self) -> bool:
        """Whether some fold dropped a column, other than a constant one, which has no pattern."""
        kept = self.table.get("selection_frequency", 1)
        return bool(((self.table["pattern"] != 0) & (kept < 1)).any())

    def title(self, kind: str) -> str:
        """What a figure shows, and whether that is the cohort's or a model's."""
        if kind == "cohort_effect":
            return "This cohort's own effect (no model, no prior)"
        model = f"the model “{shorten(self.model)}”" if self.model else "the model"
        return "" if kind == "value" else f"{KIND_LABELS[kind]} of {model}"

    def unit(self, kind: str) -> str:
        """The label of a scale."""
        if kind == "cohort_effect":
            return f"{shorten(self.positive)} minus {shorten(self.negative)}, in SDs"
        return _UNITS.get(kind, "")

    def masker_of(self, modality: str) -> Any:
        """The masker that measured a modality, or None if it came as a table."""
        masker = getattr(self.masker, "maskers_", {}).get(modality, self.masker)
        return masker if hasattr(masker, "atlas_") else None

    def top(self, n_regions: int, kind: str = "pattern") -> pd.DataFrame:
        """The rows farthest from zero in `kind`, with ties settled by the pattern."""
        order = np.lexsort([-self.table["pattern"].abs(), -self.table[kind].abs()])
        ranked = self.table.iloc[order]
        return ranked[ranked[kind].notna()].iloc[:n_regions]


def plot_region_effects(
    source: Any,
    kind: str = "pattern",
    *,
    model: str | None = None,
    n_regions: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The regions with the largest pattern, cohort effect, weight or selection frequency.

    Patterns and cohort effects come with 95% intervals, and are faint where those contain 0.
    Weights come with 95% credible intervals where the model has them, as stage transfer does.

    Parameters
    ----------
    source : Comparison or fitted decoder
        The result of `nimdtl.compare`, or a decoder.
    kind : {"pattern", "cohort_effect", "weight", "weight_std", "selection_frequency"}
        What to show: the model's activation pattern (the default); a comparison's standardised
        difference between the classes, which uses no model or prior; the weight; its posterior
        standard deviation; or the share of folds that kept the region.
    model : str, optional
        Which model of a comparison. By default the first.
    n_regions : int, default=15
        The number of regions to show.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the plot.

    References
    ----------
    Haufe, S. et al. (2014). On the interpretation of weight vectors of linear models in
    multivariate neuroimaging. NeuroImage, 87, 96-110.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.plotting import plot_region_effects
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> len(plot_region_effects(result, "weight", n_regions=3).get_yticks())
    3
    """
    effects = Effects.of(source, model)
    top = effects.top(n_regions, choose("kind", kind, effects.kinds))
    values = top[kind].to_numpy(float)
    ax = prepare(ax, 6.4, 1.1 + 0.26 * len(top))
    colours = to_rgba_array(np.where((values > 0) & (kind in SIGNED), VERMILION, BLUE).tolist())
    label = effects.unit(kind)
    if f"{kind}_low" in top:
        low, high = top[f"{kind}_low"], top[f"{kind}_high"]
        colours[~((low > 0) | (high < 0)), 3] = 1.5 * FAINT
        draw_intervals(ax, values, low, high, colours)
        label += "\n(95% interval; faint if it contains 0)"
    elif kind == "weight" and "weight_std" in effects.kinds:
        half_width = CREDIBLE_SDS * top["weight_std"].to_numpy()
        draw_intervals(ax, values, values - half_width, values + half_width, colours)
        label += ", with 95% credible interval"
    else:
        ax.barh(range(len(top)), values, height=0.65, color=colours)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.locator_params("x", nbins=5)
    label_rows(ax, map(region_label, top.index))
    ax.set_title(effects.title(kind), loc="right", size="medium", weight="bold", **PLAIN)
    if kind in ("pattern", "weight"):
        label += f"\n(below 0: a lower value indicates {shorten(effects.positive)})"
    ax.set_xlabel(label, **PLAIN)
    return ax
