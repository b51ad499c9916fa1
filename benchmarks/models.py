"""Each kind of estimator at three sizes; with --peers, default fits beside LogisticRegressionCV.

python benchmarks/models.py [--peers] [--only stage mdtl ...] [--sizes Small Large]
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import scale
from study import SEED, TARGET, print_by_size
from timing import print_header, print_row, seconds

from nimdtl.baselines import make_model
from nimdtl.confounds import ComBat, ConfoundRegressor
from nimdtl.datasets import make_cohort
from nimdtl.feature_selection import AnovaSelector, MDTFSSelector
from nimdtl.model_selection import target_scorer

# The default models, and one of each other kind.
FAMILIES = (
    "stage",
    "mdtl",
    "ot",
    "target-only",
    "pooled",
    "svm",
    "rmltfl-svm",
    "tca",
    "tradaboost",
    "easymkl",
)


def beside_logistic_regression() -> None:
    print_header("Default fits, tuning included")
    for name, modalities, target in [
        ("stage", ("gm", "fdg"), 10),
        ("mdtl", "gm", 0.1),
        ("ot", "gm", 1),
    ]:
        cohort = make_cohort(200, 116, modalities=modalities, random_state=SEED)
        fresh = make_cohort(200, 116, modalities=modalities, random_state=SEED + 1)
        model = make_model(name, target=TARGET)
        assert target_scorer()(model.fit(cohort.X, cohort.y), fresh.X, fresh.y) > 0.7
        Z, ill = scale(cohort.X), np.isin(cohort.y, ["pMCI", "AD"])
        with warnings.catch_warnings(action="ignore"):
            theirs = seconds(partial(LogisticRegressionCV().fit, Z, ill), 3)
        ours = seconds(partial(model.fit, cohort.X, cohort.y), 3)
        print_row(f"`{name}`, 800 × {Z.shape[1]}", "LogisticRegressionCV", theirs, ours, target)


def fit_and_apply(estimator, covariates, study) -> float:
    X = study.X.join(study.cohort.participants[covariates])
    method = "predict_risk" if hasattr(estimator, "predict_risk") else "transform"

    def job():
        output = getattr(estimator.fit(X, study.y), method)(X.iloc[::10])
        assert np.isfinite(np.asarray(output, float)).all()

    return seconds(job, 0.2)


def principal_axes(study) -> float:
    X = study.X.to_numpy()
    return seconds(lambda: np.linalg.eigh(X.T @ X), 0.2)


if __name__ == "__main__":
    if sys.argv[1:] == ["--peers"]:
        beside_logistic_regression()
        sys.exit()
    estimators = {name: (make_model(name, target=TARGET), []) for name in FAMILIES}
    for kind in (MDTFSSelector, AnovaSelector):
        estimators[kind.__name__] = kind(TARGET), []
    estimators["ComBat"] = ComBat(), ["site"]
    estimators["ConfoundRegressor"] = ConfoundRegressor(["age"]), ["age"]
    rows = {f"`{name}`": partial(fit_and_apply, *entry) for name, entry in estimators.items()}
    rows["*One Gram matrix and its eigenvectors*"] = principal_axes
    print_by_size("Seconds to fit, and to apply to a tenth of the rows", rows)
