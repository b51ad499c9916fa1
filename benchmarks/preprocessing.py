"""Preprocessing against manual labels and simulations, on the real scans in NIMDTL_DATA.

Needs the extra ``preprocess``, and a quarter of an hour of CPU. It uses no head that the network
was trained on.
"""

import argparse
import os
import resource
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from deformations import posed, rescaling
from scipy import ndimage

from nimdtl.atlases import load_atlas
from nimdtl.maskers import FDGMasker, GMMasker
from nimdtl.preprocessing import preprocess
from nimdtl.preprocessing._raster import Raster, move

DATA = Path(os.environ["NIMDTL_DATA"])
SEED = 1000
ATLAS = load_atlas("cerebra")
ID_OF = dict(zip(ATLAS.names, ATLAS.ids, strict=True))
NOT_GREY = ("Ventricle", "White", "Brainstem", "Chiasm", "Diencephalon")
GREY_REGIONS = [name for name in ATLAS.names if not any(word in name for word in NOT_GREY)]
# The manual labels' codes, left and right.
TRACED = {
    "Hippocampus": (48, 47),
    "Amygdala": (32, 31),
    "Caudate": (37, 36),
    "Thalamus": (60, 59),
    "Putamen": (58, 57),
    "Lateral Ventricle": (52, 51),
}
TRACED_WHITE = (44, 45)
TEMPORAL_HORNS = (50, 49)
# Ten people, with all four who are over 30.
SHRUNK = ("1000", "1001", "1002", "1003", "1018", "1036", "1107", "1113", "1119", "1125")
RESCANS = (("sub-1003", "sub-1023"), ("sub-1018", "sub-1038"), ("sub-1019", "sub-1039"))


def read(path: Path) -> Raster:
    image = nib.load(path)
    return Raster(image.get_fdata(dtype=np.float32), image.affine)


def output(out: Path, person: str, ending: str) -> Path:
    return next(out.glob(f"{person}/*/*{ending}.nii.gz"))


def region_volumes(out: Path, person: str, tissue: str = "GM") -> pd.Series:
    masker = GMMasker().set_output(transform="pandas")
    return masker.fit_transform([output(out, person, f"label-{tissue}_mod")]).iloc[0]


def both_sides(out: Path, person: str) -> pd.Series:
    """The volume of each traced structure. The ventricles' is that of the CSF map."""
    grey, fluid = (region_volumes(out, person, tissue) for tissue in ("GM", "CSF"))
    volumes = grey.mask(grey.index.str.contains("Ventricle"), fluid)
    return pd.Series({name: volumes[f"Left {name}"] + volumes[f"Right {name}"] for name in TRACED})


def run(scans: dict[str, Path], out: Path, seed: int = SEED) -> pd.DataFrame:
    """Preprocess some scans, and print what each took."""
    start = sum(os.times()[:4])
    listed = pd.DataFrame({"participant_id": list(scans), "t1": scans.values()})
    table = preprocess(listed, out=out, random_state=seed).set_index("participant_id")
    seconds = (sum(os.times()[:4]) - start) / len(scans)
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"\n{out.name}: {seconds:.1f} s of CPU a scan, in at most {gigabytes:.2f} GB")
    return table


def against_manual_labels(out: Path) -> pd.DataFrame:
    scans = {f"sub-{p.name[:4]}": p for p in sorted(DATA.glob("manual_labels/*_SS.nii.gz"))}
    run(scans, out)
    traced, found, dice = {}, {}, {}
    for person, path in scans.items():
        labels = read(path.with_name(path.name.replace("SS", "glm")))
        ours, volumes = read(output(out, person, "dseg")).data, both_sides(out, person)
        for name, codes in TRACED.items():
            a = np.isin(labels.data, codes)
            b = np.isin(ours, [ID_OF[f"Left {name}"], ID_OF[f"Right {name}"]])
            found[name, person] = volumes[name]
            traced[name, person] = labels.with_data(a).total_ml()
            dice[name, person] = 2 * (a & b).sum() / (a.sum() + b.sum())
    rows = {}
    for name in TRACED:
        manual, own = pd.Series(traced)[name], pd.Series(found)[name]
        rows[name] = {
            "r": own.corr(manual),
            "Slope": np.polyfit(np.log(manual), np.log(own), 1)[0],
            "Ratio": np.exp(np.log(own / manual).mean()),
            "Dice": pd.Series(dice)[name].mean(),
            "Rescans, %": 100 * max(abs(own[a] / own[b] - 1) for a, b in RESCANS),
            "Manual rescans, %": 100 * max(abs(manual[a] / manual[b] - 1) for a, b in RESCANS),
        }
    return pd.DataFrame(rows).T


