import warnings
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from nilearn import datasets
from scipy import ndimage

from nimdtl.atlases import load_atlas
from nimdtl.maskers import FDGMasker, GMMasker, ScanError

GM, FDG = GMMasker().fit(), FDGMasker().fit()
AFFINE = nib.affines.from_matvec(3 * np.eye(3), [-98, -134, -72])


@cache
def templates():
    loaders = {
        "gm": datasets.load_mni152_gm_template,
        "wm": datasets.load_mni152_wm_template,
        "t1": datasets.load_mni152_template,
    }
    maps = {name: np.asarray(load().dataobj)[::3, ::3, ::3] for name, load in loaders.items()}
    maps["csf"] = np.clip((maps["t1"] > 0) - maps["gm"] - maps["wm"], 0, 1)
    maps["suvr"] = ndimage.gaussian_filter(1.5 * maps["gm"] + 0.5 * maps["wm"], 1)
    return maps


def template(name, fwhm=0, shift=(0, 0, 0), scale=1):
    voxels = ndimage.gaussian_filter(templates()[name], fwhm / 2.355 / 3)
    return nib.Nifti1Image(voxels, nib.affines.from_matvec(scale * np.eye(3), shift) @ AFFINE)


def failures(masker, scans):
    return list(masker.extract(scans).failures.values())


@pytest.mark.parametrize("fwhm", [0, 8, 12])
@pytest.mark.parametrize("tissue", ["gm", "wm", "csf"])
def test_tissue_maps_are_taken(tissue, fwhm):
    assert not failures(GM, template(tissue, fwhm))


@pytest.mark.parametrize(
    "move",
    [{"shift": (0, 0, 25)}, {"shift": (0, -25, 0)}, {"shift": (96, 130, 70)}, {"scale": 0.85}],
)
@pytest.mark.parametrize(("masker", "name"), [(GM, "gm"), (GM, "wm"), (FDG, "suvr")])
def test_scans_out_of_place_are_refused(masker, name, move):
    with pytest.raises(ScanError, match=r"Normalise|empty"):
        masker.transform(template(name, **move))


@pytest.mark.parametrize(
    ("masker", "name", "cause"),
    [
        (GM, "t1", "like a T1 scan"),
        (GM, "suvr", "like FDG-PET"),
        (FDG, "t1", "Give an FDG-PET scan"),
        (FDG, "wm", "Give an FDG-PET scan"),
    ],
)
def test_the_wrong_kind_is_refused(masker, name, cause):
    with pytest.raises(ScanError, match=cause):
        masker.transform(template(name))
    assert not failures(type(masker)(check_scans=False).fit(), template(name))


def test_grey_matter_as_pet_gets_one_warning():
    with pytest.warns(UserWarning, match=r"1 more.*grey-matter") as caught:
        FDG.transform([template("suvr"), template("gm"), template("gm")])
    assert len(caught) == 1


def test_severe_disease_is_taken():
    for masker, name in ((GM, "gm"), (FDG, "suvr")):
        voxels = templates()[name].copy()
        voxels[:, :36, 26:] *= 0.5
        assert not failures(masker, nib.Nifti1Image(voxels, AFFINE))


def test_lesions_taken_for_grey_matter_in_an_atrophied_brain_are_taken():
    maps = templates()
    lesions = ndimage.binary_erosion(maps["wm"] > 0.8)
    assert not failures(GM, nib.Nifti1Image(0.5 * maps["gm"] + 0.3 * lesions, AFFINE))


def test_zeros_beyond_the_field_of_view_are_not_atrophy():
    filled = templates()["gm"].copy()
    filled[:, :, :14] = 0
    found = GM.extract([nib.Nifti1Image(filled, AFFINE), template("gm").slicer[:, :, 14:]])
    assert found.values["Left Cerebellum Gray Matter"].isna().all()
    np.testing.assert_allclose(*found.values.to_numpy(), atol=1e-12)
    np.testing.assert_allclose(*found.coverage.to_numpy(), atol=1e-12)


def test_images_without_a_head_and_painted_ones_are_taken():
    noise = np.random.default_rng(0).random(templates()["gm"].shape)
    assert not failures(GM, nib.Nifti1Image(noise, AFFINE))
    masker = GMMasker(measure="mean").fit()
    for values in (np.eye(102)[98], np.arange(102.0)):
        np.testing.assert_allclose(
            masker.transform(masker.inverse_transform(values)), values, atol=1e-12
        )


def test_real_grey_matter(real_data):
    volumes = GM.extract(real_data / "aomic_gm/*_mod.nii.gz")
    assert volumes.values.shape == (10, 102)
    assert volumes.values.notna().all(axis=None)
    assert volumes.values["Left Hippocampus"].between(3.3, 4.6).all()
    assert not failures(GMMasker(measure="mean").fit(), real_data / "aomic_gm/*_probseg.nii.gz")


def test_real_pet(real_data):
    pet = real_data / "fdg_template/TEMPLATE_FDGPET_100.nii"
    with warnings.catch_warnings(action="error"):
        suvr = FDG.extract(pet).values.iloc[0]
    assert suvr["Left Lateral Ventricle"] < suvr["Left Hippocampus"] < 1 < suvr["Left Precuneus"]
    assert "as in a T1 or PET scan" in failures(GM, pet)[0]


def test_real_t1_scans_are_refused(real_data):
    scans = [
        *real_data.glob("aomic_t1/*orig.mgz"),
        *real_data.glob("ixi_t1/*.nii.gz"),
        real_data / "cerebra/mni_icbm152_t1_tal_nlin_sym_09c.nii.gz",
    ]
    assert ["as in a T1" in message for message in failures(GM, scans)] == [True] * 6
    assert len(failures(FDG, scans)) == 6


@pytest.mark.parametrize("person", ["sub-0001", "sub-0002"])
def test_real_native_grey_matter_needs_a_native_atlas(real_data, person):
    labels = nib.load(real_data / f"aomic_t1/{person}_aparc.DKTatlas+aseg.mgz").slicer[
        ::2, ::2, ::2
    ]
    ids = np.asarray(labels.dataobj)
    grey = ((ids >= 1000) | np.isin(ids, [8, 47, 17, 53])).astype("f4")
    # Even with its centre where the template's is.
    centred = labels.affine.copy()
    centred[:3, 3] += [0, -22, 10] - nib.affines.apply_affine(centred, np.argwhere(ids).mean(0))
    aal = GMMasker(real_data / "aal116/aal.nii.gz").fit()
    for affine in (labels.affine, centred):
        scan = nib.Nifti1Image(grey, affine)
        assert all("native space" in failures(masker, scan)[0] for masker in (GM, aal))
        own = GMMasker(load_atlas(nib.Nifti1Image(ids, affine))).fit().extract(scan)
        assert own.values["Region 17"][0] == pytest.approx((ids == 17).sum() * 0.008, rel=1e-4)
