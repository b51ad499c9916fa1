"""From a saved model and a few local people to the model of their site."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import masker_and_estimator, roles_of
from nimdtl._records import read_table, simplify
from nimdtl._utils.feature_names import SITE, feature_name, some_of
from nimdtl._utils.files import PathLike
from nimdtl.adaptation import adapt_table, adaptable, adapted_decoder, norms_of, refuse_other_scans
from nimdtl.cohort import Cohort, as_cohort, holds_scans
from nimdtl.domains import (
    Contrast,
    as_labels,
    as_names,
    as_pool,
    is_patient_beside,
    person_codes,
    split_roles,
)
from nimdtl.persistence import load_model, save_model
from nimdtl.workflows._inputs import measured, model_table, read_for_model, require_controls
from nimdtl.workflows._outputs import files_read, single_output


def adapt_model(
    model: Any,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    controls: Any = None,
    out: PathLike | None = None,
    dry_run: bool = False,
    on_read: Callable[[Cohort], object] | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    cache: PathLike | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **sources: Any,
) -> Any:
    """Make a model for a new site from a fitted one and local people, as ``nimdtl adapt`` does.

    Ten controls or more give each region's shift and scale. Five people or more on each side of
    the target recalibrate the model. None of the training data is needed, and
    the new model stores no individual's data.

    Parameters
    ----------
    model : path or fitted model
        A file from `fit_cohort` or `nimdtl.save_model`, or the model itself, which is not changed.
    X : Cohort, DataFrame, list of scans or path
        The people of one site, as the model's `predict` takes them. With `sources`, their
        participants table.
    y : array-like of shape (scans,), optional
        Their diagnoses. Without diagnoses, here or in a `Cohort`, **everyone is a control**.
    groups : array-like of shape (scans,), optional
        Each scan's person. By default the index of `X`, if it is named ``participant_id``. Only a
        person's first scan is used.
    controls : label or list of labels, optional
        The local diagnoses that stand for the model's healthiest stage, if its name differs.
    out : path, optional
        The new model's file. Anyone left out is listed beside it, in ``*_ledger.tsv``.
    dry_run, on_read : optional
        As in `predict_cohort`.
    skip_bad, overwrite, cache, scheduler, n_jobs, verbose : optional
        As in `extract_cohort`.
    **sources : dict
        For `nimdtl.cohort.read_cohort`: ``diagnosis``, ``gm``, ``features`` and so on. The model
        names the other columns that it needs.

    Returns
    -------
    estimator
        A decoder for a decoder, and otherwise a pipeline; None after a dry run.
        `nimdtl.adaptation.ancestry_of` tells how far the site was, and what changed.

    Raises
    ------
    ValueError
        For too few people, several sites, or another tracer, measure or unit.

    References
    ----------
    Johnson, W. E., Li, C. and Rabinovic, A. (2007). Adjusting batch effects in microarray
    expression data using empirical Bayes methods. Biostatistics, 8, 118-127.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier, adapt_model
    >>> from nimdtl.datasets import make_cohort
    >>> home, local = make_cohort(60, 10), make_cohort((25, 0, 0, 0), 10, random_state=1)
    >>> model = StageTransferClassifier(home.target).fit(home.X, home.y)
    >>> adapt_model(model, 0.9 * local.X, local.y).predict_risk(0.9 * local.X).shape
    (25,)
    """
    files = [Path(model)] if isinstance(model, str | os.PathLike) else []
    model = load_model(model) if files else model
    parent = hashlib.sha256(files[0].read_bytes()).hexdigest() if files else None
    last = adaptable(model)
    cohort = _local_cohort(model, X, y, groups, sources)
    if on_read is not None:
        on_read(cohort)
    if dry_run:
        return None
    masker, estimator = masker_and_estimator(model)
    inputs = [*files, *files_read(cohort, None)]
    with single_output(out, overwrite=overwrite, inputs=inputs, cache=cache) as output:
        running = {"scheduler": scheduler, "n_jobs": n_jobs, "verbose": verbose}
        cohort = measured(cohort, masker, skip_bad=skip_bad, memory=output.cache, **running)
        if masker is not None:
            refuse_other_scans(model, cohort)
        table = model_table(estimator, cohort, optional=roles_of(model).site)[0]
        is_control, signs = _controls_and_signs(cohort, last, norms_of(model), controls)
        person = person_codes(cohort.groups, len(cohort))
        adapted = adapt_table(estimator, table, person, is_control, signs, parent)
        if masker is not None:
            adapted = adapted_decoder(model, adapted, cohort.making)
        output.write_ledger(cohort)
        if out is not None:
            save_model(adapted, out)
    return adapted


def _local_cohort(model: Any, X: Any, y: Any, groups: Any, sources: dict[str, Any]) -> Cohort:
    """The local people with the columns that the model takes. That of the site may be absent."""
    roles, masker = roles_of(model), getattr(model, "masker_", None)
    if sources or isinstance(X, str | os.PathLike):
        if y is not None or groups is not None:
            raise ValueError("With a participants table, name its column in `diagnosis`, not `y`.")
        columns = read_table(X) if isinstance(X, str | os.PathLike) else X
        present = set(map(simplify, map(str, [] if columns is None else columns)))
        has_site = any(
            simplify(name) in present
            for site in as_names(roles.site)
            for name in (site, feature_name(SITE, site))
        )
        if "diagnosis" in present:
            sources = {"diagnosis": "diagnosis"} | sources
        cohort = read_for_model(model, X, sources, with_site=has_site)
        if cohort.y is None:
            remedy = "Give it as `diagnosis` (--diagnosis), in place of --all-controls."
            require_controls(cohort, remedy)
        return cohort

    table = X.table if isinstance(X, Cohort) else X
    is_table = isinstance(table, pd.DataFrame)
    table = split_roles(table)[0] if is_table else table
    if not (is_table and roles.site in table):
        roles = replace(roles, site=None)
    if masker is None and holds_scans(X):
        raise ValueError("This model was fitted on a table of regions. Give one, not scans.")
    if masker is None and not is_table:
        raise ValueError("`X` must be a DataFrame with the columns that the model was fitted on.")
    if (
        is_table
        and not holds_scans(X)
        and table.select_dtypes("number").shape[1] >= len(roles.regions)
    ):
        masker = None
    return as_cohort(
        X, y, groups, roles=replace(roles, regions=()), masker=masker, check_values=False
    )


def _controls_and_signs(cohort: Cohort, last: Any, norms: Any, controls: Any) -> tuple[Any, Any]:
    """Which rows are controls, and each row's side of the target."""
    healthiest = norms.stage if norms else last.stages_[0]
    local = ["control"] if cohort.y is None else () if controls is None else as_pool(controls)
    for one, other in product(healthiest, local):
        if is_patient_beside(one, other) or is_patient_beside(other, one):
            raise ValueError(
                f"The model's healthiest people are {one!r}, so the difference of {other!r} from "
                f"them is not the site's. Give local people with {one!r} in `diagnosis` "
                "(--diagnosis), and leave out `controls` (--controls, --all-controls)."
            )
    if cohort.y is None:
        if controls is not None:
            raise ValueError("`controls` (--controls) names diagnoses, but none were given.")
        return np.ones(len(cohort), bool), np.zeros(len(cohort), np.int8)
    labels = pd.Index(as_labels(cohort.y))
    named = [cohort.spell(one) for one in (healthiest if controls is None else as_pool(controls))]
    if controls is not None and (absent := [one for one in named if one not in labels]):
        raise ValueError(
            f"`controls` (--controls) names {some_of(absent)}, but the diagnoses are "
            f"{some_of(labels.unique())}."
        )
    is_control, signs = labels.isin(named), np.zeros(len(labels), np.int8)
    target: Contrast | None = getattr(last, "target_", None)
    for sign, side in zip((-1, 1), target or (), strict=False):
        signs[labels.isin([cohort.spell(one) for one in side])] = sign
        if set(healthiest) <= set(side):
            signs[is_control] = sign
    return is_control, signs
