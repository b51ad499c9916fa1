"""Which models and columns a report speaks of: chosen by the settings, never by the results."""

from typing import Any

import pandas as pd

from nimdtl._results import ADDED_MODELS, SIGNATURE, Results
from nimdtl._utils.feature_names import CLINICAL, modality_of, without_modality
from nimdtl.plotting import METRIC_LABELS


def lead_model(result: Results) -> str:
    """The first model."""
    return result.summary.index[0]


def measure_name(result: Results) -> str:
    """The name of the metric by which the models are compared."""
    return METRIC_LABELS[result.measure]


def _tests(result: Results) -> pd.DataFrame:
    return result.comparisons.rename(columns={f"{result.measure}_difference": "difference"})


def paired_test(result: Results, first: str, second: str) -> Any:
    """The row of `comparisons` for two models, as first minus second, or None."""
    for row in _tests(result).itertuples():
        if (row.model_a, row.model_b) == (first, second):
            return row
        if (row.model_b, row.model_a) == (first, second):
            return row._replace(difference=-row.difference, low=-row.high, high=-row.low)
    return None


def distinct_tests(result: Results) -> pd.DataFrame:
    """The paired tests, without those that repeat another under the name of an identical model."""
    tests = _tests(result)
    originals = tests[["model_a", "model_b"]].replace(result.settings["identical"])
    return tests[~originals.duplicated()]


def transfer_pair(result: Results) -> tuple[str, str] | None:
    """The first model that borrows and was tested against one that does not, on the same features.

    Of those that do not, the tuned `target-only` goes first: it is the hardest to beat.
    """
    names = [name for name in result.models if name not in (*ADDED_MODELS, SIGNATURE)]
    borrowers = [name for name in names if result.roles[name].borrows]
    alone = [name for name in names if name not in borrowers]
    alone.sort(key=lambda name: not result.roles[name].is_tuned_baseline)
    pairs = (
        (borrower, baseline)
        for borrower in borrowers
        for baseline in alone
        if result.roles[borrower].features == result.roles[baseline].features
        and paired_test(result, borrower, baseline) is not None
    )
    return next(pairs, None)


def mapped_model(result: Results) -> str:
    """The first model that reads regions."""
    return result.regions["model"].iloc[0]


def nuisance_columns(result: Results) -> list[Any]:
    """The confounds and the site."""
    site = result.settings["site"]
    return [*result.settings["confounds"], *([] if site is None else [site])]


def clinical_columns(result: Results) -> dict[Any, str]:
    """The features that are not brain regions, and their names."""
    named = result.settings["clinical"]
    columns = [one for one in result.features if one in named or modality_of(one) == CLINICAL]
    return {column: without_modality(column, CLINICAL) for column in columns}
