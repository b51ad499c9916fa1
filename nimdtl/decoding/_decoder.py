"""The decoders: of two classes, and of the time to conversion."""

import re
from dataclasses import KW_ONLY, dataclass
from inspect import getdoc, signature
from typing import Any, TypeVar

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nimdtl._features import final_step, find_attribute, plain_score, require_two_classes
from nimdtl._utils.types import Floats, Mask
from nimdtl.classifiers import (
    MDTLClassifier,
    MDTLSettings,
    OTSettings,
    OTTransferClassifier,
    StageTransferClassifier,
    StageTransferSurvival,
)
from nimdtl.cohort import Cohort
from nimdtl.decoding._base import BaseDecoder, if_model_has
from nimdtl.domains import FollowUp, resolve_target


class Decoder(ClassifierMixin, BaseDecoder):
    """What all decoders of two classes share.

    `X` is a `Cohort`, a list of scans, or a DataFrame with columns of scans beside others. With
    several modalities each image below is a dict by modality: ``coef_img_["pMCI"]["fdg"]``.

    Parameters
    ----------
    masker, estimator, covariates : object
        As in `RegionDecoder`.

    Attributes
    ----------
    masker_ : masker
        The fitted masker.
    making_ : dict
        By modality, how the training scans were made. New scans must be like them. One is unusual
        if it lies over 1.75 mm from them (FDG: 3 mm), or is over 1.3 times as smooth or sharp (FDG:
        1.35), and is also beyond five of their standard deviations. Training is refused if tissue
        maps form two groups, of three or more, 3 mm or 1.5-fold in smoothness apart.
    estimator_ : classifier or pipeline
        The fitted model of its table, with the removal of confounds and site.
    classes_ : ndarray of shape (2,)
        The sorted classes.
    pos_label_ : label
        The class whose probability `predict_risk` gives.
    regions_ : DataFrame
        Each region's ``weight``, ``pattern`` and ``support``, oriented to `pos_label_`, and the
        pattern's 95% interval in ``pattern_low`` and ``pattern_high``.
    coef_ : ndarray of shape (1, regions)
        The change in `decision_function` per standard deviation of the subject's own region, or
        of its logarithm where the model takes that. For a non-linear model, the mean gradient
        over the target's training rows.
    intercept_ : ndarray of shape (1,)
        `decision_function` with every region, or its logarithm, at its training mean.
    coef_img_ : dict of images, by class
        `coef_` on the atlas, positive where a higher value favours that class.
    pattern_img_ : dict of images, by class
        Haufe's activation pattern over the target's training rows: the map to interpret.
    support_img_ : image
        One in the regions that the model selected; without a selection, in all that it uses.

    References
    ----------
    Haufe et al. (2014). On the interpretation of weight vectors of linear models in multivariate
    neuroimaging. NeuroImage 87, 96-110.

    Examples
    --------
    >>> from nimdtl import MDTLDecoder
    >>> from nimdtl.decoding import Decoder
    >>> isinstance(MDTLDecoder(), Decoder)
    True
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _note_task(self, model: Any, y: Any) -> tuple[Mask, Any]:
        require_two_classes(model)
        target = find_attribute(model, "target_") or resolve_target(y)
        self.pos_label_, self.classes_ = target.classes[1], model.classes_
        return target.signs(y) != 0, self.pos_label_

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each scan's class.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.

        Returns
        -------
        ndarray of shape (scans,)
            The more probable class.
        """
        table = self.features(X)
        return self.estimator_.predict(table)

    @if_model_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """Give each class's probability.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.

        Returns
        -------
        ndarray of shape (scans, 2)
            In the order of `classes_`.
        """
        table = self.features(X)
        return self.estimator_.predict_proba(table)

    @if_model_has("predict_proba")
    def predict_risk(self, X: Any) -> Floats:
        """Give the probability of the target's positive class.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.

        Returns
        -------
        ndarray of shape (scans,)
            The probability of `pos_label_`.
        """
        return self.predict_proba(X)[:, int(self.classes_[1] == self.pos_label_)]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the accuracy on the scans that are in the target.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.
        y : array-like of shape (scans,), optional
            The diagnoses. Needed unless `X` is a `Cohort`.
        sample_weight : array-like of shape (scans,), optional
            Each scan's weight.

        Returns
        -------
        float
            The fraction of correct predictions.
        """
        y = X.y if isinstance(X, Cohort) and y is None else y
        table = self.features(X)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.estimator_.score(table, y, **weights)

    def _paint_by_class(self, column: str) -> dict[Any, Any]:
        values = self.regions_[column]
        return {
            label: self._paint(values if label == self.pos_label_ else -values)
            for label in self.classes_.tolist()
        }

    @property
    def coef_img_(self) -> dict[Any, Any]:
        """The weights on the atlas, by class."""
        return self._paint_by_class("weight")

    @property
    def pattern_img_(self) -> dict[Any, Any]:
        """The activation pattern on the atlas, by class."""
        return self._paint_by_class("pattern")


class RegionDecoder(Decoder):
    """Any binary classifier or pipeline on a masker's regions; see `Decoder` for the attributes.

    Parameters
    ----------
    masker : masker or None
        None takes the masker that suits a `Cohort`.
    estimator : classifier or pipeline
        The model of the regions.
    covariates : list of str, optional
        Columns of `X` to pass around the masker, besides those that a `ConfoundRegressor`,
        `ComBat` or `ColumnTransformer` in the estimator names. None of them enters a brain map.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from nimdtl import GMMasker, RegionDecoder
    >>> from nimdtl.datasets import make_cohort, write_scans
    >>> study = write_scans(make_cohort(5), tempfile.mkdtemp())
    >>> decoder = RegionDecoder(GMMasker(), RidgeClassifier())
    >>> decoder.fit(study["gm"], study["diagnosis"] == "AD").coef_.shape
    (1, 102)
    """


_OWN_PARAMETERS = """
masker : masker, optional
    By default the one that suits a `Cohort`, and otherwise grey-matter volumes on CerebrA.
