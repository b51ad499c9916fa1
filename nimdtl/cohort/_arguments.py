"""From the `X`, `y` and `groups` of scikit-learn's calls to a `Cohort`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage

from nimdtl._utils.feature_names import CLINICAL, feature_name, modality_of, without_modality
from nimdtl._utils.images import DAMAGE, is_image_name, open_image
from nimdtl._utils.modalities import MODALITIES
from nimdtl.cohort._cohort import Cohort
from nimdtl.cohort._columns import ColumnReader, follow_up_columns, follow_up_in
from nimdtl.cohort._ledger import Ledger
from nimdtl.domains import (
    Roles,
    as_labels,
    as_pool,
    people_of,
    person_codes,
    refuse_id_columns,
    split_roles,
)
from nimdtl.maskers import (
    Making,
    MultimodalMasker,
    files_of,
    is_absent,
    is_pattern,
    makings_of,
    modalities_of,
    scan_columns,
)


def is_scan(value: Any) -> bool:
    if isinstance(value, str):
        return is_image_name(value)
    return isinstance(value, os.PathLike | SpatialImage)


def scans_in(X: Any, masker: Any, known: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A column of scans for each modality, and each row's volume where they are 4D."""
    modalities = (known or ["gm"]) if masker is None else modalities_of(masker)
    if isinstance(masker, MultimodalMasker) or (known and masker is None):
        scans = scan_columns(X, modalities).astype(object)
        return scans.mask(scans.map(is_absent), None), scans[[]]
    listed = _list_of_scans(X)
    counts = list(map(_n_volumes, listed)) if _n_volumes(listed[0]) > 1 else [1] * len(listed)
    rows = [(scan, k) for scan, count in zip(listed, counts, strict=True) for k in range(count)]
    is_indexed = isinstance(X, pd.DataFrame | pd.Series) and len(rows) == len(X)
    scans, volumes = (
        pd.DataFrame({modalities[0]: np.fromiter(cells, object)}, X.index if is_indexed else None)
        for cells in zip(*rows, strict=True)
    )
    return scans, volumes if len(rows) > len(listed) else scans[[]]


def _list_of_scans(X: Any) -> list[Any]:
    if isinstance(X, pd.DataFrame):
        columns = [name for name in X if X[name].dtype.kind == "O" and X[name].map(is_scan).any()]
        if len(columns) != 1:
            raise ValueError(
                f"X must have one column of scans, but has {columns or 'none'} among "
                f"{list(X.columns)[:10]}. For several modalities use a MultimodalMasker."
            )
        X = X[columns[0]]
    if isinstance(X, Iterator | set | frozenset):
        raise ValueError(
            "The scans come in no fixed order, as from a glob, and so cannot be matched to y. "
            "Give a list, or join them by id with `nimdtl.cohort`."
        )
    scans = [X] if isinstance(X, str | os.PathLike | SpatialImage) else list(X)
    if pattern := next(filter(is_pattern, scans), None):
        raise ValueError(
            f"{pattern} is a glob, or does not exist. The order of a glob's matches cannot be "
            "matched to y: give a list of scans, or join them by id with `nimdtl.cohort`."
        )
    if not scans or any(map(is_absent, scans)):
        raise ValueError("X needs a scan in every row. Leave out the rows that have none.")
    return scans


def _n_volumes(scan: Any) -> int:
    # A file that does not open counts as one scan; the masker reports the error.
    with suppress(ValueError, *DAMAGE):
        return (*open_image(scan).shape, 1)[3]
    return 1


def as_cohort(
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    roles: Roles | None = None,
    masker: Any = None,
    of_scans: bool = False,
    check_values: bool = True,
) -> Cohort:
    """Describe a study from a `Cohort`, a table or scans. No scan is measured yet.

    `roles` are added to those that a cohort or its `X` has. `X` holds scans if `of_scans` or a
    `masker` says so. Beside scans, only columns that have a role or a prefix are taken: a
    participants table also holds the diagnosis, and the scores that it was made from.
    """
    roles = roles_in(X) | (roles or Roles())
    if isinstance(X, Cohort):
        if y is not None or groups is not None:
            raise ValueError(
                "A Cohort already has its diagnoses and people. Leave out `y` and `groups`."
            )
        return _with_roles(X, X.table, roles)
    if isinstance(X, pd.DataFrame):
        X = split_roles(X)[0]
    times = None
    if isinstance(y, pd.DataFrame) and {"diagnosis", "months", "event"} <= set(y):
        y, times = y["diagnosis"].rename(y.columns.name), y[["months", "event"]]
    known, is_frame = _known_scans(X), isinstance(X, pd.DataFrame)
    if of_scans or masker is not None or known:
        scans, volumes = scans_in(X, masker, known)
        wanted = {*roles.columns, *(without_modality(name, CLINICAL) for name in roles.clinical)}
        table = (
            X[[n for n in X if n in wanted or modality_of(n) not in ("", *scans)]]
            if is_frame
            else scans[[]]
        )
        rows = f"There are {len(scans)} scans for {{}} diagnoses. Give one each."
    else:
        table = _as_table(X)
        scans = volumes = table[[]]
        rows = f"X has {len(table)} rows and y has {{}}. Give one of each."
    if y is not None and len(as_labels(y)) != len(scans):
        raise ValueError(rows.format(len(y)))
    people = people_of(X, groups, y)
    person_codes(people, len(scans))
    cohort = Cohort(
        y=None if y is None else pd.Series(y).set_axis(scans.index),
        groups=None if people is None else pd.Index(np.asarray(people)),
        times=None if times is None else times.set_axis(scans.index),
        scans=scans,
        features=table,
        covariates=table[[]],
        confounds=[],
        site=None,
        clinical=[],
        making={name: _first_making(scans[name]) for name in scans},
        volumes=volumes,
        ledger=Ledger().to_frame(),
        notes=[],
    )
    cohort = _with_roles(cohort, table, roles)
    if not check_values:
        return cohort
    reader = ColumnReader()
    table = reader.frame(cohort.table, cohort.roles)
    return _with_roles(replace(cohort, notes=reader.notes()), table, roles).screened()


