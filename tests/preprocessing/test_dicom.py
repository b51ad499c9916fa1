"""Made-up DICOM series, through the real dcm2niix."""

import numpy as np
import pytest

from nimdtl._utils.sidecars import read_sidecar
from nimdtl.preprocessing._dicom import as_image
from nimdtl.preprocessing._frames import frame_timing

pytest.importorskip("dcm2niix")
pydicom = pytest.importorskip("pydicom")

SLICES = 6


def write_series(folder, times=("103000",), **fields):
    """A volume for each of the `times`, in a file per slice."""
    folder.mkdir()
    for number, (frame, place) in enumerate(np.ndindex(len(times), SLICES), 1):
        header = pydicom.Dataset()
        header.set_pixel_data(np.full((8, 8), number, np.uint16), "MONOCHROME2", 16)
        header.update(
            {
                "SOPClassUID": pydicom.uid.MRImageStorage,
                "Modality": "MR",
                "SeriesInstanceUID": "2.25.1",
                "SeriesNumber": 1,
                "InstanceNumber": number,
                "AcquisitionTime": times[frame],
                "FrameReferenceTime": 300_000 * frame,
                "ImagePositionPatient": [0, 0, 4 * place],
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": [4, 4],
                "SliceThickness": 4,
            }
            | fields
        )
        header.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def pet_sidecar(tmp_path, times, drug, **fields):
    """Frames of five minutes."""
    item = pydicom.Dataset()
    item.update(drug)
    fields = {
        "SOPClassUID": pydicom.uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "Manufacturer": "SIEMENS",
        "SeriesTime": times[0],
        "ActualFrameDuration": 300_000,
        "DecayCorrection": "START",
        "DecayFactor": 1,
        "RadiopharmaceuticalInformationSequence": [item],
    } | fields
    return read_sidecar(as_image(write_series(tmp_path / "pet", times, **fields), tmp_path / "nii"))


def test_harmless_warnings_and_names_do_not_stop_a_series(tmp_path):
    series = write_series(tmp_path / "missing_or_error", Manufacturer="GE MEDICAL SYSTEMS")
    assert as_image(series, tmp_path / "no_error").is_file()


def test_a_series_that_lacks_a_slice_is_refused(tmp_path):
    (write_series(tmp_path / "t1") / "3.dcm").unlink()
    with pytest.raises(ValueError, match="Export the whole series"):
        as_image(tmp_path / "t1", tmp_path / "nii")


@pytest.mark.parametrize(
    ("hour", "drug", "fields"),
    [
        ("10", {"RadiopharmaceuticalStartTime": "094000.00"}, {}),
        ("10", {"RadiopharmaceuticalStartTime": "0940"}, {"SeriesTime": "100000"}),
        ("10", {"RadiopharmaceuticalStartDateTime": "19990101094000+0100"}, {}),
        ("00", {"RadiopharmaceuticalStartTime": "234000"}, {}),
    ],
)
def test_the_window_counts_from_the_injection_in_the_header(tmp_path, hour, drug, fields):
    sidecar = pet_sidecar(
        tmp_path, [f"{hour}{minute}00" for minute in (10, 15, 20)], drug, **fields
    )
    assert frame_timing(sidecar, 3, (36, 45)).seconds.tolist() == [0, 240, 300]


def test_early_frames_are_no_static_scan(tmp_path):
    sidecar = pet_sidecar(tmp_path, ["100000", "100500"], {"RadiopharmaceuticalStartTime": "1000"})
    with pytest.raises(ValueError, match="starts with the injection"):
        frame_timing(sidecar, 2, None)


def test_decay_is_undone_by_the_half_life_in_the_header(tmp_path):
    drug = {"RadionuclideHalfLife": 600}
    sidecar = pet_sidecar(tmp_path, ["100000", "100500"], drug, DecayCorrection="NONE")
    first, second = frame_timing(sidecar, 2, None).decay
    assert second / first == pytest.approx(2**0.5)
