"""rMLTFL's objective, minimised by the alternating direction method of multipliers (ADMM).

With a row of Y, P and Q for each task, the target first, Eq. 1 of Liu et al. (2022) is

    tr(Rᵀ A R) + alpha_features Σ ‖P[:, feature]‖ + alpha_tasks Σ ‖Q[task]‖,   R = Y − (P + Q) Xᵀ,

where A = I + alpha_similarity × the Laplacian of the star that joins each task to the target.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.linalg import norm
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import feature_axes
from nimdtl._utils.types import Floats, Mask

_MAX_ITER = 100_000
_ITERATIONS_PER_GAP = 5
_ITERATIONS_PER_RHO = 200
_OVER_RELAXATION = 1.7
_LEAST_RHO_PER_PENALTY = 8.0
_FEATURES_PER_RHO = 30


@dataclass(frozen=True)
class RMLTFLSolution:
    """P and Q of shape (1 + tasks, features), the target first, and how the solve went."""

    P: Floats
    Q: Floats
    n_iter: int
    gap: float

    @property
    def support(self) -> Mask:
        """The features that have a weight in P."""
        return np.count_nonzero(self.P, axis=0) > 0


def coupling_matrix(n_labels: int, alpha_similarity: float) -> Floats:
    """The matrix A."""
    differences = np.eye(n_labels)[1:] - np.eye(n_labels)[0]
    return np.eye(n_labels) + alpha_similarity * differences.T @ differences


def _shrink(W: Floats, threshold: float, axis: int) -> Floats:
    """The group soft threshold, of each column (axis 0) or each row (axis 1)."""
    return W * (1 - threshold / np.maximum(norm(W, axis=axis, keepdims=True), threshold))


class RMLTFLSolver:
    """Eq. 1 on one X and Y, for any penalties and any of the auxiliary tasks.

    It keeps only YYᵀ, YX and the eigenvectors of XᵀX, so no step's time grows with the rows.
    """

    def __init__(self, X: Floats, Y: Floats) -> None:
        self.n_rows, self.label_products, self.moments = len(X), Y @ Y.T, Y @ X
        self.variances, self.axes = feature_axes(X)
        self.axes[~X.any(axis=0)] = 0  # Rounding must not give a constant feature a weight.

    def gradient(self, W: Floats, A: Floats, used: Mask) -> Floats:
        """The smooth part's gradient by P, and by Q, at W = P + Q for the `used` rows of Y."""
        return 2 * A @ ((W @ self.axes * self.variances) @ self.axes.T - self.moments[used])

    def _duality_gap(self, P: Floats, Q: Floats, A: Floats, used: Mask, penalties: Floats) -> float:
        """The gap to the dual point 2 A R, scaled into the feasible set, relative to the primal."""
        alpha_features, alpha_tasks, _ = penalties
        W = P + Q
        gradient = self.gradient(W, A, used)
        # tr(Rᵀ A Y) and tr(Rᵀ A R)
        overlap = np.vdot(A, self.label_products[used][:, used] - W @ self.moments[used].T)
        loss = overlap + np.vdot(W, gradient) / 2
        primal = loss + alpha_features * norm(P, axis=0).sum()
        if alpha_tasks < np.inf:
            primal += alpha_tasks * norm(Q, axis=1).sum()
        by_feature, by_task = norm(gradient, axis=0).max(), norm(gradient, axis=1).max()
        scale = 1 / max(1, by_feature / alpha_features, by_task / alpha_tasks)
        return float(1 - (2 * scale * overlap - scale**2 * loss) / primal) if primal else 0.0

    def solve(
        self, penalties: Floats, used: Mask, tol: float, start: RMLTFLSolution | None = None
    ) -> RMLTFLSolution:
        """Minimise Eq. 1 for the `used` rows of Y. The others get weights of zero."""
        alpha_features, alpha_tasks, alpha_similarity = penalties
        A, n_features = coupling_matrix(used.sum(), alpha_similarity), len(self.axes)
        P = Q = np.zeros((len(A), n_features))
        if start is not None:
            P, Q = start.P[used], start.Q[used] * (alpha_tasks < np.inf)
        # On the eigenvectors of A and of XᵀX, the smooth part's Hessian is diagonal.
        couplings, task_axes = np.linalg.eigh(A)
        hessian = 2 * np.outer(couplings, self.variances)
        at_zero = -2 * task_axes.T @ A @ self.moments[used] @ self.axes
        # ADMM's penalty `rho` changes only the number of iterations. It has the units of XᵀX.
        feature_scale = np.sqrt(self.variances.sum() / (self.n_rows * n_features)) or 1.0
        rho = max(_LEAST_RHO_PER_PENALTY, n_features / _FEATURES_PER_RHO)
        rho *= min(alpha_features, alpha_tasks) * feature_scale
        dual_P = dual_Q = -self.gradient(P + Q, A, used) / rho
        for n_iter in range(_MAX_ITER + 1):
            if n_iter % _ITERATIONS_PER_GAP == 0:
                gap = self._duality_gap(P, Q, A, used, penalties)
                if gap <= tol:
                    break
            if n_iter and n_iter % _ITERATIONS_PER_RHO == 0:
                # Nearly collinear features converge fastest near the Hessian's geometric mean.
                factor = np.clip(rho / np.sqrt(hessian.min() * hessian.max()), 1, 4)
                rho, dual_P, dual_Q = rho / factor, dual_P * factor, dual_Q * factor
            # The smooth part's proximal step, from P − dual_P and Q − dual_Q, moves both alike.
            slope = at_zero + hessian * (task_axes.T @ (P - dual_P + Q - dual_Q) @ self.axes)
            step = task_axes @ (slope / (2 * hessian + rho)) @ self.axes.T
            moved_P = P + dual_P - _OVER_RELAXATION * (dual_P + step)
            moved_Q = Q + dual_Q - _OVER_RELAXATION * (dual_Q + step)
            P = _shrink(moved_P, alpha_features / rho, axis=0)
            if alpha_tasks < np.inf:
                Q = _shrink(moved_Q, alpha_tasks / rho, axis=1)
            dual_P, dual_Q = moved_P - P, moved_Q - Q
        else:
            warnings.warn(
                f"rMLTFL stopped at a duality gap of {gap:.1e}, above tol={tol:g}. "
                "Raise the penalties or `tol`, or standardise the features.",
                ConvergenceWarning,
                stacklevel=2,
            )
        all_P, all_Q = np.zeros((2, used.size, n_features))
        all_P[used], all_Q[used] = P, Q
        return RMLTFLSolution(all_P, all_Q, n_iter, gap)
