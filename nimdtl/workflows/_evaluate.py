"""From a cohort to a folder of results."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nimdtl._features import chosen_signature, has_signature
from nimdtl._results import SIGNATURE
from nimdtl._utils.files import PathLike, clear_drafts
from nimdtl._utils.warnings import recorded_warnings
from nimdtl.baselines import expand_names
from nimdtl.cohort import Cohort
from nimdtl.evaluation import (
    Comparison,
    check_figure_format,
    compare,
    dask_cluster,
    notes_of_warnings,
    results_folder,
    settings_of,
    write_results,
)
from nimdtl.workflows._inputs import fitted_masker, measured
from nimdtl.workflows._outputs import files_read

DEFAULT_MODELS = ("stage", "mdtl", "ot", "target-only", "pooled")
_DEFAULT_SURVIVAL_MODELS = ("stage", "target-only")


def evaluate_cohort(
    cohort: Cohort,
    out: PathLike,
    *,
    target: Any = None,
    stages: Any = None,
    models: Any = DEFAULT_MODELS,
    external: Cohort | None = None,
    masker: Any = None,
    atlas: Any = "cerebra",
    record: Mapping[str, Any] | None = None,
    figure_format: str = "svg",
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **protocol: Any,
) -> Comparison:
    """Compare models on a cohort and write the results, as ``nimdtl evaluate`` does.

    Parameters
    ----------
    cohort : Cohort
        From `nimdtl.cohort.read_cohort`. Its confounds and site are removed inside each fold.
        If it has times, the models predict the time to conversion.
    out : path
        A folder. Features and finished folds are kept in a hidden folder there until the run
        succeeds, so a run that was stopped resumes.
    target, stages, models : optional
        As in `compare`. Labels may be spelt in any case, and numbers given as text.
    external : Cohort, optional
        Train on `cohort` and test on this one, in place of cross-validation.
    masker : masker, optional
        By default ``cohort.masker()``.
    atlas : str, path or Atlas, default="cerebra"
        The atlas on which region tables are drawn, if their names match. Scans are drawn on
        the masker's atlas.
    record : dict, optional
        Further entries for ``run.json``.
    figure_format : {"svg", "pdf"}, default="svg"
        The format of the files in ``figures/``.
    skip_bad, overwrite, cache, scheduler, n_jobs, verbose : optional
        As in `extract_cohort`.
    **protocol : dict
        For `compare`: ``cv``, ``n_repeats``, ``n_permutations``, ``reference``, ``prevalence``,
        ``specificity``, ``months``, ``random_state``, and ``by_modality``, which is True here.

    Returns
    -------
    Comparison
        The results that were written.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> cohort = read_cohort(study.participants, diagnosis="diagnosis", features=study.X)
    >>> folder = tempfile.mkdtemp()
    >>> result = evaluate_cohort(cohort, folder, target=study.target, models=["stage"], cv=2)
    >>> result.summary.index.tolist()
    ['stage']
    """
    out = Path(out)
    check_figure_format(figure_format)
    protocol.setdefault("by_modality", True)
    task = cohort.task(target, stages)
    if isinstance(models, list | tuple):
        # A misspelt name should not wait for thousands of scans to be read.
        expand_names([model for model in models if isinstance(model, str)])
    masker = fitted_masker(cohort, masker)
    inputs = files_read(cohort, masker) + ([] if external is None else files_read(external, None))

    with (
        results_folder(out, overwrite=overwrite, inputs=inputs) as outputs,
        dask_cluster(scheduler),
    ):
        # What a stopped run leaves here, the same command resumes from.
        temporary = out / ".nimdtl-cache"
        clear_drafts(temporary)
        memory = temporary if cache is None else cache
        reading = {"memory": memory, "n_jobs": n_jobs, "verbose": verbose}
        given = [cohort, external]
        with recorded_warnings() as found:
            cohort = measured(cohort, masker, skip_bad=skip_bad, **reading)
            if external is not None:
                external = measured(
                    external, masker, skip_bad=skip_bad, like=cohort.making, **reading
                )
        cohort = cohort.screened(leave_out=True)
        external = external and external.screened(leave_out=True)
        if models is DEFAULT_MODELS:
            models = _DEFAULT_SURVIVAL_MODELS if task.is_timed else DEFAULT_MODELS
            chosen = chosen_signature(protocol.get("signature", "auto"), task.diagnoses)
            means = cohort.regions.mean().to_numpy(float)
            if chosen == "alzheimer" and has_signature([*cohort.regions], means, cohort.provenance):
                models += (SIGNATURE,)
        result = compare(
            models,
            cohort,
            **task.settings,
            external=external,
            atlas=atlas,
            checkpoint=temporary / "folds",
            n_jobs=n_jobs,
            verbose=verbose,
            **protocol,
        )
        result.masker = masker
        result.notes += notes_of_warnings(found, given)
        result.settings |= settings_of({"masker": masker, **(record or {})})
        write_results(result, outputs, figure_format)
        shutil.rmtree(temporary, ignore_errors=True)
    return result
