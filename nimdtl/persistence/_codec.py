"""Models as JSON and arrays, and back, as the schema says.

A value is a JSON scalar, a list, ``{tag: contents}`` for other plain data, or a record:
``{"kind": ..., "settings": {...}, section: ...}``. An unfitted estimator has its settings only.
"""

from collections.abc import Callable
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from nimdtl.persistence._checks import Sizes, require
from nimdtl.persistence._kind import Kind
from nimdtl.persistence._schema import KINDS

_NAMES = {kind.cls: name for name, kind in KINDS.items()}
# What scikit-learn notes on an estimator belongs to its version, not to the model. The
# training people's ids are private.
_NOT_THE_MODELS = ("_sklearn", "_metadata", "_trained_people", "_held_out_log_odds")
_LATER = "if a later nimdtl wrote it, upgrade"
_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "index": lambda values, name: pd.Index(values, name=name),
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "table": lambda index, columns: pd.DataFrame(dict(columns), index),
    "image": lambda data, affine: nib.Nifti1Image(data, affine, dtype=data.dtype),
}


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """The tag and the arguments of one of `_BUILDERS`."""
    match value:
        case tuple() | range():
            return "tuple", list(value)
        case dict():
            return "dict", [*map(list, value.items())]
        case np.ndarray():
            return "objects", [list(value.shape), value.ravel().tolist()]
        case pd.Index():
            return "index", [value.tolist(), value.name]
        case pd.Series():
            return "series", [value.to_numpy(), value.index, value.name]
        case pd.DataFrame():
            return "table", [value.index, [[key, value[key].to_numpy()] for key in value]]
        case SpatialImage():
            return "image", [np.asarray(value.dataobj), value.affine]
    raise ValueError(
        f"A model that holds a {type(value).__name__} cannot be saved: a model file is independent "
        "of scikit-learn's version, so it takes nimdtl's own estimators only. Use one of those, "
        "or `joblib.dump` for your own use."
    )


class Encoding:
    """Turns one model into JSON, and collects its arrays."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype != object:
            # An atlas that several maskers share is written once.
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.arrays)
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        if type(value) in _NAMES:
            name = _NAMES[type(value)]
            return {"kind": name} | self._record(value, KINDS[name])
        tag, contents = _take_apart(value)
        return {tag: self.encode(contents)}

    def _record(self, value: Any, kind: Kind) -> dict[str, Any]:
        if isinstance(value, Pipeline):
            *adjustments, model = self.encode([*map(list, value.steps)])
            return {"adjustments": adjustments, "model": model} | self._fields(value, kind, {})
        record: dict[str, Any] = {}
        learnt = {name for name in vars(value) if not name.startswith(_NOT_THE_MODELS)}
        if isinstance(value, BaseEstimator):
            settings = value.get_params(deep=False)
            settings |= kind.portable(value) if kind.portable else {}
            record["settings"] = {name: self.encode(one) for name, one in settings.items()}
            learnt -= settings.keys()
            if not learnt:
                return record
        known = {field.attribute for field in kind.fields.values()}
        needed = {field.attribute for field in kind.fields.values() if not field.sometimes}
        if learnt - known or needed - learnt:
            raise ValueError(
                f"This {type(value).__name__} cannot be saved: the model file has no place for "
                f"its attributes {sorted(learnt - known)}, and it lacks {sorted(needed - learnt)}. "
                "Save the model as `fit` left it."
            )
        return self._fields(value, kind, record)

    def _fields(self, value: Any, kind: Kind, record: dict[str, Any]) -> dict[str, Any]:
        for name, field in kind.fields.items():
            section, _, key = name.rpartition(".")
            holder = record.setdefault(section, {}) if section else record
            holder[key] = self.encode(getattr(value, field.attribute, None))
        return record


class Decoding:
    """Rebuilds a model, reading arrays by their number."""

    def __init__(self, read_array: Callable[[int], NDArray[Any]]) -> None:
        self._read_array = read_array

    def decode(self, value: Any, sizes: Sizes) -> Any:
        """`sizes` are those of the record that holds the value."""
        if isinstance(value, list):
            return [self.decode(item, sizes) for item in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and "kind" not in value:
            [(tag, contents)] = value.items()
            if tag == "array":
                return self._read_array(contents)
            return _BUILDERS[tag](*self.decode(contents, sizes))
        _refuse_unknown({value["kind"]} - KINDS.keys())
        kind = KINDS[value["kind"]]
        if issubclass(kind.cls, Pipeline):
            fields = {
                name: one for name, one in value.items() if name not in ("adjustments", "model")
            }
            steps = self.decode([*value["adjustments"], value["model"]], {})
            pipeline = kind.cls([(name, step) for name, step in steps])
            vars(pipeline).update(self._attributes(fields, kind, {}))
            return pipeline
        if issubclass(kind.cls, BaseEstimator):
            return self._estimator(value, kind)
        shared = {"features": sizes["features"]} if "features" in sizes and not kind.selects else {}
        return _verified(kind.cls(**self._attributes(value, kind, shared)), kind)

    def _estimator(self, record: dict[str, Any], kind: Kind) -> Any:
        settings = {name: self.decode(one, {}) for name, one in record["settings"].items()}
        lacking = [name for name in kind.needs if name not in settings]
        require(not lacking, f"the {record['kind']} lacks the settings {lacking}")
        try:
            estimator = kind.cls(**settings)
        except TypeError as error:
            raise ValueError(f"{error}; {_LATER}") from error
        fields = {name: value for name, value in record.items() if name != "settings"}
        if fields.keys() == {"kind"}:
            return estimator
        for attribute, value in self._attributes(fields, kind, {}).items():
            setattr(estimator, attribute, value)
        return _verified(estimator, kind)

    def _attributes(self, record: dict[str, Any], kind: Kind, sizes: Sizes) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        sections = {name.partition(".")[0] for name in kind.fields if "." in name}
        for name, value in record.items():
            if name in sections:
                stored |= {f"{name}.{key}": one for key, one in value.items()}
            elif name != "kind":
                stored[name] = value
        _refuse_unknown(stored.keys() - kind.fields.keys())
        attributes = {}
        for name, field in kind.fields.items():
            require(name in stored, f"the {record['kind']} lacks {name}")
            if stored[name] is not None or not field.sometimes:
                attributes[field.attribute] = self.decode(stored[name], sizes)
                try:
                    field.check(attributes[field.attribute], sizes)
                except ValueError as error:
                    raise ValueError(f"{name} of the {record['kind']}: {error}") from error
        return attributes


def _verified(value: Any, kind: Kind) -> Any:
    if kind.verify:
        kind.verify(value)
    return value


def _refuse_unknown(names: set[str]) -> None:
    """Skipping an unknown field could change the predictions."""
    require(not names, f"it holds the unknown {sorted(names)}; {_LATER}")
