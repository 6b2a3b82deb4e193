"""An ordered list of chunk loaders, and what is known of the whole."""

import contextlib
import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.labels.classes import listed
from stream_clf.data.loaders import filtered
from stream_clf.data.preview import first_rows, rows_frame
from stream_clf.data.row_order import FRAMES, changes_order, comes_from, unordered_error
from stream_clf.data.schema import Schema
from stream_clf.data.splits import (
    Split,
    describe_split,
    hold_out,
    numbered_rows,
    splitting_footprint,
)
from stream_clf.display import require_pandas
from stream_clf.engine.budget import Footprint, model_allowance, require
from stream_clf.engine.config import settings
from stream_clf.engine.graph import Upstream, lazy_array
from stream_clf.engine.loader import Loader, Step, numbered
from stream_clf.engine.passes import Passes
from stream_clf.engine.plan import Plan, Reducer, summarise
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.location import Location
from stream_clf.wording import counted, printable, shown

T = TypeVar("T")

_NAMED_COLUMNS = 6  # in the repr
_RESULTS_PER_THREAD = 4  # one being made, one waiting, and the copies that their user makes


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows and labels of any size, read a chunk at a time.

    Get one from `convert`, `open_dataset`, `write_dataset` or `stream_clf.synthetic`, and pass it
    wherever X is expected. Its public members are `n_rows`, `n_features`, `shape`, `classes`,
    `feature_names`, `head`, `split` and `to_dask`; the others are internal.
    """

    loaders: tuple[Loader, ...]
    schema: Schema
    graph: Upstream = field(default_factory=Upstream)  # computes the loaders' inputs
    store: Location | None = None  # set while these are exactly the rows of a lasting store
    lazy: bool = True  # results for these rows are Dask arrays
    note: str = ""  # how a split chose these rows, unless at random

    @classmethod
    def of(cls, loaders: Sequence[Loader], schema: Schema, **more: Any) -> "Dataset":
        """Number the loaders' rows, and enter their count and size in the schema."""
        loaders = numbered(loaders)
        n_rows = sum(loader.n_rows for loader in loaders)
        row_bytes = sum(loader.nbytes for loader in loaders) / max(n_rows, 1)
        return cls(loaders, replace(schema, n_rows=n_rows, row_bytes=row_bytes), **more)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.schema.n_rows

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.schema.n_features

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.n_rows, self.n_features

    @property
    def classes(self) -> Array | None:
        """The sorted labels, or None if the rows have none."""
        return self.schema.classes

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, or None if they have none."""
        return None if self.schema.feature_names is None else list(self.schema.feature_names)

    def __len__(self) -> int:
        return self.n_rows

    def __dir__(self) -> list[str]:
        facts = ["classes", "feature_names", "n_features", "n_rows", "shape"]
        return [*facts, "head", "split", "to_dask"]

    def __repr__(self) -> str:
        schema = self.schema
        layout = f"{'sparse' if schema.sparse else 'dense'} {schema.dtype}"
        facts = filter(None, [layout, self.note])
        lines = [f"<Dataset {self.n_rows:,} x {self.n_features:,}, {', '.join(facts)}"]
        lines.append(f"origin: {printable(schema.origin)}")
        if self.classes is None:
            lines.append("no labels")
        else:
            kind = counted(len(self.classes), "label" if schema.multilabel else "class")
            lines.append(f"{kind}: {listed(self.classes)}")
        if schema.feature_names is not None:
            names = [shown(schema.name_of(j)) for j in range(min(self.n_features, _NAMED_COLUMNS))]
            n_more = self.n_features - len(names)
            more = f" and {n_more:,} more" if n_more else ""
            lines.append(f"columns: {', '.join(names)}{more}")
        return "\n  ".join(lines) + ">"

    def head(self, n: int = 5) -> Any:
        """The first rows as a model sees them, and their labels. Only their chunks are read.

        Parameters
        ----------
        n : int
            The most rows to give.

        Returns
        -------
        pandas.DataFrame
            The features, and then the label. Of over 1,000 sparse columns, only those in which
            these rows have a value.
        """
        check_integer("n", n, 0, 2**62)
        require_pandas()
        needed = min(n, self.n_rows)
        what = f"A frame of {needed:,} rows"
        require(Footprint(int(needed * self.schema.row_bytes)), what, "Take fewer rows")
        first = self.derived([each for each in self.loaders if each.offset < max(needed, 1)])
        with first.mapped(functools.partial(first_rows, n), "head") as chunks:
            return rows_frame(list(chunks), n, self.schema)

    def split(
        self, holdout: float = 0.2, random_state: int = 0, *, ordered: bool = False
    ) -> tuple["Dataset", "Dataset"]:
        """Split the rows into a training set and a test set, by default at random.

        If they were read with `time`, the test rows are the latest. With `group`, each group stays
        on one side. With both, a group that spans the cut loses its rows on one side, and a warning
        counts them. Only these splits read the rows.

        Parameters
        ----------
        holdout : float
            The share of test rows; in a random split, the chance of each row to be one.
        random_state : int
            Draws the rows or the groups. The chunking has no effect on a split.
        ordered : bool
            Test on the last rows. A `time` column takes precedence.

        Returns
        -------
        train : Dataset
            The rows to fit on.
        test : Dataset
            The held-out rows.
        """
        train, test, kind = self.held_out(holdout, random_state, ordered)
        if n_left_out := self.n_rows - train.n_rows - test.n_rows:
            warnings.warn(f"The rows are split {describe_split(kind, n_left_out)}.", stacklevel=2)
        return train, test

    def to_dask(self) -> tuple[Any, Any]:
        """The rows and labels as lazy Dask arrays.

        Returns
        -------
        X : dask.array.Array
            With `scipy.sparse.csr_array` blocks if the rows are sparse. Values are float64, or
            the stored type where all chunks share one.
        y : dask.array.Array or None
            The labels; an indicator matrix if multilabel.
        """
        from scipy.sparse import csr_array

        dtype, classes = np.dtype(self.schema.dtype), self.classes
        shape = (0, self.n_features)
        meta = csr_array(shape, dtype=dtype) if self.schema.sparse else np.empty(shape, dtype)
        X = self.lazy_array(functools.partial(_matrix_of, dtype), meta, "rows")
        if classes is None:
            return X, None
        if self.schema.multilabel:
            meta = np.empty((0, len(classes)), np.uint8)
            return X, self.lazy_array(operator.attrgetter("labels"), meta, "labels")
        return X, self.lazy_array(functools.partial(_labels_of, classes), classes[:0], "labels")

    def passes(self, footprint: Footprint, keep: bool = True) -> Passes:
        return Passes(self.loaders, self.graph, footprint, keep)

    def reduce(self, reducer: Reducer[T], name: str) -> T:
        """One pass, which keeps no chunks."""
        return self.run(summarise(reducer, name))

    def run(self, plan: Plan[T], footprint: Footprint | None = None) -> T:
        """The result of a plan of few passes, which keeps no chunks."""
        with self.passes(footprint or Footprint(), keep=False) as passes:
            return passes.run(plan)

    @contextlib.contextmanager
    def mapped(self, function: Callable[[Chunk], T], name: str) -> Iterator[Iterator[T]]:
        """The results of `function` on each chunk, in order, as they come."""
        with self.passes(Footprint(), keep=False) as passes:
            yield passes.map(function, name)

    def lazy_array(self, function: Callable[[Chunk], object], meta: object, name: str) -> Any:
        return lazy_array(self.loaders, self.graph, function, meta, name)

    def per_row(self, function: Callable[[Chunk], Array], meta: Array, name: str) -> Any:
        """A result for each row: lazy or NumPy, as the input was. `meta` is an empty one."""
        data = self.cut_for_results(meta.itemsize * math.prod(meta.shape[1:]))
        if self.lazy:
            return data.lazy_array(function, meta, name)
        out = np.empty((self.n_rows, *meta.shape[1:]), meta.dtype)
        with data.mapped(function, name) as blocks:
            for loader, block in zip(data.loaders, blocks, strict=True):
                out[loader.offset : loader.offset + loader.n_rows] = block
        return out

    def cut_for_results(self, row_bytes: int) -> "Dataset":
        """The same rows, in chunks whose results fit the budget at `row_bytes` for each row."""
        # Dask computes an array from a frame apart from that frame, and so apart from its keys.
        of_frames = any(comes_from(array, FRAMES) for array in self.graph.arrays)
        if of_frames and changes_order(self.to_dask()[0]):
            raise unordered_error("X", ". Assign or write the results of the frame with its keys")
        room = result_room()
        loaders: list[Loader] = []
        for loader in self.loaders:
            # Each piece reads its whole chunk, so results smaller than that would save little.
            loaders += loader.cut(math.ceil(loader.n_rows * row_bytes / max(room, loader.nbytes)))
        return self if len(loaders) == len(self.loaders) else self.derived(loaders)

    def then(self, step: Step, growth: float | None = None, **schema_changes: Any) -> "Dataset":
        """These rows after a step. `growth` is the ratio of sizes, if it makes new rows."""
        if growth is not None:
            schema_changes.setdefault("dtype", "float64")
        loaders = [loader.then(step, growth) for loader in self.loaders]
        return self.derived(loaders, **schema_changes)

    def derived(self, loaders: Sequence[Loader], **schema_changes: Any) -> "Dataset":
        schema = replace(self.schema, **schema_changes)
        return Dataset.of(loaders, schema, graph=self.graph, lazy=self.lazy)

    def held_out(self, share: float, seed: int, ordered: bool) -> tuple["Dataset", "Dataset", str]:
        """The training rows, the test rows, and the kind of split."""
        plan = hold_out(self.schema, share, seed, ordered)
        splits = self.run(plan, splitting_footprint(self.schema, 1))
        [split] = splits.each
        if split.by_number:
            runs = (np.arange(each.n_rows) + each.offset for each in self.loaders)
            counts = [split.sizes(numbered_rows(ids)) for ids in runs]
        else:
            with self.mapped(split.sizes, "split") as sizes:
                counts = list(sizes)
        note = "" if splits.kind == "random" else f"split by {splits.kind}"
        sides = []
        for side in range(2):
            sized = zip(self.loaders, counts, strict=True)
            loaders = [_side_of(loader, split, side, int(count[side])) for loader, count in sized]
            sides.append(replace(self.derived(loaders), note=note))
        if not all(rows.n_rows for rows in sides):
            raise DataError(
                f"A holdout of {share} leaves one side of {self.schema.origin} without rows, as "
                f"it has only {self.n_rows:,}. Use more data, or another share."
            )
        return sides[0], sides[1], splits.kind


def _side_of(loader: Loader, split: Split, side: int, n_rows: int) -> Loader:
    """The loader's training rows (side 0) or test rows (side 1)."""
    if split.by_number:
        picker = functools.partial(_picks, split, side, loader.offset, loader.n_rows)
        return loader.only(picker, n_rows)
    return filtered(loader, functools.partial(_on_side, split, side), n_rows)


def _on_side(split: Split, side: int, chunk: Chunk) -> Array:
    return split.sides(chunk)[side]


def _picks(split: Split, side: int, offset: int, n_rows: int) -> Array:
    return np.flatnonzero(_on_side(split, side, numbered_rows(np.arange(n_rows) + offset)))


def result_room() -> int:
    """The bytes that the result of one task may take."""
    return model_allowance() // (_RESULTS_PER_THREAD * (settings().threads + 1))


def _matrix_of(dtype: np.dtype[np.generic], chunk: Chunk) -> Any:
    return to_matrix(chunk.rows).astype(dtype)  # a copy, which the user may write to


def _labels_of(classes: Array, chunk: Chunk) -> Array:
    labels: Array = classes[chunk.labels]
    return labels
