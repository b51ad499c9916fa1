"""Weighted ridge logistic regression, for many weightings and penalties at once."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import Components, Scatter, principal_axes, row_dots
from nimdtl._utils.types import Floats

_MAX_STEPS = 100


def maximise(
    objective: Callable[[Floats], float],
    derivatives: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    tol: float,
) -> Floats:
    """The maximum of a concave function. `derivatives` gives its gradient and negative Hessian.

    It stops when the squared Newton decrement is below `tol`.
    """
    point = start
    for _ in range(_MAX_STEPS):
        gradient, hessian = derivatives(point)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tol:
            return point + step
        reached = objective(point)
        while objective(point + step) < reached:
            step /= 2
        point = point + step
    raise ValueError("The regression did not converge. Use a stronger penalty (`alpha`).")


def fit_small_logistic(
    X: Floats, y: Floats, alpha: float, weight: Floats | float = 1.0, offset: Floats | float = 0.0
) -> Floats:
    """Ridge logistic regression on labels from 0 to 1, with no intercept of its own."""

    def log_joint(coef: Floats) -> float:
        log_odds = offset + X @ coef
        log_likelihood = np.sum(weight * (log_expit(log_odds) - (1 - y) * log_odds))
        return float(log_likelihood - alpha / 2 * coef @ coef)

    def derivatives(coef: Floats) -> tuple[Floats, Floats]:
        risk = expit(offset + X @ coef)
        hessian = (X.T * (weight * risk * (1 - risk))) @ X + alpha * np.eye(coef.size)
        return weight * (y - risk) @ X - alpha * coef, hessian

    return maximise(log_joint, derivatives, np.zeros(X.shape[1]), tol=1e-11)


_LEADING_AXES = 16
# Up to this many axes, finding them all is as quick.
_FEW_AXES = 100
_CACHED_ENTRIES = 2**16


class Design:
    """Rows on orthonormal `axes` of the features, beside an intercept.

    Each method takes a batch of vectors. A vector holds the intercept, then a coordinate for each
    axis, then whatever a subclass needs to reach the directions that the axes leave out.
    """

    def __init__(self, rotated: Floats, axes: Floats) -> None:
        self.axes, self.mean = axes, rotated.mean(axis=0)
        self.columns = np.vstack([np.ones(len(rotated)), (rotated - self.mean).T])
        self.squares = self.columns**2
        self.n_columns = self.size = len(self.columns)

    def gather(self, weights: Floats) -> Floats:
        """Weighted sums of the rows."""
        return weights @ self.columns.T

    def score_and_gather(self, vectors: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The scores, and the sums of the rows by their scores times `weights`."""
        scores = vectors @ self.columns
        return scores, self.gather(weights * scores)

    def diagonal(self, weights: Floats) -> Floats:
        """Weighted sums of the rows' squared coordinates."""
        return weights @ self.squares.T

    def model(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts."""
        along = vectors[:, 1 : self.n_columns]
        return along @ self.axes.T, vectors[:, 0] - along @ self.mean


class _LeadingAxesDesign(Design):
    """Approximate leading axes. All other directions share one entry of the preconditioner.

    A vector ends in the features' coefficients orthogonal to the axes. The choice of axes changes
    how many steps a fit takes, and not its solution.
    """

    def __init__(self, X: Floats, squared_norms: Floats) -> None:
        n_rows, n_features = X.shape
        step = max(_CACHED_ENTRIES // n_features, 32)
        self.X, self.blocks = X, [slice(k, k + step) for k in range(0, n_rows, step)]
        # One step of subspace iteration, from evenly spaced rows.
        start = X[np.arange(_LEADING_AXES) * n_rows // _LEADING_AXES]
        axes = np.linalg.qr((start @ X.T @ X).T)[0]
        projected = (axes.T @ X.T).T
        rotation = np.linalg.eigh(projected.T @ projected)[1]
        super().__init__(projected @ rotation, axes @ rotation)
        rest = np.maximum(squared_norms - row_dots(projected, projected), 0) / n_features
        self.squares = np.vstack([self.squares, rest])
        self.size += n_features
        self.entry = np.minimum(np.arange(self.size), self.n_columns)

    def diagonal(self, weights: Floats) -> Floats:
        return super().diagonal(weights)[:, self.entry]

    def _split(self, weights: Floats, sums: Floats) -> Floats:
        return np.concatenate([super().gather(weights), sums - sums @ self.axes @ self.axes.T], 1)

    def gather(self, weights: Floats) -> Floats:
        return self._split(weights, weights @ self.X)

    def score_and_gather(self, vectors: Floats, weights: Floats) -> tuple[Floats, Floats]:
        along, orthogonal = vectors[:, : self.n_columns], vectors[:, self.n_columns :]
        scores, sums = along @ self.columns, np.zeros(orthogonal.shape)
        # Each block is read from memory once, for both products.
        for rows in self.blocks:
            scores[:, rows] += orthogonal @ self.X[rows].T
            sums += (weights[:, rows] * scores[:, rows]) @ self.X[rows]
        return scores, self._split(weights * scores, sums)

    def model(self, vectors: Floats) -> tuple[Floats, Floats]:
        coef, intercept = super().model(vectors)
        return coef + vectors[:, self.n_columns :], intercept


def choose_design(X: Floats, weights: Floats) -> Design:
    """The cheapest coordinates for centred features, under these rows' weights.

    The time to find every axis grows with their number. With the leading axes alone, the number
    of steps grows with the square root of the condition number.
    """
    squared_norms = row_dots(X, X)
    condition = (weights @ squared_norms).max() / len(X)
    if min(X.shape) > max(_FEW_AXES, 10 * np.sqrt(condition)):
        return _LeadingAxesDesign(X, squared_norms)
    components = Components(Scatter(X))
    return Design(components.scores, components.axes)


_MAX_NEWTON_STEPS = 100
_MAX_CG_STEPS = 200
_MAX_HALVINGS = 40
# A step that lowers the loss by more than this share is tried at a greater length.
_LARGE_DECREMENT = 0.02


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """The quotient, or 0 for a problem that is already solved and has nothing to divide."""
    real = (top > 0) & (bottom > 1e-300)
    return np.divide(top, bottom, out=np.zeros(len(top)), where=real)[:, None]


def _newton_steps(
    design: Design, curvature: Floats, ridge: Floats, descent: Floats
) -> tuple[Floats, Floats]:
    """Each problem's inexact Newton step by conjugate gradients, and the change in its scores."""
    inverse = 1 / (design.diagonal(curvature) + ridge + 1e-300)
    step, moved, residual = np.zeros_like(descent), np.zeros_like(curvature), descent.copy()
    direction = residual * inverse
    norm = row_dots(residual, direction)
    threshold = 0.01 * norm
    for _ in range(_MAX_CG_STEPS):
        scores, product = design.score_and_gather(direction, curvature)
        product += ridge * direction
        length = _ratio(norm, row_dots(direction, product))
        step += length * direction
        moved += length * scores
        residual -= length * product
        scaled = residual * inverse
        previous, norm = norm, row_dots(residual, scaled)
        if (norm <= threshold).all():
            break
        direction = scaled + _ratio(norm, previous) * direction
    return step, moved


def _solve(design: Design, signs: Floats, weights: Floats, tol: float) -> Floats:
    """Minimise ``weights @ log(1 + exp(-signs * scores)) + |coef|² / 2``, row by row."""

    def odds_of_error(scores: Floats) -> Floats:
        return np.exp(np.minimum(-signs * scores, 700))

    def step_length(step: Floats, moved: Floats) -> Floats:
        """Newton's estimate of the best step length, which exceeds 1 far from the solution."""
        odds = odds_of_error(scores + moved)
        residual = weights * (odds / (1 + odds))
        slope = row_dots(residual * signs, moved) - row_dots(ridge * step, coef + step)
        curvature = row_dots(residual / (1 + odds), moved * moved) + row_dots(ridge * step, step)
        return 1 + np.minimum(_ratio(slope, curvature), 2)

    ridge = np.append(0, np.ones(design.size - 1))
    solution, coef = np.zeros((2, len(weights), design.size))
    rows, scores = np.arange(len(weights)), np.zeros(weights.shape)
    loss, error_probability = np.log(2) * weights.sum(axis=1), np.full(weights.shape, 0.5)
    for _ in range(_MAX_NEWTON_STEPS):
        residual = weights * error_probability
        descent = design.gather(signs * residual) - ridge * coef
        step, moved = _newton_steps(design, residual * (1 - error_probability), ridge, descent)
        decrement, before = row_dots(descent, step), loss
        solution[rows] = coef + step
        active = decrement > tol * tol * loss
        if not active.any():
            return solution
        if not active.all():
            rows, signs, weights, coef, scores, step, moved, decrement, before = (
                part[active]
                for part in (rows, signs, weights, coef, scores, step, moved, decrement, before)
            )
        if (decrement > _LARGE_DECREMENT * before).any():
            factor = step_length(step, moved)
            step, moved = factor * step, factor * moved
        for _ in range(_MAX_HALVINGS):
            odds, trial = odds_of_error(scores + moved), coef + step
            loss = row_dots(weights, np.log1p(odds)) + row_dots(ridge * trial, trial) / 2
            too_long = loss > before * (1 + 1e-13) - 0.1 * decrement
            if not too_long.any():
                break
            for part in (step, moved, decrement):
                part[too_long] /= 2
        error_probability = odds / (1 + odds)
        coef += step
        scores += moved
    warnings.warn("Logistic regression has not converged. Lower `C`.", ConvergenceWarning, 2)
    solution[rows] = coef
    return solution


def fit_logistic(
    X: Floats,
    signs: NDArray[np.int8],
    C: float | Floats = 1.0,
    sample_weight: Floats | None = None,
    *,
    precomputed: bool = False,
    tol: float = 1e-6,
) -> tuple[Floats, Floats]:
    """Fit scikit-learn's `LogisticRegression`, with its free intercept.

    `C`, of shape (...), and `signs` and `sample_weight`, of shape (..., rows), broadcast against
    each other. All the fits share one set of principal axes, where a diagonal preconditioner is
    nearly exact, and each of their steps shares one pass over `X`.

    Returns coefficients of shape (..., features) and intercepts of shape (...). With
    `precomputed`, `X` is a kernel matrix, and there is a coefficient for each row.

    Examples
    --------
    >>> X, signs = np.array([[0.0], [1], [2], [3]]), np.array([-1, 1, -1, 1])
    >>> coef, intercept = fit_logistic(X, signs, C=np.array([0.1, 10]))
    >>> coef.round(2).tolist()
    [[0.09], [0.82]]
    """
    if precomputed:
        # Features whose inner products are the kernel.
        values, vectors = principal_axes(X)
        coef, intercept = fit_logistic(vectors * np.sqrt(values), signs, C, sample_weight, tol=tol)
        return coef / np.sqrt(values) @ vectors.T, intercept
    weights = np.asarray(C, float)[..., None] * (1 if sample_weight is None else sample_weight)
    shape = np.broadcast_shapes(weights.shape, signs.shape)
    sides, weights = (np.broadcast_to(a, shape).reshape(-1, len(X)) for a in (1.0 * signs, weights))
    mean = X.mean(axis=0)
    design = choose_design(np.subtract(X, mean, order="C"), weights)
    coef, intercept = design.model(_solve(design, sides, weights, tol))
    return coef.reshape(*shape[:-1], -1), (intercept - coef @ mean).reshape(shape[:-1])
