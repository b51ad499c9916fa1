"""Robust multi-label transfer feature learning, as Liu et al. (2022) use it.

With a row of Y, P and Q for each task, the target first, Eq. 1 of Liu et al. (2022) is

    tr(Rᵀ A R) + alpha_features Σ ‖P[:, feature]‖ + alpha_tasks Σ ‖Q[task]‖,   R = Y − (P + Q) Xᵀ,

where A = I + alpha_similarity × the Laplacian of the star that joins each task to the target.
"""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.linalg import norm
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import Components, Scatter
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.parameters import check_choice, check_number, check_positive
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base import LinearScorer, auc, cross_score
from nimdtl.domains import Domains, count_people, deal_folds
from nimdtl.feature_selection._choice import (
    ScopedSelector,
    check_grid,
    check_penalty,
    rank_selections,
)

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


class RMLTFLProblem:
    """Eq. 1 on the target's rows and their multi-bit labels, for any penalties and tasks.

    It keeps only YYᵀ, YX and the eigenvectors of XᵀX, so no step's time grows with the rows.
    """

    def __init__(self, X: Floats, Y: Floats, centre: bool) -> None:
        deviations = Y - Y.mean(axis=1, keepdims=True)
        norms = norm(deviations, axis=1)
        self.agreement = deviations[1:] @ deviations[0] / np.maximum(norms[1:] * norms[0], 1e-100)
        if centre:
            # A row is subtracted first, so that a constant column becomes exactly zero.
            X = X - X[0]
            X, Y = X - X.mean(axis=0), deviations
        self.n_rows, self.label_products, self.moments = len(X), Y @ Y.T, Y @ X
        components = Components(Scatter(X))
        # Rounding must not give a constant feature a weight.
        self.axes = components.axes * X.any(axis=0, keepdims=True).T
        self.variances = components.values
        self._latest: dict[bytes, RMLTFLSolution] = {}

    def gradient(self, W: Floats, A: Floats, used: Mask) -> Floats:
        """The smooth part's gradient by P, and by Q, at W = P + Q for the `used` rows of Y."""
        return 2 * A @ ((W @ self.axes * self.variances) @ self.axes.T - self.moments[used])

    def gradient_norms(self, W: Floats, alpha_similarity: float, tasks: Mask, axis: int) -> Floats:
        """The norms of that gradient, by feature (axis 0) or by task (axis 1)."""
        used = np.append(True, tasks)
        A = coupling_matrix(used.sum(), alpha_similarity)
        return norm(self.gradient(W[used], A, used), axis=axis)

    def _duality_gap(self, P: Floats, Q: Floats, A: Floats, used: Mask, penalties: Floats) -> float:
        """The gap to the dual point 2 s A R, relative to the primal.

        s is the largest scale, up to 1, at which no feature's and no task's gradient has a norm
        above its penalty. The dual's value there is 2 s tr(Rᵀ A Y) − s² tr(Rᵀ A R).
        """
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

    def solve(self, penalties: Floats, tasks: Mask, tol: float) -> RMLTFLSolution:
        """Minimise Eq. 1 by ADMM, from these tasks' last solution. The others get no weights."""
        used, start = np.append(True, tasks), self._latest.get(tasks.tobytes())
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
        self._latest[tasks.tobytes()] = solution = RMLTFLSolution(all_P, all_Q, n_iter, gap)
        return solution

    def fit(
        self, penalties: Floats, tasks: Mask, rule: str | None, tol: float
    ) -> tuple[RMLTFLSolution, Mask, Floats]:
        """Solve, drop tasks by `rule`, and solve again.

        Returns the solution, the tasks kept, and the norms of Q's columns in the first solve.
        """
        first = self.solve(penalties, tasks, tol)
        norms = np.linalg.norm(first.Q, axis=1)
        kept = tasks
        if rule == "zero":
            kept = tasks & (norms[1:] > 0)
        elif rule == "outlying":
            # The most informative task often has a large column too, but agrees with the target.
            agrees = self.agreement * np.sqrt(self.n_rows) > _CRITICAL_Z
            kept = tasks & (agrees | (norms[1:] <= norms[0]))
        return first if (kept == tasks).all() else self.solve(penalties, kept, tol), kept, norms

    def ridge_weights(self, support: Mask) -> Floats:
        """The target's ridge regression on some features, by which a selection is judged."""
        root = self.axes[support] * np.sqrt(self.variances)
        gram, weights = root @ root.T, np.zeros(support.size)
        ridge = (gram.trace() / self.n_rows + 1e-100) * np.eye(len(gram))
        weights[support] = np.linalg.solve(gram + ridge, self.moments[0, support])
        return weights


