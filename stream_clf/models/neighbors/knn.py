"""A vote of the nearest training rows."""

from collections.abc import Sequence
from typing import Literal

from stream_clf.arguments import check_integer
from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Pass, Plan, Summing, summarise
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier
from stream_clf.models.far_values import FarCheck, run_on
from stream_clf.models.method import check_part, immutable, require_weight
from stream_clf.models.neighbors.rows import HeldRows, StoredRows, StreamedRows
from stream_clf.models.neighbors.search import Search, VoteScorer
from stream_clf.models.scorer import Scorer
from stream_clf.models.settings import Count
from stream_clf.models.steps.base import values_per_row
from stream_clf.models.swamping import warn_of_dominant
from stream_clf.models.units import Numbers, check_scales
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import MomentsOf

_MOST_COMPARED_PRODUCTS = 1e12
_CHECKED_PARTS = 4  # enough rows to compare the scales of the columns


@immutable
class FittedNeighbors(FittedClassifier):
    shown = ("n_samples_fit",)

    training: HeldRows | StoredRows | StreamedRows
    n_samples_fit: int
    scales: Array | None = None  # of the features, if a table's numbers are standardised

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
        check_scales(self.scales, self.schema)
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
        held = yield Pass(Summing(HeldRows.of, HeldRows()), "copy rows")
        require_weight(len(held.blocks), schema)  # it holds only rows with weight
        return self._fitted(schema, held, held.parts())

    def refers_to(self, data: Dataset) -> bool:
        # A Dask array is never streamed: a task that predicts cannot compute its blocks.
        streams = self.footprint(data.schema).least > model_allowance() and not data.graph
        return data.store is not None or streams

    def fit_by_reference(self, data: Dataset) -> FittedNeighbors:
        self.check_settings()
        self.check_labels(data.schema)
        training = StoredRows.of(data) if data.store else StreamedRows(data.loaders)
        return self._fitted(data.schema, training, data.loaders)

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        pairs = schema.n_rows**2 * holdout * (1 - holdout)
        # Beside its products, a pair costs about as much as 32 of them.
        if pairs * (values_per_row(schema) + 32) > _MOST_COMPARED_PRODUCTS:
            return f"It would measure about {pairs:.1e} pairs of rows."
        return None

    def _fitted(
        self,
        schema: Schema,
        training: HeldRows | StoredRows | StreamedRows,
        parts: Sequence[Chunk | Loader],
    ) -> FittedNeighbors:
        scales, numbers, reducer = None, Numbers.of(schema), MomentsOf(schema.n_features)
        check = FarCheck.of(self, schema)
        if numbers is not None:
            scales = numbers.scaling(run_on(check.applied(numbers.measure()), parts)).scales
        elif reducer.nbytes <= CHUNK_BYTES:  # wider rows are words or hashes, which share a scale
            some = parts[:: -(-len(parts) // _CHECKED_PARTS)]
            moments = run_on(check.applied(summarise(reducer, "scales")), some)
            warn_of_dominant(self.title, schema, moments.spreads(centred=True))
        return FittedNeighbors(
            method=self,
            schema=schema,
            training=training,
            n_samples_fit=schema.n_rows,
            scales=scales,
        )
