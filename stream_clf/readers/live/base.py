"""What every live source is: rows in the order of arrival, and the faults of those between them."""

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
from stream_clf.flags import spelled
from stream_clf.kernels.rows import Array, Rows
from stream_clf.readers.options import ReadOptions

A = TypeVar("A")
T = TypeVar("T")

FIRST_ROWS = 1000  # they settle the columns of a new model


class Arrival(NamedTuple):
    """Some rows. A target counts in `classes`, and is -1 for a row without a label.

    Row `i` is number `places[i]` of `where`, such as "a.csv, line". If the columns have moved since
    the last rows, `moves` has the new place of each, and `inputs` their runs.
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
class Terms:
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
class Source(Terms):
    """A subclass gives `begin` and `events`, and more if it can grow.

    Attributes
    ----------
    most_width
        What the model has memory for.
    columns, sparse, first_rows, first_classes
        Set by `begin`. The last two are known only if it waits, and the rows only without a table.
    notes, warnings
        Those of a `Reader`, but they grow as rows arrive.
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
        """The columns as they are now, and where each stands in the rows, which have spare ones.

        `means` has what a missing value is taken for, in each column of the rows.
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
            f"Use {spelled('fit --resume')}."
        )


def parsed_ahead(parse: Callable[[A], list[T]], items: Iterable[A | None]) -> Iterator[T | None]:
    """What `parse` finds, on other threads. An error in `items` waits for the rows before it."""

    def in_turn() -> Iterator[A | None]:
        try:
            yield from items
        except Exception:
            yield None
            raise

    for found in map_on_threads(parse, in_turn(), settings().threads):  # type: ignore[arg-type]
        yield from [None] if found is None else found
