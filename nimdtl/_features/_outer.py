"""What the outermost of nimdtl's estimators does for all those inside it."""

from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

import pandas as pd
from sklearn.utils import check_array

from nimdtl._features._composite import Shared, columns_named, find_attribute, roles_of, steps_of
from nimdtl._features._measures import Provenance
from nimdtl._features._norms import Norms
from nimdtl._features._regression import gap_notes
from nimdtl._features._screen import Screen
from nimdtl._utils.feature_names import CLINICAL, CONFOUND, SITE
from nimdtl._utils.parallel import one_blas_thread
from nimdtl.domains import Roles, as_names, people_of, person_codes, refuse_id_columns, split_roles


class Screened:
    """An estimator that applies the rule for values to its input, unless an outer one has."""

    screen_: Screen | None = None

    def _fit_screen(self, X: Any, only: Any = None) -> tuple[Screen, Any, Roles]:
        """A screen of the training rows, those rows as it passes them, and the roles in names."""
        is_table = isinstance(X, pd.DataFrame)
        table, named = split_roles(X if is_table else self._as_table(X), only)
        roles = dict.fromkeys(columns_named(self, "confounds", "covariates"), CONFOUND)
        roles |= dict.fromkeys(named.confounds, CONFOUND)
        roles |= dict.fromkeys(columns_named(self, "categorical"), CLINICAL)
        roles |= dict.fromkeys([*columns_named(self, "site"), *as_names(named.site)], SITE)
        known = Provenance.of(find_attribute(self, "measure")) | Provenance(roles)
        screen = Screen.fit(table, known)
        table = screen.read(table).accepted()
        screen = screen.reading(find_attribute(self, "modalities"))
        return screen, table if is_table else table.to_numpy(), named

    def _as_table(self, X: Any) -> pd.DataFrame:
        checks: dict[str, Any] = {"dtype": float, "ensure_all_finite": "allow-nan"}
        return pd.DataFrame(check_array(X, input_name="X", estimator=self, **checks))

    def _screened(self, X: Any, *, refuse: bool = True) -> Any:
        """New rows without their impossible values, and with the columns that `fit` saw."""
        screen = self.screen_
        if screen is None:
            return X
        is_unnamed = screen.names == list(range(len(screen.names)))
        by_name = isinstance(X, pd.DataFrame) and (not is_unnamed or set(X) == set(screen.names))
        table = X if by_name else self._as_table(X)
        if not by_name:
            if table.shape[1] != len(screen.names):
                return X  # scikit-learn has the error for this.
            table.columns = pd.Index(screen.names)
        screening = screen.read(table, any_site="keep" in columns_named(self, "unseen"))
        table = screening.accepted() if refuse else screening.table
        if by_name:
            return table
        return (
            table.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) else table.to_numpy()
        )


class OuterModel(Screened):
    """A model as a user fits it: it checks the raw values, and owns the limits and the norms.

    `_fit_plain` adjusts the values and learns from them. A model within another, or in a fold of
    rows that were screened already, is fitted by that alone.
    """

    norms_: Norms | None = None

    def _fit_plain(self, X: Any, y: Any, people: Any, fold: Shared, roles: Roles) -> Self:
        raise NotImplementedError

    def _fit_outer(self, X: Any, y: Any, groups: Any, **params: Any) -> Self:
        people = people_of(X, groups, y)
        refuse_id_columns(X)
        screen, X, roles = self._fit_screen(X)
        is_table = isinstance(X, pd.DataFrame)
        is_nuisance = [measure in (CONFOUND, SITE) for measure in screen.measures]
        if any(is_nuisance) and is_table and y is not None and len(y) == len(X):
            gap_notes(X.loc[:, is_nuisance], y)
        self._fit_plain(X, y, people, Shared(), roles, **params)
        self.screen_ = screen
        *steps, last = steps_of(self)
        if is_table and hasattr(last, "_log_odds"):
            # The norms describe harmonised regions, with the confounds still in them.
            sites = list(takewhile(lambda step: hasattr(step, "site"), steps))
            for step in sites:
                X = step.transform(X)
            own = roles_of(self)
            with one_blas_thread():
                norms = Norms.fit(
                    X,
                    y,
                    person_codes(people, len(X)),
                    last._controls_in(y),
                    own.confounds,
                    own.clinical,
                )
            self.norms_ = norms and replace(norms, steps_after=len(steps) - len(sites))
        return self
