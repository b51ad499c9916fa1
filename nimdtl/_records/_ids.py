"""The person and the visit that an id or a file's name stands for."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePath

from nimdtl._records import _conventions as known
from nimdtl._records._conventions import DATE, SPM_NATIVE_PREFIX
from nimdtl._utils.files import PathLike
from nimdtl._utils.images import IMAGE_ENDING

# ADNI's visits are six months apart at the least.
MAX_DAYS_APART = 90
DAYS_PER_MONTH = 365.25 / 12
# No study follows a person for longer.
MOST_MONTHS = 600
MOST_SCANS = 20


def _any_of(patterns: Iterable[str]) -> str:
    return "(?:" + "|".join(patterns) + ")"


_VISIT = _any_of(known.VISIT_WORDS.values())
_SUFFIX = _any_of(known.SUFFIXES.values())
STUDY_ID = re.compile(_any_of(known.STUDY_IDS.values()), re.I)
SPM_PREFIX = re.compile(f"^{known.SPM_PREFIX}")
EXTENSION = re.compile(rf"{IMAGE_ENDING}|\.(?:tsv|csv|xml|mat)(?:\.gz)?$", re.I)
_VISIT_WORD = re.compile(rf"(?<![a-z0-9]){_VISIT}(?![a-z0-9])", re.I)
_DATE = re.compile(rf"(?<!\d){known.DATE}(?!\d)")
_IMAGE = re.compile(rf"(?<![a-wyz]){known.ADNI_IMAGE}(?![a-z0-9])", re.I)
_DAYS = re.compile(rf"(?<![a-z0-9]){known.OASIS_DAYS}(?![a-z0-9])", re.I)
# Where the id ends and the description of the scan begins.
_AFTER_ID = re.compile(
    rf"[-_ ./\\](?:{known.DATE}|{_VISIT}|(?-i:I)\d{{4,}})(?![a-z0-9])"
    rf"|(?:[-_]{_SUFFIX})+(?-i:[a-z])??(?:_(?:{known.DCM2NIIX_EXTRAS}))*$",
    re.I,
)
_EXTRAS = re.compile(rf"(?<=.)(?:_(?:{known.DCM2NIIX_EXTRAS}))+(?=_{_SUFFIX}|$)")
_SUFFIXES = re.compile(rf"(?:[-_]{_SUFFIX})+$", re.I)
_RID = re.compile(known.ADNI_RID)
# An id that has only one spelling, apart from its case and sub-, and states no visit.
PLAIN_ID = re.compile(r"(?:sub-)?((?!adni|oas|nacc)[a-z]*\d+)", re.I)


@dataclass(frozen=True, slots=True)
class Identity:
    """A person, and what is known of the visit.

    `tag` is a bare number or letter that follows the id in a file's name, and may be a visit.
    `image` is ADNI's image id, `day` the date, and `days` the time since entering the study.
    `rid` is ADNI's roster number, and `name` the whole id or file name.
    """

    person: str
    visit: str = ""
    tag: str = ""
    image: str = ""
    day: date | None = None
    days: int | None = None
    rid: int | None = None
    name: str = field(default="", compare=False)

    @property
    def is_rid(self) -> bool:
        """Whether the person is known by their roster number alone."""
        return self.person.isdecimal() and int(self.person) == self.rid


@lru_cache(maxsize=2**16)
def person_key(person: str) -> str:
    """Return a key for all spellings of an id: ``000_S_0000`` is ``sub-ADNI000S0000``."""
    if plain := PLAIN_ID.fullmatch(person):
        return plain[1].casefold()
    key = re.sub(r"^(?:sub-)?adni_?(?=\d{3}_?s)|^sub-", "", person.casefold())
    key = re.sub(r"^(\d+)\.0$", r"\1", key)
    key = re.sub(r"^oas(?:is)?(\d)_?(?=\d{4}$)", r"oas\1", key)
    # BIDS drops separators; those between digits stay, since 1_23 is not 12_3.
    return re.sub(r"[-_ ]+", "_", re.sub(r"(?<!\d)[-_ ]+|[-_ ]+(?![-_ \d])", "", key))


@lru_cache(maxsize=2**12)
def visit_code(visit: str) -> str:
    """Return a visit's name without the date and the image id that it may hold."""
    label = re.sub(r"^ses-", "", visit, flags=re.I)
    code = _DATE.sub("", re.sub(rf"(?<![A-Za-wyz]){known.ADNI_IMAGE}$", "", label))
    return label if code == label else code.removesuffix("x")


