import bz2
import gzip
import lzma
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Zstd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import stream_clf as sc
from stream_clf.api.reading import read
from stream_clf.errors import DataWarning
from stream_clf.readers.sparse import blocks, lines
from tests.reading import arrays, as_lists, assert_same_sparse

COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, Zstd().encode]
CLEAN = "1 1:0.5 3:2\n-1 2:-4\n"
CLEAN_ROWS = [[0.5, 0, 2], [0, -4, 0]], [1, -1]


@pytest.mark.parametrize(
    "name",
    [
        *(f"svmlight/{name}" for name in ("a9a", "a9a.t", "dna.scale", "dna.scale.t")),
        *(f"svmlight/{name}" for name in ("heart_scale", "letor_head.txt")),
        *(f"svmlight/yeast_{name}.txt.gz" for name in ("train", "test")),
        *(f"rcv1-sample/{name}.svm.bz2" for name in ("train", "test")),
    ],
)
def test_public_files_equal_scikit_learn(public_data, name):
    multilabel = "yeast" in name
    expected, labels = load_svmlight_file(public_data / name, multilabel=multilabel)
    data = sc.open_dataset(public_data / name)
    X, y = arrays(data)
    assert_same_sparse(X, expected)
    assert list(y) == list(labels)
    assert data.classes.dtype.kind == "i"
    assert data.schema.multilabel == multilabel


def spellings():
    random = np.random.default_rng(0)
    anywhere = random.integers(0, 0x7FF << 52, 4000).view(np.float64)
    usual = random.normal(size=4000) * 10.0 ** random.integers(-25, 25, 4000)
    for x in np.concatenate([anywhere, usual]).tolist():
        yield from (repr(x), f"{x:.16g}", f"{x:.18e}", f"{x:.7E}", f"{x:+.30g}", f"{x:.21f}")
    with localcontext(prec=200):
        for x in usual[:1500].tolist():  # on and beside the midpoints between doubles
            middle = (Decimal(x) + Decimal(math.nextafter(x, 0))) / 2
            yield from (f"{middle:e}", f"{middle:.18e}", f"{middle:.19e}", f"{middle:.17e}")
    yield from (str(2**53 + n) for n in range(-2, 9))
    yield from (f"{'9' * n}{tail}" for n in range(1, 30) for tail in ("", ".", ".5", "e-9"))
    yield from (".5", "5.", "-.5e1", "0e999", "1e-999", "4.9e-324", "2.2250738585072011e-308")
    yield from ("1.7976931348623157e308", "1e23", "0" * 40 + "1", "0." + "0" * 40, "1e+0000000002")


def test_values_are_correctly_rounded(write):
    words = list(spellings())
    X, _ = arrays(sc.open_dataset(write("".join(f"1 1:{word}\n" for word in words))))
    assert X.data.tolist() == list(map(float, words))


def test_full_precision_files_stay_in_compiled_code(tmp_path, monkeypatch):
    monkeypatch.delattr(blocks, "_read_deferred")
    X = np.random.default_rng(0).normal(size=(500, 40)) * np.geomspace(1e-30, 1e30, 40)
    dump_svmlight_file(X, np.arange(500) % 2, path := str(tmp_path / "a.svm"))
    assert_same_sparse(arrays(sc.open_dataset(path))[0], load_svmlight_file(path)[0])


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.integers(1, 300), st.booleans(), st.sampled_from([None, 1, 7]))
def test_any_cut_into_blocks_gives_the_same_rows(tmp_path_factory, seed, step, zero_based, rows):
    random = np.random.default_rng(seed)
    X = sparse.random_array((12, 9), density=0.4, rng=random, format="csr")
    path = str(tmp_path_factory.mktemp("cut") / "a.svm")
    dump_svmlight_file(X, random.integers(-2, 3, 12), path, zero_based=zero_based, comment="c")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", step)
        found, y = arrays(sc.open_dataset(path, chunk_rows=rows))
    expected, labels = load_svmlight_file(path)
    assert_same_sparse(found, expected)
    assert np.array_equal(y, labels)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", " \t "),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "# a, b: c\n\n 1 1:.5 3:2 # 4:1\n  \n-1 2:-4#x\n\n",
        "+1.0 qid:7 3:2E0 1:5e-1\n-1.00e+00 qid:8 002:-4. \n",
    ],
)
def test_spellings_of_a_file(write, text):
    assert as_lists(sc.open_dataset(write(text, "data.txt"))) == CLEAN_ROWS


