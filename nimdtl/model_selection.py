"""Cross-validating cohort models with scikit-learn's own tools."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from nimdtl._features import (
    Standardizer,
    called_positive,
    final_step,
    find_attribute,
    fit_with_people,
    parts_of,
    plain_score,
    positive_class,
)
from nimdtl._utils.feature_names import SITE, modality_of
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats
from nimdtl.base import (
    auc,
    in_fitted_order,
    refuse_trained_people,
    refuse_unnamed_repeats,
    take_rows,
    target_rows,
)
from nimdtl.domains import (
    Contrast,
    Fold,
    as_labels,
    count_people,
    deal_folds,
    find_look_alikes,
    keys_of,
    measurements,
    people_of,
    person_codes,
    resolve_target,
    shared_ids,
)

__all__ = ["TargetAdapter", "TargetKFold", "target_scorer"]


class TargetKFold(BaseCrossValidator):
    """Stratified, shuffled k-fold over the target's people.

    A fold tests on its people's rows in the target. It trains on all rows of everyone else, in
    the target or not, so a held-out converter's later AD scan is left out too. Where `X` is a
    table of regions, rows that look like scans of one brain stay together, whatever their ids.

    Parameters
    ----------
    target : (negative, positive), optional
        A side is a label, or a list of labels that are pooled. None where `y` has two classes.
    n_splits : int, default=5
        The number of folds.
    n_repeats : int, default=1
        How many times the split is repeated, with another shuffle.
    random_state : int, RandomState or None, default=0
        Seeds the shuffle.

    Examples
    --------
    >>> y = ["sMCI", "sMCI", "pMCI", "pMCI", "AD", "AD"]
    >>> people = ["a", "b", "c", "d", "d", "e"]
    >>> for train, test in TargetKFold(("sMCI", "pMCI"), n_splits=2).split(y, y, people):
    ...     print(train, test)
    [0 3 4 5] [1 2]
    [1 2 5] [0 3]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(
        self, target: Any = None, n_splits: int = 5, *, n_repeats: int = 1, random_state: Any = 0
    ) -> None:
        self.target = target
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.n_repeats = check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups : optional
            Not used.

        Returns
        -------
        int
            The number of folds, over all repeats.
        """
        return self.n_splits * self.n_repeats

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Split the people into folds.

        Parameters
        ----------
        X : array-like
            The whole cohort.
        y : array-like of shape (scans,)
            Everyone's diagnosis, in the target or not.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Yields
        ------
        train, test : ndarray of int
            The positions of one fold's rows.
        """
        check_consistent_length(X, y)
        target = resolve_target(y, None if self.target is None else Contrast.parse(self.target))
        signs = target.signs(y)
        person = person_codes(people_of(X, groups, y), signs.size)
        sites = (X[name] for name in getattr(X, "columns", ()) if modality_of(name) == SITE)
        person = find_look_alikes(measurements(X), site=next(sites, None)).join(person)
        counts = count_people(signs, person)
        if min(counts) < self.n_splits:
            raise ValueError(
                f"Too few people for {self.n_splits} folds: the target {target} has {counts[0]} "
                f"and {counts[1]}. Use at most as many folds as the smaller class has people."
            )
        label = pd.factorize(as_labels(y))[0]
        random = check_random_state(self.random_state)
        for _ in range(self.n_repeats):
            yield from deal_folds(signs, label, person, self.n_splits, random)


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


def _stack(first: Any, second: Any) -> Any:
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second])
    return np.concatenate([first, second]) if isinstance(first, np.ndarray) else [*first, *second]


def _target_of(estimator: Any) -> Contrast:
    target = Contrast.parse(find_attribute(estimator, "target"))
    if target.is_pooled:
        raise ValueError(
            f"The target {target} is pooled: a binary y would lose the stages inside it. "
            "Use `nimdtl.compare`, or `TargetKFold` with `target_scorer`."
        )
    return target


