from ._adapt import adapt_model as adapt_model
from ._demo import run_demo as run_demo
from ._evaluate import DEFAULT_MODELS as DEFAULT_MODELS
from ._evaluate import evaluate_cohort as evaluate_cohort
from ._fit import extract_cohort as extract_cohort
from ._fit import fit_cohort as fit_cohort
from ._label import label_visits as label_visits
from ._predict import predict_cohort as predict_cohort
