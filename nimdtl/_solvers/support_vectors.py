"""The support vector machine, plain or adaptive, on features or on a kernel matrix."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.dispatch import fastest_build
from nimdtl._utils.types import Floats

# In units of the margin. The solver aims for the first; rounding may stop it short of that.
_TOLERANCE = 1e-9
_ACCEPTED_VIOLATION = 1e-4
_STEPS_PER_ROW = 200
_kernel = fastest_build("svm")


@dataclass(frozen=True)
class SVMFit:
    """Solutions whose score is ``offset(x) + dual_coef @ kernel(rows, x) + intercept``.

    Attributes
    ----------
    dual_coef : ndarray of shape (..., rows)
        Each row's multiplier times its sign.
    intercept, n_iter, violation : ndarray of shape (...)
        `n_iter` counts the steps of the exact method, after the descent that starts it.
        `violation` is the largest breach of the optimality conditions, in units of the margin.
    """

    dual_coef: Floats
    intercept: Floats
    n_iter: NDArray[np.int64]
    violation: Floats


def balanced_weights(signs: NDArray[Any]) -> Floats:
    """Weights with a mean of 1, under which both classes weigh the same."""
    positive = signs > 0
    n_positive = np.count_nonzero(positive)
    return len(signs) / 2 / np.where(positive, n_positive, len(signs) - n_positive)


def fit_svm(
    rows: Floats,
    signs: NDArray[Any],
    C: ArrayLike = 1.0,
    *,
    precomputed: bool = False,
    offset: Floats | None = None,
    sample_weight: Floats | None = None,
    start: Floats | None = None,
) -> SVMFit:
    """Minimise ``‖u‖² / 2 + C Σ weight · hinge(sign · (offset + u'Φ(x) + intercept))``.

    Parameters
    ----------
    rows : ndarray of shape (rows, features), or (rows, rows) if `precomputed`
    signs : ndarray of -1 and +1
    C : float, or array of shape (problems,)
        Several problems are solved in order, each from the solution before it.
    precomputed : bool
        Whether `rows` is a positive semi-definite kernel matrix.
    offset : ndarray of shape (rows,) or (problems, rows), optional
        The scores of the classifier that an adaptive SVM corrects.
    sample_weight : ndarray of shape (rows,), optional
    start : ndarray of shape (rows,), optional
        A guess at `dual_coef`, such as a similar problem's. It need not be feasible.

    Examples
    --------
    >>> X = np.array([[0.0], [1.0], [3.0]])
    >>> fit = fit_svm(X, np.array([-1, -1, 1]), C=10)
    >>> (fit.dual_coef @ X).round(6).tolist(), round(float(fit.intercept), 6)
    ([1.0], -2.0)
    """
    rows, costs = np.ascontiguousarray(rows, float), np.asarray(C, float)
    n_rows = len(signs)
    if len(rows) != n_rows or not n_rows or (precomputed and rows.shape[1] != n_rows):
        raise ValueError(f"An SVM got data of shape {rows.shape} for {n_rows} labels.")
    if not (costs.min() > 0 and np.isfinite(costs.max())):
        raise ValueError(f"`C` must be positive and finite; got {C!r}.")
    if not precomputed and not 0 < rows.shape[1] <= n_rows:
        rows, precomputed = rows @ rows.T, True
    targets = np.subtract(signs, 0 if offset is None else offset, dtype=float)
    if not np.isfinite(np.vdot(rows, rows) + np.vdot(targets, targets)):
        raise ValueError("An SVM needs finite features and offsets. Standardise the features.")
    shape = costs.shape or targets.shape[:-1]
    n_problems = shape[0] if shape else 1
    solved = _kernel.solve_svms(
        rows,
        precomputed,
        np.multiply(signs, 1 if sample_weight is None else sample_weight, dtype=float),
        np.full(n_problems, costs),
        np.full((n_problems, n_rows), targets),
        np.zeros(n_rows) if start is None else np.ascontiguousarray(start, float).reshape(n_rows),
        _TOLERANCE,
        _STEPS_PER_ROW * n_rows,
    )
    fit = SVMFit(*(part.reshape(shape + part.shape[1:]) for part in solved))
    if not fit.violation.max() <= _ACCEPTED_VIOLATION:
        warnings.warn(
            f"The SVM stopped {fit.violation.max():.2g} margins before reaching its optimum. "
            "Standardise the features, or lower `C`.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return fit
