import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import stream_clf as sc
from stream_clf.chunk import Chunk
from stream_clf.data.recipe import StoredRecipe
from stream_clf.data.schema import Columns
from stream_clf.location import Location
from stream_clf.store.copying import StoreWriter
from stream_clf.store.read import open_store
from stream_clf.store.verify import verify_store

RANDOM = np.random.default_rng(0)
X = RANDOM.random((50, 6)) * (RANDOM.random((50, 6)) < 0.5)
Y = RANDOM.choice(["b", "c"], 50)


def reopened(path):
    rows, labels = open_store(Location.of(path)).to_dask()
    return sp.csr_array(rows.compute()).toarray(), labels.compute()


def manifest_file(path):
    return sorted(path.glob("manifests/0*/zarr.json"))[-1]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_zarr_alone_reads_a_store(tmp_path, layout, compress):
    sc.write_dataset(tmp_path / "s", layout(X), Y, np.arange(50.0), 20, compress=compress)
    root = zarr.open(tmp_path / "s", mode="r")
    entries = root["manifests/000001"].attrs["content"]["parts"]
    parts = [root["parts"][entry["name"]] for entry in entries]
    blocks = [part["X"] for part in parts]
    if layout is sp.csr_array:
        assert blocks[0].attrs["encoding-type"] == "csr_matrix"
        assert blocks[0]["indices"].dtype == np.uint16
        blocks = [
            sp.csr_array(
                (g["data"][:], g["indices"][:], g["indptr"][:]), g.attrs["shape"]
            ).toarray()
            for g in blocks
        ]
    np.testing.assert_array_equal(np.vstack([block[:] for block in blocks]), X)
    labels = [np.array(part["y"].attrs["labels"])[part["y"][:]] for part in parts]
    np.testing.assert_array_equal(np.concatenate(labels), Y)
    np.testing.assert_array_equal(parts[2]["weights"][:], np.arange(40, 50))


def test_multilabel_targets_pass_through_columns_and_a_recipe_are_kept(tmp_path):
    store = Location.of(tmp_path / "s")
    extras = {"id/x": np.array(["é", ""], dtype=object), "age": np.array([3, 4])}
    with StoreWriter(store) as writer:
        chunk = Chunk(X[:2], np.array([[1, 0], [1, 1]], np.uint8), extras=extras)
        parts = [writer.parts.write(chunk, np.array(labels)) for labels in ([3, 17], [3, 9])]
        writer.commit(parts, Columns(6, multilabel=True, recipe=StoredRecipe({"kind": "test"})))
    data = open_store(store)
    assert data.classes.tolist() == [3, 9, 17]
    assert data.schema.recipe.to_json() == {"kind": "test"}
    assert reopened(store)[1].tolist() == [[1, 0, 0], [1, 0, 1], [1, 0, 0], [1, 1, 0]]
    assert data.loaders[1].load().extras["id/x"].tolist() == ["é", ""]
    assert zarr.open(store.url, mode="r")[f"parts/{parts[0].name}/extras/0"][0] == "é"


