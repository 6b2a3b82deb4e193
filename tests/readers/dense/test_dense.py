import gzip
import io
import struct

import numpy as np
import pytest
import zarr
from numcodecs import Zstd

import stream_clf as sc
from tests.reading import arrays, as_lists

IMAGES = np.random.default_rng(0).integers(0, 256, (50, 3, 4)).astype(np.uint8)
LABELS = np.arange(50) % 3


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def idx(array, code=0x08, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape) + array.tobytes()


@pytest.mark.parametrize("name", ["train", "t10k"])
def test_mnist_is_divided_on_load_and_stays_bytes(public_data, tmp_path, name):
    images = public_data / f"mnist/{name}-images-idx3-ubyte.gz"
    labels = public_data / f"mnist/{name}-labels-idx1-ubyte.gz"
    data = sc.convert(images, tmp_path / "store", labels_file=labels, divide=255)
    pixels = np.frombuffer(gzip.decompress(images.read_bytes())[16:], np.uint8).reshape(-1, 784)
    digits = np.frombuffer(gzip.decompress(labels.read_bytes())[8:], np.uint8)
    assert data.shape == pixels.shape
    for chunk in (loader.load() for loader in data.loaders):
        assert np.array_equal(chunk.rows, pixels[chunk.ids] / 255)
        assert np.array_equal(data.classes[chunk.targets], digits[chunk.ids])
        assert chunk.rows.nbytes < 9e6
    stored = zarr.open(next(tmp_path.glob("store/parts/*/X")), mode="r")
    assert (stored.dtype, stored.attrs["divisor"]) == (np.uint8, 255)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, Zstd().encode])
@pytest.mark.parametrize(
    "content",
    [
        idx(IMAGES),
        idx(IMAGES.astype(">i2"), 0x0B),
        idx(IMAGES.astype(">f8"), 0x0E),
        npy(IMAGES.astype(">f4")),
        npy(IMAGES.astype(np.int64)),
        npy(IMAGES.astype(np.float16)),
    ],
    ids=lambda content: len(content),
)
def test_types_and_compression(write, content, compress):
    labels = write(idx(LABELS.astype(np.uint8)), "y")
    X, y = arrays(sc.open_dataset(write(compress(content), "X"), labels_file=labels, chunk_rows=7))
    assert np.array_equal(X, IMAGES.reshape(50, 12))
    assert np.array_equal(y, LABELS)


def test_fortran_order(write):
    content = npy(np.asfortranarray(IMAGES))
    X, _ = arrays(sc.open_dataset(write(content, "X.npy"), chunk_rows=7))
    assert np.array_equal(X, IMAGES.reshape(50, 12))
    with pytest.raises(sc.DataError, match="Fortran order"):
        sc.open_dataset(write(gzip.compress(content), "X.npy.gz"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array(["é", "b"]), ["é", "b"]),
        (np.array(["é".encode(), b"b"]), ["é", "b"]),
        (np.array([True, False]), [True, False]),
        (np.array([[2.0], [-1.0]]), [2, -1]),
        (np.array([[1, 0, 1], [0, 0, 0]]), [(0, 2), ()]),
    ],
)
def test_kinds_of_label(write, labels, expected):
    data = sc.open_dataset(write(npy(np.eye(2)), "X.npy"), labels_file=write(npy(labels), "y.npy"))
    assert repr(as_lists(data)[1]) == repr(expected)