@lru_cache(maxsize=2**12)
def visit_key(visit: str) -> str:
    """Return a key for all spellings of a visit: ``bl`` is ``ses-M000``, and ``MR1`` is ``1``."""
    text = unicodedata.normalize("NFKC", visit)
    name = visit_code(text) or _DATE.sub(r"\1\3\4", text)
    key = name.casefold().rstrip(".").removeprefix("ses-").removeprefix("mr_")
    # BIDS drops separators. Those between digits stay, and so does the sign of "day -7".
    key = re.sub(r"(?<=[a-z])[-_ ](?=[a-z\d])|(?<=\d)[-_ ](?=[a-z])", "", key)
    key = re.sub(known.REDCAP_ARM, "", key)
    if key in known.BASELINE_VISITS:
        return "m0"
    key = re.sub(r"^(?:mr|visit|session|ses|timepoint|tp|t|v)(?=\d)|(?<=\d)\.0+$", "", key)
    for code, words in known.TIME_WORDS.items():
        key = re.sub(rf"^(?:{words})(\d+)$|^(\d+)(?:{words})$", rf"{code}\1\2", key)
    return re.sub(r"(?<!\d)0+(?=\d)", "", key)


@lru_cache(maxsize=2**12)
def visit_month(visit: str) -> float | None:
    """Return the months since baseline that a code such as ``m12`` or ``y2`` stands for.

    ADNI's screening comes before baseline, and gets -1.
    """
    if visit_key(visit) in known.SCREENING_VISITS:
        return -1
    coded = re.fullmatch(r"([a-z]+)(\d+)", visit_key(visit))
    if coded and coded[1] in known.MONTHS_PER_CODE:
        return int(coded[2]) * known.MONTHS_PER_CODE[coded[1]]
    return None


@lru_cache(maxsize=2**16)
def natural_order(key: str) -> tuple[tuple[str | int, ...], str]:
    """Sort ``m6`` before ``m12``."""
    parts = re.split(r"(\d+)", key)
    return tuple(int(part) if odd % 2 else part for odd, part in enumerate(parts)), key


def without_extras(name: str) -> str:
    """Return the name of the scan that one of dcm2niix's extra files belongs to."""
    plain = _EXTRAS.sub("", name)
    return plain if re.search(r"\d", plain) else name


def tag_in(rest: str) -> str:
    """Return the text after an id if it is a single number or letter, and otherwise nothing."""
    found = re.fullmatch(r"[-_.](\d[\d-]*)|[-_.]?([A-Za-z])", _SUFFIXES.sub("", rest))
    return (found[1] or found[2]) if found else ""


def with_time(who: Identity, *texts: str) -> Identity:
    """Fill in the missing visit, image id and date from the first text that states each."""
    text = re.sub(known.ADNI_STAMP, "", "/".join((who.visit, *texts)))
    visit, image = _VISIT_WORD.search("/".join(texts)), _IMAGE.search(text)
    days, rid = _DAYS.search(text), _RID.fullmatch(person_key(who.person))
    return replace(
        who,
        visit=who.visit or (visit[0] if visit else ""),
        image=who.image or (image[0] if image else ""),
        day=who.day or _date_in(text),
        days=int(days[1]) if days and who.days is None else who.days,
        rid=int(rid[1]) if rid else who.rid,
    )


def _date_in(text: str) -> date | None:
    for found in _DATE.finditer(text):
        with suppress(ValueError):
            return date(int(found[1]), int(found[3]), int(found[4]))
    return None


@lru_cache(maxsize=2**16)
def split_id(text: str) -> Identity:
    """Split an id, which may be a scan's name, into the person and what it says of the visit.

    Examples
    --------
    >>> split_id("OAS1_0061_MR2").person, split_id("sub-01_ses-M012.long.sub-01").visit
    ('OAS1_0061', 'ses-M012')
    """
    if PLAIN_ID.fullmatch(text):
        return Identity(text, name=text)
    return with_time(replace(_split(text), name=text))


