"""How every model and selector reads a cohort, and then new rows."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from nimdtl._features import Standardizer, in_order
from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.parallel import one_blas_thread
from nimdtl._utils.types import Floats, Mask, Signs
from nimdtl.domains import (
    Contrast,
    Domains,
    Pool,
    Roles,
    as_labels,
    as_pool,
    calling_tool,
    find_look_alikes,
    keys_of,
    labels_in,
    people_of,
    refuse_id_columns,
    resolve_stages,
)
from nimdtl.exceptions import SignatureWarning


def target_rows(
    X: Any, y: Any, target: Contrast, strata: Any = None
) -> tuple[Any, Signs, NDArray[Any] | None]:
    """The rows of `X` that are in the target, their signs and, if known, their ids."""
    signs, people = target.signs(y if strata is None else strata), people_of(X, y=y)
    if not signs.any():
        raise ValueError(
            f"No row to score is in the target {target}. "
            "Cross-validate with `cv=TargetKFold(target)`."
        )
    rows = np.flatnonzero(signs)
    return take_rows(X, rows), signs[rows], None if people is None else np.asarray(people)[rows]


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """Some rows of a table, an array or a list of scans."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return [X[row] for row in rows] if isinstance(X, list | tuple) else np.asarray(X)[rows]


# A sample is enough to tell whether repeat scans are common, and keeps the time linear.
_ROWS_TO_CHECK = 256


def _some(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_ROWS_TO_CHECK])


def refuse_unnamed_repeats(features: Floats) -> None:
    """Raise if rows without ids hold many scans of the same people."""
    rows = _some(np.arange(len(features)))
    pairs = find_look_alikes(features, rows)
    if pairs.are_many(len(rows)):
        first = pairs.evident.argmax()
        raise ValueError(
            f"Many rows look like repeat scans, such as rows {pairs.earlier[first]} and "
            f"{pairs.row[first]}, but have no ids, so a fold could test someone whom it also "
            "trains on. Index X and y by `participant_id`, and cross-validate with "
            "`cv=TargetKFold(target)` or `nimdtl.compare`. For a single fit, give `groups`."
        )


def _digests(features: Floats) -> list[int]:
    return [hash(row.tobytes()) for row in features]


@dataclass(frozen=True)
class TrainedPeople:
    """The training rows' ids and digests, which only a score reads. They stay in memory."""

    people: NDArray[Any]
    in_target: Mask
    digests: frozenset[int]

    @classmethod
    def of(cls, people: Any, in_target: Mask, features: Floats) -> Self | None:
        if people is None:
            return None
        return cls(np.asarray(people), in_target, frozenset(_digests(features)))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Become None in a pickle, which must hold no one's id."""
        return type(None), ()

    def count_others(self, features: Floats, people: Any) -> int:
        """How many of these rows are other scans of the training people."""
        # The training rows themselves may be scored again, even with a column permuted.
        if np.array_equal(people, self.people[self.in_target]):
            return 0
        is_new = np.array([digest not in self.digests for digest in _digests(features)])
        # If many rows are listed twice, a training row is more likely its copy in a test fold.
        is_new |= len(self.digests) < 0.9 * len(self.people)
        return int(np.sum(pd.Index(keys_of(people)).isin(keys_of(self.people)) & is_new))


def refuse_trained_people(model: Any, X: Any, people: Any) -> None:
    """Raise if rows to score, as they reach a last step, are other scans of its training people."""
    trained = getattr(model, "_trained_people", None)
    if trained is None or people is None:
        return
    count = trained.count_others(model._read_features(X), people)
    if count:
        raise ValueError(
            f"{count} rows to score are, by their ids, other scans of people whom the model "
            "trained on. A fold must not test someone whom it also trains on: use "
            "`cv=TargetKFold(target)` or `nimdtl.compare`. If they are different people with the "
            "same id, put the cohort's name before each id."
        )


_FEATURE_CHECKS: dict[str, Any] = {"dtype": float, "order": "C", "ensure_all_finite": "allow-nan"}


def _numbers(X: Any) -> Any:
    """A DataFrame as an array, which scikit-learn checks many times faster."""
    if not isinstance(X, pd.DataFrame):
        return X
    try:
        return X.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The columns {list(X.select_dtypes(exclude=['number', 'bool']))[:5]} are not numbers "
            f"({error}). Drop them, or name them as confounds or as the site."
        ) from error


def in_fitted_order(estimator: Any, X: Any) -> Any:
    """A table's columns in the order that `fit` saw. Other columns are refused."""
    names = getattr(estimator, "columns_in_", getattr(estimator, "feature_names_in_", None))
    return in_order(X, names) if names is not None and isinstance(X, pd.DataFrame) else X


def _under_tool(y: Any, target: Any, stages: Any) -> tuple[Any, Any, Pool | None]:
    """The target and the stages as a scikit-learn tool spells y, and the diagnoses behind them."""
    tool = calling_tool()
    found = labels_in(y) if tool else ()
    # Recoding changes nothing if `stages` lists the same codes.
    if len(found) > 2 and not (tool == "recodes" and found == as_pool(stages)):
        raise ValueError(
            f"This scikit-learn tool needs a model of all {len(found)} diagnoses, but nimdtl's "
            "predict the target alone. Give it `TargetAdapter.split(model, X, y)`."
        )
    if tool != "recodes" or found != (0, 1):
        return target, stages, None
    if target is None and stages is None:
        message = "scikit-learn has recoded y, so no signature is used by default. Give `target`."
        warnings.warn(message, SignatureWarning, stacklevel=2)
        return None, None, ("unknown",)
    contrast = Contrast.parse(stages if target is None else target)
    code = sorted(contrast.classes).index
    order = resolve_stages(np.array(contrast.classes), stages, contrast)
    codes = [code(label) for stage in order for label in stage]
    return Contrast(*((code(label),) for label in contrast.classes)), codes, contrast.classes


