"""A study's diagnoses, times, confounds, scores and regions, without the codes for missing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features import in_one_spelling, is_category, structure_of
from nimdtl._records import (
    cell_text,
    is_numeric,
    require_column,
    simplify,
    source_of,
    text_of,
    to_numbers,
)
from nimdtl._utils.feature_names import CLINICAL, some_of, without_modality
from nimdtl._utils.types import Floats
from nimdtl.cohort._progression import MONTHS_PER_UNIT, unit_named_by
from nimdtl.cohort._rows import as_categories, as_cells, label_key
from nimdtl.domains import (
    ADNI_GAP_CODES,
    GAP_CODES,
    Roles,
    age_sex_or_head_size,
    as_pool,
    check_follow_up,
    impossible_labels,
    impossible_values,
    in_smaller_unit,
    names_a_category,
    needs_checking,
    possible_range,
    ranges_of,
    suspected_codes,
    suspected_labels,
)

# An assay reports a value beyond its range as >1700.
_LIMIT = r"^[<>≤≥]=? *"


@dataclass
class ColumnReader:
    """Applies `missing` and `categorical` to columns, and counts the values set to missing.

    If `missing` is given, even empty, it lists all codes, and no other value is suspected.
    Without `check_values`, a fitted model is to judge the values, and none is questioned.
    """

    missing: Sequence[Any] | None = None
    categorical: Sequence[str] = ()
    check_values: bool = True
    emptied: dict[str, Counter[str]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    doubts: dict[str, list[float]] = field(default_factory=dict)

    def require_among(self, columns: list[str]) -> None:
        """Refuse a categorical column that has no role."""
        if unused := [name for name in self.categorical if _key(name) not in map(_key, columns)]:
            raise ValueError(
                f"`categorical` (--categorical) names {some_of(unused)}, but the confounds and "
                f"clinical columns are {some_of(columns) or 'none'}. Name it as one of them too."
            )

    def diagnoses(self, table: pd.DataFrame, column: str, exclude: list[Any]) -> pd.DataFrame:
        """The table, with an empty cell for each diagnosis that is a missing-value code."""
        cells = self._text(table, column, self._codes(column))
        keys = cells.map(_code_key)
        values = np.array(pd.to_numeric(keys, errors="coerce"), float)
        values[keys.isin(map(_code_key, exclude))] = np.nan
        gone = impossible_labels(column, values)
        self._empty(column, values, gone)
        self._question(table, column, values, suspected_labels(values))
        cells = cells.mask(gone, "")
        return table.assign(**{column: cells}) if column in self.emptied else table

    def site(self, table: pd.DataFrame, column: str) -> pd.Series:
        """A column as categories."""
        cells = self._text(table, column, [*self._codes(column), *map(str, ADNI_GAP_CODES)])
        return as_categories(cells.to_frame(), column)

    def score(self, table: pd.DataFrame, column: str) -> pd.Series:
        """A column as numbers, or as categories if it is text or its numbers are codes."""
        words = [code for code in self._codes(column) if not _is_number(code)]
        if words:
            table = table.assign(**{column: self._text(table, column, words)})
        if not is_numeric(table, column):
            return self.site(table, column)
        cells = text_of(table, column)
        if beyond := cells.str.match(_LIMIT).sum():
            self.remarks.append(f"Values of {column} beyond a limit, taken as the limit: {beyond}.")
            table = table.assign(**{column: cells.str.replace(_LIMIT, "", regex=True)})
        values = self._without_codes(table, column, to_numbers(table, [column])[column])
        if _key(column) in map(_key, self.categorical) or is_category(column, values):
            numbers = values.to_numpy(copy=True)
            self._empty(column, numbers, impossible_values(column, numbers))
            cells = pd.Series(numbers, values.index, object)
            return cells.map(cell_text, na_action="ignore").astype(object)
        if not (ranges_of(column) or (values % 1 > 0).any()) and values.nunique() > 2:
            self.remarks.append(f"Taken as numbers (for codes, give --categorical): {column}.")
        return values

    def regions(self, table: pd.DataFrame, columns: list[Any]) -> pd.DataFrame:
        """Columns of regions as numbers, without the codes."""
        if words := [code for code in self._codes(None) if not _is_number(code)]:
            table = table.assign(**{name: self._text(table, name, words) for name in columns})
        numbers = to_numbers(table, columns)
        for name in numbers.columns[needs_checking(numbers.to_numpy(float)) | bool(self.missing)]:
            numbers[name] = self._without_codes(table, name, numbers[name], is_region=True)
        return numbers

    def frame(self, table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
        """A copy of a caller's table, with the same checks of the columns of `roles`."""
        table = table.copy()
        numbers = table[list(roles.regions)].select_dtypes("number")
        for name in numbers.columns[needs_checking(numbers.to_numpy(float))]:
            self._without_codes(table, name, numbers[name], is_region=True)
        for name in (*roles.clinical, *roles.nuisance):
            column = table[name]
            if name == roles.site or is_category(name, column):
                gone = column.isin([*ADNI_GAP_CODES, *map(str, ADNI_GAP_CODES)])
                self._count(name, map(cell_text, column[gone].tolist()))
                table[name] = in_one_spelling(column.mask(gone)).array
            else:
                self._without_codes(table, name, column)
        return table

    def _without_codes(
        self, table: pd.DataFrame, name: Any, column: pd.Series, *, is_region: bool = False
    ) -> pd.Series:
        """Apply `missing`, and ask about any other code that the rule for values cannot settle."""
        values = np.array(column, float)
        self._empty(name, values, self._listed(name, values))
        if not self.check_values or names_a_category(name):
            return pd.Series(values, table.index)
        low, high = possible_range(name, values) or (-np.inf, np.inf)
        if is_region and np.isin(values[values < 0], GAP_CODES).all():
            low = np.finfo(float).tiny
        possible = np.where(values < low, np.nan, values)
        codes = suspected_codes(possible) if high == np.inf else []
        # A small structure's size in whole mm³ is often 88 or 96, and can be far from the rest.
        if is_region and not (values % 1 > 0).any():
            codes = [code for code in codes if not 0 < code < 100]
        if _key(name) not in map(_key, self.categorical):
            self._question(table, name, possible, codes)
        large = in_smaller_unit(np.where(np.isin(values, codes), np.nan, values))
        if large.any() and (structure_of(name) or age_sex_or_head_size(name) == "head size"):
            raise ValueError(
                f"{source_of(table)}, column {name!r}: rows {some_of(table.index[large])} are "
                "about a thousand times the others, as mm³ are beside mL. Use one unit throughout."
            )
        return pd.Series(values, table.index)

    def notes(self) -> list[str]:
        """What was taken for missing, for a limit and for a quantity, once all columns are read.

        Doubts are raised only now, since the answer must list the codes of every column.
        """
        if self.doubts:
            listed = " ".join(map(cell_text, dict.fromkeys(chain(*self.doubts.values()))))
            raise ValueError(
                f"{next(iter(self.doubts))} If so, empty these cells, or list the codes of all "
                f"columns in `missing` of `read_cohort` (--missing {listed}). If the values are "
                "real, give `missing=[]` (--missing none)."
            )
        counts = [f"{name} {n.total()} ({some_of(n, 3)})" for name, n in self.emptied.items()]
        return (
            [f"Codes, taken as missing: {some_of(counts, 8)}."] if counts else []
        ) + self.remarks

    def _codes(self, column: Any, *, shared: bool = True) -> list[str]:
        """The codes that `missing` gives for this column alone and, if `shared`, for all."""
        entries = (str(entry).rpartition("=") for entry in self.missing or ())
        return [
            _code_key(code)
            for name, _, code in entries
            if (_key(name) == _key(column) if name else shared)
        ]

    def _listed(self, column: Any, values: Floats) -> Any:
        """Where `missing` applies. A code for all columns, such as 88, keeps a plausible age."""
        if not self.missing:
            return np.zeros(values.size, bool)
        own, shared = (
            np.isin(values, [float(code) for code in codes if _is_number(code)])
            for codes in (self._codes(column, shared=False), self._codes(column))
        )
        rest = values[~shared & ~impossible_values(column, values) & ~np.isnan(values)]
        if rest.size and possible_range(column, values) and not names_a_category(column):
            shared &= (values < rest.min()) | (values > rest.max())
        return own | shared

    def _text(self, table: pd.DataFrame, column: str, codes: list[str]) -> pd.Series:
        cells = text_of(table, column)
        gone = cells.map(_code_key).isin(codes)
        self._count(column, cells[gone])
        return cells.mask(gone, "")

    def _empty(self, column: Any, values: Floats, gone: Any) -> None:
        self._count(column, map(cell_text, values[gone].tolist()))
        values[gone] = np.nan

    def _count(self, column: Any, cells: Iterable[str]) -> None:
        if counts := Counter(cells):
            # A column with two roles is read twice, and counted once.
            self.emptied[str(column)] = self.emptied.get(str(column), Counter()) | counts

    def _question(
        self, table: pd.DataFrame, column: Any, values: Floats, codes: list[float]
    ) -> None:
        if self.missing is not None or not codes:
            return
        doubtful = np.isin(values, codes)
        rest, listed = values[~doubtful], " ".join(map(cell_text, codes))
        doubt = (
            f"{source_of(table)}, column {column!r}, rows {some_of(table.index[doubtful])}: "
            f"{listed} may be a code for a missing value, as the others run from "
            f"{np.nanmin(rest):g} to {np.nanmax(rest):g}."
        )
        self.doubts[doubt] = codes


