"""Which visits enter the cohort, and their index of people."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._records import (
    MAX_DAYS_APART,
    DistinctId,
    Identity,
    days_between,
    days_in_study,
    find_column,
    is_follow_up,
    people_in,
    person_key,
    simplify,
    source_of,
    text_of,
    time_order,
    visit_code,
    visit_key,
)
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._join import Roster, Visit
from nimdtl.cohort._ledger import FAILED_QC, PERSON, VISIT, Ledger, count_reasons, why_unlabelled
from nimdtl.cohort._progression import is_bare_code, is_progression
from nimdtl.cohort._regions import failed_rows
from nimdtl.cohort._rows import label_key
from nimdtl.domains import names_a_site

_AFTER_BASELINE = (
    "a label of progression applies only to the baseline scan, as a later one may follow "
    "conversion; if this is the baseline, name its visit or date in the participants table, and "
    "if it is another person, give --distinct-ids"
)


def select_visits(
    roster: Roster,
    table: pd.DataFrame,
    diagnosis: str | None,
    exclude: Sequence[Any],
    sources: Mapping[Any, str],
    complete: bool,
    labels_for: str | None,
    people: Mapping[str, str],
) -> list[Visit]:
    """Keep the visits that have a diagnosis, and a scan or features.

    `sources` has the name that messages give to each source of scans or regions, and `people`
    the person of each id.
    """
    ledger = roster.ledger
    labels = text_of(table, diagnosis).map(label_key).to_dict()
    excluded = {label_key(label) for label in exclude}
    if unknown := excluded - set(labels.values()):
        ledger.notes.append(f"Nobody to exclude has the diagnosis {some_of(sorted(unknown))}.")
    visits, histories = roster.visits(), defaultdict(list)
    for visit in visits:
        if labels.get(visit.row):
            histories[person_key(people[visit.who.person])].append(visit)
    courses, codes = _labels_of_progression(labels, diagnosis, labels_for, histories.values())
    judged = list(histories.values()) if courses else []
    late = _after_baseline([history for history in judged if roster.listing(history[0])], roster)
    followed = [history for history in judged if labels[history[0].row] in courses]
    too_late = late.intersection(chain(*followed))
    late.update(v for first, *others in judged for v in others if _is_later_row(v, first))
    # A table in which pMCI turns into AD says which scans follow conversion. Others do not.
    followed = followed if all(labels[v.row] in courses for v in chain(*followed)) else []
    too_late.update(late.intersection(chain(*followed)))
    for first, *others in followed if labels_for is None else ():
        rival = next((v for v in others if labels[v.row] != labels[first.row]), first)
        if rival.who.person != first.who.person:
            raise ValueError(
                f"{first.who.person} and {rival.who.person} look like two scans of one person, "
                "but their labels differ. If they are two people, give `distinct_ids` "
                "(--distinct-ids). To keep the first, give `labels_for='baseline'` "
                "(--labels-for baseline)."
            )
    kept, has_baseline, failed = [], set(), failed_rows(table)
    for visit in visits:
        label, person = labels.get(visit.row, ""), person_key(visit.who.person)
        lacking = [name for source, name in sources.items() if source not in visit.items]
        where = f"{source_of(table)}, row {visit.row}" if visit.row is not None else ""
        is_second = roster.listing(visit) and person in has_baseline
        if diagnosis and not label:
            ledger.add(visit.who, why_unlabelled(table, diagnosis, visit.row), where)
        elif label in excluded:
            ledger.add(visit.who, "diagnosis excluded", where)
        elif sources and not visit.items:
            if not ledger.lists(visit.who.person, visit.who.visit):
                ledger.add(visit.who, "no scan or features", where)
        elif visit.row in failed:
            ledger.add(visit.who, FAILED_QC, where + failed[visit.row])
        elif complete and lacking:
            ledger.add(visit.who, f"no {lacking[0]}", where)
        elif visit in too_late or (is_second and label in courses):
            if label in codes:
                raise ValueError(
                    f"In {source_of(table)}, the column {diagnosis!r} holds codes such as "
                    f"{some_of(sorted(codes))}, and {visit.who.person} has a scan after baseline. "
                    "If the codes say who progressed, a later scan may follow conversion: give "
                    "`labels_for='baseline'` (--labels-for baseline). If they are diagnoses that "
                    "hold at every scan, give `labels_for='all'` (--labels-for all)."
                )
            files = some_of(item.where for item in visit.items.values())
            ledger.add(visit.who, "after baseline", f"{files}: {_AFTER_BASELINE}")
            ledger.later_scans[label] = False
        else:
            if label not in courses and (visit in late or is_second):
                ledger.later_scans[label] = True
            has_baseline.add(person)
            kept.append(visit)
    if not kept:
        entries = ledger.to_frame()
        examples = entries.drop_duplicates("reason")["detail"]
        lines = map("  {}, as in {}".format, count_reasons(entries), examples)
        raise ValueError("\n".join(["Nobody is left. Do the ids and visits agree?", *lines]))
    return kept


def _labels_of_progression(
    labels: Mapping[Any, str],
    diagnosis: str | None,
    labels_for: str | None,
    histories: Iterable[list[Visit]],
) -> tuple[set[str], set[str]]:
    """Return the labels that apply to the baseline alone, and those of them that are in doubt."""
    column, found = simplify(diagnosis or ""), set(labels.values())
    if labels_for is not None:
        return found if labels_for == "baseline" else set(), set()
    courses = {label for label in found if is_progression(label, column)}
    # A code that changes between someone's visits is the diagnosis at each visit.
    changes = any(len({labels[visit.row] for visit in history}) > 1 for history in histories)
    codes = {label for label in found - courses if is_bare_code(label, column) and not changes}
    return courses | codes, codes


def _after_baseline(histories: list[list[Visit]], roster: Roster) -> set[Visit]:
    """Of people who are listed without a visit, return the visits that may be after baseline.

    A scan is late if it is over 90 days after baseline. If its time is unknown, it is late if its
    visit comes after another for anyone in the study.
    """
    scans = [[item.who for v in history for item in v.items.values()] for history in histories]
    later: set[str] = set()
    for history, own in zip(histories, scans, strict=True):
        # A baseline scan that was left out still tells when baseline was.
        own += roster.ledger.visits_of(history[0].who.person)
        order = sorted((replace(who, visit=who.visit or who.tag) for who in own), key=time_order)
        later.update(list(dict.fromkeys(filter(None, map(_visit_name, order))))[1:])
    late = set()
    for history, own in zip(histories, scans, strict=True):
        listed = roster.listing(history[0]) or history[0].who
        first_day = min((who.day for who in own if who.day), default=None)
        baseline = replace(listed, day=listed.day or first_day, days=listed.days or 0)
        for visit in history:
            # Dates in both were compared when the scan was joined.
            whens = [i.who for i in visit.items.values() if not (listed.day and i.who.day)]
            if any(_is_late(who, baseline, later) for who in whens):
                late.add(visit)
    return late


def _visit_name(who: Identity) -> str:
    return visit_key(visit_code(who.visit or who.tag))


def _is_late(scan: Identity, baseline: Identity, later: set[str]) -> bool:
    gaps = [days_between(baseline, scan), days_between(replace(baseline, day=None), scan)]
    if any(gap is not None and gap > MAX_DAYS_APART for gap in gaps):
        return True
    name = _visit_name(scan)
    return days_in_study(scan) is None and (name in later or bool(is_follow_up(name)))


def _is_later_row(visit: Visit, first: Visit) -> bool:
    """Judge by the dates or the coded months. Without them, any other visit may be late."""
    who, start = visit.who, first.who
    # Screening comes before month 0, but is no earlier baseline.
    gap = days_between(replace(start, days=max(round(days_in_study(start) or 0), 0)), who)
    is_other = (who.person, visit_key(who.visit)) != (start.person, visit_key(start.visit))
    return visit.row != first.row and (is_other if gap is None else gap > MAX_DAYS_APART)


def people_by_id(
    visits: list[Visit], table: pd.DataFrame, site: str | None, distinct_ids: bool
) -> dict[str, str]:
    """Return the person of each id. P07_1 and P07_2 are one person, unless P07 is their site."""
    ids = [visit.who.person for visit in visits]
    column = find_column(table, filter(None, [site, *filter(names_a_site, table)]))
    cells = text_of(table, column).to_dict()
    sites = [cells.get(visit.row) for visit in visits]

    def are_sites(people: list[str]) -> bool:
        return 1 < len(set(sites)) == len(set(people)) == len({*zip(sites, people, strict=True)})

    return dict(zip(ids, ids if distinct_ids else people_in(ids, are_sites), strict=True))


def index_and_people(
    visits: list[Visit], table: pd.DataFrame, site: str | None, distinct_ids: bool, ledger: Ledger
) -> tuple[pd.Index, pd.Index]:
    """Return the index, and each row's person."""
    ids = [visit.who.person for visit in visits]
    people = list(map(people_by_id(visits, table, site, distinct_ids).__getitem__, ids))
    # Models see the ids without the table, and must not join them again.
    distinct_ids = distinct_ids or (people != people_in(ids))
    if len(set(people)) < len(set(ids)):
        ledger.notes.append(
            f"{len(set(ids))} ids are taken for {len(set(people))} people, as some differ "
            "only by a letter, a number, a date or a word that seems to mark the visit. If they "
            "are different people, give `distinct_ids` (--distinct-ids)."
        )
    if distinct_ids:
        ids = list(map(DistinctId.of, ids, people))
        people = list(map(DistinctId.of, people, people))
    # pandas' own type for text may turn a DistinctId into a plain string.
    rows, groups = (
        pd.Index(one, object if distinct_ids else None, name=PERSON) for one in (ids, people)
    )
    sessions = _sessions(visits)
    if any(sessions):
        rows = pd.MultiIndex.from_arrays([rows, sessions], names=[PERSON, VISIT])
    return rows, groups


def _sessions(visits: list[Visit]) -> list[str]:
    """Name each row's visit. Scans of one person and visit are numbered."""
    names = pd.Series([visit.who.visit for visit in visits], dtype=object)
    alike = names.groupby([np.array([visit.who.person for visit in visits]), names.map(visit_key)])
    return names.mask(
        alike.transform("size") > 1, names + (alike.cumcount() + 1).map("#{}".format)
    ).tolist()
