import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn import plotting
from nilearn.maskers import NiftiLabelsMasker
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nimdtl import (
    FDGMasker,
    GMMasker,
    MDTLDecoder,
    MultimodalMasker,
    OTTransferDecoder,
    RegionDecoder,
    StageTransferClassifier,
    StageTransferDecoder,
)
from nimdtl.base._effects import region_effects
from nimdtl.confounds import ConfoundRegressor
from nimdtl.decoding import region_contributions
from nimdtl.model_selection import TargetKFold, target_scorer

TARGET = ("sMCI", "pMCI")


def painted(image, decoder, name):
    masker = decoder.masker_
    masker = masker.maskers_["gm"] if isinstance(masker, MultimodalMasker) else masker
    inside = np.asarray(masker.labels_img_.dataobj) == masker.lut_.set_index("name")["index"][name]
    [value] = np.unique(np.asarray(image.dataobj)[inside])
    return value


@pytest.mark.parametrize("kind", [MDTLDecoder, OTTransferDecoder, StageTransferDecoder])
def test_weights_reproduce_the_score_and_are_painted(kind, scans):
    paths, y = list(scans["gm"]), scans["diagnosis"]
    decoder = kind(masker=GMMasker(), target=TARGET).fit(paths, y)
    volumes = decoder.masker_.transform(paths)
    Z, logs = map(StandardScaler().fit_transform, (volumes, np.log(volumes)))
    scores = decoder.decision_function(paths)
    np.testing.assert_allclose(logs @ decoder.coef_[0] + decoder.intercept_, scores, atol=1e-6)

    column = list(decoder.regions_.index).index("Left Hippocampus")
    images = decoder.coef_img_
    assert painted(images["sMCI"], decoder, "Left Hippocampus") == pytest.approx(
        decoder.coef_[0, column]
    )
    assert painted(images["pMCI"], decoder, "Left Hippocampus") < 0
    rows = y.isin(TARGET).to_numpy()
    haufe = np.cov(Z[rows, column], -scores[rows], ddof=0)[0, 1] / scores[rows].std()
    assert painted(decoder.pattern_img_["pMCI"], decoder, "Left Hippocampus") == pytest.approx(
        haufe
    )
    assert painted(decoder.support_img_, decoder, "Left Hippocampus") == 1

    restored = pickle.loads(pickle.dumps(decoder))
    assert restored.decision_function(paths[0]).tolist() == [scores[0]]
    assert clone(decoder).get_params(deep=False).keys() == decoder.get_params(deep=False).keys()


def test_nilearn_plots_the_images_as_they_are(scans):
    decoder = StageTransferDecoder(target=TARGET).fit(scans["gm"], scans["diagnosis"])
    display = plotting.plot_stat_map(decoder.std_img_["pMCI"], display_mode="z", cut_coords=[-18])
    assert list(display.axes) == [-18]
    display.close()
    np.testing.assert_allclose(
        decoder.regions_["weight_std"],
        decoder.estimator_.coef_std_[0] * np.log(decoder.features(scans["gm"])).std(ddof=0),
    )


def test_scikit_learns_tools_take_lists_of_paths(scans):
    paths, y = list(scans["gm"]), list(scans["diagnosis"])
    options = {"cv": TargetKFold(TARGET, 2), "scoring": target_scorer()}
    decoder = StageTransferDecoder(GMMasker(), TARGET)
    named = GMMasker().set_output(transform="pandas")
    expected = cross_val_score(
        make_pipeline(named, StageTransferClassifier(TARGET)), paths, y, **options
    )
    assert (
        cross_val_score(make_pipeline(decoder), paths, y, **options).tolist() == expected.tolist()
    )
    search = GridSearchCV(decoder, {"masker__measure": ["volume"], "prior": [0.3]}, **options)
    assert search.fit(paths, y).best_score_ == expected.mean() > 0.8
    assert search.best_estimator_.estimator_.prior_ == pytest.approx(0.3)


