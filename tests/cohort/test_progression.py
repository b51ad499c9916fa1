import pandas as pd
import pytest

from nimdtl.cohort import label_progression, read_cohort


def adnimerge(course, **columns):
    codes, diagnoses = zip(*(visit.split(":") for visit in course.split()), strict=True)
    return pd.DataFrame({"PTID": "002_S_0295", "VISCODE": codes, "DX": diagnoses, **columns})


def outcome(visits, **settings):
    person = label_progression(visits, **settings).iloc[0]
    return person["reason"] if pd.isna(person["progression"]) else person["progression"]


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ("bl:MCI m12:MCI m24:Dementia", "pMCI"),
        ("bl:MCI m36:Dementia", "pMCI"),
        ("bl:MCI m12: m36:MCI", "sMCI"),
        ("bl:MCI m36:MCI m48:Dementia", "sMCI"),
        ("bl:MCI m36:MCI m38:Dementia", "sMCI"),
        ("bl:MCI m06:MCI", "undetermined"),
        ("bl:MCI m06:MCI m36:", "undetermined"),
        ("bl:MCI m24:MCI m48:Dementia", "undetermined"),
        ("bl:MCI m12:CN m36:MCI", "reverter"),
        ("bl:MCI m12:Dementia m36:MCI", "reverter"),
        ("bl:MCI m12:Dementia m60:MCI", "reverter"),
        ("m108:Dementia sc:CN nv:MCI m12:MCI bl:MCI m36:MCI", "sMCI"),
        ("sc:MCI m12:Dementia", "pMCI"),
        ("bl:MCI nv:Dementia m36:MCI", "visit without a time"),
        ("bl: m12:MCI m48:MCI", "no diagnosis at baseline"),
        ("m12:MCI m48:MCI", "no diagnosis at baseline"),
        ("bl:MCI m12:MCI m12:Dementia", "conflicting rows"),
        ("bl:mci bl:MCI m12:dementia", "pMCI"),
        ("bl:CN m12:CN", "CN"),
        ("bl:Dementia", "AD"),
    ],
)
def test_courses(course, expected):
    assert outcome(adnimerge(course)) == expected
    assert outcome(adnimerge(course)[::-1]) == expected


def test_horizon_and_window_are_parameters():
    visits = adnimerge("bl:MCI m24:MCI m36:Dementia")
    assert outcome(visits, horizon=24) == "sMCI"
    early = adnimerge("bl:MCI m36:MCI", EXAMDATE=["2010-03-01", "2013-01-05"])
    late = adnimerge("bl:MCI m36:Dementia", EXAMDATE=["2010-03-01", "2013-04-20"])
    assert [outcome(early), outcome(late)] == ["sMCI", "pMCI"]
    assert [outcome(early, window=1), outcome(late, window=1)] == ["undetermined"] * 2
    with pytest.raises(ValueError, match="window"):
        outcome(visits, window=40)


def test_dates_place_uncoded_visits_and_codes_place_undated_ones():
    dates = ["2010-03-01", "2011-09-01", ""]
    assert outcome(adnimerge("bl:MCI nv:Dementia m48:Dementia", EXAMDATE=dates)) == "pMCI"
    assert outcome(adnimerge("bl:MCI nv:MCI m48:MCI", EXAMDATE=dates)) == "sMCI"


@pytest.mark.parametrize("column", ["DX_bl", "DX.bl"])
def test_the_screening_diagnosis_does_not_count_and_its_conflict_is_listed(column):
    person = label_progression(adnimerge("bl:Dementia m12:Dementia", **{column: "LMCI"})).iloc[0]
    assert person["progression"] == "AD"
    assert person["note"] == "LMCI at screening, but Dementia at baseline"


def test_the_label_joins_the_baseline_scan_alone(files):
    files("mwp1sub-ADNI002S0295_ses-M000.nii", "mwp1sub-ADNI002S0295_ses-M024.nii")
    labels = label_progression(adnimerge("bl:MCI m24:Dementia", AGE=71))
    cohort = read_cohort(labels, diagnosis="progression", gm="*.nii", confounds=["AGE"])
    assert cohort.X.to_numpy().tolist() == [["mwp1sub-ADNI002S0295_ses-M000.nii", 71]]
    assert list(cohort.y) == ["pMCI"]


def test_named_columns():
    visits = pd.DataFrame({"who": "a", "t": [0.5, 3], "state": [2, 4]})
    named = {"id_column": "who", "diagnosis": "state", "time": "t"}
    with pytest.raises(ValueError, match=r"2, 4.*--stages"):
        label_progression(visits, **named)
    with pytest.raises(ValueError, match="--time-unit"):
        label_progression(visits, **named, stages=[1, 2, [3, 4]])
    person = label_progression(visits, **named, stages=[1, 2, [3, 4]], time_unit="years").loc["a"]
    assert (person["progression"], person["months_to_dementia"]) == ("pMCI", 30)


def test_oasis2(real_data):
    path = real_data / "oasis2" / "oasis_longitudinal.csv"
    labels = label_progression(path).droplevel("session_id")
    assert len(labels) == 150
    for person, visits in pd.read_csv(path).groupby("Subject ID"):
        rating, months = visits["CDR"].clip(upper=1), visits["MR Delay"] / 30.4375
        if not rating.is_monotonic_increasing:
            expected = "reverter"
        elif rating.iloc[0] != 0.5:
            expected = "AD" if rating.iloc[0] else "CN"
        elif (rating[months <= 39] == 1).any():
            expected = "pMCI"
        else:
            expected = "sMCI" if (rating[months >= 33] == 0.5).any() else "undetermined"
        assert labels.loc[person, ["progression", "reason"]].dropna().tolist() == [expected]
    assert {"sMCI", "pMCI"} < set(labels["progression"])


def test_a_late_first_visit_is_named_in_the_note():
    assert "'year1'" in label_progression(adnimerge("year1:MCI year3:Dementia"))["note"].item()


@pytest.mark.parametrize(
    "times",
    [
        {"Year": [2015, 2016, 2017], "Month": [11, 2, 5], "Day": 5},
        {"Date": "", "days": [0, 92, 547]},
    ],
)
def test_neither_a_calendars_month_nor_an_empty_column_is_the_time(times):
    person = label_progression(adnimerge("v1:MCI v2:MCI v3:Dementia", **times)).iloc[0]
    assert person["months"] == pytest.approx(18, abs=0.1)
