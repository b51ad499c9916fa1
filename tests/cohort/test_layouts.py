from pathlib import Path

import pandas as pd
import pytest

from nimdtl.cohort import read_cohort

PEOPLE = pd.DataFrame({"participant_id": ["sub-1", "sub-10"]})
CAPS = "{0}/{0}_ses-M000_T1w_segm-graymatter_space-Ixi549Space_modulated-%s_probability.nii.gz"
CAPS_PET = "{0}/ses-M000/{0}_ses-M000_trc-%s_space-Ixi549Space%s_pet.nii.gz"

# The scan to take, whether it is modulated or SUVR, and what else lies in such a folder.
FOLDERS = {
    "SPM": (
        "gm",
        "mwc1{}.nii",
        True,
        ["{}.nii", "c1{}.nii", "rc1{}.nii", "wc1{}.nii", "smwc1{}.nii", "mwc2{}.nii"],
    ),
    "SPM, DARTEL": ("gm", "mwrc1{}.nii", True, ["rc1{}.nii", "u_rc1{}_Template.nii"]),
    "SPM, unmodulated": ("gm", "wc1{}.nii", False, ["c1{}.nii"]),
    "SPM, white matter": ("wm", "mwc2{}.nii", True, ["mwc1{}.nii"]),
    "CAT12": ("gm", "mri/mwp1{}.nii", True, ["mri/p0{}.nii", "mri/wm{}.nii", "mri/._mwp1{}.nii"]),
    "CAT12, non-linear only": ("gm", "mri/m0wp1{}.nii", True, ["mri/p1{}.nii"]),
    "CAT12, longitudinal": ("gm", "mri/mwmwp1r{}.nii", True, ["mri/mwmwp2r{}.nii"]),
    "FSL-VBM": (
        "gm",
        "struc/{}_struc_GM_to_template_GM_mod.nii.gz",
        True,
        [
            "struc/{}_struc_GM.nii.gz",
            "struc/{}_struc_GM_to_template_GM.nii.gz",
            "stats/GM_mod_merg.nii.gz",
        ],
    ),
    "fMRIPrep": (
        "gm",
        "{0}/anat/{0}_space-MNI152NLin2009cAsym_label-GM_probseg.nii.gz",
        False,
        [
            "{0}/anat/{0}_label-GM_probseg.nii.gz",
            "{0}/anat/{0}_space-MNI152NLin2009cAsym_label-WM_probseg.nii.gz",
        ],
    ),
    "Clinica": ("gm", CAPS % "on", True, [CAPS % "off", CAPS % "on_fwhm-8mm"]),
    "Clinica PET": (
        "fdg",
        CAPS_PET % ("18FFDG", "_suvr-pons"),
        True,
        [CAPS_PET % ("18FFDG", ""), CAPS_PET % ("18FAV45", "_suvr-pons"), CAPS % "on"],
    ),
    "Clinica PET, with copies": (
        "fdg",
        CAPS_PET % ("18FFDG", "_suvr-pons"),
        True,
        [
            CAPS_PET % ("18FFDG", "_suvr-pons_mask-brain"),
            CAPS_PET % ("18FFDG", "_pvc-rbv_suvr-pons"),
            "{0}/ses-M000/{0}_ses-M000_task-rest_acq-av45_pet_space-Ixi549Space_suvr-pons_pet.nii",
        ],
    ),
    "Compressed pairs": ("gm", "{}.hdr.gz", None, ["{}.img.gz"]),
    "Upper-case pairs": ("gm", "{}.HDR", None, ["{}.IMG"]),
    "Analyze": ("gm", "{}.hdr", None, ["{}.img", "{}.json"]),
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_folder_gives_the_right_maps(files, layout):
    modality, wanted, scaled, others = FOLDERS[layout]
    people = list(PEOPLE["participant_id"])
    files(*(f"study/{name.format(person)}" for name in [wanted, *others] for person in people))
    cohort = read_cohort(PEOPLE, **{modality: "study"})
    assert list(map(Path, cohort.scans[modality])) == [
        Path("study", wanted.format(p)) for p in people
    ]
    assert cohort.scaled == {modality: scaled}
    assert cohort.ledger.empty


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["c1sub-1.nii"], "not in template space"),
        (["rc1sub-1.nii"], "not in template space"),
        (["sub-1_label-GM_probseg.nii.gz"], "not in template space"),
        (["mwp2sub-1.nii"], "it holds wm"),
        (["mwc1sub-1.nii", "wc1sub-10.nii"], "is modulated but .* is not"),
        (["GM_mod_merg.nii.gz"], "no ids.*--volume-ids"),
        (["mwp1sub-2.nii"], "(?s)Nobody is left.*not in the participants table.*sub-2"),
        (["notes.txt"], "no images"),
    ],
)
def test_unusable_names_are_refused(files, names, message):
    files(*names)
    with pytest.raises(ValueError, match=message):
        read_cohort(PEOPLE, gm="*")


def test_a_glob_that_matches_nothing_is_named(files):
    with pytest.raises(FileNotFoundError, match=r"No file matches 'vbm/\*.nii'"):
        read_cohort(PEOPLE, gm="vbm/*.nii")


