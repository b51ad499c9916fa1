"""Which columns of a table are regions, if the user does not list them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._records import is_numeric, source_of
from nimdtl._utils.feature_names import some_of
from nimdtl.atlases import has_anatomical_word, parse_region
from nimdtl.domains import ranges_of

# A side as a word of its own, or joined to the start of the name, as CAT12 has it.
_SIDE = re.compile(r"(?<![a-z])(?:left|right|[lr]h?)(?![a-z])|^(?:left|right|[lr])", re.I)
_SAMPLE_ROWS = 50
_HIGHEST_SCORE = 100

# Limits on Cohen's d between two diagnoses. 2.5 is an AUC of 0.96.
_TELLING_SCORE, _TELLING_ATLAS, _TELLING_REGION = 2.5, 8.0, 25.0
_SMALLEST_CLASS = 15


def is_region(name: object) -> bool:
    """Tell whether the vocabulary knows a name as a region, or a measure of the whole brain."""
    region = parse_region(name)
    return region is not None and region.kind in ("region", "global")


def in_pairs(names: Iterable[str]) -> set[str]:
    """Return the names that differ from another in their side alone."""
    unsided = {name: _SIDE.sub("", name, 1) for name in names if _SIDE.search(name)}
    counts = Counter(unsided.values())
    return {name for name, rest in unsided.items() if counts[rest] > 1}


def choose_regions(
    cells: pd.DataFrame, names: list[str], paired: set[str], by_tool: bool, has_roles: bool
) -> list[str]:
    """Pick the regions among these columns, or ask.

    Known names are regions. An unknown one that is `paired` or names a part of the brain may be
    one too. It is taken in a file that a tool wrote, and pairs are where nothing else is unknown,
    unless the table also describes the people, as it does if it `has_roles`.
    """
    sample = cells.head(_SAMPLE_ROWS)
    known = [
        name for name in names if is_region(name) or ("_ROI-" in name and not parse_region(name))
    ]
    others = [name for name in names if name not in known and not parse_region(name)]
    describes_people = has_roles or any(map(ranges_of, others))
    unknown = [
        name
        for name in others
        if is_numeric(sample, name) and not (ranges_of(name) or _is_baseline_copy(name, cells))
        if not (known and _holds_scores(sample[name]))
    ]
    likely = [name for name in unknown if name in paired or has_anatomical_word(name)]
    if describes_people or not (by_tool or paired.issuperset(unknown)):
        taken, doubtful = [], likely
    else:
        taken, doubtful = likely, [name for name in unknown if name not in likely]
    # Beside measurements, a column Frontal or CSF of small whole numbers may be a test or a rating.
    whole = [name for name in known if name.isalpha() and _holds_scores(sample[name])]
    if whole and not all(_holds_scores(sample[name]) for name in known):
        doubtful += whole
    if doubtful or not (known or taken):
        raise ValueError(
            f"{source_of(cells)} has columns that may or may not be brain regions: "
            f"{some_of(doubtful or unknown or names, 12)}. Name the features with `columns` "
            "(--columns), as names or patterns such as 'lh_*'."
        )
    chosen = {*known, *taken}
    return [name for name in names if name in chosen]


def _is_baseline_copy(name: str, cells: pd.DataFrame) -> bool:
    return name.lower().endswith(("_bl", ".bl")) and name[:-3] in cells


def _holds_scores(cells: pd.Series) -> bool:
    """Tell whether a column has small whole numbers only, which no scan gives."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    return values.nunique() > 1 and bool(((values % 1 == 0) & (values <= _HIGHEST_SCORE)).all())


def refuse_giveaways(regions: pd.DataFrame, y: Any, asked: Collection[Any], remedy: str) -> None:
    """Refuse a column that separates the diagnoses almost perfectly, unless it was `asked` for.

    The limit is a difference of 25 standard deviations for a known or paired region, and 2.5 for
    an unknown name among such. Among unknown names it is 8, and twice the third largest.
    """
    numbers = regions.select_dtypes(["number", "bool"])
    gaps = _largest_gaps(numbers.astype(float), np.asarray(y))
    paired = in_pairs(map(str, numbers))
    unknown = [name for name in numbers if str(name) not in paired and not is_region(name)]
    limits = pd.Series(_TELLING_REGION, gaps.index)
    # Disease shows in many regions at once, and a copy of the label in one column.
    in_atlas = max(_TELLING_ATLAS, 2 * gaps.nlargest(3).min())
    limits[unknown] = _TELLING_SCORE if 2 * len(unknown) < len(gaps) else in_atlas
    if telling := [name for name in gaps.index[gaps >= limits] if name not in asked]:
        raise ValueError(
            "These columns give the diagnosis away. They separate two diagnoses almost perfectly, "
            f"as a score or an outcome would: {some_of(telling)}. As brain regions, they would "
            "inflate every model's accuracy. " + remedy
        )


def _largest_gaps(numbers: pd.DataFrame, y: np.ndarray) -> pd.Series:
    """Each column's largest standardised difference between two diagnoses."""
    groups = numbers.groupby(pd.factorize(y)[0])
    means = groups.mean().where(groups.count() >= _SMALLEST_CLASS).to_numpy()
    variances = groups.var().to_numpy()
    largest = np.zeros(numbers.shape[1])
    for one, other in combinations(np.flatnonzero(groups.size() >= _SMALLEST_CLASS), 2):
        # Rounding errors must not create a difference in a constant column.
        spread = np.sqrt((variances[one] + variances[other]) / 2) + 1e-9 * np.abs(means[one])
        with np.errstate(divide="ignore", invalid="ignore"):
            largest = np.fmax(largest, np.abs(means[one] - means[other]) / spread)
    return pd.Series(largest, numbers.columns)
