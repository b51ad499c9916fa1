import errno
import json
import shutil

import pandas as pd
import pytest

from nimdtl import compare


@pytest.fixture(scope="module")
def result(cohort):
    return compare(
        ["pooled"], cohort.X, cohort.y, target=cohort.target, cv="80/10/10", atlas="cerebra"
    )


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results") / "new"
    result.save(folder)
    return folder


def write_later(result, folder, figure_format):
    (folder / "report.html").write_text("later")


def test_the_files_hold_the_result(result, saved):
    tables = ["comparisons", "folds", "predictions", "regions", "summary", "validation"]
    tables += ["confusion", "decision_curve"]
    expected = {
        ".nimdtl-files.json",
        "figures",
        "maps",
        "quality.tsv",
        "report.html",
        "run.json",
        *(f"{name}.tsv" for name in tables),
    }
    assert {path.name for path in saved.iterdir()} == expected
    summary = pd.read_csv(saved / "summary.tsv", sep="\t", index_col="model")
    pd.testing.assert_frame_equal(summary, result.summary, check_dtype=False)
    run = json.loads((saved / "run.json").read_text())
    assert run == result.settings
    assert (run["target"], run["cv"]) == ([["sMCI"], ["pMCI"]], "80/10/10")
    assert any(saved.glob("maps/*.nii.gz"))


def test_earlier_results_are_not_overwritten_unasked(result, saved):
    with pytest.raises(FileExistsError, match="holds earlier results"):
        result.save(saved)


def test_overwriting_is_all_or_nothing(result, saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "copy")
    (folder / "notes.txt").write_text("mine")

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents()
    monkeypatch.setattr("nimdtl.report.write_report", fail)
    with pytest.raises(OSError, match="No space"):
        result.save(folder, overwrite=True)
    assert contents() == before
    monkeypatch.setattr("nimdtl.report.write_report", write_later)
    result.save(folder, overwrite=True)
    assert not any((folder / "maps").iterdir())
    assert [(folder / name).read_text() for name in ("report.html", "notes.txt")] == [
        "later",
        "mine",
    ]


def test_results_without_a_record_are_the_users_files(result, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "copy")
    (folder / ".nimdtl-files.json").unlink()
    with pytest.raises(FileExistsError, match="move it"):
        result.save(folder, overwrite=True)
