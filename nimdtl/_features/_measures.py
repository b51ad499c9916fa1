"""What a column of regions holds, and its signature. A measure is one row of `MEASURES`."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nimdtl._features._scaling import Representation
from nimdtl._utils.feature_names import ROLES, modality_of, split_feature
from nimdtl._utils.parameters import check_choice
from nimdtl._utils.types import Floats, Rows
from nimdtl.atlases import parse_region
from nimdtl.domains import Pool, on_continuum
from nimdtl.exceptions import SignatureWarning
from nimdtl.maskers import Making

UNKNOWN = "unknown"


class Measure(NamedTuple):
    """How the regions of one measure are named, transformed, checked and put into words.

    `prefixes` state it in a column's name, or name a table, and `title` names it in a sentence.
    `logged` measures are positive, and vary by factors. With `without_level`, most of the scan's
    overall level (head size, or the dose) is subtracted. No disease changes most regions by more
    than `most_change` times. The Alzheimer's signature is the mean of the `higher` and the `spared`
    structures minus that of the `lower` ones, each divided by the overall level if it is
    `relative`. It is adapted from `source`, which docs/references.md has in full.
    """

    prefixes: tuple[str, ...] = ()
    title: str = ""
    words: tuple[str, str] = ("lower", "higher")
    unit: str = ""
    logged: bool = True
    without_level: bool = True
    most_change: float = 2
    lower: tuple[str, ...] = ()
    higher: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    relative: bool = False
    source: str = ""


_UPTAKE = ("lower uptake", "higher uptake")
_ATROPHY = Measure(lower=("hippocampus", "amygdala", "entorhinal"), source="Frisoni et al. (2010)")
_VOLUME = _ATROPHY._replace(words=("smaller", "larger"))
# The overall level of a deposit is its signal, so it is kept.
_DEPOSIT = Measure(words=_UPTAKE, without_level=False, most_change=5)
# The lists of structures are not tuned on any data. A person's page always shows the first.
MEASURES = {
    "volume": _VOLUME._replace(prefixes=("volume", "gm"), title="volume", unit="mL", relative=True),
    "relative volume": _VOLUME._replace(
        prefixes=("relative", "gm"), title="relative volume", unit="mL at the template's head size"
    ),
    "density": _ATROPHY._replace(
        prefixes=("gm", "density"),
        title="grey-matter density",
        words=("less grey matter", "more grey matter"),
    ),
    "white matter": Measure(("wm",), "white matter", ("less white matter", "more white matter")),
    "fluid": Measure(("csf",), "cerebrospinal fluid", ("less fluid", "more fluid"), most_change=5),
    "thickness": Measure(
        ("thickness",),
        "cortical thickness",
        ("thinner", "thicker"),
        logged=False,
        lower=("entorhinal", "inferior temporal", "middle temporal", "fusiform"),
        source="Jack et al. (2017)",
    ),
    "area": Measure(("area",), "surface area", ("smaller area", "larger area")),
    "fdg": Measure(
        ("fdg",),
        "FDG-PET uptake",
        _UPTAKE,
        lower=(
            *("precuneus", "isthmus cingulate", "posterior cingulate", "inferior parietal"),
            *("angular", "middle temporal", "inferior temporal"),
        ),
        spared=("precentral", "postcentral", "cerebellum", "putamen", "brainstem", "pons"),
        relative=True,
        source="Landau et al. (2011)",
    ),
    "amyloid": _DEPOSIT._replace(
        prefixes=("amyloid",),
        title="amyloid PET uptake",
        # Frontal, cingulate, lateral parietal and lateral temporal cortex, as atlases divide them.
        higher=(
            *("precuneus", "posterior cingulate", "isthmus cingulate", "anterior cingulate"),
            *("rostral anterior cingulate", "caudal anterior cingulate", "superior frontal"),
            *("middle frontal", "rostral middle frontal", "caudal middle frontal", "frontal pole"),
            *("inferior frontal", "pars opercularis", "pars orbitalis", "pars triangularis"),
            *("lateral orbitofrontal", "medial orbitofrontal", "superior parietal", "angular"),
            *("inferior parietal", "supramarginal"),
            *("superior temporal", "middle temporal", "inferior temporal"),
        ),
        source="Landau et al. (2013)",
    ),
    "tau": _DEPOSIT._replace(
        prefixes=("tau",),
        title="tau PET uptake",
        higher=(
            *("entorhinal", "amygdala", "parahippocampal", "fusiform"),
            *("inferior temporal", "middle temporal"),
        ),
        source="Jack et al. (2017)",
    ),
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
    **{"ventricles": 15, "whole brain": 520},
}
# Volumes in mL lie where thickness and uptake do. Those in mm³, or divided by the head, do not.
_LIKE_OTHERS = (0.05, 100)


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
    if not (known.any() and (means[known] > 0).all()):
        return False
    if (np.abs(np.log(means[known] / typical[known] / 1000)) < 1).all():  # Each is so many mm³.
        return True
    if np.ptp(np.log2(typical[known])) < 1:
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
        beside, typical = means[sets.get((modality, "volume"), [])], np.median(means[columns])
        is_among = beside.size and max(beside.min() / 3, 1e-6) <= typical <= 3 * beside.max()
        is_among = is_among and not _LIKE_OTHERS[0] < typical < _LIKE_OTHERS[1]
        large = columns[means[columns] > _LIKE_OTHERS[1]]
        if is_among or _follow_anatomy([names[k] for k in columns], means[columns]):
            found[columns] = "volume"
        elif _follow_anatomy([names[k] for k in large], means[large]):
            found[large] = "volume"
    return found.tolist()


# Volumes that add up to less than this are fractions of the head already.
_FRACTIONS = 2


def _published(names: Sequence[Any], measure: Measure) -> Floats:
    """The effects of a measure's signature on these columns. Each structure counts once."""
    effects = np.zeros(len(names))
    structures = np.array([_structure(name) for name in names])
    if set(structures).isdisjoint(measure.lower + measure.higher):
        return effects
    for sign, listed in ((-1, measure.lower), (1, measure.higher + measure.spared)):
        present = [structures == one for one in listed if one in structures]
        for found in present:
            effects[found] = sign / found.sum() / len(present)
    return effects


