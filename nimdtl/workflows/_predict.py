"""From a saved model and new people to probabilities, and the regions behind them."""

import os
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import (
    Screening,
    classifier_in,
    columns_named,
    describe_rows,
    final_step,
    gap_notes,
    masker_and_estimator,
    plain_score,
    roles_of,
    screen_of,
)
from nimdtl._records import write_table
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.files import PathLike
from nimdtl.adaptation import ancestry_of
from nimdtl.base import CohortModel, describe_features
from nimdtl.cohort import Cohort
from nimdtl.decoding import region_contributions
from nimdtl.exceptions import NimdtlWarning, UnlikeTrainingWarning
from nimdtl.persistence import load_model
from nimdtl.workflows._inputs import measured, model_table, read_for_model
from nimdtl.workflows._outputs import files_read, single_output

_ROWS_OF_A_BATCH = 10
# In the training people's standard deviations.
_SHIFT = 0.75


def predict_cohort(
    model: Any,
    participants: Any = None,
    *,
    out: PathLike | None = None,
    pages: PathLike | None = None,
    top: int = 5,
    prevalence: float | None = None,
    months: Any = None,
    dry_run: bool = False,
    on_read: Callable[[Cohort], object] | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **sources: Any,
) -> tuple[pd.DataFrame, Cohort]:
    """Apply a fitted model to new people, as ``nimdtl predict`` does.

    Parameters
    ----------
    model : path or fitted model
        A file from `fit_cohort` or `nimdtl.save_model`, or the model itself.
    participants : path or DataFrame, optional
        Needed if the model takes confounds, a site or clinical scores, whose columns it names.
    out : path, optional
        A TSV or CSV file. Anyone left out is listed beside it, in ``*_ledger.tsv``.
    pages : path, optional
        A folder for a printable page per person, their list ``pages.tsv``, and ``z_scores.tsv``.
    top : int, default=5
        How many regions to name for each person.
    prevalence : float, optional
        The share of the positive class among people like these, for ``probability``. By default
        its share of the target's training rows.
    months : list of float, optional
        For a model of the time to conversion: when to give the probability of having converted.
        By default up to three whole years. Months beyond the training follow-up are refused.
    dry_run : bool, default=False
        Stop once the tables and the scans' names are read. Nothing is predicted or written.
    on_read : callable, optional
        Called with the cohort before any scan is measured, such as `print`.
    skip_bad : bool, default=False
        Put scans that cannot be used in the ledger alone, and predict from a person's other scans.
        By default such a person is refused.
    overwrite, cache, scheduler, n_jobs, verbose : optional
        As in `extract_cohort`.
    **sources : dict
        For `nimdtl.cohort.read_cohort`: ``gm``, ``fdg``, ``features``, ``id_column`` and so on.

    Returns
    -------
    predictions : DataFrame
        ``risk`` is the model's own probability of the class named in ``probability_of``, and
        ``probability`` is that risk at the `prevalence`, as in `compare`. ``refused`` says why a
        row has no prediction, and is otherwise missing. ``n_missing`` counts the features that
        were imputed. ``region_1`` moved the person's log-odds the most, by ``effect_1``, and so on.
        For the time to conversion, ``probability_24`` and the like and the ``hazard_ratio`` to the
        average training person at risk replace the first columns, and effects are log hazards.
        A model of norms gives ``signature_z`` in their place.
    cohort : Cohort
        The new people, with the ledger of those who were left out.

    Raises
    ------
    ValueError
        If every row is refused.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study, new = make_cohort(20, n_regions=10), make_cohort(1, n_regions=10, random_state=1)
    >>> model = StageTransferClassifier(study.target).fit(study.X, study.y)
    >>> predictions, _ = predict_cohort(model, features=new.X.mul([1, 1, 1000, 1], axis=0))
    >>> predictions["probability"].isna().tolist()
    [False, False, True, False]
    """
    model_files = [model] if isinstance(model, str | os.PathLike) else []
    model = load_model(model) if model_files else model
    (masker, estimator), last = masker_and_estimator(model), classifier_in(model)
    if not isinstance(last, CohortModel):
        raise ValueError("Predictions need a nimdtl classifier. Use this model's `predict_proba`.")
    # An adapted model of tables still records how its original site's scans were processed.
    own = None if ancestry_of(model) else last.making_ or None
    like = own if masker is None else model.making_
    last.task_.check_options(prevalence, months)
    outcome = partial(last.task_.columns, last, prevalence=prevalence, months=months)
    if np.isnan(outcome(np.zeros(1)).get("probability", 0)):
        warnings.warn(
            "This model's file does not hold the training prevalence, so `probability` is empty. "
            f"`risk` holds for a prevalence of {last.prior_:g}. Give `prevalence` (--prevalence).",
            NimdtlWarning,
            stacklevel=2,
        )
    cohort = read_for_model(model, participants, sources)
    if on_read is not None:
        on_read(cohort)
    if dry_run:
        if cohort.scans.columns.empty:
            model_table(estimator, cohort)
        return pd.DataFrame(), cohort

    inputs = [*model_files, *files_read(cohort, None)]
    folder: Any = nullcontext()
    if pages is not None:
        from nimdtl.report import page_folder, write_pages

        folder = page_folder(pages, cohort.scans.index, overwrite=overwrite, inputs=inputs)
    with (
        folder as drafts,
        single_output(out, overwrite=overwrite, inputs=inputs, cache=cache) as output,
    ):
        running = {"scheduler": scheduler, "n_jobs": n_jobs, "verbose": verbose}
        everyone = cohort
        cohort = measured(cohort, masker, skip_bad=True, like=like, memory=output.cache, **running)
        table, notes = model_table(estimator, cohort)
        screening = _screening(estimator, table)
        notes += screening.notes + gap_notes(
            screening.table.filter(roles_of(estimator).nuisance), None
        )
        cohort = replace(cohort, notes=cohort.notes + notes + describe_features(last))
        causes = pd.Series("", table.index, object) if skip_bad else _bad_scans(everyone, cohort)
        causes = causes.mask(causes == "", pd.Series(screening.causes, table.index))
        table = screening.table.loc[causes.index[causes == ""]]
        if table.empty:
            raise ValueError(
                f"No row can be predicted.{describe_rows(causes.to_numpy(), causes.index)}"
            )
        predictions = _predict(estimator, table, outcome, top).reindex(causes.index)
        predictions.insert(
            predictions.columns.get_loc("n_missing"), "refused", causes.mask(causes == "")
        )
        if drafts is not None:
            write_pages(model, everyone, cohort, table, predictions, drafts, prevalence)
        output.write_ledger(cohort)
        if out is not None:
            write_table(predictions, out)
    return predictions, cohort


