"""Store a small model of each kind, on simulated data, with the answers that it gives.

It adds to the folder of the installed nimdtl's format, and never changes what is stored there.
"""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from sklearn.pipeline import Pipeline, make_pipeline

import nimdtl
from nimdtl._features import input_names
from nimdtl.adaptation import norms_of, z_scores
from nimdtl.baselines import MKLClassifier, SVMClassifier, make_model
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.decoding import NormativeDecoder, RegionDecoder, SurvivalDecoder
from nimdtl.feature_selection import AnovaSelector, MDTFSSelector, RMLTFLSelector
from nimdtl.maskers import Making
from nimdtl.persistence import FORMAT_VERSION

NAMES = ["stage", "mdtl", "ot", "ot-paper", "ot-bagged", "pooled", "svm@gm", "rmltfl-svm", "tca"]
NAMES += ["iw", "suba", "flda", "tradaboost", "easymkl", "target-only", "auxiliary-only"]
NAMES += ["logistic", "cka@fdg"]
ROLES = {"age": "confound__age", "sex": "confound__sex", "site": "site__site"}
FOLDER = Path(__file__).parent
ATTRIBUTES = """
    coef_ coef_std_ intercept_ regions_ coef_img_ pattern_img_ support_img_ std_img_ transfer_
    transfer_posterior_ support_ prior_ strength_ auxiliary_weight_ auxiliary_weights_ alpha_
    alpha_l1_ alpha_l21_ alpha_similarity_ alpha_features_ alpha_tasks_ best_params_ scores_
    pvalues_ shared_coef_ task_coef_ kernel_weights_ shift_ variance_
"""


def _numbers(value):
    if isinstance(value, dict):
        return [number for one in value.values() for number in _numbers(one)]
    values = value.get_fdata() if isinstance(value, SpatialImage) else value
    return [float(f"{number:.10g}") for number in np.asarray(values, float).ravel()]


def _attributes(model):
    if isinstance(model, Pipeline):
        return {f"{n}.{k}": v for n, step in model.steps for k, v in _attributes(step).items()}
    return {name: getattr(model, name) for name in ATTRIBUTES.split() if hasattr(model, name)}


def answers(model):
    """All that a user can ask of a model, in numbers."""
    rows = pd.read_csv(FOLDER / "rows.csv")
    if hasattr(model, "masker_"):
        voxels = 0.3 + 0.5 * np.sin(np.arange(24.0)).reshape(3, 2, 2, 2) ** 2
        scans = [nib.Nifti1Image(one, np.eye(4)) for one in voxels]
        found = {"features": model.features(rows.assign(gm=scans, fdg=scans)).select_dtypes(float)}
        found |= _attributes(model)
        model = model.estimator_
    else:
        found = _attributes(model)
    named = hasattr(model, "feature_names_in_")
    X = rows[input_names(model)] if named else rows.filter(like="__").to_numpy()
    has_classes = hasattr(model, "classes_")
    if has_classes:
        found["probabilities"] = model.predict_proba(X)
    elif hasattr(model, "predict_risk"):
        found["probabilities"] = model.predict_risk(X, [9, 30])
    else:
        found["scores"] = model.decision_function(X)
    if norms_of(model) is not None:
        found["z_scores"] = z_scores(model, X).fillna(0)
    if has_classes:
        found["predicts_second"] = model.predict(X) == model.classes_[1]
    return {name: _numbers(value) for name, value in found.items()}


