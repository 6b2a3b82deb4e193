"""The base class of readers, which turn raw data into chunks."""

import contextlib
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, checked
from stream_clf.data.labels.classes import union
from stream_clf.data.recipe import DENSE, HASHED, INDEXED, TABLE, StoredRecipe
from stream_clf.data.schema import Columns, InputColumn
from stream_clf.engine.config import settings
from stream_clf.engine.mapping import map_on_threads
from stream_clf.engine.stop import Stop
from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions, flag
from stream_clf.readers.rawfile import RawFile

A = TypeVar("A")
T = TypeVar("T")

FIRST_ROWS = 1000  # of a stream, which settle the columns of a new model

# A chunk comes with the classes that its targets refer to, or None if it has no labels. Each
# chunk has its own, since tasks cannot know the labels that other tasks find.
Labelled: TypeAlias = tuple[Chunk, Array | None]
Consumer: TypeAlias = Callable[[Chunk, Array | None], T]

_READ_FROM = {
    INDEXED: "index:value pairs",
    HASHED: "hashed Vowpal Wabbit names",
    DENSE: "IDX or .npy",
    TABLE: "a table",
}


class ReadAgain(Exception):
    """Later rows belie the chunks so far. The next `map` of the same reader knows better."""


class Arrival(NamedTuple):
    """Rows that have arrived. A target is a position in `classes`, or -1 for no label.

    Row `i` is the `unit` number `places[i]` of `origin`. If the columns have moved since the last
    rows, `moves` has the new position of each, and `inputs` the range of each input.
    """

    chunk: Chunk
    classes: Array | None
    origin: str
    unit: str
    places: Array
    moves: Array | None = None
    inputs: tuple[InputColumn, ...] = ()

    def error(self, row: int, fault: str) -> RowError:
        return RowError(f"{self.origin}, {self.unit} {self.places[row]}: {fault}")


# None says that the input is idle.
Event: TypeAlias = Arrival | RowError | None


class Arrivals(NamedTuple):
    """The events of a stream, and what a new model starts from. A table gives no `first_rows`.

    Attributes
    ----------
    current_columns
        If the stream grows: the columns so far, and the position of each in the rows, which have
        spare ones. It takes, for each of those, the value that fills in a missing one.
    report_counts
        At the end, it adds the notes and warnings that count rows.
    """

    events: Iterator[Event]
    sparse: bool
    first_classes: Array
    first_rows: Sequence[Rows] = ()
    current_columns: Callable[[Array], tuple[Columns, Array]] | None = None
    report_counts: Callable[[], None] = lambda: None


@dataclass(kw_only=True)
class Streaming:
    """How rows are read as they arrive. The first `FIRST_ROWS` give the recipe, if none is known.

    Attributes
    ----------
    skips
        Whether the run goes on after a `RowError`.
    grows
        Whether the model can take new columns. The reader clears it if it has none to give.
    most_width
        The most columns that the model has memory for.
    declared
        All the labels, if the user has named them.
    texts, opened
        The text of each file, in a format of lines, and those so far by their names.
    while_buffering
        It gets the lines of the first file so far, while they are too few to give the recipe.
    """

    stop: Stop
    skips: bool = False
    grows: bool = False
    most_width: int = 2**24
    declared: Sequence[object] | None = None
    origin: str = "The stream"
    texts: Iterator[LiveText] = field(default_factory=lambda: iter(()))
    opened: dict[str, LiveText] = field(default_factory=dict)
    while_buffering: Callable[[bytes], None] = lambda lines: None

    def may_be_cut(self, origin: str, places: Array) -> Array:
        """Flags the rows that lack the end of their line."""
        return places > (self.opened[origin].n_whole_lines if origin in self.opened else np.inf)

    def no_rows_error(self, events: Iterable[object]) -> Exception:
        """The error for input without a good row: the first among its events, if there is one."""
        errors = (event for event in events if isinstance(event, Exception))
        return next(errors, DataError(f"{self.origin} has no rows. Check its writer."))

    def several_labels_error(self) -> DataError:
        return DataError(
            f"{self.origin} has several labels a row, and a stream has one. "
            f"Use {with_option_names('fit --resume')}."
        )


