"""Tables as UK Biobank, REDCap, MIRIAD and a clinic's spreadsheet lay them out."""

import numpy as np
import pandas as pd
import pytest

from nimdtl import StageTransferClassifier
from nimdtl._records import people_in, visit_month
from nimdtl.cohort import label_progression, read_cohort
from nimdtl.domains import find_look_alikes

PEOPLE = [f"P{number:02}" for number in range(1, 7)]
TWICE = np.repeat(PEOPLE, 2)


def table(regions=("Left-Hippocampus", "Right-Hippocampus"), **columns):
    given = pd.DataFrame(columns)
    sizes = np.random.default_rng(0).normal(3500, 300, (len(given), len(regions)))
    return given.join(pd.DataFrame(sizes, columns=list(regions)))


def read(study, **options):
    return read_cohort(study, diagnosis="dx", features=study, **options)


@pytest.mark.parametrize(
    "forms",
    [
        "10000{}_20252_2_0 10000{}_20252_3_0",
        "{}_baseline_arm_1 {}_12_months_arm_1",
        "miriad_1{}_AD_M_01_MR_1 miriad_1{}_AD_M_01_MR_2 miriad_1{}_AD_M_02_MR_1",
        "P{}_BL P{}_Y1 P{}_18M",
        "P{}_6mo P{}_2yr",
        "P{}_2019 P{}_2021",
        "P{}_31012012 P{}_15.03.2013 P{}_140520",
        "P{} P{}_edited",
        "P{}_3T P{}_1.5T",
        "01-1{}_prisma 01-1{}_trio",
        "P{}_I P{}_II",
    ],
)
def test_a_persons_scans_stay_together_whatever_their_ending(forms):
    ids = [[form.format(number) for form in forms.split()] for number in range(10, 22)]
    people = np.reshape(people_in(np.ravel(ids).tolist()), (12, -1))
    assert (people == people[:, :1]).all()
    assert len(set(people[:, 0])) == 12


@pytest.mark.parametrize("forms", ["{}_AD {}_CN", "{}_patient {}_control", "S{}_P01 S{}_P02"])
def test_groups_that_count_alike_are_other_people(forms):
    ids = [form.format(number) for form in forms.split() for number in range(10, 22)]
    assert people_in(ids) == ids


@pytest.mark.parametrize("column", ["MRN", "Patient No", "PatID", "eid"])
def test_a_patients_number_that_repeats_outranks_the_records(column):
    study = table(ID=range(12), visit=[1, 2] * 6, dx="AD", **{column: TWICE})
    assert read(study).groups.tolist() == TWICE.tolist()
    assert read(study.assign(**{column: range(100, 112)})).id_column == "ID"


def test_visits_in_words():
    visits = ["baseline_arm_1", "12_months_arm_1", "month_6_arm_2", "24 months", "3 years", "6mo"]
    assert list(map(visit_month, visits)) == [0, 12, 6, 24, 36, 6]
    export = pd.DataFrame(
        {
            "record_id": [1, 1, 2, 2],
            "redcap_event_name": ["baseline_arm_1", "36_months_arm_1"] * 2,
            "dx": ["MCI", "AD", "MCI", "MCI"],
        }
    )
    assert label_progression(export)["progression"].tolist() == ["pMCI", "sMCI"]


@pytest.mark.parametrize("column", ["date", "Date of MRI"])
def test_a_spreadsheets_serial_dates_choose_the_visit(column):
    # Excel shows 40179 as 2010-01-01, and 40909 as 2012-01-01.
    visits = table((), ID=TWICE, date=["2010-01-01", "2012-01-01"] * 6, dx=["MCI", "AD"] * 6)
    scans = table(ID=PEOPLE, **{column: [40179.5, 40909] * 3})
    assert read_cohort(visits, diagnosis="dx", features=scans).y.tolist() == ["MCI", "AD"] * 3


def test_dates_that_neither_table_can_show_are_not_passed_over():
    visits, scans = table((), ID=PEOPLE, date="01/02/2010"), table(ID=PEOPLE, date="01/02/2015")
    with pytest.raises(ValueError, match="month first"):
        read_cohort(visits, features=scans)


@pytest.mark.parametrize("when", [{"VISCODE": ["bl", "m36"]}, {"date": [40179, 41275]}])
def test_a_label_of_progression_on_all_rows_holds_for_the_first(when):
    times = {name: values * 6 for name, values in when.items()}
    study = table(ID=TWICE, dx=["sMCI", "sMCI", "pMCI", "pMCI"] * 3, **times)
    cohort = read(study)
    assert cohort.X["Left-Hippocampus"].tolist() == study["Left-Hippocampus"][::2].tolist()
    assert cohort.ledger["reason"].tolist() == ["after baseline"] * 6
    study.loc[3, "dx"] = "AD"
    assert len(read(study)) == 12


