"""A chunk as a table of predictions."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_clf.arguments import check_integer, expand_patterns
from stream_clf.chunk import Chunk, kept_names
from stream_clf.data.labels.classes import listed, positions
from stream_clf.errors import DataError
from stream_clf.flags import setting, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.decisions import DecisionRule, require_probabilities
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import as_margin
from stream_clf.models.shares import Contributions, shares_of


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

    @property
    def row_numbers(self) -> int:
        """About how many numbers it holds for a row."""
        shares = self.shares
        width = 0 if shares is None or shares.offsets is None else len(shares.names)
        return len(self.number_columns) + 2 * (self.n_reasons + self.top) + width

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
        tiles = self.rule.scorer.tiles(chunk.rows, self.rule.n_columns)
        by_tile = [self._of_scores(scores) for _, scores in tiles]
        decided, explained, *numbers = (
            np.concatenate(parts) if len(parts) > 1 else parts[0]
            for parts in zip(*by_tile, strict=True)
        )
        columns = [("prediction", self._predictions(decided))]
        names = self.number_columns
        columns += zip(names, numbers[: len(names)], strict=True)
        top = numbers[len(names) :]
        for rank, (best, scores) in enumerate(zip(top[::2], top[1::2], strict=True), 1):
            columns += [(f"label_{rank}", self._predictions(best)), (f"score_{rank}", scores)]
        if self.shares is not None:
            found, sizes = self.shares.largest(chunk.rows, self.n_reasons, explained)
            largest = zip(found, sizes if self.rule.positive else -sizes, strict=True)
            for rank, (reasons, shares) in enumerate(largest, 1):
                named = self._reasons.take(pa.array(reasons, mask=reasons < 0))
                columns.append((f"reason_{rank}", named))
                columns.append((f"share_{rank}", pa.array(shares, mask=reasons < 0)))
        carried = kept_names(chunk.extras)
        kept = carried if self.keep is None else expand_patterns(self.keep, carried)
        return _table(columns + [(name, _kept(chunk, name)) for name in kept])

    def _of_scores(self, scores: Array) -> list[Array]:
        """The decisions, the scores that reasons explain, the numbers, and the best labels."""
        rule, decided = self.rule, self.rule.decide(scores)
        shown = slice(None) if self.shown is None else positions(self.shown, rule.classes)
        columns = [
            decided,
            scores.argmax(axis=1) if decided.ndim > 1 or rule.is_binary else decided,
        ]
        if self.proba:
            columns += list(rule.scorer.probabilities(scores)[:, shown].T)
        if self.scores:
            columns += list((scores if self.shown is None else as_margin(scores[:, shown])).T)
        if self.top:
            best, values = rule.best_labels(scores, self.top)
            columns += [column for pair in zip(best.T, values.T, strict=True) for column in pair]
        return columns

    def _predictions(self, decisions: Array) -> pa.Array:
        """Labels; if multilabel, a list of them for each row."""
        labels = pa.array(self.rule.classes)
        if decisions.ndim == 1:
            return labels.take(decisions)
        ends = np.append(0, decisions.sum(axis=1, dtype=np.int64).cumsum())
        return pa.ListArray.from_arrays(ends, labels.take(decisions.nonzero()[1]))


def _table(columns: list[tuple[str, Any]]) -> pa.Table:
    name, count = Counter(name for name, _ in columns).most_common(1)[0]
    if count > 1:
        raise DataError(
            f"The output would have two columns named {name!r}. Keep it once, or rename it in the "
            "data."
        )
    return pa.table(dict(columns))


def _kept(chunk: Chunk, name: str) -> pa.Array:
    if name not in chunk.extras:
        raise DataError(
            f"The data carries no column {name!r} to keep; it carries "
            f"{listed(kept_names(chunk.extras)) or 'none'}. Open or convert it with "
            f"{with_option_names('--keep')}."
        )
    values = chunk.extras[name]
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)
