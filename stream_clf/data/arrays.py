"""A `Dataset` over the user's own X, y and sample_weight."""

import functools
import itertools
import math
import numbers
import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import (
    CHUNK_BYTES,
    MAX_FEATURES,
    Chunk,
    as_rows,
    check_pointers,
    checked,
    to_matrix,
)
from stream_clf.data.containers import Container, DaskArray, Pieces, containers, cut_together
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import distinct, plain_labels, union
from stream_clf.data.labels.tags import are_tag_lists, tag_indicator
from stream_clf.data.row_order import fingerprint
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Loader, numbered
from stream_clf.engine.passes import Passes
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr

_LEAST_CHUNK_BYTES = 2**20
_LABEL_ROWS = 2**20


def as_dataset(
    X: object,
    y: object = None,
    sample_weight: object = None,
    chunk_rows: int | None = None,
    takes_missing: bool = False,
) -> Dataset:
    """X if it is a `Dataset`, or else a dataset over the arrays. Reads y, for its classes."""
    if isinstance(X, Dataset):
        if (y is not None or sample_weight is not None) and (X.classes is not None or X.graph):
            raise DataError("A Dataset has its own labels and weights. Pass it without y.")
        return with_labels(X, y, sample_weight)
    y, tags = tag_indicator(y) if are_tag_lists(y) else (y, None)
    given = containers(X=X, y=y, sample_weight=sample_weight)
    rows, labels = given["X"], None if y is None else given["y"]
    _check_shape(rows.shape)
    n_rows, width = rows.shape
    dtype = as_rows(np.empty(0, rows.dtype)).dtype  # type: ignore[union-attr]
    classes, multilabel = _find_classes(labels, tags, n_rows)
    weights = _weights(given, sample_weight, n_rows)

    value_bytes = dtype.itemsize + (4 if rows.sparse else 0)
    edges = _edges(rows, value_bytes, chunk_rows)
    sizes = np.diff(rows.cumulative_sizes(edges)) * value_bytes + np.diff(edges) * 12
    cuts, graph = cut_together([rows, labels, weights], edges)
    views = rows.in_memory and dtype == rows.dtype and _contiguous(rows.array)
    loaders = [
        Loader(
            _ArraySource(pieces, classes, int(start), takes_missing),
            int(stop - start),
            int(size),
            inputs=pieces.inputs,
            in_memory=views,
        )
        for start, stop, size, pieces in zip(edges[:-1], edges[1:], sizes, cuts, strict=True)
    ]
    schema = Schema(n_rows, width, rows.sparse, classes, multilabel, rows.names, dtype=dtype.name)
    return Dataset.of(loaders, schema, graph=graph, lazy=rows.lazy)


def with_labels(data: Dataset, y: object = None, sample_weight: object = None) -> Dataset:
    """The rows, with the labels and the weights that were passed beside them."""
    if y is None and sample_weight is None:
        return data
    y, tags = tag_indicator(y) if are_tag_lists(y) else (y, None)
    given = containers(X=np.empty((data.n_rows, 0)), y=y, sample_weight=sample_weight)
    labels = None if y is None else given["y"]
    classes, multilabel = _find_classes(labels, tags, data.n_rows)
    edges = np.array([*(loader.offset for loader in data.loaders), data.n_rows])
    cuts, graph = cut_together([labels, _weights(given, sample_weight, data.n_rows)], edges)
    loaders = [
        replace(
            loader,
            source=_LabelledSource(loader, pieces, classes),
            inputs=pieces.inputs,
            in_memory=loader.in_memory and not graph,
            maps_runs=False,
        )
        for loader, pieces in zip(data.loaders, cuts, strict=True)
    ]
    schema = data.schema
    if y is not None:
        schema = replace(schema, classes=classes, multilabel=multilabel)
    return Dataset.of(loaders, schema, graph=graph, lazy=data.lazy)


def _contiguous(array: Any) -> bool:
    """Whether kernels can take slices of it as they are."""
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    return bool(array.indices.dtype == np.int32)


