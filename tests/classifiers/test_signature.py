import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from nimdtl import GMMasker, RegionDecoder, StageTransferClassifier, StageTransferDecoder
from nimdtl.atlases import load_atlas, regions_by_overlap
from nimdtl.baselines import SignatureClassifier
from nimdtl.datasets import make_cohort

TARGET = ("sMCI", "pMCI")


@pytest.mark.parametrize("target", [TARGET, TARGET[::-1]])
def test_the_formula_is_a_mean_of_standardised_logarithms(target):
    cohort = make_cohort(20)
    X = cohort.X.filter(regex="Hippocampus|Amygdala|Entorhinal|Precuneus")
    model = SignatureClassifier(target).fit(X, cohort.y)
    by_hand = -zscore(np.log(X.filter(regex="Hippocampus|Amygdala|Entorhinal"))).mean(axis=1)
    assert model.classes_[0] == "pMCI"
    assert np.corrcoef(-model.decision_function(X), by_hand)[0, 1] == pytest.approx(1)


def test_the_dose_of_fdg_does_not_count():
    cohort = make_cohort((0, 5, 5, 0), modalities="fdg")
    X = cohort.X * np.where(cohort.X.columns.str.contains("Precuneus"), 1.4, 1)
    formula = SignatureClassifier(TARGET).fit(X, cohort.y)
    weights = pd.Series(-formula.coef_[0], X.columns)
    assert set(formula.measures_) == {"fdg"}
    assert weights["fdg__Left Precuneus"] < 0 < weights["fdg__Left Precentral"]
    np.testing.assert_allclose(formula.predict_risk(1.05 * X), formula.predict_risk(X))

    stage, new = (
        StageTransferClassifier(TARGET).fit(X, cohort.y),
        make_cohort(50, modalities="fdg").X * X.mean(),
    )
    assert np.corrcoef(stage.predict_risk(new), formula.predict_risk(new))[0, 1] > 0.8
    assert stage.shares_["stages"] == 0


def test_evidence_drops_a_wrong_signature():
    cohort = make_cohort((0, 200, 200, 0), best_auc=0.95)
    model = StageTransferClassifier(TARGET, signature={"cuneus": -1}).fit(cohort.X, cohort.y)
    assert model.shares_["signature"] < 0.05
    with pytest.raises(ValueError, match="`signature`"):
        model.set_params(signature={"no region": 1}).fit(cohort.X, cohort.y)


@pytest.fixture(scope="module")
def unnamed():
    """CerebrA at 2 mm, under names that say nothing."""
    cerebra = load_atlas("cerebra")
    return load_atlas(cerebra.labels_img.slicer[::2, ::2, ::2])


def test_an_atlas_without_names_is_matched_by_overlap(scans, unnamed):
    decoder = RegionDecoder(GMMasker(unnamed), SignatureClassifier(TARGET))
    weights = decoder.fit(scans["gm"], scans["diagnosis"]).regions_["weight"]
    names = dict(zip(load_atlas("cerebra").ids, load_atlas("cerebra").names, strict=True))
    weights.index = [names[label].split()[-1] for label in unnamed.ids]
    assert set(weights.nsmallest(6).index) == {"Hippocampus", "Amygdala", "Entorhinal"}


def test_aals_regions_lie_in_the_structures_of_their_names(real_data):
    aal = load_atlas(nibabel.load(real_data / "aal116" / "aal.nii.gz"))
    found = regions_by_overlap(aal)
    # AAL's labels 37, 42, 67 and 86.
    expected = ["Left Hippocampus", "Right Amygdala", "Left Precuneus", "Right Middle Temporal"]
    assert [found[aal.names[label - 1]] for label in (37, 42, 67, 86)] == expected


def test_an_image_is_the_signature_of_its_regions(scans):
    image = load_atlas("cerebra").paint({"Left Hippocampus": -1.0})
    risks = [
        StageTransferDecoder(target=TARGET, signature=signature)
        .fit(scans["gm"], scans["diagnosis"])
        .predict_risk(scans["gm"])
        for signature in (image, {"Left Hippocampus": -1}, None)
    ]
    np.testing.assert_allclose(risks[0], risks[1], atol=1e-6)
    assert np.abs(risks[0] - risks[2]).max() > 1e-3


def test_a_stray_zero_gives_a_finite_score():
    cohort = make_cohort(20)
    X = cohort.X.assign(**{"WM-hypointensities": np.random.default_rng(0).lognormal(size=80)})
    model = StageTransferClassifier(TARGET).fit(X, cohort.y)
    assert model.logged_[-1]
    assert np.isfinite(model.decision_function(X.assign(**{"WM-hypointensities": 0.0}))).all()


def test_a_clinical_column_counts_the_same_with_and_without_its_prefix():
    cohort = make_cohort(20)
    score = np.random.default_rng(0).normal(size=80) - 2 * cohort.y.isin(["pMCI", "AD"])
    model = StageTransferClassifier(TARGET, measure={"MMSE": "clinical"})
    plain, prefixed = (
        model.fit(cohort.X.assign(**{name: score}), cohort.y).coef_
        for name in ("MMSE", "clinical__MMSE")
    )
    np.testing.assert_allclose(plain, prefixed, atol=1e-8)