def _key(column: Any) -> str:
    return simplify(without_modality(column, CLINICAL))


def _code_key(cell: Any) -> str:
    """A key for all spellings of a code, whatever their minus sign and decimal mark."""
    return label_key(str(cell).replace("−", "-").replace(",", "."))


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


_LABELS = "diagnosis at baseline"
_EVENT_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def months_per_unit(column: Any, unit: str | None) -> float:
    """How many months one unit of a time column is. Its name says so, unless `unit` does."""
    named = unit_named_by(column)
    if (unit or named) not in MONTHS_PER_UNIT:
        raise ValueError(
            f"What is the unit of the time {column!r}? Give `time_unit` (--time-unit): days, "
            "months or years."
        )
    if unit and named and unit != named:
        raise ValueError(
            f"The time {column!r} is in {named} by its name, but `time_unit` (--time-unit) says "
            f"{unit}. Leave that out, or rename the column."
        )
    return MONTHS_PER_UNIT[str(unit or named)]


@dataclass(frozen=True)
class FollowUpColumns:
    """The columns of time and event, the unit of time, and the diagnoses at risk."""

    time: str
    event: str
    unit: str | None
    at_risk: Any

    def read(self, table: pd.DataFrame, diagnosis: str | None) -> pd.DataFrame:
        """The columns ``months`` and ``event``, by row. Both are NaN for those not at risk."""
        time, event = (require_column(table, name) for name in (self.time, self.event))
        factor = months_per_unit(time, self.unit)
        if re.search("cnsr|censor", simplify(event)):
            raise ValueError(
                f"By its name, {event!r} marks those who did not convert. Give `event` (--event) "
                "a column of another name, with 1 for a conversion."
            )
        if time == "months_followed" and "months_to_dementia" in table:
            raise ValueError(
                "'months_followed' goes on after a conversion. Give `time` (--time) as 'months'."
            )
        rows = table
        if self.at_risk is not None:
            wanted = set(map(label_key, as_pool(self.at_risk)))
            rows = table[text_of(table, diagnosis).map(label_key).isin(wanted)]
        rows = rows.assign(**{event: text_of(rows, event).str.lower().replace(_EVENT_WORDS)})
        months, events = to_numbers(rows, [time, event]).to_numpy().T
        where = [f"{source_of(table)}, row {row}" for row in rows.index]
        check_follow_up(months * factor, events, where, (time, event))
        found = pd.DataFrame({"months": months * factor, "event": events}, rows.index)
        return found.reindex(table.index)


