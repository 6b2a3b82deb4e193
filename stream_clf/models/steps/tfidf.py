"""Counts of words, weighted by how rare the words are."""

from dataclasses import replace
from typing import Literal

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan, Viewed
from stream_clf.features.maps import WeighTerms, mark_nonzeros
from stream_clf.kernels.rows import Array
from stream_clf.models.method import array, immutable
from stream_clf.models.steps.base import FittedStep, StepMethod, as_float64
from stream_clf.models.units import has_text, number_features
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.sums import SumsOf


@immutable
class FittedTfidf(FittedStep):
    shown = ("idf",)
    keeps_columns = True

    idf: Array = array("features")
    # If a table has numbers beside its texts.
    is_count: Array | None = array("features", dtype=np.bool_, optional=True)

    def chunk_map(self) -> Step:
        method = self.method
        return WeighTerms(self.idf.copy(), method.norm, bool(method.sublinear_tf), self.is_count)

    def digest_items(self) -> tuple[object, ...]:
        items = self.idf, self.method.norm, bool(self.method.sublinear_tf)
        return items if self.is_count is None else (*items, self.is_count)


@immutable
class TfidfMethod(StepMethod):
    saves = (FittedTfidf,)

    norm: Literal["l2", "l1"] | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False

    def footprint(self, schema: Schema) -> Footprint:
        nbytes = SumsOf(schema.n_features).nbytes
        return Footprint(model=2 * nbytes, task=nbytes)

    def output_schema(self, schema: Schema) -> Schema:
        return as_float64(replace(schema, reference_columns=()))

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedTfidf]:
        idf = np.ones(schema.n_features)
        if self.use_idf:
            found = yield Pass(Viewed(SumsOf(schema.n_features), mark_nonzeros), "count words")
            extra = float(self.smooth_idf)
            rows, with_word = found.weights[0] + extra, found.sums[0] + extra
            idf[with_word > 0] += np.log(rows / with_word[with_word > 0])
            idf[with_word == 0] = 0.0
        is_count = np.ones(schema.n_features, bool)
        if has_text(schema.inputs):
            is_count[number_features(schema.inputs)] = False
        marks = None if is_count.all() else is_count
        return FittedTfidf(method=self, schema=schema, idf=idf, is_count=marks)
