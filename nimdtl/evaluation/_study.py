"""The rows of a comparison: whose they are, their diagnoses, and which of them are external."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nimdtl._features import in_one_spelling
from nimdtl._results import UNSEARCHED
from nimdtl._utils.types import Mask, Signs
from nimdtl.cohort import Cohort
from nimdtl.domains import (
    MIN_FEATURES,
    NO_LOOK_ALIKES,
    Contrast,
    FollowUp,
    LookAlikes,
    Task,
    as_labels,
    find_look_alikes,
    measurements,
    person_codes,
    shared_ids,
)


@dataclass(frozen=True)
class Study:
    """One entry per row. An external cohort's rows come last.

    For the time to conversion, `diagnosis` holds the strata of `follow_up`.
    """

    diagnosis: NDArray[Any]
    person: NDArray[np.intp]
    external: Mask
    site: NDArray[Any] | None
    task: Task
    ids: NDArray[Any]
    # Each row's person according to the ids alone. `person` also joins the look-alikes.
    named: NDArray[np.intp]
    look_alikes: LookAlikes = NO_LOOK_ALIKES
    follow_up: FollowUp | None = None

    @property
    def target(self) -> Contrast:
        return self.task.target

    @property
    def labels(self) -> NDArray[Any]:
        """The diagnoses as the cohort has them."""
        return self.diagnosis if self.follow_up is None else self.follow_up.diagnosis

    def training(self, rows: NDArray[np.intp]) -> tuple[Any, NDArray[np.intp]]:
        """The `y` and the `groups` of these rows. Look-alikes keep their own times."""
        if self.follow_up is None:
            return self.diagnosis[rows], self.person[rows]
        return self.follow_up.take(rows).table(), self.named[rows]

    @cached_property
    def signs(self) -> Signs:
        return self.target.signs(self.diagnosis)

    def rows_of_others(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The rows of everyone who has none of these rows."""
        return np.flatnonzero(~np.isin(self.person, self.person[rows]))

    def with_look_alikes(self, regions: pd.DataFrame) -> "Study":
        """Put people whose scans look like one brain's into one fold, within each cohort."""
        pairs = find_look_alikes(measurements(regions), site=self.site)
        pairs = pairs.where(self.person[pairs.row] != self.person[pairs.earlier])
        crossing = self.external[pairs.row] != self.external[pairs.earlier]
        _refuse_shared_scans(pairs.where(crossing), self.person, int(np.sum(~self.external)))
        return replace(self, person=pairs.where(~crossing).join(self.person), look_alikes=pairs)

    def look_alike_table(self) -> pd.DataFrame:
        """The pairs of rows that look alike although their ids differ."""
        row, other = self.look_alikes.row, self.look_alikes.earlier
        table = {
            "row": row,
            "participant_id": self.ids[row],
            "other_row": other,
            "other_id": self.ids[other],
            "similarity": self.look_alikes.similarity,
            "joined": self.person[row] == self.person[other],
        }
        return pd.DataFrame(table).sort_values("row", ignore_index=True)

    def id_notes(self) -> list[str]:
        """A note if different ids in `groups` count as one person."""
        n_ids = len(set(zip(self.external, self.ids, strict=True)))
        n_people = np.unique(self.named).size
        note = (
            f"{n_ids} ids are taken for {n_people} people, as some differ only by a part that "
            "seems to mark the visit. If they are different people, give numbers as `groups`."
        )
        return [note] if n_people < n_ids else []

    def look_alike_notes(self, n_regions: int) -> list[str]:
        """What was done about look-alikes, without ids, or that none could be found."""
        # Ids that repeat are people's.
        is_unsearched = 0 < n_regions < MIN_FEATURES and np.bincount(self.named).max() == 1
        joined = self.person[self.look_alikes.row] == self.person[self.look_alikes.earlier]
        notes = {
            "Scans that look like a repeat of a scan with another id: {}. Each such pair is held "
            "out together.": joined.sum(),
            "Scans of the external cohort that look like a training scan: {}. So few matches can "
            "be chance, so they were tested. Check that they are other people.": (~joined).sum(),
        }
        found = [f"{note.format(n)} See look_alikes.tsv." for note, n in notes.items() if n]
        return [*found, " ".join(UNSEARCHED)] if is_unsearched else found


def read_study(cohorts: list[Cohort], target: Any, stages: Any) -> Study:
    """The study of a cohort and any external one. Rows without an id get their number."""
    own, *others = cohorts
    task = own.task(target, stages)
    cohorts = [own, *(_spelt_as(own, other) for other in others)]
    person = person_codes(own.groups, len(own))
    names = np.arange(len(own)) if own.groups is None else np.asarray(own.groups)
    for other in cohorts[1:]:
        # Nothing is learnt from an external cohort, so its confounds may be constant.
        other = replace(other, confounds=[])
        same = other.task(None if other.times is not None else task.target, stages)
        if (same.is_timed, same.diagnoses) != (task.is_timed, task.diagnoses):
            raise ValueError("Give both cohorts the same `at_risk`, and a `time` and an `event`.")
        _refuse_shared_ids(own.groups, other.groups)
        person = np.concatenate([person, person.max() + 1 + person_codes(other.groups, len(other))])
        more = len(own) + np.arange(len(other)) if other.groups is None else other.groups
        names = np.concatenate([names, more], dtype=object)
    diagnosis = np.array([label for one in cohorts for label in as_labels(one.y).tolist()])
    sites = None
    if own.site is not None:
        sites = in_one_spelling(pd.concat([one.covariates[own.site] for one in cohorts])).to_numpy()
    study = Study(diagnosis, person, np.arange(len(person)) >= len(own), sites, task, names, person)
    if task.is_timed:
        both = pd.concat([one.outcome for one in cohorts]).assign(diagnosis=diagnosis)
        strata = np.concatenate([task.strata(one.outcome) for one in cohorts])
        follow_up = FollowUp.read(both, task.diagnoses)
        # Someone who was never seen again is neither tested nor counted as stable.
        strata = np.where(follow_up.months == 0, "not followed", strata)
        study = replace(study, diagnosis=strata, follow_up=follow_up)
    return study


def _spelt_as(own: Cohort, other: Cohort) -> Cohort:
    if other.y is None:
        return other
    y = pd.Series(own.spell(as_labels(other.y).tolist()), other.scans.index, object).infer_objects()
    return replace(other, y=y, at_risk=own.spell(other.at_risk))


def _refuse_shared_ids(ids: pd.Index | None, others: pd.Index | None) -> None:
    if ids is None or others is None:
        return
    if shared := shared_ids(ids, others):
        raise ValueError(
            f"{len(shared)} people are in both the training and the external cohort: "
            f"{', '.join(shared[:5])}. Remove them from one. If they are different people with "
            "the same id, put the cohort's name before each id."
        )


def _refuse_shared_scans(pairs: LookAlikes, person: NDArray[np.intp], n_own: int) -> None:
    """Refuse an external cohort on one exact copy of a training row, or on many look-alikes."""
    if pairs.exact.any() or pairs.are_many(np.unique(person[n_own:]).size):
        first = np.lexsort((pairs.similarity, pairs.exact))[-1]
        likeness = "has the same features as" if pairs.exact[first] else "looks like a rescan of"
        rows = ", ".join(map(str, np.sort(pairs.row[pairs.evident] - n_own)))
        raise ValueError(
            f"Row {pairs.row[first] - n_own} of the external cohort {likeness} row "
            f"{pairs.earlier[first]} of the training cohort. Remove the people who are in both "
            f"from one of the two. Their rows in the external cohort, from 0: {rows}."
        )
