"""Derive the compact template from the originals: ``python derive.py FOLDER``."""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from nimdtl.atlases import load_atlas
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._template import LEVELS, Zone

ORIGINAL = "mni_icbm152_t1_tal_nlin_sym_09c"
CENTRE_CORNERS = np.array([[-42, -48, -38], [42, 32, 32]]).T
NOT_GREY = ("Ventricle", "White", "Brainstem", "Chiasm", "Diencephalon")
ATLAS = load_atlas("cerebra")


def read(path: Path) -> Raster:
    image = nib.Nifti1Image.from_filename(path)
    return Raster(image.get_fdata(dtype=np.float32), image.affine)


def write(raster: Raster, name: str, dtype: type = np.uint8) -> None:
    rounded = raster.with_data(np.rint(np.clip(raster.data, 0, np.iinfo(dtype).max)).astype(dtype))
    rounded.image().to_filename(Path(__file__).with_name(name))


def regions(*words: str) -> np.ndarray:
    named = [any(word in name for word in words) for name in ATLAS.names]
    return np.array([False, *named])[ATLAS.positions]


def distance_to(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask)


def zones(head: Raster, brain: np.ndarray) -> Raster:
    """From CerebrA, with distances in millimetres."""
    pale, caudate = regions("Thalamus", "Putamen", "Pallidum"), regions("Caudate")
    ventricles = regions("Lateral Ventricle")
    to_ventricle = distance_to(ventricles)
    to_deep = distance_to(pale | caudate | regions("Hippocampus", "Amygdala"))
    # A cortical fold may lie well away from the template's.
    to_cortex = distance_to((ATLAS.positions > 0) & (to_deep > 0) & ~ventricles | ~brain)
    hippocampus = regions("Hippocampus")
    grey = (ATLAS.positions > 0) & ~regions(*NOT_GREY)
    to_grey = distance_to(grey)
    around = (distance_to(hippocampus) == to_grey) & (to_grey <= np.where(ventricles, 3, 2))
    # Only where the template has fluid: across the thin white matter lies the next gyrus.
    fringe = around & (head.smoothed(1.5).data < LEVELS[1])
    fringe |= (distance_to(caudate) == to_grey) & (to_grey <= 3) & ventricles
    masks = {
        Zone.VENTRICLE: ventricles,
        Zone.NEAR_VENTRICLE: ((to_ventricle <= 4) | (to_deep <= 2)) & (to_cortex > 1),
        Zone.NO_GREY: (to_deep > 3) & (to_cortex > np.where(to_ventricle <= 2, 3, 6)),
        Zone.CAUDATE: distance_to(~caudate) > 1.5,
        Zone.NEAR_CAUDATE: distance_to(caudate) <= 2,
        Zone.PALE_NUCLEUS: pale,
        Zone.BODY: hippocampus | caudate,
        Zone.FRINGE: fringe & ~grey,
    }
    whole = Raster(sum(zone.value * mask for zone, mask in masks.items()), ATLAS.affine)
    return whole.around(whole.points_in(whole.data > 0))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    original, mask = (read(folder / f"{ORIGINAL}{ending}.nii.gz") for ending in ("", "_mask"))
    original = original.with_data(original.data * 255 / original.resampled(2).data.max())
    write(original.resampled(2), "head.nii.gz")
    write(original.around(CENTRE_CORNERS), "centre.nii.gz")
    write(mask, "brain_mask.nii.gz")
    write(zones(original, mask.data > 0.5), "zones.nii.gz", np.uint16)
