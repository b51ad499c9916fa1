"""Removing age, sex, head size and site from the regions, inside the folds.

If a confound correlates with the diagnosis, least squares passes the noise in the diagnosis's
coefficients on to the confound's. A classifier can then recover the confound from the residuals.
Ignoring the diagnosis has no such leak, but removes disease. So the diagnosis's coefficients are
shrunk: to zero where they are no larger than noise, and hardly at all where they are clear.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from nimdtl._features import (
    Coding,
    Norms,
    OuterModel,
    Screen,
    Screened,
    Shared,
    Standardizer,
    columns_named,
    final_step,
    fit_with_people,
    gap_notes,
    inverse_and_unseen,
    is_category,
    least_squares,
    less_fit,
    level_names,
    measured_moments,
    orthonormal,
    parts_of,
    plain_score,
    positive_class,
    take_columns,
)
from nimdtl._records import simplify
from nimdtl._utils.feature_names import (
    CLINICAL,
    CONFOUND,
    SITE,
    feature_name,
    modality_of,
    without_modality,
)
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats
from nimdtl.domains import Roles, as_labels, as_names, names_a_site, resolve_stages
from nimdtl.exceptions import UnseenSiteWarning

__all__ = ["ComBat", "ConfoundRegressor", "adjusted"]


def _noise_products(effects: Floats, residuals: Floats, dof: int) -> tuple[Floats, int]:
    """The effects' Gram matrix in units of the residuals' noise, and the number of features."""
    noise = Standardizer.fit(residuals)
    weighted = noise.loadings.T / noise.unique_variance
    core = np.linalg.solve(np.eye(len(weighted)) + weighted @ noise.loadings, weighted)

    def whitened_twice(Z: Floats) -> Floats:
        return Z / noise.unique_variance - Z @ weighted.T @ core

    n_features = int(np.count_nonzero(noise.inverse_scale))
    Z, scaled = noise.transform(residuals), effects * noise.inverse_scale
    factors, missing = weighted @ Z.T, np.isnan(residuals)
    Z[missing] = 0
    # Each column's sum of Z * whitened_twice(Z), over its measured rows.
    sums = np.einsum("ij,ij->j", Z, Z) / noise.unique_variance - (factors @ Z * core).sum(axis=0)
    unit = sums @ (1 / np.maximum(1 - np.count_nonzero(missing, axis=0) / len(Z), 1e-9))
    return scaled @ whitened_twice(scaled).T * dof * n_features / (unit or np.inf), n_features


def without_disease(values: Floats, nuisance: Floats, y: Any) -> Floats:
    """The values minus the diagnosis's fitted effect. `nuisance` includes the intercept."""
    codes = pd.factorize(as_labels(y))[0]
    if codes.size != len(values):
        raise ValueError(
            f"There are {len(values)} rows for {codes.size} diagnoses. Give one diagnosis per row."
        )
    diagnoses = np.eye(codes.max() + 1)[codes]
    diagnoses -= diagnoses.mean(axis=0)

    # Coefficients on an orthonormal basis of the diagnoses, residualised on the nuisance columns.
    effects = np.zeros((diagnoses.shape[1], values.shape[1]))
    blocks, rank = [], 0
    basis = orthonormal(nuisance)[0]
    both = np.hstack([basis, diagnoses - basis @ (basis.T @ diagnoses)])
    given, own = slice(basis.shape[1]), slice(basis.shape[1], None)
    for columns, gram, moments in measured_moments(both, values):
        explained = gram[own, given] @ inverse_and_unseen(gram[given, given])[0]
        variances, vectors = np.linalg.eigh(gram[own, own] - explained @ gram[given, own])
        known = variances > 1e-8
        to_basis = vectors[:, known] / np.sqrt(variances[known]) @ vectors[:, known].T
        effects[:, columns] = to_basis @ (moments[own] - explained @ moments[given])
        blocks.append((columns, to_basis))
        rank = max(rank, int(known.sum()))

    design = np.hstack([nuisance, diagnoses])
    dof = len(values) - int(np.linalg.matrix_rank(design))
    if dof < 1 or rank == 0:
        return values
    coef = least_squares(design, values)
    residuals = less_fit(values, design, coef)
    # Where the fit is exact, as in a constant column, rounding error must not be taken for noise.
    largest = np.fmax.reduce(residuals, axis=0)
    residuals[:, largest <= 1e-10 * np.abs(coef).max(axis=0)] = 0
    products, n_features = _noise_products(effects, residuals, dof)

    # The optimal shrinkage of a noisy matrix's singular values (Gavish and Donoho 2017).
    energy, vectors = np.linalg.eigh(products)
    excess = np.maximum(energy - n_features - rank, 0)
    kept = np.sqrt(np.maximum(excess**2 - 4 * n_features * rank, 0)) / np.maximum(energy, 1e-12)
    shrunk = (vectors * kept) @ vectors.T @ effects
    for columns, to_basis in blocks:
        shrunk[:, columns] = to_basis @ shrunk[:, columns]
    return less_fit(values, diagnoses, shrunk)


