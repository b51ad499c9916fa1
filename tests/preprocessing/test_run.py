"""Reruns, failures and the folder's books. A stand-in does the slow work."""

import json
import shutil
import sys

import joblib
import pytest

from nimdtl.cli import main
from nimdtl.preprocessing import _derivatives, _run, preprocess
from nimdtl.preprocessing._task import RESULTS, Outcome


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Two "scans", each holding the score that the stand-in will give it."""
    monkeypatch.setattr(_run, "find_spec", lambda name: True)
    monkeypatch.setattr(_derivatives, "version", lambda name: "1")
    (tmp_path / "raw").mkdir()
    for person in (1, 2):
        (tmp_path / "raw" / f"sub-{person}_T1w.nii").write_text("0.8")
    return tmp_path / "raw"


@pytest.fixture
def done(monkeypatch):
    """The sessions that have been processed."""
    names = []

    def stand_in(session, atlas, options, scratch):
        names.append(session.name)
        if not (score := float(session.t1.read_text())):
            return Outcome(problem="<b>=1+1")
        (scratch / RESULTS / "anat").mkdir(parents=True)
        (scratch / RESULTS / "anat" / f"{session.name}_mod.nii.gz").write_text("map")
        return Outcome("ok", scores={"icv": 1500.0, "template_r": score})

    monkeypatch.setattr(_run, "run_isolated", stand_in)
    return names


@pytest.fixture
def out(raw, done, tmp_path):
    """The folder after a first run."""
    preprocess(raw, out=tmp_path / "out")
    done.clear()
    return tmp_path / "out"


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "picsl_greedy", None)
    assert main(["preprocess", "--t1", "t1.nii", "--out", str(tmp_path / "out")]) == 1
    assert 'pip install "nimdtl[preprocess]"' in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_rerun_skips_finished_scans_even_if_they_moved(raw, out, done):
    moved = shutil.copytree(raw, raw.with_name("moved"), copy_function=shutil.copyfile)
    assert preprocess(moved, out=out)["status"].tolist() == ["ok", "ok"]
    assert done == []


def test_a_changed_scan_and_a_lost_file_are_redone(raw, out, done):
    (raw / "sub-1_T1w.nii").write_text("0.7")
    (out / "sub-2" / "anat" / "sub-2_mod.nii.gz").unlink()
    assert preprocess(raw, out=out)["template_r"].tolist() == [0.7, 0.8]
    assert done == ["sub-1", "sub-2"]


def test_a_later_batch_adds_to_the_table(raw, out):
    (raw / "sub-10_T1w.nii").write_text("0.9")
    table = preprocess(raw / "sub-10_T1w.nii", out=out)
    assert table["participant_id"].tolist() == ["sub-1", "sub-2", "sub-10"]


def test_a_scan_that_now_fails_loses_its_maps_but_not_the_users_files(raw, out, done):
    (out / "sub-1" / "anat" / "sub-1_notes.txt").write_text("mine")
    (raw / "sub-1_T1w.nii").write_text("0")
    for _ in range(2):
        with pytest.warns(UserWarning, match="1 of 2 failed"):
            preprocess(raw, out=out)
    assert done == ["sub-1", "sub-1"]
    assert [path.name for path in (out / "sub-1" / "anat").iterdir()] == ["sub-1_notes.txt"]
    assert "&lt;b&gt;=1+1" in (out / "quality.html").read_text(encoding="utf-8")


def test_an_interrupted_overwrite_leaves_no_old_map_or_row(raw, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_run, "run_isolated", interrupt)
    with pytest.raises(KeyboardInterrupt):
        preprocess(raw, out=out, fast=True, overwrite=True)
    assert not list(out.glob("**/*.nii.gz"))
    assert "sub-" not in (out / "participants.tsv").read_text()


def test_settings_are_never_mixed(raw, out, done):
    with pytest.raises(ValueError, match="fast False, not True"):
        preprocess(raw, out=out, fast=True)
    with pytest.raises(ValueError, match=r"\(sub-2\)"):
        preprocess(raw / "sub-1_T1w.nii", out=out, fast=True, overwrite=True)
    assert done == []
    preprocess(raw, out=out, fast=True, overwrite=True)
    assert done == ["sub-1", "sub-2"]


def test_maps_of_an_earlier_method_get_no_new_neighbours(raw, out, done):
    record = json.loads((path := out / "sub-2" / "sub-2_quality.json").read_text())
    record["pipeline"]["method"] = "nimdtl preprocess method 4"
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match=r"method 4, not .* \(sub-2\)"):
        preprocess(raw / "sub-1_T1w.nii", out=out, overwrite=True)
    assert done == []


def test_a_window_is_a_setting_like_any_other(raw, tmp_path, done):
    for window in [(30, 60), [30.0, 60.0]]:
        preprocess(raw, out=tmp_path / "out", pet_window=window)
    assert done == ["sub-1", "sub-2"]
    with pytest.raises(ValueError, match="pet_window"):
        preprocess(raw, out=tmp_path / "out", pet_window=(40, 60))


@pytest.mark.parametrize("window", [30, (60, 30), (-1, 5), "30 60", (0, float("nan"))])
def test_an_absurd_window_is_refused(raw, tmp_path, window):
    with pytest.raises(ValueError, match="pet_window"):
        preprocess(raw, out=tmp_path / "out", pet_window=window)


def test_a_folder_of_other_files_is_refused(raw, done):
    (raw / "dataset_description.json").write_text('{"Name": "mine"}')
    with pytest.raises(ValueError, match="holds other files"):
        preprocess(raw / "*.nii", out=raw, overwrite=True)
    assert json.loads((raw / "dataset_description.json").read_text()) == {"Name": "mine"}


def test_the_page_puts_an_unusual_scan_first(raw, out):
    for person in range(3, 11):
        (raw / f"sub-{person}_T1w.nii").write_text("0.62" if person == 7 else f"0.8{person}")
    preprocess(raw, out=out)
    page = (out / "quality.html").read_text(encoding="utf-8")
    assert page.count("<td>unusual</td>") == 1
    assert page.partition('<h3 id="')[2].startswith("sub-7")


def test_a_process_that_dies_is_a_failure_like_any_other(raw, tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "read_t1", lambda path: None)
    monkeypatch.setattr(_run.sys, "path", [str(tmp_path), *sys.path])
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(9)")
    with pytest.warns(UserWarning, match="2 of 2 failed.*status 9"):
        preprocess(raw, out=tmp_path / "out")


@pytest.mark.parametrize("width", [-1, float("nan"), 100])
def test_an_absurd_smoothing_is_refused(raw, tmp_path, width):
    with pytest.raises(ValueError, match="0 to 30 mm"):
        preprocess(raw, out=tmp_path / "out", pet_fwhm=width)


def test_runs_on_dask(raw, tmp_path):
    distributed = pytest.importorskip("distributed")

    (raw / "sub-2_T1w.nii").unlink()
    cluster = distributed.Client(processes=False, n_workers=1, dashboard_address=None)
    with cluster, joblib.parallel_config(backend="dask"), pytest.warns(UserWarning, match="1 of 1"):
        table = preprocess(raw, out=tmp_path / "out", n_jobs=-1)
    assert "sub-1_T1w.nii: it cannot be read" in table.loc[0, "problem"]


@pytest.mark.parametrize("name", ["participants.tsv", "sub-2/anat/sub-2_mod.nii.gz"])
def test_a_file_that_the_user_wrote_or_changed_stops_an_overwrite(raw, out, done, name):
    (out / name).write_text("mine")
    with pytest.raises(FileExistsError, match="did not write"):
        preprocess(raw, out=out, overwrite=True)
    assert ((out / name).read_text(), done) == ("mine", [])
    assert (out / "sub-1/anat/sub-1_mod.nii.gz").exists()


def test_a_users_file_under_the_name_of_a_new_map_is_kept(raw, out):
    shutil.copyfile(raw / "sub-1_T1w.nii", raw / "sub-3_T1w.nii")
    (mine := out / "sub-3/anat/sub-3_mod.nii.gz").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(FileExistsError, match="did not write"):
        preprocess(raw, out=out)
    assert mine.read_text() == "mine"


def test_an_output_given_as_a_scan_is_kept(out):
    with pytest.raises(FileExistsError, match="is an input"):
        preprocess(out / "sub-1/anat/sub-1_mod.nii.gz", out=out, overwrite=True)


def test_drafts_are_cleared(raw, out):
    (draft := out / "sub-1/anat/.nimdtl-0123abcd.sub-1_mod.nii.gz").touch()
    preprocess(raw, out=out)
    assert not draft.exists()


def test_scans_are_worked_on_only_where_the_next_run_clears_them(raw, out, monkeypatch):
    def kill(session, atlas, options, scratch):
        shutil.copy(session.t1, scratch)
        shutil.copytree(out, out.with_name("killed"))
        raise KeyboardInterrupt

    (raw / "sub-1_T1w.nii").write_text("0.7")
    with monkeypatch.context() as patch:
        patch.setattr(_run, "run_isolated", kill)
        with pytest.raises(KeyboardInterrupt):
            preprocess(raw, out=out)
    (left,) = out.with_name("killed").rglob("sub-1_T1w.nii")
    preprocess(raw, out=out.with_name("killed"))
    assert not left.exists()


def test_a_second_run_on_one_folder_is_refused(raw, out, monkeypatch):
    monkeypatch.setattr(_run, "run_isolated", lambda *_: preprocess(raw, out=out))
    with pytest.raises(FileExistsError, match="Another run"):
        preprocess(raw, out=out, overwrite=True)
