"""Stage transfer: borrow from the other stages as much as the target's own labels support."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from nimdtl._features import group_means
from nimdtl._solvers.axes import Scatter
from nimdtl._solvers.cox import RiskSets
from nimdtl._utils.feature_names import CLINICAL, modality_of
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats
from nimdtl.base import CohortClassifier, CohortModel, CohortSurvival, LinearScorer
from nimdtl.classifiers._stage_posterior import (
    Axes,
    Family,
    Loadings,
    Posteriors,
    Prior,
    left_out_scores,
    mean_coef,
    posteriors,
    prior_families,
    regress_stage,
    score_variance,
    weighted,
)
from nimdtl.domains import Domains

# The hyperprior that shrinks the modalities' penalties together has this many pseudo-observations.
_MODALITY_PRIOR_COUNT = 4

# From the target's coordinates, its labels, the priors and their directions to the posteriors.
Weigh = Callable[[Floats, Floats, list[Family], Floats], list[Posteriors]]


class Transfer(NamedTuple):
    """The scorer and its posteriors; each target row's score minus its `person`'s mean score."""

    scorer: LinearScorer
    parts: list[Posteriors]
    deviation: Floats
    person: NDArray[np.intp]


def _zscore(values: Floats) -> Floats:
    """Zero mean and unit variance; all zeros if the values are equal."""
    centred = values - values.mean()
    return centred / centred.std() if centred.std() > 1e-9 else 0 * centred


def _by_strength(strength: Floats, weight: Floats) -> pd.Series:
    values, which = np.unique(strength, return_inverse=True)
    return pd.Series(np.bincount(which, weight), pd.Index(values, name="c"), name="probability")


def _one_row_per_person(X: Floats, domains: Domains) -> tuple[Floats, Domains, Any]:
    """Average each person's scans of one diagnosis: repeat visits are not more evidence."""
    row_of = pd.factorize(domains.person * len(domains.labels) + domains.label)[0]
    first = np.unique(row_of, return_index=True)[1]
    return group_means(X, row_of), domains.take(first), row_of


class StageTransfer(CohortModel):
    """The part that the classifier and the model of time to conversion share."""

    _max_features: ClassVar[int] = 20_000

    auxiliary: Any
    signature: Any

    def _stage(self, domains: Domains) -> Floats:
        """Each row's standardised stage, with both sides of the target at the same stage.

        The first regression thus never sees a target label, and the second counts each once.
        """
        if self.auxiliary is None:
            stage = domains.direction * domains.rank
        else:
            stage = domains.tasks("mdtl").sum(axis=0).astype(float)
        target = domains.target
        centre = stage[target != 0].mean()
        for side in (-1, 1):
            stage[target == side] += centre - stage[target == side].mean()
        return _zscore(stage)

    def _modality_scale(self, cohort: Scatter, varies: Any, domains: Domains) -> Floats:
        """Column weights that give each modality its own penalty, by MacKay's evidence update."""
        scale = np.ones(varies.size)
        # A clinical column is a modality of its own, whether or not its name has the prefix.
        named = zip(self._names(), self.measures_, strict=True)
        keys = np.array([CLINICAL if kind == CLINICAL else modality_of(n) for n, kind in named])
        modalities = [np.flatnonzero(keys == key) for key in np.unique(keys)]
        for _ in range(2 if len(modalities) > 1 else 0):
            axes = Axes.of(cohort, scale * varies)
            # The target's labels take part: a modality may matter to the target alone.
            response = self._stage(domains) + _zscore(domains.target.astype(float))
            fit = regress_stage(axes, cohort.X, _zscore(response))
            squares = (axes.vectors @ fit.mean) ** 2
            expected = Loadings(axes.vectors).per_feature(fit.prior_variance - fit.variance)
            offset = _MODALITY_PRIOR_COUNT * fit.prior_variance.mean()
            for columns in modalities:
                ratio = (squares[columns].sum() + offset) / (expected[columns].sum() + offset)
                scale[columns] *= np.sqrt(ratio)
        return scale / np.sqrt(np.mean(scale**2)) * varies

    def _transfer(self, X: Floats, domains: Domains, weigh: Weigh) -> Transfer:
        """Average the target's weights over all priors, by the evidence that `weigh` finds."""
        signature = domains.direction * self._signature_weights(self.signature, X, domains)
        if self.auxiliary is not None:
            used = np.flatnonzero((domains.target != 0) | domains.tasks("mdtl").any(axis=0))
            X, domains = X[used], domains.take(used)
        means, people, row_of = _one_row_per_person(X, domains)
        target, rows = people.target, domains.target != 0
        person = np.unique(row_of[rows], return_inverse=True)[1]
        in_target = means[target != 0]
        varies = np.ptp(in_target, axis=0) > 0
        self.transfer_posterior_ = _by_strength(np.zeros(1), np.ones(1))
        self.transfer_, self.weight_std_ = 0.0, np.zeros(X.shape[1])
        self.signature_share_ = 0.0
        if not varies.any():
            return Transfer(LinearScorer(np.zeros(X.shape[1])), [], np.zeros(rows.sum()), person)

        cohort = Scatter(means - means.mean(axis=0))
        axes = Axes.of(cohort, self._modality_scale(cohort, varies, people))
        coordinates = axes.coordinates(cohort.X[target != 0])
        coordinates -= coordinates.mean(axis=0)
        signature = np.divide(signature, axes.scale, out=0 * signature, where=axes.scale > 0)
        spread = np.std(coordinates @ (signature @ axes.vectors))
        signature *= 1 / spread if spread > 1e-9 else 0
        stage = self._stage(people)
        stages = regress_stage(axes, cohort.X, stage) if stage.any() else None
        families, directions = prior_families(
            coordinates, axes.variance, stages, signature @ axes.vectors
        )
        parts = weigh(coordinates, _zscore(target[target != 0].astype(float)), families, directions)

        mean, mix = mean_coef(parts), sum(w @ part.borrowed for part, w in weighted(parts))
        # The signature also holds in the directions that no training subject spans.
        borrowed = np.array([axes.vectors @ directions[0], signature]) * np.outer(mix, axes.scale)
        coef = axes.vectors @ (mean - mix @ directions) * axes.scale + borrowed.sum(axis=0)
        self._note_posterior(parts, Loadings.of(axes, self.representation_), mean)

        centre = in_target.mean(axis=0)
        centred = in_target - centre
        scores = centred @ coef
        if scores.any():
            shares = np.maximum(borrowed @ (scores @ centred) / (scores @ scores), 0)
            self.transfer_, self.signature_share_ = (shares / max(shares.sum(), 1)).tolist()
        scorer = LinearScorer(coef, -float(centre @ coef))
        return Transfer(scorer, parts, scorer(X[rows]) - scores[person], person)

    def _note_posterior(self, parts: list[Posteriors], loadings: Loadings, mean: Floats) -> None:
        """Keep the weights' standard deviations and the posterior of the strength of transfer."""
        variance = sum(part.coef_variance(loadings, w, mean) for part, w in weighted(parts))
        self.weight_std_ = np.sqrt(np.maximum(variance, 0))
        strength, weight = np.hstack([(part.strength, w) for part, w in weighted(parts)])
        self.transfer_posterior_ = _by_strength(strength, weight)

    @property
    def shares_(self) -> pd.Series:
        """How much of the score comes from the signature, the other stages and the target."""
        borrowed = {"signature": self.signature_share_, "stages": self.transfer_}
        return pd.Series(borrowed | {"target": max(1 - sum(borrowed.values()), 0)}, name="share")

    @property
    def transfer_probability_(self) -> float:
        """The posterior probability that the other stages are of any use."""
        return float(self.transfer_posterior_.drop(0.0).sum())

    @property
    def coef_std_(self) -> Floats:
        """The posterior standard deviation of `coef_`."""
        per_unit = self.weight_std_ * self.representation_.scaling.inverse_scale
        return self.calibration_[0] * per_unit[None, :]


