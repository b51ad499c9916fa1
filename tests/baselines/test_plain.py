import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from nimdtl.baselines import LogisticClassifier, SVMClassifier, make_model
from nimdtl.baselines._base import cost_grid
from nimdtl.domains import Domains
from nimdtl.feature_selection import AnovaSelector, RMLTFLSelector

PAIRS = [
    (SVMClassifier, lambda **params: SVC(kernel="linear", tol=1e-9, **params)),
    (LogisticClassifier, lambda **params: LogisticRegression(tol=1e-10, **params)),
]


def inner_folds(small):
    domains = Domains.build(small.y, small.target)
    return [(train[domains.target[train] != 0], test) for train, test in domains.folds()]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_equals_scikit_learn_on_the_target(small, ours, theirs, class_weight):
    model = ours(small.target, balanced=bool(class_weight)).fit(small.X, small.y)
    expected = theirs(class_weight=class_weight).fit(small.Zt, small.yt).decision_function(small.Z)
    np.testing.assert_allclose(model.scorer_(small.Z), expected, atol=2e-3)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_tuning_equals_a_grid_search(small, ours, theirs):
    search = GridSearchCV(
        theirs(), {"C": cost_grid(small.Z)}, scoring="roc_auc", cv=inner_folds(small), refit=False
    )
    expected = search.fit(small.Z, small.signs).best_params_
    assert ours(small.target, C=None).fit(small.X, small.y).best_params_ == expected


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_bagging_averages_models_on_four_folds_of_five(small, ours, theirs):
    bags = [
        theirs().fit(small.Z[rows], small.signs[rows]).coef_[0] for rows, _ in inner_folds(small)
    ]
    model = ours(small.target, bagging=True).fit(small.X, small.y)
    assert len(bags) == 5
    np.testing.assert_allclose(model.scorer_.coef, np.mean(bags, axis=0), atol=1e-3)


@pytest.mark.parametrize("params", [{"C": 0}, {"C": "1"}, {"cv": 1}])
def test_bad_settings_are_named(small, params):
    with pytest.raises(ValueError, match=f"`{next(iter(params))}`"):
        SVMClassifier(small.target, **params).fit(small.X, small.y)


def test_selection_comes_before_the_svm(small):
    selector = RMLTFLSelector(small.target, drop_tasks="zero", union_folds=5)
    kept = selector.fit(small.X, small.y).support_
    svm = SVC(kernel="linear", tol=1e-9).fit(small.Zt[:, kept], small.yt)
    model = make_model("rmltfl-svm", small.target).fit(small.X, small.y)
    assert 0 < kept.sum() < kept.size
    np.testing.assert_allclose(
        model.scorer_(small.Z), svm.decision_function(small.Z[:, kept]), atol=2e-3
    )


def test_calibration_is_not_flattered_by_selection():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2000)), np.arange(100) % 2
    model = LogisticClassifier(selector=AnovaSelector()).fit(X, y)
    assert model.predict_risk(rng.normal(size=(200, 2000))).std() < 0.2
