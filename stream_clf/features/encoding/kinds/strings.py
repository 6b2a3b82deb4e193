"""What levels and terms share: finding them in a vocabulary, or hashing them, and counting them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from stream_clf.features.encoding.batch import string_buffers
from stream_clf.features.encoding.cells import hash_strings
from stream_clf.features.encoding.kinds.base import Encoding
from stream_clf.features.encoding.matrix import Entries
from stream_clf.kernels.rows import Array


class Strings(NamedTuple):
    """The levels or terms in a column. Occurrence `k` is entry or hash bucket `places[k]`.

    It is in row `rows[k]`, or without `rows` in row `k`. The occurrences at `unknown` are not in
    the vocabulary: their place is -1, and their strings are `distinct[codes]`.
    """

    places: Array
    rows: Array | None = None
    unknown: Array = np.zeros(0, np.int64)
    distinct: pa.Array = None
    codes: Array = np.zeros(0, np.int64)

    def keys(self) -> Array:
        """The row and the place of each known occurrence, in one integer."""
        rows = np.arange(len(self.places)) if self.rows is None else self.rows
        known = self.places >= 0 if len(self.unknown) else slice(None)
        keys: Array = rows[known].astype(np.int64) << 32
        keys |= self.places[known]
        return keys


def find_strings(
    name: str, encoding: Encoding, distinct: pa.Array, codes: Array, rows: Array | None = None
) -> Strings:
    if encoding.hash_bits:
        buckets = np.empty(len(distinct), np.int64)
        seed = xxhash.xxh3_64_intdigest(name.encode()) >> 1  # so that columns hash differently
        hash_strings(*string_buffers(distinct), seed, encoding.hash_bits, buckets)
        return Strings(buckets[codes], rows)
    found, n_unknown = encoding.vocabularies[name].find(distinct)
    places = found[codes]
    if not n_unknown:
        return Strings(places, rows)
    unknown = np.flatnonzero(places < 0)
    return Strings(places, rows, unknown, distinct, codes[unknown])


def count_keys(keys: Array, start: int) -> Entries:
    """How often each row and place occurs. Places are counted from the feature `start`."""
    keys.sort()
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    runs = np.flatnonzero(first)
    counts = np.diff(runs, append=len(keys)).astype(np.float64)
    keys = keys[runs]
    return Entries(keys >> 32, (keys & 0xFFFFFFFF) + start, counts)
