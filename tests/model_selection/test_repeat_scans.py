import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFECV
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nimdtl import StageTransferClassifier, compare
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import TargetAdapter, TargetKFold, target_scorer
from nimdtl.persistence import load_model, save_model
from nimdtl.workflows import predict_cohort

TARGET = ("sMCI", "pMCI")
BY_ROW = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def visits():
    """Features, diagnoses, people, and which rows are a person's first."""
    cohort = make_cohort(30, 60, scenario="noise", max_visits=3)
    people = np.asarray(cohort.groups)
    return cohort.X.to_numpy(), np.asarray(cohort.y, str), people, ~pd.Index(people).duplicated()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_split_people_are_refused_in_workers(visits, backend):
    X, y, people, _ = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id"))
    options = {"cv": BY_ROW, "n_jobs": 2, "error_score": "raise"}
    with joblib.parallel_config(backend), pytest.raises(ValueError, match="trained"):
        cross_val_score(StageTransferClassifier(TARGET), X, y, **options)


def test_a_model_of_repeat_scans_predicts_its_own_rows_rounded_or_with_a_column_changed(visits):
    X, y, people, _ = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id")).add_prefix("region ")
    model = StageTransferClassifier(TARGET).fit(X, y)
    rounded = model.decision_function(X.astype(np.float32))
    np.testing.assert_allclose(rounded, model.decision_function(X), atol=1e-3)
    rows = np.isin(y, TARGET)
    found = permutation_importance(model, X[rows], y[rows], scoring="roc_auc", n_repeats=1)
    assert found.importances_mean.max() > 0


def test_a_model_of_repeat_scans_gives_risks_for_later_scans(visits):
    X, y, people, first = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id")).add_prefix("region ")
    X["age"] = np.linspace(60, 90, len(X))
    later = ~first & ~X.index.duplicated(keep="last") & (np.arange(len(X)) % 2 == 0)
    for model in (
        StageTransferClassifier(TARGET),
        adjusted(StageTransferClassifier(TARGET), "age"),
    ):
        model.fit(X[~later], y[~later])
        unchecked = pickle.loads(pickle.dumps(model)).predict_proba(X[later])[:, 0]
        np.testing.assert_allclose(model.predict_risk(X[later]), unchecked, atol=1e-12)
        np.testing.assert_allclose(predict_cohort(model, features=X[later])[0]["risk"], unchecked)
        np.testing.assert_allclose(model.predict_proba(X[later])[:, 0], unchecked, atol=1e-12)


def test_repeats_without_ids_are_refused_under_rfecv(visits):
    with pytest.raises(ValueError, match="no ids"):
        RFECV(StageTransferClassifier(TARGET), cv=BY_ROW).fit(*visits[:2])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler().set_output(transform="pandas"), model),
        lambda model: GridSearchCV(model, {}, cv=2),
    ],
)
def test_follow_up_scans_are_predicted_but_not_scored(visits, wrap):
    X, y, people, first = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id"))
    model = wrap(StageTransferClassifier(TARGET)).fit(X[first], y[first])
    assert set(model.predict(X[~first])) == set(TARGET)
    assert model.score(X[first], y[first]) == target_scorer(metric="accuracy")(
        model, X[first], y[first]
    )
    for score in (model.score, lambda *data: target_scorer()(model, *data)):
        with pytest.raises(ValueError, match="trained"):
            score(X[~first], y[~first])


def test_ids_tell_where_regions_are_too_few(visits):
    X, y, people, first = visits
    ids = [f"{person}_ses-{row}" for row, person in enumerate(people)]
    X = pd.DataFrame(X[:, :4], pd.Index(ids, name="participant_id"))
    model = StageTransferClassifier(TARGET).fit(X[first], y[first])
    with pytest.raises(ValueError, match="trained"):
        model.score(X[~first], y[~first])


def test_training_scans_are_never_stored(visits, tmp_path):
    X, y, people, first = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id"))
    model = StageTransferClassifier(TARGET).fit(X[first], y[first])
    save_model(model, tmp_path / "model.nimdtl")
    pickled = pickle.dumps(model)
    assert X.to_numpy()[0, :2].tobytes() not in pickled
    assert people[0].encode() not in pickled
    for loaded in (load_model(tmp_path / "model.nimdtl"), pickle.loads(pickled)):
        assert loaded.score(X[first], y[first]) == model.score(X[first], y[first])


def test_the_adapter_takes_folds_of_whole_people_only(visits):
    X, y, people, _ = visits
    X = pd.DataFrame(X, pd.Index(people, name="participant_id"))
    parts = TargetAdapter.split(StageTransferClassifier(TARGET), X, y)
    assert len(cross_val_predict(*parts, cv=TargetKFold())) == np.isin(y, TARGET).sum()
    with pytest.raises(ValueError, match="trains"):
        cross_val_predict(*parts, cv=BY_ROW)


def test_compare_joins_look_alikes_and_says_so(visits, tmp_path):
    X, y, people, first = visits
    ids, model = [f"scan{row}" for row in range(len(y))], [KNeighborsClassifier(1)]
    known = compare(model, X, y, target=TARGET, groups=people, cv=3)
    found = compare(model, X, y, target=TARGET, groups=ids, cv=3)
    pd.testing.assert_frame_equal(found.summary, known.summary)
    assert known.look_alikes.empty
    assert list(found.look_alikes["row"]) == list(np.flatnonzero(~first))
    assert f"another id: {np.sum(~first)}." in " ".join(found.notes)
    found.save(tmp_path)
    assert "scan1" in (tmp_path / "look_alikes.tsv").read_text()
    assert "scan1" not in (tmp_path / "report.html").read_text("utf-8")
    own_folds = compare(model, X, y, target=TARGET, groups=ids, cv=BY_ROW)
    assert own_folds.summary["auc"].item() < 0.7


def test_an_external_cohort_of_training_people_is_refused(visits):
    X, y, _, first = visits
    other = make_cohort(10, 60, scenario="noise", random_state=1)

    def run(rows):
        external = np.vstack([other.X, X[rows]]), [*other.y, *y[rows]]
        return compare("pooled", X[first], y[first], target=TARGET, external=external)

    later = np.flatnonzero(~first)
    with pytest.raises(ValueError, match="rescan"):
        run(later[:10])
    with pytest.raises(ValueError, match="same features"):
        run([0])
    stray = run(later[:1])
    assert stray.look_alikes["joined"].tolist() == [False]
    assert "chance" in " ".join(stray.notes)


def test_an_external_id_in_another_spelling_is_refused(visits):
    X, y, people, first = visits
    external = X[~first, :4], y[~first], [f"{person}_ses-2_T1w" for person in people[~first]]
    with pytest.raises(ValueError, match="both"):
        compare(
            "pooled", X[first, :4], y[first], target=TARGET, groups=people[first], external=external
        )
