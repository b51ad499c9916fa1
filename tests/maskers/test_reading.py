import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl.maskers import FDGMasker, GMMasker, ScanError

AFFINE = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [4, -6, -2])
VOXELS = np.random.default_rng(0).integers(1, 100, (4, 5, 6)).astype(float)
LABELS = np.random.default_rng(1).integers(0, 4, (4, 5, 6), dtype="u1")
MEANS = [VOXELS[k == LABELS].mean() for k in (1, 2, 3)]
SCAN = nib.Nifti1Image(VOXELS, AFFINE)
MASKER = GMMasker(nib.Nifti1Image(LABELS, AFFINE), "mean").fit()


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_types_and_scaling(tmp_path, suffix, byte_order, dtype):
    header = nib.Nifti1Header(endianness=byte_order)
    scan = nib.Nifti1Image(VOXELS.astype(dtype), AFFINE, header, dtype=dtype)
    scan.header.set_slope_inter(0.5, 3)
    path = tmp_path / f"scan{suffix}"
    scan.to_filename(path)
    means = MASKER.transform([path, nib.load(path)])
    np.testing.assert_allclose(means, [np.multiply(MEANS, 0.5) + 3] * 2)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.Nifti1Image, "scan.nii.bz2"),
        (nib.Nifti1Image, "SCAN[1], a.NII.GZ"),
        (nib.Nifti2Image, "scan.nii.gz"),
        (nib.Nifti1Pair, "scan.hdr"),
        (nib.Nifti1Pair, "scan.img.gz"),
        (nib.Spm2AnalyzeImage, "scan.img"),
        (nib.MGHImage, "scan.mgz"),
        (nib.MGHImage, "scan.mgh"),
    ],
)
def test_formats(tmp_path, kind, name):
    kind(VOXELS.astype("f4"), AFFINE).to_filename(tmp_path / name)
    np.testing.assert_allclose(MASKER.transform(str(tmp_path / name)), MEANS)


def test_header_extensions(tmp_path):
    scan = nib.Nifti1Image(VOXELS, AFFINE)
    scan.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark"))
    scan.to_filename(tmp_path / "scan.nii.gz")
    np.testing.assert_allclose(MASKER.transform(tmp_path / "scan.nii.gz"), MEANS)


@given(
    st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.sampled_from("CFK")
)
def test_axis_order_and_the_callers_image(axes, flips, order):
    turned = SCAN.as_reoriented(np.column_stack([axes, flips]))
    voxels = np.asarray(turned.dataobj, order=order).view()
    voxels.flags.writeable = False
    scan = nib.Nifti1Image(voxels, turned.affine)
    before = scan.to_bytes()
    np.testing.assert_allclose(MASKER.transform(scan), MEANS)
    assert scan.to_bytes() == before


@pytest.mark.parametrize("cut", [100, 352, 656, 1312])
def test_gzip_of_several_members(tmp_path, cut):
    content = SCAN.to_bytes()
    (tmp_path / "scan.nii.gz").write_bytes(
        gzip.compress(content[:cut]) + gzip.compress(content[cut:])
    )
    np.testing.assert_allclose(MASKER.transform(tmp_path / "scan.nii.gz"), MEANS)


@pytest.mark.parametrize("name", ["series.nii", "series.nii.gz", "series.mgz"])
def test_each_volume_of_grey_matter_is_a_subject(tmp_path, name):
    series = nib.Nifti1Image(VOXELS[..., None] * [1, 2, 3], AFFINE, dtype="f4")
    nib.save(series, tmp_path / name)
    found = MASKER.extract([tmp_path / name, series])
    np.testing.assert_allclose(found.values, np.outer([1, 2, 3] * 2, MEANS))
    assert found.scans[1].endswith(f"{name}, volume 1")
    with pytest.raises(ScanError, match=r"3 volumes.*frames"):
        FDGMasker(MASKER.atlas_, "global").fit_transform(tmp_path / name)


def test_a_zero_in_scaled_pet_is_missing(tmp_path, line, two_regions):
    scan = line(0, 6, 4, 4)
    scan.set_data_dtype("i2")
    scan.to_filename(tmp_path / "pet.nii")
    assert nib.load(tmp_path / "pet.nii").dataobj.inter != 0
    found = FDGMasker(two_regions, "B").fit().extract(tmp_path / "pet.nii")
    np.testing.assert_allclose(found.values, [[1.5, 1]], rtol=1e-4)


