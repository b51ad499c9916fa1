"""How often the regions' intervals hold the truth in simulation, for docs/validation.md."""

import numpy as np
import pandas as pd

from nimdtl import StageTransferClassifier
from nimdtl._features import positive_score
from nimdtl.base import pattern_intervals
from nimdtl.base._effects import region_effects
from nimdtl.evaluation._tables import cohort_effects

N_REGIONS, N_AFFECTED, CORRELATION = 100, 8, 0.3
SEEDS = range(1000, 1050)


def draw(random, n_people, effect):
    """People with one or two scans, whose regions have a spread of about 1 in each class."""
    ill = np.arange(n_people) % 2
    shared, own = random.normal(size=(n_people, 1)), random.normal(size=(n_people, N_REGIONS))
    brains = np.sqrt(CORRELATION) * shared + np.sqrt(1 - CORRELATION) * own + np.outer(ill, effect)
    people = np.repeat(np.arange(n_people), random.integers(1, 3, n_people))
    scans = brains[people] + 0.1 * random.normal(size=(len(people), N_REGIONS))
    return pd.DataFrame(scans), ill[people], people


def shares(seed, n_people, size):
    """For each of the two intervals: the share that hold the truth, and that exclude zero."""
    random, effect = np.random.default_rng(seed), -size * (np.arange(N_REGIONS) < N_AFFECTED)
    X, y, people = draw(random, n_people, effect)
    model = StageTransferClassifier().fit(X, y, groups=people)
    patterns = pattern_intervals(model, X, y >= 0, people, region_effects(model, X)["pattern"])
    population = draw(random, 5000, effect)[0]
    pattern = population.corrwith(pd.Series(positive_score(model, population)))
    found = []
    for table, truth in ((cohort_effects(X, y, people, X[[]]), effect), (patterns, pattern)):
        low, high = (table.filter(like=end).squeeze(axis=1).to_numpy() for end in ("_low", "_high"))
        found += [np.mean((low < truth) & (truth < high)), np.mean((low > 0) | (high < 0))]
    return found


if __name__ == "__main__":
    for n_people in (24, 60, 200):
        noise, signal = (
            np.mean([shares(seed, n_people, size) for seed in SEEDS], axis=0) for size in (0, 0.8)
        )
        cells = (signal[0], noise[1], signal[2], noise[2], noise[3])
        print(f"| {n_people} | " + " | ".join(f"{cell:.0%}" for cell in cells) + " |")
