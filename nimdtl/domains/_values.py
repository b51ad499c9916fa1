"""The ranges of common columns, and the codes that studies write for missing values.

ADNI writes -1 and -4. NACC writes -4, and eights or nines that fill the field: 9, 88, 999.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nimdtl._utils.feature_names import CLINICAL, TABLE, without_modality
from nimdtl._utils.types import Floats, Mask

Range = tuple[float, float]


class Quantity(NamedTuple):
    """A pattern for a column's name, and the possible values in each of the usual units."""

    names: str
    ranges: tuple[Range, ...]


# Patterns match a whole name in lower case, with single spaces between its words.
# Years and months.
_AGE = Quantity(r"(nacc|pt)?ageb?|age (at ?\w+|(in )?y(ea)?rs)", ((1, 120), (600, 1320)))
_SEX = Quantity(r"(pt|nacc)?(sex|gender)|m f|male|female", ((0, 2),))
# mL, litres and mm³.
_HEAD_SIZE = Quantity(
    r"[es]?tiv|(nacc|e)?icv|head size|(\w+ed ?)?(total ?)?intra ?cranial( ?vol(ume)?)?",
    ((500, 3000), (0.5, 3), (5e5, 3e6)),
)
AGE_SEX_AND_HEAD_SIZE = {"age": _AGE, "sex": _SEX, "head size": _HEAD_SIZE}
_QUANTITIES = (
    _AGE,
    _SEX,
    _HEAD_SIZE,
    Quantity(r"(pt)?educ?(at|ation)?( ?y(ea)?rs)?|years (of )?education|schooling", ((0, 40),)),
    Quantity(r"(nacc)?(mmse|moca)( ?(score|total))?|mmscore|mocatots", ((0, 30),)),
    Quantity(r"(global )?cdr( ?glob(al)?)?|cdglobal", ((0, 3),)),
    Quantity(r"cdr ?(sb|sob|sum)", ((0, 18),)),
    Quantity(r"adas( ?cog)? ?11|total11", ((0, 70),)),
    Quantity(r"adas( ?cog)? ?(13)?|totalmod|total13", ((0, 85),)),
    Quantity(r"faq( ?total)?|(nacc)?gds|gdtotal", ((0, 30),)),
    Quantity(r"naccudsd", ((1, 4),)),  # Its 8, behavioural impairment alone, is no stage.
    Quantity(r"ses", ((0, np.inf),)),
    Quantity(r"apoe ?e?4( (count|alleles|carrier|status))?|naccne4s", ((0, 2),)),
)
_SITE = Quantity(
    r"(\w+ )*(site|cent(er|re)|scanner|hospital|clinic|batch|cohort|study|manufacturer|vendor"
    r"|naccadc)( ?(id|no|nr|num|number|code|key|model))?",
    ((0, np.inf),),
)
# Columns of category codes, with their valid ranges.
_CATEGORIES = (
    Quantity(r"naccapoe", ((1, 6),)),
    Quantity(r"apoe( ?genotype)?", ((0, 6), (22, 44))),
    Quantity(r"(\w+ )*((pt)?race|ethnicity)( ?(id|code))?", ((0, np.inf),)),
    _SITE,
)

_FILLED = [int(digit * width) for digit in "789" for width in range(2, 8)]
_REASONS = [10**width - last for width in (2, 3, 4) for last in (2, 3, 4, 5)]
_WITH_DECIMALS = [
    float(f"{digit * width}.{digit * decimals}")
    for digit in "89"
    for width in range(1, 5)
    for decimals in range(1, 5)
]
_POSITIVE = np.array([8, 9, *_FILLED, *_REASONS, *_WITH_DECIMALS])
GAP_CODES = np.concatenate([[-1, -4, -7], _POSITIVE, -_POSITIVE])
ADNI_GAP_CODES = (-1, -4)


def _find(name: Any, among: tuple[Quantity, ...]) -> Quantity | None:
    words = " ".join(re.findall(r"[^\W_]+", without_modality(name, CLINICAL).casefold()))
    words = re.sub(r"^baseline | (bl|baseline)$", "", words)
    return next((one for one in among if re.fullmatch(one.names, words)), None)


@lru_cache(maxsize=2**15)
def ranges_of(name: Any) -> tuple[Range, ...]:
    """The values that a column of this name can hold, by unit; none if the name is not known."""
    known = _find(name, _QUANTITIES + _CATEGORIES)
    return known.ranges if known else ()


def names_a_category(name: Any) -> bool:
    """Whether the numbers in a column of this name stand for sites, genotypes or the like."""
    return _find(name, _CATEGORIES) is not None


def names_a_site(name: Any) -> bool:
    """Whether a column of this name holds sites or scanners."""
    return _find(name, (_SITE,)) is not None


