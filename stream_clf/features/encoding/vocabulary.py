"""The levels or terms of a column: their counts in bounded memory, and then their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING, string_buffers
from stream_clf.kernels.addresses import word_at
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array

_FEW = 4096
_FNV_PRIME = np.uint64(0x100000001B3)
_FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_ONE, _HALF = np.uint64(1), np.uint64(32)


@dataclass(frozen=True)
class Counts:
    """Strings and their occurrences, of `total` in all. If `truncated`, rare ones are left out."""

    values: pa.Array
    counts: Array
    total: int
    truncated: bool = False

    @classmethod
    def of(cls, values: pa.Array, codes: Array) -> "Counts":
        return cls(values, np.bincount(codes, minlength=len(values)), len(codes))

    def distinct(self) -> "Counts":
        """With the counts of equal strings added up."""
        encoded = self.values.dictionary_encode()
        counts = np.bincount(encoded.indices.to_numpy(), self.counts, len(encoded.dictionary))
        return replace(self, values=encoded.dictionary, counts=counts.astype(np.int64))

    def where(self, kept: Array) -> "Counts":
        return replace(self, values=self.values.filter(kept), counts=self.counts[kept])

    def commonest(self, most: int, min_count: int = 1) -> "Counts":
        """In alphabetical order, which also settles ties."""
        common = self.where(self.counts >= min_count)
        order = pc.array_sort_indices(common.values).to_numpy()
        if len(order) > most:
            order = order[np.sort(np.argsort(-common.counts[order], kind="stable")[:most])]
        return Counts(common.values.take(order), common.counts[order], self.total, self.truncated)


class StringCounter:
    """Adds up `Counts`, exactly up to `capacity` distinct strings.

    Past that it is a Misra-Gries summary: it is sure to hold each string with more than
    `total / (capacity + 1)` occurrences, but its counts depend on the order of merging. A second
    counter of `only` those strings gives exact counts again. Its `parts` can be added to another.
    """

    def __init__(self, capacity: int, only: pa.Array | None = None) -> None:
        self._capacity, self._only = capacity, only
        self.parts = [Counts(pa.array([], STRING), np.zeros(0, np.int64), 0)]
        self._waiting = 0

    def add(self, counts: Counts) -> None:
        self.parts.append(counts)
        self._waiting += len(counts.counts) + 16  # an empty part takes room too
        # Merging costs as much as all that is held, so wait until as much has come.
        if self._waiting > max(len(self.parts[0].counts), _FEW):
            self.parts, self._waiting = [self._merge()], 0

    def result(self) -> Counts:
        counts = self._merge() if self._waiting else self.parts[0]
        if self._only is None:
            return counts
        sure = counts.where(counts.counts > counts.total // (self._capacity + 1))
        return replace(sure, truncated=True)

    def _merge(self) -> Counts:
        merged = Counts(
            pa.concat_arrays([part.values for part in self.parts]),
            np.concatenate([part.counts for part in self.parts]),
            sum(part.total for part in self.parts),
            any(part.truncated for part in self.parts),
        ).distinct()
        counts, excess = merged.counts, len(merged.counts) - self._capacity
        if self._only is not None:
            counts *= np.asarray(pc.is_in(merged.values, self._only))
        elif excess > 0:
            counts -= np.partition(counts, excess - 1)[excess - 1]
            merged = replace(merged, truncated=True)
        return merged.where(counts > 0)


class Vocabulary:
    """Strings, numbered in the order of their entry. Arrow would hash them all for each batch.

    A string is known by a fingerprint of 64 bits. Among a million, another string has the same once
    in 10^13 tries. Threads may `find` strings while one other `enter`s some.
    """

    def __init__(self, strings: Sequence[str]) -> None:
        self._parts, self._size = [pa.array(strings, STRING)], len(strings)
        self._table = self._table_for(self._size)
        self.new_bytes = 0  # of the strings that were entered later

    def __len__(self) -> int:
        return self._size

    def strings(self) -> pa.Array:
        self._parts = [pa.concat_arrays(self._parts)]
        return self._parts[0]

    def find(self, strings: pa.Array) -> tuple[Array, int]:
        """The number of each string or -1, and how many are -1."""
        places = np.empty(len(strings), np.int32)
        return places, _find(_fingerprints(strings), self._table, places)

    def enter(self, strings: pa.Array, codes: Array, wanted: Array, limit: int) -> Array:
        """`find` for `strings[codes]` in turn. Below the `limit`, a `wanted` one is entered."""
        size, places = self._size, np.empty(len(codes), np.int32)
        if 2 * (most := min(size + len(strings), limit)) >= len(self._table):
            self._table = self._table_for(most)
        self._size = _enter(_fingerprints(strings)[codes], wanted, self._table, size, limit, places)
        if self._size > size:
            new = np.flatnonzero(places >= size)
            self._parts.append(strings.take(codes[new[np.unique(places[new], True)[1]]]))
            self.new_bytes += self._parts[-1].nbytes
            if len(self._parts) > 256:
                self.strings()
        return places

    def _table_for(self, n_strings: int) -> Array:
        """Rows of a fingerprint and its number plus 1. Over half are free, and hold zeros."""
        table, size = np.zeros((2 << n_strings.bit_length(), 2), np.uint64), self._size
        wanted, places = np.ones(size, bool), np.empty(size, np.int32)
        _enter(_fingerprints(self.strings()), wanted, table, 0, size, places)
        return table


def _fingerprints(strings: pa.Array) -> Array:
    keys = np.empty(len(strings), np.uint64)
    _hash(*string_buffers(strings), keys)
    return keys


@kernel
def _hash(data: Array, offsets: Array, keys: Array) -> None:
    for k in range(np.uint64(len(keys))):
        at, stop = np.uint64(offsets[k]), np.uint64(offsets[k + _ONE])
        key = (stop - at + _ONE) * _SECOND
        while at < stop:
            size, word = min(stop - at, np.uint64(8)), np.uint64(0)
            if at + np.uint64(8) <= np.uint64(len(data)):
                word = word_at(data.ctypes.data + at) << np.uint64(8) * (np.uint64(8) - size)
            else:
                for n in range(size):  # little-endian, as the store is
                    word |= np.uint64(data[at + n]) << np.uint64(8) * (np.uint64(8) - size + n)
            key = (key ^ word ^ (word >> _HALF)) * _FIRST
            key = (key ^ (key >> _HALF)) * _SECOND
            at += size
        keys[k] = key


@helper
def _slot_of(table: Array, key: np.uint64) -> np.uint64:
    """The row that has this fingerprint, or the free one for it."""
    mask = np.uint64(len(table) - 1)
    slot = (key >> _HALF) & mask
    while table[slot, 0] != key and table[slot, 1]:
        slot = (slot + _ONE) & mask
    return slot


@kernel
def _find(keys: Array, table: Array, places: Array) -> int:
    n_absent = 0
    for k in range(np.uint64(len(keys))):
        slot = _slot_of(table, keys[k])
        # A row that was free just now may have been taken by another string.
        places[k] = np.int32(table[slot, 1]) - 1 if table[slot, 0] == keys[k] else -1
        n_absent += places[k] < 0
    return n_absent


@kernel
def _enter(keys: Array, wanted: Array, table: Array, size: int, limit: int, places: Array) -> int:
    """Returns the new size."""
    for k in range(len(keys)):
        slot = _slot_of(table, keys[k])
        if not table[slot, 1] and size < limit and wanted[k]:
            size += 1
            table[slot, 0], table[slot, 1] = keys[k], size
        places[k] = np.int32(table[slot, 1]) - 1
    return size


def hashed(strings: pa.Array, seed: int, bits: int) -> Array:
    buckets = np.empty(len(strings), np.int64)
    _hash_strings(*string_buffers(strings), seed, bits, buckets)
    return buckets


@kernel
def _hash_strings(data: Array, offsets: Array, seed: int, bits: int, buckets: Array) -> None:
    """FNV-1a from `seed`, then Fibonacci hashing to `bits`. Saved models depend on the values."""
    for row in range(len(buckets)):
        state = np.uint64(seed)
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(data[at])) * _FNV_PRIME
        state ^= state >> np.uint64(32)
        buckets[row] = (state * _FIRST) >> np.uint64(64 - bits)
