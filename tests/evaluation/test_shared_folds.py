"""A fold's models share its preparation, and must not affect each other."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from nimdtl import compare
from nimdtl._features import Representation
from nimdtl.baselines import PooledClassifier, make_model
from nimdtl.confounds import ComBat
from nimdtl.datasets import make_cohort

STUDY = make_cohort(20, 14, modalities=("gm", "fdg"), site_effect=0.3, age_effect=0.3)
TABLE = STUDY.X.join(STUDY.participants[["age", "site"]])
ADJUSTED = {"confounds": ["age"], "site": "site"}


def overwrite(X):
    X.iloc[:, :] = X.to_numpy() ** 2
    return X


MODELS = {
    "in place": make_pipeline(FunctionTransformer(overwrite), PooledClassifier()),
    "stage": make_model("stage"),
    "with the level": make_model("mdtl", cv=2),
    "other task": make_model("pooled", auxiliary=[("NC", "sMCI")]),
    "one modality": make_model("pooled@fdg"),
    "other modality": make_model("pooled@gm"),
    "pooled": make_model("pooled"),
}


def run(models, X, **roles):
    return compare(models, X, STUDY.y, target=STUDY.target, cv=4, **roles)


@pytest.mark.parametrize(
    ("X", "roles"), [(STUDY.X, {}), (TABLE, ADJUSTED)], ids=["plain", "adjusted"]
)
def test_a_model_scores_the_same_alone_and_among_others(X, roles, monkeypatch):
    together = run(MODELS, X, **roles).predictions
    monkeypatch.setattr("nimdtl.evaluation._jobs._MOST_TOGETHER", 1)
    alone = run(MODELS, X, **roles).predictions
    np.testing.assert_array_equal(together["score"], alone["score"])


@pytest.mark.parametrize(("owner", "step"), [(ComBat, "_learn"), (Representation, "fit")])
def test_more_models_need_no_more_preparation_of_the_folds(owner, step, monkeypatch):
    calls, original = [], getattr(owner, step)

    def counted(*arguments):
        calls.append(None)
        return original(*arguments)

    monkeypatch.setattr(owner, step, counted)
    run(["stage", "pooled"], TABLE, **ADJUSTED)
    n_before = len(calls)
    run(["stage", "pooled", "target-only"], TABLE, **ADJUSTED)
    assert len(calls) - 2 * n_before == 1  # The new model's fit on everyone.
