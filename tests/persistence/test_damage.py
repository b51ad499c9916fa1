"""A file that is not whole is refused when it is opened."""

import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from nimdtl import GMMasker, load_model, save_model

FOLDER = Path(__file__).parent / "models"


def members_of(name):
    with zipfile.ZipFile(FOLDER / f"{name}.nimdtl") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def replacing(members, old, new):
    assert old in members["model.json"]
    return zipped(members | {"model.json": members["model.json"].replace(old, new)})


@pytest.fixture
def assert_refused(tmp_path):
    def check(content, message="model is not a nimdtl model, or is truncated or damaged"):
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load_model(tmp_path / "model")

    return check


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_damaged_or_foreign_file_is_named(version, assert_refused):
    members = members_of(f"{version}/StageTransferDecoder")
    assert_refused(zipped(members)[:-40])
    assert_refused(b"")
    assert_refused(pickle.dumps(LogisticRegression()))
    assert_refused(zipped(members | {"0.npy": npy(np.array([{}], object))}))
    for lost in ("model.json", "0.npy"):
        assert_refused(zipped({name: one for name, one in members.items() if name != lost}))
    scorer = b"LinearScorer" if version == "v1" else b"linear scorer"
    assert_refused(replacing(members, scorer, b"Popen"))
    assert_refused(replacing(members, b"[2, 2, 2]", b"[2, 2, %d]" % 2**70))


def test_a_later_format_asks_for_an_upgrade(assert_refused):
    members = members_of("v3/stage")
    assert_refused(replacing(members, b'"version": 3', b'"version": 99'), "Upgrade nimdtl")
    assert_refused(replacing(members, b'"settings": {', b'"settings": {"new": 1, '), "upgrade")


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
@pytest.mark.parametrize("length", [2**70, 2**27, -1])
def test_an_array_header_is_not_believed(version, length, assert_refused):
    header = io.BytesIO()
    described = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, described)
    content = zipped(members_of(f"{version}/stage") | {"0.npy": header.getvalue() + bytes(48)})
    tracemalloc.start()
    try:
        assert_refused(content)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name", ["v1/adjusted", "v2/adjusted", "v3/adjusted", "v3/easymkl", "v3/ot-entropic"]
)
def test_no_array_may_have_another_shape(name, assert_refused):
    members = members_of(name)
    for member in members.keys() - {"model.json"}:
        array = np.load(io.BytesIO(members[member]))
        assert_refused(zipped(members | {member: npy(array[None])}))
        # A kernel may be on any number of the columns.
        if array.dtype.kind != "i" and len(array) > 1:
            assert_refused(zipped(members | {member: npy(array[1:])}))


def fields_in(value):
    """Every key of a document, with its holder, but for settings, which have defaults."""
    if isinstance(value, dict):
        yield from ((value, key) for key in list(value))
        value = [one for key, one in value.items() if key != "settings"]
    for item in value if isinstance(value, list) else ():
        yield from fields_in(item)


@pytest.mark.parametrize("name", ["RegionDecoder", "ot-paper"])
def test_no_field_may_be_missing(name, assert_refused):
    members = members_of(f"v3/{name}")
    document = json.loads(members["model.json"])
    for holder, key in list(fields_in(document["model"])):
        value = holder.pop(key)
        assert_refused(zipped(members | {"model.json": json.dumps(document)}))
        holder[key] = value


def test_no_attribute_of_version_1_may_be_missing(assert_refused):
    members = members_of("v1/stage")
    document = json.loads(members["model.json"])
    attributes = document["model"]["object"][1]
    # A model of an array has no names.
    for lost in [name for name, _ in attributes if name.endswith("_") and "names" not in name]:
        document["model"]["object"][1] = [pair for pair in attributes if pair[0] != lost]
        assert_refused(zipped(members | {"model.json": json.dumps(document)}))


def test_no_default_stands_in_for_what_a_masker_measures(assert_refused):
    members = members_of("v3/RegionDecoder")
    assert_refused(replacing(members, b'"measure": "mean", ', b""), "lacks.*measure")


def test_a_model_too_large_to_open_is_not_saved(tmp_path, monkeypatch):
    masker, path = GMMasker().fit(), tmp_path / "masker.nimdtl"
    save_model(masker, path)
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    monkeypatch.setattr("nimdtl.persistence._archive.MAX_BYTES", unpacked - 1)
    with pytest.raises(ValueError, match="this model is larger"):
        save_model(masker, tmp_path / "other.nimdtl")
    assert list(tmp_path.iterdir()) == [path]
