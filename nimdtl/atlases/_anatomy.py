"""Where regions lie: the references of PET, and another atlas's regions among CerebrA's."""

from functools import cache, lru_cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.ndimage import map_coordinates

from nimdtl._utils.types import Floats
from nimdtl.atlases._atlas import Atlas, pack
from nimdtl.atlases._load import load_atlas
from nimdtl.atlases._vocabulary import parse_region

# The grooves above and below the belly of the pons, in the midline of CerebrA's template (MNI mm).
_PONTOMESENCEPHALIC_SULCUS = np.array([0, -22, -20])
_PONTOMEDULLARY_SULCUS = np.array([0, -32, -47])
# The surface mixes with CSF in a PET scan. CerebrA's voxels are of 1 mm.
_MARGIN_MM = 2


@cache
def load_pons() -> Atlas:
    """CerebrA's brainstem between the two sulci, cut across its axis, without its surface."""
    cerebra = load_atlas("cerebra")
    halves = [place for place, name in enumerate(cerebra.names, 1) if "Brainstem" in name]
    brainstem = np.isin(cerebra.positions, halves)
    box = ndimage.find_objects(brainstem.astype(np.uint8))[0]
    depth = ndimage.distance_transform_edt(np.pad(brainstem[box], 1))[1:-1, 1:-1, 1:-1]
    voxels = np.argwhere(depth > _MARGIN_MM) + [part.start for part in box]
    axis = _PONTOMESENCEPHALIC_SULCUS - _PONTOMEDULLARY_SULCUS
    height = (apply_affine(cerebra.affine, voxels) - _PONTOMEDULLARY_SULCUS) @ axis / (axis @ axis)
    positions = np.zeros(cerebra.shape, np.uint16, order="F")
    positions[tuple(voxels[(height >= 0) & (height <= 1)].T)] = 1
    return Atlas("pons", (1,), ("Pons",), cerebra.shape, cerebra.affine, pack(positions))


@lru_cache(maxsize=4)
def inferior_cerebellum(atlas: Atlas, cortex: tuple[str, ...]) -> Atlas:
    """The lower half, by volume, of an atlas's regions of cerebellar `cortex`."""
    voxels = np.argwhere(np.append(False, np.isin(atlas.names, cortex))[atlas.positions])
    height = apply_affine(atlas.affine, voxels)[:, 2]
    positions = np.zeros(atlas.shape, np.uint16, order="F")
    positions[tuple(voxels[height <= np.median(height)].T)] = 1
    names = ("Inferior Cerebellum Gray Matter",)
    return Atlas("inferior cerebellum", (1,), names, atlas.shape, atlas.affine, pack(positions))


# An atlas that names this many of CerebrA's structures is matched by name, not by overlap.
_NAMED_STRUCTURES = 20
_MAX_SAMPLES = 200_000


def _structures(atlas: Atlas) -> set[str]:
    return {region.structure for region in map(parse_region, atlas.names) if region}


def shared_voxels(atlas: Atlas, other: Atlas) -> Floats:
    """Count a sample of each region's voxels (rows) in the other atlas's background and regions."""
    voxels = np.argwhere(atlas.positions)
    voxels = voxels[:: len(voxels) // _MAX_SAMPLES + 1]
    there = apply_affine(np.linalg.solve(other.affine, atlas.affine), voxels)
    pairs = atlas.positions[tuple(voxels.T)], map_coordinates(other.positions, there.T, order=0)
    counts = np.zeros((len(atlas.ids) + 1, len(other.ids) + 1))
    np.add.at(counts, pairs, 1)
    return counts[1:]


@lru_cache(maxsize=4)
def regions_by_overlap(atlas: Atlas) -> dict[str, str]:
    """For each region, the CerebrA region that holds most of it. Empty if the names suffice."""
    cerebra = load_atlas("cerebra")
    if len(_structures(atlas) & _structures(cerebra)) >= _NAMED_STRUCTURES:
        return {}
    # Atlases draw the cortex with different thickness, so CerebrA's background is ignored.
    return {
        name: cerebra.regions[shared[1:].argmax()]
        for name, shared in zip(atlas.names, shared_voxels(atlas, cerebra), strict=True)
        if shared[1:].max() > shared.sum() / 10
    }
