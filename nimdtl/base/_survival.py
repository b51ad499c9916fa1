"""The base class of models of the time to conversion."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nimdtl._features import Shared
from nimdtl._solvers.cox import RiskSets
from nimdtl._utils.types import Floats
from nimdtl.base._model import CohortModel, Training
from nimdtl.base._scorers import LinearScorer
from nimdtl.domains import Conversion, Domains, FollowUp, Pool, Task, people_of
from nimdtl.metrics import CensoredSet


@dataclass(frozen=True)
class Hazard:
    """The baseline cumulative hazard at the times of conversion. Follow-up ends at `last`."""

    months: Floats
    cumulative: Floats
    last: float

    def check(self, months: Any) -> Floats:
        """Refuse months outside the follow-up."""
        asked = np.asarray(months, float)
        if asked.ndim > 1 or not ((asked >= 0) & (asked <= self.last)).all():
            raise ValueError(
                f"The training people were followed for {self.last:g} months, and the model "
                f"cannot predict beyond that. Choose `months` (--months) from 0 to "
                f"{self.last:g}; got {asked.tolist()}."
            )
        return asked

    def risk(self, score: Floats, months: Any) -> Floats:
        """The probability of converting by one month, or by each of several."""
        asked = self.check(months)
        steps = np.searchsorted(self.months, asked, side="right")
        # Up to the first conversion the hazard is constant. A step would give a risk of exactly 0.
        reached = self.cumulative[(steps - 1).clip(min=0)] * (asked / self.months[0]).clip(max=1)
        return -np.expm1(-np.multiply.outer(np.exp(score.clip(max=50)), reached))


@dataclass(eq=False, repr=False)
class CohortSurvival(CohortModel, ABC):
    """A proportional-hazards model of the people at risk, which learns from the whole cohort.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    at_risk_ : tuple
        The diagnoses whose conversion is predicted.
    follow_up_ : float
        The longest follow-up in training, in months. No probability is given beyond it.
    months_ : list of float
        Up to three time points, in months, with enough follow-up: whole years where possible.
    coef_ : ndarray of shape (1, features)
        The log hazard ratio per unit of each feature, or of its logarithm for those in `logged_`.
    """

    at_risk: Any = None
    stages: Any = None
    _: KW_ONLY
    measure: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = None
        return tags

    @abstractmethod
    def _learn(
        self, X: Floats, domains: Domains, risk_sets: RiskSets
    ) -> tuple[Floats, Floats | None]:
        """Fit on z-scores without gaps. The rows at risk are the target's, in order.

        Returns the weights and, if known, each of those rows' optimism: its fitted score minus its
        leave-one-out score. Without that correction the baseline hazard would be too high.
        """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on the whole cohort.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The baseline scans. NaN marks a missing value.
        y : DataFrame
            Such as ``cohort.outcome``: everyone's ``diagnosis`` at baseline, and for those at risk
            the ``months`` to conversion or to the last visit, and the ``event``, 1 or 0.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_outer(X, y, groups)

    def _fit_task(self, X: Any, y: Any, people: Any, fold: Shared) -> Training:
        follow_up, people = FollowUp.read(y, self.at_risk), people_of(X, people, y)
        follow_up.require_enough(people)
        rows, strata = follow_up.rows, follow_up.strata
        auxiliary = follow_up.contrasts(getattr(self, "auxiliary", None))
        task = follow_up.target, follow_up.stages(self.stages), auxiliary
        risk_sets = RiskSets(follow_up.months[rows], follow_up.event[rows])
        features, domains = self._read_task(X, strata, people, *task)
        Z = self._represent(features)
        coef, optimism = self._learn(Z, replace(domains, diagnoses=follow_up.at_risk), risk_sets)
        self.scorer_ = LinearScorer(coef, -float(Z[rows].mean(axis=0) @ coef))
        self.calibration_ = (1.0, 0.0)
        score = self.scorer_(Z[rows])
        self._held_out_log_odds = held_out = None if optimism is None else score - optimism
        cumulative = risk_sets.baseline(score if held_out is None else held_out)
        self.hazard_ = Hazard(risk_sets.times, cumulative, risk_sets.last)
        self.at_risk_, self.months_ = follow_up.at_risk, follow_up.usual_months()
        return features, Z, domains

    def _controls_in(self, y: Any) -> Pool:
        return FollowUp.read(y, self.at_risk_).order(self.stages)[0]

    @property
    def task_(self) -> Task:
        """What the model predicts."""
        return Conversion(self.target_, self.stages_, self.diagnosis_name_, self.at_risk_)

    @property
    def follow_up_(self) -> float:
        """The longest follow-up in training, in months."""
        return self.hazard_.last

    def decision_function(self, X: Any) -> Floats:
        """Score each scan.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans,)
            The log hazard ratio to the average training person at risk. Higher means
            earlier conversion.
        """
        return self._score(X)

    predict = decision_function

    def predict_risk(self, X: Any, months: Any) -> Floats:
        """Give the probability of converting by a month.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.
        months : float or list of float
            From the scan, and at most `follow_up_`.

        Returns
        -------
        ndarray of shape (scans,) or (scans, months)
            It assumes that the person is at risk at the scan, and lives until that month.
        """
        score = self._score(X)
        return self.hazard_.risk(score, months)

    def score(self, X: Any, y: Any) -> float:
        """Measure Harrell's C-index on the rows at risk.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.
        y : DataFrame
            As for `fit`.

        Returns
        -------
        float
            The share of pairs in which the one who converted first scores higher.
        """
        scores, follow_up = self._rows_to_score(X, y)[0], FollowUp.read(y, self.at_risk_)
        rows = np.flatnonzero(follow_up.rows)
        tested = CensoredSet(follow_up.months[rows], follow_up.event[rows], rows, rows, 0 * rows)
        return tested.c_index(scores).value
