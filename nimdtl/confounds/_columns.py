"""Finding confounds among a table's columns, and the base class of adjustments."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nimdtl._composite import Screened, columns_named
from nimdtl._features import gap_notes, take_columns
from nimdtl._tables import simplify
from nimdtl._utils.feature_names import CLINICAL, CONFOUND, SITE, modality_of, without_modality
from nimdtl._utils.types import Floats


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
        dtypes = zip(X.columns.tolist(), X.dtypes.tolist(), strict=True)
        numeric = [name for name, dtype in dtypes if dtype.kind in "fiu"]
        # A clinical feature that is also a confound is not adjusted: it would become constant.
        named = set(map(_study_name, used + kept))
        spared = [n for n in numeric if modality_of(n) == CLINICAL and _study_name(n) in named]
        untouched = {
            *used,
            *kept,
            *spared,
            *(n for n in numeric if modality_of(n) in (CONFOUND, SITE)),
        }
        self.features_ = [name for name in numeric if name not in untouched]
        self.columns_out_ = [name for name in X.columns.tolist() if name not in used]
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
