"""A model of controls alone: their norms, and the signature's score among them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nimdtl._features import MIN_CONTROLS, Shared
from nimdtl._utils.types import Floats
from nimdtl.base import CohortModel, LinearScorer, Training
from nimdtl.domains import Domains, Normative, Task


@dataclass(eq=False, repr=False)
class NormativeModel(CohortModel):
    """Compare new people with controls. It needs no patients, and predicts no outcome.

    `nimdtl.adaptation.z_scores` gives the regions' z-scores; `decision_function` the signature's.

    Parameters
    ----------
    stages : list, optional
        All diagnoses from healthy to ill, if `y` has several in an order that cannot be inferred.
    signature : "alzheimer", dict or None, default="alzheimer"
        As in `nimdtl.StageTransferClassifier`.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".

    Examples
    --------
    >>> from nimdtl.datasets import make_cohort
    >>> study = make_cohort(40)
    >>> model = NormativeModel().fit(study.X[study.y == "NC"])
    >>> bool(model.decision_function(study.X[study.y == "AD"]).mean() > 1)
    True
    """

    _build_domains = Domains.of_controls

    stages: Any = None
    _: KW_ONLY
    signature: Any = "alzheimer"
    measure: Any = None

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the norms.

        Parameters
        ----------
        X : DataFrame
            The regions. Columns named ``confound__…`` or ``site__…`` are allowed for.
        y : array-like of shape (scans,), optional
            Diagnoses, of which the healthiest are the controls. By default everyone is one.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_outer(pd.DataFrame(X), ["control"] * len(X) if y is None else y, groups)

    def _fit_task(self, X: Any, y: Any, people: Any, fold: Shared) -> Training:
        features, domains = self._read_task(X, y, people, None, self.stages, None)
        controls = domains.target != 0
        if (n_people := np.unique(domains.person[controls]).size) < MIN_CONTROLS:
            raise ValueError(f"Norms need {MIN_CONTROLS} controls or more; got {n_people}.")
        Z = self._represent(features)
        weights = self._signature_weights(self.signature, Z, domains)
        weights /= np.std(Z[controls] @ weights, ddof=1) or 1
        self.scorer_ = LinearScorer(weights, -float(np.mean(Z[controls] @ weights)))
        self.calibration_ = (1.0, 0.0)
        return features, Z, domains

    @property
    def task_(self) -> Task:
        """What the model gives."""
        return Normative(self.target_, self.stages_, self.diagnosis_name_)

    def decision_function(self, X: Any) -> Floats:
        """Score each scan.

        Parameters
        ----------
        X : DataFrame
            The columns that `fit` saw. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (scans,)
            The signature's score, in SDs of the controls. It rises with the disease, and is 0
            for a model without a signature.
        """
        return self._score(X)
