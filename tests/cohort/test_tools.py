"""Tables as their tools write them. The layouts are real, and all values are made up."""

import numpy as np
import pandas as pd
import pytest

from nimdtl import StageTransferClassifier
from nimdtl.atlases import parse_region
from nimdtl.cohort import read_cohort

PEOPLE = pd.DataFrame({"ID": ["P1", "P2"], "DX": ["CN", "AD"]})
ASEG = "# ColHeaders Index SegId NVoxels Volume_mm3 StructName\n1 17 9 {} Left-Hippocampus\n"


def read(features, people=PEOPLE, **options):
    return read_cohort(people, diagnosis="DX", features=features, **options)


def values(features, people=PEOPLE, **options):
    return read(features, people, **options).table.to_dict("list")


def said(cohort, word):
    return any(word in note for note in cohort.notes)


@pytest.mark.parametrize("path", ["aseg_ses-0{}.tsv", "tp{}/aseg.tsv", "visit{}_aseg.tsv"])
def test_a_table_per_session(files, path):
    head = "Measure:volume\tLeft-Hippocampus\n"
    files({path.format(1): f"{head}P1\t4100\nP2\t3100\n", path.format(2): f"{head}P1\t4050\n"})
    cohort = read(path.format("?"))
    assert list(cohort.groups) == ["P1", "P1", "P2"]
    assert list(cohort.X["Left-Hippocampus"]) == [4100, 4050, 3100]


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("{person}/stats/hipposubfields.{side}.T1.v22.stats", "# Subfields\n1 1 0 {} CA1-body\n"),
        ("{person}/mri/{side}.hippoSfVolumes-T1.v21.txt", "CA1-body {}\n"),
        ("{person}_{side}.tsv", "Measure:volume\tCA1-body\n{person}\t{}\n"),
    ],
)
def test_a_file_per_side(files, path, line):
    sizes = {("P1", "lh"): 131, ("P1", "rh"): 142, ("P2", "lh"): 113, ("P2", "rh"): 124}
    for (person, side), size in sizes.items():
        files({path.format(person=person, side=side): line.format(size, person=person)})
    found = values(path.format(person="*", side="?h"))
    assert found == {"lh_CA1-body": [131, 113], "rh_CA1-body": [142, 124]}


def test_fastsurfers_folders(files):
    cortex = "# ColHeaders StructName NumVert ThickAvg\nentorhinal 900 {}\n"
    for k in (1, 2):
        stats = f"fs/P{k}/stats"
        files({f"{stats}/aseg+DKT.stats": ASEG.format(4000 + k)}, f"{stats}/wmparc.stats")
        files({f"{stats}/lh.aparc.DKTatlas.mapped.stats": cortex.format(2.5 + k)})
    assert values("fs") == {"Left-Hippocampus": [4001, 4002], "lh_entorhinal_thickness": [3.5, 4.5]}
    assert said(read("fs"), "wmparc.stats")


def test_freesurfers_longitudinal_runs_replace_the_others(files):
    runs = {"P1": 1000, "P1_bl": 2000, "P1_bl.long.P1": 4100, "P1_m12.long.P1": 4000}
    files({f"fs/{run}/stats/aseg.stats": ASEG.format(size) for run, size in runs.items()})
    cohort = read("fs")
    assert cohort.X["Left-Hippocampus"].to_dict() == {("P1", "bl"): 4100, ("P1", "m12"): 4000}
    assert said(cohort, "longitudinal")


def test_freesurfer_8s_head_size_is_no_region(files):
    head = "Measure:volume,Left-Amygdala,SegmentedTotalIntracranialVol\n"
    files({"aseg.csv": f"{head}P1,1600,1500000\nP2,1400,1400000\n"})
    assert values("aseg.csv") == {"Left-Amygdala": [1600, 1400]}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("aparc_DK40_thickness", "lunknown,runknown,lcuneus,rcuneus"),
        ("lpba40_Vgm", "lSupFroG,rSupFroG,lMidOrbG,rMidOrbG,bCBeL,bBst"),
        ("aal3_Vgm", "lPreCG,rPreCG,lOFCmed,rOFCmed,VER1_2,RapheD"),
        ("hammers_Vgm", "TL hippocampus L,TL hippocampus R,brainstem excluding substantia nigra"),
    ],
)
def test_cat12s_atlases(files, name, columns):
    row = ",2.5" * len(columns.split(","))
    files({f"ROI_{name}.csv": f"names,{columns}\nP1{row}\nP2{row}\n"})
    regions = [column for column in columns.split(",") if "unknown" not in column]
    assert list(read("*.csv").features) == regions


