"""How scans were made: names, sidecars, headers and the maps themselves."""

import json
import shutil
import warnings
from html import unescape
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.image import resample_img, smooth_img
from scipy import ndimage
from sklearn.model_selection import cross_val_score

from nimdtl import FDGMasker, GMMasker, StageTransferDecoder, load_model, save_model
from nimdtl._features import Provenance, column_measures
from nimdtl._utils.sidecars import read_sidecar
from nimdtl.cohort import as_cohort, read_cohort
from nimdtl.datasets import make_cohort, write_scans
from nimdtl.evaluation import compare
from nimdtl.exceptions import UnlikeTrainingWarning
from nimdtl.maskers import tracer_of
from nimdtl.maskers._making import contents_of
from nimdtl.workflows import extract_cohort, predict_cohort

TARGET = ("sMCI", "pMCI")
MARK = "nimdtl preprocess method 2"
MNI = "sub-{}_space-MNI152NLin2009cAsym"
ADNI = "ADNI_002_S_000{}_PT_%s_Br_2012_8_S1_I1{}.nii"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_scans(make_cohort(6, modalities=("gm", "fdg")), tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def decoder(study):
    return StageTransferDecoder(target=TARGET).fit(list(study["gm"]), study["diagnosis"].to_numpy())


def changed(scan, *, by=(0, 0, 0), values=lambda values: values, mark=""):
    image = nib.load(scan)
    affine = nib.affines.from_matvec(np.eye(3), by) @ image.affine
    image = nib.Nifti1Image(values(image.get_fdata(dtype="f4")), affine)
    image.header["descrip"] = mark
    return image


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("mwc1a.nii", "gm, modulated, unsmoothed, from SPM"),
        ("s8mwp2a.nii", "wm, modulated, smoothed by 8 mm, from CAT12"),
        ("sm0wrp1a.nii", "gm, modulated (non-linear only), smoothed, from CAT12"),
        (
            "a_struc_GM_to_template_GM_mod.nii.gz",
            "gm, modulated (non-linear only), unsmoothed, from FSL-VBM",
        ),
        (
            "sub-1_space-MNI152NLin2009cAsym-nonlinear-modulated_label-GM_probseg.nii",
            "gm, modulated, unsmoothed, from T1Prep, in MNI152NLin2009cAsym space",
        ),
        (
            "sub-1_space-X_desc-unmodulated_label-GM_probseg.nii",
            "gm, unmodulated, unsmoothed, in X space",
        ),
    ],
)
def test_each_map_is_called_what_it_is(name, said):
    assert str(contents_of(Path(name))) == said


@pytest.mark.parametrize(
    "other",
    [
        "sub-{}_tau_suvr.nii",
        "wsub-{}_PiB_pet.nii",
        "sub-{}_18F-florbetaben.nii",
        "sub-{}_trc-11CXYZ_space-MNI_suvr-pons_pet.nii",
        "sub-{}_acq-MK6240_pet.nii",
        "AV45/sub-{}_suvr.nii",
        "ADNI_002_S_000{}_PT_ADNI_Brain_PET__Raw_AV45_br_raw_I1.nii",
        "ADNI_002_S_000{}_PT_ADNI3_Tau_br_raw_I1.nii",
        *("s{}_florzolotau_pet.nii", "s{}_PM-PBB3_pet.nii", "s{}_18F-FP-CIT_suvr.nii"),
    ],
)
def test_another_tracer_is_never_fdg(files, other):
    files(*(f"pet/{name.format(k)}" for name in ("sub-{}_pet.nii", other) for k in (1, 2)))
    cohort = read_cohort(fdg="pet")
    assert [Path(scan).name for scan in cohort.scans["fdg"]] == ["sub-1_pet.nii", "sub-2_pet.nii"]
    # Amyloid and tau have options of their own, so only other tracers get a note.
    assert len(cohort.notes) == ("XYZ" in other or "CIT" in other)
    scan = f"pet/{other.format(1)}"
    for read in (lambda: read_cohort(fdg=scan), lambda: FDGMasker().fit_transform([scan])):
        with pytest.raises(ValueError, match="was given as fdg, but"):
            read()


