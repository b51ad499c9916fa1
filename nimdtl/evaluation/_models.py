"""From what the caller listed to named models of the whole cohort, each with its role."""

import os
from collections.abc import Mapping
from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from nimdtl._features import find_attribute, parts_of, steps_of, walk
from nimdtl._results import BRAIN_ONLY, CONFOUNDS_ONLY, ModelRole
from nimdtl._utils.files import without_folder
from nimdtl.base import CohortEstimator, CohortModel, CohortSurvival
from nimdtl.baselines import (
    MODEL_NAMES,
    SURVIVAL_MODELS,
    LogisticClassifier,
    MKLClassifier,
    RestrictedClassifier,
    SVMClassifier,
    TargetOnlyClassifier,
    TargetOnlySurvival,
    describe_model,
    expand_names,
    main_model_of,
    make_model,
)
from nimdtl.confounds import ComBat, ConfoundRegressor
from nimdtl.decoding import SurvivalDecoder
from nimdtl.domains import Contrast, Task, as_pool
from nimdtl.evaluation._study import Study
from nimdtl.feature_selection import AnovaSelector
from nimdtl.model_selection import TargetRowsClassifier, target_scorer

_OURS = (CohortEstimator, ComBat, ConfoundRegressor)


def name_models(models: Any) -> dict[str, Any]:
    """Each listed model, an estimator or a name in the catalogue, under its own name."""
    if isinstance(models, str) or hasattr(models, "fit"):
        models = [models]
    named: dict[str, Any] = {}
    for entry in models.items() if isinstance(models, Mapping) else models:
        if isinstance(entry, str):
            # The first model is the main one, so a paper's own method leads its set.
            for name in [main_model_of(entry), *expand_names([entry])]:
                _add(named, name, name)
        elif isinstance(entry, tuple):
            _add(named, str(entry[0]), entry[1])
        else:
            stem = type(steps_of(entry)[-1]).__name__
            numbered = (f"{stem}-{number}" for number in range(2, len(named) + 3))
            _add(named, next(name for name in (stem, *numbered) if name not in named), entry)
    if not named:
        raise ValueError("`models` is empty. List names such as 'stage', or estimators.")
    return named


def _add(named: dict[str, Any], name: str, model: Any) -> None:
    if named.setdefault(name, model) != model:
        raise ValueError(f"Two models are named {name!r}. Give each its own name.")
    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    is_model = is_estimator and (is_classifier(model) or _is_survival(model))
    if not (isinstance(model, str) or is_model):
        raise ValueError(
            f"{model!r:.80} is not a classifier. A model is a name such as 'stage', or an "
            "instance of a scikit-learn classifier or pipeline."
        )


def _is_survival(model: Any) -> bool:
    return isinstance(model, SurvivalDecoder) or _has_part(model, CohortSurvival)


def build_model(model: Any, study: Study, seed: int) -> Any:
    """An unfitted copy of an estimator, or the catalogue's model of this name."""
    if not isinstance(model, str):
        return clone(model)
    return make_model(model, **study.task.settings, random_state=seed)


def _has_part(model: Any, kind: Any) -> bool:
    return any(isinstance(part, kind) for part in parts_of(model))


def under_cohort_rules(name: str, model: Any, study: Study, seed: int, has_gaps: bool) -> Any:
    """Make an unfitted copy of a table model take the whole cohort, its target and its people."""
    if _is_survival(model) != study.task.is_timed:
        raise ValueError(
            f"The model {name!r} does not suit this outcome. With `time` and `event`, use survival "
            "models such as StageTransferSurvival. Without them, use classifiers."
        )
    for part in parts_of(model):
        if isinstance(part, FrozenEstimator):
            raise ValueError(
                f"The model {name!r} has a frozen step, which may have been fitted on the test "
                "people. Give it unfitted."
            )
        settings = part.get_params(deep=False)
        if settings.get("random_state", seed) is None:
            part.set_params(random_state=seed)
        if "error_score" in settings:
            part.set_params(error_score="raise")
        if isinstance(settings.get("scoring"), str) and reads_cohort(part):
            # scikit-learn's own scorers would count the other stages as mistakes.
            part.set_params(scoring=target_scorer(metric=settings["scoring"]))
        if isinstance(part, _OURS):
            _agree_on_target(name, part, study)
        elif hasattr(part, "set_fit_request") and has_fit_parameter(part, "groups"):
            with config_context(enable_metadata_routing=True):
                part.set_fit_request(groups=True)
    return _on_target_rows(name, model, study.target, has_gaps)


