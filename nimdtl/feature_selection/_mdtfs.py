"""Multi-domain transfer feature selection (Cheng et al. 2017)."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import row_dots
from nimdtl._solvers.dispatch import fastest_build
from nimdtl._utils.parameters import check_number
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base import CohortSelector, HeldOut
from nimdtl.domains import Domains
from nimdtl.feature_selection._choice import check_grid, check_penalty, rank_selections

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
        residual = np.linalg.norm(curvature(flat) - self.moment.ravel())
        gap = residual / (np.linalg.norm(self.moment) or 1) * self.constant
        return Path(flat.reshape(1, *shape), np.array([len(steps)]), np.array([gap]))


# All as shares of `MDTFSProblem.scales`.
_MANIFOLD = (0.1, 1.0, 10.0)
_PAPER_SIMILARITY = np.geomspace(1e-3, 1, 10)
_PAPER_SPARSITY = np.geomspace(0.4, 0.002, 10)
# How a default grid divides its sparsity between the L1 and the L2,1 penalty.
_SPARSITY_SPLIT = np.array([1.0, 3.0])


def given_penalties(model: Any) -> Floats:
    """The model's `PENALTIES`, with NaN for those that it is to tune."""
    values = [getattr(model, name) for name in PENALTIES]
    for name, value in zip(PENALTIES, values, strict=True):
        check_penalty(name, value)
    return np.array([np.nan if value is None else value for value in values], float)


def _serpentine(axes: Sequence[Floats]) -> Floats:
    """Every combination, ordered so that neighbours differ by one step on one axis."""
    if len(axes) == 1:
        return axes[0][:, None]
    rest = _serpentine(axes[1:])
    return np.vstack(
        [np.insert(rest[:: (-1) ** k], 0, value, axis=1) for k, value in enumerate(axes[0])]
    )


def penalty_grid(
    problem: MDTFSProblem, given: Floats, grid: str, default: Sequence[tuple[float, float]]
) -> Floats:
    """Rows of `PENALTIES`, in an order that suits warm starts.

    `default` lists the default grid's (similarity, sparsity), as shares of their scales.
    """
    check_grid(grid)
    if grid == "paper":
        shares = _serpentine([_PAPER_SPARSITY, _PAPER_SPARSITY, _PAPER_SIMILARITY])[:, ::-1]
    else:
        split = _SPARSITY_SPLIT * (given[2:] != 0)
        split /= split.sum() or 1
        shares = np.array([[similarity, *(sparsity * split)] for similarity, sparsity in default])
    shares = np.vstack([np.insert(shares, 0, weight, axis=1) for weight in _MANIFOLD])
    if len(problem.gram) == 1:
        shares[:, 1] = 0
    penalties = np.where(np.isnan(given), shares * problem.scales(), given)
    return np.array(list(dict.fromkeys(map(tuple, penalties.tolist()))))


class MDTFSFolds:
    """Builds the problem of all the rows, or of some of them.

    Parameters
    ----------
    X : ndarray of shape (rows, features)
    signs : ndarray of shape (domains, rows)
        0 outside a domain.
    fit_intercept : bool
        Whether to centre each domain's features and labels.
    manifold : bool
        Whether the problems need their manifold term.
    """

    def __init__(
        self, X: Floats, signs: Signs, fit_intercept: bool = True, manifold: bool = False
    ) -> None:
        self.X, self.signs, self.fit_intercept, self.manifold = X, signs, fit_intercept, manifold
        self.grams = np.array([self._gram(self.X[own] - self._centre(own)) for own in signs != 0])

    def _centre(self, members: Mask) -> Floats:
        return members @ self.X / max(members.sum(), 1) * self.fit_intercept

    def _gram(self, rows: Floats) -> Floats:
        return rows.T @ rows / len(self.signs)

    def _keep(self, gram: Floats, members: Mask, kept: Mask) -> None:
        """Subtract from a domain's XᵀX the members that are not `kept`, who are usually few."""
        before, after, whole = self._centre(members), self._centre(kept), gram.diagonal().copy()
        shift = kept.sum() ** 0.5 * (after - before)
        gram -= self._gram(np.vstack([self.X[members & ~kept] - before, shift]))
        if (gram.diagonal() < 1e-3 * whole).any():  # Too many digits were lost.
            gram[:] = self._gram(self.X[kept] - after)

    def _graph(self, signs: Signs) -> Floats:
        """XᵀLX, which is each class's scatter times its number of rows."""
        classes = [self.X[signs == side] for side in (-1, 1)]
        rows = np.vstack([(Z - Z.sum(axis=0) / max(len(Z), 1)) * len(Z) ** 0.5 for Z in classes])
        return rows.T @ rows

    def problem(self, rows: NDArray[np.intp] | None = None) -> MDTFSProblem:
        """The problem of the given rows; by default, of all."""
        kept = np.zeros(len(self.X), bool)
        kept[slice(None) if rows is None else rows] = True
        signs, n_domains = self.signs * kept, len(self.signs)
        members, grams = signs != 0, self.grams if kept.all() else self.grams.copy()
        for domain in np.flatnonzero((signs != self.signs).any(axis=1)):
            self._keep(grams[domain], self.signs[domain] != 0, members[domain])
        means = signs.sum(axis=1, keepdims=True) / members.sum(axis=1, keepdims=True).clip(1)
        labels = (signs - self.fit_intercept * means) * members
        moment, squares = labels @ self.X, row_dots(labels, labels)
        # Penalties are scaled to the moments, so a moment that is only rounding error is 0.
        sizes = n_domains * np.einsum("dff->df", grams)
        sizes += [own.sum() * self._centre(own) ** 2 for own in members]
        moment[moment**2 <= 1e-26 * squares[:, None] * sizes] = 0
        graph = np.array([self._graph(sign) for sign in signs]) if self.manifold else None
        return MDTFSProblem(grams, moment / n_domains, float(squares.mean()), graph)


