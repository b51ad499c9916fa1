"""The report's section and methods for the time to conversion."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nimdtl._results import Results
from nimdtl.plotting import draw_conversion_calibration, plot_kaplan_meier
from nimdtl.report._methods import Methods
from nimdtl.report._roles import lead_model
from nimdtl.report._tables import comparison_table
from nimdtl.report._wording import listing, size_of, with_interval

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
        return (
            f"The models predicted the time to conversion in the {size_of(own[own['side'] != 0])} "
            f"with {self._result.task.name(self._result.task.diagnoses)} at baseline, from the baseline scan."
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
