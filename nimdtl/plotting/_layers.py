"""From numbers by column to maps by region."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pandas as pd
from nibabel.nifti1 import Nifti1Image

from nimdtl._utils.feature_names import modality_columns
from nimdtl.atlases import Atlas, load_atlas, match_regions, parse_region, values_by_region
from nimdtl.plotting._regions import SIGNED, Effects
from nimdtl.plotting._style import choose

Matches = dict[Any, list[str]]
_UNNAMED = "other"
_CAPITALS = {word: word.upper() for word in ("gm", "wm", "csf", "fdg", "suvr")}


@dataclass(frozen=True)
class BrainMap:
    """A value for each region of an atlas, None where it was not measured, and how to show it."""

    atlas: Atlas
    kind: str
    values: tuple[float | None, ...]
    # Whether each region's interval fails to exclude zero; None for a map without intervals.
    faint: list[bool] | None
    palette: str
    ends: tuple[float, float]
    title: str
    unit: str

    def paint(self, atlas: Atlas | None = None) -> Nifti1Image:
        """The image on the atlas's grid, or on that of a resampled copy."""
        return (atlas or self.atlas).paint([value or 0 for value in self.values])


@dataclass(frozen=True)
class Layer:
    """One measure of one modality. `matches` has the regions of each column that names some."""

    effects: Effects
    modality: str
    measure: str
    atlas: Atlas
    matches: Matches

    @property
    def label(self) -> str:
        """The modality and the measure, such as ``GM volume``."""
        words = dict.fromkeys((self.modality, self.measure))
        return " ".join(_CAPITALS.get(word, word) for word in words if word)

    def map(self, kind: str) -> BrainMap:
        """A region that several columns name takes the one farthest from 0.

        All layers of a model share a colour scale.
        """
        table = self.effects.table
        measured = table[table[kind].notna()]
        by = measured["weight" if kind == "weight_std" else kind]

        def by_region(column: str) -> tuple[Any, ...]:
            found = values_by_region(measured[column], self.matches, by=by)
            return tuple(map(found.get, self.atlas.names))

        values = by_region(kind)
        faint = None
        if f"{kind}_low" in table:
            ends = zip(by_region(f"{kind}_low"), by_region(f"{kind}_high"), strict=True)
            faint = [low is not None and not (low > 0 or high < 0) for low, high in ends]
        limit = 1.0 if kind == "selection_frequency" else float(table[kind].abs().max()) or 1.0
        scale = ("RdBu_r", (-limit, limit)) if kind in SIGNED else ("YlGnBu", (0.0, limit))
        title = ": ".join(filter(None, (self.effects.title(kind), self.label)))
        return BrainMap(self.atlas, kind, values, faint, *scale, title, self.effects.unit(kind))


_matches = lru_cache(maxsize=8)(match_regions)


def _by_measure(matches: Matches) -> dict[str, Matches]:
    """Group the columns by the measure in their names: ``""`` if no name has one."""
    groups: dict[str, Matches] = {}
    for column, regions in matches.items():
        name = parse_region(column)
        groups.setdefault((name and name.measure) or _UNNAMED, {})[column] = regions
    if set(groups) == {_UNNAMED}:
        return {"": matches}
    if _UNNAMED in groups and "volume" in groups:
        # FreeSurfer names the volumes of deep structures without a measure.
        taken = set().union(*groups["volume"].values())
        if all(map(taken.isdisjoint, groups[_UNNAMED].values())):
            groups["volume"] |= groups.pop(_UNNAMED)
    return groups


def layers_of(effects: Effects) -> dict[str, Layer]:
    """The columns that name regions of the masker's atlas, the table's or CerebrA.

    The keys are the modalities, followed by the measure where a modality has several.
    """
    names: pd.Index = effects.table.index
    layers = {}
    for modality, places in modality_columns(names, len(names)).items():
        masker = effects.masker_of(modality)
        if masker:
            atlas = masker.atlas_
        else:
            atlas = load_atlas("cerebra" if effects.atlas is None else effects.atlas)
        columns = names[places].tolist()
        if effects.atlas is not None and columns == list(range(len(atlas.ids))):
            # An array, with a column for each region.
            matches: Matches = {column: [name] for column, name in enumerate(atlas.names)}
        else:
            matches = _matches(tuple(columns), atlas)
        if not matches:
            continue
        groups = {effects.measures.get(columns[0], ""): matches} if masker else _by_measure(matches)
        for measure, group in groups.items():
            key = "_".join(filter(None, (modality, measure))) if len(groups) > 1 else modality
            layers[key] = Layer(effects, modality, measure, atlas, group)
    return layers


def choose_map(
    effects: Effects, kind: str, modality: str | None, measure: str | None, atlas: Any = None
) -> BrainMap:
    """The map that a user asks for. Each choice defaults to the first."""
    choose("kind", kind, effects.kinds)
    layers = list(layers_of(effects if atlas is None else replace(effects, atlas=atlas)).values())
    if not layers:
        raise ValueError(
            "No column is named after a region of the atlas: the first is "
            f"{effects.table.index[0]!r}. Give the `atlas` that the table came from."
        )
    if modality is None:
        modality = next((one.modality for one in layers if one.measure == measure), None)
    modality = choose("modality", modality, dict.fromkeys(one.modality for one in layers))
    by_measure = {one.measure: one for one in layers if one.modality == modality}
    return by_measure[choose("measure", measure, by_measure)].map(kind)