def age_sex_or_head_size(name: Any) -> str | None:
    """Which of them a column of this name holds, or codes, as ``sex=m`` does."""
    own = without_modality(name, TABLE).partition("=")[0]
    return next((word for word, one in AGE_SEX_AND_HEAD_SIZE.items() if _find(own, (one,))), None)


# With fewer of its values in a range, a column is in other units, or standardised.
_SHARE_IN_RANGE = 0.9
# Fewer values are not enough to estimate a column's usual range.
_FEWEST = 5
_REPEATS = 3
_LARGEST_COUNT = 10
# In powers of ten, between the largest size in one unit and the smallest in another.
_UNIT_GAP = 2


def possible_range(name: Any, values: Floats) -> Range | None:
    """What this column can hold, if its name is known and its values agree with the name."""
    if not (ranges := ranges_of(name)) or are_signs(values):
        return None
    plain = values[~np.isnan(values) & ~np.isin(values, GAP_CODES) & (values != 0)]
    for low, high in ranges:
        if np.count_nonzero((plain >= low) & (plain <= high)) >= _SHARE_IN_RANGE * plain.size:
            return low, high
    return None


def impossible_values(name: Any, values: Floats) -> Mask:
    """The values that a column of this name cannot hold, such as an age of 999."""
    low, high = possible_range(name, values) or (-np.inf, np.inf)
    return (values < low) | (values > high)


def needs_checking(sizes: Floats) -> Mask:
    """The columns whose range could hold a missing-value code or two units."""
    low, high = np.fmin.reduce(sizes, initial=np.inf), np.fmax.reduce(sizes, initial=-np.inf)
    spans_code = ((low <= GAP_CODES[:, None]) & (GAP_CODES[:, None] <= high)).any(axis=0)
    return (high / 10**_UNIT_GAP >= low) | spans_code


def impossible_labels(name: Any, values: Floats) -> Mask:
    """The numbers that are not diagnoses: ADNI's codes, and those beyond a known scale."""
    other_negatives = (values < 0) & ~np.isin(values, GAP_CODES)
    are_codes = not (are_signs(values) or other_negatives.any())
    return impossible_values(name, values) | (np.isin(values, ADNI_GAP_CODES) & are_codes)


def in_smaller_unit(values: Floats) -> Mask:
    """The sizes that are in mm³ beside others in mL: a thousand times those, with none between."""
    sizes = values[(values > 0) & np.isfinite(values)]
    if not sizes.size or sizes.max() / 10**_UNIT_GAP < sizes.min():
        return np.zeros(values.size, bool)
    sizes = np.sort(sizes)
    decades = np.log10(sizes)
    cut = np.diff(decades).argmax() + 1
    small, large = decades[:cut], decades[cut:]
    are_two = min(small.size, large.size) >= _REPEATS and large[0] - small[-1] > _UNIT_GAP
    return (values >= sizes[cut]) & (are_two and abs(large.mean() - small.mean() - 3) < 0.5)


def suspected_codes(values: Floats) -> list[float]:
    """The common missing-value codes that lie apart from a column's other values."""
    is_code = np.isin(values, GAP_CODES)
    if not is_code.any() or are_signs(values):
        return []
    rest = values[~is_code & np.isfinite(values)]
    if rest.size < _FEWEST:
        return []
    low, high = rest.min(), rest.max()
    commonest = np.unique(rest, return_counts=True)[1].max()
    found = []
    for code, count in zip(*np.unique(values[is_code], return_counts=True), strict=True):
        gap, repeats = max(low - code, code - high), count >= _REPEATS
        # 8 and 9 are codes only well above a scale: they may continue it, or be low scores.
        if 0 < code < _LARGEST_COUNT and code - high <= 2:
            continue
        is_far = high > low and gap > (high - low) * (0.15 if repeats else 1)
        is_spike = repeats and count > 2 * commonest and (gap > 0 or abs(code) > 100)
        if is_far or is_spike or code < 0 <= low:
            found.append(float(code))
    return found


def suspected_labels(labels: Floats) -> list[float]:
    """The common missing-value codes that do not continue the series of the other diagnoses."""
    found = np.unique(labels[~np.isnan(labels)])
    rest = found[~np.isin(found, GAP_CODES)]
    if rest.size < 2 or are_signs(found):
        return []
    step = max(np.diff(rest).max(), 1)
    return [
        float(code)
        for code in np.setdiff1d(found, rest)
        if code < 0 <= rest[0] or max(rest[0] - code, code - rest[-1]) > 2 * step
    ]


def are_signs(values: Floats) -> bool:
    """Whether the column is coded as -1 and 1, so that -1 is a real value."""
    found = set(np.unique(values[np.isfinite(values)]))
    return {-1, 1} <= found <= {-1, 0, 1}
