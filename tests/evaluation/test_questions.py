import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from statsmodels.stats.multitest import multipletests

from nimdtl import compare
from nimdtl.baselines import MODEL_SETS, PooledClassifier, expand_names
from nimdtl.evaluation._models import name_models
from nimdtl.report import findings

TARGET = ("sMCI", "pMCI")
Y = np.arange(160) % 2


def table(brain_gap, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(len(Y), 60))).add_prefix("r")
    X.iloc[:, :20] += brain_gap * Y[:, None]
    X["score"] = random.normal(size=len(Y)) - 1.2 * Y
    return X.assign(
        age=70 + 5 * random.normal(size=len(Y)) + 3 * Y, sex=random.choice([*"FM"], len(Y))
    )


def run(models, X):
    return compare(models, X, Y, clinical=["score"], confounds=["age", "sex"], cv=4)


def test_the_main_comparison_is_not_corrected_for_the_rest(cohort):
    models = ["stage", "pooled", "target-only", "auxiliary-only"]
    tests = compare(models, cohort.X, cohort.y, target=TARGET, cv=3).comparisons
    [main], rest = tests.query("family == 'main'").itertuples(), tests.query("family != 'main'")
    assert (main.model_a, main.model_b, main.question) == ("stage", "target-only", "transfer")
    assert main.p_adjusted == main.p_value
    assert len(rest) == 5
    np.testing.assert_allclose(rest["p_adjusted"], multipletests(rest["p_value"], method="holm")[1])


@pytest.mark.parametrize("name", [*MODEL_SETS, "cheng-table2@gm"])
def test_a_papers_method_leads_its_set(name):
    names = list(name_models(name))
    assert sorted(names) == sorted(expand_names(name))
    assert names[0].startswith("mdt" if "cheng" in name else "ot-")


def test_identical_models_run_once(monkeypatch):
    X = table(0.3).iloc[:, :10]
    alone = compare("pooled", X, Y, cv=3)
    monkeypatch.setattr(PooledClassifier, "_signs", None)
    result = compare(["stage", "target-only", "pooled"], X, Y, cv=3)
    assert result.settings["identical"] == {"pooled": "target-only"}
    assert result.comparisons["model_b"].tolist() == ["target-only"]
    pd.testing.assert_series_equal(result.summary.loc["pooled"], alone.summary.loc["pooled"])


@pytest.mark.parametrize("model", ["stage", GaussianNB()])
def test_the_brain_adds_only_what_it_knows(model):
    noise, signal = (run({"m": model}, table(gap)) for gap in (0, 0.7))
    added = [one.comparisons.query("question == 'added value'").iloc[0] for one in (noise, signal)]
    assert added[0]["low"] < 0 < added[0]["high"]
    assert abs(added[0]["auc_difference"]) < 0.03  # The score is not drowned by 60 regions.
    assert added[1]["low"] > 0
    assert added[1][["model_a", "model_b"]].tolist() == ["brain+clinical", "clinical-only"]


def test_a_missing_score_is_not_counted_for_the_brain():
    """The brain is only a noisy copy of the score, so it adds nothing where that is known."""
    X = table(0)
    X["score"] -= 1.5 * Y
    X.iloc[:, :20] -= 0.3 * X[["score"]].to_numpy()
    known = np.arange(len(Y)) % 6 < 2
    X.loc[~known, "score"] = np.nan
    result = run("stage", X)
    [test] = result.comparisons.query("question == 'added value'").itertuples()
    aucs = result.summary["auc"]
    assert aucs["brain+clinical"] > aucs["clinical-only"] + 0.1
    assert test.low < 0 < test.high
    assert abs(test.auc_difference) < 0.04
    assert any("54 of the 160 people tested" in one.detail for one in findings(result))


@pytest.mark.parametrize("n_known", [0, 1])
def test_nothing_is_added_to_a_score_that_the_external_cohort_lacks(n_known):
    ours, theirs = (table(0.7, seed).drop(columns=["age", "sex"]) for seed in (0, 1))
    theirs.loc[n_known:, "score"] = np.nan
    result = compare("stage", ours, Y, clinical=["score"], external=(theirs, Y))
    assert "clinical-only" not in result.comparisons["model_b"].tolist()
    headlines = [one.headline for one in findings(result)]
    assert "Whether imaging adds to score could not be tested." in headlines


def test_the_parts_are_what_their_names_say():
    X = table(0.3)
    result = run("stage", X)
    without = compare("stage", X.drop(columns="score"), Y, confounds=["age", "sex"], cv=4)
    assert result.summary.loc["brain-only", "auc"] == without.summary.loc["stage", "auc"]
    assert without.settings["identical"] == {"confounds-only": "clinical-only"}
    assert "confounds-only" in without.comparisons["model_b"].tolist()

    design = np.column_stack([X[["score", "age"]], X["sex"] == "M"])
    expected = LogisticRegression(tol=1e-9).fit(scale(design), Y).coef_[0]
    expected[2] /= design[:, 2].std()
    weights = result.clinical_weights.set_index(["model", "column"])["weight"].sort_index()
    found = weights["clinical-only"][["score", "age", "sex=m"]]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert weights["stage", "score"] < 0 < weights["brain+clinical", "brain score"]


def test_the_clinical_model_can_be_listed():
    result = run(["clinical-only", "stage"], table(0))
    assert result.summary.index[:2].tolist() == ["clinical-only", "stage"]
    assert result.comparisons["question"].tolist().count("added value") == 1
    with pytest.raises(ValueError, match="needs clinical columns or confounds"):
        compare("clinical-only", table(0).iloc[:, :5], Y, cv=2)
