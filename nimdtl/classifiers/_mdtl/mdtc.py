"""Multi-domain transfer classification (Cheng et al. 2017)."""

from typing import Any

from nimdtl.classifiers._mdtl.search import MDTCSearch


class MDTCClassifier(MDTCSearch):
    """Mix one SVM per auxiliary task, and correct the mix on the target (Cheng et al., Eq. 5, 6).

    It uses every feature; `MDTLClassifier` selects some first.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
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
        The default averages the candidates whose inner AUC is near the best, and can give the
        auxiliary tasks no weight. ``"paper"`` tries weights that sum to 1 in steps of 0.1, at
        ``C=1`` unless it is given, and keeps the single best.
    cv : int, default=5
        Inner folds, by person.
    prior : float or "empirical", optional
        The probability of the positive class before the scan is seen; 0.5 by default.
    random_state : int, default=0
        Seeds the inner folds.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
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
    >>> from nimdtl.classifiers import MDTCClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(50)
    >>> model = MDTCClassifier(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> [str(task) for task in model.auxiliary_]
    ['NC vs AD', 'NC vs sMCI+pMCI']
    """

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        C: float | None = None,
        auxiliary_weights: Any = None,
        kernel: str = "linear",
        degree: int = 3,
        balanced: bool = True,
        grid: str = "default",
        cv: int = 5,
        prior: float | str | None = None,
        random_state: Any = 0,
        measure: Any = None,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.C = C
        self.auxiliary_weights = auxiliary_weights
        self.kernel = kernel
        self.degree = degree
        self.balanced = balanced
        self.grid = grid
        self.cv = cv
        self.prior = prior
        self.random_state = random_state
        self.measure = measure
