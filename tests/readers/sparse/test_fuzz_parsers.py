"""Damaged input gives a DataError or the right rows: never a crash or a huge allocation."""

import gzip
import io
import random
import struct
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import stream_clf as sc
from tests.reading import arrays, assert_same_sparse

SVMLIGHT = b"# c\n1 qid:3 1:0.5 7:-2e-3 12:1234567890.12345678901\r\n-1 9:4 2:.25 # d\n3 5:1\n"
VOWPAL = b"1 2 'tag|f 1:0.5 7 12:1e3\n-1 |f:2 9:4 2:.25\r\n3 x|f 5\n"
SNIPPETS = [bytes([byte]) for byte in b" \t\r\n:,.|#-+e019'\0\xff"]
SNIPPETS += [b"nan", b"e400", b"9" * 25, b"qid:", b"2147483646", b"\xff" * 4, b"\x7f\xff\xff\xff"]


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def mutants(content, n):
    dice = random.Random(0)
    for _ in range(n):
        mutant = bytearray(content)
        for _ in range(dice.choice([1, 1, 2, 4])):
            at, new = dice.randrange(len(mutant) + 1), dice.choice([*SNIPPETS, dice.randbytes(1)])
            old, new = dice.choice([(0, new), (len(new), new), (len(new), new), (len(new), b"")])
            mutant[at : at + old] = new
        yield bytes(mutant[: dice.choice([None] * 9 + [dice.randrange(len(content))])])


def read_or_none(path, **options):
    try:
        return arrays(sc.open_dataset(path, **options))
    except sc.DataError:
        return None


@pytest.mark.slow
def test_svmlight_that_is_accepted_means_what_it_does_to_scikit_learn(write):
    n_compared = 0
    for mutant in mutants(SVMLIGHT, 200):
        found = read_or_none(path := write(mutant), multilabel=True)
        if found is None:
            continue
        try:
            X, y = load_svmlight_file(path, multilabel=True)
        except (ValueError, IndexError):  # it refuses unsorted indices
            X, y = load_svmlight_file(io.BytesIO(in_order(mutant)), multilabel=True)
        assert_same_sparse(found[0], X)
        assert (found[1] or [()] * len(y)) == [tuple(sorted(set(labels))) for labels in y]
        n_compared += 1
    assert n_compared > 20


def in_order(text):
    def index(word):
        head, colon, _ = word.partition(b":")
        return int(head) if colon and head != b"qid" else -1

    lines = (line.partition(b"#")[0].split() for line in text.split(b"\n"))
    return b"\n".join(b" ".join(sorted(words, key=index)) for words in lines)


@pytest.mark.filterwarnings("ignore")  # NumPy's, on strange headers
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (SVMLIGHT, {"format": "svmlight"}),
        (gzip.compress(SVMLIGHT, mtime=0), {"format": "svmlight"}),
        (VOWPAL, {"format": "vw"}),
        (VOWPAL, {"format": "vw", "hash_bits": 5}),
        (struct.pack(">HBB3I", 0, 8, 3, 2, 2, 3) + bytes(12), {"format": "idx"}),
        (npy(np.eye(3)), {"format": "npy"}),
        (npy(np.array(["ab", "c", "é"])), None),
    ],
    ids=["svmlight", "gzip", "vw", "hashed vw", "idx", "npy", "labels"],
)
@pytest.mark.slow
def test_only_data_errors_and_small_allocations(write, content, options):
    rows = write(npy(np.eye(3)), "rows.npy")

    def read(content):
        path = write(content, "mutant")
        return read_or_none(path, **options) if options else read_or_none(rows, labels_file=path)

    assert read(content) is not None
    tracemalloc.start()
    try:
        n_refused = sum(read(mutant) is None for mutant in mutants(content, 40))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert n_refused > 10
