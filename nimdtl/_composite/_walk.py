"""Looking inside a caller's pipelines, searches and ensembles. `walk` is the only traversal."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from nimdtl._features import Screen
from nimdtl._utils.feature_names import CLINICAL
from nimdtl.domains import Roles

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
        yield from walk(settings)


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
