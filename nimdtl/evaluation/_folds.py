"""Fitting one model on one fold."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn.base import clone

from nimdtl._features import (
    Shared,
    classifier_in,
    final_step,
    fit_with_people,
    plain_score,
    positive_score,
    walk,
)
from nimdtl._results import ModelRole
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.base import region_effects, take_rows
from nimdtl.evaluation._outcomes import Outcome
from nimdtl.evaluation._protocols import Protocol, Split
from nimdtl.evaluation._study import Study
from nimdtl.exceptions import UnseenSiteWarning
from nimdtl.model_selection import TargetRowsClassifier


def kept_columns(model: Any, columns: NDArray[Any]) -> Mask:
    """False for a column that a selector dropped or that has a weight of exactly zero."""
    parts = [part for part in walk(model) if part.place != "setting"]
    transformers = [part.estimator for part in parts if part.place == "transformer"]
    chain = [part.estimator for part in parts if part.place == "final"]
    unwrapped = (one for one in chain if not isinstance(one, TargetRowsClassifier))
    final = next(one for one in unwrapped if not hasattr(one, "best_estimator_"))
    names = all_names = columns.astype(str).astype(object)
    for step in transformers:
        if hasattr(step, "get_support"):
            names = names[step.get_support()]
            continue
        try:
            passed = step.get_feature_names_out(names)
        except (AttributeError, ValueError):  # The step does not say what it passes on.
            break
        if not set(passed) <= set(names):  # It mixes its columns, so all of them count.
            break
        names = passed
    else:
        names = names[_weighted(final, len(names))]
    kept = set(names)
    return np.array([name in kept for name in all_names])


def _weighted(classifier: Any, n_columns: int) -> Mask:
    # An SVM's `support_` is something else: the positions of its support vectors.
    support = np.asarray(getattr(classifier, "support_", []))
    if support.dtype == bool and support.size == n_columns:
        return support
    for attribute in ("coef_", "feature_importances_"):
        weights = np.ravel(getattr(classifier, attribute, []))
        if weights.size == n_columns:
            return weights != 0
    return np.ones(n_columns, bool)


class FoldError(ValueError):
    """A model failed in one fold of a comparison. The message names both, and the cause.

    Examples
    --------
    >>> from nimdtl.evaluation import FoldError
    >>> issubclass(FoldError, ValueError)
    True
    """


class Setup(NamedTuple):
    """What all models of a comparison share: the rows, the outcome and the folds."""

    study: Study
    outcome: Outcome
    protocol: Protocol
    splits: list[Split]


class Refit(NamedTuple):
    """The model fitted on everyone, its regions' effects, and the weights of its other columns."""

    model: Any
    effects: pd.DataFrame | None
    clinical_weights: pd.DataFrame | None


@dataclass(frozen=True)
class Candidate:
    """An unfitted model of the whole cohort, with the table that it reads.

    One that the comparison `added` reads a part of the columns, which may leave a row empty.
    """

    name: str
    model: Any
    role: ModelRole
    table: pd.DataFrame | NDArray[Any]
    regions: list[Any]
    clinical: list[Any]
    added: bool

    @property
    def columns(self) -> NDArray[Any]:
        if isinstance(self.table, pd.DataFrame):
            return self.table.columns.to_numpy()
        return np.arange(self.table.shape[1])

    def test(
        self, study: Study, split: Split, outcome: Outcome, fold: Shared
    ) -> dict[str, NDArray[Any]]:
        """Fit, and predict the test rows, followed by the validation rows.

        The result also has the columns that were ``kept``, and the ``training_score`` of the
        target's training rows.
        """
        trained = split.train[study.signs[split.train] != 0]
        with self.named_in_errors(str(split), split.site is not None):
            model = self.fit(study, split.train, fold)
            kept = kept_columns(model, self.columns)
            tested = np.concatenate([split.test, split.validation])
            rows = np.concatenate([tested, trained])
            model, X = final_step(model, take_rows(self.table, rows), refuse=False)
            score, training_score = np.split(_checked(plain_score(model, X), rows), [len(tested)])
            X = take_rows(X, np.arange(len(tested)))
            others = outcome.predict(model, X, score, study, trained, training_score)
        return {"score": score, **others, "training_score": training_score, "kept": kept}

    def test_scores(self, study: Study, split: Split, run: str) -> Floats:
        """Fit, and score the test rows alone."""
        with self.named_in_errors(f"{split} of {run}", split.site is not None):
            model = self.fit(study, split.train, Shared())
            return _checked(positive_score(model, take_rows(self.table, split.test)), split.test)

    def refit(self, study: Study) -> Refit:
        """Fit on everyone outside an external cohort."""
        rows = np.flatnonzero(~study.external)
        with self.named_in_errors("the fit on everyone"):
            ratios = self.role.gives_ratios
            model = self.fit(study, rows, Shared() if self.added and not ratios else None)
            X, in_target = take_rows(self.table, rows), study.signs[rows] != 0
            effects, others = (
                region_effects(model, X, in_target, regions=columns) if columns else None
                for columns in (self.regions, [] if ratios else self.clinical)
            )
            others = None if others is None else others[["weight"]]
            return Refit(model, effects, classifier_in(model).ratios_ if ratios else others)

    def fit(self, study: Study, rows: Rows, fold: Shared | None = None) -> Any:
        """A `fold` needs no screen or norms of its own, unlike a model that will see new rows."""
        X = (fold or Shared()).once(self._rows_of, None, self.table, rows)
        return fit_with_people(clone(self.model), X, *study.training(rows), fold=fold)

    def _rows_of(self, table: Any, rows: Rows) -> Any:
        return take_rows(table, rows)

    @contextmanager
    def named_in_errors(self, where: str, at_new_site: bool = False) -> Iterator[None]:
        try:
            # On a Dask worker, a model's own loops would otherwise spread over the cluster.
            with (
                parallel_config(backend="sequential"),
                warnings.catch_warnings(),
            ):
                if at_new_site:
                    warnings.simplefilter("ignore", UnseenSiteWarning)
                yield
        except Exception as error:
            raise FoldError(
                f"The model {self.name!r} failed in {where}. {type(error).__name__}: {error}"
            ) from error


def _checked(score: Floats, rows: Rows) -> Floats:
    if (missing := np.isnan(score)).any():
        raise ValueError(f"its score for row {rows[missing.argmax()]} is NaN.")
    return score
