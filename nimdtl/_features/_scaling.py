"""What models learn from: imputed z-scores of logarithms, less the scan's overall level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from nimdtl._utils.types import Floats, Mask, Rows

_FACTORS = 10
_ROWS_PER_FACTOR = 10
_MIN_UNIQUE_VARIANCE = 0.1
_ROWS_AT_ONCE = 512
# Far beyond any real value, and small enough that no kernel overflows.
_MAX_DEVIATIONS = 1e9


def gap_patterns(missing: Mask) -> tuple[Mask, NDArray[np.intp]]:
    """The distinct rows of a mask, and which of them each row is."""
    codes: dict[bytes, int] = {}
    packed = np.packbits(missing, axis=1)
    which = np.array([codes.setdefault(row.tobytes(), len(codes)) for row in packed], np.intp)
    return missing[np.unique(which, return_index=True)[1]], which


def mean_and_sd(X: Floats) -> Floats:
    """Each column's mean and SD, in two rows. The SD of a constant or empty column is zero."""
    deviations, missing = np.array(X, float), np.isnan(X)
    count = np.maximum(len(X) - missing.sum(axis=0), 1) if missing.any() else max(len(X), 1)
    deviations[missing] = 0
    mean = deviations.sum(axis=0) / count
    deviations -= mean
    deviations[missing] = 0
    sd = np.sqrt(np.einsum("i...,i...->...", deviations, deviations) / count)
    return np.array([mean, np.where(sd > 1e-12 * np.abs(mean), sd, 0)])


def _leading_factors(Z: Floats, n_factors: int) -> tuple[Floats, Floats]:
    """The leading principal loadings, by subspace iteration, and the variance left over."""
    # BLAS is faster with the thin matrix on the left.
    basis = (np.random.default_rng(0).standard_normal((len(Z), n_factors)).T @ Z).T
    for _ in range(3):
        basis = np.linalg.qr((basis.T @ Z.T @ Z).T)[0]
    projected = basis.T @ Z.T
    variances, rotation = np.linalg.eigh(projected @ projected.T / len(Z))
    loadings = basis @ rotation * np.sqrt(np.maximum(variances, 0))
    return loadings, np.maximum(1 - (loadings**2).sum(axis=1), _MIN_UNIQUE_VARIANCE)


@dataclass(frozen=True)
class Standardizer:
    """Z-scores, with each gap filled from the row's other regions through a factor model.

    Regions share strong factors (head size, global uptake), which a model's weights cancel
    between them. Filling a gap with the mean would undo that. A constant or empty column has an
    `inverse_scale` of zero, and so no effect.
    """

    mean: Floats
    inverse_scale: Floats
    loadings: Floats
    unique_variance: Floats

    @classmethod
    def of_moments(cls, X: Floats) -> Self:
        """Learn the means and SDs alone. With no factors, a gap is filled with the mean."""
        mean, sd = mean_and_sd(X)
        inverse_scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        return cls(mean, inverse_scale, np.zeros((sd.size, 0)), np.ones(sd.size))

    @classmethod
    def fit(cls, X: Floats) -> Self:
        """Learn from training rows, which may hold NaN."""
        return cls.of_moments(X).with_factors(X)

    def with_factors(self, X: Floats) -> Self:
        """Learn the factors too. Where there are gaps, each round fills them for the next."""
        fitted, n_varying = self, int(np.count_nonzero(self.inverse_scale))
        n_factors = min(_FACTORS, len(X) // _ROWS_PER_FACTOR, n_varying // 2)
        for _ in range(3 if np.isnan(X).any() else 1):
            loadings, unique_variance = _leading_factors(fitted.transform(X), n_factors)
            fitted = replace(fitted, loadings=loadings, unique_variance=unique_variance)
        return fitted

    def transform(self, X: Floats) -> Floats:
        """Z-scores without gaps, as a new C-ordered array."""
        Z = np.subtract(X, self.mean, order="C")
        Z *= self.inverse_scale
        np.clip(Z, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=Z)
        missing = np.isnan(Z)
        rows = np.flatnonzero(missing.any(axis=1))
        for start in range(0, rows.size, _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            Z[some] = self._filled(Z[some], missing[some])
        return Z

    def _filled(self, Z: Floats, missing: Mask) -> Floats:
        # No product goes through BLAS, which rounds a row according to its place in the batch.
        Z[missing] = 0
        loadings = np.ascontiguousarray(self.loadings.T)
        weighted, n_factors = loadings / self.unique_variance, len(loadings)
        patterns, which = gap_patterns(missing)
        terms = np.einsum("kj,lj->jkl", weighted, loadings).reshape(Z.shape[1], n_factors**2)
        seen = terms.sum(axis=0) - sparse.csr_array(patterns) @ terms
        precision = np.eye(n_factors) + seen.reshape(len(patterns), n_factors, n_factors)
        evidence = np.einsum("ij,kj->ik", Z, weighted)
        factors = np.einsum("ikl,il->ik", np.linalg.inv(precision)[which], evidence)
        np.copyto(Z, np.einsum("ik,kj->ij", factors, loadings), where=missing)
        return Z

    def impute(self, X: Floats) -> Floats:
        """The rows in their own units without gaps, as a new C-ordered array."""
        filled = self.transform(X) * self.scale + self.mean
        return np.ascontiguousarray(np.where(np.isnan(X), filled, X))

    @property
    def scale(self) -> Floats:
        """Each column's standard deviation."""
        varies = self.inverse_scale > 0
        return np.divide(1, self.inverse_scale, out=np.zeros_like(self.mean), where=varies)


def group_means(X: Floats, group: NDArray[np.intp]) -> Floats:
    """The mean of each group's rows, in the order in which the groups first appear."""
    if np.bincount(group).max() == 1:
        return X
    return pd.DataFrame(X).groupby(group, sort=False).mean().to_numpy()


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
    rows, columns = np.divmod(np.flatnonzero(floor > X), floor.size)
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
            return cls.plain(scaling.with_factors(X))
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
