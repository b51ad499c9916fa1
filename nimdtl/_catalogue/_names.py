"""Every model by name, and the sets of names that make up the papers' tables."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from nimdtl._baselines.restricted import RestrictedClassifier
from nimdtl._catalogue._models import MODEL_SETS, MODELS, PAPERS_METHODS, SURVIVAL_MODELS, ModelInfo

MODEL_NAMES = tuple(MODELS)


def _needs_a_comparison() -> Any:
    raise ValueError(
        "'clinical-only' is a baseline of `compare` and `nimdtl evaluate`, which give it the "
        "cohort's clinical columns and confounds. To fit a model of those columns, give them as "
        "the only features of 'logistic'."
    )


def _parse(name: str) -> tuple[ModelInfo, list[str]]:
    if name == "clinical-only":
        description = "logistic regression on every column that is not brain"
        return ModelInfo(_needs_a_comparison, description), []
    model, at, suffix = name.partition("@")
    if model in MODEL_SETS:
        raise ValueError(f"{model!r} is a set of models. `expand_names` gives their names.")
    if model not in MODELS:
        close = get_close_matches(model.lower(), [*MODELS, *MODEL_SETS], n=1)
        raise ValueError(
            f"There is no model {model!r}. {f'Did you mean {close[0]!r}? ' if close else ''}"
            f"The models are {', '.join(MODELS)}; the sets are {', '.join(MODEL_SETS)}."
        )
    modalities = suffix.split("+") if at else []
    if "" in modalities or "@" in suffix:
        raise ValueError(f"{name!r} must name its modalities like {model}@gm or {model}@gm+fdg.")
    return MODELS[model], modalities


def make_model(
    name: str,
    target: Any = None,
    stages: Any = None,
    random_state: Any = 0,
    *,
    at_risk: Any = None,
    **params: Any,
) -> Any:
    """An unfitted classifier of tables, by name.

    Parameters
    ----------
    name : str
        One of `MODEL_NAMES`. A suffix like ``@gm`` or ``@gm+fdg`` keeps only those modalities.
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    random_state : int, default=0
        For the models that have one.
    at_risk : label or list of labels, optional
        In place of `target`, for the time to conversion: "stage", "target-only" or "signature".
    **params : dict
        Further parameters of the model's class.

    Returns
    -------
    classifier
        The model, inside a `RestrictedClassifier` if it is limited to some modalities or one task.

    Examples
    --------
    >>> from nimdtl.baselines import make_model
    >>> make_model("svm", target=("sMCI", "pMCI"), C=0.1)
    SVMClassifier(C=0.1, target=('sMCI', 'pMCI'))
    """
    info, modalities = _parse(name)
    if at_risk is not None and name not in SURVIVAL_MODELS:
        raise ValueError(
            f"The model {name!r} does not predict the time to conversion. Those that do are "
            f"{', '.join(SURVIVAL_MODELS)}, and in a comparison clinical-only."
        )
    model = (info if at_risk is None else SURVIVAL_MODELS[name]).build()
    if "random_state" in model.get_params():
        model.set_params(random_state=random_state)
    task = {"target": target} if at_risk is None else {"at_risk": at_risk}
    model.set_params(**task, stages=stages, **params)
    if not modalities and info.task is None:
        return model
    return RestrictedClassifier(
        target,
        stages,
        params.get("auxiliary"),
        prior=model.prior,
        measure=model.measure,
        estimator=model,
        modalities=modalities or None,
        task=info.task,
    )


def describe_model(name: str) -> ModelInfo:
    """Say what a named model is, and whom to cite for it.

    Parameters
    ----------
    name : str
        One of `MODEL_NAMES`, with or without a suffix like ``@gm``.

    Returns
    -------
    ModelInfo
        Its ``description`` is a noun phrase, and its ``references`` are citations.

    Examples
    --------
    >>> from nimdtl.baselines import describe_model
    >>> describe_model("svm@gm").description
    'a linear SVM with C = 1 on the target alone, using only the gm features'
    """
    info, modalities = _parse(name)
    if not modalities:
        return info
    only = f", using only the {' and '.join(modalities)} features"
    return replace(info, description=info.description + only)


def expand_names(names: str | Iterable[str]) -> list[str]:
    """Model names, with each of `MODEL_SETS` replaced by its members and no name twice.

    A set's suffix, as in ``cheng-table2@gm``, goes to each member that has none of its own.

    Parameters
    ----------
    names : str or list of str
        Names of models or of sets.

    Returns
    -------
    list of str
        The models' names, in the order given.

    Examples
    --------
    >>> from nimdtl.baselines import expand_names
    >>> expand_names(["stage", "cheng-table3", "svm"])
    ['stage', 'svm', 'mdtc', 'mdtfs', 'mdtl']
    """
    expanded = []
    for name in [names] if isinstance(names, str) else names:
        key, at, suffix = name.partition("@")
        for member in MODEL_SETS.get(key, [key]):
            expanded.append(member if "@" in member else member + at + suffix)
            _parse(expanded[-1])
    return list(dict.fromkeys(expanded))


def main_model_of(name: str) -> str:
    """The member of a set that is its paper's own method; for a model's name, that name."""
    key, at, suffix = name.partition("@")
    member = PAPERS_METHODS.get(key, key)
    return member if "@" in member else member + at + suffix
