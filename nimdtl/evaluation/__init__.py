"""Comparing models on the same folds of people, with statistics that allow for the folds."""

from nimdtl._utils.parallel import dask_cluster
from nimdtl.evaluation._compare import compare, permutation_test
from nimdtl.evaluation._folds import FoldError
from nimdtl.evaluation._result import Comparison

# isort: split
# For other sub-packages only.
from nimdtl.evaluation._result import check_figure_format as check_figure_format
from nimdtl.evaluation._result import notes_of_warnings as notes_of_warnings
from nimdtl.evaluation._result import results_folder as results_folder
from nimdtl.evaluation._result import write_results as write_results
from nimdtl.evaluation._tables import settings_of as settings_of

__all__ = [
    "Comparison",
    "FoldError",
    "compare",
    "dask_cluster",
    "permutation_test",
]
