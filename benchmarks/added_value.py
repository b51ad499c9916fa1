"""How often the report says that imaging adds, and whether risks of converting allow for age.

Shuffled: OASIS-1's real MMSE, age, sex and head size, beside other people's volumes (CDR 0 against
0.5). The other cohorts are simulated. The p-value does not depend on the folds, so two are enough.

    NIMDTL_DATA=... python benchmarks/added_value.py [--runs 500] [--first-seed 1000]
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from nimdtl import compare
from nimdtl.cohort import read_cohort
from nimdtl.report import findings
from nimdtl.workflows import fit_cohort

N_REGIONS = 100


def shuffled(seed):
    folder = Path(os.environ["NIMDTL_DATA"]) / "oasis1"
    people = pd.read_csv(folder / "participants.csv", index_col=0).query("CDR < 1")
    volumes = pd.read_csv(folder / "volumes.csv", index_col=0).loc[people.index]
    X = volumes.sample(frac=1, random_state=seed).set_axis(people.index)
    X = X.join(people[["MMSE", "Age", "M/F", "eTIV"]])
    return X, people["CDR"] > 0, {"clinical": ["MMSE"], "confounds": ["Age", "M/F", "eTIV"]}


def planted(seed):
    """400 people. Ten of 100 correlated regions raise the best AUC from 0.75 to 0.85."""
    random, y = np.random.default_rng(seed), np.arange(400) % 2
    alone, both = np.sqrt(2) * ndtri([0.75, 0.85])
    covariance = 0.7 * np.eye(N_REGIONS) + 0.3
    gap = 1.0 * (np.arange(N_REGIONS) < 10)
    gap *= np.sqrt((both**2 - alone**2) / (gap @ np.linalg.solve(covariance, gap)))
    noise = random.multivariate_normal(np.zeros(N_REGIONS), covariance, len(y), method="cholesky")
    X = pd.DataFrame(noise - np.outer(y, gap)).add_prefix("region ")
    return X.assign(score=random.normal(size=len(y)) - alone * y), y, {"clinical": ["score"]}


def _ageing(random, n_people, disease=0):
    """Volumes that shrink with age, and the first four also with `disease`."""
    age = random.uniform(65, 90, n_people)
    names = ["Hippocampus", "Amygdala", "Thalamus", "Putamen"]
    names = [f"{side}-{name}" for name in names for side in ("Left", "Right")]
    X = pd.DataFrame(
        random.normal(3500, 150, (n_people, 8)) - 25 * (age - 77)[:, None], None, names
    )
    X[names[:4]] = X[names[:4]].sub(250 * disease, axis=0)
    return X.assign(age=age).rename(index="p{:04}".format).rename_axis("participant_id")


def confounded(seed):
    """200 people. The regions and the outcome both follow age, and nothing else."""
    random = np.random.default_rng(seed)
    X = _ageing(random, 200)
    return X, random.random(len(X)) < expit(0.15 * (X["age"] - 77)), {"confounds": ["age"]}


def confounded_times(seed):
    """The same, for the time to conversion."""
    random = np.random.default_rng(seed)
    X = _ageing(random, 200)
    time = random.exponential(80, len(X)) * np.exp(-0.1 * (X["age"] - 77))
    outcome = {
        "at_risk": "MCI",
        "time": np.minimum(time, 60).rename("months"),
        "event": time.to_numpy() < 60,
    }
    return X, ["MCI"] * len(X), {"confounds": ["age"], **outcome}


def is_said_to_add(draw, seed):
    X, y, roles = draw(seed)
    result = compare("stage", X, y, cv=2, random_state=seed, **roles)
    return any(one.headline.startswith("Imaging adds") for one in findings(result))


def risk_by_age(seed):
    """For each third of age in 3,000 new people: the mean risk by month 36, and the true one."""
    random = np.random.default_rng(seed)
    disease = random.normal(size=3800)
    table = _ageing(random, len(disease), disease)
    rate = np.exp(0.7 * disease + 0.1 * (table["age"] - 77)) / 120
    time = random.exponential(1 / rate)
    known = table.assign(DX="MCI", months=np.minimum(time, 60), event=1 * (time < 60))[:800]
    timed = {"diagnosis": "DX", "at_risk": "MCI", "time": "months", "event": "event"}
    model, _ = fit_cohort(read_cohort(known, features=known, confounds=["age"], **timed))
    new = table[800:]
    risks = {"model": model.predict_risk(new, 36), "true": 1 - np.exp(-36 * rate[800:])}
    return pd.DataFrame(risks).groupby(pd.qcut(new["age"], 3, labels=False)).mean().to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    risks = np.array([risk_by_age(seed) for seed in seeds[:20]])
    print(f"Risk by third of age, and the truth:\n{risks.mean(axis=0).round(3)}")
    print(f"Largest error in a study: {np.abs(np.diff(risks)).max(axis=1).ravel().round(3)}\n")
    print("| Cohorts | Said to add |\n|---|--:|")
    for draw in (planted, shuffled, confounded, confounded_times):
        share = np.mean([is_said_to_add(draw, seed) for seed in seeds])
        print(f"| {draw.__name__} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