@dataclass
class Reader(ABC):
    """One read of some files, or of a frame. A format is a subclass that implements `map`.

    Attributes
    ----------
    like
        The columns of an earlier store or model, to be made again exactly. A model knows only
        `n_features`, `feature_names` and `recipe`, so the recipe must imply all the rest.
        Without a recipe, the earlier data were arrays.
    labelled
        False if the labels are not needed, as in prediction.
    stream
        It is set if the text is read as it arrives.
    columns, notes, warnings
        Complete when `map` ends: the features, what was inferred, and what was changed or left out.
    """

    format: str
    files: Sequence[RawFile]
    options: ReadOptions
    like: Columns | None = None
    frame: Any = None
    labelled: bool = True
    stream: Streaming | None = None
    columns: Columns = field(init=False, repr=False)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @abstractmethod
    def map(self, consume: Consumer[T]) -> Generator[T]:
        """`consume(chunk, classes)` for every chunk, in order.

        It is called in the task that parsed the chunk, so on a cluster only its result travels.
        The values are not yet divided by `divisor`, so that a store can keep bytes as bytes.
        """

    def map_finished(self, consume: Consumer[T]) -> Generator[T]:
        """As `map`, but with the values divided, and for text that arrives, as soon as it has."""
        if self.stream is None:
            origin = self.files[0].name if self.files else "The frame"
            yield from self.map(functools.partial(_consume_divided, consume, self.divisor, origin))
            return
        arrivals = self.arrivals(self.stream)
        for event in arrivals.events:
            if isinstance(event, RowError):
                raise event
            if event is not None:
                yield consume(event.chunk, event.classes)
        arrivals.report_counts()

    def chunks(self) -> Generator[Labelled]:
        """The finished chunks, with their rows numbered, for a consumer other than a store."""
        offset = 0
        pairs = self.map_finished(lambda chunk, classes: (chunk, classes))
        with contextlib.closing(pairs):
            for chunk, classes in pairs:
                yield chunk.numbered(offset, None), classes
                offset += chunk.n_rows

    def arrivals(self, stream: Streaming) -> Arrivals:
        """Read the first rows and set `columns`. The messages grow as the events are taken."""
        chunks = self.chunks()
        first = list(itertools.islice(chunks, 1))
        if self.columns.multilabel:
            raise stream.several_labels_error()
        stream.grows = False

        def events() -> Iterator[Event]:
            with contextlib.closing(chunks):
                for chunk, classes in itertools.chain(first, chunks):
                    if stream.stop.requested:
                        return
                    yield Arrival(chunk, classes, stream.origin, "row", chunk.ids + 1)

        rows = [chunk.sliced(0, FIRST_ROWS).rows for chunk, _ in first]
        classes = union(classes for _, classes in first if classes is not None)
        return Arrivals(events(), any(isinstance(own, Csr) for own in rows), classes, rows)

    @property
    def divisor(self) -> float | None:
        divide = self.setting("divide")
        return None if divide in (None, 1) else float(divide)

    def setting(self, option: str) -> Any:
        """An option's value. A reused recipe decides it, and the user may not contradict that."""
        given, like = getattr(self.options, option), self.like
        if like is not None and option == "n_features":
            kept: object = like.n_features
        elif like is not None and like.recipe is not None:
            kept = like.recipe.setting(option)
        else:
            return given
        if given is not None and given != kept:
            raise DataError(
                f"{flag(option)} is {given}, but the earlier data were read "
                f"{'without it' if kept is None else f'with {kept}'}, and their recipe is reused "
                "unchanged. Leave it out."
            )
        return kept

    def require_recipe(self, *kinds: str) -> None:
        """Refuse to reuse a recipe of a kind that this format cannot make."""
        recipe = self.like and self.like.recipe
        if recipe and recipe.kind not in kinds:
            raise DataError(
                f"{self.files[0].name} is read as {self.format}, but the earlier data came from "
                f"{_READ_FROM.get(recipe.kind, recipe.kind)}. Use files of the same kind, or "
                f"correct the format with {with_option_names('--format')}."
            )

    def set_columns(
        self, width: int, kind: str, multilabel: bool = False, **entries: object
    ) -> None:
        """Set `columns` to `like`, or else to unnamed ones with a recipe of these entries."""
        recipe = {"kind": kind, **entries, **({"divide": self.divisor} if self.divisor else {})}
        columns = self.like or Columns(width, recipe=StoredRecipe(recipe))
        self.columns = replace(
            columns, multilabel=multilabel, hashed=columns.hashed or kind == HASHED
        )


def _consume_divided(
    consume: Consumer[T], divisor: float | None, origin: str, chunk: Chunk, classes: Array | None
) -> T:
    return consume(divided(chunk, divisor, origin), classes)


def divided(chunk: Chunk, divisor: float | None, origin: str) -> Chunk:
    if divisor is None:
        return chunk
    rows = chunk.rows
    with np.errstate(all="ignore"):
        if isinstance(rows, Csr):
            chunk = chunk.with_rows(rows._replace(values=rows.values / divisor))
        else:
            chunk = chunk.with_rows(rows / divisor)
    # Only a divisor below 1 can make a value overflow.
    return chunk if divisor >= 1 else checked(chunk, f"{origin}, divided by {divisor},")


def parse_ahead(parse: Callable[[A], list[T]], items: Iterable[A | None]) -> Iterator[T | None]:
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
