"""What a fitted model is: plain data that turns standardised features into a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nimdtl._solvers.axes import row_dots
from nimdtl._utils.types import Floats


class Scorer(Protocol):
    """Gives each row a score that rises towards the target's positive side."""

    def __call__(self, X: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class LinearScorer:
    """``X @ coef + intercept``."""

    coef: Floats
    intercept: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        # BLAS would round a row differently according to its place in the batch.
        return np.einsum("ij,j->i", X, self.coef) + self.intercept


@dataclass(frozen=True)
class Kernel:
    """A kernel on some of the columns, with scikit-learn's definitions."""

    kind: str = "linear"
    gamma: float = 1.0
    degree: int = 3
    columns: NDArray[np.intp] | None = None

    @classmethod
    def scaled(
        cls, kind: str, X: Floats, degree: int = 3, columns: NDArray[np.intp] | None = None
    ) -> "Kernel":
        """The kernel whose gamma is one over the columns' total variance."""
        variance = float((X if columns is None else X[:, columns]).var(axis=0).sum())
        return cls(kind, 1 / variance if variance else 1.0, degree, columns)

    def __call__(self, A: Floats, B: Floats) -> Floats:
        if self.columns is not None:
            A, B = A[:, self.columns], B[:, self.columns]
        return self.of_products(A @ B.T, row_dots(A, A)[:, None], row_dots(B, B))

    def weights(self, X: Floats, dual_coef: Floats) -> Floats:
        """A linear kernel's weights on all columns, from coefficients of the rows of `X`."""
        used = self.columns is None or np.bincount(self.columns, minlength=X.shape[1]) > 0
        return np.where(used, dual_coef @ X, 0.0)

    def of_products(self, products: Floats, left: Floats, right: Floats) -> Floats:
        """The kernel from inner products, and the squared lengths of their two sides."""
        if self.kind == "linear":
            return products
        if self.kind == "poly":
            return (self.gamma * products + 1) ** self.degree
        return np.exp(-self.gamma * np.maximum(left + right - 2 * products, 0))


@dataclass(frozen=True)
class KernelScorer:
    """``kernel(X, rows) @ dual_coef + intercept``. It holds subjects' rows."""

    kernel: Kernel
    rows: Floats
    dual_coef: Floats
    intercept: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        return self.kernel(X, self.rows) @ self.dual_coef + self.intercept


@dataclass(frozen=True)
class SumScorer:
    """A weighted sum of scorers."""

    parts: tuple[Scorer, ...]
    weights: Floats

    def __call__(self, X: Floats) -> Floats:
        return self.weights @ np.array([part(X) for part in self.parts])


def weighted_sum(parts: Sequence[Scorer], weights: Sequence[float] | Floats) -> Scorer:
    """Add scorers up, into a single linear one where all are linear."""
    weights = np.asarray(weights, float)
    linear = [part for part in parts if isinstance(part, LinearScorer)]
    if len(linear) < len(parts):
        return SumScorer(tuple(parts), weights)
    return LinearScorer(
        weights @ np.array([part.coef for part in linear]),
        float(weights @ [part.intercept for part in linear]),
    )


def dual_scorer(kernel: Kernel, X: Floats, dual_coef: Floats, intercept: float) -> Scorer:
    """A kernel expansion over the rows of `X`. A linear one keeps none of them."""
    if kernel.kind != "linear":
        used = dual_coef != 0
        return KernelScorer(kernel, X[used], dual_coef[used], float(intercept))
    return LinearScorer(kernel.weights(X, dual_coef), float(intercept))
