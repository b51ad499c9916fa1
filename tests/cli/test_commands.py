import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nimdtl import StageTransferClassifier, load_model
from nimdtl._records import write_table
from nimdtl.datasets import make_cohort
from nimdtl.evaluation._jobs import Checkpoint
from nimdtl.maskers._base import AtlasMasker
from nimdtl.workflows import predict_cohort, run_demo

TASK = "participants.tsv --target sMCI pMCI"
QUICK = f"evaluate {TASK} --models pooled --cv 3 --out out"


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture
def scans_read(monkeypatch):
    """Grows by one for each volume that is measured, and not served from a cache."""
    calls, measure = [], AtlasMasker._measure

    def counted(self, volume):
        calls.append(None)
        return measure(self, volume)

    monkeypatch.setattr(AtlasMasker, "_measure", counted)
    return calls


def test_extract_real_maps(nimdtl, real_data):
    nimdtl(f"extract --gm {real_data}/aomic_gm/*_mod.nii.gz --out gm.tsv")
    table = read("gm.tsv").set_index("participant_id")
    assert table.shape == (10, 102)
    assert table["Left Hippocampus"].between(3.3, 4.6).all()
    assert sorted(path.name for path in Path().iterdir()) == [
        ".gm.tsv.nimdtl-files.json",
        "gm.tsv",
        "gm.tsv.json",
    ]


def test_evaluate_real_volumes(nimdtl, real_data):
    oasis = real_data / "oasis1"
    printed = nimdtl(
        f"evaluate {oasis}/participants.csv --features {oasis}/volumes.csv --diagnosis CDR "
        "--stages 0 0.5 1,2 --target 0 0.5 --models mdtl ot svm --out results"
    )
    auc = read("results/summary.tsv").set_index("model")["auc"]
    assert auc["mdtl"] >= 0.79
    last_lines = [line.split()[:2] for line in printed.splitlines()[-3:]]
    assert last_lines == [[name, f"{auc[name]:.3f}"] for name in ("mdtl", "ot", "svm")]
    assert len(read("results/ledger.tsv")) == 403 - 188
    for pattern in (
        "predictions.tsv",
        "regions.tsv",
        "report.html",
        "maps/*.nii.gz",
        "figures/*.svg",
    ):
        assert list(Path("results").glob(pattern))
    assert len([path for path in Path("results").rglob("*") if path.is_file()]) < 40


def test_label_real_visits_and_use_them(nimdtl, real_data):
    oasis = real_data / "oasis2"
    printed = nimdtl(f"label {oasis}/oasis_longitudinal.csv --out labels.tsv")
    assert "column `progression`: AD (11), CN (83), pMCI (13), sMCI (11)" in printed
    assert "exists already" in nimdtl(f"label {oasis}/oasis_longitudinal.csv --out labels.tsv", 1)
    printed = nimdtl(
        "fit labels.tsv --diagnosis progression --target sMCI pMCI --out model "
        f"--features {oasis}/oasis_longitudinal_hippocampus.csv"
    )
    assert "118 rows of 118 people" in printed


def test_bad_scans_are_listed_together_and_good_work_is_kept(nimdtl, study, scans_read):
    shutil.copytree("gm", "mine")
    bad = sorted(Path("mine").iterdir())[3:5]
    for path in bad:
        path.write_bytes(path.read_bytes()[:500])
    message = nimdtl("extract --gm mine --out gm.tsv", status=1)
    assert all(path.name in message for path in bad)
    assert len(scans_read) == len(study.table) - 2
    nimdtl("extract --gm mine --out gm.tsv --skip-bad-scans")
    assert len(scans_read) == len(read("gm.tsv")) == len(study.table) - 2
    assert list(read("gm_ledger.tsv")["reason"]) == ["bad gm scan"] * 2


def test_a_stopped_evaluation_resumes(nimdtl, study, no_pictures, scans_read, monkeypatch):
    saved, save = [], Checkpoint.save

    def stop_once(self, key, arrays):
        save(self, key, arrays)
        saved.append(key)
        if len(saved) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", stop_once)
    nimdtl(f"{QUICK} --gm gm", status=130)
    nimdtl(f"{QUICK} --gm gm")
    assert len(scans_read) == len(study.table)
    assert len(saved) == len(set(saved)) > 2
    assert "earlier results" in nimdtl(f"{QUICK} --gm gm", status=1)
    resumed = read("out/predictions.tsv")
    assert not list(Path("out").glob("*cache*"))
    nimdtl(f"{QUICK} --gm gm --overwrite")
    pd.testing.assert_frame_equal(read("out/predictions.tsv"), resumed)


@pytest.mark.parametrize(
    ("options", "recorded"),
    [
        ("--cv 80/20 --repeats 2", {"cv": "80/20", "n_folds": 2}),
        ("--cv site --site site", {"site": "site", "n_folds": 2}),
        ("--confounds age sex --clinical icv", {"confounds": ["age", "sex"]}),
        ("--permutations 3 --seed 7", {"n_permutations": 3, "random_state": 7}),
        ("--target NC sMCI,pMCI --exclude AD", {"target": [["NC"], ["sMCI", "pMCI"]]}),
    ],
)
def test_protocols(nimdtl, study, no_pictures, options, recorded):
    nimdtl(f"{QUICK} --features volumes.tsv {options}")
    settings = json.loads(Path("out/run.json").read_text())
    assert {name: settings[name] for name in recorded} == recorded
    assert set(read("out/regions.tsv")["region"]) == set(study.volumes)


