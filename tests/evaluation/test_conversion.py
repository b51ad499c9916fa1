"""Comparing models of the time to conversion."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from nimdtl import StageTransferSurvival, compare, plotting
from nimdtl.cli import main
from nimdtl.cohort import label_progression, read_cohort
from nimdtl.datasets import make_cohort, make_visits
from nimdtl.evaluation import permutation_test
from nimdtl.metrics import survival_metrics

TIMED = {"diagnosis": "baseline", "at_risk": "MCI", "time": "months", "event": "progressed"}
FLAGS = "--diagnosis baseline --time months --event progressed"


def simulated(seed=0, n=25, **roles):
    study = make_cohort(n, 8, best_auc=0.9, n_sites=2, random_state=seed)
    labels = label_progression(make_visits(study, random_state=seed))
    return read_cohort(labels, features=study.X, **TIMED, **roles), labels


def followed(cohort):
    return (cohort.y == "MCI") & (cohort.times["months"] > 0)


@pytest.fixture(scope="module")
def cohort():
    return simulated()[0]


def test_each_fold_is_the_model_of_everyone_else(cohort):
    result = compare("stage", cohort, cv=3, months=[30])
    tested = result.predictions.query("fold == 1")
    others = ~np.isin(np.arange(len(cohort)), tested["row"])
    model = StageTransferSurvival().fit(cohort.X[others], cohort.outcome[others])
    expected = model.predict_risk(cohort.X.iloc[tested["row"]], 30)
    assert tested["probability_30"].to_numpy() == pytest.approx(expected, abs=1e-9)
    assert set(result.predictions["diagnosis"]) == {"MCI"}
    assert len(result.predictions) == followed(cohort).sum() < 50


def test_an_external_cohort_gets_the_measures_of_one_test_set(cohort):
    other = simulated(seed=1)[0]
    result = compare(["stage", "signature"], cohort, external=other, months=[24])
    rows, model = followed(other), StageTransferSurvival().fit(cohort.X, cohort.outcome)
    X, times = other.X[rows], other.times[rows]
    at = {24: model.predict_risk(X, 24)}
    expected = survival_metrics(times["months"], times["event"], model.predict(X), at)
    found = result.summary.loc["stage"].iloc[:12].to_numpy()
    assert found == pytest.approx(expected.to_numpy().ravel(), abs=1e-9)
    tests = result.further_comparisons.set_index("measure")["difference"]
    assert tests["brier_24"] == pytest.approx(-result.summary["brier_24"].diff().iloc[1])


def test_columns_of_x_give_what_a_cohort_gives_and_are_no_features(cohort):
    X = cohort.X.assign(years=cohort.times["months"] / 12, event=cohort.times["event"])
    result = compare("stage", X, cohort.y, at_risk="MCI", time="years", event="event", cv=3)
    assert list(result.features) == list(cohort.X)
    pd.testing.assert_frame_equal(result.summary, compare("stage", cohort, cv=3).summary)


def test_a_checkpoint_knows_the_times(cohort, tmp_path):
    longer = cohort.outcome.assign(months=cohort.times["months"] ** 1.1)
    compare("stage", cohort.X, cohort.outcome, cv=3, months=24, checkpoint=tmp_path)
    resumed = compare("stage", cohort.X, longer, cv=3, months=24, checkpoint=tmp_path)
    assert resumed.summary.equals(compare("stage", cohort.X, longer, cv=3, months=24).summary)


def test_permutations_shuffle_the_times(cohort):
    test = permutation_test("signature", cohort, cv=2, n_permutations=19)
    assert test.p_value == 0.05
    assert test.null_aucs.mean() == pytest.approx(0.5, abs=0.05)


def test_the_curves_count_those_at_risk_and_the_brain_adds_to_age():
    cohort = simulated(n=40, confounds=["age"], site="site", clinical=["sex"])[0]
    result = compare("stage", cohort, cv=3)
    c_index = result.summary["c_index"]
    assert c_index["brain+clinical"] > c_index["clinical-only"] + 0.1
    groups = result.risk_groups.query("model == 'stage'").groupby("group")
    assert groups["at_risk"].first().sum() == followed(cohort).sum()
    assert groups["converted"].max()["high"] > groups["converted"].max()["low"]
    assert result.subgroups.query("model == 'stage'")["n_at_risk"].sum() == followed(cohort).sum()


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        ("mdtl", {}, "does not predict the time"),
        (SVC(), {}, "does not suit this outcome"),
        (StageTransferSurvival("CN"), {}, "has 'CN' at risk"),
        ("stage", {"months": [200]}, "follow-up ends at month"),
        ("stage", {"target": ("CN", "AD")}, "Give either `target`"),
        ("stage", {"prevalence": 0.2}, "does not apply"),
        ("stage", {"at_risk": "CN"}, "was read for 'MCI'"),
    ],
)
def test_what_does_not_apply_is_refused(cohort, models, settings, message):
    with pytest.raises(ValueError, match=message):
        compare(models, cohort, **settings)


def test_a_copy_of_the_time_is_no_feature(cohort):
    with pytest.raises(ValueError, match="'delay' of X is the time"):
        compare("stage", cohort.X.assign(delay=30 * cohort.times["months"]), cohort.outcome)


def test_fit_and_predict_give_probabilities_within_the_follow_up(tmp_path, monkeypatch, capsys):
    cohort, labels = simulated()
    monkeypatch.chdir(tmp_path)
    labels.to_csv("labels.csv")
    cohort.X.to_csv("regions.csv")
    main(f"fit labels.csv {FLAGS} --at-risk mci --features regions.csv --out model".split())
    predict = "predict model --features regions.csv --months 18"
    main(f"{predict} --out risk.csv".split())
    expected = StageTransferSurvival().fit(cohort.X, cohort.outcome).predict_risk(cohort.X, 18)
    assert pd.read_csv("risk.csv")["probability_18"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert main(f"{predict} 120".split()) != 0
    assert "cannot predict beyond" in capsys.readouterr().err


@pytest.mark.parametrize("n_known", [0, 1, 60])
def test_the_added_value_is_measured_on_those_who_have_the_score(n_known):
    (ours, _), (_, labels) = simulated(n=40, clinical=["age"]), simulated(1, n=40)
    known = labels.index[labels["baseline"] == "MCI"][::-1][:n_known]
    study = make_cohort(40, 8, best_auc=0.9, n_sites=2, random_state=1)
    labels["age"] = labels["age"].where(labels.index.isin(known))
    labels, regions = (one.rename("x{}".format) for one in (labels, study.X))
    theirs = read_cohort(labels, features=regions, **TIMED, clinical=["age"])
    result = compare("stage", ours, external=theirs)
    test = result.comparisons.query("question == 'added value'")
    assert len(test) == (n_known > 1)
    rows = result.predictions[result.predictions["participant_id"].isin("x" + known)]
    for difference in test["c_index_difference"]:
        c_index = {
            name: survival_metrics(own["months"], own["event"], own["score"])["estimate"]["c_index"]
            for name, own in rows.groupby("model")
        }
        assert difference == pytest.approx(c_index["brain+clinical"] - c_index["clinical-only"])


def test_an_external_cohort_may_spell_diagnoses_and_regions_otherwise(cohort):
    other = simulated(seed=1)[0]
    features = other.features.rename(columns=lambda name: name.lower().replace(" ", "_"))
    lower = replace(other, y=other.y.str.lower(), at_risk="mci", features=features)
    expected, found = (compare(["stage"], cohort, external=one) for one in (other, lower))
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)


@pytest.mark.parametrize("name", ["roc", "calibration", "decision_curve", "confusion"])
def test_figures_of_two_classes_say_so(cohort, name):
    with pytest.raises(ValueError, match="two classes"):
        getattr(plotting, f"plot_{name}")(compare("target-only", cohort, cv=2))
