"""A fitted model at another site, and one person against its controls."""

from nimdtl._features import Norms
from nimdtl.adaptation._adapt import Adaptation, ancestry_of
from nimdtl.adaptation._site import norms_of, stage_scores, z_scores

# isort: split
# For other sub-packages only.
from nimdtl.adaptation._adapt import adapt_table as adapt_table
from nimdtl.adaptation._adapt import adaptable as adaptable
from nimdtl.adaptation._adapt import adapted_decoder as adapted_decoder
from nimdtl.adaptation._adapt import refuse_other_scans as refuse_other_scans
from nimdtl.adaptation._site import SiteAdapter as SiteAdapter

__all__ = ["Adaptation", "Norms", "ancestry_of", "norms_of", "stage_scores", "z_scores"]
