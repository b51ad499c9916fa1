"""Which numbers in a column cannot be measurements, and which may be missing-value codes."""

from typing import Any

import numpy as np

from nimdtl._utils.types import Floats, Mask
from nimdtl.domains._quantities import ADNI_GAP_CODES, GAP_CODES, Range, ranges_of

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
    present = values[~np.isnan(values)]
    if are_signs(present):
        return None
    plain = present[~np.isin(present, GAP_CODES) & (present != 0)]
    for low, high in ranges_of(name):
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