@dataclass(eq=False, repr=False)
class TargetAdapter(ClassifierMixin, BaseEstimator):
    """Holds the subjects outside the target, and adds them to those that `fit` is given.

    For `cross_val_predict`, `CalibratedClassifierCV`, `TunedThresholdClassifierCV` and
    `permutation_test_score`, which need a binary `y`. Make one with `split`.

    `y` holds the target's two diagnoses. Codes 0 and 1 in their place stand for the diagnoses
    in sorted order, since that is how `cross_val_predict` recodes them.

    Parameters
    ----------
    estimator : classifier, pipeline or decoder
        A cohort model with a `target`.
    X_auxiliary, y_auxiliary : array-like
        The rows outside the target.
    auxiliary_groups, target_groups : array-like, optional
        The people in those rows, and all people in the target. No one may be in both, as the
        tools could not hold out their auxiliary rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import cross_val_predict
    >>> from nimdtl import StageTransferClassifier
    >>> y = np.repeat(["NC", "sMCI", "pMCI", "AD"], 20)
    >>> X = np.random.default_rng(0).normal(size=(80, 5))
    >>> model = StageTransferClassifier(target=("sMCI", "pMCI"))
    >>> adapter, X_target, y_target = TargetAdapter.split(model, X, y)
    >>> cross_val_predict(adapter, X_target, y_target, method="predict_proba").shape
    (40, 2)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    estimator: Any
    X_auxiliary: Any
    y_auxiliary: Any
    auxiliary_groups: Any = None
    target_groups: Any = None

    @classmethod
    def split(
        cls, estimator: Any, X: Any, y: Any, groups: Any = None
    ) -> tuple[Self, Any, NDArray[Any]]:
        """Divide a cohort into an adapter, the target's rows and their diagnoses.

        Parameters
        ----------
        estimator : classifier, pipeline or decoder
            A cohort model with a `target`.
        X : array-like
            The whole cohort.
        y : array-like of shape (scans,)
            Everyone's diagnosis, in the target or not.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        adapter : TargetAdapter
            Holds the rows outside the target.
        X : array-like
            The target's rows.
        y : ndarray
            Their diagnoses. Fractional ones, which scikit-learn takes for a regression, come
            back as 0 and 1.
        """
        in_target = _target_of(estimator).signs(y) != 0
        inside, outside = np.flatnonzero(in_target), np.flatnonzero(~in_target)
        people = people_of(X, groups, y)
        sides = [None if people is None else np.asarray(people)[rows] for rows in (outside, inside)]
        adapter = cls(estimator, take_rows(X, outside), take_rows(y, outside), *sides)
        adapter._refuse_shared(adapter.target_groups)
        labels = np.array(as_labels(y)[inside].tolist())
        if type_of_target(labels) == "continuous":
            labels = np.unique(labels, return_inverse=True)[1]
        return adapter, take_rows(X, inside), labels

    def _refuse_shared(self, people: Any) -> None:
        held = people_of(self.X_auxiliary, self.auxiliary_groups)
        if people is not None and held is not None and (shared := shared_ids(people, held)):
            raise ValueError(
                f"{len(shared)} people are both in the target and outside it, such as "
                f"{shared[0]}: holding them out would leave their other scans in "
                "training. Drop those scans, or use `nimdtl.compare` or `TargetKFold`."
            )

    def _refuse_split(self, X: Any, people: Any) -> None:
        """The tools predict all rows that `fit` does not get, so it must get whole people."""
        scans = Counter(keys_of([] if self.target_groups is None else self.target_groups))
        if people is None and max(scans.values(), default=1) > 1:
            raise ValueError(
                "Some people have several scans, but `fit` got no ids, so a fold could test "
                "someone whom it also trains on. Give the tool `params={'groups': ids}` too."
            )
        if people is None:
            refuse_unnamed_repeats(measurements(X))
        elif split := sum(n < scans[one] for one, n in Counter(keys_of(people)).items()):
            raise ValueError(
                f"This fold holds out scans of {split} people whom it also trains on. Give the "
                "tool `cv=TargetKFold()`, or use `nimdtl.compare`."
            )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the cohort model on these target rows and on all auxiliary rows.

        Parameters
        ----------
        X : array-like
            Rows of the target, as the cohort model takes them.
        y : array-like of shape (scans,)
            The target's two diagnoses, or 0 and 1.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted estimator.
        """
        target = _target_of(self.estimator)
        if target.signs(self.y_auxiliary).any():
            raise ValueError(f"`y_auxiliary` has rows of the target {target}. Pass those to `fit`.")
        people = people_of(X, groups, y)
        self._refuse_split(X, people)
        self._refuse_shared(self.target_groups)
        self._refuse_shared(people)
        self.classes_, codes = np.unique(as_labels(y), return_inverse=True)
        diagnoses = sorted(target.classes)
        if self.classes_.tolist() not in (diagnoses, [0, 1]):
            raise ValueError(f"y must hold {diagnoses} alone, but has {self.classes_.tolist()}.")

        cohort = _stack(np.array(diagnoses)[codes].tolist(), self.y_auxiliary)
        dtype = getattr(self.y_auxiliary, "dtype", None)
        if isinstance(dtype, pd.CategoricalDtype):
            cohort = pd.Categorical(cohort, dtype=dtype)
        held = people_of(self.X_auxiliary, self.auxiliary_groups)
        person = np.concatenate(
            [person_codes(people, len(y)), len(y) + person_codes(held, len(self.y_auxiliary))]
        )
        rows = _stack(X, self.X_auxiliary)
        self.estimator_ = fit_with_people(clone(self.estimator), rows, cohort, person)
        self.pos_label_ = self.classes_[diagnoses.index(target.classes[1])]
        return self

    def _fitted(self, X: Any) -> Any:
        check_is_fitted(self)
        self._refuse_shared(people_of(X))
        return self.estimator_

    def decision_function(self, X: Any) -> Floats:
        """Score each scan.

        Parameters
        ----------
        X : array-like
            Rows of the target, as the cohort model takes them.

        Returns
        -------
        ndarray of shape (scans,)
            The log-odds of ``classes_[1]``.
        """
        return self._fitted(X).decision_function(X)

    def predict_proba(self, X: Any) -> Floats:
        """Give each class's calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows of the target, as the cohort model takes them.

        Returns
        -------
        ndarray of shape (scans, 2)
            In the order of `classes_`.
        """
        return self._fitted(X).predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each scan's class.

        Parameters
        ----------
        X : array-like
            Rows of the target, as the cohort model takes them.

        Returns
        -------
        ndarray of shape (scans,)
            The more probable class.
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]


