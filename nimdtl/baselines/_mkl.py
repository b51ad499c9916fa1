"""Multiple kernel learning on the target alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from nimdtl._solvers.axes import principal_axes, row_dots
from nimdtl._solvers.support_vectors import SVMFit, balanced_weights, fit_svm
from nimdtl._utils.feature_names import feature_name
from nimdtl._utils.parameters import check_choice, check_number
from nimdtl._utils.types import Floats, Signs
from nimdtl.base import Kernel, Scorer
from nimdtl.baselines._base import ParamGrid, TunedBaseline
from nimdtl.domains import Domains, Fold

# No multiplier comes near it, since every kernel that is given a hard margin has a ridge.
_HARD_MARGIN_C = 1e6
# Keeps the margin above zero where equal rows have different labels.
_MIN_RIDGE = 1e-4
_MAX_STEPS = 50
_LEAST_VARIATION = 1e-10


def combine(grams: Floats, weights: Floats, ridge: float = 0.0) -> Floats:
    """Σ weight · gram + ridge · I."""
    return np.tensordot(weights, grams, 1) + ridge * np.eye(grams.shape[1])


def _centred(gram: Floats) -> Floats:
    gram = gram - gram.mean(axis=0)
    return gram - gram.mean(axis=1, keepdims=True)


def _on_simplex(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return weights / weights.sum() if weights.any() else np.full(weights.size, 1 / weights.size)


def _hard_margin(gram: Floats, signs: Signs) -> SVMFit:
    return fit_svm(gram, signs, _HARD_MARGIN_C, precomputed=True)


def _ball_centre(gram: Floats) -> Floats:
    """The convex weights of the centre of the smallest ball around rows of unit length.

    It is the point of their convex hull that is nearest to the origin, which an SVM between the
    rows and the origin finds. The squared radius is 1 - ‖centre‖².
    """
    signs = np.append(np.ones(len(gram), np.int8), np.int8(-1))
    # A constant moves no weight, and keeps the origin outside the hull.
    return _on_simplex(_hard_margin(np.pad(gram + 1, (0, 1)), signs).dual_coef[:-1])


def squared_radii(grams: Floats) -> Floats:
    """The squared radius of each kernel's smallest enclosing ball."""
    centres = [_ball_centre(gram + _MIN_RIDGE * np.eye(len(gram))) for gram in grams]
    return np.maximum(1 - np.einsum("ki,kij,kj->k", centres, grams, centres), 0)


def accuracy_weights(grams: Floats, signs: Signs, folds: Sequence[Fold]) -> Floats:
    """PWMK: in proportion to the cross-validated accuracy of each kernel's own SVM, at C = 1."""
    right = np.zeros(len(grams))
    for k, gram in enumerate(grams):
        for train, test in folds:
            weights = balanced_weights(signs[train])
            own = gram[np.ix_(train, train)]
            fit = fit_svm(own, signs[train], precomputed=True, sample_weight=weights)
            scores = gram[np.ix_(test, train)] @ fit.dual_coef + fit.intercept
            right[k] += np.sum(scores * signs[test] > 0)
    return _on_simplex(right)


def alignment_weights(grams: Floats, signs: Signs) -> Floats:
    """CKA: the non-negative weights whose centred kernel is best aligned with y yᵀ."""
    products = np.array(
        [[np.vdot(a, b) for b in map(_centred, grams)] for a in map(_centred, grams)]
    )
    labels, weights = signs - signs.mean(), np.zeros(len(grams))
    norms = np.sqrt(products.diagonal())
    # A centred constant kernel is only rounding error, which any weight would fit.
    varies = norms > _LEAST_VARIATION * len(signs)
    if varies.any():
        norms = norms[varies]
        values, vectors = principal_axes(products[np.ix_(varies, varies)] / np.outer(norms, norms))
        # The same least squares, with one equation per kernel in place of one per pair of rows.
        lengths, alignments = np.sqrt(values), (grams @ labels @ labels)[varies] / norms
        weights[varies] = nnls((vectors * lengths).T * norms, alignments @ vectors / lengths)[0]
    return _on_simplex(weights)


