"""No command loses a user's file, shares an output with another run, or publishes a name."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from nimdtl._utils.files import atomic_path
from nimdtl.atlases import load_atlas
from nimdtl.cohort import find_images, read_cohort
from nimdtl.evaluation import results_folder
from nimdtl.workflows import fit_cohort
from nimdtl.workflows._outputs import single_output

TASK = "participants.tsv --target sMCI pMCI"
EVALUATE = f"evaluate {TASK} --models pooled --cv 2 --out out"
TABLES = f"{EVALUATE} --features volumes.tsv"
KILLED = """
import os
from nimdtl._utils.files import atomic_path
from nimdtl.evaluation import results_folder
from nimdtl.workflows._outputs import single_output

with (
    results_folder("out", overwrite=False) as outputs,
    single_output("model", overwrite=False, inputs=[]),
    atomic_path("model") as model,
    atomic_path("out/.nimdtl-cache/folds/a.npz") as fold,
):
    for draft in (outputs.drafts / "predictions.tsv", model, fold):
        draft.write_text("half")
    os._exit(9)
"""


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def hidden():
    return {str(path) for pattern in (".*", "out/**/.*") for path in Path().glob(pattern)}


def test_overwriting_keeps_the_scans_in_the_folder_of_maps(nimdtl, study, no_pictures):
    scans = contents(shutil.copytree("gm", "out/maps"))
    nimdtl(f"{EVALUATE} --gm out/maps")
    nimdtl(f"{EVALUATE} --gm out/maps --overwrite")
    assert contents("out/maps") == scans


@pytest.mark.parametrize("name", ["regions.tsv", "subgroups.tsv", "maps/pooled_weight.nii.gz"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_with_an_outputs_name_stops_the_run_at_once(
    nimdtl, study, no_pictures, monkeypatch, name, after_a_run
):
    if after_a_run:
        nimdtl(TABLES)
    with atomic_path(Path("out", name)) as draft:
        draft.write_text("mine")
    before = contents("out")
    monkeypatch.setattr("nimdtl.workflows._evaluate.compare", None)
    assert "nimdtl did not write it" in nimdtl(f"{TABLES} --overwrite", status=1)
    assert contents("out") == before


def test_a_record_reaches_no_file_outside_its_folder(nimdtl, study, no_pictures):
    nimdtl(TABLES)
    shutil.copy("out/summary.tsv", "kept.tsv")
    record = Path("out/.nimdtl-files.json")
    files = json.loads(record.read_text())
    record.write_text(json.dumps(files | {"../kept.tsv": files["summary.tsv"]}))
    nimdtl(f"{TABLES} --overwrite")
    assert Path("kept.tsv").exists()


@pytest.mark.parametrize(
    "line",
    [
        f"fit {TASK} --features vol*.tsv --out volumes.tsv",
        f"fit {TASK} --features volumes.tsv --out ./participants.tsv",
        "label participants.tsv --out participants.tsv",
        "predict model --features volumes.tsv --out model",
        "extract --gm gm --atlas mine.nii.gz --out mine.tsv",
    ],
)
def test_an_input_is_never_replaced(nimdtl, study, line):
    if "model" in line:
        nimdtl(f"fit {TASK} --features volumes.tsv --out model")
    if "mine" in line:
        load_atlas().labels_img.slicer[::4, ::4, ::4].to_filename("mine.nii.gz")
        load_atlas().lut.to_csv("mine.tsv", sep="\t", index=False)
    out = Path(line.split()[-1])
    before = out.read_bytes()
    assert "is an input of this run" in nimdtl(f"{line} --overwrite", status=1)
    assert out.read_bytes() == before


def test_python_keeps_its_inputs_too(nimdtl, study):
    cohort = read_cohort("participants.tsv", diagnosis="diagnosis", gm="gm")
    with pytest.raises(FileExistsError, match="is an input"):
        fit_cohort(cohort, study.table["gm"].iloc[0], target=("sMCI", "pMCI"), overwrite=True)


def test_side_files_are_replaced_only_if_a_run_wrote_them(nimdtl, study):
    line = f"fit {TASK} --features volumes.tsv --out model --overwrite"
    ledger, folder = Path("model_ledger.tsv"), Path("model.nimdtl-cache")
    folder.mkdir()
    ledger.write_text("mine")
    assert "nimdtl did not write it" in nimdtl(line, status=1)
    assert ledger.read_text() == "mine"
    ledger.unlink()
    nimdtl(f"{line} --exclude AD")
    assert "diagnosis excluded" in ledger.read_text()
    nimdtl(line)
    assert (ledger.exists(), folder.exists(), hidden()) == (False, True, set())


def test_a_second_run_on_one_output_is_refused(nimdtl, study):
    with results_folder("out", overwrite=False), single_output("x.tsv", overwrite=False, inputs=[]):
        for line in (TABLES, "demo --out out", "extract --gm gm --out x.tsv"):
            assert "Another run" in nimdtl(f"{line} --overwrite", status=1)
        nimdtl(f"fit {TASK} --features volumes.tsv --out model")
    assert not hidden()


def test_a_drive_without_locks_is_named(nimdtl, study, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    assert "file system of out cannot lock files" in nimdtl(TABLES, status=1)


def test_the_next_run_clears_what_a_killed_one_left(nimdtl, study, no_pictures):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert len(hidden()) == 7
    nimdtl(TABLES)
    nimdtl(f"fit {TASK} --features volumes.tsv --out model")
    assert hidden() == {str(Path("out/.nimdtl-files.json"))}


def test_a_table_named_after_the_atlas_is_not_its_label_table(nimdtl, study):
    load_atlas().labels_img.slicer[::2, ::2, ::2].to_filename("mine.nii.gz")
    names = load_atlas("mine.nii.gz").names
    nimdtl(f"extract --gm {study.table['gm'].iloc[0]} --atlas mine.nii.gz --out mine.tsv")
    assert load_atlas("mine.nii.gz").names == names


def test_shared_files_name_no_one_and_results_are_no_scans(nimdtl, study, tmp_path):
    people = pd.read_csv("participants.tsv", sep="\t")
    ids = people["participant_id"].unique()
    people["age"] = people["age"].round()
    # The oldest person is alone in a group, whose mean would be their age.
    people.loc[people["participant_id"] == ids[1], ["diagnosis", "age"]] = "FTD", 104
    people[people["participant_id"] != ids[0]].to_csv("p.tsv", sep="\t", index=False)
    load_atlas().labels_img.slicer[::2, ::2, ::2].to_filename("mine.nii.gz")
    nimdtl(
        f"evaluate {tmp_path}/p.tsv --target sMCI pMCI --models target-only --cv 2 --confounds age "
        f"--gm {' '.join(study.table['gm'])} --atlas {tmp_path}/mine.nii.gz "
        f"--cache {tmp_path}/kept-features --out {tmp_path}/out --stages NC sMCI pMCI AD FTD"
    )
    for name in ("report.html", "run.json"):
        text = Path("out", name).read_text(encoding="utf-8")
        private = [*ids, tmp_path.name, study.folder.name, "kept-features", ">104"]
        assert [word for word in private if word in text] == []
    assert ids[0] in Path("out/ledger.tsv").read_text()
    assert any(Path("out/maps").glob("*.nii.gz"))
    scan = Path(shutil.copy(study.table["gm"].iloc[0], "out/maps"))
    assert find_images("out") == find_images("out/**/*.nii.gz") == [scan]
