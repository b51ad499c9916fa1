"""Regressions on the clinical columns and confounds, alone or beside a brain model's score."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nimdtl._features import (
    Coding,
    Provenance,
    Standardizer,
    chosen_signature,
    find_attribute,
    level_names,
    signature_weights,
)
from nimdtl._results import BRAIN_SCORE
from nimdtl._solvers.cox import RiskSets, fit_cox
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._utils.feature_names import CLINICAL, feature_name, modality_of, without_modality
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import (
    CohortClassifier,
    CohortModel,
    CohortSurvival,
    LinearScorer,
    Scorer,
    weighted_sum,
)
from nimdtl.baselines._base import on_columns
from nimdtl.domains import Domains, Roles, names_a_site
from nimdtl.metrics import Z_95

_NO_COVARIATES = (
    "This model needs clinical columns or confounds. Name them in `clinical` (--clinical) or "
    "`confounds` (--confounds)."
)


def clinical_table(table: pd.DataFrame, roles: Roles, *, required: bool = False) -> pd.DataFrame:
    """A cohort's clinical columns and confounds, all named as clinical. None of them is a site."""
    names = [*roles.clinical, *(name for name in roles.confounds if not names_a_site(name))]
    if required and not names:
        raise ValueError(_NO_COVARIATES)
    as_clinical = {feature_name(CLINICAL, without_modality(n, CLINICAL)): table[n] for n in names}
    return pd.DataFrame(as_clinical, table.index)