def _agree_on_target(name: str, part: Any, study: Study) -> None:
    settings = part.get_params(deep=False)
    if "target" in settings:
        if settings["target"] is None:
            part.set_params(target=tuple(study.target))
        elif list(map(set, own := Contrast.parse(part.target))) != list(map(set, study.target)):
            raise ValueError(
                f"The model {name!r} has the target {own}, but the comparison has "
                f"{study.target}. Give both the same one, or leave the model's at None."
            )
    if "at_risk" in settings:
        if part.at_risk is not None and set(as_pool(part.at_risk)) != set(study.task.diagnoses):
            raise ValueError(
                f"The model {name!r} has {part.at_risk!r} at risk, but the comparison has "
                f"{list(study.task.diagnoses)}. Leave the model's `at_risk` at None."
            )
        part.set_params(at_risk=study.task.diagnoses)
    if settings.get("stages", ()) is None and study.task.stages is not None:
        part.set_params(stages=study.task.stages)


def reads_cohort(model: Any) -> bool:
    """Whether the classifier at the end of these pipelines and searches is a cohort model."""
    chain = (part.estimator for part in walk(model) if part.place == "final")
    return isinstance(next((one for one in chain if not hasattr(one, "refit")), None), CohortModel)


def _on_target_rows(name: str, model: Any, target: Contrast, has_gaps: bool) -> Any:
    """Keep a plain classifier to the target's rows; nimdtl's steps before it see everyone."""
    if reads_cohort(model):
        return model
    if isinstance(model, Pipeline):
        ours = [k for k, (_, step) in enumerate(model.steps) if _has_part(step, _OURS)]
        if ours:
            head = min(ours[-1] + 1, len(model) - 1)
            tail = model[head:] if head < len(model) - 1 else model[-1]
            last = model.steps[-1][0], _on_target_rows(name, tail, target, has_gaps)
            return Pipeline([*model.steps[:head], last])
    if inner := [part for part in parts_of(model) if isinstance(part, CohortEstimator)]:
        raise ValueError(
            f"In the model {name!r}, {type(inner[0]).__name__} needs the whole cohort, but "
            f"{type(model).__name__} around it takes two classes. Make it a step of a pipeline, "
            "with the search or ensemble as the last step."
        )
    imputes = any(hasattr(part, "missing_values") for part in parts_of(model))
    impute = has_gaps and not (imputes or get_tags(model).input_tags.allow_nan)
    return TargetRowsClassifier(model, tuple(target), impute)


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
    ratios = getattr(steps_of(model)[-1], "uses_confounds", False)
    described = _description(name, model, task)
    return ModelRole(*described, borrows and not ratios, is_tuned, features, modalities, ratios)


def _description(name: str, model: Any, task: Task) -> tuple[str, tuple[str, ...]]:
    """What a model is, and the sources to cite."""
    code = _code(model)
    if getattr(model, "uses_confounds", False):
        what = "the confounds and any site" if name == CONFOUNDS_ONLY else "the covariates"
        text = f"{'a Cox model of' if task.is_timed else 'logistic regression on'} {what}"
        if model.estimator is None:
            return f"{text}, without imaging", ()
        brain, references = _description("", model.estimator, task)
        return f"{text} and one held-out score, from {brain.partition(',')[0]}", references
    if name == BRAIN_ONLY:
        brain, references = _description("", model, task)
        return f"{brain.partition(',')[0]}, on the regions alone", references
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
