"""Which ids are one person's, and which column holds them. All ids are made up."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nimdtl._records import person_keys
from nimdtl.cohort import read_cohort
from nimdtl.domains import deal_folds, people_of, person_codes

CODES = ("sc", "m06", "y1", "m108")
SPELLINGS = [
    *(lambda p, v, s=s: f"P{p:02}{s}{'abcd'[v]}" for s in ("", "_", "-")),
    *(lambda p, v, s=s: f"P{p:02}{s}{v + 1}" for s in ("_", "-", ".", "_0", "v", "_T", "_visit")),
    lambda p, v: f"P{p}" + ("", "_2", "_3", "_4")[v],
    lambda p, v: f"P{p}" + ("", "b", "c", "d")[v],
    lambda p, v: f"P{p}_" + ("pre", "post", "fu1", "fu2")[v],
    lambda p, v: f"{CODES[v]}_P{p}",
    lambda p, v: f"P{p}_201{v}-03-01",
    *(lambda p, v, s=s: f"{s.format(v)}_P{p}" for s in ("201{}0301", "201{}-03-01", "AD_01031{}")),
    *(lambda p, v, s=s: f"{s}{p:02}_{v + 1:03}" for s in ("P", "")),
    lambda p, v: f"P{p}_MPRAGE_201{v}0301101500_5",
    lambda p, v: f"P{p}_T1w" + ("", "a", "_e2", "_Eq_1")[v],
    lambda p, v: f"P{p}_tp{v}.long.P{p}_base",
    lambda p, v: f"999_S_{p:04}_{CODES[v]}",
    lambda p, v: f"999_S_{p:04}_I45{p}{v}",
    lambda p, v: f"ADNI_999_S_{p:04}_MR_MPR__GradWarp_Br_20070101{v}_S1{v}_I45{p}{v}.nii",
    lambda p, v: (f"999_S_{p:04}", f"sub-ADNI999S{p:04}_ses-M0{v}2")[min(v, 1)],
    lambda p, v: f"OAS3{p:04}_Freesurfer53_d{v}129",
    lambda p, v: f"OAS2_{p:04}_MR{v + 1}_mpr_n4_anon_sbj_111",
    lambda p, v: f"NACC{p:06}_{v + 1}",
    lambda p, v: f"sub-{p}_ses-{v}_acq-mprage_run-1_T1w",
    lambda p, v: f"sub-{p}_ses-1_run-{v + 1}_T1w",
    lambda p, v: f"sub-{p}_ses-M0{v}0.long.sub-{p}_long-M000M030",
    lambda p, v: f"mwp1sub-{p}_ses-{v}_T1w.nii",
    lambda p, v: f"/data/P{p}/ses-{v}/mri/mwp1T1.nii",
]


@pytest.mark.parametrize("spell", SPELLINGS, ids=lambda spell: spell(7, 1))
@settings(max_examples=4, deadline=None, phases=[Phase.generate])
@given(
    visits=st.dictionaries(st.integers(1, 120), st.integers(1, 4), min_size=4, max_size=12),
    seed=st.integers(0, 99),
)
def test_no_spelling_puts_a_person_in_two_folds_or_joins_strangers(spell, visits, seed):
    scans = np.random.default_rng(seed).permutation(
        [(person, visit) for person, count in visits.items() for visit in range(count)]
    )
    table = pd.DataFrame({"id": [spell(*scan) for scan in scans], "lh_insula": scans[:, 0] + 1000})
    cohort = read_cohort(table, features=table)
    assert len(cohort) == len(table)
    for X, groups in [(cohort.X, None), (cohort.X, cohort.groups), (table.set_index("id"), None)]:
        truth = X["lh_insula"].to_numpy(int)
        person = person_codes(people_of(X, groups), len(X))
        assert person.max() + 1 == len(visits)
        signs = np.where(truth % 2, 1, -1).astype(np.int8)
        for train, test in deal_folds(signs, truth % 2, person, 2, seed):
            assert set(truth[train]).isdisjoint(truth[test])


@pytest.mark.parametrize(
    "form",
    [
        "site{}_{}",
        "0{}-{:02}",
        "0{}-{:03}",
        "C{}_d{:04}",
        "sub-{}-{}",
        "201{}_{:03}",
        "201{}_P{:03}",
        "201{}-AD-{:02}",
        "20110{}_{:03}",
        "2011_0{}_{:02}",
        "200{}-S{:03}",
        "1{}014545-{:04}",
        "G{}_m{:02}",
        "{}.{}",
    ],
)
def test_the_people_of_a_site_stay_apart(form):
    ids = [form.format(site, person) for site in (1, 2, 3) for person in range(1, 31)]
    assert len(set(person_keys(ids))) == 90


@pytest.mark.parametrize(
    "ids", [["01C", "01P", "02C", "02P"], ["AD_1", "AD_2", "CN_1", "CN_2"], ["sub-1", "sub-10"]]
)
def test_groups_that_are_numbered_apart_stay_apart(ids):
    assert len(set(person_keys(ids))) == len(ids)


@pytest.mark.parametrize(
    "form",
    [
        "sub-ADNI{:03}S{:04}",
        "{:03}_{}950",
        "{:03}_S_{:04}",
        "C{}_S{:02}",
        "{:02}-{:03}",
        "US{:02}-{:03}",
    ],
)
def test_many_small_sites_are_not_people(form):
    ids = [form.format(site, person) for site in range(1, 31) for person in (1, 2)]
    assert len(set(person_keys(ids))) == 60


def test_a_spreadsheets_totals_and_decimal_points_make_no_people():
    people = pd.DataFrame({"ID": ["1", "2", "Total"], "subject": ["11.0", "12.0", "23.0"]})
    cohort = read_cohort(people, features=pd.DataFrame({"subject": [11, 12, 23], "lh_insula": 1}))
    assert list(cohort.groups) == ["11.0", "12.0"]


def test_ids_that_may_be_one_person_never_get_each_others_rows():
    people = pd.DataFrame({"id": ["F1_1", "F1_2", "F2_1"], "dx": ["AD", "CN", "CN"]})
    regions = pd.DataFrame({"id": ["F2_2", "F1_2", "F1_1"], "lh_insula": [22, 12, 11]})
    cohort = read_cohort(people, diagnosis="dx", features=regions)
    assert cohort.X["lh_insula"].to_dict() == {"F1_1": 11, "F1_2": 12}
    assert list(cohort.groups) == ["F1", "F1"]
    assert "2 ids are taken for 1 people" in repr(cohort)


@pytest.mark.parametrize("record", [[1, 2, 3, 4], [1, 2, 3, 1]])
@pytest.mark.parametrize("person", ["RID", "subject", "NACCID"])
def test_the_person_is_the_column_that_repeats(person, record):
    table = pd.DataFrame({"ID": record, person: [2, 2, 1, 1], "VISCODE": ["bl", "m12"] * 2})
    cohort = read_cohort(table, features=table.assign(lh_insula=[1, 2, 3, 4]))
    assert (cohort.id_column, cohort.visit_column) == (person, "VISCODE")
    assert list(cohort.groups) == ["1", "1", "2", "2"]
    assert list(cohort.X["lh_insula"]) == [3, 4, 1, 2]


def test_columns_that_disagree_on_who_is_who_are_asked_about():
    table = pd.DataFrame({"subject": list("abcd"), "ID": [1, 1, 2, 2], "visit": [1, 2] * 2})
    table["lh_insula"] = [1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"'subject'.*'ID'.*id_column"):
        read_cohort(table, features=table)
    assert read_cohort(table, features=table, id_column="ID").groups.nunique() == 2
    assert read_cohort(table, features=table, id_column="subject").groups.nunique() == 4


def test_record_numbers_never_join_two_tables():
    people = pd.DataFrame({"ID": [1, 2, 3], "RID": [3, 1, 2], "dx": ["AD", "CN", "MCI"]})
    regions = pd.DataFrame({"ID": [1, 2, 3], "RID": [1, 2, 3], "lh_insula": [10, 20, 30]})
    cohort = read_cohort(people, diagnosis="dx", features=regions)
    assert dict(zip(cohort.y, cohort.X["lh_insula"], strict=True)) == {
        "AD": 30,
        "CN": 10,
        "MCI": 20,
    }
    with pytest.raises(ValueError, match="id_column"):
        read_cohort(people, features=regions.drop(columns="RID"))
    with pytest.raises(ValueError, match="id_column"):
        read_cohort(people.drop(columns="RID"), features=regions.assign(RID=[2, 3, 1]))


def test_an_id_column_that_is_named_is_used_in_both_tables():
    people = pd.DataFrame({"ID": [1, 2, 3], "RID": [3, 1, 2]})
    cohort = read_cohort(people, features=people.assign(lh_insula=[10, 20, 30]), id_column="ID")
    assert cohort.X["lh_insula"].to_dict() == {"1": 10, "2": 20, "3": 30}


def test_a_roster_number_is_the_end_of_adnis_id_and_never_its_site(files):
    files("mwp1123_S_0456.nii", "mwp1999_S_0123.nii")
    cohort = read_cohort(pd.DataFrame({"RID": [123, 456]}), gm="*.nii")
    assert cohort.scans["gm"].to_dict() == {
        "123": "mwp1999_S_0123.nii",
        "456": "mwp1123_S_0456.nii",
    }
    regions = pd.DataFrame({"RID": [456, 123], "lh_insula": [1, 2]})
    cohort = read_cohort(pd.DataFrame({"PTID": ["123_S_0456"]}), features=regions)
    assert cohort.X["lh_insula"].to_dict() == {"123_S_0456": 1}


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("extra", ["_Eq_1", "_e2", "_e2_ph", "a"])
@pytest.mark.parametrize("name", ["P07", "P07_T1", "sub-07_pet", "P07_FDG_20120131101500_5"])
def test_dcm2niix_extra_files_are_one_persons_and_listed(files, name, extra, listed):
    other = name.replace("07", "08")
    files(f"pet/{name}.nii", f"pet/{name}{extra}.nii", f"pet/{other}.nii")
    people = pd.DataFrame({"id": [name.split("_")[0], other.split("_")[0]]})
    cohort = read_cohort(people if listed else None, fdg="pet")
    assert cohort.groups.nunique() == 2
    accounted = [*cohort.scans["fdg"], *cohort.ledger["detail"]]
    assert sorted(accounted) == sorted(f"pet/{n}.nii" for n in (name, name + extra, other))


def test_a_person_whose_only_image_is_passed_over_is_listed_with_it(files):
    files("vbm/mwc1P1.nii", "vbm/c1P1.nii", "vbm/c1P2.nii")
    cohort = read_cohort(pd.DataFrame({"id": ["P1", "P2"]}), gm="vbm")
    assert list(cohort.ledger["detail"]) == ["vbm/c1P2.nii"]


def relatives(**columns):
    ids = [f"F{family}_{child}" for family in range(1, 21) for child in (1, 2)]
    sizes = np.random.default_rng(0).normal(3500, 300, (40, 2))
    table = pd.DataFrame({"id": ids, "dx": ["CN", "CN", "AD", "AD"] * 10, **columns})
    return table.assign(lh_insula=sizes[:, 0], rh_insula=sizes[:, 1])


@pytest.mark.parametrize("visit", ["", "bl"])
def test_siblings_can_be_declared_different_people(visit):
    table = relatives(visit=visit)
    assert read_cohort(table, features=table).groups.nunique() == 20
    cohort = read_cohort(table, diagnosis="dx", features=table, distinct_ids=True)
    assert list(cohort.groups) == list(table["id"])
    for people in (cohort.groups, people_of(cohort.X), people_of(cohort.X.iloc[::-1])):
        assert person_codes(people, 40).max() + 1 == 40
    assert person_codes(table["id"], 40).max() + 1 == 20


def test_sex_does_not_decide_who_is_who():
    table = relatives(sex=["F", "M", "F", "F"] * 10)
    assert read_cohort(table, features=table).groups.nunique() == 20


@pytest.mark.parametrize(("column", "site"), [("site", None), ("place", "place")])
@pytest.mark.parametrize("visits", [[""], ["_pre", "_post"]])
def test_the_people_of_small_sites_stay_apart_and_keep_their_own_visits(column, site, visits):
    people = [f"{100 + place}_{k:03}" for place in range(1, 11) for k in (1, 2)]
    table = pd.DataFrame({"id": [person + visit for person in people for visit in visits]})
    table = table.assign(**{column: table["id"].str[:3]}, lh_insula=2.5)
    cohort = read_cohort(table, features=table, site=site)
    assert sorted(cohort.groups) == sorted(people * len(visits))
    expected = pd.factorize(cohort.groups)[0]
    for found in (cohort.groups, people_of(cohort.X), people_of(deepcopy(cohort).X)):
        np.testing.assert_array_equal(person_codes(found, len(table)), expected)


def test_siblings_each_have_a_time_to_conversion():
    table = relatives(months=np.arange(1.0, 41), event=[0, 1] * 20).assign(dx="MCI")
    timing = {"diagnosis": "dx", "at_risk": "MCI", "time": "months", "event": "event"}
    with pytest.raises(ValueError, match="distinct_ids"):
        read_cohort(table, features=table, **timing).task()
    cohort = read_cohort(table, features=table, distinct_ids=True, **timing)
    assert cohort.task().is_timed
    assert cohort.times["months"].count() == 40


def test_a_scan_whose_name_starts_with_its_date_finds_its_person():
    regions = pd.DataFrame({"id": ["20120131_P02", "20130301_P01"], "lh_insula": [2.5, 1.5]})
    cohort = read_cohort(pd.DataFrame({"id": ["P01", "P02"]}), features=regions)
    assert list(cohort.X["lh_insula"]) == [1.5, 2.5]


@pytest.mark.parametrize(
    ("listed", "other"),
    [("002_S_{}", "sub-002S{}"), ("002_S_{}", "sub-ADNI002S{}"), ("{}", "002_S_{}")],
)
def test_the_ledger_spells_ids_as_the_participants_table_does(listed, other):
    column = "RID" if listed == "{}" else "PTID"
    people = pd.DataFrame({column: [listed.format(1003)], "VISCODE": "bl"})
    regions = pd.DataFrame({"id": other.format(1003), "visit": ["bl", "m36"], "lh_insula": 1.5})
    ledger = read_cohort(people, features=regions).ledger
    assert list(ledger["participant_id"]) == [listed.format(1003)]


def test_a_value_in_the_first_column_is_no_row_of_totals():
    people = pd.DataFrame(
        {"education": ["average", "low", "average", "Mean"], "RID": [1, 2, 3, 2.5]}
    )
    cohort = read_cohort(people, features=pd.DataFrame({"RID": [1, 2, 3], "lh_insula": 1}))
    assert len(cohort) == 3
    assert cohort.ledger["reason"].tolist() == ["no id"]