def fitted_models(X, y, table, target):
    ot = nimdtl.OTTransferClassifier
    models = {name.replace("@", "-"): make_model(name, target) for name in NAMES} | {
        "mdtc-rbf": nimdtl.MDTCClassifier(target, kernel="rbf"),
        "mkl-bagged": MKLClassifier(target, bagging=True, cv=2),
        "ot-entropic": ot(target, mapping="entropic", strength=1),
        "ot-svm": ot(target, estimator=SVMClassifier(), strength=1, auxiliary_weight=0, cv=2),
        "ot-poly": ot(target, kernel="poly", strength=1),
    }
    for selector in (AnovaSelector, MDTFSSelector, RMLTFLSelector):
        models[selector.__name__] = make_pipeline(selector(target), make_model("stage", target))
    for name, model in models.items():
        yield name, model.fit(X, y)
    yield "signature", make_model("signature", target, signature={X.columns[0]: -1}).fit(X, y)
    yield "named-diagnosis", make_model("stage", target).fit(X, y.rename("CDR"))
    yield "unnamed", make_model("stage", target).fit(X.to_numpy(), y)
    removing = adjusted(make_model("stage", target), ["age", "sex"], "site")
    yield "adjusted", removing.fit(table, y)
    local = make_cohort(12, 3, modalities=("gm", "fdg"), best_auc=0.95, random_state=1)
    new = (0.9 * local.X / local.healthy).join(local.participants[["age", "sex"]])
    yield "roles", make_model("stage", target).fit(table.rename(columns=ROLES), y)
    yield "adapted", nimdtl.adapt_model(removing, new, local.y)
    limited = adjusted(make_model("stage", target), ["age"])
    yield "limits", limited.fit(table.drop(columns=["sex", "site"]), y)
    coding = adjusted(make_model("stage", target), categorical=["sex"])
    yield "categories", coding.fit(table.drop(columns=["age", "site"]), y)

    labels = nib.Nifti1Image(np.arange(8, dtype=np.int16).reshape(2, 2, 2) // 2, np.eye(4))
    atlas = {"atlas": labels, "lut": [name.removeprefix("gm__") for name in X.columns[:3]]}
    maskers = {
        "gm": nimdtl.GMMasker(**atlas),
        "fdg": nimdtl.FDGMasker(**atlas, reference="global", all_regions=True),
    }
    masker = nimdtl.MultimodalMasker(maskers).fit()
    for kind in (nimdtl.StageTransferDecoder, nimdtl.MDTLDecoder, nimdtl.OTTransferDecoder):
        yield kind.__name__, kind(masker, target).fit_table(masker, X, y)
    mask = nib.Nifti1Image((labels.get_fdata() == 0).astype(np.uint8), np.eye(4))
    maskers = {
        "gm": nimdtl.GMMasker(**atlas, measure="mean"),
        "fdg": nimdtl.FDGMasker(**atlas, reference=mask, all_regions=True),
    }
    masker = nimdtl.MultimodalMasker(maskers).fit()
    yield "RegionDecoder", RegionDecoder(masker, removing).fit_table(masker, table, y)
    recorded = nimdtl.StageTransferDecoder(masker, target).fit_table(masker, X, y)
    made = Making("gm", "modulated", mark="", appearance=[0, 0, 0, 5], spread=[0.1, 0.1, 0.1, 0.02])
    recorded.making_ = {"gm": made}
    yield "making", recorded
    deposits = {
        "gm": nimdtl.AmyloidMasker(**atlas, reference=mask, all_regions=True),
        "fdg": nimdtl.TauMasker(**atlas, reference="global", all_regions=True),
    }
    # Under the names of the columns that rows.csv has.
    tracers = nimdtl.MultimodalMasker(deposits).fit()
    recorded = nimdtl.StageTransferDecoder(tracers, target).fit_table(tracers, X, y)
    recorded.making_ = {"gm": Making("florbetaben + florbetapir"), "fdg": Making("MK6240")}
    yield "amyloid-and-tau", recorded

    onset = 500 * (X.iloc[:, 0] - 0.6).clip(lower=0.1) ** 3
    times = pd.DataFrame({"diagnosis": y, "months": onset.clip(upper=48), "event": onset < 48})
    at_risk = ["sMCI", "pMCI"]
    decoder = nimdtl.StageTransferSurvivalDecoder(masker, at_risk, confounds=["age"])
    yield "survival", decoder.fit_table(masker, table.drop(columns=["sex", "site"]), times)
    decoder = SurvivalDecoder(masker, make_model("target-only", at_risk=at_risk))
    yield "survival-target-only", decoder.fit_table(masker, X, times)
    published = make_model("signature", at_risk=at_risk, signature={X.columns[0]: -1})
    yield "survival-signature", published.fit(X, times)

    named = table.rename(columns=ROLES)
    yield "brain+clinical", make_model("brain+clinical", target).fit(named, y)
    yield "survival-clinical", make_model("brain+clinical", at_risk=at_risk).fit(named, times)
    norms = make_model("norms", signature={X.columns[0]: -1})
    yield "norms", NormativeDecoder(masker, norms).fit_table(masker, X, y)


def stored_answers():
    files = FOLDER.glob("*/*.nimdtl")
    return {f"{p.parent.name}/{p.stem}": answers(nimdtl.load_model(p)) for p in files}


def main():
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    cohort = make_cohort(12, n_regions=3, modalities=("gm", "fdg"), best_auc=0.95, n_sites=2)
    X = cohort.X / cohort.healthy  # As in rows.csv.
    table = X.join(cohort.participants[["age", "sex", "site"]])
    for name, model in fitted_models(X, cohort.y, table, cohort.target):
        path = folder / f"{name}.nimdtl"
        if not path.exists():
            nimdtl.save_model(model, path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")


if __name__ == "__main__":
    main()
