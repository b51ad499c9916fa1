import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimdtl._records import person_key, visit_key
from nimdtl._records._ids import split_id
from nimdtl.cohort import identify_files

ADNI_PET = "ADNI_016_S_4353_PT_Coreg,_Avg,_Std_Img_and_Vox_Siz_Br_20120203_8_S138936_I282615.nii"


@pytest.mark.parametrize(
    ("text", "person", "visit"),
    [
        ("007", "007", ""),
        ("OAS1_0061_MR2", "OAS1_0061", "MR2"),
        ("OAS30001_MR_d0129", "OAS30001", "MR_d0129"),
        ("sub-01_ses-M012", "sub-01", "ses-M012"),
        ("sub-ab_ses-1_T1w", "sub-ab", "ses-1"),
        ("002_S_0295_m06", "002_S_0295", "m06"),
        ("p1_tp2.long.p1", "p1", "tp2"),
        ("CN_m01", "CN_m01", ""),
    ],
)
def test_ids_that_name_a_visit(text, person, visit):
    assert (split_id(text).person, split_id(text).visit) == (person, visit)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("000_S_0000", "sub-ADNI000S0000", True),
        ("OAS1_0061", "sub-OASIS10061", True),
        ("AB_01", "sub-ab01", True),
        ("sub-1", "sub-10", False),
        ("007", "7", False),
        ("1_23", "12_3", False),
    ],
)
def test_spellings_of_a_person(first, second, same):
    assert (person_key(first) == person_key(second)) is same


def test_spellings_of_a_visit():
    assert {visit_key(visit) for visit in ("bl", "ses-M000", "m00", "Baseline")} == {"m0"}
    assert {visit_key(visit) for visit in ("1", "MR1", "ses-01", "1.0", "visit 1")} == {"1"}
    assert len({visit_key(visit) for visit in ("m12", "m108", "m120", "12", "sc")}) == 5


@pytest.mark.parametrize(
    ("paths", "known", "expected"),
    [
        (["mwc1007_T1.nii", "mwc10070_T1.nii"], ["007", "0070"], ["007", "0070"]),
        (["mwp1sub-10.nii"], ["sub-1"], ["sub-10"]),
        (["mwp117_run_1.nii", "mwp12_run_1.nii"], ["1", "2"], ["17", "2"]),
        (["p101.nii", "c102.nii"], ["p101", "c102"], ["p101", "c102"]),
        (["swS01.nii", "swS02.nii"], ["S01", "S02"], ["S01", "S02"]),
        (["study2_7.nii", "study2_8.nii"], ["2", "7", "8"], ["7", "8"]),
        (["AD_7.nii", "CN_8.nii"], ["7", "8"], ["7", "8"]),
        (["7/mri/mwp1T1.nii", "8/mri/mwp1T1.nii"], ["7", "8"], ["7", "8"]),
        (["7/mri/mwp1T1.nii", "8/mri/mwp1T1.nii"], [], ["7", "8"]),
        (["7/scan_1.nii", "8/scan_1.nii"], ["1", "7", "8"], ["7", "8"]),
        (["a1_struc_GM_to_template_GM_mod.nii.gz"], [], ["a1"]),
        (["sub-studies/a1.nii", "sub-studies/a2.nii"], [], ["a1", "a2"]),
        (["sub-001002_pet.nii"], ["001-002"], ["001-002"]),
        (["sub-123_pet.nii"], ["1_23", "12_3"], ["sub-123"]),
        ([ADNI_PET], ["sub-ADNI016S4353"], ["016_S_4353"]),
    ],
)
def test_whose_file(paths, known, expected):
    found = [who.person for who in identify_files(paths, known)]
    # Of a stranger's id it matters only that it is nobody else's.
    assert [p if p in known else None for p in found] == [
        p if p in known else None for p in expected
    ]
    assert known or found == expected


def test_visits_come_from_names_and_folders_that_differ():
    paths = ["/v2/bl/mwp1a1.nii", "/v2/m12/mwp1a1.nii", "/v2/mwp1a2_tp3.nii", "/v2/mwp1a3.nii"]
    assert [who.visit for who in identify_files(paths)] == ["bl", "m12", "tp3", ""]


def test_adni_image_and_date():
    (who,) = identify_files([f"016_S_4353/Coreg/2012-01-31_10_24_06.0/I282615/{ADNI_PET}"])
    assert (who.person, who.image, str(who.day)) == ("016_S_4353", "I282615", "2012-01-31")


@given(
    ids=st.lists(
        st.from_regex(r"(sub-|S)?[0-2]{1,3}", fullmatch=True), min_size=2, unique_by=person_key
    ),
    form=st.sampled_from(["mwp1{}.nii", "mwc1{}_T1.nii", "{}_pet.nii.gz", "{}/gm.nii"]),
)
def test_every_file_finds_its_own_person(ids, form):
    found = identify_files([form.format(person) for person in ids], ids)
    assert [who.person for who in found] == ids
