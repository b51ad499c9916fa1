"""What a comparison found: its settings, its notes and its files."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

import pandas as pd

from nimdtl._records import write_table
from nimdtl._results import Results
from nimdtl._utils.files import COHORT_MAPS, RESULT_MAPS, Outputs, PathLike
from nimdtl._utils.warnings import recorded_warnings, warning_notes
from nimdtl.cohort import Cohort
from nimdtl.evaluation._tables import settings_of

# The attributes of a comparison that are written as NAME.tsv: always, and unless they are empty.
TABLES = ("summary", "predictions", "folds", "comparisons", "regions")
TABLES_IF_ANY = (
    "confusion",
    "subgroups",
    "permutations",
    "look_alikes",
    "decision_curve",
    "clinical_weights",
    "further_comparisons",
    "risk_groups",
    "calibration",
    "quality",
    "adaptation",
)
_NAMES = (
    *(f"{name}.tsv" for name in (*TABLES, *TABLES_IF_ANY, "validation", "ledger")),
    "run.json",
    "report.html",
    *RESULT_MAPS,
    COHORT_MAPS,
)


def check_figure_format(figure_format: str) -> None:
    """Refuse, before the work, a format that figures are not written in."""
    if figure_format not in ("svg", "pdf"):
        raise ValueError(f"`figure_format` is 'svg' or 'pdf'; got {figure_format!r}.")


@contextmanager
def results_folder(
    folder: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()
) -> Iterator[Outputs]:
    """Hold a folder for one run's results, or refuse it at once."""
    outputs = Outputs(Path(folder))
    with outputs.locked():
        outputs.check(_NAMES, overwrite=overwrite, inputs=inputs)
        yield outputs


if TYPE_CHECKING:
    from nimdtl._utils.html import Report


class Comparison(Results):
    """The result of :func:`compare`. All of it is oriented to the target's positive side.

    `compare` makes it. Each parameter is an attribute.

    Parameters
    ----------
    summary : DataFrame indexed by ``model``
        ``auc``, ``accuracy``, ``balanced_accuracy``, ``sensitivity``, ``specificity`` and
        ``brier``; ``ppv`` and ``npv``; ``sensitivity_at_specificity`` and
        ``specificity_reached``; ``calibration_slope`` and ``calibration_intercept``. Each has the
        ends of its 95% interval in ``*_low`` and ``*_high``, and is NaN where it is undefined, as
        ``brier`` is for a model without probabilities. The variances were multiplied by
        1 + ``training_share``, for the overlap of the folds. After permutations, ``p_permutation``.
    predictions : DataFrame
        A line per ``model``, ``repeat`` and tested ``row`` (a position in `features`), with
        ``fold``, ``participant_id``, ``diagnosis``, ``positive`` (the truth), ``predicted``,
        ``score``, ``risk`` (the model's own probability), ``probability`` (that risk at the
        training rows' prevalence, for calibration) and ``threshold`` (the score that training
        chose for the fixed specificity).
    folds : DataFrame
        The metrics per ``model``, ``repeat`` and ``fold``; ``n_train`` and ``n_test`` are people.
    comparisons : DataFrame
        ``model_a``, ``model_b``, ``auc_difference`` (a minus b), its interval ``low`` and
        ``high``, ``z``, ``p_value``, and ``p_adjusted`` by Holm's method within the test's
        ``family``: "main" (one test), "added value" (one permutation test, without ``z``),
        "modality", "secondary" or "exploratory". ``question`` names those that every run plans:
        "transfer" (or else "main"), "added value", "modality" and "signature".
    subgroups : DataFrame
        The summary per ``model``, ``variable`` and ``level``, with ``n_negative`` and
        ``n_positive`` people and the counts of `confusion`, for the site and for confounds such
        as sex. Otherwise empty.
    regions : DataFrame
        Per ``model`` and ``region``: ``weight`` per standard deviation, ``pattern`` and
        ``support`` of the model fitted on everyone, and ``selection_frequency`` over all folds.
        ``cohort_effect`` is the positive minus the negative class, in standard deviations between
        people, after confounds and site; it uses no model or prior. It and the pattern have 95%
        intervals in ``*_low`` and ``*_high``. ``cohort_effect_p_fdr`` is ``cohort_effect_p`` after
        Benjamini and Hochberg's correction. Confounds, site and clinical scores have no line.
    permutations : DataFrame
        The ``auc`` per ``model`` and ``permutation``, if there were any.
    models : dict
        Each model fitted on everyone outside an external cohort. It takes rows of
        ``inputs(name)[0]``.
    features : DataFrame
        The table that the first model read, covariates included.
    cohort : DataFrame
        For each row of `features`: ``participant_id``, ``diagnosis``, ``side`` of the target
        (-1, +1, or 0 outside it), whether it is ``external``, and whether it was ``tested``.
    task : Task
        What was predicted. The ``classes`` of its `target` are the negative and the positive one.
    roles : dict
        By model: its description, and whether it borrows.
    settings : dict
        The protocol, seed, models and versions, as in ``run.json``.
    masker : masker, optional
        The fitted masker that made `features`.
    atlas : str, path, image or Atlas, optional
        The atlas on which a table's columns are drawn.
    ledger : DataFrame, optional
        Who was left out, and why.
    provenance : Provenance
        The measure of each column, and how its scans were made.
    notes : list of str
        Remarks on the data, for the report.
    unadjusted : list of str
        Columns of age, sex, head size or site in the participants table that were not named, and
        differ between the classes at p < 0.01.
    validation : Comparison or None
        Under the 80/10/10 protocol, the same results on the validation people.
    look_alikes : DataFrame
        Scans that look like one brain's although their ids differ: ``row``, ``participant_id``,
        ``other_row``, ``other_id``, ``similarity`` (1 for a copy), and whether they were
        ``joined`` as one person.
    confusion : DataFrame
        Per ``model``, the scans that were ``true_positive``, ``false_negative``,
        ``false_positive`` and ``true_negative``, as a mean over the repeats.
    decision_curve : DataFrame
        Per ``model`` with probabilities and ``threshold`` of probability: the ``net_benefit`` of
        acting on the model, and that of acting on everyone, ``treat_all``.
    clinical_weights : DataFrame
        Per ``model`` and ``column`` that is not a region: the ``weight`` per standard deviation, or
        per category, of the model fitted on everyone. The clinical models also have the odds or
        hazard ``ratio`` for a rise of ``per``, with ``ratio_low`` and ``ratio_high``.
    quality : DataFrame
        Which scans are outlying or cut off, as in `nimdtl.cohort.Cohort.quality`.
    follow_up : DataFrame
        For each row of `features`, the ``follow_up`` of its `nimdtl.cohort.Cohort`, if it has any.
    adaptation : DataFrame
        With ``cv="site"`` or `external`: the main model's measures at each ``site``, before and
        after ``adaptation`` on its ``n_controls`` controls, who are not tested. ``distance`` is as
        in `nimdtl.adaptation.Adaptation`, and ``note`` says why a site has none.
    further_comparisons, risk_groups, calibration : DataFrame
        For the time to conversion: paired tests at the chosen months, Kaplan-Meier curves by
        held-out risk, and each group's predicted and observed share. The other tables then have
        ``c_index`` in place of ``auc``; the manual's page on that outcome lists the columns.
    _other_inputs : dict
        Private; see `inputs`.

    Examples
    --------
    >>> from nimdtl import compare, datasets
    >>> cohort = datasets.make_cohort(30, n_regions=4)
    >>> result = compare("pooled", cohort.X, cohort.y, target=cohort.target, cv=3)
    >>> result.summary.index.tolist(), len(result.folds)
    (['pooled'], 3)
    """

    def generate_report(self) -> "Report":
        """Make the report.

        Returns
        -------
        Report
            One self-contained page, which shows in a notebook and has ``save_as_html``.
        """
        from nimdtl.report import generate_report  # matplotlib is slow to import.

        return generate_report(self)

    def save(
        self, folder: PathLike, *, overwrite: bool = False, figure_format: str = "svg"
    ) -> None:
        """Write the tables as TSV, ``run.json``, ``maps/``, ``figures/`` and ``report.html``.

        Parameters
        ----------
        folder : path
            Where to write. Files in it that nimdtl did not write are never changed.
        overwrite : bool, default=False
            Replace earlier results, once all the new files are complete.
        figure_format : {"svg", "pdf"}, default="svg"
            The format of the files in ``figures/``.
        """
        check_figure_format(figure_format)
        with results_folder(folder, overwrite=overwrite) as outputs:
            write_results(self, outputs, figure_format)


