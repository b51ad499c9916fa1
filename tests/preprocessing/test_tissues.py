"""The tissue mixture, on simulated voxels whose fractions are known."""

import numpy as np
import pytest
from scipy import ndimage

from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._segmentation import fit_mixture, gather, remove_false_grey
from nimdtl.preprocessing._template import Zone

MEANS = np.array([30, 75, 110])


def simulate(fluid_share=0.15, count=20_000):
    """Pure voxels and blends, under a gain of ±15%. The priors are vague, and those of health."""
    rng = np.random.default_rng(0)
    place = rng.choice(3, count, p=[fluid_share, 0.65 - fluid_share, 0.35]).astype(float)
    blended = rng.random(count) < 0.3
    place[blended] = rng.uniform(0, 2, blended.sum())
    fractions = np.maximum(1 - np.abs(place - np.arange(3)[:, None]), 0)
    points = rng.uniform(-70, 70, (3, count))
    values = (MEANS @ fractions + rng.normal(0, 4, count)) * (1 + points[0] / 470)
    priors = rng.random((3, count)) * [[0.3], [1], [0.7]] + fractions
    return values, priors / priors.sum(axis=0), points, fractions


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
@pytest.mark.parametrize("fluid_share", [0.1, 0.35])
def test_recovers_fractions_and_volumes(scale, fluid_share):
    values, priors, points, fractions = simulate(fluid_share)
    mixture = fit_mixture(values * scale, priors, points, MEANS[0] * scale)
    found = mixture.fractions(values * scale / mixture.gain(points))
    np.testing.assert_allclose(found.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(found.mean(axis=1), fractions.mean(axis=1), atol=0.015)
    assert np.abs(found - fractions).mean() < 0.03
    assert mixture.contrast_to_noise == pytest.approx(35 / np.hypot(4, 4), rel=0.1)


def test_t2_contrast_is_refused():
    values, priors, points, _ = simulate()
    with pytest.raises(ValueError, match="not a T1-weighted scan"):
        fit_mixture(200 - values, priors, points, 200 - MEANS[0])


@pytest.mark.parametrize(
    ("thickness", "zone"), [(0, Zone.NEAR_VENTRICLE), (8, Zone.NEAR_VENTRICLE), (8, Zone.NO_GREY)]
)
def test_grey_matter_stays_only_where_it_has_a_body_and_may_lie(thickness, zone):
    """A blurred wall of CSF, grey matter of some thickness, and white matter."""
    profile = np.repeat(MEANS.astype(float), [15, thickness, 25 - thickness])
    values = np.broadcast_to(ndimage.gaussian_filter1d(profile, 0.7), (1, 1, 40))
    tissues = [Raster(np.interp(values, MEANS, pure), np.eye(4)) for pure in np.eye(3)]
    assert tissues[1].data.sum() > thickness + 0.9 * (thickness == 0) - 0.1
    remove_false_grey(*tissues, np.full(values.shape, zone.value), blend=35 / 80)
    fluid, grey, white = (tissue.data.sum() for tissue in tissues)
    assert grey == pytest.approx(
        0 if zone is Zone.NO_GREY else thickness, abs=0.15 + thickness / 10
    )
    assert fluid == pytest.approx(15, abs=0.3 + thickness / 8)
    assert fluid + grey + white == pytest.approx(40)


def test_gathering_empties_the_fringe_into_the_body_and_keeps_the_total():
    distance = np.linalg.norm(np.indices((30, 30, 30)) - 15, axis=0)
    zones = np.select([distance < 6, distance < 8], [Zone.BODY.value, Zone.FRINGE.value])
    grey = Raster(np.ones(zones.shape, np.float32), np.eye(4))
    gather(grey, Raster(zones, np.eye(4)))
    assert grey.data[distance < 6].sum() == pytest.approx((distance < 8).sum(), rel=0.01)
    assert grey.data.sum() == pytest.approx(30**3, rel=1e-4)
    np.testing.assert_array_equal(grey.data[distance >= 8], 1)
