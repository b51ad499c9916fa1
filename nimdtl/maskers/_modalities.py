"""The masker of each kind of scan, and of several kinds side by side."""

import difflib
import os
import re
from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from nibabel.spatialimages import SpatialImage
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nimdtl._utils.feature_names import MODALITY_SEPARATOR, feature_name, modality_of, some_of
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats
from nimdtl.atlases import (
    Atlas,
    in_order,
    inferior_cerebellum,
    load_atlas,
    load_pons,
    parse_region,
    shared_voxels,
)
from nimdtl.maskers._base import AtlasMasker, Masker
from nimdtl.maskers._extraction import Extraction
from nimdtl.maskers._making import WITHOUT_HEAD_SIZE, Making
from nimdtl.maskers._overlap import RegionMeans, region_means
from nimdtl.maskers._reading import Volume, is_absent, scan_columns

_MEASURES = {"volume": "Tissue volume, in mL", "mean": "Mean tissue density"}


@dataclass(eq=False, repr=False)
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

    modality = "tissue"

    atlas: Any = "cerebra"
    measure: str = "volume"
    _: KW_ONLY
    lut: Any = None
    min_coverage: float = 0.5
    check_scans: bool = True
    memory: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self) -> None:
        check_choice("measure", self.measure, tuple(_MEASURES))
        super()._fit()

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


_CEREBELLUM = re.compile("cerebel|verm", re.IGNORECASE)
_WHITE = re.compile("white|(?<![a-z])wm", re.IGNORECASE)
_NOT_CORTEX = re.compile("white|(?<![a-z])wm|verm|pedunc|nucle", re.IGNORECASE)
_NO_TISSUE = re.compile("ventricle|optic chiasm|^csf$")
# The references that are cut from a structure.
_CUT_FROM = {"pons": "brainstem", "inferior cerebellum": "cerebellum"}


@dataclass(eq=False, repr=False)
class PETMasker(AtlasMasker):
    """Uptake as a ratio to a reference. A subclass names its `modality` and `usual_reference`."""

    usual_reference: ClassVar[str]

    atlas: Any = "cerebra"
    reference: Any = "auto"
    _: KW_ONLY
    lut: Any = None
    all_regions: bool | None = None
    min_coverage: float = 0.5
    check_scans: bool = True
    memory: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self) -> None:
        super()._fit()
        is_auto = isinstance(self.reference, str) and self.reference == "auto"
        reference = self.usual_reference if is_auto else self.reference
        self.reference_atlas_, self.reference_regions_ = _find_reference(reference, self.atlas_)
        self.excluded_regions_ = self._regions_without_signal() if self.all_regions is False else []

    def _regions_without_signal(self) -> list[str]:
        names, holder = self.atlas_.names, self.reference_atlas_
        structures = {name: one.structure for name in names if (one := parse_region(name))}
        excluded = {name for name, structure in structures.items() if _NO_TISSUE.search(structure)}
        if holder is not None:
            shared = shared_voxels(self.atlas_, holder)
            inside = shared[:, 1:] @ np.isin(holder.names, self.reference_regions_)
            excluded.update(compress(names, 2 * inside > shared.sum(axis=1)))
            excluded |= {n for n, one in structures.items() if one == _CUT_FROM.get(holder.name)}
        elif self.reference_regions_ != names:  # A global reference would leave nothing.
            excluded |= set(self.reference_regions_)
        return [name for name in names if name in excluded]

    def _values(self, found: RegionMeans, volume: Volume) -> Floats:
        if not self.reference_regions_:
            return found.means
        holder, wanted = self.reference_atlas_, set(self.reference_regions_)
        within = found if holder is None else region_means(volume, holder, zero_is_missing=True)
        level, coverage = within.pooled([name in wanted for name in (holder or self.atlas_).names])
        if coverage < self.min_coverage or not level > 0:
            raise ValueError(
                f"its reference region is empty or cut off: {coverage:.0%} of it has values, with "
                f"a mean of {level:.3g}. Choose another reference, or leave the scan out."
            )
        return found.means / level

    def _reference_in_words(self) -> list[str]:
        regions, holder = self.reference_regions_, self.reference_atlas_ or self.atlas_
        if set(regions) == set(self.atlas_.names):
            return [f"all {len(regions)} regions"]
        if holder is not self.atlas_ and holder.name == "custom":
            return [f"a mask of {np.count_nonzero(holder.positions):,} voxels"]
        whole = _cerebellum(holder, whole=True)
        return ["the whole cerebellum"] if regions == whole else sorted(regions)

    def _measured(self, making: Making) -> Making:
        making |= Making(self.modality)
        if not self.reference_regions_:
            return replace(making, measure="uptake")
        # Dividing by this reference cancels any that the scans had before.
        reference = f"divided by {' + '.join(self._reference_in_words())}"
        return replace(making, measure="suvr", reference=reference)

    def describe_measure(self) -> str:
        """Say what the fitted masker measures.

        Returns
        -------
        str
            A phrase for a report, such as ``"SUVR against Brainstem"``.
        """
        if not self.reference_regions_:
            return "Mean uptake, as it is in the scans"
        return f"SUVR against {some_of(self._reference_in_words(), 4)}"


