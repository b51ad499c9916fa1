"""From a cohort to a table of regions, or to a model to keep."""

from dataclasses import replace
from typing import Any

import pandas as pd

from nimdtl._features import classifier_in, structure_of, with_provenance, with_signature
from nimdtl._records import write_table
from nimdtl._results import CLINICAL_ONLY, COMBINED, NORMS
from nimdtl._utils.files import PathLike
from nimdtl.base import describe_features
from nimdtl.baselines import clinical_table, make_model
from nimdtl.cohort import Cohort, require_varying_confounds, write_record
from nimdtl.confounds import adjusted_for
from nimdtl.decoding import NormativeDecoder, RegionDecoder, SurvivalDecoder
from nimdtl.persistence import save_model
from nimdtl.workflows._inputs import fitted_masker, measured, require_controls
from nimdtl.workflows._outputs import files_read, single_output


def extract_cohort(
    cohort: Cohort,
    out: PathLike,
    *,
    masker: Any = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Cohort:
    """Write a row of regions for each scan, as ``nimdtl extract`` does.

    Parameters
    ----------
    cohort : Cohort
        From `nimdtl.cohort.read_cohort`.
    out : path
        A TSV or CSV file. Anyone left out is listed beside it, in ``*_ledger.tsv``. How the
        scans were made is recorded under the same name, with ``.json`` added.
    masker : masker, optional
        By default ``cohort.masker()``.
    skip_bad : bool, default=False
        Put scans that cannot be used in the ledger. By default one error lists them all.
    overwrite : bool, default=False
        Replace earlier results. An input of the run is never replaced.
    cache : path, optional
        A folder that keeps each scan's regions for later runs. Without it, they are kept beside
        `out` until a run succeeds.
    scheduler : str or cluster, optional
        A Dask scheduler to work on.
    n_jobs, verbose : int, optional
        Cores, -1 for all; and 1 for progress.

    Returns
    -------
    Cohort
        With the regions in ``features``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort, write_scans
    >>> from nimdtl.workflows import extract_cohort
    >>> folder = Path(mkdtemp())
    >>> _ = write_scans(make_cohort(2), folder)
    >>> extract_cohort(read_cohort(gm=folder / "gm"), folder / "gm.tsv").features.shape
    (8, 102)
    """
    masker = fitted_masker(cohort, masker)
    inputs = files_read(cohort, masker)
    with single_output(out, overwrite=overwrite, inputs=inputs, cache=cache) as output:
        running = {"scheduler": scheduler, "n_jobs": n_jobs, "verbose": verbose}
        cohort = measured(cohort, masker, skip_bad=skip_bad, memory=output.cache, **running)
        output.write_ledger(cohort)
        if output.record and cohort.making:
            write_record(cohort.making, output.record)
        # Without the tissue's name, these would be taken for the ventricles' own volumes.
        fluid = [name for name in cohort.features if "ventricle" in structure_of(name)]
        renamed = {name: f"{name} (GM)" for name in fluid if list(cohort.making) == ["gm"]}
        write_table(cohort.features.rename(columns=renamed), out)
    return cohort


def default_model(cohort: Cohort) -> str:
    """Name the model that `fit_cohort` fits unless it is told another.

    Parameters
    ----------
    cohort : Cohort
        The people to learn from.

    Returns
    -------
    str
        "brain+clinical" for a time to conversion with confounds, and otherwise "stage".

    Examples
    --------
    >>> from nimdtl.cohort import read_cohort
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> default_model(read_cohort(study.participants, diagnosis="diagnosis", features=study.X))
    'stage'
    """
    has_confounds = clinical_table(cohort.table, replace(cohort.roles, clinical=())).shape[1]
    return COMBINED if cohort.times is not None and has_confounds else "stage"


def _without_brain(cohort: Cohort) -> Cohort:
    features, nothing = clinical_table(cohort.table, cohort.roles, required=True), cohort.scans[[]]
    emptied = {"scans": nothing, "covariates": nothing, "confounds": [], "site": None, "making": {}}
    return replace(cohort, features=features, clinical=list(features), **emptied)


def fit_cohort(
    cohort: Cohort,
    out: PathLike | None = None,
    *,
    target: Any = None,
    stages: Any = None,
    model: str | None = None,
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
    model : str, optional
        A name for `nimdtl.baselines.make_model`. By default "stage"; for the time to conversion
        with confounds "brain+clinical", since an absolute risk must allow for age. "norms" needs
        only controls, and no `target`.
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
    model = model or default_model(cohort)
    decoder: Any = RegionDecoder if cohort.times is None else SurvivalDecoder
    if model == NORMS:
        if cohort.y is None:
            require_controls(cohort, "Give it as `diagnosis` (--diagnosis), or keep only controls.")
            cohort = replace(cohort, y=pd.Series("control", cohort.scans.index))
        cohort, decoder = replace(cohort, times=None), NormativeDecoder
        settings = {"stages": cohort.spell(stages)}
        require_varying_confounds(cohort)
    else:
        settings = cohort.task(target, stages).settings
    classifier = make_model(model, **settings, random_state=random_state)
    if signature != "auto" and hasattr(classifier, "signature"):
        classifier.signature = signature
    with_signature(classifier, signature)
    if model == CLINICAL_ONLY:
        cohort = _without_brain(cohort)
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
            fitted = decoder(masker, estimator).fit_table(masker, cohort)
        cohort = replace(cohort, notes=cohort.notes + describe_features(classifier_in(fitted)))
        output.write_ledger(cohort)
        if out is not None:
            save_model(fitted, out)
    return fitted, cohort
