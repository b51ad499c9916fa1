"""The model file: a zip archive of one JSON document and its NumPy arrays.

A value is a JSON scalar, a list, ``{tag: contents}`` for other plain data, or a record:
``{"kind": ..., "settings": {...}, section: ...}``. An unfitted estimator has its settings only.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import nimdtl
from nimdtl._features import roles_of
from nimdtl._utils.files import PathLike, atomic_path
from nimdtl.persistence._migrations import migrate
from nimdtl.persistence._schema import KINDS, Kind, Sizes, fitted, require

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


FORMAT_VERSION = 3
MAX_BYTES = 2**31
_NPY_HEADER = 128
_FORMAT = "nimdtl model"
_DOCUMENT = "model.json"


def save_model(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, with its atlas and settings.

    The file holds no id and no path. With default settings it holds no subject's row either.

    Parameters
    ----------
    model : estimator
        A fitted nimdtl classifier, decoder, selector or masker, or a pipeline of nimdtl's steps.
    path : str or path
        The file to write. An existing one is replaced.

    See Also
    --------
    load_model : Read the file.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl import StageTransferClassifier, load_model, save_model
    >>> volumes, diagnoses = [[4.0], [4.2], [3.0], [3.1]], ["NC", "NC", "AD", "AD"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(StageTransferClassifier().fit(volumes, diagnoses), f"{folder}/model.nimdtl")
    ...     load_model(f"{folder}/model.nimdtl").predict([[2.9]]).tolist()
    ['AD']
    """
    check_is_fitted(model)
    encoding = Encoding()
    record = encoding.encode(model)
    # A file that would not open is refused now, while the model can still be fitted again.
    _decode(record, encoding.arrays.__getitem__)
    roles = roles_of(model)
    columns = {
        "regions": list(roles.regions),
        "clinical": list(roles.clinical),
        "confounds": list(roles.confounds),
        "site": roles.site,
    }
    document = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "written_by": nimdtl.__version__,
        "columns": {role: encoding.encode(names) for role, names in columns.items()},
        "model": record,
    }
    text = json.dumps(document)
    if len(text) + sum(array.nbytes + _NPY_HEADER for array in encoding.arrays) >= MAX_BYTES:
        raise ValueError(
            f"A model file holds up to {MAX_BYTES // 2**30} GB, and this model is larger. Use "
            "fewer scans or regions, or a model that does not keep its training rows."
        )
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_DOCUMENT, text)
        for number, array in enumerate(encoding.arrays):
            with archive.open(f"{number}.npy", "w") as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _read_array(archive: zipfile.ZipFile, number: int) -> NDArray[Any]:
    """NumPy allocates whatever a header asks for, so the header is checked against the data."""
    content = archive.read(f"{number}.npy")
    member = io.BytesIO(content)
    require(np.lib.format.read_magic(member) == (1, 0), f"array {number} is in another format")
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    size = math.prod(shape) * max(dtype.itemsize, 1)
    require(size == len(content) - member.tell(), f"array {number} is not of the shape {shape}")
    member.seek(0)
    return np.lib.format.read_array(member, allow_pickle=False)


def _decode(record: Any, read_array: Callable[[int], NDArray[Any]]) -> Any:
    model = Decoding(read_array).decode(record, {})
    fitted(model, {})
    return model


def load_model(path: PathLike) -> Any:
    """Read a model that this or an earlier release saved.

    The file can make nimdtl's own objects and plain data only, and runs no code.

    Parameters
    ----------
    path : str or path
        A file from `save_model` or ``nimdtl fit``, of up to 2 GB unpacked.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a later nimdtl.

    See Also
    --------
    save_model : Write the file.

    Examples
    --------
    >>> import tempfile
    >>> from nimdtl import GMMasker, load_model, save_model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(GMMasker().fit(), f"{folder}/masker.nimdtl")
    ...     load_model(f"{folder}/masker.nimdtl").atlas_
    <Atlas cerebra: 102 regions>
    """
    content = Path(path).open("rb")  # noqa: SIM115 - a missing file is not a damaged one.
    try:
        with content, zipfile.ZipFile(content) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            require(unpacked <= MAX_BYTES, f"it unpacks to more than {MAX_BYTES // 2**30} GB")
            document = json.loads(archive.read(_DOCUMENT))
            require(document["format"] == _FORMAT, "it is in another format")
            version = document["version"]
            if version <= FORMAT_VERSION:
                read_array = cache(partial(_read_array, archive))
                return _decode(migrate(document["model"], version, read_array), read_array)
    except Exception as error:  # Damage can show as any error of any library that reads a part.
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a nimdtl model, or is truncated or damaged ({cause}). "
            "Copy it again, or make one with `nimdtl fit` or `save_model`."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this nimdtl reads up to {FORMAT_VERSION}. "
        "Upgrade nimdtl."
    )