def test_an_append_may_bring_a_class_that_sorts_first(tmp_path):
    sc.write_dataset(tmp_path / "s", X, Y, append=True)
    data = sc.write_dataset(tmp_path / "s", X[:2], ["a", "c"], append=True)
    assert data.classes.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(reopened(tmp_path / "s")[1], [*Y, "a", "c"])


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X[:, :3], Y, "3 features, and the store has 6"),
        (sp.csr_array(X), Y, "dense"),
        (X, None, "labels"),
        (X, np.arange(50) % 2, "text and others are numbers"),
        (np.where(np.arange(50)[:, None] == 45, np.nan, X), Y, "NaN in row 45"),
    ],
)
def test_a_refused_append_changes_nothing(tmp_path, rows, labels, message):
    sc.write_dataset(tmp_path / "s", X, Y)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(sc.DataError, match=message):
        sc.write_dataset(tmp_path / "s", rows, labels, chunk_rows=10, append=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_store_is_replaced_only_by_a_complete_one(tmp_path):
    bad = np.vstack([X, np.full(6, np.nan)])
    with pytest.raises(sc.DataError):
        sc.write_dataset(tmp_path / "s", bad, chunk_rows=10)
    assert not (tmp_path / "s").exists()
    sc.write_dataset(tmp_path / "s", X, Y, chunk_rows=10)
    with pytest.raises(sc.DataError):
        sc.write_dataset(tmp_path / "s", bad, chunk_rows=10)
    np.testing.assert_array_equal(reopened(tmp_path / "s")[0], X)
    sc.write_dataset(tmp_path / "s", X[:5], Y[:5])
    np.testing.assert_array_equal(reopened(tmp_path / "s")[0], X[:5])
    assert len(list(tmp_path.glob("s/parts/*/X"))) == 1


def test_a_folder_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("five years")
    for target in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(sc.DataError, match="not a stream_clf store"):
            sc.write_dataset(target, X, Y)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["five years"]


def test_of_two_writers_the_second_is_refused(tmp_path):
    store = Location.of(tmp_path / "s")
    data = sc.write_dataset(store, X, Y)
    with StoreWriter(store, append=True) as slow:
        sc.write_dataset(store, X[:1], Y[:1], append=True)
        sc.write_dataset(store, X[:1], Y[:1], append=True)
        with pytest.raises(sc.DataError, match="Another writer"):
            slow.commit([slow.parts.write(data.loaders[0].load(), data.classes)], slow.base.columns)
    assert len(reopened(store)[1]) == 52
    assert len(list(tmp_path.glob("s/parts/*/X"))) == 3


@pytest.mark.parametrize("copy", [sc.write_dataset, lambda path, data: sc.convert(data, path)])
def test_a_copy_of_a_dataset_lacks_the_rows_appended_since_it_was_opened(tmp_path, copy):
    data = sc.write_dataset(tmp_path / "s", X, Y)
    sc.write_dataset(tmp_path / "s", X[:7], Y[:7], append=True)
    assert copy(tmp_path / "copy", data).n_rows == len(Y)


def test_a_store_on_a_file_system_with_real_folders(tmp_path):
    sc.write_dataset(f"local://{tmp_path}/new/s", X, Y)
    data = sc.write_dataset(f"local://{tmp_path}/new/s", X, Y, append=True)
    np.testing.assert_array_equal(data.to_dask()[1].compute(), np.tile(Y, 2))


DAMAGE = {
    "is missing": lambda file: file.unlink(),
    "bytes of": lambda file: file.write_bytes(file.read_bytes()[:-4]),
    "checksum": lambda file: file.write_bytes(file.read_bytes()[::-1]),
}


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("array", ["X/data", "X/indices", "y"])
def test_a_damaged_chunk_is_named_even_after_a_good_read(tmp_path, fault, array):
    sc.write_dataset(tmp_path / "s", sp.csr_array(X), Y, chunk_rows=20)
    reopened(tmp_path / "s")
    file = next(tmp_path.glob(f"s/parts/*/{array}/c.0"))
    DAMAGE[fault](file)
    with pytest.raises(sc.DataError, match=f"{file}.*{fault}"):
        reopened(tmp_path / "s")
    [found] = verify_store(Location.of(tmp_path / "s"))
    assert str(file) in found


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_verify_names_each_damaged_zarr_json(tmp_path, container):
    store = Location.of(tmp_path / "s")
    sc.write_dataset(store.url, container(X), Y, np.arange(50), compress=True)
    with StoreWriter(store, append=True) as writer:
        chunk = replace(open_store(store).loaders[0].load(), extras={"id": np.arange(50)})
        part = replace(writer.parts, divisor=2.0).write(chunk, np.array(["b", "c"]))
        writer.commit([part], writer.base.columns)
    assert verify_store(store) == []
    needed_to_open = {tmp_path / "s/zarr.json", manifest_file(tmp_path / "s")}
    files = set(tmp_path.rglob("zarr.json")) - needed_to_open
    assert len(files) >= 13
    for file in files:
        good = json.loads(file.read_text())
        damages = [None, "{", "[]", json.dumps(good | {"zarr_format": 2})]
        if file.parent.parent != tmp_path / "s" and "manifests" not in file.parts:
            damages.append(json.dumps(good | {"attributes": {"labels": ["c", "b"]}}))
        for damage in damages:
            file.unlink() if damage is None else file.write_text(damage)
            [fault] = verify_store(store)
            assert str(file) in fault
        file.write_text(json.dumps(good, indent=2))
    assert verify_store(store) == []


def test_a_damaged_lost_or_newer_manifest_is_refused(tmp_path):
    sc.write_dataset(tmp_path / "s", X, Y)
    sc.write_dataset(tmp_path / "s", X, Y, append=True)
    file = manifest_file(tmp_path / "s")
    good = file.read_text()
    newer = json.loads(good)
    newer["attributes"]["format_version"] = 99
    for text, message in [
        (good.replace('"b"', '"a"'), "checksum"),
        (good[:100], "damaged"),
        (json.dumps(newer), "version 99"),
    ]:
        file.write_text(text)
        with pytest.raises(sc.DataError, match=message):
            reopened(tmp_path / "s")
    file.unlink()
    file.parent.rmdir()
    with pytest.raises(sc.DataError, match="damaged"):  # and not the rows before the append
        reopened(tmp_path / "s")
