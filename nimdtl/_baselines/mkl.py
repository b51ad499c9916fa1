"""Multiple kernel learning on the target alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nimdtl._baselines import kernel_weights as rules
from nimdtl._baselines.base import (
    ParamGrid,
    TunedBaseline,
)
from nimdtl._solvers.axes import row_dots
from nimdtl._solvers.support_vectors import balanced_weights, fit_svm
from nimdtl._utils.feature_names import feature_name
from nimdtl._utils.parameters import check_choice, check_number
from nimdtl._utils.types import Floats
from nimdtl.base import Kernel, Scorer
from nimdtl.domains import Domains

METHODS = ("average", "pwmk", "cka", "easymkl", "rmkl", "gram")
_KIND_AND_DEGREE = {
    "linear": ("linear", 1),
    "quadratic": ("poly", 2),
    "cubic": ("poly", 3),
    "rbf": ("rbf", 1),
}
# 8 GB, for the kernel matrices and up to seven working copies.
_MAX_GRAM_VALUES = 1_000_000_000


def _inverse_lengths(kernel: Kernel, X: Floats) -> Floats:
    own = X if kernel.columns is None else X[:, kernel.columns]
    squares = row_dots(own, own)
    diagonal = kernel.of_products(squares, squares, squares)
    return np.where(diagonal > 0, diagonal, np.inf) ** -0.5


def normalised_kernels(kernels: Sequence[Kernel], A: Floats, B: Floats) -> Iterator[Floats]:
    """k(a, b) / √(k(a, a) k(b, b)) for each kernel, and 0 for a row without length."""
    for kernel in kernels:
        yield kernel(A, B) * _inverse_lengths(kernel, B) * _inverse_lengths(kernel, A)[:, None]


@dataclass(frozen=True)
class MultiKernelScorer:
    """An SVM on a weighted sum of normalised kernels. It holds subjects' rows."""

    kernels: tuple[Kernel, ...]
    weights: Floats
    rows: Floats
    dual_coef: Floats
    intercept: float

    def __call__(self, X: Floats) -> Floats:
        parts = [gram @ self.dual_coef for gram in normalised_kernels(self.kernels, X, self.rows)]
        return self.weights @ np.array(parts) + self.intercept