def test_modalities_and_covariates(scans):
    table = scans.assign(MMSE=np.arange(len(scans)))
    table.loc[table.index[::4], "fdg"] = None
    masker = MultimodalMasker({"gm": GMMasker(), "fdg": FDGMasker()})
    decoder = StageTransferDecoder(masker, TARGET, confounds=["age", "sex"], covariates=["MMSE"])
    decoder.fit(table, table["diagnosis"])
    assert list(decoder.features(table[:1]).columns[192:]) == ["MMSE", "age", "sex"]
    assert decoder.coef_.shape == (1, 192)
    assert isinstance(decoder.coef_img_["pMCI"]["fdg"], nib.Nifti1Image)
    assert set(decoder.support_img_) == {"gm", "fdg"}
    shares = region_contributions(decoder, table[:8])
    assert shares.iloc[0].filter(like="fdg__").isna().all()
    rest = (-decoder.decision_function(table[:8]) - shares.sum(axis=1))[shares.notna().all(axis=1)]
    assert np.ptp(rest) < 1e-9


def test_only_named_columns_reach_the_model(scans):
    model = make_pipeline(ConfoundRegressor(["age"]), StageTransferClassifier(TARGET))
    decoder = RegionDecoder(GMMasker(), model).fit(scans.drop(columns="fdg"), scans["diagnosis"])
    assert list(decoder.estimator_.feature_names_in_[102:]) == ["age"]


def test_any_binary_classifier(scans):
    two = scans[scans["diagnosis"].isin(["NC", "AD"])]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    decoder = RegionDecoder(GMMasker(), model).fit(two["gm"], two["diagnosis"].astype(str))
    np.testing.assert_allclose(decoder.coef_, decoder.estimator_[-1].coef_, atol=1e-8)
    assert decoder.pos_label_ == "AD"
    assert decoder.predict_risk(two["gm"])[two["diagnosis"] == "AD"].min() > 0.5
    with pytest.raises(ValueError, match="not a target's two"):
        decoder.fit(scans["gm"], scans["diagnosis"])


def test_a_non_linear_weight_is_the_mean_gradient():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)) * [1, 2, 0.5]
    model = SVC(kernel="poly", degree=2, gamma=1, coef0=1).fit(X, X[:, 0] ** 2 + X[:, 1] > 1)
    vectors = model.support_vectors_
    gradient = (2 * (X @ vectors.T + 1) * model.dual_coef_) @ vectors
    np.testing.assert_allclose(region_effects(model, X)["weight"], gradient.mean(0) * X.std(0))


def test_mistakes_are_named(scans):
    decoder, y = StageTransferDecoder(target=TARGET), scans["diagnosis"]
    with pytest.raises(ValueError, match="is a glob"):
        decoder.fit("vbm/mwp1*.nii", y)
    with pytest.raises(ValueError, match="no fixed order"):
        decoder.fit(iter(scans["gm"]), y)
    with pytest.raises(ValueError, match="3 scans"):
        decoder.fit(list(scans["gm"][:3]), y)
    with pytest.raises(ValueError, match="one column of scans"):
        decoder.fit(scans.rename(columns={"gm": "a", "fdg": "b"}), y)
    with pytest.raises(ValueError, match=r"no column \['MMSE'\]"):
        clone(decoder).set_params(covariates=["MMSE"]).fit(pd.DataFrame(scans["gm"]), y)
    masker = NiftiLabelsMasker(scans["gm"].iloc[0], standardize="zscore_sample")
    with pytest.raises(ValueError, match="standardize"):
        decoder.set_params(masker=masker).fit(scans["gm"], y)


class ScoredBy:
    classes_ = np.array([0, 1])

    def __init__(self, score):
        self.score = score

    def decision_function(self, X):
        return np.asarray(self.score(X), float)


def test_a_model_with_a_slope_per_site_gets_their_mean():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30))).add_prefix("r")
    X["site"] = ["a"] * 30 + ["b"] * 10
    model = ScoredBy(lambda X: X["r0"] * np.where(X["site"] == "a", 1, 5))
    weight = region_effects(model, X)["weight"]
    np.testing.assert_allclose(weight, [(0.75 + 0.25 * 5) * X["r0"].std(ddof=0), *[0] * 29])


def test_a_step_counts_at_every_row_beside_it():
    X = pd.DataFrame({"r": np.linspace(-2, 2, 40)})
    beside = np.mean(X["r"].abs() < 0.25 * X["r"].std(ddof=0))
    weight = region_effects(ScoredBy(lambda X: X["r"] > 0), X)["weight"]
    assert weight["r"] == pytest.approx(beside / 0.5)
