"""The terms of texts, as scikit-learn's `CountVectorizer` finds them by default."""

import functools
import sys
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING, rewritten, string_buffers
from stream_clf.features.encoding.cells import Lexicon, split_words
from stream_clf.kernels.rows import Array


def terms(texts: Any, ngrams: int) -> tuple[Any, Array, Array]:
    """The distinct runs of 1 to `ngrams` words, and of each occurrence the term and the row."""
    distinct, codes, rows = _words(texts)
    if ngrams == 1:
        return distinct, codes, rows
    words, space = distinct.take(codes), pa.scalar(" ", STRING)
    found, term_rows = [words], [rows]
    for extra in range(1, min(ngrams, len(words))):
        shifted = [words[k : len(words) - extra + k] for k in range(extra + 1)]
        within = rows[:-extra] == rows[extra:]
        found.append(pc.binary_join_element_wise(*shifted, space).filter(within))
        term_rows.append(rows[extra:][within])
    encoded = pa.concat_arrays(found).dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy(), np.concatenate(term_rows)


def _words(texts: Any) -> tuple[Any, Array, Array]:
    plain = not pc.string_is_ascii(texts).false_count
    data, offsets = string_buffers(pc.ascii_lower(texts) if plain else _lowered(texts))
    size = int(offsets[-1] - offsets[0])
    letters, (codes, rows) = np.empty(size, np.uint8), np.empty((2, size // 2 + 1), np.int32)
    is_word = _word_characters(128 if plain else sys.maxunicode + 1)
    room, n_words = 1 << (size // 64).bit_length(), -1
    while n_words < 0:  # a table that fits the cache nearly always has room
        ends = np.empty(room + 1, np.int64)
        lexicon = Lexicon(letters, ends, np.zeros(2 * room, np.int32))
        n_words, n_known = split_words(data, offsets, is_word, lexicon, codes, rows)
        room *= 8
    ends, letters = ends[: n_known + 1].copy(), letters[: ends[n_known]].copy()
    distinct = pa.LargeStringArray.from_buffers(n_known, pa.py_buffer(ends), pa.py_buffer(letters))
    return distinct, codes[:n_words], rows[:n_words]


def _lowered(texts: Any) -> Any:
    """`str.lower`. Arrow maps letter to letter, which is wrong for two of them."""
    special = pc.match_substring_regex(
        texts, "[\N{GREEK CAPITAL LETTER SIGMA}\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}]"
    )
    return pc.utf8_lower(rewritten(texts, special, str.lower))


@functools.cache
def _word_characters(n_points: int) -> Array:
    r"""Which code points `\w` matches."""
    is_word: Array = np.strings.isalnum(np.arange(n_points, dtype=np.uint32).view("U1"))
    is_word[ord("_")] = True
    return is_word
