"""Cheng et al.'s protocol for sMCI vs pMCI, on a simulated cohort of the paper's size.

It has 10 repeats of 10 outer folds, each with 10 inner folds of 1,000 penalty triples and 11
auxiliary weights. By default one outer fold is run; `--full` runs all 100.

The plain implementation would take days, so it is timed on a sample of the grid in one inner
fold. At each point it runs Algorithm 1 and fits SVC to both auxiliary tasks and, once per weight,
to the target. SVC cannot fit an adaptive SVM: a plain one of the same size stands in for it.
"""

import argparse
import sys
import time
from functools import partial

import numpy as np
from plain_mdtl import SEED, TOL, Objective, algorithm_1, standardised_cohort
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from timing import print_header, print_row, seconds

from nimdtl.base._tuning import auc
from nimdtl.classifiers import MDTLClassifier
from nimdtl.feature_selection import MDTFSFolds, penalty_grid
from nimdtl.model_selection import TargetKFold

TARGET = ("sMCI", "pMCI")
N_FOLDS, N_REPEATS, N_WEIGHTS, N_SAMPLED = 10, 10, 11, 30


def plain_seconds(X: np.ndarray, signs: np.ndarray) -> float:
    """The plain implementation's time for one inner fold's whole grid."""
    problem = MDTFSFolds(X, signs).problem()
    grid = penalty_grid(problem, np.array([0, np.nan, np.nan, np.nan]), "paper", ())
    path = problem.solve(grid, TOL)
    total = 0.0
    for point in np.random.default_rng(SEED).choice(len(grid), N_SAMPLED, replace=False):
        objective = Objective(problem, *grid[point, 1:])
        W, n_iter = algorithm_1(objective)
        assert np.isclose(objective(W), objective(path.coef[point]), rtol=1e-7)
        total += seconds(partial(algorithm_1, objective, n_iter), 1e-3)
        for sign, count in zip(signs, (N_WEIGHTS, 1, 1), strict=True):
            if W[0].any():
                rows = X[sign != 0][:, W[0] != 0]
                fit = partial(SVC(kernel="precomputed").fit, rows @ rows.T, sign[sign != 0])
                total += count * seconds(fit, 1e-3)
    return total * len(grid) / N_SAMPLED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true", help="run all 100 outer folds")
    full = parser.parse_args().full
    X, y, signs = standardised_cohort(93)
    folds = [
        fold
        for repeat in range(N_REPEATS)
        for fold in TargetKFold(TARGET, N_FOLDS, random_state=SEED + repeat).split(X, y)
    ]
    outer = folds[0][0]
    inner = outer[next(TargetKFold(TARGET, N_FOLDS).split(X[outer], y[outer]))[0]]
    with threadpool_limits(1):
        theirs = plain_seconds(X[inner], signs[:, inner]) * N_FOLDS * len(folds)

    model = MDTLClassifier(TARGET, grid="paper", balanced=False, cv=N_FOLDS, tol=TOL)
    aucs, start = [], time.process_time()
    for train, test in folds if full else folds[:1]:
        aucs.append(auc(model.fit(X[train], y[train]).predict_risk(X[test]), signs[0, test]))
        if full:
            spent = time.process_time() - start
            print(f"Fold {len(aucs)}: AUC {aucs[-1]:.3f}, {spent:,.0f} s so far", file=sys.stderr)
    ours = (time.process_time() - start) * len(folds) / len(aucs)

    print_header("Cheng's protocol for one task")
    work = "All 100 outer folds" if full else "100 outer folds, estimated from one"
    print_row(work, "Algorithm 1 + SVC, estimated", theirs, ours, 150)
    print(f"\n{ours / 60:.1f} minutes of CPU time, against {theirs / 3600:.0f} hours.")
    if full:
        print(f"The mean AUC is {np.mean(aucs):.3f}; the best possible is 0.8.")


if __name__ == "__main__":
    main()
