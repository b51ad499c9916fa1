"""How much of each region lies in each voxel of a scan, and the means that follow."""

import threading
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nimdtl._solvers.regions import lay_out, region_sums
from nimdtl._utils.images import voxel_size
from nimdtl._utils.types import Floats, Mask
from nimdtl.atlases import Atlas
from nimdtl.maskers._reading import Grid, Volume

# In voxels. Headers hold affines in single precision.
_EDGE_TOLERANCE = 1e-4
# Bounds the memory that a large region takes.
_VOXELS_AT_ONCE = 50_000

# Keeps several threads from building the same overlap at once.
_overlap_lock = threading.Lock()


@dataclass(frozen=True)
class RegionMeans:
    """Each region's mean over the share of it (`coverage`) that has values, and its size in mL."""

    means: Floats
    coverage: Floats
    millilitres: Floats

    def pooled(self, regions: Any = slice(None)) -> tuple[float, float]:
        """The mean and the coverage of several regions taken as one."""
        covered_ml = (self.coverage * self.millilitres)[regions]
        total = float(covered_ml.sum())
        weighted = float(np.where(covered_ml > 0, self.means[regions], 0) @ covered_ml)
        mean = weighted / total if total else np.nan
        return mean, total / float(self.millilitres[regions].sum())


@dataclass(frozen=True)
class Overlap:
    """A sparse matrix of regions by scan voxels, whose entries count atlas voxels."""

    layout: tuple[Any, ...]
    in_view: Floats
    sizes: Floats
    millilitres: Floats

    @classmethod
    def of(
        cls, indices: list[NDArray[Any]], weights: list[NDArray[Any]], sizes: list[int], mm3: float
    ) -> "Overlap":
        """From each region's scan voxels, their weights, and its number of atlas voxels."""
        weights = [part.astype(np.float32, copy=False) for part in weights]
        return cls(
            lay_out(indices, weights),
            np.array([part.sum(dtype=float) for part in weights]),
            np.array(sizes, float),
            np.array(sizes) * mm3 / 1000,
        )

    def average(self, volume: Volume, zero_is_missing: bool = False) -> RegionMeans:
        missing = volume.stored_zero if zero_is_missing else np.nan
        voxels = volume.stored.ravel("F")
        sums, missing_weight = region_sums(voxels, self.layout, missing)
        covered = self.in_view - missing_weight
        # Rounded, so that single-precision weights give a coverage of exactly 0, 0.5 or 1.
        coverage = np.abs(covered / self.sizes).round(6)
        means = sums / np.where(coverage > 0, covered, np.nan) * volume.slope + volume.intercept
        return RegionMeans(means, coverage, self.millilitres)


def region_means(volume: Volume, atlas: Atlas, zero_is_missing: bool = False) -> RegionMeans:
    """Average a volume over each region, every voxel weighing its overlap with the region."""
    with _overlap_lock:
        overlap = _overlap(atlas, volume.grid)
    return overlap.average(volume, zero_is_missing)


@lru_cache(maxsize=8)
def _overlap(atlas: Atlas, grid: Grid) -> Overlap:
    to_scan: Any = np.linalg.solve(grid.affine, atlas.affine)
    # Transposed views are C-ordered, and so several times faster to walk.
    positions, steps = atlas.positions.T, to_scan[:3, 2::-1]
    # In the scan's voxel coordinates, an atlas voxel is a box of these widths. Where the grids are
    # rotated against each other it is not, and is approximated by a box of the same variance.
    widths = np.linalg.norm(steps, axis=1, keepdims=True)
    corner = to_scan[:3, 3:] + 0.5 - widths / 2
    if np.count_nonzero(steps) == 3:
        axes = np.abs(steps).argmax(axis=1)
        shares = [
            _shares(steps[k, axis] * np.arange(positions.shape[axis]) + corner[k], widths[k], size)
            for k, (axis, size) in enumerate(zip(axes, grid.shape, strict=True))
        ]
        spread = partial(_spread_by_axis, axes, shares)
    else:
        spread = partial(_spread_by_voxel, steps, corner, widths, grid.shape)
    indices, weights, sizes = [], [], []
    for position, box in enumerate(ndimage.find_objects(positions), 1):
        inside = positions[box] == position
        index, weight = spread(inside, box)
        indices.append(index.astype(np.uint32, copy=False))
        weights.append(weight)
        sizes.append(int(np.count_nonzero(inside)))
    return Overlap.of(indices, weights, sizes, voxel_size(atlas.affine))


