"""What a column's name says of the brain, and which of an atlas's regions it matches."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import pandas as pd
from nibabel.nifti1 import Nifti1Image

from nimdtl._records import simplify
from nimdtl._utils.feature_names import CLINICAL, modality_of, split_feature
from nimdtl.atlases._load import load_atlas

_DATA = tomllib.loads(files("nimdtl.atlases").joinpath("vocabulary.toml").read_text("utf-8"))
_TOOLS = list(_DATA["tools"].values())
_KINDS = {"region": "region", "global": "global", "head_size": "head size"}
_SIDES = {word: side for side, words in _DATA["sides"].items() for word in words.split()}
_MEASURES = {word: name for name, words in _DATA["measures"].items() for word in words.split()}
_FILLERS = set(_DATA["words"]["fillers"].split())
_PARTS, _QUALIFIERS = (
    {form: entry.split("/")[0] for entry in text.split() for form in entry.split("/")}
    for text in (_DATA["words"]["parts"], _DATA["words"]["qualifiers"])
)
_TISSUES = _DATA["words"]["tissues"]
_WORDS = _QUALIFIERS | _PARTS | _TISSUES | dict.fromkeys(_FILLERS, "")
_WORD = re.compile("|".join(sorted(_WORDS, key=len, reverse=True)))
_STRUCTURES = {frozenset(name.split()): name for name in _DATA["structures"]}
_PARCELS = [re.compile(text, re.I) for tool in _TOOLS for text in tool.get("parcels", ())]
_OTHERS = re.compile("|".join(text for tool in _TOOLS for text in tool.get("others", ())))
_PREFIXES = [re.compile(tool["prefix"]) for tool in _TOOLS if "prefix" in tool]
_RENAMED = [
    (re.compile(old), new) for tool in _TOOLS for old, new in tool.get("renamed", {}).items()
]
_NUMBER = re.compile(r"\d{1,2}[ab]?|[ivx]{1,4}[ab]?")
# Only these parts are numbered. Elsewhere a number is a visit, or a copy of the column.
_NUMBERED = {"cerebellum", "vermis", "lobule", "crus"}
_LONGEST_NAME = 200


@dataclass(frozen=True)
class RegionName:
    """A column's meaning. As text it is in plain words, such as ``left hippocampus``.

    `kind` is "region", "global" (a measure of the whole brain), "head size", or "other" for a
    tool's own records. `side` is "left", "right" or None.
    """

    structure: str
    side: str | None = None
    measure: str | None = None
    kind: str = "region"

    def __str__(self) -> str:
        name = self.structure
        if _NUMBERED.intersection(name.split()):
            name = re.sub(r"\b[ivx]+(?=[ab]?\b)", lambda numeral: numeral[0].upper(), name)
            name = re.sub(r"lobule ([IVX]+) ([IVX]+)", r"lobules \1–\2", name)
            name = name.replace("vermis lobule", "vermis, lobule")
        return f"{self.side} {name}" if self.side else name


@lru_cache(maxsize=2**14)
def parse_region(column: object) -> RegionName | None:
    """Read a column's name, or return None if it is no known measure of the brain."""
    modality, name = modality_of(column), without_prefix(column)
    if modality == CLINICAL or len(name) > _LONGEST_NAME:
        return None
    if _OTHERS.fullmatch(name):
        return RegionName(name, kind="other")
    # In capitals it is the anterior cingulate cortex, and not CAT12's Acc, the accumbens.
    name = re.sub("ACC(?![A-Za-z])", " anterior cingulate", name)
    found = _from_words(name) or _from_code(name) or _from_pattern(name)
    if found and not found.measure:
        return replace(found, measure=_MEASURES.get(modality))
    return found


def without_prefix(column: object) -> str:
    """A column's name less its modality (gm__), or Clinica's pipeline and atlas."""
    return re.sub(r"^.*_ROI-(?![lr]h$)", "", split_feature(column)[1])


def split_side(name: str) -> tuple[str | None, str]:
    """The side that any name states, and the rest of it, less the measure, run together."""
    words = next(_splits(name))
    side = next((_SIDES[word] for word in words if word in _SIDES), None)
    return side, "".join(word for word in words if word not in _SIDES and word not in _MEASURES)


def current_name(column: str) -> str:
    """A column's name as the latest version of its tool writes it."""
    for pattern, replacement in _RENAMED:
        column = pattern.sub(replacement, column)
    return column


