import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from nimdtl.atlases import load_atlas
from nimdtl.maskers import FDGMasker, GMMasker, MultimodalMasker, ScanError


def test_one_scan_is_a_vector_unless_a_table_is_asked_for(line, two_regions):
    masker, scan = GMMasker(two_regions, "mean").fit(), line(1, 3, 5, 7)
    assert masker.transform(scan).tolist() == [2, 6]
    assert masker.transform([scan]).tolist() == [[2, 6]]
    with config_context(transform_output="pandas"):
        assert masker.transform(scan).to_dict("records") == [{"A": 2, "B": 6}]
    assert clone(masker.set_output(transform="pandas")).fit_transform(scan).shape == (1, 2)


def test_ways_to_give_scans(tmp_path, monkeypatch, line, two_regions):
    monkeypatch.chdir(tmp_path)
    for k in (2, 1):
        line(k, k, 3, 3).to_filename(f"{k}.nii")
    masker = GMMasker(two_regions, "mean").fit().set_output(transform="pandas")
    column = pd.Series(["1.nii", "2.nii"], pd.Index(["x", "y"], name="participant_id"))
    for scans in (
        "*.nii",
        tmp_path / "?.nii",
        iter(column),
        column.to_numpy(str),
        column.to_frame(),
    ):
        assert masker.transform(scans)["A"].tolist() == [1, 2]
    assert masker.transform(column).index.equals(column.index)
    assert masker.extract(column).coverage.index.equals(column.index)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        masker.transform("*.mgz")
    for scans, cause in (([], "no scans"), (np.ones((4, 1, 1)), "one column"), (None, "NoneType")):
        with pytest.raises(ValueError, match=cause):
            masker.transform(scans)


def test_a_masker_keeps_nothing_of_its_scans(line, two_regions):
    masker = GMMasker(two_regions)
    fitted = pickle.dumps(masker.fit())
    masker.fit_transform([line(1, 2, 3, 4)])
    assert pickle.dumps(masker) == fitted


def test_a_fitted_masker_carries_its_atlas(tmp_path, line):
    line(1, 1, 5, 5).to_filename(tmp_path / "atlas.nii")
    stored = pickle.dumps(GMMasker(tmp_path / "atlas.nii", "mean", lut=["A", "B"]).fit())
    (tmp_path / "atlas.nii").unlink()
    masker = pickle.loads(stored)
    assert masker.transform(line(1, 3, 5, 7)).tolist() == [2, 6]
    assert masker.region_names_ == {0: "A", 1: "B"}
    assert masker.lut_.to_dict("list") == {"index": [1, 5], "name": ["A", "B"]}
    assert masker.labels_img_.get_fdata().ravel().tolist() == [1, 1, 5, 5]


@pytest.mark.parametrize("masker", [GMMasker(), FDGMasker(), MultimodalMasker()])
def test_scikit_learn_conventions(masker):
    assert get_tags(masker).estimator_type == "masker"
    for method in ("transform", "inverse_transform", "generate_report", "get_feature_names_out"):
        with pytest.raises(NotFittedError):
            getattr(clone(masker), method)(["scan.nii"])
    assert len(pickle.dumps(clone(masker).fit())) < 600_000


def test_in_a_search_and_a_column_transformer(line, two_regions):
    table = pd.DataFrame({"gm": [line(k, k, 1, 1) for k in (1, 9) * 4], "age": range(8)})
    model = make_pipeline(GMMasker(two_regions), LogisticRegression())
    search = GridSearchCV(model, {"gmmasker__measure": ["mean"]}, cv=2)
    assert search.fit(list(table["gm"]), [0, 1] * 4).best_score_ == 1
    both = make_column_transformer((GMMasker(two_regions, "mean"), "gm"), remainder="passthrough")
    assert both.fit_transform(table)[1].tolist() == [9, 1, 1]


@pytest.mark.parametrize("value", [2, np.nan])
def test_a_weight_is_painted_on_its_own_region(value):
    masker = GMMasker().fit()
    image = masker.inverse_transform(
        np.where(masker.get_feature_names_out() == "Left Hippocampus", value, 0)
    )
    painted = np.asarray(image.dataobj) != 0
    assert np.array_equal(painted, np.asarray(masker.labels_img_.dataobj) == 99)
    assert nib.affines.apply_affine(image.affine, np.argwhere(painted))[:, 0].max() < 0


