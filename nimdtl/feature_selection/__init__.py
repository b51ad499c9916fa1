"""Feature selectors that learn from the whole cohort."""

from nimdtl.feature_selection._anova import AnovaSelector
from nimdtl.feature_selection._mdtfs import MDTFSSelector
from nimdtl.feature_selection._rmltfl import RMLTFLSelector

# isort: split
# For other sub-packages only.
from nimdtl.feature_selection._choice import auc_noise as auc_noise
from nimdtl.feature_selection._choice import check_grid as check_grid
from nimdtl.feature_selection._mdtfs import MAX_FEATURES as MAX_FEATURES
from nimdtl.feature_selection._mdtfs import PENALTIES as PENALTIES
from nimdtl.feature_selection._mdtfs import MDTFSFolds as MDTFSFolds
from nimdtl.feature_selection._mdtfs import domain_signs as domain_signs
from nimdtl.feature_selection._mdtfs import given_penalties as given_penalties
from nimdtl.feature_selection._mdtfs import penalty_grid as penalty_grid

__all__ = [
    "AnovaSelector",
    "MDTFSSelector",
    "RMLTFLSelector",
]
