"""When a scan was taken, and which row it joins. All rows are made up."""

import pandas as pd
import pytest

from nimdtl.cohort import label_progression, read_cohort


def table(text):
    header, *rows = (line.split(",") for line in text.split())
    return pd.DataFrame(rows, columns=header)


def joined(people, regions):
    cohort = read_cohort(table(people), diagnosis="dx", features=table(regions))
    return dict(zip(cohort.X["lh_insula"], cohort.y, strict=True))


@pytest.mark.parametrize(
    ("column", "label"),
    [
        *(("dx", label) for label in ("pMCI", "MCI-C", "MCInc", "cMCI", "progressive", "Stable")),
        *(("dx", label) for label in ("converter", "MCI_to_AD", "non-converted")),
        ("converted", "1"),
        ("progression", "yes"),
    ],
)
@pytest.mark.parametrize(
    "visits",
    [
        ("bl", "m36"),
        ("sc", "y1"),
        ("ses-1", "ses-2"),
        ("ses-d0010", "ses-d2450"),
        ("pre", "post"),
        ("baseline", "followup"),
    ],
    ids="-".join,
)
def test_progression_joins_the_baseline_alone_even_where_it_is_missing(column, label, visits):
    regions = table("id,visit,lh_insula P1,{0},1 P1,{1},2 P2,{1},3".format(*visits))
    people = pd.DataFrame({"id": ["P1", "P2"], column: label})
    cohort = read_cohort(people, diagnosis=column, features=regions)
    assert list(cohort.X["lh_insula"]) == [1]
    assert list(cohort.ledger["reason"]) == ["after baseline"] * 2


@pytest.mark.parametrize("label", ["AD", "LMCI", "patient"])
def test_a_diagnosis_holds_for_every_visit(label):
    assert len(joined(f"id,dx P1,{label}", "id,visit,lh_insula P1,bl,1 P1,m36,2")) == 2


@pytest.mark.parametrize(
    "visits", [("bl", "m36"), ("2010-01-05", "2013-01-05"), ("visitA", "visitB")], ids="-".join
)
def test_a_later_scan_never_replaces_a_baseline_that_was_left_out(visits):
    regions = "id,visit,lh_insula P1,{0},1 P1,{0},2 P1,{1},3 P2,{0},4".format(*visits)
    assert joined("id,dx P1,pMCI P2,sMCI", regions) == {4: "sMCI"}


def test_a_later_pet_scan_does_not_join_the_baseline_mri(files):
    files("gm/P1_2010-01-05.nii", "pet/P1_2013-01-05.nii")
    files("gm/P2_2013-01-05.nii", "pet/P2_2010-01-05.nii")
    files("gm/P3_2010-01-05.nii", "pet/P3_2010-02-05.nii")
    cohort = read_cohort(table("id,dx P1,pMCI P2,pMCI P3,sMCI"), diagnosis="dx", gm="gm", fdg="pet")
    assert cohort.scans.notna().to_numpy().tolist() == [[True, False], [False, True], [True, True]]


@pytest.mark.parametrize(
    "people",
    [
        "OASISID,days_to_visit,dx OAS39001,0,CN OAS39001,2400,AD OAS39001,2560,x",
        "OASIS_session_label,dx OAS39001_UDSb4_d0000,CN OAS39001_UDSb4_d2400,AD",
    ],
)
def test_days_join_the_nearest_visit_within_90_days(files, people):
    files(*(f"mwp1sub-OAS39001_ses-d{days:04}_T1w.nii" for days in (90, 1000, 2450)))
    cohort = read_cohort(table(people), diagnosis="dx", gm="*.nii")
    assert [name[-13:-8] for name in cohort.scans["gm"]] == ["d0090", "d2450"]
    assert list(cohort.y) == ["CN", "AD"]


@pytest.mark.parametrize(
    "form", ["P1_{}-{}-{}", "P1_{}{}{}_T1", "sub-P1_ses-{}{}{}", "P1/{}-{}-{}/gm"]
)
@pytest.mark.parametrize("visit", ["bl", ""])
def test_dates_in_names(files, form, visit):
    near, far = (form.format(*day) + ".nii" for day in [(2010, "03", "31"), (2010, "04", "02")])
    files(near, far, form.replace("P1", "P2").format(2013, "01", "01") + ".nii")
    people = table(f"id,visit,EXAMDATE P1,{visit},2010-01-01 P2,{visit},2010-01-01")
    assert list(read_cohort(people, gm=".").scans["gm"]) == [near]


def test_person_by_person_image_else_date_else_visit():
    people = (
        "PTID,VISCODE,EXAMDATE,IMAGEUID,dx a,bl,2010-01-01,11,A b,bl,2010-01-01,21,B "
        "b,m12,2011-01-01,,C c,bl,,,D c,m12,,,E"
    )
    regions = (
        "PTID,VISCODE,EXAMDATE,IMAGEUID,lh_insula a,nv,2010-06-01,11,1 a,bl,2010-01-01,12,2 "
        "b,scmri,2009-12-10,22,3 b,v11,2011-01-20,23,4 c,m12,2011-01-01,31,5 c,sc,,32,6"
    )
    assert joined(people, regions) == {1: "A", 3: "B", 4: "C", 5: "E", 6: "D"}


