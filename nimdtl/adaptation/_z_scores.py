"""New people against the summaries that a model keeps of its cohort."""

from typing import Any

import pandas as pd

from nimdtl._composite import (
    classifier_in,
    final_step,
    find_attribute,
    masker_and_estimator,
    steps_of,
)
from nimdtl._features import MIN_CONTROLS, Norms, normal_scores
from nimdtl.adaptation._site import SiteAdapter
from nimdtl.domains import split_roles


def norms_of(model: Any) -> Norms | None:
    """Give what a model keeps of its healthiest stage.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.

    Returns
    -------
    Norms or None
        None for a file of version 1, a model fitted on an array, or one with too few controls.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> norms_of(StageTransferClassifier(study.target).fit(study.X, study.y)).stage
    ('NC',)
    """
    found = (
        getattr(part, "norms_", None)
        for part in (masker_and_estimator(model)[1], classifier_in(model))
    )
    return next(filter(None, found), None)


def z_scores(model: Any, X: Any) -> pd.DataFrame:
    """Compare each region of each scan with the model's controls.

    The controls are the healthiest stage in training. The comparison is adjusted for the model's
    confounds, and for any clinical column of age, sex or head size: see `norms_of`. Without
    such columns it is unadjusted. The site's effect is removed first, if the model knows it.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.
    X : DataFrame, Cohort or list of scans
        Whatever its `predict` takes. A decoder also takes the table from its `features`.

    Returns
    -------
    DataFrame of shape (scans, regions)
        Negative where the value is lower than in controls. In new controls, z-scores are about
        standard normal. NaN where the region was not measured, here or in enough controls.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> model = StageTransferClassifier(study.target).fit(study.X, study.y)
    >>> z_scores(model, study.X[:3]).shape
    (3, 10)
    """
    norms = norms_of(model)
    if norms is None:
        raise ValueError(
            "This model holds no norms of controls. It was fitted by an early release or on "
            f"an array, or it was fitted or adapted with under {MIN_CONTROLS} controls, or under "
            "two for each covariate. Fit a nimdtl model again, on a table or on scans."
        )
    if hasattr(model, "masker_"):
        is_table = isinstance(X, pd.DataFrame) and set(model.regions_.index) <= set(X)
        model, X = (
            model.estimator_,
            split_roles(X)[0][model.columns_in_] if is_table else model.features(X),
        )
    X = model._screened(X) if hasattr(model, "_screened") else X
    final_step(model, X)  # Rows that get no prediction get no z-scores either.
    for step in steps_of(model)[: -1 - norms.steps_after]:
        X = step.transform(X)
        if isinstance(step, SiteAdapter) and step.norms is not None:
            norms = step.widened(norms)
    return pd.DataFrame(normal_scores(norms, X), X.index, norms.regions)


def stage_scores(model: Any) -> pd.DataFrame | None:
    """Give the log-odds that each stage had in training.

    Those of the target are held-out scores, where the model has such. The other stages helped to
    fit the model, so they lie a little further apart than new people would.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, a pipeline that ends in one, or a decoder over either.

    Returns
    -------
    DataFrame or None
        A row for each stage of five people or more, from healthy to ill: ``people``, and the
        ``mean`` and ``sd`` of the logit of `predict_risk`, or of the log hazard ratio. None if the
        model holds none.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(20, n_regions=10)
    >>> stage_scores(StageTransferClassifier(study.target).fit(study.X, study.y)).index.tolist()
    ['NC', 'sMCI', 'pMCI', 'AD']
    """
    found = find_attribute(model, "stage_scores_")
    if not found:
        return None
    table = pd.DataFrame.from_dict(found, "index", columns=["people", "mean", "sd"])
    return table.rename_axis("stage")
