import re

import pandas as pd
import pytest

from nimdtl import compare
from nimdtl.cohort import read_cohort
from nimdtl.report._methods import Methods
from nimdtl.report._people import flow_steps, follow_up, missing_table, outcome_definition
from nimdtl.report._tables import without_tiny_groups


@pytest.fixture(scope="module")
def result(cohort):
    """Of 40 people a stage, 3 have no outcome, 2 no regions, and 5 are alone at their site."""
    table = cohort.participants.assign(progression=cohort.y.astype(object), reason=None)
    stable = table.index[cohort.y == "sMCI"]
    table.loc[stable[:3], "progression"] = None
    table.loc[stable[:3], "reason"] = ["undetermined", "undetermined", "reverter"]
    table.loc[stable[5:10], "site"] = "alone"
    table = table.assign(horizon_months=24, window_months=2, months_followed=48)
    X = cohort.X.drop(index=stable[3:5])
    X.loc[table.index[cohort.y == "AD"][:4], X.columns[0]] = None
    study = read_cohort(table, diagnosis="progression", features=X, site="site")
    with pytest.warns(UserWarning, match="never tested"):
        return compare("pooled", study, target=cohort.target, cv="site")


def test_the_flow_accounts_for_everyone(result):
    assert [step[:2] for step in flow_steps(result)] == [
        ("In the tables and files: 160 people", {}),
        (
            "Left out: 5 people",
            {
                "outcome undetermined at the horizon": 2,
                "no scan or features": 2,
                "diagnosis improved (reverter)": 1,
            },
        ),
        ("Analysed: 155 people", {}),
        ("Only for training: 85 people", {"AD": 40, "NC": 40, "sMCI": 5}),
        ("Tested: 70 people", {"pMCI": 40, "sMCI": 30}),
    ]


def test_a_spare_visit_of_someone_who_was_kept_is_no_loss(run, cohort):
    ledger = pd.DataFrame({"participant_id": [cohort.X.index[0], "", "x"], "reason": "spare"})
    assert flow_steps(run("pooled", ledger=ledger))[1].counts == {"spare": 1}


def test_the_outcome_the_follow_up_and_the_gaps_are_stated(result):
    assert "within 24 months of baseline" in outcome_definition(result)
    assert "within 2 months of that horizon" in outcome_definition(result)
    assert follow_up(result).startswith("The median follow-up was 48 months")
    assert missing_table(result).to_numpy().tolist() == [["regions", 0, 4, f"{4 / 155 / 8:.2%}"]]


def test_the_methods_say_what_happened_to_the_sites(result):
    text = " ".join(Methods(result).paragraphs)
    assert "70 people were tested without harmonisation" in text
    assert "5 people were used only for training" in text


def test_the_checklist_claims_only_what_the_page_has(result, run):
    item = re.compile("<td>8</td><td>Outcome</td><td>(?P<given>.*?)</td><td>(?P<to_add>.*?)</td>")
    labelled, plain = (item.search(str(one.generate_report())) for one in (result, run("pooled")))
    assert "horizon" in labelled["given"]
    assert "horizon" in plain["to_add"]


def test_the_results_of_one_or_two_people_are_not_shown(result):
    groups = result.subgroups[:2].assign(n_negative=[2, 3], n_positive=3)
    shown = without_tiny_groups(groups)[["auc", "sensitivity", "specificity_low"]].notna()
    assert shown.to_numpy().tolist() == [[False, True, False], [True, True, True]]
