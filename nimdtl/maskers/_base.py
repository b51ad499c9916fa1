"""What all maskers share: scikit-learn's interface, and nilearn's vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from nimdtl._utils.modalities import TRACERS
from nimdtl._utils.parallel import map_jobs
from nimdtl._utils.types import Floats
from nimdtl.atlases import Atlas, load_atlas
from nimdtl.maskers._checks import (
    EVEN_CORTEX,
    check_not_empty,
    check_volume,
    lies_in_mni,
    without_nan_background,
)
from nimdtl.maskers._extraction import (
    Extraction,
    ScanError,
    VolumeResult,
    cache_folder,
    collect,
    measure_scan,
)
from nimdtl.maskers._making import NATIVE, Making, check_makings, files_of, makings_of
from nimdtl.maskers._overlap import RegionMeans, region_means
from nimdtl.maskers._quality import measure_appearance
from nimdtl.maskers._reading import Scan, Volume, is_one_scan, list_scans

if TYPE_CHECKING:
    from nimdtl._utils.html import Report


class Masker(TransformerMixin, BaseEstimator, ABC):
    """Turns scans into a table of regions, and learns nothing from them."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "masker"
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @abstractmethod
    def _fit(self) -> None:
        """Check the parameters and load the atlases."""

    @abstractmethod
    def _feature_names(self) -> list[str]: ...

    @abstractmethod
    def extract(self, X: Any) -> Extraction:
        """Measure all scans that can be measured, and list the others."""

    def _extract(self, X: Any) -> Extraction:
        """As `extract`, but may skip what `transform` does not return."""
        return self.extract(X)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the atlas, which fixes the columns.

        Parameters
        ----------
        X, y : optional
            Ignored. They are here for scikit-learn's interface.

        Returns
        -------
        self
            The fitted masker.
        """
        self._fit()
        return self

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : optional
            Ignored. It is here for scikit-learn's interface.

        Returns
        -------
        ndarray of str
            The regions' names. `MultimodalMasker` adds the modality, as in ``"gm__Left Amygdala"``.
        """
        check_is_fitted(self)
        return np.array(self._feature_names(), np.object_)

    @property
    def region_names_(self) -> dict[int, str]:
        """Each feature's name, by column."""
        return dict(enumerate(self._feature_names()))

    @property
    def n_elements_(self) -> int:
        """The number of features."""
        return len(self._feature_names())

    def transform(self, X: Any) -> Floats:
        """Measure scans.

        Parameters
        ----------
        X : DataFrame
            A column of paths or images for each modality.

        Returns
        -------
        ndarray of shape (scans, features)
            The columns are those of `get_feature_names_out`.

        Raises
        ------
        ScanError
            If any scan cannot be used, once all have been tried.
        """
        extraction = self._extract(X)
        if extraction.failures:
            raise ScanError(extraction)
        return extraction.values.to_numpy(copy=True)

    def generate_report(self, X: Any = None) -> "Report":
        """Make a page that shows the atlas and, given scans, their coverage and the outlying ones.

        Parameters
        ----------
        X : scans, optional
            As for `transform`. A masker does not keep the scans that it has measured.

        Returns
        -------
        Report
            The page. Save it with its `save_as_html`.
        """
        from nimdtl.maskers._report import masker_report

        check_is_fitted(self)
        return masker_report(f"{type(self).__name__} report", self._report_parts(X))

    def _report_parts(self, X: Any) -> list[tuple[str, Any, Any]]:
        return [("", self, X)]


class _VectorForOneScan:
    """Gives a vector for one scan. A mixin, as the `set_output` wrapper needs two dimensions."""

    def transform(self, X: Any) -> Any:
        """Measure scans.

        Parameters
        ----------
        X : paths, images, a glob or a 4D image
            A glob's files are taken in sorted order.

        Returns
        -------
        ndarray of shape (scans, regions)
            One 3D scan that is not in a list gives a vector, or one row under `set_output`.

        Raises
        ------
        ScanError
            If any scan cannot be used, once all have been tried.
        """
        table = super().transform(X)  # type: ignore[misc]
        as_vector = isinstance(table, np.ndarray) and len(table) == 1 and is_one_scan(X)
        return table[0] if as_vector else table


