"""The schema of the model file, and where each of its fields lives in today's objects.

The keys, which name kinds and fields, belong to the file and never change. The classes and the
attributes beside them follow the code. docs/saving.md says how to add a field.
"""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nimdtl import (
    adaptation,
    atlases,
    baselines,
    classifiers,
    confounds,
    decoding,
    feature_selection,
    maskers,
    transport,
)
from nimdtl._features import Coding, Norms, Provenance, Representation, Screen, Standardizer
from nimdtl.base import Hazard, Kernel, KernelScorer, LinearScorer, SumScorer
from nimdtl.baselines import ColumnScorer, MultiKernelScorer, StumpScorer
from nimdtl.domains import Contrast
from nimdtl.maskers import AtlasMasker, MultimodalMasker

# The lengths that a record's fields have shown so far, by the name of the axis.
Sizes = dict[str, int]
Check = Callable[[Any, Sizes], None]


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _match(shape: tuple[int, ...], axes: tuple[str | int, ...], sizes: Sizes) -> None:
    require(len(shape) == len(axes), f"it has {len(shape)} axes, not {len(axes)}")
    for length, axis in zip(shape, axes, strict=True):
        expected = axis if isinstance(axis, int) else sizes.setdefault(axis, length)
        require(length == expected, f"it has a length of {length}, not {expected}")


def a(*types: type, length: str | int | None = None) -> Check:
    """A value of one of these types."""

    def check(value: Any, sizes: Sizes) -> None:
        require(isinstance(value, types), f"it holds a {type(value).__name__}")
        if length is not None and isinstance(value, Sized):
            _match((len(value),), (length,), sizes)

    return check


number = a(int, float)
label = a(str, int, float)


def size_of(axis: str) -> Check:
    """The length of an axis."""
    return lambda value, sizes: _match((value,), (axis,), sizes)


def array(dtype_kinds: str, *axes: str | int) -> Check:
    """An array. An axis has a fixed length, or a name that stands for one length in its record."""

    def check(value: Any, sizes: Sizes) -> None:
        require(isinstance(value, np.ndarray), "it is not an array")
        require(value.dtype.kind in dtype_kinds, f"it holds {value.dtype}")
        _match(value.shape, axes, sizes)

    return check


def floats(*axes: str | int) -> Check:
    return array("f", *axes)


def each(item: Check, length: str | int | None = None) -> Check:
    """A list or tuple."""

    def check(value: Any, sizes: Sizes) -> None:
        a(list, tuple, length=length)(value, sizes)
        for one in value:
            item(one, sizes)

    return check


def by_name(item: Check) -> Check:
    """A dict."""
    return lambda value, sizes: each(item)(list(value.values()), sizes)


def or_none(otherwise: Check) -> Check:
    return lambda value, sizes: None if value is None else otherwise(value, sizes)


def one_of(*words: str) -> Check:
    return lambda value, sizes: require(value in words, f"it is not one of {words}")


def function(value: Any, sizes: Sizes) -> None:
    """A scorer, or a part of one."""
    require(callable(value), f"it holds a {type(value).__name__}")


def fitted(value: Any, sizes: Sizes) -> None:
    """A fitted estimator, or a pipeline of them."""
    if not isinstance(value, Pipeline):
        return check_is_fitted(value)
    for _, step in value.steps:
        if step not in (None, "passthrough"):
            fitted(step, sizes)
    return None


@dataclass(frozen=True)
class Field:
    """Where a field of the file lives in today's objects, and what it holds.

    An attribute that a fit sets only `sometimes` is written as null when it is not set.
    """

    attribute: str
    check: Check
    sometimes: bool = False


