"""The outcome is checked as a whole, and the advice in each error works."""

import numpy as np
import pandas as pd
import pytest

from nimdtl import StageTransferClassifier, adapt_model, load_model, save_model
from nimdtl.adaptation import ancestry_of, norms_of
from nimdtl.datasets import make_cohort, make_visits

STUDY = make_cohort(20, 12)


@pytest.mark.parametrize("target", ["Nondemented Converted", "CN pMCI"])
def test_both_sides_keep_the_same_visits(nimdtl, target):
    pd.Series(target.split() * 40, STUDY.y.index, name="diagnosis").to_csv("p.csv")
    pd.concat([STUDY.X.assign(visit="m00"), (0.9 * STUDY.X).assign(visit="m24")]).to_csv("x.csv")
    line = f"fit p.csv --features x.csv --target {target} --out m"
    assert "--labels-for baseline" in nimdtl(line, status=1)
    assert "80 rows of 80 people" in nimdtl(f"{line} --labels-for baseline")
    assert "160 rows of 80 people" in nimdtl(f"{line} --labels-for all --overwrite")


def test_the_target_orders_codes(nimdtl):
    codes = STUDY.y.map({"NC": 3, "sMCI": 2, "pMCI": 1, "AD": 1})
    STUDY.X.join(codes).to_csv("t.csv")
    line = "fit t.csv --features t.csv --target 2 1 --out m --overwrite"
    assert "`stages`" in nimdtl(line, status=1)
    nimdtl(f"{line} --stages 3 2 1")
    assert norms_of(load_model("m")).stage == (3,)
    nimdtl(f"{line} --exclude 3")
    assert norms_of(load_model("m")).stage == (2,)
    assert norms_of(StageTransferClassifier((2, 1)).fit(STUDY.X, codes.clip(1, 2))).stage == (2,)


@pytest.mark.parametrize(
    ("time", "event", "cause"),
    [
        ("months_to_dementia", "progressed", "is empty"),
        ("months_followed", "progressed", "as 'months'"),
        ("months", "CNSR", "did not convert"),
        ("months", "is_censored", "did not convert"),
    ],
)
def test_a_time_or_an_event_that_means_something_else_is_refused(nimdtl, time, event, cause):
    STUDY.X.to_csv("x.csv")
    make_visits(STUDY).to_csv("visits.csv", index=False)
    nimdtl("label visits.csv --time month --out l.csv")
    table = pd.read_csv("l.csv")
    table.assign(CNSR=1 - table["progressed"], is_censored=0).to_csv("l.csv", index=False)
    line = "fit l.csv --features x.csv --diagnosis baseline --at-risk MCI --out m"
    assert cause in nimdtl(f"{line} --time {time} --event {event}", status=1)
    nimdtl(f"{line} --time months --event progressed")


def test_patients_are_never_taken_for_controls(nimdtl):
    save_model(StageTransferClassifier(STUDY.target).fit(STUDY.X, STUDY.y), "m")
    STUDY.X.join(STUDY.y).to_csv("t.csv")
    assert ancestry_of(adapt_model("m", "t.csv", features="t.csv"))[0].n_controls == 20
    line = "adapt m t.csv --features t.csv --out a"
    assert "--diagnosis" in nimdtl(f"{line} --all-controls", status=1)
    assert "In 20 local controls" in nimdtl(f"{line}2 --diagnosis diagnosis")
    STUDY.X.assign(diagnosis=np.repeat("volunteer", 80)).to_csv("t.csv")
    assert "In 80 local controls" in nimdtl(f"{line} --all-controls")


def test_naccs_behavioural_impairment_is_no_stage(nimdtl):
    codes = STUDY.y.map({"NC": 1, "sMCI": 8, "pMCI": 3, "AD": 4}).rename("NACCUDSD")
    STUDY.X.join(codes).to_csv("t.csv")
    line = "fit t.csv --diagnosis NACCUDSD --features t.csv --target 1 3 --out m"
    assert "stages: 1 < 3 < 4\n" in nimdtl(line)
    visits = {"NACCID": "NACC1", "NACCFDYS": [0, 400, 800], "NACCUDSD": [3, 8, 4]}
    pd.DataFrame(visits).to_csv("visits.csv", index=False)
    nimdtl("label visits.csv --out l.csv")
    assert pd.read_csv("l.csv")["months"].tolist() == pytest.approx([26.3], abs=0.1)


def test_rows_that_share_an_id_are_not_dropped_in_silence(nimdtl):
    save_model(StageTransferClassifier(STUDY.target).fit(STUDY.X, STUDY.y), "m")
    STUDY.X[:3].set_axis(STUDY.X.index[[0, 1, 1]]).to_csv("n.csv")
    nimdtl("predict m --features n.csv --out p.tsv", status=3)
    rows = pd.read_csv("p.tsv", sep="\t", index_col=0).loc[STUDY.X.index[:2]]
    assert rows["risk"].notna().tolist() == [True, False]
    assert "conflicting" in rows["refused"].iloc[1]
