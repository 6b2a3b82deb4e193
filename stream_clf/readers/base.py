"""The base class of readers, which turn raw data into chunks."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, checked
from stream_clf.data.columns import Columns, steps_of
from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import DENSE, HASHED, INDEXED, TABLE
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.options import ReadOptions, flag
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.registry import FORMATS

T = TypeVar("T")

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
    columns, notes, warnings
        Complete when `map` ends: the features, what was inferred, and what was changed or left out.
    corrections
        By a chunk's position, a function that corrects it for what later rows showed.
    """

    format: str
    files: Sequence[RawFile]
    options: ReadOptions
    like: Columns | None = None
    frame: Any = None
    labelled: bool = True
    columns: Columns = field(init=False, repr=False)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    corrections: dict[int, Consumer[Labelled]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.like is not None and "steps" in (self.like.recipe or {}):
            raise DataError(
                f"The earlier rows went through {steps_of(self.like.recipe)}, which reading a file "
                "cannot repeat. Read it like the untransformed data and apply the same fitted "
                "steps, or fit and save the steps with the model as a Pipeline."
            )
        for option in self.options.given():
            if option != "format" and option not in FORMATS[self.format].options:
                where = self.files and f"{self.files[0].name}, which is read as {self.format}"
                raise DataError(
                    f"{flag(option)} does not apply to {where or 'frames'}. Leave it out, or name "
                    f"another format with {with_option_names('--format')}."
                )

    @abstractmethod
    def map(self, consume: Consumer[T]) -> Generator[T]:
        """`consume(chunk, classes)` for every chunk, in order.

        It is called in the task that parsed the chunk, so on a cluster only its result travels.
        The values are not yet divided by `divisor`, so that a store can keep bytes as bytes.
        """

    def chunks(self) -> Generator[Labelled]:
        """The finished chunks, with their rows numbered, for a consumer other than a store."""
        divisor, offset = self.divisor, 0
        with contextlib.closing(self.map(_pair)) as pairs:
            for chunk, classes in pairs:
                chunk = replace(chunk, offset=offset)
                offset += chunk.n_rows
                yield divided(chunk, divisor, self.files[0].name) if divisor else chunk, classes

    @property
    def divisor(self) -> float | None:
        divide = self.setting("divide")
        return None if divide in (None, 1) else float(divide)

    def setting(self, option: str) -> Any:
        """An option's value. A reused recipe decides it, and the user may not contradict that."""
        given, like = getattr(self.options, option), self.like
        if like is None or (like.recipe is None and option != "n_features"):
            return given
        kept = like.n_features if option == "n_features" else (like.recipe or {}).get(option)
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
        if recipe and recipe["kind"] not in kinds:
            raise DataError(
                f"{self.files[0].name} is read as {self.format}, but the earlier data came from "
                f"{_READ_FROM.get(recipe['kind'], recipe['kind'])}. Use files of the same kind, or "
                f"correct the format with {with_option_names('--format')}."
            )

    def set_columns(self, width: int, kind: str, multilabel: bool = False, **entries: Any) -> None:
        """Set `columns` to `like`, or else to unnamed ones with a recipe of these entries."""
        recipe = {"kind": kind, **entries, **({"divide": self.divisor} if self.divisor else {})}
        columns = self.like or Columns(width, recipe=recipe)
        self.columns = replace(
            columns, multilabel=multilabel, hashed=columns.hashed or kind == HASHED
        )


def _pair(chunk: Chunk, classes: Array | None) -> Labelled:
    return chunk, classes


def pieces(chunk: Chunk, most_rows: int | None) -> Iterator[Chunk]:
    """Views of a chunk's rows, at most `most_rows` at a time."""
    step = most_rows or max(chunk.n_rows, 1)
    return (chunk.sliced(start, start + step) for start in range(0, chunk.n_rows, step))


def divided(chunk: Chunk, divisor: float, origin: str) -> Chunk:
    rows = chunk.rows
    with np.errstate(all="ignore"):
        if isinstance(rows, Csr):
            chunk = chunk.with_rows(rows._replace(values=rows.values / divisor))
        else:
            chunk = chunk.with_rows(rows / divisor)
    # Only a divisor below 1 can make a value overflow.
    return chunk if divisor >= 1 else checked(chunk, f"{origin}, divided by {divisor},")
