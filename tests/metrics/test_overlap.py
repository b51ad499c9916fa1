import numpy as np
import pytest

from nimdtl.metrics import training_shares

N = 400
POSITIVE = np.arange(N) % 2 == 1
FOLD = np.arange(N) // 2 % 10


def shares(*models):
    """Each model turns the training rows into scores for all rows."""
    scores = [
        [np.where(k != FOLD, model(k != FOLD), np.nan) for k in range(10)] for model in models
    ]
    return training_shares(np.array(scores), POSITIVE, np.full(10, 9.0))


def mean_difference(X):
    return lambda train: X @ (X[train & POSITIVE].mean(0) - X[train & ~POSITIVE].mean(0))


@pytest.mark.parametrize("gap", [0, 1, 3])
def test_the_share_is_the_noise_in_the_weights(gap):
    cohorts = np.random.default_rng(0).normal(size=(8, N, 100))
    cohorts[:, :, 0] += gap * POSITIVE
    found = np.mean([shares(mean_difference(X)) for X in cohorts])
    noise = 4 * 100 / (0.9 * N)
    # Small moves of normal scores change Spearman's correlation 1.1 times as much as Pearson's.
    assert found == pytest.approx(min(1, 1.1 * noise / (noise + gap**2)), abs=0.06)


def test_a_fixed_score_has_none_and_a_memoriser_has_all():
    score = np.random.default_rng(0).normal(size=N)
    found = shares(lambda _: score, lambda _: POSITIVE * 1.0)
    np.testing.assert_allclose(found, [[0, 0.5], [0.5, 1]], atol=0.03)


def test_two_stable_models_can_differ_by_luck_alone():
    X = np.random.default_rng(0).normal(size=(N, 21))
    X[:, 0] += 2 * POSITIVE
    found = shares(mean_difference(X), mean_difference(X[:, :1]))
    assert np.diag(found).max() < 0.1
    assert found[0, 1] > 0.8
