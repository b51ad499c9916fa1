"""Which columns of a table are regions, if the user does not list them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._records import is_numeric, source_of
from nimdtl._utils.feature_names import some_of
from nimdtl.atlases import has_anatomical_word, parse_region

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Words of the columns that a tool writes beside its regions.
_RECORD = re.compile(
    r"id|rid|ptid|\w*uid|lonisid|unnamed|index|visit|viscode|session|\w*(?<!cau)date|version|fsver"
    r"|\w*qc|quality|iqr|euler|snr|cnr|holes|fldstreng|e?tiv|icv|asf|mask|background|unknown|status"
)
# Words that show that a table also describes the people.
_CLINICAL = re.compile(
    r"days?|months?|years?|delay|time|event|age|sex|gender|male|female|educ\w*|pt(educat|gender)"
    r"|hand(ed\w*)?|ses|bmi|site|cent(er|re)|scanner|dx\w*|diag\w*|group|class|stage|target"
    r"|outcome|conver\w+|progress\w+|mmse|mmscore|moca|cdr\w*|adas\w*|faq|\w*vlt|bvmt|camcog"
    r"|gds\w*|npi\w*|ecog|m?pacc|ldeltotal|ace|wms|wais|cerad|fluency|recall|test|executive|updrs"
    r"|digitscor|trabscor|memory|score|rating|mta|battery|iq|grip|apoe|abeta|amyloid|p?tau|plasma"
)
# UK Biobank numbers all its fields alike, age and tests too: 21003-2.0, f.21003.2.0, p21003_i2.
_FIELD = re.compile(r"\d+-[0-3]\.\d+|p\d+_i[0-3](_a\d+)?|(f[._]|n_|[xX])\d{2,}[._][0-3][._]\d+")
_SIDE = r"(?:left|right|lh|rh|l|r)"
_SIDE_PLACES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?<![a-z\d]){_SIDE}$",
        rf"^{_SIDE}(?![a-z\d])",
        rf"(?<![a-z\d]){_SIDE}(?![a-z\d])",
        rf"^{_SIDE}",
    )
]
_SAMPLE_ROWS = 50
# This many columns in left and right pairs are an atlas. A few pairs may be eyes or hands.
_SMALLEST_ATLAS = 10
_SMALLEST_SERIES = 3
_HIGHEST_SCORE = 100

# Limits on Cohen's d between two diagnoses. 2.5 is an AUC of 0.96.
_TELLING_SCORE, _TELLING_SERIES, _TELLING_REGION = 2.5, 8.0, 25.0
_SMALLEST_CLASS = 15


def is_region(name: object) -> bool:
    """Tell whether the vocabulary knows a name as a region, or a measure of the whole brain."""
    region = parse_region(name)
    return region is not None and region.kind in ("region", "global")


def choose_regions(cells: pd.DataFrame, names: list[str], *, has_roles: bool) -> list[str]:
    """Pick the regions among these columns, or ask. `has_roles`: the table has a diagnosis too."""
    sample = cells.head(_SAMPLE_ROWS)
    known = list(filter(is_region, names))
    unknown = [name for name in names if parse_region(name) is None]
    clinical = {n for n in unknown if _has_word(n, _CLINICAL) or _is_baseline_copy(n, cells)}
    unknown = [
        name
        for name in unknown
        if name not in clinical and not _has_word(name, _RECORD) and is_numeric(sample, name)
    ]
    if known:
        clinical.update(name for name in unknown if _holds_scores(sample[name]))
        unknown = [name for name in unknown if name not in clinical]
    taken, doubtful = _sort_unknown(unknown, len(known), is_mixed=has_roles or bool(clinical))
    doubtful += filter(_FIELD.fullmatch, taken)
    # Beside measurements, a column Frontal or CSF of small whole numbers may be a test or a rating.
    whole = [name for name in known if name.isalpha() and _holds_scores(sample[name])]
    if whole and not all(_holds_scores(sample[name]) for name in known):
        doubtful += whole
    if doubtful:
        raise ValueError(
            f"{source_of(cells)} has columns that may or may not be brain regions: "
            f"{some_of(doubtful, 12)}. Name the features with `columns` (--columns), as names or "
            "patterns such as 'lh_*'."
        )
    if not known and not taken:
        raise ValueError(
            f"{source_of(cells)} has no columns of regions among {some_of(names, 12)}. "
            "Name the features with `columns` (--columns)."
        )
    chosen = {*known, *taken}
    return [name for name in names if name in chosen]


def _sort_unknown(names: list[str], n_known: int, *, is_mixed: bool) -> tuple[list[str], list[str]]:
    """Sort numeric columns with unknown names into regions and ambiguous columns."""
    taken, doubtful = [], []
    for pairs in _pairs(names):
        is_atlas = len(pairs) >= _SMALLEST_ATLAS and (not is_mixed or len(pairs) > n_known)
        is_whole_table = len(pairs) == len(names) > n_known
        if is_atlas or (not is_mixed and (is_whole_table or all(map(has_anatomical_word, pairs)))):
            taken += pairs
        else:
            doubtful += pairs
    # An unknown atlas may have unpaired regions too, in the midline.
    is_sure = is_mixed and not taken
    rest = _without(names, taken + doubtful)
    series = _series(rest)
    numbered = [name for one in series for name in one]
    # Next to named regions, or with unequal lengths, series may be test items or genetic PCs.
    if not n_known and not taken and len(set(map(len, series))) == 1:
        taken += numbered
    elif len(numbered) > n_known + len(taken):
        doubtful += numbered
    rest = _without(rest, taken + doubtful)
    return taken, doubtful + (list(filter(has_anatomical_word, rest)) if is_sure else rest)


def _pairs(names: list[str]) -> list[list[str]]:
    """Names that differ from another in their side alone, for each way of writing the side."""
    found = []
    for place in _SIDE_PLACES:
        unsided = {name: place.sub("", name, 1) for name in names if place.search(name)}
        counts = Counter(unsided.values())
        paired = [name for name, rest in unsided.items() if counts[rest] > 1]
        if not paired and place is not _SIDE_PLACES[-1] and len(unsided) >= _SMALLEST_ATLAS:
            paired = list(unsided)  # the table of one hemisphere
        if paired:
            found.append(paired)
            names = _without(names, paired)
    return found


def _series(names: Iterable[Any]) -> list[list[Any]]:
    """Names that differ in their numbers alone, such as f1, f2 and f3."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[re.sub(r"\d+", "", str(name))].append(name)
    return [one for one in by_stem.values() if len(one) >= _SMALLEST_SERIES]