def test_an_external_cohort_is_tested_on_the_frozen_model(nimdtl, study, no_pictures):
    other = make_cohort(5, random_state=1)
    ids = pd.Index([f"=x{k}" for k in range(20)], name="participant_id")
    volumes = (other.X / other.healthy * study.volumes.mean())[study.volumes.columns].set_axis(ids)
    write_table(volumes.iloc[:, ::-1], "theirs.tsv")
    write_table(other.y.str.upper().set_axis(ids).to_frame(), "them.tsv")
    nimdtl(
        f"evaluate {TASK} --features volumes.tsv --models stage --out out "
        "--external them.tsv --external-features theirs.tsv"
    )
    model = StageTransferClassifier(other.target).fit(study.volumes, study.table["diagnosis"])
    expected = model.predict_risk(volumes[other.y.isin(other.target).to_numpy()])
    predictions = read("out/predictions.tsv")
    np.testing.assert_allclose(predictions["risk"], expected)
    assert predictions["participant_id"].str.startswith("'=x").all()


def test_a_model_of_scans_predicts_alone_as_in_a_batch_in_another_process(nimdtl, study):
    nimdtl(f"fit {TASK} --gm gm --out model")
    nimdtl("predict model --gm gm --out all.tsv")
    batch = read("all.tsv")
    model = StageTransferClassifier(("sMCI", "pMCI")).fit(study.volumes, study.table["diagnosis"])
    np.testing.assert_allclose(batch["risk"], model.predict_risk(study.volumes))
    effects = (np.log(study.volumes) - np.log(study.volumes).mean()) * model.coef_[0]
    assert list(batch["region_1"]) == list(effects.abs().idxmax(axis=1))

    scan = study.table["gm"].iloc[0]
    alone = [sys.executable, "-m", "nimdtl", "predict", "model", "--gm", scan, "--out", "one.tsv"]
    subprocess.run(alone, check=True, capture_output=True)
    pd.testing.assert_frame_equal(read("one.tsv"), batch[:1], atol=1e-12, rtol=0)
    assert load_model("model").predict_risk([scan]) == pytest.approx(batch["risk"][0])
    assert f"P(pMCI) = {batch['probability'][0]:.3f}" in nimdtl(f"predict model --gm {scan}")
    assert "reads gm scans, not fdg" in nimdtl("predict model --fdg fdg", status=1)
    Path("wc1new.nii.gz").symlink_to(scan)
    assert "unmodulated" in nimdtl("predict model --gm wc1new.nii.gz", status=1)


def test_a_model_brings_its_covariates_and_no_trace_of_anyone(nimdtl, study):
    nimdtl(
        f"fit {TASK} --gm gm --fdg fdg --confounds age sex --site site --clinical icv --out model"
    )
    with zipfile.ZipFile("model") as archive:
        assert not any(word in archive.read("model.json") for word in (b"sub-", b"cache", b".nii"))
    assert "needs a participants table" in nimdtl("predict model --gm gm --fdg fdg", status=1)
    nimdtl("predict model participants.tsv --gm gm --fdg fdg --out both.tsv")
    X = study.table.rename(columns={"icv": "clinical__icv"})
    np.testing.assert_allclose(read("both.tsv")["risk"], load_model("model").predict_risk(X))
    assert "Kept without fdg" in nimdtl("predict model participants.tsv --gm gm --out gm.tsv")
    assert (read("gm.tsv")["n_missing"] >= 90).all()


def test_a_model_of_tables_matches_columns_by_name(nimdtl, study):
    nimdtl(f"fit {TASK} --features volumes.tsv --out model")
    write_table(study.volumes.iloc[::-1, ::-1].assign(MMSE=30), "turned.csv")
    nimdtl("predict model --features turned.csv --out out.tsv")
    expected = load_model("model").predict_risk(study.volumes)
    np.testing.assert_allclose(read("out.tsv")["risk"], expected)
    write_table(study.volumes.add_suffix("_aal"), "other.tsv")
    assert "The model needs" in nimdtl("predict model --features other.tsv", status=1)
    assert "--features" in nimdtl("predict model --gm gm", status=1)


def test_a_table_of_one_modality_is_enough_to_predict(nimdtl, study):
    write_table(study.volumes**0.5, "uptake.tsv")
    nimdtl(f"fit {TASK} --features gm=volumes.tsv fdg=uptake.tsv --out model")
    assert "Kept without fdg" in nimdtl("predict model --features gm=volumes.tsv --out out.tsv")
    model = load_model("model")
    X = study.volumes.add_prefix("gm__").reindex(columns=model.feature_names_in_)
    np.testing.assert_allclose(read("out.tsv")["risk"], model.predict_risk(X))
    assert "The model needs gm__" in nimdtl("predict model --features wm=volumes.tsv", status=1)


def test_the_demo_replaces_only_a_demo(tmp_path, no_pictures):
    assert "simulated" in str(run_demo(tmp_path, n_subjects=(5, 3, 3, 5)))
    (notes := tmp_path / "simulated/gm/notes.txt").write_text("mine")
    run_demo(tmp_path, n_subjects=(4, 3, 3, 4))
    assert notes.read_text() == "mine"
    assert len(list(notes.parent.glob("*.nii.gz"))) == 14
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(FileExistsError, match="did not write it"):
        run_demo(tmp_path, n_subjects=6)


def test_features_in_other_units_are_refused():
    cohort = make_cohort(10, n_regions=8)
    model = StageTransferClassifier(cohort.target).fit(cohort.X, cohort.y)
    with pytest.raises(ValueError, match="same units"):
        predict_cohort(model, features=1000 * cohort.X)
