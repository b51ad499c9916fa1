import errno
import os
import pickle
from pathlib import Path

import joblib
import nibabel as nib
import numpy as np
import pytest

from nimdtl.atlases import load_atlas
from nimdtl.maskers import FDGMasker, GMMasker, ScanError
from nimdtl.maskers._reading import Scan


@pytest.fixture
def paths(tmp_path, line):
    paths = [tmp_path / f"{k:02}.nii" for k in range(40)]
    for k, path in enumerate(paths):
        line(k, k + 2, 1, 3).to_filename(path)
    return paths


EXPECTED = [[k + 1, 2] for k in range(40)]


@pytest.fixture
def reads(monkeypatch):
    """The files whose voxels get read."""
    files, volumes = [], Scan.volumes
    monkeypatch.setattr(
        Scan, "volumes", lambda scan: files.append(scan.voxel_file) or volumes(scan)
    )
    return files


def test_all_bad_scans_are_reported_and_the_rest_is_kept(paths, two_regions):
    paths[3].write_bytes(b"")
    paths[30].unlink()
    with pytest.raises(ScanError, match="4 of 42") as caught:
        GMMasker(two_regions, "mean").fit_transform([*paths, None, 7])
    error = pickle.loads(pickle.dumps(caught.value))
    assert all(part in str(error) for part in ("03.nii", "30.nii", "scan 40", "scan 41"))
    assert list(error.extraction.failures) == [3, 30, 40, 41]
    kept = error.extraction.values.dropna()
    np.testing.assert_array_equal(kept, np.delete(EXPECTED, [3, 30], axis=0))


def test_threads_and_progress(paths, two_regions, capsys):
    masker = GMMasker(two_regions, "mean", n_jobs=2, verbose=1)
    assert masker.fit_transform(paths).tolist() == EXPECTED
    assert "40/40" in capsys.readouterr().err


def test_dask(paths, two_regions, tmp_path):
    distributed = pytest.importorskip("distributed")
    masker = GMMasker(two_regions, "mean", n_jobs=2, memory=tmp_path / "cache").fit()
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:
        with distributed.get_task_stream(client) as tasks, joblib.parallel_config("dask"):
            assert masker.transform(paths).tolist() == EXPECTED
        assert tasks.data


def test_memory_keeps_the_good_work(paths, two_regions, tmp_path, reads):
    masker = GMMasker(two_regions, "mean", memory=tmp_path / "cache").fit()
    sound = paths[5].read_bytes()
    paths[5].write_bytes(sound[:-1])
    with pytest.raises(ScanError):
        masker.transform(paths)
    paths[5].write_bytes(sound)
    reads.clear()
    assert pickle.loads(pickle.dumps(masker)).transform(paths).tolist() == EXPECTED
    assert reads == [str(paths[5])]


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz", "scan.hdr"])
def test_memory_sees_a_changed_scan(tmp_path, line, two_regions, name):
    masker = GMMasker(two_regions, "mean", memory=joblib.Memory(tmp_path, verbose=0)).fit()
    for value in (1, 2):
        nib.save(line(value, value, 1, 1), tmp_path / name)
        for file in tmp_path.glob("scan.*"):
            os.utime(file, (0, 0))
        assert masker.transform(tmp_path / name)[0] == value


def test_memory_sees_a_changed_atlas_or_setting(tmp_path, line, two_regions):
    line(2, np.nan, 4, 8).to_filename(tmp_path / "scan.nii")
    maskers = [
        GMMasker(two_regions),
        GMMasker(two_regions, "mean"),
        GMMasker(two_regions, "mean", min_coverage=0.9),
        GMMasker(load_atlas(line(1, 1, 1, 2), ["A", "B"]), "mean"),
        *(FDGMasker(two_regions, name) for name in ("A", "B", "global")),
        *(FDGMasker(two_regions, mask) for mask in (line(0, 0, 1, 0), line(0, 0, 0, 1))),
    ]
    for masker in maskers:
        fresh = masker.fit_transform(tmp_path / "scan.nii")
        masker.set_params(memory=str(tmp_path / "cache"))
        np.testing.assert_array_equal(masker.fit_transform(tmp_path / "scan.nii"), fresh)


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: bytes(len(text))])
def test_a_damaged_entry_is_measured_again(paths, two_regions, tmp_path, reads, damage):
    masker = GMMasker(two_regions, "mean", memory=tmp_path / "cache").fit()
    masker.transform(paths)
    entry = next((tmp_path / "cache").rglob("*.json"))
    entry.write_bytes(damage(entry.read_bytes()))
    reads.clear()
    assert masker.transform(paths).tolist() == EXPECTED
    assert len(reads) == 1


@pytest.mark.parametrize("kind", [str, Path])
def test_joblib_clears_the_entries(paths, two_regions, tmp_path, reads, kind):
    memory = joblib.Memory(kind(tmp_path / "cache"), verbose=0)
    masker = GMMasker(two_regions, "mean", memory=memory).fit()
    masker.transform(paths[0])
    memory.clear(warn=False)
    masker.transform(paths[0])
    assert len(reads) == 2


def test_a_full_disk_is_not_blamed_on_the_scan(paths, two_regions, tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match=r"space.*cache"):
        GMMasker(two_regions, "mean", memory=tmp_path / "cache").fit().extract(paths)