def _without(names: Sequence[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [name for name in names if name not in unwanted]


def _has_word(name: str, words: re.Pattern[str]) -> bool:
    # Clinica's columns begin with the pipeline's name and group.
    name = name.rpartition("_ROI-")[2]
    # Both ways, to find the test in mPACC and in EcogPtMem.
    found = _WORD.findall(name) + re.findall("[A-Za-z]+", name)
    return any(words.fullmatch(word.lower()) for word in found)


def _is_baseline_copy(name: str, cells: pd.DataFrame) -> bool:
    return name.lower().endswith(("_bl", ".bl")) and name[:-3] in cells


def _holds_scores(cells: pd.Series) -> bool:
    """Tell whether a column has small whole numbers only, which no scan gives."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    return values.nunique() > 1 and bool(((values % 1 == 0) & (values <= _HIGHEST_SCORE)).all())


def refuse_giveaways(regions: pd.DataFrame, y: Any, asked: Collection[Any], remedy: str) -> None:
    """Refuse a column that separates the diagnoses almost perfectly, unless it was `asked` for."""
    numbers = regions.select_dtypes(["number", "bool"])
    gaps = _largest_gaps(numbers.astype(float), np.asarray(y))
    if not (gaps >= _TELLING_SCORE).any():
        return
    unknown = [name for name in numbers if not is_region(name)]
    paired = {name for pairs in _pairs(list(map(str, unknown))) for name in pairs}
    unknown = [name for name in unknown if str(name) not in paired]
    limits = pd.Series(_TELLING_REGION, gaps.index)
    # Disease shows in many regions at once, and a copy of the label in one column.
    limits[unknown] = max(_TELLING_SERIES, 2 * gaps.nlargest(3).min())
    numbered = {name for one in _series(unknown) for name in one}
    if 2 * (len(unknown) - len(numbered)) < len(gaps):
        limits[[name for name in unknown if name not in numbered]] = _TELLING_SCORE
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
