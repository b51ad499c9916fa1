import pandas as pd
import pytest

from nimdtl._records import identify_files, person_key
from nimdtl.preprocessing._sessions import Session, sessions_from_files, sessions_from_table


@pytest.fixture
def pair(tmp_path):
    def touch(names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return [tmp_path / name for name in names] or None

    def pair(t1, pet=(), *, as_folder=False):
        given = touch(t1), touch(pet)
        sessions = sessions_from_files(*([tmp_path] * 2 if as_folder else given), tmp_path / "out")
        return {s.name: (s.t1.name, s.pets[0].name if s.pets else None) for s in sessions}

    return pair


def test_pet_is_paired_by_id_not_by_position(pair):
    assert pair(["sub-10_T1w.nii", "sub-1_T1w.nii"], ["sub-10_pet.nii"]) == {
        "sub-1": ("sub-1_T1w.nii", None),
        "sub-10": ("sub-10_T1w.nii", "sub-10_pet.nii"),
    }


def test_a_bids_folder_gives_first_runs_of_raw_scans_by_session(pair):
    t1 = [
        "sub-1/ses-a/anat/sub-1_ses-a_run-1_T1w.nii",
        "sub-1/ses-a/anat/sub-1_ses-a_run-2_T1w.nii",
        "sub-1/ses-a/anat/sub-1_ses-a_T2w.nii",
        "sub-1/ses-b/anat/sub-1_ses-b_T1w.nii",
        "derivatives/sub-2_desc-preproc_T1w.nii",
        "out/sub-3_desc-preproc_T1w.nii",
    ]
    with pytest.warns(UserWarning, match="run-2"):
        found = pair(t1, ["sub-1/ses-b/pet/sub-1_ses-b_pet.nii"], as_folder=True)
    assert found == {
        "sub-1_ses-a": ("sub-1_ses-a_run-1_T1w.nii", None),
        "sub-1_ses-b": ("sub-1_ses-b_T1w.nii", "sub-1_ses-b_pet.nii"),
    }


def test_a_lone_pair_needs_no_ids_but_two_people_are_never_paired(pair):
    assert list(pair(["t1.nii"], ["pet.nii"]).values()) == [("t1.nii", "pet.nii")]
    with pytest.raises(ValueError, match="No T1 scan has the id"):
        pair(["sub-1_T1w.nii"], ["sub-2_pet.nii"])


def test_pet_of_another_visit_is_left_out(pair):
    t1 = ["sub-1_ses-a_T1w.nii", "sub-2_ses-a_T1w.nii"]
    with pytest.warns(UserWarning, match="sub-1_ses-b_pet"):
        found = pair(t1, ["sub-1_ses-b_pet.nii", "sub-2_ses-a_pet.nii"])
    assert found["sub-1_ses-a"][1] is None


def test_rival_scans_are_named(pair):
    with pytest.raises(ValueError, match=r"acq-a.*acq-b.*both belong to sub-1"):
        pair(["sub-1_acq-a_T1w.nii", "sub-1_acq-b_T1w.nii"])
    with pytest.raises(ValueError, match="one tracer"):
        pair(["sub-1_T1w.nii"], ["sub-1_rec-a_pet.nii", "sub-1_rec-b_pet.nii"])


@pytest.mark.parametrize(
    "person", ["007", "002_S_0295", "OAS1_0061", "12_3", "sub-A1", "IXI012-HH"]
)
def test_an_output_name_leads_back_to_its_person(person, tmp_path):
    name = Session(person, "m06", tmp_path).name
    (who,) = identify_files([f"{name}_space-X_label-GM_mod.nii.gz"], [person])
    assert (person_key(who.person), who.visit) == (person_key(person), "ses-m06")


def test_a_table_gives_ids_visits_and_paths_from_its_folder(tmp_path):
    table = pd.DataFrame(
        {"T1": ["a.nii", "b.nii"], "pet": [None, "c.nii"], "session_id": ["bl", "n/a"]},
        index=pd.Index(["007", "8"], name="participant_id"),
    )
    assert sessions_from_table(table, tmp_path) == [
        Session("007", "bl", tmp_path / "a.nii"),
        Session("8", "", tmp_path / "b.nii", (tmp_path / "c.nii",)),
    ]


@pytest.mark.parametrize(
    ("people", "cause"),
    [
        (["a", ""], "in every row"),
        (["../"], "cannot name"),
        (["a-b", "AB"], "both belong"),
        (["a", "b"], "to both a and b"),
    ],
)
def test_a_table_with_unusable_ids_is_refused(tmp_path, people, cause):
    with pytest.raises(ValueError, match=cause):
        sessions_from_table(pd.DataFrame({"participant_id": people, "t1": "x.nii"}), tmp_path)