def as_numbers(table: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """Such a table with its categories coded, and with a column for each site."""
    coding = Coding.fit(table)
    parts = [pd.DataFrame(coding.unscaled(table), table.index, coding.names)]
    for name, column in sites.items():
        dummies = pd.get_dummies(level_names(column), feature_name(CLINICAL, str(name)), "=")
        parts.append(dummies.astype(float).set_axis(table.index))
    return pd.concat(parts, axis=1)


class _Stacked(CohortModel):
    """Regresses the outcome on the clinical columns and on the held-out score of `estimator`."""

    uses_confounds = True
    estimator: Any

    @property
    def _is_clinical(self) -> Mask:
        return np.isin(self.measures_, CLINICAL)

    def _represent(self, features: Floats) -> Floats:
        represented = super()._represent(features)
        if not self._is_clinical.any():
            raise ValueError(_NO_COVARIATES)
        if self.estimator is not None or self._is_clinical.all():
            return represented
        # The regions must not even fill gaps.
        self.standardizer_ = Standardizer.fit(np.where(self._is_clinical, features, 0))
        return super()._represent(features)

    def regions_and_signature(self, X: Any) -> tuple[Floats, Floats]:
        """Give what the test of added value compares with the clinical model's residuals.

        Parameters
        ----------
        X : DataFrame
            Rows that are adjusted for confounds and site.

        Returns
        -------
        regions : ndarray
            The regions, as the model represents them.
        signature : ndarray
            Each row's score by the published signature.
        """
        Z = self.representation_.transform(self._read_features(X))
        signature = chosen_signature(
            find_attribute(self.estimator, "signature"), self.task_.diagnoses
        )
        known, names = Provenance.of(self.measure), self._names()
        weights = signature_weights(
            signature, names, self.measures_, known, self.representation_, Z
        )
        read = getattr(self.estimator, "modalities", None)
        used = ~self._is_clinical & [not read or modality_of(name) in read for name in names]
        return Z[:, used], Z[:, used] @ weights[used]

    def _learn_brain(self, X: Floats, *task: Any) -> Any:
        part = self._part(self.estimator, ~self._is_clinical)
        learnt = part._learn(np.ascontiguousarray(X[:, ~self._is_clinical]), *task)
        self.signature_ = getattr(part, "signature_", None)
        return learnt

    def _regress(
        self, X: Floats, brain: Floats | None, fit: Callable[[Floats], tuple[Floats, Floats]]
    ) -> tuple[Floats, float]:
        """The weights of the columns and of the `brain` score, which is never negative.

        `fit` gives a design's weights, and their variances.
        """
        kept = self._is_clinical
        names = [without_modality(name, CLINICAL) for name in np.array(self._names(), object)[kept]]
        sd, design = self.standardizer_.scale[kept], X[:, kept]
        weights, variances, slope = *fit(design), 0.0
        if brain is not None:
            spread = brain.std() or np.inf
            both = fit(np.column_stack([design, (brain - brain.mean()) / spread]))
            names, sd = [*names, BRAIN_SCORE], np.append(sd, 1)
            without = np.append(weights, 0), np.append(variances, np.nan)
            weights, variances = both if both[0][-1] > 0 else without
            slope = weights[-1] / spread
        # A category is compared with the first one, and a number with itself one SD lower.
        per = np.where(["=" in str(name) for name in names], 1, sd)
        ends = weights + np.outer([0, -Z_95, Z_95], np.sqrt(variances))
        ends *= per / np.where(sd > 0, sd, np.inf)
        columns = dict(zip(("ratio", "ratio_low", "ratio_high"), np.exp(ends), strict=True))
        self.ratios_ = pd.DataFrame({"weight": ends[0], "per": per, **columns}, names)
        coef = np.zeros(X.shape[1])
        coef[kept] = weights[: kept.sum()]
        return coef, slope


def _logistic(design: Floats, signs: Any, person: Any) -> tuple[Floats, Floats, Floats]:
    """Weights at C = 1, their variances, and each row's optimism by one Newton step.

    A person's scans are not independent, so together they count as one.
    """
    share = 1 / np.bincount(person)[person]
    weights, intercept = fit_logistic(design, signs, 1.0, share)
    fitted = expit(design @ weights + intercept)
    design, curvature = np.column_stack([np.ones(len(design)), design]), fitted * (1 - fitted)
    penalty = np.diag([0.0, *np.ones(len(weights))])
    covariance = np.linalg.inv((design.T * (share * curvature)) @ design + penalty)
    variance = np.einsum("ij,jk,ik->i", design, covariance, design)
    optimism = variance * ((signs > 0) - fitted) / (1 - variance * curvature)
    return weights, np.diag(covariance)[1:], optimism


@dataclass(eq=False, repr=False, kw_only=True)
class ClinicalClassifier(_Stacked, CohortClassifier):
    """Logistic regression on the clinical columns and confounds, with or without a brain score.

    The confounds are removed from the regions, and are predictors themselves. The site never is.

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
    estimator : nimdtl classifier, optional
        Reduces the regions to one score, whose weight is learnt from held-out scores and is never
        negative. Without it, the regions are not used.

    Attributes
    ----------
    ratios_ : DataFrame
        For each clinical column, confound and the brain score: the odds ``ratio`` for a rise of
        ``per`` (one SD, or a category against the first), its logarithm ``weight``, and its 95%
        Wald interval. The regression has a ridge penalty of C = 1 on z-scores.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(30, n_regions=10)
    >>> X = study.X.assign(confound__age=study.participants["age"].to_numpy())
    >>> model = ClinicalClassifier(study.target, estimator=StageTransferClassifier())
    >>> model.fit(X, study.y).ratios_.index.tolist()
    ['age', 'brain score']
    """

    _prepares_as_others = False

    estimator: Any = None

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        rows = domains.target != 0
        logistic = partial(_logistic, signs=domains.target[rows], person=domains.person[rows])
        brain = held_out = None
        if self.estimator is not None:
            brain, held_out = self._learn_brain(X, domains)
            brain = on_columns(brain, ~self._is_clinical)
            held_out = brain(X[rows]) if held_out is None else held_out
        coef, slope = self._regress(X[rows], held_out, lambda one: logistic(one)[:2])
        scorer, design = LinearScorer(coef), X[rows][:, self._is_clinical]
        if brain is None or held_out is None or not slope:
            return scorer, scorer(X[rows]) - logistic(design)[2]
        design = np.column_stack([design, held_out / held_out.std()])
        score = scorer(X[rows]) + slope * held_out - logistic(design)[2]
        return weighted_sum([scorer, brain], [1, slope]), score


@dataclass(eq=False, repr=False)
class ClinicalSurvival(_Stacked, CohortSurvival):
    """A Cox model of the clinical columns and confounds, with or without a brain score.

    An absolute risk must allow for age, so this is the model to use with confounds.

    Parameters
    ----------
    at_risk : label or list of labels, optional
        Whose conversion is predicted, by their diagnosis at baseline.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the people at risk alone.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    estimator : nimdtl model of the time to conversion, optional
        Reduces the regions to one score. Without it, the regions are not used.

    Attributes
    ----------
    ratios_ : DataFrame
        Hazard ratios, laid out as in `ClinicalClassifier`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"clinical__MMSE": [22, 24, 23, 27, 29, 28]})
    >>> y = pd.DataFrame({"diagnosis": "MCI", "months": range(6, 42, 6), "event": [1] * 4 + [0, 0]})
    >>> bool(ClinicalSurvival().fit(X, y).ratios_.loc["MMSE", "ratio"] < 1)
    True
    """

    auxiliary: Any = None
    _: KW_ONLY
    estimator: Any = None

    def _learn(
        self, X: Floats, domains: Domains, risk_sets: RiskSets
    ) -> tuple[Floats, Floats | None]:
        def cox(design: Floats) -> tuple[Floats, Floats]:
            weights = fit_cox(design, risk_sets, 1.0)
            information = risk_sets.information(design, design @ weights) + np.eye(len(weights))
            return weights, np.diag(np.linalg.inv(information))

        at_risk, regions = X[domains.target != 0], ~self._is_clinical
        if self.estimator is None:
            return self._regress(at_risk, None, cox)[0], None
        brain, optimism = self._learn_brain(X, domains, risk_sets)
        optimism = np.zeros(len(at_risk)) if optimism is None else optimism
        coef, slope = self._regress(at_risk, at_risk[:, regions] @ brain - optimism, cox)
        coef[regions] = slope * brain
        return coef, slope * optimism
