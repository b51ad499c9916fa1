"""Segmentation: the fractions of CSF, grey and white matter in each voxel of a T1 scan.

The model is a Gaussian mixture whose components are the three pure tissues, and blends of two
neighbours in fixed proportions: most cortical voxels hold two tissues. While it is fitted, the
template's priors weigh the components, and a smooth gain takes up what N4 left of the bias. The
fractions then follow from intensity alone, so that a young template does not hide atrophy. Rules
correct them where anatomy shows that intensity misleads.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from nimdtl.preprocessing import _template as template
from nimdtl.preprocessing._raster import Raster
from nimdtl.preprocessing._registration import Warp
from nimdtl.preprocessing._template import Zone

TISSUES = ("CSF", "GM", "WM")

_STEPS = 4
# Row k holds the tissues' shares of component k, from pure CSF through pure GM to pure WM.
_SHARES = np.maximum(1 - np.abs(np.linspace(0, 2, 2 * _STEPS + 1)[:, None] - np.arange(3)), 0)
_PURE = _SHARES.max(axis=1) == 1
# Where the template rules a tissue out, clear evidence still wins: atrophy moves CSF anywhere.
_PRIOR_FLOOR = 0.03
_GAIN_POWERS = [powers for powers in product(range(4), repeat=3) if sum(powers) <= 3]
_ROUNDS = 30
_CURVE_POINTS = 128

_SAMPLE_MM = 4
# Narrow ventricles hold few voxels of pure CSF.
_FLUID_PERCENTILE = 5
# Each test smooths a map by a FWHM in mm, and goes from no to yes between two of its values.
_MOSTLY_GREY = (0, 0.4, 0.6)
_IS_CORE = (2.5, 0.75, 0.95)
_NEAR_CORE = (3, 0, 0.5)
_NEAR_FLUID = (3.5, 0.02, 0.12)
_GATHERING_FWHM_MM = 4

_REACH_FWHM_MM = 5


@dataclass(frozen=True)
class Mixture:
    """The pure tissues' intensities, the components' shares, and the log gain's coefficients."""

    means: np.ndarray
    noise: float
    weights: np.ndarray
    coefficients: np.ndarray

    def gain(self, points: np.ndarray) -> np.ndarray:
        return np.exp(np.tensordot(self.coefficients, _gain_basis(points), axes=1))

    def fractions(self, values: np.ndarray) -> np.ndarray:
        """Each tissue's fraction, of shape (3, voxels), from `values` without their gain."""
        levels = np.linspace(
            self.means[0] - 2 * self.noise, self.means[2] + 2 * self.noise, _CURVE_POINTS
        )
        flat = np.ones((3, _CURVE_POINTS))
        curves = _SHARES.T @ _posterior(levels, flat, self.means, self.noise, self.weights)
        places = (values - float(levels[0])) / float(levels[1] - levels[0]) + 0.5
        return curves.astype(np.float32)[:, np.clip(places, 0, _CURVE_POINTS - 1).astype(np.intp)]

    @property
    def contrast_to_noise(self) -> float:
        return float((self.means[2] - self.means[1]) / (np.sqrt(2) * self.noise))


def _gain_basis(points: np.ndarray) -> np.ndarray:
    x, y, z = ([np.ones_like(axis), axis, axis**2, axis**2 * axis] for axis in points / 100)
    return np.stack([x[i] * y[j] * z[k] for i, j, k in _GAIN_POWERS])


def _posterior(
    values: np.ndarray, priors: np.ndarray, means: np.ndarray, noise: float, weights: np.ndarray
) -> np.ndarray:
    """Each component's probability, of shape (components, voxels)."""
    squares = ((values - (_SHARES @ means)[:, None]) / noise) ** 2
    density = np.exp((squares.min(axis=0) - squares) / 2) * weights[:, None]
    density *= _SHARES @ (priors + _PRIOR_FLOOR)
    return density / density.sum(axis=0)


