import numpy as np
import pytest

from nimdtl.base import platt_scaling


def test_unequal_gaussian_classes_get_their_likelihood_ratio():
    signs = np.repeat([-1, 1], [40_000, 8_000])
    scores = 10 + np.random.default_rng(0).normal(signs > 0)
    slope, intercept = platt_scaling(scores, signs)
    assert slope == pytest.approx(1, abs=0.03)
    assert -intercept / slope == pytest.approx(10.5, abs=0.03)


@pytest.mark.parametrize("scores", [[3, 2, 1, 0], [0, 0, 1e6, 1e6], [0, 0, 0, 0], [7, 7, 7, 7]])
def test_the_slope_is_positive_and_finite(scores):
    slope, intercept = platt_scaling(np.array(scores, float), np.array([-1, -1, 1, 1]))
    assert 0 < slope < np.inf
    assert slope * np.mean(scores) + intercept == pytest.approx(0, abs=1e-6)


def test_rounding_around_zero_is_not_stretched_into_a_risk():
    slope, intercept = platt_scaling(1e-16 * np.array([-2, -1, 1, 3]), np.array([-1, -1, 1, 1]))
    assert slope * 4e-16 + intercept == pytest.approx(0, abs=1e-9)
