"""The one search that tunes MDTC and MDTL: over supports, costs and auxiliary weights."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._utils.parameters import check_kernel, check_positive
from nimdtl._utils.types import Floats, Mask, Rows, Signs
from nimdtl.base import CohortClassifier, HeldOut, Scorer
from nimdtl.classifiers._mdtl.ensemble import MDTCEnsemble, MDTCTrainer
from nimdtl.domains import Domains
from nimdtl.feature_selection import auc_noise, check_grid, domain_signs

# The features selected on some rows under each setting, of shape (selections, domains, features).
Select = Callable[[Rows, pd.DataFrame], Mask]

# For a kernel whose diagonal is about 1.
_LINEAR_COSTS = np.array([0.5, 1.0, 2.0])
_KERNEL_COSTS = np.array([0.5, 2.0, 8.0])
_PAPER_STEPS = 10
# Candidates with less than this part of the best one's share are not refitted.
_LEAST_SHARE = 0.02
_MAX_HELD_OUT_SCORES = 10**8


def _simplex(n_tasks: int) -> Floats:
    """All weights in steps of 0.1 that sum to 1."""
    picks = combinations_with_replacement(range(n_tasks), _PAPER_STEPS)
    return np.array([np.bincount(pick, minlength=n_tasks) for pick in picks]) / _PAPER_STEPS


def _default_mixes(n_tasks: int) -> Floats:
    """No transfer, equal weights, and each task alone.

    A strongly regularised SVM has small scores, so the weights are allowed to sum to 2.
    """
    equal = np.full(n_tasks, 1 / n_tasks)
    return np.vstack([0 * equal, equal, 2 * np.eye(n_tasks)])


class MDTCSearch(CohortClassifier):
    """Cross-validates every candidate, and refits the best ones. Subclasses give the supports."""

    C: float | None
    auxiliary_weights: Any
    kernel: str
    degree: int
    balanced: bool
    grid: str
    cv: int
    random_state: Any

    def _selections(self, X: Floats, domains: Domains) -> tuple[pd.DataFrame, Select]:
        """The settings of feature selection to try, one per row, and what applies them."""
        nonzero, n_domains = X != 0, 1 + len(domains.auxiliary["mdtl"])

        def select(rows: Rows, selections: pd.DataFrame) -> Mask:
            return np.tile(nonzero[rows].any(axis=0), (len(selections), n_domains, 1))

        return pd.DataFrame(index=range(1)), select

    def _check_settings(self, n_rows: int) -> None:
        check_grid(self.grid)
        check_kernel(self.kernel, self.degree, n_rows)
        if self.C is not None:
            check_positive("C", self.C)

    def _mixes(self, domains: Domains, n_selections: int) -> Floats:
        """The auxiliary weights to try, of shape (mixes, tasks)."""
        tasks = domains.auxiliary["mdtl"]
        if self.auxiliary_weights is not None:
            given = np.asarray(self.auxiliary_weights, float)
            if given.shape != (len(tasks),) or not (np.isfinite(given) & (given >= 0)).all():
                raise ValueError(
                    "`auxiliary_weights` needs one weight, 0 or more, for each of the tasks "
                    f"{[str(task) for task in tasks]}; got {self.auxiliary_weights!r}."
                )
            return given[None]
        if not tasks:
            return np.zeros((1, 0))
        if self.grid != "paper":
            return _default_mixes(len(tasks))
        n_candidates = n_selections * comb(len(tasks) + _PAPER_STEPS - 1, _PAPER_STEPS)
        if n_candidates * np.count_nonzero(domains.target) > _MAX_HELD_OUT_SCORES:
            raise ValueError(
                f"With {len(tasks)} auxiliary tasks the paper's grid has {n_candidates:,} "
                "candidates, too many for this cohort. Fix `auxiliary_weights` or a penalty, or "
                "use the default grid."
            )
        return _simplex(len(tasks))

    def _costs(self, n_selected: int, n_varying: int) -> Floats:
        if self.C is not None or self.grid == "paper":
            return np.array([self.C or 1.0], float)
        if self.kernel != "linear":
            return _KERNEL_COSTS
        # Selected features carry more signal each, so C scales with the counts' geometric mean.
        return _LINEAR_COSTS / np.sqrt(max(n_selected * n_varying, 1))

    def _trainer(
        self, X: Floats, signs: Signs, rows: Rows, mixes: Floats
    ) -> Callable[[Mask], MDTCEnsemble]:
        """What fits an ensemble on these rows, given each domain's features."""
        kept = np.zeros_like(signs)
        kept[:, rows] = signs[:, rows]
        train = MDTCTrainer(X, kept, mixes, self.kernel, self.degree, self.balanced)
        n_varying = int((X != 0)[rows].any(axis=0).sum())
        return lambda support: train(support, self._costs(int(support[0].sum()), n_varying))

    def _shares(self, auc: Floats, domains: Domains) -> Floats:
        """Each candidate's part in the final model."""
        if self.grid == "paper":
            return (np.arange(auc.size) == auc.argmax()).reshape(auc.shape).astype(float)
        shares = np.exp((auc - auc.max()) / auc_noise(auc.max(), domains))
        # Only one selection stays, so that no feature outside it has a weight.
        shares[np.arange(len(shares)) != shares.sum(axis=(1, 2)).argmax()] = 0
        shares[shares < _LEAST_SHARE * shares.max()] = 0
        return shares / shares.sum()

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        self._check_settings(len(X))
        selections, select = self._selections(X, domains)
        mixes, signs = self._mixes(domains, len(selections)), domain_signs(domains)

        def score_fold(train: Rows, X_test: Floats) -> Floats:
            fit, supports = self._trainer(X, signs, train, mixes), select(train, selections)
            # Many selections share a support, which is fitted once.
            distinct = {support.tobytes(): support for support in supports}
            scores = {key: fit(support)(X_test) for key, support in distinct.items()}
            return np.array([scores[support.tobytes()] for support in supports])

        folds = domains.folds(self.cv, self.random_state)
        parts = [score_fold(train, X[test]) for train, test in folds]
        held_out = HeldOut.collect(parts, domains, folds)
        auc = held_out.auc()
        shares = self._shares(auc, domains)

        best, rows = int(shares.any(axis=(1, 2)).argmax()), np.arange(len(X))
        (support,) = select(rows, selections[best : best + 1])
        ensemble = self._trainer(X, signs, rows, mixes)(support)
        self.auxiliary_ = domains.auxiliary["mdtl"]
        self.auxiliary_weights_ = shares.sum(axis=(0, 1)) @ mixes
        self.support_ = support[np.append(True, self.auxiliary_weights_ > 0)].any(axis=0)
        used = np.argsort(-shares, axis=None, kind="stable")[: np.count_nonzero(shares)]
        _, cost, mix = np.unravel_index(used, shares.shape)
        self.candidates_ = pd.DataFrame(
            dict(zip(selections, selections.to_numpy()[best], strict=True))
            | {"n_features": support[0].sum(), "C": ensemble.costs[cost]}
            | {str(task): mixes[mix, k] for k, task in enumerate(self.auxiliary_)}
            | {"auc": auc.flat[used], "share": shares.flat[used]}
        )
        return ensemble.mixed(shares[best]), np.tensordot(shares, held_out.scores, 3)