def _structure(name: Any) -> str:
    structure = structure_of(name)
    if "white matter" in structure or "csf" in structure:
        return ""
    return "cerebellum" if structure.startswith("cerebellum") else structure


def _given(names: Sequence[Any], signature: Mapping[Any, float]) -> Floats:
    """A user's effects, each on the column of its name or on the columns of its region."""
    effects = np.zeros(len(names))
    columns = [parse_region(str(name)) for name in names]
    matched = False
    for key, effect in signature.items():
        found = np.array([name == key for name in names])
        wanted = parse_region(str(key))
        if wanted and not found.any():
            found[:] = [
                region is not None
                and region.structure == wanted.structure
                and wanted.side in (None, region.side)
                and modality_of(key) in ("", modality_of(name))
                for name, region in zip(names, columns, strict=True)
            ]
        effects[found] = effect
        matched |= bool(found.any())
    if not matched or not np.isfinite(effects).all():
        raise ValueError(
            "`signature` must give finite effects for regions of the table, whose columns are "
            f"like {list(names[:3])}; got {dict(list(signature.items())[:3])}."
        )
    return effects


def chosen_signature(signature: Any, diagnoses: Pool) -> Any:
    """What a model's `signature` stands for, where the target has these diagnoses."""
    if isinstance(signature, Mapping | pd.Series):
        return dict(signature.items())
    if not (
        signature is None or (isinstance(signature, str) and signature in ("auto", "alzheimer"))
    ):
        raise ValueError(
            "`signature` is 'auto', 'alzheimer', None, or effects by region such as "
            f"{{'hippocampus': -1}}; got {signature!r:.60}. An image needs a decoder."
        )
    if signature == "auto":
        return "alzheimer" if on_continuum(diagnoses) else None
    return signature


def has_signature(names: Sequence[Any], means: Floats, known: Provenance) -> bool:
    """Whether any of these columns is a region of the Alzheimer's signature."""
    measures = column_measures(names, means, known)
    return any(
        _structure(known.anatomy.get(name, name)) in measure.lower + measure.higher
        for name, measure in zip(names, map(measure_named, measures), strict=True)
    )


def signature_weights(
    signature: Any,
    names: Sequence[Any],
    measures: Sequence[str],
    known: Provenance,
    representation: Representation,
    X: Floats,
) -> Floats:
    """Weights on the represented rows `X` whose score rises with the disease. No label is read.

    Each modality and measure adds a score of unit variance. All are zero where no region matches.
    """
    varies = representation.scaling.inverse_scale > 0
    total = np.zeros(len(names))
    if signature is None:
        return total
    if isinstance(signature, dict):
        return representation.model_weights(_given(names, signature) * varies)
    for (_, name), members in region_sets(names, measures).items():
        columns, measure = members[varies[members]], measure_named(name)
        regions = [known.anatomy.get(names[k], names[k]) for k in columns]
        if name == UNKNOWN and any(_published(regions, one).any() for one in MEASURES.values()):
            warnings.warn(
                f"The measure of columns such as {names[columns[0]]!r} is unknown, so they get no "
                "signature. State it as volume, thickness, fdg, amyloid or tau, in `measure` or as "
                "the table's name (--features thickness=FILE).",
                SignatureWarning,
                stacklevel=2,
            )
        effects = np.zeros(len(names))
        effects[columns] = _published(regions, measure)
        are_fractions = name == "volume" and representation.centre[columns].sum() <= _FRACTIONS
        if measure.relative and not are_fractions:
            weights = representation.relative_weights(effects, X)
        else:
            weights = representation.model_weights(effects)
        spread = np.std(X @ weights)
        if spread > 1e-9:
            total += weights / spread
    return total
