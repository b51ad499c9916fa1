import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from nimdtl import compare
from nimdtl.baselines import make_model
from nimdtl.datasets import make_cohort
from nimdtl.evaluation import FoldError
from nimdtl.model_selection import TargetKFold, target_scorer

TARGET = ("sMCI", "pMCI")


def test_folds_agree_with_scikit_learns_cross_validation(cohort):
    model = make_model("pooled", target=TARGET)
    result = compare({"m": model}, cohort.X, cohort.y, target=TARGET, cv=3, n_repeats=2)
    for metric in ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity"):
        expected = cross_val_score(
            model,
            cohort.X,
            cohort.y,
            cv=TargetKFold(TARGET, 3, n_repeats=2),
            scoring=target_scorer(TARGET, metric),
        )
        np.testing.assert_allclose(result.folds[metric], expected)
    assert result.summary.loc["m", "auc"] == pytest.approx(result.folds["auc"].mean())


def test_the_summary_can_be_rebuilt_from_the_predictions(cohort):
    result = compare(["pooled", GaussianNB()], cohort.X, cohort.y, target=TARGET, cv=3)
    predictions = result.predictions
    assert (predictions["positive"] == (cohort.y.to_numpy()[predictions["row"]] == "pMCI")).all()
    assert (predictions["participant_id"] == np.asarray(cohort.groups)[predictions["row"]]).all()
    for name, rows in predictions.groupby("model"):
        folds = [fold for _, fold in rows.groupby("fold")]
        auc = np.mean([roc_auc_score(fold["positive"], fold["score"]) for fold in folds])
        brier = brier_score_loss(rows["positive"], rows["probability"])
        assert result.summary.loc[name, ["auc", "brier"]].tolist() == pytest.approx([auc, brier])
        assert auc > 0.6


def test_probabilities_are_at_the_cohorts_prevalence():
    cohort = make_cohort((50, 300, 60, 50), n_regions=8)
    models = {
        "equal priors": "target-only",
        "own prior": make_model("target-only", prior=0.9),
        "plain": GaussianNB(),
    }
    result = compare(models, cohort.X, cohort.y, target=TARGET, cv=3)
    by_model = dict(list(result.predictions.groupby("model")))
    assert by_model["equal priors"]["risk"].mean() > 0.35
    assert by_model["equal priors"]["probability"].mean() == pytest.approx(60 / 360, abs=0.02)
    np.testing.assert_allclose(*(by_model[k]["probability"] for k in ("equal priors", "own prior")))
    np.testing.assert_allclose(by_model["plain"]["probability"], by_model["plain"]["risk"])


@pytest.mark.parametrize(
    "codes", [["NC", "sMCI", "pMCI", "AD"], [0, 0.5, 1, 2], [2, 1, -1, -2], ["a", "b", "c", "d"]]
)
def test_the_spelling_of_diagnoses_changes_nothing(cohort, codes):
    def run(y, stages):
        models = ["pooled", GaussianNB()]
        return compare(models, cohort.X, y, target=stages[1:3], stages=stages, cv=3)

    stages = ["NC", "sMCI", "pMCI", "AD"]
    recoded = run(cohort.y.astype(object).map(dict(zip(stages, codes, strict=True))), codes)
    expected = run(cohort.y, stages)
    pd.testing.assert_frame_equal(recoded.summary, expected.summary)
    pd.testing.assert_frame_equal(recoded.regions, expected.regions)


def test_a_pooled_target(cohort):
    target = ("NC", ["sMCI", "pMCI"])
    result = compare(["pooled", GaussianNB()], cohort.X, cohort.y, target=target, cv=3)
    assert set(result.predictions.query("positive")["diagnosis"]) == {"sMCI", "pMCI"}
    assert (result.summary["auc"] > 0.6).all()


def test_repeat_visits_of_noise_predict_nothing():
    cohort = make_cohort(60, n_regions=30, scenario="noise", max_visits=4, converters=1)
    X, model = cohort.X.to_numpy(), KNeighborsClassifier(1)
    by_person = compare([model], X, cohort.y, target=TARGET, groups=cohort.groups, cv=5)
    by_row = compare([model], X, cohort.y.to_numpy(), target=TARGET, cv=5)
    assert by_row.summary["auc"].item() < 0.6
    assert by_person.summary["auc_low"].item() < 0.5 <= by_person.summary["auc_high"].item()


def test_copies_of_a_scan_under_two_names_stay_together():
    cohort = make_cohort(40, n_regions=10, scenario="noise")
    X, y = np.tile(cohort.X, (2, 1)), np.tile(cohort.y, 2)
    twice = compare([KNeighborsClassifier(1)], X, y, target=TARGET, cv=5)
    assert twice.look_alikes["other_row"].tolist() == list(range(160))
    once = compare([KNeighborsClassifier(1)], X[:160], y[:160], target=TARGET, cv=5)
    columns = ["auc", "accuracy"]
    pd.testing.assert_frame_equal(twice.summary[columns], once.summary[columns])