def test_another_encoding_is_named_and_never_guessed(write, small_blocks):
    path = write(("# é\n" + CLEAN * 50).encode("utf-16"))
    with pytest.raises(sc.DataError, match=r"line 1.*encoding="):
        sc.open_dataset(path)
    assert as_lists(sc.open_dataset(path, encoding="utf-16"))[1] == [1, -1] * 50
    with pytest.raises(sc.DataError, match=r"not ascii text.*encoding="):
        sc.open_dataset(path, encoding="ascii")


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_files_whole_joined_and_cut(write, compress, small_blocks):
    packed = compress(CLEAN.encode() * 40)
    assert as_lists(sc.open_dataset(write(packed * 2, "twice")))[1] == [1, -1] * 80
    assert sc.open_dataset([write(packed, "a"), write(packed, "b")]).n_rows == 160
    with pytest.raises(sc.DataError, match=r"cut\.svm is damaged or cut short"):
        sc.open_dataset(write(packed + packed[:-5], "cut.svm"))


@pytest.mark.parametrize(
    ("value", "dtype"), [("255", "uint8"), ("256", "float32"), ("-1", "float32"), (".1", "float64")]
)
def test_values_take_the_narrowest_exact_type(write, value, dtype):
    data = sc.open_dataset(write(f"1 1:1 2:{value}\n"))
    assert data.schema.dtype == dtype
    assert as_lists(data)[0] == [[1, float(value)]]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"1 {2**40}:1", "index in '1099511627776:1' is above the limit"),
        (f"1 {2**64 + 1}:1", "above the limit"),
        ("1 2:nan", "'2:nan' is not a finite number"),
        ("1 2:-inf", "'2:-inf' is not a finite number"),
        ("1 2:1e999", "feature 2 is not a finite number"),
        ("1 2:1,5", "'2:1,5' is not a finite number"),
        ("1 2:1e", "'2:1e' is not a finite number"),
        ("1 2:", "'2:' is not a finite number"),
        ("1 2", "'2' is not an index:value pair"),
        ("1 -2:1", "'-2:1' is not an index:value pair"),
        ("1 2:1 3:1 2:1", "index 2 appears twice"),
        ("0.5 1:1", "label '0.5' is not a whole number"),
        ("1, 1:1", "label '1,' is not a whole number"),
        ("spam 1:1", "label 'spam' is not a whole number"),
        ("1:1", "has no label"),
        ("1 1:1 # c\r2 1:1", "carriage return"),
    ],
)
def test_a_fault_names_the_file_and_the_line(write, small_blocks, tmp_path, compress, line, cause):
    path = write(compress(f"# title\n\n{CLEAN * 40}{line}\n{CLEAN * 40}1 x\n"[:-4].encode()))
    with pytest.raises(sc.DataError, match=rf"data\.svm, line 83: .*{cause}"):
        sc.convert([write(CLEAN, "first.svm"), path], tmp_path / "store")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("text", "cause"), [("", "is empty"), ("# c\n\n", "is empty"), ("1\n2\n", "has no features")]
)
def test_files_without_data_are_refused(write, text, cause):
    with pytest.raises(sc.DataError, match=rf"data\.svm {cause}"):
        sc.open_dataset(write(text))


def test_long_lines_are_read_up_to_the_limit(write, small_blocks, monkeypatch):
    path = write(CLEAN + "1 " + " ".join(f"{j}:1" for j in range(1, 12_001)) + "\n" + CLEAN)
    assert arrays(sc.open_dataset(path))[0].sum(axis=1).tolist() == [2.5, -4, 12_000, 2.5, -4]
    monkeypatch.setattr(lines, "MOST_LINE_BYTES", 1000)
    with pytest.raises(sc.DataError, match="line 3: it is longer than the limit"):
        sc.open_dataset(path)


@pytest.mark.parametrize("n_before", [100, 4000])
def test_a_late_index_zero_moves_all_columns(write, monkeypatch, tmp_path, n_before):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2 * n_before)
    path = write(f"1 {2**16}:0.1\n" + CLEAN * n_before + "1 0:7\n" + CLEAN * 100)
    data = sc.convert(path, tmp_path / "store", divide=2)
    assert_same_sparse(arrays(data)[0], load_svmlight_file(path)[0] / 2)
    assert len(list((tmp_path / "store/parts").glob("*-*"))) == len(data.loaders)


