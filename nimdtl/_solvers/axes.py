"""Inner products and principal axes, without the axes that are only rounding noise."""

from functools import cached_property

import numpy as np

from nimdtl._utils.types import Floats

_ROUNDING = 1e-13


def row_dots(A: Floats, B: Floats) -> Floats:
    """The inner product of each row of `A` with the same row of `B`."""
    return np.einsum("ij,ij->i", A, B)


def principal_axes(gram: Floats, floor: float = _ROUNDING) -> tuple[Floats, Floats]:
    """A Gram matrix's eigenvalues above `floor` times the largest, rising, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    first = np.searchsorted(values, floor * values.max(initial=0), side="right")
    return values[first:], vectors[:, first:]


class Scatter:
    """Centred rows, whose XᵀX is computed once for many scalings of their columns."""

    def __init__(self, X: Floats) -> None:
        self.X, self.gram = X, None if X.shape[1] > len(X) else X.T @ X


class Components:
    """The principal components of rows times `scale`, smallest first, from the smaller Gram matrix.

    Its eigenvectors give either the `axes` or the `scores`. The other costs a product, and is
    computed on demand.
    """

    def __init__(
        self, rows: Scatter, scale: Floats | float = 1.0, floor: float = _ROUNDING
    ) -> None:
        self.X, self.scale, self.is_wide = rows.X, np.reshape(scale, (-1, 1)), rows.gram is None
        if rows.gram is None:
            scaled = self.X * scale
            gram = scaled @ scaled.T
        else:
            gram = rows.gram * scale * self.scale
        self.values, self._vectors = principal_axes(gram, floor)

    @cached_property
    def axes(self) -> Floats:
        """Orthonormal columns, with a row for each feature."""
        if self.is_wide:
            return self.X.T @ (self._vectors / np.sqrt(self.values)) * self.scale
        return self._vectors

    @cached_property
    def scores(self) -> Floats:
        """The scaled rows' coordinates on the axes."""
        if self.is_wide:
            return self._vectors * np.sqrt(self.values)
        return self.X @ (self._vectors * self.scale)
