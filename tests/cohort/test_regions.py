import numpy as np
import pandas as pd
import pytest

from nimdtl.cohort import read_cohort
from nimdtl.datasets import make_cohort
from nimdtl.evaluation import compare
from nimdtl.workflows import fit_cohort, predict_cohort

ASEG = ["Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala", "Brain-Stem", "CSF"]
PEOPLE = pd.DataFrame({"participant_id": ["sub-1", "sub-2"], "DX": ["CN", "AD"]})


def study(names, n_rows=6):
    values = np.random.default_rng(0).normal(3, 0.2, (n_rows, len(names)))
    return pd.DataFrame(values, pd.Index([f"p{k}" for k in range(n_rows)], name="ID"), names)


def both_sides(form, names, sides="lr"):
    return [form.format(side, name) for name in names.split() for side in sides]


@pytest.mark.parametrize(
    "names",
    [
        both_sides("{}{}", "cuneus middletemporal temporalpole bankssts"),
        both_sides("{}{}", "Hip Amy Bst Cbr+Mot Pla CbeLoCbe1-5"),
        both_sides("{}{}", "hippo LatVent thal caud put pal amyg accumb", "LR"),
        [*both_sides("{}{}", "HIPPO ENT ENTM CAC MIDTEMM", "LR"), "THIRVENT", "WMHVOL"],
        both_sides("{}_{}_ROI", "V1 TE1a 9-46d PGs", "LR"),
        ASEG + both_sides("{}_{}", "V1 MST FEF PEF 55b PGs", "LR"),
        both_sides("{}{}", "V1 MST H"),
        ["f1", "f2", "f3"],
        ["Frontal_Sup_2_L", "OFCmed_R", "X3rd.Ventricle", "Area_Id1_L", "LH_Vis_1"],
        ["Area hOc1 (V1, 17, CalcS) left", "Area 44 (IFG) right", "CA1 left", "Subiculum left"],
        ["7Networks_LH_Vis_1", "7Networks_RH_Default_PFCdPFCm_2", "17Networks_LH_ContA_IPS_1"],
        ["lh_G&S_frontomargin_thickness", "rh_S_temporal_sup_thickness", "lG_Ins_lg_and_S_cent"],
        ["ST29SV", "ST24TA", "ST24TS", "ST83CV", "ST131HS"],
        ["ROI_1", "Left Region 2", *ASEG],
    ],
)
def test_no_region_is_dropped(names):
    assert list(read_cohort(features=study(names)).X) == names


OTHERS = """HVLT_R BVMT-R SIDAM_R CSF_Ab42 CSF_NfL left_study time_to_AD brain_age ST10CV NACCICV
TIV Left-Amygdala_bl RACE hip temp PC1 MTA_left PAL_R Hip_L G_factor"""


@pytest.mark.parametrize("other", OTHERS.split())
def test_nothing_else_becomes_a_feature(other):
    table = study([*ASEG, other]).assign(DX=["CN", "AD"] * 3)
    cohort = read_cohort(table, diagnosis="DX", features=table)
    assert list(cohort.X) == ASEG
    assert any(other in note for note in cohort.notes)


def test_adnimerge():
    regions = ["Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp"]
    others = ["FDG", "AV45", "M", "ICV", "ICV_bl", "Years_bl", "EcogPtMem", "DIGITSCOR"]
    table = study([*regions, *others, *(f"{name}_bl" for name in regions)])
    assert list(read_cohort(features=table).X) == regions


def test_a_tests_items_are_no_series_of_regions():
    table = study(ASEG).assign(**{f"Q{k}": [0, 1, 2] * 2 for k in range(9)})
    assert list(read_cohort(features=table).X) == ASEG


