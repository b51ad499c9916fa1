"""Diagnoses and columns, named for readers."""

from typing import Any

from nimdtl._results import Results
from nimdtl._utils.feature_names import split_feature


def side_names(result: Results) -> tuple[str, str]:
    """The target's negative and positive side."""
    return result.task.name(result.target.negative), result.task.name(result.target.positive)


def region_label(column: Any) -> str:
    """A column's name: ``gm__Left Amygdala`` becomes ``Left Amygdala (gm)``."""
    if not isinstance(column, str):
        return f"Feature {column}"
    modality, region = split_feature(column)
    return f"{region} ({modality})" if modality and region else column