@pytest.mark.parametrize("form", ["{}-2.0", "p{}_i2", "f.{}.2.0"])
def test_numbered_fields_are_not_taken_for_regions(form):
    age, *volumes = (form.format(field) for field in (21003, 25019, 25020, 25021))
    study = table([age, *volumes], eid=range(1000001, 1000007), dx="AD")
    with pytest.raises(ValueError, match=f"regions: {age}"):
        read(study)
    assert list(read(study, columns=[form.format("25*")]).X) == volumes


def test_a_rating_named_like_a_region_is_questioned():
    with pytest.raises(ValueError, match=r"regions: Parietal\."):
        read(table(ID=PEOPLE, dx="AD", Parietal=[0, 1, 2] * 2))


@pytest.mark.parametrize("column", ["Left-Hippocampus", "eTIV"])
def test_a_column_in_two_units_is_refused(column):
    study = table(ID=PEOPLE, dx="AD", eTIV=np.linspace(1.3e6, 1.7e6, 6))
    study.loc[:2, column] /= 1000
    with pytest.raises(ValueError, match=f"'{column}': rows 3, 4, 5 .*thousand"):
        read(study, confounds=["eTIV"])


@pytest.mark.parametrize("shape", [lambda z: np.exp(2 * z), lambda z: (z > 1.3).astype(float)])
def test_skewed_and_binary_features_make_no_repeat_scans(shape):
    X = shape(np.random.default_rng(0).normal(size=(300, 30)))
    assert StageTransferClassifier().fit(X, np.arange(300) % 2).n_features_in_ == 30


def test_repeat_scans_show_among_skewed_features():
    random = np.random.default_rng(0)
    logs = random.normal(size=(60, 40))
    pairs = find_look_alikes(np.exp(2 * np.vstack([logs, logs + random.normal(0, 0.05, (60, 40))])))
    assert np.count_nonzero(pairs.row - pairs.earlier == 60) == 60


@pytest.mark.parametrize(
    ("column", "rating"),
    [
        ("OVERALLQC", "Fail"),
        ("OVERALLQC", "Hippocampus Only"),
        ("TEMPQC", "Fail"),
        ("HIPPOQC", "Fail"),
        ("qc", "FAILED"),
        ("QC_T1", "Fail (motion)"),
        ("quality control", "FAIL - motion"),
        ("qc_freesurfer_final", "excluded"),
        ("QC passed", "no"),
    ],
)
def test_a_row_that_failed_quality_control_gives_way_to_one_that_passed(column, rating):
    people = pd.DataFrame({"PTID": ["002_S_0001", "002_S_0002"], "VISCODE": "bl"})
    regions = table(RID=[1, 1, 2], IMAGEUID=[5, 6, 7], **{column: [rating, "Pass", rating]})
    cohort = read_cohort(people, features=regions.assign(VISCODE="bl"))
    assert list(cohort.X["Left-Hippocampus"]) == [regions.at[1, "Left-Hippocampus"]]
    assert list(cohort.ledger["participant_id"]) == list(people["PTID"])
    assert set(cohort.ledger["reason"]) == {"failed quality control"}


def test_a_failed_row_does_not_contradict_its_rescan():
    regions = table(id=["a", "a", "b"], qc=["Fail", "Pass", "Pass"])
    cohort = read_cohort(pd.DataFrame({"id": ["a", "b"]}), features=regions)
    assert list(cohort.X["Left-Hippocampus"]) == list(regions["Left-Hippocampus"][1:])
    assert list(cohort.ledger["reason"]) == ["failed quality control"]


def test_the_participants_table_may_hold_the_quality_rating():
    people = pd.DataFrame({"id": list("abc"), "QC": ["fail", "pass", ""], "csf_qc": "fail"})
    assert list(read_cohort(people, features=table(id=list("abc"))).groups) == ["b", "c"]


@pytest.mark.parametrize("codes", [(0, 1), ("no", "yes"), ("S", "P")])
@pytest.mark.parametrize("row_per_visit", [False, True])
def test_codes_need_their_meaning_once_there_are_later_scans(codes, row_per_visit):
    regions = table(id=list("aabb"), visit=["bl", "m36"] * 2)
    people = pd.DataFrame({"id": list("ab"), "dx": codes})
    people = people.merge(regions[["id", "visit"]]) if row_per_visit else people
    with pytest.raises(ValueError, match="labels_for"):
        read_cohort(people, diagnosis="dx", features=regions)
    for meaning, visits in (("baseline", ["bl"] * 2), ("all", ["bl", "m36"] * 2)):
        cohort = read_cohort(people, diagnosis="dx", features=regions, labels_for=meaning)
        assert list(cohort.y.index.get_level_values("session_id")) == visits
    assert len(read_cohort(people, diagnosis="dx", features=regions[::2])) == 2


