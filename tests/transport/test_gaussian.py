import numpy as np
import pytest
from ot.gaussian import bures_wasserstein_mapping

from nimdtl.transport import _match_correlations, gaussian_map


@pytest.mark.parametrize("n_features", [1, 6, 40])
def test_the_matrix_is_pots_for_tall_and_wide_tables(n_features):
    rng = np.random.default_rng(0)
    source, destination = rng.normal(size=(9, n_features)), 3 * rng.normal(size=(14, n_features))
    covariances = [X.T @ X / len(X) + 4 * np.eye(n_features) for X in (source, destination)]
    expected = bures_wasserstein_mapping(*np.zeros((2, n_features)), *covariances)[0]
    np.testing.assert_allclose(_match_correlations(source, destination), expected, atol=1e-8)


def test_a_shift_and_a_scale_are_undone():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X -= X.mean(axis=0)
    scale, shift = np.array([0.6, 1, 1.5]), np.array([1.0, -2, 0])
    move = gaussian_map(np.ones(3), X, shift, X * scale)
    np.testing.assert_allclose(X + 1 + move(X + 1), X * scale + shift, atol=0.08)


def test_a_feature_that_is_constant_in_one_domain_is_not_blown_up():
    source, destination = np.random.default_rng(0).normal(size=(2, 200, 3))
    source[:, 0] = destination[:, 1] = 0
    assert np.abs(gaussian_map(np.zeros(3), source, np.zeros(3), destination).matrix).max() < 12
