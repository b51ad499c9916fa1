"""Finding repeat scans of one person from their measurements. The diagnoses are not used."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from nimdtl._utils.parallel import one_blas_thread
from nimdtl._utils.types import Floats, Mask, Rows

# With fewer measurements or rows, only exact copies can be detected.
MIN_FEATURES = 20
_MIN_ROWS = 12
_MAX_DIMENSIONS = 128
_MAX_DEVIATIONS = 3
# An interquartile range in standard deviations. A normal distribution has 1.35.
_PEAKED = 0.7
_RIDGE = 0.2
_ROWS_AT_ONCE = 256
_SAMPLE_ROWS = 32
# A pair's minimum similarity, and the false-positive rate for normally distributed regions.
_ALIKE = (0.5, 1e-3)
_EVIDENT = (0.7, 1e-6)
# A larger group of similar rows reflects a scanner or a processing failure, not one person.
_MAX_SCANS = 30
_RARE = 0.2
_COPIES_BY_CHANCE = 1e-3
# Public data sets hold a pair or two, so an error needs this many rows, and this fraction.
_MANY = (3, 0.02)


class LookAlikes(NamedTuple):
    """Pairs of a row and the earlier row most like it. Only `evident` pairs raise errors."""

    row: Rows
    earlier: Rows
    similarity: Floats
    evident: Mask
    exact: Mask

    def where(self, kept: Mask) -> "LookAlikes":
        """Some of the pairs."""
        return LookAlikes._make(column[kept] for column in self)

    def are_many(self, n_rows: int) -> bool:
        """Whether there are too many evident pairs for this number of rows."""
        return bool(self.evident.sum() >= max(_MANY[0], _MANY[1] * n_rows))

    def join(self, person: Rows) -> Rows:
        """Codes of people, from 0, in which the two people of each pair are one."""
        size = person.max() + 1
        ends = (person[self.row], person[self.earlier])
        links = coo_array((np.ones(len(self.row)), ends), (size, size))
        return pd.factorize(connected_components(links, directed=False)[1][person])[0]


NO_LOOK_ALIKES = LookAlikes._make(np.empty(0, t) for t in (np.intp, np.intp, float, bool, bool))


def measurements(X: Any) -> Floats:
    """The numbers in a table. Anything else, such as a list of scans, has no columns."""
    if isinstance(X, pd.DataFrame):
        return X.select_dtypes("number").to_numpy(float, na_value=np.nan)
    if isinstance(X, list | tuple) and all(isinstance(row, list | tuple) for row in X):
        X = pd.DataFrame(X).select_dtypes("number").to_numpy(float)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiu":
        return np.asarray(X, float)
    return np.empty((np.shape(X)[0] if hasattr(X, "shape") else len(X), 0))


def first_equal_rows(values: Floats) -> Rows:
    """For each row the first one with the same values and gaps, which may be itself."""
    first: dict[int, int] = {}
    # Adding zero makes -0.0 and 0.0 the same bytes.
    keys = (hash((row + 0.0).tobytes()) for row in values)
    return np.array([first.setdefault(key, k) for k, key in enumerate(keys)], np.intp)


def find_look_alikes(values: Floats, rows: Rows | None = None) -> LookAlikes:
    """Pair each of `rows`, by default all, with an earlier scan of the same brain, if any.

    Searching only earlier rows still links all of a person's scans, with at most one pair per
    row. `rows` must be in ascending order.
    """
    rows = np.arange(len(values)) if rows is None else rows
    original = first_equal_rows(values)
    distinct = np.flatnonzero(original == np.arange(len(values)))
    unique = values if len(distinct) == len(values) else values[distinct]
    copies = rows[original[rows] != rows]
    copies = copies[_is_no_coincidence(unique, np.searchsorted(distinct, original[copies]))]
    with one_blas_thread():
        near = _near_pairs(unique, np.flatnonzero(np.isin(distinct, rows)))
    near = near._replace(row=distinct[near.row], earlier=distinct[near.earlier])
    certain = np.ones(len(copies), bool)
    exact = (copies, original[copies], np.ones(len(copies)), certain, certain)
    return LookAlikes._make(map(np.concatenate, zip(near, exact, strict=True)))


def _is_no_coincidence(values: Floats, rows: Rows) -> Mask:
    """Whether these rows' values are too rare to be equal by chance, as a few scores could be."""
    surprise = np.zeros(len(rows))
    for column in values.T if len(rows) else ():
        code = pd.factorize(column, use_na_sentinel=False)[0]
        share = np.bincount(code)[code[rows]] / len(values)
        surprise -= np.log(share) * ((share <= _RARE) & np.isfinite(column[rows]))
    return surprise > np.log(len(values) ** 2 / _COPIES_BY_CHANCE + 1)