@pytest.mark.parametrize(
    "names",
    [
        [*ASEG, "age", "frontal_score"],
        ["CSF", "Tapetum", "Uncus"],
        both_sides("{}_{}", "V1 V2 MST", "L"),
        [*ASEG, "age", "Hippocampus_m24"],
        [*ASEG, "age", "acuity_L", "acuity_R"],
        ["alpha", "beta"],
        [*both_sides("{}{}", "Aa Bb Cc Dd Ee"), "bFf"],
        ["f1", "f2", "f3", "f4", "PC1", "PC2", "PC3"],
    ],
)
def test_columns_in_doubt_are_asked_about(names):
    with pytest.raises(ValueError, match=rf"{names[-1]}.*--columns"):
        read_cohort(features=study(names))
    assert list(read_cohort(features=study(names), columns=names).X) == names


def test_a_proxy_of_the_diagnosis_is_questioned():
    cohort = make_cohort(20, n_regions=8, scenario="noise")
    stage = cohort.y.map({"NC": 0, "sMCI": 1, "pMCI": 2, "AD": 3})
    X = cohort.X.assign(zeta=stage + np.random.default_rng(0).random(80))
    given = {"participants": cohort.participants, "diagnosis": "diagnosis"}
    with pytest.raises(ValueError, match=r"zeta.*--columns"):
        read_cohort(**given, features=X, columns=["*"])
    with pytest.raises(ValueError, match=r"away.*Pons"):
        read_cohort(**given, features=cohort.X.assign(Pons=stage + 0.5))
    assert "zeta" in read_cohort(**given, features=X, columns=["*", "zeta"]).X
    options = {"target": ("sMCI", "pMCI"), "cv": 2, "n_repeats": 1}
    with pytest.raises(ValueError, match=r"zeta.*`clinical`"):
        compare(["target-only"], X, cohort.y, **options)
    compare(["target-only"], X, cohort.y, clinical=["zeta"], **options)


@pytest.mark.parametrize("names", [ASEG, ["f1", "f2", "f3", "f4", "f5"]])
def test_an_easy_cohort_is_not_questioned(names):
    table = study(names, 60).assign(DX=["CN", "AD"] * 30)
    table.loc[table["DX"] == "AD", names[:3]] -= 1.5
    assert list(read_cohort(table, diagnosis="DX", features=table).X) == names


@pytest.mark.parametrize("thalamus", [None, "Left-Thalamus", "Left-Thalamus-Proper"])
def test_freesurfer_versions_are_one_table(files, thalamus):
    files(
        {
            "fs6.csv": "Measure:volume,CSF,Left-Thalamus-Proper,MaskVol\nsub-1,1,7,9\n",
            "fs7.csv": "Measure:volume,CSF,Left-Thalamus\nsub-2,2,6\n",
            "pasted.txt": "ID,CSF,Left-Thalamus-Proper,Left-Thalamus\nsub-1,1,7,\nsub-2,2,,6\n",
        }
    )
    for tables in ("*.csv", "pasted.txt"):
        columns = thalamus and ["CSF", thalamus]
        cohort = read_cohort(PEOPLE, features=tables, columns=columns, complete=True)
        assert cohort.features.to_dict("list") == {
            "CSF": [1, 2],
            thalamus or "Left-Thalamus": [7, 6],
        }


def test_one_version_keeps_its_names_unless_a_model_has_others():
    old, new = "lh_G_and_S_subcentral_thickness", "lh_G&S_subcentral_thickness"
    assert list(read_cohort(features=study([old])).X) == [old]
    assert list(read_cohort(features=study([new]), columns=[old]).X) == [old]


def test_clinicas_parcellations(files):
    name = "sub-{}_ses-M000_parcellation-desikan_{}.tsv"
    text = "label_name\tlabel_value\ncuneus\t{}\ninsula\t{}\ncuneus\t{}\ninsula\t{}\neTIV\t1500\n"
    for person in (1, 2):
        files({name.format(person, "thickness"): text.format(person, 2, 3, 4)})
        files({name.format(person, "volume"): text.format(5, 6, 7 + person, 8)})
    X = read_cohort(PEOPLE, features="*.tsv").X
    assert X.shape == (2, 8)
    assert X["lh_cuneus_thickness"].tolist() == [1, 2]
    assert X["rh_cuneus_volume"].tolist() == [8, 9]
    files({name.format(1, "volume"): text.format(5, 6, 7, 8).replace("insula\t8\n", "")})
    with pytest.raises(ValueError, match="hemisphere"):
        read_cohort(PEOPLE, features="*.tsv")