def _split(text: str) -> Identity:
    name, _, template = EXTENSION.sub("", text).partition(known.FREESURFER_TEMPLATE)
    name = without_extras(name)
    study = STUDY_ID.search(name)
    if study and _is_whole(study, name):
        rest = name[study.end() :]
        return with_time(Identity(study[0], tag=tag_in(rest)), rest, name[: study.start()])
    for end in _AFTER_ID.finditer(name):
        person = name[: end.start()]
        # In CN_m01 and AD_20120131, the part that looks like a visit identifies the person.
        if re.search(r"\d", person) or _SUFFIXES.fullmatch(end[0]) or "ses-" in end[0]:
            return with_time(Identity(person), name[end.start() :])
    # FreeSurfer's template is one person's, whatever the time points are called.
    if template and name != template and name.startswith(template):
        return Identity(template, name.removeprefix(template).lstrip("-_."))
    return Identity(name)


def split_ids(texts: Sequence[str]) -> list[Identity]:
    """Split a study's ids, unless very many would become one person, as ``C1_d0001`` may."""
    found = {text: split_id(text) for text in texts}
    sizes = Counter(who.person for who in found.values())
    crowds = {name for name, size in sizes.items() if size > MOST_SCANS}
    crowds = {name for name in crowds if not STUDY_ID.fullmatch(name)}
    return [Identity(t, name=t) if found[t].person in crowds else found[t] for t in texts]


def _is_whole(study: re.Match[str], name: str) -> bool:
    """Tell whether the match is a whole id, unlike sub-AD in sub-AD_x07."""
    before, rest = name[: study.start()], name[study.end() :]
    if not study[0].startswith("sub-"):
        follows_digit = before[-1:].isdigit() and not SPM_PREFIX.match(before)
        return not follows_digit and not rest[:1].isdigit()
    is_start = not before or before.endswith(("/", "\\")) or SPM_PREFIX.fullmatch(before)
    return bool(is_start and (not rest or re.match(r"_[a-z]+-|[/\\]", rest)))


_TOKEN = re.compile(r"[^-_. ,]+")
_MAX_ID_TOKENS = 6


def stem(path: PathLike) -> str:
    """Return a file's name without its extension, which for ``.nii.gz`` has two parts."""
    return EXTENSION.sub("", PurePath(path).name)


def identify_files(paths: Sequence[PathLike], known: Collection[str] = ()) -> list[Identity]:
    """Find each file's person and visit, from its name or its folders.

    Parameters
    ----------
    paths : sequence of paths
        The files of one modality.
    known : collection of str, optional
        The ids to look for. They match whole words only, so ``sub-1`` is not in ``sub-10``.

    Returns
    -------
    list of Identity
        Each has a ``person`` and a ``visit``, which may be empty.

    Examples
    --------
    >>> [who.person for who in identify_files(["mwp1007.nii", "mwp1sub-10_T1w.nii"])]
    ['007', 'sub-10']
    """
    files = [PurePath(path) for path in paths]
    keys = {person_key(person) for person in known}
    aliases = _bids_aliases(known)
    studied = [_study_identity(file, keys, aliases) for file in files]
    guessed = [] if all(studied) else _best_reading(files, keys)
    shared = len(_shared_start([file.parent.parts for file in files]))
    return [
        _with_visit(who or guessed[row], file, shared)
        for row, (who, file) in enumerate(zip(studied, files, strict=True))
    ]


def visits_in_paths(paths: Sequence[str]) -> list[str]:
    """Return the visit of each path that differs from another in a visit's name alone.

    Examples
    --------
    >>> visits_in_paths(["v2/aseg_bl.tsv", "v2/aseg_m12.tsv", "v2/brainstem.v13.tsv"])
    ['bl', 'm12', '']
    """
    named = [(_VISIT_WORD.sub("", path), _VISIT_WORD.findall(path)) for path in paths]
    shared: dict[str, set[str]] = {}
    for rest, words in named:
        shared.setdefault(rest, set(words)).intersection_update(words)
    return [next((w for w in words if w not in shared[rest]), "") for rest, words in named]


def _shared_start(sequences: Sequence[Sequence[str]]) -> list[str]:
    places = zip(*sequences, strict=False)
    return [place[0] for place in takewhile(lambda place: len(set(place)) == 1, places)]


