import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV

from nimdtl.baselines import AuxiliaryOnlyClassifier, PooledClassifier, TargetOnlyClassifier
from nimdtl.baselines._linear import fit_ridge


@given(st.integers(0, 999), st.integers(1, 40), st.integers(4, 15))
def test_closed_form_equals_refitting_without_each_person(seed, n_features, n_people):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(n_people), rng.integers(1, 4, n_people)))
    X = rng.normal(size=(person.size, n_features))
    signs = np.where(person < 4, (-1) ** person, rng.integers(-1, 2, person.size))
    alphas, trained = np.array([0.3, 3, 30]), signs != 0
    error, held_out = np.zeros(3), np.zeros((3, person.size))
    for k, alpha in enumerate(alphas):
        for left_out in range(n_people):
            own = person == left_out
            ridge = Ridge(alpha).fit(X[trained & ~own], signs[trained & ~own])
            error[k] += ((ridge.predict(X) - signs)[own & trained] ** 2).sum()
            held_out[k, own] = (X[own] - X[trained].mean(axis=0)) @ ridge.coef_

    _, alpha, scores = fit_ridge(X, signs, person, alphas)
    assert alpha == alphas[error.argmin()]
    np.testing.assert_allclose(scores, held_out[error.argmin()], atol=1e-8)


@pytest.mark.parametrize(
    ("model", "trained_on"),
    [
        (TargetOnlyClassifier(("sMCI", "pMCI")), {"sMCI": -1, "pMCI": 1}),
        (AuxiliaryOnlyClassifier(("sMCI", "pMCI")), {"NC": -1, "AD": 1}),
        (AuxiliaryOnlyClassifier(("NC", "AD")), {"NC": -1, "pMCI": 1}),
        (PooledClassifier(("sMCI", "pMCI")), {"NC": -1, "sMCI": -1, "pMCI": 1, "AD": 1}),
        (PooledClassifier(("pMCI", "sMCI")), {"NC": 1, "sMCI": 1, "pMCI": -1, "AD": -1}),
        (PooledClassifier(("NC", ["sMCI", "pMCI"])), {"NC": -1, "sMCI": 1, "pMCI": 1, "AD": 1}),
        (PooledClassifier(("NC", "pMCI")), {"NC": -1, "pMCI": 1, "AD": 1}),
        (PooledClassifier(("sMCI", "pMCI"), auxiliary=[]), {"sMCI": -1, "pMCI": 1}),
        (
            PooledClassifier(("sMCI", "pMCI"), auxiliary=[("sMCI", "AD")]),
            {"sMCI": -1, "pMCI": 1, "AD": 1},
        ),
    ],
)
def test_equals_ridge_cv_on_the_right_rows(small, model, trained_on):
    rows = np.isin(small.y, list(trained_on))
    oracle = RidgeCV(8 * np.logspace(-2.5, 3, 23))
    oracle.fit(small.Z[rows], [trained_on[label] for label in small.y[rows]])
    model.fit(small.X, small.y)
    assert model.alpha_ == pytest.approx(oracle.alpha_)
    np.testing.assert_allclose(model.scorer_.coef, oracle.coef_, atol=1e-10)


def test_auxiliary_only_needs_a_task(small):
    with pytest.raises(ValueError, match="auxiliary"):
        AuxiliaryOnlyClassifier().fit(small.Zt, small.yt)
