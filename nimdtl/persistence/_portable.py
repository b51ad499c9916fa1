"""Settings that name no file: the atlas and the mask themselves stand in for their paths."""

from typing import Any

from nimdtl._features import Provenance
from nimdtl.maskers import FDGMasker, GMMasker, MultimodalMasker


def masker_settings(masker: Any) -> dict[str, Any]:
    """What to change in a masker's settings, so that it can be fitted again anywhere."""
    settings: dict[str, Any] = {"memory": None}
    if isinstance(masker, MultimodalMasker):
        if masker.maskers is not None and hasattr(masker, "maskers_"):
            settings["maskers"] = {name: _unfitted(one) for name, one in masker.maskers_.items()}
    elif hasattr(masker, "atlas_"):
        by_name = isinstance(masker.atlas, str) and masker.atlas_.name != "custom"
        if not by_name or masker.lut is not None:
            settings |= {"atlas": masker.atlas_, "lut": None}
        holder = masker.reference_atlas_ if isinstance(masker, FDGMasker) else None
        if holder is not None and str(masker.reference).lower() not in ("cerebellum", "pons"):
            settings["reference"] = holder.labels_img
    return settings


def decoder_settings(decoder: Any) -> dict[str, Any]:
    """The same for a decoder."""
    masker = getattr(decoder, "masker_", None)
    if decoder.masker is None or not isinstance(masker, GMMasker | FDGMasker | MultimodalMasker):
        return {}
    return {"masker": _unfitted(masker)}


def _unfitted(masker: Any) -> Any:
    return type(masker)(**masker.get_params(deep=False) | masker_settings(masker))


def model_settings(model: Any) -> dict[str, Any]:
    """A model's `measure` as plain data. The rest of a cohort's record is among its fields."""
    known = model.measure
    return (
        {"measure": known.default or known.measures or None}
        if isinstance(known, Provenance)
        else {}
    )
