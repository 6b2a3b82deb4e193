"""Following a recipe: a batch of a table becomes a chunk."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from stream_clf.chunk import Chunk, index_type
from stream_clf.features.encoding.batch import MISSING_LEVEL, STRING, Batch, string_buffers
from stream_clf.features.encoding.cells import hash_strings
from stream_clf.features.encoding.dates import calendar, instants
from stream_clf.features.encoding.inputs import (
    CALENDAR,
    Category,
    Date,
    Input,
    Number,
    Text,
    Vector,
)
from stream_clf.features.encoding.labels import listed_labels, targets_of
from stream_clf.features.encoding.matrix import Column, Entries, Matrix
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.features.encoding.splitting import split_keys
from stream_clf.features.encoding.vectors import entries as vector_entries
from stream_clf.features.encoding.vocabulary import Vocabulary
from stream_clf.features.encoding.words import estimated_bytes, terms
from stream_clf.kernels.rows import Array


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


class Strings(NamedTuple):
    """The levels or terms in a column. Occurrence `k` is entry or hash bucket `places[k]`.

    It is in row `rows[k]`, or without `rows` in row `k`. The occurrences at `unknown` are not in
    the vocabulary: their place is -1, and their strings are `distinct[codes]`.
    """

    places: Array
    rows: Array | None = None
    unknown: Array = np.zeros(0, np.int64)
    distinct: Any = None
    codes: Array = np.zeros(0, np.int64)


class Cells(NamedTuple):
    """A checked batch: the numbers or `Strings` of each input, and a chunk without features.

    A target is a position in `classes`, or -1 where an optional label is missing.
    """

    inputs: list[Any]
    classes: Array | None
    chunk: Chunk


class Encoder:
    """Makes chunks by a recipe. `label` and `weight` are None where they are not to be read."""

    def __init__(
        self, recipe: Recipe, label: str | None, weight: str | None, optional_labels: bool = False
    ) -> None:
        self._label, self._weight, self._recipe = label, weight, recipe
        self._spelling = recipe.spelling(optional_labels)
        self._starts, self._width, self._sparse = recipe.starts, recipe.n_features, recipe.sparse
        self._index: type = index_type(self._width)
        only_counts = all(isinstance(column, Category | Text) for column in recipe.inputs)
        self._dtype = np.float32 if only_counts else np.float64

    @functools.cached_property
    def _known(self) -> dict[str, Vocabulary]:
        """Made in the process that uses it, as kernels cannot take arrays that were sent."""
        return {
            c.name: Vocabulary(c.levels if isinstance(c, Category) else c.vocabulary)
            for c in self._recipe.inputs
            if isinstance(c, Category | Text)
        }

    def estimated_bytes(self, batch: Batch) -> int:
        """About the size of the chunk."""
        size = 0
        if self._label is not None and self._spelling.multilabel:
            size += batch.n_rows * len(set(listed_labels(batch, self._label, self._spelling)[0]))
        if not self._sparse:
            return size + 8 * self._width * batch.n_rows
        for column in self._recipe.inputs:
            if isinstance(column, Text):
                size += estimated_bytes(batch.strings(column.name), column)
            elif isinstance(column, Vector):
                size += batch.columns[column.name].nbytes
        return size + batch.n_rows * (8 + 10 * len(self._recipe.pieces))

    def encode(self, batch: Batch, unseen: Unseen) -> tuple[Chunk, Array | None]:
        """The chunk, and the classes that its targets refer to."""
        cells = self.cells(batch)
        return self.chunk(cells, unseen), cells.classes

    def cells(self, batch: Batch) -> Cells:
        """The first half of encoding, which finds every fault. Threads can share it."""
        inputs = [self._read(batch, column) for column in self._recipe.inputs]
        classes = targets = None
        if self._label is not None:
            classes, targets = targets_of(batch, self._label, self._spelling)
        weights = None if self._weight is None else self._weights(batch, self._weight, targets)
        extras = batch.extras() | split_keys(batch, self._recipe)
        rest = Chunk(np.empty((batch.n_rows, 0)), targets, weights, extras)
        return Cells(inputs, classes, rest)

    def _read(self, batch: Batch, column: Input) -> Array | Strings | Entries:
        name, missing = column.name, self._recipe.missing
        if isinstance(column, Text):
            return self._placed(name, *terms(batch.strings(name), column))
        if isinstance(column, Category):
            return self._levels(batch, name)
        if isinstance(column, Vector):
            return Entries(*vector_entries(batch, column))
        if isinstance(column, Date):
            return instants(batch, name, missing)
        values = batch.numbers(name, missing, column)
        if column.mean is None and (absent := np.isnan(values)).any():
            fault = "the number is missing, and training on arrays left no mean. Fill it in."
            raise batch.error(name, absent, fault)
        return values

    def _levels(self, batch: Batch, name: str) -> Strings:
        """Most cells are spelled just as their level is, and only the others need tidying."""
        if name not in self._as_written:
            return self._placed(name, *batch.levels(name, self._recipe.missing))
        places, n_others = self._known[name].find(batch.strings(name))
        if not n_others:
            return Strings(places)
        others = np.flatnonzero(places < 0)
        few = replace(batch, columns={name: batch.columns[name]}, kept={}).where(places < 0)
        tidied = self._placed(name, *few.levels(name, self._recipe.missing))
        places[others] = tidied.places
        return tidied._replace(places=places, unknown=others[tidied.unknown])

    @functools.cached_property
    def _as_written(self) -> set[str]:
        """The columns whose cells can be looked up without being tidied first.

        That excludes crosses, and columns with a level that has since been named as missing.
        """
        markers = pa.array(set(self._recipe.missing) - {MISSING_LEVEL}, STRING)
        plain = () if self._recipe.hash_bits else self._known.keys() - self._recipe.crosses
        return {name for name in plain if self._known[name].find(markers)[1] == len(markers)}

    def _placed(self, name: str, distinct: Any, codes: Array, rows: Array | None = None) -> Strings:
        if bits := self._recipe.hash_bits:
            return Strings(_hashed(name, distinct, bits)[codes], rows)
        found, n_unknown = self._known[name].find(distinct)
        places = found[codes]
        unknown = np.flatnonzero(places[: len(places) if n_unknown else 0] < 0)
        return Strings(places, rows, unknown, distinct, codes[unknown])

    def chunk(self, cells: Cells, unseen: Unseen) -> Chunk:
        """The second half of encoding, which builds the rows of features."""
        n_rows, runs = cells.chunk.n_rows, itertools.pairwise(self._starts)
        parts: list[Entries | Column] = []
        buckets: list[Array] = []
        for (start, stop), column, own in zip(runs, self._recipe.inputs, cells.inputs, strict=True):
            if isinstance(column, Number):
                parts += map(Column, range(start, stop), self._numbers(own, column, unseen))
            elif isinstance(column, Date):
                parts += self._dates(own, column, start, unseen)
            elif isinstance(column, Vector):
                values = own.values / (self._recipe.divide or 1)
                parts.append(Entries(own.rows, own.columns + start, values))
            elif self._recipe.hash_bits:
                buckets.append(
                    _keys(np.arange(n_rows) if own.rows is None else own.rows, own.places)
                )
            elif isinstance(column, Text):
                known = own.places >= 0 if len(own.unknown) else slice(None)
                parts.append(_counted(_keys(own.rows[known], own.places[known]), start))
            else:
                parts.append(_one_hot(own, column, start, stop, unseen))
        if buckets:
            parts.append(_counted(np.concatenate(buckets), self._starts[-1]))
        matrix = Matrix(n_rows, self._width, self._dtype, self._index)
        return cells.chunk.with_rows(matrix.sparse(parts) if self._sparse else matrix.dense(parts))

    def _dates(self, seconds: Array, column: Date, start: int, unseen: Unseen) -> list[Column]:
        trend = self._numbers((seconds - column.origin) / column.unit, column, unseen)
        parts = list(map(Column, itertools.count(start), trend))
        start += len(parts)
        for part, levels in column.parts.items():
            lookup = np.full(CALENDAR[part].stop + 1, -1)  # the last is for a missing date
            lookup[levels] = np.arange(len(levels))
            places = lookup[calendar(seconds, part)]
            parts.append(Column(start + np.maximum(places, 0), places >= 0))
            start += len(levels)
        return parts

    def _numbers(self, values: Array, column: Number | Date, unseen: Unseen) -> list[Array]:
        if (absent := np.isnan(values)).any():
            values = self._filled(values, absent, column, unseen)
        if self._recipe.divide is not None and isinstance(column, Number):
            values = values / self._recipe.divide
        return [values, absent.astype(np.float64)] if column.indicator else [values]

    def _filled(self, values: Array, absent: Array, column: Number | Date, unseen: Unseen) -> Array:
        if not column.indicator:
            unseen.filled[column.name] += int(absent.sum())
        return np.where(absent, column.mean or 0.0, values)

    def _weights(self, batch: Batch, name: str, targets: Array | None) -> Array:
        weights = batch.numbers(name, self._recipe.missing)
        if targets is not None and self._spelling.optional:
            weights = np.where(targets < 0, 0.0, weights)
        if not (usable := weights >= 0).all():
            fault = "the weight is missing or negative. Give each row a weight of 0 or more."
            raise batch.error(name, ~usable, fault)
        return weights


def _one_hot(levels: Strings, column: Category, start: int, stop: int, unseen: Unseen) -> Column:
    columns, unknown = start + levels.places, levels.unknown
    if not len(unknown):
        return Column(columns, 1.0)
    unseen.levels[column.name] += len(unknown)
    unseen.examples.setdefault(column.name, levels.distinct[levels.codes[0]].as_py())
    columns[unknown] = max(stop - 1, start)
    return Column(columns, 1.0 if column.pooled else levels.places >= 0)


def _hashed(name: str, strings: Any, bits: int) -> Array:
    """The bucket of each string. The column's name is the seed, so columns hash differently."""
    buckets = np.empty(len(strings), np.int64)
    seed = xxhash.xxh3_64_intdigest(name.encode()) >> 1
    hash_strings(*string_buffers(strings), seed, bits, buckets)
    return buckets


def _keys(rows: Array, columns: Array) -> Array:
    keys: Array = rows.astype(np.int64) << 32
    keys |= columns
    return keys


def _counted(keys: Array, start: int) -> Entries:
    """How often each row and column occurs."""
    keys.sort()
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    runs = np.flatnonzero(first)
    counts = np.diff(runs, append=len(keys)).astype(np.float64)
    keys = keys[runs]
    return Entries(keys >> 32, (keys & 0xFFFFFFFF) + start, counts)
