"""An atlas as plain, compact data."""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import deflate
import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray

from nimdtl._utils.types import Floats


def pack(positions: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Compress a volume of region positions, for `Atlas.packed`."""
    return np.frombuffer(zlib.compress(np.asarray(positions, "<u2").ravel("F").data, 3), np.uint8)


def in_order(values: Any, names: list[str]) -> Floats:
    """A value, or rows of values, for each of these regions. Those that a table omits get 0."""
    if isinstance(values, Mapping):
        values = pd.Series(values)
    given = values.axes[-1] if isinstance(values, pd.Series | pd.DataFrame) else None
    if given is not None and not isinstance(given, pd.RangeIndex):
        if unknown := given.difference(names).tolist():
            raise ValueError(f"There is no region named {unknown[:5]}; they are like {names[:3]}.")
        values = values.reindex(names, axis=values.ndim - 1, fill_value=0)
    values = np.asarray(values, float)
    if values.ndim not in (1, 2) or values.shape[-1] != len(names):
        raise ValueError(f"Expected a value for each of {len(names)} regions; got {values.shape}.")
    return values


@lru_cache(maxsize=2)
def _unpack(atlas: "Atlas") -> NDArray[np.uint16]:
    raw = deflate.zlib_decompress(atlas.packed.tobytes(), 2 * int(np.prod(atlas.shape)))
    return np.frombuffer(memoryview(raw).toreadonly(), "<u2").reshape(atlas.shape, order="F")


@dataclass(frozen=True, eq=False, repr=False)
class Atlas:
    """Named regions on a grid. Make one with `load_atlas`.

    The voxels are held compressed, so that every model can carry its atlas.

    Parameters
    ----------
    name : str
        The atlas's own name, or ``"custom"``.
    ids : tuple of int
        Each region's voxel value, ascending. The background, 0, is not a region.
    regions : tuple of str
        Each region's name.
    shape : tuple of int
        The grid's size, in voxels.
    affine : ndarray of shape (4, 4)
        From voxels to millimetres.
    packed : ndarray of uint8
        The compressed voxels. `positions` and `labels_img` give them as a volume.

    Examples
    --------
    >>> from nimdtl.atlases import load_atlas
    >>> atlas = load_atlas("cerebra")
    >>> atlas.paint({"Left Hippocampus": 1.0}).shape
    (193, 229, 193)
    """

    name: str
    ids: tuple[int, ...]
    regions: tuple[str, ...]
    shape: tuple[int, ...]
    affine: Floats
    packed: NDArray[np.uint8]

    def __repr__(self) -> str:
        return f"<Atlas {self.name}: {len(self.ids)} regions>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Atlas)
            and (self.ids, self.regions, self.shape) == (other.ids, other.regions, other.shape)
            and np.array_equal(self.affine, other.affine)
            and np.array_equal(self.packed, other.packed)
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.packed.size))

    @property
    def digest(self) -> str:
        """A fingerprint of the voxels, the grid and the names."""
        described = repr((self.ids, self.regions, self.shape, self.affine.tolist()))
        return hashlib.sha256(described.encode() + self.packed.tobytes()).hexdigest()

    @property
    def names(self) -> list[str]:
        """The regions' names, in the order of their ids."""
        return list(self.regions)

    @property
    def lut(self) -> pd.DataFrame:
        """The look-up table, with the columns ``index`` and ``name``."""
        return pd.DataFrame({"index": self.ids, "name": self.regions})

    @property
    def positions(self) -> NDArray[np.uint16]:
        """Each voxel's place in `names`, from 1, with 0 for the background. Read-only."""
        return _unpack(self)

    @property
    def labels_img(self) -> Nifti1Image:
        """The label image."""
        return self._image(np.array([0, *self.ids], np.int16 if self.ids[-1] < 2**15 else np.int32))

    def paint(self, values: Any) -> Nifti1Image:
        """An image in which each region holds its value, and the background 0.

        Parameters
        ----------
        values : array-like of shape (regions,) or (maps, regions), dict, Series or DataFrame
            An array follows the order of `names`. The others are matched by name, and regions
            that they leave out get 0. Several maps make a 4D image.

        Returns
        -------
        Nifti1Image
            On the atlas's grid.
        """
        values = in_order(values, self.names).astype(np.float32)
        return self._image(np.insert(values, 0, 0, axis=-1))

    def _image(self, by_position: NDArray[Any]) -> Nifti1Image:
        image = Nifti1Image(by_position[..., self.positions.T].T, self.affine.copy())
        image.header.set_xyzt_units("mm")
        return image
