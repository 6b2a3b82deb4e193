import json
import unicodedata

import numpy as np
import pytest
import xxhash
from sklearn.datasets import load_svmlight_file

import stream_clf as sc
from stream_clf.api.reading import read
from tests.reading import arrays, as_lists, assert_same_sparse


def bucket(namespace, name, bits):
    state = 0xCBF29CE484222325
    for byte in f"{namespace}|{name}".encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state * 0x9E3779B97F4A7C15 % 2**64 >> (64 - bits)


@pytest.mark.parametrize("name", ["train", "test"])
def test_rcv1_is_the_same_as_in_svmlight(public_data, name):
    svmlight = public_data / f"rcv1-sample/{name}.svm.bz2"
    data = sc.open_dataset(public_data / f"rcv1-sample/{name}.vw.gz")
    (X, y), (expected, labels) = arrays(data), load_svmlight_file(svmlight)
    assert_same_sparse(X, expected)
    assert np.array_equal(y, labels)
    assert data.schema.recipe == sc.open_dataset(svmlight).schema.recipe


def test_importance_tags_scales_and_repeats(write):
    text = "1 2.5 'a b|f 1 3:2\r\n\n-1 tag|f:2 2:3 2:1 |f 1:.5\n2 0 7|f\n"
    data = sc.open_dataset(write(text, "data.txt"), format="vw")
    assert as_lists(data) == ([[1, 0, 2], [0.5, 8, 0], [0, 0, 0]], [1, -1, 2])
    assert data.loaders[0].load().weights.tolist() == [2.5, 1, 0]


def test_a_value_on_a_midpoint_is_scaled_too(write):
    data = sc.open_dataset(write(f"1 |f:4 1:{2**53 + 1} |f 2:{2**53 + 3}\n", "a.vw"))
    assert as_lists(data)[0] == [[2**55, 2**53 + 4]]


def test_names_are_hashed_with_their_namespace(write):
    train = sc.open_dataset(write("1 |user age:3 é |ad age:5\n0 | 7 x x\n", "clicks"), hash_bits=10)
    expected = np.zeros((2, 2**10))
    features = [("user", "age", 3), ("user", "é", 1), ("ad", "age", 5), ("", 7, 1), ("", "x", 2)]
    for row, (namespace, name, value) in zip([0, 0, 0, 1, 1], features, strict=True):
        expected[row, bucket(namespace, name, 10)] += value
    assert as_lists(train)[0] == expected.tolist()
    assert train.schema.hashed
    new = write("'id | x:2 7\n", "new")
    assert as_lists(sc.open_dataset(new, like=train)) == (expected[1:].tolist(), None)
    with pytest.raises(sc.DataError, match=r"hash_bits=.* is 12.*with 10"):
        sc.open_dataset(new, like=train, hash_bits=12)
    with pytest.raises(sc.DataError, match="does not apply to hashed names"):
        sc.open_dataset(new, hash_bits=12, zero_based=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 |f price:2", "'price:2' has a name.*hash_bits="),
        ("1 |f 1 |g 1", "second namespace.*hash_bits="),
        ("1 1:2", r"there is no \|"),
        ("1,2 |f 1", "label '1,2'"),
        ("1:0.5 2:1 |f 1", "label '1:0.5' has a cost"),
        ("shared |f 1", "'shared' begins an example of several lines"),
        ("1 |f 1:night", "'1:night' has a name.*hash_bits="),
        ("1 -2 |f 1", "'-2' follows the label"),
        ("1 1 0.5 |f 1", "'0.5' follows the label"),
        ("1 |f 1:nan", "not a finite number"),
        ("1 |f:1e300 1:1e300", "not a finite number"),
        (f"1 |f {2**40}", "above the limit"),
        ("1 |f 1\r1 |f 2", "carriage return"),
        ("|f 1", "has no label"),
    ],
)
def test_a_fault_names_the_line(write, line, cause):
    with pytest.raises(sc.DataError, match=rf"a\.vw, line 2: .*{cause}"):
        sc.open_dataset(write(f"1 |f 1:1\n{line}\n", "a.vw"))


def test_a_word_for_a_value_makes_a_feature_of_its_own(write):
    words = ["red", "Nancy", "infra", "été", "東京", "e5"]
    text = "".join(f"1 |car:2 kind:{word} kg:3|x\n" for word in words)
    expected = np.zeros((len(words), 2**12))
    expected[:, bucket("car", "kg", 12)] = 6
    expected[range(len(words)), [bucket("car", f"kind:{word}", 12) for word in words]] = 2
    assert as_lists(sc.open_dataset(write(text, "a.vw"), hash_bits=12))[0] == expected.tolist()


@pytest.mark.parametrize(
    "value", ["1.2.3", "nan", "NaN", "Inf", "infinity", "-inf", "1,5", "", "\u22121", "$5", "a:2"]
)
def test_a_mistyped_number_is_no_word(write, value):
    with pytest.raises(sc.DataError, match=r"line 1: the value in 'x:.*not a finite number"):
        sc.open_dataset(write(f"1 |a x:{value} y\n", "a.vw"), hash_bits=8)


def test_a_shared_line_is_no_row_to_predict(write):
    with pytest.raises(sc.DataError, match="line 1: 'shared' begins"):
        read(write("shared |u a\n|v b\n", "a.vw"), labelled=False, hash_bits=8)


def test_namespaces_are_compared_across_files(write):
    with pytest.raises(sc.DataError, match=r"b\.vw, line 1: .*second namespace"):
        sc.open_dataset([write("1 |f 1\n", "a.vw"), write("1 |g 1\n", "b.vw")])


def test_decomposed_names_are_hashed_as_composed_ones(write):
    composed = "1 |été café:2 tea:thé 한\n0 |été x\n"
    decomposed = write(unicodedata.normalize("NFD", composed), "b.vw")
    expected = as_lists(data := sc.open_dataset(write(composed, "a.vw"), hash_bits=12))
    assert expected[0][0][bucket("été", "café", 12)] == 2
    assert as_lists(sc.open_dataset(decomposed, hash_bits=12)) == expected
    assert as_lists(sc.open_dataset(decomposed, like=data)) == expected
    sc.learn(model := sc.MultinomialNB(), decomposed, hash_bits=12)
    assert model.feature_count_[1].tolist() == expected[0][0]


def test_an_earlier_recipe_hashes_names_as_they_are_written(write, tmp_path):
    path = write("1 |a cafe\u0301\n", "a.vw")
    sc.convert(path, tmp_path / "store", hash_bits=12)
    file = tmp_path / "store/manifests/000001/zarr.json"
    attributes = (manifest := json.loads(file.read_text()))["attributes"]
    del attributes["content"]["columns"]["recipe"]["composed"]
    attributes["checksum"] = xxhash.xxh3_64_hexdigest(json.dumps(attributes["content"]).encode())
    file.write_text(json.dumps(manifest))
    [row], _ = as_lists(sc.open_dataset(path, like=tmp_path / "store"))
    assert row[bucket("a", "cafe\u0301", 12)] == 1


@pytest.mark.parametrize("line", ["1\xa0|a red", "1 |a\xa0red", "1\xa0|a\xa01:2"])
def test_no_break_spaces_hide_no_label_and_no_feature(write, line):
    path = write(f"1 |a new\xa0york\n{line}\n", "a.vw")
    with pytest.raises(sc.DataError, match="line 2: a no-break space"):
        read(path, labelled=False, hash_bits=8)
