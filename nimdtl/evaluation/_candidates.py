"""The models of a comparison, ready to be fitted on any rows, and the pairs that are tested."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from nimdtl._features import (
    Provenance,
    Standardizer,
    columns_named,
    roles_of,
    steps_of,
    with_provenance,
    with_signature,
)
from nimdtl._results import (
    ADDED_MODELS,
    ADDED_VALUE,
    BRAIN_ONLY,
    CLINICAL_ONLY,
    COMBINED,
    CONFOUNDS_ONLY,
    MODALITY,
    SIGNATURE,
)
from nimdtl._utils.feature_names import CLINICAL, modality_columns
from nimdtl._utils.types import Floats
from nimdtl.base import CohortModel
from nimdtl.baselines import as_numbers, clinical_table
from nimdtl.confounds import ColumnAdjuster, adjusted_for
from nimdtl.decoding import resolve_signature_images
from nimdtl.domains import Roles, names_a_site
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
    without: dict[str, str],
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
        family = "secondary" if "main" in dict(questions.values()) else "main"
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
        questions[frozenset((added_value["both"], clinical))] = ADDED_VALUE, ADDED_VALUE
        pairs = [(added_value["both"], clinical), *pairs, (added_value["brain"], clinical)]
    if SIGNATURE in rivals:
        # The signature reads no clinical score, so a model that does is no fair comparison.
        brain = main if added_value is None else added_value["brain"]
        ask(brain, SIGNATURE, "signature")
        pairs.append((brain, SIGNATURE))
    for name in without.values():
        questions[frozenset((main, name))] = MODALITY, MODALITY
        pairs.append((main, name))
    lead = main if reference is None else reference
    baselines = [CONFOUNDS_ONLY, *([added_value["clinical"]] if added_value else [])]
    pairs += [(lead, name) for name in baselines if name in names and name != lead]

    planned: dict[frozenset[str], Pair] = {}
    for pair in pairs:
        planned.setdefault(frozenset(pair), Pair(*pair, *questions.get(frozenset(pair), ())))
    return list(planned.values())


class Lineup(NamedTuple):
    """All models, the copies among them, those that show what the brain adds, and the tests.

    `covariates` are the clinical columns, confounds and site as numbers. `without` names the main
    model without each modality.
    """

    candidates: list[Candidate]
    identical: dict[str, str]
    added_value: dict[str, Any] | None
    without: dict[str, str]
    pairs: list[Pair]
    covariates: Floats


@dataclass(frozen=True)
class Builder:
    """Makes a name or an estimator ready for the folds of one study."""

    study: Study
    seed: int
    signature: Any

    def candidate(self, name: str, given: Any, source: Input, *, added: bool = False) -> Candidate:
        table, study, roles = source.table, self.study, source.roles.over(source.table)
        model = build_model(given, study, self.seed)
        role = role_of(name, model, study.task, table)
        with_provenance(with_signature(model, self.signature), source.provenance)
        if source.masker is not None:
            resolve_signature_images(model, source.masker)
        if study.task.stages is None and getattr(model, "uses_confounds", False):
            model.auxiliary = ()  # The caller's own models may need no order of the stages.
        has_gaps = bool(table.isna().to_numpy().any())
        model = under_cohort_rules(
            name, adjusted_for(model, roles, table), study, self.seed, has_gaps
        )
        scores = table[_clinical(table, _with_own(roles, model))].select_dtypes("number")
        regions = [] if added else source.regions
        return Candidate(name, model, role, _for_fitting(table), regions, list(scores), added)

    def plain(self, name: str, table: pd.DataFrame) -> Candidate:
        """A regression on a table of numbers that are all clinical."""
        source = Input(table, [], None, [], Provenance(), Roles())
        return self.candidate(name, CLINICAL_ONLY, source, added=True)

    def brain_of(self, main: Candidate) -> Any:
        """The main model's classifier, if it can score the regions within another, or `stage`."""
        *steps, last = steps_of(main.model)
        last = last.estimator if getattr(last, "uses_confounds", False) else last
        is_plain = isinstance(last, CohortModel) and getattr(last, "task", None) is None
        is_plain &= CLINICAL not in columns_named(last, "modalities")
        if is_plain and all(isinstance(step, ColumnAdjuster) for step in steps):
            return clone(last)
        return build_model("stage", self.study, self.seed)