@dataclass(frozen=True)
class Kind:
    """A kind of record: today's class for it, and its fields by ``"section.name"``.

    `needs` lists the settings that prediction reads, for which no default may stand in.
    `portable` gives the settings to write in place of those that name a file. `verify` tests that
    the fields of the object that was read agree. A record has as many features as the record
    around it, unless it is an estimator or it `selects` among them.
    """

    cls: type
    fields: Mapping[str, Field] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    portable: Callable[[Any], dict[str, Any]] | None = None
    verify: Callable[[Any], None] | None = None
    selects: bool = False


def masker_settings(masker: Any) -> dict[str, Any]:
    """What to change in a masker's settings, so that it can be fitted again anywhere."""
    settings: dict[str, Any] = {"memory": None}
    if isinstance(masker, MultimodalMasker):
        if masker.maskers is not None and hasattr(masker, "maskers_"):
            settings["maskers"] = {name: _unfitted(one) for name, one in masker.maskers_.items()}
    elif hasattr(masker, "atlas_"):
        by_name = isinstance(masker.atlas, str) and masker.atlas_.name != "custom"
        if not by_name or masker.lut is not None:
            settings |= {"atlas": masker.atlas_, "lut": None}
        holder = getattr(masker, "reference_atlas_", None)
        if holder is not None and holder.name == "custom":
            settings["reference"] = holder.labels_img
    return settings


def decoder_settings(decoder: Any) -> dict[str, Any]:
    """The same for a decoder."""
    masker = getattr(decoder, "masker_", None)
    if decoder.masker is None or not isinstance(masker, AtlasMasker | MultimodalMasker):
        return {}
    return {"masker": _unfitted(masker)}


def _unfitted(masker: Any) -> Any:
    return type(masker)(**masker.get_params(deep=False) | masker_settings(masker))


def model_settings(model: Any) -> dict[str, Any]:
    """A model's `measure` as plain data. The rest of a cohort's record is among its fields."""
    if not isinstance(model.measure, Provenance):
        return {}
    return {"measure": model.measure.default or model.measure.measures or None}


# Tests of several fields together


def _atlas_unpacks(atlas: Any) -> None:
    require(atlas.positions.max() <= len(atlas.ids), "the atlas has voxels of no region")


def _scores_a_row(model: Any) -> None:
    score = model.scorer_(np.zeros((1, model.n_features_in_)))
    require(score.shape == (1,) and np.isfinite(score).all(), "the scorer gives no score")


def _hazard_rises(hazard: Any) -> None:
    steps = np.diff([hazard.months, hazard.cumulative], prepend=0)
    require(bool((steps >= 0).all()), "the hazard does not rise with time")


def _has_maskers_regions(decoder: Any) -> None:
    regions, names = decoder.regions_, list(decoder.masker_.get_feature_names_out())
    require(list(regions.index) == names, "the regions are not those of the masker")
    require({"weight", "pattern", "support"} <= set(regions), "the regions lack a column")


def _codes_its_covariates(adjuster: Any) -> None:
    coding = adjuster.coding_
    numeric = {name for name, levels in coding.levels.items() if levels is None}
    codes = len(numeric) + sum(len(levels[1:]) for levels in coding.levels.values() if levels)
    require(codes == len(coding.mean) == len(adjuster.coef_), "the covariates' numbers differ")


def _named(**fields: Check | Field) -> dict[str, Field]:
    """Fields by name. One that is given as its check alone lives in the attribute of that name."""
    return {key: one if isinstance(one, Field) else Field(key, one) for key, one in fields.items()}


def _learnt(section: str, **checks: Check) -> dict[str, Field]:
    """Fields of one section, each of which lives in the fitted attribute ``NAME_``."""
    return {f"{section}.{key}": Field(f"{key}_", check) for key, check in checks.items()}


# Fields that several kinds share

