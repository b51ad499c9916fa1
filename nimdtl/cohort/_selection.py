"""Which visits enter the cohort, and their index of people."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from nimdtl._records import (
    MAX_DAYS_APART,
    DistinctId,
    Identity,
    days_between,
    days_in_study,
    is_follow_up,
    people_in,
    person_key,
    simplify,
    source_of,
    text_of,
    time_order,
    visit_key,
    visit_month,
)
from nimdtl._utils.feature_names import some_of
from nimdtl.cohort._join import Roster, Visit
from nimdtl.cohort._ledger import FAILED_QC, PERSON, VISIT, Ledger, count_reasons, why_unlabelled
from nimdtl.cohort._progression import is_bare_code, is_progression
from nimdtl.cohort._regions import failed_rows
from nimdtl.cohort._rows import label_key
from nimdtl.domains import age_sex_or_head_size

_AFTER_BASELINE = (
    "a label of progression applies only to the baseline scan, as a later one may follow "
    "conversion; if this is the baseline, name its visit or date in the participants table"
)


def select_visits(
    roster: Roster,
    table: pd.DataFrame,
    diagnosis: str | None,
    exclude: Sequence[Any],
    sources: Mapping[Any, str],
    complete: bool,
    labels_for: str | None,
    ledger: Ledger,
) -> list[Visit]:
    """Keep the visits that have a diagnosis, and a scan or features.

    `sources` has the name that messages give to each source of scans or regions.
    """
    labels = text_of(table, diagnosis).map(label_key).to_dict()
    excluded = {label_key(label) for label in exclude}
    if unknown := excluded - set(labels.values()):
        ledger.notes.append(f"Nobody to exclude has the diagnosis {some_of(sorted(unknown))}.")
    visits = roster.visits()
    column, found = simplify(diagnosis or ""), set(labels.values())
    if labels_for is None:
        courses = {k for k in found if is_progression(k, column)}
        codes = {k for k in found - courses if is_bare_code(k, column)}
    else:
        courses = found if labels_for == "baseline" else set()
        codes = set()
    # A code that changes between someone's visits is the diagnosis at each visit.
    given = {(person_key(v.who.person), labels[v.row]) for v in visits if labels.get(v.row)}
    if len({person for person, _ in given}) == len(given):
        courses |= codes
    late = _after_baseline(
        [v for v in visits if labels.get(v.row) in courses and roster.listing(v)],
        visits,
        roster,
        ledger,
    )
    late |= _copied_to_later_visits(visits, labels, courses)
    kept, has_baseline, failed = [], set(), failed_rows(table)
    origin = source_of(table)
    for visit in visits:
        label, person = labels.get(visit.row), person_key(visit.who.person)
        lacking = [name for source, name in sources.items() if source not in visit.items]
        where = f"{origin}, row {visit.row}" if visit.row is not None else ""
        is_second = label in courses and roster.listing(visit) and person in has_baseline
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
        elif visit in late or is_second:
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
        else:
            has_baseline.add(person)
            kept.append(visit)
    if not kept:
        entries = ledger.to_frame()
        examples = entries.drop_duplicates("reason")["detail"]
        lines = map("  {}, as in {}".format, count_reasons(entries), examples)
        raise ValueError("\n".join(["Nobody is left. Do the ids and visits agree?", *lines]))
    return kept


def _by_person(visits: Iterable[Visit]) -> Iterable[list[Visit]]:
    histories = defaultdict(list)
    for visit in visits:
        histories[person_key(visit.who.person)].append(visit)
    return histories.values()


def _after_baseline(
    visits: list[Visit], everyone: list[Visit], roster: Roster, ledger: Ledger
) -> set[Visit]:
    """Of visits in order of time, return those that may be over 90 days after the baseline."""
    scans = [item.who for visit in everyone for item in visit.items.values()]
    if not any(who.visit or who.tag or who.day or who.days is not None for who in scans):
        return set()
    names = {visit_key(who.visit or who.tag) for who in scans}
    late = set()
    for history in _by_person(visits):
        listed = roster.listing(history[0]) or history[0].who
        # A baseline scan that was left out still gives the date of baseline.
        seen = [visit.who for visit in history] + ledger.visits_of(listed.person)
        first_day = min((who.day for who in seen if who.day), default=None)
        baseline = replace(listed, day=listed.day or first_day, days=listed.days or 0)
        first = min((who for who in seen if who.visit), key=time_order, default=listed)
        for visit in history:
            is_first = visit_key(visit.who.visit) in ("", visit_key(first.visit))
            whens = [item.who for item in visit.items.values()]
            if any(_is_late(who, baseline, listed, names, is_first) for who in whens):
                late.add(visit)
    return late


def _copied_to_later_visits(
    visits: list[Visit], labels: Mapping[Any, str], courses: Collection[str]
) -> set[Visit]:
    """Return the later visits, if each person's label of progression is repeated on all rows.

    Such a table does not say which scans follow conversion. One in which pMCI turns into AD does.
    """
    late = set()
    for first, *others in _by_person(visit for visit in visits if labels.get(visit.row)):
        if labels[first.row] not in courses:
            continue
        for visit in others:
            if labels[visit.row] not in courses:
                return set()
            if visit.row != first.row and _may_be_late(visit.who, first.who):
                late.add(visit)
    return late


def _may_be_late(visit: Identity, first: Identity) -> bool:
    """Judge by the dates or the coded months. Without them, any other visit may be late."""
    if (gap := days_between(first, visit)) is not None:
        return gap > MAX_DAYS_APART
    if (days := days_in_study(visit)) is not None:
        return days - max(days_in_study(first) or 0, 0) > MAX_DAYS_APART
    return visit_key(visit.visit) != visit_key(first.visit)


def _is_late(
    scan: Identity, baseline: Identity, listed: Identity, names: Collection[str], is_first: bool
) -> bool:
    """Judge by the table's date, else by the visit's name and the person's other scans."""
    if listed.day and scan.day:
        return False
    gaps = [days_between(baseline, scan), days_between(replace(baseline, day=None), scan)]
    if any(gap is not None and gap > MAX_DAYS_APART for gap in gaps):
        return True
    if scan.days is not None or visit_month(scan.visit) is not None:
        return False
    key = visit_key(scan.visit or scan.tag)
    # A number after an id is a visit number only if some scan has the first number.
    counts = bool(scan.visit) or not {"0", "1", "a"}.isdisjoint(names)
    is_numbered = counts and re.fullmatch(r"\d\d?|[b-h]", key)
    if is_numbered and key != ("0" if "0" in names else "1"):
        return True
    return bool(is_follow_up(key)) or not (is_first or scan.day)


