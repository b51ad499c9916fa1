"""A stage model at a new site: as it is, after `adapt_model`, and against a local model.

    python benchmarks/adaptation.py [--first-seed 1000] [--cohorts 50] [--splits 200]

The real part needs NIMDTL_DATA. OASIS-1's two thickness pipelines stand for two sites.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from nimdtl import StageTransferClassifier, adapt_model
from nimdtl._features import positive_score
from nimdtl.adaptation import z_scores
from nimdtl.confounds import adjusted
from nimdtl.datasets import make_cohort
from nimdtl.exceptions import ImpossibleValueWarning

CONTROLS, LABELS_PER_CLASS = 25, 15


def measures(model, X, positive):
    risk = expit(positive_score(model, X))  # Everyone is scored.
    return {
        "balanced accuracy": balanced_accuracy_score(positive, risk > 0.5),
        "AUC": roc_auc_score(positive, risk),
        "Brier": np.mean((risk - positive) ** 2),
    }


def at_a_site(model, controls, labelled, y, X, positive):
    """`labelled` has the controls and the patients, whose diagnoses are `y`."""
    with warnings.catch_warnings(action="ignore"):  # Of a failed scan that is left out.
        models = {
            "unadapted": model,
            "controls": adapt_model(model, controls),
            "controls and labels": adapt_model(model, labelled, y),
            "local only": StageTransferClassifier(model.target).fit(labelled, y),
        }
    return {name: measures(one, X, positive) for name, one in models.items()}


def simulated(seed):
    home = make_cohort(random_state=seed)
    model = StageTransferClassifier(home.target).fit(home.X, home.y)
    sizes = (CONTROLS, LABELS_PER_CLASS, LABELS_PER_CLASS, 0)
    local = make_cohort(sizes, random_state=seed + 100_000)
    test = make_cohort((0, 500, 500, 0), random_state=seed + 200_000)
    positive, rng = (test.y == "pMCI").to_numpy(), np.random.default_rng(seed)
    mean, sd = home.X[home.y == "NC"].mean(), home.X[home.y == "NC"].std()
    shift, scale = sd * rng.normal(size=sd.size), np.exp(rng.normal(0, 0.2, sd.size))
    sites = {
        "no difference": lambda X: X,
        "shifts of 1 SD": lambda X: X + shift,
        "shifts and scales": lambda X: mean + (X - mean) * scale + shift,
    }
    at_home = {"at home": measures(model, test.X, positive)}
    for name, scan in sites.items():
        X = scan(local.X)
        yield (
            name,
            at_home | at_a_site(model, X[local.y == "NC"], X, local.y, scan(test.X), positive),
        )


def read_oasis(folder):
    people = pd.read_csv(folder / "participants.csv", index_col=0)
    tables = [
        pd.read_csv(folder / f"thickness_{name}.csv", index_col=0).rename(lambda one: one[:13])
        for name in ("ants", "antsxnet")
    ]
    people = people[people.index.isin(tables[0].index)]
    return people, [table.loc[people.index].add_prefix("thickness__") for table in tables]


def real(seed, people, tables):
    """CDR 0 against CDR above 0. Each pipeline is home in every other split."""
    rng, y = np.random.default_rng(seed), np.where(people["CDR"] > 0, "AD", "NC")
    healthy, ill = (rng.permutation(np.flatnonzero(y == label)) for label in ("NC", "AD"))
    trained, controls, patients = np.r_[healthy[:45], ill[:45]], healthy[45:70], ill[45:60]
    local, test = np.r_[controls[:LABELS_PER_CLASS], patients], np.r_[healthy[70:], ill[60:]]
    home, other = tables[seed % 2], tables[1 - seed % 2]
    model = StageTransferClassifier().fit(home.iloc[trained], y[trained])
    at_home = {"at home": measures(model, home.iloc[test], y[test] == "AD")}
    for name, X in (("same pipeline", home), ("other pipeline", other)):
        rows = X.iloc[controls], X.iloc[local], y[local], X.iloc[test], y[test] == "AD"
        yield name, at_home | at_a_site(model, *rows)


def beyond_limits(seed, people, tables, volumes):
    """The share of held-out controls' z-scores beyond ±1.96."""
    rng, y = np.random.default_rng(seed), np.where(people["CDR"] > 0, "AD", "NC")
    healthy = rng.permutation(np.flatnonzero(y == "NC"))
    trained, test = np.r_[healthy[:45], np.flatnonzero(y == "AD")], healthy[70:]
    covariates, found = people[["Age", "M/F", "eTIV"]], {}
    for name, table in (("volumes", volumes), ("thickness", tables[seed % 2])):
        for how, names in (("unadjusted", []), ("adjusted", list(covariates))):
            X = table.join(covariates[names])
            model = adjusted(StageTransferClassifier(), names).fit(X.iloc[trained], y[trained])
            found[f"{name}, {how}"] = model, X
    X = tables[1 - seed % 2].join(covariates)
    found["thickness, adapted to the other pipeline"] = (
        adapt_model(model, X.iloc[healthy[45:70]]),
        X,
    )
    scores = {name: z_scores(model, X.iloc[test]) for name, (model, X) in found.items()}
    return {name: (z.abs() > 1.96).sum().sum() / z.count().sum() for name, z in scores.items()}


def report(title, runs):
    table = pd.DataFrame(
        {"run": k, "site": site, "model": name} | values
        for k, run in enumerate(runs)
        for site, models in run
        for name, values in models.items()
    ).set_index(["site", "model", "run"])
    print(f"\n{title}\n{table.groupby(['site', 'model'], sort=False).mean().round(3)}")
    for a, b in (
        ("controls", "at home"),
        ("controls and labels", "unadapted"),
        ("controls and labels", "local only"),
        ("controls and labels", "controls"),
    ):
        gain = (table.xs(a, level="model") - table.xs(b, level="model")).groupby("site")
        print(f"\n{a} minus {b}\n{gain.agg(['mean', 'sem']).round(4).to_string()}")


def main():
    # Three ANTsXNet scans have failed, with thicknesses of up to 1e16.
    warnings.simplefilter("ignore", ImpossibleValueWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cohorts", type=int, default=50)
    parser.add_argument("--splits", type=int, default=200)
    args = parser.parse_args()
    report("Simulated", map(simulated, range(args.first_seed, args.first_seed + args.cohorts)))
    if "NIMDTL_DATA" not in os.environ:
        print("\nNIMDTL_DATA is not set: no real data.")
        return
    folder = Path(os.environ["NIMDTL_DATA"]) / "oasis1"
    people, tables = read_oasis(folder)
    seeds = range(args.first_seed, args.first_seed + args.splits)
    report(f"OASIS-1, {len(people)} people", (real(seed, people, tables) for seed in seeds))
    volumes = pd.read_csv(folder / "volumes.csv", index_col=0).reindex(people.index)
    with warnings.catch_warnings(action="ignore"):
        shares = [beyond_limits(seed, people, tables, volumes) for seed in seeds[::5]]
    print(f"\nHeld-out controls' z-scores beyond ±1.96\n{pd.DataFrame(shares).mean().round(3)}")


if __name__ == "__main__":
    main()
