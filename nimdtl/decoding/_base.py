"""A masker and a table model as one estimator, whatever the outcome."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nimdtl._features import (
    columns_named,
    fit_with_people,
    orientation,
    parts_of,
    positive_score,
    roles_of,
    screen_of,
    with_provenance,
)
from nimdtl._utils.feature_names import feature_name, modality_of
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import pattern_intervals, region_centres, region_effects
from nimdtl.cohort import Cohort, as_cohort, provenance_of
from nimdtl.confounds import adjusted, adjusted_for
from nimdtl.domains import Roles, person_codes
from nimdtl.maskers import GMMasker, for_models


def effects_by_column(image: SpatialImage, masker: Any) -> dict[str, float]:
    """The mean of an image of effects in each region that a fitted masker measures."""
    if len(image.shape) != 3:
        raise ValueError(f"`signature` must be one 3D image; got the shape {image.shape}.")
    effects: dict[str, float] = {}
    for modality, one in getattr(masker, "maskers_", {"": masker}).items():
        found = GMMasker(one.atlas_, "mean", min_coverage=0, check_scans=False).fit().extract(image)
        # Where the image has no value, there is no effect.
        means = (found.values * found.coverage).iloc[0].fillna(0)
        effects |= {feature_name(modality, region): mean for region, mean in means.items()}
    return {column: effects[column] for column in masker.get_feature_names_out()}


def resolve_signature_images(model: Any, masker: Any) -> None:
    """Replace each image among a model's `signature` settings by its effects, in place."""
    for part in parts_of(model):
        if isinstance(getattr(part, "signature", None), SpatialImage):
            part.set_params(signature=effects_by_column(part.signature, masker))


def roles_beside_scans(estimator: Any, clinical: Any, X: Any) -> Roles:
    """The columns that a decoder asks for: by name, or in the settings of one of its steps."""
    roles = roles_of(estimator)
    present = X.columns if isinstance(X, pd.DataFrame) else ()
    in_steps = [n for n in columns_named(estimator, "covariates", "transformers") if n in present]
    kept = tuple(name for name in in_steps if name not in roles.nuisance)
    return roles | Roles.named(clinical=clinical) | Roles(clinical=kept)


def fit_masker(masker: Any, cohort: Cohort) -> Any:
    """A fitted copy of a masker, or of the one that suits the cohort's scans."""
    _require_scans(cohort)
    masker = cohort.masker() if masker is None else clone(masker)
    if getattr(masker, "standardize", None) or getattr(masker, "detrend", None):
        raise ValueError(
            "This masker would scale each scan by the others in the call. "
            "Set its `standardize` to None and its `detrend` to False."
        )
    return for_models(masker).fit()


def _require_scans(cohort: Cohort) -> None:
    if cohort.scans.columns.empty:
        raise ValueError(
            "This cohort has no scans for a masker to read. For a table of regions, use "
            "`StageTransferClassifier(target).fit(cohort.X, cohort.y)` or another classifier."
        )


def if_model_has(method: str) -> Any:
    return available_if(lambda decoder: hasattr(decoder.table_estimator(), method))


