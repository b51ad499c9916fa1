import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl.cohort import read_cohort
from nimdtl.domains import people_of, resolve_stages


def table(text):
    header, *rows = (line.split(",") for line in text.split())
    return pd.DataFrame(rows, columns=header)


def left_out(cohort):
    return sorted(map(tuple, cohort.ledger[["participant_id", "reason"]].to_numpy()))


REGIONS = table("id,lh_insula a1,1 a2,2 a3,3")


@given(
    listed=st.lists(st.integers(1, 30), unique=True),
    measured=st.lists(st.integers(1, 30), unique=True),
)
def test_rows_are_joined_by_id_and_everyone_is_accounted_for(listed, measured):
    people = pd.DataFrame({"id": [f"sub-{k}" for k in [*listed, 99]], "dx": [*listed, 99]})
    regions = pd.DataFrame({"id": [f"sub-{k}" for k in [99, *measured]], "roi": [99, *measured]})
    cohort = read_cohort(people, diagnosis="dx", features=regions, missing=[])
    both = [*sorted({*listed} & {*measured}), 99]
    assert list(cohort.y) == list(cohort.features["roi"]) == both
    assert list(cohort.groups) == [f"sub-{k}" for k in both]
    assert left_out(cohort) == sorted(
        [(f"sub-{k}", "no scan or features") for k in {*listed} - {*measured}]
        + [(f"sub-{k}", "not in the participants table") for k in {*measured} - {*listed}]
    )


def test_ids_stay_text():
    cohort = read_cohort(table("id 007 7 =1+1"), features=table("id,roi 7,1 =1+1,2 007,3"))
    assert cohort.features["roi"].to_dict() == {"007": 3, "7": 1, "=1+1": 2}


def test_the_id_column_is_asked_for(files):
    files({"people.csv": ",code,dx\n0,a1,AD\n1,a2,CN\n"})
    with pytest.raises(ValueError, match=r"people.csv.*--id-column"):
        read_cohort("people.csv", features=REGIONS)
    assert list(read_cohort("people.csv", features=REGIONS, id_column="code").groups) == [
        "a1",
        "a2",
    ]


def test_equal_rows_count_once_and_conflicting_rows_are_named(files):
    files({"people.csv": "id,dx,age\na1,AD,70\na2,CN,60\na1,ad,70.0\na2,AD,60\na3,CN,65\n"})
    cohort = read_cohort("people.csv", diagnosis="dx", features=REGIONS)
    assert cohort.y.to_dict() == {"a1": "AD", "a3": "CN"}
    assert left_out(cohort) == [("a2", "conflicting rows")]
    assert "people.csv, rows 3, 5 differ in dx" in cohort.ledger["detail"][0]


def test_visits_are_joined_by_name_and_share_a_group(files):
    files(*(f"mwp1sub-1_ses-{visit}.nii" for visit in ("M000", "M012", "M024")), "mwp1sub-2.nii")
    people = table("PTID,VISCODE,DX 1,m12,AD sub-1,bl,MCI 2,bl,CN 2,m12,CN")
    cohort = read_cohort(people, diagnosis="DX", gm="*.nii")
    assert cohort.y.to_dict() == {("1", "bl"): "MCI", ("1", "m12"): "AD"}
    assert list(cohort.scans["gm"]) == ["mwp1sub-1_ses-M000.nii", "mwp1sub-1_ses-M012.nii"]
    assert list(people_of(cohort.X)) == ["1", "1"]
    assert ("1", "visit not in the participants table") in left_out(cohort)
    assert ("2", "visit unknown") in left_out(cohort)


def test_oasis_rescans_are_one_person():
    both = table("ID,roi OAS1_0061_MR1,1 OAS1_0061_MR2,2 OAS1_0062_MR1,3")
    cohort = read_cohort(both, features=both)
    assert list(cohort.groups) == ["OAS1_0061", "OAS1_0061", "OAS1_0062"]
    assert list(cohort.features["roi"]) == [1, 2, 3]


@pytest.mark.parametrize(
    "visits", [("_ses-1", "_ses-2"), ("_m00", "_m108"), ("_1", "_2"), ("_a", "_b")]
)
def test_a_row_per_person_holds_for_repeat_scans_but_progression_for_the_first(files, visits):
    names = [f"mwp1{person}{visit}.nii" for person in ("a1", "a2") for visit in visits]
    files(*names)
    cohort = read_cohort(table("id,dx a1,AD a2,pMCI"), diagnosis="dx", gm="*.nii")
    assert list(cohort.scans["gm"]) == names[:3]
    assert list(cohort.groups) == ["a1", "a1", "a2"]
    assert left_out(cohort) == [("a2", "after baseline")]


