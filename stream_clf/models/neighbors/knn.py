"""A vote of the nearest training rows, which lie in the model, in a store, or at their source."""

import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import CHUNK_BYTES, Chunk, checked
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Pass, Plan, Summing, Viewed, summarise, together
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr
from stream_clf.location import Location
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier
from stream_clf.models.far_values import FarCheck
from stream_clf.models.method import array, check_array, check_part, immutable, require_weight
from stream_clf.models.neighbors.search import Search, VoteScorer
from stream_clf.models.scorer import Scorer
from stream_clf.models.settings import Count
from stream_clf.models.steps.base import values_per_row
from stream_clf.models.units import Numbers, warn_of_dominant
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import MomentsOf
from stream_clf.store.manifest import is_store
from stream_clf.store.read import open_store
from stream_clf.store.zarr_files import checksum

_MOST_COMPARED_PRODUCTS = 1e12
_CHECKED_PARTS = 4  # enough rows to compare the scales of the columns
_VALUE_TYPES = np.uint8, np.float32, np.float64


@dataclass(frozen=True)
class HeldRows:
    """Copies of the rows of positive weight, as plain arrays."""

    blocks: tuple[Any, ...] = ()

    @classmethod
    def of(cls, chunk: Chunk) -> "HeldRows":
        kept = chunk.take(np.flatnonzero(chunk.row_weights))
        rows = tuple(kept.rows) if isinstance(kept.rows, Csr) else kept.rows
        return cls(((rows, kept.labels, kept.weights, kept.ids),) if kept.n_rows else ())

    def merge(self, other: "HeldRows") -> "HeldRows":
        return HeldRows(self.blocks + other.blocks)

    def parts(self) -> Sequence[Chunk]:
        return [
            Chunk(Csr(*rows) if isinstance(rows, tuple) else rows, labels, weights, picked=ids)
            for rows, labels, weights, ids in self.blocks
        ]

    def verify(self, schema: Schema) -> None:
        name, width = "A training row", schema.n_features
        check_part(name, self.blocks)
        for chunk in self.parts():
            rows, n_rows = chunk.rows, len(chunk.labels)
            check_part(name, isinstance(rows, Csr) == schema.sparse)
            if isinstance(rows, Csr):
                check_part(name, type(rows.width) is int and rows.width == width)
                check_array(name, rows.values, (len(rows.values),), *_VALUE_TYPES)
                check_array(name, rows.indices, rows.values.shape, np.uint16, np.uint32)
                check_array(name, rows.indptr, (n_rows + 1,), np.int64)
            else:
                check_array(name, rows, (n_rows, width), *_VALUE_TYPES)
            check_array(name, chunk.labels, (n_rows,), np.int32)
            check_array(name, chunk.picked, (n_rows,), np.int64)
            check_array(name, chunk.row_weights, (n_rows,), np.float64)
            check_part(name, 0 <= chunk.labels.min() <= chunk.labels.max() < len(schema.labels))
            check_part(name, checked(chunk, name) is chunk)


@dataclass(frozen=True)
class StoredRows:
    """A store, and a digest of its parts' checksums. Credentials stay in `Location`, unsaved."""

    url: str
    digest: Any

    @classmethod
    def of(cls, data: Dataset) -> "StoredRows":
        rows = cls(str(data.store), _digest(data))
        vars(rows)["location"] = data.store
        return rows

    def beside(self, file: Location) -> "StoredRows":
        """These rows, reached with the credentials of the model file that names them."""
        # Credentials for one kind of server are not offered to another.
        if file.is_local or self.url.partition("://")[0] == file.url.partition("://")[0]:
            vars(self)["location"] = Location.of(self.url, file.options)
        return self

    def parts(self) -> Sequence[Loader]:
        store = vars(self).get("location") or Location.of(self.url)
        if not is_store(store):
            raise DataError(
                f"This model's training rows are in the store {store}, which is gone or out of "
                "reach. Put it back, or fit again."
            )
        data = open_store(store)
        if _digest(data) != self.digest:
            raise DataError(
                f"The store {store} has changed since this model was fitted on it. Fit again."
            )
        return data.loaders


def _digest(data: Dataset) -> Any:
    """It covers what the parts hold, and not their names, which differ with each writing."""
    sources: list[Any] = [loader.source for loader in data.loaders]
    parts = [{**vars(source.part), "name": None} for source in sources]
    return checksum(json.dumps(parts, sort_keys=True).encode())


