import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl import baselines, load_model, save_model
from nimdtl.baselines import MODEL_NAMES, MODEL_SETS, describe_model, expand_names, make_model
from nimdtl.baselines._base import TunedBaseline
from nimdtl.baselines._linear import RidgeBaseline
from nimdtl.datasets import make_cohort

OWN = [name for name in MODEL_NAMES if isinstance(make_model(name), RidgeBaseline | TunedBaseline)]


def simulated(seed, n_subjects):
    return make_cohort(n_subjects, 6, best_auc=0.97, max_visits=2, random_state=seed)


def quick(name, target):
    model = make_model(name, target)
    counts = ("cv", "union_folds", "n_bags")
    folds = [k for k, n in model.get_params().items() if k.endswith(counts) and (n or 0) > 2]
    return model.set_params(**dict.fromkeys(folds, 2))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_name_learns_and_is_saved(name, tmp_path):
    train, test = simulated(0, 30), simulated(1, (0, 100, 100, 0))
    model = clone(quick(name, train.target)).fit(train.X, train.y)
    risk = model.predict_risk(test.X)
    assert roc_auc_score(test.y == "pMCI", risk) > 0.8
    assert model.predict_risk(test.X[5:6]) == pytest.approx(risk[5], abs=1e-12)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert repr(loaded) == repr(model)
    np.testing.assert_allclose(loaded.predict_risk(test.X), risk, rtol=1e-12)


@pytest.mark.parametrize("name", OWN)
def test_a_constant_column_has_no_effect(name):
    cohort = simulated(0, 12)
    plain, padded = cohort.X, cohort.X.assign(constant=3.0)
    expected = quick(name, cohort.target).fit(plain, cohort.y).predict_risk(plain)
    risk = quick(name, cohort.target).fit(padded, cohort.y).predict_risk(padded.assign(constant=9))
    np.testing.assert_allclose(risk, expected, atol=1e-4)


@pytest.mark.parametrize("name", OWN)
def test_awkward_cohorts_give_probabilities(name):
    rng = np.random.default_rng(0)
    y = np.tile(["NC", "sMCI", "pMCI", "AD"], 2)
    wide, equal_rows = rng.normal(size=(8, 30)), np.repeat(rng.normal(size=(2, 3)), 4, axis=0)
    for X in (wide, equal_rows, np.ones((8, 2))):
        risk = quick(name, ("sMCI", "pMCI")).fit(X, y).predict_risk(X)
        assert ((risk >= 0) & (risk <= 1)).all()


@parametrize_with_checks(
    [
        baselines.PooledClassifier(),
        baselines.RestrictedClassifier(),
        baselines.SVMClassifier(cv=2),
        baselines.IWClassifier(C=1, cv=2),
        baselines.TCAClassifier(C=1, cv=2),
        baselines.SUBAClassifier(C=1, cv=2),
        baselines.FLDAClassifier(cv=2),
        baselines.TrAdaBoostClassifier(n_rounds=20, cv=2),
        baselines.MKLClassifier(method="easymkl", C=1, cv=2),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_names_build_different_models():
    assert len(
        {str(make_model(name).get_params()) + str(type(make_model(name))) for name in MODEL_NAMES}
    ) == len(MODEL_NAMES)
    assert len({describe_model(name).description for name in MODEL_NAMES}) == len(MODEL_NAMES)


def test_settings_reach_the_model():
    model = make_model("svm@gm+fdg", ("a", "b"), ["a", "b", "c"], random_state=7, C=3, prior=0.2)
    assert (model.target, model.stages, model.prior) == (("a", "b"), ["a", "b", "c"], 0.2)
    assert model.modalities == ["gm", "fdg"]
    assert (model.estimator.C, model.estimator.random_state) == (3, 7)


def test_sets_expand():
    assert expand_names("cheng-table7@gm") == ["mdtl@gm", "mdtl-strategy2@gm"]
    assert set(expand_names(MODEL_SETS)) == {
        name for names in MODEL_SETS.values() for name in names
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MDTL", "Did you mean 'mdtl'"),
        ("forest", "stage, mdtl"),
        ("svm@", "like svm@gm"),
        ("cheng-table2", "set of models"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(ValueError, match=message):
        make_model(name)
