"""A region, its value and a probability, in a clinician's words."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from scipy.special import ndtr

from nimdtl._features import UNKNOWN, measure_named, structure_of
from nimdtl._utils.feature_names import TABLE, modality_of, split_feature
from nimdtl.atlases import parse_region


@dataclass(frozen=True)
class Column:
    """A feature's name, its `kind` of measure, and the words for a `low` and a `high` value."""

    name: str
    kind: str
    low: str
    high: str
    is_hippocampus: bool = False

    def compared(self, difference: float) -> str:
        return self.low if difference < 0 else self.high

    def against_controls(self, z: float) -> str:
        """``smaller than 98% of controls``."""
        return f"{self.compared(z)} than {percent(min(ndtr(abs(z)), 0.99))} of controls"


def percent(share: float) -> str:
    """A whole percentage, which never claims certainty."""
    whole = round(100 * share)
    return "under 1%" if whole < 1 else "over 99%" if whole > 99 else f"{whole}%"


def value_text(value: Any) -> str:
    """A value of the participants table, without needless decimals."""
    if pd.isna(value):
        return "missing"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _column(column: Any, modality: str, measure: str) -> Column:
    region, structure = parse_region(column), structure_of(column)
    is_size = modality == "gm" and "volume" in measure
    # Grey matter within a ventricle's outline is not that ventricle's size.
    words = measure_named("density" if is_size and "ventricle" in structure else measure).words
    kind = {"fdg": "FDG uptake", UNKNOWN: "" if modality == TABLE else modality}.get(
        measure, measure
    )
    if modality == "gm" and measure != UNKNOWN:
        kind = f"grey matter {measure}"
    return Column(str(region or split_feature(column)[1]), kind, *words, structure == "hippocampus")


def describe_columns(measures: dict[Any, str], lone_modality: str) -> dict[Any, Column]:
    """Words for each column. Columns that would read the same keep their own names."""
    found = {}
    for column, measure in measures.items():
        modality = modality_of(column) or ("" if measure == "clinical" else lone_modality)
        found[column] = _column(column, modality, measure)
    count = Counter((one.name, one.low) for one in found.values())
    return {
        column: one if count[one.name, one.low] == 1 else replace(one, name=str(column))
        for column, one in found.items()
    }
