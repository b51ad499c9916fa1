import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

from nimdtl._solvers import support_vectors
from nimdtl._solvers.support_vectors import balanced_weights, fit_svm


def sample(n_rows, n_features, seed=0, effect=0.4):
    rng = np.random.default_rng(seed)
    signs = np.resize([1, -1, 1], n_rows)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    X[:, :3] += effect * signs[:, None]
    return X, signs


def primal(K, signs, costs, offset, beta, intercept):
    hinge = np.maximum(1 - signs * (offset + K @ beta + intercept), 0)
    return beta @ K @ beta / 2 + np.sum(costs * hinge)


def assert_optimal(K, signs, costs, offset, beta, intercept):
    """A feasible dual point whose value meets the primal's is optimal."""
    assert ((signs * beta >= 0) & (signs * beta <= costs)).all()
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum() + 1e-14 * np.sum(costs)
    dual = beta @ (signs - offset) - beta @ K @ beta / 2
    value = primal(K, signs, costs, offset, beta, intercept)
    assert value == pytest.approx(dual, rel=1e-7, abs=1e-8 * np.sum(costs))


@pytest.mark.parametrize("C", [1e-3, 0.1, 10])
@pytest.mark.parametrize("adaptive", [False, True])
def test_matches_a_qp_solver(C, adaptive):
    cp = pytest.importorskip("cvxpy")
    X, signs = sample(80, 12)
    offset = adaptive * np.random.default_rng(1).normal(size=80)
    u, b = cp.Variable(12), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(signs, offset + X @ u + b))
    best = cp.Problem(cp.Minimize(cp.sum_squares(u) / 2 + C * cp.sum(hinge))).solve(cp.CLARABEL)
    fit = fit_svm(X, signs, C, offset=offset)
    value = primal(X @ X.T, signs, C, offset, fit.dual_coef, fit.intercept)
    assert value == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(fit.dual_coef @ X, u.value, atol=1e-4)


@pytest.mark.parametrize("kernel", [rbf_kernel, polynomial_kernel])
@pytest.mark.parametrize("C", [1e-3, 3])
def test_matches_svc_on_a_kernel_matrix(kernel, C):
    X, signs = sample(90, 6)
    K = kernel(X)
    svc = SVC(kernel="precomputed", C=C, class_weight="balanced", tol=1e-9).fit(K, signs)
    fit = fit_svm(K, signs, C, precomputed=True, sample_weight=balanced_weights(signs))
    np.testing.assert_allclose(
        K @ fit.dual_coef + fit.intercept, svc.decision_function(K), atol=1e-4
    )


@given(
    n_rows=st.integers(2, 70),
    n_features=st.integers(0, 40),
    log_C=st.integers(-5, 3),
    shape=st.sampled_from(["plain", "duplicates", "integers", "low rank", "separable"]),
    seed=st.integers(0, 999),
)
def test_awkward_problems_are_solved_along_a_path(n_rows, n_features, log_C, shape, seed):
    rng = np.random.default_rng(seed)
    X, signs = sample(n_rows, n_features, seed, effect=9 if shape == "separable" else 0.4)
    if shape == "duplicates":
        X = X[rng.integers(n_rows // 3 + 1, size=n_rows)]
    elif shape == "integers":
        X = np.sign(X)
    elif shape == "low rank":
        X = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_features))
    costs = 10.0**log_C * np.array([1, 1, 5, 0.3])
    offsets = rng.normal(size=(4, n_rows)) * [[0], [1], [0.1], [0]]
    weights = rng.choice([0, 0.5, 1, 1, 1], n_rows) if seed % 2 else np.ones(n_rows)
    weights[:2] = 1
    fit = fit_svm(X, signs, costs, offset=offsets, sample_weight=weights)
    for C, offset, beta, b in zip(costs, offsets, fit.dual_coef, fit.intercept, strict=True):
        assert_optimal(X @ X.T, signs, C * weights, offset, beta, b)


def test_more_rows_on_the_margin_than_features():
    X = np.column_stack([np.repeat([-1.0, 1.0], 20), np.tile(np.arange(20.0), 2)])
    fit = fit_svm(X, np.repeat([-1, 1], 20), 100)
    np.testing.assert_allclose([*fit.dual_coef @ X, fit.intercept], [1, 0, 0], atol=1e-9)


