"""Decoders of two classes."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nimdtl._composite import find_attribute, require_two_classes
from nimdtl._utils.types import Floats, Mask
from nimdtl.cohort import Cohort
from nimdtl.decoding._base import BaseDecoder, if_model_has
from nimdtl.domains import resolve_target


class Decoder(ClassifierMixin, BaseDecoder):
    """What all decoders of two classes share.

    `X` is a `Cohort`, a list of scans, or a DataFrame with columns of scans beside others. With
    several modalities each image below is a dict by modality: ``coef_img_["pMCI"]["fdg"]``.

    Attributes
    ----------
    masker_ : masker
        The fitted masker.
    making_ : dict
        By modality, how the training scans were made. New scans must be like them.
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
    masker : GMMasker, FDGMasker, MultimodalMasker or None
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

    def __init__(self, masker: Any, estimator: Any, covariates: Any = None) -> None:
        self.masker = masker
        self.estimator = estimator
        self.covariates = covariates
