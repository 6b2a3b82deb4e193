"""Dividing the reducers that share a sequential pass, so that each worker runs some of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Reducer, Several, Summing, Viewed


def _ignore(chunk: Chunk) -> None:
    return None


_IDLE = Summing(_ignore, None)


def divide(reducer: Reducer[Any], most_parts: int) -> list[Reducer[Any]]:
    """Parts that each keep a run of the reducers inside. The others give a summary of None."""
    count = _count(reducer)
    n_parts = min(most_parts, count)
    owners = [number * n_parts // count for number in range(count)]
    return [_pruned(reducer, iter([own == part for own in owners])) for part in range(n_parts)]


def reunite(summaries: Sequence[Any]) -> Any:
    """The reducer's summary, from those of its parts. Only a `Several` can be in two of them."""
    found = [summary for summary in summaries if summary is not None]
    if len(found) > 1:
        return list(map(reunite, zip(*found, strict=True)))
    return found[0] if found else None


def _count(reducer: Reducer[Any]) -> int:
    if isinstance(reducer, Several):
        return sum(map(_count, reducer.reducers))
    return _count(reducer.reducer) if isinstance(reducer, Viewed) else 1


def _pruned(reducer: Reducer[Any], wanted: Iterator[bool]) -> Reducer[Any]:
    if isinstance(reducer, Several):
        inner = [_pruned(each, wanted) for each in reducer.reducers]
        return _IDLE if all(each is _IDLE for each in inner) else Several(inner)
    if isinstance(reducer, Viewed):
        viewed = _pruned(reducer.reducer, wanted)
        return _IDLE if viewed is _IDLE else replace(reducer, reducer=viewed)
    return reducer if next(wanted) else _IDLE
