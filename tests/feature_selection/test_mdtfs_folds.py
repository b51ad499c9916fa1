import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl.feature_selection import MDTFSFolds


@given(
    n_rows=st.integers(1, 40),
    kept=st.sampled_from([0.3, 0.8, 1]),
    centre=st.booleans(),
    seed=st.integers(0, 999),
)
def test_a_folds_problem_is_that_of_its_rows(n_rows, kept, centre, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, size=(n_rows, 4))
    signs = rng.choice(np.int8([-1, 0, 1]), (3, n_rows))
    signs[2] = np.where(signs[1] < 0, -1, signs[2] > 0)
    rows = np.flatnonzero(rng.random(n_rows) < kept)
    problem = MDTFSFolds(X, signs, centre, manifold=True).problem(rows)

    constant = 0
    for d, sign in enumerate(signs[:, rows]):
        Z, y = X[rows][sign != 0], sign[sign != 0].astype(float)
        joined = np.equal.outer(y, y).astype(float)
        laplacian = np.diag(joined.sum(axis=1)) - joined
        np.testing.assert_allclose(problem.manifold[d], Z.T @ laplacian @ Z, atol=1e-9)
        if centre and y.size:
            Z, y = Z - Z.mean(axis=0), y - y.mean()
        np.testing.assert_allclose(problem.gram[d], Z.T @ Z / 3, atol=1e-10)
        np.testing.assert_allclose(problem.moment[d], y @ Z / 3, atol=1e-10)
        constant += y @ y / 3
    assert problem.constant == pytest.approx(constant)


def test_a_held_out_outlier_leaves_no_trace():
    X = np.column_stack([np.random.default_rng(0).normal(size=20), np.zeros(20)])
    signs, rows = np.resize(np.int8([-1, 1]), (1, 20)), np.arange(1, 20)
    clean = MDTFSFolds(X.copy(), signs).problem(rows)
    X[0] = 1e9, 0.1
    problem = MDTFSFolds(X, signs).problem(rows)
    np.testing.assert_allclose(problem.gram, clean.gram, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(problem.moment, clean.moment, rtol=1e-12, atol=1e-12)
    assert not problem.gram[:, 1].any()
    assert not problem.moment[:, 1].any()
