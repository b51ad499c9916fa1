"""A model of the columns that are not brain regions, alone or beside a brain model's score."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from nimdtl._features import Standardizer, fit_with_people, positive_score, steps_of
from nimdtl._solvers.cox import RiskSets, fit_cox
from nimdtl._solvers.logistic import fit_logistic
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base import Hazard, held_out_log_odds, take_rows
from nimdtl.domains import (
    FollowUp,
    as_labels,
    count_people,
    deal_folds,
    people_of,
    person_codes,
    resolve_target,
)

BRAIN_SCORE = "brain score"
_INNER_FOLDS = 5


class ClinicalModel(ClassifierMixin, BaseEstimator):
    """Logistic regression, with C = 1 and equal priors, on some columns of the target's rows.

    With `brain`, that model's score is one more predictor, however many regions are behind it. It
    reads the table without the columns `hidden`. The regression is fitted on held-out scores, and
    drops the score if its weight would be negative.
    """

    method = "logistic regression"
    prior_ = 0.5

    def __init__(
        self,
        target: Any = None,
        numbers: Any = (),
        categories: Any = (),
        brain: Any = None,
        hidden: Any = (),
    ) -> None:
        self.target = target
        self.numbers = numbers
        self.categories = categories
        self.brain = brain
        self.hidden = hidden

    def fit(self, X: pd.DataFrame, y: Any, groups: Any = None) -> Self:
        """Fit on the whole cohort. `weights_` are log-odds per SD, or against no category."""
        target = resolve_target(y, self.target)
        all_signs = target.signs(y)
        table, signs = X[all_signs != 0], all_signs[all_signs != 0]
        self.classes_, self.pos_label_ = np.sort(np.array(target.classes)), target.classes[1]
        design, names = self._fit_design(table)
        share = float(np.mean(signs > 0))
        balance = np.where(signs > 0, 0.5 / share, 0.5 / (1 - share))
        weights, intercept = fit_logistic(design, signs, 1.0, balance)
        if self.brain is not None:
            design = self._with_brain(design, X, np.asarray(y), all_signs, people_of(X, groups, y))
            both = fit_logistic(design, signs, 1.0, balance)
            weights, intercept = both if both[0][-1] > 0 else (np.append(weights, 0), intercept)
            names.append(BRAIN_SCORE)
        self.weights_, self.offset_ = pd.Series(weights, names), float(intercept)
        self.left_out_log_odds_ = _left_out_log_odds(
            design, weights, self.offset_, signs > 0, balance
        )
        return self

    def _fit_design(self, table: pd.DataFrame) -> tuple[Floats, list[Any]]:
        self.levels_ = [
            (name, level)
            for name in self.categories
            for level in sorted(table[name].dropna().unique(), key=str)
        ]
        self.scaling_ = Standardizer.fit(self._numbers(table))
        design = self._design(table)
        names = [*self.numbers, *(f"{name}={level}" for name, level in self.levels_)]
        return design, names

    def _numbers(self, X: pd.DataFrame) -> Floats:
        return X[list(self.numbers)].to_numpy(float, na_value=np.nan)

    def _design(self, X: pd.DataFrame) -> Floats:
        """A missing value gets the mean, and a new category gets no indicator."""
        indicators = (X[name].isin([level]).to_numpy() for name, level in self.levels_)
        return np.column_stack([self.scaling_.transform(self._numbers(X)), *indicators])

    def _with_brain(self, design: Floats, X: Any, y: Any, signs: Any, people: Any) -> Floats:
        """The design with the brain model's held-out scores, as z-scores, in a last column."""
        score = self._fit_brain(X, y, signs, people)[:, None]
        self.brain_scaling_ = Standardizer.fit(score)
        return np.column_stack([design, self.brain_scaling_.transform(score)])

    def _fit_brain(self, X: pd.DataFrame, y: Any, signs: Signs, people: Any) -> Floats:
        """Fit the brain model, and return held-out scores of the target's rows."""
        X, person = X.drop(columns=list(self.hidden)), person_codes(people, len(y))
        self.brain_ = fit_with_people(clone(self.brain), X, y, person, screened=True)
        known = held_out_log_odds(steps_of(self.brain_)[-1])
        if known is not None:
            return known
        score, label = np.zeros(len(y)), pd.factorize(as_labels(y))[0]
        n_folds = min(_INNER_FOLDS, *count_people(signs, person))
        for train, test in deal_folds(signs, label, person, n_folds, 0):
            model = fit_with_people(
                clone(self.brain), X.iloc[train], take_rows(y, train), person[train], screened=True
            )
            score[test] = positive_score(model, X.iloc[test])
        return score[signs != 0]

    def _score(self, X: pd.DataFrame) -> Floats:
        design = self._design(X)
        if self.brain is not None:
            score = positive_score(self.brain_, X.drop(columns=list(self.hidden)))
            design = np.column_stack([design, self.brain_scaling_.transform(score[:, None])])
        return design @ self.weights_.to_numpy() + self.offset_

    def decision_function(self, X: pd.DataFrame) -> Floats:
        """The log-odds of ``classes_[1]``."""
        log_odds = self._score(X)
        return log_odds if self.classes_[1] == self.pos_label_ else -log_odds

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """In the order of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: pd.DataFrame) -> NDArray[Any]:
        """The more probable class."""
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


class ClinicalCox(ClinicalModel):
    """The same as a Cox model, with a ridge penalty of 1. Its `target` is who is at risk."""

    method = "a Cox model"

    def fit(self, X: pd.DataFrame, y: Any, groups: Any = None) -> Self:
        """Fit on the whole cohort. `weights_` are log hazard ratios."""
        follow_up = FollowUp.read(y, self.target)
        rows = follow_up.rows
        risk_sets = RiskSets(follow_up.months[rows], follow_up.event[rows])
        design, names = self._fit_design(X[rows])
        weights = fit_cox(design, risk_sets, 1.0)
        if self.brain is not None:
            signs = follow_up.target.signs(follow_up.strata)
            design = self._with_brain(design, X, y, signs, people_of(X, groups, y))
            both = fit_cox(design, risk_sets, 1.0)
            weights = both if both[-1] > 0 else np.append(weights, 0)
            names.append(BRAIN_SCORE)
        self.weights_, self.offset_ = pd.Series(weights, names), -float(np.mean(design @ weights))
        self.hazard_ = Hazard.fit(risk_sets, design @ weights + self.offset_)
        return self

    def decision_function(self, X: pd.DataFrame) -> Floats:
        """The log hazard ratio."""
        return self._score(X)

    predict = decision_function

    def predict_risk(self, X: pd.DataFrame, months: Any) -> Floats:
        """The probability of converting by these months."""
        return self.hazard_.risk(self._score(X), months)


def _left_out_log_odds(
    design: Floats, weights: Floats, offset: float, positive: Mask, balance: Floats
) -> Floats:
    """Each row's log-odds without that row in training, by one Newton step."""
    log_odds = design @ weights + offset
    fitted, design = expit(log_odds), np.column_stack([np.ones(len(design)), design])
    curvature = balance * fitted * (1 - fitted)
    hessian = (design.T * curvature) @ design + np.diag([0.0, *np.ones(len(weights))])
    variance = np.einsum("ij,ji->i", design, np.linalg.solve(hessian, design.T))
    return log_odds - variance * balance * (positive - fitted) / (1 - variance * curvature)