class CohortEstimator(BaseEstimator):
    """Reads the whole cohort in `fit`, by the parameters `target`, `stages` and `auxiliary`.

    Subclasses state each parameter once, as the field of a dataclass. With ``eq=False`` and
    ``repr=False`` they stay hashable, and print as scikit-learn's estimators do.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    _max_rows: ClassVar[int] = 50_000
    _max_features: ClassVar[int] = 10_000
    _build_domains: ClassVar[Any] = Domains.build

    target: Any
    stages: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _read_cohort(self, X: Any, y: Any, groups: Any) -> tuple[Floats, Domains]:
        """Check the input, and learn its means and SDs. The features keep their own units."""
        target, stages, diagnoses = _under_tool(y, self.target, self.stages)
        auxiliary = getattr(self, "auxiliary", None)
        features, domains = self._read_task(X, y, groups, target, stages, auxiliary)
        return features, replace(domains, diagnoses=diagnoses or domains.diagnoses)

    def _read_task(
        self, X: Any, y: Any, groups: Any, target: Any, stages: Any, auxiliary: Any
    ) -> tuple[Floats, Domains]:
        people = people_of(X, groups, y)
        refuse_id_columns(X)
        columns = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
        nuisance = Roles.in_names(columns or ()).nuisance
        if nuisance:
            raise ValueError(
                f"The cohort names {list(nuisance)} as confounds or as the site, but "
                f"{type(self).__name__} would take them for features. Remove their effect with "
                "`adjusted(model, cohort.confounds, cohort.site)`, or fit on `cohort.features`."
            )
        if y is not None and np.asarray(y).ndim == 1:
            as_labels(y)
        validate_data(self, X, y, skip_check_array=True)
        features, labels = check_X_y(_numbers(X), y, estimator=self, **_FEATURE_CHECKS)
        self._require_size(features)
        # Validation drops the order of a Categorical.
        ordered = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        domains = self._build_domains(y if ordered else labels, target, stages, auxiliary, people)
        if people is None:
            refuse_unnamed_repeats(features)
        # scikit-learn records column names only if they are strings, and regions may be numbered.
        self.columns_in_ = columns
        self.target_ = domains.contrast
        self.stages_ = domains.stages
        self.standardizer_ = Standardizer.of_moments(features)
        return features, domains

    def _require_size(self, features: Floats) -> None:
        n_rows, n_features = features.shape
        if n_rows > self._max_rows or n_features > self._max_features:
            raise ValueError(
                f"{type(self).__name__} takes up to {self._max_rows:,} rows and "
                f"{self._max_features:,} features; got {n_rows:,} and {n_features:,}. "
                "Use atlas regions as features, and fewer scans of each person."
            )

    def _read_features(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = in_fitted_order(self, X)
        features = check_array(_numbers(X), input_name="X", estimator=self, **_FEATURE_CHECKS)
        if not (self.columns_in_ and isinstance(X, pd.DataFrame)):  # Those names were just checked.
            validate_data(self, X, reset=False, skip_check_array=True)
        return features

    def _modalities(self) -> dict[str, NDArray[np.intp]]:
        return modality_columns(getattr(self, "feature_names_in_", None), self.n_features_in_)


@dataclass(eq=False, repr=False)
class CohortSelector(SelectorMixin, CohortEstimator, ABC):
    """A feature selector that learns from the whole cohort.

    Parameters
    ----------
    target : (negative, positive), optional
        Each side is a diagnosis, or a list of diagnoses to pool. Optional if `y` has two classes.
    stages : list, optional
        All diagnoses from healthy to ill, if their order cannot be inferred from `y`.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
    """

    target: Any = None
    stages: Any = None

    @abstractmethod
    def _select(self, X: Floats, domains: Domains) -> Mask:
        """Choose among features without gaps: z-scores, unless `standardize` is False."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose features on the whole cohort.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            NaN marks a missing value.
        y : array-like of shape (scans,)
            Everyone's diagnosis, in the target or not.
        groups : array-like of shape (scans,), optional
            Each scan's person. By default the index of `X`, if it is named ``participant_id``.

        Returns
        -------
        self
            The fitted estimator.
        """
        with one_blas_thread():
            features, domains = self._read_cohort(X, y, groups)
            scaling = self.standardizer_ = self.standardizer_.with_factors(features)
            prepare = scaling.transform if getattr(self, "standardize", True) else scaling.impute
            self.support_ = self._select(prepare(features), domains)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the chosen features.

        Parameters
        ----------
        X : array-like of shape (scans, features)
            The features that `fit` saw. NaN marks a missing value.

        Returns
        -------
        array-like of shape (scans, chosen features)
            Their values, unchanged.
        """
        return super().transform(in_fitted_order(self, X))

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_
