"""Gathering a comparison's words, tables and figures into one page."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nimdtl._results import Results
from nimdtl._utils.html import Report, png_uri, render
from nimdtl.plotting import report_style, side_names
from nimdtl.report import _figures as figures
from nimdtl.report._answer import answers, cautions
from nimdtl.report._figures import write_figures
from nimdtl.report._maps import write_maps
from nimdtl.report._methods import Methods
from nimdtl.report._people import cohort_section, quality_table
from nimdtl.report._sections import (
    ConversionMethods,
    adaptation_section,
    clinic_section,
    conversion_section,
    regions_section,
    scores_section,
    subgroups_section,
    transfer_section,
)
from nimdtl.report._wording import clinical_columns, lead_model, measure_name

TRIPOD_AI = (
    "Collins et al. (2024). TRIPOD+AI statement: updated guidance for reporting clinical "
    "prediction models that use regression or machine learning methods. BMJ 385:e078378."
)


def checklist_section(result: Results) -> dict[str, Any]:
    """All 27 items, by their numbers in the statement, as they stand for this run."""
    settings, months = result.settings, result.follow_up.dropna(axis=1, how="all")
    timed = result.task.is_timed
    has_horizon = "horizon_months" in months and not timed
    followed = timed or "months_followed" in months
    outcome = "People: the time to conversion" if timed else "Methods: the classes"
    imbalance = "" if timed else "Methods: the prevalence behind each risk"
    by_group, by_site = not result.subgroups.empty, settings["site"] is not None
    external = settings["protocol"] == "external"
    # Each item: its number, its topic, what the page gives, and what it cannot know.
    items = [
        ("1, 2", "Title and abstract", "", "Both"),
        ("3, 4", "Background and aims", "", "Intended use and users, known inequalities, aims"),
        ("5", "Sources of data", "", "Where the data come from, and their dates"),
        ("6", "Participants", "", "Setting, centres, eligibility and treatments"),
        (
            "7",
            "Preparing the data",
            "People: scan quality" * (not quality_table(result).empty),
            "Scanners, preprocessing and visual checks",
        ),
        (
            "8",
            "Outcome",
            "People: its definition and horizon" if has_horizon else outcome,
            ("" if has_horizon else "Its definition and any horizon. ")
            + "Who made the diagnoses, how, and whether they saw the scans",
        ),
        ("9", "Predictors", "Methods: the features", "Why these, and when they were measured"),
        ("10", "Sample size", "", "Why this many people are enough"),
        ("11", "Missing data", "People: the amount and its handling", "Why data are missing"),
        ("12", "Analysis", "Methods: splits, models and measures", "Why these models"),
        ("13", "Class imbalance", imbalance, "Any resampling"),
        ("14", "Fairness", "", "Anything done to make the model fair"),
        ("15", "Model output", "Methods: risks and thresholds", "Why a threshold suits its use"),
        (
            "16",
            "Training and test data",
            "People: the two cohorts side by side" if external else "Methods: one cohort, split",
            "Differences in setting, eligibility and measurement" if external else "",
        ),
        ("17", "Ethics", "", "Approval and consent"),
        (
            "18",
            "Open science",
            "Methods: software and seed",
            "Funding, interests, protocol, registration, and access to data and code",
        ),
        ("19", "Patient involvement", "", "Any, or that there was none"),
        (
            "20",
            "Flow and characteristics",
            "People: diagram and table" + ", follow-up" * followed,
            "Dates, treatments and other demographics" + "; follow-up" * (not followed),
        ),
        ("21", "Numbers analysed", "People: diagram; folds.tsv", ""),
        ("22", "The full model", "", "A model file, from “nimdtl fit”, and its terms of use"),
        (
            "23",
            "Performance",
            "Estimates with intervals" + ", by subgroup" * by_group + " and site" * by_site,
            "" if by_group else "Results by sex and other key groups",
        ),
        ("24", "Model updating", "", "Any recalibration or update, and its results"),
        ("25 to 27", "Discussion", "", "Interpretation, limitations and use in care"),
    ]
    table = pd.DataFrame(items, columns=["Item", "Topic", "On this page", "Authors must add"])
    return {"table": table.replace("", "–"), "reference": TRIPOD_AI}


def generate_report(result: Results) -> Report:
    """Make the report of a comparison.

    Parameters
    ----------
    result : Comparison
        From `nimdtl.compare`.

    Returns
    -------
    Report
        One self-contained page, which shows in a notebook and has ``save_as_html``. It names no
        participant and no folder.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> from nimdtl.report import generate_report
    >>> cohort = datasets.make_cohort(30, n_regions=1)
    >>> result = compare("pooled", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> "Whether transfer helped was not tested." in str(generate_report(result))
    True
    """
    return _page_and_figures(result)[0]


def write_report(result: Results, folder: Path, figure_format: str) -> None:
    """Write ``report.html``, its figures in ``figures/``, and ``maps/``."""
    write_maps(result, folder / "maps")
    page, drawn = _page_and_figures(result)
    page.save_as_html(folder / "report.html")
    with report_style():
        write_figures(drawn, folder / "figures", figure_format)


def _embed_figures(section: Any) -> dict[str, Figure]:
    """Put a PNG in the place of each of a section's figures, and return those by their keys."""
    items = section.items() if isinstance(section, dict) else ()
    found = {key: value for key, value in items if isinstance(value, Figure)}
    for key, figure in found.items():
        section[key] = png_uri(figure, figures.DPI)
    return found


def _page_and_figures(result: Results) -> tuple[Report, dict[str, Figure]]:
    negative, positive = side_names(result)
    plan = [_OVER_TIME.get(one[0], one) for one in _SECTIONS] if result.task.is_timed else _SECTIONS
    with report_style():
        sections = [(name, heading, gather(result)) for name, heading, gather in plan]
        drawn = {key: one for *_, data in sections for key, one in _embed_figures(data).items()}
        page = render(
            "evaluation.html",
            title=str(result.task),
            timed=result.task.is_timed,
            measure=measure_name(result),
            negative=negative,
            positive=positive,
            lead=lead_model(result),
            settings=result.settings,
            clinical=clinical_columns(result),
            findings=answers(result),
            cautions=cautions(result),
            sections=[(name, heading, data) for name, heading, data in sections if data],
        )
    return page, drawn


# Each section's name, its heading, and the function whose result _html/templates/section_NAME.html
# reads as `section`. A section whose function returns nothing is left out. One without a heading
# continues the section before it.
_SECTIONS = (
    ("clinic", "Clinical measures", clinic_section),
    ("subgroups", "", subgroups_section),
    ("adaptation", "At a new site", adaptation_section),
    ("scores", "Models compared", scores_section),
    ("transfer", "", transfer_section),
    ("regions", "Regions", regions_section),
    ("cohort", "People", cohort_section),
    ("methods", "Methods", Methods),
    ("checklist", "", checklist_section),
)
# What takes a section's place where the outcome is the time to conversion.
_OVER_TIME = {
    "clinic": ("conversion", "Who converts, and when", conversion_section),
    "methods": ("methods", "Methods", ConversionMethods),
}
