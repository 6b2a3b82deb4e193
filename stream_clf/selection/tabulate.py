"""A chunk as a table of predictions."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_clf.arguments import check_integer, expand_patterns
from stream_clf.chunk import Chunk, kept_names
from stream_clf.data.frames import exportable, is_frame, is_in_memory, is_pandas
from stream_clf.data.labels.classes import listed, positions
from stream_clf.errors import DataError
from stream_clf.flags import setting, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.decisions import DecisionRule, require_probabilities
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import as_margin
from stream_clf.models.shares import Contributions, shares_of
from stream_clf.readers.table.base import plain_array
from stream_clf.readers.table.frames import as_arrow


@dataclass(frozen=True)
class Tabulate:
    """The columns to write: `prediction`, probabilities, scores, best labels, and the kept ones."""

    rule: DecisionRule
    proba: bool
    scores: bool
    keep: Sequence[str] | None  # None keeps all that the chunks carry
    shown: Array | None = None  # the classes that get columns, if they are not all
    shares: Contributions | None = None
    n_reasons: int = 0
    top: int = 0
    copied: Sequence[tuple[str, pa.Array]] = ()  # whole columns of a frame

    def __post_init__(self) -> None:
        check_integer(setting("top"), self.top, 0, len(self.rule.classes))
        if self.proba:
            require_probabilities(self.rule.scorer, with_option_names("--proba"))

    def explaining(self, model: FittedPipeline, n_reasons: int) -> "Tabulate":
        check_integer("explain", n_reasons, 0)
        if not n_reasons:
            return self
        shares = shares_of(model, self.rule.scorer)
        return replace(self, shares=shares, n_reasons=min(n_reasons, len(shares.names)))

    def keeping(self, frame: Any) -> "Tabulate":
        """If this is a frame in memory, the kept columns come from it, in their own types."""
        if not (self.keep and (is_pandas(frame) or (is_frame(frame) and is_in_memory(frame)))):
            return self
        if is_pandas(frame):
            found = {name: frame.index.get_level_values(name) for name in frame.index.names if name}
            found |= dict((frame.to_frame() if frame.ndim == 1 else frame).items())
        else:
            table = pa.table(exportable(frame))
            found = dict(zip(table.column_names, table.columns, strict=True))
        found, copied = {str(name): cells for name, cells in found.items()}, []
        for name in expand_patterns(self.keep, found):
            if name not in found:
                known = listed(list(found))
                raise DataError(f"The frame has no column {name!r} to keep; it has {known}.")
            values = plain_array(as_arrow(found[name]) if is_pandas(frame) else found[name])
            is_text = values.type in (pa.large_string(), pa.null())
            copied.append((name, values.cast(pa.string()) if is_text else values))
        return replace(self, keep=(), copied=copied)

    @property
    def row_numbers(self) -> int:
        """About how many numbers it holds for a row."""
        shares = self.shares
        width = 0 if shares is None or shares.offsets is None else len(shares.names)
        n_scores = (self.proba + self.scores) * len(self.rule.classes)
        return n_scores + 2 * (self.n_reasons + self.top) + width

    @functools.cached_property
    def _reasons(self) -> pa.Array:
        return pa.array(self.shares.names if self.shares else [], pa.string())

    def __call__(self, chunk: Chunk) -> pa.Table:
        columns = list(self._columns(chunk))
        name, count = Counter(name for name, _ in columns).most_common(1)[0]
        if count > 1:
            raise DataError(
                f"The output would have two columns named {name!r}. Keep it once, or rename it in "
                "the data."
            )
        return pa.table(dict(columns))

    def _columns(self, chunk: Chunk) -> Iterator[tuple[str, pa.Array | Array]]:
        tiles = self.rule.scorer.tiles(chunk.rows, self.rule.n_columns)
        decided, explained, probabilities, scores, best, best_scores = (
            np.concatenate(parts) if len(parts) > 1 else parts[0]
            for parts in zip(*(self._of_scores(scores) for _, scores in tiles), strict=True)
        )
        labels = self.rule.classes if self.shown is None else self.shown
        yield "prediction", self._labels(decided)
        for kind, numbers in ("proba", probabilities), ("score", scores):
            yield from zip(number_names(kind, labels, numbers.shape[1]), numbers.T, strict=False)
        for rank in range(self.top):
            yield f"label_{rank + 1}", self._labels(best[:, rank])
            yield f"score_{rank + 1}", best_scores[:, rank]
        if self.shares is not None:
            found, sizes = self.shares.largest(chunk.rows, self.n_reasons, explained)
            largest = zip(found, sizes if self.rule.positive else -sizes, strict=True)
            for rank, (reasons, shares) in enumerate(largest, 1):
                yield f"reason_{rank}", self._reasons.take(pa.array(reasons, mask=reasons < 0))
                yield f"share_{rank}", pa.array(shares, mask=reasons < 0)
        carried = kept_names(chunk.extras)
        for name in carried if self.keep is None else expand_patterns(self.keep, carried):
            yield name, _kept(chunk, name)
        for name, values in self.copied:
            yield name, values.slice(chunk.offset, chunk.n_rows)

    def _of_scores(self, scores: Array) -> tuple[Array, ...]:
        """The decisions, the scores that reasons explain, and the numbers. Some have no columns."""
        rule, decided, unwanted = self.rule, self.rule.decide(scores), np.empty((0, 0))
        shown = slice(None) if self.shown is None else positions(self.shown, rule.classes)
        margins = scores if self.shown is None else as_margin(scores[:, shown])
        return (
            decided,
            scores.argmax(axis=1) if decided.ndim > 1 or rule.is_binary else decided,
            rule.scorer.probabilities(scores)[:, shown] if self.proba else unwanted,
            margins if self.scores else unwanted,
            *(rule.best_labels(scores, self.top) if self.top else [unwanted] * 2),
        )

    def _labels(self, decisions: Array) -> pa.Array:
        """A label for each row; if multilabel, a list of them."""
        labels = pa.array(self.rule.classes)
        if decisions.ndim == 1:
            return labels.take(decisions)
        ends = np.append(0, decisions.sum(axis=1, dtype=np.int64).cumsum())
        return pa.ListArray.from_arrays(ends, labels.take(decisions.nonzero()[1]))


def number_names(kind: str, labels: Array, n_columns: int) -> list[str]:
    """A name for each label's "proba" or "score". The one margin of two classes has no label."""
    if n_columns < len(labels):
        return [kind]
    return [f"{kind}_{label}" for label in labels.tolist()]


def _kept(chunk: Chunk, name: str) -> pa.Array:
    if name not in chunk.extras:
        raise DataError(
            f"The data carries no column {name!r} to keep; it carries "
            f"{listed(kept_names(chunk.extras)) or 'none'}. Open or convert it with "
            f"{with_option_names('--keep')}."
        )
    values = chunk.extras[name]
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)
