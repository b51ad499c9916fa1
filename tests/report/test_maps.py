from dataclasses import replace

import nibabel
import numpy as np
import pytest
from matplotlib.figure import Figure

from nimdtl import compare
from nimdtl.atlases import load_atlas
from nimdtl.report import write_maps
from nimdtl.report._page import _saved


@pytest.fixture(scope="module")
def atlas(cohort):
    """A voxel for each of the cohort's regions, and one more region."""
    labels = np.arange(10, dtype=np.uint8).reshape(10, 1, 1)
    return load_atlas(nibabel.Nifti1Image(labels, np.eye(4)), lut=[*cohort.X, "Extra"])


def voxels(path):
    return nibabel.load(path).get_fdata().ravel()


def test_maps_hold_the_table_on_the_atlas_grid(run, tmp_path):
    result = run("stage")
    write_maps(result, tmp_path)
    cerebra = load_atlas("cerebra")
    image = nibabel.load(tmp_path / "stage_weight_std.nii.gz")
    values, labels = np.asarray(image.dataobj), np.asarray(cerebra.labels_img.dataobj)
    np.testing.assert_array_equal(image.affine, cerebra.affine)
    ids = cerebra.lut.set_index("name")["index"][result.regions["region"]]
    for label, expected in zip(ids, result.regions["weight_std"], strict=True):
        np.testing.assert_allclose(values[labels == label], expected, rtol=1e-6)
    assert np.count_nonzero(values) == np.isin(labels, ids).sum()


def test_each_model_gets_its_own_files_inside_the_folder(run, atlas, tmp_path):
    result = run({"../A b": "stage", "a/b": "lasso", "a?b": "svm"}, atlas=atlas)
    paths = write_maps(result, tmp_path / "maps")
    assert sorted(paths) == sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert [path.name.removesuffix(".nii.gz") for path in paths] == [
        *("A-b_pattern", "cohort_effect", "A-b_weight", "A-b_weight_std"),
        *("a-b-2_pattern", "a-b-2_weight", "a-b-2_selection_frequency"),
        *("a-b-3_pattern", "a-b-3_weight", "maps.png"),
    ]
    frequency = result.regions.query("model == 'a/b'")["selection_frequency"]
    np.testing.assert_allclose(voxels(paths[6]), [0, *frequency, 0])


@pytest.mark.parametrize(("column", "clinical"), [("Extra", ["Extra"]), ("clinical__Extra", None)])
def test_a_clinical_score_is_never_painted_even_under_a_regions_name(
    cohort, atlas, tmp_path, column, clinical
):
    score = (cohort.y == "pMCI") + np.random.default_rng(0).normal(0, 0.3, len(cohort.y))
    X = cohort.X.assign(**{column: score})
    result = compare("svm", X, cohort.y, target=cohort.target, cv=2, clinical=clinical, atlas=atlas)
    *maps, _ = write_maps(result, tmp_path)
    assert [(voxels(path) != 0).tolist() for path in maps] == [[False, *[True] * 8, False]] * 3


def test_an_array_is_painted_only_on_an_atlas_that_was_given(cohort, atlas, tmp_path):
    X = np.column_stack([cohort.X, cohort.participants["age"]])
    result = compare("svm", X, cohort.y, target=cohort.target, cv=2)
    assert write_maps(result, tmp_path / "none") == []
    assert not (tmp_path / "none").exists()
    weight = write_maps(replace(result, atlas=atlas), tmp_path)[2]
    np.testing.assert_allclose(voxels(weight)[1:], result.regions["weight"], rtol=1e-6)


def test_measures_have_files_of_their_own_and_one_measure_keeps_the_plain_name(cohort, tmp_path):
    def written(*columns):
        X = cohort.X.iloc[:, : len(columns)].set_axis(columns, axis=1)
        result = compare("svm", X, cohort.y, target=cohort.target, cv=2)
        names = [path.name for path in write_maps(result, tmp_path)]
        return [name.removesuffix("_weight.nii.gz") for name in names if "weight" in name]

    assert written("lh_cuneus_area", "lh_cuneus_thickness") == ["svm_area", "svm_thickness"]
    assert written("lh_cuneus_volume", "Left-Hippocampus") == ["svm"]


@pytest.mark.parametrize(
    ("suffix", "editable"), [("svg", b">Cohort</text>"), ("pdf", b"FontFile2")]
)
def test_vector_figures_keep_their_text_and_repeat_exactly(suffix, editable):
    figure = Figure()
    figure.subplots().set_title("Cohort")
    one, two = _saved(figure, suffix), _saved(figure, suffix)
    assert editable in one
    assert one == two
