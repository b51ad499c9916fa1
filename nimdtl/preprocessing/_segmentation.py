"""A scan's tissues: what intensity says, corrected where anatomy shows that it misleads."""

import numpy as np
from scipy import ndimage

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._template import Zone
from nimdtl.preprocessing._tissues import Mixture, fit_mixture
from nimdtl.preprocessing._warp import Warp

_SAMPLE_MM = 4
# Narrow ventricles hold few voxels of pure CSF.
_FLUID_PERCENTILE = 5
# Each test smooths a map by a FWHM in mm, and goes from no to yes between two of its values.
_MOSTLY_GREY = (0, 0.4, 0.6)
_IS_CORE = (2.5, 0.75, 0.95)
_NEAR_CORE = (3, 0, 0.5)
_NEAR_FLUID = (3.5, 0.02, 0.12)
_GATHERING_FWHM_MM = 4


def _density_test(share: Raster, fwhm: float, low: float, high: float) -> Raster:
    return share.with_data(np.clip((share.smoothed(fwhm).data - low) / (high - low), 0, 1))


def _fit(scan: Raster, warp: Warp, fluid: float) -> Mixture:
    grid = template.head(_SAMPLE_MM)
    points = grid.points_in(template.near_brain(grid.points()))
    values = scan.nearest(warp.to_scan(points))
    points, values = points[:, values != 0], values[values != 0]
    return fit_mixture(values, template.tissue_priors(points), points, fluid)


def remove_false_grey(
    fluid: Raster, grey: Raster, white: Raster, zones: np.ndarray, blend: float
) -> None:
    """Take dark white matter and the ventricles' rim out of `grey`, in place.

    A voxel with the share `blend` of CSF, and white matter for the rest, is as bright as grey
    matter. Such voxels line the ventricles, but unlike grey matter they form no body with a core.
    """
    core = _density_test(_density_test(grey, *_MOSTLY_GREY), *_IS_CORE)
    near_fluid = _density_test(fluid, *_NEAR_FLUID).data
    rim = near_fluid * (1 - _density_test(core, *_NEAR_CORE).data)
    false = grey.data * np.select(
        [Zone.NO_GREY.holds(zones), Zone.NEAR_VENTRICLE.holds(zones)], [1, rim]
    )
    fluid.data[...] += false * near_fluid * blend
    white.data[...] += false * (1 - near_fluid * blend)
    grey.data[...] -= false


def segment(
    scan: Raster, brain: np.ndarray, warp: Warp, in_template: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The tissues' fractions, those by intensity alone, and the contrast over the noise.

    `in_template` holds the template's point for each voxel of `brain`.
    """
    values, zones = scan.data[brain], template.zones().nearest(in_template)
    ventricles, caudate = Zone.VENTRICLE.holds(zones), Zone.CAUDATE.holds(zones)
    if not (ventricles.any() and caudate.any()):
        raise ValueError("the middle of the brain is blank. Give the whole scan.")
    mixture = _fit(scan, warp, np.percentile(values[ventricles], _FLUID_PERCENTILE))
    grid = template.head(_SAMPLE_MM)
    values /= grid.with_data(mixture.gain(grid.points())).at(in_template, extend=True)
    dark, grey, bright = mixture.means.tolist()
    # The caudate is brighter than the cortex, by an amount that depends on the sequence.
    own = np.clip(np.median(values[caudate]), grey, (grey + bright) / 2)
    nearby = Zone.NEAR_CAUDATE.holds(zones)
    values[nearby] = np.interp(values[nearby], [dark, own, bright], mixture.means)

    def on_grid(voxels: np.ndarray) -> np.ndarray:
        volume = np.zeros(brain.shape, voxels.dtype)
        volume[brain] = voxels
        return volume

    apparent = np.stack([on_grid(share) for share in mixture.fractions(values)])
    fractions, zones = apparent.copy(), on_grid(zones)
    (box,) = ndimage.find_objects((zones > 0).view(np.uint8))
    csf, gm, wm = map(scan.cropped(box).with_data, fractions[:, *box])
    remove_false_grey(csf, gm, wm, zones[box], (bright - grey) / (bright - dark))
    # The thalamus, putamen and pallidum are nearly as bright as white matter.
    pale = Zone.PALE_NUCLEUS.holds(zones[box])
    gm.data[pale] += wm.data[pale]
    wm.data[pale] = 0
    return fractions, apparent, mixture.contrast_to_noise


def gather(modulated: Raster, zones: Raster) -> None:
    """Move grey matter from the fringe of the hippocampus and caudate into them, in place.

    The template has fluid there. A smooth deformation cannot close that gap for a person who has
    none, so healthy brains would lose most, and atrophy would seem smaller than it is.
    """
    (box,) = ndimage.find_objects((Zone.BODY | Zone.FRINGE).holds(zones.data).view(np.uint8))
    zones = zones.cropped(box)
    grey = modulated.around(zones.points())
    body, fringe = (
        zones.with_data(zone.holds(zones.data)).blurred_for(grey.spacing[0]).at(grey.points())
        for zone in (Zone.BODY, Zone.FRINGE)
    )
    # A voxel on the border would pass its gain on to the neighbouring region.
    welcome = body**4
    nearby = grey.with_data(welcome).smoothed(_GATHERING_FWHM_MM).data
    moved = grey.data * fringe * (nearby > 1e-4)
    shares = grey.with_data(moved / np.maximum(nearby, 1e-4))
    grey.data[...] += welcome * shares.smoothed(_GATHERING_FWHM_MM).data - moved
