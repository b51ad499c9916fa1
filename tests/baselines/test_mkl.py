import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import cosine_similarity, polynomial_kernel, rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC

from nimdtl.base._scorers import Kernel
from nimdtl.baselines import MKLClassifier
from nimdtl.baselines import _mkl as rules
from nimdtl.baselines._mkl import normalised_kernels
from nimdtl.datasets import make_cohort


@pytest.fixture
def cp():
    return pytest.importorskip("cvxpy")


@pytest.fixture
def grams(small):
    X = small.Zt
    gamma = 1 / X.var(axis=0).sum()
    powers = [polynomial_kernel(X, degree=degree, gamma=gamma) for degree in (2, 3)]
    powers = [K / np.sqrt(np.outer(K.diagonal(), K.diagonal())) for K in powers]
    return np.array([cosine_similarity(X), *powers, rbf_kernel(X, gamma=gamma)])


def fitted(small, method, **params):
    model = MKLClassifier(small.target, method=method, C=2, cv=2, **params).fit(small.X, small.y)
    return model, np.array(list(model.kernel_weights_.values()))


def squared_radius(cp, K):
    a = cp.Variable(len(K), nonneg=True)
    spread = K.diagonal() @ a - cp.quad_form(a, cp.psd_wrap(K))
    return cp.Problem(cp.Maximize(spread), [cp.sum(a) == 1]).solve(cp.CLARABEL)


def nearest_points(cp, K, y):
    """The squared distance between the classes' hulls, and the weights that reach it."""
    g = cp.Variable(len(K), nonneg=True)
    distance = cp.quad_form(g, cp.psd_wrap(K * np.outer(y, y)))
    problem = cp.Problem(cp.Minimize(distance), [g @ (y > 0) == 1, g @ (y < 0) == 1])
    return problem.solve(cp.CLARABEL), g.value


@pytest.mark.parametrize("method", ["average", "pwmk", "cka", "easymkl", "gram"])
def test_final_model_is_an_svm_on_the_mixture(small, grams, method):
    model, weights = fitted(small, method)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert (np.ptp(weights) == 0) == (method == "average")
    K = np.tensordot(weights, grams, 1)
    svm = SVC(C=2, kernel="precomputed", class_weight="balanced", tol=1e-9).fit(K, small.yt)
    np.testing.assert_allclose(model.scorer_(small.Zt), svm.decision_function(K), atol=1e-4)


def test_kernels_are_normalised_on_their_own_columns():
    A, B = np.random.default_rng(0).normal(size=(2, 10, 5))
    A[0], own = 0, np.array([0, 3])
    for kernel, expected in (
        (Kernel(columns=own), cosine_similarity(A[:, own], B[:, own])),
        (Kernel("rbf", 0.4, 1, own), rbf_kernel(A[:, own], B[:, own], gamma=0.4)),
    ):
        np.testing.assert_allclose(next(normalised_kernels([kernel], A, B)), expected, atol=1e-12)


def test_pwmk_follows_cross_validated_accuracy(small, grams):
    folds = list(StratifiedKFold(3).split(small.Zt, small.yt))
    svm = SVC(kernel="precomputed", class_weight="balanced", tol=1e-9)
    right = [np.sum(cross_val_predict(svm, K, small.yt, cv=folds) == small.yt) for K in grams]
    np.testing.assert_allclose(
        rules.accuracy_weights(grams, small.yt, folds), right / np.sum(right)
    )


