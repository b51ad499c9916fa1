"""What a decoder has beside its model of tables: how its scans were made, and its maps."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from nimdtl._composite import classifier_in, input_names, orientation
from nimdtl.cohort import Cohort, refuse_displaced, refuse_other_making
from nimdtl.maskers import Making

# What may differ between sites. Any other difference, such as the tracer, is another measure.
_MAY_DIFFER: dict[str, Any] = dict.fromkeys(
    ("smoothing", "pipeline", "version", "reconstruction", "mark")
)


def refuse_other_scans(decoder: Any, cohort: Cohort) -> None:
    """Refuse scans that hold another quantity than the training scans, or lie elsewhere."""
    for modality, local in cohort.making.items():
        home = replace(decoder.making_.get(modality, Making()), **_MAY_DIFFER)
        if home.spread is not None:
            home = replace(home, spread=[*home.spread[:3], np.inf])
        if None not in (home.measure, local.measure) and home.measure != local.measure:
            raise ValueError(
                f"These {modality} scans give the {local.measure}, but the training scans gave the "
                f"{home.measure}. Give scans of that kind, or fit a model on these."
            )
        refuse_other_making(modality, local, home)
        refuse_displaced(cohort, {modality: home})


def adapted_decoder(decoder: Any, estimator: Any, making: Mapping[str, Making]) -> Any:
    """A copy around the adapted `estimator`."""
    new = copy(decoder)
    new.estimator_, new.columns_in_ = estimator, input_names(estimator)
    if getattr(new, "site", None) not in new.columns_in_ and hasattr(new, "site"):
        new.site = None
    new.making_ = decoder.making_ | {
        modality: local | replace(decoder.making_.get(modality, Making()), **_MAY_DIFFER)
        for modality, local in making.items()
    }
    # A local standard deviation now equals one in training, so only labels change the maps.
    old, now = (classifier_in(one).calibration_ for one in (decoder, new))
    slope, regions = now[0] / old[0], decoder.regions_.copy()
    regions[regions.columns.intersection(["weight", "weight_std"])] *= slope
    new.regions_, new.coef_ = regions, slope * decoder.coef_
    new.intercept_ = slope * decoder.intercept_ + orientation(new) * (now[1] - slope * old[1])
    return new
