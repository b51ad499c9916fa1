"""All models on the same splits of real and simulated tasks, with learning curves.

    python benchmarks/accuracy.py [--splits 100] [--models stage mdtl ...] [--curves FIGURE.png]

Defaults were developed on seeds below 1000; this runs seeds from 1000 up. The real tasks need
NIMDTL_DATA. The three ridges are scikit-learn's RidgeCV, independent of nimdtl's models.
"""

import argparse
import os
from functools import partial

import numpy as np
import pandas as pd
import tasks
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nimdtl._utils.parallel import map_jobs
from nimdtl.baselines import make_model
from nimdtl.datasets import make_cohort

FIRST_SEED = 1000
RIDGES = ["ridge, target only", "ridge, pooled", "ridge, stage rank"]
MODELS = ["stage", "signature", "mdtl", "ot", "target-only", "pooled", "forest"]
SCENARIOS = ["shared", "target-only", "useless", "reversed"]
CURVE_SIZES = {"IXI": [20, 60, 120, 200], "simulated": [20, 60, 150, 400]}
CURVE_MODELS = ["stage", "mdtl", "ot", "ridge, target only", "ridge, pooled"]

Task = tuple[str, int]


def make_split(task: Task, seed: int) -> tasks.Split:
    name, n = task
    source, _, variant = name.partition(" ")
    if source != "simulated":
        return tasks.split(source, n, variant == "shuffled", seed)
    cohort = make_cohort(
        (226, 500 + n // 2, 500 + n // 2, 186), scenario=variant, random_state=seed
    )
    ranks = pd.Index(cohort.stages).get_indexer(cohort.y)
    return tasks.draw(cohort.X.reset_index(drop=True), ranks, (1, 2), n, seed)


def held_out_scores(name: str, split: tasks.Split) -> np.ndarray:
    if name == "forest":
        rows = np.isin(split.y, split.target)
        forest = RandomForestClassifier(random_state=0).fit(split.X[rows], split.y[rows])
        return forest.predict_proba(split.X_test)[:, 1]
    if name not in RIDGES:
        return (
            make_model(name, target=split.target, measure=split.measure)
            .fit(split.X, split.y)
            .predict_risk(split.X_test)
        )
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(split.X)
    rows = np.isin(split.y, split.target) | (name != "ridge, target only")
    response = split.y if name == "ridge, stage rank" else split.y >= split.target[1]
    ridge = RidgeCV(np.logspace(-1, 5, 19)).fit(scaler.transform(split.X[rows]), response[rows])
    return ridge.predict(scaler.transform(split.X_test))


def run_split(models: list[str], job: tuple[Task, int]) -> list[float]:
    split = make_split(*job)
    return [roc_auc_score(split.positive_test, held_out_scores(name, split)) for name in models]


def measure(models: list[str], task_list: list[Task], n_splits: int, n_jobs: int) -> pd.DataFrame:
    """The mean AUC of each model (columns) on each task (rows)."""
    jobs = [(task, FIRST_SEED + k) for task in task_list for k in range(n_splits)]
    aucs = list(map_jobs(partial(run_split, models), jobs, n_jobs=n_jobs, progress="splits"))
    means = np.reshape(aucs, (len(task_list), n_splits, -1)).mean(axis=1)
    return pd.DataFrame(means, pd.MultiIndex.from_tuples(task_list), models)


def print_table(title: str, aucs: pd.DataFrame) -> None:
    table = aucs.set_axis([f"{name.removeprefix('simulated ')} | {n}" for name, n in aucs.index])
    table.loc["Mean | "] = table.mean()
    print(f"\n### {title}\n\n| Task | Labels | {' | '.join(table)} |")
    print(f"|---|--:|{'--:|' * table.shape[1]}")
    for task, row in table.iterrows():
        print(f"| {task} | {' | '.join(f'{auc:.3f}' for auc in row)} |")


def draw_curves(names: list[str], path: str, n_splits: int, n_jobs: int) -> None:
    from matplotlib.figure import Figure

    task_list = [(name, n) for name in names for n in CURVE_SIZES[name.split()[0]]]
    aucs = measure(CURVE_MODELS, task_list, n_splits, n_jobs)
    figure = Figure(figsize=(10, 6), layout="constrained")
    for name, axes in zip(names, figure.subplots(2, len(names) // 2).flat, strict=True):
        for model, marker in zip(CURVE_MODELS, "os^xv", strict=True):
            axes.plot(aucs.loc[name][model], marker=marker, label=model)
        axes.set(title=name, xlabel="Target subjects in training", ylabel="AUC")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--only", choices=["real", "simulated"])
    parser.add_argument("--curves", help="draw the learning curves here, in place of the tables")
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    has_data = bool(os.environ.get("NIMDTL_DATA"))
    simulated = [f"simulated {scenario}" for scenario in SCENARIOS]
    if options.curves:
        names = ["IXI", "IXI shuffled"] * has_data + simulated
        draw_curves(names, options.curves, options.splits, options.n_jobs)
        return
    real = [(name + " shuffled" * shuffled, n) for name, n, shuffled in tasks.TASKS]
    groups = {"Simulated cohorts": [(name, n) for name in simulated for n in (60, 400)]}
    if has_data:
        groups = {"Real anatomy": real} | groups
    else:
        print("NIMDTL_DATA is not set: the real tasks are skipped.")
    for title, task_list in groups.items():
        if options.only in (None, title.split()[0].lower()):
            print_table(title, measure(options.models, task_list, options.splits, options.n_jobs))


if __name__ == "__main__":
    main()
