"""Fitting, scoring and inspecting a model inside pipelines, searches and decoders."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from numbers import Integral
from pickle import dumps
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from nimdtl._features._measures import Provenance
from nimdtl._features._screen import Screen
from nimdtl._utils.feature_names import CLINICAL
from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import Roles, as_labels, deal_folds, person_codes

Place = Literal["final", "transformer", "setting"]


class Part(NamedTuple):
    """An estimator within a model.

    Its `place` is "final" for the classifier and all that wraps it, "transformer" for an earlier
    step of a pipeline, and "setting" for anything else, such as a member of an ensemble. `prefix`
    routes a parameter of `fit` to it, and is None unless it gets the same rows as the whole model.
    """

    estimator: Any
    place: Place
    prefix: str | None


_PLAIN = (str, int, float, type(None))


def walk(model: Any, place: Place = "final", prefix: str | None = "") -> Iterator[Part]:
    """Every estimator in a model except pipelines, outermost first; the fitted ones once fitted."""
    if isinstance(model, list | tuple | Mapping):
        for item in model.values() if isinstance(model, Mapping) else model:
            yield from walk(item, "setting", None)
    elif isinstance(model, Pipeline):
        for name, step in model.steps:
            is_earlier = place == "final" and name != model.steps[-1][0]
            route = None if prefix is None else f"{prefix}{name}__"
            yield from walk(step, "transformer" if is_earlier else place, route)
    elif hasattr(model, "get_params") and not isinstance(model, type):
        for step in getattr(model, "adjustments_", ()):
            yield Part(step, "transformer", prefix)
        yield Part(model, place, prefix)
        settings = model.get_params(deep=False)
        inner = getattr(model, "estimator_", settings.pop("estimator", None))
        inner = getattr(model, "best_estimator_", inner)
        yield from walk(inner, "final" if place == "final" else "setting", None)
        yield from walk([one for one in settings.values() if not isinstance(one, _PLAIN)])


def parts_of(model: Any) -> list[Any]:
    """A model's estimators, at any depth."""
    return [part.estimator for part in walk(model)]


def steps_of(model: Any) -> list[Any]:
    """The steps of nested pipelines, in order; or else the model alone."""
    return [part.estimator for part in walk(model) if part.prefix is not None] or [model]


def find_attribute(model: Any, name: str) -> Any:
    """An attribute of a model or of the classifier inside it, or None."""
    if hasattr(model, name):
        return getattr(model, name)
    chain = (part.estimator for part in walk(model) if part.place == "final")
    return next((getattr(one, name) for one in chain if hasattr(one, name)), None)


def masker_and_estimator(model: Any) -> tuple[Any, Any]:
    """A fitted decoder's masker and its model of tables; or None and the model itself."""
    return (model.masker_, model.estimator_) if hasattr(model, "masker_") else (None, model)


def classifier_in(model: Any) -> Any:
    """The estimator at the end of a fitted model's decoders, pipelines and searches."""
    last = steps_of(masker_and_estimator(model)[1])[-1]
    return classifier_in(last.best_estimator_) if hasattr(last, "best_estimator_") else last


def final_step(model: Any, X: Any, *, refuse: bool = True) -> tuple[Any, Any]:
    """The last step of a fitted model, and the screened and adjusted table that reaches it.

    Without `refuse`, every row is taken, as it must be to measure a model.
    """
    if hasattr(model, "masker_"):
        model, X = model.estimator_, model.features(X)
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "_screened"):
        X = model._screened(X, refuse=refuse)
    if not isinstance(model, Pipeline):
        for step in getattr(model, "adjustments_", ()):
            X = step.transform(X)
        return model, X
    for step in steps_of(Pipeline(model.steps[:-1])) if len(model) > 1 else ():
        if hasattr(step, "_screened"):
            X = step._transform(step._screened(X, refuse=refuse))
        elif hasattr(step, "transform"):  # imbalanced-learn's samplers take part in `fit` only.
            X = step.transform(X)
    return final_step(model[-1], X, refuse=refuse)


def screen_of(model: Any) -> Screen | None:
    """The screen that a fitted model's input meets first, if its first step is nimdtl's."""
    model = masker_and_estimator(model)[1]
    while isinstance(model, Pipeline) and getattr(model, "screen_", None) is None:
        model = model[0]
    return getattr(model, "screen_", None)


def input_names(model: Any) -> list[Any]:
    """The columns that a fitted model of tables takes."""
    screen = screen_of(model)
    if screen is not None and all(isinstance(name, str) for name in screen.names):
        return screen.names
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("This model does not know its features' names. Fit it on a DataFrame.")
    return list(model.feature_names_in_)


def _names_in(value: Any) -> Iterator[Any]:
    if isinstance(value, str | Integral):
        yield value
    elif isinstance(value, list | tuple | set | np.ndarray | pd.Index):
        for item in value:
            yield from _names_in(item)


def columns_named(model: Any, *settings: str) -> tuple[Any, ...]:
    """The columns that these settings name, in a model or in any of its steps."""
    values = [getattr(part, setting, None) for part in parts_of(model) for setting in settings]
    return tuple(dict.fromkeys(_names_in(values)))


def roles_of(model: Any) -> Roles:
    """The confounds and the site that a model removes and, once it is fitted, its features."""
    site, *more_sites = columns_named(model, "site") or [None]
    roles = Roles(confounds=(*columns_named(model, "confounds"), *more_sites), site=site)
    screen = screen_of(model)
    if screen is None:
        names = getattr(masker_and_estimator(model)[1], "feature_names_in_", None)
        return roles if names is None else roles.over(names)
    clinical = compress(screen.names, np.isin(screen.measures, CLINICAL))
    return replace(roles, clinical=tuple(clinical)).over(screen.names)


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


class Shared:
    """What the models of one fold have learnt from its rows, so that each step is taken once.

    All must get the same diagnoses and people, and none may write to what it is given.
    """

    def __init__(self) -> None:
        self._taken: list[tuple[Any, ...]] = []

    def once(self, step: Any, settings: Any, data: Any, *others: Any) -> Any:
        """``step(data, *others)``, for a method of an estimator that only `settings` tell apart.

        If another has taken this step on the same `data`, its result and attributes are reused.
        """
        state = vars(step.__self__)
        for method, source, theirs, result, learnt in self._taken:
            if method is step.__func__ and source is data and dumps(theirs) == dumps(settings):
                state.update(learnt)
                return result
        before, result = dict(state), step(data, *others)
        learnt = {k: v for k, v in state.items() if k not in before or before[k] is not v}
        self._taken.append((step.__func__, data, settings, result, learnt))
        return result


def fit_with_people(
    model: Any, X: Any, y: Any, people: Any = None, *, fold: Shared | None = None
) -> Any:
    """Fit, handing `people` as `groups` to every step that takes them or has folds of its own.

    The rows of a `fold` have been screened, so a model of nimdtl's is fitted as a plain estimator.
    """
    if _is_ours(model, "fit"):
        return model._fit_plain(X, y, people, fold, Roles()) if fold else model.fit(X, y, people)
    X = X.copy() if fold else X  # Another's step may work in place.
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