def make_candidates(
    listed: dict[str, Any],
    inputs: dict[str, Input],
    builder: Builder,
    reference: str | None,
    by_modality: bool,
) -> Lineup:
    """The caller's models with confound adjustment, and then those that the comparison adds."""
    study = builder.study
    for one in {id(one.table): one for one in inputs.values()}.values():
        _check_values(one.table.drop(columns=list(one.roles.nuisance)), study)
    candidates = {
        name: builder.candidate(name, listed[name], one)
        for name, one in inputs.items()
        if listed[name] != CLINICAL_ONLY
    }
    main = next(iter(candidates or inputs))
    source, table = inputs[main], inputs[main].table
    roles = _with_own(source.roles, candidates[main].model) if candidates else source.roles
    roles = replace(roles, clinical=tuple(_clinical(table, roles)))
    sites = table[[name for name in roles.nuisance if name == roles.site or names_a_site(name)]]
    is_listed = len(candidates) < len(inputs)
    others = as_numbers(clinical_table(table, roles, required=is_listed), sites[[]])
    for name in inputs.keys() - candidates.keys():
        candidates[name] = builder.plain(name, others)

    added, added_value, without = [], None, {}
    has_brain = bool(source.regions) and listed[main] != CLINICAL_ONLY
    if has_brain and others.shape[1]:
        brain, source = builder.brain_of(candidates[main]), replace(source, roles=roles)
        is_combined = listed[main] == COMBINED
        if roles.clinical or is_combined:
            regions = replace(source, table=table.drop(columns=list(roles.clinical)))
            added.append(builder.candidate(BRAIN_ONLY, brain, regions, added=True))
        if listed.get(COMBINED) != COMBINED:
            both = build_model(COMBINED, study, builder.seed)
            both.set_params(estimator=brain, auxiliary=getattr(brain, "auxiliary", None))
            added.append(builder.candidate(COMBINED, both, source, added=True))
        if listed.get(CLINICAL_ONLY) != CLINICAL_ONLY:
            added.append(builder.plain(CLINICAL_ONLY, others))
        added_value = {
            "clinical": CLINICAL_ONLY,
            "brain": BRAIN_ONLY if roles.clinical or is_combined else main,
            "both": COMBINED,
            "columns": [name for name in (*roles.clinical, *roles.nuisance) if name not in sites],
        }
    if source.roles.nuisance:
        confounds = clinical_table(table, replace(roles, clinical=()))
        added.append(builder.plain(CONFOUNDS_ONLY, as_numbers(confounds, sites)))
    modalities = modality_columns(source.regions, len(source.regions))
    if by_modality and has_brain and len(modalities) > 1 and not candidates[main].role.modalities:
        for modality, places in modalities.items():
            rest = replace(source, table=table.drop(columns=[source.regions[k] for k in places]))
            without[modality] = f"{main} without {modality}"
            added.append(builder.candidate(without[modality], listed[main], rest, added=True))
    if taken := [one.name for one in added if one.name in inputs]:
        raise ValueError(f"The name {taken[0]!r} is reserved for a baseline. Choose another.")
    everyone = [*(candidates[name] for name in inputs), *added]
    identical, names = _identical(everyone, listed, study), [one.name for one in everyone]
    pairs = plan_tests(list(listed), names, identical, added_value, reference, without)
    covariates = as_numbers(others, sites).to_numpy(float)
    return Lineup(everyone, identical, added_value, without, pairs, covariates)


def _with_own(roles: Roles, model: Any) -> Roles:
    """The roles, with the confounds and the site that this model removes by itself."""
    own = roles_of(model)
    confounds = dict.fromkeys((*roles.confounds, *own.confounds))
    return replace(roles, confounds=tuple(confounds), site=roles.site or own.site)


def _clinical(table: pd.DataFrame, roles: Roles) -> list[Any]:
    named = set(roles.over(table).clinical)
    return [column for column in table if column in named and column not in roles.nuisance]


def _identical(candidates: list[Candidate], listed: dict[str, Any], study: Study) -> dict[str, str]:
    """Models that must give the same results as an earlier one on this cohort, and that one."""
    first: dict[Any, str] = {}
    identical = {}
    for one in candidates:
        given = listed.get(one.name)
        key: Any = id(one)
        if one.name in (CLINICAL_ONLY, CONFOUNDS_ONLY) or given == CLINICAL_ONLY:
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
