"""What the comparison methods share: their grids, and tuning on inner folds."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nimdtl._solvers.logistic import fit_logistic
from nimdtl._utils.parameters import check_positive
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.base import CohortClassifier, HeldOut, LinearScorer, Scorer, weighted_sum
from nimdtl.domains import Domains


@dataclass(frozen=True)
class TwoDomains:
    """The auxiliary task's rows above the target's. A row that is in both tasks comes twice."""

    X: Floats
    signs: Signs
    in_target: Mask

    @classmethod
    def stack(cls, X: Floats, domains: Domains) -> "TwoDomains":
        tasks = np.array([source_signs(domains), domains.target])
        task, row = np.nonzero(tasks)
        return cls(X[row], tasks[task, row], task == 1)

    @property
    def source(self) -> Floats:
        return self.X[~self.in_target]

    @property
    def target(self) -> Floats:
        return self.X[self.in_target]


ParamGrid = dict[str, Sequence[Any]]


def n_varying(X: Floats) -> int:
    """The number of z-scored columns that are not constant, and at least 1: the scale of a grid."""
    return max(int(X.any(axis=0).sum()), 1)


def cost_grid(X: Floats) -> list[float]:
    """Values of C for a linear model of z-scores, rising."""
    return (np.logspace(-1, 2.5, 6) / n_varying(X)).tolist()


def component_grid(X: Floats) -> list[int]:
    """Numbers of components, rising, up to the number of features."""
    return sorted({min(count, n_varying(X)) for count in (5, 10, 20, 40, 80, 160, 320)})


def logistic_path(
    X: Floats, signs: Signs, costs: Sequence[float], weights: Floats | None = None
) -> Iterator[LinearScorer]:
    """Logistic regression at each C."""
    coefs, intercepts = fit_logistic(X, signs, np.asarray(costs, float), weights)
    return map(LinearScorer, coefs, intercepts.tolist())


def source_signs(domains: Domains) -> Signs:
    """The one auxiliary task of a single-source method; all zero where there is none."""
    tasks = domains.tasks("transport")
    return tasks[0] if len(tasks) else np.zeros_like(domains.target)


def on_columns(scorer: Scorer, kept: Mask) -> Scorer:
    """A scorer of all the columns, from one that was fitted on the kept ones."""
    if not isinstance(scorer, LinearScorer):
        return ColumnScorer(scorer, kept)
    coef = np.zeros(kept.size)
    coef[kept] = scorer.coef
    return LinearScorer(coef, scorer.intercept)


@dataclass(frozen=True)
class ColumnScorer:
    """A scorer of some of the columns."""

    scorer: Scorer
    kept: Mask

    def __call__(self, X: Floats) -> Floats:
        return self.scorer(X[:, self.kept])


@dataclass(eq=False, repr=False, kw_only=True)
class TunedBaseline(CohortClassifier):
    """A comparison method that is tuned and calibrated on inner folds of the target's people."""

    cv: int = 5
    bagging: bool = False
    random_state: Any = 0

    @abstractmethod
    def _default_grid(self, X: Floats) -> ParamGrid:
        """The values to try, the simplest first, of each parameter that is left at None."""

    @abstractmethod
    def _fit_grid(self, X: Floats, domains: Domains, grid: ParamGrid) -> Iterator[Scorer]:
        """A model for each point of the grid, the last parameter varying fastest."""

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        grid = self._default_grid(X)
        for name in grid:
            given = getattr(self, name)
            if given is not None:
                check_positive(name, given)
                grid[name] = [given]
        folds = domains.folds(self.cv, self.random_state)
        models, scores = [], []
        for train, test in folds:
            models.append(list(self._fit_grid(X[train], domains.take(train), grid)))
            scores.append(np.array([scorer(X[test]) for scorer in models[-1]]))
        held_out = HeldOut.collect(scores, domains, folds)
        best = int(held_out.auc().round(12).argmax())  # The simplest wins a tie.
        self.best_params_ = dict(zip(grid, list(product(*grid.values()))[best], strict=True))
        if self.bagging:
            bags = [fold_models[best] for fold_models in models]
            return weighted_sum(bags, np.full(len(bags), 1 / len(bags))), held_out.scores[best]
        point: ParamGrid = {name: [value] for name, value in self.best_params_.items()}
        return next(self._fit_grid(X, domains, point)), held_out.scores[best]
