"""Whose each scan is, and which PET goes with which T1: by id, never by position."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from nimdtl._records import (
    UNRANKED,
    Distance,
    Identity,
    copies,
    distance,
    find_column,
    identify_files,
    may_coincide,
    natural_order,
    person_key,
    require_column,
    session_label,
    source_of,
    stem,
    text_of,
    visit_key,
    with_time,
    without_extras,
)
from nimdtl._utils.feature_names import some_of
from nimdtl._utils.modalities import SPELLINGS, TRACERS, usual_name
from nimdtl.cohort import Files, expand, find_images
from nimdtl.exceptions import NimdtlWarning
from nimdtl.maskers import tracer_of
from nimdtl.preprocessing._dicom import dicom_folders

_USE_A_TABLE = "list the scans in a table with the columns participant_id, session_id, t1 and pet"
_NOT_RAW = {"derivatives", "sourcedata"}


@dataclass(frozen=True)
class Session:
    """One visit's scans, under the names that the user knows."""

    person: str
    visit: str
    t1: Path
    pets: tuple[Path, ...] = ()

    @property
    def entities(self) -> list[str]:
        """``["sub-X"]``, or ``["sub-X", "ses-Y"]``."""
        named = {"sub": self.person, "ses": self.visit}
        return [_entity(key, text) for key, text in named.items() if text]

    @property
    def name(self) -> str:
        return "_".join(self.entities)


def _entity(key: str, text: str) -> str:
    words = re.findall("[A-Za-z0-9]+", text.removeprefix(f"{key}-"))
    if not words or not text.isascii():
        raise ValueError(f"The id {text!r} cannot name a BIDS file. Use ASCII letters and digits.")
    # BIDS allows no separators, but without them 1_23 and 12_3 would be one person.
    needed = person_key("".join(words)) != person_key("_".join(words))
    return f"{key}-" + re.sub(r"(?<!\d)-|-(?!\d)" if needed else "-", "", "-".join(words))


def _scans_below(folder: Path) -> list[Path]:
    """A folder's images or, if it has none, its DICOM folders."""
    try:
        return find_images(folder)
    except ValueError:
        if series := dicom_folders(folder):
            return series
        raise


def _find(files: Files, suffix: str, out: Path) -> list[Path]:
    """From a BIDS folder only the raw scans with this suffix."""
    found = []
    for path in expand(files):
        if not path.is_dir():
            found.append(path)
            continue
        raw = [
            scan
            for scan in _scans_below(path)
            if _NOT_RAW.isdisjoint(scan.relative_to(path).parts)
            and not scan.resolve().is_relative_to(out)
        ]
        is_bids = (path / "dataset_description.json").exists()
        named = [i for i in raw if re.search(f"{suffix}[a-z]?$", without_extras(stem(i)))]
        found += named or ([] if is_bids else raw)
    if not found:
        raise ValueError(f"{files} holds no *{suffix} scan. Check the folder, or give a glob.")
    series = list(dict.fromkeys(path for path in found if path.is_dir()))
    images = [path for path in found if not path.is_dir()]
    return [path.absolute() for path in series + (find_images(images) if images else [])]


def _by_tracer(paths: list[Path]) -> list[list[Path]]:
    """The scans of each tracer. Beside those that a masker is for, others are passed over."""
    groups = defaultdict(list)
    for path in paths:
        # Neither FDG's maps nor those of an unstated tracer get one in their names.
        groups[usual_name(tracer_of(path) or "fdg")].append(path)
    known = [group for tracer, group in groups.items() if tracer in SPELLINGS]
    if known and len(known) < len(groups):
        others = some_of(tracer for tracer in groups if tracer not in SPELLINGS)
        message = f"Only PET of {some_of(TRACERS)} is processed, so not that of {others}."
        warnings.warn(message, NimdtlWarning, stacklevel=2)
    return known or list(groups.values())


def _identify(paths: list[Path], known: Collection[str] = ()) -> dict[Path, Identity]:
    """Whose each scan is, without later runs and dcm2niix's further files."""
    people = identify_files(paths, known)
    if skipped := copies(people):
        names = some_of((paths[place].name for place in sorted(skipped)), len(skipped))
        warnings.warn(
            f"Only a visit's first scan is processed, so not {names}.", NimdtlWarning, stacklevel=2
        )
    found = {path: people[place] for place, path in enumerate(paths) if place not in skipped}
    scans_of = Counter(person_key(who.person) for who in found.values())
    return {
        path: replace(who, visit=who.tag)
        if scans_of[person_key(who.person)] > 1 and not session_label(who)
        else who
        for path, who in found.items()
    }