class AtlasMasker(_VectorForOneScan, Masker):
    """A masker of one kind of scan, over one atlas."""

    # "tissue", or a kind of PET.
    modality: ClassVar[str]
    _advice_on_4d: ClassVar[str | None] = None

    atlas: Any
    lut: Any
    min_coverage: float
    check_scans: bool
    memory: Any
    n_jobs: int | None
    verbose: int
    atlas_: Atlas

    @abstractmethod
    def _fit_measure(self) -> None:
        """Check the subclass's own parameters, and fix what it needs of the atlas."""

    @abstractmethod
    def _settings(self) -> tuple[Any, ...]:
        """All that `_values` depends on besides the atlas and the scan."""

    @abstractmethod
    def _values(self, found: RegionMeans, volume: Volume) -> Floats:
        """The features of one volume, from its regions' means."""

    @abstractmethod
    def _measured(self, making: Making) -> Making:
        """Add what this masker measures to the record of how the scans were processed."""

    @abstractmethod
    def describe_measure(self) -> str:
        """What a fitted masker measures, in words."""

    def _fit(self) -> None:
        if not (isinstance(self.min_coverage, Real) and 0 <= self.min_coverage <= 1):
            raise ValueError(f"`min_coverage` is a share from 0 to 1; got {self.min_coverage!r}.")
        self.atlas_ = load_atlas(self.atlas, self.lut)
        self._fit_measure()

    @property
    def labels_img_(self) -> Nifti1Image:
        """The atlas's label image."""
        return self.atlas_.labels_img

    @property
    def lut_(self) -> pd.DataFrame:
        """The ``index`` and ``name`` of each column's region."""
        return self.atlas_.lut[self._is_feature()].reset_index(drop=True)

    def _is_feature(self) -> NDArray[np.bool_]:
        """Which of the atlas's regions are columns."""
        return np.ones(len(self.atlas_.ids), bool)

    def _feature_names(self) -> list[str]:
        return list(compress(self.atlas_.names, self._is_feature()))

    def extract(self, X: Any, sites: Any = None) -> Extraction:
        """Measure scans as `transform` does, but list those that fail instead of raising an error.

        Parameters
        ----------
        X : paths, images, a glob or a 4D image
            A glob's files are taken in sorted order.
        sites : array-like of shape (scans,), optional
            Each scan's site. Different sites may have different tracers of one kind.

        Returns
        -------
        Extraction
            The values, each region's coverage, and the failures.
        """
        return self._extract(X, sites, appearance=True)

    def inverse_transform(self, X: Any) -> Nifti1Image:
        """Make an image in which each region of the atlas holds its value.

        Parameters
        ----------
        X : array-like of shape (regions,) or (rows, regions)
            The values. A dict, Series or DataFrame is matched to the regions by name.

        Returns
        -------
        Nifti1Image
            3D from a vector, and 4D from rows.
        """
        check_is_fitted(self)
        kept = self._is_feature()
        by_name = isinstance(X, Mapping) or (
            isinstance(X, pd.Series | pd.DataFrame) and not isinstance(X.axes[-1], pd.RangeIndex)
        )
        if not by_name and np.shape(X)[-1:] == (kept.sum(),):
            values = np.zeros((*np.shape(X)[:-1], len(kept)))
            values[..., kept] = X
            return self.atlas_.paint(values)
        return self.atlas_.paint(X)

    def _extract(
        self, X: Any, sites: Any = None, *, one_per_row: bool = False, appearance: bool = False
    ) -> Extraction:
        """With `one_per_row`, a scan may be absent and must not be a series."""
        check_is_fitted(self)
        scans, names = list_scans(X), self._feature_names()
        making = self._measured(self._stated_making(scans, sites) if self.check_scans else Making())
        shared = self.modality, self.atlas_, self.min_coverage, self.check_scans
        cache = cache_folder(self.memory, (*shared, names, *self._settings()))
        # A cached entry must also suit later calls that need the position and smoothness.
        is_seen = self.check_scans and self.modality in EVEN_CORTEX and lies_in_mni(self.atlas_)
        appearance = (appearance or bool(cache)) and is_seen
        advice = self._advice_on_4d or ("Give one 3D scan in each row." if one_per_row else None)
        measure = partial(self._measure_volumes, appearance=appearance)
        job = partial(measure_scan, measure=measure, advice_on_4d=advice, cache=cache)
        results = map_jobs(job, scans, n_jobs=self.n_jobs, prefer="threads")
        bar = tqdm(results, type(self).__name__, len(scans), unit="scan", disable=not self.verbose)
        found = collect(scans, list(bar), names, may_lack=one_per_row)
        found = replace(found, making=making | found.making)
        if not isinstance(X, pd.Series | pd.DataFrame) or len(X) != len(found.scans):
            return found
        values, coverage = found.values.set_axis(X.index), found.coverage.set_axis(X.index)
        return replace(found, values=values, coverage=coverage)

    def _stated_making(self, scans: list[Any], sites: Any) -> Making:
        """Refuse scans whose names state the wrong modality, or different processing."""
        paths = files_of(scans)
        if sites is not None:
            sites = [site for scan, site in zip(scans, sites, strict=True) if files_of([scan])]
        makings = makings_of(paths, self.modality)
        if self.atlas_.name == "custom":
            # The atlas may be in the scan's own space, where unmodulated maps hold volumes.
            makings = [Making(m.modality) if m.space == NATIVE else m for m in makings]
        return check_makings(
            paths, makings, self.modality if self.modality in TRACERS else None, sites
        )

    def _measure_volumes(self, scan: Scan, appearance: bool) -> list[VolumeResult]:
        if self.check_scans and not scan.has_orientation:
            raise ValueError(
                "its header gives no orientation (Analyze without its .mat file, or NIfTI whose "
                "sform and qform codes are 0), so left and right are unknown. Export it again as "
                "NIfTI with its orientation, or state the sides as the manual shows under 'Left "
                "and right'."
            )
        rows = []
        for volume in scan.volumes():
            try:
                row = self._measure(volume)
                looks = measure_appearance(volume) if appearance else None
                rows.append(row._replace(appearance=looks, mark=scan.mark))
            except ValueError as error:
                rows.append(VolumeResult(message=str(error)))
        return rows

    def _measure(self, volume: Volume) -> VolumeResult:
        warning = None
        if self.modality == "tissue":
            volume = without_nan_background(volume)
        if self.check_scans:
            volume, warning = check_volume(volume, self.atlas_, self.modality)
        found = region_means(volume, self.atlas_, zero_is_missing=self.modality in TRACERS)
        if self.check_scans:
            check_not_empty(found)
        values = self._values(found, volume)
        covered = found.coverage >= self.min_coverage
        kept = self._is_feature()
        return VolumeResult(np.where(covered, values, np.nan)[kept], found.coverage[kept], warning)
