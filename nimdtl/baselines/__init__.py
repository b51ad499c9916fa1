"""The papers' comparison methods, which take a whole cohort, and every model by name."""

from nimdtl.baselines._base import ColumnScorer as ColumnScorer
from nimdtl.baselines._catalogue import (
    MODEL_NAMES,
    MODEL_SETS,
    describe_model,
    expand_names,
    make_model,
)
from nimdtl.baselines._catalogue import SURVIVAL_MODELS as SURVIVAL_MODELS
from nimdtl.baselines._catalogue import main_model_of as main_model_of
from nimdtl.baselines._clinical import ClinicalClassifier, ClinicalSurvival
from nimdtl.baselines._clinical import as_numbers as as_numbers
from nimdtl.baselines._clinical import clinical_table as clinical_table
from nimdtl.baselines._domain_adaptation import (
    FLDAClassifier,
    IWClassifier,
    SUBAClassifier,
    TCAClassifier,
    TrAdaBoostClassifier,
)
from nimdtl.baselines._domain_adaptation import StumpScorer as StumpScorer
from nimdtl.baselines._linear import (
    AuxiliaryOnlyClassifier,
    LogisticClassifier,
    PooledClassifier,
    SignatureClassifier,
    SignatureSurvival,
    SVMClassifier,
    TargetOnlyClassifier,
    TargetOnlySurvival,
)
from nimdtl.baselines._mkl import MKLClassifier
from nimdtl.baselines._mkl import MultiKernelScorer as MultiKernelScorer
from nimdtl.baselines._normative import NormativeModel
from nimdtl.baselines._restricted import RestrictedClassifier

__all__ = [
    "MODEL_NAMES",
    "MODEL_SETS",
    "AuxiliaryOnlyClassifier",
    "ClinicalClassifier",
    "ClinicalSurvival",
    "FLDAClassifier",
    "IWClassifier",
    "LogisticClassifier",
    "MKLClassifier",
    "NormativeModel",
    "PooledClassifier",
    "RestrictedClassifier",
    "SUBAClassifier",
    "SVMClassifier",
    "SignatureClassifier",
    "SignatureSurvival",
    "TCAClassifier",
    "TargetOnlyClassifier",
    "TargetOnlySurvival",
    "TrAdaBoostClassifier",
    "describe_model",
    "expand_names",
    "make_model",
]
