"""Joining scans and rows of region tables to people's visits, never by position."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nimdtl._records import (
    UNRANKED,
    Distance,
    Identity,
    copies,
    days_between,
    distance,
    may_coincide,
    natural_order,
    person_key,
    time_order,
    visit_key,
)
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._ledger import FAILED_QC, SEVERAL, Ledger, listed_id


class Item(NamedTuple):
    """One scan, or one row of a region table. `where` names its file or row in messages."""

    who: Identity
    value: Any
    where: str
    failed_qc: bool = False


@dataclass(eq=False, slots=True)
class Visit:
    """A row of the cohort: a row of the participants table, and an item from each source."""

    who: Identity
    row: Any = None
    items: dict[Any, Item] = field(default_factory=dict)

    @property
    def order(self) -> tuple[Any, ...]:
        """Sorts by id, then by time: models take a person's first row for their first scan."""
        who, key = self.who, person_key(self.who.person)
        # P07_pre comes before P07_post.
        by_id = natural_order(key.removesuffix("pre")), key
        return *by_id, *time_order(who), natural_order(who.image)


class Roster:
    """Everyone's visits. They are the table's rows, or else come from the items themselves."""

    def __init__(self, rows: Mapping[Any, Identity] | None, ledger: Ledger) -> None:
        self.ledger = ledger
        self._has_table = rows is not None
        self._people: dict[str, list[Visit]] = defaultdict(list)
        for row, who in (rows or {}).items():
            visits = self._people[person_key(who.person)]
            # Models group rows by the id's text, so a person has one spelling.
            visits.append(Visit(replace(who, person=visits[0].who.person) if visits else who, row))
        # Where the table has one row about a person and names no visit, it holds for all visits.
        self._listed_once = {
            key: visits[0].who
            for key, visits in self._people.items()
            if len(visits) == 1 and not visits[0].who.visit
        }

    def visits(self) -> list[Visit]:
        """Return all visits by id and then by time, whatever the order in any file."""
        return sorted((v for vs in self._people.values() for v in vs), key=lambda v: v.order)

    def listing(self, visit: Visit) -> Identity | None:
        """Return the person's row, if the table has only one for them and it names no visit."""
        return self._listed_once.get(person_key(visit.who.person))

    def join(self, source: Any, items: Iterable[Item]) -> None:
        """Assign each item to its visit, or list it in the ledger."""
        known = [visit.who for visits in self._people.values() for visit in visits]
        by_rid = {who.rid: who for who in known if who.rid is not None}
        by_person = defaultdict(list)
        for item in items:
            by_person[person_key(listed_id(item.who, by_rid))].append(item)
        for theirs, own_key in self._padded(by_person).items():
            by_person[own_key] = by_person.pop(theirs)
            self.ledger.notes.append("Some ids are matched without their leading zeros.")
        images = {who.image for who in known} - {""}
        by_image = any(item.who.image in images for own in by_person.values() for item in own)
        for key, own in by_person.items():
            if key in self._people or not self._has_table:
                self._join_person(source, key, self._usable(key, own), by_image)
            elif not self.ledger.lists(own[0].who.person):
                for item in own:
                    self.ledger.add(item.who, "not in the participants table", item.where)

    def _padded(self, keys: Collection[str]) -> dict[str, str]:
        """Match ids that a spreadsheet has stripped of their zeros, where that is one to one."""
        bare = {key: re.sub(r"(?<!\d)0+(?=\d)", "", key) for key in (*self._people, *keys)}
        counts = Counter(bare.values())
        lacking = {bare[key]: key for key in self._people if key not in keys}
        unlisted = [key for key in keys if key not in self._people and counts[bare[key]] == 2]
        return {key: lacking[bare[key]] for key in unlisted if bare[key] in lacking}

    def _usable(self, key: str, items: list[Item]) -> list[Item]:
        """Leave out failed rows; and later runs and dcm2niix's extra files, unless listed."""
        for item in items:
            if item.failed_qc:
                self.ledger.add(item.who, FAILED_QC, item.where)
        items = [item for item in items if not item.failed_qc]
        listed = {visit.who.name for visit in self._people.get(key, ())}
        if len(items) < 2 or any(i.who.name in listed - {i.who.person} for i in items):
            return items
        reasons = copies([item.who for item in items])
        for place, reason in reasons.items():
            self.ledger.add(items[place].who, reason, items[place].where)
        return [item for place, item in enumerate(items) if place not in reasons]

    def _join_person(self, source: Any, key: str, items: list[Item], by_image: bool) -> None:
        visits = self._people[key]
        # If the table lists image ids, only those images are used.
        chosen = by_image and any(visit.who.image for visit in visits) and self._has_table
        claims: dict[Visit, list[tuple[Distance, Item]]] = defaultdict(list)
        left: list[tuple[Item, str]] = []
        for item in items:
            fits = self._best_fits(item.who, visits, alone=len(items) == 1 and not chosen)
            if len(fits) == 1:
                claims[fits[0][1]].append((fits[0][0], item))
            elif not fits and (item.who.visit or item.who.day or chosen):
                left.append((item, "visit not in the participants table"))
            else:
                left.append((item, "visit unknown"))
        for visit, rivals in claims.items():
            best = min(rank for rank, _ in rivals)
            self._give(source, visit, [item for rank, item in rivals if rank == best])
            left += [(i, "another scan fits the visit better") for rank, i in rivals if rank > best]

        listed = self._listed_once.get(key)
        may_grow = not self._has_table or (listed is not None and not chosen)
        unlisted = defaultdict(list)
        for item, reason in left:
            # A row with its own date or study day applies only to that time.
            if may_grow and not (listed and days_between(listed, item.who) is not None):
                unlisted[visit_key(_name_of(item.who, tell_apart=len(items) > 1))].append(item)
            else:
                self.ledger.add(item.who, reason, item.where)
        for name in sorted(unlisted, key=lambda name: not name):
            who = unlisted[name][0].who
            added = _new_visit(replace(who, visit=_name_of(who, tell_apart=len(items) > 1)), visits)
            if added:
                self._give(source, added, unlisted[name])
                continue
            reason = "visit not in the participants table" if who.visit else "visit unknown"
            for item in unlisted[name]:
                self.ledger.add(item.who, reason, item.where)

    def _best_fits(
        self, who: Identity, visits: list[Visit], *, alone: bool
    ) -> list[tuple[Distance, Visit]]:
        """Return the visits that match best. Of two equally near in time, take the earlier."""
        fits = [(rank, visit) for visit in visits if (rank := distance(who, visit.who))]
        if not fits:
            self.ledger.require_dates(any(one.day for one in (who, *(v.who for v in visits))))
        if not fits and len(visits) > 1:
            # P07 beside P07_m12 is the visit that has no name, in both tables.
            bare = [v for v in visits if not (v.who.visit or who.visit) and v.who.name == who.name]
            return [(UNRANKED, v) for v in bare if may_coincide(who, v.who) and not who.image]
        if not fits:
            is_only = alone and len(visits) == 1 and may_coincide(who, visits[0].who)
            return [(UNRANKED, visits[0])] if is_only else []
        best = min(rank for rank, _ in fits)
        fits = [(rank, visit) for rank, visit in fits if rank == best]
        before = [fit for fit in fits if (days_between(fit[1].who, who) or 0) >= 0]
        return before or fits

    def _give(self, source: Any, visit: Visit, rivals: list[Item]) -> None:
        who, own = rivals[0].who, visit.who
        # Keep the item's visit name and date, to match the next source against them.
        days = who.days if own.days is None else own.days
        visit.who = replace(own, visit=own.visit or who.visit, day=own.day or who.day, days=days)
        if len(rivals) == 1:
            visit.items[source] = rivals[0]
        else:
            where = some_of((item.where for item in rivals), len(rivals))
            self.ledger.add(visit.who, SEVERAL, where)


def _name_of(who: Identity, *, tell_apart: bool) -> str:
    """Return a name for a visit that is not in the participants table."""
    days = "" if who.days is None else f"d{who.days:04}"
    return who.visit or str(who.day or days) or ((who.tag or who.image) if tell_apart else "")


def _new_visit(who: Identity, visits: list[Visit]) -> Visit | None:
    """Add a visit that is not in the table, if it can be told apart from the person's others."""
    if not visits:
        visits.append(Visit(who))
        return visits[0]
    first = visits[0]
    named = replace(who, person=first.who.person)
    if not first.who.visit and not first.items:
        first.who = named
        return first
    if not first.who.visit and days_between(first.who, who) is not None:
        first.who = replace(first.who, visit=_name_of(first.who, tell_apart=False))
    # A person's visits must all have names, or there can be only one.
    taken = {visit_key(visit.who.visit) for visit in visits}
    if not who.visit or not first.who.visit or visit_key(who.visit) in taken:
        return None
    visits.append(Visit(named, first.row))
    return visits[-1]
