"""Synthetic medial temporal lobes, varied from a few real ones.

A lobe has three channels on a 1 mm grid: intensity, and the shares of hippocampus and amygdala.
Intensity is 0 in CSF, 1 in grey matter and 2 in white matter. The axes run outwards, forwards along
the hippocampus, and up.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from nimdtl.preprocessing._hippocampus import PATCH_SHAPE, centred_grid, standardise

# Wider than a patch, so that one can be turned and deformed within it.
GRID, PATCH = centred_grid((72, 96, 64)), centred_grid(PATCH_SHAPE)
POINTS, PATCH_POINTS = GRID.points(), PATCH.points()
FLOW_STEPS = 6
smooth = ndimage.gaussian_filter


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def field(rng: Generator, shape: tuple[int, ...], mm: float) -> np.ndarray:
    """Smooth noise of unit variance, with blobs about `mm` wide."""
    knots = [np.arange(-mm, size + mm, mm) + rng.uniform(0, mm) for size in shape]
    noise = rng.standard_normal([len(own) for own in knots], np.float32)
    for own, size in zip(knots, shape, strict=True):
        basis = np.exp(-(((np.arange(size) - own[:, None]) / mm) ** 2), dtype=np.float32)
        noise = np.tensordot(noise, basis / np.linalg.norm(basis, axis=0), axes=(0, 0))
    return noise


def at(channels: np.ndarray, points: np.ndarray) -> np.ndarray:
    return GRID.with_data(np.moveaxis(channels, 0, 3)).at(points, extend=True)


def cubic(volume: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Repeated linear interpolation would blur the lobes more than any scan."""
    return ndimage.map_coordinates(volume, voxels, mode="nearest")


