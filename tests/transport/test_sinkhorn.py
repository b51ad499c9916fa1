import importlib
import signal

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.cpu import has_avx2
from nimdtl._solvers.dispatch import fastest_build
from nimdtl.transport import sinkhorn, solve_transport

PENALTIES = [None, "lpl1", "l1l2"]


def problem(n_rows=41, n_columns=35, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    cost = cdist(rng.normal(size=(n_rows, 4)), rng.normal(size=(n_columns, 4)), "sqeuclidean")
    a, b = rng.uniform(0.2, 1, n_rows), rng.uniform(0.2, 1, n_columns)
    return a / a.sum(), b / b.sum(), cost / np.median(cost), rng.integers(n_classes, size=n_rows)


def marginal_error(plan, a, b):
    return np.abs(plan.sum(axis=1) - a).sum() + np.abs(plan.sum(axis=0) - b).sum()


def objective(plan, cost, reg, labels, penalty, eta):
    blocks = [plan[labels == label] for label in np.unique(labels)]
    if penalty == "lpl1":
        groups = [np.sqrt(block.sum(axis=0) + 1e-3) for block in blocks]
    else:
        groups = [np.linalg.norm(block, axis=0) for block in blocks]
    return np.vdot(plan, cost) + reg * xlogy(plan, plan).sum() + eta * np.sum(groups)


def distance_from_potentials(matrix):
    """How far a matrix is from the form f[i] + g[j]."""
    return np.abs(matrix - matrix[:, :1] - matrix[:1] + matrix[0, 0]).max()


@pytest.mark.parametrize("reg", [10, 1, 0.1, 0.02])
def test_it_matches_pot(reg):
    a, b, cost, _ = problem()
    expected = ot.sinkhorn(a, b, cost, reg, numItermax=10**5, stopThr=1e-13)
    np.testing.assert_allclose(sinkhorn(a, b, cost, reg), expected, atol=1e-9)


@pytest.mark.parametrize("reg", [1e-2, 1e-3, 1e-4])
def test_a_small_reg_meets_the_marginals_and_nears_the_exact_cost(reg):
    a, b, cost, _ = problem(214, 200)
    plan = sinkhorn(a, b, cost, reg)
    assert marginal_error(plan, a, b) < 1.01e-9
    assert -1e-8 < np.vdot(plan, cost) - ot.emd2(a, b, cost) < reg * np.log(200)


@pytest.mark.parametrize("reg", [0.1, 0.01])
def test_a_large_plan_ends_in_double_precision(reg):
    a, b, cost, _ = problem(1003, 1001)
    cost = np.minimum(cost, 1)
    plan = sinkhorn(a, b, cost, reg, tol=1e-12)
    assert marginal_error(plan, a, b) < 2e-12
    assert distance_from_potentials(cost + reg * np.log(plan)) < 1e-10


def test_no_reg_gives_the_best_assignment():
    cost = problem(20, 20)[2]
    expected = np.zeros((20, 20))
    expected[linear_sum_assignment(cost)] = 1
    np.testing.assert_allclose(sinkhorn(np.ones(20), np.ones(20), cost, 0), expected, atol=1e-12)


@settings(max_examples=300)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    log_reg=st.floats(-3.3, 1),
    log_eta=st.floats(-3, 1),
    penalty=st.sampled_from(PENALTIES),
    costs=st.sampled_from(["distances", "ties", "blocks", "outliers", "negative"]),
    skew=st.sampled_from([0, 1, 12]),
    seed=st.integers(0, 999),
)
def test_any_plan_meets_both_marginals(shape, log_reg, log_eta, penalty, costs, skew, seed):
    a, b, cost, labels = problem(*shape, n_classes=1 + seed % 4, seed=seed)
    a, b = a**skew / np.sum(a**skew), b**skew / np.sum(b**skew)
    cost = {
        "distances": cost,
        "ties": cost.round(),
        "blocks": cost + 100 * (labels[:, None] % 2 != np.arange(b.size) % 2),
        "outliers": cost + 1e9 * (a == a[0])[:, None] + 1e9 * (b == b[0]),
        "negative": -cost,
    }[costs]
    plan = sinkhorn(a, b, cost, 10**log_reg, labels=labels, penalty=penalty, eta=10**log_eta)
    assert plan.min() >= 0
    assert marginal_error(plan, a, b) < 1.01e-9


