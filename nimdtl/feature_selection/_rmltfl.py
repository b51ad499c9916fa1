"""Robust multi-label transfer feature learning, as Liu et al. (2022) use it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nimdtl._utils.parameters import check_choice, check_number, check_positive
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import cross_score
from nimdtl.domains import Domains
from nimdtl.feature_selection._choice import check_grid, check_penalty, rank_selections
from nimdtl.feature_selection._rmltfl_problem import (
    DROP_RULES,
    RMLTFLProblem,
    multi_bit_labels,
    own_task_auc,
)
from nimdtl.feature_selection._rmltfl_solver import RMLTFLSolution
from nimdtl.feature_selection._scope import ScopedSelector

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
        the best. ``"paper"`` tries ten values of each penalty, and keeps the best.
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

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        alpha_features: float | None = None,
        alpha_tasks: float | None = None,
        alpha_similarity: float | None = None,
        *,
        drop_tasks: str | None = "outlying",
        per_modality: bool = False,
        union_folds: int | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        grid: str = "default",
        cv: int = 5,
        random_state: Any = 0,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.alpha_features = alpha_features
        self.alpha_tasks = alpha_tasks
        self.alpha_similarity = alpha_similarity
        self.drop_tasks = drop_tasks
        self.per_modality = per_modality
        self.union_folds = union_folds
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.grid = grid
        self.cv = cv
        self.random_state = random_state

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
        zeros = np.zeros((1 + tasks.size, len(problem.solver.axes)))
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
