"""The directions of greatest variance, from the eigenvectors of the covariance."""

import numbers
from dataclasses import replace
from typing import Annotated

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.config import settings
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan, Several, Summing, Viewed
from stream_clf.errors import DataError
from stream_clf.features.maps import Project
from stream_clf.flags import either
from stream_clf.kernels.rows import Array
from stream_clf.models.method import array, check_part, immutable, require_weight
from stream_clf.models.settings import Count, Seed, number_rule
from stream_clf.models.steps.base import FittedStep, StepMethod, with_new_columns
from stream_clf.models.units import table_scales
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.principal_axes import PrincipalAxes
from stream_clf.stats.moments import MomentsOf, ratio
from stream_clf.stats.scatter import ScatterOf

_SHARE = number_rule("a share between 0 and 1", lambda share: 0 < share < 1)


@immutable
class FittedPca(FittedStep):
    shown = (
        "components",
        "explained_variance",
        "explained_variance_ratio",
        "singular_values",
        "mean",
        "n_components",
        "n_samples",
    )
    prefix = "pca"

    components: Array = array("components", "features")
    explained_variance: Array = array("components")
    explained_variance_ratio: Array = array("components")
    singular_values: Array = array("components")
    mean: Array = array("features")
    n_samples: float
    scales: Array | None = array("features", optional=True, positive=True)  # a table's divisors

    @property
    def width(self) -> int:
        return len(self.components)

    n_components = width

    def chunk_map(self) -> Step:
        axes = self.components.T.copy()
        if self.scales is not None:
            axes /= self.scales[:, None]
        if self.method.whiten:  # a variance that is only rounding would blow rounding up
            variances = self.explained_variance
            varies = variances > len(axes) * np.spacing(variances.max())
            axes *= ratio(varies, np.sqrt(variances))
        return Project(axes, self.mean @ axes)

    def digest_items(self) -> tuple[object, ...]:
        variances = self.explained_variance if self.method.whiten else None
        items = self.components, self.mean, variances
        return items if self.scales is None else (*items, self.scales)

    def verify(self) -> None:
        super().verify()
        check_part("components_", self.width and np.isfinite(self.mean @ self.components.T).all())
        check_part("explained_variance_", (self.explained_variance >= 0).all())


@immutable
class PcaMethod(StepMethod):
    saves = (FittedPca,)
    memory_remedy = (
        "A covariance grows with the square of the width. Ask for a small whole number of "
        "components, or use fewer features, or --nystroem without PCA"
    )

    n_components: Count | Annotated[float, _SHARE] | None = None
    whiten: bool = False
    random_state: Seed = 0

    def check(self, schema: Schema) -> None:
        super().check(schema)
        self._check_count(schema.n_features, "n_features")

    def footprint(self, schema: Schema) -> Footprint:
        if solver := self._solver(schema):
            return solver.footprint() | Footprint(task=MomentsOf(schema.n_features).nbytes)
        return _footprint_whole(schema)

    def rereads(self, schema: Schema) -> bool:
        return self._solver(schema) is not None

    def output_schema(self, schema: Schema) -> Schema:
        """If `n_components` is a share of the variance, all the columns may be needed."""
        return with_new_columns(schema, self._count or schema.n_features, "pca")

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedPca]:
        solver = self._solver(schema)
        summing = MomentsOf(schema.n_features) if solver else _scatter_of(schema)
        reducer = Several([Viewed(summing, _as_one_class), Summing(_count_rows, 0)])
        summary, n_rows = yield Pass(reducer, "principal components")
        moments = summary if solver else summary.moments
        weight = float(moments.weights[0])
        require_weight(weight, schema)
        self._check_count(n_rows, "n_samples")
        scales = table_scales(schema, moments)
        divisors = np.ones(schema.n_features) if scales is None else scales
        total = (moments.squares[0] / divisors / divisors).sum()
        unit = 2.0 ** (np.frexp(total)[1] // 2)  # LAPACK gives NaN for some huge matrices
        if solver:
            squares, axes = yield from solver.find(schema, moments, unit * divisors)
        else:
            wanted = self._count or min(n_rows, schema.n_features)
            squares, axes = _decompose(summary.matrices[0], unit * divisors, wanted)
        squares = squares * unit * unit
        if self.n_components and not self._count:
            kept = np.searchsorted(squares.cumsum(), self.n_components * total, side="right") + 1
            squares, axes = squares[:kept], axes[:kept]
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
        return FittedPca(
            method=self,
            schema=schema,
            components=np.ascontiguousarray(axes * np.sign(largest)),
            # Weights that sum to less than 2 are not frequencies, so no degree of freedom is lost.
            explained_variance=squares / (weight - 1 if weight >= 2 else weight),
            explained_variance_ratio=ratio(squares, total),
            singular_values=np.sqrt(squares),
            mean=moments.means[0],
            n_samples=weight,
            scales=scales,
        )

    @property
    def _count(self) -> int:
        """The number of components, or 0 where the rows decide it."""
        return int(self.n_components) if isinstance(self.n_components, numbers.Integral) else 0

    def _solver(self, schema: Schema) -> PrincipalAxes | None:
        """For few components of many columns. Otherwise one pass sums the whole scatter."""
        if not self._count:
            return None
        solver = PrincipalAxes(schema.n_features, self._count)
        nbytes = schema.n_rows * schema.row_bytes
        # Rows that are not kept may be dear to read again.
        is_faster = solver.is_faster(nbytes / 8) and 2 * nbytes <= settings().memory
        alone_fits = solver.footprint().least <= model_allowance() < _footprint_whole(schema).least
        return solver if is_faster or alone_fits else None

    def _check_count(self, most: int, name: str) -> None:
        if self._count > most:
            raise DataError(
                f"PCA cannot find {self._count:,} components in data with {name}={most}. Set "
                f"{either('--pca', 'n_components')} to {most} or less."
            )


def _decompose(matrix: Array, divisors: Array, count: int) -> tuple[Array, Array]:
    """Like `PrincipalAxes.find`, from the scatter, which it overwrites."""
    from scipy.linalg import eigh

    matrix /= divisors
    matrix /= divisors[:, None]
    subset = len(matrix) - count, len(matrix) - 1
    squares, vectors = eigh(matrix.T, overwrite_a=True, subset_by_index=subset)
    return squares[::-1].clip(0), vectors.T[::-1]


def _scatter_of(schema: Schema) -> ScatterOf:
    return ScatterOf(schema.n_features, 1, pooled=True)


def _footprint_whole(schema: Schema) -> Footprint:
    nbytes = _scatter_of(schema).nbytes
    return Footprint(model=nbytes, task=nbytes)


def _as_one_class(chunk: Chunk) -> Chunk:
    return replace(chunk, targets=np.zeros(chunk.n_rows, np.int32))


def _count_rows(chunk: Chunk) -> int:
    return int(np.count_nonzero(chunk.row_weights))
