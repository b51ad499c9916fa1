"""Transfer models on tables of regions."""

from nimdtl.classifiers._mdtl import MDTCClassifier, MDTLClassifier
from nimdtl.classifiers._ot import OTTransferClassifier
from nimdtl.classifiers._stage import StageTransferClassifier, StageTransferSurvival

# isort: split
# For other sub-packages only.
from nimdtl.classifiers._mdtl import MDTLSettings as MDTLSettings
from nimdtl.classifiers._ot import OTSettings as OTSettings
from nimdtl.classifiers._ot import replay_transport as replay_transport
from nimdtl.classifiers._ot_parts import EstimatorScorer as EstimatorScorer
from nimdtl.classifiers._ot_parts import RowTransform as RowTransform
from nimdtl.classifiers._ot_parts import TransportedScorer as TransportedScorer
from nimdtl.classifiers._ot_parts import VoteScorer as VoteScorer

__all__ = [
    "MDTCClassifier",
    "MDTLClassifier",
    "OTTransferClassifier",
    "StageTransferClassifier",
    "StageTransferSurvival",
]
