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

import stream_clf as sc
from stream_clf.features.encoding.kinds.text import Text
from stream_clf.features.encoding.vocabulary import Counts, StringCounter
from stream_clf.features.encoding.words import terms
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.table.planning import text_rules
from tests.tables import encoded

ALPHABET = "aeB_1 -'\nİΣßé\u0301府😀\U00010400²"


def found(texts, rules):
    values, codes, rows = terms(pa.array(["before", *texts], pa.large_string())[1:], rules)
    return Counter(zip(rows.tolist(), values.take(codes).to_pylist(), strict=True))


def assert_terms_match(texts, rules, **options):
    analyse = CountVectorizer(**options).build_analyzer()
    expected = Counter((row, term) for row, text in enumerate(texts) for term in analyse(text))
    assert found(texts, rules) == expected


def composed(text):
    return unicodedata.normalize("NFC", text.lower()).replace("i\u0307", "i")


@given(st.lists(st.text(ALPHABET, max_size=20)), st.integers(1, 3))
def test_the_first_rules_give_the_terms_of_count_vectorizer(texts, ngrams):
    assert_terms_match(texts, Text("", ngrams=ngrams), ngram_range=(1, ngrams))


def test_every_character():
    characters = map(chr, range(sys.maxunicode + 1))
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    assert_terms_match([f"a{c} {c}" for c in assigned], Text(""))


@given(st.lists(st.text(ALPHABET, max_size=20)), st.integers(1, 4), st.integers(0, 3))
def test_runs_of_characters_are_those_of_char_wb(texts, shortest, more):
    lengths = shortest, shortest + more
    rules = text_rules(ReadOptions(char_ngrams=lengths))
    assert_terms_match(texts, rules, analyzer="char_wb", ngram_range=lengths, preprocessor=composed)


@given(st.lists(st.text("aé ệİ한がか府ไม่कि\u200c.", max_size=20)), st.integers(1, 2))
def test_composed_and_decomposed_texts_have_the_same_terms(texts, ngrams):
    rules = text_rules(ReadOptions(ngrams=ngrams))
    nfc, nfd = ([unicodedata.normalize(form, text) for text in texts] for form in ("NFC", "NFD"))
    assert found(nfc, rules) == found(nfd, rules)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("हिन्दी भाषा सुंदर है।", "हिन्दी भाषा सुंदर है"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("كَتَبَ می\u200cروم", "كَتَبَ می\u200cروم"),
        ("Vie\u0323\u0302t a\u0300 İyi ❤\ufe0fok", "việt iyi ok"),
        ("한국어 문장", "한국어 문장"),
        ("新iPhone很好用。", "新 iphone 很 好 用 很好 好用 很好用"),
        ("すごい", "す ご い すご ごい すごい"),
        ("ดีมาก", "ด ี ม า ก ดี ีม มา าก ดีม ีมา มาก"),
    ],
)
def test_terms_in_many_scripts(text, expected):
    assert encoded(pd.DataFrame({"t": [text]}), text=["t"]).names == sorted(expected.split())


def test_words_that_were_spaced_by_hand_can_stay_whole():
    result = encoded(pd.DataFrame({"t": ["天气 很好"]}), text=["t"], char_ngrams=False)
    assert result.names == ["天气", "很好"]


def test_a_text_without_spaces_is_inferred_and_classifies_new_sentences():
    things = ["今天的天气", "这家店的咖啡", "昨晚的演出", "新买的椅子"]
    texts = [thing + verdict for verdict in ("真让人喜欢", "实在太糟糕") for thing in things]
    with pytest.warns(sc.DataWarning, match="free text"):
        model = sc.MultinomialNB().fit(pd.DataFrame({"t": texts}), ["+"] * 4 + ["-"] * 4)
    assert model.predict([{"t": "服务糟糕"}, {"t": "我喜欢"}]).tolist() == ["-", "+"]
    assert model.predict_one({"t": "我喜欢"}) == "+"


@pytest.mark.parametrize("lengths", [3, True, (0, 2), (3, 2), (1, 11), (1, 2, 3), "24", (1.5, 2)])
def test_bad_lengths_are_refused(lengths):
    with pytest.raises((ValueError, TypeError), match="char_ngrams"):
        ReadOptions(char_ngrams=lengths)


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
