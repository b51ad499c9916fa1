"""The models of a comparison, ready to be fitted on any rows, and the pairs that are tested."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from nimdtl._features import (
    Standardizer,
    columns_named,
    parts_of,
    roles_of,
    with_provenance,
    with_signature,
)
from nimdtl._results import (
    ADDED_MODELS,
    BRAIN_ONLY,
    CLINICAL_ONLY,
    COMBINED,
    CONFOUNDS_ONLY,
    SIGNATURE,
    ModelRole,
)
from nimdtl._utils.feature_names import CLINICAL
from nimdtl._utils.types import Mask
from nimdtl.base import CohortModel
from nimdtl.confounds import adjusted_for
from nimdtl.decoding import resolve_signature_images
from nimdtl.domains import Roles
from nimdtl.evaluation._clinical_model import ClinicalCox, ClinicalModel
from nimdtl.evaluation._folds import Candidate
from nimdtl.evaluation._inputs import Input
from nimdtl.evaluation._models import build_model, role_of, under_cohort_rules
from nimdtl.evaluation._study import Study


class Pair(NamedTuple):
    """A test of `first` minus `second`. P-values are corrected within a `family`."""

    first: str
    second: str
    family: str = "exploratory"
    question: str = ""


def plan_tests(
    listed: list[str],
    names: list[str],
    identical: dict[str, str],
    added_value: dict[str, Any] | None,
    reference: str | None,
) -> list[Pair]:
    """The tests of the `listed` models, and of the rest of `names`, which the comparison added."""
    main = listed[0]
    distinct = [name for name in listed if name not in identical]
    pairs = list(combinations(distinct, 2))
    if reference is not None:
        reference = identical.get(reference, reference)
        pairs = [(reference, name) for name in distinct if name != reference]
    rivals = [b if a == main else a for a, b in pairs if main in (a, b)]

    questions: dict[frozenset[str], tuple[str, str]] = {}

    def ask(first: str, second: str, question: str) -> None:
        family = "secondary" if questions else "main"
        questions.setdefault(frozenset((first, second)), (family, question))

    _, at, modalities = main.partition("@")
    alone = [identical.get(name, name) for name in (f"target-only{at}{modalities}", "target-only")]
    others = [name for name in rivals if name not in (SIGNATURE, *ADDED_MODELS)]
    if baseline := next((name for name in alone if name in rivals), None):
        ask(main, baseline, "transfer")
    elif others:
        ask(main, others[0], "main")
    if added_value is not None:
        clinical = added_value["clinical"]
        ask(added_value["both"], clinical, "added value")
        pairs += [(added_value[key], clinical) for key in ("both", "brain")]
    if SIGNATURE in rivals:
        # The signature reads no clinical score, so a model that does is no fair comparison.
        brain = main if added_value is None else added_value["brain"]
        ask(brain, SIGNATURE, "signature")
        pairs.append((brain, SIGNATURE))
    lead = main if reference is None else reference
    baselines = [CONFOUNDS_ONLY, *([added_value["clinical"]] if added_value else [])]
    pairs += [(lead, name) for name in baselines if name in names and name != lead]

    planned: dict[frozenset[str], Pair] = {}
    for pair in pairs:
        planned.setdefault(frozenset(pair), Pair(*pair, *questions.get(frozenset(pair), ())))
    return list(planned.values())


_PLAIN_MODELS = {
    CONFOUNDS_ONLY: "the confounding variables alone",
    CLINICAL_ONLY: "all non-imaging variables",
    COMBINED: "the imaging model's held-out score and all other variables",
}


class Lineup(NamedTuple):
    """All models, the copies among them, those that show what the brain adds, and the tests.

    The rows that are `complete` have every clinical column, confound and site.
    """

    candidates: list[Candidate]
    identical: dict[str, str]
    added_value: dict[str, Any] | None
    pairs: list[Pair]
    complete: Mask


def make_candidates(
    listed: dict[str, Any],
    inputs: dict[str, Input],
    roles: Roles,
    study: Study,
    seed: int,
    reference: str | None,
    signature: Any,
) -> Lineup:
    """The caller's models with confound adjustment, and then the clinical baselines."""
    tables: dict[int, tuple[Any, bool]] = {}
    for table in (one.table for one in inputs.values()):
        if id(table) not in tables:
            _check_values(table.drop(columns=list(roles.nuisance)), study)
            tables[id(table)] = _for_fitting(table), bool(table.isna().any(axis=None))

    def ready(name: str, given: Any, table: pd.DataFrame, source: Input) -> Any:
        model, has_gaps = build_model(given, study, seed), tables[id(source.table)][1]
        with_provenance(with_signature(model, signature), source.provenance)
        if source.masker is not None:
            resolve_signature_images(model, source.masker)
        _require_numbers(name, model, table, source.roles)
        return under_cohort_rules(
            name, adjusted_for(model, source.roles, table), study, seed, has_gaps
        )

    def plain(name: str, table: pd.DataFrame, columns: list[Any], **brain: Any) -> Candidate:
        numbers = [one for one in table[columns].select_dtypes("number") if one != with_own.site]
        categories = [one for one in columns if one not in numbers]
        kind = ClinicalCox if study.task.is_timed else ClinicalModel
        model = kind(next(iter(study.task.settings.values())), numbers, categories, **brain)
        role = ModelRole(
            f"{kind.method} on {_PLAIN_MODELS[name if name in ADDED_MODELS else CLINICAL_ONLY]}"
        )
        return Candidate(name, model, role, table if brain else table[columns], [])

    candidates = {}
    for name, one in inputs.items():
        if listed[name] != CLINICAL_ONLY:
            table, model = tables[id(one.table)][0], ready(name, listed[name], one.table, one)
            scores = one.table[_clinical(one.table, _with_own(one.roles, model))]
            numbers = scores.select_dtypes("number")
            role = role_of(name, build_model(listed[name], study, seed), study.task, one.table)
            candidates[name] = Candidate(name, model, role, table, one.regions, list(numbers))
    main = next(iter(candidates or inputs))
    source, table = inputs[main], inputs[main].table
    with_own = _with_own(source.roles, candidates[main].model) if candidates else source.roles
    clinical = _clinical(table, with_own)
    others = [*clinical, *with_own.nuisance]
    for name in [name for name in inputs if name not in candidates]:
        if not others:
            raise ValueError(
                f"The model {CLINICAL_ONLY!r} needs clinical columns or confounds. Name them in "
                "`clinical` (--clinical) or `confounds` (--confounds)."
            )
        candidates[name] = plain(name, table, others)

    added, added_value = [], None
    if others and inputs[main].regions and listed[main] != CLINICAL_ONLY:
        # A model that picks clinical columns by their names cannot do without them.
        method = "stage" if clinical and _picks_columns(candidates[main].model) else main
        regions = table.drop(columns=clinical)
        brain = ready(BRAIN_ONLY, listed[main] if method == main else method, regions, source)
        if clinical:
            role = ModelRole(f"“{method}” without the clinical columns")
            added.append(Candidate(BRAIN_ONLY, brain, role, regions, []))
        added.append(plain(COMBINED, table, others, brain=brain, hidden=clinical))
        if listed.get(CLINICAL_ONLY) != CLINICAL_ONLY:
            added.append(plain(CLINICAL_ONLY, table, others))
        added_value = {
            "clinical": CLINICAL_ONLY,
            "brain": BRAIN_ONLY if clinical else main,
            "both": COMBINED,
            "columns": others,
            "brain_model": method,
        }
    if roles.nuisance:
        added.append(plain(CONFOUNDS_ONLY, table, list(roles.nuisance)))
    if taken := [one.name for one in added if one.name in inputs]:
        raise ValueError(f"The name {taken[0]!r} is reserved for a baseline. Choose another.")
    everyone = [*(candidates[name] for name in inputs), *added]
    identical, names = _identical(everyone, listed, study), [one.name for one in everyone]
    pairs = plan_tests(list(listed), names, identical, added_value, reference)
    return Lineup(everyone, identical, added_value, pairs, table[others].notna().to_numpy().all(1))


