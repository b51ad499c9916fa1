"""The tasks that a model finds in its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._utils.types import Floats, Signs
from nimdtl.domains._labels import (
    Contrast,
    Pool,
    as_labels,
    as_pool,
    infer_stages,
    is_patient_beside,
    pool_name,
    resolve_stages,
    resolve_target,
)
from nimdtl.domains._people import Fold, count_people, deal_folds, person_codes

Rule = Literal["mdtl", "rmltfl", "transport"]

# With fewer, a fold would have none to train on.
MIN_PEOPLE = 2
# Transport skips a smaller stage, such as a few people at CDR 2, if another is available.
_MIN_TRANSPORT_PEOPLE = 5


def _derive(stages: list[Pool], rule: Rule) -> list[Contrast]:
    if len(stages) < 3:
        return []
    first, *between, last = stages
    if rule == "transport":
        spans = [
            (a, a + gap) for gap in range(len(stages), 0, -1) for a in range(len(stages) - gap)
        ]
        return [Contrast(stages[a], stages[b]) for a, b in spans]
    middle = sum(between, ())
    if rule == "rmltfl":
        return [Contrast(first, last), Contrast(middle, last), Contrast(first, middle)]
    within = [Contrast(sum(between[:-1], ()), between[-1])] if len(between) > 1 else []
    return [Contrast(first, last), Contrast(first, middle), *within]


@dataclass(frozen=True)
class Domains:
    """The training rows' diagnoses and people, and the tasks among them.

    Attributes
    ----------
    label, person : ndarray of shape (rows,)
        Codes from 0; `label` indexes `labels`.
    labels : tuple
        The diagnoses.
    stages : list of tuples
        The diagnoses from healthy to ill.
    contrast : Contrast
        The target.
    auxiliary : dict
        The auxiliary tasks under each rule. `take` leaves them as they are, so that every
        inner fold has the same ones.
    diagnoses : tuple
        The user's own names of the target's diagnoses, where `labels` stand in for them.

    Examples
    --------
    >>> domains = Domains.build(["NC", "sMCI", "pMCI", "AD"] * 2, target=("sMCI", "pMCI"))
    >>> [str(task) for task in domains.auxiliary["mdtl"]]
    ['NC vs AD', 'NC vs sMCI+pMCI']
    >>> domains.tasks("mdtl")[:, :4].tolist()
    [[-1, 0, 0, 1], [-1, 1, 1, 0]]
    """

    label: NDArray[np.intp]
    person: NDArray[np.intp]
    labels: Pool
    stages: list[Pool]
    contrast: Contrast
    auxiliary: dict[Rule, list[Contrast]]
    diagnoses: Pool = ()

    @classmethod
    def build(
        cls,
        y: Any,
        target: Any = None,
        stages: Any = None,
        auxiliary: Any = None,
        groups: Any = None,
    ) -> "Domains":
        """Check the diagnoses against the settings, and find the tasks."""
        contrast = resolve_target(y, target, stages)
        label, found = pd.factorize(as_labels(y))
        person = person_codes(groups, label.size)
        if stages is None and auxiliary is not None and infer_stages(y) is None:
            order = list(contrast)  # Tasks that the user names need no order.
        else:
            order = resolve_stages(y, stages, contrast)
        domains = cls(label, person, as_pool(found), order, contrast, {}, sum(contrast, ()))
        domains._require_people(contrast, "target")
        rules: tuple[Rule, ...] = ("mdtl", "rmltfl", "transport")
        if auxiliary is None:
            return replace(domains, auxiliary={rule: domains._derived(rule) for rule in rules})
        return replace(domains, auxiliary=dict.fromkeys(rules, domains._given(auxiliary, stages)))

    @classmethod
    def of_controls(cls, y: Any, _: Any, stages: Any, __: Any, groups: Any) -> "Domains":
        """The same for a model of norms, whose target has only one side: the healthiest stage."""
        label, found = pd.factorize(as_labels(y))
        order = resolve_stages(y, stages) if len(found) > 1 else [as_pool(found)]
        if any(map(is_patient_beside, order[0])):
            raise ValueError(
                f"Norms need controls, but the healthiest diagnosis is {pool_name(order[0])!r}. "
                "Add healthy people, or fit another model."
            )
        person = person_codes(groups, label.size)
        return cls(label, person, as_pool(found), order, Contrast(order[0], ()), {}, order[0])

    def _people_in(self, task: Contrast) -> int:
        return min(count_people(self.signs(task), self.person))

    def _require_people(self, task: Contrast, role: str) -> None:
        if self._people_in(task) < MIN_PEOPLE:
            raise ValueError(
                f"The {role} {task} has a class with 1 sample or person only. "
                f"Each side needs at least {MIN_PEOPLE} people."
            )

    def _derived(self, rule: Rule) -> list[Contrast]:
        target = Contrast(*(tuple(k for k in side if k in self.labels) for side in self.contrast))
        tasks = [
            task if self.direction > 0 else Contrast(task.positive, task.negative)
            for task in _derive(self.stages, rule)
            if not task.same_task(target) and self._people_in(task) >= MIN_PEOPLE
        ]
        if rule == "transport":
            return sorted(tasks, key=lambda task: self._people_in(task) < _MIN_TRANSPORT_PEOPLE)[:1]
        return tasks

    def _given(self, auxiliary: Any, stages: Any) -> list[Contrast]:
        tasks = [Contrast.parse(pair) for pair in auxiliary]
        for task in tasks:
            task.require_in(self.labels, "auxiliary task", stages)
            self._require_people(task, "auxiliary task")
            if task.same_task(self.contrast):
                raise ValueError(f"The auxiliary task {task} is the target itself. Remove it.")
        return tasks

    def signs(self, task: Contrast) -> Signs:
        """For each row -1, +1, or 0 outside the task."""
        sign = [(k in task.positive) - (k in task.negative) for k in self.labels]
        return np.array(sign, np.int8)[self.label]

    @property
    def target(self) -> Signs:
        """Each row's sign in the target."""
        return self.signs(self.contrast)

    def tasks(self, rule: Rule) -> Signs:
        """The auxiliary tasks' signs, of shape (tasks, rows), oriented as the target is."""
        signs = [self.signs(task) for task in self.auxiliary[rule]]
        return np.array(signs, np.int8).reshape(len(signs), self.label.size)

    def _ranks_of(self, labels: Pool) -> Floats:
        rank = {label: step for step, stage in enumerate(self.stages) for label in stage}
        return np.array([rank.get(label, np.nan) for label in labels], float)

    @property
    def rank(self) -> Floats:
        """Each row's stage, from 0. NaN where `auxiliary` was given and the order is unknown."""
        return self._ranks_of(self.labels)[self.label]

    @cached_property
    def side_ranks(self) -> tuple[float, float]:
        """The mean stage of the target's negative and of its positive labels."""
        negative, positive = (float(np.nanmean(self._ranks_of(side))) for side in self.contrast)
        return negative, positive

    @property
    def direction(self) -> int:
        """+1 where the target's positive side is the more ill one, else -1."""
        negative, positive = self.side_ranks
        return 1 if positive >= negative else -1

    def take(self, rows: NDArray[Any]) -> "Domains":
        """The same tasks on some of the rows."""
        return replace(self, label=self.label[rows], person=self.person[rows])

    def folds(self, n_splits: int = 5, random_state: Any = 0) -> list[Fold]:
        """Inner (train, test) rows by person: fewer than `n_splits` where people are fewer."""
        if n_splits < 2:
            raise ValueError(f"`cv` must be at least 2 folds; got {n_splits}.")
        n_splits = min(n_splits, self._people_in(self.contrast))
        if n_splits < MIN_PEOPLE:
            # Only in nested folds of a tiny cohort, where no one can be held out.
            return [(np.arange(self.label.size), np.flatnonzero(self.target))]
        return deal_folds(self.target, self.label, self.person, n_splits, random_state)
