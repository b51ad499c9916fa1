import numpy as np
import pandas as pd
import pytest

from nimdtl.atlases import parse_region
from nimdtl.cohort import read_cohort


@pytest.mark.parametrize("name", ["lACC", "L_ACC", "left_ACC", "lh_ACC_thickness"])
def test_acc_is_the_anterior_cingulate(name):
    assert str(parse_region(name)) == "left anterior cingulate"
    assert parse_region("lAcc").structure == "accumbens"


def test_the_caudate_is_no_date():
    parts = ("Hippocampus", "Amygdala", "Caudate", "Putamen", "Thalamus", "Pallidum")
    names = [f"{side}-{part}_slope" for part in parts for side in ("Left", "Right")]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 12)), columns=names)
    assert list(read_cohort(features=table.assign(ID=list("abcdefghi"))).regions) == names
