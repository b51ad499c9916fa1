import numpy as np
import pytest
from ot.gaussian import bures_wasserstein_mapping

from nimdtl.transport import GaussianMap, monge_product


@pytest.mark.parametrize("n_features", [1, 6, 23, 24, 40])
@pytest.mark.parametrize("n_copies", [0, 5])
def test_the_matrix_is_pots_for_tall_and_wide_tables(n_features, n_copies):
    rng = np.random.default_rng(0)
    source, destination = rng.normal(size=(9, n_features)), 3 * rng.normal(size=(14, n_features))
    source[:n_copies] = destination[:n_copies] = source[-1]
    covariances = [X.T @ X + np.eye(n_features) for X in (source, destination)]
    expected = bures_wasserstein_mapping(*np.zeros((2, n_features)), *covariances)[0]
    found = monge_product(source, destination)(np.eye(n_features))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_shift_and_a_scale_are_undone():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X -= X.mean(axis=0)
    scale, shift = np.array([0.6, 1, 1.5]), np.array([1.0, -2, 0])
    move = GaussianMap(np.ones(3), X, shift, X * scale)
    np.testing.assert_allclose(X + 1 + move(X + 1), X * scale + shift, atol=0.08)


def test_a_feature_that_is_constant_in_one_domain_is_not_blown_up():
    source, destination = np.random.default_rng(0).normal(size=(2, 200, 3))
    source[:, 0] = destination[:, 1] = 0
    move = GaussianMap(np.zeros(3), source, np.zeros(3), destination)
    assert np.abs(move.stored().matrix).max() < 12


@pytest.mark.parametrize("n_features", [4, 40])
def test_the_stored_map_moves_rows_and_weights_alike(n_features):
    source, destination, new = np.random.default_rng(0).normal(size=(3, 10, n_features))
    move = GaussianMap(new[0], source, new[1], 2 * destination)
    np.testing.assert_allclose(move.stored()(new), move(new), atol=1e-10)
    np.testing.assert_allclose(
        move.stored().matrix @ new[2], move.weight_change(new[2]), atol=1e-10
    )
