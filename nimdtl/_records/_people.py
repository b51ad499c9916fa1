"""Which ids are one person's, and the order of that person's visits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from string import ascii_lowercase
from typing import Any

import pandas as pd

from nimdtl._records import _conventions as known
from nimdtl._records._conventions import FOLLOW_UP_VISITS
from nimdtl._records._ids import (
    DAYS_PER_MONTH,
    MAX_DAYS_APART,
    MOST_SCANS,
    PLAIN_ID,
    STUDY_ID,
    Identity,
    natural_order,
    person_key,
    split_ids,
    visit_code,
    visit_key,
    visit_month,
    without_extras,
)
from nimdtl._records._values import cell_text, simplify

_WORDS = "|".join([*known.VISIT_WORDS.values(), known.LIKELY_VISITS])
_ENDINGS = "|".join([*known.SCAN_ENDINGS.values(), _WORDS])
_NO_GROUP = rf"(?!(?:{known.GROUPS})(?![a-z]))"
# A month or a site with a person's number (201903_001), or a national id (310145-1234).
_NO_SERIAL = r"(?!\d{4}[-_. ]?\d\d[-_. ]\d+$|\d+-\d+$)"
# Each pattern finds the part of an id that may mark the visit. The rest is then the person.
_MARKED = {
    "ending": rf".*?\d[a-z]*(?P<mark>[-_. ]{_NO_GROUP}(?:{_ENDINGS}))",
    "word": rf"(?:.*?\d|.+?(?=[-_. ]))(?P<mark>[-_. ]?(?:{_WORDS}))",
    "first word": rf"(?P<mark>(?:{_WORDS})[-_. ]).*\d.*",
    "first date": rf"(?:[a-z]+[-_. ])*{_NO_SERIAL}(?P<mark>(?:{known.FULL_DATE})[-_. ]).+",
    "letter": r".*\d(?P<mark>[-_. ]?[a-z])",
    "number": r".+(?P<mark>[-_.# ]\d\d?)",
    # Clinical trials write the site and the person as US01-001, and OASIS its people as OAS2_0001.
    "padded number": r"(?!oas\d_).*\d(?P<mark>[_.# ]\d{3,4})",
}
_FEW_VISITS = 4
_MOST_VISITS_ON_AVERAGE = 6


class DistinctId(str):
    """An id whose `person` is already known, so that it is not joined with similar ids."""

    person: str

    @classmethod
    def of(cls, name: str, person: str) -> "DistinctId":
        """Return the id `name`, which belongs to `person`."""
        found = cls(name)
        found.person = person
        return found


def person_keys(ids: Iterable[Any]) -> list[str]:
    """Return a key for each id, which is the same for all of one person's scans.

    Ids are judged together: ``P07_1`` and ``P07_2`` are two visits where many people have a few
    each, but two people where a few sites have many each. To compare two cohorts, pass the ids
    of both in one call.

    Examples
    --------
    >>> person_keys(["P07a", "P07b", "002_S_0295_sc", "sub-ADNI002S0295_ses-M012_T1w", 7])
    ['p07', 'p07', '002s0295', '002s0295', '7']
    """
    return list(map(person_key, people_in(ids)))


def people_in(
    ids: Iterable[Any], contradicted: Callable[[list[str]], bool] | None = None
) -> list[str]:
    """Return the person of each id, in one of the spellings that the ids use.

    A kind of mark is not read as a visit if the people that would result are `contradicted`.
    """
    ids = list(ids)
    texts = [name.person if isinstance(name, DistinctId) else cell_text(name) for name in ids]
    person = {text: who.person for text, who in zip(texts, split_ids(texts), strict=True)}
    whole: set[str] = {name.person for name in ids if isinstance(name, DistinctId)}
    whole.update(filter(PLAIN_ID.fullmatch, person.values()))
    for kind in _MARKED:
        if shorter := _unmarked(set(person.values()), whole, kind):
            joined = {text: shorter.get(name, name) for text, name in person.items()}
            if not (contradicted and contradicted([person_key(joined[text]) for text in texts])):
                person = joined
    spelling: dict[str, str] = {}
    return [spelling.setdefault(person_key(person[text]), person[text]) for text in texts]


def _unmarked(ids: set[str], whole: set[str], kind: str) -> dict[str, str]:
    """Return the person of each id that differs from another only by a mark of its visit."""
    matches = list(filter(None, map(re.compile(_MARKED[kind], re.I).fullmatch, ids - whole)))
    if not matches:
        return {}
    rest = {m[0]: m[0][: m.start("mark")] + m[0][m.end("mark") :] for m in matches}
    owner = {name: person_key(rest.get(name, name)) for name in ids}
    sizes = Counter(key for key, _ in {(owner[name], person_key(name)) for name in ids})
    people = {owner[name] for name in rest}
    counts = [sizes[key] for key in people]
    marks = sorted({found["mark"].strip("-_.# ").lower() for found in matches})
    if kind == "letter":
        # 01C and 01P are a control and a patient, and 01F and 01M a couple.
        in_order = marks[0] in "ab" and "".join(marks) in ascii_lowercase
        are_visits = in_order or people <= set(map(person_key, ids))
    else:
        numbered = all(re.search(r"\d", key) for key in people)
        most = max(len(people), _FEW_VISITS) if numbered else len(people) / 2
        are_visits = (
            max(counts) <= most
            and sum(counts) <= _MOST_VISITS_ON_AVERAGE * len(people)
            and not any(re.match(known.PLACES, key) for key in people)
            # In 002_0295, the number counts the people of a whole study.
            and (kind != "padded number" or max(map(int, marks)) <= MOST_SCANS)
        )
    return {name: rest[name] for name in rest if are_visits and sizes[owner[name]] > 1}


def id_names(names: Iterable[Any]) -> list[Any]:
    """Return the columns or index levels that are named like ids, the likeliest first."""
    # Regions have longer names, and there are many of them.
    by_key = {simplify(name): name for name in names if isinstance(name, str) and len(name) < 25}
    usual = map(simplify, (*known.PERSON_COLUMNS, *known.RECORD_COLUMNS, *known.PATIENT_COLUMNS))
    return [by_key[key] for key in dict.fromkeys(usual) if key in by_key]


def _is_study_id(name: object) -> bool:
    # BIDS's sub-01 may have been made from a record's number.
    return bool(STUDY_ID.fullmatch(str(name))) and "sub-" not in str(name)


def person_column(ids: pd.DataFrame, source: str = "the table") -> Any:
    """Return the column that names people, from columns of ids with the likeliest first.

    A person's id repeats over their visits, and a record's does not. So if a later column names
    fewer people than the first, this raises, unless only that column is named like a person's.
    """
    filled = ids.notna() & (ids.astype(str) != "")
    # A column that is mostly empty is left over from merging tables.
    columns = [name for name in ids if 2 * filled[name].sum() >= filled.sum().max()]
    best, complete = columns[0], ids[filled[columns].all(axis=1)]
    says_record = set(map(simplify, known.RECORD_COLUMNS))
    for other in columns[1:]:
        n_best, n_other = (len(set(person_keys(complete[name]))) for name in (best, other))
        # One value for everyone is the study's name.
        if not 1 < n_other < n_best or all(map(_is_study_id, complete[best])):
            continue
        if simplify(best) not in says_record or simplify(other) in says_record:
            raise ValueError(
                f"In {source}, the column {best!r} names {n_best} people and {other!r} names "
                f"{n_other}. Name the column that is the same at all of a person's visits, with "
                "`id_column` (--id-column)."
            )
        best = other
    return best


Distance = tuple[int, float]
# The rank of a scan and a visit that are matched only because the person has no others.
UNRANKED: Distance = (6, 0)

is_follow_up = re.compile(FOLLOW_UP_VISITS).fullmatch


def days_between(first: Identity, second: Identity) -> float | None:
    """Return the days from one visit to another, if their dates or study days are known."""
    if first.day and second.day:
        return (second.day - first.day).days
    if first.days is None and second.days is None:
        return None
    start, end = days_in_study(first), days_in_study(second)
    return None if start is None or end is None else end - start


def days_in_study(who: Identity) -> float | None:
    """Return the days since baseline, as stated or as a code such as ``m12`` implies."""
    month = visit_month(who.visit)
    return who.days if who.days is not None or month is None else month * DAYS_PER_MONTH


def time_order(who: Identity) -> tuple[Any, ...]:
    """Sort a person's visits by their time or, if that is unknown, by what their names imply."""
    key = visit_key(who.visit)
    by_name = bool(is_follow_up(key)), key not in ("pre", "0"), natural_order(key)
    return days_in_study(who) or 0, who.day or date.min, *by_name


