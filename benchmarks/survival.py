"""Time to conversion in simulation: accuracy, intervals and speed. See docs/validation.md.

python benchmarks/survival.py accuracy | intervals | speed [--first-seed N] [--seeds N]

`speed` needs scikit-survival, and first checks that it gives the same fit and measures.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import print_header, print_row, seconds

from nimdtl import StageTransferClassifier, StageTransferSurvival, compare
from nimdtl.baselines import SignatureSurvival, TargetOnlySurvival
from nimdtl.cohort import label_progression
from nimdtl.datasets import make_cohort, make_visits
from nimdtl.metrics import survival_metrics

# 100 people at risk, of whom about half are censored.
PEOPLE = (226, 45, 55, 186)
FRESH = (0, 900, 1100, 0)
MONTH = 24


def simulate(people, seed, scenario="shared", n_regions=102):
    """The regions, the outcome, and the labels of stable and progressive MCI."""
    study = make_cohort(people, n_regions, scenario=scenario, random_state=seed)
    labels = label_progression(make_visits(study, random_state=seed)).loc[study.X.index]
    y = labels[["baseline", "months", "progressed"]].set_axis(
        ["diagnosis", "months", "event"], axis=1
    )
    return study.X, y, labels["progression"]


def measure(score, y, probability=None):
    at = None if probability is None else {MONTH: probability}
    return survival_metrics(y["months"], y["event"], score, at)["estimate"]


def accuracy(seeds):
    """The C-index on 2,000 other people, and the paired differences with their standard errors."""
    for scenario in ("shared", "useless", "reversed", "noise"):
        new, truth, _ = simulate(FRESH, seeds.stop, scenario)
        rows = []
        for seed in seeds:
            X, y, label = simulate(PEOPLE, seed, scenario)
            known, row = label.notna(), {}
            for suffix, signature in (("", "alzheimer"), (", no signature", None)):
                model = StageTransferSurvival("MCI", signature=signature).fit(X, y)
                found = measure(model.predict(new), truth, model.predict_risk(new, MONTH))
                row["stage" + suffix] = found["c_index"]
                row["calibration" + suffix] = found[f"calibration_{MONTH}"]
                model = StageTransferClassifier(("sMCI", "pMCI"), signature=signature)
                score = model.fit(X[known], label[known]).predict_risk(new)
                row["classifier" + suffix] = measure(score, truth)["c_index"]
            for name, kind in (("ridge", TargetOnlySurvival), ("signature", SignatureSurvival)):
                row[name] = measure(kind("MCI").fit(X, y).predict(new), truth)["c_index"]
            rows.append(row | {"censored": 1 - y["event"][y["diagnosis"] == "MCI"].mean()})
        table = pd.DataFrame(rows)
        for suffix in ("", ", no signature"):
            table[f"stage{suffix} - ridge"] = table["stage" + suffix] - table["ridge"]
            table["stage - classifier" + suffix] = (
                table["stage" + suffix] - table["classifier" + suffix]
            )
        print(scenario, table.agg(["mean", "sem"]).T.round(4), sep="\n", flush=True)


def intervals(seeds):
    """How often `compare`'s intervals hold what its final model scores on 2,000 other people."""
    for scenario in ("shared", "noise"):
        new, truth, _ = simulate(FRESH, seeds.stop, scenario, 30)
        rows = []
        for seed in seeds:
            X, y, _ = simulate((60, *PEOPLE[1:3], 60), seed, scenario, 30)
            result = compare("stage", X, y, at_risk="MCI", cv=10, months=[MONTH])
            model, found = result.models["stage"], result.summary.loc["stage"]
            true = measure(model.predict(new), truth, model.predict_risk(new, MONTH))
            held = {k: found[f"{k}_low"] <= v <= found[f"{k}_high"] for k, v in true.items()}
            rows.append(held | {"mean C-index": found["c_index"]})
        print(scenario, pd.DataFrame(rows).mean().round(3), sep="\n", flush=True)


