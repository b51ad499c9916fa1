"""What classifiers and models of hazards share: a representation, a scorer and its checks."""

import warnings
from collections import Counter
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nimdtl._features import (
    OuterModel,
    Provenance,
    Representation,
    Shared,
    chosen_signature,
    column_measures,
    final_step,
    has_signature,
    measure_named,
    region_sets,
    score_summaries,
    signature_weights,
)
from nimdtl._utils.feature_names import CLINICAL
from nimdtl._utils.parallel import one_blas_thread
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base._estimator import (
    CohortEstimator,
    TrainedPeople,
    refuse_trained_people,
    target_rows,
)
from nimdtl.base._scorers import LinearScorer, Scorer
from nimdtl.confounds import adjustments, clinical_categories, fit_adjustments
from nimdtl.domains import Classification, Domains, Pool, Roles, Task, people_of
from nimdtl.exceptions import SignatureWarning

# The training rows as read and as represented, and their tasks.
Training = tuple[Floats, Floats, Domains]


class CohortModel(OuterModel, CohortEstimator):
    """Gives each scan a score that rises with the target: a classifier, or a model of hazards."""

    measure: Any
    scorer_: Scorer
    calibration_: tuple[float, float]
    # Neither is saved, so a loaded model has None.
    _trained_people: TrainedPeople | None = None
    _held_out_log_odds: Floats | None = None

    def _fit_task(self, X: Any, y: Any, people: Any, fold: Shared) -> Training:
        """Learn from an adjusted table."""
        raise NotImplementedError

    def _fit_plain(self, X: Any, y: Any, people: Any, fold: Shared, roles: Roles) -> Self:
        self.screen_ = self.norms_ = None
        known = Provenance.of(self.measure)
        clinical = [name for name, measure in known.measures.items() if measure == CLINICAL]
        roles = replace(roles, clinical=tuple(clinical))
        steps = adjustments(self, roles, clinical_categories(X, clinical))
        self.adjustments_ = [step for _, step in steps]
        with one_blas_thread():
            X = fit_adjustments(self.adjustments_, X, y, fold)
            features, Z, domains = self._fit_task(X, y, people, fold)
            slope, intercept = self.calibration_
            log_odds = slope * self.scorer_(Z) + intercept
        in_target = domains.target != 0
        if self._held_out_log_odds is not None:
            log_odds[in_target] = self._held_out_log_odds
        self.stage_scores_: Any = score_summaries(log_odds, domains)
        name = y.columns.name if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
        self.diagnosis_name_ = name if isinstance(name, str) else None
        self.making_ = known.making
        self._trained_people = TrainedPeople.of(people_of(X, y=y), in_target, features)
        return self

    def _represent(self, features: Floats) -> Floats:
        """Learn `representation_`, and return the transformed features."""
        names, scaling = self._names(), self.standardizer_
        self.measures_ = column_measures(names, scaling.mean, Provenance.of(self.measure))
        self.signature_: str | None = None
        logged, levels = [], []
        for (_, measure), columns in region_sets(names, self.measures_).items():
            if measure_named(measure).logged:
                logged.append(columns)
                if measure_named(measure).without_level and self._separates_level:
                    levels.append(columns)
        self.representation_ = Representation.fit(features, scaling, logged, levels)
        return self.representation_.transform(features)

    @property
    def _towards_second_class(self) -> int:
        return 1

    def _names(self) -> list[Any]:
        return self.columns_in_ or list(range(self.n_features_in_))

    def _part(self, estimator: Any, kept: Mask) -> Any:
        """A copy of a model or selector, ready to learn from the kept, represented columns."""
        part = clone(estimator)
        part.n_features_in_ = int(kept.sum())
        part.representation_ = self.representation_.take(kept)
        part.measure = self.measure
        part.measures_ = list(compress(self.measures_, kept))
        part.columns_in_ = list(compress(self._names(), kept))
        if hasattr(self, "feature_names_in_"):
            part.feature_names_in_ = self.feature_names_in_[kept]
        return part

    def _signature_weights(self, signature: Any, X: Floats, domains: Domains) -> Floats:
        """A signature's weights on the transformed features. Their score rises with the disease."""
        chosen, known = chosen_signature(signature, domains.diagnoses), Provenance.of(self.measure)
        is_declined = chosen is None and signature is not None
        if is_declined and has_signature(self._names(), self.representation_.centre, known):
            warnings.warn(
                f"{list(domains.diagnoses)} are not known as stages of Alzheimer's disease, so its "
                "signature is not used. Give `signature` (--signature) as alzheimer, or as none.",
                SignatureWarning,
                stacklevel=2,
            )
        weights = signature_weights(
            chosen, self._names(), self.measures_, known, self.representation_, X
        )
        if weights.any():
            self.signature_ = "custom" if isinstance(chosen, dict) else chosen
        return weights

    @property
    def _separates_level(self) -> bool:
        """False if the model, or one inside it, selects regions: the level depends on them all."""
        inner = getattr(getattr(self, "estimator", None), "_separates_level", True)
        return inner and getattr(self, "selector", None) is None

    @property
    def logged_(self) -> Mask:
        """The features whose natural logarithm the model takes."""
        return self.representation_.logged

    def _log_odds(self, X: Any) -> Floats:
        """The score of rows that have been screened and adjusted."""
        features = self._read_features(X)
        slope, intercept = self.calibration_
        return slope * self.scorer_(self.representation_.transform(features)) + intercept

    def _score(self, X: Any) -> Floats:
        return self._log_odds(final_step(self, X)[1])

    def _rows_to_score(self, X: Any, y: Any) -> tuple[Floats, Signs]:
        """The scores and signs of the target's rows, which must not be training people's."""
        check_is_fitted(self)
        rows, signs, people = target_rows(X, y, self.target_, self.task_.strata(y))
        rows = final_step(self, rows)[1]
        refuse_trained_people(self, rows, people)
        return self._log_odds(rows), signs

    def _controls_in(self, y: Any) -> Pool:
        """The diagnoses of the healthiest stage."""
        return self.stages_[0]

    def _plain(self, slope: float = 1.0, intercept: float = 0.0) -> Self:
        """A copy for rows that another has screened and adjusted, with a line applied to scores."""
        model = copy(self)
        model.screen_ = model.norms_ = model._held_out_log_odds = None
        model.adjustments_ = []
        model.calibration_ = slope * self.calibration_[0], slope * self.calibration_[1] + intercept
        model.stage_scores_ = self.stage_scores_ and {
            stage: (n, slope * mean + intercept, slope * sd)
            for stage, (n, mean, sd) in self.stage_scores_.items()
        }
        return model

    @property
    def task_(self) -> Task:
        """What the model predicts."""
        return Classification(self.target_, self.stages_, self.diagnosis_name_)

    def _linear(self) -> LinearScorer:
        if not isinstance(self.scorer_, LinearScorer):
            raise AttributeError("Only a linear model has `coef_` and `intercept_`.")
        return self.scorer_

    @property
    def coef_(self) -> Floats:
        """A linear model's weights in `decision_function`, per unit of each feature.

        For the features in `logged_`, the unit is that of their natural logarithm.
        """
        weights = self.representation_.zscore_weights(self._linear().coef)
        weights *= self.representation_.scaling.inverse_scale
        return (self._towards_second_class * self.calibration_[0] * weights)[None, :]

    @property
    def intercept_(self) -> Floats:
        """A linear model's `decision_function` where all features, or their logarithms, are 0."""
        slope, intercept = self.calibration_
        at_mean = self._towards_second_class * (slope * self._linear().intercept + intercept)
        return at_mean - self.coef_ @ self.representation_.scaling.mean


def held_out_log_odds(model: Any) -> Floats | None:
    """The cross-validated log-odds of the target's training rows, if the model has them."""
    return model._held_out_log_odds if isinstance(model, CohortModel) else None


def describe_features(model: Any) -> list[str]:
    """A line on the measures and the signature that a fitted model used, if it is nimdtl's."""
    if not isinstance(model, CohortModel):
        return []
    counts = Counter(model.measures_)
    measures = ", ".join(f"{measure} ({n})" for measure, n in counts.items())
    signature = {"alzheimer": "Alzheimer's", None: "none"}.get(model.signature_, model.signature_)
    return [f"Measures: {measures}. Signature: {signature}."]
