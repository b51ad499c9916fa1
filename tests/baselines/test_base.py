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
