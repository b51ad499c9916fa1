"""Scorers that look at the target's rows alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nimdtl._composite import (
    called_positive,
    final_step,
    find_attribute,
    plain_score,
    positive_class,
)
from nimdtl._utils.parameters import check_choice
from nimdtl.base import auc, refuse_trained_people, target_rows
from nimdtl.domains import Contrast, resolve_target

_METRICS = ("auc", "roc_auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity")


@dataclass(frozen=True)
class TargetScorer:
    """What `target_scorer` returns."""

    target: Contrast | None
    metric: str

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        target = self.target or find_attribute(estimator, "target_")
        target = target or resolve_target(estimator.classes_)
        rows, signs, people = target_rows(X, y, target)
        # Once through a decoder or a pipeline, so that the scans are read once.
        estimator, rows = final_step(estimator, rows, refuse=False)
        refuse_trained_people(estimator, rows, people)
        if self.metric != "accuracy" and np.unique(signs).size < 2:
            raise ValueError(
                f"The rows to score hold one side of the target {target} only. "
                "Cross-validate with `cv=TargetKFold(target)`."
            )
        positive = positive_class(estimator, target.classes[1])
        if self.metric in ("auc", "roc_auc"):
            return float(auc(plain_score(estimator, rows, positive), signs))
        right = called_positive(estimator, rows, positive) == (signs > 0)
        if self.metric == "accuracy":
            return float(right.mean())
        rates = {"sensitivity": right[signs > 0].mean(), "specificity": right[signs < 0].mean()}
        return float(rates.get(self.metric, sum(rates.values()) / 2))


def target_scorer(target: Any = None, metric: str = "auc") -> TargetScorer:
    """A `scoring` for scikit-learn that pools labels and ignores rows outside the target.

    Parameters
    ----------
    target : (negative, positive), optional
        By default the fitted model's own.
    metric : {"auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity"}
        Sensitivity is that for ``target[1]``. ``"roc_auc"`` is the same as ``"auc"``.

    Returns
    -------
    callable
        Takes ``(estimator, X, y)``, and gives the metric.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1]], ["sMCI", "pMCI"])
    >>> target_scorer(("sMCI", "pMCI"))(model, [[0], [1], [-5]], ["sMCI", "pMCI", "AD"])
    1.0
    """
    if isinstance(target, str):
        raise ValueError(f"`target` is a pair of diagnoses. Did you mean `metric={target!r}`?")
    check_choice("metric", metric, _METRICS)
    return TargetScorer(None if target is None else Contrast.parse(target), metric)
