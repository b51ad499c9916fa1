"""An error that advises an option names it, and the same call then succeeds with it."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from nimdtl.cohort import label_progression, read_cohort
from nimdtl.workflows import evaluate_cohort, fit_cohort, predict_cohort

N = 24
IDS = [f"P{k:02}" for k in range(N)]
TWICE, PAIRED = np.repeat(IDS[:12], 2), [f"F{k // 2 + 1}_{k % 2 + 1}" for k in range(N)]
SIZES = np.random.default_rng(0).normal(3500, 300, (2, N))
STUDY = pd.DataFrame({"ID": IDS, "DX": ["CN", "AD"] * 12, "lh_insula": SIZES[0], "CSF": SIZES[1]})
BY_PERSON = np.repeat(["CN", "pMCI"] * 6, 2)
TIMES = {"DX": "MCI", "months": np.arange(1.0, N + 1), "event": [0, 1] * 12}
TIMED = {"at_risk": "MCI", "time": "months", "event": "event"}
THREE = ["CN", "MCI", "AD"] * 8
CODED = {"fluency": [*range(10, 33), 999]}

# The option that is advised, the columns that differ from STUDY's, the options, and the remedy.
READING = [
    ("--id-column", {"ID": None, "code": IDS}, {}, {"id_column": "code"}),
    ("--id-column", {"subject": IDS, "ID": TWICE, "visit": [1, 2] * 12}, {}, {"id_column": "ID"}),
    ("--visit-column", {"ID": TWICE, "wave": [1, 2] * 12}, {}, {"visit_column": "wave"}),
    ("--columns", {"Hippocampus_m24": SIZES[0]}, {}, {"columns": ["lh_*", "CSF"]}),
    ("--missing 999", CODED, {"clinical": ["fluency"]}, {"missing": [999]}),
    ("--missing none", CODED, {"clinical": ["fluency"]}, {"missing": []}),
    ("--categorical", {"arm": [1, 2, 3] * 8}, {"categorical": ["arm"]}, {"confounds": ["arm"]}),
    (
        "--confounds",
        {"sTIV": 0, "eTIV": SIZES[0] / 2},
        {"confounds": "sTIV"},
        {"confounds": "eTIV"},
    ),
    ("--confounds", {"sex": "F"}, {"confounds": ["sex"]}, {"confounds": []}),
    ("--confounds", {"tesla": 3}, {"confounds": ["tesla"]}, {"confounds": []}),
    ("--diagnosis", {}, {"diagnosis": None}, {"diagnosis": "DX"}),
    ("--target", {"DX": ["ill", "well"] * 12}, {}, {"target": ("well", "ill")}),
    ("--stages", {}, {"stages": ["AD", "CN"]}, {"stages": ["CN", "AD"]}),
    (
        "--stages",
        {"DX": ["ill", "well"] * 12},
        {"target": ("well", "ill"), "stages": ["ill", "well"]},
        {"stages": ["well", "ill"]},
    ),
    ("--missing", {"DX": [1, 2] * 11 + [9, 9]}, {}, {"missing": [9]}),
    *(
        (advice, {"ID": TWICE, "visit": ["bl", "m24"] * 12, "DX": labels}, {}, {"labels_for": how})
        for advice, labels, how in [
            ("--labels-for baseline", BY_PERSON, "baseline"),
            ("--labels-for baseline", np.repeat([0, 1] * 6, 2), "baseline"),
            ("--labels-for all", np.repeat([0, 1] * 6, 2), "all"),
        ]
    ),
    ("--distinct-ids", {"ID": PAIRED, "DX": ["sMCI", "pMCI"] * 12}, {}, {"distinct_ids": True}),
    (
        "--labels-for baseline",
        {"ID": PAIRED, "DX": ["sMCI", "pMCI", "pMCI", "sMCI"] * 6},
        {},
        {"labels_for": "baseline"},
    ),
    ("--distinct-ids", TIMES | {"ID": PAIRED}, TIMED, {"distinct_ids": True}),
    ("--event", TIMES, TIMED | {"event": None}, TIMED),
    ("--event", TIMES | {"CNSR": [1, 0] * 12}, TIMED | {"event": "CNSR"}, TIMED),
    ("--event", TIMES | {"died": 0}, TIMED | {"event": "died"}, TIMED),
    ("--time-unit", TIMES | {"t": TIMES["months"]}, TIMED | {"time": "t"}, {"time_unit": "months"}),
    ("--time-unit", TIMES, TIMED | {"time_unit": "days"}, {"time_unit": None}),
    (
        "--time",
        TIMES | {"months_followed": 30, "months_to_dementia": 12},
        TIMED | {"time": "months_followed"},
        TIMED,
    ),
    ("--diagnosis", TIMES, TIMED | {"diagnosis": None}, {"diagnosis": "DX"}),
    ("--target", TIMES, TIMED | {"target": ("CN", "MCI")}, {"target": None}),
    ("--at-risk", TIMES, TIMED | {"at_risk": "LMCI"}, TIMED),
    ("--at-risk", TIMES | {"DX": ["MCI"] * 20 + ["CN"] * 4}, TIMED | {"at_risk": None}, TIMED),
    ("--at-risk", TIMES | {"DX": THREE}, TIMED | {"at_risk": ["CN", "AD"]}, {"at_risk": THREE[:3]}),
]


def fit(table, target=None, stages=None, **options):
    cohort = read_cohort(table, **{"diagnosis": "DX", "features": table} | options)
    return fit_cohort(cohort, target=target, stages=stages)[1]


@pytest.mark.parametrize(("advice", "columns", "options", "remedy"), READING)
def test_advice_on_a_study(advice, columns, options, remedy):
    table = STUDY.assign(**columns).dropna(axis=1, how="all")
    with pytest.raises(ValueError, match=advice):
        fit(table, **options)
    assert len(fit(table, **options | remedy)) >= N // 2


def test_advice_on_months_beyond_the_follow_up(tmp_path):
    table = STUDY.assign(**TIMES)
    cohort = read_cohort(table, diagnosis="DX", features=table, **TIMED)
    model, regions = fit_cohort(cohort)[0], STUDY.drop(columns="DX")
    with pytest.raises(ValueError, match="--months"):
        predict_cohort(model, features=regions, months=[99])
    assert predict_cohort(model, features=regions, months=[12])[0]["probability_12"].notna().all()
    with pytest.raises(ValueError, match="--months"):
        evaluate_cohort(cohort, out=tmp_path, cv=2, months=[99])
    assert "auc_12" in evaluate_cohort(cohort, out=tmp_path, cv=2, months=[12]).summary


def test_advice_on_a_column_that_only_the_regions_have():
    regions = pd.DataFrame({"code": np.repeat(IDS, 2), "wave": [1, 2] * N, "CSF": SIZES.T.ravel()})
    options = {"features": regions}
    for advice, remedy in {"id_column": "code", "visit_column": "wave"}.items():
        with pytest.raises(ValueError, match=advice.replace("_", "-")):
            fit(STUDY, **options)
        options[advice] = remedy
    assert list(fit(STUDY, **options).X["CSF"]) == list(regions["CSF"])


def test_advice_on_ids_that_may_count_records():
    people = STUDY.assign(RID=range(N, 0, -1), ID=range(1, N + 1))
    regions = people[["ID", "CSF"]]
    with pytest.raises(ValueError, match="--id-column ID"):
        fit(people, features=regions)
    assert list(fit(people, features=regions, id_column="ID").X["CSF"]) == list(SIZES[1])


def test_advice_on_files(files):
    files(
        {
            f"in/{kind}.csv": STUDY[["ID"]].assign(CSF=SIZES[k]).to_csv()
            for k, kind in enumerate("ab")
        }
    )
    with pytest.raises(ValueError, match="--features"):
        fit(STUDY, features="in")
    assert len(fit(STUDY, features="in/a.csv")) == N
    with pytest.raises(ValueError, match="--features gm="):
        fit(STUDY, features="in/*.csv")
    assert fit(STUDY, features={"gm": "in/a.csv", "fdg": "in/b.csv"}).X.shape == (N, 2)


def test_advice_on_a_region_that_separates_the_diagnoses():
    table = pd.concat(
        [STUDY, STUDY.assign(ID=STUDY["ID"].str.replace("P", "Q"))], ignore_index=True
    )
    table["CSF"] += 1e4 * (table["DX"] == "AD")
    with pytest.raises(ValueError, match="--columns"):
        fit(table)
    assert list(fit(table, columns=["CSF"]).X) == ["CSF"]


@pytest.mark.parametrize(
    ("advice", "columns", "options", "remedy"),
    [
        ("--diagnosis", {"state": ["MCI", "AD"], "month": [0, 24]}, {}, {"diagnosis": "state"}),
        ("--stages", {"DX": [2, 4], "month": [0, 24]}, {}, {"stages": [1, 2, [3, 4]]}),
        ("--time", {"DX": ["MCI", "AD"], "after_months": [0, 24]}, {}, {"time": "after_months"}),
        ("--time-unit", {"DX": ["MCI", "AD"], "t": [0, 2]}, {"time": "t"}, {"time_unit": "years"}),
        ("--time-unit", {"DX": ["MCI", "AD"], "month": [0, 730.5]}, {}, {"time_unit": "days"}),
    ],
)
def test_advice_on_visits(advice, columns, options, remedy):
    visits = pd.DataFrame({"ID": "P1", **columns})
    with pytest.raises(ValueError, match=advice):
        label_progression(visits, **options)
    assert label_progression(visits, **options | remedy)["months"].tolist() == [24]


WORDS = ["CN", "Nondemented", "stable", "sMCI", "MCI", "pmci", "MCI-C", "Converted", "AD"]
VISITS = [
    *[("bl", "m36"), ("ses-1", "ses-2"), ("pre", "post"), ("d0000", "d0900"), ("a", "b")],
    *[("baseline", "followup"), ("2012-01-31", "2015-01-31"), ("V1", "V3"), ("sc", "y2")],
]


@settings(max_examples=100, phases=[Phase.generate])
@given(
    labels=st.sampled_from(
        [*combinations(WORDS, 2), *combinations(WORDS[::2], 3), (0, 1), (0, 1, 2), ("no", "yes")]
    ),
    column=st.sampled_from(["dx", "Group", "converted"]),
    person=st.sampled_from(["P{:02}", "sub-{:02}", "002_S_{:04}", "{}"]),
    visits=st.sampled_from(VISITS),
    in_id=st.booleans(),
    row_per_scan=st.booleans(),
    first_lacks_baseline=st.booleans(),
)
def test_a_run_stops_or_gives_both_sides_the_same_visits(
    labels, column, person, visits, in_id, row_per_scan, first_lacks_baseline
):
    """The region's value tells each row's true visit. With three labels, one side is pooled."""
    # Such endings may be other people's, so they join only the rows that have them too.
    assume(row_per_scan or not in_id or visits[0] not in ("pre", "a"))
    scans = pd.DataFrame(
        (person.format(k + 1), labels[k % len(labels)], visits[late], 1000 + 500 * late)
        for k in range(6)
        for late in (0, 1)
    ).set_axis(["id", column, "visit", "CSF"], axis=1)
    people = scans[["id", column]].drop_duplicates()
    if in_id:
        scans = scans.assign(id=scans["id"] + "_" + scans["visit"]).drop(columns="visit")
    # A person's only date does not show whether there was an earlier one.
    regions = scans.drop(columns=column)[int(first_lacks_baseline and visits[0][0] != "2") :]

    def keeps_later_scans(labels_for):
        options = {"diagnosis": column, "features": regions, "labels_for": labels_for}
        cohort = read_cohort(scans if row_per_scan else people, **options)
        cohort.task((labels[:-1], labels[-1]), stages=labels)
        assert cohort.y.nunique() == len(labels)
        return set((cohort.X["CSF"] == 1500).groupby(cohort.y.to_numpy()).any())

    try:
        assert len(keeps_later_scans(None)) == 1
    except ValueError as error:
        if "--labels-for baseline" not in str(error):
            raise
        assert keeps_later_scans("baseline") == {False}
