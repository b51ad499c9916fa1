"""The population behind the simulated cohorts: four Gaussian stages with one covariance.

All quantities are in standard deviations within a stage. Nothing here depends on the seed of a
sample, so that cohorts with different seeds come from the same population.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import ndtri

from nimdtl._utils.feature_names import feature_name
from nimdtl.atlases import load_atlas

STAGES = ("NC", "sMCI", "pMCI", "AD")
SCENARIOS = ("shared", "target-only", "useless", "reversed", "noise")

# Disease time runs from 0 (NC) to 1 (AD). A structure declines linearly for `_DURATION` from its
# own onset, so the contrasts between stages are correlated but not parallel.
_DISEASE_TIME = np.array([0.0, 0.3, 0.68, 1.0])
_DURATION = 0.55
_ONSET_AND_LOSS = {
    "gm": {
        "Hippocampus": (0.05, 1.0),
        "Entorhinal": (0.0, 0.9),
        "Amygdala": (0.15, 0.8),
        "Middle Temporal": (0.3, 0.6),
        "Inferior Temporal": (0.3, 0.55),
        "Parahippocampal": (0.1, 0.45),
        "Inferior Parietal": (0.5, 0.55),
        "Fusiform": (0.35, 0.35),
        "Precuneus": (0.55, 0.45),
    },
    "fdg": {
        "Isthmus Cingulate": (0.05, 0.9),
        "Precuneus": (0.2, 0.8),
        "Inferior Parietal": (0.25, 0.9),
        "Posterior Cingulate": (0.1, 0.55),
        "Middle Temporal": (0.35, 0.6),
        "Hippocampus": (0.0, 0.4),
        "Inferior Temporal": (0.45, 0.55),
        "Supramarginal": (0.55, 0.45),
    },
}
_RIGHT_LOSS = 0.8
_SIDES = ("Left", "Right")
_N_NETWORKS = 7


@dataclass(frozen=True)
class Population:
    """A scan is `means[stage] + loadings @ independent standard normals`, in SDs around `sizes`."""

    names: tuple[str, ...]
    means: NDArray[np.float64]
    loadings: sparse.csr_array
    direction: NDArray[np.float64]
    sizes: NDArray[np.float64]


def _region_names(n_regions: int) -> list[str]:
    """CerebrA's regions in its order: numbered ones are added, or unaffected ones left out."""
    known = load_atlas("cerebra").names
    extra = [f"{_SIDES[i % 2]} Region {(len(known) + i) // 2 + 1}" for i in range(n_regions)]
    affected = list(dict.fromkeys([*_ONSET_AND_LOSS["gm"], *_ONSET_AND_LOSS["fdg"]]))
    spared = sorted({_structure(name) for name in known} - set(affected))
    order = []
    while spared:
        order += affected[:1] + spared[:3]
        affected, spared = affected[1:], spared[3:]
    kept = set([f"{side} {structure}" for structure in order for side in _SIDES][:n_regions])
    return [*(name for name in known if name in kept), *extra][:n_regions]


@cache
def _millilitres() -> dict[str, float]:
    """The size of each of CerebrA's regions."""
    atlas = load_atlas("cerebra")
    voxels = np.bincount(atlas.positions[::2, ::2, ::2].ravel())[1:]
    return dict(zip(atlas.names, 8 * voxels / 1000, strict=True))


def _structure(region: str) -> str:
    return region.partition(" ")[2]


def _loadings(regions: list[str], n_modalities: int, rng: np.random.Generator) -> sparse.csr_array:
    """Unit-variance features that share a common, a network and a left-right factor."""
    n_features = len(regions) * n_modalities
    modality = np.repeat(np.arange(n_modalities), len(regions))
    pair = np.tile(
        np.unique([_structure(r) for r in regions], return_inverse=True)[1], n_modalities
    )
    network = rng.integers(_N_NETWORKS, size=pair.max() + 1)[pair]
    common = rng.uniform(0.3, 0.55, size=pair.max() + 1)[pair]
    factors_and_shares = [
        (np.zeros(n_features, dtype=int), 0.4 * common),
        (modality, 0.6 * common),
        (network * n_modalities + modality, 0.2 * (1 - common)),
        (pair, 0.1 * (1 - common)),
        (pair * n_modalities + modality, 0.3 * (1 - common)),
        (np.arange(n_features), 0.4 * (1 - common)),
    ]
    blocks = [
        sparse.csr_array((np.sqrt(share), (np.arange(n_features), factor)))
        for factor, share in factors_and_shares
    ]
    return sparse.hstack(blocks, format="csr")


def _decline(regions: list[str], modality: str) -> NDArray[np.float64]:
    """Each stage's change from NC, in any unit."""
    onset, loss = np.transpose(
        [_ONSET_AND_LOSS[modality].get(_structure(region), (0.0, 0.0)) for region in regions]
    )
    loss = loss * [_RIGHT_LOSS if region.startswith("Right") else 1.0 for region in regions]
    return -loss * np.clip((_DISEASE_TIME[:, None] - onset) / _DURATION, 0, 1)


def _discriminant(loadings: sparse.csr_array, change: NDArray[np.float64]) -> NDArray[np.float64]:
    """The inverse covariance times `change`, without forming the covariance."""
    size = len(change)
    covariance = LinearOperator((size, size), lambda v: loadings @ (loadings.T @ v), dtype=float)
    return cg(covariance, change, rtol=1e-12)[0]


@lru_cache(maxsize=16)
def make_population(
    n_regions: int, modalities: tuple[str, ...], scenario: str, best_auc: float
) -> Population:
    """Build the population in which the best sMCI-vs-pMCI classifier has the given AUC."""
    rng = np.random.default_rng(0)
    regions = _region_names(n_regions)
    names = regions
    if modalities != ("gm",):
        names = [feature_name(modality, region) for modality in modalities for region in regions]
    loadings = _loadings(regions, len(modalities), rng)

    means = np.hstack([_decline(regions, modality) for modality in modalities])
    direction = _discriminant(loadings, means[2] - means[1])
    # Two Gaussians at the Mahalanobis distance d are told apart with an AUC of Φ(d / √2).
    scale = np.sqrt(2) * ndtri(best_auc) / np.sqrt(direction @ (means[2] - means[1]))
    outer = [0, -1]
    middle = (means[1] + means[2]) / 2
    if scenario == "target-only":
        means[outer] = middle
    elif scenario == "reversed":
        means[outer] = means[outer[::-1]]
    elif scenario == "useless":
        # A change of the same size in other regions, orthogonal to the target's discriminant.
        unrelated = rng.permutation(means[-1])
        change = means[2] - means[1]
        unrelated -= change * (unrelated @ direction) / (change @ direction)
        means[outer] = middle + np.outer([-0.5, 0.5], unrelated)
    elif scenario == "noise":
        scale = 0.0
    sizes = [
        _millilitres().get(region, 5.0) if one == "gm" else 1.0
        for one in modalities
        for region in regions
    ]
    return Population(tuple(names), scale * means, loadings, scale * direction, np.array(sizes))
