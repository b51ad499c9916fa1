"""What a comparison found: the data that passes from `evaluation` to `plotting` and `report`."""

from nimdtl._results._results import ADDED_MODELS as ADDED_MODELS
from nimdtl._results._results import BRAIN_ONLY as BRAIN_ONLY
from nimdtl._results._results import CLINICAL_ONLY as CLINICAL_ONLY
from nimdtl._results._results import COMBINED as COMBINED
from nimdtl._results._results import CONFOUNDS_ONLY as CONFOUNDS_ONLY
from nimdtl._results._results import EXTERNAL_PREFIX as EXTERNAL_PREFIX
from nimdtl._results._results import SIGNATURE as SIGNATURE
from nimdtl._results._results import ModelRole as ModelRole
from nimdtl._results._results import Results as Results
from nimdtl._results._results import Settings as Settings
