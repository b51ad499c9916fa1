"""Stage transfer for the time to conversion, with Cox's partial likelihood."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nimdtl._solvers.axes import Scatter
from nimdtl._solvers.cox import RiskSets
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats
from nimdtl.base import CohortSurvival
from nimdtl.classifiers._stage.posterior import (
    Family,
    Posteriors,
    Prior,
    mean_coef,
    posteriors,
    score_variance,
)
from nimdtl.classifiers._stage.transfer import StageTransfer
from nimdtl.domains import Domains

# The log hazard ratio, per standard deviation of the score, that an amplitude of 1 stands for.
_LOG_HAZARD = 1.4
_MOST_LEVERAGE = 0.9
_MAX_STEPS = 200
# The trust region of the quadratic approximation, in log hazard.
_LONGEST_STEP = 2.0


class StageTransferSurvival(StageTransfer, CohortSurvival):
    """A Cox model that learns how much to borrow from the other stages and from the signature.

    It has the priors of `StageTransferClassifier`, and weighs them by their evidence on the times
    of conversion. Everyone at risk counts, however short their follow-up.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses, from healthy to ill. By default taken from numbers or the usual names.
    auxiliary : list of (negative, positive), optional
        Contrasts to borrow from in place of the stages' order. Empty means no other stage.
    signature : "auto", "alzheimer", dict or None, default="auto"
        What is known before the study, as in `StageTransferClassifier`.
    alpha : float, optional
        Turns all priors off, for a Cox model with this ridge penalty on standardised features.
    tol : float, default=0.01
        The fit stops when no one's log hazard changes by more.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (1, features)
        The log hazard ratios, and their posterior standard deviations.
    at_risk_ : tuple
        The diagnoses whose conversion is predicted.
    follow_up_ : float
        The longest follow-up in training, in months. No probability is given beyond it.
    shares_ : Series
        The shares of the ``signature``, the ``stages`` and the ``target`` in the score.
    transfer_probability_ : float
        The posterior probability that the other stages are of any use.

    References
    ----------
    Cox, D. R. (1972). Regression models and life-tables. Journal of the Royal Statistical Society,
    Series B, 34(2), 187-220.

    Examples
    --------
    >>> from nimdtl import StageTransferSurvival
    >>> from nimdtl.cohort import label_progression, read_cohort
    >>> from nimdtl.datasets import make_cohort, make_visits
    >>> study = make_cohort(50)
    >>> cohort = read_cohort(
    ...     label_progression(make_visits(study)), features=study.X,
    ...     diagnosis="baseline", at_risk="MCI", time="months", event="progressed",
    ... )
    >>> model = StageTransferSurvival("MCI").fit(cohort.X, cohort.outcome)
    >>> model.predict_risk(cohort.X, months=[12, 36]).shape
    (200, 2)
    """

    def __init__(
        self,
        at_risk: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        signature: Any = "auto",
        alpha: float | None = None,
        tol: float = 0.01,
        measure: Any = None,
    ) -> None:
        self.at_risk = at_risk
        self.stages = stages
        self.auxiliary = auxiliary
        self.signature = signature
        self.alpha = alpha
        self.tol = tol
        self.measure = measure

    def _learn(
        self, X: Floats, domains: Domains, risk_sets: RiskSets
    ) -> tuple[Floats, Floats | None]:
        check_positive("tol", self.tol)
        if self.alpha is not None:
            check_positive("alpha", self.alpha)
        scorer, parts, *_ = self._transfer(X, domains, partial(self._weigh, risk_sets))
        self.weight_std_ *= _LOG_HAZARD
        coef = _LOG_HAZARD * scorer.coef
        if self.alpha is not None or not parts:
            return coef, None
        # One Newton step gives each person's score without that person.
        score = X[domains.target != 0] @ coef
        expected = risk_sets.expected(score)
        leverage = score_variance(parts).clip(max=_MOST_LEVERAGE)
        variance = np.divide(leverage, expected, out=0 * expected, where=expected > 0)
        return coef, variance * (risk_sets.event - expected) / (1 - leverage)

    def _modality_scale(self, cohort: Scatter, varies: Any, domains: Domains) -> Floats:
        if self.alpha is None:
            return super()._modality_scale(cohort, varies, domains)
        return varies.astype(float)

    def _weigh(
        self, risk_sets: RiskSets, X: Floats, _: Any, families: list[Family], directions: Floats
    ) -> list[Posteriors]:
        """Laplace's approximation under each prior, at the average of their modes.

        Near given scores, Cox's likelihood is that of a regression with unit noise, weighted by
        each person's expected number of events. Its gradient is exact, and so is the optimum.
        """
        X, one = _LOG_HAZARD * X, np.ones(1)
        if self.alpha is not None:
            variance = np.full(X.shape[1], 1 / (self.alpha * _LOG_HAZARD**2))
            families = [Family(variance, [Prior(np.zeros(2), 1, one, one)])]
        score = np.zeros(len(X))
        for _ in range(_MAX_STEPS):
            expected = risk_sets.expected(score)
            root, share = np.sqrt(expected), expected / expected.sum()
            residual = np.divide(risk_sets.event - expected, root, out=0 * root, where=root > 0)
            weighted = root[:, None] * (X - share @ X)
            response = root * (score - share @ score) + residual
            parts = posteriors(weighted, response, families, directions, noise=one)
            step = X @ mean_coef(parts) - score
            if (length := np.abs(step).max()) < self.tol:
                return parts
            score += step * min(1, _LONGEST_STEP / length)
        warnings.warn(
            f"Stage transfer stopped while log hazards still changed by {length:.2g}. Check the "
            "features for extreme values.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return parts