@pytest.mark.parametrize("name", ["sub-TAU_pet.nii", "TAU01_pet.nii", "amyloid_study/x_pet.nii"])
def test_ids_and_projects_are_no_tracers(files, name):
    files(name)
    assert tracer_of(Path(name)) is None


def test_sidecars_are_inherited(files):
    files(
        {
            "pet.json": '{"Outside": 1}',
            "bids/dataset_description.json": "{}",
            "bids/pet.json": '{"TracerName": "FDG", "Units": "Bq/mL"}',
            "bids/T1w.json": '{"EchoTime": 1}',
            "bids/rec-other_pet.json": '{"Units": "SUV"}',
            "bids/sub-2/sub-2_pet.json": '{"TracerName": "[18F]AV-45"}',
        },
        *(scans := [f"bids/sub-{k}/ses-a/pet/sub-{k}_ses-a_pet.nii.gz" for k in (1, 2)]),
    )
    assert read_sidecar(scans[1]) == {"TracerName": "[18F]AV-45", "Units": "Bq/mL"}
    assert tracer_of(Path(scans[1].replace("pet/sub", "pet/swsub"))) == "18FAV45"
    assert [Path(scan) for scan in read_cohort(fdg="bids").scans["fdg"]] == [Path(scans[0])]


def test_real_sidecars(real_data):
    sidecars = sorted((real_data / "pet_sidecars").rglob("*_pet.json"))
    tracers = [tracer_of(path.with_suffix(".nii.gz")) for path in sidecars]
    assert (len(tracers), tracers.count("fdg"), tracers.count(None)) == (11, 2, 0)


@pytest.mark.parametrize(
    ("modality", "one", "other"),
    [
        ("gm", "mwp1sub-{}.nii", "smwp1sub-{}.nii"),
        ("gm", "s6mwp1sub-{}.nii", "s8mwp1sub-{}.nii"),
        ("gm", "mwp1sub-{}.nii", "m0wp1sub-{}.nii"),
        ("gm", "mwmwp1sub-{}.nii", "mwp1sub-{}.nii"),
        ("fdg", "wsub-{}_fdg.nii", "swsub-{}_fdg.nii"),
        ("fdg", "sub-{}_suvr_cerebellum.nii", "sub-{}_suvr_pons.nii"),
        ("gm", "mwc1sub-{}.nii", "mwp1sub-{}.nii"),
        ("gm", MNI + "_label-GM_mod.nii", MNI + "_label-GM_probseg.nii"),
        ("gm", MNI + "_label-GM_mod.nii", "sub-{}_space-MNI152NLin6Asym_label-GM_mod.nii"),
        ("fdg", MNI + "_suvr-cerebellumPons_pet.nii", MNI + "_suvr-pons_pet.nii"),
        ("fdg", "sub-{}_rec-coregavg_pet.nii", "sub-{}_rec-coregiso_pet.nii"),
        ("fdg", "wsub-{}_pet.nii", "swsub-{}_pet.nii"),
        ("fdg", MNI + "_pet.nii", MNI + "_pvc-rbv_pet.nii"),
        (
            "fdg",
            ADNI % "Co-registered,_Averaged",
            ADNI % "Coreg,_Avg,_Std_Img_and_Vox_Siz,_Uniform_Resolution",
        ),
    ],
)
def test_one_kind_is_chosen_and_mixtures_are_refused(files, modality, one, other):
    files(*(f"maps/{name.format(k, k)}" for name in (one, other) for k in (1, 2)))
    cohort = read_cohort(**{modality: "maps"})
    assert [Path(scan).name for scan in cohort.scans[modality]] == [
        one.format(k, k) for k in (1, 2)
    ]
    assert str(cohort.making[modality]) in cohort.notes[0]
    mixture = [f"maps/{one.format(1, 1)}", f"maps/{other.format(2, 2)}"]
    with pytest.raises(ValueError, match="cannot be compared"):
        read_cohort(**{modality: mixture})
    with pytest.raises(ValueError, match="cannot be compared"):
        {"gm": GMMasker, "fdg": FDGMasker}[modality]().fit_transform(mixture)


