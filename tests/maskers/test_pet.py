"""Amyloid and tau: their references, their tracers, and quick forms of benchmarks/amyloid.py."""

import shutil
from copy import copy
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from nibabel.affines import apply_affine
from nilearn.image import get_data, resample_to_img
from sklearn.metrics import roc_auc_score

from nimdtl import (
    AmyloidMasker,
    FDGMasker,
    StageTransferClassifier,
    StageTransferDecoder,
    TauMasker,
    load_model,
    save_model,
)
from nimdtl._features import measure_named, structure_of
from nimdtl.atlases import load_atlas
from nimdtl.baselines import make_model
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort, write_scans

ATLAS = load_atlas("cerebra")
TARGET = ("sMCI", "pMCI")
MASKERS = (FDGMasker, AmyloidMasker, TauMasker)


@cache
def fitted(masker):
    return masker(all_regions=False).fit().set_output(transform="pandas")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Simulated scans in one folder. In `mixed`, every second amyloid scan is of florbetaben."""
    folder = tmp_path_factory.mktemp("study")
    cohort = make_cohort(6, modalities=("fdg", "amyloid", "tau"), missing={"tau": 0.25})
    people = write_scans(cohort, folder / "all", voxel_size=6)
    people["tracer"] = ["AV45", "FBB"] * 12
    (folder / "mixed").mkdir()
    for person, row in people.iterrows():
        shutil.copy(row["amyloid"], folder / "mixed" / f"{person}_trc-{row['tracer']}_pet.nii.gz")
    return folder, people


@pytest.mark.parametrize("tracer", ["FBB", "FBP", "FLUTE"])
def test_real_averages_agree_with_the_centiloid_regions(real_data, tracer):
    folder = real_data / "amyloid"
    paths = [folder / f"Template_{tracer}_{sign}.nii.gz" for sign in ("neg", "pos")]
    regions = fitted(AmyloidMasker).transform(paths)
    masks = [nib.load(folder / f"voi_{name}_2mm.nii.gz") for name in ("ctx", "WhlCbl")]
    names = [name for name in regions if structure_of(name) in measure_named("amyloid").higher]
    for path, ours in zip(paths, regions[names].mean(axis=1), strict=True):
        uptake = get_data(resample_to_img(path, masks[0], interpolation="linear"))
        cortex, cerebellum = (uptake[get_data(mask) > 0].mean() for mask in masks)
        assert ours == pytest.approx(cortex / cerebellum, rel=0.05)

    simulated = make_cohort((0, 30, 30, 0), modalities="amyloid")
    regions = regions.add_prefix("amyloid__")
    model = make_model("signature", target=TARGET).fit(simulated.X[regions.columns], simulated.y)
    negative, positive = model.predict_risk(regions)
    assert positive > negative


def test_real_fdg_given_as_amyloid_gets_a_warning(real_data):
    scan = nib.load(next((real_data / "fdg_template").glob("*.nii*")))
    unnamed = nib.Nifti1Image(scan.get_fdata(), scan.affine)
    with pytest.warns(UserWarning, match="FDG"):
        fitted(AmyloidMasker).transform([unnamed])


def test_with_twelve_simulated_labels_amyloid_and_its_signature_both_help():
    test = make_cohort((0, 1000, 1000, 0), modalities=("gm", "amyloid"), random_state=99)

    def auc(columns, signature):
        model, found = StageTransferClassifier(target=TARGET, signature=signature), []
        for seed in range(8):
            train = make_cohort((0, 6, 6, 0), modalities=test.modalities, random_state=seed)
            model.fit(train.X[columns], train.y)
            found.append(roc_auc_score(test.y == "pMCI", model.predict_risk(test.X[columns])))
        return np.mean(found)

    both, mri = test.X.columns, test.X.filter(like="gm__").columns
    assert auc(both, "auto") > 0.01 + max(auc(mri, "auto"), auc(both, None))


def test_amyloid_is_divided_by_the_whole_cerebellum():
    uptake = {name: 3.0 if "Cerebellum White" in name else 1.0 for name in ATLAS.names}
    scan = ATLAS.paint(uptake)
    whole = ATLAS.paint({name: 1 for name in ATLAS.names if "Cerebel" in name or "Vermal" in name})
    found = fitted(AmyloidMasker).transform([scan])
    level = get_data(scan)[get_data(whole) > 0].mean()
    assert found["Left Precuneus"].item() == pytest.approx(1 / level)
    assert found.filter(regex="Cerebel|Vermal").empty


def test_tau_above_the_middle_of_the_cerebellum_leaves_its_reference_alone():
    height = apply_affine(ATLAS.affine, np.moveaxis(np.indices(ATLAS.shape), 0, -1))[..., 2]
    scan = nib.Nifti1Image(np.where(height > -30, 2, 1).astype("f4"), ATLAS.affine)
    tau, fdg = (fitted(one).transform([scan])["Left Precuneus"] for one in (TauMasker, FDGMasker))
    assert tau.item() == pytest.approx(2)
    assert fdg.item() < 1.8


@given(
    masker=st.sampled_from(MASKERS),
    voxels=arrays("f8", (6, 7, 6), elements=st.floats(0.5, 4)),
    dose=st.floats(1e-3, 1e5),
    flip=st.tuples(*[st.sampled_from([1, -1])] * 3),
    axes=st.permutations(range(3)),
)
def test_suvr_depends_on_neither_the_dose_nor_the_order_of_voxels(masker, voxels, dose, flip, axes):
    scan = nib.Nifti1Image(voxels, nib.affines.from_matvec(36 * np.eye(3), [-90, -126, -80]))
    stored = nib.Nifti1Image(dose * voxels, scan.affine).as_reoriented(np.transpose([axes, flip]))
    plain = copy(fitted(masker)).set_params(check_scans=False)
    before, after = plain.transform([scan, stored]).to_numpy()
    np.testing.assert_allclose(after, before, rtol=1e-4)
    spread = voxels.max() / voxels.min()
    assert 0.999 / spread <= before.min() <= before.max() <= 1.001 * spread


def test_each_modality_takes_its_own_tracer_from_a_folder(study):
    folder, people = study
    cohort = read_cohort(**dict.fromkeys(("fdg", "amyloid", "tau"), folder / "all"))
    for modality in cohort.scans:
        assert cohort.scans[modality].dropna().tolist() == people[modality].dropna().tolist()
    assert cohort.making["tau"].tracers == ["flortaucipir"]
    assert cohort.ledger.empty
    with pytest.raises(ValueError, match="no tau"):
        read_cohort(tau=folder / "mixed")


def test_an_unknown_tracer_is_taken_once_its_kind_is_named(study, tmp_path):
    scan = Path(shutil.copy(study[1]["amyloid"].iloc[0], tmp_path / "sub-1_pet.nii.gz"))
    (tmp_path / "pet.json").write_text('{"TracerName": "XY123"}')
    with pytest.raises(ValueError, match="trc-tau"):
        read_cohort(tau=tmp_path)
    scan.rename(tmp_path / "sub-1_trc-tau_pet.nii.gz")
    assert len(read_cohort(tau=tmp_path)) == 1


def test_two_tracers_need_the_tracer_as_the_site(study):
    folder, people = study
    people = people[["diagnosis", "site", "tracer"]]
    for site in (None, "site"):
        with pytest.raises(ValueError, match="--site"):
            read_cohort(people, diagnosis="diagnosis", amyloid=folder / "mixed", site=site)
    with pytest.raises(ValueError, match="florbetaben"):
        fitted(AmyloidMasker).transform(str(folder / "mixed" / "*"))
    cohort = read_cohort(people, diagnosis="diagnosis", amyloid=folder / "mixed", site="tracer")
    decoder = StageTransferDecoder(target=TARGET).fit(cohort)
    assert decoder.making_["amyloid"].tracers == ["florbetaben", "florbetapir"]
    assert np.isfinite(decoder.predict_risk(cohort)).all()


def test_a_saved_model_predicts_alike_and_refuses_a_new_tracer(study, tmp_path):
    folder, people = study
    scans = {"amyloid": folder / "all", "tau": folder / "all"}
    cohort = read_cohort(people[["diagnosis"]], diagnosis="diagnosis", **scans)
    decoder = StageTransferDecoder(target=TARGET).fit(cohort)
    save_model(decoder, tmp_path / "model.nimdtl")
    loaded = load_model(tmp_path / "model.nimdtl")
    np.testing.assert_allclose(loaded.predict_risk(cohort), decoder.predict_risk(cohort))
    with pytest.raises(ValueError, match="florbetaben"):
        loaded.predict_risk(read_cohort(amyloid=folder / "mixed" / "*FBB*"))


def test_the_commands_take_both_and_a_table_remembers_its_tracer(study, tmp_path, monkeypatch):
    folder, people = study
    monkeypatch.chdir(tmp_path)
    scans = ["--amyloid", str(folder / "all"), "--tau", str(folder / "all"), "--n-jobs", "1"]
    labels = [str(folder / "all" / "participants.tsv"), "--diagnosis", "diagnosis"]
    assert main(["extract", *scans, "--out", "pet.tsv"]) == 0
    for name, source in (("scans", scans), ("table", ["--features", "pet.tsv"])):
        assert main(["fit", *labels, "--target", *TARGET, *source, "--out", f"{name}.nimdtl"]) == 0
        assert main(["predict", f"{name}.nimdtl", *source, "--out", f"{name}.tsv"]) == 0
    risks = [pd.read_csv(f"{name}.tsv", sep="\t")["risk"] for name in ("scans", "table")]
    assert len(risks[0]) == len(people)
    np.testing.assert_allclose(*risks, atol=0.01)

    other = ["--amyloid", str(folder / "mixed" / "*FBB*"), *scans[2:]]
    assert main(["extract", *other, "--out", "other.tsv"]) == 0
    assert main(["predict", "table.nimdtl", "--features", "other.tsv"]) == 1
