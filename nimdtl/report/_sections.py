"""The report's sections on clinical measures, conversion, sites, models, transfer and regions."""

from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nimdtl._results import Results
from nimdtl.plotting import (
    METRIC_LABELS,
    Effects,
    draw_conversion_calibration,
    layers_of,
    plot_kaplan_meier,
    region_label,
    side_names,
)
from nimdtl.report import _figures as figures
from nimdtl.report import _tables as tables
from nimdtl.report._answer import beats_chance
from nimdtl.report._maps import brain_figures, viewer_data
from nimdtl.report._methods import Methods
from nimdtl.report._tables import comparison_table
from nimdtl.report._wording import (
    distinct_tests,
    lead_model,
    listing,
    mapped_model,
    measure_name,
    size_of,
    with_interval,
)


def clinic_section(result: Results) -> dict[str, Any]:
    """The clinical measures, the confusion matrix and the curves."""
    lead, drawn = lead_model(result), figures.curve_models(result)
    calibrated = result.summary.loc[drawn, "brier"].notna().any()
    return {
        "measures": measure_table(result, lead),
        "discrimination": figures.discrimination(result, lead),
        "calibration": calibrated and figures.calibration(result),
        "n_curves": len(drawn),
        "n_models": len(figures.distinct_models(result)),
    }


def measure_table(result: Results, model: str) -> pd.DataFrame:
    """Each measure that the model has, with its interval and its meaning."""
    row, (negative, positive) = result.summary.loc[model], side_names(result)
    fixed = f"{100 * result.settings['specificity']:.3g}%"
    measures = {
        "sensitivity": ("Sensitivity", f"Proportion of {positive} classified correctly"),
        "specificity": ("Specificity", f"Proportion of {negative} classified correctly"),
        "ppv": (
            "Positive predictive value",
            f"Proportion of {positive} predictions that are correct",
        ),
        "npv": (
            "Negative predictive value",
            f"Proportion of {negative} predictions that are correct",
        ),
        "sensitivity_at_specificity": (
            f"Sensitivity at {fixed} specificity",
            f"The threshold was set in training. Its specificity in the test people was "
            f"{row['specificity_reached']:.0%}",
        ),
        "calibration_slope": ("Calibration slope", "Below 1, the risks are too extreme"),
        "calibration_intercept": ("Calibration intercept", "Below 0, the risks are too high"),
    }
    records = [
        (label, with_interval(row, key, "z.2f" if "calibration" in key else ".0%"), meaning)
        for key, (label, meaning) in measures.items()
        if pd.notna(row[key])
    ]
    return pd.DataFrame(records, columns=["Measure", "Value (95% CI)", "Meaning"])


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


_MAX_PLOTTED_SUBGROUPS = 40


def scores_section(result: Results) -> dict[str, Any]:
    """Every model's measures, and the paired tests."""
    names = figures.distinct_models(result)
    validation = result.validation and result.validation.summary.loc[names]
    return {
        "summary": tables.summary_table(result.summary.loc[names]),
        "validation": None if validation is None else tables.summary_table(validation),
        "tests": tables.comparison_table(
            distinct_tests(result), f"Difference in {measure_name(result)}"
        ),
        "weights": tables.weight_table(result),
        "folds": figures.fold_scores(result),
        "models": {name: result.roles[name].description for name in names},
    }


def subgroups_section(result: Results) -> dict[str, Any] | None:
    """The first model's measures by sex, site and the like."""
    if result.subgroups.empty:
        return None
    result = replace(result, subgroups=tables.without_tiny_groups(result.subgroups))
    table = tables.subgroup_table(result, lead_model(result))
    few = len(table) <= _MAX_PLOTTED_SUBGROUPS
    return {"table": table, "subgroups": few and figures.subgroups(result, lead_model(result))}


def transfer_section(result: Results) -> dict[str, Any]:
    """The first stage transfer model and the first transport model, if they transferred."""
    section: dict[str, Any] = {}
    for name, model in result.estimators.items():
        if "strength" not in section and len(getattr(model, "transfer_posterior_", ())) > 1:
            section |= {"borrower": (name, model), "strength": figures.transfer(model)}
        if "transport" not in section and hasattr(model, "strength_") and model.auxiliary_:
            section |= {"mover": (name, model), "transport": figures.transport(result, name)}
    return section


_REGIONS_LISTED = 30


