import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl._features import positive_score
from nimdtl.classifiers import MDTCClassifier, MDTLClassifier
from nimdtl.classifiers._mdtl import MDTCTrainer
from nimdtl.datasets import make_cohort
from nimdtl.feature_selection import MDTFSSelector
from nimdtl.model_selection import TargetKFold, target_scorer

TARGET = ("sMCI", "pMCI")
ALPHAS = {"alpha_similarity": 1, "alpha_l1": 3, "alpha_l21": 1}


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort((40, 45, 30, 35), 20)
    # Around zero, so that the model takes no logarithms and sees what the oracles see.
    return (cohort.X / cohort.healthy).to_numpy() - 1, cohort.y.to_numpy()


def test_it_is_selection_followed_by_classification(cohort):
    X, y = cohort
    settings = {"C": 0.1, "auxiliary_weights": [0.6, 0.4]}
    support = MDTFSSelector(TARGET, **ALPHAS).fit(X, y).support_
    parts = MDTCClassifier(TARGET, **settings).fit(X[:, support], y).coef_[0]
    whole = MDTLClassifier(TARGET, **ALPHAS, **settings).fit(X, y)
    assert 0 < support.sum() < 20
    np.testing.assert_array_equal(whole.support_, support)
    np.testing.assert_array_equal(whole.coef_[0] != 0, support)
    ratio = whole.coef_[0, support] / parts
    np.testing.assert_allclose(ratio, abs(ratio[0]), rtol=1e-6)


def test_selection_followed_by_a_plain_svm(cohort):
    X, y = cohort
    model = MDTLClassifier(TARGET, **ALPHAS, C=0.1, transfer_classifier=False).fit(X, y)
    Z, rows = ((X - X.mean(axis=0)) / X.std(axis=0))[:, model.support_], np.isin(y, TARGET)
    svc = SVC(C=0.1, kernel="linear", class_weight="balanced", tol=1e-9).fit(Z[rows], y[rows])
    assert np.corrcoef(model.decision_function(X), svc.decision_function(Z))[0, 1] > 1 - 1e-6


def test_strategy_2_gives_each_domain_its_own_features(cohort):
    chosen = MDTFSSelector(TARGET, **ALPHAS).fit(*cohort).coef_ != 0
    assert (chosen[1] & ~chosen[0]).any()
    model = MDTLClassifier(TARGET, **ALPHAS, strategy=2, C=0.1, auxiliary_weights=[1, 0])
    np.testing.assert_array_equal(model.fit(*cohort).coef_[0] != 0, chosen[0] | chosen[1])


@pytest.mark.parametrize("name", ALPHAS)
def test_a_penalty_can_be_switched_off(name):
    # Among a few regions, two settings often select the same ones.
    study = make_cohort(60)
    cohort = study.X, study.y
    default = MDTLClassifier(TARGET).fit(*cohort)
    model = MDTLClassifier(TARGET, **{name: 0}).fit(*cohort)
    assert default.candidates_[name].any()
    assert not model.candidates_[name].any()
    assert not np.allclose(model.coef_, default.coef_)


def test_the_manifold_penalty_changes_the_selection(cohort):
    plain = MDTLClassifier(TARGET, **ALPHAS).fit(*cohort)
    tuned = MDTLClassifier(TARGET, **ALPHAS, alpha_manifold=None).fit(*cohort)
    assert tuned.candidates_["alpha_manifold"].all()
    assert set(tuned.candidates_["n_features"]) - {plain.support_.sum()}


@pytest.mark.parametrize(
    "options", [{}, {"strategy": 2}, {"alpha_manifold": None}, {"alpha_l1": 0}]
)
@pytest.mark.parametrize("scenario", ["shared", "useless"])
def test_only_the_selected_regions_count(scenario, options):
    cohort = make_cohort(60, scenario=scenario)
    model = MDTLClassifier(TARGET, **options).fit(cohort.X, cohort.y)
    np.testing.assert_array_equal(model.coef_[0] != 0, model.support_)
    assert 0 < model.support_.sum() <= (96 if "strategy" in options else 32)
    changed = cohort.X * np.where(model.support_, 1, 1.05)
    np.testing.assert_allclose(model.predict_risk(changed), model.predict_risk(cohort.X))


def test_an_empty_selection_warns_and_gives_even_odds(cohort):
    with pytest.warns(UserWarning, match="no feature"):
        model = MDTLClassifier(TARGET, alpha_l1=1e6).fit(*cohort)
    np.testing.assert_allclose(model.predict_risk(cohort[0]), 0.5)


