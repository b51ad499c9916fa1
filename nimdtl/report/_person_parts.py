"""The parts of a person's page: its words, the outcome, the regions and the scans' quality."""

import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.image import imsave
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.special import ndtr

from nimdtl._features import UNKNOWN, Norms, measure_named, structure_of
from nimdtl._utils.feature_names import TABLE, modality_of, split_feature
from nimdtl._utils.html import data_uri
from nimdtl._utils.images import open_image
from nimdtl._utils.types import Floats
from nimdtl.adaptation import stage_scores
from nimdtl.atlases import parse_region
from nimdtl.domains import AGE_SEX_AND_HEAD_SIZE, age_sex_or_head_size
from nimdtl.metrics import Z_95
from nimdtl.plotting import Effects, in_mni_space, layers_of, surface_pixels


@dataclass(frozen=True)
class Column:
    """A feature's name, its `kind` of measure, and the words for a `low` and a `high` value."""

    name: str
    kind: str
    low: str
    high: str
    structure: str

    def compared(self, difference: float) -> str:
        return self.low if difference < 0 else self.high

    def against_controls(self, z: float) -> str:
        """``smaller than 98% of controls``."""
        return f"{self.compared(z)} than {percent(min(ndtr(abs(z)), 0.99))} of controls"


def percent(share: float) -> str:
    """A whole percentage, which never claims certainty."""
    whole = round(100 * share)
    return "under 1%" if whole < 1 else "over 99%" if whole > 99 else f"{whole}%"


def value_text(value: Any) -> str:
    """A value of the participants table, without needless decimals."""
    if pd.isna(value):
        return "missing"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _column(column: Any, modality: str, measure: str) -> Column:
    region, structure = parse_region(column), structure_of(column)
    is_size = modality == "gm" and "volume" in measure
    # Grey matter within a ventricle's outline is not that ventricle's size.
    words = measure_named("density" if is_size and "ventricle" in structure else measure).words
    kind = measure_named(measure).title or measure
    if measure == UNKNOWN:
        kind = "" if modality == TABLE else modality
    if is_size:
        kind = f"grey matter {measure}"
    return Column(str(region or split_feature(column)[1]), kind, *words, structure)


def describe_columns(measures: dict[Any, str], lone_modality: str) -> dict[Any, Column]:
    """Words for each column. Columns that would read the same keep their own names."""
    found = {}
    for column, measure in measures.items():
        modality = modality_of(column) or ("" if measure == "clinical" else lone_modality)
        found[column] = _column(column, modality, measure)
    count = Counter((one.name, one.low) for one in found.values())
    return {
        column: one if count[one.name, one.low] == 1 else replace(one, name=str(column))
        for column, one in found.items()
    }


_CURVE_POINTS = 121
# The middle 80% of a normal distribution, in standard deviations.
_MIDDLE = 1.2816


def probability(model: Any, value: float, prevalence: float | None) -> dict[str, Any]:
    """A classifier's probability, and the prevalence at which it holds."""
    known = model.prior_ if model.prior == "empirical" else model.prevalence_
    known = known if prevalence is None else prevalence
    return {
        "positive": model.task_.name(model.target_.positive),
        "negative": model.task_.name(model.target_.negative),
        "value": value,
        "prevalence": model.prior_ if known is None else known,
        "prevalence_known": known is not None,
        "as_in_training": np.isclose(known or 1, model.prevalence_ or 0),
    }


