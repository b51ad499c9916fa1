import pickle

import numpy as np
import ot
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl import load_model, save_model
from nimdtl._features import positive_score
from nimdtl.baselines import make_model
from nimdtl.classifiers import OTTransferClassifier, VoteScorer
from nimdtl.classifiers._ot_parts import Coupling, domain_measures
from nimdtl.datasets import make_cohort
from nimdtl.domains import Domains
from nimdtl.feature_selection import AnovaSelector, MDTFSSelector, RMLTFLSelector

TARGET = ("sMCI", "pMCI")
FIXED = {"strength": 1, "auxiliary_weight": 1, "class_cost": 0.2}
VARIANTS = [
    {"mapping": "gaussian", "class_cost": None},
    {"direction": "to_target", "class_cost": None},
    {"reg": 0},
    {"reg": 1},
    {"penalty": "lpl1"},
    {"penalty": "l1l2", "eta": 1},
    {"class_cost": 2},
    {"strength": 0.3},
    {"auxiliary_weight": 0.1},
    {"mapping": "entropic"},
    {"mapping": "nearest"},
    {"direction": "to_target"},
    {"direction": "to_target", "mapping": "nearest", "penalty": "lpl1"},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 2},
    {"kernel": "rbf"},
    {"C": 10},
    {"selector": "anova"},
    {"selector": "rmltfl"},
    {"estimator": SVC()},
    {"estimator": KNeighborsClassifier(15)},
    {"estimator": RandomForestClassifier(10)},
    {"n_bags": 5},
    {"n_bags": 3},
    {"n_bags": 5, "voting": "hard"},
    {"auxiliary": [("NC", "AD"), ("NC", list(TARGET))]},
]


def arrays(*sizes, **options):
    cohort = make_cohort(*sizes, **options)
    return (cohort.X / cohort.healthy).to_numpy() - 1, cohort.y.to_numpy(str)


@pytest.fixture(scope="module")
def cohort():
    return arrays((50, 45, 30, 40), 12, best_auc=0.9)


@pytest.fixture(scope="module")
def fresh():
    X, y = arrays((2, 150, 150, 2), 12, best_auc=0.9, random_state=1)
    return X[np.isin(y, TARGET)], y[np.isin(y, TARGET)] == "pMCI"


@pytest.fixture(scope="module")
def variants(cohort):
    return [OTTransferClassifier(TARGET, **FIXED | options).fit(*cohort) for options in VARIANTS]


def assert_same_ranking(scores, expected):
    assert np.corrcoef(scores, expected)[0, 1] > 1 - 1e-7


