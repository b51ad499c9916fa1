"""The tables of a comparison, as `compare` fills them and the report reads them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from nimdtl._features import Provenance, classifier_in
from nimdtl.domains import Contrast, Task

# The models that a comparison adds where the cohort has clinical columns, confounds or a site.
BRAIN_ONLY = "brain-only"
COMBINED = "brain+clinical"
CLINICAL_ONLY = "clinical-only"
CONFOUNDS_ONLY = "confounds-only"
ADDED_MODELS = (BRAIN_ONLY, COMBINED, CLINICAL_ONLY, CONFOUNDS_ONLY)
SIGNATURE, NORMS = "signature", "norms"
# The questions that are families of tests of their own.
ADDED_VALUE, MODALITY = "added value", "modality"
# Those of the test of added value.
N_PERMUTATIONS = 3999
BRAIN_SCORE = "brain score"
UNSEARCHED = (
    "There are too few regions to recognise repeat scans of one person.",
    "If the ids name scans and not people, the results are too good.",
)
# In the ledger, the reasons of an external cohort begin with this.
EXTERNAL_PREFIX = "external cohort: "


@dataclass(frozen=True)
class ModelRole:
    """What a model of a comparison is, settled when it is built.

    It `borrows` if it learns from people outside the target. Models that read the same features
    have equal `features`. `modalities` are the only ones that it reads, if it is so restricted.
    """

    description: str
    references: tuple[str, ...] = ()
    borrows: bool = False
    is_tuned_baseline: bool = False
    features: Any = None
    modalities: tuple[str, ...] = ()
    gives_ratios: bool = False


@dataclass(repr=False, eq=False)
class Results:
    """The data of a `nimdtl.evaluation.Comparison`, which documents each attribute."""

    summary: pd.DataFrame
    predictions: pd.DataFrame
    folds: pd.DataFrame
    comparisons: pd.DataFrame
    subgroups: pd.DataFrame
    regions: pd.DataFrame
    permutations: pd.DataFrame
    models: dict[str, Any]
    features: pd.DataFrame
    cohort: pd.DataFrame

    task: Task
    roles: dict[str, ModelRole]
    settings: dict[str, Any]
    masker: Any = None
    atlas: Any = None
    ledger: Any = None
    provenance: Provenance = field(default_factory=Provenance)
    notes: list[str] = field(default_factory=list)
    unadjusted: list[str] = field(default_factory=list)
    validation: Self | None = None
    look_alikes: pd.DataFrame = field(default_factory=pd.DataFrame)
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)
    decision_curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    clinical_weights: pd.DataFrame = field(default_factory=pd.DataFrame)
    quality: pd.DataFrame = field(default_factory=pd.DataFrame)
    follow_up: pd.DataFrame = field(default_factory=pd.DataFrame)
    adaptation: pd.DataFrame = field(default_factory=pd.DataFrame)
    further_comparisons: pd.DataFrame = field(default_factory=pd.DataFrame)
    risk_groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame)
    _other_inputs: dict[str, tuple[pd.DataFrame, Any]] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        """What models are compared by: ``"auc"``, or ``"c_index"`` for the time to conversion."""
        return self.task.measure

    @property
    def target(self) -> Contrast:
        """The negative and the positive side."""
        return self.task.target

    @cached_property
    def estimators(self) -> dict[str, Any]:
        """Each model's last step, fitted on everyone."""
        return {name: classifier_in(model) for name, model in self.models.items()}

    def __repr__(self) -> str:
        rates = ["sensitivity", "specificity"] if not self.task.is_timed else []
        table = self.summary[[self.measure + end for end in ("", "_low", "_high")] + rates]
        return f"{self.task}, {self.settings['protocol']}\n{table.round(3)}"

    def inputs(self, name: str) -> tuple[pd.DataFrame, Any]:
        """Give what one model read. A decoder may have a masker of its own.

        Parameters
        ----------
        name : str
            One of the models.

        Returns
        -------
        table : DataFrame
            Its features, confounds and site.
        masker : masker or None
            The fitted masker behind that table.
        """
        return self._other_inputs.get(name, (self.features, self.masker))
