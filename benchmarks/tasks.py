"""The real-anatomy tasks on which accuracy is measured. They need NIMDTL_DATA.

OASIS-1 (Marcus et al. 2007): FreeSurfer volumes over ICV, the same in mm³, and ANTs thickness;
CDR 0 vs 0.5, with CDR >= 1 to borrow
from. IXI: cortical thickness; age quartiles stand in for four stages, and the middle two are
the target. In a shuffled task the auxiliary subjects' labels are permuted.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

OASIS = ("OASIS-1", "OASIS-1-mm3", "OASIS-1-thickness")
# (data set, training subjects in the target, shuffled)
TASKS = [
    *((name, n, False) for name in OASIS for n in (10, 30, 100)),
    ("IXI", 60, False),
    ("IXI", 200, False),
    ("IXI", 60, True),
    ("IXI", 200, True),
]


@dataclass(frozen=True)
class Split:
    """Labels are stage ranks from 0. The test rows are all in the target."""

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    positive_test: np.ndarray
    target: tuple[int, int]
    measure: str | None = None


@cache
def load(name: str) -> tuple[pd.DataFrame, np.ndarray, tuple[int, int]]:
    """Features, stage ranks and the target."""
    folder = Path(os.environ["NIMDTL_DATA"])
    if name in OASIS:
        people = pd.read_csv(folder / "oasis1/participants.csv", index_col="ID")
        volumes = pd.read_csv(folder / "oasis1/volumes.csv", index_col="ID").loc[people.index]
        ranks = np.digitize(people["CDR"], [0.25, 0.75])
        if name == "OASIS-1-thickness":
            table = pd.read_csv(folder / "oasis1/thickness_ants.csv", index_col="Subject")
            table.index = table.index.str[:13]
            known = people.index.isin(table.index)
            return table.loc[people.index[known]].reset_index(drop=True), ranks[known], (0, 1)
        if name == "OASIS-1":
            volumes = volumes.div(people["ICV"], axis=0)
        return volumes.reset_index(drop=True), ranks, (0, 1)
    ages = pd.read_csv(folder / "ixi_thickness/IXI_age_gender.csv")[["participant_id", "age"]]
    ages = ages.dropna().drop_duplicates().drop_duplicates("participant_id", keep=False)
    table = pd.read_csv(folder / "ixi_thickness/IXI_aparc_thickness.csv").merge(ages)
    ranks = pd.qcut(table["age"], 4, labels=False).to_numpy()
    return table.filter(regex="_thickness$"), ranks, (1, 2)


def draw(X: pd.DataFrame, y: np.ndarray, target: tuple[int, int], n: int, seed: int) -> Split:
    """Train on `n` target subjects, half from each class, and on all auxiliary subjects."""
    rng = np.random.default_rng(seed)
    train = ~np.isin(y, target)
    for label in target:
        train[rng.permutation(np.flatnonzero(y == label))[: n // 2]] = True
    return Split(X[train], y[train], X[~train], y[~train] == target[1], target)


def split(name: str, n: int, shuffled: bool, seed: int) -> Split:
    """One random split of a row of `TASKS`."""
    X, y, target = load(name)
    if shuffled:
        y, outside = y.copy(), ~np.isin(y, target)
        y[outside] = np.random.default_rng([seed, 1]).permutation(y[outside])
    # The names of ANTs' columns do not say what they hold.
    return replace(
        draw(X, y, target, n, seed), measure="thickness" if "thickness" in name else None
    )