@pytest.mark.parametrize("gain", [1, 1000])
def test_suvr(line, gain):
    atlas = load_atlas(line(1, 2, 3, 3, 0), ["Cortex", "Cerebellum_L", "Cerebellum WM"])
    scan = line(*np.multiply([6, 4, 1, 1, 12], gain))
    levels = [
        ("cerebellum", 4),
        ("Cortex", 6),
        (["Cerebellum_L", "Cerebellum WM"], 2),
        ("global", 3),
        (line(0, 1, 0, 0, 1), 8),
        (None, 1 / gain),
    ]
    for reference, level in levels:
        suvr = FDGMasker(atlas, reference).fit_transform(scan)
        np.testing.assert_allclose(suvr, np.divide([6, 4, 1], level))


def test_cerebra_lends_its_cerebellum():
    cerebra = load_atlas()
    atlas = load_atlas(cerebra.paint({"Left Precuneus": 1}), ["Precuneus"])
    uptake = {f"{side} Cerebellum Gray Matter": 4 for side in ("Left", "Right")}
    scan = cerebra.paint(dict.fromkeys(cerebra.names, 6) | uptake)
    assert FDGMasker(atlas).fit_transform(scan).tolist() == [1.5]


@pytest.mark.parametrize("reference", [[0, 0], [np.nan, np.nan], [-1, -1], []])
def test_an_empty_reference_is_an_error(line, two_regions, reference):
    with pytest.raises(ScanError, match="its reference region"):
        FDGMasker(two_regions, "B").fit_transform(line(6, 6, *reference))


def test_bad_settings(line):
    for masker, cause in (
        (GMMasker(measure="sum"), "'volume' or 'mean'"),
        (GMMasker(min_coverage=50), "from 0 to 1"),
        (FDGMasker(reference="Left Brainstm"), "closest regions are .'Left Brainstem'"),
        (FDGMasker(reference=[]), "names no region"),
        (FDGMasker(reference=line(0, 0)), "reference mask"),
        (FDGMasker(reference=line(0.3, 1)), "reference mask"),
        (FDGMasker(reference=line(1, 2)), "2 different numbers"),
        (MultimodalMasker({"a__b": GMMasker()}), "another name"),
        (MultimodalMasker({"gm": "cerebra"}), "needs a masker"),
    ):
        with pytest.raises(ValueError, match=cause):
            masker.fit()


@pytest.fixture
def multimodal(two_regions):
    tissue = GMMasker(two_regions, "mean")
    maskers = {"gm": tissue, "wm": tissue, "csf": tissue, "fdg": FDGMasker(two_regions, "B")}
    return MultimodalMasker(maskers).fit().set_output(transform="pandas")


@pytest.mark.parametrize("absent", [None, np.nan, pd.NA, ""])
def test_modalities_side_by_side(multimodal, line, absent):
    scans = {name: [line(k, k, 9, 9)] * 2 for k, name in enumerate(["csf", "wm", "gm"], 1)}
    table = pd.DataFrame({"fdg": [line(6, 6, 4, 4), absent], "age": 70, **scans}, index=["x", "y"])
    features = multimodal.transform(table)
    assert list(features)[:3] == ["gm__A", "gm__B", "wm__A"]
    assert features.loc["x"].tolist() == [3, 9, 2, 9, 1, 9, 1.5, 1]
    assert features.loc["y"].isna().tolist() == [False] * 6 + [True] * 2
    assert multimodal.extract(table).coverage.loc["y"].tolist() == [1] * 6 + [0] * 2
    for values in (features.loc["x"], features.loc["x"][::-1], features.to_numpy()[0]):
        maps = multimodal.inverse_transform(values)
        assert maps["fdg"].get_fdata().ravel().tolist() == [1.5, 1.5, 1, 1]


def test_bad_scans_of_all_modalities_in_one_error(multimodal, line):
    scan, series = line(1, 1, 1, 1), nib.Nifti1Image(np.ones((4, 1, 1, 2)), np.eye(4))
    table = pd.DataFrame({"gm": [series], "wm": [scan], "csf": [scan], "fdg": ["lost.nii"]})
    with pytest.raises(ScanError, match=r"gm: .*one 3D scan in each row.\nfdg: .*lost") as caught:
        multimodal.transform(table)
    assert caught.value.extraction.values["wm__A"].tolist() == [1]
    with pytest.raises(ValueError, match="one column of scans for each"):
        multimodal.transform(table[["gm"]])
