from .classifiers import MDTCClassifier as MDTCClassifier
from .classifiers import MDTLClassifier as MDTLClassifier
from .classifiers import OTTransferClassifier as OTTransferClassifier
from .classifiers import StageTransferClassifier as StageTransferClassifier
from .classifiers import StageTransferSurvival as StageTransferSurvival
from .decoding import MDTLDecoder as MDTLDecoder
from .decoding import OTTransferDecoder as OTTransferDecoder
from .decoding import RegionDecoder as RegionDecoder
from .decoding import StageTransferDecoder as StageTransferDecoder
from .decoding import StageTransferSurvivalDecoder as StageTransferSurvivalDecoder
from .evaluation import compare as compare
from .exceptions import UnlikeTrainingError as UnlikeTrainingError
from .maskers import AmyloidMasker as AmyloidMasker
from .maskers import FDGMasker as FDGMasker
from .maskers import GMMasker as GMMasker
from .maskers import MultimodalMasker as MultimodalMasker
from .maskers import TauMasker as TauMasker
from .persistence import load_model as load_model
from .persistence import save_model as save_model
from .workflows import adapt_model as adapt_model

__version__: str
