"""Features whose inner products approximate the RBF kernel (Williams and Seeger, 2001)."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stream_clf.chunk import Chunk, as_rows, checked, to_matrix
from stream_clf.data.schema import Schema
from stream_clf.data.splits import draws
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan, Several
from stream_clf.errors import DataWarning
from stream_clf.features.maps import KernelFeatures, RbfKernel, Standardise
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.method import array, check_part, immutable, require_weight
from stream_clf.models.settings import CheckedSeed, Count, Positive, check_setting
from stream_clf.models.steps.base import FittedStep, StepMethod, as_float64, with_new_columns
from stream_clf.models.units import Numbers, scales_of
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.moments import MomentsOf
from stream_clf.stats.sample import BottomK

_LEAST_EIGENVALUE = 1e-12  # scikit-learn's floor; landmarks that repeat give zeros


@immutable
class FittedNystroem(FittedStep):
    """`values`, `indices` and `indptr` are the landmarks in CSR form, after any `scales`."""

    shown = ("components", "component_indices", "normalization", "gamma")
    prefix = "nystroem"

    component_indices: Array = array("landmarks", dtype=np.int64)
    normalization: Array = array("landmarks", "landmarks")
    gamma: float
    values: Array = array("stored")
    indices: Array = array("stored", dtype=np.uint32)
    indptr: Array = array("pointers", dtype=np.int64)
    scales: Array | None = array("features", optional=True, positive=True)  # a table's divisors

    @property
    def width(self) -> int:
        return len(self.normalization)

    @property
    def components(self) -> Any:
        matrix = to_matrix(self._landmarks())
        return matrix.copy() if self.schema.sparse else matrix.toarray()

    def chunk_map(self) -> Step:
        kernel = RbfKernel.of(self.components, self.gamma)
        return KernelFeatures(kernel, self.normalization.copy(), self.scales)

    def digest_items(self) -> tuple[object, ...]:
        items = self.values, self.indices, self.indptr, self.normalization, float(self.gamma)
        return items if self.scales is None else (*items, self.scales)

    def verify(self) -> None:
        super().verify()
        check_setting("gamma_", self.gamma, Positive)
        check_part("components_", len(self.indptr) - 1 == self.width > 0)
        check_part("normalization_", np.isfinite(self.normalization).all())
        self._landmarks()

    def _landmarks(self) -> Rows:
        rows = Csr(self.values, self.indices, self.indptr, self.schema.n_features)
        return checked(Chunk(rows), "components_").rows


@immutable
class NystroemMethod(StepMethod):
    saves = (FittedNystroem,)
    memory_remedy = "It grows with the square of the number of components. Use fewer"

    n_components: Count = 100
    gamma: Positive | Literal["scale", "auto"] = "scale"
    random_state: CheckedSeed = None

    def footprint(self, schema: Schema) -> Footprint:
        size = self._most(schema)
        sample = int(size * as_float64(schema).row_bytes)
        task = 3 * sample + MomentsOf(schema.n_features).nbytes
        # The kernel matrix, and four more to find its eigenvectors.
        return Footprint(model=5 * 8 * size**2 + 2 * task, task=task)

    def output_schema(self, schema: Schema) -> Schema:
        return with_new_columns(schema, self._most(schema), "nystroem")

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedNystroem]:
        from scipy.sparse import csr_array

        sampler = _Landmarks(int(self.n_components), self._seed())
        moments, sample = yield Pass(Several([MomentsOf(schema.n_features), sampler]), "landmarks")
        require_weight(moments.weights[0], schema)
        chosen = sample.rows()
        if (found := chosen.n_rows) < self.n_components:
            warnings.warn(
                f"n_components > n_samples: Nystroem takes all {found:,} rows as landmarks, and "
                f"not {self.n_components:,}. Its kernel is then exact.",
                DataWarning,
                stacklevel=2,
            )
        chunk, scales, numbers = chosen, None, Numbers.of(schema)
        means, variances = moments.means[0], moments.variances[0]
        if numbers is not None:
            scales = scales_of(schema, moments)
            chunk, variances = Standardise(None, scales)(chunk), variances / scales**2
            means[numbers.columns] = 0.0
        landmarks, gamma = to_matrix(chunk.rows).astype(float), self._gamma(means, variances)
        values, vectors = np.linalg.eigh(RbfKernel.of(landmarks, gamma)(chunk.rows))
        vectors *= np.maximum(values, _LEAST_EIGENVALUE) ** -0.25
        stored = as_rows(csr_array(landmarks))
        assert isinstance(stored, Csr)
        return FittedNystroem(
            method=self,
            schema=schema,
            component_indices=chosen.ids.astype(np.int64),
            normalization=vectors @ vectors.T,  # the inverse square root of the kernel matrix
            gamma=gamma,
            values=stored.values,
            indices=stored.indices,
            indptr=stored.indptr,
            scales=scales,
        )

    def _most(self, schema: Schema) -> int:
        """The most landmarks that a fit can find. The schema of a loaded model has no rows."""
        return int(min(self.n_components, schema.n_rows or self.n_components))

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState | None):
            return int((self.random_state or np.random).randint(2**31))
        return int(self.random_state)

    def _gamma(self, means: Array, variances: Array) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        # The variance of all values together: that within the columns, and that between them.
        variance = variances.mean() + means.var() if self.gamma == "scale" else 1.0
        return float(1 / (len(means) * variance)) if variance else 1.0


@dataclass(frozen=True)
class _Landmarks:
    """Samples the rows that have weight, each as likely as any other."""

    size: int
    seed: int

    def start(self) -> BottomK:
        return BottomK(self.size)

    def add(self, sample: BottomK, chunk: Chunk) -> BottomK:
        keys = draws(chunk.ids, ~self.seed)  # with the seed of a split, all would lie in one fold
        return sample.joined(chunk, np.where(chunk.row_weights > 0, keys, np.inf))