def follow_up_columns(time: Any, event: Any, unit: Any, at_risk: Any) -> FollowUpColumns | None:
    """The columns for time to conversion, or None if none of these arguments is given."""
    if all(value is None for value in (time, event, unit, at_risk)):
        return None
    if time is None or event is None:
        raise ValueError(
            "Time to conversion needs both `time` (--time) and `event` (--event). In a table from "
            "`nimdtl label` they are `months` and `progressed`."
        )
    return FollowUpColumns(time, event, unit, at_risk)


def follow_up_in(X: Any, y: Any, columns: FollowUpColumns) -> tuple[Any, pd.DataFrame]:
    """Take the time and the event out of `X`, or from arrays. Return the rest, and those two."""
    values = {}
    for name, given in (("time", columns.time), ("event", columns.event)):
        if isinstance(given, str):
            if not (isinstance(X, pd.DataFrame) and given in X):
                raise ValueError(f"X has no column {given!r}. Give `{name}` as one, or as values.")
            given = X[given]
        if np.shape(given) != np.shape(y)[:1]:
            raise ValueError(f"`{name}` needs a value for each of the {len(y)} diagnoses.")
        indexed = isinstance(given, pd.Series) and isinstance(X, pd.DataFrame | pd.Series)
        if indexed and any(X.index.names) and not given.index.equals(X.index):
            raise ValueError(f"X and `{name}` list different rows. Align them, with `.loc`.")
        values[str(getattr(given, "name", None) or name)] = np.asarray(given, object)
    table = as_cells(pd.DataFrame(values | {_LABELS: np.asarray(y, object)}))
    time, event = values
    found = FollowUpColumns(time, event, columns.unit, columns.at_risk).read(table, _LABELS)
    is_frame = isinstance(X, pd.DataFrame)
    return X.drop(columns=[time, event], errors="ignore") if is_frame else X, found
