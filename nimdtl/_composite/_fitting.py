"""Fitting and scoring any classifier, whatever pipelines and searches are wrapped around it."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from nimdtl._composite._walk import final_step, find_attribute, parts_of, walk
from nimdtl._features import Provenance
from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import as_labels, deal_folds, person_codes


def _is_ours(model: Any, method: str) -> bool:
    """Whether this is a model of nimdtl's, in which no subclass has replaced the method."""
    module = getattr(getattr(model, method, None), "__module__", "")
    return hasattr(model, "_fit_plain") and module.startswith("nimdtl.")


def wants_groups(step: Any, method: str = "fit") -> bool:
    """Whether an estimator or splitter, or anything inside it, asks for `groups`."""
    try:
        return bool(get_routing_for_object(step).consumes(method, ["groups"]))
    except NotImplementedError:  # scikit-learn's way to say that nothing is routed.
        return False


def _folds_by_person(cv: Any, X: Any, y: Any, people: Any) -> Any:
    """A step's own folds, made to keep each person's rows together."""
    if hasattr(cv, "split") and wants_groups(cv, "split"):
        return list(cv.split(X, y, people))
    person = person_codes(people, len(y))
    n_splits = cv.n_splits if isinstance(cv, KFold | StratifiedKFold) else 5 if cv is None else cv
    if not isinstance(n_splits, Integral) or person.max() + 1 == len(y):
        return cv
    label = pd.factorize(as_labels(y))[0]
    return deal_folds(np.ones(len(y), np.int8), label, person, int(n_splits), 0)


def fit_with_people(
    model: Any, X: Any, y: Any, people: Any = None, *, screened: bool = False
) -> Any:
    """Fit, handing `people` as `groups` to every step that takes them or has folds of its own.

    A model of nimdtl's is fitted as a plain estimator if the caller has `screened` the rows.
    """
    if _is_ours(model, "fit"):
        return model._fit_plain(X, y, people) if screened else model.fit(X, y, groups=people)
    if people is None:
        return model.fit(X, y)
    steps = {part.prefix: part.estimator for part in walk(model) if part.prefix is not None}
    takers = [prefix for prefix, step in steps.items() if has_fit_parameter(step, "groups")]
    others = [step for prefix, step in steps.items() if prefix not in takers]
    resamples = any(hasattr(step, "fit_resample") for step in others)
    own_folds = [(step, step.cv) for step in others if hasattr(step, "cv") and not resamples]
    try:
        for step, cv in own_folds:
            step.cv = _folds_by_person(cv, X, y, people)
        # Routing is kept for steps inside a search or an ensemble: it takes longer than a small
        # fit, and fails for RidgeClassifierCV (scikit-learn 1.9).
        route = any(
            has_fit_parameter(part, "groups") or hasattr(getattr(part, "cv", None), "split")
            for step in others
            for part in parts_of(step)[1:]
        )
        with config_context(enable_metadata_routing=route):
            if route:
                return model.fit(X, y, **({"groups": people} if wants_groups(model) else {}))
            return model.fit(X, y, **{f"{prefix}groups": people for prefix in takers})
    finally:
        for step, cv in own_folds:
            step.cv = cv


def require_two_classes(model: Any, positive: Any = None) -> list[Any]:
    """A binary model's classes, of which `positive` must be one."""
    classes = np.asarray(model.classes_).tolist()
    if len(classes) != 2 or (positive is not None and positive not in classes):
        raise ValueError(
            f"The model predicts the classes {classes}, not a target's two. Use a nimdtl model "
            "with the same `target`, or train it on the target's rows alone."
        )
    return classes


def positive_class(model: Any, positive: Any = None) -> Any:
    """`positive`, else the model's `pos_label_`, else its second class."""
    if positive is None:
        positive = find_attribute(model, "pos_label_")
    classes = require_two_classes(model, positive)
    return classes[1] if positive is None else positive


def orientation(model: Any, positive: Any = None) -> int:
    """+1 if the decision function rises with the positive class, or with a hazard; else -1."""
    has_classes = hasattr(model, "classes_")
    return -1 if has_classes and positive_class(model, positive) != model.classes_[1] else 1


def positive_score(model: Any, X: Any, positive: Any = None) -> Floats:
    """The decision function, or else the probability, oriented to the positive class.

    It is used to evaluate a model, so no row is refused.
    """
    return plain_score(*final_step(model, X, refuse=False), positive)


def plain_score(model: Any, X: Any, positive: Any = None) -> Floats:
    """The same of a last step, from the table that reaches it."""
    sign = orientation(model, positive)
    if _is_ours(model, "decision_function"):
        return sign * orientation(model) * model._log_odds(X)
    if hasattr(model, "decision_function"):
        return sign * np.ravel(model.decision_function(X)).astype(float)
    return model.predict_proba(X)[:, int(sign > 0)]


def with_provenance(model: Any, known: Provenance) -> Any:
    """Tell each of nimdtl's models within an unfitted copy what the columns are."""
    for part in parts_of(model):
        if hasattr(part, "_log_odds"):
            part.set_params(measure=known | Provenance.of(part.measure))
    return model


def called_positive(model: Any, X: Any, positive: Any = None) -> Mask:
    """Whether a last step predicts the positive class, from the table that reaches it."""
    if _is_ours(model, "predict"):
        return plain_score(model, X, positive) > 0
    return model.predict(X) == positive_class(model, positive)


def with_signature(model: Any, signature: Any) -> Any:
    """Give a study's `signature` to each part of an unfitted copy that has left the choice open."""
    for part in parts_of(model):
        if isinstance(getattr(part, "signature", None), str) and part.signature == "auto":
            part.set_params(signature=signature)
    return model
