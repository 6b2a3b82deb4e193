"""What a reader of raw files is given, and what it gives back.

A format is a module with `def ingest(job: Job) -> Ingested`.
"""

import codecs
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from stream_clf.chunk import MAX_FEATURES
from stream_clf.formats.rawfile import RawFile
from stream_clf.formats.store.manifest import Columns
from stream_clf.formats.store.parts import Part, PartSink

Column: TypeAlias = str | int  # a header, or a position from 1


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `convert` and `open_dataset` that say how to read. See `convert`."""

    format: str | None = None
    encoding: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    divide: float | None = None
    hash_bits: int | None = None
    chunk_rows: int | None = None
    # IDX, .npy, svmlight and Vowpal Wabbit
    labels_file: Any = None  # a format gets a list of RawFile
    n_features: int | None = None
    zero_based: bool | None = None
    multilabel: bool | None = None
    # Tables
    label: Column | None = None
    weight: Column | None = None
    drop: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    text: Sequence[Column] = ()
    keep: Sequence[Column] = ()

    def __post_init__(self) -> None:
        if self.divide is not None and not 0 < self.divide < math.inf:
            raise ValueError(f"divide must be a positive number, not {self.divide}.")
        limits = {"chunk_rows": 2**62, "n_features": MAX_FEATURES, "hash_bits": 30}
        for name, most in limits.items():
            value = getattr(self, name)
            whole = isinstance(value, numbers.Integral)
            if value is not None and not (whole and 1 <= value <= most):
                raise ValueError(f"{name} must be an integer from 1 to {most:,}, not {value!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"encoding must be a name such as latin-1 or utf-16, not {self.encoding!r}."
            ) from None

    def given(self) -> list[str]:
        """The names of the options that are set."""
        blank, empty = vars(ReadOptions()), (None, (), [], {})
        return [name for name, value in vars(self).items() if value not in (blank[name], *empty)]


def flag(option: str) -> str:
    """An option as the command line and Python spell it, for messages."""
    return f"--{option.replace('_', '-')} ({option}=)"


@dataclass(frozen=True)
class Job:
    """Raw data on its way into a store.

    Attributes
    ----------
    files
        In order. Empty if the data is a `frame`.
    like
        The columns of an earlier store or model, to be made again exactly. A model knows only
        `n_features`, `feature_names` and `recipe`, so the recipe must imply all the rest.
        Without a recipe, the earlier data were arrays.
    labelled
        False if the labels are not needed, as in prediction.
    """

    format: str
    files: Sequence[RawFile]
    options: ReadOptions
    like: Columns | None
    sink: PartSink
    frame: Any = None
    labelled: bool = True


@dataclass(frozen=True)
class Ingested:
    """The parts written, in order, and what to tell the user.

    `notes` say what was inferred. `warnings` say what was not taken as it stood.
    """

    parts: list[Part]
    columns: Columns
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