def _study_name(column: Any) -> str:
    """The study's column that a feature is, or codes."""
    return simplify(without_modality(column, CLINICAL).partition("=")[0])


class ColumnAdjuster(Screened, TransformerMixin, BaseEstimator):
    """Changes a table's numeric columns according to the values in its named ones."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the adjustment of each feature.

        Parameters
        ----------
        X : DataFrame
            The features, beside the columns that the settings name.
        y : array-like of shape (scans,), optional
            The diagnoses, whose effect is then kept.

        Returns
        -------
        self
            The fitted estimator.
        """
        screen = None
        if isinstance(X, pd.DataFrame):
            screen, X, _ = self._fit_screen(
                X, columns_named(self, "confounds", "covariates", "site")
            )
            gap_notes(X.filter(columns_named(self, "confounds")), y)
        self._learn(X, y)
        self.screen_ = screen
        return self

    def _learn(self, X: Any, y: Any) -> None:
        raise NotImplementedError

    def _learn_and_adjust(self, X: Any, y: Any) -> pd.DataFrame:
        self._learn(X, y)
        return self._transform(X)

    def _start_fit(self, X: Any, used: list[Any], kept: list[Any]) -> Floats:
        """Note the columns; `used` ones are dropped from the output, and `kept` ones passed on."""
        present = X.columns.tolist() if isinstance(X, pd.DataFrame) else []
        if absent := [name for name in used + kept if name not in present]:
            raise ValueError(
                f"X has no column {absent}. {type(self).__name__} takes a DataFrame that holds "
                "the features and these columns."
            )
        validate_data(self, X, skip_check_array=True)
        self.screen_ = None
        X = pd.DataFrame(X).infer_objects()
        columns = dict(zip(X.columns.tolist(), X.dtypes.tolist(), strict=True))
        numeric = [name for name, dtype in columns.items() if dtype.kind in "fiu"]
        # A clinical feature that is also a confound is not adjusted: it would become constant.
        named = set(map(_study_name, used + kept))
        spared = [n for n in numeric if modality_of(n) == CLINICAL and _study_name(n) in named]
        keep = getattr(self, "keep", None)
        if keep is not None:
            spared += [*keep, *(name for name in numeric if modality_of(name) == CLINICAL)]
        nuisance = [name for name in numeric if modality_of(name) in (CONFOUND, SITE)]
        untouched = {*used, *kept, *spared, *nuisance}
        self.features_ = [name for name in numeric if name not in untouched]
        self.columns_out_ = [name for name in columns if name not in used or name in spared]
        return take_columns(X, self.features_).to_numpy(float, na_value=np.nan)

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        raise NotImplementedError

    def transform(self, X: Any) -> pd.DataFrame:
        """Adjust each row by itself. No diagnosis is needed.

        Parameters
        ----------
        X : DataFrame
            The features, beside the columns that the settings name.

        Returns
        -------
        DataFrame
            The adjusted features, without the columns whose effect was removed.
        """
        check_is_fitted(self)
        return self._transform(self._screened(X))

    def _transform(self, X: Any) -> pd.DataFrame:
        X = validate_data(self, X, reset=False, skip_check_array=True)
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        features = take_columns(X, self.features_)
        values = self._adjust(features.to_numpy(float, na_value=np.nan), X)
        table = pd.DataFrame(values, X.index, features.columns, copy=False)
        adjusted = set(self.features_)
        if others := [name for name in self.columns_out_ if name not in adjusted]:
            table = pd.concat([table, take_columns(X, others)], axis=1)
            table = take_columns(table, self.columns_out_)
        return table

    def slopes(self, X: pd.DataFrame) -> pd.DataFrame:
        """Give the change in each adjusted value per unit of the value itself.

        Parameters
        ----------
        X : DataFrame
            The columns that `fit` saw.

        Returns
        -------
        DataFrame of shape (rows, output columns)
            The derivatives, from which brain maps are computed: 1 for a column that passes through.
        """
        ones = np.ones((len(X), len(self.features_)))
        slopes = pd.DataFrame(ones * self._scale(X), X.index, self.features_, copy=False)
        return slopes.reindex(columns=self.columns_out_, fill_value=1.0)

    def _scale(self, table: pd.DataFrame) -> Floats | float:
        return 1.0

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the output's columns.

        Parameters
        ----------
        input_features : None
            Not used.

        Returns
        -------
        ndarray of str
            The names.
        """
        check_is_fitted(self)
        return np.array(self.columns_out_, object)


_MIN_FEATURES_FOR_PRIOR = 3
# Relative to the pooled variance. Anything smaller is rounding error.
_LEAST_VARIANCE = 1e-20


def _site_posterior(count: Floats, mean: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """A site's shift and variance in each feature, shrunk to those of its other features.

    `squares` is the sum of its `count` values' squared deviations from their `mean`.
    """
    shift, variance = np.zeros(count.size), np.ones(count.size)
    # With one row, the site's effect cannot be separated from the person's.
    known = count > 1
    n, mean = count[known], mean[known]
    spread = squares[known] / (n - 1)
    shift[known], variance[known] = mean, np.where(spread > _LEAST_VARIANCE, spread, 1)
    if n.size < _MIN_FEATURES_FOR_PRIOR or not (np.ptp(mean) > 0 and np.ptp(spread) > 0):
        return shift, variance

    # A normal prior for the shifts and an inverse gamma for the variances, by their moments.
    centre, width = mean.mean(), mean.var(ddof=1)
    shape = 2 + spread.mean() ** 2 / spread.var(ddof=1)
    rate = spread.mean() * (shape - 1)
    estimate = spread
    for _ in range(200):
        location = (n * width * mean + estimate * centre) / (n * width + estimate)
        squares = (n - 1) * spread + n * (mean - location) ** 2
        previous, estimate = estimate, (rate + squares / 2) / (n / 2 + shape - 1)
        if np.abs(estimate - previous).max() < 1e-10:
            break
    shift[known], variance[known] = location, estimate
    return shift, variance


@dataclass(eq=False, repr=False)
class ComBat(ColumnAdjuster):
    """Remove each site's shift and scale from the numeric columns, and drop the site column.

    Given `y`, `fit` preserves the effect of the disease. `transform` needs no diagnosis.

    Parameters
    ----------
    site : str
        The column of `X` that names the site or scanner.
    covariates : list of str, optional
        Columns whose effects are to be kept, such as age. They pass through unchanged.
    unseen : {"error", "keep"}, default="error"
        For a row whose site was not in training, or is empty though none was there: refuse it, or
        leave it as it is. Its site's effect is never estimated from the other rows in the call.
    keep : list of str, optional
        If given, these columns and all that are named ``clinical__…`` pass through unchanged.

    Attributes
    ----------
    sites_ : list of str
    shift_, variance_ : ndarray of shape (sites, features)
        In units of the pooled standard deviation.

    References
    ----------
    Johnson, W. E., Li, C. and Rabinovic, A. (2007). Adjusting batch effects in microarray
    expression data using empirical Bayes methods. Biostatistics, 8, 118-127.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"site": list("AABB"), "hippocampus": [3.0, 4.0, 5.0, 6.0]})
    >>> ComBat("site").fit_transform(X)["hippocampus"].round(2).tolist()
    [4.15, 4.85, 4.15, 4.85]
    """

    site: str = "site"
    covariates: Any = None
    unseen: str = "error"
    keep: Any = None

    def _learn(self, X: Any, y: Any) -> None:
        check_choice("unseen", self.unseen, ("error", "keep"))
        preserved = as_names(self.covariates)
        values = self._start_fit(X, [self.site], preserved)
        names = level_names(X[self.site])
        self.sites_ = sorted(set(names) - {None})
        if 2 * len(self.sites_) > len(X) or not self.sites_:
            raise ValueError(
                f"The column {self.site!r} names {len(self.sites_)} sites for {len(X)} rows. "
                "ComBat needs several scans from each site."
            )
        member = names[:, None] == np.array(self.sites_, object)
        if not member.any(axis=1).all():
            values = np.where(member.any(axis=1)[:, None], values, np.nan)
        self.coding_ = Coding.fit(take_columns(X, preserved))
        design = np.hstack([member, self.coding_(X)])
        if y is not None:
            values = without_disease(values, design, y)

        coef = least_squares(design, values)
        residuals = less_fit(values, design, coef)
        missing, by_site = np.isnan(residuals), member.T.astype(float)
        residuals[missing] = 0
        count, squares = by_site @ ~missing, by_site @ np.square(residuals, out=residuals)
        total = np.maximum(count.sum(axis=0), 1)
        self.mean_ = (count * coef[: len(count)]).sum(axis=0) / total
        self.coef_ = coef[len(count) :]
        scale = np.sqrt(squares.sum(axis=0) / total)
        varies = scale > 1e-10 * np.abs(coef).max(axis=0)
        self.scale_ = np.where(varies, scale, 1)

        # The residuals sum to zero within a site, so its coefficient is its mean.
        mean = np.where(count > 0, coef[: len(count)] - self.mean_, 0) / self.scale_
        posteriors = map(_site_posterior, count * varies, mean, squares / self.scale_**2)
        self.shift_, self.variance_ = map(np.array, zip(*posteriors, strict=True))
        # A feature that is constant within each site has only a site effect, so none is shrunk.
        self.shift_[:, ~varies] = mean[:, ~varies]

    def _site_of(self, table: pd.DataFrame) -> Any:
        """Each row's position in `sites_`, or -1."""
        place = {site: k for k, site in enumerate(self.sites_)}
        return np.array([place.get(name, -1) for name in level_names(table[self.site])], np.intp)

    def _scale(self, table: pd.DataFrame) -> Floats:
        site = self._site_of(table)
        return np.where(site[:, None] < 0, 1, self.variance_[site] ** -0.5)

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        site = self._site_of(table)
        unseen = sorted(set(level_names(table[self.site])[site < 0]) - {None})
        if unseen:
            message = f"The sites {unseen} were not in training: their scans are left as they are."
            warnings.warn(message, UnseenSiteWarning, stacklevel=2)
        expected = np.einsum("ik,kj->ij", self.coding_(table), self.coef_)
        expected += self.mean_
        harmonised = np.subtract(values, expected, order="C")
        harmonised -= (self.shift_ * self.scale_)[site]
        harmonised /= np.sqrt(self.variance_)[site]
        harmonised += expected
        harmonised[site < 0] = values[site < 0]
        return harmonised


