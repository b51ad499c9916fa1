import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge

from nimdtl.base._scorers import Kernel
from nimdtl.baselines import FLDAClassifier, IWClassifier, SUBAClassifier, TCAClassifier
from nimdtl.baselines._base import TwoDomains
from nimdtl.baselines._domain_adaptation import dropout_rates, importance_weights


def logistic(X, y, C, weights=None):
    return LogisticRegression(C=C, tol=1e-10, max_iter=1000).fit(X, y, sample_weight=weights)


def stacked(small):
    return np.vstack([small.Zs, small.Zt]), np.concatenate([small.ys, small.yt])


def test_importance_weights_are_the_density_ratio():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1, (20_000, 1)), rng.normal(0.5, 1, (10_000, 1))
    both = TwoDomains(np.vstack([source, target]), np.ones(30_000), np.arange(30_000) >= 20_000)
    ratio = np.exp(0.5 * source[:, 0] - 0.125)
    weights = importance_weights(both, cost=1)
    np.testing.assert_allclose(weights[:20_000], ratio, rtol=0.1)
    assert (weights[20_000:] == 1).all()


def test_iw_is_a_weighted_fit_on_both_domains(small):
    X, y = stacked(small)
    in_target = np.arange(len(X)) >= len(small.Zs)
    discriminator = LogisticRegression(C=0.5, class_weight="balanced", tol=1e-10).fit(X, in_target)
    odds = np.exp(discriminator.decision_function(small.Zs))
    expected = logistic(X, y, 0.3, np.append(odds / odds.mean(), np.ones(len(small.Zt))))
    model = IWClassifier(small.target, C=0.3, discriminator_C=0.5).fit(small.X, small.y)
    np.testing.assert_allclose(model.scorer_.coef, expected.coef_[0], atol=1e-3)


@pytest.mark.parametrize("kind", ["linear", "poly", "rbf"])
def test_tca_equals_the_papers_eigenproblem(small, kind):
    X, y = stacked(small)
    kernel, n, n_source = Kernel.scaled(kind, X), len(X), len(small.Zs)
    K = kernel(X, X)
    e = np.where(np.arange(n) < n_source, 1 / n_source, -1 / (n - n_source))
    spread, shift = K @ (np.eye(n) - 1 / n) @ K, K @ np.outer(e, e) @ K
    values, vectors = np.linalg.eig(np.linalg.solve(shift + 0.5 * np.eye(n), spread))
    W = vectors[:, np.argsort(-values.real)[:3]].real
    W /= (K @ W).std(axis=0)
    expected = logistic(K @ W, y, 1).decision_function(kernel(small.Z, X) @ W)
    model = TCAClassifier(small.target, n_components=3, C=1, mu=0.5, kernel=kind)
    np.testing.assert_allclose(model.fit(small.X, small.y).scorer_(small.Z), expected, atol=2e-3)


def test_suba_equals_aligned_principal_components(small):
    source, target = PCA(3).fit(small.Zs), PCA(3).fit(small.Zt)
    alignment = np.linalg.lstsq(source.components_.T, target.components_.T, rcond=None)[0]
    X = np.vstack([source.transform(small.Zs) @ alignment, target.transform(small.Zt)])
    expected = logistic(X, stacked(small)[1], 1).decision_function(target.transform(small.Z))
    model = SUBAClassifier(small.target, n_components=3, C=1).fit(small.X, small.y)
    np.testing.assert_allclose(model.scorer_(small.Z), expected, atol=2e-3)


def test_dropout_rates_by_hand():
    X = np.array([[1, -1], [1, -1], [1, 1], [1, 1], [-1, 1], [-1, 1]])
    np.testing.assert_allclose(dropout_rates(X[:3], X[3:]), [1 - 1.5 / 3.5, 0], atol=1e-12)


def test_flda_equals_training_on_many_corrupted_copies(small):
    shifted = small.X - 0.1 * np.isin(small.y, small.target)[:, None]
    model = FLDAClassifier(small.target, alpha=2).fit(shifted, small.y)
    Z, in_target = model.standardizer_.transform(shifted.to_numpy()), np.isin(small.y, small.target)
    rates = dropout_rates(Z[~in_target], Z[in_target])
    assert rates.min() > 0.3
    copies = 4000
    kept = np.random.default_rng(0).random((copies, *Z.shape)) > rates
    corrupted = np.where(in_target[:, None], Z, Z * kept / (1 - rates)).reshape(-1, Z.shape[1])
    expected = Ridge(2 * copies).fit(corrupted, np.tile(small.signs, copies))
    np.testing.assert_allclose(model.scorer_.coef, expected.coef_, atol=0.004)