class FDGMasker(PETMasker):
    """FDG uptake in each region of an atlas, as a ratio to a reference (SUVR).

    Scans must be static PET in the atlas's space, on any grid. A voxel of exactly 0 was masked or
    out of view, and counts as missing.

    Parameters
    ----------
    atlas : str, path, image or atlas, default="cerebra"
        Anything that `nimdtl.atlases.load_atlas` takes.
    reference : str, list of str, image, path or None, default="auto"
        ``"auto"`` is ``"cerebellum"``, the cerebellar grey matter. ``"whole cerebellum"`` adds its
        white matter and the vermis, and ``"inferior cerebellum"`` is the grey matter's lower half.
        These come from CerebrA if the atlas lacks them.
        ``"pons"`` is cut from CerebrA's brainstem, without its outer 2 mm, for any MNI atlas.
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

    modality = "fdg"
    usual_reference = "cerebellum"


class AmyloidMasker(PETMasker):
    """Amyloid PET uptake in each region of an atlas, as a ratio to a reference (SUVR).

    Scans must be static PET of one tracer, in the atlas's space. The values are not Centiloids.

    Parameters
    ----------
    atlas : str, path, image or atlas, default="cerebra"
        Anything that `nimdtl.atlases.load_atlas` takes.
    reference : str, list of str, image, path or None, default="auto"
        ``"auto"`` is ``"whole cerebellum"``. The other choices are those of `FDGMasker`.
    lut, all_regions, min_coverage, check_scans, memory, n_jobs, verbose : optional
        As in `FDGMasker`, which also lists the attributes.

    References
    ----------
    Klunk, W. E. et al. (2015). Alzheimer's & Dementia, 11, 1-15. The reference region.

    Examples
    --------
    >>> from nimdtl.maskers import AmyloidMasker
    >>> masker = AmyloidMasker().fit()
    >>> uptake = dict.fromkeys(masker.atlas_.names, 4.0) | {"Left Precuneus": 7.0}
    >>> float(masker.transform(masker.inverse_transform(uptake)).max())
    1.75
    """

    modality = "amyloid"
    usual_reference = "whole cerebellum"


class TauMasker(PETMasker):
    """Tau PET uptake in each region of an atlas, as a ratio to a reference (SUVR).

    Scans must be static PET of one tracer, in the atlas's space. It has been tried only on
    simulated scans.

    Parameters
    ----------
    atlas : str, path, image or atlas, default="cerebra"
        Anything that `nimdtl.atlases.load_atlas` takes.
    reference : str, list of str, image, path or None, default="auto"
        ``"auto"`` is ``"inferior cerebellum"``, which keeps away from the uptake of the temporal
        and occipital lobes. The other choices are those of `FDGMasker`.
    lut, all_regions, min_coverage, check_scans, memory, n_jobs, verbose : optional
        As in `FDGMasker`, which also lists the attributes.

    References
    ----------
    Manera, A. L. et al. (2020). Scientific Data, 7, 237. The default atlas, CerebrA.

    Examples
    --------
    >>> from nimdtl.maskers import TauMasker
    >>> masker = TauMasker().fit()
    >>> masker.describe_measure()
    'SUVR against Inferior Cerebellum Gray Matter'
    """

    modality = "tau"
    usual_reference = "inferior cerebellum"


PET_MASKERS = {masker.modality: masker for masker in PETMasker.__subclasses__()}


def _find_reference(reference: Any, atlas: Atlas) -> tuple[Atlas | None, list[str]]:
    keyword = reference.lower() if isinstance(reference, str) else None
    if reference is None or keyword == "none":
        return None, []
    if keyword == "global":
        return None, atlas.names
    if keyword == "pons" and reference not in atlas.names:
        return load_pons(), load_pons().names
    if keyword in ("cerebellum", "whole cerebellum", "inferior cerebellum"):
        is_whole = keyword == "whole cerebellum"
        holder = atlas if _cerebellum(atlas, is_whole) else load_atlas("cerebra")
        names = _cerebellum(holder, is_whole)
        if keyword == "inferior cerebellum":
            holder = inferior_cerebellum(holder, tuple(names))
            names = holder.names
        return (None if holder is atlas else holder), names
    if isinstance(reference, str) and (
        reference in atlas.names or not Path(reference).expanduser().is_file()
    ):
        reference = [reference]
    if isinstance(reference, str | os.PathLike | SpatialImage):
        mask = load_atlas(reference)
        if len(mask.ids) > 1:
            raise ValueError(f"A reference mask holds 0 and 1, not {len(mask.ids):,} labels.")
        return load_atlas(mask, ["the mask"]), ["the mask"]
    names = list(map(str, reference)) if hasattr(reference, "__iter__") else [str(reference)]
    if not names:
        raise ValueError("`reference` names no region. Give None for scans that are SUVR already.")
    for name in names:
        if name not in atlas.names:
            closest = difflib.get_close_matches(name, atlas.names, cutoff=0)
            raise ValueError(
                f"The reference {name!r} is not 'cerebellum', 'whole cerebellum', 'inferior "
                "cerebellum', 'pons', 'global', 'none', a mask file or a region of the atlas. "
                f"The closest regions are {closest}."
            )
    return None, names


def _cerebellum(atlas: Atlas, whole: bool) -> list[str]:
    """The cerebellar cortex, or the `whole` cerebellum. Empty if the atlas lacks a part of it."""
    names = list(filter(_CEREBELLUM.search, atlas.names))
    if whole:
        return names if any(map(_WHITE.search, names)) else []
    return [name for name in names if not _NOT_CORTEX.search(name)]


@dataclass(eq=False, repr=False)
class MultimodalMasker(Masker):
    """One masker for each column of a table of scans.

    Features are named ``"<modality>__<region>"``. An empty cell (None or NaN) gives NaN for that
    modality's regions. Other columns are ignored.

    Parameters
    ----------
    maskers : dict, optional
        A masker of tissue or of PET by column name. By default
        ``{"gm": GMMasker(), "fdg": FDGMasker()}``.
    memory : path or joblib.Memory, optional
        Where to cache each file's features, for the maskers that do not set their own.
    n_jobs : int, optional
        The number of threads, for the maskers that do not set their own; -1 for all cores.
    verbose : int, default=0
        Show progress bars if positive.

    Attributes
    ----------
    maskers_ : dict
        The fitted maskers.

    Examples
    --------
    >>> import pandas as pd
    >>> from nilearn.datasets import load_mni152_gm_template
    >>> from nimdtl.maskers import FDGMasker, GMMasker, MultimodalMasker
    >>> scans = pd.DataFrame({"gm": [load_mni152_gm_template(resolution=2)], "fdg": [None]})
    >>> masker = MultimodalMasker({"gm": GMMasker(), "fdg": FDGMasker()})
    >>> table = masker.set_output(transform="pandas").fit_transform(scans)
    >>> table.filter(like="Left Hippocampus").round().iloc[0].to_dict()
    {'gm__Left Hippocampus': 4.0, 'fdg__Left Hippocampus': nan}
    """

    maskers: Mapping[str, AtlasMasker] | None = None
    _: KW_ONLY
    memory: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self) -> None:
        maskers = _maskers_of(self)
        for modality, masker in maskers.items():
            is_prefix = modality and modality_of(feature_name(modality, "region")) == modality
            if not (is_prefix and isinstance(masker, AtlasMasker)):
                raise ValueError(
                    "`maskers` is a dict such as {'gm': GMMasker()}, whose names can stand before "
                    f"{MODALITY_SEPARATOR!r}; got {modality!r}: {masker!r}."
                )
        self.maskers_ = {modality: clone(masker).fit() for modality, masker in maskers.items()}

    @property
    def labels_img_(self) -> dict[str, Nifti1Image]:
        """Each modality's label image."""
        return {modality: masker.labels_img_ for modality, masker in self.maskers_.items()}

    @property
    def lut_(self) -> pd.DataFrame:
        """The ``index``, ``name`` and ``modality`` of each column's region."""
        tables = (masker.lut_.assign(modality=key) for key, masker in self.maskers_.items())
        return pd.concat(tables, ignore_index=True)

    def _feature_names(self) -> list[str]:
        return [
            feature_name(modality, region)
            for modality, masker in self.maskers_.items()
            for region in masker._feature_names()
        ]

    def extract(self, X: Any) -> Extraction:
        """Measure scans as `transform` does, but list those that fail instead of raising an error.

        A row with a failed scan keeps the values of its other modalities.

        Parameters
        ----------
        X : DataFrame
            A column of paths or images for each modality.

        Returns
        -------
        Extraction
            The values, each region's coverage, and the failures.
        """
        check_is_fitted(self)
        table = scan_columns(X, list(self.maskers_))
        parts = {
            modality: masker._extract(table[modality], one_per_row=True)
            for modality, masker in parts_of(self).items()
        }
        names = self.get_feature_names_out()
        values = pd.DataFrame(np.hstack([p.values for p in parts.values()]), table.index, names)
        coverage = pd.DataFrame(np.hstack([p.coverage for p in parts.values()]), table.index, names)
        scans, failures = [], {}
        for row, cells in enumerate(table.to_dict("records")):
            given = {key: parts[key] for key, cell in cells.items() if not is_absent(cell)}
            scans.append(" + ".join(part.scans[row] for part in given.values()))
            if faults := [f"{k}: {p.failures[row]}" for k, p in given.items() if row in p.failures]:
                failures[row] = "\n".join(faults)
        return Extraction(values, coverage, scans, list(range(len(table))), failures)

    def inverse_transform(self, X: Any) -> dict[str, Nifti1Image]:
        """Make an image for each modality, in which each region holds its feature's value.

        Parameters
        ----------
        X : array-like of shape (features,) or (rows, features)
            The values. A dict, Series or DataFrame is matched to the features by name.

        Returns
        -------
        dict of Nifti1Image
            An image for each modality: 3D from a vector, and 4D from rows.
        """
        values = in_order(X, self.get_feature_names_out().tolist())
        ends = np.cumsum([masker.n_elements_ for masker in self.maskers_.values()])
        blocks = np.split(values, ends[:-1], axis=-1)
        return {
            modality: masker.inverse_transform(block)
            for (modality, masker), block in zip(self.maskers_.items(), blocks, strict=True)
        }

    def _report_parts(self, X: Any) -> list[tuple[str, Any, Any]]:
        table = {} if X is None else scan_columns(X, list(self.maskers_))
        return [(modality, part, table.get(modality)) for modality, part in parts_of(self).items()]


