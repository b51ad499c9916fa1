"""Optimal transport: entropic plans, their class penalties, and exact plans."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import principal_axes, row_dots
from nimdtl._solvers.dispatch import fastest_build
from nimdtl._utils.parameters import check_choice, check_number
from nimdtl._utils.types import Floats

__all__ = ["Transport", "sinkhorn", "solve_transport"]


PENALTIES = (None, "lpl1", "l1l2")
# 3.2 GB for each matrix of this size, of which a solve holds two to five.
MAX_PAIRS = 400_000_000
# A fraction of the mass that is far below rounding error.
_NEGLIGIBLE = 1e-30
# Weights that were normalised in single precision are this far off.
_MASS_TOL = 1e-5

_kernels = fastest_build("sinkhorn")


@dataclass(frozen=True)
class Transport:
    """A solved transport problem.

    Parameters
    ----------
    plan : ndarray of shape (rows, columns)
        The mass that moves from each row to each column.
    potential : ndarray
        The columns' dual potential, in the cost's units; under ``"l1l2"``, the rows'.
    n_iter : int
        How often the marginals were computed; 0 for an exact plan.
    residual : float
        The sum of absolute errors in the marginals, as a share of the mass. Under ``"lpl1"``,
        the square of the share that the last round moved, if that is more.

    Examples
    --------
    >>> from nimdtl.transport import solve_transport
    >>> solved = solve_transport([0.5, 0.5], [0.25, 0.75], [[0, 1], [1, 0]], reg=0.5)
    >>> solved.plan.shape, solved.residual < 1e-9
    ((2, 2), True)
    """

    plan: Floats
    potential: Floats
    n_iter: int
    residual: float


def check_plan_settings(reg: Any, penalty: Any, eta: Any) -> None:
    """Refuse an invalid regularisation or penalty."""
    check_choice("penalty", penalty, PENALTIES)
    for name, value in (("reg", reg), ("eta", eta)):
        rule = "0 or a finite positive number"
        check_number(name, value, rule, lambda x: x == 0 or 1e-100 < float(x) < 1e100)
    if penalty and reg == 0:
        raise ValueError(f"The penalty {penalty!r} needs `reg` above 0. Raise it, or drop one.")


def _vector(values: ArrayLike, name: str, size: int) -> Floats:
    vector = np.asarray(values, float)
    if vector.shape != (size,) or not np.isfinite(vector).all():
        raise ValueError(
            f"`{name}` must hold {size} finite numbers, to match the cost `M`; "
            f"it has shape {vector.shape} and {np.sum(~np.isfinite(vector))} that are not finite."
        )
    return vector


def _shares(weights: ArrayLike, name: str, size: int) -> tuple[Floats, float]:
    weights = _vector(weights, name, size)
    mass = float(weights.sum())
    if weights.min() < 0 or mass == 0:
        raise ValueError(f"The weights `{name}` must not be negative, nor all zero.")
    return weights / mass, mass


def _sort_by_class(
    labels: ArrayLike | None, rows: NDArray[np.intp], n_rows: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows in order of class, and the bounds of the classes among them."""
    if np.shape(labels) != (n_rows,):  # type: ignore[arg-type]
        raise ValueError(f"A penalty needs `labels`: the class of each of the {n_rows} rows.")
    codes = np.unique(np.asarray(labels)[rows], return_inverse=True)[1]
    return rows[np.argsort(codes, kind="stable")], np.append(0, np.bincount(codes).cumsum())


def _solve_exact(a: Floats, b: Floats, cost: Floats) -> tuple[Floats, Floats, int, float]:
    import ot

    if not np.isfinite(cost).all():
        raise ValueError("The cost `M` holds NaN or infinity. Give a forbidden pair a large cost.")
    plan, log = ot.emd(a, b, cost, numItermax=max(100_000, 100 * cost.size), log=True)
    error = np.abs(plan.sum(axis=0) - b).sum() + np.abs(plan.sum(axis=1) - a).sum()
    return plan, log["v"], 0, float(error)


