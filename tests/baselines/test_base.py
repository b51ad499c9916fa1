import numpy as np
import pytest

from nimdtl.baselines import make_model
from nimdtl.datasets import make_cohort
from nimdtl.domains import Domains

NAMES = ["svm-tuned", "logistic", "iw", "tca", "suba", "flda", "tradaboost", "cka"]


@pytest.mark.parametrize("n_features", [6, 90])
@pytest.mark.parametrize("name", NAMES)
def test_subsets_that_share_work_equal_fits_on_their_rows_alone(name, n_features):
    cohort = make_cohort(20, n_features)
    model = make_model(name, cohort.target).fit(cohort.X, cohort.y)
    Z = model.standardizer_.transform(cohort.X.to_numpy())
    domains, grid = Domains.build(cohort.y, cohort.target), model._default_grid(Z)
    subsets = np.random.default_rng(0).random((3, len(Z))) < 0.8
    for subset, shared in zip(subsets, model._fit_grids(Z, domains, subsets, grid), strict=True):
        everyone = np.ones((1, subset.sum()), bool)
        (alone,) = model._fit_grids(Z[subset], domains.take(subset), everyone, grid)
        for ours, expected in zip(shared, alone, strict=True):
            np.testing.assert_allclose(ours(Z), expected(Z), atol=1e-4)


@pytest.mark.parametrize("name", ["tca", "suba", "flda"])
def test_a_wild_row_outside_a_subset_leaves_no_trace(small, name):
    model = make_model(name, small.target).fit(small.X, small.y)
    domains, Z = Domains.build(small.y, small.target), 1e-7 * small.Z
    row, grid = np.flatnonzero(domains.target)[0], model._default_grid(Z)
    subset, wild = np.arange(len(Z)) != row, Z.copy()
    wild[row] = 10
    (tame,), (beside,) = (model._fit_grids(X, domains, subset[None], grid) for X in (Z, wild))
    for ours, expected in zip(beside, tame, strict=True):
        np.testing.assert_allclose(ours.coef, expected.coef, atol=1e-5 * abs(expected.coef).max())
