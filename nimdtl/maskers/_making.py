"""How scans were processed, as far as names and sidecars say, and whether two kinds compare."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nibabel.spatialimages import SpatialImage

from nimdtl._utils.images import IMAGE_ENDING
from nimdtl._utils.modalities import (
    MODALITY_OF_TRACER,
    NUCLIDE,
    SPELLINGS,
    TISSUES,
    TRACERS,
    usual_name,
)
from nimdtl._utils.sidecars import Lister, list_sidecars, read_description, read_sidecar

NATIVE = "native"
UNMODULATED = "unmodulated"
WITHOUT_HEAD_SIZE = "modulated (non-linear only)"
UNSMOOTHED = "unsmoothed"
NOT_SUVR = "not SUVR"
UNCORRECTED = "not corrected for partial volume"
PREPROCESS_MARK = "nimdtl preprocess"

# What is compared, and how each is put into words.
_WORDING = {
    "kind": "{}",
    "modulation": "{}",
    "reference": "{}",
    "smoothing": "{}",
    "pipeline": "from {}",
    "version": "of version {}",
    "space": "in {} space",
    "reconstruction": "reconstructed as {}",
    "correction": "{}",
    "skull": "from a scan {} its skull",
}
_UNITS = {"volume": "mL", "relative volume": "mL at the template's head size"}


@dataclass(frozen=True)
class Making:
    """How a scan, or all scans of a modality, were processed. None means not stated.

    `modality` is a tissue, a kind of PET, or its tracer; sites with a tracer each give
    ``"florbetaben + florbetapir"``. `correction` is for partial volume. The fields from `mark` on
    are known once the scans are measured. `mark` is what `nimdtl preprocess` wrote into their
    headers, or empty. `appearance` holds the median of `measure_appearance` over the scans, and
    `spread` its robust standard deviation.
    """

    modality: str | None = None
    modulation: str | None = None
    reference: str | None = None
    smoothing: str | None = None
    pipeline: str | None = None
    version: str | None = None
    space: str | None = None
    reconstruction: str | None = None
    correction: str | None = None
    skull: str | None = None
    mark: str | None = None
    measure: str | None = None
    appearance: list[float] | None = None
    spread: list[float] | None = None

    @property
    def tracers(self) -> list[str]:
        """The amyloid or tau tracers that are stated."""
        names = str(self.modality).split(" + ")
        return [name for name in names if name in SPELLINGS and name not in TRACERS]

    @property
    def kind(self) -> str | None:
        """`modality` without the tracer: ``"amyloid"`` for florbetapir."""
        return MODALITY_OF_TRACER[self.tracers[0]] if self.tracers else self.modality

    @property
    def scaled(self) -> bool | None:
        """Whether tissue maps are modulated, or PET is SUVR."""
        stated = self.modulation or self.reference
        return None if stated is None else stated not in (UNMODULATED, NOT_SUVR)

    @property
    def unit(self) -> str | None:
        """The unit of `measure`, if it has one."""
        return _UNITS.get(self.measure or "")

    def __str__(self) -> str:
        stated = [
            self._words(name) for name in _WORDING if getattr(self, name) not in (None, UNCORRECTED)
        ]
        if self.tracers:
            stated[0] += f" ({self.modality})"
        stated += [self.mark] if self.mark else []
        return ", ".join(stated) or "of unknown processing"

    def _words(self, name: str) -> str:
        if name == "mark":
            return f"from {self.mark or 'another pipeline, or from nimdtl 0.1'}"
        return _WORDING.get(name, "measured as {}").format(getattr(self, name))

    def conflict(self, other: "Making") -> tuple[str, str] | None:
        """The first field in which the two records differ, described for each of them.

        This record may have fewer tracers than the other, but no new one.
        """
        if other.tracers and not set(self.tracers) <= set(other.tracers):
            return str(self.modality), str(other.modality)
        for name in (*_WORDING, "mark", "measure"):
            own, others = getattr(self, name), getattr(other, name)
            if own is not None and others is not None and own != others:
                return self._words(name), other._words(name)
        return None

    def __or__(self, other: "Making") -> "Making":
        """Merge two records. Where both state a field, this one is used."""
        return replace(other, **{k: v for k, v in vars(self).items() if v is not None})


def one_making(scans: Iterable[tuple[object, Making]]) -> Making:
    """Merge the records of named scans, and refuse scans that were processed differently."""
    examples: dict[Making, object] = {}
    for name, making in scans:
        examples.setdefault(making, name)
    common = Making()
    for making, name in examples.items():
        for earlier, earlier_name in examples.items():
            if words := making.conflict(earlier):
                raise ValueError(
                    f"{name} is {words[0]} but {earlier_name} is not: it is {words[1]}. Their "
                    "values cannot be compared. Give scans of one kind."
                )
        common |= making
    return common


# For each field of `Making`, patterns and their values. The first pattern that is found in the
# name decides; its groups fill the value's braces.
Rules = dict[str, dict[str, str]]


class Convention(NamedTuple):
    """A tool, the pattern that its names hold, and what they say."""

    pipeline: str | None
    pattern: str
    rules: Rules


PET = "pet"
SPM_PREFIX = r"^(?:s\d*)?(?:mw(?=mw))?(?:m0?)?w?r?"

_TWICE = "modulated over time too"
_REFERENCE = "(pons|cereb[a-z]*|vermis|global|wm)"
_SMOOTHING = {
    r"(?i)[_-](?:fwhm|smooth(?:ed)?|sm)[_-]?0+(?:mm)?(?:_|$)": UNSMOOTHED,
    r"(?i)[_-](?:fwhm|smooth(?:ed)?|sm)[_-]?(\d+(?:[.p]\d+)?)(?:mm)?(?:_|$)": "smoothed by {} mm",
    r"^s(\d+)_?(?:m0?w|w|sub-)": "smoothed by {} mm",
    r"(?i)^s(?:m0?w|w|sub-)|[_-]smooth(?:ed)?(?:_|$)|_fwhm-": "smoothed",
    "": UNSMOOTHED,
}
_SPACE = {
    r"_space-(?:T1w|T2w|anat|orig|individual|fsnative|native|scanner|pet)": NATIVE,
    r"_space-([a-zA-Z0-9]+)": "{}",
}
_SPM: Rules = {
    "modality": {
        **{f"{SPM_PREFIX}[cp]{n}": name for n, name in enumerate(("gm", "wm", "csf"), 1)},
        "": "another tissue",
    },
    "modulation": {
        r"^[s\d]*m0w": WITHOUT_HEAD_SIZE,
        r"^[s\d]*mwmw": _TWICE,
        r"^[s\d]*mw": "modulated",
        "": UNMODULATED,
    },
    "smoothing": _SMOOTHING,
    "space": {r"^(?![s\d]*(?:m0?)?w)": NATIVE},
}
_BIDS: Rules = {
    "modality": {
        "_label-GM_|_segm-graymatter_": "gm",
        "_label-WM_|_segm-whitematter_": "wm",
        "": "csf",
    },
    "modulation": {
        "-modulated-modulated": _TWICE,
        r"_mod(?:_|$)|_modulated-on|(?<![a-zA-Z])(?<!non-)modulated(?!-off)": "modulated",
        "": UNMODULATED,
    },
    "smoothing": _SMOOTHING,
    # A derivative that names no space is in its scan's.
    "space": _SPACE | {r"-modulated|_tpl-": "template", "": NATIVE},
    "reconstruction": {r"_rec-([a-zA-Z0-9]+)": "{}"},
}
PET_RULES: Rules = {
    "modality": {"": PET},
    "reference": {
        r"(?i)_suvr-([a-z0-9]+)": "SUVR to {}",
        f"(?i)suvr_?{_REFERENCE}": "SUVR to {}",
        f"(?i){_REFERENCE}[_-]?suvr": "SUVR to {}",
        "(?i)suvr": "SUVR",
        "": NOT_SUVR,
    },
    "smoothing": _SMOOTHING,
    "space": _SPACE,
    "reconstruction": {r"_rec-([a-zA-Z0-9]+)": "{}"},
    "correction": {
        r"(?i)[_-](pvc(?:-[a-z0-9]+)?)": "corrected for partial volume ({})",
        "": UNCORRECTED,
    },
}

# The first entry whose pattern is found in a name reads it.
CONVENTIONS = (
    Convention("SPM", SPM_PREFIX + "c[1-6]", _SPM),
    Convention("CAT12", SPM_PREFIX + "p[1-6]", _SPM),
    Convention(
        "FSL-VBM",
        r"_GM_to_template_GM(?:_mod)?(?:_s[\d.]+)?$|^GM(?:_mod)?_merg(?:_s.+)?$|_struc_GM$",
        {
            "modality": {"": "gm"},
            # Its Jacobian leaves out the affine part of the registration.
            "modulation": {"GM_mod": WITHOUT_HEAD_SIZE, "": UNMODULATED},
            "smoothing": {r"_s([\d.]+)$": "smoothed by a sigma of {} mm", "": UNSMOOTHED},
            "space": {"_struc_GM$": NATIVE},
        },
    ),
    Convention("Clinica", "_segm-(?:graymatter|whitematter|csf)_", _BIDS),
    Convention("T1Prep", r"_space-\w+(?:-nonlinear|-modulated)+_label-(?:GM|WM|CSF)_", _BIDS),
    Convention(None, "_label-(?:GM|WM|CSF)_", _BIDS),
    Convention(
        None,  # ADNI's PET. The steps of its processing have the names that Clinica gives them.
        "_PT_",
        PET_RULES
        | {
            "reconstruction": {
                r"Uniform_(\d+mm)": "coregiso{}",
                "Uniform_Res": "coregiso",
                "Coreg.+Avg.+(?:Std|Standardized)": "coregstd",
                "Co-registered.+Averaged": "coregavg",
                "Co-registered_Dynamic": "coregdyn",
            }
        },
    ),
    Convention(None, "(?i)_pet$|_suvr", PET_RULES),
)


# Tracers that no masker is for, as the names of files spell them.
_OTHERS = (
    "thk-?5\\d{3}|fddnp|fp-?cit|av-?133|ucb-?j|synvest-?1|f?dopa|raclopride|dasb|pk-?11195"
    "|pbr-?28|dpa-?714|tspo|feobv"
)
_TRACER = f"{NUCLIDE}({'|'.join(SPELLINGS.values())}|{_OTHERS})"
_ENTITY = re.compile(r"(?:^|_)trc-([a-z0-9]+)", re.I)
_WORD = re.compile(rf"(?<![a-z])(?:s?w|pet)?{_TRACER}(?:pet|suvr)?(?![a-z0-9])", re.I)
# A folder counts only if it is named for the tracer alone, or as ADNI and OASIS-3 name theirs.
_FOLDER = re.compile(
    rf"(?:pet[_-]?|OAS\d+_)?{_TRACER}(?:[_ -]?(?:pet|suvr|Co-?reg.*|PUP.*|d\d+))?", re.I
)
_FOLDER_DEPTH = 4
_FDG = re.compile("fdg|glucose", re.I)
# BIDS's field, and dcm2niix's.
_FIELDS = ("TracerName", "Radiopharmaceutical")
_UNSTATED = ("", "na", "none", "unknown", "other")


def tracer_in_name(name: str) -> str | None:
    """``"fdg"``, another tracer, or None if a file's name states none."""
    name = re.sub(r"sub-[^_]*_", "_", re.sub(IMAGE_ENDING, "", name))
    words = _ENTITY.findall(name) or _WORD.findall(name)
    return _spelt(next(filter(_FDG.search, words), best_stated(words)))