def _edges(rows: Container, value_bytes: int, chunk_rows: int | None) -> Array:
    n_rows = rows.shape[0]
    if chunk_rows is not None:
        check_integer("chunk_rows", chunk_rows)
        return rows.requested_edges(chunk_rows)
    total = int(rows.cumulative_sizes(np.array([n_rows]))[0]) * value_bytes + 12 * n_rows
    # Small data still gets pairs of equal chunks, so that every thread has as much work.
    n_small = min(2 * round(total / (2 * _LEAST_CHUNK_BYTES)), 16)
    return rows.edges(math.ceil(n_rows / max(total / CHUNK_BYTES, n_small, 1)))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise DataError(
            f"X must have 2 dimensions, rows and columns, and its shape is {shape}. Reshape your "
            "data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise DataError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_FEATURES:
        raise DataError(f"X has {shape[1]:,} columns; the limit is {MAX_FEATURES:,}. Hash them.")


def _find_classes(
    labels: Container | None, tags: Array | None, n_rows: int
) -> tuple[Array | None, bool]:
    """The classes, and whether the labels are an indicator matrix."""
    if labels is None:
        return None, False
    _check_length(labels, "y", n_rows)
    match labels.shape[1:]:
        case (_, _, *_):
            raise DataError(f"y should be a 1d array or an indicator matrix, not {labels.shape}.")
        case (1,):
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
        case (width,) if width:
            return np.arange(width) if tags is None else tags, True
    return classes_of(labels), False


def _weights(given: dict[str, Container], sample_weight: object, n_rows: int) -> Container | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        return Container(np.broadcast_to(float(sample_weight), n_rows))
    weights = given["sample_weight"]
    _check_length(weights, "sample_weight", n_rows)
    if len(weights.shape) != 1:
        raise DataError(f"sample_weight must hold one number a row, not {weights.shape}.")
    return weights


def _check_length(column: Container, role: str, n_rows: int) -> None:
    if column.shape[:1] != (n_rows,):
        raise DataError(
            f"X has {n_rows:,} rows and {role} has the shape {column.shape}: inconsistent numbers "
            f"of samples. Pass one entry of {role} for each row of X."
        )


def classes_of(labels: Container) -> Array:
    """The classes of the whole of y, which is read apart from X. Later reads must agree with it."""
    edges = labels.edges(_LABEL_ROWS)
    runs = list(itertools.pairwise(edges.tolist()))
    if not isinstance(labels, DaskArray):
        return union(_distinct_labels(labels.piece(*run)(), run[0]) for run in runs)
    cuts, graph = cut_together([labels], edges)
    loaders = [
        Loader(functools.partial(_survey, cut, start), stop - start, 8, inputs=cut.inputs)
        for cut, (start, stop) in zip(cuts, runs, strict=True)
    ]

    def note(run: tuple[int, int], found: Mapping[str, Array]) -> Array:
        labels.fingerprints[run] = int(found["fingerprint"])
        return found["classes"]

    with Passes(numbered(loaders), graph, Footprint(), keep=False) as passes:
        return union(map(note, runs, passes.map(operator.attrgetter("extras"), "find classes")))


def _distinct_labels(block: object, offset: int) -> Array:
    return distinct(plain_labels(_dense(block).reshape(-1), offset))


def _survey(pieces: Pieces, offset: int, inputs: Sequence[Any], picks: Array | None) -> Chunk:
    """A chunk of no rows that tells of a Dask block of y."""
    [block] = replace(pieces, unordered=False).values(inputs)
    classes, order = _distinct_labels(block, offset), np.array(fingerprint(block))
    return Chunk(np.empty((0, 0)), extras={"classes": classes, "fingerprint": order})


@dataclass(frozen=True)
class _ArraySource:
    pieces: Pieces  # of X, y and sample_weight
    classes: Array | None
    offset: int
    takes_missing: bool

    def __call__(self, inputs: Sequence[Any], picks: Array | None) -> Chunk:
        block, y, weights = self.pieces.values(inputs)
        rows = as_rows(block)
        if weights is not None:
            weights = np.ascontiguousarray(weights, dtype=np.float64)
        targets = None if self.classes is None else targets_of(y, self.classes, self.offset)
        chunk = Chunk(rows, targets, weights, offset=self.offset)
        if picks is not None:
            if isinstance(rows, Csr):
                check_pointers(rows, "X")
            chunk = replace(chunk.take(picks), offset=self.offset, picked=picks)
        return checked(chunk, "X", self.takes_missing)


@dataclass(frozen=True)
class _LabelledSource:
    loader: Loader
    pieces: Pieces  # of y and sample_weight
    classes: Array | None

    def __call__(self, inputs: Sequence[Any], picks: Array | None) -> Chunk:
        y, weights = self.pieces.values(inputs)
        chunk = self.loader.load()
        if self.classes is not None:
            chunk = replace(chunk, targets=targets_of(y, self.classes, chunk.offset))
        if weights is not None:
            chunk = checked(replace(chunk, weights=np.ascontiguousarray(weights, float)), "X")
        return chunk if picks is None else chunk.take(picks)


def targets_of(y: object, classes: Array, offset: int) -> Array:
    """A block of y, whose labels are all among `classes`, as a chunk holds it."""
    labels = _dense(y)
    if labels.ndim == 1 or labels.shape[1] == 1:
        labels = plain_labels(labels.reshape(-1))
        codes = labels == classes[1] if len(classes) == 2 else classes.searchsorted(labels)
        if len(classes) != 2 and codes.max(initial=0) >= len(classes):
            raise DataError("y has labels that it lacked when it was first read. Pass a fixed y.")
        return np.asarray(codes, dtype=np.int32)
    if not (good := ((labels == 0) | (labels == 1)).all(axis=1)).all():
        raise DataError(
            f"Unknown label type: y has several columns, so it must be an indicator matrix, "
            f"but row {offset + np.argmin(good)} (counted from 0) holds more than 0 and 1."
        )
    return np.ascontiguousarray(labels, dtype=np.uint8)


def _dense(block: Any) -> Array:
    """A block of y, which may be a sparse indicator matrix."""
    if isinstance(block, Csr):
        block = to_matrix(block)
    return np.asarray(block.toarray() if hasattr(block, "toarray") else block)
