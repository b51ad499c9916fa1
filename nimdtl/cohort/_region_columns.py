"""Which columns of a table are regions, if the user does not list them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._records import is_numeric, source_of
from nimdtl._utils.feature_names import some_of
from nimdtl.atlases import has_anatomical_word, parse_region
from nimdtl.domains import ranges_of

# A side as a word of its own, or joined to the start of the name, as CAT12 has it.
_SIDE = re.compile(r"(?<![a-z])(?:left|right|[lr]h?)(?![a-z])|^(?:left|right|[lr])", re.I)
# A few pairs may be eyes or hands.
_SMALLEST_ATLAS, _SMALLEST_SERIES = 10, 3
_SAMPLE_ROWS = 50
_HIGHEST_SCORE = 100

# Limits on Cohen's d between two diagnoses. 2.5 is an AUC of 0.96.
_TELLING_SCORE, _TELLING_REGION = 2.5, 25.0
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

    Known names are regions. Unknown ones are too, where their table shows an atlas: in a file
    that a tool wrote, as ten or more names that are `paired`, or as a series such as f1, f2, f3
    in a table with no other region. Other unknown names are left out, or asked about. A table
    that `has_roles`, such as the diagnosis, also describes the people.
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
    pairs = [name for name in unknown if name in paired]
    likely = [name for name in unknown if name in paired or has_anatomical_word(name)]
    is_atlas, are_most = len(pairs) >= _SMALLEST_ATLAS, len(pairs) > len(known)
    if describes_people:
        taken = pairs if is_atlas and are_most else []
    else:
        taken = likely if by_tool else pairs if is_atlas or (are_most and pairs == unknown) else []
    taken = taken or ([] if known else _series(unknown))
    # Beside an atlas, or among many unknown names, any of them may be a region in the midline.
    is_open = not describes_people and (by_tool or taken or len(unknown) > len(known))
    doubtful = [name for name in (unknown if is_open else likely) if name not in taken]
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


def _series(names: list[str]) -> list[str]:
    """Return the names that differ in a final number alone, if there is one such series."""
    stems = {name: found[1] for name in names if (found := re.fullmatch(r"(\D*)\d+", name))}
    long = [stem for stem, size in Counter(stems.values()).items() if size >= _SMALLEST_SERIES]
    return [name for name in stems if [stems[name]] == long]


def _is_baseline_copy(name: str, cells: pd.DataFrame) -> bool:
    return name.lower().endswith(("_bl", ".bl")) and name[:-3] in cells


def _holds_scores(cells: pd.Series) -> bool:
    """Tell whether a column has small whole numbers only, which no scan gives."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    return values.nunique() > 1 and bool(((values % 1 == 0) & (values <= _HIGHEST_SCORE)).all())


def refuse_giveaways(regions: pd.DataFrame, y: Any, asked: Collection[Any], remedy: str) -> None:
    """Refuse a column that separates the diagnoses almost perfectly, unless it was `asked` for.

    The limit is a difference of 25 standard deviations, or of 2.5 for an unknown name in a table
    of mostly known regions. A diagnosis counts if it has 15 rows.
    """
    numbers = regions.select_dtypes(["number", "bool"]).astype(float)
    groups = numbers.groupby(pd.factorize(np.asarray(y))[0])
    means = groups.mean().where(groups.count() >= _SMALLEST_CLASS)
    # Rounding errors must not create a difference in a constant column.
    gaps = (means.max() - means.min()) / (np.sqrt(groups.var().mean()) + 1e-9 * means.abs().max())
    paired = in_pairs(map(str, numbers))
    is_unknown = np.array(
        [str(name) not in paired and not is_region(name) for name in numbers], bool
    )
    limits = np.where(
        is_unknown & (2 * is_unknown.sum() < len(gaps)), _TELLING_SCORE, _TELLING_REGION
    )
    if telling := [name for name in gaps.index[gaps >= limits] if name not in asked]:
        raise ValueError(
            "These columns give the diagnosis away. They separate two diagnoses almost perfectly, "
            f"as a score or an outcome would: {some_of(telling)}. As brain regions, they would "
            "inflate every model's accuracy. " + remedy
        )
