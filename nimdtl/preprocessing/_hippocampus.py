"""The hippocampus and amygdala, segmented by the network that ``training/`` makes."""

import os
from importlib.resources import files

import numpy as np
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._raster import Raster, move, translation
from nimdtl.preprocessing._registration import Warp

PATCH_SHAPE = (48, 72, 40)
# From millimetres around the right hippocampus, along its long axis, to the template.
_RIGHT = from_matvec(euler2mat(x=np.radians(-30)), [24, -20, -12])
# The network knows one side only, so it sees the left in a mirror.
SIDES = (np.diag([-1, 1, 1, 1]) @ _RIGHT, _RIGHT)
# CerebrA's ids, left and right.
HIPPOCAMPI, AMYGDALAE = (99, 48), (70, 19)
# Volumes vary by a percent with the place of the patch, so several places are averaged.
_SHIFTS_MM = (0, 1, -0.5)
_SCALING_ROUNDS = 5


def centred_grid(shape: tuple[int, ...]) -> Raster:
    return Raster(np.zeros(shape, np.float32), translation((1 - np.array(shape)) / 2))


def patch_pose(warp: Warp, side: np.ndarray) -> np.ndarray:
    """The matrix from a patch to the scan. The deformation only centres it: shapes stay true."""
    core = move(side, centred_grid((16, 40, 10)).points().reshape(3, -1))
    shift = (warp.to_scan(core) - move(warp.matrix, core)).mean(axis=1)
    return translation(shift) @ warp.matrix @ side


def standardise(patch: np.ndarray) -> np.ndarray:
    """Put grey matter near 0 and white matter near 1, whatever the scan's contrast."""
    grey, white = np.percentile(patch[::2, ::2, ::2], [45, 90])
    return np.clip((patch - grey) / (white - grey), -4, 2).astype(np.float32)


def segment_hippocampi(scan: Raster, warp: Warp) -> dict[int, Raster]:
    """Each hippocampus and amygdala, by its id in CerebrA, as shares of the voxels of a patch."""
    # Read on import. Without it, ONNX Runtime reports its use to its makers.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = files("nimdtl.preprocessing").joinpath("hippocampus.onnx").read_bytes()
    network = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    structures: dict[int, Raster] = {}
    for side, *regions in zip(SIDES, HIPPOCAMPI, AMYGDALAE, strict=True):
        patch = centred_grid(PATCH_SHAPE).moved(patch_pose(warp, side))
        points, shares = patch.points(), np.zeros((2, *PATCH_SHAPE), np.float32)
        nearby = scan.around(points).blurred_for(1)
        for shift in _SHIFTS_MM:
            values = standardise(nearby.at(points + shift, extend=True))
            found = network.run(None, {"patch": values[None, None]})[0][0, 1:]
            shares += patch.with_data(np.moveaxis(found, 0, 3)).at(points - shift) / len(_SHIFTS_MM)
        structures |= zip(regions, map(patch.with_data, shares), strict=True)
    return structures


def fill_with_grey(fractions: np.ndarray, brain: Raster, structures: dict[int, Raster]) -> None:
    """Count the structures as pure grey matter, in place: their inner layers mislead intensity."""
    for structure in structures.values():
        box = brain.box_around(structure.points())
        share = structure.at(brain.cropped(box).points()) * brain.data[box]
        fluid, grey, white = fractions[:, *box]
        fractions[::2, *box] *= np.minimum((1 - share) / np.maximum(fluid + white, 1e-6), 1)
        np.maximum(grey, share, out=grey)


def relabel(labels: Raster, structures: dict[int, Raster]) -> None:
    """Put the structures in the place of their regions of a warped CerebrA, in place."""
    for region, structure in structures.items():
        labels.data[labels.data == region] = 0
        nearby = labels.around(structure.points())
        nearby.data[structure.at(nearby.points()) > 0.5] = region


def match_volumes(modulated: Raster, structures: dict[int, Raster]) -> None:
    """Scale the grey matter in each structure's region of CerebrA to its volume, in place.

    A smooth deformation follows a structure only in part, and so would hide part of its atrophy.
    """
    atlas = template.cerebra().around(template.centre().points())
    grey = modulated.around(atlas.points())
    overlaps = {
        region: atlas.with_data(atlas.data == region).blurred_for(grey.spacing[0]).at(grey.points())
        for region in structures
    }
    # A voxel on a border belongs to several regions, so one round is not enough.
    for region, overlap in _SCALING_ROUNDS * list(overlaps.items()):
        mapped = grey.with_data(grey.data * overlap).total_ml()
        grey.data[...] *= (structures[region].total_ml() / mapped) ** overlap
