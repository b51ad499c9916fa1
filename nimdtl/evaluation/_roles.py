"""What each model of a comparison is: its description, and whether it borrows."""

import os
from inspect import signature
from typing import Any

from nimdtl._baselines.cox import TargetOnlySurvival
from nimdtl._baselines.linear import LogisticClassifier, SVMClassifier
from nimdtl._baselines.mkl import MKLClassifier
from nimdtl._baselines.restricted import RestrictedClassifier
from nimdtl._baselines.ridge import TargetOnlyClassifier
from nimdtl._catalogue import MODEL_NAMES, SURVIVAL_MODELS, describe_model, make_model
from nimdtl._composite import find_attribute, parts_of
from nimdtl._results import ModelRole
from nimdtl._utils.files import without_folder
from nimdtl.base import CohortEstimator
from nimdtl.domains import Task
from nimdtl.evaluation._models import reads_cohort
from nimdtl.feature_selection import AnovaSelector

_NEVER_BORROW = (
    AnovaSelector,
    LogisticClassifier,
    MKLClassifier,
    RestrictedClassifier,
    SVMClassifier,
    TargetOnlyClassifier,
    TargetOnlySurvival,
)
# What `compare` sets in every model, and the Methods state once; and the path of a cache.
_UNSTATED_SETTINGS = ("target", "at_risk", "stages", "measure", "random_state", "memory")


def role_of(name: str, model: Any, task: Task, table: Any) -> ModelRole:
    """The role of a model as the caller gave it, by its settings and not by its name."""
    parts = [part for part in parts_of(model) if isinstance(part, CohortEstimator)]
    tasks = [getattr(part, "auxiliary", None) for part in parts]
    borrows = not any(one is not None and not len(one) for one in tasks)
    borrows &= not all(isinstance(part, _NEVER_BORROW) for part in parts)
    modalities = tuple(find_attribute(model, "modalities") or ())
    is_tuned = any(isinstance(part, TargetOnlyClassifier) for part in parts)
    features = id(table), sorted(modalities)
    return ModelRole(*_description(name, model, task), borrows, is_tuned, features, modalities)


def _description(name: str, model: Any, task: Task) -> tuple[str, tuple[str, ...]]:
    """What a model is, and the sources to cite."""
    code = _code(model)
    for info in SURVIVAL_MODELS.values() if task.is_timed else ():
        if _code(info.build()) == code:
            return info.description, ()
    for known in (name, *MODEL_NAMES) if isinstance(model, CohortEstimator) else ():
        if known.partition("@")[0] in MODEL_NAMES and _code(make_model(known)) == code:
            info = describe_model(known)
            return info.description, tuple(info.references)
    is_plain = not reads_cohort(model)
    return f"{code}, with the classifier trained on the target alone" if is_plain else code, ()


def _code(value: Any) -> str:
    """A model as its classes and the settings that are not their defaults."""
    if hasattr(value, "steps"):
        return " then ".join(_code(step) for _, step in value.steps)
    if isinstance(value, str | os.PathLike):
        return repr(without_folder(value))
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return " ".join(repr(value).split())[:200]
    defaults = signature(type(value)).parameters
    changed = [
        f"{key}={_code(setting)}"
        for key, setting in value.get_params(deep=False).items()
        if key not in _UNSTATED_SETTINGS
        and not (key in defaults and repr(defaults[key].default) == repr(setting))
    ]
    return f"{type(value).__name__}({', '.join(changed)})"