@parametrize_with_checks([OTTransferClassifier(cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("mapping", "direction"),
    [("linear", "to_auxiliary"), ("nearest", "to_auxiliary"), ("nearest", "to_target")],
)
def test_it_is_the_method_built_from_pot_and_scikit_learn(cohort, fresh, mapping, direction):
    X, y = cohort
    Z, new = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, fresh[0]))
    inside, ill = np.isin(y, TARGET), np.isin(y, ["pMCI", "AD"])
    target, auxiliary = Z[inside], Z[~inside]
    cost = ot.dist(target, auxiliary)
    cost = cost / np.sort(cost, None)[cost.size // 2] + 0.2 * (ill[inside, None] != ill[~inside])
    b = np.where(ill[~inside], 30 / 75 / 40, 45 / 75 / 50)
    plan = ot.sinkhorn(ot.unif(75), b, cost, 0.1)
    moves = 75 * plan @ auxiliary - target
    if direction == "to_target":
        auxiliary = auxiliary + 0.8 * (plan.T @ target / b[:, None] - auxiliary)
    elif mapping == "linear":
        ridge = Ridge(alpha=1.5 * 12).fit(target, moves)
        target, new = (rows + 0.8 * ridge.predict(rows) for rows in (target, new))
    else:
        target, new = target + 0.8 * moves, new + 0.8 * moves[ot.dist(new, target).argmin(axis=1)]
    weights = [compute_sample_weight("balanced", ill[rows]) for rows in (inside, ~inside)]
    peer = LogisticRegression(C=0.5, tol=1e-10, max_iter=1000).fit(
        np.vstack([target, auxiliary]),
        np.append(ill[inside], ill[~inside]),
        np.append(weights[0], 0.3 * weights[1]),
    )
    settings = {"strength": 0.8, "auxiliary_weight": 0.3, "class_cost": 0.2}
    for classifier in ({"C": 0.5}, {"estimator": peer}):
        model = OTTransferClassifier(
            TARGET, mapping=mapping, direction=direction, **settings, **classifier
        ).fit(X, y)
        assert_same_ranking(-model.decision_function(fresh[0]), peer.decision_function(new))


def test_without_transfer_it_is_logistic_regression_on_the_target(cohort):
    X, y = cohort
    inside = np.isin(y, TARGET)
    peer = LogisticRegression(C=0.5, class_weight="balanced", tol=1e-10, max_iter=1000)
    peer.fit((X[inside] - X.mean(axis=0)) / X.std(axis=0), y[inside])
    for options in ({"auxiliary": []}, {"strength": 0, "auxiliary_weight": 0}):
        model = OTTransferClassifier(TARGET, C=0.5, **options).fit(X, y)
        assert_same_ranking(model.coef_[0] * X.std(axis=0), peer.coef_[0])
        assert model.strength_ == model.auxiliary_weight_ == 0


def test_each_option_gives_another_model(cohort, fresh, variants):
    models = [*variants, OTTransferClassifier(TARGET, **FIXED).fit(*cohort)]
    likeness = np.corrcoef([model.decision_function(fresh[0]) for model in models])
    assert np.triu(likeness, 1).max() < 1 - 1e-6


@pytest.mark.parametrize("number", range(len(VARIANTS)), ids=map(str, VARIANTS))
def test_each_variant_predicts_by_the_rules(fresh, variants, number, tmp_path):
    model, (X, ill) = variants[number], fresh
    assert roc_auc_score(ill, model.predict_risk(X)) > 0.65
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    np.testing.assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    np.testing.assert_allclose(expit(scores), probabilities[:, 1], atol=1e-12)
    np.testing.assert_allclose(model.decision_function(X[7:8]), scores[7:8], atol=1e-10)
    assert np.isfinite(positive_score(model, X[:9] * 1e200)).all()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), scores)
    if model.estimator is None:
        save_model(model, tmp_path / "model")
        np.testing.assert_allclose(
            load_model(tmp_path / "model").decision_function(X), scores, atol=1e-10
        )


@pytest.mark.parametrize("options", [{}, {"n_bags": 5}, {"selector": "anova"}])
def test_a_linear_model_does_not_grow_with_the_cohort(options):
    models = [OTTransferClassifier(TARGET, **options).fit(*arrays(n, 12)) for n in (30, 120)]
    small, large = (len(pickle.dumps(model.scorer_)) for model in models)
    assert small == large


def test_the_default_is_linear(cohort):
    X, y = cohort
    model = OTTransferClassifier(TARGET).fit(X, y)
    np.testing.assert_allclose(
        X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-10
    )
    assert model.candidates_["share"].sum() == pytest.approx(1)


def test_the_auxiliary_task_counts_only_where_it_helps():
    X, y = arrays(100, 30, best_auc=0.9)
    assert OTTransferClassifier(TARGET).fit(X, y).auxiliary_weight_ > 0.6
    swapped = np.select([y == "NC", y == "AD"], ["AD", "NC"], y)
    assert OTTransferClassifier(TARGET).fit(X, swapped).auxiliary_weight_ < -0.6


@pytest.mark.parametrize("scenario", ["useless", "reversed"])
def test_a_bad_auxiliary_task_costs_little(scenario):
    losses = []
    for seed in range(6):
        X, y = arrays((150, 230, 230, 150), scenario=scenario, random_state=seed)
        test = np.zeros(len(y), bool)
        for label in TARGET:
            test[np.flatnonzero(y == label)[30:]] = True
        models = [
            make_model(name, TARGET).fit(X[~test], y[~test]) for name in ("target-only", "ot")
        ]
        alone, ours = (roc_auc_score(y[test] == "pMCI", m.predict_risk(X[test])) for m in models)
        losses.append(alone - ours)
    assert np.mean(losses) < 0.03


def test_the_default_move_undoes_another_scanners_units():
    # The second feature cancels the first one's noise, but only in the right units.
    rng = np.random.default_rng(0)
    stage = np.repeat([0, 1, 2, 3, 1, 2], [300, 30, 30, 300, 300, 300])
    X = rng.normal(size=(stage.size, 1)) + 0.2 * rng.normal(size=(stage.size, 2))
    X[:, 0] += 0.6 * np.isin(stage, [2, 3])
    X[np.isin(stage, [0, 3])] = X[np.isin(stage, [0, 3])] * [3, 1] + [2, -1]
    models = [OTTransferClassifier((1, 2), auxiliary_weight=1, C=1, strength=s) for s in (None, 0)]
    moved, unmoved = (
        roc_auc_score(stage[660:], model.fit(X[:660], stage[:660]).predict_risk(X[660:]))
        for model in models
    )
    assert moved > unmoved + 0.1


