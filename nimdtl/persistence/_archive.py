"""The model file: a zip archive of one JSON document and its NumPy arrays."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import deflate
import numpy as np
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

import nimdtl
from nimdtl._composite import roles_of
from nimdtl._utils.files import PathLike, atomic_path
from nimdtl.persistence._checks import fitted, require
from nimdtl.persistence._codec import Decoding, Encoding
from nimdtl.persistence._migrations import migrate

FORMAT_VERSION = 3
MAX_BYTES = 2**31
_NPY_HEADER = 128
_FORMAT = "nimdtl model"
_DOCUMENT = "model.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    deflate.DeflateError,
    tokenize.TokenError,
    HeaderDataError,
    ArithmeticError,
    EOFError,
    OSError,
    LookupError,
    AttributeError,
    SyntaxError,
    TypeError,
    ValueError,
    MemoryError,
    RuntimeError,
)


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
    except _DAMAGE as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a nimdtl model, or is truncated or damaged ({cause}). "
            "Copy it again, or make one with `nimdtl fit` or `save_model`."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this nimdtl reads up to {FORMAT_VERSION}. "
        "Upgrade nimdtl."
    )