def check_clinical_heads(out: Path, seed: int) -> pd.DataFrame:
    paths = sorted(DATA.glob("clinical_t1/*_T1w.nii.gz"))
    table = run({f"sub-{path.name[4:6]}v{path.name[11]}": path for path in paths}, out, seed)
    passed = table.index[table["status"] == "ok"]
    table["Hippocampi, mL"] = pd.Series({p: both_sides(out, p)["Hippocampus"] for p in passed})
    return table[["status", "icv", "affine_r", "template_r", "Hippocampi, mL"]]


def simulate_pet(out: Path, person: str, path: Path) -> pd.Series:
    """Write four noisy, moving frames, and return the SUVRs of the blurred truth."""
    rng = np.random.default_rng(SEED)
    grey, white, labels = (
        read(output(out, person, ending)) for ending in ("GM_probseg", "WM_probseg", "dseg")
    )
    factors = np.append(1, rng.uniform(0.7, 1.3, len(ATLAS.ids)))
    truth = grey.with_data(4 * grey.data * factors[labels.data.astype(int)] + white.data).smoothed(
        6
    )
    grid = truth.resampled(2.5)
    frames = [posed(truth, [9 + k, -4, 3], [8, -6, 5 + k], grid).data for k in range(4)]
    counts = rng.poisson(10 * np.stack(frames, axis=-1) + 0.5).astype(np.int16)
    nib.Nifti1Image(counts, grid.affine).to_filename(path)
    ids = [ID_OF[name] for name in GREY_REGIONS]
    means = pd.Series(ndimage.mean(truth.data, labels.data, ids), GREY_REGIONS)
    return means / means.filter(like="Cerebellum Gray").mean()


def check_pose_and_pet(out: Path, scratch: Path, person: str, scan: Raster) -> dict[str, str]:
    turned = posed(scan, [10, 5, 10], [8, -6, 5], scan, order=3)
    name = f"{person}turned"
    t1, pet = (scratch / f"{name}_{suffix}.nii" for suffix in ("T1w", "pet"))
    turned.image().to_filename(t1)
    truth = simulate_pet(out, person, pet)
    preprocess(t1, pet, out=out, random_state=SEED)
    change = (region_volumes(out, name) / region_volumes(out, person) - 1).abs()
    masker = FDGMasker().set_output(transform="pandas")
    found = masker.fit_transform([output(out, name, "pet")]).iloc[0][GREY_REGIONS]
    return {
        "Turned by 15° and shifted: region volumes change by, median": f"{change.median():.1%}",
        "The same, at most, in grey-matter regions": f"{change[GREY_REGIONS].max():.1%}",
        f"Simulated PET: r in {len(truth)} grey-matter regions": f"{found.corr(truth):.3f}",
        "Simulated PET: error of SUVR, median": f"{(found / truth - 1).abs().median():.1%}",
    }


