"""Rules that weigh `grams`: kernel matrices with unit diagonals, stacked on the first axis."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from nimdtl._solvers.axes import principal_axes
from nimdtl._solvers.support_vectors import SVMFit, balanced_weights, fit_svm
from nimdtl._utils.types import Floats, Signs
from nimdtl.domains import Fold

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
