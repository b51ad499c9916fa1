"""The base class of feature selectors that learn from a whole cohort."""

from abc import ABC, abstractmethod
from typing import Any, Self

from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from nimdtl._utils.parallel import one_blas_thread
from nimdtl._utils.types import Floats, Mask
from nimdtl.base._estimator import CohortEstimator, in_fitted_order
from nimdtl.domains import Domains


class CohortSelector(SelectorMixin, CohortEstimator, ABC):
    """A feature selector that learns from the whole cohort.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
    """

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
            scaling = self.standardizer_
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
