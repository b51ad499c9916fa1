"""A person's regions: against controls, on the brain, and in the score."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nimdtl._features import Norms
from nimdtl._html import png_uri
from nimdtl._pages._words import Column, value_text
from nimdtl._utils.feature_names import split_feature
from nimdtl._utils.proportions import Z_95
from nimdtl.domains import AGE_SEX_AND_HEAD_SIZE, age_sex_or_head_size
from nimdtl.plotting import Effects, draw_surface, in_mni_space, layers_of

_Z_LIMIT, _DPI = 5, 150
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


def against_controls(z: pd.Series, words: dict[Any, Column]) -> dict[str, Any]:
    """The hippocampi, and the regions farthest outside the controls' range."""
    z = z.dropna().sort_values(key=abs, ascending=False, kind="stable")
    always = [name for name in z.index if words[name].is_hippocampus][:_HIPPOCAMPI]
    outside = z.index[z.abs() > Z_95]
    others = [name for name in outside if name not in always][: _ROWS - len(always)]
    rows = [
        {
            "name": words[name].name,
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
    """The largest parts of the score, each with its value's side of the training mean."""
    # A category reaches the model as a column for each level, such as ``sex=m``.
    sources = [name if name in values else name.partition("=")[0] for name in effects.index]
    effects = effects.groupby(sources, sort=False).sum()
    effects = effects[effects != 0].sort_values(key=abs, ascending=False, kind="stable")
    rows = []
    for name, effect in effects.iloc[:_DRIVERS].items():
        is_clinical = words[name].kind == "clinical" and name in values
        parts = [value_text(values[name])] if is_clinical else []
        if name in differences:
            parts.append(f"{words[name].compared(differences[name])} than average")
        rows.append({"name": words[name].name, "words": ", ".join(parts), "effect": effect})
    if len(rest := effects.iloc[_DRIVERS:]):
        rows.append({"name": f"the other {len(rest)} together", "words": "", "effect": rest.sum()})
    return [row | {"factor": np.exp(row["effect"])} for row in rows]


class Brains:
    """Pictures of z-scores. The anatomy is drawn once, and each person only colours it."""

    def __init__(self, columns: pd.Index, masker: Any, words: dict[Any, Column]) -> None:
        layers = layers_of(Effects(pd.DataFrame(index=columns), masker=masker)).values()
        self.layers = [layer for layer in layers if in_mni_space(layer.atlas)]
        self.layers.sort(key=lambda layer: layer.measure not in ("", "volume", "thickness", "fdg"))
        self.words = words

    def of(self, z: pd.Series) -> list[str]:
        """The images of the first measures that this person has."""
        measured = [layer for layer in self.layers if z[list(layer.matches)].notna().any()]
        pictures = []
        for layer in measured[:_PICTURES]:
            brain_map = replace(layer, effects=Effects(z.to_frame("value"))).map("value")
            kind = self.words[next(iter(layer.matches))].kind
            figure = Figure((7.2, 3.25))
            ax = figure.add_axes((0, 0, 1, 0.92))
            draw_surface(
                replace(brain_map, unit="z-score"), ax, _Z_LIMIT, kind[:1].upper() + kind[1:]
            )
            pictures.append(png_uri(figure, _DPI))
        return pictures
