"""The baseline models of the time to conversion."""

from typing import Any

import numpy as np

from nimdtl._baselines.signature import require_signature
from nimdtl._solvers.axes import feature_axes
from nimdtl._solvers.cox import RiskSets, fit_cox
from nimdtl._utils.types import Floats
from nimdtl.base import CohortSurvival
from nimdtl.domains import Domains

# Penalties, per feature: the prior variance of the score is about their inverse.
_PENALTIES = np.geomspace(100, 0.01, 9)
_LEAST_SLOPE = 1e-3


class TargetOnlySurvival(CohortSurvival):
    """A ridge Cox model of the people at risk alone, tuned by cross-validated likelihood.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    random_state : int, default=0
        Seeds the folds.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.

    Examples
    --------
    >>> from nimdtl.baselines import TargetOnlySurvival
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort((0, 20, 20, 0), n_regions=4)
    >>> y = study.conversion.clip(upper=36).to_frame()
    >>> y = y.assign(event=study.y == "pMCI", diagnosis="MCI")
    >>> TargetOnlySurvival().fit(study.X, y).predict_risk(study.X, 24).shape
    (40,)
    """

    def __init__(
        self, at_risk: Any = None, stages: Any = None, *, random_state: Any = 0, measure: Any = None
    ) -> None:
        self.at_risk = at_risk
        self.stages = stages
        self.random_state = random_state
        self.measure = measure

    def _learn(self, X: Floats, domains: Domains, risk_sets: RiskSets) -> tuple[Floats, None]:
        rows = np.flatnonzero(domains.target)
        centred = X[rows] - X[rows].mean(axis=0)
        axes = feature_axes(centred)[1]
        coordinates, alphas = centred @ axes, _PENALTIES * X.shape[1]
        fit = np.zeros(len(alphas))
        for train, _ in domains.take(rows).folds(5, self.random_state):
            known, coef = risk_sets.take(train), None
            for k, alpha in enumerate(alphas):
                coef = fit_cox(coordinates[train], known, alpha, coef, tol=1e-2)
                score = coordinates @ coef
                # The left-out people's contribution to the full likelihood: alone they form too few
                # risk sets.
                fit[k] += risk_sets.log_likelihood(score) - known.log_likelihood(score[train])
        self.alpha_ = float(alphas[fit.argmax()])
        return axes @ fit_cox(coordinates, risk_sets, self.alpha_), None


class SignatureSurvival(CohortSurvival):
    """The published signature, with no fitted weights. The times set only its hazard ratio.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        The diagnoses at baseline whose conversion is predicted. Optional if only one has times.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    signature : "alzheimer" or dict, default="alzheimer"
        As in `StageTransferClassifier`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Examples
    --------
    >>> from nimdtl.baselines import SignatureSurvival
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort((0, 20, 20, 0))
    >>> y = study.conversion.clip(upper=36).to_frame()
    >>> y = y.assign(event=study.y == "pMCI", diagnosis="MCI")
    >>> SignatureSurvival().fit(study.X, y).signature_
    'alzheimer'
    """

    def __init__(
        self,
        at_risk: Any = None,
        stages: Any = None,
        *,
        signature: Any = "alzheimer",
        measure: Any = None,
    ) -> None:
        self.at_risk = at_risk
        self.stages = stages
        self.signature = signature
        self.measure = measure

    def _learn(self, X: Floats, domains: Domains, risk_sets: RiskSets) -> tuple[Floats, None]:
        weights = require_signature(self._signature_weights(self.signature, X, domains))
        (slope,) = fit_cox(X[domains.target != 0] @ weights[:, None], risk_sets, 1.0)
        return weights * max(slope, _LEAST_SLOPE), None