@dataclass(eq=False, repr=False, kw_only=True)
class StageTransferClassifier(StageTransfer, CohortClassifier):
    """A linear model that learns how much to borrow from the stages around the target.

    Two things become priors for the target's weights: the direction of change across the stages,
    and the published signature of the disease. The priors are averaged by their evidence
    (marginal likelihood) on the target's labels, so a useless one gets almost no weight.
    The fit is in closed form: there is no search, and no randomness.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses, from healthy to ill. By default taken from numbers, an ordered Categorical
        or the usual names.
    auxiliary : list of (negative, positive), optional
        Contrasts to borrow from in place of the stages' order. Empty means no other stage.
    prior : float or "empirical", optional
        The probability of the positive class that probabilities assume; by default 0.5.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    signature : "auto", "alzheimer", dict or None, default="auto"
        What is known before the study. "alzheimer" is the published regions of each known measure;
        "auto" takes them if the target's diagnoses are numbers, or stages of Alzheimer's disease.
        A dict gives each region's or column's change with
        the disease, in standard deviations, such as ``{"hippocampus": -1}``. A decoder also takes
        an image of those changes.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (1, features)
        The weights in `decision_function`, and their posterior standard deviations.
    transfer_ : float
        The share of the score, from 0 to 1, that comes from the other stages.
    shares_ : Series
        The shares of the ``signature``, the ``stages`` and the ``target``. They add up to 1.
    transfer_posterior_ : Series
        The posterior probability of each strength c. At 0 there is no transfer; otherwise c is
        about the correlation between the borrowed score and the target's labels.
    transfer_probability_ : float
        The posterior probability that c is not 0. It is 0.5 before the labels are seen.

    References
    ----------
    MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation, 4(3).

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort()
    >>> model = StageTransferClassifier(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> model.transfer_probability_ > 0.99
    True
    """

    signature: Any = "auto"

    def _learn(self, X: Floats, domains: Domains) -> tuple[LinearScorer, Floats]:
        scorer, parts, deviation, person = self._transfer(X, domains, posteriors)
        return scorer, deviation + (left_out_scores(parts)[person] if parts else 0)


# The log hazard ratio, per standard deviation of the score, that an amplitude of 1 stands for.
_LOG_HAZARD = 1.4
_MOST_LEVERAGE = 0.9
_MAX_STEPS = 200
# The trust region of the quadratic approximation, in log hazard.
_LONGEST_STEP = 2.0


@dataclass(eq=False, repr=False)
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
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    signature : "auto", "alzheimer", dict or None, default="auto"
        What is known before the study, as in `StageTransferClassifier`.
    alpha : float, optional
        Turns all priors off, for a Cox model with this ridge penalty on standardised features.
    tol : float, default=0.01
        The fit stops when no one's log hazard changes by more.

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

    auxiliary: Any = None
    _: KW_ONLY
    signature: Any = "auto"
    alpha: float | None = None
    tol: float = 0.01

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
