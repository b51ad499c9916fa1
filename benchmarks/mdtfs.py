"""MDTFS beside the paper's Algorithm 1, Clarabel and scikit-learn's Lasso, on simulated regions.

Every solver starts cold from the same Gram matrices. A row's times are sums over its penalties.
"""

from functools import partial

import cvxpy as cp
import numpy as np
from plain_mdtl import TOL, Objective, algorithm_1, standardised_cohort
from sklearn.linear_model import lasso_path
from timing import print_header, print_row, seconds

from nimdtl.feature_selection import MDTFSFolds, MDTFSSelector
from nimdtl.feature_selection._mdtfs import MDTFSProblem

# (similarity, L1, L2,1) as shares of their scales, from a sparse solution to a dense one.
SHARES = np.array([[0.01, 0.1, 0.1], [0.1, 0.03, 0.03], [1, 0.01, 0.01]])
CUT_SHORT = 5000


def ours(problem: MDTFSProblem, alphas: np.ndarray) -> np.ndarray:
    return problem.solve(np.array([[0, *alphas]]), TOL).coef[0]


def time_ours(problem: MDTFSProblem, grid: np.ndarray) -> float:
    for alphas in grid:
        assert Objective(problem, *alphas).gap(ours(problem, alphas)) <= 1.01 * TOL
    return sum(seconds(partial(ours, problem, alphas), 0.2) for alphas in grid)


def time_algorithm_1(problem: MDTFSProblem, alphas: np.ndarray) -> float:
    objective = Objective(problem, *alphas)
    W, n_iter = algorithm_1(objective)
    assert np.isclose(objective(W), objective(ours(problem, alphas)), rtol=1e-7)
    return seconds(partial(algorithm_1, objective, n_iter), 0.2)


def time_unfinished_algorithm_1(problem: MDTFSProblem, alphas: np.ndarray) -> float:
    """A lower bound on its time, where reaching the gap would take it minutes."""
    objective = Objective(problem, *alphas)

    def run() -> None:
        assert objective.gap(algorithm_1(objective, CUT_SHORT)[0]) > TOL

    return seconds(run, 0.2)


def time_clarabel(problem: MDTFSProblem, alphas: np.ndarray) -> float:
    """The time in the solver alone, without cvxpy's translation."""
    similarity, l1, l21 = alphas
    W = cp.Variable(problem.moment.shape)
    loss = sum(
        cp.quad_form(W[d], cp.psd_wrap(gram)) - 2 * problem.moment[d] @ W[d]
        for d, gram in enumerate(problem.gram)
    )
    spread = sum(cp.sum_squares(W[0] - W[d]) for d in range(1, len(problem.gram)))
    sparse = l1 * cp.sum(cp.abs(W)) + l21 * cp.sum(cp.norm(W, axis=0))
    task = cp.Problem(cp.Minimize(problem.constant + loss + similarity * spread + sparse))
    task.solve(cp.CLARABEL)
    assert np.isclose(task.value, Objective(problem, *alphas)(ours(problem, alphas)), rtol=1e-6)
    data, chain, _ = task.get_problem_data(cp.CLARABEL)
    return seconds(partial(chain.solve_via_data, task, data), 0.3)


def time_lasso(X: np.ndarray, y: np.ndarray, problem: MDTFSProblem, l1: float) -> float:
    """scikit-learn's Gram solver, without input checks. Its gap is of half our objective."""
    solve = partial(
        lasso_path,
        np.asfortranarray(X - X.mean(axis=0)),
        y - y.mean(),
        alphas=[l1 / (2 * len(y))],
        precompute=problem.gram[0],
        Xy=problem.moment[0],
        copy_X=False,
        selection="random",
        random_state=np.random.RandomState(0),
        tol=TOL / 2,
        max_iter=10**6,
        check_input=False,
    )
    assert Objective(problem, 0, l1, 0).gap(solve()[1].T) <= 1.01 * TOL
    return seconds(solve, 0.2)


def main() -> None:
    print_header("MDTFS, to a duality gap of 1e-8")
    X, y, signs = standardised_cohort(93)
    problem = MDTFSFolds(X, signs).problem()
    grid = SHARES * problem.scales()[1:]
    our_time = time_ours(problem, grid)
    plain = sum(time_algorithm_1(problem, alphas) for alphas in grid)
    print_row("3 domains, 93 features", "Algorithm 1 in NumPy", plain, our_time, 50)
    conic = sum(time_clarabel(problem, alphas) for alphas in grid)
    print_row("The same", "Clarabel", conic, our_time, 300)
    selectors = [MDTFSSelector(("sMCI", "pMCI"), None, None, *alphas) for alphas in grid]
    whole = sum(seconds(partial(selector.fit, X, y), 0.2) for selector in selectors)
    print_row("The same, as a whole `MDTFSSelector.fit`", "Algorithm 1 in NumPy", plain, whole, 10)

    lasso = MDTFSFolds(X, signs[:1]).problem()
    grid = np.outer([0.2, 0.06, 0.02], [0, lasso.scales()[2], 0])
    rows = signs[0] != 0
    theirs = sum(time_lasso(X[rows], signs[0, rows], lasso, alphas[1]) for alphas in grid)
    print_row("Lasso, 93 features", "scikit-learn", theirs, time_ours(lasso, grid), 2)

    X, _, signs = standardised_cohort(1000)
    problem = MDTFSFolds(X, signs).problem()
    grid = SHARES * problem.scales()[1:]
    plain = sum(time_unfinished_algorithm_1(problem, alphas) for alphas in grid)
    peer = f"Algorithm 1, cut short at {CUT_SHORT:,} iterations"
    print_row("3 domains, 1,000 features", peer, plain, time_ours(problem, grid), 15)


if __name__ == "__main__":
    main()
