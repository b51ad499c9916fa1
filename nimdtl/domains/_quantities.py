"""The valid ranges of common columns, and the codes that studies use for missing values.

ADNI writes -1 and -4. NACC writes -4, and eights or nines that fill the field: 9, 88, 999.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nimdtl._utils.feature_names import CLINICAL, TABLE, without_modality

Range = tuple[float, float]


class Quantity(NamedTuple):
    """A pattern for a column's name, and the possible values in each of the usual units."""

    names: str
    ranges: tuple[Range, ...]


# Patterns match a whole name in lower case, with single spaces between its words.
_AGE = Quantity(r"(nacc|pt)?ageb?|age (at ?\w+|(in )?y(ea)?rs)", ((1, 120),))
_SEX = Quantity(r"(pt|nacc)?(sex|gender)|m f|male|female", ((0, 2),))
# mL, litres and mm³.
_HEAD_SIZE = Quantity(
    r"e?tiv|(nacc|e)?icv|(estimated ?)?(total ?)?intra ?cranial ?vol(ume)?|head size",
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
