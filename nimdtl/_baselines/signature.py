"""The published signature by itself, as a baseline without training."""

from typing import Any

from nimdtl._baselines.base import Baseline
from nimdtl._utils.types import Floats
from nimdtl.base import LinearScorer, Scorer
from nimdtl.domains import Domains


def require_signature(weights: Floats) -> Floats:
    """Refuse the weights of a signature that matched no column."""
    if not weights.any():
        raise ValueError(
            "No column is a region of the signature. Name the columns after their regions, "
            "such as 'Left Hippocampus', and state their `measure` (--features volume=FILE), or "
            "give effects by column in `signature`."
        )
    return weights


class SignatureClassifier(Baseline):
    """A fixed average of the regions that the disease is known to affect, with no fitted weights.

    The target's labels set only the calibration, which never changes the ranking.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Not used.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    signature : "alzheimer" or dict, default="alzheimer"
        As in `StageTransferClassifier`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Examples
    --------
    >>> from nimdtl.baselines import SignatureClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30)
    >>> model = SignatureClassifier(cohort.target).fit(cohort.X, cohort.y)
    >>> model.signature_, set(model.measures_)
    ('alzheimer', {'volume'})
    """

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        signature: Any = "alzheimer",
        measure: Any = None,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.prior = prior
        self.signature = signature
        self.measure = measure

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats]:
        weights = require_signature(self._signature_weights(self.signature, X, domains))
        scorer = LinearScorer(domains.direction * weights)
        return scorer, scorer(X[domains.target != 0])