class MKLClassifier(TunedBaseline):
    """An SVM on a learnt mixture of normalised kernels, with one set of kernels per modality.

    The fitted model holds the target's training rows.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Not used: the model learns from the target alone.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    cv : int, default=5
        The number of inner folds, by person.
    bagging : bool, default=False
        Whether to average the inner folds' models, in place of one fitted on everyone.
    random_state : int, default=0
        Seeds the inner folds.
    method : {"average", "pwmk", "cka", "easymkl", "rmkl", "gram"}, default="average"
        How the kernels are weighted: equally, or by the methods of the references, in their order.
    kernels : list of str, default=("linear", "quadratic", "cubic", "rbf")
        The kernels of each modality.
    C : float, optional
        The SVM's cost. By default it is tuned.
    lam : float, default=0.1
        EasyMKL's λ, from 0 (the classes' nearest points) to 1 (their means).
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    best_params_ : dict
        The settings with the best AUC in the inner folds.
    kernel_weights_ : dict
        Each kernel's weight, by names like ``"gm__rbf"``. Absent with `bagging`.

    References
    ----------
    Tanabe, H., Ho, T. B., Nguyen, C. H. and Kawasaki, S. (2008). Simple but effective methods for
    combining kernels in computational biology. IEEE International Conference on Research,
    Innovation and Vision for the Future.

    Cortes, C., Mohri, M. and Rostamizadeh, A. (2012). Algorithms for learning kernels based on
    centered alignment. Journal of Machine Learning Research, 13, 795-828.

    Aiolli, F. and Donini, M. (2015). EasyMKL: a scalable multiple kernel learning algorithm.
    Neurocomputing, 169.

    Do, H., Kalousis, A., Woznica, A. and Hilario, M. (2009). Margin and radius based multiple
    kernel learning. Joint European Conference on Machine Learning and Knowledge Discovery in
    Databases.

    Lauriola, I., Polato, M. and Aiolli, F. (2017). Radius-margin ratio optimization for dot-product
    boolean kernel learning. International Conference on Artificial Neural Networks, 183-191.

    Examples
    --------
    >>> from nimdtl.baselines import MKLClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 10)
    >>> MKLClassifier(cohort.target).fit(cohort.X, cohort.y).kernel_weights_
    {'linear': 0.25, 'quadratic': 0.25, 'cubic': 0.25, 'rbf': 0.25}
    """

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        cv: int = 5,
        bagging: bool = False,
        random_state: Any = 0,
        method: str = "average",
        kernels: Sequence[str] = tuple(_KIND_AND_DEGREE),
        C: float | None = None,
        lam: float = 0.1,
        measure: Any = None,
    ) -> None:
        super().__init__(target, stages, auxiliary, prior, cv, bagging, random_state)
        self.method = method
        self.kernels = kernels
        self.C = C
        self.lam = lam
        self.measure = measure

    def _default_grid(self, X: Floats) -> ParamGrid:
        return {"C": [0.1, 1.0, 10.0] if self.method == "rmkl" else [0.1, 0.3, 1.0, 3.0, 10.0]}

    def _base_kernels(self, X: Floats) -> dict[str, Kernel]:
        kernels = {}
        for modality, columns in self._modalities().items():
            for name in self.kernels:
                kind, degree = _KIND_AND_DEGREE[name]
                kernels[feature_name(modality, name)] = Kernel.scaled(kind, X, degree, columns)
        return kernels

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        check_choice("method", self.method, METHODS)
        if not len(self.kernels) or not set(self.kernels) <= set(_KIND_AND_DEGREE):
            raise ValueError(
                f"`kernels` lists some of {list(_KIND_AND_DEGREE)}; got {self.kernels}."
            )
        check_number("lam", self.lam, "from 0 to 1", lambda lam: 0 <= lam <= 1)
        names, n_rows = list(self._base_kernels(X[:1])), np.count_nonzero(domains.target)
        most = int(np.sqrt(_MAX_GRAM_VALUES / (len(names) + 7)))
        if n_rows > most:
            raise ValueError(
                f"{len(names)} kernels take up to {most:,} rows in the target; got {n_rows:,}. "
                "Use fewer kernels, or a linear model."
            )
        scorer, held_out = super()._learn(X, domains)
        if isinstance(scorer, MultiKernelScorer):
            self.kernel_weights_ = dict(zip(names, scorer.weights.tolist(), strict=True))
        return scorer, held_out

    def _weigh(self, grams: Floats, target: Domains) -> Floats:
        signs = target.target
        match self.method:
            case "pwmk":
                return rules.accuracy_weights(grams, signs, target.folds(3, self.random_state))
            case "cka":
                return rules.alignment_weights(grams, signs)
            case "easymkl":
                return rules.easy_weights(grams, signs, self.lam)
            case "gram":
                return rules.radius_margin_weights(grams, signs)
        return np.full(len(grams), 1 / len(grams))

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        rows, target = X[domains.target != 0], domains.take(domains.target != 0)
        kernels, signs = tuple(self._base_kernels(rows).values()), target.target
        grams = np.array(list(normalised_kernels(kernels, rows, rows)))
        if self.method == "rmkl":
            radii = rules.squared_radii(grams)
            for cost in grid["C"]:
                weights, fit = rules.radius_weights(grams, signs, radii / cost)
                yield MultiKernelScorer(kernels, weights, rows, fit.dual_coef, float(fit.intercept))
            return
        weights = self._weigh(grams, target)
        gram = rules.combine(grams, weights)
        fit = fit_svm(
            gram, signs, grid["C"], precomputed=True, sample_weight=balanced_weights(signs)
        )
        for dual_coef, intercept in zip(fit.dual_coef, fit.intercept.tolist(), strict=True):
            yield MultiKernelScorer(kernels, weights, rows, dual_coef, intercept)