def curve(model: Any, score: float, named: Floats) -> dict[str, Any]:
    """The probability of converting by each month, beside that of the average person at risk."""
    last = model.follow_up_
    months = np.union1d(np.linspace(0, last, _CURVE_POINTS), named)
    risk, average = model.hazard_.risk(np.array([score, 0]), months)

    def points(shares: Floats) -> str:
        """In a box of 100 by 100, with 0 at the bottom."""
        pairs = zip(100 * months / last, 100 * (1 - shares), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    step = 3 if last < 24 else 12 * np.ceil(last / 96)
    return {
        "at_risk": model.task_.name(model.at_risk_),
        "converts_to": model.task_.converts_to,
        "first": model.hazard_.months[0],
        "by": [(months[k], risk[k], average[k]) for k in np.searchsorted(months, named)],
        "curve": points(risk),
        "average": points(average),
        "ticks": [(month, 100 * month / last) for month in np.arange(0, last + 1e-9, step)],
    }


def among_stages(model: Any, score: float) -> dict[str, Any] | None:
    """The middle of each stage's scores and the person's own, on a line from 0 to 100."""
    stages = stage_scores(model)
    if stages is None:
        return None
    mean, sd = stages["mean"].to_numpy(), np.maximum(stages["sd"].to_numpy(), 1e-12)
    low, high = mean - _MIDDLE * sd, mean + _MIDDLE * sd
    ends = min(low.min(), score), max(high.max(), score)
    left, middle, right = (np.interp(at, ends, (3, 97)) for at in (low, mean, high))
    rows = [
        {
            "name": model.task_.name((re.sub(r"(?<=\d)\.0\b", "", name),)),
            "people": people,
            "left": left[k],
            "middle": middle[k],
            "right": right[k],
            "below": percent(ndtr((score - mean[k]) / sd[k])),
        }
        for k, (name, people) in enumerate(stages["people"].items())
    ]
    return {"rows": rows, "person": np.interp(score, ends, (3, 97))}


_Z_LIMIT = 5
_ROWS, _HIPPOCAMPI, _DRIVERS, _PICTURES = 8, 4, 5, 2


def reference(norms: Norms, measures: set[Any], values: pd.Series, model: Any) -> dict[str, Any]:
    """Who the controls are, and what a person's comparison with them is adjusted for."""
    absent = values.index[values.isna()]
    given = [name for name in norms.covariates if name not in absent]
    allowed = [age_sex_or_head_size(name) or split_feature(name)[1] for name in given]
    if "relative volume" in measures and "volume" not in measures:
        allowed.append("head size")
    return {
        "stage": model.task_.name(norms.stage),
        "people": norms.n_people,
        "allowed": list(dict.fromkeys(allowed)),
        "not_allowed": [name for name in AGE_SEX_AND_HEAD_SIZE if name not in allowed],
    }


def against_controls(z: pd.Series, values: pd.Series, words: dict[Any, Column]) -> dict[str, Any]:
    """The hippocampi, and the regions farthest outside the controls' range."""
    z = z.dropna().sort_values(key=abs, ascending=False, kind="stable")
    always = [name for name in z.index if words[name].structure == "hippocampus"][:_HIPPOCAMPI]
    outside = z.index[z.abs() > Z_95]
    others = [name for name in outside if name not in always][: _ROWS - len(always)]
    rows = [
        {
            "column": name,
            "name": words[name].name,
            "value": np.format_float_positional(
                values.get(name, np.nan), 4, fractional=False, trim="-"
            ),
            "words": words[name].against_controls(value),
            "z": value,
            "outside": name in outside,
        }
        for name, value in z[z.index.isin(always + others)].items()
    ]
    return {
        "rows": rows,
        "measured": len(z),
        "outside": len(outside),
        "by_chance": round(0.05 * len(z)),
    }


def drivers(
    effects: pd.Series, differences: pd.Series, values: pd.Series, words: dict[Any, Column]
) -> list[dict[str, Any]]:
    """The largest parts of the score. Left and right are summed, as their weights can cancel."""
    given = {split_feature(name)[1]: value for name, value in values.items()}
    parts: dict[tuple[str, str], list[Any]] = {}
    for name in effects.index[effects.notna()]:
        word = words[name]
        # A category reaches the model as a column for each level, such as ``sex=m``.
        own = split_feature(name)[1].partition("=")[0] if word.kind == "clinical" else ""
        parts.setdefault((own or word.structure or word.name, word.kind), []).append(name)
    size, difference = effects.to_dict(), differences.to_dict()
    sums = {key: sum(size[name] for name in names) for key, names in parts.items()}
    ranked = sorted((key for key in sums if sums[key]), key=lambda key: -abs(sums[key]))
    rows = []
    for what, kind in ranked[:_DRIVERS]:
        names, effect = parts[what, kind], sums[what, kind]
        word = words[names[0]]
        text = f"{word.compared(sum(difference[name] for name in names))} than average"
        if kind == "clinical":
            text = value_text(given[what]) if what in given else text
        else:
            what = f"{what} {kind}, both sides" if names[1:] else word.name
        rows.append({"name": what, "words": text, "effect": effect})
    if rest := ranked[_DRIVERS:]:
        total = sum(sums[key] for key in rest)
        rows.append({"name": f"the other {len(rest)} together", "words": "", "effect": total})
    return [row | {"factor": np.exp(row["effect"])} for row in rows]


def _jpeg(pixels: Any, **scale: Any) -> str:
    buffer = io.BytesIO()
    imsave(buffer, pixels, format="jpeg", pil_kwargs={"quality": 80}, **scale)
    return data_uri(buffer.getvalue(), "jpeg")


class Brains:
    """Pictures of z-scores. The anatomy is drawn once, and each person only colours it."""

    def __init__(self, columns: pd.Index, masker: Any, words: dict[Any, Column]) -> None:
        layers = layers_of(Effects(pd.DataFrame(index=columns), masker=masker)).values()
        self.layers = [layer for layer in layers if in_mni_space(layer.atlas)]
        self.layers.sort(key=lambda layer: layer.measure in ("area", "other"))
        self.words = words

    def of(self, z: pd.Series) -> list[dict[str, Any]]:
        """The images of the first measures that this person has. Captions are placed in percent."""
        measured = [layer for layer in self.layers if z[list(layer.matches)].notna().any()]
        pictures = []
        for layer in measured[:_PICTURES]:
            brain_map = replace(layer, effects=Effects(z.to_frame("value"))).map("value")
            pixels, captions = surface_pixels(brain_map, Normalize(-_Z_LIMIT, _Z_LIMIT), 2)
            height, width = pixels.shape[:2]
            places = [(50 * x / width, 50 * y / height, text) for x, y, text in captions]
            kind = self.words[next(iter(layer.matches))].kind
            pictures.append({"kind": kind, "image": _jpeg(pixels), "captions": places})
        return pictures


def own_scan(path: Any, volume: Any) -> str:
    """A scan in MNI space: two coronal slices through the medial temporal lobe, and two axial."""
    image = open_image(path)
    voxels = np.asarray(
        image.dataobj if pd.isna(volume) else image.dataobj[..., volume], np.float32
    )
    across, up = np.meshgrid(np.arange(-80, 80), np.arange(95, -95, -1))
    cuts = [(across, np.full_like(up, y), up + 10) for y in (-10, -24)]
    cuts += [(across, up - 17, np.full_like(up, z)) for z in (-16, 32)]
    places = apply_affine(np.linalg.inv(image.affine), np.hstack(list(map(np.dstack, cuts))))
    voxels = np.nan_to_num(voxels.reshape(voxels.shape[:3]))
    pixels = ndimage.map_coordinates(voxels, np.moveaxis(places, -1, 0), order=1)
    return _jpeg(pixels, cmap="gray", vmin=0, vmax=np.percentile(pixels, 99.5))


# A control's z-scores have a root mean square of about 1.
_ATYPICAL = 2.5
_FEWEST_REGIONS = 10


def quality(
    values: pd.Series, z: pd.Series, coverage: pd.Series, words: dict[Any, Column]
) -> list[dict[str, Any]]:
    """A line for each kind of measure. `z` and `coverage` may lack any region."""
    kinds: dict[str, list[Any]] = {}
    for name in values.index:
        kinds.setdefault(words[name].kind, []).append(name)
    lines = []
    for kind, names in kinds.items():
        scores, covered = z.reindex(names).dropna(), coverage.reindex(names).dropna()
        measured = int(values[names].notna().sum())
        distance = np.sqrt(np.mean(scores**2)) if len(scores) >= _FEWEST_REGIONS else None
        least = covered.idxmin() if measured and len(covered) else None
        lines.append(
            {
                "kind": kind or "regions",
                "measured": measured,
                "total": len(names),
                "distance": distance,
                "atypical": distance is not None and distance > _ATYPICAL,
                "coverage": None if least is None else covered[least],
                "least_covered": None if least is None else words[least].name,
            }
        )
    return lines