_SPARSITIES = (0.6, 0.4, 0.28, 0.2, 0.14, 0.1, 0.05)
_DEFAULT_GRID = [(0.03, s) for s in _SPARSITIES] + [(1.0, s) for s in reversed(_SPARSITIES)]


@dataclass(eq=False, repr=False)
class MDTFSSelector(CohortSelector):
    """Choose features for the target together with its auxiliary tasks (Cheng et al., Eq. 1).

    It fits one weight vector per domain to labels of ±1, by minimising::

        (1/D) Σ_d ‖y_d − X_d w_d‖² + alpha_similarity Σ_d ‖w_target − w_d‖²
            + alpha_l1 Σ |W| + alpha_l21 Σ_features ‖W[feature]‖₂

    and keeps the features that have a weight in the target.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    alpha_similarity : float, optional
        The penalty on the differences between the target's weights and each auxiliary task's.
        For each penalty, 0 switches it off and None tunes it on the held-out AUC.
    alpha_l1 : float, optional
        The L1 penalty, which drops a feature from single domains.
    alpha_l21 : float, optional
        The L2,1 penalty, which drops a feature from all domains.
    standardize : bool, default=True
        Whether to z-score the features over all training rows.
    fit_intercept : bool, default=True
        Whether to centre each domain's features and labels.
    tol : float, default=1e-8
        The duality gap at which to stop, as a share of the objective at zero.
    alpha_manifold : float or None, default=0
        Adds ``alpha_manifold Σ_d w_d' X_d' L_d X_d w_d``, the term of M2TFS, where L is the
        Laplacian of the graph that joins rows of the same class. None tunes it.
    grid : {"default", "paper"}, default="default"
        The default keeps the fewest features whose AUC is within noise of the best. ``"paper"``
        tries ten values of each penalty, and keeps the best: 0.001 to 1 times the mean diagonal of
        XᵀX over the number of domains for `alpha_similarity`, and for the sparse ones 0.002 to 0.4
        times the value at which each alone selects nothing.
    cv : int, default=5
        Inner folds, by person.
    random_state : int, default=0
        Seeds the inner folds.

    Attributes
    ----------
    coef_ : ndarray of shape (domains, features)
        The target first. Per standard deviation, if `standardize`.
    support_ : ndarray of bool, of shape (features,)
        The selected features.
    auxiliary_ : list of Contrast
        The tasks of ``coef_[1:]``.
    alpha_similarity_, alpha_l1_, alpha_l21_, alpha_manifold_ : float
        The penalties used, whether given or tuned.
    dual_gap_ : float
        The final duality gap, in the units of `tol`.
    n_iter_ : int
        Passes over the features.

    References
    ----------
    Cheng et al. (2017). Multi-domain transfer learning for early diagnosis of Alzheimer's disease.
    Neuroinformatics, 15(2), 115-132. doi:10.1007/s12021-016-9318-5

    Examples
    --------
    >>> from nimdtl.feature_selection import MDTFSSelector
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(100)
    >>> selector = MDTFSSelector(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> selector.coef_.shape
    (3, 102)
    >>> "Left Hippocampus" in selector.get_feature_names_out()
    True
    """

    _max_features = MAX_FEATURES

    auxiliary: Any = None
    alpha_similarity: float | None = None
    alpha_l1: float | None = None
    alpha_l21: float | None = None
    standardize: bool = True
    fit_intercept: bool = True
    tol: float = 1e-8
    _: KW_ONLY
    alpha_manifold: float | None = 0.0
    grid: str = "default"
    cv: int = 5
    random_state: Any = 0

    def _select(self, X: Floats, domains: Domains) -> Mask:
        given = given_penalties(self)
        problems = MDTFSFolds(
            X, domain_signs(domains), self.fit_intercept, self.alpha_manifold != 0
        )
        problem = problems.problem()
        penalties = penalty_grid(problem, given, self.grid, _DEFAULT_GRID)
        path = problem.solve(penalties, self.tol)
        best = 0
        if len(penalties) > 1:
            auc = self._held_out(problems, domains, penalties).auc()
            sizes = np.count_nonzero(path.coef[:, 0], axis=1)
            best = int(rank_selections(auc, sizes, self.grid, domains)[0])
        for name, value in zip(PENALTIES, penalties[best], strict=True):
            setattr(self, f"{name}_", float(value))
        self.auxiliary_ = domains.auxiliary["mdtl"]
        self.coef_ = path.coef[best].copy()
        self.dual_gap_, self.n_iter_ = float(path.gap[best]), int(path.n_iter[best])
        return self.coef_[0] != 0

    def _held_out(self, problems: MDTFSFolds, domains: Domains, penalties: Floats) -> HeldOut:
        folds = domains.folds(self.cv, self.random_state)
        scores = [
            problems.problem(train).solve(penalties, self.tol).coef[:, 0] @ problems.X[test].T
            for train, test in folds
        ]
        return HeldOut.collect(scores, domains, folds)
