import sys
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from stream_clf.features.encoding.counts import Counts, StringCounter
from stream_clf.features.encoding.words import terms
from tests.tables import encoded


def assert_terms_match(texts, ngrams=1):
    distinct, codes, rows = terms(pa.array(["before", *texts], pa.large_string())[1:], ngrams)
    analyse = CountVectorizer(ngram_range=(1, ngrams)).build_analyzer()
    expected = Counter((row, term) for row, text in enumerate(texts) for term in analyse(text))
    assert Counter(zip(rows.tolist(), distinct.take(codes).to_pylist(), strict=True)) == expected


@given(st.lists(st.text("aB_1 -'\nİΣßé\u0301府😀\U00010400²", max_size=20)), st.integers(1, 3))
def test_terms_are_those_of_count_vectorizer(texts, ngrams):
    assert_terms_match(texts, ngrams)


def test_every_character():
    characters = map(chr, range(sys.maxunicode + 1))
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    assert_terms_match([f"a{c} {c}" for c in assigned])


def test_max_words_keeps_the_commonest():
    result = encoded(pd.DataFrame({"t": ["bb aa cc", "cc bb dd", None]}), text=["t"], max_words=3)
    assert result.names == ["aa", "bb", "cc"] and "max_words=" in result.warnings
    assert result.X.tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 0]]


def test_buckets_never_change():
    """Saved models hold weights by bucket."""

    def bucket(seed, text):
        for byte in text.encode():
            seed = (seed ^ byte) * 0x100000001B3 % 2**64
        return (seed ^ seed >> 32) * 0x9E3779B97F4A7C15 % 2**64 >> 44

    seed = pytest.importorskip("xxhash").xxh3_64_intdigest(b"t") >> 1
    row = encoded(pd.DataFrame({"t": ["Café tea café"]}), text=["t"], hash_bits=20).matrix
    assert dict(zip(row.indices, row.data, strict=True)) == {
        bucket(seed, "café"): 2,
        bucket(seed, "tea"): 1,
    }


@pytest.mark.parametrize("n_batches", [1, 7, 200])
def test_a_full_tally_finds_the_frequent_strings_exactly(n_batches):
    draws = np.random.default_rng(0).zipf(1.2, 40_000).astype(str)

    def counted(counter):
        for batch in np.array_split(draws, n_batches):
            values, codes = np.unique(batch, return_inverse=True)
            counter.add(Counts.of(pa.array(values, pa.large_string()), codes))
        return counter.result()

    rough = counted(StringCounter(99))
    assert rough.truncated and len(rough.values) <= 99
    exact = counted(StringCounter(99, only=rough.values))
    expected = {value: n for value, n in Counter(draws.tolist()).items() if n > 400}
    assert dict(zip(exact.values.to_pylist(), exact.counts, strict=True)) == expected


def test_more_levels_than_can_be_counted():
    frame = pd.DataFrame({"k": [f"u{k}" for k in range(120_000)] + ["a", "b"] * 50})
    whole, pieces = encoded(frame), encoded(frame, chunk_rows=9000)
    assert whole.recipe == pieces.recipe and whole.names == ["k=a", "k=b", "k=(other)"]
    assert whole.matrix.sum(axis=0).tolist() == [50, 50, 120_000] and whole.warnings