def _maskers_of(masker: MultimodalMasker) -> Mapping[str, AtlasMasker]:
    return masker.maskers or {"gm": GMMasker(), "fdg": FDGMasker()}


def modalities_of(masker: Any) -> list[str]:
    """The modalities that a masker reads."""
    if isinstance(masker, MultimodalMasker):
        return list(_maskers_of(masker))
    return [masker.modality if isinstance(masker, PETMasker) else "gm"]


def parts_of(masker: Any) -> dict[str, Any]:
    """A fitted masker's part for each modality, with the settings that the parts share."""
    if not isinstance(masker, MultimodalMasker):
        return {modalities_of(masker)[0]: masker}
    return {
        modality: copy(part).set_params(
            memory=part.memory or masker.memory,
            n_jobs=part.n_jobs or masker.n_jobs,
            verbose=part.verbose or masker.verbose,
        )
        for modality, part in masker.maskers_.items()
    }


def for_models(masker: Any) -> Any:
    """Settle an unfitted copy's open choices as every model and command does."""
    if isinstance(masker, MultimodalMasker):
        masker.maskers = {key: for_models(copy(part)) for key, part in _maskers_of(masker).items()}
    elif isinstance(masker, PETMasker) and masker.all_regions is None:
        masker.all_regions = False
    return masker
