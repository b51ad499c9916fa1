from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nimdtl import StageTransferClassifier, UnlikeTrainingError, load_model, save_model
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.workflows import predict_cohort


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_bad_rows_are_named_and_the_good_ones_are_kept(nimdtl):
    study = make_cohort(30, n_regions=12, n_sites=2)
    table = study.X.join(study.participants[["diagnosis", "icv", "sex", "site"]])
    table.to_csv("t.csv")
    nimdtl("fit t.csv --features t.csv --target sMCI pMCI --site site --confounds icv sex --out m")
    new = table[:7].astype({"site": object, "sex": object}).drop(columns="diagnosis")
    new.iloc[1, :12] /= 1000
    new.iloc[2, 1:12] = np.nan
    new.loc[new.index[3], "icv"] *= 1000
    new.loc[new.index[4], "sex"] = "other"
    new.loc[new.index[5], "site"] = "elsewhere"
    new.to_csv("n.csv")
    assert "7 people" in nimdtl("predict m n.csv --features n.csv --out p.tsv --dry-run")
    assert not Path("p.tsv").exists()
    told = nimdtl("predict m n.csv --features n.csv --out p.tsv", status=3)
    assert "Refused 5 of 7" in told
    assert all(name in told for name in new.index[1:6])
    found = read("p.tsv")
    causes = ["another scale", "Too few", "icv: on another", "'sex'", "nimdtl adapt"]
    assert all(part in cause for part, cause in zip(causes, found["refused"][1:6], strict=True))
    assert found[1:6].drop(columns="refused").isna().all(axis=None)
    model = load_model("m")
    good = new.iloc[[0, 6]][model.feature_names_in_]
    np.testing.assert_allclose(found["risk"].iloc[[0, 6]], model.predict_risk(good))
    assert "Refused 5 of 7" in nimdtl("predict m n.csv --features n.csv", status=3)

    new[1:6].to_csv("n.csv")
    assert "No row can be" in nimdtl("predict m n.csv --features n.csv --out q.tsv", status=1)
    assert not Path("q.tsv").exists()


def test_no_risk_is_zero_or_one(nimdtl):
    study = make_cohort(20, n_regions=3)
    model = StageTransferClassifier(study.target).fit(study.X, study.y)
    model.calibration_ = (1e6, 0.0)
    assert set(model.predict_risk(study.X)) == {0, 1}
    save_model(model, "m")
    study.X.to_csv("n.csv")
    printed = nimdtl("predict m --features n.csv")
    assert printed.count("risk > 0.999") + printed.count("risk < 0.001") == len(study.X)
    nimdtl("predict m --features n.csv --out p.tsv")
    assert read("p.tsv")[["probability", "risk"]].stack().between(0, 1, "neither").all()


def test_a_pipeline_refuses_an_unseen_site():
    study = make_cohort(20, n_regions=6, n_sites=2)
    X = study.X.join(study.participants["site"])
    model = adjusted(StageTransferClassifier(study.target), site="site").fit(X, study.y)
    with pytest.raises(UnlikeTrainingError, match="nimdtl adapt"):
        model.predict(X.assign(site="elsewhere"))


def test_a_scan_that_cannot_be_read_costs_its_own_row_alone(nimdtl, study):
    nimdtl("fit participants.tsv --target sMCI pMCI --gm gm --out model")
    Path("new").mkdir()
    first, second = sorted(Path("gm").glob("*.nii*"))[:2]
    (Path("new") / first.name).write_bytes(first.read_bytes())
    (Path("new") / second.name).write_bytes(second.read_bytes()[:500])
    nimdtl("predict model --gm new --out p.tsv", status=3)
    assert read("p.tsv")["risk"].notna().tolist() == [True, False]
    assert second.name in read("p.tsv")["refused"].iloc[1]
    nimdtl("predict model --gm new --out q.tsv --skip-bad-scans")
    assert len(read("q.tsv")) == 1


@pytest.mark.parametrize("prior", [None, 0.3, "empirical"])
def test_probability_is_at_the_prevalence_whatever_the_models_prior(prior):
    study = make_cohort((20, 40, 10, 20), n_regions=6)
    even = StageTransferClassifier(study.target).fit(study.X, study.y).predict_risk(study.X)
    model = StageTransferClassifier(study.target, prior=prior).fit(study.X, study.y)
    for prevalence, prior_odds in ((None, 10 / 40), (0.1, 1 / 9)):
        found, _ = predict_cohort(model, features=study.X, prevalence=prevalence)
        odds = even / (1 - even) * prior_odds
        np.testing.assert_allclose(found["probability"], odds / (1 + odds), atol=1e-9)
        np.testing.assert_allclose(found["risk"], model.predict_risk(study.X), atol=1e-9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        predict_cohort(model, features=study.X, prevalence=15)


def test_a_file_of_version_1_checks_rows_and_claims_no_prevalence():
    model = load_model(Path(__file__).parents[1] / "persistence/models/v1/stage.nimdtl")
    X = pd.DataFrame(np.outer([1, 1000], model.standardizer_.mean), columns=model.feature_names_in_)
    X.index = pd.Index(["a", "b"], name="participant_id")
    with pytest.warns(UserWarning, match="--prevalence"):
        found, _ = predict_cohort(model, features=X)
    assert found["probability"].isna().all()
    assert found["risk"].notna().tolist() == [True, False]
    given, _ = predict_cohort(model, features=X, prevalence=0.5)
    np.testing.assert_allclose(given["probability"], found["risk"])


@pytest.mark.parametrize("spell", [str.lower, lambda name: name.replace(" ", ".")])
def test_regions_may_be_named_in_another_case_or_punctuation(nimdtl, spell):
    study = make_cohort(20, n_regions=6)
    model = StageTransferClassifier(study.target).fit(study.X, study.y)
    save_model(model, "m")
    study.X.iloc[:, ::-1].rename(columns=spell).to_csv("n.csv")
    nimdtl("predict m --features n.csv --out p.tsv")
    np.testing.assert_allclose(read("p.tsv")["risk"], model.predict_risk(study.X))
    study.participants.to_csv("people.csv")
    nimdtl("adapt m people.csv --diagnosis diagnosis --features n.csv --out a")
    assert list(load_model("a").feature_names_in_) == list(study.X)
