import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl.classifiers import MDTCClassifier
from nimdtl.datasets import make_cohort

TARGET = ("sMCI", "pMCI")


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort((30, 35, 20, 25), 10)
    X = cohort.X.to_numpy()
    return (X - X.mean(axis=0)) / X.std(axis=0), cohort.y.to_numpy()


def assert_same_up_to_calibration(risk_log_odds, scores):
    np.testing.assert_allclose(
        (risk_log_odds - risk_log_odds.mean()) / risk_log_odds.std(),
        (scores - scores.mean()) / scores.std(),
        atol=1e-3,
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_matches_equations_5_and_6_from_svc_and_a_qp_solver(cohort, kernel, class_weight):
    cp = pytest.importorskip("cvxpy")
    X, y = cohort
    C, weights = 0.5, [0.7, 0.3]

    def task(negative, positive):
        rows = np.isin(y, negative + positive)
        settings = {"gamma": 1 / X[rows].var(axis=0).sum(), "degree": 2, "coef0": 1}
        K = pairwise_kernels(X, X[rows], kernel, filter_params=True, **settings)
        return rows, np.where(np.isin(y[rows], positive), 1, -1), K

    borrowed = np.zeros(len(X))
    for weight, positive in zip(weights, (["AD"], ["sMCI", "pMCI"]), strict=True):
        rows, signs, K = task(["NC"], positive)
        svc = SVC(C=C, kernel="precomputed", class_weight=class_weight, tol=1e-9)
        borrowed += weight * svc.fit(K[rows], signs).decision_function(K)
    rows, signs, K = task(["sMCI"], ["pMCI"])
    costs = C * np.where(signs > 0, 55 / 40, 55 / 70) if class_weight else C
    beta, b = cp.Variable(55), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(signs, borrowed[rows] + K[rows] @ beta + b))
    size = cp.quad_form(beta, cp.psd_wrap(K[rows] + 1e-9 * np.eye(55)))
    cp.Problem(cp.Minimize(size / 2 + cp.sum(cp.multiply(costs, hinge)))).solve(cp.CLARABEL)

    model = MDTCClassifier(
        TARGET, C=C, auxiliary_weights=weights, kernel=kernel, degree=2, balanced=bool(class_weight)
    )
    assert_same_up_to_calibration(-model.fit(X, y).decision_function(X), borrowed + K @ beta.value)


def test_no_auxiliary_task_or_no_weight_is_a_plain_svm(cohort):
    X, y = cohort
    rows = np.isin(y, TARGET)
    svc = SVC(kernel="linear", class_weight="balanced", tol=1e-9).fit(X[rows], y[rows])
    for settings in ({"auxiliary": []}, {"auxiliary_weights": [0, 0]}):
        model = MDTCClassifier(TARGET, C=1, **settings).fit(X, y)
        assert_same_up_to_calibration(model.decision_function(X), svc.decision_function(X))


def test_the_default_is_the_average_of_its_candidates(cohort):
    X, y = cohort
    model = MDTCClassifier(TARGET).fit(X, y)
    assert len(model.candidates_) > 1
    average = 0
    for _, candidate in model.candidates_.iterrows():
        weights = candidate[[str(task) for task in model.auxiliary_]].to_numpy()
        single = MDTCClassifier(TARGET, C=candidate["C"], auxiliary_weights=weights).fit(X, y)
        scores = single.decision_function(X)
        average += candidate["share"] * scores / scores[np.isin(y, TARGET)].std()
    assert_same_up_to_calibration(model.decision_function(X), average)


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_only_a_non_linear_kernel_learns_a_ring(kernel):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.linalg.norm(X, axis=1) > 1.2
    scores = {
        name: MDTCClassifier(kernel=name).fit(X[:150], y[:150]).predict_risk(X[150:])
        for name in ("linear", kernel)
    }
    assert roc_auc_score(y[150:], scores["linear"]) < 0.7
    assert roc_auc_score(y[150:], scores[kernel]) > 0.95


def test_misleading_auxiliary_tasks_lose_their_weight():
    weights = {}
    for scenario in ("shared", "reversed"):
        cohort = make_cohort(150, scenario=scenario)
        weights[scenario] = MDTCClassifier(TARGET).fit(cohort.X, cohort.y).auxiliary_weights_.sum()
    assert weights["reversed"] < 0.2 < 1 < weights["shared"]


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"kernel": "sigmoid"},
        {"degree": 0.5},
        {"auxiliary_weights": [1]},
        {"auxiliary_weights": [2, -1]},
        {"grid": "fine"},
    ],
)
def test_bad_settings_are_named(cohort, bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}`"):
        MDTCClassifier(TARGET, **bad).fit(*cohort)


@parametrize_with_checks([MDTCClassifier(kernel="rbf", C=1, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)
