from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import confusion_matrix, roc_auc_score

from nimdtl import compare
from nimdtl._utils.warnings import WarningNote
from nimdtl.datasets import make_cohort


class FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def people(n_negative, n_positive):
    y = np.repeat([0, 1], [n_negative, n_positive])
    return np.random.default_rng(0).normal(size=(len(y), 2)) + y[:, None] - 0.5, y


@pytest.mark.parametrize(("sizes", "seed"), [((13, 11), 0), ((13, 11), 1), ((25, 4), 2)])
def test_in_a_small_cohort_each_pair_meets_equally_often(sizes, seed):
    X, y = people(*sizes)
    result = compare(FirstColumn(), X, y, random_state=seed)
    met = Counter()
    for _, fold in result.predictions.groupby(["repeat", "fold"]):
        met.update(product(fold["row"][~fold["positive"]], fold["row"][fold["positive"]]))
    assert len(met) == np.prod(sizes)
    assert len(set(met.values())) == 1
    assert not result.predictions.duplicated(["repeat", "row"]).any()
    assert result.settings["pairs_compared"] == 1
    assert result.summary["auc"].item() == pytest.approx(roc_auc_score(y, X[:, 0]))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, (10, 2, 0.2)), ({"cv": 5}, (5, 1, 0.2)), ({"n_repeats": 1}, (10, 1, 0.1))],
)
def test_only_folds_that_were_not_given_follow_the_size(settings, expected):
    used = compare(FirstColumn(), *people(200, 200), **settings).settings
    assert (used["cv"], used["n_repeats"], used["pairs_compared"]) == pytest.approx(expected)


def test_people_on_both_sides_leave_no_fold_without_a_class():
    X, y = people(4, 4)
    result = compare(FirstColumn(), X, y, groups=[0, 1, 2, 3, 2, 3, 4, 5])
    assert result.folds["auc"].notna().all()


def test_rates_follow_from_the_counts_in_everyone_and_in_each_subgroup():
    X, y = people(17, 14)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(sex=np.where(np.arange(31) < 18, "F", "M"))
    X.loc[:5, "sex"] = "M"  # One woman is positive.
    result = compare({"m": FirstColumn()}, X, y, confounds=["sex"], cv=5, n_repeats=3)
    rows = result.predictions.query("model == 'm'")
    tn, fp, fn, tp = confusion_matrix(rows["positive"], rows["predicted"]).ravel() / 3
    counts = result.confusion.set_index("model").loc["m"]
    assert counts.tolist() == pytest.approx([tp, fn, fp, tn])
    rates = result.summary.loc["m", ["sensitivity", "specificity", "ppv", "npv"]]
    assert rates.tolist() == pytest.approx([tp / 14, tn / 17, tp / (tp + fp), tn / (tn + fn)])
    groups = result.subgroups.query("model == 'm'")
    assert groups[counts.index].sum().tolist() == pytest.approx(counts.tolist())
    np.testing.assert_allclose(
        groups["sensitivity"], groups["true_positive"] / groups["n_positive"]
    )
    assert (
        groups.filter(regex="_low|_high")
        .drop(columns=["brier_low", "brier_high"])
        .notna()
        .all(axis=None)
    )


def test_what_leaving_out_sites_did_is_recorded():
    X, y = people(20, 20)
    site = np.where(np.arange(40) < 6, "clinic", np.where(np.arange(40) % 2, "A", "B"))
    X = pd.DataFrame(X, columns=["a", "b"]).assign(site=site)
    with pytest.warns(UserWarning, match="never tested"):
        result = compare("pooled", X, y, site="site", cv="site")
    expected = {"untested": ["clinic"], "n_untested": 6, "n_unharmonised": 34}
    assert result.settings["sites"] == expected
    assert result.cohort["tested"].tolist() == (site != "clinic").tolist()


def test_folds_of_one_or_two_people_are_warned_of():
    cohort = make_cohort((0, 11, 13, 0), n_regions=2)
    settings = {"target": cohort.target, "models": "pooled", "X": cohort.X, "y": cohort.y}
    with pytest.warns(UserWarning, match="one or two of the 11 people.* 10% of the possible pairs"):
        compare(**settings, cv=10)
    assert not any(isinstance(note, WarningNote) for note in compare(**settings, cv=3).notes)
