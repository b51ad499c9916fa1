"""The classifiers that follow one transport: one for each auxiliary weight and cost."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from nimdtl._composite import fit_with_people
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._solvers.support_vectors import balanced_weights
from nimdtl._utils.types import Floats, Signs
from nimdtl.base import Kernel, KernelScorer, LinearScorer, Scorer, weighted_sum
from nimdtl.classifiers._ot.scorers import EstimatorScorer, RowTransform


def _sides(signs: Signs, weights: Floats) -> Signs:
    """A row with a negative weight counts for the other class."""
    return np.where(weights < 0, -signs, signs)


class LogisticClassifiers:
    """Logistic regressions, linear or on a kernel."""

    def __init__(
        self,
        X: Floats,
        signs: Signs,
        weightings: Floats,
        costs: Floats,
        kernel: Kernel,
        tol: float,
    ) -> None:
        self.X, self.kernel, self.is_linear = X, kernel, kernel.kind == "linear"
        basis = X if self.is_linear else kernel(X, X)
        sides, weights = _sides(signs, weightings)[:, None], np.abs(weightings)[:, None]
        self.coef, self.intercept = fit_logistic(
            basis, sides, costs, weights, precomputed=not self.is_linear, tol=tol
        )

    def __call__(self, X: Floats) -> Floats:
        basis = X if self.is_linear else self.kernel(X, self.X)
        return np.tensordot(self.coef, basis.T, 1) + self.intercept[..., None]

    def mixed(self, weights: Floats) -> Scorer:
        coef, intercept = np.tensordot(weights, self.coef), float(np.vdot(weights, self.intercept))
        if self.is_linear:
            return LinearScorer(coef, intercept)
        return KernelScorer(self.kernel, self.X, coef, intercept)


class UserClassifiers:
    """Clones of the user's classifier, which has its own cost."""

    def __init__(self, X: Floats, signs: Signs, weightings: Floats, estimator: Any) -> None:
        self.scorers, takes_weights = [], has_fit_parameter(estimator, "sample_weight")
        for weights in weightings:
            rows = weights != 0
            fitted, sides = clone(estimator), _sides(signs, weights)[rows]
            if takes_weights:
                fitted.fit(X[rows], sides, sample_weight=np.abs(weights[rows]))
            else:
                fit_with_people(fitted, X[rows], sides, screened=True)
            self.scorers.append(EstimatorScorer(fitted))

    def __call__(self, X: Floats) -> Floats:
        return np.array([[scorer(X)] for scorer in self.scorers])

    def mixed(self, weights: Floats) -> Scorer:
        used = np.flatnonzero(weights)
        return weighted_sum([self.scorers[k] for k in used], weights.ravel()[used])


# Fitted to the same rows under several weightings and costs. Their scores have the shape
# (weightings, costs, rows), and `mixed` adds them up by weights of shape (weightings, costs).
Classifiers = LogisticClassifiers | UserClassifiers


class OTEnsemble:
    """Classifiers of transported rows. Their scores are z-scored, so that they can be averaged."""

    def __init__(
        self, transform: RowTransform, classifiers: Classifiers, X: Floats, signs: Signs
    ) -> None:
        """Take the scale from the target's transported training rows and their signs."""
        self.transform, self.classifiers = transform, classifiers
        scores = classifiers(X)
        self.centre, std = scores @ balanced_weights(signs) / signs.size, scores.std(axis=-1)
        varies = std > 1e-12 * (1 + np.abs(self.centre))
        self.inverse_std = np.divide(1, std, out=np.zeros_like(std), where=varies)

    def __call__(self, X: Floats) -> Floats:
        scores = self.classifiers(self.transform(X))
        return (scores - self.centre[..., None]) * self.inverse_std[..., None]

    def mixed(self, shares: Floats) -> Scorer:
        """The average by shares of shape (weightings, costs)."""
        weights = shares * self.inverse_std
        if not weights.any():
            return LinearScorer(np.zeros(self.transform.support.size))
        offset = -float(np.vdot(weights, self.centre))
        return self.transform.then(self.classifiers.mixed(weights), offset)