def respellings(columns: Iterable[Any], wanted: Iterable[Any]) -> dict[Any, Any]:
    """The wanted name of each column that differs from just one in case, punctuation or version."""
    given, wanted = set(columns), set(wanted)
    found: dict[Any, Any] = {}
    # A tool's earlier names are known only in that tool's spelling.
    for version in (str, current_name):
        alike: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for name in (given ^ wanted) - {*found, *found.values()}:
            alike[simplify(version(str(name)))][name in wanted].append(name)
        found |= {old[0]: new[0] for old, new in alike.values() if len(old) == len(new) == 1}
    return found


def has_anatomical_word(name: str) -> bool:
    """Tell whether any word of a name is a part of the brain."""
    return any(word in _PARTS for words in _splits(name) for word in words)


@cache
def _spellings(sided: bool) -> dict[str, RegionName]:
    """Every tool's own names; with `sided`, also those that count only after a side."""
    found = {}
    for tool in _TOOLS:
        tables: list[Any] = [(tool.get(key, {}), kind, {}) for key, kind in _KINDS.items()]
        tables.append(({name: name for name in tool.get("other", "").split()}, "other", {}))
        if sided:
            tables.append((tool.get("sided", {}), "region", tool.get("measures", {})))
        for table, kind, endings in tables:
            for structure, names in table.items():
                for name in names.split():
                    for ending, measure in {"": None, **endings}.items():
                        found[simplify(name + ending)] = RegionName(structure, None, measure, kind)
    return found


def _splits(name: str) -> Iterator[list[str]]:
    """Split a name at punctuation; then also at capitals; then after a leading side."""
    words = re.findall(r"[^\W_]+", name.casefold())
    yield words
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z]{4})(?=\d)", " ", name)
    yield re.findall(r"[^\W_]+", parted.casefold())
    for side in _SIDES:
        if words and words[0].startswith(side) and words[0] != side:
            yield [side, words[0].removeprefix(side), *words[1:]]


def _from_words(name: str) -> RegionName | None:
    shorter = [prefix.sub("", name) for prefix in _PREFIXES]
    for words in (words for text in dict.fromkeys([name, *shorter]) for words in _splits(text)):
        sides = [_SIDES[word] for word in words if word in _SIDES]
        # With the side last, an abbreviation may be a revised test: PAL_R.
        is_sided = bool(words) and words[0] in _SIDES
        found = _structure([word for word in words if word not in _SIDES], is_sided)
        if found and len(sides) < 2:
            return replace(found, side=min(sides, default=None), measure=_measure(found, words))
    return None


def _measure(found: RegionName, words: list[str]) -> str | None:
    named = [_MEASURES[word] for word in words if word in _MEASURES]
    # In "Left-Accumbens-area", "area" is anatomy, not the measure.
    if found.structure in _DATA["areas"] and "area" in words and words[0] not in ("lh", "rh"):
        named.remove("area")
    return named[-1] if named else found.measure


def _structure(words: list[str], sided: bool) -> RegionName | None:
    unmeasured = [word for word in words if word not in _MEASURES or word in _TISSUES]
    bare = [word for word in unmeasured if word not in _FILLERS]
    untotalled = [word for word in unmeasured if word not in ("total", "mean")]
    for some in (words, words[:-1] if words[-1:] != unmeasured[-1:] else [], untotalled, bare):
        if found := _spellings(sided).get("".join(some)):
            return found
    if sided and words and not bare and words != unmeasured:
        return RegionName("cortex", kind="global")
    if bare and bare[-1] in _TISSUES and (found := _spellings(sided).get("".join(bare[:-1]))):
        return replace(found, structure=f"{found.structure} {_WORDS[bare[-1]]}")
    return _composed(unmeasured)


def _composed(words: list[str]) -> RegionName | None:
    """Read a name that is made of anatomical words, even if they are run together."""
    text = re.sub("brain stem", "brainstem", " ".join(words))
    plain: list[str] = []
    for word in re.sub("gr[ae]y matter", "gm", text).split():
        pieces = _WORD.findall(word)
        if "".join(pieces) == word:
            plain += " ".join(_WORDS[piece] for piece in pieces).split()
        elif _NUMBER.fullmatch(word) and _NUMBERED.intersection(plain):
            plain.append(word)
        else:
            return None
    if not any(word in _PARTS for word in plain):
        return None
    return RegionName(_STRUCTURES.get(frozenset(plain), " ".join(plain)))