def test_what_a_lab_adds_about_the_scans_is_no_region(files):
    head = "Measure:volume,Left-Amygdala,mean_euler,CNR,field_strength,fs_version\n"
    files({"aseg.csv": f"{head}P1,1600,-61.5,1.2,1.5,7.1\nP2,1400,-80.5,1.4,3,7.4\n"})
    assert values("aseg.csv") == {"Left-Amygdala": [1600, 1400]}


def test_an_unknown_name_in_a_tools_file_is_asked_about(files):
    files({"ROI_own_Vgm.csv": "names,lHip,rHip,Uncus\nP1,3.5,3.6,0.5\nP2,3.1,3.2,0.4\n"})
    with pytest.raises(ValueError, match=r"Uncus.*--columns"):
        read("*.csv")
    assert list(read("*.csv", columns=["*"]).features) == ["lHip", "rHip", "Uncus"]


@pytest.mark.parametrize("file", ["{}/stats/synthseg.vol.csv", "{}/bl/report.csv", "{}_vol.csv"])
@pytest.mark.parametrize("ids", [("subject,", "orig,"), ("", "")])
def test_a_file_of_one_scan_is_of_the_person_in_its_path(files, file, ids):
    text = "{}total intracranial,left hippocampus\n{}1500000,{}\n"
    files({file.format(f"P{k}"): text.format(*ids, 4000 + k) for k in (1, 2)})
    assert read(file.format("*")).X["left hippocampus"].tolist() == [4001, 4002]


def test_a_files_own_id_outranks_its_path(files):
    files({"P1.csv": "id,CSF\nP2,1200\n", "P2.csv": "id,CSF\nP9,1100\n"})
    assert read("*.csv").X["CSF"].to_dict() == {"P2": 1200}


@pytest.mark.parametrize(
    ("column", "region", "measure"),
    [
        ("Hippocampus left volume cm3", "left hippocampus", "volume"),
        ("FS_R_Entorhinal_Thck", "right entorhinal", "thickness"),
        ("PET_fSUVR_rsf_TOT_CTX_INFERTMP", "inferior temporal", None),
        ("Volume of grey matter in Amygdala (left) | Instance 2", "left amygdala", "volume"),
    ],
)
def test_other_tools_names(column, region, measure):
    assert (str(parse_region(column)), parse_region(column).measure) == (region, measure)


def test_volbrains_shares_and_asymmetries_are_no_regions():
    names = [f"Amygdala {end}" for end in ("left volume cm3", "left volume %", "volume asymmetry")]
    assert list(read(PEOPLE.assign(**dict.fromkeys(names, 1.5))).X) == names[:1]


def workbook(path, **sheets):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)
    return path


def test_a_sheet_per_site_or_per_side(tmp_path):
    key = pd.DataFrame({"variable": ["DX", "ID"], "meaning": ["diagnosis", "person"]})
    people = workbook(tmp_path / "p.xlsx", Leiden=PEOPLE[:1], Gent=PEOPLE[1:], key=key)
    left, right = (PEOPLE[["ID"]].assign(Amygdala=[1600 + k, 1400 + k]) for k in (1, 2))
    cohort = read(workbook(tmp_path / "x.xlsx", left=left, right=right), people)
    assert cohort.X.to_dict("list") == {"lh_Amygdala": [1601, 1401], "rh_Amygdala": [1602, 1402]}
    assert said(cohort, "not read: key")


def test_redcaps_repeating_forms(files):
    head = "record_id,redcap_repeat_instrument,redcap_repeat_instance,DX,date,dose\n"
    rows = "P1,,,CN,,\nP1,drugs,1,,2020-01-15,5\nP1,drugs,2,,2021-01-15,10\nP2,,,AD,,\n"
    files({"redcap.csv": head + rows})
    cohort = read(PEOPLE[["ID"]].assign(CSF=1000), "redcap.csv")
    assert cohort.y.to_dict() == {"P1": "CN", "P2": "AD"}
    assert cohort.ledger.empty


@pytest.mark.parametrize(
    "text",
    [
        ",Unnamed: 0,ID,lh_insula,rh_insula\n0,1,P1,2.5,2.6\n1,2,P2,2.1,2.2\n",
        '"ID" "lh_insula" "rh_insula"\n"1" "P1" 2.5 2.6\n"2" "P2" 2.1 2.2\n',
        "lh_insula\trh_insula\nP1\t2.5\t2.6\nP2\t2.1\t2.2\n",
        "lh.aparc.area,lh_insula,eTIV,rh.aparc.area,rh_insula,eTIV\n"
        "P1,2.5,1500,P1,2.6,1500\nP2,2.1,1400,P2,2.2,1400\n",
    ],
    ids=["pandas, twice", "R", "R's row names", "side by side"],
)
def test_indexes_and_pasted_tables(files, text):
    files({"x.txt": text})
    assert values("x.txt") == {"lh_insula": [2.5, 2.1], "rh_insula": [2.6, 2.2]}