@pytest.mark.parametrize(
    ("reg", "eta", "n_classes"), [(1, 0.1, 2), (0.1, 1, 3), (0.01, 0.1, 2), (0.002, 2, 2)]
)
def test_l1l2_matches_cvxpy(reg, eta, n_classes):
    cp = pytest.importorskip("cvxpy")
    a, b, cost, labels = problem(14, 9, n_classes)
    G = cp.Variable(cost.shape)
    groups = sum(cp.sum(cp.norm(G[labels == c], 2, axis=0)) for c in range(n_classes))
    goal = cp.sum(cp.multiply(G, cost)) - reg * cp.sum(cp.entr(G)) + eta * groups
    cp.Problem(cp.Minimize(goal), [G.sum(axis=1) == a, G.sum(axis=0) == b]).solve("CLARABEL")
    best = objective(np.maximum(G.value, 0), cost, reg, labels, "l1l2", eta)
    plan = sinkhorn(a, b, cost, reg, labels=labels, penalty="l1l2", eta=eta)
    assert objective(plan, cost, reg, labels, "l1l2", eta) == pytest.approx(best, rel=1e-6)


@given(
    penalty=st.sampled_from(["lpl1", "l1l2"]),
    eta=st.floats(0.01, 1),
    mass=st.sampled_from([1, 7]),
    seed=st.integers(0, 999),
)
def test_a_penalised_plan_is_stationary(penalty, eta, mass, seed):
    a, b, cost, labels = problem(n_classes=3, seed=seed)
    plan = sinkhorn(
        mass * a, mass * b, cost, 0.3, labels=labels, penalty=penalty, eta=eta, tol=1e-13
    )
    same_class = labels[:, None] == labels
    if penalty == "lpl1":
        slope = 0.5 / np.sqrt(same_class @ plan + 1e-3)
    else:
        slope = plan / np.sqrt(same_class @ plan**2)
    # `tol` is for the marginals. The rounds of `lpl1` stop sooner, at up to about 3e-4 here.
    assert distance_from_potentials(cost + 0.3 * np.log(plan) + eta * slope) < 1e-3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("reg", "eta"), [(1, 0.1), (1, 1), (0.1, 0.1), (0.1, 0.3)])
def test_lpl1_is_no_worse_than_pots(reg, eta, seed):
    a, b, cost, labels = problem(seed=seed)
    theirs = ot.da.sinkhorn_lpl1_mm(a, labels, b, cost, reg, eta, numInnerItermax=10**5)
    ours = sinkhorn(a, b, cost, reg, labels=labels, penalty="lpl1", eta=eta)
    scores = [objective(plan, cost, reg, labels, "lpl1", eta) for plan in (ours, theirs)]
    assert scores[0] <= scores[1] + 1e-8


@pytest.mark.parametrize("penalty", ["lpl1", "l1l2"])
def test_a_penalty_changes_the_plan_whatever_the_labels_are_called(penalty):
    a, b, cost, labels = problem()
    plain = sinkhorn(a, b, cost, 0.1)
    plan, *renamed = (
        sinkhorn(a, b, cost, 0.1, labels=np.take(names, labels), penalty=penalty, eta=0.5)
        for names in ([0, 1], [-1, 1], ["late", "early"])
    )
    assert np.abs(plan - plain).sum() > 0.1
    np.testing.assert_allclose(renamed, [plan, plan], atol=1e-6)
    off = sinkhorn(a, b, cost, 0.1, labels=labels, penalty=penalty, eta=0)
    np.testing.assert_allclose(off, plain, atol=1e-9)


