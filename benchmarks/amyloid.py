"""Amyloid PET: the masker against the standard Centiloid regions, and the worth of the signature.

Real: averages of amyloid-negative and -positive scans of three tracers (Iaccarino et al. 2022), and
the Centiloid project's cortex and whole cerebellum (Klunk et al. 2015). They need NIMDTL_DATA.
Simulated: `make_cohort`'s grey matter and amyloid, with 12 labelled people and no other stages.

    NIMDTL_DATA=... python benchmarks/amyloid.py [--runs 100] [--first-seed 1000]
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from nilearn.image import get_data, load_img, resample_to_img
from sklearn.metrics import roc_auc_score

from nimdtl import AmyloidMasker, StageTransferClassifier
from nimdtl._features import measure_named, structure_of
from nimdtl.baselines import make_model
from nimdtl.datasets import make_cohort

TARGET = ("sMCI", "pMCI")


def standard_suvr(path, folder):
    """The Centiloid cortex over the whole cerebellum, without any of nimdtl's code."""
    masks = [load_img(folder / f"voi_{name}_2mm.nii.gz") for name in ("ctx", "WhlCbl")]
    uptake = get_data(resample_to_img(path, masks[0], interpolation="linear"))
    cortex, cerebellum = (uptake[get_data(mask) > 0].mean() for mask in masks)
    return cortex / cerebellum


def averages(folder):
    """Each average's SUVR by both methods, and its risk by the signature."""
    paths = {path.name.split(".")[0][9:]: path for path in sorted(folder.glob("Template_*"))}
    masker = AmyloidMasker(all_regions=False).fit().set_output(transform="pandas")
    # One at a time, because a masker refuses a mixture of tracers.
    regions = pd.concat(masker.transform([path]) for path in paths.values()).set_axis(list(paths))
    cortex = [name for name in regions if structure_of(name) in measure_named("amyloid").higher]
    table = pd.DataFrame({"standard": {k: standard_suvr(p, folder) for k, p in paths.items()}})
    table["nimdtl"] = regions[cortex].mean(axis=1)
    table["difference, %"] = 100 * (table["nimdtl"] / table["standard"] - 1)

    # Its weights are published ones. Fitting only scales the score, on simulated people.
    simulated = make_cohort((0, 30, 30, 0), modalities="amyloid")
    regions = regions.add_prefix("amyloid__")
    signature = make_model("signature", target=TARGET)
    signature.fit(simulated.X[regions.columns], simulated.y)
    return table.assign(risk=signature.predict_risk(regions))


def few_labels(seeds):
    """For each seed, the AUC on 1,000 new people after fitting on 6 sMCI and 6 pMCI."""
    both = ("gm", "amyloid")

    def auc(seed, columns, signature="auto"):
        train = make_cohort((0, 6, 6, 0), modalities=both, random_state=seed)
        test = make_cohort((0, 500, 500, 0), modalities=both, random_state=seed + 100_000)
        model = StageTransferClassifier(target=TARGET, signature=signature)
        model.fit(train.X.filter(regex=columns), train.y)
        return roc_auc_score(test.y == "pMCI", model.predict_risk(test.X.filter(regex=columns)))

    return pd.DataFrame(
        {
            "MRI and amyloid": auc(seed, "gm|amyloid"),
            "MRI alone": auc(seed, "^gm"),
            "both, signature=None": auc(seed, "gm|amyloid", None),
        }
        for seed in seeds
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    if folder := os.environ.get("NIMDTL_DATA"):
        print(averages(Path(folder) / "amyloid").round(2), end="\n\n")
    aucs = few_labels(range(args.first_seed, args.first_seed + args.runs))
    gains = aucs.rsub(aucs["MRI and amyloid"], axis=0)
    summary = {"AUC": aucs.mean(), "gain": gains.mean(), "its SE": gains.sem()}
    print(pd.DataFrame(summary | {"share of wins": np.mean(gains > 0, axis=0)}).round(3))


if __name__ == "__main__":
    main()