def test_codes_that_change_between_visits_are_diagnoses():
    assert len(read(table(id=list("aabb"), visit=["bl", "m36"] * 2, dx=[0, 0, 0, 1]))) == 4


def test_a_second_id_says_when_an_oasis3_scan_was_taken():
    people = pd.DataFrame({"OASISID": ["OAS30001", "OAS30002"], "days_to_visit": 0})
    scans = ["OAS30001_MR_d0020", "OAS30001_MR_d1500", "OAS30002_MR_d2600"]
    regions = pd.DataFrame({"Subject": [scan[:8] for scan in scans], "MR_session": scans})
    cohort = read_cohort(people, features=regions.assign(lh_insula=[1, 2, 3]))
    assert cohort.X["lh_insula"].tolist() == [1]


def test_miriads_scans_are_visits_of_their_person():
    scans = ["miriad_188_AD_M_01_MR_1", "miriad_188_AD_M_01_MR_2", "miriad_188_AD_M_05_MR_1"]
    regions = pd.DataFrame({"Measure:volume": scans, "Left-Hippocampus": [3100, 3110, 3000]})
    cohort = read_cohort(pd.DataFrame({"Subject": ["miriad_188"]}), features=regions)
    assert list(cohort.groups) == ["miriad_188"] * 3


def write_stats(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


SEGMENTS = "# ColHeaders SegId Volume_mm3 StructName Mean\n17 3600 Left-Hippocampus 1.25"
TWO = pd.DataFrame({"participant_id": ["sub-01", "sub-02"]})


def test_the_stats_of_a_pet_scan_give_its_uptake(tmp_path):
    for name in TWO["participant_id"]:
        write_stats(tmp_path / name / "stats/suvr.stats", SEGMENTS)
    cohort = read_cohort(TWO, features={"amyloid": f"{tmp_path}/*/stats/suvr.stats"})
    assert cohort.X["amyloid__Left-Hippocampus"].tolist() == [1.25, 1.25]


def test_a_linked_subject_folder_is_read(tmp_path):
    write_stats(tmp_path / "subjects/sub-01/stats/aseg.stats", SEGMENTS)
    write_stats(tmp_path / "disk/sub-02/stats/aseg.stats", SEGMENTS)
    (tmp_path / "subjects/sub-02").symlink_to(tmp_path / "disk/sub-02")
    assert len(read_cohort(TWO, features=tmp_path / "subjects")) == 2


def test_a_renamed_stats_file_states_its_side(tmp_path):
    for name in TWO["participant_id"]:
        text = "# hemi rh\n# ColHeaders StructName ThickAvg\nentorhinal 3.1"
        write_stats(tmp_path / f"{name}_rh.aparc.stats", text)
    assert list(read_cohort(TWO, features=f"{tmp_path}/*.stats").X) == ["rh_entorhinal_thickness"]


@pytest.mark.parametrize(
    ("column", "failed"), [("FS QC Status", "Quarantined"), ("OVERALLQC_UCSFFSX_11_02_15", "Fail")]
)
def test_oasis3s_and_tadpoles_failures_are_left_out(column, failed):
    regions = TWO.assign(lh_insula=[1, 2], **{column: [failed, "Pass"]})
    assert list(read_cohort(TWO, features=regions).groups) == ["sub-02"]


def test_a_minus_beside_a_plus_is_a_result():
    table = TWO.assign(lh_insula=[1, 2], status=["+", "-"])
    cohort = read_cohort(table, features=table, clinical=["status"])
    assert cohort.X["clinical__status"].tolist() == ["+", "-"]


def test_the_advice_lists_the_codes_of_every_column():
    table = pd.DataFrame({"RID": range(40), "GRAYVOL": np.linspace(500, 600, 40)})
    table["LHIPPO"] = np.linspace(2.8, 3.4, 40)
    table.loc[0, "GRAYVOL"], table.loc[1, "LHIPPO"] = 8888.888, 9.9999
    with pytest.raises(ValueError, match=r"--missing 8888\.888 9\.9999"):
        read_cohort(table, features=table)
    assert read_cohort(table, features=table, missing=[8888.888, 9.9999]).X.isna().sum().sum() == 2
