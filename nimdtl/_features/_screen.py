"""The one rule for values, which `fit`, `compare`, `adapt` and `predict` all apply.

An impossible value is missing. A possible one is used, however unusual. A row that is in other
units, nearly empty, or of an unknown site is refused. Each row is judged by itself, against
summaries that a few bad training rows cannot move.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features._measures import (
    UNKNOWN,
    Provenance,
    column_measures,
    measure_named,
    region_sets,
    structure_of,
)
from nimdtl._features._regression import is_category, level_names, take_columns
from nimdtl._features._scaling import mean_and_sd
from nimdtl._records import cell_text, simplify
from nimdtl._utils.feature_names import (
    CLINICAL,
    CONFOUND,
    ROLES,
    SITE,
    TABLE,
    modality_columns,
    modality_of,
    some_of,
    split_feature,
)
from nimdtl._utils.types import Floats, Mask, Rows
from nimdtl.domains import (
    GAP_CODES,
    age_sex_or_head_size,
    are_signs,
    names_a_site,
    possible_range,
    ranges_of,
)
from nimdtl.exceptions import ImpossibleValueWarning, UnlikeTrainingError

# Fewer values do not show what is typical of a column.
_FEWEST = 5
# A size may lie this many times from the typical one, or more if it varies by larger factors. The
# usual units are a thousand times apart.
_LEAST_FACTOR, _LOG_SPREADS = 30, 6
# A size whose typical value is this many spreads above zero is steady, unlike a ventricle's.
_STEADY = 3
_FAR = 6
# Disease changes a few regions much, and a change of units most of them. Fewer are no majority.
_QUORUM = 3
# The least shares of one modality, and of all regions, that a row must have.
_SHARE_OF_A_MODALITY, _SHARE_OF_ALL = 0.25, 0.1
# Whole numbers below this may be counts or a test's scores, which can be 0.
_LARGEST_SCORE = 200
_MAY_BE_ABSENT = re.compile("vessel|intensities|fifth ventricle|chiasm|plexus")
_LONG_CODES = GAP_CODES[np.abs(GAP_CODES) > 700]
_ROWS_NAMED = 3
NO_LIMITS = (np.nan, np.nan, -np.inf, np.inf, np.nan, np.nan)


def describe_rows(causes: Any, index: Any) -> str:
    """A line for each of the first few rows that have a cause."""
    rows = np.flatnonzero(causes != "")
    lines = [f"Row {index[k]}: {causes[k]}" for k in rows[:_ROWS_NAMED]]
    if rows.size > _ROWS_NAMED:
        lines.append(f"and {rows.size - _ROWS_NAMED} more.")
    return "".join(f"\n  {line}" for line in lines)


def _typical(ordered: Floats) -> Floats:
    """A robust centre and SD of sorted columns. Means of ranks hold no one person's value."""
    count = np.count_nonzero(~np.isnan(ordered), axis=0)
    ranks = np.outer([0.2, 0.5, 0.8], count).round().astype(np.intp)
    sums = np.zeros((len(ordered) + 1, len(count)), order="F")
    np.cumsum(ordered, axis=0, out=sums[1:])
    sums = np.take_along_axis(sums, ranks, 0)
    below, above = np.diff(sums, axis=0) / np.diff(ranks, axis=0).clip(1)
    # In a normal distribution these two means are 0.79 SD apart.
    return np.where(count >= _FEWEST, [(below + above) / 2, (above - below) / 0.79], np.nan)


@lru_cache(maxsize=2**15)
def may_be_absent(name: Any) -> bool:
    """Whether a column is of a structure that some people lack, so that 0 is a true value."""
    return bool(_MAY_BE_ABSENT.search(structure_of(name)))


