"""The report's sections on performance, sites, models and regions, with their figures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nimdtl import plotting
from nimdtl._results import BRAIN_SCORE, CLINICAL_ONLY, COMBINED, Results
from nimdtl.plotting import METRIC_LABELS, Effects, layers_of, region_label, side_names
from nimdtl.report import _tables as tables
from nimdtl.report._answer import beats_chance
from nimdtl.report._maps import brain_figure
from nimdtl.report._wording import (
    LEVEL,
    distinct_tests,
    lead_model,
    mapped_model,
    measure_name,
    with_interval,
)

_WIDTH = 10
_REGIONS_DRAWN, _REGIONS_LISTED = 12, 30


def _panels(height: float, *plots: Callable[..., Any], widths: Any = None) -> Figure:
    """A row of panels, without titles: a journal sets the caption. Each plot gets its `ax`."""
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.subplots(1, len(plots), width_ratios=widths, squeeze=False)[0]
    for ax, plot in zip(axes, plots, strict=True):
        plot(ax=ax)
        ax.set_title("", loc="right")
    return figure


def clinic_section(result: Results) -> dict[str, Any]:
    """The main model's clinical measures, and its curves beside those of the clinical models."""
    lead = lead_model(result)
    drawn = list(
        dict.fromkeys([lead, *result.summary.index.intersection([COMBINED, CLINICAL_ONLY])])
    )
    plots = [plotting.plot_roc]
    if pd.notna(result.summary.loc[lead, "brier"]):
        plots += [plotting.plot_calibration, plotting.plot_decision_curve]
    return {
        "measures": measure_table(result, lead),
        "counts": result.confusion.set_index("model").loc[lead],
        "performance": _panels(3.5, *(partial(plot, result, drawn) for plot in plots)),
        "is_calibrated": len(plots) > 1,
    }


def measure_table(result: Results, model: str) -> pd.DataFrame:
    """Each measure that the model has, with its interval and its meaning."""
    row, (negative, positive) = result.summary.loc[model], side_names(result)
    measures = {
        "sensitivity": ("Sensitivity", f"Of {positive}, classified correctly"),
        "specificity": ("Specificity", f"Of {negative}, classified correctly"),
        "ppv": ("Positive predictive value", f"Of those called {positive}, correct"),
        "npv": ("Negative predictive value", f"Of those called {negative}, correct"),
        "sensitivity_at_specificity": (
            f"Sensitivity at {row['specificity_reached']:.0%} specificity",
            f"Training set the threshold, aiming at {100 * result.settings['specificity']:.3g}%",
        ),
        "calibration_slope": ("Calibration slope", "Ideally 1. Below, the risks are too extreme"),
        "calibration_intercept": ("Calibration intercept", "Ideally 0. Below, they are too high"),
    }
    records = [
        (label, with_interval(row, key, "z.2f" if "calibration" in key else ".0%"), meaning)
        for key, (label, meaning) in measures.items()
        if pd.notna(row[key])
    ]
    return pd.DataFrame(records, columns=["Measure", "Value (95% CI)", "Meaning"])


_AT_A_MONTH = {"auc": "AUC", "brier": "Brier score", "calibration": "Predicted minus observed"}


def conversion_section(result: Results) -> dict[str, Any]:
    """The main model's curves, and its measures at the chosen months."""
    lead, months = lead_model(result), result.settings["months"]
    plots: list[Any] = [partial(plotting.plot_kaplan_meier, result, lead)]
    if months:
        plots.append(partial(plotting.draw_conversion_calibration, result, lead))
    row = result.summary.loc[lead]
    records = [
        (f"{month:g}", *(with_interval(row, f"{key}_{month:g}") for key in _AT_A_MONTH))
        for month in months
    ]
    return {
        "conversion": _panels(4.9, *plots, widths=[3, 2][: len(plots)]),
        "n_groups": result.risk_groups.query("model == @lead")["group"].nunique(),
        "measures": pd.DataFrame(records, columns=["By month", *_AT_A_MONTH.values()]),
    }