def test_the_papers_grid_fits_each_support_once_and_keeps_the_best(cohort, monkeypatch):
    X, y = cohort[0][:, :8], cohort[1]
    fitted, train = [], MDTCTrainer.__call__

    def record(trainer, supports, costs):
        fitted.append((trainer, supports.tobytes()))
        return train(trainer, supports, costs)

    monkeypatch.setattr(MDTCTrainer, "__call__", record)
    model = MDTLClassifier(TARGET, grid="paper", balanced=False, cv=3).fit(X, y)
    assert len(set(fitted)) == len(fitted) < 500
    np.testing.assert_allclose(np.sort(fitted[0][0].mixes[:, 0]), np.linspace(0, 1, 11))

    (best,) = model.candidates_.to_dict("records")
    assert (best["C"], best["share"]) == (1, 1)
    assert model.auxiliary_weights_.sum() == pytest.approx(1)
    fixed = MDTLClassifier(TARGET, C=1, balanced=False, cv=3)
    fixed.set_params(auxiliary_weights=model.auxiliary_weights_, **{k: best[k] for k in ALPHAS})
    np.testing.assert_allclose(fixed.fit(X, y).coef_, model.coef_, rtol=1e-5, atol=1e-9)


def test_a_grid_too_large_to_hold_is_refused(cohort):
    tasks = [("NC", "AD"), ("NC", "sMCI"), ("NC", "pMCI"), ("sMCI", "AD"), ("pMCI", "AD")]
    model = MDTLClassifier(TARGET, auxiliary=[*tasks, ("NC", TARGET)], grid="paper")
    with pytest.raises(ValueError, match="3,003,000 candidates"):
        model.fit(*cohort)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"strategy": 3}, "`strategy`"),
        ({"alpha_l21": -1}, "`alpha_l21`"),
        ({"transfer_classifier": False, "auxiliary_weights": [1, 0]}, "have no effect"),
    ],
)
def test_bad_settings_are_named(cohort, bad, message):
    with pytest.raises(ValueError, match=message):
        MDTLClassifier(TARGET, **bad).fit(*cohort)


def test_label_coding_units_and_constant_columns_change_nothing(cohort):
    X, y = cohort[0], np.isin(cohort[1], ["pMCI", "AD"])
    risk = MDTLClassifier().fit(X, y.astype(int)).predict_risk(X)
    odd = np.column_stack([X * np.geomspace(1e-6, 1e6, 20), np.ones(len(X))])
    for table, labels in ((X, 2 * y - 1), (X, np.where(y, "AD", "NC")), (odd, y)):
        other = MDTLClassifier().fit(table, labels).predict_risk(table)
        np.testing.assert_allclose(other, risk, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_far_outliers_get_finite_scores(cohort, kernel):
    X, y = cohort
    model = MDTLClassifier(TARGET, kernel=kernel, strategy=2, cv=2).fit(X, y)
    assert np.isfinite(positive_score(model, X[:3] * 1e200)).all()


def test_transfer_helps_a_small_target_and_finds_planted_regions():
    test = make_cohort((2, 500, 500, 2), random_state=99)
    rows, gains, enrichment = test.y.isin(TARGET).to_numpy(), [], []
    planted = test.X.columns.isin(test.planted)
    for seed in range(3):
        train = make_cohort((200, 40, 40, 200), random_state=seed)
        models = [MDTLClassifier(TARGET, auxiliary=a).fit(train.X, train.y) for a in ([], None)]
        aucs = [roc_auc_score(test.y[rows] == "pMCI", m.predict_risk(test.X[rows])) for m in models]
        gains.append(aucs[1] - aucs[0])
        enrichment.append(models[1].support_[planted].mean() / models[1].support_[~planted].mean())
    assert np.mean(gains) > 0.05
    assert np.mean(enrichment) > 1.5


def test_grey_matter_white_matter_and_csf_are_selected_together():
    rng = np.random.default_rng(0)
    stage = np.repeat(range(4), 60)
    names = [f"{tissue}__{region}" for tissue in ("gm", "wm", "csf") for region in range(8)]
    X = pd.DataFrame(rng.normal(size=(240, 24)), columns=names)
    X[["gm__0", "wm__3", "csf__5"]] += np.outer(stage, [-0.7, -0.7, 0.7])
    model = MDTLClassifier((1, 2)).fit(X, stage)
    weights = pd.Series(model.coef_[0], names)[model.support_]
    assert {*weights.nsmallest(2).index, weights.idxmax()} == {"gm__0", "wm__3", "csf__5"}


def test_very_mild_dementia_in_oasis(real_data):
    people = pd.read_csv(real_data / "oasis1/participants.csv", index_col="ID")
    X = pd.read_csv(real_data / "oasis1/volumes.csv", index_col="ID").loc[people.index]
    target = (0, 0.5)
    aucs = cross_val_score(
        MDTLClassifier(target, [0, 0.5, [1, 2]]),
        X,
        people["CDR"],
        cv=TargetKFold(target, 10),
        scoring=target_scorer(target),
    )
    assert aucs.mean() >= 0.79


@parametrize_with_checks([MDTLClassifier(cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)