def solve_transport(
    a: ArrayLike,
    b: ArrayLike,
    M: ArrayLike,
    reg: float,
    *,
    labels: ArrayLike | None = None,
    penalty: str | None = None,
    eta: float = 0.1,
    tol: float = 1e-9,
    max_iter: int = 10_000,
    warmstart: ArrayLike | None = None,
) -> Transport:
    """Solve the problem of `sinkhorn`, and also report its convergence.

    Parameters
    ----------
    a : array-like of shape (rows,)
        The source's weights. Zeros are allowed.
    b : array-like of shape (columns,)
        The destination's weights, with the same sum as `a`.
    M : array-like of shape (rows, columns)
        Finite costs. Divided by their median, they give `reg` a meaning across data sets.
    reg : float
        The entropy's weight. 0 gives the exact plan, through POT.
    labels : array-like of shape (rows,), optional
        The rows' classes, for `penalty`. Any value is a class, -1 too.
    penalty : {None, "lpl1", "l1l2"}, default=None
        Adds, for each column and class, ``eta * sqrt(the class's mass + 0.001)`` or ``eta *
        (the norm of the class's entries)``. The first is not convex: its minimum is a local one.
    eta : float, default=0.1
        The penalty's weight.
    tol : float, default=1e-9
        The bound on the sum of absolute errors in the marginals, as a share of the mass.
    max_iter : int, default=10000
        Past this, the last plan is returned with a ConvergenceWarning.
    warmstart : array-like, optional
        The `potential` of a similar problem with the same penalty.

    Returns
    -------
    Transport
        The plan, its dual potential, the iterations and the residual.

    Examples
    --------
    >>> from nimdtl.transport import solve_transport
    >>> a, b, M = [0.5, 0.5], [0.25, 0.75], [[0, 1], [1, 0]]
    >>> first = solve_transport(a, b, M, reg=0.5)
    >>> solve_transport(a, b, M, reg=0.5, warmstart=first.potential).n_iter
    1
    """
    check_plan_settings(reg, penalty, eta)
    if not (tol > 0 and max_iter >= 1):
        raise ValueError(f"`tol` and `max_iter` must be positive; got {tol} and {max_iter}.")
    M = np.asarray(M)
    if M.ndim != 2 or not 0 < M.size <= MAX_PAIRS:
        raise ValueError(
            f"The cost `M` must be a matrix of 1 to {MAX_PAIRS:,} entries; got shape {M.shape}."
        )
    n_rows, n_columns = M.shape
    (a, mass), (b, other_mass) = _shares(a, "a", n_rows), _shares(b, "b", n_columns)
    if abs(mass - other_mass) > _MASS_TOL * mass:
        raise ValueError(f"`a` sums to {mass:g} and `b` to {other_mass:g}. Make the sums equal.")

    rows, columns = np.flatnonzero(a > _NEGLIGIBLE), np.flatnonzero(b > _NEGLIGIBLE)
    solve = _kernels.solve_entropic
    class_terms: tuple[Any, ...] = ()
    if penalty:
        rows, class_start = _sort_by_class(labels, rows, n_rows)
        if eta and penalty == "lpl1":
            solve, class_terms = _kernels.solve_lpl1, (class_start, eta, mass)
        elif eta:
            solve, class_terms = _kernels.solve_l1l2, (class_start, eta)
    dual, n_dual = (rows, n_rows) if solve is _kernels.solve_l1l2 else (columns, n_columns)
    if warmstart is not None:
        warmstart = _vector(warmstart, "warmstart", n_dual)[dual]

    whole = np.array_equal(rows, np.arange(n_rows)) and columns.size == n_columns
    # Whole rows are copied many times faster than pairs.
    pairs: Any = rows if columns.size == n_columns else np.ix_(rows, columns)
    problem = a[rows], b[columns], np.ascontiguousarray(M if whole else M[pairs], float)
    if reg == 0:
        part, potential, n_iter, residual = _solve_exact(*problem)
    else:
        part, potential, n_iter, residual = solve(
            *problem, reg, tol, max_iter, warmstart, *class_terms
        )
    if reg and residual > tol:
        warnings.warn(
            f"Transport stopped after {n_iter} iterations at a residual of {residual:.1e}, above "
            f"tol={tol:g}. Raise `reg` or `max_iter`, or divide the cost by its median.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if abs(mass - 1) > 1e-15:
        part *= mass
    plan = part
    if not whole:
        plan = np.zeros(M.shape)
        plan[pairs] = part
    full_potential = np.zeros(n_dual)
    full_potential[dual] = potential
    return Transport(plan, full_potential, n_iter, residual)


def sinkhorn(
    a: ArrayLike,
    b: ArrayLike,
    M: ArrayLike,
    reg: float,
    *,
    labels: ArrayLike | None = None,
    penalty: str | None = None,
    eta: float = 0.1,
    tol: float = 1e-9,
    max_iter: int = 10_000,
) -> Floats:
    """Find the plan G from `a` to `b` that minimises ``<G, M> + reg * sum(G log G)``.

    Parameters
    ----------
    a : array-like of shape (rows,)
        The source's weights. Zeros are allowed.
    b : array-like of shape (columns,)
        The destination's weights, with the same sum as `a`.
    M : array-like of shape (rows, columns)
        Finite costs. Divided by their median, they give `reg` a meaning across data sets.
    reg : float
        The entropy's weight. 0 gives the exact plan, through POT.
    labels : array-like of shape (rows,), optional
        The rows' classes, for `penalty`. Any value is a class, -1 too.
    penalty : {None, "lpl1", "l1l2"}, default=None
        Adds, for each column and class, ``eta * sqrt(the class's mass + 0.001)`` or ``eta *
        (the norm of the class's entries)``. The first is not convex: its minimum is a local one.
    eta : float, default=0.1
        The penalty's weight.
    tol : float, default=1e-9
        The bound on the sum of absolute errors in the marginals, as a share of the mass.
    max_iter : int, default=10000
        Past this, the last plan is returned with a ConvergenceWarning.

    Returns
    -------
    ndarray of shape (rows, columns)
        The plan: the mass that moves from each row to each column.

    References
    ----------
    Cuturi, M. (2013). Sinkhorn distances: lightspeed computation of optimal transport. Advances in
    Neural Information Processing Systems, 26.

    Courty, N., Flamary, R., Tuia, D. and Rakotomamonjy, A. (2017). Optimal transport for domain
    adaptation. IEEE Transactions on Pattern Analysis and Machine Intelligence, 39(9), 1853-1865.

    Examples
    --------
    >>> from nimdtl.transport import sinkhorn
    >>> sinkhorn([0.5, 0.5], [0.25, 0.75], [[0, 1], [1, 0]], reg=0.01).round(3).tolist()
    [[0.25, 0.25], [0.0, 0.5]]
    """
    return solve_transport(
        a, b, M, reg, labels=labels, penalty=penalty, eta=eta, tol=tol, max_iter=max_iter
    ).plan


MAPPINGS = ("gaussian", "linear", "entropic", "nearest")
# The ridge penalty per feature, on z-scores. Accuracy is similar from a fifth to twice this.
_MAP_RIDGE = 1.5


def nearness(A: Floats, B: Floats) -> Floats:
    """Minus the squared distances, up to a constant for each row of `A`: ``2 a·b - |b|²``."""
    products = 2 * A @ B.T
    products -= row_dots(B, B)
    return products


@dataclass(frozen=True)
class LinearMap:
    """``X @ matrix + offset``. It holds no subject's row."""

    matrix: Floats
    offset: Floats

    @classmethod
    def fit(cls, X: Floats, displacements: Floats) -> "LinearMap":
        """Ridge regression, which shrinks the map towards a plain shift."""
        mean = X.mean(axis=0)
        centred = X - mean
        gram = _gram_plus(centred.T, _MAP_RIDGE * X.shape[1])
        matrix = cho_solve(cho_factor(gram), centred.T @ displacements)
        return cls(matrix, displacements.mean(axis=0) - mean @ matrix)

    def __call__(self, X: Floats) -> Floats:
        return X @ self.matrix + self.offset

    def weight_change(self, weights: Floats) -> Floats:
        """What a linear score of moved rows adds to its weights on the rows themselves."""
        return self.matrix @ weights


@dataclass(frozen=True)
class EntropicMap:
    """Moves a row to the mean of the destinations, weighted as in the entropic plan."""

    destinations: Floats
    log_weights: Floats
    temperature: float

    def __call__(self, X: Floats) -> Floats:
        logits = nearness(X, self.destinations) / self.temperature + self.log_weights
        return softmax(logits, axis=1) @ self.destinations - X


@dataclass(frozen=True)
class NearestMap:
    """Gives a row the displacement of the nearest training subject."""

    origins: Floats
    displacements: Floats

    def __call__(self, X: Floats) -> Floats:
        return self.displacements[nearness(X, self.origins).argmax(axis=1)]


# Added to both correlation matrices' diagonals, so that only their large factors are matched.
_RIDGE = 4.0
# A feature that is constant in one domain must not be stretched without limit.
_VARIANCE_FLOOR = 0.02


def _gram_plus(rows: Floats, diagonal: float) -> Floats:
    gram = rows @ rows.T
    gram.flat[:: len(gram) + 1] += diagonal
    return gram


def monge_product(U: Floats, V: Floats) -> Callable[[Floats], Floats]:
    """What multiplies rows by the symmetric positive A with ``A (I + UᵀU) A = I + VᵀV``.

    With RᵀR the first covariance and D the second, A is R⁻¹ (R D Rᵀ)^½ R⁻ᵀ. `U` may lack its last
    columns, which are then zero.
    """
    n, k = U.shape
    if n + len(V) < k:
        # Outside the rows' span nothing moves. Within it, their coordinates are their Gram
        # matrix's Cholesky factor. The rows are dependent, so it gets a rounding error's ridge.
        rows = np.vstack([U, V])
        gram = _gram_plus(rows, 1e-13 * (1 + np.vdot(rows, rows)))
        lower = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        within = monge_product(lower[:n, :n], lower[n:])
        solve = partial(solve_triangular, lower, lower=True, check_finite=False)

        def product(X: Floats) -> Floats:
            coordinates = solve((X @ rows.T).T).T
            return X + solve((within(coordinates) - coordinates).T, trans="T").T @ rows

        return product
    R, whitened = cholesky(_gram_plus(U.T, 1)), _gram_plus(V.T, 1)
    whitened[:k] = R @ whitened[:k]
    whitened[:, :k] = whitened[:, :k] @ R.T
    values, half = principal_axes(whitened, floor=0)
    half *= values**0.25
    half[:k] = solve_triangular(R, half[:k], check_finite=False)
    return lambda X: np.linalg.multi_dot([X, half, half.T])


def _scales(source: Floats, destination: Floats) -> tuple[Floats, Floats]:
    """Each feature's standard deviation in both domains, from centred rows.

    Their log ratios are shrunk towards the mean one, by the share of their variance that
    sampling explains.
    """
    counts = np.array([len(source), len(destination)])
    variances = np.array([np.einsum("ij,ij->j", X, X) / len(X) for X in (source, destination)])
    variances += _VARIANCE_FLOOR * variances.mean(axis=0) + 1e-12
    log_ratio = np.log(variances[1] / variances[0])
    noise = np.sum(2 / np.maximum(counts - 2, 1))
    log_ratio -= noise / max(log_ratio.var(), noise) * (log_ratio - log_ratio.mean())
    ratio = np.exp(log_ratio)
    pooled = np.average([variances[0] * ratio, variances[1]], axis=0, weights=counts)
    return np.sqrt(pooled / ratio), np.sqrt(pooled)


class GaussianMap:
    """Matches the means, each feature's spread, and the correlations.

    `source` and `destination` are the rows' deviations from their own class's mean, so that
    the difference between the classes is not treated as a scanner effect. The map is linear, but
    its matrix of features by features is formed only to be stored.
    """

    def __init__(
        self, source_mean: Floats, source: Floats, destination_mean: Floats, destination: Floats
    ) -> None:
        self.source_mean, self.destination_mean = source_mean, destination_mean
        self.before, self.after = _scales(source, destination)
        self.monge = monge_product(
            source / (self.before * np.sqrt(_RIDGE * len(source))),
            destination / (self.after * np.sqrt(_RIDGE * len(destination))),
        )

    def __call__(self, X: Floats) -> Floats:
        moved = self.monge((X - self.source_mean) / self.before) * self.after
        return moved + self.destination_mean - X

    def weight_change(self, weights: Floats) -> Floats:
        """What a linear score of moved rows adds to its weights on the rows themselves."""
        return self.monge(weights[None] * self.after)[0] / self.before - weights

    def stored(self) -> LinearMap:
        """The same map, without the subjects' rows."""
        offset = self(np.zeros((1, self.before.size)))[0]
        return LinearMap(self(np.eye(offset.size)) - offset, offset)


Map = GaussianMap | LinearMap | EntropicMap | NearestMap
