import nibabel as nib
import numpy as np
import pytest

from nimdtl.preprocessing._dicom import read_t1

AFFINE = np.diag([4.0, 4, 4, 1])
HEAD = np.random.default_rng(0).uniform(1, 100, (40, 40, 40)).astype(np.float32)


def test_reads_a_trailing_axis_and_drops_what_is_not_finite(tmp_path):
    data = HEAD.copy()
    data[0, 0, :2] = np.nan, np.inf
    nib.Nifti1Image(data[..., None], AFFINE).to_filename(tmp_path / "t1.nii")
    scan = read_t1(tmp_path / "t1.nii")
    np.testing.assert_array_equal(scan.data, np.where(np.isfinite(data), data, 0))
    np.testing.assert_array_equal(scan.affine, AFFINE)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("t1.nii", nib.Nifti1Image(np.stack([HEAD] * 2, -1), AFFINE), "2 volumes"),
        ("t1.nii", nib.Nifti1Image(HEAD, None), "which side is left"),
        ("t1.img", nib.AnalyzeImage(HEAD, AFFINE), "which side is left"),
        ("t1.nii", nib.Nifti1Image(HEAD, np.diag([1, 1, 1, 1])), "spans 40"),
        ("t1.nii", nib.Nifti1Image(HEAD, np.diag([4, 4, 6, 1])), "up to 6 mm"),
    ],
)
def test_refuses_with_the_cause(tmp_path, name, image, cause):
    image.to_filename(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        read_t1(tmp_path / name)


@pytest.mark.parametrize("length", [0, 100, 5000])
@pytest.mark.parametrize("name", ["t1.nii", "t1.nii.gz", "t1.mgz"])
def test_refuses_a_truncated_file(tmp_path, name, length):
    path = tmp_path / name
    nib.save(nib.Nifti1Image(HEAD, AFFINE), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="cannot be read"):
        read_t1(path)