def with_header(**fields):
    content = SCAN.to_bytes()
    header = nib.Nifti1Header(content[:348])
    for field, value in fields.items():
        header[field] = value
    return header.binaryblock + content[348:]


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot be read"),
        (b"not an image" * 50, "cannot be read"),
        (SCAN.to_bytes()[:200], "cannot be read"),
        (SCAN.to_bytes()[:-8], "shorter than its header says"),
        (with_header(dim=[3, 30_000, 30_000, 30_000, 1, 1, 1, 1]), "past the limit"),
        (with_header(dim=[4, 500, 500, 500, 30_000, 1, 1, 1]), "shorter than its header says"),
        (with_header(dim=[2, 20, 6, 1, 1, 1, 1, 1]), "Give a 3D or 4D image"),
        (with_header(srow_x=[0, 0, 0, 0]), "singular"),
        (with_header(sform_code=0), "left and right are unknown"),
        (with_header(datatype=32), "real numbers"),
        (nib.Nifti1Image(0 * VOXELS, AFFINE).to_bytes(), "it is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, suffix, content, cause):
    path = tmp_path / f"bad{suffix}"
    path.write_bytes(gzip.compress(content) if suffix == ".nii.gz" else content)
    with pytest.raises(ScanError, match=f"bad{suffix}: .*{cause}"):
        MASKER.transform(path)


@pytest.mark.parametrize("n_volumes", [1, 2])
def test_damaged_gzip_never_gives_other_numbers(tmp_path, n_volumes):
    series = nib.Nifti1Image(np.stack([VOXELS] * n_volumes, -1), AFFINE)
    packed = gzip.compress(series.to_bytes(), mtime=0)
    paths = []
    for place in range(0, len(packed), 3):
        flipped = packed[:place] + bytes([packed[place] ^ 16]) + packed[place + 1 :]
        for name, content in (("cut", packed[:place]), ("flipped", flipped)):
            paths.append(tmp_path / f"{name}{place}.nii.gz")
            paths[-1].write_bytes(content)
    found = MASKER.extract(paths)
    assert len(found.failures) > 0.95 * len(paths)
    for row in found.values.drop(index=list(found.failures)).to_numpy():
        np.testing.assert_allclose(row, MEANS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "name"), [(nib.Nifti1Image, "nii"), (nib.MGHImage, "mgh")])
def test_no_damaged_header_stops_the_run(tmp_path, kind, name):
    content = kind(VOXELS.astype("f4"), AFFINE).to_bytes()
    paths = []
    for place in range(352 if name == "nii" else 90):
        for byte in (0, 127, 255):
            paths.append(tmp_path / f"{place}-{byte}.{name}")
            paths[-1].write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
    found = MASKER.extract(paths)
    assert len(found.scans) == len(paths)
    assert all(message.startswith(str(paths[row])) for row, message in found.failures.items())


@given(
    st.sampled_from([0, np.nan, np.inf]) | st.floats(-8, 8, width=32),
    st.floats(-8, 8, width=32),
    st.binary(max_size=80),
)
def test_headers_that_differ_in_scaling_agree_with_nibabel(tmp_path_factory, slope, inter, remark):
    path = tmp_path_factory.mktemp("scaled") / "scan.nii"
    path.write_bytes(with_header(scl_slope=slope, scl_inter=inter, descrip=remark, cal_max=inter))
    voxels = nib.load(path).get_fdata()
    expected = [voxels[k == LABELS].mean() for k in (1, 2, 3)]
    np.testing.assert_allclose(MASKER.transform(path), expected, atol=1e-9)


def test_a_slope_without_an_intercept_is_damage(tmp_path):
    (tmp_path / "scan.nii").write_bytes(with_header(scl_slope=2, scl_inter=np.nan))
    with pytest.raises(ScanError, match=r"cannot be read.*invalid intercept"):
        MASKER.transform(tmp_path / "scan.nii")


def test_a_gzip_file_past_the_first_read(tmp_path):
    noise = np.random.default_rng(0).random((110, 110, 110))
    nib.Nifti1Image(noise, AFFINE).to_filename(tmp_path / "scan.nii.gz")
    assert (tmp_path / "scan.nii.gz").stat().st_size > 2**23
    expected = [noise[:4, :5, :6][k == LABELS].mean() for k in (1, 2, 3)]
    masker = GMMasker(MASKER.atlas_, "mean", check_scans=False).fit()
    np.testing.assert_allclose(masker.transform(tmp_path / "scan.nii.gz"), expected)
