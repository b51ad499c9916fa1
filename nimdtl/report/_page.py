"""Gathering a comparison's words, tables and figures into one page."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from nimdtl._results import Results
from nimdtl._utils.html import Report, data_uri, lay_out, render
from nimdtl.plotting import report_style, side_names
from nimdtl.report import _sections as sections
from nimdtl.report._answer import answers, cautions
from nimdtl.report._maps import write_images
from nimdtl.report._methods import Methods
from nimdtl.report._people import cohort_section
from nimdtl.report._wording import clinical_columns, lead_model, measure_name

# Text stays text, and the same results give the same file.
_EDITABLE: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "nimdtl"}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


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
    return _page_and_figures(result, "svg")[0]


def write_report(result: Results, folder: Path, figure_format: str) -> None:
    """Write ``report.html``, its figures in ``figures/``, and the main model's ``maps/``."""
    write_images(result, folder / "maps", result.regions["model"].unique()[:1])
    page, figures = _page_and_figures(result, figure_format)
    page.save_as_html(folder / "report.html")
    (folder / "figures").mkdir(exist_ok=True)
    for name, content in figures.items():
        (folder / "figures" / f"{name}.{figure_format}").write_bytes(content)


def _saved(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with rc_context(_EDITABLE):
        lay_out(figure).savefig(buffer, format=form, dpi=300, metadata=_UNDATED[form])
    return buffer.getvalue()


def _page_and_figures(result: Results, figure_format: str) -> tuple[Report, dict[str, bytes]]:
    """The page shows the same SVG that is saved, so each figure is drawn once."""
    negative, positive = side_names(result)
    performance = sections.conversion_section if result.task.is_timed else sections.clinic_section
    with report_style():
        # templates/section_NAME.html reads each of these as `section`, unless it is None.
        parts: dict[str, Any] = {
            "cohort": cohort_section(result),
            "conversion" if result.task.is_timed else "clinic": performance(result),
            "predictors": sections.predictors_section(result),
            "adaptation": sections.adaptation_section(result),
            "regions": sections.regions_section(result),
            "scores": sections.scores_section(result),
        }
        files = {}
        for section in filter(None, parts.values()):
            for name, figure in section.items():
                if isinstance(figure, Figure):
                    svg = _saved(figure, "svg")
                    files[name] = svg if figure_format == "svg" else _saved(figure, figure_format)
                    section[name] = data_uri(svg, "svg+xml")
    months = result.follow_up.dropna(axis=1, how="all")
    parts["methods"] = Methods(result)
    parts["checklist"] = {
        "has_quality": not parts["cohort"]["quality"].empty,
        "has_horizon": "horizon_months" in months and not result.task.is_timed,
        "followed": result.task.is_timed or "months_followed" in months,
        "by_group": not result.subgroups.empty,
    }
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
        sections={name: section for name, section in parts.items() if section},
    )
    return page, files