def test_rival_scans_are_named_and_later_runs_give_way(files):
    files("old/sub-1.nii", "new/sub-1.nii", "sub-2_run-10.nii", "sub-2_run-2.nii")
    cohort = read_cohort(table("id 1 2"), gm=".")
    assert list(cohort.scans["gm"]) == ["sub-2_run-2.nii"]
    assert left_out(cohort) == [
        ("1", "several scans or rows for one visit"),
        ("2", "a later run of one visit"),
    ]


def test_a_column_of_paths(files):
    rows = "id,dx,map\na1,AD,x.nii\na1,AD,y.nii\na2,CN,gone.nii\na3,CN,n/a\n"
    files("study/x.nii", "study/y.nii", {"study/people.csv": rows})
    cohort = read_cohort("study/people.csv", gm="map")
    assert cohort.scans["gm"].to_dict() == {
        ("a1", "#1"): "study/x.nii",
        ("a1", "#2"): "study/y.nii",
    }
    assert left_out(cohort) == [("a2", "gm file not found"), ("a3", "no scan or features")]


def test_one_scan_cannot_be_two_peoples(files):
    files("x.nii")
    with pytest.raises(ValueError, match="to both a1 and a2"):
        read_cohort(table("id,map a1,x.nii a2,x.nii"), gm="map")


def test_labels_get_one_spelling_and_empty_ones_are_counted():
    people = pd.DataFrame({"id": list("abcde"), "dx": ["sMCI", " SMCI", "sMCI ", "n/a", "SMC"]})
    regions = people[["id"]].assign(roi=1)
    cohort = read_cohort(people, diagnosis="DX", features=regions, exclude=["smc"])
    assert list(cohort.y) == ["sMCI"] * 3
    assert left_out(cohort) == [("d", "no diagnosis"), ("e", "diagnosis excluded")]
    assert cohort.spell([["smci"], "AD"]) == [["sMCI"], "AD"]


def test_a_label_outside_the_stages_is_an_error_that_lists_those_found():
    cohort = read_cohort(table("id,dx a1,AD a2,FTD a3,CN"), diagnosis="dx", features=REGIONS)
    with pytest.raises(ValueError, match="'AD', 'CN', 'FTD'"):
        resolve_stages(cohort.y, cohort.spell(["cn", "ad"]))


def test_ratings_are_numbers(files):
    files({"people.csv": "id;CDR;age\na1;0,5;89+\na2;1,0;70,5\na3;1;n/a\n"})
    cohort = read_cohort("people.csv", diagnosis="CDR", features=REGIONS, confounds=["age"])
    assert list(cohort.y) == [0.5, 1, 1]
    assert cohort.spell(["0.5", ["1", "2"]]) == [0.5, [1, 2]]
    np.testing.assert_array_equal(cohort.covariates["age"], [89, 70.5, np.nan])


@pytest.mark.parametrize(
    "regions", [["Left-Amygdala", "lHip", "Vermis_3", "CC_Central"], ["f1", "f2", "f3", "f4"]]
)
def test_ids_diagnoses_and_scores_never_become_features_unasked(regions):
    others = ["RID", "dx_code", "MMSE", "ADAS13", "CDRSB", "Age", "eTIV", "CSF_tau", "our_own_test"]
    both = pd.DataFrame({"PTID": ["a", "b"], "y": [0, 1]} | dict.fromkeys(others + regions, (1, 2)))
    cohort = read_cohort(both, diagnosis="y", features=both)
    assert list(cohort.X) == regions
    assert "our_own_test" in cohort.notes[-1]
    asked = read_cohort(both, diagnosis="y", features=both, columns=["our*"], clinical=["mmse"])
    assert list(asked.X) == ["our_own_test", "clinical__mmse"]
    with pytest.raises(ValueError, match="is the diagnosis"):
        read_cohort(both, diagnosis="y", features=both, clinical=["Y"])


def test_a_typo_in_a_region_is_named(files):
    files({"regions.csv": "id,lh_insula\na1,1\na2,1.2.3\n"})
    with pytest.raises(ValueError, match=r"regions.csv, row 3, column 'lh_insula': '1.2.3'"):
        read_cohort(features="regions.csv")