def test_divide_is_remembered_and_applied_once(write, tmp_path):
    path = write(idx(IMAGES), "images")
    train = sc.convert(path, tmp_path / "train", divide=255)
    expected = (IMAGES.reshape(50, 12) / 255).tolist()
    assert as_lists(sc.open_dataset(path, like=train))[0] == expected
    assert as_lists(sc.write_dataset(tmp_path / "copy", train))[0] == expected
    shuffled = sc.convert(tmp_path / "train", tmp_path / "shuffled", shuffle=True)
    assert sorted(as_lists(shuffled)[0]) == sorted(expected)
    assert zarr.open(next(tmp_path.glob("shuffled/parts/*/X")), mode="r").dtype == np.uint8
    with pytest.raises(sc.DataError, match=r"divide=.* is 256.*with 255"):
        sc.open_dataset(path, like=train, divide=256)
    with pytest.raises(sc.DataError, match="infinity"):
        arrays(sc.open_dataset(path, divide=1e-320))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx(IMAGES, shape=(2**32 - 1, 3, 4)), "fewer values than the shape"),
        (idx(IMAGES, shape=(50, 2**31, 2**31)), "limit for a row"),
        (idx(IMAGES, shape=(49, 3, 4)), "more values than the shape"),
        (idx(IMAGES)[:9], "cut short"),
        (npy(IMAGES)[:-1], "fewer values than the shape"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "header cannot be read"),
        (npy(np.array([[{}]])), "never unpickled"),
        (npy(np.zeros((0, 3))), "is empty"),
        (npy(LABELS), "labels_file="),
        (npy(np.array([[0, 1], [2, np.nan]])), "NaN in row 1, column 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows_are_refused(write, content, cause, compress):
    with pytest.raises(sc.DataError, match=rf"bad-file.*{cause}"):
        sc.open_dataset(write(compress(content), "bad-file"))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (npy(LABELS[:49]), "has 49 labels"),
        (npy(LABELS / 2), "continuous.*row 1"),
        (npy(np.stack([LABELS, LABELS], axis=1)), "indicator matrix"),
        (b"0\n1\n", "neither an IDX nor a .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_labels_are_refused(write, labels, cause):
    with pytest.raises(sc.DataError, match=rf"y\.npy.*{cause}"):
        sc.open_dataset(write(npy(IMAGES), "X.npy"), labels_file=write(labels, "y.npy"))


def test_several_files_pair_up_and_share_a_width(write, tmp_path):
    for n in (1, 2):
        write(npy(np.full((1, 2), n)), f"X{n}.npy")
        write(npy(np.array([n])), f"y{n}.npy")
    data = sc.open_dataset(tmp_path / "X*.npy", labels_file=tmp_path / "y*.npy")
    assert as_lists(data) == ([[1, 1], [2, 2]], [1, 2])
    with pytest.raises(sc.DataError, match="2 files of rows and 1 of labels"):
        sc.open_dataset(tmp_path / "X*.npy", labels_file=tmp_path / "y1.npy")
    with pytest.raises(sc.DataError, match="has 3 features, against 2"):
        sc.open_dataset(write(npy(np.eye(3)), "wide.npy"), like=data)


@pytest.mark.filterwarnings("error")
def test_unusual_arrays_are_read_or_named(tmp_path):
    def read(rows, labels):
        np.save(tmp_path / "X.npy", rows), np.save(tmp_path / "y.npy", labels)
        return as_lists(sc.open_dataset(tmp_path / "X.npy", labels_file=tmp_path / "y.npy"))

    rows, ids = [[0.5, 2], [-3, 4]], [2**53 + 1, 2**53]
    assert read(np.array(rows, ">f2"), np.array([3, 1], "f2")) == (rows, [3, 1])
    assert read(np.array(rows, ">f8"), np.array(ids, ">i8")) == (rows, ids)
    with pytest.raises(sc.DataError, match="structured array"):
        read(np.zeros(2, [("a", "f8")]), [0, 1])
    with pytest.raises(sc.DataError, match=r"one-hot.*multilabel=True or multilabel=False"):
        read(rows, np.eye(2))


def test_one_hot_labels_are_read_as_the_option_says(tmp_path):
    np.save(X := tmp_path / "X.npy", np.eye(3))
    np.save(y := tmp_path / "y.npy", np.eye(3)[[2, 0, 1]])
    assert as_lists(sc.open_dataset(X, labels_file=y, multilabel=False))[1] == [2, 0, 1]
    assert as_lists(sc.open_dataset(X, labels_file=y, multilabel=True))[1] == [(2,), (0,), (1,)]
    np.save(y, np.tri(3))
    with pytest.raises(sc.DataError, match="row 2: it has not exactly one label"):
        sc.open_dataset(X, labels_file=y, multilabel=False)
