"""The rows of a Dask frame, made a partition at a time by the task that has the partition."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.engine.config import config, settings
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class Preparation:
    """What turns a partition into the rows that a model takes. It travels to the workers."""

    stages: tuple[Callable[[Any], Dataset], ...] = ()
    memory: int = field(default_factory=lambda: settings().memory)

    def __call__(self, frame: Any) -> Dataset:
        rows: Dataset = functools.reduce(lambda rows, stage: stage(rows), self.stages, frame)
        return rows

    @contextlib.contextmanager
    def applied(self, number: int, partition: Any, threads: int = 1) -> Iterator[Dataset]:
        """The rows of a partition. A task takes one thread for them, as Dask runs other tasks."""
        with config(self.memory, threads, progress=False):
            try:
                yield self(partition)
            except DataError as error:
                raise DataError(f"Partition {number} of the frame: {error}") from None


@dataclass(frozen=True, eq=False)
class Partitioned:
    """Rows that have not been read. A made-up row, `sample`, finds wrong columns at once."""

    frame: Any
    sample: Any
    prepare: Preparation = field(default_factory=Preparation)

    def then(self, stage: Callable[[Any], Dataset]) -> "Partitioned":
        prepare = replace(self.prepare, stages=(*self.prepare.stages, stage))
        return Partitioned(self.frame, stage(self.sample), prepare)

    def per_row(self, function: Callable[[Chunk], Array], meta: Array, name: str) -> Any:
        """Like `Dataset.per_row`: a lazy array, with a block for each partition."""
        from stream_clf.data.frame_array import FrameArray

        block = functools.partial(_block, self.prepare, function, meta)
        return FrameArray.of(self.frame, block, meta, name)


def _block(
    prepare: Preparation, function: Callable[[Chunk], Array], meta: Array, number: int, frame: Any
) -> Array:
    if not len(frame):
        return meta
    with prepare.applied(number, frame) as rows:
        block: Array = rows.per_row(function, meta, "predict")
        return block


class DeferredDataset(Dataset):
    """A `Dataset` of partitioned rows, which are read when it is first used as one."""

    partitioned: Partitioned | None = None

    @classmethod
    def over(cls, rows: Partitioned) -> Dataset:
        data = object.__new__(cls)
        vars(data).update(partitioned=rows)
        return data

    def __getattr__(self, name: str) -> Any:
        if self.partitioned is not None and name in self.__dataclass_fields__:
            vars(self).update(vars(self.partitioned.prepare(self.partitioned.frame)))
        return object.__getattribute__(self, name)