_ROWS_PER_COEFFICIENT = 2


@dataclass(eq=False, repr=False)
class ConfoundRegressor(ColumnAdjuster):
    """Subtract the confounds' linear effect from every other numeric column, and drop them.

    Parameters
    ----------
    confounds : list of str
        Columns of `X`. Text columns are categories, and so are the codes of a site. A missing
        value gets no adjustment. A column is refused if it lacks over a fifth of all values, or
        over half of those of one diagnosis.
    stages : list, optional
        All diagnoses, from healthy to ill, for ``reference="healthiest"``.
    reference : {"all", "healthiest"}, default="all"
        The rows from which the effect is estimated: all, with the diagnosis in the model, or those
        of the healthiest stage. Both preserve the disease's effect. Without `y`, all rows are used.
    keep : list of str, optional
        If given, these columns and all that are named ``clinical__…`` pass through unchanged. A
        confound among them is not dropped.

    Attributes
    ----------
    coef_ : ndarray of shape (coded confounds, features)
        Per standard deviation of each confound.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [60, 70, 80, 90, 80], "hippocampus": [4.2, 4.0, 3.8, 3.6, 3.0]})
    >>> y = ["NC", "NC", "NC", "NC", "AD"]
    >>> regressor = ConfoundRegressor(["age"], reference="healthiest")
    >>> regressor.fit_transform(X, y)["hippocampus"].round(2).tolist()
    [3.88, 3.88, 3.88, 3.88, 3.08]
    """

    confounds: Any
    stages: Any = None
    reference: str = "all"
    keep: Any = None

    def _learn(self, X: Any, y: Any) -> None:
        check_choice("reference", self.reference, ("all", "healthiest"))
        confounds = as_names(self.confounds)
        values = self._start_fit(X, confounds, [])
        table = take_columns(pd.DataFrame(X), confounds)
        self.coding_ = Coding.fit(table)
        design = np.column_stack([np.ones(len(values)), self.coding_(X)])
        whose = "X"
        if y is not None and self.reference == "all":
            values = without_disease(values, design, y)
        elif y is not None:
            healthiest = resolve_stages(y, self.stages)[0]
            rows = pd.Index(as_labels(y)).isin(healthiest)
            values, design = values[rows], design[rows]
            design[:, 1:] -= design[:, 1:].mean(axis=0)
            whose = f"The healthiest stage, {list(healthiest)},"
        if len(values) < _ROWS_PER_COEFFICIENT * design.shape[1]:
            raise ValueError(
                f"{whose} has {len(values)} training rows: too few to learn the effect of "
                f"{confounds}. Use fewer confounds."
            )
        self.coef_ = least_squares(design, values)[1:]

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        return values - np.einsum("ik,kj->ij", self.coding_(table), self.coef_)


