"""A model that sees only some of the modalities, or one of the auxiliary tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nimdtl._features import Standardizer
from nimdtl._utils.types import Floats, Mask
from nimdtl.base import CohortClassifier, Scorer
from nimdtl.baselines._base import on_columns
from nimdtl.baselines._linear import TargetOnlyClassifier
from nimdtl.domains import Domains


@dataclass(eq=False, repr=False, kw_only=True)
class RestrictedClassifier(CohortClassifier):
    """Any nimdtl classifier, on some of the modalities or with one of its auxiliary tasks.

    `target`, `stages`, `auxiliary` and `prior` are this model's, not those of `estimator`.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.
    auxiliary : list of (negative, positive), optional
        Replaces the tasks derived from the stages. Empty means the target alone.
    prior : float or "empirical", optional
        The probability of the positive class that the calibration assumes; 0.5 by default.
    measure : str or dict, optional
        What columns hold whose names do not say: "volume", "thickness", "fdg", "amyloid" or "tau".
    estimator : nimdtl classifier, optional
        By default a `TargetOnlyClassifier`.
    modalities : list of str, optional
        Prefixes of the columns to use, such as ``["gm"]`` for ``gm__Left Hippocampus``. The other
        columns have no effect, not even on the filling of gaps.
    task : int, optional
        Keeps this auxiliary task alone, counting from 0 in the order of Cheng et al.'s Table 1.

    Attributes
    ----------
    support_ : ndarray of bool
        The columns of those modalities, except any that the model's own selection dropped.

    Examples
    --------
    >>> from nimdtl.baselines import RestrictedClassifier
    >>> from nimdtl.datasets import make_cohort
    >>> cohort = make_cohort(30, 2, modalities=("gm", "fdg"))
    >>> model = RestrictedClassifier(cohort.target, modalities=["fdg"]).fit(cohort.X, cohort.y)
    >>> (model.coef_[0] != 0).tolist()
    [False, False, True, True]
    """

    _prepares_as_others = False

    estimator: Any = None
    modalities: Sequence[str] | None = None
    task: int | None = None

    def _kept_columns(self) -> Mask:
        found = self._modalities()
        kept = np.full(self.n_features_in_, self.modalities is None)
        for modality in self.modalities or ():
            if modality not in found:
                raise ValueError(
                    f"No column is of the modality {modality!r}: the table has "
                    f"{', '.join(filter(None, found)) or 'no modality prefixes'}. Give several "
                    f"modalities, or name the columns like '{modality}__Left Hippocampus'."
                )
            kept[found[modality]] = True
        return kept

    def _read_cohort(self, X: Any, y: Any, groups: Any) -> tuple[Floats, Domains]:
        features, domains = super()._read_cohort(X, y, groups)
        if self.modalities is not None:
            self.standardizer_ = Standardizer.of_moments(
                np.where(self._kept_columns(), features, 0)
            )
        if self.task is None:
            return features, domains
        tasks = domains.auxiliary["mdtl"]
        if self.task not in range(len(tasks)):
            raise ValueError(
                f"The model asks for auxiliary task {self.task + 1}, but the cohort has "
                f"{len(tasks)}. Add people at other stages, or leave this model out."
            )
        only = {rule: [tasks[self.task]] for rule in domains.auxiliary}
        return features, replace(domains, auxiliary=only)

    def _learn(self, X: Floats, domains: Domains) -> tuple[Scorer, Floats | None]:
        kept = self._kept_columns()
        part = self._part(
            TargetOnlyClassifier() if self.estimator is None else self.estimator, kept
        )
        part.auxiliary = self.auxiliary if self.task is None else domains.auxiliary["mdtl"]
        scorer, held_out = part._learn(np.ascontiguousarray(X[:, kept]), domains)
        self.signature_ = getattr(part, "signature_", None)
        self.support_ = kept.copy()
        self.support_[kept] = getattr(part, "support_", True)
        return on_columns(scorer, kept), held_out
