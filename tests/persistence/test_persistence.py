import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from nimdtl import (
    FDGMasker,
    GMMasker,
    MultimodalMasker,
    StageTransferClassifier,
    StageTransferDecoder,
    load_model,
    save_model,
)
from nimdtl._features import roles_of
from nimdtl.baselines import make_model
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.persistence._schema import KINDS, Field, number

TARGET = ("sMCI", "pMCI")


@pytest.fixture(scope="module")
def cohort():
    return make_cohort((19, 17, 14, 23), n_regions=5, modalities=("gm", "fdg"), best_auc=0.95)


@pytest.fixture
def saved(cohort, tmp_path):
    save_model(StageTransferClassifier(TARGET).fit(cohort.X, cohort.y), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["stage", "mdtl", "ot", "svm", "target-only", "pooled"])
def test_a_default_model_holds_nothing_of_a_subject(name, cohort, tmp_path):
    save_model(make_model(name, target=TARGET).fit(cohort.X, cohort.y), tmp_path / "model")
    Z = ((cohort.X - cohort.X.mean()) / cohort.X.std(ddof=0)).to_numpy()
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert cohort.X.index[0] not in archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist()[1:]]
    numbers = np.concatenate([a.ravel() for a in arrays if a.dtype.kind == "f"])
    assert not np.isclose(numbers[:, None], np.append(Z, cohort.X), rtol=1e-9, atol=0).any()
    assert not {size for a in arrays for size in a.shape} & {73, 17 + 14}


def test_a_decoder_predicts_identically_in_another_process(scans, tmp_path):
    masker = MultimodalMasker({"gm": GMMasker(), "fdg": FDGMasker()})
    decoder = StageTransferDecoder(masker, TARGET, confounds=["age", "sex"], site="site")
    table = scans.assign(site=np.arange(len(scans)) % 2)
    save_model(decoder.fit(table, table["diagnosis"]), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert scans.index[0] not in archive.read("model.json").decode()
    table[:5].to_pickle(tmp_path / "new")
    script = (
        "import nimdtl, pandas; model, new = nimdtl.load_model('model'), pandas.read_pickle('new');"
        "print([*model.predict_risk(new).tolist(), *model.predict_risk(new[4:]).tolist()])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = decoder.predict_risk(table[:5]).tolist()
    assert json.loads(printed) == [*expected, expected[4]]


@pytest.mark.parametrize("as_given", [str, Path])
def test_a_model_names_no_file_and_needs_none(as_given, tmp_path):
    folder = tmp_path / "private"
    folder.mkdir()
    labels = np.arange(8, dtype=np.int16).reshape(2, 2, 2) // 2
    nib.Nifti1Image(labels, np.eye(4)).to_filename(folder / "atlas.nii")
    nib.Nifti1Image(np.int16(labels == 0), np.eye(4)).to_filename(folder / "mask.nii")
    (folder / "names.tsv").write_text("index\tname\n1\tA\n2\tB\n3\tC\n")
    atlas, mask, lut, memory = (
        as_given(folder / name) for name in ("atlas.nii", "mask.nii", "names.tsv", "cache")
    )
    maskers = {
        "gm": GMMasker(Bunch(maps=atlas, lut=lut), memory=joblib.Memory(memory)),
        "fdg": FDGMasker(atlas, mask, lut=lut, memory=memory),
    }
    voxels = np.random.default_rng(0).uniform(0.3, 0.8, (12, 2, 2, 2))
    images = [nib.Nifti1Image(one, np.eye(4)) for one in voxels]
    scans, y = pd.DataFrame({"gm": images, "fdg": images}), TARGET * 6
    decoder = StageTransferDecoder(MultimodalMasker(maskers, memory=memory), TARGET).fit(scans, y)
    expected = decoder.predict_risk(scans)
    shutil.rmtree(folder)

    save_model(decoder, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not any(b"private" in archive.read(name) for name in archive.namelist())
    loaded = load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_risk(scans), expected)
    np.testing.assert_allclose(clone(loaded).fit(scans, y).predict_risk(scans), expected)
    assert decoder.masker.maskers["fdg"].atlas == atlas


def test_a_model_holds_its_columns_roles_and_nobodys_age(cohort, tmp_path):
    ages = np.random.default_rng(0).uniform(55, 90, len(cohort.y))
    table = cohort.X.assign(clinical__MMSE=ages % 7, age=ages, site=np.arange(len(ages)) % 2)
    model = adjusted(StageTransferClassifier(TARGET), ["age"], "site").fit(table, cohort.y)
    save_model(model, tmp_path / "model")
    assert roles_of(load_model(tmp_path / "model")) == roles_of(model)
    with zipfile.ZipFile(tmp_path / "model") as archive:
        document = json.loads(archive.read("model.json"))
    assert document["columns"] == {
        "regions": list(cohort.X),
        "clinical": ["clinical__MMSE"],
        "confounds": ["age"],
        "site": "site",
    }
    assert not np.isin(ages, load_model(tmp_path / "model").screen_.limits).any()


def test_a_masker_keeps_the_names_of_its_atlas_and_reference(tmp_path):
    save_model(FDGMasker().fit(), tmp_path / "model")
    assert load_model(tmp_path / "model").get_params() == FDGMasker().get_params()


def test_an_attribute_outside_the_schema_is_not_lost_in_silence(saved):
    model = load_model(saved)
    model.bias_ = 1.0
    with pytest.raises(ValueError, match=r"no place for its attributes \['bias_'\]"):
        save_model(model, saved)
    del model.bias_, model.transfer_
    with pytest.raises(ValueError, match=r"it lacks \['transfer_'\]"):
        save_model(model, saved)


def test_a_field_of_a_later_release_is_never_skipped(saved, monkeypatch):
    model = load_model(saved)
    model.cutoff_ = 0.4
    monkeypatch.setitem(KINDS["stage"].fields, "calibration.cutoff", Field("cutoff_", number))
    save_model(model, saved)
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"unknown \['calibration.cutoff'\].*upgrade"):
        load_model(saved)


def test_a_refusal_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save_model(StageTransferClassifier(), saved)
    with pytest.raises(ValueError, match="holds a LogisticRegression"):
        save_model(LogisticRegression().fit([[0], [1]], [0, 1]), saved)
    assert saved.read_bytes() == before