def _z_scores(values: Floats) -> tuple[NDArray[np.float32], Rows]:
    """Clipped z-scores of the columns that vary, with 0 in gaps, and how many each row has."""
    seen = np.isfinite(values)
    count = np.maximum(seen.sum(axis=0), 1)
    Z = np.where(seen, values, 0)
    mean = Z.sum(axis=0) / count
    Z -= mean
    Z *= seen
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / count)
    varies = scale > 1e-12 * np.abs(mean)
    Z /= np.where(varies, scale, np.inf)
    # Where a few rows hold most of a column's variance, any two of them would look alike.
    low, middle, high = _quartiles(np.where(seen, Z, np.nan))
    varies &= high > low
    peaked = varies & (high - low < _PEAKED)
    Z[:, peaked] = (Z[:, peaked] - middle[peaked]) * seen[:, peaked] / (high - low)[peaked]
    clipped = Z.astype(np.float32).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    return clipped.compress(varies, axis=1), (seen & varies).sum(axis=1)


def _quartiles(values: Floats) -> Floats:
    """Of each column, without its gaps. numpy's nanquantile loops over the columns."""
    places = np.outer([0.25, 0.5, 0.75], np.isfinite(values).sum(axis=0)).astype(np.intp)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)


def _directions(Z: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whitened rows of unit length, in which common factors such as size have little weight."""
    if Z.shape[1] > _MAX_DIMENSIONS:
        # A fixed random projection keeps the angles, and bounds the time.
        random = np.random.default_rng(0).standard_normal((Z.shape[1], _MAX_DIMENSIONS))
        Z = Z @ (np.linalg.qr(random)[0]).astype(np.float32)
    n_rows, n_columns = Z.shape
    covariance = (Z.T @ Z).astype(float) / n_rows
    # Without the second term, whitening would make few rows orthogonal, even repeat scans.
    ridge = (_RIDGE + n_columns / n_rows) * np.trace(covariance) / n_columns
    factor = np.linalg.cholesky(covariance + ridge * np.eye(n_columns)).astype(np.float32)
    white = solve_triangular(factor, Z.T, lower=True, check_finite=False).T
    return white / np.maximum(np.linalg.norm(white, axis=1, keepdims=True), 1e-12)


def _fisher(cosines: NDArray[Any]) -> Floats:
    return np.arctanh(cosines.clip(-0.999999, 0.999999))


def _near_pairs(values: Floats, rows: Rows) -> LookAlikes:
    if len(values) < _MIN_ROWS:
        return NO_LOOK_ALIKES
    Z, n_seen = _z_scores(values)
    usable = np.flatnonzero(n_seen >= MIN_FEATURES)
    if len(usable) < _MIN_ROWS:
        return NO_LOOK_ALIKES
    unit, n_seen = _directions(Z[usable]), n_seen[usable]
    rows = np.flatnonzero(np.isin(usable, rows))
    earlier, similarity = np.zeros_like(rows), np.zeros(len(rows))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        some = rows[block]
        cosines = unit[some] @ unit[: some[-1] + 1].T
        cosines[:, some[0] :][np.arange(some[0], some[-1] + 1) >= some[:, None]] = -1
        earlier[block] = cosines.argmax(axis=1)
        similarity[block] = cosines[np.arange(len(some)), earlier[block]]

    # Nearly all pairs are different people, so their quartiles estimate the null distribution.
    sample = unit[:: max(len(unit) // _SAMPLE_ROWS, 1)] @ unit[:: max(len(unit) // 256, 1)].T
    low, middle, high = _fisher(np.quantile(sample, [0.25, 0.5, 0.75]))
    spread = (high - low) / (2 * ndtri(0.75))
    # Missing values in both rows widen the null distribution; in one, they lower the similarity.
    fewer, more = np.sort([n_seen[rows], n_seen[earlier]], axis=0)
    usual = min(np.median(n_seen), _MAX_DIMENSIONS)
    excess = (_fisher(similarity) - middle) * np.sqrt(np.minimum(more / usual, 1))
    alike, evident = (
        (similarity > least * np.sqrt(fewer / more)) & (excess > -ndtri(share / len(unit)) * spread)
        for least, share in (_ALIKE, _EVIDENT)
    )
    pairs = LookAlikes(usable[rows], usable[earlier], similarity, evident, np.zeros_like(alike))
    pairs = pairs.where(alike)
    group = pairs.join(np.arange(len(values)))
    return pairs.where(np.bincount(group)[group[pairs.row]] <= _MAX_SCANS)
