"""Removing age, sex, head size and site from the regions, inside the folds."""

from nimdtl.confounds._combat import ComBat
from nimdtl.confounds._pipeline import adjusted
from nimdtl.confounds._regressor import ConfoundRegressor

# isort: split
# For other sub-packages only.
from nimdtl.confounds._categories import CategoryCoder as CategoryCoder
from nimdtl.confounds._columns import ColumnAdjuster as ColumnAdjuster
from nimdtl.confounds._pipeline import AdjustedPipeline as AdjustedPipeline
from nimdtl.confounds._pipeline import adjusted_for as adjusted_for
from nimdtl.confounds._pipeline import adjustments as adjustments
from nimdtl.confounds._pipeline import clinical_categories as clinical_categories
from nimdtl.confounds._pipeline import fit_adjustments as fit_adjustments

__all__ = ["ComBat", "ConfoundRegressor", "adjusted"]
