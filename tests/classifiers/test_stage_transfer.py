import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.utils.estimator_checks import parametrize_with_checks

from nimdtl import StageTransferClassifier
from nimdtl._solvers.axes import Scatter
from nimdtl.classifiers import _stage_posterior as stage_posterior
from nimdtl.classifiers._stage_posterior import NOISE, Axes, Family, Loadings, Posteriors, Prior
from nimdtl.datasets import make_cohort
from nimdtl.model_selection import target_scorer

TARGET = ("sMCI", "pMCI")


@parametrize_with_checks([StageTransferClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@given(st.integers(0, 1000), st.integers(4, 12), st.integers(1, 20))
def test_posteriors_equal_the_textbook_ones(seed, n, p):
    rng = np.random.default_rng(seed)
    cohort = rng.normal(size=(n + 3, p))
    axes = Axes.of(Scatter(cohort - cohort.mean(axis=0)), np.ones(p))
    V = axes.vectors
    mean, variance = rng.normal(size=V.shape[1]), rng.uniform(0.1, 1, V.shape[1])
    labels = rng.normal(size=n)
    labels -= labels.mean()
    X = cohort[:n] - cohort[:n].mean(axis=0)
    target = Scatter(axes.coordinates(X))
    prior = Prior(np.ones(1), 1, np.array([0.7]), np.ones(1))
    grid = Posteriors(target, labels, mean[None], Family(variance, [prior]), NOISE)
    left_out, log_weights = grid.left_out(slice(None), -np.inf)
    for least in log_weights.max(axis=1) - 1e-9:
        reaching = (log_weights.max(axis=1) > least).sum()
        _, kept = grid.left_out(slice(None), least)
        assert (kept.max(axis=1) > least).sum() == reaching

    prior_mean = 0.7 * V @ mean
    prior = 0.49 * (V * variance @ V.T + variance[-1] * (np.eye(p) - V @ V.T))

    def posterior(X, labels, noise):
        X, labels = X - X.mean(axis=0), labels - labels.mean()
        covariance = np.linalg.inv(np.linalg.inv(prior) + X.T @ X / noise)
        return prior_mean + covariance @ X.T @ (labels - X @ prior_mean) / noise, covariance

    evidence = []
    for k, noise in enumerate(NOISE):
        coef, covariance = posterior(X, labels, noise)
        weight = np.eye(NOISE.size)[k]
        np.testing.assert_allclose(V @ grid.weighted_coef(weight), coef, atol=1e-7)
        variances = grid.coef_variance(Loadings(V), weight, grid.weighted_coef(weight))
        np.testing.assert_allclose(variances, np.diag(covariance), atol=1e-7)
        without_first = posterior(X[1:], labels[1:], noise)[0]
        assert left_out[k, 0] == pytest.approx(X[0] @ without_first, abs=1e-7)
        marginal = X @ prior @ X.T + noise * np.eye(n) + 1e6  # A flat prior on the intercept.
        evidence.append(multivariate_normal(X @ prior_mean, marginal).logpdf(labels))
    assert np.ptp(grid.log_weight - evidence) < 1e-4


@pytest.mark.parametrize("outlier", [1, 50])
def test_skipping_negligible_priors_changes_nothing(monkeypatch, outlier):
    cohort = make_cohort(500, 10)
    X, first = cohort.X.to_numpy(copy=True), np.argmax(cohort.y == "sMCI")
    X[first, 0] *= outlier
    model = StageTransferClassifier(cohort.target).fit(X, cohort.y)
    monkeypatch.setattr(stage_posterior, "_NEGLIGIBLE", np.inf)
    whole = StageTransferClassifier(cohort.target).fit(X, cohort.y)
    np.testing.assert_allclose(model.calibration_, whole.calibration_, atol=1e-12)
    np.testing.assert_allclose(model.coef_std_, whole.coef_std_, rtol=1e-10, atol=1e-12)


def fresh_auc(model, **population):
    fresh = make_cohort((2, 600, 600, 2), random_state=99, **population)
    return target_scorer()(model, fresh.X, fresh.y)


@pytest.mark.parametrize(
    ("scenario", "gain", "borrows"),
    [("shared", 0.04, True), ("reversed", 0.04, True), ("useless", -0.015, False)],
)
def test_transfer_helps_where_it_can_and_says_so(scenario, gain, borrows):
    cohort = make_cohort((200, 80, 80, 200), scenario=scenario)
    model = StageTransferClassifier(TARGET).fit(cohort.X, cohort.y)
    alone = StageTransferClassifier(TARGET, auxiliary=[]).fit(cohort.X, cohort.y)
    assert fresh_auc(model, scenario=scenario) - fresh_auc(alone, scenario=scenario) > gain
    assert (model.transfer_ > 0.5, model.transfer_probability_ > 0.5) == (borrows, borrows)
    assert (model.transfer_posterior_.idxmax() < 0) == (scenario == "reversed")
    assert model.transfer_posterior_.sum() == pytest.approx(1)
    assert alone.transfer_ == alone.transfer_probability_ == 0


def test_probabilities_are_calibrated():
    cohort, fresh = make_cohort(), make_cohort((2, 3000, 3000, 2), random_state=1)
    risk = StageTransferClassifier(TARGET).fit(cohort.X, cohort.y).predict_risk(fresh.X)
    table = pd.DataFrame({"risk": risk, "converted": fresh.y.to_numpy() == "pMCI"})
    bins = table.groupby(pd.qcut(risk, 5), observed=True).mean()
    np.testing.assert_allclose(bins["converted"], bins["risk"], atol=0.06)


def test_intervals_cover_the_true_weights():
    cohort = make_cohort()
    model = StageTransferClassifier(TARGET).fit(cohort.X, cohort.y)
    error = np.abs(-model.coef_[0] - cohort.direction) / model.coef_std_[0]
    assert np.mean(error < 1.96) > 0.85
    assert np.mean(error < 0.5) < 0.8


def test_copies_of_a_scan_are_no_more_evidence():
    cohort = make_cohort(30, n_regions=20)
    once = StageTransferClassifier(TARGET).fit(cohort.X, cohort.y)
    thrice = StageTransferClassifier(TARGET).fit(pd.concat([cohort.X] * 3), [*cohort.y] * 3)
    np.testing.assert_allclose(thrice.weight_std_, once.weight_std_, atol=1e-12)
    np.testing.assert_allclose(thrice.transfer_posterior_, once.transfer_posterior_, atol=1e-12)


def test_a_useless_modality_is_shrunk_more():
    cohort = make_cohort(100, n_regions=40)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 40)), cohort.X.index)
    X = pd.concat([cohort.X.add_prefix("gm__"), noise.add_prefix("fdg__")], axis=1)

    def share_of_noise(X):
        weights = StageTransferClassifier(TARGET).fit(X, cohort.y).scorer_.coef ** 2
        return weights[40:].sum() / weights.sum()

    assert share_of_noise(X) < 0.6 * share_of_noise(X.to_numpy())


def test_keeping_people_without_pet_beats_dropping_them():
    gains = []
    for seed in range(6):
        population = {"modalities": ("gm", "fdg"), "n_regions": 40}
        cohort = make_cohort(60, missing_fdg=0.3, random_state=seed, **population)
        complete = cohort.X.notna().all(axis=1)
        kept = StageTransferClassifier(TARGET).fit(cohort.X, cohort.y)
        dropped = StageTransferClassifier(TARGET).fit(cohort.X[complete], cohort.y[complete])
        gains.append(fresh_auc(kept, **population) - fresh_auc(dropped, **population))
    assert np.mean(gains) > 0