@dataclass(eq=False, repr=False)
class CategoryCoder(ColumnAdjuster):
    """Replace each of these columns by one of 0 and 1 for each of its categories but the first.

    The new columns are named like ``clinical__sex=m``. A gap stays a gap. The `covariates`
    become clinical features too, as numbers or as categories.
    """

    categorical: Any
    covariates: Any = None

    def _learn(self, X: Any, y: Any) -> None:
        names, covariates = as_names(self.categorical), as_names(self.covariates)
        self._start_fit(X, names + covariates, [])
        clinical = {_study_name(n) for n in X if modality_of(n) == CLINICAL or n in names}
        columns = {name: pd.Categorical(level_names(X[name])) for name in names}
        columns |= {n: X[n].array for n in covariates if _study_name(n) not in clinical}
        self.coding_ = Coding.fit(pd.DataFrame(columns))

    def _adjust(self, values: Floats, table: pd.DataFrame) -> Floats:
        return values

    def _indicators(self) -> list[str]:
        return [feature_name(CLINICAL, without_modality(n, CLINICAL)) for n in self.coding_.names]

    def _transform(self, X: Any) -> pd.DataFrame:
        others = super()._transform(X)
        coded = pd.DataFrame(self.coding_.unscaled(X), others.index, self._indicators())
        return pd.concat([others, coded], axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the output's columns."""
        return pd.Index([*super().get_feature_names_out(), *self._indicators()], object).to_numpy()


def adjustments(estimator: Any, roles: Roles, categorical: Any) -> list[tuple[str, ColumnAdjuster]]:
    """The named steps that remove the site and then the confounds, and code clinical categories.

    An estimator that `uses_confounds` gets them as features, and its clinical columns unadjusted.
    """
    names, keep, predictors = list(roles.confounds), None, None
    if getattr(estimator, "uses_confounds", False):
        predictors = [name for name in names if not names_a_site(name)]
        keep = [*predictors, *roles.clinical]
    steps: list[tuple[str, ColumnAdjuster]] = []
    if roles.site is not None:
        steps.append(("combat", ComBat(roles.site, covariates=names, keep=keep)))
    if names:
        steps.append(("confounds", ConfoundRegressor(names, keep=keep)))
    if as_names(categorical) or predictors:
        steps.append(("categories", CategoryCoder(as_names(categorical), predictors)))
    return steps


def fit_adjustments(steps: list[ColumnAdjuster], X: Any, y: Any, fold: Shared) -> Any:
    """Fit each step on screened rows, and return the adjusted table."""
    # Codes are no quantities, so the steps before their coding must pass them by.
    codes = [name for step in steps for name in as_names(getattr(step, "categorical", None))]
    X = X.astype({name: "category" for name in codes if name in X}) if codes else X
    for step in steps:
        X = fold.once(step._learn_and_adjust, (id(type(step)), step.get_params()), X, y)
    return X


def clinical_categories(table: Any, clinical: Iterable[Any]) -> list[Any]:
    """Those of a table's clinical columns, named or prefixed, that are not numbers."""
    if not isinstance(table, pd.DataFrame):
        return []
    names = Roles(clinical=tuple(clinical)).over(table.columns.tolist()).clinical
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
        self, X: Any, y: Any, people: Any, fold: Shared, roles: Roles, **params: Any
    ) -> Self:
        self.screen_ = self.norms_ = None
        if not require_all_or_none(self, roles):
            raise ValueError("Name the cohort's confounds and site in `adjusted` too.")
        *steps, last = (step for _, step in self.steps)
        X = fit_adjustments(steps, X, y, fold)
        if params:
            last.fit(X, y, **params)
        else:
            fit_with_people(last, X, y, people, fold=fold)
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
    return _adjusted(estimator, Roles.named(confounds, site), categorical)


def _adjusted(estimator: Any, roles: Roles, categorical: Any) -> Any:
    steps = adjustments(estimator, roles, categorical)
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
        return _adjusted(estimator, roles, text)
    if text and isinstance(estimator, AdjustedPipeline):
        coded = adjusted(estimator[-1], categorical=text)
        return AdjustedPipeline([*estimator.steps[:-1], *coded.steps])
    return adjusted(estimator, categorical=text)