DROP_RULES = ("outlying", "zero", None)
# A one-sided test at 1%.
_CRITICAL_Z = 2.33
_TASK_FOLDS = 5


def _task_model(
    X: Floats, signs: Signs, train: NDArray[np.intp] | slice = slice(None)
) -> LinearScorer:
    """Logistic regression on a task's rows, or on some of them, with balanced classes."""
    variance = (X - X[0]).var(axis=0).sum()
    if not variance:
        return LinearScorer(np.zeros(X.shape[1]))
    weights = balanced_weights(signs)
    coef, intercept = fit_logistic(X[train], signs[train], 4 / variance, weights[train], tol=1e-3)
    return LinearScorer(coef, float(intercept))


def multi_bit_labels(X: Floats, domains: Domains) -> Floats:
    """The target's labels, then each auxiliary task's predictions: (1 + tasks, target rows)."""
    in_target = domains.target != 0
    labels = [domains.target[in_target]]
    for signs in domains.tasks("rmltfl"):
        scores = np.zeros(in_target.sum())
        if signs.min() < 0 < signs.max():
            scores = _task_model(X[signs != 0], signs[signs != 0])(X[in_target])
        labels.append(np.where(scores > 0, 1, -1))
    return np.array(labels, float)


def own_task_auc(X: Floats, domains: Domains) -> tuple[Floats, Mask]:
    """Each auxiliary task's AUC on its own held-out people, and whether that beats chance."""
    tasks = domains.tasks("rmltfl")
    aucs, learnable = np.full(len(tasks), 0.5), np.zeros(len(tasks), bool)
    for k, task in enumerate(tasks):
        n_negative, n_positive = count_people(task, domains.person)
        n_folds = min(_TASK_FOLDS, n_negative, n_positive)
        if n_folds < 2:
            continue
        own = task != 0
        rows, signs = X[own], task[own]
        folds = deal_folds(signs, domains.label[own], domains.person[own], n_folds, 0)
        aucs[k] = np.mean(
            [auc(_task_model(rows, signs, train)(rows[test]), signs[test]) for train, test in folds]
        )
        # Twice the variance of a fixed score's AUC, because the folds train on each other.
        standard_error = np.sqrt((1 / n_negative + 1 / n_positive) / 6)
        learnable[k] = aucs[k] > 0.5 + _CRITICAL_Z * standard_error
    return aucs, learnable


_PENALTIES = ("alpha_features", "alpha_tasks", "alpha_similarity")
# The first two are fractions of the smallest penalty that makes P zero, and Q zero.
_GRIDS: dict[str, tuple[Any, Any, Any]] = {
    "default": ((0.5, 0.33, 0.22, 0.15, 0.1), (0.9, 0.7), (0.0, 0.5)),
    "paper": (
        np.geomspace(0.7, 0.02, 10),
        np.linspace(1.0, 0.55, 10),
        np.append(0, np.geomspace(0.01, 3, 9)),
    ),
}
_SEARCH_TOL = 1e-3


def _given_or(given: float | None, shares: Any, largest: float = 1.0) -> Floats:
    """A penalty's values: the one that was given, or shares of the largest that matters."""
    return np.multiply(shares, largest) if given is None else np.array([given], float)


class _BlockFit(NamedTuple):
    support: Mask
    solution: RMLTFLSolution
    penalties: Floats
    tasks: dict[str, Any]


