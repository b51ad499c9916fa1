"""Arrays that know where they are. Coordinates are RAS millimetres, along the first axis."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from numpy.typing import ArrayLike
from scipy import ndimage

from nimdtl._solvers.trilinear import interpolate

_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_LARGEST_GAP_MM = 10
_NEGLIGIBLE_FWHM_MM = 0.5


def move(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4×4 matrix to points of shape (3, ...)."""
    matrix = matrix.astype(np.float32)
    return (matrix[:3, :3] @ points.reshape(3, -1) + matrix[:3, 3:]).reshape(points.shape)


def translation(offset: ArrayLike) -> np.ndarray:
    return from_matvec(np.eye(3), np.asarray(offset))


@dataclass(frozen=True)
class Raster:
    """A 3D array, and the matrix from its voxels to millimetres. `at` allows a last axis more."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    def total_ml(self) -> float:
        """The volume that the voxels' fractions add up to."""
        return float(self.data.sum(dtype=np.float64) * abs(np.linalg.det(self.affine))) / 1000

    def with_data(self, data: np.ndarray) -> "Raster":
        """Other values on the same grid."""
        return Raster(data, self.affine)

    def moved(self, matrix: np.ndarray) -> "Raster":
        """The same voxels, carried elsewhere by `matrix`."""
        return Raster(self.data, matrix @ self.affine)

    def points(self) -> np.ndarray:
        """The centres of all voxels."""
        i, j, k = np.ix_(*(np.arange(size, dtype=np.float32) for size in self.data.shape[:3]))
        along = self.affine[:3].astype(np.float32).T[..., None, None, None]
        return along[0] * i + along[1] * j + along[3] + along[2] * k

    def points_in(self, mask: np.ndarray) -> np.ndarray:
        """The centres of some voxels, of shape (3, voxels)."""
        return move(self.affine, np.array(mask.nonzero(), np.float32))

    def at(self, points: np.ndarray, *, extend: bool = False) -> np.ndarray:
        """Values at `points`: zero beyond the grid, or those of its edge with `extend`."""
        values = interpolate(
            self.data.astype(np.float32, copy=False).reshape(*self.data.shape[:3], -1),
            np.linalg.inv(self.affine).astype(np.float32),
            points.astype(np.float32, copy=False).reshape(3, -1),
            extend,
        )
        return values.reshape(*self.data.shape[3:], *points.shape[1:])

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The values of the voxels that hold `points`: zero beyond the grid."""
        voxels = move(np.linalg.inv(self.affine), points) + 1.5
        return np.pad(self.data, 1)[
            tuple(
                np.clip(axis, 0, size + 1).astype(np.intp)
                for axis, size in zip(voxels, self.data.shape, strict=True)
            )
        ]

    def smoothed(self, fwhm: float | np.ndarray) -> "Raster":
        sigma = fwhm / _FWHM_PER_SIGMA / self.spacing
        return self.with_data(
            ndimage.gaussian_filter(self.data, sigma, output=np.float32, truncate=3)
        )

    def blurred_for(self, spacing: float, kept: float = 2) -> "Raster":
        """Without the detail that would alias on a grid of that spacing.

        Only every n-th voxel along an axis is kept, where that leaves `kept` for each new one.
        """
        fwhm = np.sqrt(np.maximum(spacing**2 - self.spacing**2, 0))
        steps = np.maximum(spacing / kept / self.spacing + 1e-3, 1).astype(int)
        if fwhm.max() < _NEGLIGIBLE_FWHM_MM:
            return self
        if np.isfortran(self.data):
            return self._transposed().blurred_for(spacing, kept)._transposed()
        data = self.data.astype(np.float32, copy=False)
        for sigma, step in zip(fwhm / _FWHM_PER_SIGMA / self.spacing, steps, strict=True):
            # As a product of matrices, the filter is several times as fast as SciPy's. Each
            # product turns the first axis into the last.
            size, *rest = data.shape
            weights = ndimage.gaussian_filter(
                np.eye(size, dtype=np.float32), (0, sigma), truncate=3
            )
            data = (data.reshape(size, -1).T @ weights[:, ::step].copy()).reshape(*rest, -1)
        return Raster(data, self.affine @ np.diag([*steps, 1]))

    def _transposed(self) -> "Raster":
        return Raster(self.data.T, self.affine[:, [2, 1, 0, 3]])

    def resampled(self, spacing: float) -> "Raster":
        """On a grid along the world's axes, with the same centre, that covers this one."""
        corners = np.indices((2, 2, 2)).reshape(3, -1) * (np.array(self.data.shape)[:, None] - 1)
        corners = move(self.affine, corners)
        low, high = corners.min(axis=1), corners.max(axis=1)
        steps = np.floor((high - low) / spacing + 1e-3).astype(int)
        affine = np.diag([spacing, spacing, spacing, 1.0])
        affine[:3, 3] = (low + high - steps * spacing) / 2
        grid = Raster(np.empty(steps + 1, np.float32), affine)
        return grid.with_data(self.blurred_for(spacing).at(grid.points()))

    def cropped(self, box: tuple[slice, ...]) -> "Raster":
        return Raster(self.data[box], self.affine @ translation([side.start for side in box]))

    def padded_to(self, whole: "Raster") -> "Raster":
        """Undo a crop of `whole`'s grid."""
        start = np.rint(np.linalg.solve(whole.affine, self.affine[:, 3])[:3]).astype(int)
        data = np.zeros(whole.data.shape, self.data.dtype, order="F")
        data[tuple(map(slice, start, start + self.data.shape))] = self.data
        return whole.with_data(data)

    def box_around(self, points: np.ndarray) -> tuple[slice, ...]:
        """The part of this grid that holds `points`."""
        voxels = move(np.linalg.inv(self.affine), points).reshape(3, -1)
        low = np.clip(np.floor(voxels.min(axis=1)), 0, self.data.shape)
        high = np.clip(np.ceil(voxels.max(axis=1)) + 1, 0, self.data.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def around(self, points: np.ndarray) -> "Raster":
        return self.cropped(self.box_around(points))

    def in_view(self) -> "Raster":
        """Where the scanner looked: all but the wide blanks that padding or masking leaves."""
        size = 2 * np.ceil(_LARGEST_GAP_MM / 2 / self.spacing).astype(int) + 1
        return self.with_data(ndimage.grey_closing((self.data != 0).view(np.uint8), size=size))

    def image(self) -> nib.Nifti1Image:
        image = nib.Nifti1Image(self.data, self.affine)
        image.set_qform(self.affine, "aligned")
        image.header.set_xyzt_units("mm")
        return image