confounds : list of str, optional
    Columns of `X` whose effect is removed from the regions, such as age and head size.
site : str, optional
    The column of `X` that names the site, for ComBat.
covariates : list of str, optional
    Columns of `X`, such as clinical scores, to use as features. They enter no brain map.
"""
_SECTIONS = """

Parameters
----------
{parameters}

See Also
--------
Decoder : The attributes, brain maps among them.
{classifier} : The model, and its references.

Examples
--------
>>> import tempfile
>>> from nimdtl import {decoder}
>>> from nimdtl.cohort import read_cohort
>>> from nimdtl.datasets import make_cohort, write_scans
>>> people = write_scans(make_cohort(5), tempfile.mkdtemp())  # simulated
>>> cohort = read_cohort(people, diagnosis="diagnosis", gm="gm", confounds=["age"])
>>> decoder = {decoder}(target=("sMCI", "pMCI")).fit(cohort)
>>> decoder.predict_risk(cohort).shape
(20,)
"""


Documented = TypeVar("Documented", bound=Decoder)


def _documented(decoder: type[Documented]) -> type[Documented]:
    """Complete a decoder's docstring with its classifier's parameters."""
    classifier: Any = decoder._model
    text = (getdoc(classifier) or "").partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    text += _OWN_PARAMETERS.rstrip()
    entries = {entry.split()[0]: entry for entry in re.split(r"\n(?=\w)", text)}
    decoder.__doc__ = (decoder.__doc__ or "") + _SECTIONS.format(
        parameters="\n".join(entries[n] for n in signature(decoder).parameters),
        classifier=classifier.__name__,
        decoder=decoder.__name__,
    )
    return decoder


@dataclass(eq=False, repr=False)
class _TransferDecoder(Decoder):
    """The parameters of each decoder that has a classifier of its own."""

    masker: Any = None
    target: Any = None
    stages: Any = None
    auxiliary: Any = None
    _: KW_ONLY
    prior: float | str | None = None
    confounds: Any = None
    site: str | None = None
    covariates: Any = None


@_documented
@dataclass(eq=False, repr=False)
class MDTLDecoder(MDTLSettings, _TransferDecoder):
    """Multi-domain transfer learning (Cheng et al. 2017) on scans."""

    _model = MDTLClassifier


@_documented
@dataclass(eq=False, repr=False)
class OTTransferDecoder(OTSettings, _TransferDecoder):
    """Transfer by optimal transport (Liu et al. 2022) on scans."""

    _model = OTTransferClassifier


@_documented
@dataclass(eq=False, repr=False, kw_only=True)
class StageTransferDecoder(_TransferDecoder):
    """Stage transfer on scans. `std_img_` gives the uncertainty of `coef_img_`."""

    _model = StageTransferClassifier

    signature: Any = "auto"

    @property
    def std_img_(self) -> dict[Any, Any]:
        """The posterior standard deviation of each region's weight, by class."""
        return dict.fromkeys(self.classes_.tolist(), self._paint(self.regions_["weight_std"]))

    @property
    def transfer_(self) -> float:
        """The share of the model that came from the other stages, from 0 to 1."""
        return find_attribute(self.estimator_, "transfer_")

    @property
    def shares_(self) -> Any:
        """How much of the score comes from the signature, the other stages and the target."""
        return find_attribute(self.estimator_, "shares_")


class NormativeDecoder(BaseDecoder):
    """A `NormativeModel` on a masker's regions, as `fit_cohort` makes it."""

    def _note_task(self, model: Any, y: Any) -> tuple[Mask, Any]:
        return find_attribute(model, "target_").signs(y) != 0, None