def _shares(corners: Floats, width: Floats, size: int) -> NDArray[np.float32]:
    """Along one axis, the share of each atlas plane (columns) in each scan plane (rows)."""
    low, high = _edges(corners, width)
    inside = np.diff(np.arange(size + 1)[:, None].clip(low, high), axis=0)
    return (inside / (high - low)).astype(np.float32)


def _spread_by_axis(axes: Any, shares: list[Any], mask: Mask, box: Any) -> tuple[Any, Any]:
    """The scan voxels that a mask overlaps, by Fortran index, and its voxel count in each.

    Where the grids' axes are parallel, the overlap is a matrix product along each axis.
    """
    total, reached = mask.transpose(axes[::-1]).astype(np.float32, order="C"), []
    for axis, matrix in zip(axes, shares, strict=True):
        planes = np.flatnonzero(matrix[:, box[axis]].any(axis=1))
        # The last axis is summed, and the new one comes first.
        total = np.tensordot(matrix[planes, box[axis]], total, (1, 2))
        reached.append(planes.astype(np.uint32))
    x, y, z = reached
    index = x + len(shares[0]) * (y[:, None] + len(shares[1]) * z[:, None, None])
    held = total > 0
    return index[held], total[held]


def _spread_by_voxel(
    steps: Floats, corner: Floats, widths: Floats, shape: tuple[int, ...], mask: Mask, box: Any
) -> tuple[Any, Any]:
    """As `_spread_by_axis`, for rotated grids. Atlas voxel v starts at ``steps @ v + corner``."""
    voxels = np.argwhere(mask) + [part.start for part in box]
    parts = [
        _voxel_overlaps(steps @ batch.T + corner, widths, shape)
        for batch in np.array_split(voxels, 1 + len(voxels) // _VOXELS_AT_ONCE)
    ]
    indices, weights = map(np.concatenate, zip(*parts, strict=True))
    return indices, weights.astype(np.float32)


def _edges(corners: Any, widths: Any) -> list[Floats]:
    """Where boxes begin and end, with rounding errors taken out."""
    return [
        np.where(np.abs(edges - edges.round()) < _EDGE_TOLERANCE, edges.round(), edges)
        for edges in (corners, corners + widths)
    ]


def _voxel_overlaps(corners: Any, widths: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The voxels that some boxes overlap, by Fortran index, and how many boxes each one holds."""
    low, high = _edges(corners, widths)
    lengths = high - low
    limits = np.array(shape)[:, None]
    low, high = low.clip(0, limits), high.clip(0, limits)
    first = np.floor(low)
    span = (np.ceil(high) - first).max(axis=1).astype(int)
    # For each axis, the share of every box in its first voxel, in its second, and so on.
    x, y, z = (
        np.diff(np.clip(first[k] + np.arange(span[k] + 1)[:, None], low[k], high[k]), axis=0)
        / lengths[k]
        for k in range(3)
    )
    origin = first.min(axis=1).astype(int)
    extent = first.max(axis=1).astype(int) - origin + np.maximum(span, 1)
    strides = np.array([1, extent[0], extent[0] * extent[1]])
    start = (strides @ (first - origin[:, None])).astype(np.intp)
    total = np.zeros(extent.prod())
    for step in np.ndindex(*span):
        np.add.at(total, start + strides @ step, x[step[0]] * y[step[1]] * z[step[2]])
    reached = np.flatnonzero(total > 0)
    voxels = np.array(np.unravel_index(reached, extent, order="F")) + origin[:, None]
    return np.ravel_multi_index(tuple(voxels), shape, order="F"), total[reached]