@dataclass(frozen=True)
class StreamedRows:
    """Rows that are too many to hold and are not a store: they are read again from their source."""

    loaders: tuple[Loader, ...]

    why_unsaved = (
        "This KNeighborsClassifier reads its training rows from their source, as they exceed the "
        "memory budget, so it cannot be saved. Write them to a store (convert, write_dataset) and "
        "fit on that, or raise --memory."
    )

    def parts(self) -> Sequence[Loader]:
        return self.loaders


@immutable
class FittedNeighbors(FittedClassifier):
    shown = ("n_samples_fit",)

    training: HeldRows | StoredRows | StreamedRows
    n_samples_fit: int
    scales: Array | None = array("features", optional=True, positive=True)  # a table's divisors

    def search(self, k: int) -> Search:
        check_integer("n_neighbors", k)
        if k > self.n_samples_fit:
            raise ValueError(
                f"n_neighbors is {k}, but there are only {self.n_samples_fit} training rows."
            )
        return Search(self.training.parts(), int(k), self.schema.sparse, self.scales)

    def scorer(self) -> Scorer:
        self.method.check_settings()
        return VoteScorer(
            link="logit",
            search=self.search(self.method.n_neighbors),
            n_classes=len(self.classes),
            by_distance=self.method.weights == "distance",
        )

    def verify(self) -> None:
        """This never opens a store, whose parts are checked when they are read."""
        self.method.check_labels(self.schema)
        check_part("n_samples_fit_", type(self.n_samples_fit) is int and self.n_samples_fit > 0)
        check_part("The training data", isinstance(self.training, HeldRows | StoredRows))
        if isinstance(self.training, HeldRows):
            self.training.verify(self.schema)


@immutable
class NeighborsMethod(ClassifierMethod):
    saves = (FittedNeighbors, HeldRows, StoredRows)
    reads_once = True
    memory_remedy = "Write the rows to a store (write_dataset) and fit on that"

    n_neighbors: Count = 5
    weights: Literal["uniform", "distance"] = "uniform"

    def footprint(self, schema: Schema) -> Footprint:
        return Footprint(model=int(schema.n_rows * (schema.row_bytes + 8)))

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedNeighbors]:
        copying = summarise(Summing(HeldRows.of, HeldRows()), "copy rows")
        share = _CHECKED_PARTS * CHUNK_BYTES / max(schema.n_rows * schema.row_bytes, 1)
        plans: list[Plan[Any]] = [copying, self._measure_scales(schema, min(share, 1))]
        held, scales = yield from together(plans)
        require_weight(len(held.blocks), schema)  # it holds only rows with weight
        return FittedNeighbors(
            method=self, schema=schema, training=held, n_samples_fit=schema.n_rows, scales=scales
        )

    def refers_to(self, data: Dataset) -> bool:
        # A Dask array is never streamed: a task that predicts cannot compute its blocks.
        streams = self.footprint(data.schema).least > model_allowance() and not data.graph
        return data.store is not None or streams

    def fit_by_reference(self, data: Dataset) -> FittedNeighbors:
        self.check_settings()
        self.check_labels(data.schema)
        training = StoredRows.of(data) if data.store else StreamedRows(data.loaders)
        schema = data.schema
        if Numbers.of(schema) is None:
            data = replace(data, loaders=data.loaders[:: -(-len(data.loaders) // _CHECKED_PARTS)])
        return FittedNeighbors(
            method=self,
            schema=schema,
            training=training,
            n_samples_fit=schema.n_rows,
            scales=data.run(FarCheck.of(self, schema).applied(self._measure_scales(schema))),
        )

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        pairs = schema.n_rows**2 * holdout * (1 - holdout)
        # Beside its products, a pair costs about as much as 32 of them.
        if pairs * (values_per_row(schema) + 32) > _MOST_COMPARED_PRODUCTS:
            return f"It would measure about {pairs:.1e} pairs of rows."
        return None

    def _measure_scales(self, schema: Schema, share: float = 1) -> Plan[Array | None]:
        """Those of a table. An array gets a warning if one column rules this share of its rows."""
        numbers, reducer = Numbers.of(schema), MomentsOf(schema.n_features)
        if numbers is not None:
            return numbers.scaling((yield from numbers.measure())).scales
        if reducer.nbytes <= CHUNK_BYTES:  # wider rows are words or hashes, which share a scale
            moments = yield Pass(Viewed(reducer, functools.partial(_first_rows, share)), "scales")
            warn_of_dominant(self.title, schema, moments.spreads(centred=True))
        return None


def _first_rows(share: float, chunk: Chunk) -> Chunk:
    return chunk.sliced(0, math.ceil(share * chunk.n_rows))
