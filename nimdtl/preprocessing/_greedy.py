"""Every call to greedy, which registers, and to the SimpleITK that comes with it.

Both see only small grids along the world's axes, so they never judge a user's header. Their LPS
coordinates stay in this file.
"""

import io
from typing import Any

import numpy as np

from nimdtl.preprocessing._raster import Raster

_RAS_TO_LPS = np.array([-1, -1, 1], np.float32)


def _image(raster: Raster) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(raster.data.T.astype(np.float32))
    image.SetSpacing(raster.spacing.tolist())
    image.SetOrigin((raster.affine[:3, 3] * _RAS_TO_LPS).tolist())
    image.SetDirection(np.diag(_RAS_TO_LPS).ravel().tolist())
    return image


def _register(fixed: Raster, moving: Raster, options: str, mask: np.ndarray, seed: int) -> Any:
    from picsl_greedy import GreedyFloat3D

    images = {
        "fixed": _image(fixed),
        "moving": _image(moving),
        "mask": _image(fixed.with_data(mask)),
    }
    greedy, log = GreedyFloat3D(), io.StringIO()
    # greedy takes a seed of zero to mean the clock.
    command = f"-i fixed moving -gm mask -o found {options} -threads 1 -V 0 -seed {seed + 1}"
    try:
        greedy.execute(command, out=log, err=log, found=None, **images)
    except RuntimeError as error:
        raise ValueError(
            f"it could not be registered ({error}). Check that it shows a whole brain."
        ) from error
    return greedy["found"]


def register_linearly(
    fixed: Raster, moving: Raster, options: str, *, mask: np.ndarray, seed: int
) -> np.ndarray:
    """The matrix from points of `fixed` to those of `moving`. `mask` picks voxels of `fixed`."""
    return np.array(_register(fixed, moving, f"-a -ia-identity {options}", mask, seed))


def register_deformably(
    fixed: Raster, moving: Raster, options: str, *, mask: np.ndarray, seed: int
) -> Raster:
    """Displacements from `fixed` to `moving`, of shape (*fixed's grid, 3)."""
    import SimpleITK as sitk

    field = sitk.GetArrayFromImage(_register(fixed, moving, f"{options} -wp 0", mask, seed))
    return fixed.with_data((field * _RAS_TO_LPS).transpose(2, 1, 0, 3).copy())