@pytest.mark.parametrize(
    ("wanted", "other"),
    [
        ("FDG/sub-{}_pet.nii", "FDG/sub-{}_T1w.nii"),
        ("sub-{}_trc-FDG_pet.nii", "sub-{}_trc-FDG_space-MNI_mask.nii"),
        (MNI + "_res-1_pet.nii", MNI + "_res-2_pet.nii"),
        (MNI + "_pet.nii", "sub-{}_space-Colin27_pet.nii"),
    ],
)
def test_companions_and_copies_are_passed_over(files, wanted, other):
    files(*(f"maps/{name.format(k)}" for name in (wanted, other) for k in (1, 2)))
    found = list(map(Path, read_cohort(fdg="maps").scans["fdg"]))
    assert found == [Path("maps", wanted.format(k)) for k in (1, 2)]


def test_versions_of_a_pipeline_do_not_mix(files):
    for k, version in enumerate(("20.2.1", "20.2.7", "23.1.0")):
        made = json.dumps({"GeneratedBy": [{"Name": "fMRIPrep", "Version": version}]})
        scan = f"{k}/sub-{k}/anat/{MNI.format(k)}_label-GM_probseg.nii"
        files(scan, {f"{k}/dataset_description.json": made})
    assert read_cohort(gm="[01]/*/anat/*").making["gm"].version == "20.2"
    with pytest.raises(ValueError, match=r"version 20\.2.*version 23\.1"):
        read_cohort(gm="*/*/anat/*")


@pytest.mark.parametrize(
    ("prefix", "measure"), [("mwp1", "volume"), ("m0wp1", "relative volume"), ("wp1", "density")]
)
def test_the_measure_follows_the_making(study, tmp_path, prefix, measure):
    scan = shutil.copy(study["gm"].iloc[0], tmp_path / f"{prefix}a.nii.gz")
    cohort = read_cohort(gm=scan).extract()
    assert set(cohort.provenance.measures.values()) == {measure}
    assert set(column_measures(list(cohort.X), cohort.X.to_numpy()[0], Provenance())) == {measure}
    if measure == "density":
        with pytest.raises(ValueError, match="unmodulated"):
            GMMasker().fit_transform([scan])


def test_a_background_of_nan_is_no_tissue(study):
    masked = [
        changed(study["gm"].iloc[0], values=lambda gm, fill=fill: np.where(gm > 0.1, gm, fill))
        for fill in (0, np.nan)
    ]
    np.testing.assert_allclose(*GMMasker().fit_transform(masked), atol=1e-9)
    assert np.isnan(masked[1].dataobj).any()


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("meter", 1)])
@pytest.mark.parametrize("suffix", [".nii", ".hdr"])
def test_units_of_length_are_converted(study, tmp_path, unit, scale, suffix):
    right = changed(study["gm"].iloc[0])
    image = nib.Nifti1Image(right.dataobj, np.diag([scale] * 3 + [1]) @ right.affine)
    image.header.set_xyzt_units(unit)
    nib.save(image, path := tmp_path / f"a{suffix}")
    found = GMMasker().fit_transform([right, path, image])
    np.testing.assert_allclose(found[1:], found[[0, 0]], atol=1e-3)
    assert image.header.get_xyzt_units()[0] == unit


