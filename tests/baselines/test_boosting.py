import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nimdtl.baselines._base import TwoDomains
from nimdtl.baselines._domain_adaptation import boost


def by_enumeration(X, y, n_source, n_rounds):
    """The algorithm, trying every stump in turn."""
    stumps = [
        side * np.where(column > value, 1, -1)
        for column in X.T
        for value in np.unique(column)[:-1]
        for side in (1, -1)
    ]
    beta = 1 / (1 + np.sqrt(2 * np.log(n_source) / n_rounds))
    score, total, weights = np.zeros(len(X)), 0, np.ones(len(X))
    for step in range(1, n_rounds + 1):
        stump = min(stumps, key=lambda h: weights @ (h != y))
        wrong = stump != y
        error = min(weights[n_source:] @ wrong[n_source:] / weights[n_source:].sum(), 0.499)
        weights[:n_source] *= beta ** wrong[:n_source]
        weights[n_source:] /= (error / (1 - error)) ** wrong[n_source:]
        if step >= np.ceil(n_rounds / 2):
            score += stump * np.log((1 - error) / error)
            total += np.log((1 - error) / error)
    return score / total, weights / weights.sum()


@given(st.integers(0, 999), st.integers(1, 7))
def test_equals_enumeration(seed, n_rounds):
    rng = np.random.default_rng(seed)
    # With 128 rows the first weights are exact, so that ties do not depend on the order of a sum.
    X = rng.integers(0, 3, (128, 2)).astype(float)
    y = np.where(X @ [1, -0.3] + rng.normal(size=128) > 0.3, 1, -1)
    stumps, weights = boost(TwoDomains(X, y, np.arange(128) >= 50), n_rounds)
    expected_scores, expected_weights = by_enumeration(X, y, 50, n_rounds)
    np.testing.assert_allclose(stumps.last(0.5)(X), expected_scores, atol=1e-9)
    np.testing.assert_allclose(weights, expected_weights, atol=1e-12)


def test_mislabelled_auxiliary_rows_lose_their_weight():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.where(X[:, 0] + 0.3 * X[:, 1] > 0, 1, -1)
    y[:25] *= -1
    weights = boost(TwoDomains(X, y, np.arange(200) >= 100), 40)[1]
    assert weights[:25].mean() < 0.1 * weights[25:100].mean()
