"""Following a recipe: a batch of a table becomes a chunk."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from stream_clf.chunk import Chunk, index_type
from stream_clf.data.labels.spelling import Spelling
from stream_clf.features.encoding.batch import STRING, Batch, string_buffers
from stream_clf.features.encoding.cells import append_entries, hash_strings
from stream_clf.features.encoding.recipe import Category, Number, Recipe, Text
from stream_clf.features.encoding.words import terms
from stream_clf.kernels.rows import Array, Csr, Rows


@dataclass
class Unseen:
    """By column: numbers missing where training had none, and rows of unknown levels."""

    filled: Counter[str] = field(default_factory=Counter)
    levels: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def update(self, later: "Unseen") -> None:
        self.filled.update(later.filled)
        self.levels.update(later.levels)
        self.examples = later.examples | self.examples


class _Entries(NamedTuple):
    """Values of a sparse matrix. Within each row the columns rise."""

    rows: Array
    columns: Array
    values: Array


class Encoder:
    """Makes chunks by a recipe. `label` and `weight` are None where they are not to be read."""

    def __init__(self, recipe: Recipe, label: str | None, weight: str | None) -> None:
        self._label, self._weight = label, weight
        self._spelling = Spelling(recipe.label_map, recipe.missing, recipe.label_type or "text")
        self._missing, self._divide = recipe.missing, recipe.divide
        self._hash_bits, self._starts = recipe.hash_bits, recipe.starts
        self._width, self._sparse = recipe.n_features, recipe.sparse
        self._inputs = recipe.inputs
        self._known = {
            c.name: pa.array(c.levels if isinstance(c, Category) else c.vocabulary, STRING)
            for c in recipe.inputs
            if not isinstance(c, Number)
        }
        only_counts = len(self._known) == len(recipe.inputs)
        self._dtype = np.float32 if only_counts else np.float64

    def estimated_bytes(self, batch: Batch) -> int:
        """About the size of the chunk. A byte of text makes about a byte of counts."""
        if not self._sparse:
            return 8 * self._width * batch.n_rows
        texts = [column for column in self._inputs if isinstance(column, Text)]
        size: int = sum(batch.columns[text.name].nbytes * text.ngrams for text in texts)
        return size + batch.n_rows * (8 + 10 * len(self._inputs))

    def encode(self, batch: Batch, unseen: Unseen) -> tuple[Chunk, Array | None]:
        """The chunk, and the labels that its targets count in."""
        rows = self._rows(batch, unseen)
        labels = targets = None
        if self._label is not None:
            found, codes = batch.labels(self._label, self._spelling)
            labels, positions = np.unique(np.array(found), return_inverse=True)
            targets = positions.astype(np.int32)[codes]
        weights = None if self._weight is None else self._weights(batch, self._weight)
        return Chunk(rows, targets, weights, batch.extras()), labels

    def _rows(self, batch: Batch, unseen: Unseen) -> Rows:
        # Filled by column and turned once, which is kinder to the cache than strided writes.
        dense = None if self._sparse else np.zeros((self._width, batch.n_rows), self._dtype)
        entries: list[_Entries] = []
        buckets: list[Array] = []
        all_rows = np.arange(batch.n_rows)
        for start, column in zip(self._starts, self._inputs, strict=False):
            if isinstance(column, Number):
                for j, values in enumerate(self._numbers(batch, column, unseen), start):
                    if dense is None:
                        rows = np.flatnonzero(values)
                        entries.append(_Entries(rows, np.full(len(rows), j), values[rows]))
                    else:
                        dense[j] = values
                continue
            if isinstance(column, Text):
                strings, codes, rows = terms(batch.strings(column.name), column.ngrams)
            else:
                (strings, codes), rows = batch.levels(column.name, self._missing), all_rows
            if self._hash_bits:
                buckets.append(_keys(rows, _hashed(column.name, strings, self._hash_bits)[codes]))
                continue
            places = _places(strings, self._known[column.name])[codes]
            if not (known := places >= 0).all():
                if isinstance(column, Category):
                    unseen.levels[column.name] += len(known) - int(known.sum())
                    example = strings[codes[np.argmin(known)]].as_py()
                    unseen.examples.setdefault(column.name, example)
                if isinstance(column, Category) and column.pooled:
                    places[~known] = len(column.levels)
                else:
                    rows, places = rows[known], places[known]
            if dense is not None:
                dense[start + places, rows] = 1
            elif isinstance(column, Text):
                entries.append(_counted(_keys(rows, places), start))
            else:
                entries.append(_Entries(rows, start + places, np.ones(len(rows))))
        if dense is not None:
            return np.ascontiguousarray(dense.T)
        if buckets:
            entries.append(_counted(np.concatenate(buckets), self._starts[-1]))
        return self._joined(entries, batch.n_rows)

    def _numbers(self, batch: Batch, column: Number, unseen: Unseen) -> list[Array]:
        values = batch.numbers(column.name, self._missing)
        if (absent := np.isnan(values)).any():
            if column.mean is None:
                fault = "the number is missing, and training on arrays left no mean. Fill it in."
                raise batch.error(column.name, int(np.argmax(absent)), fault)
            if not column.indicator:
                unseen.filled[column.name] += int(absent.sum())
            values = np.where(absent, column.mean, values)
        if self._divide is not None:
            values = values / self._divide
        return [values, absent.astype(np.float64)] if column.indicator else [values]

    def _weights(self, batch: Batch, name: str) -> Array:
        weights = batch.numbers(name, self._missing)
        if not (usable := weights >= 0).all():
            fault = "the weight is missing or negative. Give each row a weight of 0 or more."
            raise batch.error(name, int(np.argmin(usable)), fault)
        return weights

    def _joined(self, entries: list[_Entries], n_rows: int) -> Csr:
        indptr = np.zeros(n_rows + 1, np.int64)
        for rows, _, _ in entries:
            indptr[1:] += np.bincount(rows, minlength=n_rows)
        np.cumsum(indptr, out=indptr)
        values = np.empty(indptr[-1], self._dtype)
        indices = np.empty(indptr[-1], index_type(self._width))
        cursors = indptr[:-1].copy()
        for some in entries:
            append_entries(*some, cursors, indices, values)
        return Csr(values, indices, indptr, self._width)


def _places(strings: Any, known: Any) -> Array:
    """Where each string stands in `known`, or -1."""
    if len(known) <= len(strings):
        return np.array(pc.index_in(strings, known).fill_null(-1).to_numpy(), np.int64)
    # Building a hash table costs more than probing one, so build it of the shorter list.
    distinct = strings.dictionary_encode()
    hits = pc.index_in(known, distinct.dictionary).fill_null(-1).to_numpy()
    places = np.full(len(distinct.dictionary) + 1, -1)
    places[hits] = np.arange(len(hits))
    found: Array = places[distinct.indices.to_numpy()]
    return found


def _hashed(name: str, strings: Any, bits: int) -> Array:
    """The column's name is the seed, so that equal values of two columns part."""
    buckets = np.empty(len(strings), np.int64)
    seed = xxhash.xxh3_64_intdigest(name.encode()) >> 1
    hash_strings(*string_buffers(strings), seed, bits, buckets)
    return buckets


def _keys(rows: Array, columns: Array) -> Array:
    keys: Array = rows.astype(np.int64) << 32
    keys |= columns
    return keys


def _counted(keys: Array, start: int) -> _Entries:
    """How often each row and column occurs."""
    keys.sort()
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    runs = np.flatnonzero(first)
    counts = np.diff(runs, append=len(keys)).astype(np.float64)
    keys = keys[runs]
    return _Entries(keys >> 32, (keys & 0xFFFFFFFF) + start, counts)
