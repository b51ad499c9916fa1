"""Every model by name: what it is, whom to cite for it, and how it is built."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from nimdtl._results import CLINICAL_ONLY, COMBINED, NORMS
from nimdtl.baselines._clinical import ClinicalClassifier, ClinicalSurvival
from nimdtl.baselines._domain_adaptation import (
    FLDAClassifier,
    IWClassifier,
    SUBAClassifier,
    TCAClassifier,
    TrAdaBoostClassifier,
)
from nimdtl.baselines._linear import (
    AuxiliaryOnlyClassifier,
    LogisticClassifier,
    PooledClassifier,
    SignatureClassifier,
    SignatureSurvival,
    SVMClassifier,
    TargetOnlyClassifier,
    TargetOnlySurvival,
)
from nimdtl.baselines._mkl import MKLClassifier
from nimdtl.baselines._normative import NormativeModel
from nimdtl.baselines._restricted import RestrictedClassifier
from nimdtl.classifiers import (
    MDTCClassifier,
    MDTLClassifier,
    OTTransferClassifier,
    StageTransferClassifier,
    StageTransferSurvival,
)
from nimdtl.feature_selection import RMLTFLSelector

CHENG = (
    "Cheng et al. (2017). Multi-domain transfer learning for early diagnosis of Alzheimer's "
    "disease. Neuroinformatics, 15(2), 115-132. doi:10.1007/s12021-016-9318-5"
)
LIU = (
    "Liu et al. (2022). Optimal transport- and kernel-based early detection of mild cognitive "
    "impairment patients based on magnetic resonance and positron emission tomography images. "
    "Alzheimer's Research & Therapy, 14(1). doi:10.1186/s13195-021-00915-3"
)


@dataclass(frozen=True)
class ModelInfo:
    """A named model. `task` is the one auxiliary task that it is limited to, if any."""

    build: Callable[[], Any]
    description: str
    references: tuple[str, ...] = ()
    task: int | None = None


def _mdtl(**params: Any) -> Callable[[], Any]:
    return partial(MDTLClassifier, **params)


def _then_svm(**params: Any) -> Callable[[], Any]:
    return _mdtl(transfer_classifier=False, **params)


def _rmltfl() -> RMLTFLSelector:
    return RMLTFLSelector(drop_tasks="zero", union_folds=5)


def _ot(**changes: Any) -> Callable[[], Any]:
    """Transport as Liu et al. describe it. Nothing is tuned, so the inner folds only calibrate."""
    paper = partial(
        OTTransferClassifier, class_cost=0, mapping="nearest", strength=1, auxiliary_weight=1, C=1
    )
    return lambda: paper(selector=_rmltfl(), cv=3).set_params(**changes)


def _cheng(build: Callable[[], Any], description: str, task: int | None = None) -> ModelInfo:
    return ModelInfo(build, description, (CHENG,), task)


def _liu(build: Callable[[], Any], description: str) -> ModelInfo:
    return ModelInfo(build, description, (LIU,))


def _mkl(method: str, weights: str) -> ModelInfo:
    description = f"an SVM on linear, quadratic, cubic and RBF kernels, {weights}"
    return _liu(partial(MKLClassifier, method=method), description)


def _after_rmltfl(model: Callable[..., Any]) -> Callable[[], Any]:
    return lambda: model(selector=_rmltfl())


_RMLTFL = "robust multi-label transfer feature learning (rMLTFL)"
_OT = f"{_RMLTFL}, then optimal transport onto the auxiliary task"
_LPL1 = {"penalty": "lpl1", "eta": 0.1}
_L1L2 = {"penalty": "l1l2", "eta": 1}
_PRIORS = (
    "whose priors, from the regions' change across the stages and from the Alzheimer's signature, "
    "are averaged by their marginal likelihood"
)
_MDTL = "multi-domain transfer learning (MDTL)"

MODELS = {
    "stage": ModelInfo(
        StageTransferClassifier, f"stage transfer, a Bayesian linear model {_PRIORS}"
    ),
    "mdtl": _cheng(_mdtl(), f"{_MDTL}: joint feature selection, then an adaptive SVM"),
    "ot": _liu(
        OTTransferClassifier,
        "optimal transport of the target's subjects onto the auxiliary task, in closed form",
    ),
    "target-only": ModelInfo(TargetOnlyClassifier, "tuned ridge regression on the target alone"),
    "pooled": ModelInfo(
        PooledClassifier, "tuned ridge regression with milder and worse stages added to the classes"
    ),
    "signature": ModelInfo(
        SignatureClassifier, "the Alzheimer's signature alone, with no fitted weights"
    ),
    "auxiliary-only": ModelInfo(
        AuxiliaryOnlyClassifier, "tuned ridge regression on the auxiliary task alone"
    ),
    "svm": ModelInfo(SVMClassifier, "a linear SVM with C = 1 on the target alone"),
    "svm-tuned": ModelInfo(
        partial(SVMClassifier, C=None, balanced=True),
        "a tuned linear SVM on the target alone",
    ),
    "logistic": ModelInfo(LogisticClassifier, "logistic regression with C = 1 on the target alone"),
    "lasso": _cheng(
        _then_svm(auxiliary=(), alpha_similarity=0, alpha_l21=0),
        "the Lasso (Tibshirani 1996), then a linear SVM, on the target alone",
    ),
    "mtfs": _cheng(
        _then_svm(alpha_similarity=0, alpha_l1=0),
        "multi-task feature selection (MTFS; Zhang et al. 2012), then a linear SVM",
    ),
    "m2tfs": _cheng(
        _then_svm(alpha_similarity=0, alpha_l1=0, alpha_manifold=None),
        "manifold-regularised multi-task selection (M2TFS; Jie et al. 2015), then a linear SVM",
    ),
    "mdtfs": _cheng(
        _then_svm(), "multi-domain transfer feature selection (MDTFS), then a linear SVM"
    ),
    "mdtc": _cheng(MDTCClassifier, "the multi-domain transfer classifier (MDTC) on all features"),
    "sdtl1": _cheng(_mdtl(), f"{_MDTL} with only its first auxiliary task", task=0),
    "sdtl2": _cheng(_mdtl(), f"{_MDTL} with only its second auxiliary task", task=1),
    "mdtl-no-similarity": _cheng(
        _mdtl(alpha_similarity=0), f"{_MDTL} without the similarity penalty"
    ),
    "mdtl-no-l1": _cheng(_mdtl(alpha_l1=0), f"{_MDTL} without the L1 penalty"),
    "mdtl-no-l21": _cheng(_mdtl(alpha_l21=0), f"{_MDTL} without the L2,1 penalty"),
    "mdtl-strategy2": _cheng(_mdtl(strategy=2), f"{_MDTL} with each domain's own features"),
    "ot-paper": _liu(
        _ot(**_L1L2, n_bags=5, voting="hard"),
        f"the majority of five bags of {_OT} with the L1L2 class penalty",
    ),
    "ot-rmltfl": _liu(_ot(), _OT),
    "ot-anova": _liu(
        _ot(selector="anova"), "one-way ANOVA, then optimal transport onto the auxiliary task"
    ),
    "ot-lpl1": _liu(_ot(**_LPL1), f"{_OT} with the LpL1 class penalty"),
    "ot-l1l2": _liu(_ot(**_L1L2), f"{_OT} with the L1L2 class penalty"),
    "ot-poly": _liu(_ot(kernel="poly"), f"{_OT} with a polynomial kernel"),
    "ot-usual": _liu(
        _ot(direction="to_target"),
        f"{_RMLTFL}, then optimal transport of the auxiliary subjects onto the target",
    ),
    "rmltfl-svm": _liu(_after_rmltfl(SVMClassifier), f"{_RMLTFL}, then a linear SVM with C = 1"),
    "rmltfl-logistic": _liu(
        _after_rmltfl(LogisticClassifier), f"{_RMLTFL}, then logistic regression with C = 1"
    ),
    "iw": _liu(IWClassifier, "importance weighting by a logistic domain discriminator"),
    "tca": _liu(TCAClassifier, "transfer component analysis (TCA; Pan et al. 2011)"),
    "suba": _liu(SUBAClassifier, "a variant of SUBA: subspace alignment with both domains' labels"),
    "flda": _liu(
        FLDAClassifier, "a variant of feature-level domain adaptation (FLDA; Kouw et al. 2016)"
    ),
    "tradaboost": _liu(TrAdaBoostClassifier, "TrAdaBoost (Dai et al. 2007) on decision stumps"),
    "average-mkl": _mkl("average", "weighted equally"),
    "pwmk": _mkl("pwmk", "weighted by their accuracy (PWMK; Tanabe et al. 2008)"),
    "cka": _mkl("cka", "weighted by centred alignment (CKA; Cortes et al. 2012)"),
    "easymkl": _mkl("easymkl", "weighted by EasyMKL (Aiolli and Donini 2015)"),
    "rmkl": _mkl("rmkl", "weighted by margin and radius (RMKL; Do et al. 2009)"),
    "gram": _mkl("gram", "weighted by the radius-margin ratio (GRAM; Lauriola et al. 2017)"),
}


def _bagged(name: str) -> ModelInfo:
    bags, one = {"n_bags": 5} if name.startswith("ot-") else {"bagging": True}, MODELS[name]
    return _liu(lambda: one.build().set_params(**bags), f"five bags of {one.description}")


_BAGGED = ("svm", "logistic", "rmltfl-svm", "rmltfl-logistic", "ot-rmltfl", "ot-lpl1", "ot-l1l2")
_BAGS = {f"{name.removesuffix('-rmltfl')}-bagged": _bagged(name) for name in _BAGGED}
MODELS |= _BAGS

_CLINICAL = "the clinical columns and confounds"
# These need more than regions, or have no target, so they are not among `MODEL_NAMES`.
_OTHER_MODELS = {
    CLINICAL_ONLY: ModelInfo(ClinicalClassifier, f"logistic regression on {_CLINICAL}"),
    COMBINED: ModelInfo(
        lambda: ClinicalClassifier(estimator=StageTransferClassifier()),
        f"logistic regression on {_CLINICAL}, and on the held-out score of stage transfer",
    ),
    NORMS: ModelInfo(NormativeModel, "the norms of controls"),
}

# The models that these names stand for where the outcome is the time to conversion.
SURVIVAL_MODELS = {
    "stage": ModelInfo(StageTransferSurvival, f"stage transfer, a Bayesian Cox model {_PRIORS}"),
    "target-only": ModelInfo(
        TargetOnlySurvival, "a tuned ridge Cox model of the people at risk alone"
    ),
    "signature": ModelInfo(SignatureSurvival, MODELS["signature"].description),
    CLINICAL_ONLY: ModelInfo(ClinicalSurvival, f"a Cox model of {_CLINICAL}"),
    COMBINED: ModelInfo(
        lambda: ClinicalSurvival(estimator=StageTransferSurvival()),
        f"a Cox model of {_CLINICAL}, and of the held-out score of stage transfer",
    ),
}

MODEL_SETS = {
    "cheng-table2": ("svm", "mdtc", "lasso", "mtfs", "m2tfs", "mdtl"),
    "cheng-table3": ("svm", "mdtc", "mdtfs", "mdtl"),
    "cheng-table4": ("lasso", "mtfs", "m2tfs", "mdtfs"),
    "cheng-table5": ("lasso", "sdtl1", "sdtl2", "mdtl"),
    "cheng-table6": ("mdtl-no-similarity", "mdtl-no-l1", "mdtl-no-l21", "mdtl"),
    "cheng-table7": ("mdtl", "mdtl-strategy2"),
    "cheng-table9": ("mdtl@gm", "mdtl@gm+wm+csf"),
    "liu-table2": tuple(
        f"{name}@{modalities}"
        for modalities in ("fdg", "gm", "gm+fdg")
        for name in ("ot-rmltfl", "ot-anova")
    ),
    "liu-table3": (
        *("svm", "logistic", "rmltfl-svm", "rmltfl-logistic"),
        *("iw", "tca", "suba", "flda", "tradaboost", "ot-usual"),
        *("average-mkl", "easymkl", "gram", "rmkl", "pwmk", "cka"),
        *("ot", "ot-rmltfl", "ot-lpl1", "ot-l1l2", "ot-poly", "ot-paper"),
    ),
    "liu-table4": tuple(_BAGS),
}

# The member of each set that its paper proposes.
PAPERS_METHODS = {
    **{f"cheng-table{number}": "mdtl" for number in (2, 3, 5, 6, 7)},
    "cheng-table4": "mdtfs",
    "cheng-table9": "mdtl@gm+wm+csf",
    "liu-table2": "ot-rmltfl@gm+fdg",
    "liu-table3": "ot-paper",
    "liu-table4": "ot-bagged",
}


MODEL_NAMES = tuple(MODELS)


def _parse(name: str) -> tuple[ModelInfo, list[str]]:
    if name in _OTHER_MODELS:
        return _OTHER_MODELS[name], []
    model, at, suffix = name.partition("@")
    if model in MODEL_SETS:
        raise ValueError(f"{model!r} is a set of models. `expand_names` gives their names.")
    if model not in MODELS:
        close = get_close_matches(model.lower(), [*MODELS, *_OTHER_MODELS, *MODEL_SETS], n=1)
        raise ValueError(
            f"There is no model {model!r}. {f'Did you mean {close[0]!r}? ' if close else ''}"
            f"The models are {', '.join(MODELS | _OTHER_MODELS)}; the sets are "
            f"{', '.join(MODEL_SETS)}."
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
        One of `MODEL_NAMES`, "brain+clinical", "clinical-only" or "norms". A suffix like ``@gm``
        or ``@gm+fdg`` keeps only those modalities.
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    random_state : int, default=0
        For the models that have one.
    at_risk : label or list of labels, optional
        In place of `target`, for the time to conversion: with "stage", "target-only", "signature"
        or a clinical model.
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
            f"{', '.join(SURVIVAL_MODELS)}."
        )
    model = (info if at_risk is None else SURVIVAL_MODELS[name]).build()
    if "random_state" in model.get_params():
        model.set_params(random_state=random_state)
    task = {"target": target} if at_risk is None else {"at_risk": at_risk}
    model.set_params(**({} if name == NORMS else task), stages=stages, **params)
    if not modalities and info.task is None:
        return model
    # The outer model reads the cohort, so the parameters of the task are its own.
    outer = {key: getattr(model, key) for key in ("target", "stages", "prior", "measure")}
    outer |= {"auxiliary": params.get("auxiliary"), "modalities": modalities or None}
    return RestrictedClassifier(estimator=model, task=info.task, **outer)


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
