"""What a column of regions holds. A measure is one row of `MEASURES`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nimdtl._utils.feature_names import ROLES, modality_of, split_feature
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats, Rows
from nimdtl.atlases import parse_region
from nimdtl.maskers import Making

UNKNOWN = "unknown"


class Measure(NamedTuple):
    """How the regions of one measure are named, transformed, checked and put into words.

    `prefixes` state it in a column's name, or name a table. `logged` measures are positive, and
    vary by factors. With `without_level`, most of the scan's overall level (head size, or the dose)
    is subtracted. No disease changes most regions by more than `most_change` times. The Alzheimer's
    signature is the mean of the `spared` structures minus that of the `lower` ones, each divided by
    the overall level if it is `relative`. docs/stage-transfer.md gives its sources.
    """

    prefixes: tuple[str, ...] = ()
    words: tuple[str, str] = ("lower", "higher")
    unit: str = ""
    logged: bool = True
    without_level: bool = True
    most_change: float = 2
    lower: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    relative: bool = False


_SIZE = ("smaller", "larger")
_UPTAKE = ("lower uptake", "higher uptake")
_ATROPHY = ("hippocampus", "amygdala", "entorhinal")
# The lists of structures are not tuned on any data.
MEASURES = {
    "volume": Measure(("volume", "gm"), _SIZE, "mL", lower=_ATROPHY, relative=True),
    "relative volume": Measure(
        ("relative", "gm"), _SIZE, "mL at the template's head size", lower=_ATROPHY
    ),
    "density": Measure(("gm", "density"), ("less grey matter", "more grey matter"), lower=_ATROPHY),
    "white matter": Measure(("wm",), ("less white matter", "more white matter")),
    "fluid": Measure(("csf",), ("less fluid", "more fluid"), most_change=5),
    "thickness": Measure(
        ("thickness",),
        ("thinner", "thicker"),
        logged=False,
        lower=("entorhinal", "inferior temporal", "middle temporal", "fusiform"),
    ),
    "area": Measure(("area",), ("smaller area", "larger area")),
    "fdg": Measure(
        ("fdg",),
        _UPTAKE,
        lower=(
            *("precuneus", "isthmus cingulate", "posterior cingulate", "inferior parietal"),
            *("angular", "middle temporal", "inferior temporal"),
        ),
        spared=("precentral", "postcentral", "cerebellum", "putamen", "brainstem", "pons"),
        relative=True,
    ),
    "amyloid": Measure(("amyloid",), _UPTAKE, without_level=False, most_change=5),
    "tau": Measure(("tau",), _UPTAKE, without_level=False, most_change=5),
    UNKNOWN: Measure(most_change=5),
} | dict.fromkeys(ROLES, Measure(logged=False, most_change=5))
# Of the measures that share a prefix, the last is the one that assumes least.
_BY_PREFIX = {prefix: name for name, one in MEASURES.items() for prefix in one.prefixes}
# These words in a name do not say which tracer or contrast.
_VAGUE = (None, "uptake", "intensity")
# One side of an adult's structures, in mL. Only their ratios matter, and only roughly.
_TYPICAL_VOLUMES = {
    **{"accumbens": 0.5, "amygdala": 1.6, "pallidum": 1.8, "caudate": 3.6, "hippocampus": 4},
    **{"putamen": 5, "thalamus": 7, "brainstem": 21, "cerebellum": 50, "transverse temporal": 1},
    **{"entorhinal": 1.9, "parahippocampal": 2.1, "cuneus": 3, "insula": 7, "fusiform": 9},
    **{"precuneus": 9.5, "middle temporal": 11, "precentral": 13, "superior frontal": 22},
}


def measure_named(name: str) -> Measure:
    """A measure's row. One that only a tool's column names state, such as curvature, has none."""
    return MEASURES.get(name, MEASURES[UNKNOWN])


@dataclass(frozen=True, repr=False)
class Provenance:
    """What is known of a table's columns beyond their names. Models take it as `measure`.

    `measures` are by column, and `default` holds for the others. `anatomy` gives the CerebrA region
    in which a column lies. `making` says how each modality's scans were processed.
    """

    measures: dict[Any, str] = field(default_factory=dict)
    anatomy: dict[Any, str] = field(default_factory=dict)
    making: dict[str, Making] = field(default_factory=dict)
    default: str | None = None

    @classmethod
    def of(cls, measure: Any) -> "Provenance":
        """The record that a model's `measure` stands for."""
        if isinstance(measure, cls):
            return measure
        by_column = dict(measure) if isinstance(measure, Mapping) else {}
        for one in by_column.values() or [measure or None]:
            check_choice("measure", one, (None, *MEASURES))
        return cls(by_column, default=None if by_column else measure or None)

    def __repr__(self) -> str:
        return f"<Provenance: {', '.join(dict.fromkeys(self.measures.values()))}>"

    def __or__(self, other: "Provenance") -> "Provenance":
        """Both records. Where they differ, the other holds."""
        merged = {
            key: vars(self)[key] | vars(other)[key] for key in ("measures", "anatomy", "making")
        }
        return Provenance(**merged, default=other.default or self.default)


