import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from nimdtl import GMMasker, RegionDecoder, StageTransferDecoder, compare
from nimdtl.atlases import load_atlas
from nimdtl.baselines import make_model
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort, write_scans

TARGET = ("sMCI", "pMCI")


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    cohort = make_cohort(6)
    return cohort, write_scans(cohort, tmp_path_factory.mktemp("scans"), voxel_size=8)


def test_each_scan_is_read_once_for_all_models_and_folds(scanned, monkeypatch, assert_same):
    cohort, table = scanned
    extract, read = GMMasker.extract, []
    monkeypatch.setattr(
        GMMasker, "extract", lambda self, scans, *a: read.extend(scans) or extract(self, scans, *a)
    )
    models = {
        "decoder": StageTransferDecoder(),
        "region": RegionDecoder(GMMasker(n_jobs=1), GaussianNB()),
        "pipeline": make_pipeline(GMMasker(), GaussianNB()),
        "name": "pooled",
    }
    result = compare(models, table, cohort.y, target=TARGET, cv=3)
    assert sorted(read) == sorted(table["gm"])

    # The table's other columns, the diagnosis among them, reach no model.
    assert result.features.columns.tolist() == list(result.masker.get_feature_names_out())
    on_table = dict(zip(models, ["stage", GaussianNB(), GaussianNB(), "pooled"], strict=True))
    assert_same(result, compare(on_table, result.features, cohort.y, target=TARGET, cv=3))


def test_a_signature_may_be_an_image(scanned):
    cohort, table = scanned
    image = load_atlas().paint({"Left Precuneus": -1})
    models = {
        "image": StageTransferDecoder(signature=image),
        "named": StageTransferDecoder(signature={"Left Precuneus": -1}),
        "signature": "signature",
    }
    result = compare(models, table, cohort.y, target=TARGET, cv=2, confounds=["age"])
    scores = result.predictions.set_index("model")["score"]
    np.testing.assert_allclose(scores["image"], scores["named"], atol=1e-6)
    assert models["image"].signature is image


def test_each_decoder_keeps_its_own_masker_and_covariates(scanned):
    cohort, table = scanned
    models = {
        "volumes": StageTransferDecoder(confounds=["icv"]),
        "means": StageTransferDecoder(GMMasker(measure="mean"), covariates=["age"]),
    }
    result = compare(models, table, cohort.y, target=TARGET, cv=2)
    for name, decoder in models.items():
        decoder.set_params(target=TARGET).fit(table, cohort.y)
        features, masker = result.inputs(name)
        assert masker.measure == decoder.masker_.measure
        pd.testing.assert_frame_equal(features, decoder.features(table))
        weights = result.regions.loc[result.regions["model"] == name, "weight"]
        np.testing.assert_allclose(weights, decoder.regions_["weight"])


def test_what_would_read_scans_wrongly_is_refused(scanned):
    cohort, table = scanned
    with pytest.raises(ValueError, match="again in every fold"):
        compare([GridSearchCV(StageTransferDecoder(), {})], table, cohort.y, target=TARGET, cv=2)
    with pytest.raises(ValueError, match="23 scans for 24 diagnoses"):
        compare([StageTransferDecoder()], list(table["gm"])[1:], cohort.y, target=TARGET, cv=2)


@pytest.fixture(scope="module")
def confounded():
    """Age alone tells the stages apart, and shrinks every region."""
    cohort = make_cohort(80, n_regions=10, scenario="noise", age_gap=8, age_effect=1)
    return cohort, cohort.X.join(cohort.participants[["age", "sex", "site"]])


def test_confounds_are_removed_and_get_a_baseline(confounded):
    cohort, X = confounded
    models = ["pooled", LogisticRegression(max_iter=500)]
    plain = compare(models, cohort.X, cohort.y, target=TARGET, cv=3)
    result = compare(
        models, X, cohort.y, target=TARGET, cv=3, confounds=["age", "sex"], site="site"
    )
    assert (plain.summary["auc_low"] > 0.55).all()
    assert (result.summary["auc_low"] > 0.5).tolist() == [False, False, True, True, True]
    assert result.summary.index[-1] == "confounds-only"
    assert result.regions["region"].tolist() == 2 * cohort.X.columns.tolist()
    assert (result.regions["selection_frequency"] == 1).all()

    subgroups = result.subgroups.query("model == 'pooled'").set_index(["variable", "level"])
    assert subgroups.index.unique("variable").tolist() == ["sex", "site"]
    predictions = result.predictions.query("model == 'pooled' and positive")
    for sex, rows in predictions.groupby(X["sex"].to_numpy()[predictions["row"]]):
        expected = [len(rows), rows["predicted"].mean()]
        found = subgroups.loc[("sex", sex), ["n_positive", "sensitivity"]]
        assert found.tolist() == pytest.approx(expected)


def test_one_models_confounds_are_not_the_others_features(confounded):
    cohort, X = confounded
    models = {"own": adjusted(make_model("pooled"), ["age", "sex"], "site"), "plain": "pooled"}
    result = compare(models, X, cohort.y, target=TARGET, cv=2)
    assert result.models["plain"].n_features_in_ == 10
    assert set(result.regions["region"]) == set(cohort.X)
    with pytest.raises(ValueError, match=r"itself, but not the cohort's \['icv'\]"):
        compare(models, X.assign(icv=1.0), cohort.y, target=TARGET, confounds=["age", "icv"])


@pytest.mark.parametrize(("name", "clinical"), [("MMSE", ["MMSE"]), ("clinical__MMSE", None)])
def test_clinical_scores_predict_but_enter_no_map(confounded, name, clinical):
    cohort, _ = confounded
    score = np.random.default_rng(0).normal(size=len(cohort.y)) - 3 * (cohort.y == "pMCI")
    X = cohort.X.assign(**{name: score})
    result = compare(["target-only"], X, cohort.y, target=TARGET, cv=2, clinical=clinical)
    assert result.summary.loc["target-only", "auc"] > 0.95
    assert result.regions["region"].tolist() == cohort.X.columns.tolist()


def test_a_note_says_when_ids_in_groups_are_joined():
    X, y = np.random.default_rng(0).normal(size=(40, 3)), ["CN", "CN", "AD", "AD"] * 10
    ids = [f"{site}_{person:03}" for site in range(101, 121) for person in (1, 2)]
    settings = {"target": ("CN", "AD"), "cv": 2}
    joined = compare(["target-only"], X, y, groups=ids, **settings)
    assert any(note.startswith("40 ids are taken for 20 people") for note in joined.notes)
    apart = compare(["target-only"], X, y, groups=np.arange(40), **settings)
    assert apart.folds["n_test"].sum() == 40
    assert not any("ids are taken" in note for note in apart.notes)