class BaseDecoder(BaseEstimator, ABC):
    """Reads scans for a model of tables, and maps its weights onto the atlas."""

    __metadata_request__fit: ClassVar = {"groups": True}

    # The class that takes the decoder's parameters, or None if it has an `estimator`.
    _model: ClassVar[type | None] = None

    def __init__(self, masker: Any, estimator: Any, covariates: Any = None) -> None:
        self.masker = masker
        self.estimator = estimator
        self.covariates = covariates

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def table_estimator(self) -> Any:
        """Make the model that the regions go to.

        Returns
        -------
        classifier or pipeline
            A new, unfitted copy.
        """
        settings = self.get_params(deep=False)
        if self._model is None:
            return clone(settings["estimator"])
        model = self._model(
            **{name: settings[name] for name in settings.keys() & self._model().get_params()}
        )
        return adjusted(clone(model), settings["confounds"], settings["site"])

    @abstractmethod
    def _note_task(self, model: Any, y: Any) -> tuple[Mask, Any]:
        """Keep what a fitted model predicts. Return its rows, and its positive class if any."""

    def _read(self, X: Any, y: Any = None, groups: Any = None) -> tuple[Any, Cohort]:
        roles = roles_beside_scans(self.table_estimator(), self.covariates, X)
        cohort = as_cohort(X, y, groups, roles=roles, masker=self.masker, of_scans=True)
        masker = fit_masker(self.masker, cohort)
        return masker, cohort.extract(masker)

    def extract(self, X: Any) -> tuple[Any, pd.DataFrame]:
        """Read the scans. No label is involved.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            As for `fit`.

        Returns
        -------
        masker : masker
            A fitted copy.
        table : DataFrame
            The regions and the other columns, for `fit_table`.
        """
        masker, cohort = self._read(X)
        return masker, cohort.table.rename(columns=cohort.roles.prefixed)

    def features(self, X: Any) -> pd.DataFrame:
        """Measure scans for the fitted model.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.

        Returns
        -------
        DataFrame
            The regions and the other columns, as `estimator_` takes them.
        """
        check_is_fitted(self)
        measured = set(self.masker_.get_feature_names_out())
        roles = self.roles_.over(name for name in self.columns_in_ if name not in measured)
        cohort = as_cohort(X, roles=roles, masker=self.masker_, check_values=False)
        _require_scans(cohort)
        return cohort.extract(self.masker_, like=self.making_).table[self.columns_in_]

    @property
    def roles_(self) -> Roles:
        """Which columns are ``regions``, ``clinical`` scores, ``confounds`` and the ``site``."""
        roles = roles_of(self.estimator_).over(self.columns_in_)
        measured = set(self.masker_.get_feature_names_out())
        others = (name for name in roles.regions if name not in measured and not modality_of(name))
        return roles | Roles(clinical=tuple(others))

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Read the scans, and fit on the whole cohort.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            A `Cohort` brings its diagnoses, people, confounds, site and clinical scores. Of a
            DataFrame, only the scans and the columns that were named are read.
        y : array-like of shape (scans,), optional
            Everyone's diagnosis, in the target or not. Needed unless `X` is a `Cohort`.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted decoder.
        """
        if (X.y if isinstance(X, Cohort) else y) is None:
            raise ValueError("`fit` needs diagnoses: give `y`, or a Cohort read with `diagnosis`.")
        masker, cohort = self._read(X, y, groups)
        return self.fit_table(masker, cohort)

    def fit_table(self, masker: Any, table: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on scans that were read already.

        Parameters
        ----------
        masker : masker
            The fitted masker from `extract`.
        table : DataFrame or Cohort
            The table from `extract`, or an extracted cohort, which also says how scans were made.
        y, groups : array-like of shape (scans,), optional
            As for `fit`.

        Returns
        -------
        self
            The fitted decoder.
        """
        model = self.table_estimator()
        roles = roles_beside_scans(model, self.covariates, table)
        cohort = as_cohort(table, y, groups, roles=roles, check_values=False)
        table, y, people = cohort.table, cohort.outcome, cohort.groups
        model = adjusted_for(model, cohort.roles, table)
        resolve_signature_images(model, masker)
        with_provenance(model, provenance_of(masker) | cohort.provenance)
        model = fit_with_people(model, table, y, people)
        rows, positive = self._note_task(model, y)
        self.masker_, self.estimator_ = masker, model
        self.columns_in_ = table.columns.tolist()
        self.making_ = cohort.making
        regions = list(masker.get_feature_names_out())
        people = person_codes(people, len(table))
        screen = screen_of(model)
        table = table if screen is None else screen.read(table).table
        effects = region_effects(model, table, rows, regions=regions, positive=positive)
        ends = pattern_intervals(model, table, rows, people, effects["pattern"], positive)
        self.regions_ = effects.join(ends)

        sign = orientation(model, positive)
        self.coef_ = sign * self.regions_["weight"].to_numpy()[None, :]
        at_mean = np.broadcast_to(region_centres(model, table[regions]), (len(table), len(regions)))
        average = pd.concat(
            [pd.DataFrame(at_mean, table.index, regions), table.drop(columns=regions)], axis=1
        )
        self.intercept_ = sign * positive_score(model, average, positive).mean(keepdims=True)
        return self

    @if_model_has("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """Score each scan.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.

        Returns
        -------
        ndarray of shape (scans,)
            The score of ``classes_[1]``: for nimdtl's models its log-odds. For the time to
            conversion, the log hazard ratio.
        """
        table = self.features(X)
        return self.estimator_.decision_function(table)

    # Images are made on request: at 1 mm each takes more memory than the rest of a decoder.
    def _paint(self, values: Any) -> Any:
        return self.masker_.inverse_transform(np.asarray(values, float))

    @property
    def support_img_(self) -> Any:
        """The regions that the model selected."""
        return self._paint(self.regions_["support"])
