"""A quick form of benchmarks/noise.py: it finds a gross leak, not a small one."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nimdtl.baselines import MODEL_NAMES, make_model
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import TargetKFold

# With as many features as people, a model that has seen its test rows separates them.
STUDY = make_cohort((10, 40, 40, 10), 80, scenario="noise")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_noise_stays_at_chance(name):
    model = make_model(name, STUDY.target)
    counts = ("cv", "union_folds", "n_bags")
    folds = [k for k, n in model.get_params().items() if k.endswith(counts) and (n or 0) > 2]
    model.set_params(**dict.fromkeys(folds, 2))
    X, y, aucs, risks = STUDY.X, STUDY.y, [], []
    for train, test in TargetKFold(STUDY.target, 2).split(X, y):
        risk = model.fit(X.iloc[train], y.iloc[train]).predict_risk(X.iloc[test])
        aucs.append(roc_auc_score(y.iloc[test] == "pMCI", risk))
        risks.extend(risk)
    assert np.mean(aucs) < 0.7
    # Inner folds that leak would make the calibration confident.
    assert np.abs(np.subtract(risks, 0.5)).mean() < 0.25
