"""The masker of each kind of scan: tissue maps, and FDG-PET."""

import difflib
import os
import re
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from nimdtl._utils.types import Floats, Mask
from nimdtl.atlases import Atlas, load_atlas, load_pons, parse_region, shared_voxels
from nimdtl.maskers._base import AtlasMasker
from nimdtl.maskers._making import WITHOUT_HEAD_SIZE, Making
from nimdtl.maskers._overlap import RegionMeans, region_means
from nimdtl.maskers._reading import Volume

_MEASURES = {"volume": "Tissue volume, in mL", "mean": "Mean tissue density"}


class GMMasker(AtlasMasker):
    """Grey matter in each region of an atlas. It also takes white-matter and CSF maps.

    Scans must be tissue maps in the atlas's space, on any grid. Each volume of a 4D file is a
    subject.

    Parameters
    ----------
    atlas : str, path, image or atlas, default="cerebra"
        Anything that `nimdtl.atlases.load_atlas` takes.
    measure : {"volume", "mean"}, default="volume"
        Tissue volume in mL, which needs modulated maps, or the mean of the map.
    lut : path, DataFrame, dict or list, optional
        The regions' names, for a label image.
    min_coverage : float, default=0.5
        A region gives NaN if the scan covers a smaller fraction of it. Otherwise the covered part
        is extrapolated to the whole region.
    check_scans : bool, default=True
        Refuse scans that are empty, in native space, or not tissue maps, and scans whose
        names state different processing.
    memory : path or joblib.Memory, optional
        Where to cache each file's features.
    n_jobs : int, optional
        The number of threads; -1 for all cores.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    atlas_ : Atlas
        The loaded atlas.

    References
    ----------
    Manera, A. L. et al. (2020). Scientific Data, 7, 237. The default atlas, CerebrA.

    Examples
    --------
    >>> from nilearn.datasets import load_mni152_gm_template
    >>> from nimdtl.maskers import GMMasker
    >>> masker = GMMasker().fit().set_output(transform="pandas")
    >>> volumes = masker.transform([load_mni152_gm_template(resolution=2)])
    >>> volumes["Left Hippocampus"].round().tolist()
    [4.0]
    """

    _kind = "tissue"

    def __init__(
        self,
        atlas: Any = "cerebra",
        measure: str = "volume",
        *,
        lut: Any = None,
        min_coverage: float = 0.5,
        check_scans: bool = True,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.atlas = atlas
        self.measure = measure
        self.lut = lut
        self.min_coverage = min_coverage
        self.check_scans = check_scans
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_measure(self) -> None:
        if self.measure not in _MEASURES:
            raise ValueError(f"`measure` is 'volume' or 'mean'; got {self.measure!r}.")

    def _settings(self) -> tuple[Any, ...]:
        return (self.measure,)

    def _values(self, found: RegionMeans, volume: Volume) -> Floats:
        return found.means * found.millilitres if self.measure == "volume" else found.means

    def _measured(self, making: Making) -> Making:
        if self.measure == "mean":
            return replace(making, measure="density")
        if making.scaled is False:
            raise ValueError(
                "Volumes need modulated maps, but the file names say that these are unmodulated. "
                "Give modulated maps, or use means throughout: `measure='mean'` (--measure mean)."
            )
        is_relative = making.modulation == WITHOUT_HEAD_SIZE
        return replace(making, measure="relative volume" if is_relative else "volume")

    def describe_measure(self) -> str:
        """Say what the fitted masker measures.

        Returns
        -------
        str
            A phrase for a report, such as ``"Tissue volume, in mL"``.
        """
        return _MEASURES[self.measure]


_CEREBELLUM = re.compile("cerebel", re.IGNORECASE)
_NOT_CORTEX = re.compile("white|(?<![a-z])wm|verm|pedunc|nucle", re.IGNORECASE)
_NO_TISSUE = re.compile("ventricle|optic chiasm|^csf$")
_REFERENCES_LISTED = 4


class FDGMasker(AtlasMasker):
    """FDG uptake in each region of an atlas, as a ratio to a reference (SUVR).

    Scans must be static PET in the atlas's space, on any grid. A voxel of exactly 0 was masked or
    out of view, and counts as missing.

    Parameters
    ----------
    atlas : str, path, image or atlas, default="cerebra"
        Anything that `nimdtl.atlases.load_atlas` takes.
    reference : str, list of str, image, path or None, default="cerebellum"
        ``"cerebellum"`` is cerebellar grey matter, from CerebrA if the atlas has none.
        ``"pons"`` is cut from CerebrA's brainstem, for any atlas in MNI space.
        ``"global"`` is all of the atlas's regions. Otherwise give regions of the atlas by name,
        or a binary mask. None (or ``"none"``) is for scans that are SUVR already.
    lut : path, DataFrame, dict or list, optional
        The regions' names, for a label image.
    all_regions : bool, optional
        Whether to keep the ventricles, the optic chiasm and the reference (for the pons, the
        brainstem). By default the masker measures them, and models and commands leave them out.
    min_coverage : float, default=0.5
        A region gives NaN if the scan covers a smaller fraction of it. A scan whose reference is
        covered less is refused.
    check_scans : bool, default=True
        Refuse scans that are empty, in native space, or not FDG-PET, and scans whose names
        state different processing.
    memory : path or joblib.Memory, optional
        Where to cache each file's features.
    n_jobs : int, optional
        The number of threads; -1 for all cores.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    atlas_ : Atlas
        The loaded atlas.
    reference_atlas_ : Atlas or None
        The atlas or the mask that holds the reference, where that is not `atlas_`.
    reference_regions_ : list of str
        The reference's regions. Empty without a reference.
    excluded_regions_ : list of str
        The atlas's regions that have no column.

    References
    ----------
    Manera, A. L. et al. (2020). Scientific Data, 7, 237. The default atlas, CerebrA.

    Examples
    --------
    >>> from nimdtl.maskers import FDGMasker
    >>> masker = FDGMasker().fit()
    >>> masker.reference_regions_
    ['Right Cerebellum Gray Matter', 'Left Cerebellum Gray Matter']
    >>> uptake = dict.fromkeys(masker.atlas_.names, 4.0) | {"Left Precuneus": 6.0}
    >>> float(masker.transform(masker.inverse_transform(uptake)).max())
    1.5
    """

    _kind = "pet"
    _advice_on_4d = (
        "If they are frames of one person, align and average them (`nimdtl preprocess`); "
        "if they are people, split them (`nilearn.image.iter_img`)."
    )

    def __init__(
        self,
        atlas: Any = "cerebra",
        reference: Any = "cerebellum",
        *,
        lut: Any = None,
        all_regions: bool | None = None,
        min_coverage: float = 0.5,
        check_scans: bool = True,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.atlas = atlas
        self.reference = reference
        self.lut = lut
        self.all_regions = all_regions
        self.min_coverage = min_coverage
        self.check_scans = check_scans
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_measure(self) -> None:
        self.reference_atlas_, self.reference_regions_ = _find_reference(
            self.reference, self.atlas_
        )
        self.excluded_regions_ = self._regions_without_signal() if self.all_regions is False else []

    def _regions_without_signal(self) -> list[str]:
        names, holder = self.atlas_.names, self.reference_atlas_
        structures = {name: one.structure for name in names if (one := parse_region(name))}
        excluded = {name for name, structure in structures.items() if _NO_TISSUE.search(structure)}
        if holder is not None:
            shared = shared_voxels(self.atlas_, holder)
            inside = shared[:, 1:] @ np.isin(holder.names, self.reference_regions_)
            excluded.update(compress(names, 2 * inside > shared.sum(axis=1)))
            if holder.name == "pons":
                excluded |= {name for name, one in structures.items() if one == "brainstem"}
        elif self.reference_regions_ != names:  # A global reference would leave nothing.
            excluded |= set(self.reference_regions_)
        if excluded >= set(names):
            raise ValueError(
                "The atlas has only ventricles and the reference. Choose another reference, or "
                "keep them with `all_regions` (--all-regions)."
            )
        return [name for name in names if name in excluded]

    def _is_feature(self) -> Mask:
        excluded = set(self.excluded_regions_)
        return np.array([name not in excluded for name in self.atlas_.regions])

    def _settings(self) -> tuple[Any, ...]:
        return self.reference_atlas_, self.reference_regions_

    def _values(self, found: RegionMeans, volume: Volume) -> Floats:
        if not self.reference_regions_:
            return found.means
        holder, wanted = self.reference_atlas_, set(self.reference_regions_)
        within = found if holder is None else region_means(volume, holder, zero_is_missing=True)
        level, coverage = within.pooled([name in wanted for name in (holder or self.atlas_).names])
        if coverage == 0 or coverage < self.min_coverage:
            raise ValueError(
                f"its reference region is empty or cut off: {coverage:.0%} of it has values. "
                "Choose another reference, or leave the scan out."
            )
        if level <= 0:
            raise ValueError(f"its reference region has a mean of {level:.3g}. Give a PET scan.")
        return found.means / level

    def _measured(self, making: Making) -> Making:
        regions, holder = sorted(self.reference_regions_), self.reference_atlas_
        if not regions:
            return replace(making, measure="uptake")
        if regions == sorted(self.atlas_.names):
            regions = [f"all {len(regions)} regions"]
        elif holder is not None and holder.name == "custom":
            regions = [f"a mask of {np.count_nonzero(holder.positions):,} voxels"]
        # Dividing by this reference cancels any that the scans had before.
        return replace(making, measure="suvr", reference=f"divided by {' + '.join(regions)}")

    def describe_measure(self) -> str:
        """Say what the fitted masker measures.

        Returns
        -------
        str
            A phrase for a report, such as ``"SUVR against Brainstem"``.
        """
        regions = self.reference_regions_
        if not regions:
            return "Mean uptake, as it is in the scans"
        few = len(regions) <= _REFERENCES_LISTED
        return f"SUVR against {', '.join(regions) if few else f'{len(regions)} regions'}"


def _find_reference(reference: Any, atlas: Atlas) -> tuple[Atlas | None, list[str]]:
    keyword = reference.lower() if isinstance(reference, str) else None
    if reference is None or keyword == "none":
        return None, []
    if keyword == "global":
        return None, atlas.names
    if keyword == "pons" and reference not in atlas.names:
        return load_pons(), load_pons().names
    if keyword == "cerebellum":
        if own := _cerebellar_cortex(atlas):
            return None, own
        cerebra = load_atlas("cerebra")
        return cerebra, _cerebellar_cortex(cerebra)
    if isinstance(reference, str) and (
        reference in atlas.names or not Path(reference).expanduser().is_file()
    ):
        reference = [reference]
    if isinstance(reference, str | os.PathLike | SpatialImage):
        return _load_mask(reference)
    names = list(map(str, reference)) if hasattr(reference, "__iter__") else [str(reference)]
    if not names:
        raise ValueError("`reference` names no region. Give None for scans that are SUVR already.")
    for name in names:
        if name not in atlas.names:
            closest = difflib.get_close_matches(name, atlas.names, cutoff=0)
            raise ValueError(
                f"The reference {name!r} is not 'cerebellum', 'pons', 'global', 'none', a mask "
                f"file or a region of the atlas. The closest regions are {closest}."
            )
    return None, names


def _cerebellar_cortex(atlas: Atlas) -> list[str]:
    return [
        name for name in atlas.names if _CEREBELLUM.search(name) and not _NOT_CORTEX.search(name)
    ]


def _load_mask(mask: Any) -> tuple[Atlas, list[str]]:
    advice = "A reference mask holds 0 outside the reference, and one whole number inside it."
    try:
        atlas = load_atlas(mask)
    except ValueError as error:
        raise ValueError(f"{advice} {error}") from error
    if len(atlas.ids) > 1:
        raise ValueError(f"{advice} This one holds {len(atlas.ids):,} different numbers.")
    return load_atlas(atlas, ["the mask"]), ["the mask"]