# The least number and share of supposed people with two sexes that typing errors cannot explain.
_MIXED_SEX = 3, 0.25
_is_sex = re.compile("[a-z012]|(fe)?male|(wo)?man|true|false").fullmatch


def index_and_people(
    visits: list[Visit], table: pd.DataFrame, distinct_ids: bool, ledger: Ledger
) -> tuple[pd.Index, pd.Index]:
    """Return the index, and each row's person. P07a and P07b are two ids of one person."""
    ids = [visit.who.person for visit in visits]
    by_name = people = ids if distinct_ids else people_in(ids)
    if len(set(by_name)) < len(set(ids)):
        people = people_in(ids, partial(_differ_in_sex, _sex(visits, table)))
    if len(set(people)) > len(set(by_name)):
        distinct_ids = True
        ledger.notes.append(
            "Some ids that differ only by a letter, a number or a word are taken for different "
            "people, because their sex differs."
        )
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
    keys = [(visit.who.person, visit_key(visit.who.visit)) for visit in visits]
    counts, seen = Counter(keys), Counter[tuple[str, str]]()
    sessions = []
    for visit, key in zip(visits, keys, strict=True):
        seen[key] += 1
        sessions.append(f"{visit.who.visit}#{seen[key]}" if counts[key] > 1 else visit.who.visit)
    return sessions


def _sex(visits: list[Visit], table: pd.DataFrame) -> pd.Series:
    """Return each row's sex. It is NaN if it is unknown, or if the column mixes two codings."""
    column = next((name for name in table if age_sex_or_head_size(name) == "sex"), None)
    cells = text_of(table, column).to_dict()
    labels = (label_key(cells.get(visit.row, "")) for visit in visits)
    sex = pd.Series([label[0] if _is_sex(label) else None for label in labels])
    return sex if sex.nunique() == 2 else sex.mask(sex.notna())


def _differ_in_sex(sex: pd.Series, people: list[str]) -> bool:
    """Tell whether many of these supposed people have rows of both sexes."""
    by_person = sex.groupby(pd.Index(people))
    mixed = by_person.nunique()[by_person.count() > 1] > 1
    return bool(mixed.sum() >= max(_MIXED_SEX[0], _MIXED_SEX[1] * len(mixed)))
