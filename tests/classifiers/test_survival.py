"""Models of the time to conversion, against statsmodels and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from nimdtl import StageTransferSurvival, StageTransferSurvivalDecoder, load_model, save_model
from nimdtl.adaptation import ancestry_of, norms_of
from nimdtl.baselines import SignatureSurvival, TargetOnlySurvival
from nimdtl.cohort import label_progression, read_cohort
from nimdtl.datasets import make_cohort, make_visits, write_scans
from nimdtl.decoding import region_contributions
from nimdtl.plotting import plot_region_effects
from nimdtl.workflows import adapt_model

TIMED = {"diagnosis": "baseline", "at_risk": "MCI", "time": "months", "event": "progressed"}


def simulated(n=(60, 30, 30, 60), n_regions=24, **settings):
    study = make_cohort(n, n_regions, **settings)
    first = study.y.replace({"sMCI": "MCI", "pMCI": "MCI"})
    y = {"diagnosis": first, "months": study.conversion.clip(upper=48)}
    return study.X, pd.DataFrame(y).assign(event=study.conversion < 48)


def plain(visits, censored=True):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((90, 4))
    onset = 30 * rng.exponential(np.exp(-X @ [0.8, -0.5, 0, 0])).clip(max=9)
    end = rng.uniform(6, 70, 90) if censored else np.full(90, 500)
    if visits:
        onset, end = 6 * np.ceil(onset / 6), 6 * np.floor(end / 6)
    y = {"diagnosis": "MCI", "months": np.minimum(onset, end), "event": onset <= end}
    return X, pd.DataFrame(y)


def oracle(X, y):
    statsmodels = pytest.importorskip("statsmodels.api")
    return statsmodels.PHReg(y["months"].to_numpy(), X, y["event"].to_numpy(), ties="efron")


@pytest.mark.parametrize(("visits", "censored"), [(False, True), (True, True), (True, False)])
def test_with_the_priors_off_it_is_coxs_model(visits, censored):
    X, y = plain(visits, censored)
    model, expected = StageTransferSurvival(alpha=1e-8, tol=1e-9).fit(X, y), oracle(X, y).fit()
    assert model.coef_[0] == pytest.approx(expected.params, abs=1e-6)
    assert model.coef_std_[0] == pytest.approx(expected.bse, rel=0.2)


@pytest.mark.parametrize("model", [StageTransferSurvival(alpha=20, tol=1e-9), TargetOnlySurvival()])
def test_a_ridge_fit_is_where_the_gradient_meets_the_penalty(model):
    X, y = plain(visits=True)
    coef = clone(model).fit(X, y).coef_[0]
    alpha = getattr(model, "alpha", None) or clone(model).fit(X, y).alpha_
    assert oracle(X, y).score(coef) == pytest.approx(alpha * coef * X.var(axis=0), abs=1e-5)


def test_probabilities_follow_breslows_hazard():
    X, y = plain(visits=False)
    model, fitted = StageTransferSurvival(alpha=1e-8, tol=1e-9).fit(X, y), oracle(X, y).fit()
    times, hazard, _ = fitted.baseline_cumulative_hazard[0]  # just before each conversion
    expected = 1 - np.exp(-np.outer(np.exp(X @ fitted.params), hazard))
    assert model.predict_risk(X, times[1:] - 1e-9) == pytest.approx(expected[:, 1:], abs=1e-6)
    # Before the first conversion the hazard is constant, so half the time is half the hazard.
    early = np.column_stack([0 * expected[:, 1], 1 - np.sqrt(1 - expected[:, 1])])
    assert model.predict_risk(X, [0, times[0] / 2]) == pytest.approx(early, abs=1e-6)


def test_tied_visits_do_not_lower_the_probabilities():
    y = pd.DataFrame({"diagnosis": "MCI", "months": 12, "event": np.arange(200) < 100})
    risk = StageTransferSurvival().fit(np.ones((200, 1)), y, np.arange(200)).predict_risk([[1]], 12)
    assert risk == pytest.approx([0.5], abs=0.005)


@pytest.mark.parametrize("months", [48.1, -1, np.nan, [12, 60]])
def test_it_does_not_look_beyond_the_follow_up(months):
    X, y = simulated()
    with pytest.raises(ValueError, match="48 months"):
        StageTransferSurvival("MCI").fit(X, y).predict_risk(X, months)


def test_it_borrows_from_useful_stages_and_not_from_useless_ones():
    found = {}
    for scenario in ("shared", "useless"):
        X, y = simulated((150, 60, 60, 150), 102, scenario=scenario)
        found[scenario] = StageTransferSurvival("MCI", signature=None).fit(X, y)
    assert found["shared"].transfer_probability_ > 0.95
    assert found["useless"].transfer_probability_ < 0.5
    X, y = simulated((150, 25, 25, 150), 102)
    fresh = simulated((0, 300, 300, 0), 102, random_state=1)
    alone = TargetOnlySurvival("MCI").fit(X, y).score(*fresh)
    assert StageTransferSurvival("MCI", signature=None).fit(X, y).score(*fresh) > alone + 0.04


def test_left_out_scores_are_close_to_those_of_fits_without_the_person():
    X, y = simulated((20, 15, 15, 20), 12)
    model, rows = StageTransferSurvival("MCI").fit(X, y), X.index[y["diagnosis"] == "MCI"]
    scores = np.array([clone(model).fit(X.drop(r), y.drop(r)).predict(X.loc[rows]) for r in rows])
    refits = np.diag(scores) - scores.mean(axis=1)  # each fit centres on its own people
    fitted, left_out = model.predict(X.loc[rows]), model._held_out_log_odds
    assert np.abs(left_out - refits).mean() < 0.6 * np.abs(fitted - refits).mean()


def test_the_times_of_those_not_at_risk_have_no_effect():
    X, y = simulated()
    changed = y.assign(months=y["months"].where(y["diagnosis"] == "MCI", -5))
    first, second = (StageTransferSurvival("MCI").fit(X, one).coef_ for one in (y, changed))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.rename(columns={"months": "time"}), "time in months"),
        (lambda y: y.assign(event=False), "Too few events: 0"),
        (lambda y: y.assign(months=-y["months"]), "negative"),
        (lambda y: y.iloc[::-1], "another order"),
    ],
)
def test_a_bad_outcome_is_refused(change, message):
    X, y = simulated()
    with pytest.raises(ValueError, match=message):
        StageTransferSurvival("MCI").fit(X, change(y))


def test_a_person_is_at_risk_once():
    X, y = simulated()
    with pytest.raises(ValueError, match="several"):
        StageTransferSurvival("MCI").fit(pd.concat([X, X]), pd.concat([y, y]))


@pytest.mark.parametrize("kind", [StageTransferSurvival, TargetOnlySurvival, SignatureSurvival])
def test_a_saved_model_gives_the_same_probabilities(kind, tmp_path):
    X, y = simulated(modalities=("gm", "fdg"), missing_fdg=0.3)
    model = kind("MCI").fit(X, y)
    save_model(model, tmp_path / "model")
    risk = load_model(tmp_path / "model").predict_risk(X, [0, 12, 48])
    assert np.array_equal(risk, model.predict_risk(X, [0, 12, 48]))
    assert (np.diff(risk) > 0).all()


def test_the_decoder_adjusts_maps_and_is_saved(tmp_path):
    study = make_cohort(12, n_sites=2, best_auc=0.95)
    scans = write_scans(study, tmp_path, voxel_size=6)["gm"].tolist()
    labels = label_progression(make_visits(study))
    cohort = read_cohort(
        labels, gm=scans, confounds=["age"], site="site", clinical=["sex"], **TIMED
    )
    decoder = StageTransferSurvivalDecoder().fit(cohort)
    assert plot_region_effects(decoder).get_yticklabels()
    assert decoder.regions_.loc["Left Hippocampus", "weight"] < 0
    assert decoder.coef_img_.get_fdata().min() == pytest.approx(decoder.coef_.min())
    save_model(decoder, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert np.array_equal(loaded.predict_risk(cohort, 24), decoder.predict_risk(cohort, 24))
    rest = loaded.decision_function(cohort) - region_contributions(loaded, cohort).sum(axis=1)
    assert np.ptp(rest) < 1e-9


def test_controls_at_risk_give_norms_with_a_confound():
    study = make_cohort((60, 10, 10, 10), 12)
    months = study.conversion.clip(upper=60)
    y = pd.DataFrame({"diagnosis": study.y, "months": months, "event": months < 60})
    X = study.X.assign(confound__age=study.participants["age"])
    model = StageTransferSurvival("NC").fit(X, y)
    assert (norms_of(model).n_people, norms_of(model).covariates) == (60, ["age"])
    assert ancestry_of(adapt_model(model, X[study.y == "NC"]))[0].n_controls == 60
