"""The table that each model reads. Scans are read here, once for all folds and models."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import joblib
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from nimdtl._features import Provenance, Screen, parts_of, roles_of
from nimdtl._records import text_of, to_numbers
from nimdtl.atlases import respellings
from nimdtl.cohort import (
    Cohort,
    as_cohort,
    holds_scans,
    refuse_displaced,
    refuse_giveaways,
    roles_in,
)
from nimdtl.decoding import BaseDecoder, fit_masker, roles_beside_scans
from nimdtl.domains import Roles

_SETTINGS_WITHOUT_EFFECT = dict.fromkeys(("n_jobs", "verbose", "memory"))


class Entry(NamedTuple):
    """A name or a model of tables; for a decoder, also its masker and clinical columns."""

    model: Any
    reads_scans: bool = False
    masker: Any = None
    clinical: Any = None

    @classmethod
    def of(cls, name: str, model: Any) -> "Entry":
        if isinstance(model, BaseDecoder):
            return cls(model.table_estimator(), True, model.masker, model.covariates)
        if isinstance(model, Pipeline) and _is_masker(model[0]):
            return cls(model[1:], True, model[0])
        if any(isinstance(part, BaseDecoder) or _is_masker(part) for part in parts_of(model)):
            raise ValueError(
                f"The model {name!r} would read the scans again in every fold. Put the masker "
                "outermost: RegionDecoder(masker, search or ensemble)."
            )
        return cls(model)


@dataclass(frozen=True)
class Input:
    """A model's table, the table's brain regions, and the fitted masker and cohorts behind them."""

    table: pd.DataFrame
    regions: list[Any]
    masker: Any
    cohorts: list[Cohort]
    provenance: Provenance
    roles: Roles


class Source(NamedTuple):
    """A model's masker, its cohorts with the external one last, and the columns that it skips."""

    masker: Any
    cohorts: list[Cohort]
    skipped: list[Any]


def find_sources(
    entries: dict[str, Entry], given: list[tuple[Any, ...]], roles: Roles, masker: Any
) -> dict[str, Source]:
    """Describe what each model reads. `given` holds the ``(X, y, groups)`` of each cohort."""
    X = given[0][0]
    decoders = [entry for entry in entries.values() if entry.reads_scans]
    of_scans = bool(decoders) or masker is not None or holds_scans(X)
    own = {
        name: roles_beside_scans(one.model, one.clinical, X) if of_scans else roles_of(one.model)
        for name, one in entries.items()
    }
    # A column that only some models name is no region, and no feature for the others.
    shared = {*roles.clinical, *roles.nuisance}
    private = [name for one in own.values() for name in one.columns if name not in shared]
    roles |= Roles(clinical=tuple(private))
    masker = decoders[0].masker if masker is None and decoders else masker
    readers = {name: one.masker if one.reads_scans else masker for name, one in entries.items()}
    if of_scans and None in readers.values():
        default = as_cohort(*given[0], roles=roles, of_scans=True).masker()
        readers = {name: default if one is None else one for name, one in readers.items()}
    described: dict[str, Source] = {}
    sources = {}
    for name, reader in readers.items():
        key = joblib.hash(reader and _with_settings(reader, **_SETTINGS_WITHOUT_EFFECT))
        if key not in described:
            # Each cohort has its own regions, which are matched by name.
            named = replace(roles, regions=())
            cohorts = [as_cohort(*one, roles=named, masker=reader) for one in given]
            _refuse_proxies(X, cohorts[0])
            described[key] = Source(reader, cohorts, [])
        skipped = [column for column in private if column not in own[name].columns]
        sources[name] = described[key]._replace(skipped=skipped)
    return sources


def _refuse_proxies(X: Any, cohort: Cohort) -> None:
    """Refuse a proxy of the diagnosis, unless `read_cohort` has accepted it as a region."""
    if cohort.y is not None:
        remedy = "Drop them from X, or name them in `clinical` if they are meant as features."
        refuse_giveaways(cohort.regions, cohort.y, set(roles_in(X).regions), remedy)


def read_inputs(
    sources: dict[str, Source], stated: Provenance, n_jobs: int | None, verbose: int
) -> dict[str, Input]:
    """Each model's table: the rows of the cohort, and then those of an external one."""
    asked = {key: value for key, value in {"n_jobs": n_jobs, "verbose": verbose}.items() if value}
    read: dict[int, Input] = {}
    inputs = {}
    for name, (masker, cohorts, skipped) in sources.items():
        if id(cohorts) not in read:
            masker = masker and fit_masker(_with_settings(masker, **asked), cohorts[0])
            own = cohorts[0].extract(masker)
            measured = [own, *(other.extract(masker, like=own.making) for other in cohorts[1:])]
            for other in measured[1:]:
                refuse_displaced(other, own.making)
            known = own.provenance | stated
            table = _screened(measured, known)
            numbers = measured[0].regions.select_dtypes("number")
            roles = replace(own.roles, regions=())
            read[id(cohorts)] = Input(table, list(numbers), masker, measured, known, roles)
        # Models share one table where they can, so that workers get it once.
        whole = read[id(cohorts)]
        inputs[name] = replace(whole, table=whole.table.drop(columns=skipped)) if skipped else whole
    return inputs


def _screened(cohorts: list[Cohort], known: Provenance) -> pd.DataFrame:
    """Apply the rule for values once, for all folds. An external cohort's sites may be new."""
    own, external = cohorts[0].table, cohorts[-1]
    screen = Screen.fit(own, known)
    training = screen.read(own).accepted()
    if len(cohorts) == 1:
        return training
    other = screen.renamed(external.table, external.provenance)
    other = other.rename(columns=respellings(other, own))
    if differing := own.columns.symmetric_difference(other.columns, sort=False).tolist():
        raise ValueError(
            f"The external cohort's columns differ from the training cohort's, in "
            f"{differing[:5]}. Extract both with the same atlas, and give the same columns."
        )
    batch = screen.check_batch(_typed_as(own, other), "`external` (--external)", any_site=True)
    return pd.concat([training, batch.accepted()])


def _is_masker(part: Any) -> bool:
    return hasattr(part, "__sklearn_tags__") and get_tags(part).estimator_type == "masker"


def _with_settings(masker: Any, **settings: Any) -> Any:
    """An unfitted copy of a masker, with those of these settings that it and its parts have."""
    masker = clone(masker)
    for part in parts_of(masker):
        part.set_params(**{key: settings[key] for key in settings.keys() & part.get_params(False)})
    return masker


def _typed_as(own: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The external columns, as numbers or as categories as the training cohort has them."""
    other = other[own.columns].copy()
    differs = own.dtypes.map(is_numeric_dtype) != other.dtypes.map(is_numeric_dtype)
    for name in own.columns[differs]:
        cells = text_of(other, name)
        is_number = is_numeric_dtype(own[name])
        values = to_numbers(cells.to_frame())[name] if is_number else cells.mask(cells == "")
        other[name] = values.to_numpy()
    return other
