"""Which models and columns a report speaks of, and numbers formatted for its sentences."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from nimdtl._results import ADDED_MODELS, SIGNATURE, Results
from nimdtl._utils.feature_names import CLINICAL, modality_of, without_modality
from nimdtl.plotting import METRIC_LABELS

LEVEL = 0.05


class Finding(NamedTuple):
    """A statement, and the figures behind it."""

    headline: str
    detail: str


def signed(value: float, digits: int = 3) -> str:
    """A difference, with its sign."""
    return f"{value:+z.{digits}f}".replace("-", "−")


def signed_range(low: float, high: float, digits: int = 3) -> str:
    """The interval of a difference."""
    return f"{signed(low, digits)} to {signed(high, digits)}"


def p_value(value: float) -> str:
    """A p-value for a table, with enough digits to show whether it is below 0.05."""
    if pd.isna(value):
        return "–"
    if value < 0.001:
        return "< 0.001"
    digits = 2 if value >= 0.1 else 3
    while value < LEVEL <= round(value, digits):
        digits += 1
    return f"{value:.{digits}f}"


def p_statement(value: float) -> str:
    """``p = 0.031`` or ``p < 0.001``."""
    text = p_value(value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def with_interval(row: Any, metric: str, form: str = "z.2f") -> str:
    """A summary's ``0.73 (0.67–0.78)``, without what is undefined."""
    numbers = [row[metric + end] for end in ("", "_low", "_high")]
    value, low, high = (format(number, form).replace("-", "−") for number in numbers)
    if pd.isna(numbers).any():
        return "–" if pd.isna(numbers[0]) else value
    return f"{value} ({low}{' to ' if numbers[1] < 0 else '–'}{high})"


def size_of(rows: pd.DataFrame) -> str:
    """``40 people``, and their scans if there are more of those."""
    n_people = rows["participant_id"].nunique()
    scans = f" ({len(rows):,} scans)" if len(rows) > n_people else ""
    return count(n_people, "person", "people") + scans


def listing(items: Iterable[Any]) -> str:
    """``a, b and c``."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def count(number: int, one: str, many: str | None = None) -> str:
    """``1 person`` or ``1,200 people``."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def lead_model(result: Results) -> str:
    """The first model."""
    return result.summary.index[0]


def rows_tested(result: Results) -> pd.DataFrame:
    """One prediction of each row that was tested."""
    return result.predictions.drop_duplicates("row")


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


def listed_models(result: Results) -> list[str]:
    """The caller's models that learn from the regions."""
    others = *ADDED_MODELS, SIGNATURE, *result.settings["without_modality"].values()
    return [name for name in result.models if name not in others]


def transfer_pair(result: Results) -> tuple[str, str] | None:
    """The first model that borrows and was tested against one that does not, on the same features.

    Of those that do not, the tuned `target-only` goes first: it is the hardest to beat.
    """
    names = listed_models(result)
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


def clinical_columns(result: Results) -> dict[Any, str]:
    """The features that are not brain regions, and their names."""
    named = result.settings["clinical"]
    columns = [one for one in result.features if one in named or modality_of(one) == CLINICAL]
    return {column: without_modality(column, CLINICAL) for column in columns}
