import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nimdtl import StageTransferClassifier
from nimdtl.datasets import make_cohort
from nimdtl.exceptions import SignatureWarning
from nimdtl.model_selection import TargetAdapter, TargetKFold, target_scorer

TARGET = ("sMCI", "pMCI")


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort(40, n_regions=12, best_auc=0.95)
    return cohort.X, cohort.y.astype(str)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_folds_partition_the_target_and_keep_people_whole(seed, n_splits):
    rng = np.random.default_rng(seed)
    y, people = rng.integers(4, size=120) / 2, rng.integers(60, size=120)
    folds = list(TargetKFold((0.5, [1, 1.5]), n_splits, random_state=seed).split(y, y, people))
    assert sorted(np.concatenate([test for _, test in folds])) == list(np.flatnonzero(y > 0))
    for train, test in folds:
        assert list(train) == list(np.flatnonzero(~np.isin(people, people[test])))
        assert (y[test] == 0.5).any()
        assert (y[test] > 0.5).any()


def test_too_few_people_for_the_folds():
    with pytest.raises(ValueError, match=r"2 and 9"):
        next(TargetKFold().split(np.zeros(18), [0] * 9 + [1] * 9, [0] * 8 + [*range(1, 11)]))


def test_repeat_visits_do_not_score_on_noise():
    rng = np.random.default_rng(0)
    people = pd.Index(np.repeat(np.arange(80), 3), name="participant_id")
    X, y = pd.DataFrame(rng.normal(size=(80, 150))[people], people), people % 2
    options = {"cv": TargetKFold(), "scoring": target_scorer()}
    assert cross_val_score(StageTransferClassifier(), X, y, **options).mean() < 0.65
    with pytest.raises(ValueError, match="repeat"):
        cross_val_score(StageTransferClassifier(), X.to_numpy(), y, **options)


