"""Gathering a comparison's words, tables and figures into one page."""

from pathlib import Path
from typing import Any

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


def checklist_section(result: Results) -> dict[str, bool]:
    """What this run's page has, of the things that TRIPOD+AI asks for."""
    months = result.follow_up.dropna(axis=1, how="all")
    return {
        "has_quality": not quality_table(result).empty,
        "has_horizon": "horizon_months" in months and not result.task.is_timed,
        "followed": result.task.is_timed or "months_followed" in months,
        "by_group": not result.subgroups.empty,
    }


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