@dataclass(eq=False, repr=False)
class RMLTFLSelector(ScopedSelector):
    """Choose features that explain the target's labels and the auxiliary tasks' predictions.

    A logistic model of each auxiliary task gives every target subject one more label of ±1. With
    those labels in Y, the true one first, and R = Y − X (P + Q), it minimises (Liu et al., Eq. 1)::

        ‖R‖² + alpha_features Σ_features ‖P[feature]‖ + alpha_tasks Σ_tasks ‖Q[:, task]‖
            + alpha_similarity Σ_tasks ‖R[:, target] − R[:, task]‖²

    It then drops unrelated tasks, fits again, and keeps the features that have a weight in P.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    alpha_features, alpha_tasks, alpha_similarity : float, optional
        None tunes a penalty on the held-out AUC of a ridge regression on the chosen features.
        ``alpha_tasks=np.inf`` switches Q off, and ``alpha_similarity=0`` the last term.
    drop_tasks : {"outlying", "zero", None}, default="outlying"
        ``"outlying"`` drops a task that cannot be learnt from its own subjects, and one whose
        column of Q is larger than the target's unless its labels clearly agree with the target's.
        Both tests are one-sided, at about 1%.
        ``"zero"``, the paper's rule, drops those whose column of Q is zero. None keeps all.
    per_modality : bool, default=False
        Fits each modality by itself.
    union_folds : int, optional
        Selects in the training rows of so many folds, and keeps what any of them chose.
    standardize : bool, default=True
        Whether to z-score the features over all training rows.
    fit_intercept : bool, default=True
        Whether to centre the target's features and labels.
    tol : float, default=1e-8
        The duality gap at which to stop, as a share of the objective.
    grid : {"default", "paper"}, default="default"
        The default tries 20 triples, and keeps the most features whose AUC is within noise of
        the best. ``"paper"`` tries ten values of each penalty, and keeps the best. As shares of the
        values that empty P and Q, `alpha_features` runs from 0.5 to 0.1 (``"paper"``: 0.7 to 0.02)
        and `alpha_tasks` from 0.9 to 0.7 (1 to 0.55). `alpha_similarity` is 0 or 0.5 (up to 3).
    cv : int, default=5
        Inner folds, by person.
    random_state : int, default=0
        Seeds the folds.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
        The features that are kept.
    auxiliary_, kept_tasks_ : list of Contrast
        All the auxiliary tasks, and those that were kept in any modality.
    tasks_ : DataFrame
        For each ``modality`` and ``task``: its ``auc`` on its own held-out subjects, its labels'
        correlation with the target's (``agreement``), the norm of its column of Q in the first
        fit beside the target's (``q_norm``, ``target_q_norm``), and whether it was ``kept``.
    shared_coef_, task_coef_, coef_ : ndarray of shape (1 + tasks, features)
        P, Q and their sum, transposed, with the target first and zeros for dropped tasks.
    alpha_features_, alpha_tasks_, alpha_similarity_ : float
        The penalties that were used. Under `per_modality`, a dict by modality.
    dual_gap_ : float
        The last solve's duality gap, as a share of the objective.
    n_iter_ : int
        The last solve's iterations.

    References
    ----------
    Liu et al. (2022). Optimal transport- and kernel-based early detection of mild cognitive
    impairment patients based on magnetic resonance and positron emission tomography images.
    Alzheimer's Research & Therapy.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> from nimdtl.feature_selection import RMLTFLSelector
    >>> cohort = make_cohort(100)
    >>> selector = RMLTFLSelector(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> str(selector.kept_tasks_[0])
    'NC vs AD'
    >>> "Left Hippocampus" in selector.get_feature_names_out()
    True
    """

    _max_features = 5_000

    auxiliary: Any = None
    alpha_features: float | None = None
    alpha_tasks: float | None = None
    alpha_similarity: float | None = None
    _: KW_ONLY
    drop_tasks: str | None = "outlying"
    per_modality: bool = False
    union_folds: int | None = None
    standardize: bool = True
    fit_intercept: bool = True
    tol: float = 1e-8
    grid: str = "default"
    cv: int = 5
    random_state: Any = 0

    def _check_settings(self) -> None:
        check_grid(self.grid)
        check_choice("drop_tasks", self.drop_tasks, DROP_RULES)
        check_positive("tol", self.tol)
        if self.alpha_features is not None:
            check_positive("alpha_features", self.alpha_features)
        if self.alpha_tasks is not None:
            check_number("alpha_tasks", self.alpha_tasks, "above 0", lambda alpha: alpha > 0)
        check_penalty("alpha_similarity", self.alpha_similarity)

    def _penalty_grid(self, problem: RMLTFLProblem, tasks: Mask) -> Floats:
        """Triples of penalties, scaled to the data, in an order that suits warm starts."""
        feature_shares, task_shares, similarities = _GRIDS[self.grid]
        zeros = np.zeros((1 + tasks.size, len(problem.axes)))
        triples = []
        for similarity in _given_or(self.alpha_similarity, similarities):
            empties_P = problem.gradient_norms(zeros, similarity, tasks, axis=0).max() or 1.0
            for k, features in enumerate(_given_or(self.alpha_features, feature_shares, empties_P)):
                P = problem.solve(np.array([features, np.inf, similarity]), tasks, _SEARCH_TOL).P
                empties_Q = problem.gradient_norms(P, similarity, tasks, axis=1).max() or 1.0
                values = _given_or(self.alpha_tasks, task_shares, empties_Q)
                triples += [(features, value, similarity) for value in values[:: (-1) ** k]]
        return np.array(triples)

    def _problem(self, X: Floats, domains: Domains) -> RMLTFLProblem:
        labels = multi_bit_labels(X, domains)
        return RMLTFLProblem(X[domains.target != 0], labels, self.fit_intercept)

    def _tune(self, X: Floats, domains: Domains, whole: RMLTFLProblem, tasks: Mask) -> Floats:
        grid = self._penalty_grid(whole, tasks)
        if len(grid) == 1:
            return grid[0]
        sizes = np.zeros(len(grid))

        def score_fold(X_train: Floats, train: Domains, X_test: Floats) -> Floats:
            problem = self._problem(X_train, train)
            supports = [self._support(problem, whole, row, tasks, _SEARCH_TOL) for row in grid]
            sizes[:] += np.sum(supports, axis=1)
            return np.array([X_test @ problem.ridge_weights(support) for support in supports])

        auc = cross_score(score_fold, X, domains, domains.folds(self.cv, self.random_state)).auc()
        # Ties go to the larger selection, on which the next classifier predicts better.
        shortfall = np.where(sizes > 0, sizes.max() + 1 - sizes, 0)
        order = rank_selections(auc, shortfall, self.grid, domains)
        ranked = grid[order]
        if self.alpha_tasks is None:
            # With few or nearly collinear features, Q takes all the weight and leaves P empty.
            # Switching Q off can drop tasks, so a weaker `alpha_features` may be needed too.
            ranked = np.vstack([ranked[sizes[order] > 0], ranked * [1, np.inf, 1]])
        useful = (row for row in ranked if self._support(whole, whole, row, tasks, self.tol).any())
        return next(useful, ranked[0])

    def _support(
        self, part: RMLTFLProblem, whole: RMLTFLProblem, penalties: Floats, tasks: Mask, tol: float
    ) -> Mask:
        """The selection on some of the rows, with the penalties scaled to their number."""
        share = part.n_rows / whole.n_rows
        return part.fit(penalties * [share, share, 1], tasks, self.drop_tasks, tol)[0].support

    def _fit_block(self, X: Floats, domains: Domains) -> _BlockFit:
        own_auc, learnable = own_task_auc(X, domains)
        tasks = learnable if self.drop_tasks == "outlying" else np.ones_like(learnable)
        whole = self._problem(X, domains)
        parts = (self._problem(X[rows], domains.take(rows)) for rows in self._union_rows(domains))
        penalties = self._tune(X, domains, whole, tasks)
        solution, kept, norms = whole.fit(penalties, tasks, self.drop_tasks, self.tol)
        supports = [self._support(part, whole, penalties, tasks, self.tol) for part in parts]
        table = {
            "auc": own_auc,
            "agreement": whole.agreement,
            "q_norm": np.where(tasks, norms[1:], np.nan),
            "target_q_norm": np.full(tasks.size, norms[0]),
            "kept": kept,
        }
        return _BlockFit(np.any(supports or [solution.support], axis=0), solution, penalties, table)

    def _select(self, X: Floats, domains: Domains) -> Mask:
        self._check_settings()
        blocks = self._blocks(X.shape[1])
        fits = {name: self._fit_block(X[:, columns], domains) for name, columns in blocks.items()}
        order = np.argsort(np.concatenate(list(blocks.values())))
        solutions = [fit.solution for fit in fits.values()]
        self.shared_coef_ = np.hstack([solution.P for solution in solutions])[:, order]
        self.task_coef_ = np.hstack([solution.Q for solution in solutions])[:, order]
        self.coef_ = self.shared_coef_ + self.task_coef_
        self.dual_gap_ = max(solution.gap for solution in solutions)
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        for k, name in enumerate(_PENALTIES):
            values = {modality: float(fit.penalties[k]) for modality, fit in fits.items()}
            setattr(self, f"{name}_", values if self.per_modality else values[""])

        self.auxiliary_ = domains.auxiliary["rmltfl"]
        names = [str(task) for task in self.auxiliary_]
        tables = [pd.DataFrame({"modality": m, "task": names} | f.tasks) for m, f in fits.items()]
        self.tasks_ = pd.concat(tables, ignore_index=True)
        kept = np.any([fit.tasks["kept"] for fit in fits.values()], axis=0)
        self.kept_tasks_ = [self.auxiliary_[k] for k in np.flatnonzero(kept)]
        return np.concatenate([fit.support for fit in fits.values()])[order]
