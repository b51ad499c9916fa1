"""Equation 1 of Cheng et al. on Gram matrices: its scale and its solutions."""

import warnings
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.dispatch import fastest_build
from nimdtl._utils.parameters import check_number
from nimdtl._utils.types import Floats, Signs
from nimdtl.domains import Domains

PENALTIES = ("alpha_manifold", "alpha_similarity", "alpha_l1", "alpha_l21")
MAX_FEATURES = 5_000
_MAX_EPOCHS = 100_000
_kernel = fastest_build("mdtfs")


def domain_signs(domains: Domains) -> Signs:
    """Each row's sign in each domain, of shape (domains, rows), target first."""
    return np.vstack([domains.target, domains.tasks("mdtl")])


class Path(NamedTuple):
    """Solutions along a list of penalties."""

    coef: Floats
    n_iter: NDArray[np.int64]
    gap: Floats


@dataclass(frozen=True)
class MDTFSProblem:
    """The loss, as ``Σ_d (w_d' gram[d] w_d - 2 moment[d]' w_d) + constant``.

    `manifold` is each domain's ``X' L X``, with L the Laplacian of the graph that joins rows of
    the same class.
    """

    gram: Floats
    moment: Floats
    constant: float
    manifold: Floats | None = None

    def scales(self) -> Floats:
        """The natural size of each of `PENALTIES`. A sparse penalty of that size selects none."""
        diagonal = np.einsum("dff->df", self.gram)
        curvature = diagonal.sum()
        graph = 0 if self.manifold is None else np.einsum("dff->", self.manifold)
        scales = np.array(
            [
                curvature / graph if graph else 0,
                curvature / max(np.count_nonzero(diagonal), 1),
                2 * np.abs(self.moment).max(),
                2 * np.linalg.norm(self.moment, axis=0).max(),
            ]
        )
        return np.where(scales > 0, scales, 1.0)

    def solve(self, penalties: Floats, tol: float = 1e-8) -> Path:
        """Solve for each row of `PENALTIES`, each from the solution before it.

        The gaps are shares of the objective at zero.
        """
        check_number("tol", tol, "between 0 and 1", lambda share: 0 < share < 1)
        at_zero, parts = self.constant or 1.0, []
        runs = groupby(penalties.tolist(), lambda row: (row[0], any(row[2:])))
        for (weight, sparse), rows in runs:
            gram = self.gram + weight * self.manifold if weight else self.gram
            alphas = np.array([row[1:] for row in rows], float)
            if sparse:
                arguments = self.moment, self.constant, alphas, tol * at_zero, _MAX_EPOCHS
                parts.append(_kernel.solve_mdtfs(gram, *arguments))
            else:
                parts += [self._solve_smooth(gram, similarity, tol) for similarity in alphas[:, 0]]
        coef, n_iter, gap = map(np.concatenate, zip(*parts, strict=True))
        gap /= at_zero
        if not gap.max() <= tol:
            warnings.warn(
                f"MDTFS stopped at a duality gap of {gap.max():.2g}, above `tol`={tol:g}. "
                "Standardise the features, or raise `alpha_l1`, `alpha_l21` or `tol`.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return Path(coef, n_iter, gap)

    def _solve_smooth(self, gram: Floats, similarity: float, tol: float) -> Path:
        """With no sparse penalty the optimum solves a linear system; its residual is the gap."""
        shape, size = self.moment.shape, self.moment.size
        norm = np.linalg.norm(self.moment)
        if not norm:
            return Path(np.zeros((1, *shape)), np.zeros(1, np.int64), np.zeros(1))

        def curvature(flat: Floats) -> Floats:
            W = flat.reshape(shape)
            coupling = similarity * (W - W[0])
            coupling[0] = -coupling.sum(axis=0)
            return ((gram @ W[:, :, None])[:, :, 0] + coupling).ravel()

        steps: list[None] = []
        flat, _ = cg(
            LinearOperator((size, size), curvature, dtype=float),
            self.moment.ravel(),
            rtol=tol / 10,
            maxiter=_MAX_EPOCHS,
            callback=lambda _: steps.append(None),
        )
        residual = np.linalg.norm(curvature(flat) - self.moment.ravel()) / norm
        gap = residual * self.constant
        return Path(flat.reshape(1, *shape), np.array([len(steps)]), np.array([gap]))