_TEXT = or_none(a(str))
_CLASSES = {
    "task.classes": Field("classes_", array("biufUSO", 2)),
    "task.positive": Field("pos_label_", label),
}
_ON_COHORT = {
    "columns.count": Field("n_features_in_", size_of("features")),
    "columns.names": Field("feature_names_in_", array("O", "features"), sometimes=True),
    "columns.labels": Field("columns_in_", or_none(a(list, length="features"))),
    "task.target": Field("target_", a(Contrast)),
    "task.stages": Field("stages_", each(each(label))),
    "scaling": Field("standardizer_", a(Standardizer)),
}
_SCREEN = {"screen": Field("screen_", or_none(a(Screen)))}
_OUTER = _SCREEN | {"summaries.norms": Field("norms_", or_none(a(Norms)))}
_MODEL = _ON_COHORT | _OUTER
_MODEL |= {
    "columns.measures": Field("measures_", each(a(str), "features")),
    "columns.signature": Field("signature_", _TEXT),
    "adjustments": Field("adjustments_", each(fitted)),
    "columns.making": Field("making_", by_name(a(maskers.Making))),
    "task.diagnosis_name": Field("diagnosis_name_", _TEXT),
    "representation": Field("representation_", a(Representation)),
    "scorer": Field("scorer_", function),
    "calibration.line": Field("calibration_", each(number, 2)),
    "summaries.stages": Field("stage_scores_", or_none(by_name(each(number, 3)))),
}
_CLASSIFIER = _MODEL | _CLASSES | _learnt("calibration", prior=number, prevalence=or_none(number))
_SURVIVAL = _MODEL | _learnt("task", at_risk=each(label), months=each(number))
_SURVIVAL |= _learnt("calibration", hazard=a(Hazard))
_STAGE = _learnt(
    "summaries", signature_share=number, transfer=number, transfer_posterior=a(pd.Series)
)
_STAGE |= {"summaries.weight_sd": Field("weight_std_", floats("features"))}
_AUXILIARY = {"task.auxiliary": Field("auxiliary_", each(a(Contrast)))}
_SUPPORT = {"columns.selected": Field("support_", array("b", "features"))}
_SEARCH = _AUXILIARY | _SUPPORT | {"summaries.candidates": Field("candidates_", a(pd.DataFrame))}
_MDTC = _SEARCH | {"summaries.auxiliary_weights": Field("auxiliary_weights_", floats("tasks"))}
_RATIOS = {"summaries.ratios": Field("ratios_", a(pd.DataFrame))}
_RIDGE = {"summaries.alpha": Field("alpha_", number)}
_TUNED = {"summaries.best_params": Field("best_params_", a(dict))}
_SELECTOR = _ON_COHORT | _SUPPORT
_SPARSE_SELECTOR = _SELECTOR | _AUXILIARY
_SPARSE_SELECTOR |= _learnt(
    "summaries",
    coef=floats("tasks", "features"),
    dual_gap=number,
    n_iter=number,
    alpha_similarity=a(float, dict),
)
_ADJUSTER = _SCREEN | {
    "columns.count": Field("n_features_in_", size_of("columns")),
    "columns.names": Field("feature_names_in_", array("O", "columns"), sometimes=True),
    "columns.adjusted": Field("features_", a(list, length="features")),
    "columns.output": Field("columns_out_", a(list)),
    "coding": Field("coding_", a(Coding)),
    "adjustment.coef": Field("coef_", floats("codes", "features")),
}
_DECODER = {
    "masker": Field("masker_", fitted),
    "making": Field("making_", by_name(a(maskers.Making))),
    "columns.labels": Field("columns_in_", a(list)),
    "model": Field("estimator_", fitted),
    "summaries.regions": Field("regions_", a(pd.DataFrame, length="regions")),
    "summaries.coef": Field("coef_", floats(1, "regions")),
    "summaries.intercept": Field("intercept_", floats(1)),
}
_EXPANSION = {"rows": floats("rows", "features"), "dual_coef": floats("rows"), "intercept": number}


def _plain(cls: type, **fields: Check | Field) -> Kind:
    return Kind(cls, _named(**fields))