def tracer_of(path: Path, lister: Lister = list_sidecars) -> str | None:
    """``"fdg"``, another tracer, or None if nothing states it. Another tracer overrides FDG."""
    sidecar = read_sidecar(path, lister)
    in_sidecar = next(filter(None, (_spelt(sidecar.get(field)) for field in _FIELDS)), None)
    nuclide = _spelt(sidecar.get("TracerRadionuclide"))
    stated = [tracer_in_name(path.name), in_sidecar]
    stated += [nuclide] if nuclide and re.search("11|15|68", nuclide) else []
    if not any(stated):
        folders = map(_FOLDER.fullmatch, path.absolute().parts[-2 : -2 - _FOLDER_DEPTH : -1])
        return next((_spelt(folder[1]) for folder in folders if folder), None)
    return best_stated(stated)


def best_stated(tracers: Iterable[str | None]) -> str | None:
    """Florbetapir rather than amyloid, then any other tracer, and last FDG, a scanner's default."""
    names = {tracer: usual_name(tracer) for tracer in tracers if tracer}
    ranks = {
        key: (name == "fdg", name not in SPELLINGS, name in TRACERS) for key, name in names.items()
    }
    return min(ranks, key=ranks.__getitem__, default=None)


def _spelt(tracer: object) -> str | None:
    text = re.sub("[^a-zA-Z0-9]", "", str(tracer))
    if text.lower() in _UNSTATED:
        return None
    return "fdg" if _FDG.search(text) else text