def easy_weights(grams: Floats, signs: Signs, lam: float) -> Floats:
    """EasyMKL: each kernel's squared distance between the classes' hulls under their sum.

    Up to scale, its γ are the multipliers of a hard-margin SVM on (1 - λ) ΣK + λ I.
    """
    gram = combine(grams, np.full(len(grams), 1 - lam), max(lam, _MIN_RIDGE))
    dual_coef = _hard_margin(gram, signs).dual_coef
    return _on_simplex(grams @ dual_coef @ dual_coef)


def radius_weights(grams: Floats, signs: Signs, ridges: Floats) -> tuple[Floats, SVMFit]:
    """RMKL: the weights with the least hard-margin optimum on Σ μ (K + ridge · I), and its SVM."""

    def solve(weights: Floats) -> SVMFit:
        ridge = max(float(ridges @ weights), _MIN_RIDGE)
        return _hard_margin(combine(grams, weights, ridge), signs)

    def log_optimum(weights: Floats) -> tuple[float, Floats]:
        dual_coef = solve(_on_simplex(weights)).dual_coef
        gradient = grams @ dual_coef @ dual_coef + ridges * (dual_coef @ dual_coef)
        total = np.abs(dual_coef).sum()
        return np.log(total / 2), -gradient / total

    best = minimize(
        log_optimum,
        _on_simplex(np.ones(len(grams))),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(grams),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-6, "maxiter": _MAX_STEPS},
    )
    weights = _on_simplex(best.x)
    return weights, solve(weights)


def radius_margin_weights(grams: Floats, signs: Signs) -> Floats:
    """GRAM: a descent on radius² / margin² over softmax weights, from the uniform ones."""

    def log_ratio(logits: Floats) -> tuple[float, Floats]:
        weights = softmax(logits)
        gram = combine(grams, weights, _MIN_RIDGE)
        dual_coef = _hard_margin(gram, signs).dual_coef
        inverse_margin = np.abs(dual_coef).sum()
        centre = _ball_centre(gram)
        radii = 1 + _MIN_RIDGE - grams @ centre @ centre
        gradient = radii / (weights @ radii) - grams @ dual_coef @ dual_coef / inverse_margin
        return np.log(weights @ radii * inverse_margin), weights * (gradient - weights @ gradient)

    options = {"gtol": 1e-3, "maxiter": _MAX_STEPS}
    best = minimize(log_ratio, np.zeros(len(grams)), jac=True, method="BFGS", options=options)
    return softmax(best.x)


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


@dataclass(eq=False, repr=False, kw_only=True)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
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

    method: str = "average"
    kernels: Sequence[str] = tuple(_KIND_AND_DEGREE)
    C: float | None = None
    lam: float = 0.1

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
                return accuracy_weights(grams, signs, target.folds(3, self.random_state))
            case "cka":
                return alignment_weights(grams, signs)
            case "easymkl":
                return easy_weights(grams, signs, self.lam)
            case "gram":
                return radius_margin_weights(grams, signs)
        return np.full(len(grams), 1 / len(grams))

    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        rows, target = X[domains.target != 0], domains.take(domains.target != 0)
        kernels, signs = tuple(self._base_kernels(rows).values()), target.target
        grams = np.array(list(normalised_kernels(kernels, rows, rows)))
        if self.method == "rmkl":
            radii = squared_radii(grams)
            for cost in grid["C"]:
                weights, fit = radius_weights(grams, signs, radii / cost)
                yield MultiKernelScorer(kernels, weights, rows, fit.dual_coef, float(fit.intercept))
            return
        weights = self._weigh(grams, target)
        gram = combine(grams, weights)
        fit = fit_svm(
            gram, signs, grid["C"], precomputed=True, sample_weight=balanced_weights(signs)
        )
        for dual_coef, intercept in zip(fit.dual_coef, fit.intercept.tolist(), strict=True):
            yield MultiKernelScorer(kernels, weights, rows, dual_coef, intercept)