def test_ids_that_begin_like_a_prefix(files):
    files("p101.nii", "c102.nii")
    cohort = read_cohort(pd.DataFrame({"id": ["p101", "c102"]}), gm="*.nii")
    assert cohort.scans["gm"].to_dict() == {"c102": "c102.nii", "p101": "p101.nii"}


def adni_pet(person, day, image):
    name = f"ADNI_{person}_PT_Coreg,_Avg,_Std_Img_and_Vox_Siz_Br_2012_8_S1_I{image}.nii"
    return f"ADNI/{person}/Coreg,_Avg/{day}_10_24_06.0/I{image}/{name}"


ADNI = [
    adni_pet("016_S_4353", "2012-01-31", 11),
    adni_pet("016_S_4353", "2014-02-20", 12),
    adni_pet("016_S_4354", "2013-06-01", 13),
]


def test_adni_scans_are_joined_by_date(files):
    table = "PTID,VISCODE,EXAMDATE\n016_S_4353,m24,2014-01-30\n016_S_4353,bl,2012-01-20\n"
    files(*ADNI, {"merge.csv": table + "016_S_4354,bl,2012-06-01\n"})
    cohort = read_cohort("merge.csv", fdg="ADNI")
    assert cohort.scans["fdg"].to_dict() == {
        ("016_S_4353", "bl"): ADNI[0],
        ("016_S_4353", "m24"): ADNI[1],
    }
    assert ADNI[2] in list(cohort.ledger["detail"])
    assert cohort.scaled == {"fdg": False}


def test_adni_scans_are_joined_by_image_id(files):
    files(*ADNI, {"found.csv": "Image Data ID,Subject\nI12,016_S_4353\nI13,016_S_4354\n"})
    assert list(read_cohort("found.csv", fdg="ADNI").scans["fdg"]) == ADNI[1:]


def test_adni_scans_join_bids_ids(files):
    files(*ADNI)
    cohort = read_cohort(pd.DataFrame({"participant_id": ["sub-ADNI016S4353"]}), fdg="ADNI")
    assert list(cohort.scans["fdg"]) == ADNI[:2]
    assert list(cohort.groups) == ["sub-ADNI016S4353"] * 2


@pytest.mark.parametrize("separator", "\t,")
def test_freesurfer_tables(files, separator):
    tables = {
        "aseg.txt": "Measure:volume,Left-Hippocampus,EstimatedTotalIntraCranialVol,lhSurfaceHoles"
        "\nsub-10,3,1500000,1\nsub-1,4,1400000,2\n",
        "lh.txt": "lh.aparc.volume,lh_entorhinal_volume,BrainSegVolNotVent,eTIV"
        "\nsub-1,2,7,1400000\nsub-10,1,6,1500000\n",
    }
    files({name: text.replace(",", separator) for name, text in tables.items()})
    cohort = read_cohort(PEOPLE, features="*.txt", confounds=["eTIV"])
    assert cohort.features.to_dict("list") == {
        "Left-Hippocampus": [4, 3],
        "lh_entorhinal_volume": [2, 1],
    }
    assert list(cohort.covariates["eTIV"]) == [1400000, 1500000]


@pytest.mark.parametrize(
    "names", [("sub-10_T1w", "sub-1_T1w"), ("/raw/sub-10_mprage.nii", "/raw/sub-1_mprage.nii")]
)
def test_cat12_table(files, names):
    files({"ROI_neuromorphometrics_Vgm.csv": "names,lHip,rAmy\n{},3,1\n{},4,2\n".format(*names)})
    cohort = read_cohort(PEOPLE, features="ROI_*_Vgm.csv")
    assert cohort.features.to_dict("list") == {"lHip": [4, 3], "rAmy": [2, 1]}


def test_clinica_tables_of_one_scan_each(files):
    name = "{}_ses-M000_T1w_space-AAL2_map-graymatter_statistics.tsv"
    text = "\tlabel_name\tmean_scalar\n0\tBackground\t0\n1\tHippocampus_L\t{}\n"
    files({name.format("sub-1"): text.format(0.5), name.format("sub-10"): text.format(0.25)})
    cohort = read_cohort(PEOPLE, features="*.tsv")
    assert cohort.features.to_dict("list") == {"Hippocampus_L": [0.5, 0.25]}


def test_clinica_merged_table():
    column = "t1-volume_group-all_atlas-AAL2_ROI-Hippocampus_L_intensity"
    table = PEOPLE.assign(session_id="ses-M000", age=70, **{column: [0.5, 0.25]})
    assert read_cohort(features=table).features.to_dict("list") == {"Hippocampus_L": [0.5, 0.25]}


def test_a_preprocessed_folder_brings_head_sizes_and_failures(files):
    name = "maps/sub-1/anat/sub-1_space-MNI152NLin2009cSym_label-GM_mod.nii.gz"
    listing = (
        "participant_id\ticv\tstatus\tproblem\nsub-10\t\tfailed\tno brain\nsub-1\t1450\tok\t\n"
    )
    description = '{"GeneratedBy": [{"Name": "nimdtl"}]}'
    files(name, {"maps/participants.tsv": listing, "maps/dataset_description.json": description})
    cohort = read_cohort(PEOPLE, gm="maps", confounds=["icv"])
    assert cohort.covariates["icv"].to_dict() == {"sub-1": 1450}
    assert cohort.ledger.to_numpy().tolist() == [["sub-10", "", "preprocessing failed", "no brain"]]