@dataclass(eq=False, repr=False)
class TargetRowsClassifier(ClassifierMixin, BaseEstimator):
    """Takes the whole cohort, and trains `estimator` on the target's rows, labelled 0 and 1.

    With `impute`, gaps are first filled as nimdtl's own models fill them.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    estimator: Any
    target: Any = None
    impute: bool = False

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.target_ = resolve_target(y, self.target and Contrast.parse(self.target))
        signs = self.target_.signs(y)
        rows = np.flatnonzero(signs)
        X, ill = take_rows(X, rows), (signs[rows] > 0).astype(int)
        validate_data(self, X, skip_check_array=True)
        if self.impute:
            self.standardizer_ = Standardizer.fit(_numbers(X).to_numpy(float))
        people = None if groups is None else np.asarray(groups)[rows]
        self.estimator_ = fit_with_people(self._recoded(), self._filled(X), ill, people)
        self.classes_ = np.sort(np.array(self.target_.classes))
        self.pos_label_ = self.target_.classes[1]
        balanced = find_attribute(self.estimator_, "class_weight") == "balanced"
        self.prior_ = 0.5 if balanced else float(ill.mean())
        return self

    def _recoded(self) -> Any:
        """A copy of the estimator whose settings use the labels 0 and 1, not the diagnoses."""
        model, classes = clone(self.estimator), self.target_.classes
        for part in parts_of(model):
            weights = getattr(part, "class_weight", None)
            if isinstance(weights, dict) and weights.keys() <= set(classes):
                part.class_weight = {classes.index(label): w for label, w in weights.items()}
            if isinstance(getattr(part, "cv", None), TargetKFold):
                part.cv.target = None
            if isinstance(getattr(part, "scoring", None), TargetScorer):
                part.scoring = TargetScorer(None, part.scoring.metric)
        return model

    def _filled(self, X: Any) -> Any:
        X = validate_data(self, in_fitted_order(self, X), reset=False, skip_check_array=True)
        if not self.impute:
            return X
        numbers = _numbers(X)
        filled = self.standardizer_.impute(numbers.to_numpy(float))
        if not isinstance(X, pd.DataFrame):
            return filled
        table = pd.DataFrame(filled, numbers.index, numbers.columns)
        others = X.drop(columns=numbers.columns)
        return pd.concat([table, others], axis=1)[X.columns] if others.shape[1] else table

    def decision_function(self, X: Any) -> Floats:
        """Higher for ``classes_[1]``."""
        model, X = self.estimator_, self._filled(X)
        if hasattr(model, "decision_function"):
            score = np.ravel(model.decision_function(X))
        elif hasattr(model, "predict_proba"):
            score = model.predict_proba(X)[:, 1] - 0.5
        else:
            score = model.predict(X) - 0.5
        return score if self.classes_[1] == self.pos_label_ else -score

    def predict(self, X: Any) -> NDArray[Any]:
        ill = np.asarray(self.estimator_.predict(self._filled(X)), int)
        return np.array(self.target_.classes)[ill]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        both = self.estimator_.predict_proba(self._filled(X))
        return both if self.classes_[1] == self.pos_label_ else both[:, ::-1]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_risk(self, X: Any) -> Floats:
        """The probability of `pos_label_`."""
        return self.estimator_.predict_proba(self._filled(X))[:, 1]


def _numbers(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X).select_dtypes("number")
