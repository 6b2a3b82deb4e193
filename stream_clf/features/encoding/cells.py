"""Loops over the columns of a table. Strings come as Arrow holds them: UTF-8 and offsets."""

from typing import NamedTuple

import numpy as np

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array, Csr

_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = np.uint64(16)  # rows
SPACED, UNSPACED, MARK = 1, 2, 3  # the kinds of character in words; all others are 0


class Lexicon(NamedTuple):
    """Distinct words: number `k` is `letters[ends[k]:ends[k + 1]]`.

    `slots` is a hash table of `k + 1`, with 0 where it is free. Its length is a power of two.
    """

    letters: Array
    ends: Array
    slots: Array


@helper
def _find_word(lexicon: Lexicon, n_known: int, stop: int, state: np.uint64) -> int:
    """The number of the word that follows the known ones in `letters`. A new one is entered."""
    letters, ends, slots = lexicon
    start, mask = ends[n_known], len(slots) - 1
    slot = np.int64((state * _GOLDEN) >> np.uint64(32)) & mask
    while slots[slot]:
        word = int(slots[slot]) - 1
        if ends[word + 1] - ends[word] == stop - start:
            same, shift = True, ends[word] - start
            for at in range(start, stop):
                same &= letters[np.uint64(at)] == letters[np.uint64(at + shift)]
            if same:
                return word
        slot = (slot + 1) & mask
    slots[slot] = n_known + 1
    ends[n_known + 1] = stop
    return n_known


@kernel
def split_words(
    data: Array, offsets: Array, kinds: Array, lexicon: Lexicon, codes: Array, rows: Array
) -> tuple[int, int]:
    """Find each word: its number in the lexicon, and its string.

    A word is a run of one kind of character, with the marks that follow any of them. A `SPACED`
    one has at least two. Returns how many there are and how many are distinct, or -1 if the
    lexicon is full. The data is valid UTF-8, and `kinds` has an entry for each code point.
    """
    letters, ends = lexicon.letters, lexicon.ends
    n_words = n_known = ends[0] = 0
    for row in range(len(offsets) - 1):
        at, stop = offsets[row], offsets[row + 1]
        while at < stop:
            length, size, state, own = 0, ends[n_known], np.uint64(0), np.int64(0)
            while at < stop:
                point, n_bytes = np.int64(data[np.uint64(at)]), 1
                letters[np.uint64(size)] = point
                if point >= 0x80:
                    n_bytes = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
                    point &= 0x7F >> n_bytes
                    for k in range(1, n_bytes):
                        letters[size + k] = data[at + k]
                        point = (point << 6) | (data[at + k] & 0x3F)
                at += n_bytes
                kind = np.int64(kinds[np.uint64(point)])
                if not kind:
                    break
                if not length:
                    own = kind
                    if kind == MARK:
                        break
                elif kind != own and kind != MARK:
                    at -= n_bytes  # it begins the next word
                    break
                state = (state ^ np.uint64(point)) * _FNV_PRIME
                size += n_bytes
                length += 1
            if length >= 2 or own == UNSPACED:
                if n_known + 1 == len(ends):
                    return -1, -1
                word = _find_word(lexicon, n_known, size, state)
                n_known += word == n_known
                codes[n_words], rows[n_words] = word, row
                n_words += 1
    return n_words, n_known


@kernel
def hash_strings(data: Array, offsets: Array, seed: int, bits: int, buckets: Array) -> None:
    """FNV-1a from `seed`, then Fibonacci hashing to `bits`. Saved models depend on the values."""
    for row in range(len(buckets)):
        state = np.uint64(seed)
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(data[at])) * _FNV_PRIME
        state ^= state >> np.uint64(32)
        buckets[row] = (state * _GOLDEN) >> np.uint64(64 - bits)


@kernel
def sum_by_exponent(bits: Array, sums: Array) -> int:
    """Add the float64 numbers with these bits, without rounding. Returns how many are NaN.

    The total is `sum((sums[e, 0] * 2**26 + sums[e, 1]) * 2**(e - 1075))`.
    """
    n_nan = 0
    for word in bits:
        exponent = (word >> 52) & 0x7FF
        if exponent == 0x7FF:
            n_nan += 1
            continue
        mantissa = (word & (2**52 - 1)) | ((exponent > 0) << 52)
        sign = (word >> 63) | 1
        exponent = max(exponent, 1)
        sums[exponent, 0] += sign * (mantissa >> 26)
        sums[exponent, 1] += sign * (mantissa & (2**26 - 1))
    return n_nan


@kernel
def append_entries(
    rows: Array, columns: Array, values: Array, cursors: Array, indices: Array, data: Array
) -> None:
    """Put each entry at the cursor of its CSR row, and move the cursor on."""
    for k in range(len(rows)):
        at = cursors[rows[k]]
        indices[at] = columns[k]
        data[at] = values[k]
        cursors[rows[k]] = at + 1


@kernel
def join_columns(columns: Array, values: Array, out: Csr) -> None:
    """Row `i` of `out` gets each `values[:, i]` that is not 0, in its one of `columns[:, i]`."""
    data, indices, indptr, _ = out
    size = np.uint64(0)
    for i in range(np.uint64(values.shape[1])):
        if i % np.uint64(8) == 0:  # there are too many runs for the processor to follow
            for n in range(np.uint64(len(values))):
                prefetch(address(values, n, i + _AHEAD), 1)
                prefetch(address(columns, n, i + _AHEAD), 1)
        for n in range(np.uint64(len(values))):
            indices[size], data[size] = columns[n, i], values[n, i]
            size += np.uint64(values[n, i] != 0.0)
        indptr[i + np.uint64(1)] = size