def _refuse_repeats(sessions: list[Session]) -> list[Session]:
    seen: dict[tuple[str, str], Session] = {}
    for session in sessions:
        person, _, visit = session.name.partition("_")
        first = seen.setdefault((person_key(person), visit_key(visit)), session)
        if first is not session:
            raise ValueError(
                f"{first.t1} and {session.t1} both belong to {session.name}. "
                f"Give one of them, or {_USE_A_TABLE}."
            )
    return sorted(sessions, key=lambda session: natural_order(session.name))


def sessions_from_files(t1: Files, pet: Files | None, out: Path) -> list[Session]:
    """Pair scans by the ids and visits in their paths. Earlier results in `out` are passed over."""
    t1s = _identify(_find(t1, "_T1w", out))
    sessions = _refuse_repeats(
        [Session(who.person, session_label(who), path) for path, who in t1s.items()]
    )
    if pet is None:
        return sessions
    people = [session.person for session in sessions]
    tracers = [_identify(group, people) for group in _by_tracer(_find(pet, "_pet", out))]
    pets = {path: who for group in tracers for path, who in group.items()}
    # A lone t1.nii and pet.nii name nobody, so nothing speaks against pairing them.
    unnamed = all(who.person.lower() in ("pet", *TRACERS) for who in pets.values())
    if unnamed and len(sessions) == 1 and len(pets) == len(tracers):
        return [replace(sessions[0], pets=tuple(pets))]
    pairs = [_pair(t1s, group) for group in tracers]
    sessions = [
        replace(session, pets=tuple(pet_of[session.t1] for pet_of in pairs if session.t1 in pet_of))
        for session in sessions
    ]
    paired = {path for session in sessions for path in session.pets}
    unpaired = [path.name for path in pets if path not in paired]
    if unpaired:
        message = (
            f"No T1 scan has the id and visit of {some_of(unpaired, len(unpaired))}, or a date "
            f"within 90 days. To pair them, {_USE_A_TABLE}."
        )
        if len(unpaired) == len(pets):
            raise ValueError(message)
        warnings.warn(message, NimdtlWarning, stacklevel=2)
    return sessions


def _pair(t1s: dict[Path, Identity], pets: dict[Path, Identity]) -> dict[Path, Path]:
    """Each T1 scan's PET: that of its visit, or the nearest within 90 days."""
    scans_of = defaultdict(list)
    for path, who in t1s.items():
        scans_of[person_key(who.person)].append(path)
    claims: dict[Path, list[tuple[Distance, Path]]] = defaultdict(list)
    for path, who in pets.items():
        own = scans_of[person_key(who.person)]
        fits = [(rank, t1) for t1 in own if (rank := distance(who, t1s[t1]))]
        if not fits and len(own) == 1 and may_coincide(who, t1s[own[0]]):
            fits = [(UNRANKED, own[0])]
        if fits:
            rank, t1 = min(fits)
            claims[t1].append((rank, path))
    for t1, rivals in claims.items():
        rivals.sort()
        if len(rivals) > 1 and rivals[0][0] == rivals[1][0]:
            raise ValueError(
                f"{rivals[0][1]} and {rivals[1][1]} both belong to {t1}. Put the tracer in "
                f"their names, give each scan's frames in one 4D file, or {_USE_A_TABLE}."
            )
    return {t1: rivals[0][1] for t1, rivals in claims.items()}


def sessions_from_table(table: pd.DataFrame, folder: Path) -> list[Session]:
    """Read a row per visit. Relative paths start from `folder`."""
    table = table.reset_index(drop=table.index.names == [None]).astype(object).fillna("")

    def cells(column: str | None) -> list[str]:
        return text_of(table, column).tolist()

    people, t1s = (cells(require_column(table, name)) for name in ("participant_id", "t1"))
    visits, pets = (cells(find_column(table, [name])) for name in ("session_id", "pet"))
    sessions = []
    for person, visit, t1, pet in zip(people, visits, t1s, pets, strict=True):
        if not (person and t1):
            raise ValueError(
                f"{source_of(table)} needs an id and a T1 scan in every row; "
                f"one has {person!r} and {t1!r}."
            )
        located = (_located(pet, folder),) if pet else ()
        when = with_time(Identity(person, visit)) if visit else identify_files([t1], [person])[0]
        label = session_label(when) if when.day or when.image else visit
        sessions.append(Session(person, label, _located(t1, folder), located))
    if not sessions:
        raise ValueError(f"{source_of(table)} lists no scans.")
    # One scan under two ids would be in a fold's training and test sets at once.
    owners: dict[Path, str] = {}
    for session in sessions:
        for path in (session.t1, *session.pets):
            owner = owners.setdefault(path.resolve(), session.person)
            if person_key(owner) != person_key(session.person):
                raise ValueError(
                    f"{source_of(table)} gives {path} to both {owner} and {session.person}."
                )
    return _refuse_repeats(sessions)


def _located(path: str, folder: Path) -> Path:
    return (folder / Path(path).expanduser()).absolute()