def _with_own(roles: Roles, model: Any) -> Roles:
    """The roles, with the confounds and the site that this model removes by itself."""
    own = roles_of(model)
    confounds = dict.fromkeys((*roles.confounds, *own.confounds))
    return replace(roles, confounds=tuple(confounds), site=roles.site or own.site)


def _clinical(table: pd.DataFrame, roles: Roles) -> list[Any]:
    named = set(roles.over(table).clinical)
    return [column for column in table if column in named and column not in roles.nuisance]


def _picks_columns(model: Any) -> bool:
    by_name = any(isinstance(part, ColumnTransformer) for part in parts_of(model))
    return by_name or CLINICAL in columns_named(model, "modalities")


def _identical(candidates: list[Candidate], listed: dict[str, Any], study: Study) -> dict[str, str]:
    """Models that must give the same results as an earlier one on this cohort, and that one."""
    first: dict[Any, str] = {}
    identical = {}
    for one in candidates:
        given = listed.get(one.name)
        key: Any = id(one)
        if isinstance(one.model, ClinicalModel) and one.model.brain is None:
            key = tuple(one.columns)
        elif isinstance(given, str):
            method, _, modalities = given.partition("@")
            if method == "pooled" and study.signs[~study.external].all():
                method = "target-only"
            key = method, modalities, id(one.table)
        if first.setdefault(key, one.name) != one.name:
            identical[one.name] = first[key]
    return identical


