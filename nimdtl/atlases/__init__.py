"""Atlases: label images with a name for each region."""

from nimdtl.atlases._atlas import Atlas
from nimdtl.atlases._load import ATLAS_NAMES, load_atlas
from nimdtl.atlases._vocabulary import match_regions, paint_columns

# isort: split
# For other sub-packages only.
from nimdtl.atlases._anatomy import inferior_cerebellum as inferior_cerebellum
from nimdtl.atlases._anatomy import load_pons as load_pons
from nimdtl.atlases._anatomy import regions_by_overlap as regions_by_overlap
from nimdtl.atlases._anatomy import shared_voxels as shared_voxels
from nimdtl.atlases._atlas import pack as pack
from nimdtl.atlases._load import label_table_beside as label_table_beside
from nimdtl.atlases._vocabulary import current_name as current_name
from nimdtl.atlases._vocabulary import has_anatomical_word as has_anatomical_word
from nimdtl.atlases._vocabulary import parse_region as parse_region
from nimdtl.atlases._vocabulary import respellings as respellings
from nimdtl.atlases._vocabulary import values_by_region as values_by_region

__all__ = ["ATLAS_NAMES", "Atlas", "load_atlas", "match_regions", "paint_columns"]
