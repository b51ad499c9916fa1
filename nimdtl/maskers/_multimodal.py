"""Several kinds of scan of each subject, side by side."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nimdtl._utils.feature_names import MODALITY_SEPARATOR, feature_name
from nimdtl.maskers._base import AtlasMasker, Masker
from nimdtl.maskers._extraction import Extraction
from nimdtl.maskers._modalities import FDGMasker, GMMasker
from nimdtl.maskers._reading import is_absent, scan_columns


class MultimodalMasker(Masker):
    """One masker for each column of a table of scans.

    Features are named ``"<modality>__<region>"``. An empty cell (None or NaN) gives NaN for that
    modality's regions. Other columns are ignored.

    Parameters
    ----------
    maskers : dict, optional
        A `GMMasker` or `FDGMasker` by column name. By default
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

    def __init__(
        self,
        maskers: Mapping[str, AtlasMasker] | None = None,
        *,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.maskers = maskers
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self) -> None:
        maskers = {"gm": GMMasker(), "fdg": FDGMasker()} if self.maskers is None else self.maskers
        if not (isinstance(maskers, Mapping) and maskers):
            raise ValueError("`maskers` is a dict such as {'gm': GMMasker(), 'fdg': FDGMasker()}.")
        for modality, masker in maskers.items():
            if not isinstance(masker, AtlasMasker):
                raise ValueError(f"{modality!r} needs a GMMasker or an FDGMasker; got {masker!r}.")
            is_text = isinstance(modality, str) and modality != ""
            if not is_text or MODALITY_SEPARATOR in f"{modality}_":
                raise ValueError(
                    f"The modality {modality!r} needs another name: text that neither holds "
                    f"{MODALITY_SEPARATOR!r} nor ends in '_'."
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
        values = pd.concat([part.values for part in parts.values()], axis=1)
        coverage = pd.concat([part.coverage for part in parts.values()], axis=1)
        present = (~table.map(is_absent)).to_numpy(bool)
        by_row = np.transpose([part.scans for part in parts.values()])
        scans = [" + ".join(labels[has]) for labels, has in zip(by_row, present, strict=True)]
        faults: dict[int, list[str]] = {}
        for modality, part in parts.items():
            for row, message in part.failures.items():
                faults.setdefault(row, []).append(f"{modality}: {message}")
        return Extraction(
            values.set_axis(names, axis=1),
            coverage.set_axis(names, axis=1),
            scans,
            list(range(len(table))),
            {row: "\n".join(faults[row]) for row in sorted(faults)},
        )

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
        names = self.get_feature_names_out()
        if isinstance(X, Mapping):
            X = pd.Series(X)
        if isinstance(X, pd.Series | pd.DataFrame) and not isinstance(X.axes[-1], pd.RangeIndex):
            if unknown := X.axes[-1].difference(names).tolist():
                raise ValueError(f"The masker has no feature named {unknown[:5]}.")
            X = X.reindex(names, axis=X.ndim - 1, fill_value=0)
        values = np.asarray(X, float)
        if values.shape[-1:] != names.shape:
            raise ValueError(
                f"Expected a value for each of {len(names)} features; got shape {values.shape}."
            )
        ends = np.cumsum([masker.n_elements_ for masker in self.maskers_.values()])
        blocks = np.split(values, ends[:-1], axis=-1)
        return {
            modality: masker.inverse_transform(block)
            for (modality, masker), block in zip(self.maskers_.items(), blocks, strict=True)
        }

    def _report_parts(self, X: Any) -> list[tuple[str, Any, Any]]:
        table = {} if X is None else scan_columns(X, list(self.maskers_))
        return [(modality, part, table.get(modality)) for modality, part in parts_of(self).items()]


def modalities_of(masker: Any) -> list[str]:
    """The modalities that a masker reads."""
    if isinstance(masker, MultimodalMasker):
        return list(masker.maskers or ("gm", "fdg"))
    return ["fdg" if isinstance(masker, FDGMasker) else "gm"]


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
        given = masker.maskers or {"gm": GMMasker(), "fdg": FDGMasker()}
        masker.maskers = {modality: for_models(copy(part)) for modality, part in given.items()}
    elif isinstance(masker, FDGMasker) and masker.all_regions is None:
        masker.all_regions = False
    return masker