def _from_code(name: str) -> RegionName | None:
    for tool in _TOOLS:
        code = re.fullmatch(tool["code"], name, re.I) if "code" in tool else None
        if code is None:
            continue
        number, measure = int(code["number"]), tool["code_measures"][code["measure"].upper()]
        for structure, numbers in tool["codes"].items():
            if number in numbers:
                side = ("left", "right")[numbers.index(number)] if len(numbers) == 2 else None
                return RegionName(structure, side, measure)
        short = name[: code.end("measure")]
        return _from_words(short) or RegionName(short, None, measure)
    return None


def _from_pattern(name: str) -> RegionName | None:
    for parcel in filter(None, (pattern.fullmatch(name) for pattern in _PARCELS)):
        around = f"{name[: parcel.start('name')]} {name[parcel.end('name') :]}"
        words = re.findall("[a-z]+", around.casefold())
        side = next((_SIDES[word] for word in words if word in _SIDES), None)
        measure = next((_MEASURES[word] for word in words if word in _MEASURES), None)
        return RegionName(current_name(parcel["name"]), side, measure)
    return None


def match_regions(columns: Iterable[str], atlas: Any = "cerebra") -> dict[str, list[str]]:
    """The atlas's regions for each column that is named after some.

    Case, punctuation, the way of writing the side and the name of the measure do not matter.
    Tools' names for one structure match. A column without a side matches both sides.

    Parameters
    ----------
    columns : iterable of str
        A table's column names.
    atlas : str, path, image or Atlas, default="cerebra"
        As `load_atlas` takes it.

    Returns
    -------
    dict
        The names of regions, by column. Columns that match none are left out.

    Examples
    --------
    >>> from nimdtl.atlases import match_regions
    >>> match_regions(["lh_cuneus_thickness", "Brain-Stem", "eTIV"])
    {'lh_cuneus_thickness': ['Left Cuneus'], 'Brain-Stem': ['Right Brainstem', 'Left Brainstem']}
    """
    names = load_atlas(atlas).names
    exact = set(names)
    by_key: dict[Any, list[str]] = {}
    for name in names:
        side, stem = _side_and_stem(name)
        for key in {(side, stem), (None, stem)} if stem else ():
            by_key.setdefault(key, []).append(name)
    matches = {}
    for column in columns:
        name = without_prefix(column)
        regions = [name] if name in exact else by_key.get(_side_and_stem(name))
        # CAT12 joins the side to the name, also in atlases that the vocabulary lacks.
        if not regions and name[:1] in ("l", "r"):
            regions = by_key.get(_side_and_stem(f"{name[0]} {name[1:]}"))
        if regions:
            matches[column] = list(regions)
    return matches


def paint_columns(
    values: pd.Series | Mapping[str, float], atlas: Any = "cerebra"
) -> Nifti1Image | None:
    """A brain map from a value for each column of a table, or None if no column names a region.

    A region that several columns name (a volume and a thickness) gets the value farthest from 0.

    Parameters
    ----------
    values : Series or dict
        A number for each column name.
    atlas : str, path, image or Atlas, default="cerebra"
        As `load_atlas` takes it.

    Returns
    -------
    Nifti1Image or None
        On the atlas's grid, with 0 in regions that no column names.

    Examples
    --------
    >>> from nimdtl.atlases import paint_columns
    >>> image = paint_columns({"Left-Hippocampus": -2.0, "eTIV": 1.0})
    >>> float(image.get_fdata().min())
    -2.0
    """
    atlas = load_atlas(atlas)
    values = pd.Series(values, dtype=float)
    by_region = values_by_region(values, match_regions(values.index, atlas))
    return atlas.paint(by_region) if by_region else None


def values_by_region(
    values: pd.Series, matches: Mapping[Any, list[str]], *, by: pd.Series | None = None
) -> dict[str, float]:
    """Each matched region's value: that of its column farthest from 0, in `by` if it is given."""
    sizes = (values if by is None else by).abs().fillna(-1).to_numpy()
    ranked = values.iloc[sizes.argsort(kind="stable")]
    return {region: value for column, value in ranked.items() for region in matches.get(column, ())}


def _side_and_stem(name: str) -> tuple[str | None, frozenset[str]]:
    """A name's side, and its other words: the vocabulary's, or else its own."""
    region = parse_region(name)
    side, stem = (region.side, region.structure) if region else split_side(name)
    return side, frozenset(stem.casefold().split())
