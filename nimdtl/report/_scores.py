"""The report's sections on the models' scores, in everyone and by subgroup."""

from dataclasses import replace
from typing import Any

from nimdtl._results import Results
from nimdtl.report import _figures as figures
from nimdtl.report import _tables as tables
from nimdtl.report._roles import distinct_tests, lead_model, measure_name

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
