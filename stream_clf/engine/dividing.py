"""Dividing the reducers that share a sequential pass, so that each worker runs some of them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.engine.plan import Reducer, Several, Viewed


def divide(reducer: Reducer[Any], most_parts: int) -> list[Reducer[Any]]:
    """Parts that each keep a run of the reducers inside, with the views around them."""
    count = _count(reducer)
    n_parts = min(most_parts, count)
    owners = [number * n_parts // count for number in range(count)]
    parts = (_pruned(reducer, iter([own == part for own in owners])) for part in range(n_parts))
    return [part for part in parts if part is not None]


def reunite(reducer: Reducer[Any], parts: Sequence[Reducer[Any]], summaries: Sequence[Any]) -> Any:
    """The reducer's summary, from those of its parts."""
    return _nested(reducer, itertools.chain.from_iterable(map(_flat, parts, summaries)))


def _count(reducer: Reducer[Any]) -> int:
    if isinstance(reducer, Several):
        return sum(map(_count, reducer.reducers))
    return _count(reducer.reducer) if isinstance(reducer, Viewed) else 1


def _pruned(reducer: Reducer[Any], wanted: Iterator[bool]) -> Reducer[Any] | None:
    if isinstance(reducer, Several):
        inner = [_pruned(each, wanted) for each in reducer.reducers]
        kept = [each for each in inner if each is not None]
        return Several(kept) if kept else None
    if isinstance(reducer, Viewed):
        viewed = _pruned(reducer.reducer, wanted)
        return None if viewed is None else replace(reducer, reducer=viewed)
    return reducer if next(wanted) else None


def _flat(reducer: Reducer[Any], summary: Any) -> Iterator[Any]:
    if isinstance(reducer, Several):
        yield from itertools.chain.from_iterable(map(_flat, reducer.reducers, summary))
    elif isinstance(reducer, Viewed):
        yield from _flat(reducer.reducer, summary)
    else:
        yield summary


def _nested(reducer: Reducer[Any], summaries: Iterator[Any]) -> Any:
    if isinstance(reducer, Several):
        return [_nested(each, summaries) for each in reducer.reducers]
    return _nested(reducer.reducer, summaries) if isinstance(reducer, Viewed) else next(summaries)
