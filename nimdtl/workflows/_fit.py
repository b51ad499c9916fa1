"""From a cohort to a model to keep."""

from dataclasses import replace
from typing import Any

from nimdtl._catalogue import make_model
from nimdtl._composite import classifier_in, with_provenance, with_signature
from nimdtl._utils.files import PathLike
from nimdtl.base import describe_features
from nimdtl.cohort import Cohort
from nimdtl.confounds import adjusted_for
from nimdtl.decoding import RegionDecoder, SurvivalDecoder
from nimdtl.persistence import save_model
from nimdtl.workflows._inputs import fitted_masker, measured
from nimdtl.workflows._outputs import files_read, single_output


def fit_cohort(
    cohort: Cohort,
    out: PathLike | None = None,
    *,
    target: Any = None,
    stages: Any = None,
    model: str = "stage",
    signature: Any = "auto",
    random_state: int = 0,
    masker: Any = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> tuple[Any, Cohort]:
    """Fit one model on the whole cohort and save it, as ``nimdtl fit`` does.

    Parameters
    ----------
    cohort : Cohort
        From `nimdtl.cohort.read_cohort`. The model learns to remove its confounds and site.
    out : path, optional
        The model's file. Anyone left out is listed beside it, in ``*_ledger.tsv``.
    target, stages : optional
        As in `evaluate_cohort`.
    model : str, default="stage"
        One of `nimdtl.baselines.MODEL_NAMES`.
    signature : "auto", "alzheimer", dict or None, default="auto"
        As in `nimdtl.StageTransferClassifier`, for a model that takes one.
    random_state : int, default=0
        Seeds the model's inner folds.
    masker, skip_bad, overwrite, cache, scheduler, n_jobs, verbose : optional
        As in `extract_cohort`.

    Returns
    -------
    model : estimator
        A `RegionDecoder` for scans, and otherwise a classifier of tables. For a cohort with
        times, a `SurvivalDecoder` or a model of the time to conversion.
    cohort : Cohort
        The rows that it was fitted on.

    Examples
    --------
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> cohort = read_cohort(study.participants, diagnosis="diagnosis", features=study.X)
    >>> model, _ = fit_cohort(cohort, target=("smci", "pmci"))
    >>> model.pos_label_
    'pMCI'
    """
    task = cohort.task(target, stages)
    classifier = with_signature(
        make_model(model, **task.settings, random_state=random_state), signature
    )
    masker = fitted_masker(cohort, masker)
    inputs = files_read(cohort, masker)
    with single_output(out, overwrite=overwrite, inputs=inputs, cache=cache) as output:
        running = {"scheduler": scheduler, "n_jobs": n_jobs, "verbose": verbose}
        cohort = measured(cohort, masker, skip_bad=skip_bad, memory=output.cache, **running)
        cohort = cohort.screened(leave_out=True)
        estimator = adjusted_for(classifier, cohort.roles, cohort.table)
        if masker is None:
            with_provenance(estimator, cohort.provenance)
            fitted = estimator.fit(cohort.table, cohort.outcome, groups=cohort.groups)
        else:
            decoder = SurvivalDecoder if task.is_timed else RegionDecoder
            fitted = decoder(masker, estimator).fit_table(masker, cohort)
        cohort = replace(cohort, notes=cohort.notes + describe_features(classifier_in(fitted)))
        output.write_ledger(cohort)
        if out is not None:
            save_model(fitted, out)
    return fitted, cohort
