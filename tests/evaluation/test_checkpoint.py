import subprocess
import sys

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from nimdtl import compare
from nimdtl.evaluation import _jobs

TARGET = ("sMCI", "pMCI")

KILLABLE_RUN = """
import os, sys
from sklearn.naive_bayes import GaussianNB
from nimdtl import compare
from nimdtl.datasets import make_cohort

def mortal(self, X, y, fit=GaussianNB.fit):
    with open("fits", "a") as log:
        log.write(".")
    if os.path.getsize("fits") == 5:
        os._exit(9)
    return fit(self, X, y)

GaussianNB.fit = mortal
c = make_cohort(20, n_regions=5, max_visits=2)
for name, folder in [("resumed", "checkpoint"), ("fresh", None)]:
    result = compare([GaussianNB()], c.X, c.y, target=c.target, cv=5, checkpoint=folder)
    result.summary.to_csv(name)
    result.predictions.to_csv(name, mode="a")
"""


def test_a_killed_run_resumes_in_another_process(tmp_path):
    codes = [subprocess.call([sys.executable, "-c", KILLABLE_RUN], cwd=tmp_path) for _ in range(2)]
    assert codes == [9, 0]
    # Five until the kill; two folds and the fit on everyone to finish; six from scratch.
    assert len((tmp_path / "fits").read_text()) == 5 + 3 + 6
    assert (tmp_path / "resumed").read_text() == (tmp_path / "fresh").read_text()


@pytest.fixture
def run(cohort, tmp_path, monkeypatch):
    """Compare with a checkpoint. Gives the result, and how many folds and shuffles were run."""
    map_jobs, counts = _jobs.map_jobs, []

    def counting(worker, batches, **settings):
        counts.append(sum(job.kind != "refit" for jobs in batches for job in jobs))
        return map_jobs(worker, batches, **settings)

    def compare_and_count(**changes):
        arguments = {"models": [GaussianNB()], "X": cohort.X, "y": cohort.y, "target": TARGET}
        settings = {"cv": 2, "n_permutations": 2, "checkpoint": tmp_path}
        return compare(**arguments | settings | changes), counts[-1]

    monkeypatch.setattr(_jobs, "map_jobs", counting)
    return compare_and_count


def test_only_new_work_is_done(run, assert_same):
    (first, n_first), (second, n_second) = run(), run()
    assert (n_first, n_second) == (4, 0)
    assert_same(first, second)
    assert run(n_permutations=5)[1] == 3
    assert run(models=[GaussianNB(), "pooled"])[1] == 4
    assert run(n_repeats=2, n_permutations=0)[1] == 2


def _one_changed(values, value):
    values = values.copy()
    values.iloc[0] = value
    return values


@pytest.mark.parametrize(
    "change",
    [
        lambda c: {"X": _one_changed(c.X, c.X.iloc[0] + 1e-12)},
        lambda c: {"y": c.y.mask(c.y == "NC", "AD")},
        lambda c: {"groups": np.arange(len(c.y))},
        lambda c: {"target": TARGET[::-1]},
        lambda c: {"models": [GaussianNB(var_smoothing=1)]},
        lambda c: {"random_state": 1},
        lambda c: {"cv": "80/20", "n_repeats": 2},
    ],
)
def test_changed_data_or_settings_are_never_served_stale(run, cohort, change):
    run()
    assert run(**change(cohort))[1] == 4


def test_another_version_is_never_served_stale(run, monkeypatch):
    run()
    monkeypatch.setattr(_jobs, "versions", lambda: {"nimdtl": "99"})
    assert run()[1] == 4


@pytest.mark.parametrize("size", [0, 3, 200])
def test_a_damaged_file_is_computed_again(run, tmp_path, assert_same, size):
    first, _ = run()
    damaged = next(tmp_path.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:size])
    second, n_run = run()
    assert n_run == 1
    assert_same(first, second)


class Own(GaussianNB):
    pass


def doubled(X):
    return 2 * X


@pytest.mark.parametrize(
    "model",
    [
        Own(),
        *(make_pipeline(FunctionTransformer(one), GaussianNB()) for one in (doubled, lambda X: X)),
    ],
)
def test_a_model_with_the_callers_own_code_is_never_resumed(cohort, model, tmp_path):
    compare([model], cohort.X, cohort.y, target=cohort.target, cv=2, checkpoint=tmp_path)
    assert not list(tmp_path.iterdir())
