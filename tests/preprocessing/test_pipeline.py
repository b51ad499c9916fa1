"""The whole pipeline on real scans. Each run costs several seconds, so the tests share them."""

import json
import tarfile

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.processing import smooth_image
from nilearn.image import math_img, resample_img
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nimdtl.atlases import load_atlas
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.maskers import AmyloidMasker, FDGMasker, GMMasker, TauMasker
from nimdtl.preprocessing import preprocess
from nimdtl.preprocessing._dicom import as_image, read_t1
from nimdtl.preprocessing._registration import align
from nimdtl.preprocessing._sessions import sessions_from_files
from nimdtl.preprocessing._template import ICV_ML

pytest.importorskip("picsl_greedy")

SPACE = "space-MNI152NLin2009cSym"
ATLAS = load_atlas("cerebra")
ID_OF = dict(zip(ATLAS.names, ATLAS.ids, strict=True))
CORTEX = [name for name in ATLAS.names if any(w in name for w in ("Frontal", "Pariet", "Tempor"))]


def anat(folder, person, ending):
    return nib.load(folder / person / "anat" / f"{person}_{ending}.nii.gz")


def modulated(folder, person, tissue="GM"):
    return anat(folder, person, f"{SPACE}_label-{tissue}_mod")


def millilitres(image):
    return np.nansum(image.get_fdata()) * abs(np.linalg.det(image.affine)) / 1000


def world(image):
    return apply_affine(image.affine, np.moveaxis(np.indices(image.shape[:3]), 0, -1))


def moved(image, degrees, shift, grid=None):
    """The head in another pose, on the same grid unless one is given."""
    pose = from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)
    affine, shape = grid or (image.affine, image.shape)
    posed = nib.Nifti1Image(image.get_fdata(dtype=np.float32), pose @ image.affine)
    return resample_img(posed, affine, shape, clip=True)


@pytest.fixture(scope="module")
def raw(real_data, tmp_path_factory):
    """A scan with permuted axes and a cavity in its left hemisphere, among scans that must fail."""
    folder = tmp_path_factory.mktemp("raw")
    scan = nib.load(real_data / "ixi_t1" / "IXI012-HH-1211-T1_ds.nii.gz")
    data = scan.get_fdata(dtype=np.float32)
    data[np.linalg.norm(world(scan) - [-24, 0, 45], axis=-1) < 8] *= 0.2
    nib.Nifti1Image(data, scan.affine).to_filename(folder / "sub-1_T1w.nii.gz")
    upside_down = np.diag([-1, 1, -1, 1]) @ scan.affine
    nib.Nifti1Image(data, upside_down).to_filename(folder / "sub-2_T1w.nii.gz")
    (folder / "sub-3_T1w.nii.gz").write_bytes((folder / "sub-1_T1w.nii.gz").read_bytes()[:50_000])
    return folder