def predictors_section(result: Results) -> dict[str, Any] | None:
    """The odds or hazard ratios, with and without the brain's score."""
    ratios = result.clinical_weights.dropna(subset="ratio")
    ratios = ratios[ratios["model"].isin([COMBINED, CLINICAL_ONLY])]
    if ratios.empty:
        return None
    cells = ratios.assign(cell=[with_interval(row, "ratio") for row in ratios.to_dict("records")])
    table = cells.pivot_table("cell", "column", "model", aggfunc="first", sort=False).fillna("–")
    per = ratios.groupby("column")["per"].first().map("{:,.3g}".format)
    per = per.mask(per.index.str.contains("="), "").mask(per.index == BRAIN_SCORE, "SD")
    table.insert(0, "Per", per)
    return {"table": table.rename_axis(index="Predictor", columns=None).reset_index()}


_METRICS = ("auc", "balanced_accuracy", "sensitivity", "specificity")


def adaptation_section(result: Results) -> dict[str, Any] | None:
    """The sites that were adapted to, those that were not, and the last pair of lines."""
    if result.adaptation.empty:
        return None
    is_done = result.adaptation["adaptation"] != "none"
    rows = result.adaptation[is_done].to_dict("records")
    records = [
        {
            "Site": str(row["site"]),
            "Adaptation": row["adaptation"],
            "Controls": row["n_controls"],
            "Tested": f"{row['n_negative']} + {row['n_positive']}",
            "Distance (SD)": row["distance"],
        }
        | {METRIC_LABELS[metric]: with_interval(row, metric) for metric in _METRICS}
        for row in rows
    ]
    others = result.adaptation[~is_done].groupby("note")["site"]
    return {
        "model": result.adaptation["model"].iloc[0],
        "table": pd.DataFrame(records),
        "overall": [with_interval(row, "balanced_accuracy") for row in rows[-2:]],
        "others": {note: ", ".join(map(str, sites)) for note, sites in others},
    }


def scores_section(result: Results) -> dict[str, Any]:
    """Every model's measures, the paired tests, and the main model's measures by subgroup."""
    names = [name for name in result.summary.index if name not in result.settings["identical"]]
    validation = result.validation and result.validation.summary.loc[names]
    groups = replace(result, subgroups=tables.without_tiny_groups(result.subgroups))
    return {
        "summary": tables.summary_table(result.summary.loc[names]),
        "validation": None if validation is None else tables.summary_table(validation),
        "tests": tables.comparison_table(distinct_tests(result), measure_name(result)),
        "subgroups": tables.subgroup_table(groups, lead_model(result)),
        "models": {name: result.roles[name].description for name in names},
    }


def regions_section(result: Results) -> dict[str, Any] | None:
    """The cohort's own effects, and the maps of the first model that reads regions."""
    if result.regions.empty:
        return None
    model = mapped_model(result)
    effects = Effects.of(result, model)
    layers = layers_of(effects).values()
    painted = {column for layer in layers for column in layer.matches}
    section = {
        "model": model,
        "predicts": beats_chance(result, model),
        "table": tables.region_table(effects, _REGIONS_LISTED),
        "by_name": any(effects.masker_of(layer.modality) is None for layer in layers),
        "unpainted": [region_label(one) for one in effects.table.index if one not in painted],
        "brain_model": brain_figure(effects, "pattern"),
        "n_regions": effects.table["cohort_effect"].count(),
    }
    if not section["n_regions"]:
        return section
    n_drawn = min(_REGIONS_DRAWN, section["n_regions"])
    plot = partial(plotting.plot_region_effects, result, "cohort_effect", n_regions=n_drawn)
    return section | {
        "n_clear": (effects.table["cohort_effect_p_fdr"] < LEVEL).sum(),
        "effect_table": tables.effect_table(effects, _REGIONS_LISTED),
        "cohort_effects": _panels(1 + 0.24 * n_drawn, plot),
        "brain_cohort_effect": brain_figure(effects, "cohort_effect"),
    }