def distance(scan: Identity, visit: Identity) -> Distance | None:
    """Rank how well a scan matches a visit. Lower is better, and None means no match.

    The image decides, else the date, else the visit's name.
    """
    is_named = bool(visit.visit) and visit_key(visit.visit) == visit_key(scan.visit or scan.tag)
    gap = days_between(visit, scan)
    if scan.image and scan.image == visit.image:
        return int(not is_named), 0
    if gap is not None and abs(gap) > MAX_DAYS_APART:
        return None
    is_listed = scan.name == visit.name and scan.name not in ("", scan.person)
    if is_listed and visit_key(scan.visit) == visit_key(visit.visit):
        return 2, abs(gap or 0)
    if is_named or gap is not None:
        return 3 if is_named else 4, abs(gap or 0)
    # ADNI takes the baseline's MRI at screening.
    return (5, 0) if {visit_month(scan.visit), visit_month(visit.visit)} <= {-1, 0} else None


def may_coincide(scan: Identity, visit: Identity) -> bool:
    """Tell whether a scan may belong to a visit, because no name or date can be compared."""
    both_named = visit_code(scan.visit) and visit_code(visit.visit)
    return not both_named and days_between(visit, scan) is None


def copies(scans: Sequence[Identity]) -> dict[int, str]:
    """Return the positions of repeated runs and extra files of a visit, with the reason."""
    series = defaultdict(list)
    names = {(person_key(who.person), who.name) for who in scans}
    for place, who in enumerate(scans):
        name = re.sub(r"_run-\d+", "", without_extras(who.name))
        # Where a name is taken, dcm2niix adds a, then b.
        taken = {(person_key(who.person), name[:-1] + letter) for letter in ("", "a")} <= names
        name = name[:-1] if taken and name[-1:].islower() else name
        when = visit_key(who.visit), who.day, who.image
        series[person_key(who.person), when, name].append(place)
    found = {}
    for places in series.values():
        first = min((scans[place].name for place in places), key=natural_order)
        for place in places:
            name = scans[place].name
            if name != first:
                is_run = re.sub(r"_run-\d+", "", name) == re.sub(r"_run-\d+", "", first)
                found[place] = (
                    "a later run of one visit" if is_run else "a further file of one scan"
                )
    return found


def session_label(who: Identity) -> str:
    """Return a name for the visit that keeps its date and image id: ``m12x20120131I282615``."""
    if not (who.day or who.image):
        return who.visit
    stamp = (f"{who.day:%Y%m%d}" if who.day else "") + who.image
    return "x".join(filter(None, [visit_code(who.visit), stamp]))