class SurvivalDecoder(BaseDecoder):
    """Any nimdtl model of time to conversion, on a masker's regions.

    Its `fit` takes a `Cohort` that was read with `time` and `event`, or scans and a `y` as for
    `StageTransferSurvival`.

    Parameters
    ----------
    masker : masker or None
        None takes the masker that suits a `Cohort`.
    estimator : estimator or pipeline
        The model of the regions.
    covariates : list of str, optional
        Columns of `X`, such as clinical scores, to use as features. They enter no brain map.

    Attributes
    ----------
    regions_ : DataFrame
        Each region's ``weight``, the log hazard ratio per standard deviation, and its ``pattern``.
    coef_img_, pattern_img_ : image, or dict of images by modality
        Those two on the atlas. Positive means that a higher value goes with earlier conversion.

    Examples
    --------
    >>> from nimdtl import GMMasker
    >>> from nimdtl.baselines import TargetOnlySurvival
    >>> from nimdtl.decoding import SurvivalDecoder
    >>> SurvivalDecoder(GMMasker(), TargetOnlySurvival("MCI")).table_estimator()
    TargetOnlySurvival(at_risk='MCI')
    """

    def _note_task(self, model: Any, y: Any) -> tuple[Mask, Any]:
        return FollowUp.read(y, find_attribute(model, "at_risk_")).rows, None

    @property
    def follow_up_(self) -> float:
        """The longest follow-up in training, in months."""
        return find_attribute(self.estimator_, "follow_up_")

    predict = BaseDecoder.decision_function

    def predict_risk(self, X: Any, months: Any) -> Floats:
        """Give the probability of converting by a month.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.
        months : float or list of float
            From the scan, and at most `follow_up_`.

        Returns
        -------
        ndarray of shape (scans,) or (scans, months)
            It assumes that the person is at risk at the scan, and lives until that month.
        """
        last, table = final_step(self, X)
        return last.hazard_.risk(plain_score(last, table), months)

    def score(self, X: Any, y: Any = None) -> float:
        """Measure Harrell's C-index on the scans at risk.

        Parameters
        ----------
        X : Cohort, list of scans or DataFrame
            The scans, with the other columns that the decoder was fitted on.
        y : DataFrame, optional
            As for `fit`. Needed unless `X` is a `Cohort`.

        Returns
        -------
        float
            The share of pairs in which the one who converted first scores higher.
        """
        table = self.features(X)
        return self.estimator_.score(table, X.outcome if y is None else y)

    @property
    def coef_img_(self) -> Any:
        """The log hazard ratios on the atlas."""
        return self._paint(self.regions_["weight"])

    @property
    def pattern_img_(self) -> Any:
        """The activation pattern on the atlas."""
        return self._paint(self.regions_["pattern"])


@dataclass(eq=False, repr=False)
class StageTransferSurvivalDecoder(SurvivalDecoder):
    """Stage transfer for the time to conversion, on scans. `SurvivalDecoder` has the attributes.

    Parameters
    ----------
    masker : masker, optional
        By default the one that suits a `Cohort`, and otherwise grey-matter volumes on CerebrA.
    at_risk, stages, auxiliary, signature, alpha, tol : optional
        As in `StageTransferSurvival`. The signature may also be an image.
    confounds : list of str, optional
        Columns of `X` whose effect is removed from the regions, such as age and head size.
    site : str, optional
        The column of `X` that names the site, for ComBat.
    covariates : list of str, optional
        Columns of `X`, such as clinical scores, to use as features. They enter no brain map.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl import StageTransferSurvivalDecoder
    >>> from nimdtl.cohort import label_progression, read_cohort
    >>> from nimdtl.datasets import make_cohort, make_visits, write_scans
    >>> study = make_cohort(6)
    >>> scans = write_scans(study, tempfile.mkdtemp())["gm"].tolist()  # simulated
    >>> cohort = read_cohort(
    ...     label_progression(make_visits(study)), gm=scans,
    ...     diagnosis="baseline", at_risk="MCI", time="months", event="progressed",
    ... )
    >>> StageTransferSurvivalDecoder().fit(cohort).predict_risk(cohort, months=24).shape
    (24,)
    """

    _model = StageTransferSurvival

    masker: Any = None
    at_risk: Any = None
    stages: Any = None
    auxiliary: Any = None
    _: KW_ONLY
    signature: Any = "auto"
    alpha: float | None = None
    tol: float = 0.01
    confounds: Any = None
    site: str | None = None
    covariates: Any = None

    @property
    def std_img_(self) -> Any:
        """The posterior standard deviation of each region's weight."""
        return self._paint(self.regions_["weight_std"])

    @property
    def shares_(self) -> Any:
        """How much of the score comes from the signature, the other stages and the target."""
        return find_attribute(self.estimator_, "shares_")
