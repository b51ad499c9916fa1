"""The report's section on regions: the cohort's own effects, and a model's maps."""

from typing import Any

from nimdtl._results import Results
from nimdtl.plotting import Effects, layers_of, region_label
from nimdtl.report import _figures as figures
from nimdtl.report import _tables as tables
from nimdtl.report._answer import beats_chance
from nimdtl.report._maps import brain_figures
from nimdtl.report._roles import mapped_model
from nimdtl.report._viewer import viewer_data

_REGIONS_LISTED = 30


def _cohort_effects(result: Results, effects: Effects) -> dict[str, Any]:
    if "cohort_effect" not in effects.kinds:
        return {}
    model, table = effects.model, effects.table
    return {
        "n_regions": table["cohort_effect"].count(),
        "n_clear": (table["cohort_effect_low"] * table["cohort_effect_high"] > 0).sum(),
        "effect_table": tables.effect_table(effects, _REGIONS_LISTED),
        "cohort_effects": figures.region_effects(result, model, "cohort_effect"),
        "violins": figures.violins(result, model, "cohort_effect"),
        "embeddings": figures.embeddings(result, model),
        "samples": {key: n for key, n in figures.EMBEDDED_SCANS.items() if n < len(result.cohort)},
    }


def regions_section(result: Results) -> dict[str, Any] | None:
    """The maps and tables of the first model that reads regions."""
    if result.regions.empty:
        return None
    model = mapped_model(result)
    effects = Effects.of(result, model)
    layers = layers_of(effects).values()
    painted = {column for layer in layers for column in layer.matches}
    return {
        "model": model,
        "predicts": beats_chance(result.summary.loc[model]),
        "signature_share": getattr(result.estimators[model], "signature_share_", None),
        "kinds": effects.kinds,
        "table": tables.region_table(effects, _REGIONS_LISTED),
        "by_name": any(effects.masker_of(layer.modality) is None for layer in layers),
        "unpainted": [region_label(one) for one in effects.table.index if one not in painted],
        **brain_figures(result),
        **_cohort_effects(result, effects),
        "viewer": viewer_data(result),
        "effects": figures.region_effects(result, model, "pattern", "weight"),
    }