def test_a_person_without_pet_is_kept_or_excluded_and_counted():
    features = {"gm": REGIONS, "fdg": table("id,lh_insula a3,30 a1,10")}
    kept = read_cohort(table("id a1 a2 a3"), features=features)
    assert list(kept.X) == ["gm__lh_insula", "fdg__lh_insula"]
    np.testing.assert_array_equal(kept.X, [[1, 10], [2, np.nan], [3, 30]])
    assert kept.notes == ["Kept without fdg: 1."]
    complete = read_cohort(table("id a1 a2 a3"), features=features, complete=True)
    assert left_out(complete) == [("a2", "no fdg")]


def test_tables_of_different_people_are_stacked(files):
    files({"site1.csv": "id,roi\nb,2\n", "site2.csv": "roi,id\n1,a\n"})
    assert read_cohort(features="site*.csv").features["roi"].to_dict() == {"a": 1, "b": 2}


def test_tables_that_disagree_on_a_column_are_refused(files):
    files({"gm.csv": "id,roi,lh_insula\na,2,0\n", "fdg.csv": "id,roi\na,1\n"})
    with pytest.raises(ValueError, match="differ in roi"):
        read_cohort(features="*.csv")


def test_the_callers_table_is_unchanged():
    people = table("id,dx a1,AD a1,AD a2,").set_index("id")
    before = people.copy()
    read_cohort(people, diagnosis="dx", features=REGIONS)
    pd.testing.assert_frame_equal(people, before)


def test_raw_ixi_files(real_data):
    folder = real_data / "ixi_thickness"
    ages, thickness = folder / "IXI_age_gender.csv", folder / "IXI_aparc_thickness.csv"
    cohort = read_cohort(ages, features=thickness, confounds=["age"])
    conflicts = cohort.ledger.query("reason == 'conflicting rows'")
    assert list(conflicts["participant_id"]) == ["sub-IXI219", "sub-IXI328"]
    assert "rows 191, 192 differ in age" in conflicts["detail"].iloc[0]
    sound = pd.read_csv(ages).drop_duplicates().drop_duplicates("participant_id", keep=False)
    expected = sound.merge(pd.read_csv(thickness)).set_index("participant_id").sort_index()
    assert cohort.features.shape == (556, 70)
    np.testing.assert_allclose(cohort.table, expected[cohort.table.columns])


@given(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3))
def test_a_dataframe_of_numbers_reads_as_its_file_to_the_last_digit(tmp_path_factory, volumes):
    study = pd.DataFrame(
        {"id": [7.0, 8.0, 10.0], "cdr": [0, 0.5, 1], "site": [1, 2, np.nan], "lh_insula": volumes}
    ).assign(rh_insula=[1, 2, 3], lh_cuneus=["1.5", "n/a", "2"])
    path = tmp_path_factory.mktemp("study") / "study.csv"
    study.astype({"id": int, "site": "Int64"}).to_csv(path, index=False)
    for given_as in (study, path):
        cohort = read_cohort(given_as, diagnosis="cdr", site="site", features=given_as)
        assert cohort.y.to_dict() == {"7": 0, "8": 0.5, "10": 1}
        assert cohort.covariates["site"].fillna("").tolist() == ["1", "2", ""]
        np.testing.assert_array_equal(cohort.features.T, [volumes, [1, 2, 3], [1.5, np.nan, 2]])


def test_numbers_in_a_dataframe_are_not_reread_beside_decimal_commas():
    regions = pd.DataFrame({"id": ["a", "b"], "lh_insula": [1.234, 2], "rh_insula": ["1,5", "2,5"]})
    assert read_cohort(features=regions).features.to_numpy().tolist() == [[1.234, 1.5], [2, 2.5]]


@pytest.mark.parametrize("cell", [np.inf, "1e999", "1_0", "一"])
def test_what_only_looks_like_a_number_is_named(cell):
    regions = pd.DataFrame({"id": ["a", "b"], "lh_insula": [1.5, cell]})
    with pytest.raises(ValueError, match=r"row 1, column 'lh_insula'"):
        read_cohort(features=regions)


def test_a_dataframe_with_a_name_twice_is_refused():
    with pytest.raises(ValueError, match="lh_insula"):
        read_cohort(features=table("id,lh_insula,lh_insula a1,1,2"))