def region_sets(names: Sequence[Any], measures: Sequence[str]) -> dict[Any, Rows]:
    """The positions of the columns of each (modality, measure)."""
    sets: dict[tuple[str, str], list[int]] = {}
    for place, (name, measure) in enumerate(zip(names, measures, strict=True)):
        sets.setdefault((modality_of(name), measure), []).append(place)
    return {key: np.array(places) for key, places in sets.items()}


def structure_of(name: Any) -> str:
    """The structure that a column is named after, or ``""``."""
    region = parse_region(name) if isinstance(name, str) else None
    return "" if region is None else region.structure


@lru_cache(maxsize=2**15)
def _in_name(name: Any) -> tuple[str | None, str | None]:
    """The measure that a name's own words state, and the one that its prefix does."""
    modality, rest = split_feature(name)
    if modality in ROLES:
        return modality, None
    region, by_prefix = parse_region(rest), _BY_PREFIX.get(modality.lower())
    own = None if region is None or region.measure in _VAGUE else region.measure
    return own, by_prefix or ("fdg" if "fdg" in re.findall("[a-z]+", rest.lower()) else None)


def _follow_anatomy(names: Sequence[Any], means: Floats) -> bool:
    """Whether large structures have large values. Uptake, thickness and z-scores never do."""
    typical = np.array([_TYPICAL_VOLUMES.get(structure_of(name), np.nan) for name in names])
    known = ~np.isnan(typical)
    if not (known.any() and (means[known] > 0).all() and np.ptp(np.log2(typical[known])) >= 1):
        return False
    return bool(np.polyfit(np.log(typical[known]), np.log(means[known]), 1)[0] > 0.6)


def column_measures(names: Sequence[Any], means: Floats, known: Provenance) -> list[str]:
    """Each column's measure: as its name or the record states it, and never a guess.

    The columns' `means` settle only one case, which cannot mislead: raw volumes.
    """
    measures: list[Any] = []
    doubtful = []
    for name in names:
        own, by_prefix = _in_name(name)
        stated = known.measures.get(name)
        if own == "volume" and {stated, by_prefix} & {"white matter", "fluid", "relative volume"}:
            own = None
        measures.append(stated if stated in ROLES else own or stated or by_prefix or known.default)
        region = parse_region(name)
        is_silent = not (stated or (region and region.measure))
        doubtful.append(is_silent and measures[-1] in (None, "density"))
    found = np.array([measure or UNKNOWN for measure in measures], object)
    sets = region_sets(names, found.tolist())
    for (modality, measure), columns in sets.items():
        columns = columns[np.array(doubtful)[columns]]
        if not columns.size or measure == known.default:
            continue
        # FreeSurfer names the measure of cortical volumes, but not of the deep ones beside them.
        beside = means[sets.get((modality, "volume"), [])]
        is_among = beside.size and beside.min() / 3 <= np.median(means[columns]) <= 3 * beside.max()
        if is_among or _follow_anatomy([names[k] for k in columns], means[columns]):
            found[columns] = "volume"
    return found.tolist()