def test_a_failing_fold_is_named(cohort):
    class Brittle(GaussianNB):
        def fit(self, X, y):
            if cohort.X[cohort.y == "pMCI"].index[0] not in X.index:
                raise ZeroDivisionError("no luck")
            return super().fit(X, y)

    class Silent(GaussianNB):
        def predict_proba(self, X):
            return np.full((len(X), 2), np.nan)

    with pytest.raises(FoldError, match=r"'Brittle' failed in fold \d of repeat 0.*no luck"):
        compare(["pooled", Brittle()], cohort.X, cohort.y, target=TARGET, cv=3)
    with pytest.raises(FoldError, match=r"'Silent' failed in fold 0.*row \d+ is NaN"):
        compare([Silent()], cohort.X, cohort.y, target=TARGET, cv=3)


def test_results_depend_on_the_seed_but_not_on_n_jobs(cohort, assert_same):
    def run(**settings):
        models = ["pooled", DecisionTreeClassifier(max_features=1)]
        return compare(
            models, cohort.X, cohort.y, target=TARGET, cv=2, n_permutations=2, **settings
        )

    assert_same(run(), run(n_jobs=2))
    assert not run().summary.equals(run(random_state=1).summary)


def test_the_callers_data_and_models_stay_as_they_were(cohort):
    X = np.asfortranarray(cohort.X, dtype=np.float32)
    X[0, 0] = np.nan
    X.flags.writeable = False
    models = [make_model("pooled"), LogisticRegression(max_iter=500)]
    before = [clone(model).get_params() for model in models]
    result = compare(models, X, cohort.y, target=TARGET, groups=cohort.groups, cv=3)
    assert [model.get_params() for model in models] == before
    assert not any(hasattr(model, "classes_") for model in models)
    assert result.regions["region"].tolist() == 2 * list(range(8))


def test_nullable_columns_are_plain_gaps(cohort):
    X = cohort.X.mask(np.random.default_rng(0).random(cohort.X.shape) < 0.03)
    models, tables = ["pooled", GaussianNB()], (X, X.convert_dtypes())
    plain, nullable = (compare(models, table, cohort.y, target=TARGET, cv=2) for table in tables)
    pd.testing.assert_frame_equal(plain.summary, nullable.summary)


def test_a_reference_is_tested_against_each_other_model(cohort):
    models = ["target-only", "pooled", GaussianNB()]
    result = compare(models, cohort.X, cohort.y, target=TARGET, cv=3, reference="pooled")
    tests, auc = result.comparisons, result.summary["auc"]
    assert tests["model_a"].tolist() == ["pooled", "pooled"]
    np.testing.assert_allclose(tests["auc_difference"], auc["pooled"] - auc[tests["model_b"]])
    assert tests["family"].tolist() == ["main", "exploratory"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: {"models": []}, "`models` is empty"),
        (lambda c: {"models": [GaussianNB]}, "not a classifier"),
        (lambda c: {"models": ["poled"]}, "poled"),
        (lambda c: {"reference": "svm"}, "not among the models"),
        (lambda c: {"target": ("sMCI", "LMCI")}, "labels found"),
        (lambda c: {"cv": 31}, "Too few people for 31 folds"),
        (lambda c: {"cv": "loo"}, "`cv` is a number of folds"),
        (lambda c: {"n_repeats": 0}, "n_repeats"),
        (lambda c: {"n_repeats": 10**9}, "up to 100,000 folds"),
        (lambda c: {"n_permutations": -1}, "n_permutations"),
        (lambda c: {"y": c.y[::-1]}, "another order"),
        (lambda c: {"y": c.y.to_numpy()[1:]}, "one of each"),
        (lambda c: {"X": c.X.assign(dx=pd.factorize(c.y)[0])}, "give the diagnosis away.*dx"),
        (lambda c: {"X": c.X.iloc[:, [0, 0, 1]]}, "several columns named"),
        (lambda c: {"X": ["scan.nii"] * len(c.y)}, "give a `masker`"),
        (lambda c: {"confounds": ["age"]}, r"no column \['age'\]"),
        (lambda c: {"site": c.participants["site"]}, "Put the values in X"),
        (lambda c: {"X": c.X.assign(sex="F")}, r"sex.*not numbers"),
        (lambda c: {"X": c.X.assign(ratio=np.inf)}, "Row 0 of 'ratio' is infinite"),
        (lambda c: {"external": c.X}, "`external` is a Cohort"),
    ],
)
def test_mistakes_are_refused(cohort, change, message):
    arguments = {"models": ["pooled"], "X": cohort.X, "y": cohort.y, "target": TARGET}
    with pytest.raises(ValueError, match=message):
        compare(**arguments | change(cohort))