def with_follow_up(X: Any, y: Any = None, groups: Any = None, **columns: Any) -> tuple[Any, ...]:
    """Move `time`, `event`, `unit` and `at_risk` into the cohort, or else into `y`."""
    if isinstance(X, Cohort) and X.times is not None:
        at_risk = X.at_risk if columns["at_risk"] is None else X.spell(columns["at_risk"])
        if X.at_risk is not None and set(as_pool(at_risk)) != set(as_pool(X.at_risk)):
            raise ValueError(f"The cohort was read for {X.at_risk!r} at risk. Read it again.")
        given = [columns[name] for name in ("time", "event") if columns[name] is not None]
        if not all(isinstance(name, str) and name in X.time_columns for name in given):
            raise ValueError("The cohort has its times already. Leave out `time` and `event`.")
        return replace(X, at_risk=at_risk), y, groups
    if isinstance(y, pd.DataFrame) or (wanted := follow_up_columns(**columns)) is None:
        return X, y, groups
    if isinstance(X, Cohort) or y is None:
        raise ValueError(
            "For a Cohort, name `time` and `event` in `read_cohort`, which then keeps the baseline "
            "scans alone. Otherwise give the diagnoses at baseline in `y`."
        )
    people = people_of(X, groups, y)
    X, found = follow_up_in(X, y, wanted)
    return X, found.assign(diagnosis=as_labels(y)), people


def roles_in(X: Any) -> Roles:
    """The roles that a cohort, or its table `X`, gives to columns."""
    if isinstance(X, Cohort):
        return X.roles
    return Roles.in_names(X.columns if isinstance(X, pd.DataFrame) else ())


def holds_scans(X: Any) -> bool:
    """Whether this is a cohort, or its table `X`, with scans that are still to be measured."""
    return bool(X.scans.shape[1] if isinstance(X, Cohort) else _known_scans(X))


def _first_making(scans: pd.Series) -> Making:
    """What the first named scan states, to choose a masker. The masker then checks all scans."""
    stated = makings_of(files_of(scans))
    return next(
        (Making(None, one.modulation, one.reference) for one in stated if one.modality), Making()
    )


def _known_scans(X: Any) -> list[str]:
    named = X.columns.intersection(MODALITIES) if isinstance(X, pd.DataFrame) else []
    return [modality for modality in named if X[modality].map(is_scan).any()]


def _with_roles(cohort: Cohort, table: pd.DataFrame, roles: Roles) -> Cohort:
    """Give the columns their roles. A clinical one may be named with or without its prefix."""
    plain = {
        without_modality(name, CLINICAL): name for name in table if modality_of(name) == CLINICAL
    }
    clinical = (name if name in table else plain.get(name, name) for name in roles.clinical)
    roles = replace(roles, clinical=tuple(dict.fromkeys(clinical)))
    copies = {feature_name(CLINICAL, name): name for name in table}
    wanted = [name for name in roles.clinical if name in copies and name not in table]
    table = table.assign(**{name: table[copies[name]] for name in wanted})
    table = table.drop(columns=[copies[n] for n in wanted if copies[n] not in roles.columns])
    present = set(table.columns)
    if absent := [name for name in roles.columns if name not in present]:
        raise ValueError(
            f"X has no column {absent[:10]}. Confounds, the site and clinical scores are named "
            "columns of a DataFrame X, beside its features or scans. For a Cohort, name them in "
            "`read_cohort`."
        )
    nuisance = list(roles.nuisance)
    return replace(
        cohort,
        features=table.drop(columns=nuisance),
        covariates=table[nuisance],
        confounds=list(roles.confounds),
        site=roles.site,
        clinical=list(roles.clinical),
    )


def _as_table(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        values = np.asarray(X)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise ValueError(
                "X must be a table of numbers, with a row for each scan. For scans, give a "
                "`masker`, such as GMMasker(), or list decoders as the models."
            )
        return pd.DataFrame(values, copy=True)
    refuse_id_columns(X)
    nullable = {
        name: float
        for name, kind in X.dtypes.items()
        if isinstance(kind, pd.api.extensions.ExtensionDtype) and kind.kind in "iuf"
    }
    return (X.astype(nullable) if nullable else X).infer_objects().copy()