@pytest.mark.parametrize(
    ("start", "endings"),
    [
        ("ROI_atlas", ("Vgm", "Vwm")),
        ("study_atlas", ("Vgm", "Vwm")),
        ("ROI_aparc_DK40", ("thickness", "depth")),
        ("study_catROIs_aparc_DK40", ("sqrtsulc", "fractaldimension")),
    ],
)
def test_cat12s_measures_together(files, start, endings):
    text = "names,lHip,Right Amygdala\nsub-1_T1w,{},1\nsub-2_T1w,{},2\n"
    files({f"{start}_{one}.csv": text.format(k, k + 2) for k, one in enumerate(endings, 3)})
    X = read_cohort(PEOPLE, features=f"{start}_*.csv").features
    assert X.shape == (2, 4)
    assert X[[f"lHip_{one}" for one in endings]].to_numpy().tolist() == [[3, 4], [5, 6]]


def test_freesurfers_folders(files):
    aseg = (
        "# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Volume, 1500000.5, mm^3\n"
        "# ColHeaders Index SegId NVoxels Volume_mm3 StructName\n1 17 9 {} Left-Hippocampus\n"
    )
    files({f"fs/sub-{k}/stats/aseg.stats": aseg.format(4000 + k) for k in (1, 2)})
    cohort = read_cohort(PEOPLE, features="fs", confounds=["eTIV"])
    assert cohort.table.to_dict("list") == {
        "Left-Hippocampus": [4001, 4002],
        "eTIV": [1500000.5] * 2,
    }
    files({"fs/sub-2/stats/aseg.stats": aseg.format(1)[:-18]})
    with pytest.raises(ValueError, match=r"aseg\.stats is cut short"):
        read_cohort(PEOPLE, features="fs")


@pytest.mark.parametrize("pattern", ["", "*/stats/*.stats"])
def test_real_stats(real_data, pattern):
    folder = real_data / "freesurfer_stats"
    X = read_cohort(features=folder / pattern).X
    assert list(X.index) == ["sub-0001"]
    lines = (folder / "sub-0001/stats/rh.aparc.stats").read_text().splitlines()
    row = next(line.split() for line in lines if line.startswith("entorhinal"))
    assert X["rh_entorhinal_thickness" + ("_aparc" if pattern else "")].item() == float(row[4])
    assert X["TotalGrayVol"].item() == 710825.25066


def test_a_model_of_freesurfer_6_reads_freesurfer_7(tmp_path):
    old = study([*ASEG, "Left-Thalamus-Proper"], 60).assign(DX=["CN", "AD"] * 30)
    new = old.rename(columns={"Left-Thalamus-Proper": "Left-Thalamus"})
    cohort = read_cohort(old, diagnosis="DX", features=old)
    fit_cohort(cohort, tmp_path / "model", target=("CN", "AD"), model="target-only")
    before, after = (predict_cohort(tmp_path / "model", features=t)[0] for t in (old, new))
    pd.testing.assert_frame_equal(before, after)


def test_clinicas_table_after_a_spreadsheet(files):
    text = "Label Name\tLabel Value\n\tmm\ncuneus\t2.5\ncuneus\t2.75\n"
    files({"sub-1_ses-M000_parcellation-desikan_thickness.TSV": text})
    X = read_cohort(PEOPLE, features="*.TSV").X
    assert X.iloc[0].to_dict() == {"lh_cuneus_thickness": 2.5, "rh_cuneus_thickness": 2.75}


def test_a_stats_file_that_ends_after_a_whole_row_is_refused(files):
    text = "# NRows {}\n# ColHeaders StructName Volume_mm3\nLeft-Hippocampus 4000.5\n"
    files({"1/stats/ASEG.STATS": text.format(1), "2/stats/aseg.stats": text.format(2)})
    assert read_cohort(features="1/stats/*").X.to_numpy().tolist() == [[4000.5]]
    with pytest.raises(ValueError, match=r"aseg\.stats is cut short"):
        read_cohort(features="2")