def deformed_volumes(
    out: Path, path: Path, scan: Raster, labels: np.ndarray, sources: np.ndarray
) -> pd.DataFrame:
    """The true and the measured volumes, in a scan whose voxels come from `sources`."""

    def moved(mask: np.ndarray) -> np.ndarray:
        return scan.with_data(mask).at(sources)

    values = ndimage.map_coordinates(scan.data, move(np.linalg.inv(scan.affine), sources))
    # A narrow ventricle looks grey, and would stay so if it were only stretched.
    ventricles = np.isin(labels, TRACED["Lateral Ventricle"] + TEMPORAL_HORNS)
    fluid = scan.with_data(moved(ventricles) > 0.5).smoothed(1.4).data
    values += fluid * (np.median(scan.data[ndimage.binary_erosion(ventricles)]) - values)
    scan.with_data(np.maximum(values, 0) * (moved(scan.data > 0) > 0.5)).image().to_filename(path)
    preprocess(path, out=out, random_state=SEED)
    person = path.name.partition("_")[0]
    true = {
        name: scan.with_data(moved(np.isin(labels, codes))).total_ml()
        for name, codes in TRACED.items()
    }
    return pd.DataFrame({"true": pd.Series(true), "found": both_sides(out, person)})


def check_shrinking(out: Path, scratch: Path, person: str) -> dict[str, float]:
    """Shrink the medial temporal lobes and swell the ventricles; or turn a part to fluid."""
    scan, labels = (
        read(DATA / "manual_labels" / f"{person}_{end}.nii.gz") for end in ("SS", "glm")
    )
    scan = scan.around(scan.points_in(ndimage.binary_dilation(scan.data > 0, iterations=6)))
    labels = labels.nearest(scan.points())
    lobes = TRACED["Hippocampus"] + TRACED["Amygdala"]
    factors = {lobes: 0.65, TEMPORAL_HORNS: 5, TRACED["Lateral Ventricle"]: 3}
    hippocampi = np.isin(labels, TRACED["Hippocampus"])
    above = scan.with_data(hippocampi).at(scan.points() + np.reshape([0, 0, 1.5], (3, 1, 1, 1)))
    # Filling the ventricles with CSF darkens their walls, so the baseline is filled too.
    simulations = {
        "still": (labels, scan.points()),
        "shrunk": (labels, rescaling(scan, labels, factors, TRACED_WHITE)),
        "eroded": (np.where(hippocampi & (above < 0.75), TEMPORAL_HORNS[0], labels), scan.points()),
    }
    before, shrunk, eroded = (
        deformed_volumes(out, scratch / f"sub-{person}{name}_T1w.nii", scan, *simulation)
        for name, simulation in simulations.items()
    )
    change = (100 * (shrunk / before - 1)).stack()
    row = {f"{structure}, {kind}, %": value for (structure, kind), value in change.items()}
    lost = 100 * (eroded / before - 1).loc["Hippocampus"]
    row |= {f"Eroded hippocampus, {kind}, %": value for kind, value in lost.items()}
    return row | {"Lateral ventricles, mL": shrunk.loc["Lateral Ventricle", "true"]}


def check_stripping(out: Path, scratch: Path, person: str, scan: Raster) -> dict[str, str]:
    name, brain = f"{person}stripped", read(output(out, person, "mask")).data
    scan.with_data(scan.data * brain).image().to_filename(scratch / f"{name}_T1w.nii")
    preprocess(scratch / f"{name}_T1w.nii", out=out, random_state=SEED)
    change = (region_volumes(out, name) / region_volumes(out, person) - 1).abs()[GREY_REGIONS]
    return {
        "Stripped: volumes change by, median": f"{change.median():.1%}",
        "Stripped: at most": f"{change.max():.1%}",
    }


def show(table: pd.DataFrame) -> None:
    cells = table.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.4g}")
    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1), *cells.itertuples()]
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


def main(scratch: Path) -> None:
    traced, out = scratch / "manual", scratch / "ixi"
    show(against_manual_labels(traced))
    for seed in range(SEED, SEED + 3):
        show(check_clinical_heads(scratch / f"clinical{seed}", seed))
    heads = {f"sub-{path.name[:6]}": path for path in sorted(DATA.glob("ixi_t1/*.nii.gz"))}
    run(heads, out)
    for check in (check_pose_and_pet, check_stripping):
        show(pd.DataFrame({one: check(out, scratch, one, read(heads[one])) for one in heads}))
    # Last, since a child process's peak memory starts from that of this one.
    show(pd.DataFrame({person: check_shrinking(traced, scratch, person) for person in SHRUNK}).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the outputs")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().keep or Path(name))
