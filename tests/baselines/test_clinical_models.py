"""`brain+clinical`, `clinical-only` and `norms`, from fitting to a saved and adapted model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from nimdtl import StageTransferClassifier, adapt_model, load_model
from nimdtl.adaptation import z_scores
from nimdtl.baselines import ClinicalClassifier, ClinicalSurvival, NormativeModel
from nimdtl.cli import main
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.workflows import fit_cohort, predict_cohort

REGIONS = [f"{side}-{name}" for name in ("Hippocampus", "Putamen") for side in ("Left", "Right")]
TIMED = {"diagnosis": "DX", "at_risk": "MCI", "time": "months", "event": "event"}


@pytest.fixture(scope="module")
def ageing():
    """Age shrinks the hippocampi and raises the hazard. So does the disease."""
    random, n = np.random.default_rng(0), 3000
    age, disease = random.uniform(65, 90, n), random.normal(size=n)
    table = pd.DataFrame(random.normal(3500, 150, (n, 4)), columns=REGIONS)
    table[REGIONS[:2]] -= (25 * (age - 77) + 250 * disease)[:, None]
    rate = np.exp(0.7 * disease + 0.1 * (age - 77)) / 120
    time = random.exponential(1 / rate)
    table = table.assign(age=age, sex=random.choice([*"FM"], n), site=random.choice([*"AB"], n))
    table = table.assign(DX="MCI", months=np.minimum(time, 60), event=1 * (time < 60))
    table = table.rename(index="p{:04}".format).rename_axis("participant_id")
    return table, 1 - np.exp(-36 * rate)


def ratios_of(fit, per):
    ends = np.column_stack([fit.params, fit.conf_int()])[-len(per) :]
    return np.exp(ends * np.array(per)[:, None])


def test_the_ratios_agree_with_statsmodels(ageing):
    table = ageing[0]
    X = pd.DataFrame({"clinical__age": table["age"], "clinical__sex": table["sex"]})
    design, per = np.column_stack([table["age"], table["sex"] == "M"]), [table["age"].std(), 1]
    columns = ["ratio", "ratio_low", "ratio_high"]

    expected = ratios_of(sm.Logit(table["event"].to_numpy(), sm.add_constant(design)).fit(), per)
    found = ClinicalClassifier().fit(X, table["event"]).ratios_
    np.testing.assert_allclose(found[columns], expected, rtol=0.005)

    expected = ratios_of(sm.PHReg(table["months"], design, table["event"], ties="efron").fit(), per)
    outcome = table[["DX", "months", "event"]].rename(columns={"DX": "diagnosis"})
    np.testing.assert_allclose(ClinicalSurvival().fit(X, outcome).ratios_[columns], expected, 0.005)


def test_the_default_risk_of_converting_is_right_at_every_age(ageing, tmp_path):
    table, true = ageing
    cohort = read_cohort(table, features=table[REGIONS], confounds=["age"], site="site", **TIMED)
    fitted, _ = fit_cohort(cohort, tmp_path / "model")
    assert fitted[-1].ratios_.index.tolist() == ["age", "brain score"]
    found, _ = predict_cohort(tmp_path / "model", table, features=table[REGIONS], months=[36])
    errors = (found["probability_36"] - true).groupby(pd.qcut(table["age"], 3, labels=False))
    assert errors.mean().abs().max() < 0.03
    one_scan = table[:2].assign(**dict.fromkeys(REGIONS, 3500), age=[68, 88], site="A")
    young, old = fitted.predict_risk(one_scan[fitted.feature_names_in_], 36)
    assert young < old


@pytest.mark.parametrize("name", ["brain+clinical", "clinical-only"])
def test_a_site_that_decides_the_outcome_is_no_predictor(name, tmp_path):
    study = make_cohort(60, 6, scenario="noise")
    is_ill = study.y.isin(["pMCI", "AD"]) ^ (np.arange(240) % 5 == 0)
    people = study.participants.assign(site=np.where(is_ill, "B", "A"))
    roles = {"diagnosis": "diagnosis", "confounds": ["age"], "site": "site"}
    cohort = read_cohort(people, features=study.X, **roles)
    fit_cohort(cohort, tmp_path / "model", target=study.target, model=name)
    risks = [
        predict_cohort(tmp_path / "model", people.assign(site=site), features=study.X)[0]["risk"]
        for site in "AB"
    ]
    assert abs((risks[0] - risks[1]).mean()) < 0.05


def test_adapting_removes_a_scanners_offset_and_keeps_the_effect_of_age():
    study, local = (make_cohort(80, 8, best_auc=0.9, random_state=seed) for seed in (0, 1))
    roles = {"diagnosis": "diagnosis", "confounds": ["age"]}
    cohort = read_cohort(study.participants, features=study.X, **roles)
    model, _ = fit_cohort(cohort, target=study.target, model="brain+clinical")
    X = local.X.join(local.participants["age"])
    shifted = X.assign(**{name: 0.85 * X[name] for name in local.planted if name in X})
    adapted = adapt_model(model, shifted[local.y == "NC"])
    true = model.predict_risk(X)
    before, after = (np.abs(one.predict_risk(shifted) - true).mean() for one in (model, adapted))
    assert after < before / 4
    pd.testing.assert_frame_equal(adapted[-1].ratios_, model[-1].ratios_)


def test_norms_give_the_z_scores_of_a_regression_on_the_controls(ageing):
    controls, new = ageing[0][:2000], ageing[0][2000:]
    X = controls[REGIONS].assign(confound__age=controls["age"])
    model, rows = NormativeModel().fit(X), new[REGIONS].assign(confound__age=new["age"])
    fit = sm.OLS(np.log(controls[REGIONS[0]]), sm.add_constant(controls["age"])).fit()
    residuals = np.log(new[REGIONS[0]]) - fit.predict(sm.add_constant(new["age"]))
    z = z_scores(model, rows)[REGIONS[0]]
    np.testing.assert_allclose(z, residuals / np.sqrt(fit.scale), atol=0.05)
    score = model.decision_function(rows)
    assert (score.mean(), score.std()) == pytest.approx((0, 1), abs=0.1)
    assert np.corrcoef(score, z)[0, 1] < -0.7


def test_norms_take_no_patient_for_a_control(real_data, tmp_path, capsys):
    people, volumes = (str(real_data / "oasis1" / n) for n in ("participants.csv", "volumes.csv"))
    out = str(tmp_path / "norms")
    fit = ["fit", people, "--model", "norms", "--features", volumes, "--out", out]
    assert main(fit) == 1
    assert "--diagnosis" in capsys.readouterr().err
    assert main([*fit, "--diagnosis", "CDR", "--confounds", "Age", "eTIV"]) == 0
    found, _ = predict_cohort(load_model(out), people, features=volumes, pages=tmp_path / "pages")
    by_cdr = found["signature_z"].groupby(pd.read_csv(people)["CDR"].to_numpy()).mean()
    assert by_cdr[0] == pytest.approx(0, abs=0.01)
    assert 1 < by_cdr[0.5] < by_cdr[1]
    assert "This is no probability" in (tmp_path / "pages" / "OAS1_0003.html").read_text("utf-8")


def test_a_persons_scans_count_once_in_the_odds_ratios():
    study = make_cohort((0, 40, 40, 0), 4)
    X = study.X.assign(clinical__score=np.random.default_rng(0).normal(size=80))
    once = ClinicalClassifier(study.target).fit(X, study.y)
    rows = np.repeat(np.arange(80), 5)
    often = ClinicalClassifier(study.target).fit(X.iloc[rows], study.y.iloc[rows])
    np.testing.assert_allclose(often.ratios_, once.ratios_, rtol=0.01)


def test_patients_are_never_the_norm():
    study = make_cohort((0, 20, 20, 20), 8)
    with pytest.raises(ValueError, match="controls"):
        NormativeModel().fit(study.X, study.y)


@pytest.mark.parametrize(
    ("trained", "local", "controls"),
    [((0, 30, 30, 0), None, None), ((0, 30, 30, 0), "NC", "NC"), (30, "AD", "AD")],
)
def test_a_stage_is_not_removed_as_a_sites_effect(trained, local, controls):
    study, new = make_cohort(trained, 8), make_cohort((30, 0, 0, 0), 8, random_state=1).X
    model = StageTransferClassifier(study.target).fit(study.X, study.y)
    with pytest.raises(ValueError, match="healthiest"):
        adapt_model(model, new, local and [local] * 30, controls=controls)
    adapt_model(model, new, [*model.stages_[0]] * 30)


def test_the_model_named_signature_takes_the_users():
    study = make_cohort(20)
    cohort = read_cohort(study.participants, diagnosis="diagnosis", features=study.X)
    model, _ = fit_cohort(cohort, model="signature", target=study.target, signature={"putamen": -1})
    assert model.signature_ == "custom"
