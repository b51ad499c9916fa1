"""The base class of two-class models that learn from a whole cohort."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, final

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from nimdtl._features import Shared
from nimdtl._utils.parameters import check_number
from nimdtl._utils.types import Floats, Signs
from nimdtl.base._model import CohortModel, Training
from nimdtl.base._scorers import Scorer
from nimdtl.base._tuning import platt_scaling
from nimdtl.domains import Domains


@dataclass(eq=False, repr=False)
class CohortClassifier(ClassifierMixin, CohortModel, ABC):
    """A model of the target that learns from the whole cohort.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The target's classes, sorted.
    pos_label_ : label
        The class of ``target[1]``.
    target_ : Contrast
    stages_ : list of tuples
    diagnosis_name_ : str or None
        The name of `y`, if it was a named Series.
    prevalence_ : float or None
        The positive class's share of the target's training rows, if the model's file has it.
    measures_ : list of str
        Each feature's measure, such as "volume", "thickness", "fdg", "unknown" or "clinical".
    signature_ : str or None
        "alzheimer" or "custom", if the model used a signature.
    logged_ : ndarray of bool, of shape (features,)
        The regions that are positive measures. The model takes their natural logarithm.
    """

    # False where other settings change how the rows are read or represented.
    _prepares_as_others: ClassVar[bool] = True

    target: Any = None
    stages: Any = None
    auxiliary: Any = None
    _: KW_ONLY
    prior: float | str | None = None
    measure: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @abstractmethod
    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats | None]:
        """Fit on the features as `representation_` gives them: z-scores without gaps.

        Returns the scorer, and held-out scores of the target's rows, in order, to calibrate it
        on. They are None if the scorer already gives log-odds at equal priors.
        """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on the whole cohort.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            NaN marks a missing value. Columns named ``confound__…`` or ``site__…`` are removed
            from the others.
        y : array-like of shape (scans,)
            Everyone's diagnosis, in the target or not.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_outer(X, y, groups)

    def _fit_task(self, X: Any, y: Any, people: Any, fold: Shared) -> Training:
        fold = fold if self._prepares_as_others else Shared()
        task = self.target, self.stages, self.auxiliary
        features, domains = fold.once(self._read_cohort, task, X, y, people)
        self._require_size(features)  # The model that read them may take more.
        signs = domains.target[domains.target != 0]
        prior_log_odds = self._prior_log_odds(signs)
        Z = fold.once(self._represent, (self.measure, self._separates_level), features)
        self.scorer_, held_out = self._learn(Z, domains)
        if not np.isfinite([*self.scorer_(Z[:1]), *([] if held_out is None else held_out)]).all():
            raise ValueError(
                f"{type(self).__name__}'s solver failed on these data, and gave scores "
                "that are not numbers. Use a stronger penalty or another model."
            )
        slope, intercept = (1.0, 0.0) if held_out is None else platt_scaling(held_out, signs)
        self.calibration_ = (slope, intercept + prior_log_odds)
        self._held_out_log_odds = (
            None if held_out is None else slope * held_out + self.calibration_[1]
        )
        self.prevalence_ = float(np.mean(signs > 0))
        self.prior_ = float(expit(prior_log_odds))
        self.classes_ = np.sort(np.array(self.target_.classes))
        self.pos_label_ = self.target_.classes[1]
        return features, Z, domains

    def _prior_log_odds(self, signs: Signs) -> float:
        prior: Any = 0.5 if self.prior is None else self.prior
        if prior == "empirical":
            prior = np.mean(signs > 0)
        rule = "the positive class's probability, between 0 and 1, or 'empirical' for the cohort's"
        check_number("prior", prior, rule, lambda probability: 0 < probability < 1)
        return float(logit(prior))

    @property
    def _towards_second_class(self) -> int:
        return 1 if self.classes_[1] == self.pos_label_ else -1

    @final
    def decision_function(self, X: Any) -> Floats:
        """Score each scan.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans,)
            The log-odds of ``classes_[1]``.
        """
        score = self._score(X)
        return self._towards_second_class * score

    @final
    def predict_proba(self, X: Any) -> Floats:
        """Give each class's calibrated probability.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans, 2)
            In the order of `classes_`.
        """
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict_risk(self, X: Any) -> Floats:
        """Give the probability of the target's positive class.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans,)
            The calibrated probability of `pos_label_`.
        """
        return expit(self._score(X))

    @final
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each scan's class.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans,)
            The more probable class.
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy on the rows that are in the target.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.
        y : array-like of shape (scans,)
            Everyone's diagnosis, in the target or not.
        sample_weight : array-like of shape (scans,), optional
            Each row's weight.

        Returns
        -------
        float
            The fraction of correct predictions.
        """
        scores, signs = self._rows_to_score(X, y)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)[self.target_.signs(y) != 0]
        second = self._towards_second_class * scores > 0
        right = second == (self._towards_second_class * signs > 0)
        return float(np.average(right, weights=sample_weight))
