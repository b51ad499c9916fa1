"""Rasters, warps and modulation, against values worked out by hand."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._registration import (
    Deformation,
    Warp,
    align_pet,
    jacobian,
    modulate,
    register_deformably,
    register_linearly,
)
from nimdtl.preprocessing._segmentation import follow_tissues
from nimdtl.preprocessing._task import _sample


def grid(size=40, spacing=2.0, linear=None):
    linear = spacing * (np.eye(3) if linear is None else linear)
    affine = from_matvec(linear, linear @ np.full(3, (1 - size) / 2))
    return Raster(np.zeros((size,) * 3, np.float32), affine)


def blob(on, centre=(0, 0, 0), sigma=6):
    offsets = on.points() - np.reshape(centre, (3, 1, 1, 1))
    return on.with_data(np.exp(-(offsets**2).sum(axis=0) / (2 * sigma**2)).astype(np.float32))


def deformation(on, field):
    return Deformation.of(on.with_data(np.moveaxis(field, 0, 3).astype(np.float32)))


def centre_of(raster):
    return np.average(raster.points().reshape(3, -1), axis=1, weights=raster.data.ravel())


@given(st.integers(0, 999), st.booleans(), st.sampled_from("CF"))
def test_interpolation_agrees_with_scipy(seed, extend, order):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, 3)
    volumes = np.array(rng.normal(size=(*shape, 2)), np.float32, order=order)
    voxels = rng.integers(-8, 48, (3, 200)) / 8
    affine = from_matvec(np.diag([2, -1, 0.5])[[1, 2, 0]], [3, -4, 5])
    mode = "nearest" if extend else "constant"
    expected = [
        ndimage.map_coordinates(volumes[..., k], voxels, order=1, mode=mode) for k in (0, 1)
    ]
    found = Raster(volumes, affine).at(move(affine, voxels), extend=extend)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_points_that_are_not_finite_lie_beyond_the_grid():
    points = np.float32([[np.nan, np.inf, -np.inf, 1e30], [0] * 4, [0] * 4])
    assert not Raster(np.ones((2, 2, 2)), np.eye(4)).at(points).any()


@given(st.integers(0, 999), st.booleans())
def test_resampling_keeps_volume_and_place_for_any_axes(seed, mirrored):
    axes = Rotation.random(random_state=seed).as_matrix() * (-1 if mirrored else 1)
    resampled = blob(grid(linear=axes), (-9, 4, 2)).resampled(3)
    assert resampled.total_ml() == pytest.approx((2 * np.pi * 36) ** 1.5 / 1000, rel=0.01)
    np.testing.assert_allclose(centre_of(resampled), [-9, 4, 2], atol=0.05)


@given(st.floats(0.75, 1.3), st.floats(-0.25, 0.25))
def test_modulation_keeps_volume_through_matrix_and_deformation(scale, swell):
    fixed = grid()
    field = (swell * fixed.points() * blob(fixed, sigma=14).data).astype(np.float32)
    warp = Warp(np.diag([scale, 1.1, 0.9, 1]), (deformation(fixed, field),))
    mapped = warp.to_scan(fixed.points())
    determinant = jacobian(fixed, mapped)
    assert determinant[20, 20, 20] == pytest.approx(0.99 * scale * (1 + swell) ** 3, rel=0.03)
    tissue = blob(grid(60, 1))
    kept = modulate(tissue, fixed, mapped, determinant)
    assert kept.total_ml() == pytest.approx(tissue.total_ml(), rel=0.015)


def test_a_chain_of_deformations_is_undone_in_the_right_order():
    fixed = grid()
    shift = np.zeros_like(fixed.points()) + np.float32([5, 0, 0]).reshape(3, 1, 1, 1)
    doubling = fixed.points() * (np.abs(fixed.points()).max(axis=0) < 12)
    warp = Warp(translation([0, 7, 0]), (deformation(fixed, shift), deformation(fixed, doubling)))
    point = np.float32([[3], [1], [-2]])
    np.testing.assert_allclose(warp.to_scan(point).ravel(), [11, 9, -4], atol=1e-4)
    # The inverse is iterated: ten steps leave 0.4¹⁰ of the shift of 5 mm.
    np.testing.assert_allclose(warp.to_template(warp.to_scan(point)), point, atol=5 * 0.4**10)


def test_greedys_answers_come_back_in_ras():
    pytest.importorskip("picsl_greedy")
    fixed, moving = blob(grid(20, 3), sigma=8), blob(grid(20, 3), (3, -2, 1), sigma=8)
    everywhere = np.ones(fixed.data.shape, bool)
    matrix = register_linearly(fixed, moving, "-dof 6 -m SSD -n 60", mask=everywhere, seed=0)
    np.testing.assert_allclose(move(matrix, np.zeros((3, 1))).ravel(), [3, -2, 1], atol=0.3)
    options = "-m SSD -n 40 -e 0.1 -s 6vox 0vox"
    field = register_deformably(fixed, moving, options, mask=everywhere, seed=0)
    np.testing.assert_allclose(field.data[10, 10, 10], [3, -2, 1], atol=0.8)


@pytest.mark.parametrize("pitch", [-25, 20])
def test_real_fdg_uptake_is_found_from_a_poor_start(real_data, pitch):
    pytest.importorskip("picsl_greedy")
    image = nib.load(real_data / "fdg_template" / "TEMPLATE_FDGPET_100.nii")
    turn = Rotation.from_rotvec([pitch, 6, -8], degrees=True).as_matrix()
    pose = from_matvec(turn, [40, -50, 30])
    pet = Raster(image.get_fdata(dtype=np.float32), pose @ image.affine).resampled(3)
    brain = template.around_brain(template.brain_mask().resampled(3), 12)
    shares = template.tissue_priors(brain.points())[1:] * brain.data
    tissues = np.stack([brain.with_data(share).smoothed(8).data for share in shares])
    points = brain.points_in(brain.data > 0.5)
    miss = move(align_pet(pet, brain, tissues, 0), points) - move(pose, points)
    assert np.linalg.norm(miss, axis=0).mean() < 6


@pytest.mark.parametrize("fwhm", [0, 8])
def test_pet_beyond_the_view_is_missing_and_dilutes_nothing(fwhm):
    pet = grid()
    pet.data[:, :, 20:] = 5
    points = np.float32([[0, 0, 0, 0], [0, 0, 0, 0], [0.5, 20, -5, 90]])
    np.testing.assert_allclose(_sample(pet, points, fwhm), [5, 5, np.nan, np.nan], rtol=1e-5)


def test_pet_is_smoothed_by_the_width_asked_for():
    pet = blob(grid(), sigma=6)
    peak = _sample(pet, np.zeros((3, 1), np.float32), 8) / pet.data.max()
    assert peak == pytest.approx((36 / (36 + (8 / 2.355) ** 2)) ** 1.5, rel=0.02)


def test_labels_move_onto_the_tissue_border():
    on = grid(30, 1)
    x = on.points()[0]
    grey = np.abs(x) < 6
    warped = np.where(np.abs(x - 1) < 6, 2, 0).astype(np.uint16)
    fractions = np.stack([np.zeros_like(grey), grey, ~grey]).astype(np.float32)
    np.testing.assert_array_equal(follow_tissues(on.with_data(warped), fractions).data, 2 * grey)


def test_the_compact_template_matches_the_original(real_data):
    original = nib.load(real_data / "cerebra" / "mni_icbm152_t1_tal_nlin_sym_09c.nii.gz")
    head = template.head(2)
    np.testing.assert_allclose(head.affine, original.affine @ np.diag([2, 2, 2, 1]))
    assert np.corrcoef(head.data.ravel(), original.dataobj[::2, ::2, ::2].ravel())[0, 1] > 0.998
    centre = template.centre()
    whole = Raster(original.get_fdata(), original.affine).nearest(centre.points())
    assert np.corrcoef(centre.data.ravel(), whole.ravel())[0, 1] > 0.999
    assert template.brain_mask().total_ml() == pytest.approx(1886.5, abs=0.1)