@pytest.mark.parametrize(("reg", "penalty"), [(0, None), *((0.05, name) for name in PENALTIES)])
def test_rows_and_columns_without_weight_are_left_out(reg, penalty):
    a, b, cost, labels = problem()
    expected = np.pad(sinkhorn(a, b, cost, reg, labels=labels, penalty=penalty), 1)
    a, b, cost = np.pad(a, 1), np.pad(b, 1), np.pad(cost, 1)
    plan = sinkhorn(a, b, cost, reg, labels=np.pad(labels, 1, constant_values=9), penalty=penalty)
    np.testing.assert_allclose(plan, expected, atol=1e-9)


@pytest.mark.parametrize("penalty", [None, "l1l2"])
def test_a_warm_start_saves_work_and_a_bad_one_does_no_harm(penalty):
    a, b, cost, labels = problem()
    options = {"labels": labels, "penalty": penalty}
    cold = solve_transport(a, b, cost, 0.003, **options)
    nearby = solve_transport(a, b, cost, 0.00301, **options).potential
    warm = solve_transport(a, b, cost, 0.003, warmstart=nearby, **options)
    misled = solve_transport(a, b, cost, 0.003, warmstart=-50 * nearby, **options)
    assert warm.n_iter < cold.n_iter / 2
    np.testing.assert_allclose([warm.plan, misled.plan], [cold.plan] * 2, atol=1e-7)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_an_unfinished_solve_warns_and_still_gives_a_plan(penalty):
    a, b, cost, labels = problem()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        plan = sinkhorn(a, b, cost, 1e-3, labels=labels, penalty=penalty, max_iter=2)
    assert plan.sum() == pytest.approx(1)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_any_layout_is_read_and_left_alone(penalty):
    a, b, cost, labels = problem()
    single = [np.asfortranarray(values, np.float32) for values in (a, b, cost)]
    for values in (*single, cost):
        values.flags.writeable = False
    options = {"labels": np.sort(labels), "penalty": penalty, "eta": 0.01}
    expected = sinkhorn(a, b, cost, 0.1, **options)
    np.testing.assert_allclose(sinkhorn(*single, 0.1, **options), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": [0.5, 0.6]}, "sums to 1.1"),
        ({"a": [1.5, -0.5]}, "negative"),
        ({"b": [1.0]}, "`b` must hold 2"),
        ({"M": [0, 1]}, "matrix"),
        ({"M": np.broadcast_to(0.0, (10**5, 10**5))}, "400,000,000"),
        ({"M": [[0, np.nan], [1, 0]]}, "NaN"),
        ({"M": [[0, np.inf], [1, 0]], "reg": 0}, "infinity"),
        ({"reg": -1}, "`reg`"),
        ({"tol": 0}, "`tol`"),
        ({"penalty": "l2"}, "`penalty`"),
        ({"penalty": "lpl1"}, "needs `labels`"),
        ({"penalty": "l1l2", "labels": [0, 1], "reg": 0}, "above 0"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        sinkhorn(**{"a": [0.5, 0.5], "b": [0.5, 0.5], "M": [[0, 1], [1, 0]], "reg": 1} | change)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("penalty", PENALTIES)
def test_ctrl_c_stops_a_solve(penalty):
    a, b, cost, labels = problem(200, 200)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            sinkhorn(a, b, cost, 0.1, labels=labels, penalty=penalty, tol=1e-300, max_iter=10**9)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def test_the_baseline_can_be_forced_and_agrees(monkeypatch):
    monkeypatch.delenv("NIMDTL_BASELINE", raising=False)
    fastest = fastest_build("sinkhorn")
    monkeypatch.setenv("NIMDTL_BASELINE", "1")
    baseline = fastest_build("sinkhorn")
    assert baseline is importlib.import_module("nimdtl._solvers.sinkhorn")
    assert (fastest is not baseline) == has_avx2()
    a, b, cost, _ = problem()
    first, second = (
        build.solve_entropic(a, b, cost, 0.003, 1e-11, 1000, None)[0]
        for build in (fastest, baseline)
    )
    np.testing.assert_allclose(first, second, atol=1e-10)