@pytest.mark.parametrize(("C", "effect"), [(1, 0.4), (1e12, 3)])
def test_any_start_reaches_the_same_solution(C, effect):
    X, signs = sample(200, 30, effect=effect)
    cold = fit_svm(X, signs, C)
    similar = fit_svm(X[:, :-1], signs, C).dual_coef
    infeasible = np.random.default_rng(0).normal(1, 2, 200)
    for start in (similar, infeasible):
        warm = fit_svm(X, signs, C, start=start)
        assert_optimal(X @ X.T, signs, min(C, 1e3), 0, warm.dual_coef, warm.intercept)
        np.testing.assert_allclose(warm.dual_coef @ X, cold.dual_coef @ X, atol=1e-8)
    assert fit_svm(X, signs, C, start=cold.dual_coef).n_iter <= 1


@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize("copies", [1, 2])
def test_hundreds_of_free_rows_take_few_exact_steps(precomputed, copies):
    X, signs = sample(500, 330)
    X, signs = np.repeat(X, copies, axis=0), np.repeat(signs, copies)
    fit = fit_svm(X @ X.T if precomputed else X, signs, 0.1, precomputed=precomputed)
    assert_optimal(X @ X.T, signs, 0.1, 0, fit.dual_coef, fit.intercept)
    assert np.count_nonzero(fit.dual_coef) > 200
    assert fit.n_iter < 50


@pytest.mark.parametrize(("ridge", "linear"), [(1, False), (1e-4, True)])
def test_a_large_kernel_with_most_rows_free(ridge, linear):
    X, signs = sample(700, 500)
    K = (X @ X.T / 700 if linear else rbf_kernel(X)) + ridge * np.eye(700)
    fit = fit_svm(K, signs, 1e6, precomputed=True)
    margins = signs * (K @ fit.dual_coef + fit.intercept)
    np.testing.assert_allclose(margins[fit.dual_coef != 0], 1, atol=1e-9)
    assert margins.min() > 1 - 1e-9
    assert (signs * fit.dual_coef >= 0).all()
    assert fit.dual_coef.sum() == pytest.approx(0, abs=1e-9)


def test_with_every_row_on_a_bound_the_intercept_is_midway():
    X, signs = sample(900, 8)
    weights = balanced_weights(signs) * 1.1
    fit = fit_svm(X, signs, 1e-5, sample_weight=weights)
    scores = X @ (1e-5 * weights * signs @ X)
    midway = -(scores[signs > 0].max() + scores[signs < 0].min()) / 2
    assert fit.intercept == pytest.approx(midway, abs=1e-9)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scales_beyond_single_precision(scale):
    X, signs = sample(100, 10)
    scaled, plain = fit_svm(X * scale, signs, scale**-2), fit_svm(X, signs)
    np.testing.assert_allclose(scaled.dual_coef * scale**2, plain.dual_coef, atol=1e-8)


def test_read_only_float32_and_fortran_input():
    X, signs = sample(40, 5)
    awkward = np.asfortranarray(X, np.float32)
    awkward.flags.writeable = False
    np.testing.assert_allclose(
        fit_svm(awkward, signs).dual_coef, fit_svm(X, signs).dual_coef, atol=1e-4
    )


def test_an_unfinished_solve_warns(monkeypatch):
    monkeypatch.setattr(support_vectors, "_STEPS_PER_ROW", 1)
    with pytest.warns(ConvergenceWarning, match="optimum"):
        fit_svm(*sample(200, 30), C=100)


def test_bad_input_is_refused():
    X, signs = sample(10, 3)
    for C in (0, -1, np.inf, np.nan):
        with pytest.raises(ValueError, match="`C`"):
            fit_svm(X, signs, C)
    with pytest.raises(ValueError, match="for 9 labels"):
        fit_svm(X, signs[1:])
    with pytest.raises(ValueError, match="for 10 labels"):
        fit_svm(X, signs, precomputed=True)
    with pytest.raises(ValueError, match="finite"):
        fit_svm(X * np.nan, signs)
