"""Gathering a comparison's words, tables and figures into one page."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from nimdtl._html import Report, png_uri, render
from nimdtl._results import Results
from nimdtl.plotting import report_style, side_names
from nimdtl.report import _figures as figures
from nimdtl.report._adaptation import adaptation_section
from nimdtl.report._answer import answers
from nimdtl.report._cautions import cautions
from nimdtl.report._checklist import checklist_section
from nimdtl.report._clinic import clinic_section
from nimdtl.report._conversion import ConversionMethods, conversion_section
from nimdtl.report._files import write_figures
from nimdtl.report._maps import write_maps
from nimdtl.report._methods import Methods
from nimdtl.report._people import cohort_section
from nimdtl.report._regions import regions_section
from nimdtl.report._roles import clinical_columns, lead_model, measure_name
from nimdtl.report._scores import scores_section, subgroups_section
from nimdtl.report._transfer import transfer_section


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
