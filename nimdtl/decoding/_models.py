"""A decoder for each of nimdtl's classifiers."""

from inspect import getdoc
from typing import Any, TypeVar

from nimdtl._composite import find_attribute
from nimdtl.classifiers import MDTLClassifier, OTTransferClassifier, StageTransferClassifier
from nimdtl.decoding._decoder import Decoder

_SECTIONS = """

Parameters
----------
masker : GMMasker, FDGMasker or MultimodalMasker, optional
    By default the one that suits a `Cohort`, and otherwise grey-matter volumes on CerebrA.
{parameters}
confounds : list of str, optional
    Columns of `X` whose effect is removed from the regions, such as age and head size.
site : str, optional
    The column of `X` that names the site, for ComBat.
covariates : list of str, optional
    Columns of `X`, such as clinical scores, to use as features. They enter no brain map.

See Also
--------
Decoder : The attributes, brain maps among them.
{classifier} : The model, and its references.

Examples
--------
>>> import tempfile
>>> from nimdtl import {decoder}
>>> from nimdtl.cohort import read_cohort
>>> from nimdtl.datasets import make_cohort, write_scans
>>> people = write_scans(make_cohort(5), tempfile.mkdtemp())  # simulated
>>> cohort = read_cohort(people, diagnosis="diagnosis", gm="gm", confounds=["age"])
>>> decoder = {decoder}(target=("sMCI", "pMCI")).fit(cohort)
>>> decoder.predict_risk(cohort).shape
(20,)
"""


Documented = TypeVar("Documented", bound=Decoder)


def _documented(decoder: type[Documented]) -> type[Documented]:
    """Complete a decoder's docstring with its classifier's parameters."""
    classifier: Any = decoder._model
    text = getdoc(classifier) or ""
    decoder.__doc__ = (decoder.__doc__ or "") + _SECTIONS.format(
        parameters=text.partition("Parameters\n----------\n")[2].partition("\nmeasure :")[0],
        classifier=classifier.__name__,
        decoder=decoder.__name__,
    )
    return decoder


@_documented
class MDTLDecoder(Decoder):
    """Multi-domain transfer learning (Cheng et al. 2017) on scans."""

    _model = MDTLClassifier

    def __init__(
        self,
        masker: Any = None,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        alpha_similarity: float | None = None,
        alpha_l1: float | None = None,
        alpha_l21: float | None = None,
        alpha_manifold: float | None = 0.0,
        strategy: int = 1,
        transfer_classifier: bool = True,
        C: float | None = None,
        auxiliary_weights: Any = None,
        kernel: str = "linear",
        degree: int = 3,
        balanced: bool = True,
        grid: str = "default",
        cv: int = 5,
        prior: float | str | None = None,
        random_state: Any = 0,
        tol: float = 1e-8,
        confounds: Any = None,
        site: str | None = None,
        covariates: Any = None,
    ) -> None:
        self.masker = masker
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.alpha_similarity = alpha_similarity
        self.alpha_l1 = alpha_l1
        self.alpha_l21 = alpha_l21
        self.alpha_manifold = alpha_manifold
        self.strategy = strategy
        self.transfer_classifier = transfer_classifier
        self.C = C
        self.auxiliary_weights = auxiliary_weights
        self.kernel = kernel
        self.degree = degree
        self.balanced = balanced
        self.grid = grid
        self.cv = cv
        self.prior = prior
        self.random_state = random_state
        self.tol = tol
        self.confounds = confounds
        self.site = site
        self.covariates = covariates


@_documented
class OTTransferDecoder(Decoder):
    """Transfer by optimal transport (Liu et al. 2022) on scans."""

    _model = OTTransferClassifier

    def __init__(
        self,
        masker: Any = None,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        selector: Any = None,
        reg: float | None = None,
        penalty: str | None = None,
        eta: float = 0.1,
        class_cost: float | None = None,
        mapping: str | None = None,
        strength: float | None = None,
        auxiliary_weight: float | None = None,
        direction: str = "to_auxiliary",
        kernel: str = "linear",
        degree: int = 3,
        C: float | None = None,
        estimator: Any = None,
        n_bags: int = 1,
        voting: str = "soft",
        cv: int = 5,
        prior: float | str | None = None,
        random_state: Any = 0,
        confounds: Any = None,
        site: str | None = None,
        covariates: Any = None,
    ) -> None:
        self.masker = masker
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.selector = selector
        self.reg = reg
        self.penalty = penalty
        self.eta = eta
        self.class_cost = class_cost
        self.mapping = mapping
        self.strength = strength
        self.auxiliary_weight = auxiliary_weight
        self.direction = direction
        self.kernel = kernel
        self.degree = degree
        self.C = C
        self.estimator = estimator
        self.n_bags = n_bags
        self.voting = voting
        self.cv = cv
        self.prior = prior
        self.random_state = random_state
        self.confounds = confounds
        self.site = site
        self.covariates = covariates


@_documented
class StageTransferDecoder(Decoder):
    """Stage transfer on scans. `std_img_` gives the uncertainty of `coef_img_`."""

    _model = StageTransferClassifier

    def __init__(
        self,
        masker: Any = None,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        signature: Any = "auto",
        confounds: Any = None,
        site: str | None = None,
        covariates: Any = None,
    ) -> None:
        self.masker = masker
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.prior = prior
        self.signature = signature
        self.confounds = confounds
        self.site = site
        self.covariates = covariates

    @property
    def std_img_(self) -> dict[Any, Any]:
        """The posterior standard deviation of each region's weight, by class."""
        return dict.fromkeys(self.classes_.tolist(), self._paint(self.regions_["weight_std"]))

    @property
    def transfer_(self) -> float:
        """The share of the model that came from the other stages, from 0 to 1."""
        return find_attribute(self.estimator_, "transfer_")

    @property
    def shares_(self) -> Any:
        """How much of the score comes from the signature, the other stages and the target."""
        return find_attribute(self.estimator_, "shares_")
