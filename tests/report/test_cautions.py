"""What undermines a result is said with it."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from nimdtl import compare
from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.report import findings, generate_report
from nimdtl.report._sections import measure_table


@pytest.mark.parametrize("column", ["site", "age"])
def test_the_headline_names_a_column_that_decides_the_target_and_was_not_used(column):
    study, random = make_cohort(50, 8, scenario="noise"), np.random.default_rng(0)
    differs = study.y.isin(["pMCI", "AD"]) ^ (random.random(200) < 0.1)
    values = {"site": np.where(differs, "B", "A"), "age": random.normal(70, 3, 200) + 10 * differs}
    people = study.participants[["diagnosis"]].assign(**{column: values[column]})
    X = study.X * np.exp(0.1 * np.outer(differs, random.normal(size=8)))

    def headline(**roles):
        cohort = read_cohort(people, features=X, diagnosis="diagnosis", **roles)
        return findings(compare("stage", cohort, target=study.target, cv=2))[0].headline

    assert f"{column} may explain it" in headline()
    assert "may explain it" not in headline(confounds=[column])


def test_wrong_risks_in_an_external_cohort_come_first(run):
    other = make_cohort((0, 170, 30, 0), n_regions=8, best_auc=0.97, random_state=1)
    shifted = other.X.mul([0.85 if name in other.planted else 1 for name in other.X])
    result = run("stage", external=(shifted.rename(index="x{}".format), other.y.to_numpy()))
    predicted = result.predictions["probability"].mean()
    assert f"{predicted:.0%} predicted, 15% observed" in findings(result)[0].headline
    reached = result.summary.loc["stage", "specificity_reached"]
    assert reached < 0.8
    assert f"Sensitivity at {reached:.0%} specificity" in str(measure_table(result, "stage"))


def test_too_few_regions_to_find_repeat_scans_is_said_unless_ids_repeat(run):
    assert "repeat scans" in str(findings(run("pooled")))
    visits = make_cohort(20, 8, max_visits=2)
    result = compare("pooled", visits.X, visits.y, target=visits.target, cv=2)
    assert "repeat scans" not in str(findings(result))


def test_two_tested_positives_make_no_paired_test_significant():
    p_values = []
    for seed in range(30):
        study = make_cohort((15, 40, 10, 15), 10, scenario="noise", random_state=seed)
        models = ["stage", "target-only"]
        result = compare(models, study.X, study.y, target=study.target, cv="80/20")
        p_values.extend(result.comparisons["p_value"])
    assert np.less(p_values, 0.05).sum() <= 1


def test_people_who_were_never_seen_again_are_neither_tested_nor_stable():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        random.normal(3500, 300, (160, 2)), columns=["Left-Hippocampus", "Left-Putamen"]
    )
    time = random.exponential(60 * np.exp((X["Left-Hippocampus"] - 3500) / 250))
    X = X.assign(months=np.minimum(time, 48), event=1 * (time < 48))
    X.loc[80:, ["months", "event"]] = 0
    timed = {"at_risk": "MCI", "time": "months", "event": "event", "cv": 2}
    everyone, followed = (compare("stage", X[:n], ["MCI"] * n, **timed) for n in (160, 80))
    assert "on 80 people" in findings(everyone)[0].detail
    np.testing.assert_allclose(everyone.regions["cohort_effect"], followed.regions["cohort_effect"])


def test_regional_effects_are_corrected_for_the_false_discovery_rate(run):
    result = run("stage")
    expected = multipletests(result.regions["cohort_effect_p"], method="fdr_bh")[1]
    np.testing.assert_allclose(result.regions["cohort_effect_p_fdr"], expected)
    assert f"{(expected < 0.05).sum()} of 8 regions differ" in str(generate_report(result))