def test_one_matching_image_does_not_switch_dates_off(files):
    files(*(f"999_S_000{p}/T1/2010-01-20_10_00_00.0/I{p}1/mwp1T1.nii" for p in (1, 2)))
    people = table("PTID,EXAMDATE,IMAGEUID 999_S_0001,2010-01-01,11 999_S_0002,2010-01-01,99")
    assert len(read_cohort(people, gm=".")) == 2


def test_the_nearest_of_two_scans_is_taken():
    regions = "id,date,lh_insula a,2010-03-01,1 a,2009-12-20,2"
    assert joined("id,visit,date,dx a,bl,2010-01-01,AD", regions) == {2: "AD"}


def test_nacc_dates_in_three_columns():
    people = "NACCID,VISITYR,VISITMO,VISITDAY,dx NACC000001,2010,1,5,CN NACC000001,2012,1,5,AD"
    regions = "NACCID,MRIYR,MRIMO,MRIDY,lh_insula NACC000001,2012,2,1,1 NACC000001,2011,1,1,2"
    assert joined(people, regions) == {1: "AD"}


def test_dates_that_cannot_be_read_matter_only_where_they_are_needed():
    people = "id,visit,date,dx a,bl,01/02/2010,AD"
    assert joined(people, "id,visit,lh_insula a,bl,1") == {1: "AD"}
    with pytest.raises(ValueError, match="month first"):
        joined(people, "id,date,lh_insula a,2010-02-01,1")


@pytest.mark.parametrize("settings", [{}, {"stages": [1, 2, 3]}, {"diagnosis": "DIAGNOSIS"}])
def test_adnis_diagnosis_by_phase(settings):
    visits = table(
        "RID,VISCODE2,DXCURREN,DXCHANGE,DIAGNOSIS 1,bl,2,-4, 1,m24,3,, 2,bl,,4, 2,m24,,5, "
        "3,bl,,,2 3,m24,,,3 4,bl,2,, 4,m36,,2, 5,bl,,2, 5,m12,,7, 6,bl,,6,"
    )
    labels = label_progression(visits, **settings)
    outcomes = labels["progression"].fillna(labels["reason"])
    assert list(outcomes) == ["pMCI", "pMCI", "pMCI", "sMCI", "reverter", "AD"]
    with pytest.raises(ValueError, match="different diagnoses"):
        label_progression(visits.assign(DIAGNOSIS=1))


@pytest.mark.parametrize(
    "visits",
    [
        "NACCID,NACCFDYS,NACCUDSD NACC000001,0,3 NACC000001,400,2 NACC000001,730,4",
        "NACCID,VISITYR,VISITMO,VISITDAY,NACCUDSD NACC000001,2010,1,1,3 NACC000001,2012,1,1,4",
        "OASIS_session_label,CDRTOT OAS39001_UDSb4_d0000,0.5 OAS39001_UDSb4_d0730,1",
        "id,months,DX P1_1,0,MCI P1_2,24,AD",
    ],
)
def test_other_studies_visits(visits):
    labels = label_progression(table(visits))
    assert labels[["progression", "months_to_dementia"]].to_numpy().tolist() == [["pMCI", 24]]


IN_ORDER = [
    ("1", "2"),
    ("T0", "T1"),
    ("pre", "post"),
    ("BL", "FU"),
    ("Baseline", "Follow-up 1"),
    ("screening", "m48"),
    ("m24", "y3"),
]


@pytest.mark.parametrize("visits", IN_ORDER, ids="-".join)
@pytest.mark.parametrize(("label", "kept"), [("CN", [1, 2]), ("pMCI", [1])])
def test_visits_are_in_order_of_time_and_a_repeated_progression_holds_for_the_first(
    visits, label, kept
):
    rows = pd.DataFrame({"id": "P1", "visit": visits[::-1], "dx": label, "lh_insula": [2, 1]})
    assert list(read_cohort(rows, diagnosis="dx", features=rows).X["lh_insula"]) == kept
    assert len(read_cohort(rows, diagnosis="dx", features=rows, labels_for="all")) == 2


@pytest.mark.parametrize("ends", [("_pre", "_post"), ("a", "b"), ("_2012", "_2015")])
def test_a_later_scan_with_an_id_of_its_own_loses_the_label(ends):
    rows = "id,dx,lh_insula P1{1},pMCI,2 P1{0},pMCI,1 P2{0},sMCI,3 P2{1},sMCI,4".format(*ends)
    assert joined(rows, rows) == {1: "pMCI", 3: "sMCI"}
    assert len(joined(*[rows.replace("pMCI,2", "AD,2")] * 2)) == 4


def test_a_scan_named_pre_comes_before_the_one_named_post():
    cohort = read_cohort(features=table("id,lh_insula P1_post,2 P1_pre,1"))
    assert list(cohort.X["lh_insula"]) == [1, 2]


@pytest.mark.parametrize("people", ["id,dx P1,pMCI", "id,dx P1_T1,pMCI P1_T0,pMCI"])
def test_t1_beside_t0_is_no_baseline(people):
    assert joined(people, "id,lh_insula P1_T1,2 P1_T0,1") == {1: "pMCI"}
