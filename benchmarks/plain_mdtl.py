"""Cheng et al.'s selection as the paper gives it, in NumPy: the peer of two benchmarks."""

import numpy as np

from nimdtl.datasets import make_cohort
from nimdtl.domains import Domains
from nimdtl.feature_selection import domain_signs
from nimdtl.feature_selection._mdtfs import MDTFSProblem

TOL = 1e-8
SEED = 1000


def standardised_cohort(n_regions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Z-scores, diagnoses and the three domains' signs, for a simulated cohort of 807."""
    cohort = make_cohort(n_regions=n_regions, random_state=SEED)
    X = cohort.X.to_numpy()
    signs = domain_signs(Domains.build(cohort.y, cohort.target))
    return (X - X.mean(axis=0)) / X.std(axis=0), cohort.y.to_numpy(), signs


def _soft(values: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    return values - np.clip(values, -threshold, threshold)


class Objective:
    """Equation 1, for W of shape (domains, features). It works on Gram matrices, as ours does."""

    def __init__(self, problem: MDTFSProblem, similarity: float, l1: float, l21: float) -> None:
        self.problem, self.l1, self.l21 = problem, l1, l21
        edges = np.eye(len(problem.gram))[1:] - np.eye(len(problem.gram))[0]
        self.coupling = similarity * edges.T @ edges

    def smooth(self, W: np.ndarray) -> tuple[float, np.ndarray]:
        """Equation 2, and its gradient."""
        problem = self.problem
        half = (problem.gram @ W[:, :, None])[:, :, 0] + self.coupling @ W - problem.moment
        return problem.constant + np.vdot(W, half - problem.moment), 2 * half

    def __call__(self, W: np.ndarray) -> float:
        sparse = self.l1 * np.abs(W).sum() + self.l21 * np.linalg.norm(W, axis=0).sum()
        return self.smooth(W)[0] + sparse

    def prox(self, W: np.ndarray, h: float) -> np.ndarray:
        W = _soft(W, self.l1 / h)
        norms = np.maximum(np.sqrt((W * W).sum(axis=0)), 1e-300)
        return W * np.maximum(1 - self.l21 / h / norms, 0)

    def gap(self, W: np.ndarray) -> float:
        """The duality gap as a share of the objective at zero, with the dual point by bisection."""
        smooth, gradient = self.smooth(W)
        low, high = 0.0, 1.0
        for _ in range(45):
            middle = (low + high) / 2
            fits = np.linalg.norm(_soft(middle * gradient, self.l1), axis=0).max() <= self.l21
            low, high = (middle, high) if fits else (low, middle)
        fit = self.problem.constant - np.vdot(W, self.problem.moment)
        return (self(W) - (2 * low * fit - low**2 * smooth)) / self.problem.constant


def algorithm_1(objective: Objective, n_iter: int | None = None) -> tuple[np.ndarray, int]:
    """Accelerated gradient descent with backtracking.

    Without `n_iter` it runs to a gap of `TOL`. Time it with the count that this returns, so that
    the peer does not pay for its stopping rule.
    """
    W = ahead = np.zeros_like(objective.problem.moment)
    h, alpha, t = 1.0, 1.0, 0
    rounding = 1e-13 * objective.problem.constant
    while t < n_iter if n_iter is not None else t % 20 or objective.gap(W) > TOL:
        value, gradient = objective.smooth(ahead)
        while True:
            new = objective.prox(ahead - gradient / h, h)
            step = new - ahead
            bound = value + np.vdot(step, gradient + h / 2 * step)
            if objective.smooth(new)[0] <= bound + rounding:
                break
            h *= 2
        next_alpha = 2 / (t + 3)
        ahead = new + (1 - alpha) / alpha * next_alpha * (new - W)
        W, alpha, t = new, next_alpha, t + 1
    return W, t
