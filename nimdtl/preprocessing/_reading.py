"""Reading raw scans, and refusing those that cannot be processed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import voxel_sizes

from nimdtl._utils.images import DAMAGE
from nimdtl.maskers import Scan
from nimdtl.preprocessing._raster import Raster

_FIELD_OF_VIEW_MM = (60, 2200)
_COARSEST_T1_MM = 4


def read_volumes(path: Path, coarsest: float) -> Iterator[tuple[Raster, int]]:
    """Each volume in turn, with zero for what is not finite, and the number of volumes."""
    try:
        scan = Scan.open(str(path))
        if not scan.has_orientation:
            raise ValueError(
                "its header does not say which side is left. Convert it again from DICOM."
            )
        spacing = voxel_sizes(scan.image.affine)
        extent = spacing * scan.image.shape[:3]
        least, most = _FIELD_OF_VIEW_MM
        if spacing.max() > coarsest or extent.min() < least or extent.max() > most:
            raise ValueError(
                f"it spans {' × '.join(f'{side:.3g}' for side in extent)} mm, in voxels of up to "
                f"{spacing.max():.3g} mm. Give a whole head, in voxels of {coarsest} mm or less."
            )
        for volume in scan.volumes():
            values = np.empty(volume.stored.shape, np.float32, order="F")
            # Slice by slice, the steps in between stay in the processor's cache.
            for place in range(np.size(values, 2)):
                values[..., place] = volume.values((..., place))
            yield Raster(values, volume.grid.affine), scan.n_volumes
    except DAMAGE as error:
        raise ValueError(f"it cannot be read ({error}). Copy or convert it again.") from error


def read_t1(path: Path) -> Raster:
    scan, count = next(read_volumes(path, _COARSEST_T1_MM))
    if count > 1:
        raise ValueError(f"it holds {count} volumes. Give one 3D T1 scan per file.")
    return scan
