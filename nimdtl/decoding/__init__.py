"""Models on scans, and their weights as brain maps."""

from nimdtl.base import region_contributions, region_effects
from nimdtl.decoding._decoder import (
    Decoder,
    MDTLDecoder,
    OTTransferDecoder,
    RegionDecoder,
    StageTransferDecoder,
    StageTransferSurvivalDecoder,
    SurvivalDecoder,
)

# isort: split
# For other sub-packages only.
from nimdtl.decoding._base import BaseDecoder as BaseDecoder
from nimdtl.decoding._base import fit_masker as fit_masker
from nimdtl.decoding._base import resolve_signature_images as resolve_signature_images
from nimdtl.decoding._base import roles_beside_scans as roles_beside_scans
from nimdtl.decoding._decoder import NormativeDecoder as NormativeDecoder

__all__ = [
    "Decoder",
    "MDTLDecoder",
    "OTTransferDecoder",
    "RegionDecoder",
    "StageTransferDecoder",
    "StageTransferSurvivalDecoder",
    "SurvivalDecoder",
    "region_contributions",
    "region_effects",
]