def size_limits(centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest value of a positive measure."""
    factor = np.maximum(np.exp(_LOG_SPREADS * np.minimum(spread / centre, 2)), _LEAST_FACTOR)
    return centre / factor, centre * factor


def _limits(values: Floats, names: list[Any], is_region: Mask) -> Floats:
    """The rows of `Screen.limits`."""
    count = np.count_nonzero(~np.isnan(values), axis=0)
    # Negative values are measurements, as z-scores are, unless they are codes or a few strays.
    is_positive, has_negatives = np.ones(len(names), bool), (values < 0).any(axis=0)
    for k in np.flatnonzero(has_negatives):
        negative, positive = (values[sign * values[:, k] > 0, k] for sign in (-1, 1))
        are_codes = np.isin(negative, GAP_CODES).all() and not are_signs(values[:, k])
        are_few = 20 * negative.size <= positive.size
        # A score such as a difference runs on through zero.
        are_codes &= is_region[k] or not (negative.max() == -1 and (values[:, k] == 0).any())
        is_positive[k] = are_codes or (are_few and 4 * positive.min() > positive.mean())
    # A scaler has mapped such a region to the range from 0 to 1.
    ends = np.fmin.reduce(values), np.fmax.reduce(values) - 1
    is_positive &= ~(is_region & (np.abs(ends) < 1e-9).all(axis=0))
    ordered = np.sort(np.where(is_positive & (values <= 0), np.nan, values), axis=0)
    centre, spread = _typical(ordered)
    is_named = np.array([bool(structure_of(name)) for name in names], bool)
    is_absent = np.array(list(map(may_be_absent, names)), bool)
    is_absent |= 2 * np.count_nonzero(values > 0, axis=0) <= count

    # A size stands clear of zero. Lesion loads and some markers have values all the way down.
    smallest = ordered[:20]
    is_clear = np.fmin.reduce(smallest, initial=np.inf) > np.fmax.reduce(smallest, initial=0) / 4
    is_clear |= centre > np.where(is_named, _STEADY / 2, _STEADY) * spread
    is_score = ~(smallest % 1 > 0).any(axis=0) & (centre <= _LARGEST_SCORE)
    has_floor = is_positive & (is_clear | is_region & (is_named | has_negatives))
    has_scale = is_positive & (spread > 0) & ~is_absent & ~(is_score & (centre < _FEWEST))
    low, high = np.where(has_floor, 0, -np.inf), np.full(len(names), np.inf)
    least, high[has_scale] = size_limits(centre[has_scale], spread[has_scale])
    low[has_scale] = np.where((is_clear & ~is_score)[has_scale], least, low[has_scale])
    for k in np.flatnonzero(~is_named):
        if known := possible_range(names[k], values[:, k]):
            low[k], high[k] = known
            # An earlier step of the caller's has adjusted a score, to just beyond its scale.
            beyond = np.abs(values[values[:, k] % 0.5 > 0, k] / high[k] - 0.5)
            if low[k] == 0 and high[k] < np.inf and ((beyond > 0.5) & (beyond < 0.6)).any():
                low[k], high[k] = -high[k] / 2, 1.5 * high[k]
    ranks, last = np.arange(_FEWEST)[:, None], (~np.isnan(ordered)).sum(axis=0) - 1
    tails = [
        np.take_along_axis(ordered, rows.clip(0, last.clip(0)), 0).mean(axis=0)
        for rows in (ranks, last - ranks)
    ]
    centre = np.where(count > 0, np.nan_to_num(centre), np.nan)
    return np.array([centre, spread, low, high, *np.where(last >= _FEWEST, tails, np.nan)])


class Screening(NamedTuple):
    """A table without its `impossible` values, and why each row is refused, or ``""``."""

    table: pd.DataFrame
    impossible: dict[Any, list[Any]]
    causes: NDArray[Any]

    @property
    def notes(self) -> list[str]:
        """The impossible values, counted by column."""
        counts = (
            f"{name} {len(values)} ({some_of(dict.fromkeys(map(cell_text, values)), 3)})"
            for name, values in self.impossible.items()
        )
        return (
            [f"Impossible values, taken as missing: {some_of(counts, 8)}."]
            if self.impossible
            else []
        )

    def accepted(self) -> pd.DataFrame:
        """The table, unless a row is refused."""
        n_refused = np.count_nonzero(self.causes != "")
        if n_refused:
            raise UnlikeTrainingError(
                f"{n_refused} of {len(self.causes)} rows are unlike the training rows. Correct or "
                f"drop them.{describe_rows(self.causes, self.table.index)}",
                self.causes,
            )
        for note in self.notes:
            warnings.warn(note, ImpossibleValueWarning, stacklevel=2)
        return self.table


@dataclass(frozen=True)
class Screen:
    """What each of a model's columns can hold, before any adjustment.

    `measures` has the role of a column that is no region. `levels` are the categories, among which
    ``""`` is a site that was left empty. `limits` has six rows: each column's centre and spread,
    its lowest and highest possible value, and the means of its five lowest and highest in training.
    A centre of NaN marks a column that is not used.
    """

    names: list[Any]
    measures: list[str]
    levels: dict[Any, list[str]]
    limits: Floats

    @classmethod
    def fit(cls, table: pd.DataFrame, known: Provenance) -> Self:
        """Learn from the training rows."""
        names, values = table.columns.tolist(), _numbers(table)[0]
        measures = column_measures(names, mean_and_sd(values)[0], known)
        is_region = np.array([measure not in ROLES for measure in measures], bool)
        limits = _limits(values, names, is_region)
        levels = {}
        for k in np.flatnonzero(~is_region):
            name, column = names[k], table.iloc[:, k]
            if measures[k] == SITE or is_category(name, column):
                limits[:, k] = NO_LIMITS
            elif age_sex_or_head_size(name) == "sex" and (column.dropna() % 1 == 0).all():
                column = column.mask((column < limits[2, k]) | (column > limits[3, k]))
            else:
                continue
            found = set(level_names(column))
            levels[name] = sorted(one or "" for one in found if one or measures[k] == SITE)
        return cls(names, measures, levels, limits)

    def reading(self, modalities: Any) -> Self:
        """The screen of a model that reads only these modalities, or with None all."""
        limits = self.limits.copy()
        if modalities:
            limits[0, [modality_of(name) not in modalities for name in self.names]] = np.nan
        return replace(self, limits=limits)

    def select(self, X: pd.DataFrame) -> pd.DataFrame:
        """The columns of `X` under the names and in the order that `fit` saw."""
        if X.columns.tolist() == self.names:
            return X
        X = X.rename(columns=self.spellings(X.columns))
        return in_order(X, self.names)

    def spellings(self, columns: Iterable[Any]) -> dict[Any, Any]:
        """The model's name for each column that differs only in case or by a fitting prefix."""
        given, found = set(columns), {}
        wanted = defaultdict(list)
        for name, measure in zip(self.names, self.measures, strict=True):
            if name not in given:
                wanted[simplify(split_feature(name)[1])].append((name, measure))
        for column in given.difference(self.names):
            prefix, rest = split_feature(column)
            alike = [
                name
                for name, measure in wanted[simplify(rest)]
                if _agrees(prefix.lower(), modality_of(name).lower(), measure)
            ]
            if len(alike) == 1:
                found[column] = alike[0]
        counts = Counter(found.values())
        return {column: name for column, name in found.items() if counts[name] == 1}

    def renamed(self, table: pd.DataFrame, known: Provenance) -> pd.DataFrame:
        """Another study's table under the model's names. Columns of another measure are refused."""
        spellings, own = self.spellings(table), dict(zip(self.names, self.measures, strict=True))
        columns = list(known.measures)
        measures = column_measures(columns, np.zeros(len(columns)), known)
        for column, measure in zip(columns, measures, strict=True):
            fitted = own.get(spellings.get(column, column), UNKNOWN)
            stated, wanted = (set(measure_named(one).prefixes) for one in (measure, fitted))
            if stated and wanted and stated.isdisjoint(wanted):
                raise ValueError(f"{column!r} holds {measure}, but training had {fitted}.")
        return table.rename(columns=spellings)

    def read(self, X: pd.DataFrame, *, any_site: bool = False) -> Screening:
        """Apply the rule to each row."""
        table = self.select(X)
        values, is_text = _numbers(table)
        impossible, in_other_units = self._judge(values)
        causes = np.full(len(table), "", object)
        # Beside an impossible zero, the others show no measurement either.
        zeros = (values == 0) & (impossible & (values == 0)).any(axis=1)[:, None]
        causes[self._are_empty(impossible | zeros | np.isnan(values))] = (
            "Too few features were measured. Give at least a quarter of one modality, and a tenth "
            "of all."
        )
        for columns, rows in in_other_units:
            beyond = columns[impossible[np.ix_(rows, columns)].any(axis=0)]
            named = beyond if beyond.size else columns
            impossible[np.ix_(rows, columns)] = False
            causes[rows] = (
                f"{some_of([self.names[k] for k in named], 2)}: on another scale than in "
                "training. Check the units, the measure and the codes for missing values."
            )
        for k in np.flatnonzero(is_text.any(axis=0) & ~np.isnan(self.limits[0])):
            causes[is_text[:, k]] = (
                f"The column {self.names[k]!r} holds text, but training had numbers. Give the "
                "same numbers as codes, and leave missing values empty."
            )
        for name, levels in self.levels.items():
            k = np.intp(self.names.index(name))
            found = pd.Index(level_names(table[name]), object)
            unknown = ~found.fillna("").isin(levels) & ~impossible[:, k]
            if self.measures[k] == SITE:
                causes[unknown & (not any_site)] = (
                    "The site is empty or was not in training. Check its spelling; for a new site, "
                    "use `nimdtl adapt`."
                )
            elif names_a_site(name) or age_sex_or_head_size(name) == "sex":
                causes[unknown & found.notna()] = (
                    f"The column {name!r} has a value other than {levels}, which training had. "
                    "Use the same codes, in every row."
                )
            else:
                impossible[:, k] = unknown & found.notna()
        counted = {
            self.names[k]: table.iloc[impossible[:, k], k].tolist()
            for k in np.flatnonzero(impossible.any(axis=0))
        }
        return Screening(table.mask(impossible) if counted else table, counted, causes)

    def _judge(self, values: Floats) -> tuple[Mask, list[tuple[Rows, Mask]]]:
        """The impossible values; and each set of columns, with its rows that are in other units."""
        centre, spread, low, high = self.limits[:4]
        is_steady = (low > 0) & (centre > _STEADY * spread)
        distance = np.abs(values - centre) / np.where(spread > 0, spread, np.inf)
        impossible = (values < low) | (values > high)
        is_code = impossible | (is_steady & (distance > _FAR))
        is_code[is_code] = np.isin(values[is_code], _LONG_CODES)
        impossible |= is_code
        is_number = (values > 0) & ~is_code
        found = []
        for measure, columns in self._sets():
            x, off = values[:, columns], (impossible & is_number)[:, columns]
            units = ranges_of(self.names[columns[0]]) if len(columns) == 1 else ()
            if (low[columns[0]], high[columns[0]]) in units:
                off &= np.any([(x >= least) & (x <= most) for least, most in units], axis=0)
            elif measure in ROLES:  # Zero is the floor of a score, or of an assay.
                impossible[:, columns] &= x != 0
            elif len(columns) >= _QUORUM:
                change, typical = measure_named(measure).most_change, centre[columns]
                is_multiple = (x > change * typical) | (x < typical / change)
                off |= is_multiple & is_steady[columns] & is_number[:, columns]
                off |= (distance[:, columns] > 4 * _FAR) & (low[columns] < 0)
            judged = ~np.isnan(x) & (spread[columns] > 0) & (off | ~impossible[:, columns])
            # Two regions that are a thousandfold off show another unit, and no failed scan.
            row, k = np.divmod(np.flatnonzero(off & impossible[:, columns]), len(columns))
            ratio = x[row, k] / np.where(centre, centre, 1)[columns[k]]
            decades = np.abs(np.log10(np.abs(ratio) + 1e-9))
            n_far = np.bincount(row[np.abs(decades - 3) < 0.5], minlength=len(x))
            most = 2 * (off & judged).sum(axis=1) > judged.sum(axis=1)
            found.append((columns, most | (n_far > 1)))
        return impossible, [(columns, rows) for columns, rows in found if rows.any()]

    def _sets(self) -> Iterator[tuple[str, Rows]]:
        """The columns that share their units: the regions of one measure, or any other alone."""
        for (_, measure), members in region_sets(self.names, self.measures).items():
            for columns in members[:, None] if measure in ROLES else [members]:
                yield measure, columns

    def _are_empty(self, missing: Mask) -> Mask:
        used = ~np.isnan(self.limits[0])
        regions = used & ~np.isin(self.measures, ROLES)
        used = regions if regions.any() else used & np.isin(self.measures, CLINICAL)
        if not used.any():
            return np.zeros(len(missing), bool)
        measured = ~missing[:, used]
        modalities = modality_columns(list(compress(self.names, used)), used.sum()).values()
        best = np.max([measured[:, columns].mean(axis=1) for columns in modalities], axis=0)
        return (best < _SHARE_OF_A_MODALITY) | (measured.mean(axis=1) < _SHARE_OF_ALL)

    def check_batch(self, X: pd.DataFrame, called: str, *, any_site: bool = False) -> Screening:
        """Also refuse a whole column in other units or codes: its rows that pass are wrong too."""
        table = self.select(X)
        screening, values = self.read(table, any_site=any_site), _numbers(table)[0]
        centre, spread, low, high, least, most = self.limits
        typical = _typical(np.sort(np.where(values > 0, values, np.nan), axis=0))[0]
        is_score = np.array([bool(ranges_of(name)) for name in self.names], bool) & (low <= 0)
        is_judged = (np.isin(self.measures, ROLES) | (centre > _STEADY * spread)) & ~is_score
        wrong = is_judged & (high < np.inf) & ((typical > 5 * centre) | (5 * typical < centre))
        # A batch of patients can be far from the centre, but training had people like them.
        wrong &= (typical < least) | (typical > most)
        is_far = (low > 0) & (np.abs(typical - centre) > _FAR * spread)
        for measure, columns in self._sets():
            if measure in (CLINICAL, CONFOUND):
                name = self.names[columns[0]]
                given = table[name].notna() & ~table[name].isin([*GAP_CODES, *range(-9, 0)])
                odd = screening.table[name].isna()
                if name in self.levels and not names_a_site(name):
                    odd |= ~np.isin(level_names(table[name]), self.levels[name])
                wrong[columns] |= (given & odd).sum() >= max(_QUORUM, len(table) / 5)
            elif measure_named(measure).most_change <= 2 and is_far[columns].mean() > 0.5:
                wrong[columns] |= is_far[columns]
        if wrong.any():
            raise ValueError(
                f"In {called}, {some_of(compress(self.names, wrong))}: on another scale than in "
                "training, or with other codes. Give the same measure, in the same units and codes."
            )
        return screening

    def at_site(self, site: str | None) -> Self:
        """The screen that takes this site alone, or with None no column of sites."""
        kept = [site is not None or measure != SITE for measure in self.measures]
        sites = compress(self.names, np.isin(self.measures, SITE))
        levels = self.levels | {name: [str(site)] for name in sites}
        names = list(compress(self.names, kept))
        levels = {name: one for name, one in levels.items() if name in names}
        return type(self)(names, list(compress(self.measures, kept)), levels, self.limits[:, kept])


def _agrees(prefix: str, own: str, measure: str) -> bool:
    """Whether a column with this prefix can be the model's column, which has its `own`."""
    if prefix in ("", own, measure):
        return True
    is_plain = own in ("", TABLE)
    return is_plain and (measure == UNKNOWN or prefix in (TABLE, *measure_named(measure).prefixes))


def _numbers(table: pd.DataFrame) -> tuple[Floats, Mask]:
    """A table as numbers, and where it holds other text."""
    is_number = np.array([kind.kind in "biuf" for kind in table.dtypes.tolist()], bool)
    is_text = np.zeros(table.shape, bool)
    if is_number.all():
        values = table.to_numpy(float, na_value=np.nan)
    else:
        values = np.empty(table.shape)
        values[:, is_number] = table.loc[:, is_number].to_numpy(float, na_value=np.nan)
    for k in np.flatnonzero(~is_number):
        cells = table.iloc[:, k].astype(object)
        values[:, k] = pd.to_numeric(cells, errors="coerce")
        is_text[:, k] = np.isnan(values[:, k]) & cells.notna()
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"Row {row} of {table.columns[column]!r} is infinite. Use NaN if missing.")
    return values, is_text


def in_order(X: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    """A table's columns in the order that `fit` saw. Other columns are refused."""
    if X.columns.tolist() == list(names):
        return X
    differing = set(X.columns) ^ set(names)
    if differing:
        raise ValueError(
            "The feature names should match those that were passed during fit, but "
            f"{len(differing)} differ, such as {sorted(map(str, differing))[:5]}. "
            "Use the atlas and the columns that the model was fitted with."
        )
    return take_columns(X, names)