def _classifier(cls: type, fields: dict[str, Field]) -> Kind:
    return Kind(cls, _CLASSIFIER | fields, (), model_settings, verify=_scores_a_row)


def _survival(cls: type, fields: dict[str, Field]) -> Kind:
    return Kind(cls, _SURVIVAL | fields, (), model_settings, verify=_scores_a_row)


def _decoder(cls: type, *needs: str) -> Kind:
    fields = _DECODER | (_CLASSES if issubclass(cls, decoding.Decoder) else {})
    return Kind(cls, fields, ("covariates", *needs), decoder_settings, _has_maskers_regions)


def _masker(cls: type, fields: dict[str, Field], *needs: str) -> Kind:
    fields = {"atlas": Field("atlas_", a(atlases.Atlas))} | fields
    return Kind(cls, fields, ("min_coverage", "check_scans", *needs), masker_settings)


_PET = {
    "reference.atlas": Field("reference_atlas_", or_none(a(atlases.Atlas))),
    "reference.regions": Field("reference_regions_", each(a(str))),
    "excluded": Field("excluded_regions_", each(a(str))),
}

KINDS = {
    # Scans to regions
    "atlas": Kind(
        atlases.Atlas,
        _named(
            name=a(str),
            ids=each(a(int), "regions"),
            regions=each(a(str), "regions"),
            shape=each(a(int), 3),
            affine=floats(4, 4),
            voxels=Field("packed", array("u", "bytes")),
        ),
        verify=_atlas_unpacks,
    ),
    "making": _plain(
        maskers.Making,
        **dict.fromkeys(("modality", "modulation", "reference", "smoothing", "pipeline"), _TEXT),
        **dict.fromkeys(("version", "space", "reconstruction", "correction", "mark"), _TEXT),
        skull=_TEXT,
        measure=_TEXT,
        appearance=or_none(each(number, 4)),
        spread=or_none(each(number, 4)),
    ),
    "tissue masker": _masker(maskers.GMMasker, {}, "measure"),
    "fdg masker": _masker(maskers.FDGMasker, _PET),
    "amyloid masker": _masker(maskers.AmyloidMasker, _PET),
    "tau masker": _masker(maskers.TauMasker, _PET),
    "multimodal masker": Kind(
        maskers.MultimodalMasker,
        {"maskers": Field("maskers_", by_name(fitted))},
        portable=masker_settings,
    ),
    "region decoder": _decoder(decoding.RegionDecoder, "estimator"),
    "stage decoder": _decoder(decoding.StageTransferDecoder, "confounds", "site"),
    "mdtl decoder": _decoder(decoding.MDTLDecoder, "confounds", "site"),
    "ot decoder": _decoder(decoding.OTTransferDecoder, "confounds", "site"),
    "normative decoder": _decoder(decoding.NormativeDecoder, "estimator"),
    "survival decoder": _decoder(decoding.SurvivalDecoder, "estimator"),
    "stage survival decoder": _decoder(decoding.StageTransferSurvivalDecoder, "confounds", "site"),
    # Adjustments
    "pipeline": Kind(Pipeline),
    "adjusted pipeline": Kind(confounds.AdjustedPipeline, _OUTER),
    "confound regression": Kind(
        confounds.ConfoundRegressor, _ADJUSTER, ("confounds",), verify=_codes_its_covariates
    ),
    "combat": Kind(
        confounds.ComBat,
        _ADJUSTER
        | {
            "adjustment.sites": Field("sites_", each(a(str), "sites")),
            "adjustment.mean": Field("mean_", floats("features")),
            "adjustment.scale": Field("scale_", floats("features")),
            "adjustment.shift": Field("shift_", floats("sites", "features")),
            "adjustment.variance": Field("variance_", floats("sites", "features")),
        },
        ("site", "covariates", "unseen"),
        verify=_codes_its_covariates,
    ),
    "category coding": Kind(
        confounds.CategoryCoder,
        {key: field for key, field in _ADJUSTER.items() if key != "adjustment.coef"},
        ("categorical",),
    ),
    "coding": _plain(
        Coding, levels=by_name(or_none(each(a(str)))), mean=floats("codes"), scale=floats("codes")
    ),
    "screen": _plain(
        Screen,
        columns=Field("names", a(list, length="columns")),
        measures=each(a(str), "columns"),
        levels=by_name(each(a(str))),
        limits=floats(6, "columns"),
    ),
    "scaling": _plain(
        Standardizer,
        mean=floats("features"),
        inverse_sd=Field("inverse_scale", floats("features")),
        loadings=floats("features", "factors"),
        unique_variance=floats("features"),
    ),
    "representation": _plain(
        Representation,
        floor=floats("features"),
        scaling=a(Standardizer),
        levels=floats("sets", "features"),
        removed=floats("sets", "features"),
        rescale=floats("features"),
    ),
    "site adapter": Kind(
        adaptation.SiteAdapter,
        {key: field for key, field in _ADJUSTER.items() if key.startswith(("columns.", "screen"))}
        | {
            "adjustment.controls": Field("n_controls_", a(int)),
            "adjustment.shift": Field("shift_", floats("features")),
            "adjustment.scale": Field("scale_", floats("features")),
            "adjustment.dof": Field("dof_", floats("features")),
            "ancestry": Field("ancestry_", each(a(adaptation.Adaptation))),
        },
        ("norms", "site"),
    ),
    "adaptation": Kind(
        adaptation.Adaptation,
        {
            "parent": Field("parent", _TEXT),
            "people.controls": Field("n_controls", a(int)),
            "people.negative": Field("n_negative", a(int)),
            "people.positive": Field("n_positive", a(int)),
            "site.distance": Field("distance", or_none(number)),
            "site.scale": Field("scale", or_none(number)),
            "site.furthest": Field("furthest", by_name(number)),
            "site.score_shift": Field("score_shift", or_none(number)),
            "update.slope": Field("slope", number),
            "update.intercept": Field("intercept", number),
            "limits": Field("limits", each(a(str))),
        },
    ),
    "norms": _plain(
        Norms,
        stage=each(label),
        people=Field("n_people", a(int)),
        regions=a(list, length="regions"),
        logged=array("b", "regions"),
        coding=or_none(a(Coding)),
        coef=floats("terms", "regions"),
        inverse_gram=floats("terms", "terms"),
        sd=floats("regions"),
        dof=floats("regions"),
        steps_after=a(int),
    ),
    # Classifiers
    "contrast": _plain(Contrast, negative=each(label), positive=each(label)),
    "stage": _classifier(classifiers.StageTransferClassifier, _STAGE),
    "mdtl": _classifier(classifiers.MDTLClassifier, _MDTC),
    "mdtc": _classifier(classifiers.MDTCClassifier, _MDTC),
    "ot": _classifier(
        classifiers.OTTransferClassifier,
        _SEARCH | _learnt("summaries", strength=number, auxiliary_weight=number),
    ),
    "target-only": _classifier(baselines.TargetOnlyClassifier, _RIDGE),
    "signature": _classifier(baselines.SignatureClassifier, {}),
    "pooled": _classifier(baselines.PooledClassifier, _RIDGE),
    "auxiliary-only": _classifier(baselines.AuxiliaryOnlyClassifier, _RIDGE),
    "svm": _classifier(baselines.SVMClassifier, _TUNED),
    "logistic": _classifier(baselines.LogisticClassifier, _TUNED),
    "iw": _classifier(baselines.IWClassifier, _TUNED),
    "tca": _classifier(baselines.TCAClassifier, _TUNED),
    "suba": _classifier(baselines.SUBAClassifier, _TUNED),
    "flda": _classifier(baselines.FLDAClassifier, _TUNED),
    "tradaboost": _classifier(baselines.TrAdaBoostClassifier, _TUNED),
    "mkl": _classifier(
        baselines.MKLClassifier,
        _TUNED | {"summaries.kernel_weights": Field("kernel_weights_", a(dict), sometimes=True)},
    ),
    "restricted": _classifier(baselines.RestrictedClassifier, _SUPPORT),
    "clinical": _classifier(baselines.ClinicalClassifier, _RATIOS),
    "normative": Kind(baselines.NormativeModel, _MODEL, (), model_settings, _scores_a_row),
    # Time to conversion
    "clinical survival": _survival(baselines.ClinicalSurvival, _RATIOS),
    "hazard": Kind(
        Hazard,
        _named(months=floats("conversions"), cumulative=floats("conversions"), last=number),
        verify=_hazard_rises,
    ),
    "stage survival": _survival(classifiers.StageTransferSurvival, _STAGE),
    "target-only survival": _survival(baselines.TargetOnlySurvival, _RIDGE),
    "signature survival": _survival(baselines.SignatureSurvival, {}),
    # Selectors
    "anova": Kind(
        feature_selection.AnovaSelector,
        _SELECTOR | _learnt("summaries", scores=floats("features"), pvalues=floats("features")),
    ),
    "mdtfs": Kind(
        feature_selection.MDTFSSelector,
        _SPARSE_SELECTOR
        | _learnt("summaries", alpha_l1=number, alpha_l21=number, alpha_manifold=number),
    ),
    "rmltfl": Kind(
        feature_selection.RMLTFLSelector,
        _SPARSE_SELECTOR
        | _learnt(
            "summaries",
            alpha_features=a(float, dict),
            alpha_tasks=a(float, dict),
            shared_coef=floats("tasks", "features"),
            task_coef=floats("tasks", "features"),
            tasks=a(pd.DataFrame),
            kept_tasks=each(a(Contrast)),
        ),
    ),
    # Scorers, and their parts
    "linear scorer": _plain(LinearScorer, coef=floats("features"), intercept=number),
    "kernel": _plain(
        Kernel,
        function=Field("kind", one_of("linear", "poly", "rbf")),
        gamma=number,
        degree=number,
        columns=or_none(array("iu", "columns")),
    ),
    "kernel scorer": _plain(KernelScorer, **_EXPANSION, kernel=function),
    "multi-kernel scorer": _plain(
        MultiKernelScorer,
        **_EXPANSION,
        kernels=each(function, "kernels"),
        weights=floats("kernels"),
    ),
    "stump scorer": _plain(
        StumpScorer,
        features=array("iu", "stumps"),
        thresholds=floats("stumps"),
        votes=floats("stumps"),
    ),
    "sum scorer": _plain(SumScorer, parts=each(function, "parts"), weights=floats("parts")),
    "vote scorer": _plain(
        classifiers.VoteScorer, bags=each(function), calibration=each(number, 2), hard=a(bool)
    ),
    "classifier scorer": Kind(classifiers.EstimatorScorer, {"model": Field("estimator", fitted)}),
    "column scorer": Kind(
        ColumnScorer,
        _named(selected=Field("kept", array("b", "columns")), scorer=function),
        selects=True,
    ),
    "routed scorer": Kind(
        classifiers.TransportedScorer,
        _named(route=Field("transform", function), scorer=function, offset=number),
        selects=True,
    ),
    "route": Kind(
        classifiers.RowTransform,
        _named(
            selected=Field("support", array("b", "columns")), map=or_none(function), strength=number
        ),
        selects=True,
    ),
    "linear map": _plain(
        transport.LinearMap, matrix=floats("features", "features"), offset=floats("features")
    ),
    "entropic map": _plain(
        transport.EntropicMap,
        destinations=floats("rows", "features"),
        log_weights=floats("rows"),
        temperature=number,
    ),
    "nearest map": _plain(
        transport.NearestMap,
        origins=floats("rows", "features"),
        displacements=floats("rows", "features"),
    ),
}
