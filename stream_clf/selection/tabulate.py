"""A chunk as a table of predictions."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk, kept_names
from stream_clf.data.labels.classes import listed, positions
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.decisions import DecisionRule, require_probabilities
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import as_margin
from stream_clf.models.shares import Contributions, shares_of


@dataclass(frozen=True)
class Tabulate:
    """The columns to write: `prediction`, probabilities, scores, and the kept ones."""

    rule: DecisionRule
    proba: bool
    scores: bool
    keep: Sequence[str] | None  # None keeps all that the chunks carry
    shown: Array | None = None  # the classes that get columns, if they are not all
    shares: Contributions | None = None
    n_reasons: int = 0

    def __post_init__(self) -> None:
        if self.proba:
            require_probabilities(self.rule.scorer, with_option_names("--proba"))

    def explaining(self, model: FittedPipeline, n_reasons: int) -> "Tabulate":
        check_integer("explain", n_reasons, 0)
        if not n_reasons:
            return self
        if model.classifier.schema.multilabel:
            raise ValueError(
                "A multilabel row has no one score to explain. Use stream_clf.explain."
            )
        shares = shares_of(model)
        return replace(self, shares=shares, n_reasons=min(n_reasons, len(shares.names)))

    @property
    def row_numbers(self) -> int:
        """About how many numbers it holds for a row."""
        shares = self.shares
        width = 0 if shares is None or shares.offsets is None else shares.offsets.size
        return len(self.number_columns) + 2 * self.n_reasons + width

    @functools.cached_property
    def _reasons(self) -> pa.Array:
        return pa.array(self.shares.names if self.shares else [], pa.string())

    @property
    def number_columns(self) -> list[str]:
        labels = (self.rule.classes if self.shown is None else self.shown).tolist()
        names = [f"proba_{label}" for label in labels] if self.proba else []
        if self.scores:
            binary = len(labels) == 2 and not self.rule.scorer.multilabel
            names += ["score"] if binary else [f"score_{label}" for label in labels]
        return names

    def __call__(self, chunk: Chunk) -> pa.Table:
        rule, names, decisions = self.rule, self.number_columns, []
        numbers = np.empty((len(names), chunk.n_rows))
        shown = slice(None) if self.shown is None else positions(self.shown, rule.classes)
        for run, scores in rule.scorer.tiles(chunk.rows, rule.n_columns):
            decisions.append(rule.decide(scores))
            if self.proba:
                probabilities = rule.scorer.probabilities(scores)[:, shown].T
                numbers[: len(probabilities), run] = probabilities
            if self.scores:
                scores = scores if isinstance(shown, slice) else as_margin(scores[:, shown])
                numbers[-scores.shape[1] :, run] = scores.T
        decided = np.concatenate(decisions)
        columns = {"prediction": self._predictions(decided)}
        columns.update(zip(names, numbers, strict=True))
        if self.shares is not None:
            explained = np.zeros_like(decided) if rule.is_binary else decided
            largest = zip(*self.shares.largest(chunk.rows, self.n_reasons, explained), strict=True)
            for rank, (reasons, shares) in enumerate(largest, 1):
                columns[f"reason_{rank}"] = self._reasons.take(pa.array(reasons, mask=reasons < 0))
                columns[f"share_{rank}"] = pa.array(shares, mask=reasons < 0)
        for name in kept_names(chunk.extras) if self.keep is None else self.keep:
            if name in columns:
                raise DataError(
                    f"The output would have two columns named {name!r}. Keep it once, or rename "
                    "it in the data."
                )
            columns[name] = _kept(chunk, name)
        return pa.table(columns)

    def _predictions(self, decisions: Array) -> pa.Array:
        """Labels; if multilabel, a list of them for each row."""
        labels = pa.array(self.rule.classes)
        if decisions.ndim == 1:
            return labels.take(decisions)
        ends = np.append(0, decisions.sum(axis=1, dtype=np.int64).cumsum())
        return pa.ListArray.from_arrays(ends, labels.take(decisions.nonzero()[1]))


def _kept(chunk: Chunk, name: str) -> pa.Array:
    if name not in chunk.extras:
        raise DataError(
            f"The data carries no column {name!r} to keep; it carries "
            f"{listed(kept_names(chunk.extras)) or 'none'}. Open or convert it with "
            f"{with_option_names('--keep')}."
        )
    values = chunk.extras[name]
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)
