"""Stage transfer: borrow from the other stages as much as the target's own labels support."""

from typing import Any

from nimdtl._utils.types import Floats
from nimdtl.base import CohortClassifier, LinearScorer
from nimdtl.classifiers._stage.posterior import left_out_scores, posteriors
from nimdtl.classifiers._stage.transfer import StageTransfer
from nimdtl.domains import Domains


class StageTransferClassifier(StageTransfer, CohortClassifier):
    """A linear model that learns how much to borrow from the stages around the target.

    Two things become priors for the target's weights: the direction of change across the stages,
    and the published signature of the disease. The priors are averaged by their evidence
    (marginal likelihood) on the target's labels, so a useless one gets almost no weight.
    The fit is in closed form: there is no search, and no randomness.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses, from healthy to ill. By default taken from numbers, an ordered Categorical
        or the usual names.
    auxiliary : list of (negative, positive), optional
        Contrasts to borrow from in place of the stages' order. Empty means no other stage.
    prior : float or "empirical", optional
        The probability of the positive class that probabilities assume; by default 0.5.
    signature : "auto", "alzheimer", dict or None, default="auto"
        What is known before the study. "alzheimer" is the published regions of each known measure;
        "auto" takes them if the target's diagnoses are numbers, or stages of Alzheimer's disease.
        A dict gives each region's or column's change with
        the disease, in standard deviations, such as ``{"hippocampus": -1}``. A decoder also takes
        an image of those changes.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (1, features)
        The weights in `decision_function`, and their posterior standard deviations.
    transfer_ : float
        The share of the score, from 0 to 1, that comes from the other stages.
    shares_ : Series
        The shares of the ``signature``, the ``stages`` and the ``target``. They add up to 1.
    transfer_posterior_ : Series
        The posterior probability of each strength c. At 0 there is no transfer; otherwise c is
        about the correlation between the borrowed score and the target's labels.
    transfer_probability_ : float
        The posterior probability that c is not 0. It is 0.5 before the labels are seen.

    References
    ----------
    MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation, 4(3).

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort()
    >>> model = StageTransferClassifier(target=("sMCI", "pMCI")).fit(cohort.X, cohort.y)
    >>> model.transfer_probability_ > 0.99
    True
    """

    def __init__(
        self,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        *,
        prior: float | str | None = None,
        signature: Any = "auto",
        measure: Any = None,
    ) -> None:
        self.target = target
        self.stages = stages
        self.auxiliary = auxiliary
        self.prior = prior
        self.signature = signature
        self.measure = measure

    def _learn(self, X: Floats, domains: Domains) -> tuple[LinearScorer, Floats]:
        scorer, parts, deviation, person = self._transfer(X, domains, posteriors)
        return scorer, deviation + (left_out_scores(parts)[person] if parts else 0)