def test_folds_keep_look_alikes_together_without_ids():
    visits = make_cohort(20, max_visits=3)
    people = np.asarray(visits.groups)
    for X in (visits.X.to_numpy(), visits.X.to_numpy().tolist()):
        for train, test in TargetKFold(TARGET).split(X, list(visits.y)):
            assert not set(people[train]) & set(people[test])


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y, ids: cross_val_score(model, X, y, error_score="raise"),
        lambda model, X, y, ids: cross_val_score(model, X.to_numpy(), [*y], groups=ids),
        lambda model, X, y, ids: GridSearchCV(
            make_pipeline(StandardScaler().set_output(transform="pandas"), model),
            {},
            error_score="raise",
        ).fit(X, y),
        lambda model, X, y, ids: cross_val_predict(*TargetAdapter.split(model, X, y)),
        lambda model, X, y, ids: cross_val_predict(
            *TargetAdapter.split(model, X.to_numpy(), [*y], ids)
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_fold_that_splits_a_person_is_refused(cohort, call):
    X, y = (pd.concat([part, part]) for part in cohort)
    with pytest.raises(ValueError, match="trains"):
        call(StageTransferClassifier(TARGET), X, y, X.index.to_numpy())


def test_two_indexed_classes_can_be_permuted(cohort):
    X, y = (part[cohort[1].isin(TARGET)] for part in cohort)
    model, options = StageTransferClassifier(), {"cv": 2, "n_permutations": 4}
    assert permutation_test_score(model, X, y.to_numpy(), **options)[2] == 0.2
    assert permutation_test_score(model, X, y, **options)[2] == 0.2
    with pytest.raises(ValueError, match="another order"):
        model.fit(X, y[::-1])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_tools_that_recode_two_named_classes_keep_the_target(cohort, n_jobs):
    X, y = (part[cohort[1].isin(TARGET)] for part in cohort)
    model, cv = StageTransferClassifier(TARGET), KFold(2, shuffle=True, random_state=0)
    found = cross_val_predict(model, X, y, cv=cv, method="predict_proba", n_jobs=n_jobs)
    for train, test in cv.split(X):
        expected = model.fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
        np.testing.assert_allclose(found[test], expected, atol=1e-10)
    stack = StackingClassifier([("stage", model)], cv=2, n_jobs=n_jobs).fit(X, y)
    np.testing.assert_allclose(stack.transform(X)[:, 0], model.fit(X, y).predict_proba(X)[:, 1])


def test_a_recoded_y_without_a_target_gets_no_signature(cohort):
    X, y = (part[cohort[1].isin(TARGET)] for part in cohort)
    options = {"cv": 2, "method": "decision_function"}
    with pytest.warns(SignatureWarning, match="target"):
        found = cross_val_predict(StageTransferClassifier(), X, y, **options)
    expected = cross_val_predict(StageTransferClassifier(TARGET, signature=None), X, y, **options)
    assert np.corrcoef(found, expected)[0, 1] > 0.99


def test_groups_reach_the_model_with_routing_on_and_off():
    visits = make_cohort(20, n_regions=8, max_visits=3)
    # An array has no names of regions, and so no signature.
    model = StageTransferClassifier(TARGET, signature=None)
    y, people = list(visits.y), np.asarray(visits.groups)
    options = {"cv": TargetKFold(TARGET), "scoring": target_scorer()}
    by_index = cross_val_score(model, visits.X, y, **options)
    X = visits.X.to_numpy()
    off = cross_val_score(model, X, y, groups=people, params={"groups": people}, **options)
    with config_context(enable_metadata_routing=True):
        on = cross_val_score(model, X, y, params={"groups": people}, **options)
    assert list(by_index) == list(off) == list(on)
    assert list(cross_val_score(model, X, y, groups=people, **options)) != list(on)


def test_scorers_equal_scikit_learns_on_the_target(cohort):
    X, y = cohort
    target = ("NC", ["sMCI", "pMCI"])
    pipeline = make_pipeline(StandardScaler(), StageTransferClassifier(target))
    grid = {"stagetransferclassifier__prior": [0.3]}
    model = GridSearchCV(pipeline, grid, cv=TargetKFold(target), scoring=target_scorer()).fit(X, y)
    rows = (y != "AD").to_numpy()
    truth, called = y[rows] != "NC", model.predict(X[rows]) == "sMCI+pMCI"
    expected = {
        "auc": metrics.roc_auc_score(truth, model.predict_proba(X[rows])[:, 1]),
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(~truth, ~called),
    }
    assert {m: target_scorer(metric=m)(model, X, y) for m in expected} == pytest.approx(expected)


@pytest.mark.parametrize("codes", [["NC", "sMCI", "pMCI", "AD"], [1, 2, 3, 4], [0, 0.5, 1, 2]])
def test_adapter_gives_the_cohort_models_own_predictions(cohort, codes):
    X, y = cohort
    y = y.map(dict(zip(["NC", "sMCI", "pMCI", "AD"], codes, strict=True)))
    model = StageTransferClassifier(codes[1:3])
    adapter, X_target, y_target = TargetAdapter.split(model, X, y)
    cv = StratifiedKFold(3)
    found = cross_val_predict(adapter, X_target, y_target, cv=cv, method="predict_proba")
    for _, test in cv.split(X_target, y_target):
        train = ~X.index.isin(X_target.index[test])
        expected = model.fit(X[train], y[train]).predict_proba(X_target.iloc[test])
        np.testing.assert_allclose(found[test], expected)


def test_adapter_serves_the_other_binary_tools(cohort):
    adapter, X, y = TargetAdapter.split(StageTransferClassifier(TARGET), *cohort)
    assert CalibratedClassifierCV(adapter, cv=3).fit(X, y).score(X, y) > 0.8
    assert TunedThresholdClassifierCV(adapter, cv=3).fit(X, y).score(X, y) > 0.8
    assert permutation_test_score(adapter, X, y, cv=2, n_permutations=9)[2] == 0.1


def test_adapter_refuses_converters_and_pooled_targets(cohort):
    X, y = cohort
    people = np.where(y == "AD", X.index[y == "pMCI"][0], X.index)
    with pytest.raises(ValueError, match="outside"):
        TargetAdapter.split(StageTransferClassifier(TARGET), X, y, people)
    with pytest.raises(ValueError, match="is pooled"):
        TargetAdapter.split(StageTransferClassifier(("NC", list(TARGET))), X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "tool",
    [
        lambda *a: cross_val_predict(*a, method="predict_proba"),
        lambda *a: cross_val_predict(*a, method="decision_function"),
        lambda *a: permutation_test_score(*a, n_permutations=1),
        lambda model, *a: CalibratedClassifierCV(model).fit(*a),
        lambda model, *a: CalibratedClassifierCV(model, ensemble=False, n_jobs=2).fit(*a),
        lambda model, *a: StackingClassifier([("stage", model)]).fit(*a),
    ],
)
def test_binary_tools_refuse_a_whole_cohort(cohort, tool):
    # Recoding 1..4 as 0..3 would silently turn this target into pMCI vs AD.
    y = cohort[1].map({"NC": 1, "sMCI": 2, "pMCI": 3, "AD": 4})
    with pytest.raises(ValueError, match="TargetAdapter"):
        tool(StageTransferClassifier((2, 3)), cohort[0], y)


def test_diagnoses_coded_from_zero_keep_their_type(cohort):
    y = cohort[1].map({"NC": 0, "sMCI": 1, "pMCI": 2, "AD": 3})
    model = StageTransferClassifier((1, 2)).fit(cohort[0], y)
    assert model.classes_.tolist() == [1, 2]
    assert model.classes_.dtype.kind == "i"
    assert model.predict(cohort[0]).dtype.kind == "i"


@pytest.mark.filterwarnings("ignore:Number of classes")
def test_listed_stages_rule_out_recoding(cohort):
    X, y = cohort[0], cohort[1].map({"NC": 0, "sMCI": 1, "pMCI": 2, "AD": 3})
    model = StageTransferClassifier((1, 2), stages=[0, 1, 2, 3])
    cv = list(KFold(2, shuffle=True, random_state=0).split(X))
    found = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    for train, test in cv:
        expected = model.fit(X.iloc[train], y.iloc[train]).predict_risk(X.iloc[test])
        np.testing.assert_allclose(found[test, 2], expected, atol=1e-12)
    assert model.classes_.dtype.kind == "i"


def test_recoded_diagnoses_are_explained(cohort):
    with pytest.raises(ValueError, match="TargetAdapter"):
        cross_val_predict(StageTransferClassifier(TARGET), *cohort, method="predict_proba")