def test_a_test_file_never_shifts_columns(write):
    zero_based, one_based = (sc.open_dataset(write(f"1 {j}:1 3:1\n")) for j in (0, 1))
    test = write("1 1:5 3:6 4:7 9:8\n2 70000:1\n3 2:1\n", "test.svm")
    with pytest.warns(DataWarning, match="Dropped 3 values.*width of 4.*largest index is 70,000"):
        rows, _ = as_lists(sc.open_dataset(test, like=zero_based))
    assert rows == [[0, 5, 0, 6], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert as_lists(sc.open_dataset(write("1 2:5\n"), like=one_based))[0] == [[0, 5, 0]]
    with pytest.raises(sc.DataError, match=r"line 2: there is an index 0.*zero_based=True"):
        sc.open_dataset(write("1 1:1\n1 0:1\n"), like=one_based)


def test_a_stated_width_suits_a_model_of_arrays_only_with_a_sign_of_the_base(write, small_blocks):
    rows = CLEAN * 50 + "1 9:1\n"
    result = read(write(rows + "1 0:1\n"), n_features=3)
    assert as_lists(result.data)[0][0] == [0, 0.5, 0] and "Dropped 51 values" in result.warnings[0]
    result = read(write(rows), n_features=3)
    assert as_lists(result.data)[0][0] == [0.5, 0, 2] and "Dropped 1 value" in result.warnings[0]
    assert as_lists(sc.open_dataset(write(CLEAN), n_features=3)) == CLEAN_ROWS
    of_arrays = sc.MultinomialNB().fit(np.eye(3), [0, 1, 2])
    of_a_file = sc.MultinomialNB().fit(sc.open_dataset(write("0 1:1\n1 2:1\n2 3:1\n")))
    for path in write("1 2:1\n", "a.svm"), write("1 | 2:1\n", "a.vw"):
        assert of_a_file.predict(sc.open_dataset(path, n_features=3)).compute() == [1]
        stated = sc.open_dataset(path, n_features=3, zero_based=True)
        assert of_arrays.predict(stated).compute() == [2]
        with pytest.raises(sc.DataError, match=r"does not show.*zero_based=True"):
            of_arrays.predict(sc.open_dataset(path, n_features=3))


def test_columns_of_arrays_leave_the_base_in_doubt(write, tmp_path):
    like = sc.write_dataset(tmp_path / "arrays", sparse.eye_array(3, format="csr"), [0, 1, 1])
    for text in "1 2:1\n", "1 2:1 9:1\n":
        with pytest.raises(sc.DataError, match=r"data\.svm does not show.*zero_based=True"):
            sc.open_dataset(write(text), like=like)
    for proof, row in ("1 0:1\n", [0, 0, 1]), ("1 3:1\n", [0, 1, 0]):
        assert as_lists(sc.open_dataset(write("1 2:1\n" * 20_000 + proof), like=like))[0][0] == row
    data = sc.convert(write("1 2:1\n"), tmp_path / "arrays", append=True, zero_based=True)
    assert as_lists(data)[0][-1] == [0, 0, 1]


def test_label_lists_may_be_empty_for_whole_blocks(write, small_blocks):
    data = sc.open_dataset(write(" 1:1\n" * 200 + "3 1:1\n" * 200 + "40,3,17 2:1\n 2:1\n"))
    assert as_lists(data)[1] == [()] * 200 + [(3,)] * 200 + [(3, 17, 40), ()]
    sparse_labels = write("3 1:1\n 2:1\n")
    assert as_lists(sc.open_dataset(sparse_labels, like=data))[1] == [(3,), ()]
    assert as_lists(sc.open_dataset(sparse_labels, multilabel=True))[1] == [(3,), ()]
    with pytest.raises(sc.DataError, match="line 1: the row has several labels"):
        sc.open_dataset(write("1,2 1:1\n"), multilabel=False)


def test_labels_may_be_absent_or_unwanted(write):
    assert as_lists(sc.open_dataset(write("1:1\n2:1\n"))) == ([[1, 0], [0, 1]], None)
    data = read(write("? 1:1\n0.5 2:1\n"), labelled=False).data
    assert as_lists(data) == ([[1, 0], [0, 1]], None)