def test_unreadable_and_sideless_scans_are_listed(study, tmp_path, monkeypatch):
    right = changed(study["gm"].iloc[0])
    for name in ("with", "without"):
        nib.Spm2AnalyzeImage(right.dataobj, right.affine).to_filename(tmp_path / f"{name}.img")
    (tmp_path / "without.mat").unlink()
    (tmp_path / "odd.mnc").touch()
    load = nib.load
    monkeypatch.setattr(nib, "load", lambda f: 1 / 0 if f.endswith(".mnc") else load(f))
    tiny = nib.Nifti1Image(right.dataobj, right.affine * [[1e-3], [1e-3], [1e-3], [1]])
    scans = [tmp_path / name for name in ("with.img", "without.img", "odd.mnc")]
    failures = GMMasker().fit().extract([*scans, tiny]).failures
    assert list(failures) == [1, 2, 3]
    assert "left and right" in failures[1]
    assert "odd.mnc: it cannot be read" in failures[2]
    assert "unit" in failures[3]


def test_a_shifted_or_smoothed_map_is_marked_and_a_batch_is_refused(study, decoder, tmp_path):
    save_model(decoder, tmp_path / "model")
    decoder, scan = load_model(tmp_path / "model"), study["gm"].iloc[0]
    new = {
        "same": changed(scan),
        "shrunken": changed(scan, values=lambda gm: 0.7 * gm**1.3),
        "shifted": changed(scan, by=(0, -3, 0)),
        "smoothed": smooth_img(scan, 6),
    }
    for name, image in new.items():
        image.to_filename(tmp_path / f"sub-{name}.nii")
    for _ in ("measured", "cached"):
        masker = GMMasker(memory=tmp_path / "cache")
        with pytest.warns(UnlikeTrainingWarning, match="2"):
            cohort = read_cohort(gm=tmp_path).extract(masker, like=decoder.making_)
        marked = cohort.quality["unusual"].str.contains("3 mm from|smoother")
        assert list(marked.index[marked]) == ["sub-shifted", "sub-smoothed"]
    with pytest.warns(UnlikeTrainingWarning):
        alone = decoder.predict_risk([tmp_path / "sub-smoothed.nii"])[0]
    assert alone == pytest.approx(decoder.estimator_.predict_risk(cohort.X)[-1])
    for name in ("shifted", "smoothed"):
        (tmp_path / name).mkdir()
        for k in range(3):
            new[name].to_filename(tmp_path / name / f"sub-{k}.nii")
        with (
            pytest.raises(ValueError, match="typical gm scan"),
            pytest.warns(UnlikeTrainingWarning),
        ):
            predict_cohort(decoder, gm=tmp_path / name)
    with pytest.raises(ValueError, match=r"SPM.*CAT12"):
        decoder.predict([shutil.copy(scan, tmp_path / "mwc1a.nii.gz")])


def test_an_external_cohort_must_be_made_alike(study):
    scans, y = list(study["gm"]), study["diagnosis"].to_numpy()
    external = [changed(scan, by=(4, 0, 0)) for scan in scans], y
    with pytest.raises(ValueError, match="4 mm from"):
        compare(["stage"], scans, y, target=TARGET, masker=GMMasker(), external=external)


def test_a_study_of_smoothed_and_unsmoothed_maps_is_refused(study, decoder):
    scans = [smooth_img(s, 8) if k < 5 else s for k, s in enumerate(study["gm"])]
    with pytest.raises(ValueError, match=r"5 scans.*smoother.* 19"):
        decoder.extract(scans)


def test_real_maps_of_other_people_and_atrophy_pass(real_data):
    scans = sorted((real_data / "aomic_gm").glob("*_mod.nii.gz"))
    training = read_cohort(gm=scans[:5]).extract().making

    def atrophy(gm):
        thinner = (gm + ndimage.grey_erosion(gm, 3)) / 2
        return thinner * np.linspace(0.5, 1, len(gm))[:, None, None]

    coarser = resample_img(scans[5], 3 * np.eye(3), interpolation="linear")
    good = [*scans[5:], changed(scans[5], values=atrophy), coarser]
    bad = [smooth_img(scans[5], 4), changed(scans[5], by=(0, 0, 2))]
    with pytest.warns(UnlikeTrainingWarning):
        cohort = as_cohort(good + bad, of_scans=True).extract(like=training)
    assert (cohort.unusual["gm"] != "").tolist() == [False] * len(good) + [True] * len(bad)


