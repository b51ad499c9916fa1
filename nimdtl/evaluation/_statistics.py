"""From the folds' outputs to the tables of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._results import ADDED_VALUE, CLINICAL_ONLY
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.evaluation._candidates import Lineup
from nimdtl.evaluation._folds import Setup
from nimdtl.evaluation._outcomes import Predictions, inflation, interval_columns, intervals
from nimdtl.metrics import Estimate, adjust_p_values, paired_difference, training_shares

# The first folds keep the scores of their training rows, to estimate a model's stability.
N_JACKKNIFE_FOLDS = 10


@dataclass(frozen=True)
class FoldStatistics:
    """All models' outputs on the same folds, for the test rows or else the validation rows."""

    setup: Setup
    fold_outputs: dict[str, list[Predictions]]
    added_value_p: float
    on_validation: bool = False

    def tables(self, lineup: Lineup, variables: Mapping[Any, pd.Series]) -> dict[str, pd.DataFrame]:
        """The fields of `Results` that follow from the predictions."""
        outcome = self.setup.outcome
        return {
            "summary": self.summary(),
            "predictions": self.predictions(),
            "folds": self.folds(),
            "comparisons": self.comparisons(lineup, self.setup.study.task.measure),
            "further_comparisons": self.further_comparisons(lineup),
            "subgroups": self.subgroups(variables),
        } | outcome.tables(self.held_out, self._outputs)

    def summary(self) -> pd.DataFrame:
        outcome = self.setup.outcome
        rows = [
            interval_columns(intervals(self._estimates[name], share), outcome.metrics)
            | {"training_share": share}
            | outcome.further(self.held_out, self._outputs[name], share)
            for name, share in self._own_shares.items()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.fold_outputs), name="model"))

    def folds(self) -> pd.DataFrame:
        person, splits = self.setup.study.named, self.setup.splits
        about: dict[str, Any] = {
            "repeat": [split.repeat for split in splits],
            "fold": [split.fold for split in splits],
            "n_train": [np.unique(person[split.train]).size for split in splits],
            "n_test": [np.unique(person[rows]).size for rows in self._rows_by_fold],
        }
        if splits[0].site is not None:
            about["site"] = [split.site for split in splits]
        undefined = dict.fromkeys(self.setup.outcome.metrics, np.nan)
        tables = [
            {"model": name} | about | undefined | {key: one.by_fold for key, one in found.items()}
            for name, found in self._estimates.items()
        ]
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def predictions(self) -> pd.DataFrame:
        fold = self.held_out.fold
        about = {
            "repeat": np.array([split.repeat for split in self.setup.splits])[fold],
            "fold": np.array([split.fold for split in self.setup.splits])[fold],
            "row": self._rows,
            "participant_id": self.setup.study.ids[self._rows],
            "diagnosis": self.setup.study.labels[self._rows],
        } | self.setup.outcome.truth(self.held_out)
        tables = [{"model": name, **about, **outputs} for name, outputs in self._outputs.items()]
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def comparisons(self, lineup: Lineup, metric: str) -> pd.DataFrame:
        """Paired tests, corrected within each family. A model's copy adds no test."""
        names, identical = list(self.fold_outputs), lineup.identical
        pairs, tests = [], []
        complete: Any = ~np.isnan(lineup.covariates[self._rows]).any(axis=1)
        for pair in lineup.pairs:
            # Where a score is missing, the clinical model can only guess, and any other would win.
            rows = complete | (CLINICAL_ONLY not in pair[:2])
            first, second = (self._estimates_of(name, rows).get(metric) for name in pair[:2])
            if first and second and np.isfinite(first.value):
                share = self._shares[names.index(pair.first), names.index(pair.second)]
                pairs.append(pair)
                tests.append(paired_difference(first, second, inflation(first, share)))
        columns = [f"{metric}_difference", "low", "high", "z", "p_value"]
        found = pd.DataFrame(tests, columns=columns, dtype=float)
        about = pd.DataFrame(pairs, columns=["model_a", "model_b", "family", "question"])
        if metric == self.setup.study.task.measure:
            found.loc[about["question"] == ADDED_VALUE, ["z", "p_value"]] = (
                np.nan,
                self.added_value_p,
            )
        runs = [(one.family, *(identical.get(name, name) for name in one[:2])) for one in pairs]
        p_values = pd.Series(dict(zip(runs, found["p_value"], strict=True)), dtype=float)
        adjusted = p_values.dropna().groupby(level=0).transform(adjust_p_values)
        found["p_adjusted"] = [adjusted.get(run, np.nan) for run in runs]
        return pd.concat([about.iloc[:, :2], found, about.iloc[:, 2:]], axis=1)

    def further_comparisons(self, lineup: Lineup) -> pd.DataFrame:
        """The same pairs by the outcome's other measures. These are all one family."""
        tables = [
            self.comparisons(lineup, metric)
            .rename(columns={f"{metric}_difference": "difference"})
            .assign(measure=metric)
            for metric in self.setup.outcome.also_compared
        ]
        if not (tables and lineup.pairs):
            return pd.DataFrame()
        table = pd.concat(tables, ignore_index=True)
        return table.assign(p_adjusted=adjust_p_values(table["p_value"]), family="exploratory")

    def subgroups(self, variables: Mapping[Any, pd.Series]) -> pd.DataFrame:
        """The summary within each level of each variable."""
        outcome, records = self.setup.outcome, []
        for variable, column in variables.items():
            codes, levels = pd.factorize(column.to_numpy()[self._rows], sort=True)
            for code, level in enumerate(levels.tolist()):
                members = codes == code
                held_out = self.held_out.take(members)
                for name, share in self._own_shares.items():
                    outputs = self._outputs_of(name, members)
                    found = intervals(outcome.estimates(held_out, outputs), share)
                    records.append(
                        {"model": name, "variable": variable, "level": level}
                        | outcome.sizes(held_out)
                        | interval_columns(found, outcome.metrics)
                        | outcome.counts(held_out, outputs)
                    )
        return pd.DataFrame(records, columns=None if records else ["model", "variable", "level"])

    def _outputs_of(self, name: str, members: Mask) -> Predictions:
        return {key: values[members] for key, values in self._outputs[name].items()}

    def _estimates_of(self, name: str, members: Mask) -> dict[str, Estimate]:
        if members.all():
            return self._estimates[name]
        held_out, outputs = self.held_out.take(members), self._outputs_of(name, members)
        return self.setup.outcome.estimates(held_out, outputs) if members.any() else {}

    @cached_property
    def _rows_by_fold(self) -> list[Rows]:
        return [one.validation if self.on_validation else one.test for one in self.setup.splits]

    @cached_property
    def _rows(self) -> Rows:
        return np.concatenate(self._rows_by_fold)

    @cached_property
    def held_out(self) -> Any:
        study, outcome, protocol, _ = self.setup
        return outcome.held_out(study, self._rows_by_fold, protocol.rotated)

    @cached_property
    def _outputs(self) -> dict[str, Predictions]:
        sizes = [(len(one.test), len(one.validation)) for one in self.setup.splits]
        wanted = np.concatenate([np.repeat([False, True], n) for n in sizes]) == self.on_validation
        return {
            name: {
                key: np.concatenate([fold[key] for fold in folds])[wanted]
                for key in folds[0]
                if key not in ("training_score", "kept")
            }
            for name, folds in self.fold_outputs.items()
        }

    @cached_property
    def _estimates(self) -> dict[str, dict[str, Estimate]]:
        outputs = self._outputs.items()
        return {name: self.setup.outcome.estimates(self.held_out, one) for name, one in outputs}

    @property
    def _own_shares(self) -> dict[str, float]:
        return dict(zip(self.fold_outputs, np.diag(self._shares), strict=True))

    @cached_property
    def _shares(self) -> Floats:
        n_models = len(self.fold_outputs)
        if len(self.setup.splits) == 1:  # No one is used both for training and for testing.
            return np.zeros((n_models, n_models))
        signs, jackknifed = self.setup.study.signs, self.setup.splits[:N_JACKKNIFE_FOLDS]
        trained = [split.train[signs[split.train] != 0] for split in jackknifed]
        scores = np.full((n_models, len(jackknifed), len(signs)), np.nan)
        for model, outputs in enumerate(self.fold_outputs.values()):
            for fold, rows in enumerate(trained):
                scores[model, fold, rows] = outputs[fold]["training_score"]
        n_trained = np.array([len(rows) for rows in trained])
        return training_shares(scores, signs > 0, n_trained / (np.count_nonzero(signs) - n_trained))
