"""The record of who was left out, and why."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from nimdtl._records import Identity, cell_text, natural_order, person_key, to_numbers, visit_key
from nimdtl._utils.feature_names import some_of

_FOLLOW_UP = ["horizon_months", "window_months", "months_followed", "months_to_dementia"]
_REASONS = {
    "undetermined": "outcome undetermined at the horizon",
    "reverter": "diagnosis improved (reverter)",
    "no diagnosis at baseline": "no diagnosis at baseline",
    "visit without a time": "a visit without a time",
    "conflicting rows": "two diagnoses at one visit",
}


def _is_labelled(table: pd.DataFrame, diagnosis: str | None, name: str = "progression") -> bool:
    return str(diagnosis).lower() == name and {"reason", "months_followed"} <= set(table)


def why_unlabelled(table: pd.DataFrame, diagnosis: str, row: Any) -> str:
    """The ledger's reason for a row without a label. Only fixed text is used, never an id."""
    known = _is_labelled(table, diagnosis) and row in table.index
    return _REASONS.get(cell_text(table.at[row, "reason"]) if known else "", "no diagnosis")


def stated_follow_up(
    table: pd.DataFrame, diagnosis: str | None, rows: list[Any], index: pd.Index
) -> pd.DataFrame:
    """How these rows were staged and, for labels of progression, the horizon and follow-up."""
    stated = table.filter(["staged_by"])
    if _is_labelled(table, diagnosis):
        stated = to_numbers(table, [name for name in _FOLLOW_UP if name in table]).join(stated)
    elif not _is_labelled(table, diagnosis, "baseline") or stated.empty:
        return pd.DataFrame()
    return stated.reindex(rows).set_axis(index)


PERSON = "participant_id"
VISIT = "session_id"
CONFLICT = "conflicting rows"
SEVERAL = "several scans or rows for one visit"
FAILED_QC = "failed quality control"


class Ledger:
    """Collects exclusions, and notes on what was kept."""

    def __init__(self) -> None:
        self._entries: set[tuple[str, str, str, str]] = set()
        self._visits: dict[str, list[Identity]] = {}
        self.unreadable_dates: list[str] = []
        self.notes: list[str] = []
        self.later_scans: dict[str, bool] = {}
        self._spellings: dict[str, str] = {}
        self._by_rid: dict[int, Identity] = {}

    def spell_like(self, people: Iterable[Identity]) -> None:
        """Write later entries with the ids of these people, as the participants table has them."""
        for who in people:
            self._spellings.setdefault(person_key(who.person), who.person)
            if who.rid is not None:
                self._by_rid.setdefault(who.rid, who)

    def add(self, who: Identity, reason: str, detail: object = "") -> None:
        """Record an exclusion: `reason` is short and is counted, `detail` says where to look."""
        person = listed_id(who, self._by_rid)
        who = replace(who, person=self._spellings.get(person_key(person), person))
        self._entries.add((who.person, who.visit, reason, str(detail)))
        self._visits.setdefault(person_key(who.person), []).append(who)

    def lists(self, person: str, visit: str | None = None) -> bool:
        """Tell whether a person, or one visit of theirs, has an entry."""
        visits = {visit_key(who.visit) for who in self.visits_of(person)}
        return bool(visits) if visit is None else visit_key(visit) in visits

    def visits_of(self, person: str) -> list[Identity]:
        """Return this person's visits and scans that were left out."""
        return self._visits.get(person_key(person), [])

    def require_dates(self, has_other: bool) -> None:
        """Raise if a table's dates could not be read, and there are others to compare them to."""
        if len(set(self.unreadable_dates)) + has_other > 1:
            raise ValueError(self.unreadable_dates[0])

    def to_frame(self) -> pd.DataFrame:
        """Return a row per exclusion, by reason and id."""
        entries = sorted(self._entries, key=lambda e: (e[2], natural_order(e[0]), e))
        return pd.DataFrame(entries, columns=[PERSON, VISIT, "reason", "detail"], dtype=object)


def listed_id(who: Identity, by_rid: Mapping[Any, Identity]) -> str:
    """Return the id under which someone is listed: ADNI's RID 295 is its PTID 002_S_0295."""
    listed = by_rid.get(who.rid)
    if listed and (who.is_rid or listed.is_rid):
        return listed.person
    # A RID must not match an id of another kind that has the same digits.
    return f"RID {who.rid}" if by_rid and who.is_rid else who.person


def count_reasons(ledger: pd.DataFrame) -> list[str]:
    """Return a line per reason, with its count and the first few ids."""
    return [
        f"Left out, {reason}: {len(rows)} ({some_of(rows[PERSON].replace('', '?').unique(), 3)})"
        for reason, rows in ledger.groupby("reason", sort=False)
    ]