def _bad_scans(everyone: Cohort, kept: Cohort) -> pd.Series:
    """For each row that was read, what was wrong with its scans, or ``""``."""
    causes = pd.Series("", everyone.scans.index, object)
    for person, visit, reason, detail in kept.ledger.to_numpy()[len(everyone.ledger) :]:
        causes.loc[(person, visit) if causes.index.nlevels > 1 else person] += (
            f"{reason}: {detail} "
        )
    return causes.str.strip()


def _screening(estimator: Any, table: pd.DataFrame) -> Screening:
    screen = screen_of(estimator)
    if screen is None:
        return Screening(table, {}, np.full(len(table), "", object))
    any_site = "keep" in columns_named(estimator, "unseen")
    return screen.check_batch(table, "the new rows", any_site=any_site)


def _warn_of_shift(last: CohortModel, adjusted: Any) -> None:
    """Warn if a batch lies further from training than chance or another mix of stages explains."""
    scaling, table = last.standardizer_, pd.DataFrame(adjusted).astype(float)
    z = (table.median().to_numpy() - scaling.mean) * scaling.inverse_scale
    n_rows = table.count().to_numpy()
    shifted = (n_rows >= _ROWS_OF_A_BATCH) & (np.abs(z) > _SHIFT + 4 / np.sqrt(n_rows.clip(1)))
    if shifted.any():
        furthest = [k for k in np.argsort(-np.abs(z)) if shifted[k]]
        named = some_of((f"{table.columns[k]} ({z[k]:+.1f} SD)" for k in furthest), 3)
        warnings.warn(
            f"As a whole, these people differ from the training people in {named}. If that is "
            "due to the scanner or the pipeline, and not to the people, the probabilities are "
            "wrong: use `nimdtl adapt` first.",
            UnlikeTrainingWarning,
            stacklevel=2,
        )


def _predict(
    estimator: Any, X: pd.DataFrame, outcome: Callable[..., Any], top: int
) -> pd.DataFrame:
    last, adjusted = final_step(estimator, X)
    _warn_of_shift(last, adjusted)
    columns = outcome(plain_score(last, adjusted))
    effects = region_contributions(estimator, X)
    measures = X[effects.columns.intersection(X.columns)]
    columns["n_missing"] = pd.array(measures.isna().sum(axis=1), "Int64")
    sizes = effects.fillna(0).to_numpy()
    ranked = np.argsort(-np.abs(sizes), axis=1, kind="stable")[:, :top]
    for rank, places in enumerate(ranked.T, start=1):
        effect = sizes[np.arange(len(X)), places]
        columns[f"region_{rank}"] = np.where(effect != 0, effects.columns[places], None)
        columns[f"effect_{rank}"] = np.where(effect != 0, effect, np.nan)
    return pd.DataFrame(columns, X.index)
