import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from nimdtl import compare
from nimdtl.evaluation._added_value import permutation_p


def added_p(result):
    return result.comparisons.set_index("question").loc["added value", "p_adjusted"]


@pytest.mark.parametrize("seed", range(3))
def test_one_score_gets_twice_the_p_of_its_partial_t_test(seed):
    random = np.random.default_rng(seed)
    design = random.normal(size=(200, 2))
    score = design.sum(axis=1) + random.normal(size=200)
    y = design[:, 0] + 0.12 * score + random.normal(size=200)
    expected = sm.OLS(y, sm.add_constant(np.column_stack([design, score]))).fit().pvalues[-1]
    found = permutation_p(y, design, score[:, None], np.empty((200, 0)), np.zeros(200))
    assert found == pytest.approx(min(2 * expected, 1), rel=0.15, abs=0.01)


def test_regions_that_reflect_only_the_confounds_and_the_site_rarely_add():
    random, p_values = np.random.default_rng(0), []
    for _ in range(60):
        age, site = random.normal(size=80), random.integers(2, size=80)
        regions = random.normal(size=(80, 10)) + (age + 2 * site)[:, None]
        y = 1.0 * (random.random(80) < expit(age + 2 * site - 1))
        design = np.column_stack([age, site])
        p_values.append(permutation_p(y, design, regions[:, :1], regions, site))
    assert np.mean(np.less(p_values, 0.05)) < 0.1
    assert np.median(p_values) > 0.6


def test_the_verdict_depends_on_neither_the_seed_nor_the_folds():
    random, y = np.random.default_rng(0), np.arange(120) % 2
    X = pd.DataFrame(random.normal(size=(120, 8)) + 0.2 * y[:, None]).add_prefix("r")
    X["age"] = random.normal(75, 5, 120) + 3 * y
    found = {
        added_p(compare("stage", X, y, confounds=["age"], cv=2 + seed, random_state=seed))
        for seed in range(3)
    }
    assert len(found) == 1
    assert 0.001 < found.pop() < 1


def test_each_modality_is_left_out_in_turn():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    names = [f"{modality}__r{k}" for modality in ("gm", "tau") for k in range(4)]
    values = np.exp(0.1 * (random.normal(size=(200, 8)) + np.outer(y, [0] * 4 + [1] * 4)))
    X = pd.DataFrame(values, columns=names)
    auc = compare("stage", X, y, cv=3, by_modality=True).summary["auc"]
    alone = compare("stage", X[names[:4]], y, cv=3).summary["auc"]
    assert auc["stage without tau"] == alone["stage"] < 0.6
    assert auc["stage without gm"] > 0.85
