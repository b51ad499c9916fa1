import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from statsmodels.stats.proportion import proportion_confint

from nimdtl import compare
from nimdtl.metrics import HeldOutSet, calibration_line, predictive_values

TARGET = ("sMCI", "pMCI")


@pytest.fixture(scope="module")
def result(cohort):
    return compare("stage", cohort.X, cohort.y, target=TARGET, cv=3, n_repeats=2, prevalence=0.1)


def test_predictive_values_and_net_benefit_are_at_the_given_prevalence(result):
    rows = result.predictions
    y, share = rows["positive"], rows["positive"].mean()
    weight = np.where(y, 0.1 / share, 0.9 / (1 - share))
    for name, label in (("ppv", True), ("npv", False)):
        expected = precision_score(y, rows["predicted"], pos_label=label, sample_weight=weight)
        assert result.summary[name].item() == pytest.approx(expected)
    probability = expit(logit(rows["probability"]) + logit(0.1) - logit(share))
    for row in result.decision_curve.iloc[4::10].itertuples():
        acted = probability >= row.threshold
        _, fp, _, tp = confusion_matrix(y, acted, sample_weight=weight, normalize="all").ravel()
        odds = row.threshold / (1 - row.threshold)
        assert row.net_benefit == pytest.approx(tp - fp * odds, abs=1e-12)
        assert row.treat_all == pytest.approx(0.1 - 0.9 * odds, abs=1e-12)


@pytest.mark.parametrize(("sensitivity", "specificity"), [(0.8, 0.7), (0.6, 0.97)])
def test_the_predictive_values_intervals_cover(sensitivity, specificity):
    random, covered = np.random.default_rng(0), []
    true = 0.2 * sensitivity / (0.2 * sensitivity + 0.8 * (1 - specificity))
    for counts in random.binomial(25, [sensitivity, specificity], (1000, 2)):
        rates = [(k / 25, *proportion_confint(k, 25, method="wilson")) for k in counts]
        (value, low, high), _ = predictive_values(*rates, 0.2)
        assert 0 <= low <= value <= high <= 1
        covered.append(low <= true <= high)
    assert 0.92 < np.mean(covered) < 0.99


def test_calibration_agrees_with_statsmodels(result):
    rows = result.predictions
    y, x = rows["positive"].to_numpy(float), logit(rows["probability"].to_numpy())
    errors = {"groups": rows["participant_id"].factorize()[0], "use_correction": False}
    n, share = errors["groups"].max() + 1, result.summary["training_share"].item()
    models = {
        "calibration_slope": sm.GLM(y, sm.add_constant(x), sm.families.Binomial()),
        "calibration_intercept": sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=x),
    }
    for name, model in models.items():
        fit = model.fit(cov_type="cluster", cov_kwds=errors)
        value, half = fit.params[-1], 1.959964 * fit.bse[-1] * np.sqrt((1 + share) * n / (n - 1))
        found = result.summary[[name, f"{name}_low", f"{name}_high"]].iloc[0]
        np.testing.assert_allclose(found, [value, value - half, value + half], atol=1e-3)


@pytest.mark.parametrize("probability", [[0.0, 0.2, 0.8, 1.0], [0.5] * 4])
def test_classes_that_do_not_overlap_have_no_slope(probability):
    held_out = HeldOutSet(np.arange(4) > 1, np.arange(4), np.zeros(4, int))
    slope, intercept = calibration_line(held_out, np.array(probability))
    assert np.isnan(slope).all()
    assert intercept[0] == pytest.approx(0, abs=1e-6)


def test_the_threshold_keeps_its_specificity_although_the_model_overfits():
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 200)) + 0.12 * y[:, None]
    result = compare("target-only", X, y, cv=5, specificity=0.8)
    rows, summary = result.predictions, result.summary.iloc[0]
    above = rows["score"] > rows["threshold"]
    assert summary["sensitivity_at_specificity"] == recall_score(rows["positive"], above)
    assert summary["specificity_reached"] == recall_score(~rows["positive"], ~above)
    assert summary["specificity_reached"] == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("setting", [{"prevalence": 20}, {"prevalence": 0}, {"specificity": 1}])
def test_a_share_must_be_between_0_and_1(cohort, setting):
    with pytest.raises(ValueError, match="between 0 and 1"):
        compare("stage", cohort.X, cohort.y, target=TARGET, **setting)