def fit_mixture(
    values: np.ndarray, priors: np.ndarray, points: np.ndarray, fluid: float
) -> Mixture:
    """Fit by EM to a sample of voxels, with their `priors` and `points` in the template.

    CSF's intensity, `fluid`, is given: sulci hold too little pure CSF to show it.
    """
    basis = _gain_basis(points.astype(float))
    typical = [values[prior >= np.quantile(prior, 0.9)] for prior in priors[1:]]
    means = np.array([fluid, *map(np.median, typical)], dtype=float)
    if not means[0] < means[1] < means[2]:
        raise ValueError(
            "white matter is not brighter than grey matter, or grey matter than CSF: "
            "this is not a T1-weighted scan of a head, or it could not be aligned"
        )
    noise = (means[2] - means[1]) / 4
    least_noise = noise / 20
    weights = np.where(_PURE, 1.0, 0.3)
    coefficients = np.zeros(len(basis))
    expected = _SHARES @ (priors + _PRIOR_FLOOR)
    for _ in range(_ROUNDS):
        # Vessels and fat are far brighter than any tissue.
        corrected = np.minimum(values / np.exp(coefficients @ basis), means[2] + 3 * noise)
        posterior = _posterior(corrected, priors, means, noise, weights)
        counts = posterior.sum(axis=1) + 1e-6

        normal, target = _SHARES.T * counts @ _SHARES, _SHARES.T @ (posterior @ corrected)
        means[1:] = np.linalg.solve(normal[1:, 1:], target[1:] - normal[1:, 0] * fluid)
        centres = _SHARES @ means
        residuals = corrected - centres[:, None]
        # One noise for all: with its own, grey matter would spread over the blends on both sides.
        noise = max(np.sqrt((posterior * residuals**2).sum() / len(values)), least_noise)

        weights = counts / (expected @ (1 / (weights @ expected)))
        # Blends of two tissues come in all proportions alike; this pins down the pure means.
        for blends in (slice(1, _STEPS), slice(_STEPS + 1, -1)):
            weights[blends] = weights[blends].mean()

        # One Gauss-Newton step: a gain of 1 + g raises each component's centre by g times itself.
        curvature = centres**2 @ posterior
        slope = centres @ (posterior * residuals)
        coefficients += np.linalg.lstsq(basis * curvature @ basis.T, basis @ slope, rcond=None)[0]
    return Mixture(means, noise, counts / counts.sum(), coefficients)


def _density_test(share: Raster, fwhm: float, low: float, high: float) -> Raster:
    return share.with_data(np.clip((share.smoothed(fwhm).data - low) / (high - low), 0, 1))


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
    grid, fluid = template.head(_SAMPLE_MM), np.percentile(values[ventricles], _FLUID_PERCENTILE)
    points = grid.points_in(template.near_brain(grid.points()))
    sample = scan.nearest(warp.to_scan(points))
    points, sample = points[:, sample != 0], sample[sample != 0]
    mixture = fit_mixture(sample, template.tissue_priors(points), points, fluid)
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


def follow_tissues(warped: Raster, fractions: np.ndarray) -> Raster:
    """Move the borders of warped labels onto the person's own tissue borders.

    A label's vote for a voxel is its share of the neighbourhood, times the agreement between the
    voxel's tissue `fractions` and those of the whole label. The background votes like any other.
    """
    # Squaring lets a voxel count as its main tissue: the amygdala is paler than the cortex.
    fractions = fractions**2
    fractions /= np.maximum(fractions.sum(axis=0), 1e-6)
    labels = np.zeros_like(warped.data)
    strongest = np.zeros(labels.shape, np.float32)
    reach = np.ceil(_REACH_FWHM_MM / warped.spacing).astype(int)
    brain = ndimage.find_objects(fractions.any(axis=0).view(np.uint8))
    for label, tight in enumerate(brain + ndimage.find_objects(warped.data)):
        if tight is None:
            continue
        box = tuple(
            slice(max(side.start - margin, 0), side.stop + margin)
            for side, margin in zip(tight, reach, strict=True)
        )
        own, nearby = (warped.data[box] == label).astype(np.float32), fractions[:, *box]
        composition = np.einsum("tijk,ijk", nearby, own)
        agreement = np.einsum("t,tijk", composition / max(composition.sum(), 1e-6), nearby)
        vote = warped.with_data(own).smoothed(_REACH_FWHM_MM).data * agreement
        np.copyto(labels[box], label, where=vote > strongest[box])
        np.maximum(strongest[box], vote, out=strongest[box])
    return warped.with_data(labels)
