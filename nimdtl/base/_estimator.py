"""How every model and selector reads a cohort, and then new rows."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from nimdtl._features import Standardizer, in_order
from nimdtl._utils.feature_names import modality_columns
from nimdtl._utils.types import Floats
from nimdtl.base._repeats import refuse_unnamed_repeats
from nimdtl.domains import (
    Contrast,
    Domains,
    Pool,
    Roles,
    as_labels,
    as_pool,
    calling_tool,
    labels_in,
    people_of,
    refuse_id_columns,
    resolve_stages,
)
from nimdtl.exceptions import SignatureWarning

_FEATURE_CHECKS: dict[str, Any] = {"dtype": float, "ensure_all_finite": "allow-nan"}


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
    """Reads the whole cohort in `fit`, by the parameters `target`, `stages` and `auxiliary`."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _max_rows: ClassVar[int] = 50_000
    _max_features: ClassVar[int] = 10_000

    target: Any
    stages: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _read_cohort(self, X: Any, y: Any, groups: Any) -> tuple[Floats, Domains]:
        """Check the input and learn its scaling. The features come back in their own units."""
        target, stages, diagnoses = _under_tool(y, self.target, self.stages)
        auxiliary = getattr(self, "auxiliary", None)
        features, domains = self._read_task(X, y, groups, target, stages, auxiliary)
        return features, replace(domains, diagnoses=diagnoses or domains.diagnoses)

    def _read_task(
        self, X: Any, y: Any, groups: Any, target: Any, stages: Any, auxiliary: Any
    ) -> tuple[Floats, Domains]:
        people = people_of(X, groups, y)
        refuse_id_columns(X)
        nuisance = Roles.in_names(X if isinstance(X, pd.DataFrame) else ()).nuisance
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
        n_rows, n_features = features.shape
        if n_rows > self._max_rows or n_features > self._max_features:
            raise ValueError(
                f"{type(self).__name__} takes up to {self._max_rows:,} rows and "
                f"{self._max_features:,} features; got {n_rows:,} and {n_features:,}. "
                "Use atlas regions as features, and fewer scans of each person."
            )
        # Validation drops the order of a Categorical.
        ordered = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        domains = Domains.build(y if ordered else labels, target, stages, auxiliary, people)
        if people is None:
            refuse_unnamed_repeats(features)
        # scikit-learn records column names only if they are strings, and regions may be numbered.
        self.columns_in_ = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
        self.target_ = domains.contrast
        self.stages_ = domains.stages
        self.standardizer_ = Standardizer.fit(features)
        return features, domains

    def _read_features(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = in_fitted_order(self, X)
        features = check_array(_numbers(X), input_name="X", estimator=self, **_FEATURE_CHECKS)
        validate_data(self, X, reset=False, skip_check_array=True)
        return features

    def _modalities(self) -> dict[str, NDArray[np.intp]]:
        return modality_columns(getattr(self, "feature_names_in_", None), self.n_features_in_)
