"""Dates and image ids, from raw scans through the folder of results and back to their rows."""

import re

import pandas as pd
import pytest

from nimdtl.cohort import read_cohort
from nimdtl.preprocessing._sessions import Session, sessions_from_files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def adni(person, day, image):
    name = f"ADNI_999_S_000{person}_MR_T1_Br_20150101120000000_S1_I{image}.nii"
    return f"999_S_000{person}/T1/{day}_10_24_06.0/I{image}/{name}"


def results(folder, names):
    rows = [[*name.split("_"), "ok", 1400 + row, ""] for row, name in enumerate(names)]
    touch(folder, *(f"{name}_space-MNI152NLin2009cSym_label-GM_mod.nii.gz" for name in names))
    columns = ["participant_id", "session_id", "status", "icv", "problem"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "participants.tsv", sep="\t", index=False)
    (folder / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "nimdtl"}]}')
    return folder


def test_adnis_dates_survive_pair_pet_and_lead_back_to_their_rows(tmp_path):
    scans = adni(1, "2010-01-05", 11), adni(1, "2013-01-05", 12), adni(2, "2013-01-05", 21)
    pets = touch(tmp_path / "pet", adni(1, "2013-03-01", 13), adni(2, "2010-01-05", 22))
    with pytest.warns(UserWarning, match="I22.nii, or a date within 90 days"):
        sessions = sessions_from_files(touch(tmp_path / "t1", *scans), pets, tmp_path / "out")
    assert [[pet.name[-7:-4] for pet in one.pets] for one in sessions] == [[], ["I13"], []]
    names = [session.name for session in sessions]
    assert names[0] == "sub-999S0001_ses-20100105I11"
    assert all(re.fullmatch("sub-[A-Za-z0-9]+_ses-[A-Za-z0-9]+", name) for name in names)

    out = results(tmp_path / "out", names)
    people = ["999_S_0001", "999_S_0001", "999_S_0002"]
    dates = ["2013-01-20", "2010-01-20", "2010-01-20"]
    for keys in ({"EXAMDATE": dates}, {"IMAGEUID": [12, 11, 29]}):
        visits = pd.DataFrame({"PTID": people, "VISCODE": ["m36", "bl", "bl"], **keys})
        icv = read_cohort(visits, gm=out, confounds=["icv"]).covariates["icv"]
        assert icv.to_dict() == {("999_S_0001", "bl"): 1400, ("999_S_0001", "m36"): 1401}


def test_sessions_that_version_0_1_named_by_date_keep_their_head_size(tmp_path):
    out = results(tmp_path, ["sub-P1_ses-2010-01-05", "sub-P1_ses-2010-09-05"])
    assert list(read_cohort(gm=out, confounds=["icv"]).covariates["icv"]) == [1400, 1401]


def test_bids_with_sourcedata_and_several_tracers(tmp_path):
    pets = (f"sub-1/pet/sub-1_trc-{tracer}_pet.nii" for tracer in ("AV45", "DASB", "FDG"))
    touch(tmp_path, "sub-1/anat/sub-1_T1w.nii", "sourcedata/sub-1/sub-1_T1w.nii", *pets)
    with pytest.warns(UserWarning, match="DASB"):
        (session,) = sessions_from_files(tmp_path, tmp_path, tmp_path / "out")
    assert session.t1.parent.name == "anat"
    assert [pet.name for pet in session.pets] == ["sub-1_trc-AV45_pet.nii", "sub-1_trc-FDG_pet.nii"]


@pytest.mark.parametrize("entity", ["ses", "sess"])
def test_oasis3_runs_in_folders_of_their_own_and_pet_by_days(tmp_path, entity):
    name = f"OAS39001_MR_d0129/anat{{}}/NIFTI/sub-OAS39001_{entity}-d0129_run-0{{}}_T1w.nii.gz"
    pet = "OAS39001_FDG_d0150/pet1/sub-OAS39001_ses-d0150_acq-FDG_pet.nii.gz"
    touch(tmp_path, name.format(2, 1), name.format(3, 2), pet)
    with pytest.warns(UserWarning, match="run-02"):
        (session,) = sessions_from_files(tmp_path, tmp_path, tmp_path / "out")
    assert session.name == "sub-OAS39001_ses-d0129"
    assert (session.t1, *session.pets) == (tmp_path / name.format(2, 1), tmp_path / pet)


@pytest.mark.parametrize("person", ["P07", "AD_7.2", "P.07", "12-3", "P 7/2"])
@pytest.mark.parametrize("visit", ["baseline_arm_1", "12_months_arm_1", "Follow-up 1", "4_bl"])
def test_a_session_leads_back_to_the_row_that_named_it(tmp_path, person, visit):
    rows = pd.DataFrame({"participant_id": person, "session_id": [visit, "m48"]})
    names = [Session(*row, tmp_path).name for row in rows.to_numpy()]
    cohort = read_cohort(rows, gm=results(tmp_path, names), confounds=["icv"])
    assert cohort.covariates["icv"].to_dict() == {(person, visit): 1400, (person, "m48"): 1401}
