"""The base class of live sources, which yield rows and errors in the order of arrival."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.columns import Columns
from stream_clf.data.schema import InputColumn
from stream_clf.engine.config import settings
from stream_clf.engine.mapping import map_on_threads
from stream_clf.engine.stop import Stop
from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Rows
from stream_clf.readers.options import ReadOptions

A = TypeVar("A")
T = TypeVar("T")

FIRST_ROWS = 1000  # they settle the columns of a new model


class Arrival(NamedTuple):
    """Rows that have arrived. A target is a position in `classes`, or -1 for no label.

    Row `i` is number `places[i]` of `where`, such as "a.csv, line". If the columns have moved since
    the last rows, `moves` has the new position of each, and `inputs` the range of each input.
    """

    chunk: Chunk
    classes: Array | None
    where: str
    places: Array
    moves: Array | None = None
    inputs: tuple[InputColumn, ...] = ()


# None says that the input is idle.
Event: TypeAlias = Arrival | RowError | None


@dataclass(kw_only=True)
class SourceSettings:
    """How a source is to be read.

    Attributes
    ----------
    like
        The columns of an earlier model. Without them, `begin` waits for the first rows.
    labelled
        False if labels are not needed, as in prediction.
    grows
        Whether the model can take new columns. `begin` clears it if the source has none to give.
    skips
        Whether the user of `events` goes on after a `RowError`.
    declared
        All the labels, if the user has named them.
    """

    options: ReadOptions
    stop: Stop
    like: Columns | None = None
    labelled: bool = True
    grows: bool = False
    skips: bool = False
    declared: Sequence[Any] | None = None
    origin: str = "The stream"


@dataclass(kw_only=True)
class Source(SourceSettings):
    """A subclass implements `begin` and `events`, and `current_columns` if it can grow.

    Attributes
    ----------
    most_width
        The most columns that the model has memory for.
    columns, sparse, first_rows, first_classes
        Set by `begin`. A table gives no `first_rows`, and `first_classes` only for a new model.
    notes, warnings
        As in a `Reader`, but they grow as rows arrive.
    """

    most_width: int = 2**24
    columns: Columns = field(init=False)
    sparse: bool = True
    first_rows: list[Rows] = field(default_factory=list)
    first_classes: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def begin(self) -> None:
        raise NotImplementedError

    def events(self) -> Iterator[Event]:
        raise NotImplementedError

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        """The columns so far, and the position of each in the rows, which have spare columns.

        `means` has the value that fills in for a missing one, for each column of the rows.
        """
        return self.columns, np.arange(self.columns.n_features)

    def finish(self) -> None:
        """Add the notes and warnings that count rows."""

    def no_rows(self, events: Iterable[Any]) -> Exception:
        """The error for input without a good row: the first among its events, if there is one."""
        errors = (event for event in events if isinstance(event, Exception))
        return next(errors, DataError(f"{self.origin} has no rows. Check its writer."))

    def several_labels(self) -> DataError:
        return DataError(
            f"{self.origin} has several labels a row, and a stream has one. "
            f"Use {with_option_names('fit --resume')}."
        )


def parsed_ahead(parse: Callable[[A], list[T]], items: Iterable[A | None]) -> Iterator[T | None]:
    """The results of `parse`, run on other threads, in order. None passes through.

    An error in `items` is raised only after the rows before it have been yielded.
    """

    def in_turn() -> Iterator[A | None]:
        try:
            yield from items
        except Exception:
            yield None
            raise

    for found in map_on_threads(parse, in_turn(), settings().threads):  # type: ignore[arg-type]
        yield from [None] if found is None else found