def write_results(result: Comparison, outputs: Outputs, figure_format: str) -> None:
    """Write a comparison's files into a folder that `results_folder` holds."""
    from nimdtl.report import write_report

    folder = outputs.drafts
    for name in (*TABLES, *TABLES_IF_ANY):
        table = getattr(result, name)
        if len(table) or name in TABLES:
            write_table(table, folder / f"{name}.tsv")
    if result.validation is not None:
        write_table(result.validation.summary, folder / "validation.tsv")
    if result.ledger is not None:
        write_table(pd.DataFrame(result.ledger), folder / "ledger.tsv")
    text = json.dumps(settings_of(result.settings), indent=2, ensure_ascii=False)
    (folder / "run.json").write_text(text + "\n", encoding="utf-8")
    write_report(result, folder, figure_format)
    outputs.publish()


Arguments = ParamSpec("Arguments")


def notes_of_warnings(found: list[Warning], given: Iterable[Any], ids: Any = ()) -> list[str]:
    """Warnings as notes, without `ids`, or the ids and files of any `Cohort` that was `given`."""
    cohorts = [one for one in given if isinstance(one, Cohort)]
    for cohort in cohorts:
        ids = [*ids, *cohort.ledger["participant_id"], *cohort.scans.index.get_level_values(0)]
    return warning_notes(found, ids, [path for cohort in cohorts for path in cohort.files])


def noting_warnings(run: Callable[Arguments, Comparison]) -> Callable[Arguments, Comparison]:
    """Make a function add its warnings to the notes of the comparison that it returns."""

    @wraps(run)
    def noted(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Comparison:
        with recorded_warnings() as found:
            result = run(*args, **kwargs)
        given = (*args, *kwargs.values())
        result.notes += notes_of_warnings(found, given, result.cohort["participant_id"])
        return result

    return noted
