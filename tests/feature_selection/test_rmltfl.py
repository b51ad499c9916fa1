import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, MultiTaskLasso
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl.datasets import make_cohort
from nimdtl.domains import Domains
from nimdtl.feature_selection import RMLTFLSelector, _rmltfl
from nimdtl.feature_selection._rmltfl import RMLTFLProblem, multi_bit_labels

TARGET = ("sMCI", "pMCI")
ALPHAS = {"alpha_features": 40, "alpha_tasks": 90, "alpha_similarity": 0.2}
TASKS = [("NC", "AD"), ("A", "B")]


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort(80, 20, modalities=("gm", "fdg"), best_auc=0.85)
    return cohort.X, cohort.y


def with_extra_task(seed, learnable):
    """Four stages that differ in features 0 to 4, and two groups that are unrelated to them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 30)) + 0.7 * rng.normal(size=(600, 1))
    y = np.repeat(["NC", "sMCI", "pMCI", "AD", "A", "B"], 100)
    X[:400, :5] += 0.6 * np.repeat([-1.5, -0.5, 0.5, 1.5], 100)[:, None]
    if learnable:
        X[400:, 6:] += 0.25 * np.outer(np.repeat([-1, 1], 100), np.resize([-1, 1], 24))
    return X, y


def labelled(n_rows, n_features, n_tasks, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    return X, np.sign(X[:, 0] + rng.normal(size=(1 + n_tasks, n_rows)))


@parametrize_with_checks([RMLTFLSelector()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(60, 12, 3), (15, 25, 2), (40, 8, 0)])
@pytest.mark.parametrize("penalties", [(10, 18, 0), (10, 18, 2), (6, 500, 0.5), (500, 10, 0.5)])
def test_it_matches_cvxpy(shape, penalties):
    cp = pytest.importorskip("cvxpy")
    X, labels = labelled(*shape, seed=0)
    P, Q = (cp.Variable((shape[1], len(labels))) for _ in range(2))
    fitted, Y = X @ (P + Q), labels.T
    goal = cp.sum_squares(Y - fitted)
    goal += penalties[0] * cp.sum(cp.norm(P, 2, axis=1)) + penalties[1] * cp.sum(
        cp.norm(Q, 2, axis=0)
    )
    for k in range(1, len(labels)):
        goal += penalties[2] * cp.sum_squares(fitted[:, 0] - fitted[:, k] - (Y[:, 0] - Y[:, k]))
    best = cp.Problem(cp.Minimize(goal)).solve("CLARABEL")
    solution = RMLTFLProblem(X, labels, False).solve(penalties, np.ones(shape[2], bool), 1e-8)
    P.value, Q.value = solution.P.T, solution.Q.T
    assert goal.value == pytest.approx(best, rel=1e-6)


@given(
    shape=st.tuples(st.integers(3, 50), st.integers(1, 30), st.integers(0, 4)),
    penalties=st.tuples(st.floats(1, 50), st.floats(1, 100), st.floats(0, 3)),
    seed=st.integers(0, 999),
)
def test_the_solution_is_stationary(shape, penalties, seed):
    X, labels = labelled(*shape, seed)
    solution = RMLTFLProblem(X, labels, False).solve(penalties, np.ones(shape[2], bool), 1e-11)
    P, Q = solution.P, solution.Q
    residuals = labels - (P + Q) @ X.T
    differences = penalties[2] * (residuals[1:] - residuals[0])
    descent = 2 * (residuals + np.vstack([-differences.sum(axis=0), differences])) @ X
    for part, alpha, axis in ((P, penalties[0], 0), (Q, penalties[1], 1)):
        assert np.linalg.norm(descent, axis=axis).max() <= alpha * (1 + 1e-4)
        norms = np.linalg.norm(part, axis=axis, keepdims=True)
        np.testing.assert_allclose(descent * norms, alpha * part, atol=1e-3)


def test_the_extra_labels_are_logistic_predictions(cohort):
    X, y = (cohort[0] - cohort[0].mean()) / cohort[0].std(ddof=0), cohort[1]
    labels = multi_bit_labels(X.to_numpy(), Domains.build(y, TARGET))
    late = y != "NC"
    C = 4 / X[late].var(ddof=0).sum()
    peer = LogisticRegression(C=C, class_weight="balanced", tol=1e-9).fit(X[late], y[late] == "AD")
    np.testing.assert_array_equal(labels[0] > 0, y[y.isin(TARGET)] == "pMCI")
    np.testing.assert_array_equal(labels[2] > 0, peer.predict(X[y.isin(TARGET)]))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_q_it_is_the_multi_task_lasso(cohort, fit_intercept):
    X, y = cohort[0].to_numpy(), cohort[1]
    X = (X - X.mean(axis=0)) / X.std(axis=0) * np.linspace(0.5, 2, 40) + 0.3
    options = {"standardize": False, "fit_intercept": fit_intercept, "drop_tasks": None}
    rows, labels = X[y.isin(TARGET)], multi_bit_labels(X, Domains.build(y, TARGET))
    peer = {"alpha": 40 / 2 / len(rows), "fit_intercept": fit_intercept, "tol": 1e-10}
    for auxiliary, expected in (
        (None, MultiTaskLasso(**peer).fit(rows, labels.T).coef_),
        ([], Lasso(**peer).fit(rows, labels[0]).coef_[None]),
    ):
        selector = RMLTFLSelector(TARGET, None, auxiliary, 40, np.inf, 0, **options).fit(X, y)
        np.testing.assert_allclose(selector.coef_, expected, atol=1e-5)
        np.testing.assert_array_equal(selector.support_, expected.any(axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_task_goes_and_an_informative_one_stays(seed):
    selector = RMLTFLSelector(TARGET, auxiliary=TASKS).fit(*with_extra_task(seed, False))
    assert [str(task) for task in selector.kept_tasks_] == ["NC vs AD"]
    assert selector.tasks_["kept"].tolist() == [True, False]
    assert selector.support_[:5].sum() >= 4


@pytest.mark.parametrize(
    ("rule", "alpha_tasks", "kept"),
    [("outlying", 170, [True, False]), ("zero", 170, [False, True]), (None, 170, [True, True])],
)
def test_each_rule_on_an_unrelated_task_that_q_takes_up(rule, alpha_tasks, kept):
    X, y = with_extra_task(0, True)
    selector = RMLTFLSelector(TARGET, None, TASKS, 50, alpha_tasks, 0, drop_tasks=rule).fit(X, y)
    assert selector.tasks_["auc"].min() > 0.8
    assert selector.tasks_["kept"].tolist() == kept
    remaining = [task for task, stays in zip(TASKS, kept, strict=True) if stays]
    refit = RMLTFLSelector(TARGET, None, remaining, 50, alpha_tasks, 0, drop_tasks=None).fit(X, y)
    np.testing.assert_allclose(selector.coef_[[True, *kept]], refit.coef_, atol=1e-6)


def test_each_penalty_does_its_work(cohort):
    def fit(**change):
        return RMLTFLSelector(TARGET, **ALPHAS | change, drop_tasks=None).fit(*cohort)

    def disagreement(selector):
        X = selector.standardizer_.transform(cohort[0].to_numpy())
        domains = Domains.build(cohort[1], TARGET)
        residuals = multi_bit_labels(X, domains) - selector.coef_ @ X[domains.target != 0].T
        return (residuals[1:] - residuals[0]).var(axis=1).sum()

    usual = fit()
    assert fit(alpha_features=80).support_.sum() < usual.support_.sum()
    assert usual.task_coef_.any()
    assert not fit(alpha_tasks=1000).task_coef_.any()
    assert disagreement(fit(alpha_similarity=5)) < disagreement(usual)


def test_tuned_penalties_reproduce_the_fit_and_given_ones_are_kept(cohort):
    tuned = RMLTFLSelector(TARGET, alpha_similarity=0.3).fit(*cohort)
    assert tuned.alpha_similarity_ == 0.3
    fixed = RMLTFLSelector(TARGET, **{name: getattr(tuned, f"{name}_") for name in ALPHAS})
    np.testing.assert_allclose(fixed.fit(*cohort).coef_, tuned.coef_, atol=1e-6)


def test_the_papers_grid_has_a_thousand_distinct_triples():
    X, y = with_extra_task(0, False)
    X, y = X[:400:2, :10], y[:400:2]
    selector = RMLTFLSelector(TARGET, grid="paper", cv=2).fit(X, y)
    problem = RMLTFLProblem(
        X[np.isin(y, TARGET)], multi_bit_labels(X, Domains.build(y, TARGET)), True
    )
    assert len(np.unique(selector._penalty_grid(problem, np.ones(3, bool)), axis=0)) == 1000
    assert selector.support_[:5].sum() >= 3


def test_each_modality_can_be_fitted_by_itself(cohort):
    X, y = cohort
    X = X.sample(frac=1, axis=1, random_state=0)
    apart = RMLTFLSelector(TARGET, per_modality=True).fit(X, y)
    for modality in ("gm", "fdg"):
        columns = X.columns.str.startswith(modality)
        alone = RMLTFLSelector(TARGET).fit(X.loc[:, columns], y)
        np.testing.assert_allclose(apart.coef_[:, columns], alone.coef_, atol=1e-6)
        np.testing.assert_array_equal(apart.support_[columns], alone.support_)
        assert apart.alpha_features_[modality] == pytest.approx(alone.alpha_features_)


def test_a_union_of_folds_keeps_more(cohort):
    single = RMLTFLSelector(TARGET, **ALPHAS).fit(*cohort).support_
    union = RMLTFLSelector(TARGET, **ALPHAS, union_folds=5).fit(*cohort).support_
    assert union[single].all()
    assert single.sum() < union.sum() < union.size


def test_constant_columns_are_never_kept(cohort):
    X, y = cohort
    assert not RMLTFLSelector(TARGET).fit(X.assign(flat=1.0), y).support_[-1]
    assert not RMLTFLSelector(TARGET).fit(pd.DataFrame({"flat": np.ones(len(y))}), y).support_[0]


def test_an_unfinished_solve_warns(cohort, monkeypatch):
    monkeypatch.setattr(_rmltfl, "_MAX_ITER", 3)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        RMLTFLSelector(TARGET, **ALPHAS).fit(*cohort)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha_features": 0},
        {"alpha_tasks": np.nan},
        {"alpha_similarity": -1},
        {"drop_tasks": "all"},
        {"grid": "fine"},
        {"tol": 0},
    ],
)
def test_bad_settings_are_refused(cohort, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RMLTFLSelector(TARGET, **options).fit(*cohort)


@pytest.mark.parametrize("noise", [1e-6, 1e-4, 1e-2])
def test_nearly_collinear_columns_are_solved_in_any_order_of_penalties(noise):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        signs = np.resize([-1.0, 1.0], 40)
        labels = signs * np.where(rng.random((1 + seed % 5, 40)) < 0.02, -1, 1)
        X = signs[:, None] + noise * rng.normal(size=(40, 2 + 2 * seed))
        problem, tasks = RMLTFLProblem(X, labels, True), np.ones(len(labels) - 1, bool)
        for penalties in rng.permutation(RMLTFLSelector()._penalty_grid(problem, tasks)):
            assert problem.solve(penalties, tasks, 1e-6).gap <= 1e-6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("alike", [("sMCI", "pMCI"), ("NC", "AD")])
def test_a_task_whose_rows_are_all_alike_teaches_nothing(alike, seed):
    cohort = make_cohort(15, 6, best_auc=0.99, random_state=seed)
    X = cohort.X.to_numpy(copy=True)
    X[cohort.y.isin(alike)] = X[0]
    selector = RMLTFLSelector(cohort.target, auxiliary=[("NC", "AD")], drop_tasks=None)
    selector.fit(X, cohort.y)
    if alike == cohort.target:
        assert not selector.coef_.any()
    else:
        assert selector.tasks_["auc"].tolist() == [0.5]


@pytest.mark.parametrize("rule", ["zero", "outlying", None])
def test_nearly_collinear_features_that_separate_the_classes_are_selected(rule):
    y = np.repeat(["NC", "sMCI", "pMCI", "AD"], 20)
    X = 0.01 * np.random.default_rng(0).normal(size=(80, 20)) + np.isin(y, ["pMCI", "AD"])[:, None]
    selector = RMLTFLSelector(TARGET, drop_tasks=rule, union_folds=2, cv=2).fit(X, y)
    assert selector.support_.any()
    assert selector.dual_gap_ <= selector.tol