def _cohort_effects(result: Results, effects: Effects) -> dict[str, Any]:
    if "cohort_effect" not in effects.kinds:
        return {}
    model, table = effects.model, effects.table
    return {
        "n_regions": table["cohort_effect"].count(),
        "n_clear": (table["cohort_effect_low"] * table["cohort_effect_high"] > 0).sum(),
        "effect_table": tables.effect_table(effects, _REGIONS_LISTED),
        "cohort_effects": figures.region_effects(result, model, "cohort_effect"),
        "violins": figures.violins(result, model),
        "embeddings": figures.embeddings(result, model),
        "samples": {key: n for key, n in figures.EMBEDDED_SCANS.items() if n < len(result.cohort)},
    }


def regions_section(result: Results) -> dict[str, Any] | None:
    """The maps and tables of the first model that reads regions."""
    if result.regions.empty:
        return None
    model = mapped_model(result)
    effects = Effects.of(result, model)
    layers = layers_of(effects).values()
    painted = {column for layer in layers for column in layer.matches}
    return {
        "model": model,
        "predicts": beats_chance(result, model),
        "signature_share": getattr(result.estimators[model], "signature_share_", None),
        "kinds": effects.kinds,
        "table": tables.region_table(effects, _REGIONS_LISTED),
        "by_name": any(effects.masker_of(layer.modality) is None for layer in layers),
        "unpainted": [region_label(one) for one in effects.table.index if one not in painted],
        **brain_figures(result),
        **_cohort_effects(result, effects),
        "viewer": viewer_data(result),
        "effects": figures.region_effects(result, model, "pattern", "weight"),
    }


_AT_A_MONTH = {"auc": "AUC", "brier": "Brier score", "calibration": "Predicted minus observed"}
_COMPARED = _AT_A_MONTH | {"miscalibration": "Absolute calibration error"}


def conversion_section(result: Results) -> dict[str, Any]:
    """The first model's curves, and every model's measures at the chosen months."""
    lead, months = lead_model(result), result.settings["months"]
    figure = Figure((10, 4.9), layout="constrained")
    widths = [3, 2] if months else [3]
    axes = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    plot_kaplan_meier(result, lead, ax=axes[0])
    if months:
        draw_conversion_calibration(result, lead, axes[1])
    return {
        "conversion": figure,
        "at_risk": result.task.name(result.task.diagnoses),
        "n_groups": result.risk_groups.query("model == @lead")["group"].nunique(),
        "measures": _month_table(result, [lead]).drop(columns="Model"),
        "others": _month_table(result, list(result.summary.index)),
        "tests": _test_table(result.further_comparisons),
    }


def _month_table(result: Results, models: list[str]) -> pd.DataFrame:
    records = [
        (f"{month:g}", model, *(with_interval(row, f"{key}_{month:g}") for key in _AT_A_MONTH))
        for month in result.settings["months"]
        for model, row in result.summary.loc[models].iterrows()
        if model not in result.settings["identical"]
    ]
    return pd.DataFrame(records, columns=["By month", "Model", *_AT_A_MONTH.values()])


def _test_table(tests: pd.DataFrame) -> pd.DataFrame:
    if tests.empty:
        return tests
    table = comparison_table(tests, "Difference").drop(columns=["Family", "p"])
    keys, months = zip(*tests["measure"].str.split("_"), strict=True)
    about = pd.DataFrame({"By month": months, "Measure": map(_COMPARED.get, keys)})
    return about.join(table)


class ConversionMethods(Methods):
    """The methods, with the sentences that differ from those for two classes."""

    _PAIRED_TESTS = "C-indices were compared by two-sided paired z tests"

    def _task(self, own: pd.DataFrame) -> str:
        task = self._result.task
        return (
            f"The models predicted the time to conversion in the {size_of(own[own['side'] != 0])} "
            f"with {task.name(task.diagnoses)} at baseline, from the baseline scan."
        )

    def _measure(self) -> str:
        text = "Discrimination was measured by Harrell's C-index"
        if self._settings["n_folds"] > 1:
            text += (
                ", over the pairs of people within a test set; pairs of two converters were "
                "weighted to match their proportion in the cohort"
            )
        if months := [f"{month:g}" for month in self._settings["months"]]:
            text += (
                f". At {listing(months)} months, the cumulative/dynamic AUC, the Brier score and "
                "the observed proportion of conversions were estimated with inverse probability "
                "of censoring weights"
            )
        return text + ". The 95% confidence intervals used person-level variances"

    def _output(self) -> str:
        return (
            "Proportional hazards were assumed, with Efron's method for tied times. For the "
            "Kaplan–Meier curves, people were grouped by the percentile of their held-out score "
            "among the training scores, averaged over any repeats."
        )
