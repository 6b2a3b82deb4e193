"""Columns of mean 0 and variance 1."""

from dataclasses import replace

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan
from stream_clf.features.maps import Standardise
from stream_clf.kernels.rows import Array
from stream_clf.models.method import array, immutable, require_weight
from stream_clf.models.steps.base import FittedStep, StepMethod, as_float64
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import MomentsOf


@immutable
class FittedScaler(FittedStep):
    shown = ("mean", "var", "scale", "centred", "n_samples_seen")
    keeps_columns = True

    mean: Array = array("features")
    var: Array = array("features")
    scale: Array = array("features", positive=True)
    centred: bool
    n_samples_seen: float

    def chunk_map(self) -> Step:
        return Standardise(self.mean.copy() if self.centred else None, self.scale.copy())

    def output_schema(self, schema: Schema) -> Schema:
        return as_float64(replace(schema, sparse=schema.sparse and not self.centred))

    def digest_items(self) -> tuple[object, ...]:
        return self.mean if self.centred else None, self.scale


@immutable
class ScalerMethod(StepMethod):
    saves = (FittedScaler,)

    with_mean: bool = True
    with_std: bool = True

    def footprint(self, schema: Schema) -> Footprint:
        nbytes = MomentsOf(schema.n_features).nbytes
        return Footprint(model=nbytes, task=nbytes)

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedScaler]:
        moments = yield Pass(MomentsOf(schema.n_features), "standardise")
        require_weight(moments.weights[0], schema)
        mean, variance = moments.means[0], moments.variances[0]
        deviations = np.sqrt(variance)
        varies = deviations > 4 * np.spacing(np.abs(mean))  # by more than rounding
        return FittedScaler(
            method=self,
            schema=schema,
            mean=mean,
            var=variance,
            scale=np.where(varies & bool(self.with_std), deviations, 1.0),
            centred=bool(self.with_mean) and not schema.sparse,
            n_samples_seen=float(moments.weights[0]),
        )
