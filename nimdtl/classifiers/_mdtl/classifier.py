"""Multi-domain transfer learning (Cheng et al. 2017): selection, then classification."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.base import Scorer
from nimdtl.classifiers._mdtl.search import MDTCSearch, Select
from nimdtl.domains import Domains
from nimdtl.feature_selection import (
    MAX_FEATURES,
    PENALTIES,
    MDTFSFolds,
    domain_signs,
    given_penalties,
    penalty_grid,
)

# (similarity, sparsity), as shares of their scales. The first barely couples the domains.
_DEFAULT_GRID = ((0.03, 0.03), (3.0, 0.06))
# Those sparsities suit an atlas of this size. A finer one has more regions to leave out.
_USUAL_REGIONS = 120
_MAX_SPARSER = 3
# Times the square root of the number of features: 32 of 102 regions, and 101 of 1,000.
_SELECTED_PER_ROOT = 3.2


def _largest(coef: Floats, count: int) -> Mask:
    """Where the `count` largest weights are, along the last axis. A zero is never among them."""
    ranks = np.argsort(-np.abs(coef), axis=-1, kind="stable").argsort(axis=-1)
    return (ranks < count) & (coef != 0)


class MDTLClassifier(MDTCSearch):
    """Select features as `MDTFSSelector` does, then classify as `MDTCClassifier` does.

    Both steps are tuned together, on the held-out AUC of the whole model. Only the selected
    features have a weight.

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
    alpha_manifold : float or None, default=0
        The further penalty of M2TFS, as in `MDTFSSelector`.
    strategy : {1, 2}, default=1
        Whether the auxiliary SVMs use the target's features (1), or each its own (2).
    transfer_classifier : bool, default=True
        False follows the selection with a plain SVM on the target.
    C : float, optional
        The cost of margin violations in every SVM, on z-scored features. None tunes it.
    auxiliary_weights : array-like of shape (tasks,), optional
        The weight of each auxiliary SVM. None tunes them.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        Gamma is one over the features' total variance. A non-linear model holds its support
        vectors, which are subjects' rows.
    degree : int, default=3
        Of the polynomial kernel.
    balanced : bool, default=True
        Whether both classes of a task weigh the same, or all its rows do, as in the paper.
    grid : {"default", "paper"}, default="default"
        The default selects at most 3.2 times the square root of the number of features (32 of 102),
        unless `alpha_l1` or `alpha_l21` is fixed above 0, and averages classifiers on them.
        ``"paper"`` tries ten values of each penalty and auxiliary weights in steps of 0.1, at
        ``C=1`` unless it is given, and keeps the single best.
    cv : int, default=5
        Inner folds, by person.
    prior : float or "empirical", optional
        The probability of the positive class before the scan is seen; 0.5 by default.
    random_state : int, default=0
        Seeds the inner folds.
    tol : float, default=1e-8
        The selection's duality gap at which to stop, as a share of the objective at zero.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
        The selected features; with ``strategy=2``, those of every domain in use. No other feature
        has a weight.
    auxiliary_ : list of Contrast
        The auxiliary tasks.
    auxiliary_weights_ : ndarray of shape (tasks,)
        Their mean weights over the averaged candidates.
    candidates_ : DataFrame
        The averaged candidates, best first: their settings, ``share`` and inner ``auc``. That
        AUC chose them, so it overstates their accuracy.
    coef_ : ndarray of shape (1, features)
        The weights in `decision_function`, for the linear kernel.
    intercept_ : ndarray of shape (1,)
        Its constant, for the linear kernel.

    References
    ----------
    Cheng et al. (2017). Multi-domain transfer learning for early diagnosis of Alzheimer's disease.
    Neuroinformatics, 15(2), 115-132. doi:10.1007/s12021-016-9318-5

    Examples
    --------
    >>> from nimdtl import MDTLClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> train, test = make_cohort(100), make_cohort(100, random_state=1)
    >>> model = MDTLClassifier(target=("sMCI", "pMCI")).fit(train.X, train.y)
    >>> model.score(test.X, test.y) > 0.6
    True
    """

    _max_features = MAX_FEATURES

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        alpha_similarity: float | None = None,
        alpha_l1: float | None = None,
        alpha_l21: float | None = None,
        alpha_manifold: float | None = 0.0,
        strategy: int = 1,
        transfer_classifier: bool = True,
        C: float | None = None,
        auxiliary_weights: Any = None,
        kernel: str = "linear",
        degree: int = 3,
        balanced: bool = True,
        grid: str = "default",
        cv: int = 5,
        prior: float | str | None = None,
        random_state: Any = 0,
        tol: float = 1e-8,
        measure: Any = None,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.alpha_similarity = alpha_similarity
        self.alpha_l1 = alpha_l1
        self.alpha_l21 = alpha_l21
        self.alpha_manifold = alpha_manifold
        self.strategy = strategy
        self.transfer_classifier = transfer_classifier
        self.C = C
        self.auxiliary_weights = auxiliary_weights
        self.kernel = kernel
        self.degree = degree
        self.balanced = balanced
        self.grid = grid
        self.cv = cv
        self.prior = prior
        self.random_state = random_state
        self.tol = tol
        self.measure = measure

    def _check_settings(self, n_rows: int) -> None:
        super()._check_settings(n_rows)
        check_choice("strategy", self.strategy, (1, 2))
        if not self.transfer_classifier and self.auxiliary_weights is not None:
            raise ValueError(
                "`auxiliary_weights` have no effect with `transfer_classifier=False`. Drop one."
            )

    def _selections(self, X: Floats, domains: Domains) -> tuple[pd.DataFrame, Select]:
        given = given_penalties(self)
        problems = MDTFSFolds(X, domain_signs(domains), manifold=self.alpha_manifold != 0)
        n_varying = X.any(axis=0).sum()
        sparser = np.clip(np.sqrt(n_varying / _USUAL_REGIONS), 1, _MAX_SPARSER)
        default = [(similarity, sparser * sparsity) for similarity, sparsity in _DEFAULT_GRID]
        grid = penalty_grid(problems.problem(), given, self.grid, default)
        most = X.shape[1]
        if self.grid == "default" and not (given[2:] > 0).any():
            most = round(_SELECTED_PER_ROOT * np.sqrt(n_varying))
        select_all = super()._selections(X, domains)[1]

        def select(rows: Rows, selections: pd.DataFrame) -> Mask:
            penalties, chosen = selections.to_numpy(), select_all(rows, selections)
            sparse = penalties[:, 2:].any(axis=1)
            if sparse.any():
                path = problems.problem(rows).solve(penalties[sparse], self.tol)
                chosen[sparse] = _largest(path.coef, most)
            return chosen if self.strategy == 2 else np.broadcast_to(chosen[:, :1], chosen.shape)

        return pd.DataFrame(grid, columns=PENALTIES), select

    def _mixes(self, domains: Domains, n_selections: int) -> Floats:
        if self.transfer_classifier:
            return super()._mixes(domains, n_selections)
        return np.zeros((1, len(domains.auxiliary["mdtl"])))

    @property
    def _separates_level(self) -> bool:
        return False

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        learnt = super()._learn(X, domains)
        if not self.candidates_["n_features"].any():
            warnings.warn(
                "MDTL selected no feature for the target. Lower `alpha_l1` or `alpha_l21`.",
                stacklevel=3,
            )
        return learnt