def _for_fitting(table: pd.DataFrame) -> Any:
    """An array where the columns have no names: scikit-learn checks a DataFrame at some cost."""
    unnamed = table.columns.equals(pd.RangeIndex(table.shape[1]))
    return np.ascontiguousarray(table) if unnamed and not any(table.index.names) else table


def _require_numbers(name: str, model: Any, table: pd.DataFrame, roles: Roles) -> None:
    """A pipeline of the caller's may encode text; our classifiers cannot."""
    if isinstance(model, CohortModel):
        others = table.select_dtypes(exclude=["number", "bool"])
        named = {*roles.nuisance, *_clinical(table, roles)}
        if text := [column for column in others if column not in named]:
            raise ValueError(
                f"The model {name!r} takes numbers, but the columns {text[:5]} of X are not. Drop "
                "them, or name them as `confounds`, `site` or `clinical`."
            )


def _check_values(table: pd.DataFrame, study: Study) -> None:
    """Refuse a column that is a recoded copy of the outcome."""
    numbers = table.select_dtypes("number")
    others = table.drop(columns=numbers.columns)
    columns = [*numbers, *others]
    values = np.column_stack([numbers, *(pd.factorize(others[name])[0] for name in others)])
    if (times := study.follow_up) is not None:
        rows, outcome = times.months > 0, np.column_stack([times.months, times.event])
        features, outcome = (
            Standardizer.fit(one).transform(one) for one in (values[rows] * 1.0, outcome[rows])
        )
        if (copies := (np.abs(outcome.T @ features) > 0.999 * len(outcome)).any(axis=0)).any():
            name = columns[copies.argmax()]
            raise ValueError(f"The column {name!r} of X is the time or the event. Drop it.")
    codes, labels = pd.factorize(study.labels)
    examples = values[np.unique(codes, return_index=True)[1]]
    for position in np.flatnonzero((values == examples[codes]).all(axis=0)):
        if len(set(examples[:, position])) == len(labels) > 1:
            raise ValueError(f"The column {columns[position]!r} of X is the diagnosis. Drop it.")