_PREFIX = re.compile(SPM_PREFIX + "[cp][1-6]")


def contents_of(path: Path, *, native_prefix: bool = True) -> Making | None:
    """What a file's name says, or None. Without `native_prefix`, ``p1`` may begin an id."""
    name = re.sub(IMAGE_ENDING, "", path.name)
    prefix = _PREFIX.match(name)
    begins_id = prefix and not native_prefix and "w" not in prefix[0]
    for pipeline, pattern, rules in CONVENTIONS:
        if re.search(pattern, name) and not (begins_id and pattern.startswith(SPM_PREFIX)):
            return _read(name, rules, pipeline)
    return None


def _read(name: str, rules: Rules, pipeline: str | None = None) -> Making:
    said: dict[str, Any] = {field: _first(rule, name) for field, rule in rules.items()}
    return Making(pipeline=pipeline, **said)


def _first(rule: dict[str, str], name: str) -> str | None:
    for pattern, value in rule.items():
        if found := re.search(pattern, name):
            return value.format(*found.groups())
    return None


def makings_of(
    paths: list[Path], modality: str | None = None, is_id: Callable[[str], object] | None = None
) -> list[Making]:
    """What each file's name and dataset say; for a `modality` of PET, its sidecars and folders too.

    A PET scan that states no tracer is taken to be of that modality.
    """
    # In p101.nii, p1 is not a prefix if p101 is a patient's id, or if no ids are known.
    starts = (re.split(r"[_.]", path.name)[0] for path in paths if _PREFIX.match(path.name))
    native_prefix = not any(map(is_id or re.compile(r"[cp]\d+").fullmatch, starts))
    lister, generator = cache(list_sidecars), cache(_generator)
    found = []
    for path in paths:
        making = contents_of(path, native_prefix=native_prefix) or Making()
        if modality in TRACERS and making.modality not in TISSUES:
            if making.modality is None and tracer_in_name(path.name):
                making = _read(re.sub(IMAGE_ENDING, "", path.name), PET_RULES)
            tracer = tracer_of(path, lister)
            if tracer or making.modality:
                making = replace(making, modality=usual_name(tracer or modality))
        if "_space-" in path.name and making.modality:
            making |= generator(path.parent)
        if making.pipeline == "nimdtl" and making.modality in TISSUES:
            t1 = path.with_name(f"{path.name.partition('_space-')[0]}_desc-preproc_T1w.nii.gz")
            stripped: Any = read_sidecar(t1, lister).get("SkullStripped")
            making = replace(making, skull={True: "without", False: "with"}.get(stripped))
        found.append(making)
    return found


