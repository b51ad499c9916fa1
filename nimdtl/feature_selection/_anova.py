"""Selection by one-way analysis of variance between the target's classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from nimdtl._features import group_means
from nimdtl._utils.parameters import check_count, check_number
from nimdtl._utils.types import Floats, Mask
from nimdtl.domains import Domains
from nimdtl.feature_selection._choice import ScopedSelector


def _f_test(X: Floats, domains: Domains) -> tuple[Floats, Floats]:
    """Each feature's F and p. A person's scans in one class count as one observation."""
    sides = [domains.target == sign for sign in (-1, 1)]
    negative, positive = (group_means(X[rows], domains.person[rows]) for rows in sides)
    df = max(len(negative) + len(positive) - 2, 1)
    within = (negative.var(axis=0) * len(negative) + positive.var(axis=0) * len(positive)) / df
    difference = positive.mean(axis=0) - negative.mean(axis=0)
    between = difference**2 / (1 / len(negative) + 1 / len(positive))
    # The floor is for z-scores: a feature that is constant in the target gets an F of 0.
    F = between / np.maximum(within, 1e-20)
    return F, fdtrc(1, df, F)


@dataclass(eq=False, repr=False, kw_only=True)
class AnovaSelector(ScopedSelector):
    """Keep the features whose means differ between the target's two classes.

    Only the target's subjects count, and each person once in a class. If no feature passes, the
    best one is kept, so that a classifier can follow.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill. The test does not depend on it.
    alpha : float, default=0.05
        Features with a smaller p are kept. There is no correction for multiple tests.
    max_features : int, optional
        Keeps at most this many, the best first.
    per_modality : bool, default=False
        Applies `max_features`, and the minimum of one, to each modality by itself.
    union_folds : int, optional
        Selects in the training rows of so many folds, and keeps what any of them chose.
    random_state : int, default=0
        Seeds the folds of `union_folds`.

    Attributes
    ----------
    scores_, pvalues_ : ndarray of shape (features,)
        F and p, on all the target's subjects.
    support_ : ndarray of bool, of shape (features,)
        The features that are kept.

    References
    ----------
    Liu et al. (2022). Optimal transport- and kernel-based early detection of mild cognitive
    impairment patients based on magnetic resonance and positron emission tomography images.
    Alzheimer's Research & Therapy.

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> from nimdtl.feature_selection import AnovaSelector
    >>> cohort = make_cohort(100)
    >>> selector = AnovaSelector(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> "Left Hippocampus" in selector.get_feature_names_out()
    True
    """

    auxiliary = ()

    alpha: float = 0.05
    max_features: int | None = None
    per_modality: bool = False
    union_folds: int | None = None
    random_state: Any = 0

    def _keep(self, F: Floats, p: Floats) -> Mask:
        support = np.zeros(F.size, bool)
        for columns in self._blocks(F.size).values():
            count = np.clip(np.count_nonzero(p[columns] < self.alpha), 1, self.max_features)
            support[columns[np.argsort(-F[columns], kind="stable")[:count]]] = True
        return support

    def _select(self, X: Floats, domains: Domains) -> Mask:
        check_number("alpha", self.alpha, "a p-value, above 0 and up to 1", lambda p: 0 < p <= 1)
        if self.max_features is not None:
            check_count("max_features", self.max_features)
        self.scores_, self.pvalues_ = _f_test(X, domains)
        tests = [_f_test(X[rows], domains.take(rows)) for rows in self._union_rows(domains)]
        supports = [self._keep(*test) for test in tests or [(self.scores_, self.pvalues_)]]
        return np.any(supports, axis=0)
