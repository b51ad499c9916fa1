import re
from dataclasses import replace

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from nimdtl import StageTransferClassifier, compare
from nimdtl._utils.warnings import WarningNote
from nimdtl.datasets import make_cohort
from nimdtl.feature_selection import AnovaSelector, MDTFSSelector
from nimdtl.report import findings
from nimdtl.report._wording import p_value


@pytest.fixture(scope="module")
def result(run):
    return run(["target-only", "stage", "pooled"])


def with_test(result, difference, reach, p_adjusted):
    """The same comparison, with this outcome for target-only minus stage."""
    table = result.comparisons.copy()
    columns = ["auc_difference", "low", "high", "p_value", "p_adjusted"]
    table.loc[0, columns] = difference, difference - reach, difference + reach, 0.001, p_adjusted
    return replace(result, comparisons=table)


@pytest.mark.parametrize(
    ("test", "verdict", "figures"),
    [
        ((-0.1, 0.05, 0.01), "Transfer helped", "+0.10 (95% CI +0.05 to +0.15), p = 0.010"),
        ((0.1, 0.05, 0.01), "Transfer hurt", "−0.10 (95% CI −0.15 to −0.05)"),
        ((-0.1, 0.09, 0.06), "No clear evidence", "+0.10 (95% CI +0.01 to +0.19)"),
        ((-0.002, 0.003, 0.9), "No clear evidence", "+0.002 (95% CI −0.001 to +0.005)"),
    ],
)
def test_transfer_is_judged_by_the_corrected_test(result, test, verdict, figures):
    headline = findings(with_test(result, *test))[1].headline
    assert headline.startswith(verdict)
    assert figures in headline


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"auc_low": 0.51, "auc_high": 0.9}, "distinguishes pMCI from sMCI better than chance"),
        ({"auc_low": 0.49, "auc_high": 0.9}, "No clear evidence that “target"),
        (
            {"auc_low": 0.51, "auc_high": 0.9, "p_permutation": 0.2},
            "No clear evidence that “target",
        ),
        ({"auc_low": 0.2, "auc_high": 0.45}, "worse than chance"),
    ],
)
def test_chance_is_judged_by_the_interval_and_the_permutations(result, changes, words):
    assert words in findings(replace(result, summary=result.summary.assign(**changes)))[0].headline


def test_too_few_permutations_are_named_as_the_cause(run):
    assert (
        "So few permutations can never reach" in findings(run("pooled", n_permutations=2))[0].detail
    )


def test_beating_a_baseline_that_is_below_chance_is_no_help(result):
    result = replace(
        with_test(result, -0.1, 0.05, 0.01), summary=result.summary.assign(auc_low=0.4)
    )
    assert findings(result)[1].headline.startswith("No clear evidence that transfer helped")


def test_the_best_model_neither_leads_nor_decides_on_transfer(result):
    summary = result.summary.assign(auc=[0.6, 0.61, 0.8])
    tests = result.comparisons.assign(auc_difference=-0.2, p_adjusted=[0.9, 0.01, 0.9])
    opening = findings(replace(result, summary=summary, comparisons=tests))
    assert "“target-only”" in opening[0].headline
    assert "pooled" not in str(opening)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (["svm", "target-only", "stage"], "“stage” against “target-only”"),
        (["stage", SVC()], "“stage” against “SVC”"),
        (["stage", "pooled"], "Whether transfer helped was not tested"),
        (["lasso", make_pipeline(AnovaSelector(), SVC())], "Transfer was not tested"),
        ({"a": make_pipeline(MDTFSSelector(), SVC()), "b": "svm"}, "“a” against “b”"),
        ({"stage": StageTransferClassifier(auxiliary=[]), "b": "pooled"}, "“b” against “stage”"),
    ],
)
def test_models_get_their_roles_from_their_settings(run, models, words):
    assert words in " ".join(findings(run(models))[1])


def test_transfer_is_not_credited_with_another_modality(cohort):
    X = cohort.X.set_axis([f"{kind}__{k}" for kind in ("gm", "fdg") for k in range(4)], axis=1)
    result = compare(["stage", "svm@gm", "pooled@gm"], X, cohort.y, target=cohort.target, cv=2)
    assert findings(result)[1].detail.startswith("“pooled@gm” against “svm@gm”")


def test_two_diagnoses_leave_only_the_signature_to_borrow(cohort):
    rows = cohort.y.isin(cohort.target)
    X, y = cohort.X[rows], cohort.y[rows].astype(str)
    detail = findings(compare(["stage", "target-only"], X, y, cv=2))[1].detail
    assert "“stage” against" in detail
    unnamed = compare(["stage", "target-only"], X.to_numpy(), y.to_numpy(), cv=2)
    assert findings(unnamed)[1].headline == "There was nothing to transfer from."


def test_the_opening_gives_the_added_value_counted_from_chance_at_least(run):
    result = run("stage", ["age", "icv"], confounds=["age"], clinical=["icv"])
    both = result.summary.loc["brain+clinical", "auc"]
    for baseline in (0.6, 0.4):
        result.summary.loc["clinical-only", "auc"] = baseline
        result.comparisons["auc_difference"] = both - baseline
        added, gain = findings(result)[1], both - max(baseline, 0.5)
        assert added.headline.startswith(f"Imaging adds to icv and age: AUC +{gain:.2f}")
        assert f"{baseline:.2f} without imaging" in added.detail


def test_a_signature_in_the_opposite_direction_is_named(cohort):
    def opening(X):
        result = compare(["stage", "signature"], X, cohort.y, target=cohort.target, cv=2)
        return str(findings(result))

    assert "opposite direction" not in opening(cohort.X)
    mirrored = opening(2 * cohort.X.mean() - cohort.X)
    assert "signature points in the opposite direction" in mirrored


def test_a_papers_set_leads_with_its_method(run):
    assert findings(run("cheng-table2"))[0].headline.startswith("“mdtl")


def test_an_outlying_scan_and_a_warning_are_in_the_opening():
    cohort = make_cohort(20, n_regions=20)
    X = cohort.X / cohort.healthy - 1
    X.iloc[3] = X.median() + 8.7 * X.std()
    result = compare("pooled", X, cohort.y, target=cohort.target, cv=2)
    result.notes.append(WarningNote("Look here."))
    *_, outlier, warning = findings(result)
    distance = float(re.match(r"1 scan lies far from the others, by (\S+)", outlier.headline)[1])
    assert distance == pytest.approx(8.7, rel=0.1)
    assert warning == ("The run gave 1 warning.", "Look here.")
    assert result.quality.query("outlying")["participant_id"].tolist() == [X.index[3]]


def test_a_significant_p_is_never_rounded_up_to_the_level():
    assert list(map(p_value, [0.04996, 0.05, 0.0004, 0.234])) == [
        "0.04996",
        "0.050",
        "< 0.001",
        "0.23",
    ]
