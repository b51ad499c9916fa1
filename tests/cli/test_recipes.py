"""The commands of docs/recipes.md, on made-up files in each tool's layout."""

import re
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nimdtl.cli import main
from nimdtl.datasets import make_cohort, write_scans
from nimdtl.preprocessing import _derivatives, _run
from nimdtl.preprocessing._task import RESULTS, Outcome

RECIPES = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
QUICK = {
    "label": [],
    "preprocess": ["--n-jobs", "1"],
    "evaluate": ["--models", "stage", "--cv", "2", "--n-jobs", "1"],
}
SPACE = "space-MNI152NLin2009cSym"
CORTEX = ("entorhinal", "fusiform", "precuneus", "insula")
PER_STAGE = 8

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    cohort = make_cohort(PER_STAGE, modalities=("gm", "fdg"))
    table = write_scans(cohort, tmp_path_factory.mktemp("maps"), voxel_size=5)
    return table.rename(columns={"diagnosis": "DX"}).rename_axis("participant_id")


@pytest.fixture
def people(simulated, tmp_path, monkeypatch):
    """Everyone's diagnosis, covariates and simulated maps, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return simulated


@pytest.fixture
def preprocessing(monkeypatch):
    """Replaces the image processing: each "raw scan" holds the path of its finished map."""

    def copy_maps(session, atlas, options, scratch):
        for raw, folder, ending in (
            (session.t1, "anat", "label-GM_mod"),
            (session.pets[0], "pet", "desc-preproc_pet"),
        ):
            name = scratch / RESULTS / folder / f"{session.name}_{SPACE}_{ending}.nii.gz"
            shutil.copy(raw.read_text(), new(name))
        icv = 1400.0 + sum(session.name.encode()) % 97
        return Outcome("ok", scores={"icv": icv, "template_r": 0.8})

    monkeypatch.setattr(_run, "find_spec", lambda name: True)
    monkeypatch.setattr(_derivatives, "version", lambda name: "1")
    monkeypatch.setattr(_run, "run_isolated", copy_maps)


def new(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def measures(people, means):
    """Made-up regions, which vary by a tenth around these means."""
    noise = np.random.default_rng(0).normal(1, 0.1, (len(people), len(means)))
    return pd.DataFrame(noise * list(means.values()), people.index, list(means)).round(3)


def follow(recipe, people):
    """Run a recipe, check who was tested, and return the features of each evaluation."""
    section = RECIPES.split(f"\n## {recipe}\n")[1].split("\n## ")[0].replace("\\\n", "")
    expected = people["DX"][people["DX"].isin(["sMCI", "pMCI"])]
    features = []
    for line in re.findall(r"^nimdtl ([a-z]+ .*--out .*)", section, re.M):
        words = shlex.split(line)
        assert main([*words, *QUICK[words[0]]]) == 0
        if words[0] == "evaluate":
            out = Path(words[words.index("--out") + 1])
            tested = pd.read_csv(out / "predictions.tsv", sep="\t").query("model == 'stage'")
            assert len(tested) == len(expected)
            assert dict(zip(tested["participant_id"], tested["diagnosis"], strict=True)) == dict(
                expected
            )
            features.append(set(pd.read_csv(out / "regions.tsv", sep="\t")["region"]))
    return features


@pytest.mark.usefixtures("preprocessing")
def test_adni(people):
    people = people.set_axis([f"002_S_{1000 + k}" for k in range(len(people))])
    volumes = {"Hippocampus": 7000, "Entorhinal": 3500, "Fusiform": 17000, "MidTemp": 19000}
    volumes |= {"Ventricles": 40000, "WholeBrain": 1000000}
    table = measures(people, volumes | {"MMSE": 22}).round()
    table = table.assign(AGE=people["age"], PTGENDER=people["sex"], ICV=1000 * people["icv"])
    first = people["DX"].replace({"NC": "CN", "sMCI": "MCI", "pMCI": "MCI", "AD": "Dementia"})
    last = first.mask(people["DX"] == "pMCI", "Dementia")
    visits = [
        table.assign(VISCODE="bl", EXAMDATE="2012-01-20", DX=first),
        table.assign(VISCODE="m36", EXAMDATE="2015-01-22", DX=last),
    ]
    pd.concat(visits).to_csv("ADNIMERGE.csv", index_label="PTID")

    def download(folder, kind, series, person, day, image, source):
        name = f"ADNI_{person}_{kind}_{series}_Br_20160101120000000_S1_I{image}.nii"
        path = f"{folder}/ADNI/{person}/{series}/{day}_10_24_06.0/I{image}/{name}"
        new(path).write_text(str(source))

    for k, (person, row) in enumerate(people.iterrows()):
        download("mri", "MR", "MPRAGE", person, "2012-01-31", 100 + k, row["gm"])
        download("pet", "PT", "Coreg,_Avg", person, "2012-02-07", 200 + k, row["fdg"])
    converter = people.query("DX == 'pMCI'").iloc[0]
    download("mri", "MR", "MPRAGE", converter.name, "2015-01-25", 300, converter["gm"])
    download("pet", "PT", "Coreg,_Avg", converter.name, "2015-01-26", 301, converter["fdg"])

    from_table, from_images = follow("ADNI", people)
    assert from_table == set(volumes)
    assert from_images > {"gm__Left Hippocampus", "fdg__Left Hippocampus"}
    ledger = pd.read_csv("results-images/ledger.tsv", sep="\t")
    assert list(ledger["participant_id"]) == [converter.name] * 2


def test_freesurfer(people):
    people[["DX", "age", "sex"]].to_csv("participants.tsv", sep="\t")
    aseg = {"Left-Hippocampus": 4000, "Right-Hippocampus": 4100, "Left-Putamen": 5000}
    thickness = {f"{side}_{name}_thickness": 2.5 for side in ("lh", "rh") for name in CORTEX}
    table, etiv = measures(people, aseg | thickness), 1000 * people["icv"]
    for person, row in table.iterrows():
        head = f"# Measure EstimatedTotalIntraCranialVol, eTIV, Volume, {etiv[person]}, mm^3\n"
        new(f"subjects/{person}/stats/aseg.stats").write_text(
            f"{head}# ColHeaders Index SegId NVoxels Volume_mm3 StructName\n"
            + "".join(f"{k} {k} 9 {row[name]} {name}\n" for k, name in enumerate(aseg, 1))
        )
        for side in ("lh", "rh"):
            values = {name: row[f"{side}_{name}_thickness"] for name in CORTEX}
            new(f"subjects/{person}/stats/{side}.aparc.stats").write_text(
                f"{head}# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg\n"
                + "".join(f"{n} 9 {900 / v:.0f} {800 * v:.0f} {v}\n" for n, v in values.items())
            )
    table[list(aseg)].assign(EstimatedTotalIntraCranialVol=etiv).to_csv(
        "aseg.tsv", sep="\t", index_label="Measure:volume"
    )
    for side in ("lh", "rh"):
        table.filter(like=f"{side}_").assign(eTIV=etiv).to_csv(
            f"{side}.thickness.tsv", sep="\t", index_label=f"{side}.aparc.thickness"
        )

    from_folder, from_tables = follow("FreeSurfer", people)
    assert from_folder > {*aseg, *thickness, "lh_insula_area", "rh_insula_volume"}
    assert from_tables == {"Left-Hippocampus", "Right-Hippocampus", *thickness}


def test_cat12(people):
    people[["DX", "age", "sex"]].assign(TIV=people["icv"]).to_csv("participants.tsv", sep="\t")
    for person, path in people["gm"].items():
        nib.save(nib.load(path), new(f"cat12/mri/mwp1{person}_T1w.nii"))
        Path(f"cat12/mri/p0{person}_T1w.nii").touch()
    regions = {"lHip": 3, "rHip": 3, "lAmy": 1, "rAmy": 1}
    table = measures(people, regions).rename(index="{}_T1w".format)
    table.to_csv("ROI_neuromorphometrics_Vgm.csv", index_label="names")

    from_maps, from_table = follow("CAT12", people)
    assert len(from_maps) == 102
    assert from_table == set(regions)


@pytest.mark.usefixtures("preprocessing")
def test_raw_scans(people):
    people[["DX", "age", "sex"]].to_csv(new("bids/participants.tsv"), sep="\t")
    for person, row in people.iterrows():
        new(f"bids/{person}/anat/{person}_T1w.nii.gz").write_text(str(row["gm"]))
        new(f"bids/{person}/pet/{person}_trc-18FFDG_pet.nii.gz").write_text(str(row["fdg"]))

    (features,) = follow("Raw scans", people)
    assert features > {"gm__Left Hippocampus", "fdg__Left Hippocampus"}
