"""Fits as plans: generators that ask for passes, and so can share them.

    def fit_means(schema) -> Plan[Array]:
        moments = yield Pass(MomentsOf(schema), "moments")
        return moments.mean

A plan never sees the dataset. `together` joins plans so that each read of a chunk serves them
all, and `viewed` shows a plan other rows or labels. One-vs-rest, cross-validation and model
comparison are built from those two.
"""

import functools
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from stream_clf.chunk import Chunk
from stream_clf.engine.loader import Step
from stream_clf.engine.row_orders import (
    AnyOrder,
    Columns,
    Derived,
    FirstBuffer,
    RowOrder,
    is_sample,
    is_sequential,
)
from stream_clf.engine.threads import TaskThreads, task_threads

S = TypeVar("S")
T = TypeVar("T")


class Reducer(Protocol[S]):
    """Turns chunks into a summary that `merge` can combine. It is pickled to reach workers.

    It may have a method `finish(summary)`, which a task calls after its last chunk.
    """

    def start(self) -> S:
        """A new summary of no rows."""

    def add(self, summary: S, chunk: Chunk) -> S:
        """The summary with this chunk in it. It may be changed in place: one task owns it.

        The chunks of a `Shuffled` order come from `gather_runs`, so their rows are `Scattered`.
        """


def finished(reducer: Reducer[S], summary: S) -> S:
    return reducer.finish(summary) if hasattr(reducer, "finish") else summary


def merge(left: Any, right: Any) -> Any:
    """Summaries merge by their own `merge`; tuples and lists item by item; numbers add."""
    if hasattr(left, "merge"):
        return left.merge(right)
    if isinstance(left, tuple | list):
        items = [merge(a, b) for a, b in zip(left, right, strict=True)]
        return getattr(left, "_make", type(left))(items)
    return None if left is None else left + right


def merge_in_pairs(summaries: Iterable[Any]) -> Any:
    """Merge neighbours, then neighbouring pairs and so on, as the summaries come.

    The shape of that tree depends on their number alone, so every executor rounds alike.
    """
    pending: list[Any] = []
    for count, summary in enumerate(summaries, 1):
        pending.append(summary)
        del summary  # or it would outlive its merge
        for _ in range((count & -count).bit_length() - 1):
            pending[-2:] = [merge(*pending[-2:])]
    return functools.reduce(lambda right, left: merge(left, right), reversed(pending))


@dataclass(frozen=True)
class Pass:
    """A plan's request for a read of the data. The name shows in progress bars and dashboards."""

    reducer: Any
    name: str
    order: RowOrder = AnyOrder()  # noqa: RUF009

    def through(self, view: Step) -> "Pass":
        """The same request for the chunks that `view` gives."""
        if not isinstance(self.order, Derived):
            return replace(self, reducer=Viewed(self.reducer, view))
        make = functools.partial(_derive_from_view, self.order.make, view)
        return replace(self, order=replace(self.order, make=make))


def _derive_from_view(make: Callable[[Chunk], Columns], view: Step, chunk: Chunk) -> Columns:
    chunk = view(chunk)
    return make(chunk) if chunk.n_rows else {}


Plan: TypeAlias = Generator[Pass, Any, T]


def summarise(reducer: Reducer[S], name: str) -> Plan[S]:
    """The plan of one pass."""
    summary: S = yield Pass(reducer, name)
    return summary


def immediately(result: T) -> Plan[T]:
    """The plan of no passes."""
    yield from ()
    return result


@dataclass(frozen=True)
class Done(Generic[T]):
    """A plan has ended, with this result."""

    result: T


