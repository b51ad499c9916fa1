from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import zscore

from nimdtl.datasets import make_cohort


@pytest.fixture(scope="package")
def small():
    """A small cohort, with its z-scores and its two domains spelt out for the oracles."""
    cohort = make_cohort((25, 30, 20, 22), 8, best_auc=0.9)
    y = cohort.y.to_numpy()
    Z = zscore(cohort.X.to_numpy())
    in_target = np.isin(y, cohort.target)
    signs = np.where(np.isin(y, ["pMCI", "AD"]), 1, -1)
    return SimpleNamespace(
        # Around zero, so that no logarithms are taken.
        X=cohort.X / cohort.healthy - 1,
        y=y,
        target=cohort.target,
        Z=Z,
        signs=signs,
        Zt=Z[in_target],
        yt=signs[in_target],
        Zs=Z[~in_target],
        ys=signs[~in_target],
    )