def test_tables_that_were_pasted_in_different_orders_are_refused(files):
    files({"x.csv": "lh.aparc.area,lh_insula,rh.aparc.area,rh_insula\nP1,1,P2,2\nP2,3,P1,4\n"})
    with pytest.raises(ValueError, match="different people"):
        read("x.csv")


def test_an_assays_limit_is_the_value():
    people = PEOPLE.assign(ABETA=[">1700", "812.5"], TAU=["<80", "310"], CSF=1000)
    cohort = read(people, people, clinical=["ABETA", "TAU"])
    assert cohort.X.filter(like="clinical").to_numpy().tolist() == [[1700, 80], [812.5, 310]]
    assert said(cohort, "limit")


@pytest.mark.parametrize(
    ("listed", "written", "word"),
    [
        (["0040000", "0040001"], ["40001", "40000"], "zeros"),
        (["40000", "40001"], ["0040001", "0040000"], "zeros"),
        (["AD1", "AD2"], ["smwAD2", "smwAD1"], "names of scans"),
    ],
)
def test_ids_in_another_spelling_are_joined_and_it_is_said(listed, written, word):
    cohort = read(pd.DataFrame({"ID": written, "CSF": [1200, 1100]}), PEOPLE.assign(ID=listed))
    assert cohort.X["CSF"].to_dict() == {listed[0]: 1100, listed[1]: 1200}
    assert said(cohort, word)


def test_ids_that_differ_in_their_zeros_alone_are_not_guessed():
    people = pd.DataFrame({"ID": ["07", "007", "8"], "DX": "CN"})
    assert list(read(pd.DataFrame({"ID": ["7", "8"], "CSF": 1000}), people).groups) == ["8"]


def berkeley(regions, others, ill):
    """The uptake is higher in the `ill` everywhere but in the reference regions."""
    random, rids = np.random.default_rng(len(others)), np.arange(len(ill)) + 4000
    about = {"LONIUID": rids * 300, "RID": rids, "VISCODE": "v03", "VISCODE2": "bl"}
    about |= {"SCANDATE": "2012-03-20", "qc_flag": 2, "TRACER": "FBP", "CENTILOIDS": 90 * ill}
    for name in (*regions, *others):
        about[f"{name}_SUVR"] = random.normal(1.1 + 0.4 * ill * (name in regions), 0.1)
        about[f"{name}_VOLUME"] = random.integers(3000, 9000, len(ill))
    return pd.DataFrame(about)


def test_uc_berkeleys_amyloid_and_tau():
    ill = np.arange(40) % 2
    both = [f"CTX_{side}_{part}" for side in ("LH", "RH") for part in ("PRECUNEUS", "ENTORHINAL")]
    regions = {"amyloid": ["SUMMARY", *both], "tau": ["META_TEMPORAL", "LEFT_AMYGDALA", *both]}
    references = {"amyloid": ["WHOLECEREBELLUM", "COMPOSITE_REF"], "tau": ["INFERIORCEREBELLUM"]}
    visits = pd.DataFrame({"PTID": [f"002_S_{4000 + k}" for k in range(40)], "VISCODE": "bl"})
    tables = {kind: berkeley(regions[kind], references[kind], ill) for kind in regions}
    cohort = read(tables, visits.assign(DX=np.where(ill, "AD", "CN")))
    assert list(cohort.X) == [f"{kind}__{name}_SUVR" for kind in regions for name in regions[kind]]
    assert list(cohort.X["tau__LEFT_AMYGDALA_SUVR"]) == list(tables["tau"]["LEFT_AMYGDALA_SUVR"])
    model = StageTransferClassifier().fit(cohort.X, cohort.y)
    assert set(model.measures_) == {"amyloid", "tau"}


@pytest.mark.parametrize(
    ("tracer", "measure"),
    [("18FFDG", "fdg"), ("18FAV45", "amyloid"), ("11CPIB", "amyloid"), ("18FAV1451", "tau")],
)
def test_clinicas_pet_tables_name_their_tracer(files, tracer, measure):
    text = "index\tlabel_name\tmean_scalar\n0\tBackground\t0.1\n1\tPrecuneus_L\t1.{}\n"
    files({f"sub-P{k}_trc-{tracer}_space-AAL2_statistics.tsv": text.format(k) for k in (1, 2)})
    column = f"pet-volume_trc-{tracer}_atlas-AAL2_ROI-Precuneus_L_intensity"
    for features in ("*.tsv", PEOPLE.assign(**{column: [1.1, 1.2]})):
        assert read(features).X.to_dict("list") == {f"{measure}__Precuneus_L": [1.1, 1.2]}
