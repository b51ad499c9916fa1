"""From a document of an earlier version to today's. No other code knows of earlier versions.

Version 1 stored objects as ``{"object": [class, [[attribute, value], ...]]}``. The names below are
those of the formats, not of today's code: no change to the code calls for a change here.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nimdtl._features import (
    NO_LIMITS,
    UNKNOWN,
    Provenance,
    column_measures,
    may_be_absent,
    size_limits,
    structure_of,
)
from nimdtl._utils.feature_names import CLINICAL, CONFOUND, SITE, modality_of
from nimdtl.domains import ranges_of

ReadArray = Callable[[int], NDArray[Any]]

_MAKING = (
    *("modality", "modulation", "reference", "smoothing", "pipeline", "version", "space"),
    *("reconstruction", "correction", "skull", "mark", "measure", "appearance", "spread"),
)
_ESTIMATORS = {
    "GMMasker": "tissue masker",
    "FDGMasker": "fdg masker",
    "MultimodalMasker": "multimodal masker",
    "RegionDecoder": "region decoder",
    "StageTransferDecoder": "stage decoder",
    "MDTLDecoder": "mdtl decoder",
    "OTTransferDecoder": "ot decoder",
    "ConfoundRegressor": "confound regression",
    "ComBat": "combat",
    "StageTransferClassifier": "stage",
    "MDTLClassifier": "mdtl",
    "MDTCClassifier": "mdtc",
    "OTTransferClassifier": "ot",
    "TargetOnlyClassifier": "target-only",
    "PooledClassifier": "pooled",
    "AuxiliaryOnlyClassifier": "auxiliary-only",
    "SVMClassifier": "svm",
    "LogisticClassifier": "logistic",
    "IWClassifier": "iw",
    "TCAClassifier": "tca",
    "SUBAClassifier": "suba",
    "FLDAClassifier": "flda",
    "TrAdaBoostClassifier": "tradaboost",
    "MKLClassifier": "mkl",
    "RestrictedClassifier": "restricted",
    "AnovaSelector": "anova",
    "MDTFSSelector": "mdtfs",
    "RMLTFLSelector": "rmltfl",
}
# Any other fitted attribute keeps its name, less the underscore, in `adjustment` or `summaries`.
_FITTED = {
    "n_features_in_": "columns.count",
    "feature_names_in_": "columns.names",
    "columns_in_": "columns.labels",
    "support_": "columns.selected",
    "features_": "columns.adjusted",
    "columns_out_": "columns.output",
    "target_": "task.target",
    "stages_": "task.stages",
    "auxiliary_": "task.auxiliary",
    "classes_": "task.classes",
    "pos_label_": "task.positive",
    "standardizer_": "scaling",
    "scorer_": "scorer",
    "calibration_": "calibration.line",
    "prior_": "calibration.prior",
    "weight_std_": "summaries.weight_sd",
    "coding_": "coding",
    "masker_": "masker",
    "estimator_": "model",
    "maskers_": "maskers",
    "atlas_": "atlas",
    "reference_atlas_": "reference.atlas",
    "reference_regions_": "reference.regions",
}
# The kind of each other class, and those of its fields that have a new name.
_PARTS: dict[str, tuple[str, dict[str, str]]] = {
    "Atlas": ("atlas", {"packed": "voxels"}),
    "Coding": ("coding", {}),
    "Contrast": ("contrast", {}),
    "Standardizer": ("scaling", {"inverse_scale": "inverse_sd"}),
    "LinearScorer": ("linear scorer", {}),
    "Kernel": ("kernel", {"kind": "function"}),
    "KernelScorer": ("kernel scorer", {}),
    "MultiKernelScorer": ("multi-kernel scorer", {}),
    "StumpScorer": ("stump scorer", {}),
    "SumScorer": ("sum scorer", {}),
    "VoteScorer": ("vote scorer", {}),
    "EstimatorScorer": ("classifier scorer", {"estimator": "model"}),
    "ColumnScorer": ("column scorer", {"kept": "selected"}),
    "RoutedScorer": ("routed scorer", {}),
    "Route": ("route", {"support": "selected"}),
    "LinearMap": ("linear map", {}),
    "EntropicMap": ("entropic map", {}),
    "NearestMap": ("nearest map", {}),
}


def migrate(record: Any, version: int, read_array: ReadArray) -> Any:
    """A model's record in today's format."""
    if version < 2:
        record = _from_version_1(record)
    return _from_version_2(record, read_array) if version < 3 else record


def _from_version_1(value: Any) -> Any:
    """A value of version 1, such as the whole model, in version 2. Arrays keep their numbers."""
    if isinstance(value, list):
        return [_from_version_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, contents)] = value.items()
    contents = _from_version_1(contents)
    match tag:
        case "object" if contents[0] in _ESTIMATORS:
            return _estimator(_ESTIMATORS[contents[0]], dict(contents[1]))
        case "object":
            kind, renamed = _PARTS[contents[0]]
            return {"kind": kind} | {renamed.get(name, name): one for name, one in contents[1]}
        case "pipeline" | "adjusted":
            *steps, last = [step["tuple"] if isinstance(step, dict) else step for step in contents]
            kind = "pipeline" if tag == "pipeline" else "adjusted pipeline"
            return {"kind": kind, "adjustments": steps, "model": last}
        case "bunch":
            return {"dict": contents}
        case "path":
            return contents[0]
        case "cache":
            return None
    return {tag: contents}


def _estimator(kind: str, attributes: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {"kind": kind, "settings": {}}
    others = "adjustment" if kind in ("combat", "confound regression") else "summaries"
    for name, value in attributes.items():
        field = f"{others}.{name[:-1]}" if name.endswith("_") else f"settings.{name}"
        section, _, key = _FITTED.get(name, field).rpartition(".")
        (record.setdefault(section, {}) if section else record)[key] = value
    if "n_features_in_" in attributes:
        record["columns"].setdefault("names", None)
        if kind == "mkl":
            record["summaries"].setdefault("kernel_weights", None)
    if kind == "combat":
        # "keep" was the default, and gave shifted probabilities at a new site.
        record["settings"]["unseen"] = "error"
    if "estimator_" in attributes:
        record["columns"] = {"labels": _column_names(record["model"])}
    return record


def _column_names(model: dict[str, Any]) -> list[str]:
    """The columns that a model, or the first step of a pipeline, was fitted on."""
    if "adjustments" not in model:
        return model["columns"]["names"]["objects"][1]
    steps = [step for _, step in [*model["adjustments"], model["model"]]]
    return _column_names(next(step for step in steps if isinstance(step, dict)))


def _from_version_2(
    value: Any, read_array: ReadArray, is_outer: bool = True, is_raw: bool = True
) -> Any:
    """Version 3 has one screen, and the norms, in the outermost estimator."""
    if isinstance(value, list):
        return [_from_version_2(item, read_array, is_outer, is_raw) for item in value]
    if not isinstance(value, dict):
        return value
    kind, summaries = value.get("kind"), value.get("summaries", {})
    is_model, is_pipeline = "calibration" in value and "task" in value, kind == "adjusted pipeline"
    if is_pipeline and "columns" not in _steps(value)[0]:  # Not fitted, in a decoder's settings.
        return value | {"screen": None, "summaries": {"norms": None}}
    is_screened = is_model or is_pipeline or "adjusted" in _section(value, "columns")
    screen = _screen(value, read_array, is_raw) if is_screened and is_outer else None
    is_outer, is_raw = is_outer and not is_screened, is_raw and kind != "pipeline"
    record = {
        key: _from_version_2(item, read_array, is_outer, is_raw) for key, item in value.items()
    }
    if is_screened:
        record["screen"] = screen
    if is_model:
        _complete_model(record, read_array)
    elif is_pipeline:
        last = _steps(record)[-1]["summaries"]
        record["summaries"], last["norms"] = {"norms": last["norms"]}, None
    elif kind == "coding":
        record = {key: item for key, item in record.items() if key not in ("plausible", "limits")}
    elif kind == "making":
        record["skull"] = None
    elif kind == "site adapter":
        del record["adjustment"]["sites"]
    elif kind == "adaptation" and record["update"].pop("agreement") < 1:
        record["limits"].append("The labels also moved the weights.")
    elif kind == "fdg masker":
        record["settings"].setdefault("all_regions", True)
        if "atlas" in record:
            record.setdefault("excluded", [])
    elif "masker" in record and summaries:
        # Such scans were made before `preprocess` stated its method in their headers.
        masker = record["masker"]
        modalities = dict(_section(masker, "maskers").get("dict", ())) or [
            "fdg" if "reference" in masker else "gm"
        ]
        unmarked = {"kind": "making"} | dict.fromkeys(_MAKING) | {"mark": ""}
        making = dict.fromkeys(modalities, unmarked) | dict(
            _section(record, "making").get("dict", ())
        )
        record["making"] = {"dict": [*map(list, making.items())]}
    return record


def _section(record: dict[str, Any], name: str) -> dict[str, Any]:
    found = record.get(name)
    return found if isinstance(found, dict) else {}


def _steps(record: Any) -> list[dict[str, Any]]:
    """The records of the steps of nested pipelines, in order."""
    if not isinstance(record, dict) or not record["kind"].endswith("pipeline"):
        return [record] if isinstance(record, dict) else []
    return [one for _, step in [*record["adjustments"], record["model"]] for one in _steps(step)]


def _columns(record: dict[str, Any]) -> list[Any]:
    columns = record["columns"]
    names = columns["names"] and columns["names"]["objects"][1]
    return columns.get("labels") or names or list(range(columns["count"]))


def _measures(record: dict[str, Any], read_array: ReadArray) -> list[str]:
    means = read_array(record["scaling"]["mean"]["array"])
    found = record["columns"].get("measures") or column_measures(
        _columns(record), means, Provenance()
    )
    return ["fdg" if measure == "uptake" else measure for measure in found]


def _complete_model(record: dict[str, Any], read_array: ReadArray) -> None:
    columns, summaries = record["columns"], record.setdefault("summaries", {})
    columns["measures"], n = _measures(record, read_array), columns["count"]
    is_used = record["kind"].startswith("signature") or summaries.get("signature_share")
    setting = record["settings"].get("signature")
    columns["signature"] = (setting if isinstance(setting, str) else "custom") if is_used else None
    columns.setdefault("making", {"dict": []})
    columns.pop("anatomy", None)
    for name in ("norms", "stages"):
        summaries.setdefault(name, None)
    for name in ("mean_and_sd", "limits"):
        summaries.pop(name, None)
    if "transfer" in summaries:
        summaries.setdefault("signature_share", 0.0)
    if "prior" in record["calibration"]:
        record["calibration"].setdefault("prevalence", None)
    record["task"].setdefault("diagnosis_name", None)
    record["adjustments"] = []
    record["representation"] = record.get("representation") or {
        "kind": "representation",
        "floor": np.zeros(n),
        "scaling": record["scaling"],
        "levels": np.zeros((0, n)),
        "removed": np.zeros((0, n)),
        "rescale": np.ones(n),
    }


def _screen(record: dict[str, Any], read_array: ReadArray, is_raw: bool) -> dict[str, Any]:
    """A screen of a model's input, from the means, SDs and categories that its steps kept."""
    steps = _steps(record)
    measures: dict[Any, str] = {}
    moments: dict[Any, Any] = {}
    levels: dict[Any, list[str]] = {}
    for step in reversed(steps):
        names = _columns(step)
        if "scaling" in step:
            mean, inverse = (
                read_array(step["scaling"][k]["array"]) for k in ("mean", "inverse_sd")
            )
            kept = _section(step, "summaries").get("mean_and_sd")
            found = (
                read_array(kept["array"])
                if kept
                else [mean, 1 / np.where(inverse, inverse, np.inf)]
            )
            moments = dict(zip(names, np.transpose(found), strict=True)) | moments
            measures = dict(zip(names, _measures(step, read_array), strict=True)) | measures
        if "coding" in step:
            coding, role = (
                step["coding"],
                CLINICAL if step["kind"] == "category coding" else CONFOUND,
            )
            codes = zip(*(read_array(coding[k]["array"]) for k in ("mean", "scale")), strict=True)
            for name, found in coding["levels"]["dict"]:
                own = list(islice(codes, 1 if found is None else len(found[1:])))
                measures[name] = role
                if found is None:
                    moments[name] = np.nan_to_num(own[0], posinf=0)
                else:
                    levels[name] = found
        site = step["settings"].get("site")
        if site is not None:
            measures[site], levels[site] = SITE, step["adjustment"]["sites"]
    names = _columns(steps[0])
    only = steps[-1]["settings"].get("modalities")
    only = only["tuple"] if isinstance(only, dict) else only
    limits = np.tile(NO_LIMITS, (len(names), 1)).T.copy()
    for k, name in enumerate(names):
        if name in moments and not (only and modality_of(name) not in only):
            mean, sd = limits[:2, k] = moments[name]
            limits[4:, k] = mean - 3 * sd, mean + 3 * sd
            known = [(low, high) for low, high in ranges_of(name) if low <= mean <= high]
            if known:
                # In a plain pipeline, an earlier step may have adjusted a score beyond its scale.
                limits[2:4, k] = known[0] if is_raw else NO_LIMITS[2:4]
            elif mean > 2 * sd > 0 and not may_be_absent(name):
                limits[2:4, k] = size_limits(mean, sd)
                if mean < 5 * sd and not structure_of(name):  # It may be a z-score.
                    limits[2, k] = -np.inf
    return {
        "kind": "screen",
        "columns": names,
        "measures": [measures.get(name, UNKNOWN) for name in names],
        "levels": {"dict": [[name, levels[name]] for name in names if name in levels]},
        "limits": limits,
    }
