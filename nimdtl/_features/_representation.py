"""The transform of every classifier's features: logarithms, and removal of the overall level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nimdtl._features._standardize import Standardizer
from nimdtl._utils.types import Floats, Mask, Rows

# A positive measure may have a few failed values, or ones that an adjustment took below zero.
_MIN_POSITIVE = 0.95
# The mean of only a few regions may reflect the disease, not head size.
_MIN_REGIONS_OF_A_LEVEL = 12
# The SD of the level that remains, relative to a typical region's residual SD.
_LEVEL_SPREAD = 0.25


def _floors(X: Floats) -> Floats:
    """For a positive measure, a value well below its usual ones. Zero for any other column."""
    positive = X > 0
    count = positive.sum(axis=0)
    measure = (count > 0) & (count >= _MIN_POSITIVE * (X == X).sum(axis=0))
    least = X.min(axis=0, where=positive, initial=np.inf)
    mean = X.sum(axis=0, where=positive) / np.maximum(count, 1)
    return np.where(measure, np.maximum(least, mean / 10) / 2, 0)


def _logarithms(X: Floats, floor: Floats) -> Floats:
    """The logarithms of the columns with a floor. Below it they continue linearly."""
    logged = floor > 0
    if not logged.any():
        return X
    values = np.maximum(X, floor, order="C")
    np.log(values, out=values, where=logged)
    rows, columns = np.nonzero(floor > X)
    below, at = X[rows, columns], floor[columns]
    values[rows, columns] += (below - at) / np.where(at > 0, at, 1)
    return values


@dataclass(frozen=True)
class Representation:
    """Z-scores of logarithms, in which head size or global uptake no longer dominates.

    The level of a set of regions, such as all volumes, is a weighted mean of their logarithms.
    Most of it is subtracted from each, which divides the region by it. Enough stays for a model
    to use the level if the labels call for it. The step is invertible, and a
    linear model stays linear in the logarithms.

    `levels` has a row of weights on the z-scores for each set, and `removed` says how much of
    that level each z-score loses. `rescale` restores unit variance.
    """

    floor: Floats
    scaling: Standardizer
    levels: Floats
    removed: Floats
    rescale: Floats

    @classmethod
    def plain(cls, scaling: Standardizer) -> Self:
        """Z-scores of the features as they are."""
        n = scaling.mean.size
        return cls(np.zeros(n), scaling, np.zeros((0, n)), np.zeros((0, n)), np.ones(n))

    @classmethod
    def fit(
        cls, X: Floats, scaling: Standardizer, logged: Sequence[Rows], sets: Sequence[Rows]
    ) -> Self:
        """Learn from training rows and their `scaling`. Each of the `sets` loses its level."""
        varies = scaling.inverse_scale > 0
        floor, floors = np.zeros(varies.size), _floors(X) * varies
        for columns in logged:
            floor[columns] = floors[columns]
        if not floor.any():
            return cls.plain(scaling)
        values = _logarithms(X, floor)
        values[:, ~varies] = 0
        scaling = Standardizer.fit(values)
        Z, spread = scaling.transform(values), scaling.scale
        sets = [columns[(floor * spread)[columns] > 0] for columns in sets]
        sets = [columns for columns in sets if columns.size >= _MIN_REGIONS_OF_A_LEVEL]
        levels, removed = np.zeros((2, len(sets), varies.size))
        rescale = np.ones(varies.size)
        for k, columns in enumerate(sets):
            sd = spread[columns]
            # Ventricles and tiny structures vary far more than the head does, and count less.
            weights = np.maximum(sd, np.median(sd)) ** -2
            levels[k, columns] = weights * sd / weights.sum()
            level = Z @ levels[k]
            variance, covariance = level @ level / len(Z), (level @ Z)[columns] / len(Z) * sd
            around = np.median(sd**2 - 2 * covariance + variance)
            if around > 1e-9 * variance > 0:
                share = max(1 - _LEVEL_SPREAD * np.sqrt(around / variance), 0)
                removed[k, columns] = share / sd
                rescale[columns] = sd / np.sqrt(
                    sd**2 - 2 * share * covariance + share**2 * variance
                )
        return cls(floor, scaling, levels, removed, rescale)

    @property
    def logged(self) -> Mask:
        """The columns whose logarithm is taken."""
        return self.floor > 0

    @property
    def centre(self) -> Floats:
        """Each column's training mean in its own units: the geometric one, if it is logged."""
        return np.exp(self.scaling.mean, out=self.scaling.mean.copy(), where=self.logged)

    def zscores(self, X: Floats) -> Floats:
        """Each column's own z-score, without gaps."""
        return self.scaling.transform(_logarithms(X, self.floor))

    def separate(self, Z: Floats) -> Floats:
        """From `zscores` to what a model learns from."""
        if not len(self.levels):
            return Z
        # No product goes through BLAS, which rounds a row according to its place in the batch.
        common = np.einsum("ik,kj->ij", np.einsum("ij,kj->ik", Z, self.levels), self.removed)
        separated = np.subtract(Z, common, out=common)
        separated *= self.rescale
        return separated

    def transform(self, X: Floats) -> Floats:
        """What a model learns from: unit variance, and no gaps."""
        return self.separate(self.zscores(X))

    def zscore_weights(self, weights: Floats) -> Floats:
        """The weights on `zscores` that give the same score as these do on `transform`."""
        weights = weights * self.rescale
        return weights - weights @ self.removed.T @ self.levels

    def model_weights(self, weights: Floats) -> Floats:
        """The inverse of `zscore_weights`."""
        kept = 1 - (self.levels * self.removed).sum(axis=1)
        return (weights + weights @ self.removed.T / kept @ self.levels) / self.rescale

    def relative_weights(self, effects: Floats, X: Floats) -> Floats:
        """The weights on `X` that apply `effects` to the z-scores of region ÷ overall level."""
        weights, spread = effects.copy(), self.scaling.scale
        for level in self.levels:
            used = np.flatnonzero(effects * level)
            contrasts = np.tile(-level, (used.size, 1))
            contrasts[np.arange(used.size), used] += spread[used]
            sd = (X @ self.model_weights(contrasts).T).std(axis=0)
            weights[used] = 0
            weights += effects[used] / np.maximum(sd, 1e-9) @ contrasts
        return self.model_weights(weights)

    def take(self, kept: Mask) -> Self:
        """The representation of some columns, among which each set is whole or absent."""
        scaling = Standardizer(**{name: one[kept] for name, one in vars(self.scaling).items()})
        return replace(
            self,
            floor=self.floor[kept],
            scaling=scaling,
            levels=self.levels[:, kept],
            removed=self.removed[:, kept],
            rescale=self.rescale[kept],
        )
