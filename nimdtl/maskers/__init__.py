"""Maskers: from scans in template space to a table of regions."""

from nimdtl.maskers._extraction import Extraction, ScanError
from nimdtl.maskers._modalities import (
    AmyloidMasker,
    FDGMasker,
    GMMasker,
    MultimodalMasker,
    TauMasker,
)

# isort: split
# For other sub-packages only.
from nimdtl.maskers._base import AtlasMasker as AtlasMasker
from nimdtl.maskers._making import NATIVE as NATIVE
from nimdtl.maskers._making import UNSMOOTHED as UNSMOOTHED
from nimdtl.maskers._making import WITHOUT_HEAD_SIZE as WITHOUT_HEAD_SIZE
from nimdtl.maskers._making import Making as Making
from nimdtl.maskers._making import best_stated as best_stated
from nimdtl.maskers._making import check_makings as check_makings
from nimdtl.maskers._making import files_of as files_of
from nimdtl.maskers._making import makings_of as makings_of
from nimdtl.maskers._making import tracer_in_name as tracer_in_name
from nimdtl.maskers._making import tracer_of as tracer_of
from nimdtl.maskers._modalities import PET_MASKERS as PET_MASKERS
from nimdtl.maskers._modalities import for_models as for_models
from nimdtl.maskers._modalities import modalities_of as modalities_of
from nimdtl.maskers._modalities import parts_of as parts_of
from nimdtl.maskers._quality import FULL_COVERAGE as FULL_COVERAGE
from nimdtl.maskers._quality import MIN_SCANS_FOR_OUTLIERS as MIN_SCANS_FOR_OUTLIERS
from nimdtl.maskers._quality import find_outliers as find_outliers
from nimdtl.maskers._reading import Scan as Scan
from nimdtl.maskers._reading import is_absent as is_absent
from nimdtl.maskers._reading import is_pattern as is_pattern
from nimdtl.maskers._reading import scan_columns as scan_columns

__all__ = [
    "AmyloidMasker",
    "Extraction",
    "FDGMasker",
    "GMMasker",
    "MultimodalMasker",
    "ScanError",
    "TauMasker",
]
