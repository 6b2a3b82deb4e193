"""The terms of texts, as scikit-learn's `CountVectorizer` finds them by default."""

import functools
import sys
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING, rewritten, string_buffers
from stream_clf.kernels.cells import split_words
from stream_clf.kernels.rows import Array


def terms(texts: Any, ngrams: int) -> tuple[Any, Array, Array]:
    """The distinct runs of 1 to `ngrams` words, and of each occurrence the term and the row."""
    words, rows = _words(texts)
    found, homes = [words], [rows]
    space = pa.scalar(" ", STRING)
    for extra in range(1, min(ngrams, len(words))):
        shifted = [words[k : len(words) - extra + k] for k in range(extra + 1)]
        within = rows[:-extra] == rows[extra:]
        found.append(pc.binary_join_element_wise(*shifted, space).filter(within))
        homes.append(rows[extra:][within])
    if len(found) > 1:
        words, rows = pa.concat_arrays(found), np.concatenate(homes)
    encoded = words.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy(), rows


def _words(texts: Any) -> tuple[Any, Array]:
    plain = not pc.string_is_ascii(texts).false_count
    data, offsets = string_buffers(pc.ascii_lower(texts) if plain else _lowered(texts))
    size = int(offsets[-1] - offsets[0])
    letters = np.empty(size, np.uint8)
    ends, rows = np.empty(size // 2 + 1, np.int64), np.empty(size // 2, np.int32)
    is_word = _word_characters(128 if plain else sys.maxunicode + 1)
    n_words = split_words(data, offsets, is_word, letters, ends, rows)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(letters)]
    return pa.Array.from_buffers(STRING, n_words, buffers), rows[:n_words]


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
