"""Counts of words, weighted by how rare the words are."""

from dataclasses import replace

import numpy as np

from stream_clf.arguments import check_choice
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan, Viewed
from stream_clf.features.base import FeatureStep, as_float64
from stream_clf.features.maps import WeighTerms, mark_nonzeros
from stream_clf.stats.sums import SumsOf


class TfidfTransformer(FeatureStep):
    """Multiplies counts by `idf = 1 + log(rows / rows with the word)`, and normalises each row.

    Parameters
    ----------
    norm : "l2", "l1" or None
    use_idf : bool
        If False, there is nothing to learn.
    smooth_idf : bool
        Count one more row that holds every word. Without it, an unseen word gets the weight 0.
    sublinear_tf : bool
        Replace each count by `1 + log(count)`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
    """

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    def _check(self, schema: Schema) -> None:
        check_choice("norm", self.norm, ("l2", "l1", None))

    def _footprint(self, schema: Schema) -> Footprint:
        nbytes = SumsOf(schema.n_features).nbytes
        return Footprint(model=2 * nbytes, task=nbytes)

    def _learn(self, schema: Schema) -> Plan[None]:
        self.idf_ = np.ones(schema.n_features)
        if self.use_idf:
            found = yield Pass(Viewed(SumsOf(schema.n_features), mark_nonzeros), "count words")
            extra = float(self.smooth_idf)
            rows, holders = found.weights[0] + extra, found.sums[0] + extra
            self.idf_[holders > 0] += np.log(rows / holders[holders > 0])
            self.idf_[holders == 0] = 0.0

    def _step(self) -> Step:
        return WeighTerms(self.idf_.copy(), self.norm, bool(self.sublinear_tf))

    def _learnt(self) -> tuple[object, ...]:
        return self.idf_, self.norm, bool(self.sublinear_tf)

    def _output_schema(self, schema: Schema) -> Schema:
        return as_float64(replace(schema, reference_columns=()))