def make_lobe(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scale the intensities, and move the labels' jagged borders onto those of the grey matter."""
    fluid, white = np.percentile(values, [4, 88])
    grey = np.median(values[labels[0] > 0.5])
    image = np.interp(values, [fluid, grey, white, 3 * white - 2 * grey], [0, 1, 2, 4])
    labels = smooth(labels, (0, 0.9, 0.9, 0.9))
    greyness = ramp(np.abs(smooth(image, 0.5) - 1), 0.75, 0.25)
    both = ramp(labels.sum(axis=0) + 0.3 * (greyness - 0.75), 0.3, 0.65)
    shares = labels**3 / np.maximum((labels**3).sum(axis=0), 1e-9)
    return np.array([image, *(shares * both)], np.float32)


def flow(divergence: np.ndarray) -> np.ndarray:
    """Where each voxel comes from, if tissue swells at the rate `divergence`."""
    waves = np.ix_(*(2 * np.pi * fft.fftfreq(size).astype(np.float32) for size in divergence.shape))
    squares = np.maximum(sum(wave**2 for wave in waves), 1e-9)
    potential = fft.fftn(divergence.astype(np.float32)) * np.exp(-squares / 4) / squares
    velocity = np.array([fft.ifftn(-1j * wave * potential).real for wave in waves])
    sources = POINTS
    for _ in range(FLOW_STEPS):
        sources = sources - at(velocity, sources) / FLOW_STEPS
    return sources


def vary_anatomy(lobes: list[np.ndarray], rng: Generator) -> np.ndarray:
    """A new lobe, pieced together from two: with other sizes of its parts, and mostly atrophy."""

    def noise(mm: float) -> np.ndarray:
        return field(rng, GRID.data.shape, mm)

    first, second = (lobes[place] for place in rng.integers(len(lobes), size=2))
    lobe = first + (second - first) * ramp(noise(25) + rng.normal(0, 1.5), -0.15, 0.15)
    image, hippocampus, amygdala = lobe
    atrophy = max(rng.uniform(-0.5, 1), 0)
    # The temporal horn opens as a sheet over the roof of the hippocampus, in or outside its border.
    up = np.reshape([rng.uniform(0.2, 1), rng.uniform(0, 0.6), 1], (3, 1, 1, 1))
    inside = at(lobe[1:2], POINTS + up * rng.uniform(0, 0.5 + 2.2 * atrophy))[0]
    outside = at(lobe[1:2], POINTS - up * rng.uniform(0.7, 1.5))[0]
    opened = ramp(noise(14) + POINTS[0] / 8 + 3.5 * atrophy + rng.uniform(-2, 0), 0, 1)
    horn = opened * np.maximum(np.maximum(hippocampus, outside) - inside, 0)
    # Sulci open where the cortex is farthest from white matter.
    depth = ndimage.distance_transform_edt(smooth(image, 0.6) < 1.5) + 0.4 * noise(10)
    near = smooth(hippocampus + amygdala, 1.5)
    sulci = ramp(depth - rng.uniform(4.5, 6.5) + 2.2 * atrophy, 0, 1) * ramp(near, 0.1, 0.02)
    sulci *= ramp(image, 0.2, 0.5)
    image = image * (1 - horn) * (1 - sulci * rng.uniform(0.4, 1))
    hippocampus, amygdala = hippocampus * (1 - horn), amygdala * (1 - horn)

    divergence = (
        hippocampus * (rng.normal(0.08 - 0.4 * atrophy, 0.2) + 0.25 * noise(12))
        + amygdala * rng.normal(0.05 - 0.3 * atrophy, 0.22)
        + horn * atrophy * rng.uniform(0, 5) * np.exp(0.4 * noise(14))
        + ramp(image, 0.6, 0.2) * (rng.normal(0.7 * atrophy - 0.1, 0.25) + 0.3 * noise(14))
        + ramp(image, 1.3, 1.7) * (0.3 * noise(10) - 0.3 * atrophy)
    )
    sources = flow(divergence)
    sources -= (sources - POINTS)[:, near > 0.5].mean(axis=1).reshape(3, 1, 1, 1)
    image = cubic(image, sources - POINTS[:, :1, :1, :1])
    *labels, horn = at(np.array([hippocampus, amygdala, horn]), sources)
    # Stretching blurs the horn's walls, which in a real one are sharp.
    walls = 1 - ramp(horn, 0.3, 0.6) * min(3 * atrophy, 1)
    image, labels = image * walls, np.array(labels) * walls

    # What is grey but no hippocampus, and the reverse: choroid plexus, the alveus and cysts.
    plexus = (1 - walls) * ramp(noise(2.5) + 0.6 * noise(10) - POINTS[1] / 25, 0.7, 2)
    # Where the horn is closed, the plexus lies right on the hippocampus.
    roof = at(labels[:1], POINTS - np.reshape([-0.3, 0, 1], (3, 1, 1, 1)) * rng.uniform(1.5, 3.5))[
        0
    ]
    roof *= ramp(labels.sum(axis=0), 0.5, 0) * ramp(np.abs(POINTS[1] + 4), 14, 9)
    plexus = np.maximum(plexus, roof * ramp(noise(9) + rng.normal(-0.3, 0.8), 0, 0.7))
    # Gadolinium makes it brighter than white matter.
    enhanced = rng.random() < 0.2
    level = rng.uniform(2.2, 5) if enhanced else rng.uniform(0.3, 1)
    image += (1 - walls) * 0.3 * ramp(noise(12), -0.5, 2)
    image += plexus * (level * (1 + 0.2 * noise(2.5)) - image)
    alveus = labels[0] * ramp(smooth(1 - walls, 0.8), 0.05, 0.3)
    image += alveus * rng.uniform(0, 0.7) * ramp(noise(10), -1, 1)
    image *= 1 - ramp(smooth(labels[0], 1), 0.8, 1) * ramp(noise(2) + atrophy, 2.6, 3.4)
    if rng.random() < 0.3:
        stripped = (smooth(image, 1.5) + 0.3 * noise(15) < 0.3) & (POINTS[0] + POINTS[2] < -5)
        image[stripped & (labels.sum(axis=0) < 0.05)] = -0.6
    return np.array([image, *labels], np.float32)


def scan_patch(lobe: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A patch of a lobe, deformed and as some scanner would show it, and its labels."""

    def noise(mm: float) -> np.ndarray:
        return field(rng, PATCH_SHAPE, mm)

    turn = Rotation.from_rotvec(rng.normal(0, [6, 8, 5]), degrees=True).as_matrix()
    matrix = turn @ (np.eye(3) + rng.normal(0, 0.05, (3, 3))) * rng.lognormal(0, 0.05)
    points = np.tensordot(matrix.astype(np.float32), PATCH_POINTS, axes=1)
    coarse, fine = rng.uniform(0.5, 2.2), rng.uniform(0.1, 0.8)
    for axis in points:
        axis += rng.normal(0, 1.5) + coarse * noise(16) + fine * noise(6)
    image, *labels = at(lobe, points)

    # Pull the intensities towards those of pure tissues, then give these others.
    image -= rng.uniform(-0.2, 0.9) * np.sin(2 * np.pi * image) / (2 * np.pi)
    image += rng.normal(0, 0.07) * labels[0] + rng.normal(0, 0.08) * labels[1]
    image += rng.uniform(0, 0.12) * noise(8) + rng.uniform(0, 0.1) * noise(2.5)
    # A clinical spin echo has thick slices, and little contrast between grey and white matter.
    spin_echo = rng.random() < 0.2
    fluid_depth = rng.lognormal(0.3, 0.4) * (4 if spin_echo else 1)
    image = np.maximum(image - 1, 0) + fluid_depth * np.minimum(image - 1, 0)
    image = (image + fluid_depth + 0.5) * np.exp(rng.uniform(0, 0.05) * noise(30))
    if rng.random() < 0.4:
        image += rng.uniform(0, 1.2) * (image - smooth(image, 0.8))
    else:
        image = smooth(image, rng.uniform(0, 0.8, 3))
    if spin_echo or rng.random() < 0.08:
        image = thick_slices(image, rng)
    grain = smooth(rng.standard_normal(PATCH_SHAPE, np.float32), rng.uniform(0.3, 0.8, 3))
    image += rng.uniform(0.1, 0.5) ** 2 * (2.5 if spin_echo else 1) * grain / grain.std()
    return standardise(image), np.array(labels)


def thick_slices(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Average slabs, mostly axial ones, and interpolate between them."""
    normal = rng.normal([0, -0.4, 1], 0.25 if rng.random() < 0.6 else 3)
    normal, mm = normal / np.linalg.norm(normal), rng.uniform(1.5, 4)
    past = np.tensordot(normal, PATCH_POINTS, axes=1) / mm % 1

    def slab(offset: np.ndarray) -> np.ndarray:
        steps = (np.multiply.outer(mm * normal, offset + part) for part in (-1 / 3, 0, 1 / 3))
        return sum(PATCH.with_data(image).at(PATCH_POINTS + s, extend=True) for s in steps) / 3

    return (1 - past) * slab(-past) + past * slab(1 - past)
