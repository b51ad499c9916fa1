"""Time to conversion, from visits to a cohort."""

import numpy as np
import pandas as pd
import pytest

from nimdtl import compare
from nimdtl.cohort import label_progression, read_cohort

TIMED = {"diagnosis": "baseline", "at_risk": "MCI", "time": "months", "event": "progressed"}


def labels_of(**courses):
    visits = [
        (person, 12 * year, state)
        for person, course in courses.items()
        for year, state in enumerate(course.split())
    ]
    return label_progression(pd.DataFrame(visits, columns=["PTID", "month", "DX"]))


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ("MCI MCI AD AD", ["MCI", 24, 1]),
        ("MCI MCI", ["MCI", 12, 0]),
        ("MCI", ["MCI", 0, 0]),
        ("CN MCI AD", ["CN", 12, 1]),
        ("CN CN AD", ["CN", 24, 1]),
        ("MCI CN MCI CN", ["MCI", 36, 0]),
        ("MCI AD MCI", ["MCI", 12, 1]),
        ("AD AD", ["AD", -1, -1]),
    ],
)
def test_the_time_is_to_the_first_worse_diagnosis_or_the_last_visit(course, expected):
    row = labels_of(one=course, other="CN CN").loc[["one"], ["baseline", "months", "progressed"]]
    assert row.fillna(-1).iloc[0].tolist() == expected


def test_a_placeholder_is_no_long_follow_up():
    visits = pd.DataFrame({"PTID": "a", "month": [0, 6, 999], "DX": "MCI"})
    with pytest.raises(ValueError, match="83 years apart"):
        label_progression(visits)
    labels = label_progression(visits[:2], horizon=24)
    assert labels[["horizon_months", "window_months"]].to_numpy().tolist() == [[24, 3]]


@pytest.fixture
def labels():
    courses = ["MCI AD"] * 6 + ["MCI MCI MCI"] * 2 + ["CN CN", "AD AD"]
    return labels_of(**{f"P{k:02}": course for k, course in enumerate(courses)})


def read(labels, **settings):
    volumes = pd.DataFrame({"Left-Hippocampus": np.linspace(3, 4, len(labels))}, labels.index)
    return read_cohort(labels, **({"features": volumes} | TIMED | settings))


def test_the_cohort_holds_months_for_those_at_risk(labels):
    labels["days"] = labels["months"] * 365.25 / 12
    labels["progressed"] = labels["progressed"].map({1: "Yes", 0: "no"})
    cohort = read(labels, time="days", at_risk="mci")
    assert cohort.at_risk == "MCI"
    assert cohort.outcome["months"].fillna(-1).tolist() == pytest.approx(
        [12] * 6 + [24, 24, -1, -1]
    )
    assert cohort.outcome["event"].sum() == 6


@pytest.mark.parametrize("settings", [{}, dict.fromkeys(["at_risk", "time", "event"])])
def test_only_the_baseline_scan_joins(labels, settings):
    scans = pd.MultiIndex.from_product([labels.index, ["bl", "m12"]], names=["PTID", "VISCODE"])
    volumes = pd.DataFrame({"Left-Hippocampus": np.linspace(3, 4, 20)}, scans).iloc[1:]
    cohort = read(labels, features=volumes, **settings)
    assert cohort.y.index.tolist() == [(person, "bl") for person in labels.index[1:]]


@pytest.mark.parametrize("columns", [None, ["*"]])
def test_the_labels_never_become_features(labels, columns):
    table = labels.drop(columns="month", errors="ignore").assign(Hippocampus=np.linspace(3, 4, 10))
    cohort = read_cohort(
        table, diagnosis="progression", features=table.drop(columns="DX"), columns=columns
    )
    assert list(cohort.X) == ["Hippocampus"]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"months": -3}, {}, "row .*'months' is negative"),
        ({"months": np.nan}, {}, "'months' is empty"),
        ({"progressed": pd.NA}, {}, "'progressed' is empty"),
        ({"progressed": 2}, {}, "1 for a conversion"),
        ({"months": 0}, {}, "not at risk"),
        ({"months": 730}, {}, "Check its unit"),
        ({"t": 5}, {"time": "t"}, "unit of the time 't'"),
        ({}, {"time_unit": "days"}, "by its name"),
        ({}, {"event": None}, "needs both"),
        ({}, {"clinical": ["months_followed"]}, "describes the outcome"),
        ({}, {"confounds": ["progressed"]}, "describes the outcome"),
        ({}, {"at_risk": "CN"}, "0 of the 1"),
        ({}, {"at_risk": "LMCI"}, "no row has"),
        ({}, {"at_risk": None}, "Who is at risk"),
    ],
)
def test_bad_outcomes_are_refused(labels, change, settings, message):
    for column, value in change.items():
        labels.loc["P00", column] = value
    with pytest.raises(ValueError, match=message):
        read(labels, **settings).task()


def test_people_who_were_never_seen_again_are_not_tested():
    labels = labels_of(**{f"P{k:02}": ("MCI AD", "MCI MCI MCI", "MCI")[k % 3] for k in range(30)})
    tested = compare(["target-only"], read(labels), cv=2).cohort.query("tested")
    assert list(tested["participant_id"]) == [f"P{k:02}" for k in range(30) if k % 3 < 2]


def test_a_time_on_each_of_a_persons_visits_is_refused(labels):
    visits = pd.concat({"bl": labels, "m12": labels}, names=["session_id"]).swaplevel()
    with pytest.raises(ValueError, match="several rows for P00"):
        read(visits)


@pytest.mark.parametrize("diagnosis", ["progression", "baseline"])
def test_labels_record_how_the_visits_were_staged(diagnosis):
    visits = pd.DataFrame({"id": "a", "visit": ["bl", "m12"], "CDR": [0.5, 1], "lh_insula": 2.5})
    labels = label_progression(visits)
    cohort = read_cohort(labels, diagnosis=diagnosis, features=labels)
    assert list(cohort.follow_up["staged_by"]) == ["CDR: 0 = CN, 0.5 = MCI, 1 or 2 or 3 = AD"]
    assert list(label_progression(visits.assign(DX="MCI"))["staged_by"]) == ["DX"]
