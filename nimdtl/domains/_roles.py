"""What each column of a table is for, as its name or an argument says."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from nimdtl._utils.feature_names import (
    CLINICAL,
    CONFOUND,
    ROLES,
    SITE,
    feature_name,
    modality_of,
    split_feature,
)


def as_names(names: Any) -> list[Any]:
    """One column name, several or None, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _plain(name: Any, role: str) -> Any:
    return split_feature(name)[1] if modality_of(name) == role else name


def _distinct(names: Iterable[Any], without: Iterable[Any] = ()) -> tuple[Any, ...]:
    taken = set(without)
    return tuple(name for name in dict.fromkeys(names) if name not in taken)


@dataclass(frozen=True)
class Roles:
    """Column names by role.

    Regions and clinical columns are the features, and only regions enter brain maps. Confounds
    and the site are the nuisance columns, whose effect is removed from the features.
    """

    regions: tuple[Any, ...] = ()
    clinical: tuple[Any, ...] = ()
    confounds: tuple[Any, ...] = ()
    site: Any = None

    @classmethod
    def named(cls, confounds: Any = None, site: Any = None, clinical: Any = None) -> Self:
        """The roles that a caller's arguments name."""
        has_values = any(isinstance(v, pd.DataFrame | pd.Series) for v in (confounds, clinical))
        if has_values or not isinstance(site, str | None):
            raise ValueError(
                "`confounds` and `clinical` are lists of column names, and `site` is one name. "
                "Put the values in X."
            )
        plain = tuple(_plain(name, CONFOUND) for name in as_names(confounds))
        return cls() | cls((), tuple(as_names(clinical)), plain, _plain(site, SITE))

    @classmethod
    def in_names(cls, columns: Iterable[Any]) -> Self:
        """The roles that prefixes state. Confounds and the site go by their plain names."""
        parts = list(map(split_feature, columns))
        clinical, confounds, sites = ([n for own, n in parts if own == role] for role in ROLES)
        if len(sites) > 1:
            raise ValueError(f"Both {sites[0]!r} and {sites[1]!r} are the site. Name one.")
        scores = tuple(feature_name(CLINICAL, name) for name in clinical)
        return cls((), scores, tuple(confounds), next(iter(sites), None))

    @property
    def prefixed(self) -> dict[Any, str]:
        """The name that states the role, for each column whose own does not."""
        roles = dict.fromkeys(self.clinical, CLINICAL) | dict.fromkeys(self.confounds, CONFOUND)
        roles |= dict.fromkeys(as_names(self.site), SITE)
        return {n: feature_name(role, n) for n, role in roles.items() if modality_of(n) != role}

    @property
    def nuisance(self) -> tuple[Any, ...]:
        return _distinct([*self.confounds, *as_names(self.site)])

    @property
    def columns(self) -> tuple[Any, ...]:
        return (*self.regions, *self.clinical, *self.nuisance)

    def __or__(self, other: Self) -> Self:
        """Both sets of roles. A region may be given another role.

        A column that is both clinical and a nuisance is a feature under a second name.
        """
        if None not in (self.site, other.site) and self.site != other.site:
            raise ValueError(f"Both {self.site!r} and {other.site!r} are the site. Name one.")
        both = replace(
            self,
            regions=(),
            clinical=_distinct(self.clinical + other.clinical),
            confounds=_distinct(self.confounds + other.confounds),
            site=other.site if self.site is None else self.site,
        )
        clinical = (feature_name(CLINICAL, n) if n in both.nuisance else n for n in both.clinical)
        both = replace(both, clinical=_distinct(clinical))
        return replace(both, regions=_distinct(self.regions + other.regions, both.columns))

    def over(self, columns: Iterable[Any]) -> Self:
        """The roles of exactly these columns. One that has none yet is a feature."""
        present = dict.fromkeys(columns)
        features = _distinct(present, self.nuisance)
        clinical = [n for n in features if n in self.clinical or modality_of(n) == CLINICAL]
        return replace(
            self,
            regions=_distinct(features, clinical),
            clinical=tuple(clinical),
            confounds=tuple(name for name in self.confounds if name in present),
            site=self.site if self.site in present else None,
        )


def split_roles(table: pd.DataFrame, only: Any = None) -> tuple[pd.DataFrame, Roles]:
    """The table with plain names for its confounds and site, or `only` those, and the roles."""
    columns = table.columns.tolist()
    plain = {}
    for column in columns:
        role, name = split_feature(column)
        if role in ROLES and (only is None or name in only):
            plain[column] = feature_name(role, name) if role == CLINICAL else name
    if plain:
        table = table.rename(columns=plain)
    if table.columns.has_duplicates:
        twice = list(table.columns[table.columns.duplicated()])
        raise ValueError(f"X has several columns named {twice}. Give each its own name.")
    return table, Roles.in_names(plain)