def check_against_scikit_survival():
    from sksurv import metrics
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 20))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    onset, end = 20 * rng.exponential(np.exp(-0.5 * X[:, 0])), rng.uniform(3, 70, 300)
    y = pd.DataFrame({"diagnosis": "MCI", "months": np.minimum(onset, end), "event": onset < end})
    pairs = Surv.from_dataframe("event", "months", y)
    ours = StageTransferSurvival(alpha=10, tol=1e-9).fit(X, y)
    theirs = CoxPHSurvivalAnalysis(alpha=10, ties="efron", tol=1e-14).fit(X, pairs)
    score, free = theirs.predict(X), [f(MONTH) for f in theirs.predict_survival_function(X)]
    found = measure(ours.predict(X), y, ours.predict_risk(X, MONTH))
    gaps = {
        "weights": ours.coef_[0] - theirs.coef_,
        "probabilities": ours.predict_risk(X, MONTH) + free - 1,
        "C-index": found["c_index"] - theirs.score(X, pairs),
        "AUC": found["auc_24"] - metrics.cumulative_dynamic_auc(pairs, pairs, score, MONTH)[0],
        "Brier": found["brier_24"] - metrics.brier_score(pairs, pairs, free, MONTH)[1],
    }
    for name, gap in gaps.items():
        print(f"{name}: largest difference {np.abs(gap).max():.1e}", file=sys.stderr)
        assert np.abs(gap).max() < 1e-6


def coxnet(X, pairs):
    """scikit-survival's fastest ridge: a path of ten penalties in each of five folds."""
    from sklearn.model_selection import KFold
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored

    alphas, fit = np.geomspace(30, 0.01, 10), np.zeros(10)
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        path = CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=1e-6).fit(X[train], pairs[train])
        for k, score in enumerate((X[test] @ path.coef_).T):
            fit[k] += concordance_index_censored(
                *(pairs[n][test] for n in pairs.dtype.names), score
            )[0]
    return CoxnetSurvivalAnalysis(alphas=[alphas[fit.argmax()]], l1_ratio=1e-6).fit(X, pairs)


def newton(X, pairs):
    """Its ridge Cox model, in scikit-learn's search over five penalties."""
    from sklearn.model_selection import GridSearchCV
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    grid = {"alpha": np.geomspace(1, 1e4, 5)}
    return GridSearchCV(CoxPHSurvivalAnalysis(), grid, cv=5).fit(X, pairs)


def speed(seeds):
    """One tuned fit on 800 people in 116 regions: all at risk, and half in the other stages."""
    from sksurv.util import Surv

    check_against_scikit_survival()
    print_header("One tuned fit on 800 simulated people and 116 regions")
    new, truth, _ = simulate(FRESH, seeds.stop, n_regions=116)
    for people in ((0, 360, 440, 0), (200, 180, 220, 200)):
        X, y, _ = simulate(people, seeds.start, n_regions=116)
        mean, sd, rows = X.mean(), X.std(), y["diagnosis"] == "MCI"
        Z, Z_new = ((one - mean).div(sd).to_numpy() for one in (X[rows], new))
        pairs = Surv.from_arrays(y["event"][rows].astype(bool), y["months"][rows])
        fit = partial(StageTransferSurvival("MCI").fit, X, y)
        c_index, ours = measure(fit().predict(new), truth)["c_index"], seconds(fit)
        for name, peer in (("CoxPH", newton), ("Coxnet", coxnet)):
            assert c_index > measure(peer(Z, pairs).predict(Z_new), truth)["c_index"] - 0.01
            theirs = seconds(partial(peer, Z, pairs))
            print_row(
                f"`stage`, {rows.sum()} at risk", f"`{name}SurvivalAnalysis`", theirs, ours, 10
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, intervals, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=100)
    args = parser.parse_args()
    with threadpool_limits(1):
        parts[args.part](range(args.first_seed, args.first_seed + args.seeds))
