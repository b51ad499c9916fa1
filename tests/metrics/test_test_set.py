import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk

from nimdtl.metrics import adjust_p_values, classification_metrics, delong_test


def scored(seed, n=80, decimals=3):
    random = np.random.default_rng(seed)
    y = (np.arange(n) % 3 == 0).astype(int)
    first = y + random.normal(size=n)
    return y, first.round(decimals), (first + random.normal(size=n)).round(decimals)


@given(st.integers(0, 999), st.integers(12, 200), st.integers(0, 3))
def test_delong_agrees_with_mlstatkit(seed, n, decimals):
    oracle = pytest.importorskip("MLstatkit")
    y, a, b = scored(seed, n, decimals)
    z, p_value, *_, auc_a, auc_b, info = oracle.Delong_test(y, a, b, n_boot=10)
    if info["method"] == "delong":
        test = delong_test(y, a, b)
        assert (test.statistic, test.p_value) == pytest.approx((-z, p_value), abs=1e-9)
        assert test.difference == pytest.approx(auc_a - auc_b)
        assert test.high - test.low == pytest.approx(2 * 1.959964 * np.sqrt(info["var_diff"]))


def test_repeat_visits_are_not_more_people():
    y, a, b = scored(0)
    thrice = [np.repeat(column, 3) for column in (y, a, b, np.arange(len(y)))]
    assert delong_test(*thrice[:3], groups=thrice[3]) == pytest.approx(delong_test(y, a, b))
    assert delong_test(*thrice[:3]).p_value < delong_test(y, a, b).p_value
    once = classification_metrics(y, a, a > 0.5)
    again = classification_metrics(*thrice[:2], thrice[1] > 0.5, groups=thrice[3])
    np.testing.assert_allclose(again, once, atol=1e-12)


def test_models_that_rank_alike_do_not_differ():
    y, a, _ = scored(1)
    test = delong_test(y, a, np.exp(a))
    assert test.p_value == 1
    # Near the rule of three, for the 27 positive people of whom none was ranked differently.
    assert test.high == pytest.approx(3 / 27, rel=0.1)


def test_a_faultless_model_beats_a_constant_but_not_on_four_people():
    assert delong_test([0, 0, 1, 1], [0, 1, 2, 3], [0] * 4).p_value > 0.05
    y = np.repeat([0, 1], 50)
    assert delong_test(y, y, 0 * y).p_value < 0.001


@given(st.integers(0, 999), st.integers(0, 3))
def test_metrics_agree_with_scikit_learn(seed, decimals):
    y, score, _ = scored(seed, decimals=decimals)
    predicted, probability = (score > 0.5).astype(int), 1 / (1 + np.exp(-score))
    table = classification_metrics(y, score, predicted, probability)
    assert table["estimate"].to_dict() == pytest.approx(
        {
            "auc": sk.roc_auc_score(y, score),
            "accuracy": sk.accuracy_score(y, predicted),
            "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
            "sensitivity": sk.recall_score(y, predicted),
            "specificity": sk.recall_score(y, predicted, pos_label=0),
            "brier": sk.brier_score_loss(y, probability),
        }
    )
    assert table.eval("0 <= low < estimate < high <= 1").all()


@pytest.mark.parametrize(("found", "tolerance"), [(200, 1e-9), (150, 1e-3), (0, 1e-9)])
def test_a_proportion_gets_wilsons_interval(found, tolerance):
    y = np.repeat([1, 0], 200)
    table = classification_metrics(y, y, (np.arange(400) < found).astype(int))
    expected = binomtest(found, 200).proportion_ci(method="wilson")
    assert tuple(table.loc["sensitivity", ["low", "high"]]) == pytest.approx(
        expected, abs=tolerance
    )


def test_the_positive_label_need_not_sort_last():
    y, a, b = scored(2)
    names = np.array(["sMCI", "pMCI"])
    assert delong_test(names[y], a, b, pos_label="pMCI") == delong_test(y, a, b)
    predicted = (a > 0).astype(int)
    table = classification_metrics(names[y], a, names[predicted], pos_label="pMCI")
    assert table.equals(classification_metrics(y, a, predicted))


def test_holm_by_hand():
    assert adjust_p_values([0.5, 0.01, 0.011, 0.7]) == pytest.approx([1, 0.04, 0.04, 1])
    assert adjust_p_values([]).size == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: classification_metrics(["a", "b"], [0, 1]), "pos_label"),
        (lambda: classification_metrics([0, 1, 2], [0, 1, 2]), "two classes"),
        (lambda: classification_metrics([0, 1], [0, np.nan]), "y_score.*row 1"),
        (lambda: classification_metrics([0, 1], [0, 1, 2]), "each of 2 rows"),
        (lambda: classification_metrics([0, 1], [0, 1], [0.2, 0.9]), "only the labels"),
        (lambda: classification_metrics([0, 1], [0, 1], y_prob=[-1, 2]), "probabilities"),
        (lambda: delong_test([0, 0, 1], [0, 1, 2], [2, 1, 0]), "two people"),
        (lambda: adjust_p_values([0.1, np.nan]), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