def test_cka_has_the_best_centred_alignment(small, grams):
    def alignment(weights):
        K = KernelCenterer().fit_transform(np.tensordot(weights, grams, 1))
        return small.yt @ K @ small.yt / np.linalg.norm(K)

    best = minimize(lambda w: -alignment(np.square(w)), np.ones(4), tol=1e-10)
    assert alignment(fitted(small, "cka")[1]) == pytest.approx(-best.fun, rel=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_cka_gives_no_weight_to_a_modality_that_is_constant_in_the_target(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(["NC", "sMCI", "pMCI", "AD"], [20, 17, 23, 20])
    X = rng.normal(size=(80, 6)) + 0.7 * np.isin(y, ["pMCI", "AD"])[:, None]
    X[20:60, 4:] = rng.normal()
    table = pd.DataFrame(X, columns=["gm__a", "gm__b", "gm__c", "gm__d", "fdg__a", "fdg__b"])
    weights = MKLClassifier(("sMCI", "pMCI"), method="cka").fit(table, y).kernel_weights_
    assert sum(weight for name, weight in weights.items() if name.startswith("fdg")) == 0


@pytest.mark.parametrize("lam", [0.1, 0.9, 1])
def test_easymkl_equals_its_quadratic_programme(cp, small, grams, lam):
    y = small.yt
    _, g = nearest_points(cp, (1 - lam) * grams.sum(axis=0) + lam * np.eye(len(y)), y)
    expected = grams @ (g * y) @ (g * y)
    weights = fitted(small, "easymkl", lam=lam)[1]
    np.testing.assert_allclose(weights, expected / expected.sum(), atol=1e-4)


def test_rmkl_reaches_the_saddle_point(cp, small, grams):
    y = small.yt
    radii = [squared_radius(cp, K) for K in grams]
    np.testing.assert_allclose(rules.squared_radii(grams), radii, atol=2e-4)
    ridged = np.array([K + r / 2 * np.eye(len(y)) for K, r in zip(grams, radii, strict=True)])
    a = cp.Variable(len(y), nonneg=True)
    worst = cp.maximum(*(cp.quad_form(a, cp.psd_wrap(K * np.outer(y, y))) for K in ridged))
    optimum = cp.Problem(cp.Maximize(cp.sum(a) - worst / 2), [a @ y == 0]).solve(cp.CLARABEL)
    model, weights = fitted(small, "rmkl")
    distance, _ = nearest_points(cp, np.tensordot(weights, ridged, 1), y)
    assert 2 / distance == pytest.approx(optimum, rel=1e-4)
    np.testing.assert_allclose(model.scorer_.dual_coef * y, a.value, atol=0.02)


def test_gram_finds_the_least_radius_over_margin(cp, small, grams):
    def ratio(weights):
        K = np.tensordot(weights, grams, 1)
        return squared_radius(cp, K) / nearest_points(cp, K, small.yt)[0]

    others = [*np.eye(4)[1:], np.ones(4) / 4, *np.random.default_rng(0).dirichlet([0.5] * 4, 12)]
    reached = ratio(fitted(small, "gram")[1])
    assert reached <= 1.005 * min(map(ratio, others))
    assert reached < 0.95 * ratio(np.ones(4) / 4)


@pytest.mark.parametrize("method", ["pwmk", "cka", "easymkl", "rmkl"])
def test_the_informative_modality_weighs_more(method):
    cohort = make_cohort((0, 60, 60, 0), 8, modalities=("gm", "fdg"), best_auc=0.999)
    X = cohort.X.copy()
    X.iloc[:, 8:] = X.iloc[::-1, 8:].to_numpy()
    weights = MKLClassifier(method=method, C=1, cv=2).fit(X, cohort.y).kernel_weights_
    assert len(weights) == 8
    assert sum(value for name, value in weights.items() if name.startswith("gm__")) > 0.55


@pytest.mark.parametrize("params", [{"method": "best"}, {"kernels": ["poly"]}, {"lam": 2}])
def test_bad_settings_are_named(small, params):
    with pytest.raises(ValueError, match=f"`{next(iter(params))}`"):
        MKLClassifier(small.target, **params).fit(small.X, small.y)


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(ValueError, match="9,534"):
        MKLClassifier().fit(np.arange(9600.0)[:, None], np.arange(9600) % 2)
