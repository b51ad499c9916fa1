"""The steps of stage transfer for any likelihood: build the priors, and average over them."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features import group_means
from nimdtl._solvers.axes import Scatter
from nimdtl._utils.feature_names import CLINICAL, modality_of
from nimdtl._utils.types import Floats
from nimdtl.base import CohortModel, LinearScorer
from nimdtl.classifiers._stage.posterior import (
    Axes,
    Family,
    Loadings,
    Posteriors,
    mean_coef,
    regress_stage,
    weighted,
)
from nimdtl.classifiers._stage.priors import prior_families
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
            posterior = regress_stage(axes, cohort.X, _zscore(response))
            squares = (axes.vectors @ posterior.mean) ** 2
            expected = axes.per_feature(posterior.prior_variance - posterior.variance)
            offset = _MODALITY_PRIOR_COUNT * posterior.prior_variance.mean()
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
        self.transfer_posterior_ = pd.Series([1.0], pd.Index([0.0], name="c"), name="probability")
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
        posterior = pd.Series(weight, pd.Index(strength, name="c"), name="probability")
        self.transfer_posterior_ = posterior.groupby("c").sum()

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