@pytest.mark.parametrize("suffix", [".nii.gz", ".hdr"])
def test_maps_of_two_preprocess_methods_never_mix(study, decoder, tmp_path, suffix):
    old = study["gm"].iloc[0]
    nib.save(changed(old, mark=MARK), new := tmp_path / f"a{suffix}")
    with pytest.raises(ValueError, match="method 2"):
        GMMasker().fit_transform([old, new])
    assert len(decoder.predict([old])) == 1
    with pytest.raises(ValueError, match="method 2, but the training scans"):
        decoder.predict([new])
    with pytest.raises(ValueError, match="method 2"):
        read_cohort(gm=old).extract(like=read_cohort(gm=new).extract().making)


def test_the_report_says_how_the_maps_were_made(study, tmp_path):
    scans = [shutil.copy(scan, tmp_path / f"m0wp1{k}.nii.gz") for k, scan in enumerate(study["gm"])]
    y = study["diagnosis"].to_numpy()
    result = compare(["stage"], scans, y, target=TARGET, masker=GMMasker(), cv=2)
    assert "head size; scans: gm, modulated (non-linear only)" in unescape(
        str(result.generate_report())
    )


def test_extract_names_the_tissue_in_a_ventricle_and_models_still_match(study, decoder, tmp_path):
    extract_cohort(read_cohort(gm=list(study["gm"][:3])), tmp_path / "gm.tsv")
    names = pd.read_csv(tmp_path / "gm.tsv", sep="\t").filter(like="Ventricle").columns
    assert len(names) == 8
    assert names.str.endswith(" (GM)").all()
    found = predict_cohort(decoder, features=tmp_path / "gm.tsv")[0]
    np.testing.assert_allclose(found["risk"], decoder.predict_risk(list(study["gm"][:3])))
    assert read_cohort(features=tmp_path / "gm.tsv").features.shape == (3, 102)


@pytest.mark.parametrize("offset", [2.5, 4.5])
def test_a_decoder_predicts_the_scans_that_it_was_fitted_on(scans, offset):
    images = [changed(scans["fdg"].iloc[0], by=(0, 0, offset)), *scans["fdg"][1:24]]
    y = np.tile(["NC", "AD"], 12)
    decoder = StageTransferDecoder(FDGMasker())
    with warnings.catch_warnings(action="ignore"):
        risks = decoder.fit(images, y).predict_risk(images)
        assert decoder.predict_risk(images[:1])[0] == pytest.approx(risks[0], abs=1e-12)
        assert np.isfinite(cross_val_score(decoder, images, y, cv=2, scoring="roc_auc")).all()


def test_maps_of_scans_with_and_without_a_skull_never_mix(tmp_path):
    description = {"GeneratedBy": [{"Name": "nimdtl"}]}
    (tmp_path / "dataset_description.json").write_text(json.dumps(description))
    for name, stripped in {"sub-1": False, "sub-2": False, "sub-3": True}.items():
        (anat := tmp_path / name / "anat").mkdir(parents=True)
        (anat / f"{name}_desc-preproc_T1w.json").write_text(json.dumps({"SkullStripped": stripped}))
        (anat / f"{name}_space-MNI152NLin2009cSym_label-GM_mod.nii.gz").touch()
    assert read_cohort(gm=tmp_path / "sub-[12]/anat/*.gz").making["gm"].skull == "with"
    with pytest.raises(ValueError, match=r"sub-3.* without its skull"):
        read_cohort(gm=tmp_path)