@pytest.fixture(scope="module")
def first(raw, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    assert main(["preprocess", "--t1", str(raw), "--out", str(out), "--fast", "--n-jobs", "1"]) == 1
    return out


@pytest.fixture(scope="module")
def truth(first):
    """Simulated uptake, from the person's own tissues and a factor per region, blurred."""
    labels = anat(first, "sub-1", "seg-cerebra_dseg")
    grey, white = (anat(first, "sub-1", f"label-{t}_probseg").get_fdata() for t in ("GM", "WM"))
    factors = np.append(1, np.random.default_rng(0).uniform(0.6, 1.4, len(ATLAS.ids)))
    uptake = 4 * grey * factors[np.asarray(labels.dataobj)] + white
    return smooth_image(nib.Nifti1Image(uptake, labels.affine), 6)


@pytest.fixture(scope="module")
def second(raw, truth, tmp_path_factory):
    """The scan in another pose with moving PET frames, and as it was with PET of no one."""
    folder = tmp_path_factory.mktemp("second")
    scan = nib.load(raw / "sub-1_T1w.nii.gz")
    moved(scan, 15 * np.array([2, 1, 2]) / 3, [6, -8, 5]).to_filename(folder / "turned.nii")
    grid = from_matvec(np.diag([-2.5, 2.5, 3]), [140, -150, -80]), (110, 110, 70)
    rng = np.random.default_rng(1)
    frames = [moved(truth, [-8, 3, 2 * nod], [10, -9, 4 * nod], grid).get_fdata() for nod in (0, 1)]
    counts = 100 * np.stack([0 * frames[0], *frames], axis=-1) + rng.gamma(2, 10, (*grid[1], 3))
    nib.Nifti1Image(counts.astype(np.float32), grid[0]).to_filename(folder / "frames.nii")
    times = {
        "InjectionStart": 0,
        "FrameTimesStart": [0, 1800, 2100],
        "FrameDuration": [1800, 300, 600],
    }
    (folder / "frames.json").write_text(json.dumps(times))
    (folder / "blobs.json").write_text(
        json.dumps(times | {"FrameTimesStart": [1800], "FrameDuration": [900]})
    )
    blobs = ndimage.gaussian_filter(rng.random(grid[1]) ** 8, 3)
    nib.Nifti1Image(blobs, grid[0]).to_filename(folder / "blobs.nii")
    scans = pd.DataFrame(
        {
            "participant_id": ["turned", "same"],
            "t1": [folder / "turned.nii", raw / "sub-1_T1w.nii.gz"],
            "pet": [folder / "frames.nii", folder / "blobs.nii"],
        }
    )
    with pytest.warns(UserWarning, match="1 of 2 failed"):
        table = preprocess(scans, out=folder / "out", pet_window=(30, 45), fast=True, n_jobs=2)
    return folder / "out", table.set_index("participant_id")


def test_failures_leave_no_map_and_do_not_stop_the_rest(first):
    table = pd.read_csv(first / "participants.tsv", sep="\t", index_col=0)
    assert table["status"].tolist() == ["ok", "failed", "failed"]
    assert "orientation" in table.loc["sub-2", "problem"]
    assert "sub-3_T1w.nii.gz: it cannot be read" in table.loc["sub-3", "problem"]
    assert {path.name[:5] for path in first.glob("**/*.nii.gz")} == {"sub-1"}
    assert (first / "sub-2" / "sub-2_quality.jpg").exists()


@pytest.mark.parametrize("tissue", ["GM", "WM", "CSF"])
def test_modulation_keeps_the_native_volume(first, tissue):
    native = millilitres(anat(first, "sub-1", f"label-{tissue}_probseg"))
    assert millilitres(modulated(first, "sub-1", tissue)) == pytest.approx(native, rel=0.03)


def test_left_is_left_with_permuted_axes(raw, first):
    labels, scan = anat(first, "sub-1", "seg-cerebra_dseg"), nib.load(raw / "sub-1_T1w.nii.gz")
    assert labels.shape == scan.shape
    np.testing.assert_allclose(labels.affine, scan.affine, atol=1e-4)
    left, right = (
        world(labels)[labels.get_fdata() == ID_OF[f"{side} Hippocampus"], 0].mean()
        for side in ("Left", "Right")
    )
    assert 40 < right - left < 65
    # The template is symmetric, so only the cavity can tell a mirrored map.
    fluid = modulated(first, "sub-1", "CSF")
    mirrored = fluid.get_fdata() - fluid.get_fdata()[::-1]
    peak = np.unravel_index(ndimage.gaussian_filter(mirrored, 3).argmax(), fluid.shape)
    assert -40 < apply_affine(fluid.affine, peak)[0] < -20


@pytest.mark.parametrize("name", ["Left Hippocampus", "Right Hippocampus"])
def test_the_table_holds_the_volumes_of_the_native_labels(first, name):
    labels = anat(first, "sub-1", "seg-cerebra_dseg")
    native = millilitres(nib.Nifti1Image(1.0 * (labels.get_fdata() == ID_OF[name]), labels.affine))
    volumes = GMMasker().set_output(transform="pandas").fit_transform([modulated(first, "sub-1")])
    assert volumes[name].item() == pytest.approx(native, rel=0.08)


def test_pose_does_not_change_volumes(first, second):
    out, table = second
    maps = [modulated(first, "sub-1"), modulated(out, "sub-turned")]
    before, after = GMMasker().fit().transform(maps)
    assert np.median(np.abs(after / before - 1)) < 0.05
    assert table.loc["sub-turned", "icv"] == pytest.approx(table.loc["sub-same", "icv"], rel=0.01)


def test_the_same_scan_gives_the_same_maps_with_any_number_of_jobs(first, second):
    again = modulated(second[0], "sub-same").get_fdata()
    np.testing.assert_array_equal(again, modulated(first, "sub-1").get_fdata())


def test_pet_recovers_planted_suvrs(first, second, truth):
    out, table = second
    labels = anat(first, "sub-1", "seg-cerebra_dseg").get_fdata()
    planted = ndimage.mean(truth.get_fdata(), labels, [ID_OF[name] for name in CORTEX])
    masker = FDGMasker().set_output(transform="pandas").fit()
    found = masker.transform(str(out / "sub-turned" / "pet" / "*_pet.nii.gz"))[CORTEX].iloc[0]
    assert np.corrcoef(found, planted)[0, 1] > 0.95
    assert 3.5 < table.loc["sub-turned", "pet_motion_mm"] < 5.5


def test_a_failed_pet_leaves_the_t1_maps(second):
    out, table = second
    assert table.loc["sub-same", "status"] == "pet-failed"
    assert "blobs.nii: pet_" in table.loc["sub-same", "problem"]
    assert not list(out.glob("sub-same/**/*_pet.nii.gz"))


def test_extract_takes_the_folder_as_it_is(first, second, tmp_path):
    (tmp_path / "people.csv").write_text("participant_id,DX\n1,NC\n2,AD\n3,AD\n")
    cohort = read_cohort(tmp_path / "people.csv", diagnosis="DX", gm=first, confounds=["icv"])
    assert cohort.scans["gm"].tolist() == [modulated(first, "sub-1").get_filename()]
    assert cohort.covariates["icv"].tolist() == [second[1].loc["sub-same", "icv"]]
    assert cohort.ledger["reason"].tolist() == ["preprocessing failed"] * 2
    folder, out = str(second[0]), str(tmp_path / "regions.tsv")
    assert main(["extract", "--gm", folder, "--fdg", folder, "--out", out, "--n-jobs", "1"]) == 0
    regions = pd.read_csv(out, sep="\t", index_col=0)
    assert 2 < regions.loc["sub-turned", "gm__Left Hippocampus"] < 6
    assert regions.filter(like="fdg__").dropna(how="all").index.tolist() == ["sub-turned"]


def test_amyloid_and_much_tau_keep_their_suvr(real_data, tmp_path):
    """The template's head, with a real average of amyloid and simulated tau, both displaced."""
    t1 = nib.load(real_data / "cerebra" / "mni_icbm152_t1_tal_nlin_sym_09c.nii.gz")
    t1.slicer[::2, ::2, ::2].to_filename(tmp_path / "sub-1_T1w.nii")
    hot = ATLAS.paint({name: 3 for name in CORTEX if "Frontal" not in name})
    brain = nib.load(real_data / "cerebra" / "mni_icbm152_t1_tal_nlin_sym_09c_mask.nii.gz")
    tau = math_img("(hot + 1) * (brain > 0) * (t1 > 45)", hot=hot, brain=brain, t1=t1)
    scans = {
        "FBP": nib.load(real_data / "amyloid" / "Template_FBP_pos.nii.gz"),
        "MK6240": smooth_image(tau.slicer[::2, ::2, ::2], 6),
    }
    for tracer, scan in scans.items():
        moved(scan, [5, 0, 3], [3, -4, 2]).to_filename(tmp_path / f"sub-1_trc-{tracer}_pet.nii")
    out = tmp_path / "out"
    assert preprocess(tmp_path, tmp_path, out=out, fast=True)["status"].tolist() == ["ok"]
    found = read_cohort(amyloid=out, tau=out).extract().X
    for masker, scan in zip((AmyloidMasker(), TauMasker()), scans.values(), strict=True):
        direct = masker.set_output(transform="pandas").fit_transform([scan])[CORTEX]
        after = found[[f"{masker.modality}__{name}" for name in CORTEX]]
        assert np.median(np.abs(after.to_numpy() / direct.to_numpy() - 1)) < 0.05


def test_a_clinical_head_with_thick_slices_has_a_whole_hippocampus(real_data, tmp_path):
    table = preprocess(real_data / "clinical_t1/sub-01_ses-2_T1w.nii.gz", out=tmp_path, fast=True)
    assert table.filter(like="_ml").sum(axis=1).item() <= table["icv"].item() + 0.01 < 1500
    masker = GMMasker().set_output(transform="pandas")
    volumes = masker.fit_transform(list(tmp_path.rglob("*GM_mod.nii.gz")))
    assert 5.5 < volumes.filter(like="Hippocampus").sum(axis=1).item() < 9
    (sidecar,) = tmp_path.rglob("*_T1w.json")
    assert json.loads(sidecar.read_text()) == {"SkullStripped": False}


def test_an_old_brain_without_its_skull_follows_the_manual_labels(real_data, tmp_path):
    scans = pd.DataFrame(
        {"participant_id": ["1"], "t1": [real_data / "manual_labels/1125_SS.nii.gz"]}
    )
    table = preprocess(scans, out=tmp_path)
    assert table["icv"].isna().all()
    (sidecar,) = tmp_path.rglob("*_T1w.json")
    assert json.loads(sidecar.read_text()) == {"SkullStripped": True}
    manual = np.asarray(nib.load(real_data / "manual_labels/1125_glm.nii.gz").dataobj)
    volumes = (
        GMMasker().set_output(transform="pandas").fit_transform([modulated(tmp_path, "sub-1")])
    )
    for name, code in [("Left Hippocampus", 48), ("Left Caudate", 37), ("Right Putamen", 57)]:
        assert volumes[name].item() == pytest.approx((manual == code).sum() / 1000, rel=0.3), name
    ours = anat(tmp_path, "sub-1", "seg-cerebra_dseg").get_fdata()
    for name, code, least in [
        ("Left Hippocampus", 48, 0.75),
        ("Right Hippocampus", 47, 0.75),
        ("Left Amygdala", 32, 0.65),
        ("Right Thalamus", 59, 0.8),
    ]:
        a, b = ours == ID_OF[name], manual == code
        assert 2 * (a & b).sum() / (a.sum() + b.sum()) > least, name
    # The ventricles fill 66 mL here, and their wall is no grey matter.
    ventricles = np.isin(manual, (51, 52))
    wall = ndimage.binary_dilation(ventricles) & (ventricles | np.isin(manual, (44, 45)))
    assert anat(tmp_path, "sub-1", "label-GM_probseg").get_fdata()[wall].mean() < 0.05


def test_a_brain_that_lies_back_to_front_is_refused(real_data, tmp_path):
    scan = nib.load(real_data / "manual_labels" / "1125_SS.nii.gz")
    turned = nib.Nifti1Image(scan.dataobj, np.diag([-1, -1, 1, 1]) @ scan.affine)
    turned.to_filename(tmp_path / "sub-1_T1w.nii")
    with pytest.warns(UserWarning, match="front and back swapped"):
        assert preprocess(tmp_path, out=tmp_path / "out")["status"].tolist() == ["failed"]


def test_every_image_is_marked_so_that_unmarked_maps_are_kept_apart(first, tmp_path):
    marks = {nib.load(path).header["descrip"].item() for path in first.glob("**/*.nii.gz")}
    assert marks == {b"nimdtl preprocess method 5 fast"}
    image = modulated(first, "sub-1")
    image.to_filename(tmp_path / f"sub-1_{SPACE}_label-GM_mod.nii.gz")
    unmarked = nib.Nifti1Image(1.1 * image.get_fdata(dtype=np.float32), image.affine)
    unmarked.to_filename(tmp_path / f"sub-2_{SPACE}_label-GM_mod.nii.gz")
    assert main(["extract", "--gm", str(tmp_path), "--out", str(tmp_path / "regions.tsv")]) == 1
    assert not (tmp_path / "regions.tsv").exists()


def test_a_dicom_folder_is_converted(real_data, tmp_path):
    with tarfile.open(real_data / "dicom_t1" / "dicoms.tar.xz") as archive:
        archive.extractall(tmp_path / "raw" / "sub-1", filter="data")
    (session,) = sessions_from_files(tmp_path / "raw", None, tmp_path / "out")
    scan = read_t1(as_image(session.t1, tmp_path / "nifti"))
    matrix, stripped = align(scan.blurred_for(2, kept=0.8), 0)
    assert (session.name, stripped) == ("sub-1", False)
    assert 1200 < ICV_ML * np.linalg.det(matrix) < 2000