@pytest.mark.parametrize(
    ("reg", "penalty"), [(0, None), (0.01, None), (5, None), (0.1, "lpl1"), (0.1, "l1l2")]
)
def test_no_one_is_transported_onto_themselves(reg, penalty):
    cohort = make_cohort(20, 12, max_visits=3, converters=0.3)
    X = ((cohort.X - cohort.X.mean()) / cohort.X.std()).to_numpy()
    target, auxiliary = domain_measures(
        X, Domains.build(cohort.y, ("NC", "pMCI"), groups=cohort.groups)
    )
    plan = Coupling(target, auxiliary, reg, penalty, 1.0).plan(1.0)
    same = target.person[:, None] == auxiliary.person
    assert same.sum() > 20
    assert not plan[same].any()
    np.testing.assert_allclose(plan.sum(axis=1), target.mass, atol=1e-6)
    np.testing.assert_allclose(plan.sum(axis=0), auxiliary.mass, atol=1e-6)


@pytest.mark.parametrize("selector", [AnovaSelector, RMLTFLSelector, MDTFSSelector])
def test_it_uses_what_its_selector_keeps(cohort, selector):
    expected = selector(TARGET).fit(*cohort).support_
    model = OTTransferClassifier(TARGET, selector=selector(), cv=2).fit(*cohort)
    np.testing.assert_array_equal(model.support_, expected)
    np.testing.assert_array_equal(model.coef_[0] != 0, expected)


def test_its_selector_sees_the_modalities():
    cohort = make_cohort(30, 8, modalities=("gm", "fdg"))
    selector = AnovaSelector(max_features=1, per_modality=True)
    model = OTTransferClassifier(TARGET, selector=selector).fit(cohort.X, cohort.y)
    assert model.support_.reshape(2, 8).sum(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize("mapping", ["gaussian", "linear", "entropic", "nearest"])
def test_an_empty_selection_gives_even_odds(cohort, mapping):
    selector = RMLTFLSelector(alpha_features=1e9, alpha_tasks=1e9, alpha_similarity=0)
    model = OTTransferClassifier(TARGET, selector=selector, mapping=mapping).fit(*cohort)
    np.testing.assert_allclose(model.predict_risk(cohort[0]), 0.5)


@pytest.mark.parametrize(
    "options", [{}, {"mapping": "entropic", "n_bags": 5, "selector": "rmltfl"}]
)
def test_two_people_a_stage_are_enough(options):
    X = np.random.default_rng(0).normal(size=(6, 9))
    model = OTTransferClassifier((0, 1), **options).fit(X, [0, 0, 1, 1, 2, 2])
    assert np.isfinite(model.decision_function(X)).all()


def test_a_majority_and_a_mean_can_disagree():
    bags = tuple(lambda X, k=k: X[:, k] for k in range(3))
    log_odds = np.array([[0.1, 0.2, -5], [-900, -800, -700]])
    mean = expit(log_odds[0]).mean()
    soft, hard = (VoteScorer(bags, (1.0, 0.0), hard)(log_odds) for hard in (False, True))
    assert expit(soft[0]) == pytest.approx(mean)
    assert expit(hard[0]) == pytest.approx((2 + mean) / 4)
    assert soft[0] < 0 < hard[0]
    assert np.isfinite([soft, hard]).all()


def test_an_unseeded_estimator_gives_one_answer(cohort):
    forest = RandomForestClassifier(3)
    model = OTTransferClassifier(TARGET, estimator=forest, cv=2, **FIXED)
    first, second = (model.fit(*cohort).predict_risk(cohort[0]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert forest.random_state is None


@pytest.mark.parametrize(
    "options",
    [
        {"mapping": "barycentric"},
        {"direction": "both"},
        {"kernel": "sigmoid"},
        {"voting": "mean"},
        {"strength": 2},
        {"C": 0},
        {"n_bags": 0},
        {"penalty": "l2"},
        {"selector": "lasso"},
        {"estimator": "svm"},
        {"reg": 0, "mapping": "entropic"},
        {"penalty": "l1l2", "mapping": "gaussian"},
        {"C": 1, "estimator": SVC()},
        {"auxiliary_weight": 0.5, "estimator": KNeighborsClassifier()},
    ],
)
def test_bad_settings_are_refused(cohort, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        OTTransferClassifier(TARGET, **options).fit(*cohort)
