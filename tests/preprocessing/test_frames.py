"""Which PET frames count, on real sidecars and on times worked out by hand."""

import json

import nibabel as nib
import numpy as np
import pytest

from nimdtl.maskers import tracer_of
from nimdtl.preprocessing._frames import average_frames, frame_timing

LATE = {"InjectionStart": -1800, "FrameTimesStart": [0, 600, 1200], "FrameDuration": [600] * 3}


def test_a_static_scan_is_weighted_by_duration():
    assert frame_timing({}, 2, None).seconds.tolist() == [1, 1]
    assert frame_timing({"FrameDuration": [60, 300]}, 2, None).seconds.tolist() == [60, 300]
    assert frame_timing(LATE, 3, None).seconds.tolist() == [600] * 3


def test_the_window_counts_from_the_injection():
    assert frame_timing(LATE, 3, (35, 50)).seconds.tolist() == [300, 600, 0]


def test_real_dynamic_scans_need_a_window(real_data):
    sidecars = [json.loads(p.read_bytes()) for p in real_data.glob("pet_sidecars/**/*_pet.json")]
    dynamic = [sidecar for sidecar in sidecars if len(sidecar["FrameDuration"]) > 1]
    assert len(dynamic) == 10
    for sidecar in dynamic:
        with pytest.raises(ValueError, match=r"pet_window|frames overlap"):
            frame_timing(sidecar, len(sidecar["FrameDuration"]), None)
    (fdg,) = (sidecar for sidecar in dynamic if sidecar["TracerName"] == "FDG")
    seconds = frame_timing(fdg, 356, (30, 60)).seconds
    assert (seconds.sum(), seconds.nonzero()[0][0]) == (1800, (1800 + 33) // 16)


@pytest.mark.parametrize("nuclide", ["C11", "[11C]", "11Carbon"])
@pytest.mark.parametrize(
    "uncorrected", [{"ImageDecayCorrected": False}, {"DecayCorrection": "NONE"}]
)
def test_decay_is_undone_frame_by_frame(nuclide, uncorrected):
    sidecar = LATE | uncorrected | {"TracerRadionuclide": nuclide}
    left = (0.5 ** ((np.arange(1800) + 0.5) / (20.36 * 60))).reshape(3, 600).mean(axis=1)
    np.testing.assert_allclose(frame_timing(sidecar, 3, None).decay * left, 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("sidecar", "window", "cause"),
    [
        ({"FrameDuration": 5}, None, "each of 3 frames"),
        ({"FrameDuration": [0, 5, 5]}, None, "each of 3 frames"),
        ({"FrameDuration": [1800] * 3}, None, "dynamic scan of 90 minutes"),
        (LATE | {"InjectionStart": 0}, None, "starts with the injection"),
        (LATE | {"FrameDuration": [600, 1200, 1800]}, None, "overlap"),
        (LATE | {"ImageDecayCorrected": False}, None, "not corrected for decay"),
        (LATE | {"InjectionStart": "n/a"}, (30, 60), "needs a BIDS sidecar"),
        (LATE, (50, 70), "from 30 to 60 minutes"),
        (LATE, (31, 33), "do not fit"),
    ],
)
def test_refuses_with_the_cause(sidecar, window, cause):
    with pytest.raises(ValueError, match=cause):
        frame_timing(sidecar, 3, window)


@pytest.fixture
def rising(tmp_path):
    """Three frames that hold 1, 2 and 3, in a BIDS folder."""
    (folder := tmp_path / "sub-1" / "pet").mkdir(parents=True)
    frames = np.ones((20, 20, 20, 1), np.float32) * np.float32([1, 2, 3])
    nib.Nifti1Image(frames, np.diag([4, 4, 4, 1])).to_filename(folder / "sub-1_pet.nii")
    return folder / "sub-1_pet.nii"


def test_without_a_sidecar_the_frames_themselves_show_a_dynamic_scan(rising):
    with pytest.raises(ValueError, match=r"activity changes.*pet_window"):
        average_frames(rising, None, 0)


def test_a_sidecar_higher_in_the_tree_gives_times_and_tracer(rising, tmp_path):
    assert tracer_of(rising) is None
    (tmp_path / "pet.json").write_text(json.dumps(LATE | {"TracerName": "PIB"}))
    assert average_frames(rising, (40, 50), 0)[0].data.mean() == 2
    assert tracer_of(rising) == "PIB"
