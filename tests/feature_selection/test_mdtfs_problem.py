import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from nimdtl.feature_selection import MDTFSFolds, _mdtfs


def sample(n_rows, n_features, n_domains, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 2 * rng.normal(size=(n_rows, 1))
    signs = rng.choice(np.int8([-1, 0, 1]), (n_domains, n_rows))
    signs[:, :2] = [-1, 1]
    return X, signs


@given(
    n_rows=st.integers(4, 60),
    n_features=st.integers(1, 40),
    n_domains=st.integers(1, 5),
    similarity=st.sampled_from([0, 0.01, 10]),
    sparse=st.sampled_from([(0.1, 0), (0, 0.1), (0.02, 0.02), (0.002, 0.001), (0.5, 0.5)]),
    seed=st.integers(0, 999),
)
def test_optimality_conditions_hold(n_rows, n_features, n_domains, similarity, sparse, seed):
    X, signs = sample(n_rows, n_features, n_domains, seed)
    X = np.column_stack([X, X[:, 0], np.zeros(n_rows)])
    problem = MDTFSFolds(X, signs, fit_intercept=False).problem()
    _, similarity, l1, l21 = penalties = problem.scales() * [0, similarity, *sparse]
    W = problem.solve(penalties[None], 1e-10).coef[0]

    gradient = 2 / n_domains * (np.abs(signs) * (W @ X.T) - signs) @ X
    gradient[1:] += 2 * similarity * (W[1:] - W[0])
    gradient[0] += 2 * similarity * (W[0] - W[1:]).sum(axis=0)
    moved = W - gradient
    moved = np.sign(moved) * np.maximum(np.abs(moved) - l1, 0)
    moved *= np.maximum(1 - l21 / np.maximum(np.linalg.norm(moved, axis=0), 1e-300), 0)
    np.testing.assert_allclose(moved, W, atol=1e-4 * problem.scales()[2])
    assert not W[:, -1].any()


@pytest.mark.parametrize("shape", ["uncentred", "collinear", "unequal units", "huge", "tiny"])
@pytest.mark.parametrize("shares", [(0, 1e-3, 0), (0.1, 0, 3e-4), (100, 1e-3, 1e-3)])
def test_ill_conditioned_problems_close_their_gap(shape, shares):
    X, signs = sample(30, 40, 3)
    X = {
        "uncentred": X + 30,
        "collinear": X[:, :3] @ X[:3] + 0.01 * X,
        "unequal units": X * np.logspace(-3, 3, 40),
        "huge": X * 1e25,
        "tiny": X * 1e-25,
    }[shape]
    problem = MDTFSFolds(X, signs, fit_intercept=False).problem()
    path = problem.solve(problem.scales()[None] * [0, *shares])
    assert path.gap[0] <= 1e-8
    assert path.n_iter[0] < 10_000


def test_one_domain_is_the_lasso():
    X, signs = sample(90, 30, 1)
    rows = signs[0] != 0
    lasso = Lasso(alpha=4 / (2 * rows.sum()), tol=1e-12, max_iter=10**5)
    W = MDTFSFolds(X, signs).problem().solve(np.array([[0, 0, 4.0, 0]])).coef[0]
    np.testing.assert_allclose(W[0], lasso.fit(X[rows], signs[0, rows]).coef_, atol=1e-6)


def test_a_warm_path_equals_cold_solves():
    problem = MDTFSFolds(*sample(120, 25, 3), manifold=True).problem()
    shares = [[0, 0.1, 0.3, 0], [0, 0.1, 0.1, 0.1], [1, 1, 0, 0.05], [0, 1, 0, 0], [0, 0, 2, 0]]
    penalties = problem.scales() * shares
    cold = [problem.solve(row[None]).coef[0] for row in penalties]
    np.testing.assert_allclose(problem.solve(penalties).coef, cold, atol=1e-6)


@pytest.mark.parametrize("penalty", [2, 3])
def test_a_sparse_penalty_at_its_scale_just_selects_nothing(penalty):
    problem = MDTFSFolds(*sample(50, 8, 3)).problem()
    path = problem.solve(np.outer([1, 0.99], problem.scales() * np.eye(4)[penalty]))
    assert path.coef.any(axis=(1, 2)).tolist() == [False, True]


def test_an_unfinished_solve_warns(monkeypatch):
    monkeypatch.setattr(_mdtfs, "_MAX_EPOCHS", 1)
    problem = MDTFSFolds(*sample(60, 40, 3)).problem()
    for sparsity in (1e-3, 0):
        with pytest.warns(ConvergenceWarning, match="duality gap"):
            problem.solve(problem.scales()[None] * [0, 0.1, sparsity, sparsity])
