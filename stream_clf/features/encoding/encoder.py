"""Following a recipe: a batch of a table becomes a chunk."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import GROUP, TIME, Chunk, index_type
from stream_clf.features.encoding.batch import MISSING_LEVEL, STRING, Batch, make_canonical
from stream_clf.features.encoding.kinds.base import Column, Encoding, Entries, Unseen, count_keys
from stream_clf.features.encoding.kinds.date import read_times
from stream_clf.features.encoding.kinds.number import read_numbers
from stream_clf.features.encoding.labels import listed_labels, targets_of
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.features.encoding.vocabulary import Vocabulary, hashed
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Csr
from stream_clf.wording import shown

_GROUP_SEED = 0x4BF29CE484222325  # stores hold the hashes of groups, so it must stay
_AHEAD = np.uint64(16)  # rows


class Cells(NamedTuple):
    """A checked batch: what each input has read, and a chunk without features.

    A target is a position in `classes`, or -1 where an optional label is missing.
    """

    inputs: list[Any]
    classes: Array | None
    chunk: Chunk


class Encoder:
    """Makes chunks by a recipe. `label` and `weight` are None where they are not to be read."""

    _fills_gaps = True

    def __init__(
        self, recipe: Recipe, label: str | None, weight: str | None, optional_labels: bool = False
    ) -> None:
        self._label, self._weight, self._recipe = label, weight, recipe
        self._spelling = recipe.spelling(optional_labels)
        self._starts, self._width, self._sparse = recipe.starts, recipe.n_features, recipe.sparse
        self._index: type[np.generic] = index_type(self._width)
        only_counts = all(column.has_strings for column in recipe.inputs)
        self._dtype = np.float32 if only_counts else np.float64

    @functools.cached_property
    def _encoding(self) -> Encoding:
        """Made in the process that uses it, as kernels cannot take arrays that were sent."""
        recipe = self._recipe
        known = {c.name: Vocabulary(c.strings) for c in recipe.inputs if c.has_strings}
        # A level that has since been named as missing must not be found as it is written.
        markers = pa.array(set(recipe.missing) - {MISSING_LEVEL}, STRING)
        plain = () if recipe.hash_bits else known
        as_written = {name for name in plain if known[name].find(markers)[1] == len(markers)}
        settings = recipe.missing, recipe.divide, recipe.hash_bits, recipe.date_order
        return Encoding(*settings, known, as_written, self._fills_gaps)

    def estimated_bytes(self, batch: Batch) -> int:
        """About the size of the chunk."""
        size = 0
        if self._label is not None and self._spelling.multilabel:
            size += batch.n_rows * len(set(listed_labels(batch, self._label, self._spelling)[0]))
        if not self._sparse:
            return size + 8 * self._width * batch.n_rows
        return size + 8 * batch.n_rows + sum(c.estimate_bytes(batch) for c in self._recipe.inputs)

    def encode(self, batch: Batch, unseen: Unseen) -> tuple[Chunk, Array | None]:
        """The chunk, and the classes that its targets refer to."""
        cells = self.cells(batch)
        return self.chunk(cells, unseen), cells.classes

    def cells(self, batch: Batch) -> Cells:
        """The first half of encoding, which finds every fault. Threads can share it."""
        batch = make_canonical(batch, self._recipe.canonical)
        inputs = [column.read(batch, self._encoding) for column in self._recipe.inputs]
        classes = targets = None
        if self._label is not None:
            classes, targets = targets_of(batch, self._label, self._spelling)
        weights = None if self._weight is None else self._weights(batch, self._weight, targets)
        extras = batch.extras() | _split_keys(batch, self._recipe)
        rest = Chunk(np.empty((batch.n_rows, 0)), targets, weights, extras)
        return Cells(inputs, classes, rest)

    def chunk(self, cells: Cells, unseen: Unseen) -> Chunk:
        """The second half of encoding, which builds the rows of features."""
        n_rows, runs = cells.chunk.n_rows, itertools.pairwise(self._starts)
        parts: list[Entries | Column] = []
        buckets: list[Array] = []
        for (start, stop), column, own in zip(runs, self._recipe.inputs, cells.inputs, strict=True):
            if self._recipe.hash_bits and column.has_strings:
                buckets.append(own.keys())
            else:
                parts += column.encode(own, range(start, stop), self._encoding, unseen)
        if buckets:
            parts.append(count_keys(np.concatenate(buckets), self._starts[-1]))
        build = self._sparse_rows if self._sparse else self._dense_rows
        return cells.chunk.with_rows(build(parts, n_rows))

    def _dense_rows(self, parts: list[Entries | Column], n_rows: int) -> Array:
        # Filled by column and turned once, which is kinder to the cache than strided writes.
        dense, all_rows = np.zeros((self._width, n_rows), self._dtype), np.arange(n_rows)
        for part in parts:
            if isinstance(part, Entries):
                dense[part.columns, part.rows] = part.values
            elif isinstance(part.columns, int):
                dense[part.columns] = part.values
            else:
                dense[part.columns, all_rows] = part.values
        return np.ascontiguousarray(dense.T)

    def _sparse_rows(self, parts: list[Any], n_rows: int) -> Csr:
        entries: list[Entries] = []
        for single, group in itertools.groupby(parts, lambda part: isinstance(part, Column)):
            if not single:
                entries += group
                continue
            columns = list(group)
            rows = self._join_columns(columns, n_rows)
            if len(columns) == len(parts):
                return rows
            numbers = np.arange(n_rows).repeat(np.diff(rows.indptr))
            entries.append(Entries(numbers, rows.indices.astype(int), rows.values.astype(float)))
        out = self._empty_rows(n_rows, sum(len(some.rows) for some in entries))
        for some in entries:
            out.indptr[1:] += np.bincount(some.rows, minlength=n_rows)
        cursors = np.cumsum(out.indptr, out=out.indptr).copy()
        for some in entries:
            append_entries(*some, cursors, out.indices, out.values)
        return out

    def _join_columns(self, parts: list[Column], n_rows: int) -> Csr:
        shape = len(parts), n_rows
        values, columns = np.empty(shape, self._dtype), np.empty(shape, self._index)
        for number, part in enumerate(parts):
            columns[number], values[number] = part
        out = self._empty_rows(n_rows, values.size + 1)
        join_columns(columns, values, out)
        used = slice(out.indptr[-1])
        return out._replace(values=out.values[used], indices=out.indices[used])

    def _empty_rows(self, n_rows: int, size: int) -> Csr:
        values, indices = np.empty(size, self._dtype), np.empty(size, self._index)
        return Csr(values, indices, np.zeros(n_rows + 1, np.int64), self._width)

    def _weights(self, batch: Batch, name: str, targets: Array | None) -> Array:
        weights = read_numbers(batch, name, self._recipe.missing)
        if targets is not None and self._spelling.optional:
            weights = np.where(targets < 0, 0.0, weights)
        if not (usable := weights >= 0).all():
            fault = "the weight is missing or negative. Give each row a weight of 0 or more."
            raise batch.error(name, ~usable, fault)
        return weights


def _split_keys(batch: Batch, recipe: Recipe) -> dict[str, Array]:
    """The extras `TIME` and `GROUP`, where the recipe has them."""
    keys = {}
    if (name := recipe.time) is not None:
        keys[TIME] = read_times(batch, name, recipe.time_type, recipe.missing, recipe.date_order)
        _require(batch, name, np.isnan(keys[TIME]), "time")
    if (name := recipe.group) is not None:
        levels, codes = batch.levels(name, recipe.missing)
        absent = pc.equal(levels, MISSING_LEVEL).to_numpy(zero_copy_only=False)
        _require(batch, name, absent[codes], "group")
        keys[GROUP] = hashed(levels, _GROUP_SEED, 64)[codes]
    return keys


def _require(batch: Batch, name: str, absent: Array, option: str) -> None:
    if absent.any():
        fault = (
            f"the {option} is missing, and {with_option_names(f'--{option}')} needs one in each "
            "row. Fill it in or remove the row."
        )
        if text := batch.strings(name)[int(np.argmax(absent))].as_py().strip():
            fault += f" If {shown(text)} is a value, train with " + either(
                "--missing ''.", "missing=''."
            )
        raise batch.error(name, absent, fault)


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