def advance(plan: Plan[T], answer: Any = None) -> Pass | Done[T]:
    """Give a plan the answer to its last request, and run it up to its next one or its end."""
    try:
        return plan.send(answer)
    except StopIteration as stop:
        return Done(stop.value)


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Run plans side by side. Those that ask for the same order of rows share a pass."""
    states = [advance(plan) for plan in plans]
    while waiting := {n: state for n, state in enumerate(states) if isinstance(state, Pass)}:
        first = min(waiting.values(), key=lambda request: request.order.priority)
        served = [n for n, request in waiting.items() if request.order == first.order]
        threads = task_threads(1) if is_sequential(first.order) else TaskThreads(1)
        reducer = Several([waiting[n].reducer for n in served], threads)
        answers = yield replace(first, reducer=reducer)
        for n in served:
            states[n] = advance(plans[n], answers.pop(0))
    return [state.result for state in states if isinstance(state, Done)]


def in_waves(plans: Sequence[Plan[T]], most: int) -> Plan[list[T]]:
    """Like `together`, but with at most so many plans running at once."""
    results: list[T] = []
    for start in range(0, len(plans), most):
        results += yield from together(plans[start : start + most])
    return results


def viewed(plan: Plan[T], view: Step) -> Plan[T]:
    """Show a plan each chunk through `view`, which may drop rows and keeps their `ids`."""
    return relayed(plan, lambda request: request.through(view))


def alongside(
    plan: Plan[T], reducer_for: Callable[[RowOrder], Reducer[S]], order: RowOrder
) -> Plan[tuple[T, S]]:
    """The plan's result, and a summary from the first of its passes that can stand for `order`.

    Any even pass over chunks stands for a sample. If there is none, the summary takes its own.
    """
    summaries: list[S] = []
    state = advance(plan)
    while isinstance(state, Pass):
        too_few = is_sample(state.order) and not is_sample(order)
        if summaries or too_few or isinstance(state.order, Derived | FirstBuffer):
            state = advance(plan, (yield state))
        else:
            answers = yield replace(
                state, reducer=Several([state.reducer, reducer_for(state.order)])
            )
            summaries.append(answers.pop())
            state = advance(plan, answers.pop())
    if not summaries:
        summaries.append((yield Pass(reducer_for(order), "count", order)))
    return state.result, summaries[0]


def quietly(plan: Plan[T]) -> Plan[T]:
    """A plan without its warnings. Those of plans that share its passes are left alone."""
    answer = None
    while True:
        with warnings.catch_warnings(action="ignore"):
            state = advance(plan, answer)
        if isinstance(state, Done):
            return state.result
        answer = yield state


def relayed(plan: Plan[T], relay: Callable[[Pass], Pass]) -> Plan[T]:
    """A plan whose requests each go through `relay`."""
    state = advance(plan)
    while isinstance(state, Pass):
        state = advance(plan, (yield relay(state)))
    return state.result


@dataclass(frozen=True)
class Several:
    """Reducers that share each chunk. The summary is the list of theirs.

    A sequential pass is a single task, so there they divide its `threads` among them.
    """

    reducers: Sequence[Reducer[Any]]
    threads: TaskThreads = TaskThreads(1)  # noqa: RUF009

    def start(self) -> list[Any]:
        return self.threads.map(lambda reducer: reducer.start(), self.reducers)

    def add(self, summary: list[Any], chunk: Chunk) -> list[Any]:
        pairs = list(zip(self.reducers, summary, strict=True))
        return self.threads.map(lambda pair: pair[0].add(pair[1], chunk), pairs)

    def finish(self, summary: list[Any]) -> list[Any]:
        return list(map(finished, self.reducers, summary))


class Listed(list[T]):
    def merge(self, other: "Listed[T]") -> "Listed[T]":
        return Listed(self + other)


@dataclass(frozen=True)
class Listing(Generic[T]):
    """The reducer that lists a function of each chunk."""

    function: Callable[[Chunk], T]

    def start(self) -> Listed[T]:
        return Listed()

    def add(self, summary: Listed[T], chunk: Chunk) -> Listed[T]:
        summary.append(self.function(chunk))
        return summary


@dataclass(frozen=True)
class Summing(Generic[T]):
    """The reducer that merges a function of each chunk. `zero` is the summary of no rows."""

    function: Callable[[Chunk], T]
    zero: T

    def start(self) -> T:
        return self.zero

    def add(self, summary: T, chunk: Chunk) -> T:
        merged: T = merge(summary, self.function(chunk))
        return merged


@dataclass(frozen=True)
class Viewed:
    """A reducer that sees chunks through a view."""

    reducer: Reducer[Any]
    view: Step

    def start(self) -> Any:
        return self.reducer.start()

    def add(self, summary: Any, chunk: Chunk) -> Any:
        chunk = self.view(chunk)
        return self.reducer.add(summary, chunk) if chunk.n_rows else summary

    def finish(self, summary: Any) -> Any:
        return finished(self.reducer, summary)


@dataclass(frozen=True)
class Lasting(Viewed):
    """A view that all the later passes of a plan have too, and that makes rows of this `growth`.

    It is applied in loading, and so once to a kept chunk. Inside a reducer of another kind it
    cannot be. It then copies `most_rows` at a time, since a shuffle buffer can be large.
    """

    growth: float
    most_rows: int

    def add(self, summary: Any, chunk: Chunk) -> Any:
        return functools.reduce(super().add, chunk.pieces(self.most_rows), summary)
