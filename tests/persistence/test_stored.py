"""Files that earlier code wrote give the answers that it gave."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nimdtl
from nimdtl import load_model, save_model
from nimdtl.exceptions import ImpossibleValueWarning, UnlikeTrainingError
from nimdtl.persistence._migrations import _from_version_1
from nimdtl.persistence._schema import KINDS

FOLDER = Path(__file__).parent / "models"
STORED = {f"{path.parent.name}/{path.stem}": path for path in sorted(FOLDER.glob("*/*.nimdtl"))}
WRITER = str(FOLDER / "write_models.py")
answers = runpy.run_path(WRITER)["answers"]


def assert_as_stored(found, name):
    for key, expected in json.loads(STORED[name].with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(found[key], expected, 1e-6, 1e-9, err_msg=f"{name}: {key}")


@pytest.mark.parametrize("name", STORED)
def test_a_stored_file_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    model = load_model(STORED[name])
    assert_as_stored(answers(model), name)
    save_model(model, tmp_path / "model")
    assert_as_stored(answers(load_model(tmp_path / "model")), name)


def kinds_in(version, convert):
    kinds = set()
    for path in FOLDER.glob(f"{version}/*.nimdtl"):
        with zipfile.ZipFile(path) as archive:
            record = convert(json.loads(archive.read("model.json"))["model"])
        kinds |= set(re.findall(r'"kind": "([^"]+)"', json.dumps(record)))
    return kinds


def test_every_kind_of_record_is_stored():
    assert kinds_in("v3", dict) == KINDS.keys()
    assert len(kinds_in("v2", dict)) == 61
    assert len(kinds_in("v1", _from_version_1)) == 48


def test_stored_files_outlast_a_new_argument_and_new_private_names(tmp_path):
    package = tmp_path / "nimdtl"
    shutil.copytree(Path(nimdtl.__file__).parent, package, ignore=shutil.ignore_patterns("*.c"))
    changes = {
        r"\bweight_std_\b": "spread_",
        r"\bstandardizer_\b": "zscores_",
        r"\binverse_scale\b": "precision_root",
        r"\bLinearScorer\b": "AffineScorer",
        # Every masker gains an argument, and needs it to read a scan.
        r"(\n    check_scans: bool = True)": r"\1\n    gain: float = 1.0",
        r"(values = self._values\(.*\))": r"\1 * self.gain",
    }
    made = set()
    for file in set(package.rglob("*.py")) - {package / "persistence" / "_migrations.py"}:
        for old, new in changes.items():
            source, count = re.subn(old, new, file.read_text("utf-8"))
            if count:
                file.write_text(source, "utf-8")
                made.add(old)
    assert made == changes.keys()

    script = (
        "import json, nimdtl, runpy; assert nimdtl.GMMasker().gain == 1;"
        f"print(json.dumps(runpy.run_path({WRITER!r})['stored_answers']()))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    found = json.loads(printed)
    for name in STORED:
        assert_as_stored(found[name], name)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_stored_model_has_todays_rule_for_values(version):
    name = "fit-stage" if version == "v2" else "adjusted"
    model, rows = load_model(STORED[f"{version}/{name}"]), pd.read_csv(FOLDER / "rows.csv")
    rows = rows.loc[:, :"site"]
    for wrong in (
        rows.assign(site="elsewhere"),
        rows.assign(sex="x"),
        rows.assign(**(1000 * rows.iloc[:, :6])),
    ):
        with pytest.raises(UnlikeTrainingError, match="3 of 3"):
            model.predict(wrong)
    region = rows.columns[0]
    for column, value in ((region, 0), ("age", 999)):
        with pytest.warns(ImpossibleValueWarning):
            found = model.predict_risk(rows.assign(**{column: value}))
        np.testing.assert_array_equal(found, model.predict_risk(rows.assign(**{column: np.nan})))
    named = rows.rename(columns={"age": "confound__age", "site": "site__site"})
    np.testing.assert_array_equal(model.predict_risk(named), model.predict_risk(rows))


def test_a_decoder_of_version_1_refuses_maps_of_a_later_preprocess():
    making = load_model(STORED["v1/StageTransferDecoder"]).making_
    assert {modality: one.mark for modality, one in making.items()} == {"gm": "", "fdg": ""}
