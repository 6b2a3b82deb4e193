"""What the methods that hold a covariance share."""

import contextlib
import warnings
from dataclasses import replace
from typing import Literal, TypeAlias

from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataError
from stream_clf.models.method import immutable
from stream_clf.models.one_pass.base import FittedOnePass, OnePassMethod
from stream_clf.models.settings import Share
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.covariance import LostDigits
from stream_clf.stats.scatter import ScatterOf

Shrinkage: TypeAlias = Share | Literal["oas"] | None
SWAMPING = 1e4  # shrinkage is meant to mute quiet columns, so only a gross mismatch is reported
_MOST_COMPARED_COLUMNS = 4000


@immutable
class CovarianceMethod(OnePassMethod):
    """If `estimate` raises `LostDigits`, the rows are read again for QR factors (`roots`)."""

    memory_remedy = (
        "A covariance grows with the square of the width. Use fewer features, or naive Bayes or "
        "logistic regression"
    )

    def reducer(self, schema: Schema) -> ScatterOf:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=True)

    def fit(
        self, schema: Schema, start: FittedOnePass | None, checkpoint: Checkpoint
    ) -> Plan[FittedOnePass]:
        with contextlib.suppress(LostDigits):
            return (yield from super().fit(schema, start, checkpoint))
        reducer = replace(self.reducer(schema), roots=True)
        return (yield from self._learn(reducer, schema, start and self._with_roots(start)))

    def merged(self, a: FittedOnePass, b: FittedOnePass) -> FittedOnePass:
        with contextlib.suppress(LostDigits):
            return super().merged(a, b)
        return super().merged(self._with_roots(a), self._with_roots(b))

    def _with_roots(self, earlier: FittedOnePass) -> FittedOnePass:
        """Add QR factors to an earlier model, from its sums, as its rows cannot be read again."""
        if earlier.summary is None or earlier.summary.roots is not None:
            return earlier
        schema = replace(earlier.schema, n_rows=earlier.schema.n_rows or earlier.n_rows_seen)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.finalise(earlier.summary, schema, provisional=True)
        except LostDigits:  # other settings, or a file of version 1, did not ask for them
            raise DataError(
                f"The sums in this {self.title} have lost digits, to a far row or to columns that "
                "nearly repeat each other, so no rows can be added. Fit it again on all the rows."
            ) from None
        with self._solving():
            return replace(earlier, summary=earlier.summary.with_roots())

    def why_too_slow(self, schema: Schema, holdout: float) -> str | None:
        if schema.n_features > _MOST_COMPARED_COLUMNS:
            return f"It would hold and invert a covariance of {schema.n_features:,} features."
        return None
