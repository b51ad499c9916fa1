"""The adjustment that decoders, `compare` and the command line put before a model."""

from collections.abc import Iterable
from functools import wraps
from typing import Any, Self

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from nimdtl._composite import (
    OuterModel,
    columns_named,
    final_step,
    fit_with_people,
    parts_of,
    plain_score,
    positive_class,
)
from nimdtl._features import Norms, Screen, is_category
from nimdtl._utils.types import Floats
from nimdtl.confounds._categories import CategoryCoder
from nimdtl.confounds._columns import ColumnAdjuster
from nimdtl.confounds._combat import ComBat
from nimdtl.confounds._regressor import ConfoundRegressor
from nimdtl.domains import Roles, as_names


def adjustments(confounds: Any, site: Any, categorical: Any) -> list[tuple[str, ColumnAdjuster]]:
    """The named steps that remove the site and then the confounds, and code clinical categories."""
    names = as_names(confounds)
    steps: list[tuple[str, ColumnAdjuster]] = []
    if site is not None:
        steps.append(("combat", ComBat(site, covariates=names)))
    if names:
        steps.append(("confounds", ConfoundRegressor(names)))
    if as_names(categorical):
        steps.append(("categories", CategoryCoder(as_names(categorical))))
    return steps


def fit_adjustments(steps: Iterable[ColumnAdjuster], X: Any, y: Any) -> Any:
    """Fit each step on screened rows, and return the adjusted table."""
    for step in steps:
        step._learn(X, y)
        X = step._transform(X)
    return X


def clinical_categories(table: Any, clinical: Iterable[Any]) -> list[Any]:
    """Those of a table's clinical columns, named or prefixed, that are not numbers."""
    if not isinstance(table, pd.DataFrame):
        return []
    names = Roles(clinical=tuple(clinical)).over(table).clinical
    return [name for name in names if "=" not in str(name) and is_category(name, table[name])]


def _screening(method: str) -> Any:
    """A method of `Pipeline`, for the rows that pass the screen."""

    @available_if(lambda self: hasattr(self.steps[-1][1], method))
    @wraps(getattr(Pipeline, method))
    def screened(self: Any, X: Any, *args: Any, **params: Any) -> Any:
        return getattr(Pipeline, method)(self, self._screened(X), *args, **params)

    return screened


class AdjustedPipeline(OuterModel, Pipeline):
    """Checks the raw values, adjusts them, and hands them to a plain estimator."""

    predict = _screening("predict")
    predict_proba = _screening("predict_proba")
    predict_log_proba = _screening("predict_log_proba")
    decision_function = _screening("decision_function")
    score = _screening("score")

    @classmethod
    def around(cls, steps: list[Any], screen: Screen | None, norms: Norms | None) -> Self:
        """A pipeline of steps that are fitted already."""
        model = cls(steps)
        model.screen_, model.norms_ = screen, norms
        return model

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Fit the adjustments and the model. Other parameters go to the model."""
        for name in [name for name in params if name.endswith("__groups")]:
            groups = params.pop(name)
        prefix = f"{self.steps[-1][0]}__"
        return self._fit_outer(
            X, y, groups, **{k.removeprefix(prefix): v for k, v in params.items()}
        )

    def _fit_plain(
        self, X: Any, y: Any, people: Any, roles: Roles | None = None, **params: Any
    ) -> Self:
        self.screen_ = self.norms_ = None
        if not require_all_or_none(self, roles or Roles()):
            raise ValueError("Name the cohort's confounds and site in `adjusted` too.")
        *steps, last = (step for _, step in self.steps)
        X = fit_adjustments(steps, X, y)
        if params:
            last.fit(X, y, **params)
        else:
            fit_with_people(last, X, y, people, screened=True)
        return self

    @property
    def pos_label_(self) -> Any:
        """The class whose probability `predict_risk` gives."""
        return positive_class(self[-1])

    def predict_risk(self, X: Any, months: Any = None) -> Floats:
        """The probability of `pos_label_`, or else that of converting by these months."""
        if not hasattr(self, "classes_"):
            last, X = final_step(self, X)
            return last.hazard_.risk(plain_score(last, X), months)
        return self.predict_proba(X)[:, int(self.classes_[1] == self.pos_label_)]


def require_all_or_none(model: Any, roles: Roles) -> bool:
    """Whether a model removes the confounds and the site itself. It must not remove only some."""
    own = columns_named(model, "confounds", "site")
    left = [name for name in roles.nuisance if name not in own]
    if left and len(left) < len(roles.nuisance):
        raise ValueError(
            f"The model removes {list(own)} itself, but not the cohort's {left}. "
            "Name the confounds and the site in one place."
        )
    return not left


def adjusted(
    estimator: Any, confounds: Any = None, site: str | None = None, categorical: Any = None
) -> Any:
    """A pipeline that removes the site and then the confounds; `estimator` itself for neither.

    The confounds' effect is estimated within all stages. An estimate from the controls alone would
    leave its sampling error in the other stages, and a classifier could use that error.

    Parameters
    ----------
    estimator : classifier or pipeline
        A model of tables.
    confounds : list of str, optional
        Columns whose linear effect is removed, such as age and head size.
    site : str, optional
        The column that names the site, for `ComBat`.
    categorical : list of str, optional
        Features that are categories, such as sex. Each becomes columns of 0 and 1.

    Returns
    -------
    estimator
        Unfitted. Its `fit` takes `groups`, and it has `predict_risk`.

    Examples
    --------
    >>> from nimdtl import StageTransferClassifier
    >>> list(adjusted(StageTransferClassifier(), ["age", "sex"], "site").named_steps)
    ['combat', 'confounds', 'model']
    """
    steps = adjustments(confounds, site, categorical)
    return AdjustedPipeline([*steps, ("model", estimator)]) if steps else estimator


def adjusted_for(estimator: Any, roles: Roles, table: pd.DataFrame) -> Any:
    """The estimator, made to remove the confounds and site and to code the clinical categories.

    Steps that the estimator already has are not added.
    """
    own = columns_named(estimator, "confounds", "site")
    text = [name for name in clinical_categories(table, roles.clinical) if name not in own]
    if any(isinstance(part, ColumnTransformer | CategoryCoder) for part in parts_of(estimator)):
        text = []
    if not require_all_or_none(estimator, roles):
        return adjusted(estimator, list(roles.confounds), roles.site, text)
    if text and isinstance(estimator, AdjustedPipeline):
        coded = adjusted(estimator[-1], categorical=text)
        return AdjustedPipeline([*estimator.steps[:-1], *coded.steps])
    return adjusted(estimator, categorical=text)
