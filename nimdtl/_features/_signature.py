"""What is published about Alzheimer's disease, as weights on a table's columns."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nimdtl._features._measures import (
    MEASURES,
    UNKNOWN,
    Measure,
    Provenance,
    column_measures,
    measure_named,
    region_sets,
    structure_of,
)
from nimdtl._features._representation import Representation
from nimdtl._features._standardize import mean_and_sd
from nimdtl._utils.feature_names import modality_of
from nimdtl._utils.types import Floats
from nimdtl.atlases import parse_region
from nimdtl.domains import Pool, on_continuum
from nimdtl.exceptions import SignatureWarning

# Volumes that add up to less than this are fractions of the head already.
_FRACTIONS = 2


def _published(names: Sequence[Any], measure: Measure) -> Floats:
    """The mean of the spared structures minus that of the affected. Each structure counts once."""
    effects = np.zeros(len(names))
    structures = np.array([_structure(name) for name in names])
    for sign, listed in ((-1, measure.lower), (1, measure.spared)):
        present = [structures == one for one in listed if one in structures]
        if not present:
            break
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


def has_signature(regions: pd.DataFrame, known: Provenance) -> bool:
    """Whether any of these columns is a region of the Alzheimer's signature."""
    names = regions.columns.tolist()
    measures = column_measures(names, mean_and_sd(regions.to_numpy(float))[0], known)
    return any(
        _structure(known.anatomy.get(name, name)) in measure_named(measure).lower
        for name, measure in zip(names, measures, strict=True)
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
        columns, effects, measure = (
            members[varies[members]],
            np.zeros(len(names)),
            measure_named(name),
        )
        regions = [known.anatomy.get(names[k], names[k]) for k in columns]
        if name == UNKNOWN and any(_published(regions, one).any() for one in MEASURES.values()):
            warnings.warn(
                f"The measure of columns such as {names[columns[0]]!r} is unknown, so they get no "
                "signature. State it as volume, thickness, fdg, amyloid or tau, in `measure` or as "
                "the table's name (--features thickness=FILE).",
                SignatureWarning,
                stacklevel=2,
            )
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
