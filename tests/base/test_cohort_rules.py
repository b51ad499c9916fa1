"""The rules that every cohort classifier keeps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate

import nimdtl
from nimdtl._features import positive_score
from nimdtl.base._scorers import LinearScorer
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import TargetKFold, target_scorer

TARGET = ("sMCI", "pMCI")


@pytest.fixture(params=["StageTransfer", "MDTL", "MDTC", "OTTransfer"])
def model(request):
    return getattr(nimdtl, f"{request.param}Classifier")(target=TARGET)


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort(30, n_regions=12, best_auc=0.95)
    return cohort.X.reset_index(drop=True), np.asarray(cohort.y, str)


@pytest.mark.parametrize("target", [TARGET, ("NC", ["sMCI", "pMCI"])])
def test_a_held_out_converter_cannot_change_the_model(model, cohort, target):
    X, y = cohort
    people = np.arange(len(y))
    baseline, later = np.flatnonzero(y == "pMCI")[0], np.flatnonzero(y == "AD")[0]
    people[later] = people[baseline]
    fold = next(f for f in TargetKFold(target).split(X, y, people) if baseline in f[1])
    changed_X, changed_y = X.copy(), y.copy()
    changed_X.iloc[[baseline, later]] *= 3
    changed_y[[baseline, later]] = "sMCI", "NC"

    model.set_params(target=target)
    options = {"cv": [fold], "params": {"groups": people}, "scoring": target_scorer()}
    first, second = (
        cross_validate(model, *data, return_estimator=True, **options)["estimator"][0]
        for data in [(X, y), (changed_X, changed_y)]
    )
    np.testing.assert_array_equal(first.decision_function(X), second.decision_function(X))


@pytest.mark.parametrize("codes", [[0, 1, 2, 3], [-3, -1, 1, 3], [0, 0.5, 1.5, 2], list("dcba")])
def test_the_coding_of_labels_does_not_matter(model, cohort, codes):
    X, y = cohort
    if "signature" in model.get_params():
        model.set_params(signature="alzheimer")
    recoded = pd.Series(y).map(dict(zip(["NC", "sMCI", "pMCI", "AD"], codes, strict=True)))
    other = clone(model).set_params(target=codes[1:3], stages=codes).fit(X, recoded)
    np.testing.assert_allclose(other.predict_risk(X), model.fit(X, y).predict_risk(X))
    assert other.pos_label_ == codes[2]


def test_scores_are_oriented(model, cohort):
    X, y = cohort
    model.fit(X, y)
    rows = np.isin(y, TARGET)
    assert model.classes_.tolist() == ["pMCI", "sMCI"]
    assert roc_auc_score(y[rows], model.decision_function(X[rows])) > 0.85
    assert roc_auc_score(y[rows] == "pMCI", model.predict_risk(X[rows])) > 0.85
    assert model.score(X, y) == np.mean(model.predict(X[rows]) == y[rows])
    by_hand = np.log(X) @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(by_hand, model.decision_function(X))
    with pytest.raises(ValueError, match="TargetKFold"):
        model.score(X[~rows], y[~rows])


def test_the_prior_shifts_the_log_odds(model, cohort):
    X, y = cohort
    equal = clone(model).fit(X, y).decision_function(X)
    rare = model.set_params(prior=0.2).fit(X, y).decision_function(X)
    np.testing.assert_allclose(rare - equal, np.log(4))


def test_a_scan_is_scored_alone(model, cohort):
    X, y = cohort
    model.fit(X, y)
    new = X.iloc[:9].copy()
    new.iloc[2:5, 3:6] = np.nan
    new.iloc[0] = 1e300
    together = -positive_score(model, new[new.columns[::-1]])
    assert np.isfinite(together).all()
    assert [model.decision_function(new.iloc[[i]])[0] for i in range(1, 9)] == [*together[1:]]


def test_numbered_columns_are_matched_and_ids_are_no_features(model, cohort):
    X, y = cohort
    X = X.set_axis(range(101, 113), axis=1)
    assert [*model.fit(X, y).predict_risk(X.iloc[:, ::-1])] == [*model.predict_risk(X)]
    with pytest.raises(ValueError, match="an id"):
        model.fit(cohort[0].assign(RID=X.index), y)


def test_units_layout_and_constant_columns_do_not_matter(model, cohort):
    X, y = cohort
    X = X.to_numpy()  # Names would bring the signature to one side only.
    expected = clone(model).fit(X, y).predict_risk(X)
    other = np.asfortranarray(np.column_stack([X * np.geomspace(1e-6, 1e6, 12), np.ones(len(X))]))
    other.flags.writeable = False
    np.testing.assert_allclose(model.fit(other, y).predict_risk(other), expected, atol=1e-4)


def test_another_atlas_is_refused(model, cohort):
    X, y = cohort
    with pytest.raises(ValueError, match="feature names"):
        model.fit(X, y).predict(X.add_prefix("other "))


def test_too_many_features_are_refused(model):
    with pytest.raises(ValueError, match="features"):
        model.fit(np.zeros((4, model._max_features + 1)), list(TARGET) * 2)


@pytest.mark.parametrize(("weight", "held_out"), [(np.nan, 0), (1, np.inf)])
def test_a_model_whose_solver_broke_down_is_not_kept(cohort, weight, held_out):
    class Broken(nimdtl.StageTransferClassifier):
        def _learn(self, X, domains):
            n_target = np.count_nonzero(domains.target)
            return LinearScorer(np.full(X.shape[1], weight)), np.full(n_target, held_out)

    with pytest.raises(ValueError, match="solver"):
        Broken(TARGET).fit(*cohort)