def _study_identity(file: PurePath, keys: set[str], aliases: dict[str, str]) -> Identity | None:
    """Find a BIDS, ADNI or OASIS id, in the name or else in the nearest folder that has one."""
    # A folder without a digit, such as sub-studies, is not a person's.
    folders = [folder for folder in file.parent.parts if re.search(r"\d", folder)]
    for text in (stem(file), *reversed(folders)):
        if found := STUDY_ID.search(text):
            key = person_key(found[0])
            if not keys or key in keys:
                return Identity(found[0], tag=tag_in(text[found.end() :]))
            return Identity(aliases[key]) if key in aliases and found[0][:4] == "sub-" else None
    return None


def _bids_aliases(known: Collection[str]) -> dict[str, str]:
    """BIDS spells 001-002 as sub-001002, which is unambiguous unless there is also a 0010-02."""
    owners = defaultdict(list)
    for key, person in {person_key(person): person for person in known}.items():
        # Between digits, `preprocess` writes a hyphen for any other sign, as for the dot of 7.2.
        for alias in {person_key(re.sub(r"[\W_]+", sign, key)) for sign in ("", "-")}:
            owners[alias].append(person)
    return {alias: people[0] for alias, people in owners.items() if len(people) == 1}


def _best_reading(files: list[PurePath], keys: set[str]) -> list[Identity]:
    """Parse all names by the rule that finds the most people. In a tie, use the simplest."""
    names = [stem(file) for file in files]
    bare = [SPM_PREFIX.sub("", name) for name in names]
    shared = "".join(_shared_start(bare))
    # SPM puts a letter before a name for each step; a lab may put the study's name there.
    lead = [re.match(start, shared) for start in (r"[swr]*", r"(?:s\d*)?m?wr?", r"(?:.*[-_. ])?")]
    in_names = [bare, names, *([name[found.end() :] for name in bare] for found in lead if found)]
    in_names.append([re.sub(rf"^{SPM_NATIVE_PREFIX}(?=[A-Za-z])", "", name) for name in bare])
    in_names.append([re.sub(rf"^{DATE}[-_. ]", "", name) for name in bare])
    in_folders = [
        [file.parts[-depth] for file in files]
        for depth in range(2, min(len(file.parts) for file in files) + 1)
    ]
    if not keys:
        plain = [_plain_identity(name) for name in bare]
        all_alike = len(files) > 1 and len(set(bare)) == 1
        folders = [list(map(split_id, parts)) for parts in in_folders if all_alike]
        return max([plain, *folders], key=lambda found: len({who.person for who in found}))
    readings = [[_find_id(name, keys) for name in names] for names in in_names]
    readings += [list(map(split_id, parts)) for parts in in_folders]
    return max(readings, key=lambda found: len({person_key(who.person) for who in found} & keys))


def _plain_identity(name: str) -> Identity:
    found = STUDY_ID.search(name)
    return Identity(found[0]) if found else split_id(name)


def _find_id(name: str, keys: set[str]) -> Identity:
    """Find the longest known id that starts no later than the name's first number."""
    tokens = list(_TOKEN.finditer(name))
    study = STUDY_ID.search(name)
    # 123_S_0456 is not the person 123.
    earliest_end = study.end() if study and not study[0].startswith("sub-") else 0
    for start, first in enumerate(tokens):
        for last in reversed(tokens[start : start + _MAX_ID_TOKENS]):
            person = name[first.start() : last.end()]
            lettered = re.fullmatch(r"(.*\d)[a-h]", person)
            if person_key(person) not in keys and lettered:
                person = lettered[1]
            if person_key(person) in keys and last.end() >= earliest_end:
                return Identity(person, tag=tag_in(name[first.start() + len(person) :]))
        if any(character.isdigit() for character in first[0]):
            break
    return _plain_identity(name)


def _with_visit(who: Identity, file: PurePath, shared_folders: int) -> Identity:
    name = stem(file)
    before, _, after = name.partition(who.person) if who.person in name else ("", "", name)
    # A folder that all files share, such as /data/v2, does not name a visit, unless it is the
    # person's or lies below theirs.
    folders = file.parent.parts
    own = (depth for depth, folder in enumerate(folders) if _is_of(who.person, folder))
    telling = folders[min(shared_folders, next(own, shared_folders)) :]
    texts = [folder.replace(who.person, "") for folder in reversed(telling)]
    return with_time(replace(who, name=name), after, *texts, before)


def _is_of(person: str, folder: str) -> bool:
    return "ses-" in folder or person_key(split_id(folder).person) == person_key(person)