def _generator(folder: Path) -> Making:
    """The pipeline that a dataset of BIDS derivatives names, and its version without the patch."""
    match read_description(folder).get("GeneratedBy"):
        case [{"Name": "nimdtl"}, *_]:
            # Its method is stated in the headers, and does not change with each release.
            return Making(pipeline="nimdtl")
        case [{"Name": str(name)} as entry, *_]:
            version = re.search(r"\d+\.\d+", str(entry.get("Version")))
            return Making(pipeline=name, version=version[0] if version else None)
    return Making()


def files_of(scans: Iterable[Any]) -> list[Path]:
    """The files of those scans that have one."""
    names = (scan.get_filename() if isinstance(scan, SpatialImage) else scan for scan in scans)
    return [Path(name) for name in names if isinstance(name, str | os.PathLike) and name]


def check_makings(
    paths: list[Path],
    makings: list[Making],
    modality: str | None,
    sites: Sequence[Any] | None = None,
) -> Making:
    """The processing record that these files share. `modality` None stands for any one tissue.

    Files may differ in their tracer only if they also differ in their `sites`.
    """
    wanted = TISSUES if modality is None else (modality,)
    first_at: dict[Any, tuple[Path, str]] = {}
    for path, making, site in zip(paths, makings, sites or [None] * len(paths), strict=True):
        if making.kind and making.kind not in wanted:
            raise ValueError(
                f"{path} was given as {modality or 'a tissue map'}, but by its name, folder or "
                f"sidecar it holds {making.modality}. Leave it out: narrow the glob, or give the "
                "folder."
            )
        for tracer in making.tracers:
            first, its_tracer = first_at.setdefault(site, (path, tracer))
            if tracer != its_tracer:
                raise ValueError(
                    f"{path} is of {tracer}, but {first} is of {its_tracer}. Tracers differ in "
                    "scale: give the scans of one, or fit the model with a column of each scan's "
                    "tracer as the `site` (--site)."
                )
        if making.space == NATIVE:
            raise ValueError(
                f"By its name, {path} is not in template space. Give the normalised maps, such "
                "as mwc1*, mwp1* or *_space-MNI*, or make them with `nimdtl preprocess`."
            )
    common = one_making(zip(paths, (replace(m, modality=m.kind) for m in makings), strict=True))
    tracers = sorted({tracer for _, tracer in first_at.values()})
    return replace(common, modality=" + ".join(tracers) or common.modality)
