"""Opening files, pipes, frames or stores as a live source for a model."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.engine.stop import Stop, Stopped
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.linear.dynamic import DynamicMethod
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers import sources
from stream_clf.readers.live import opening
from stream_clf.readers.live.base import Source, SourceSettings
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.pipe import Pipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.store.joining import as_one, stores_among


@contextlib.contextmanager
def open_source(
    source: Any,
    method: Any,
    earlier: FittedPipeline | None,
    skip_bad_lines: bool,
    classes: Any,
    storage: StorageOptions,
    read_options: dict[str, Any],
    outputs: Sequence[PathLike | None],
) -> Iterator[Source]:
    """Within the context, a signal only ends the input. Its usual handler runs afterwards."""
    if not isinstance(method, IncrementalMethod):
        raise ValueError(
            f"A {method.title} needs all rows at once, and cannot learn from a stream. Use a model "
            "that has partial_fit, such as dynamic, sgd-logistic, multinomial-nb or lda."
        )
    method.check_settings()
    options, like = ReadOptions(**read_options), earlier.columns if earlier else None
    grows = isinstance(method, DynamicMethod) and not (earlier and earlier.steps)
    with Stop() as stop, contextlib.suppress(Stopped), contextlib.ExitStack() as cleanup:
        settings = SourceSettings(
            options=options, stop=stop, like=like, grows=grows, skips=skip_bad_lines
        )
        settings.declared = None if classes is None else list(classes)
        if isinstance(source, io.TextIOBase):
            raise TypeError('Open the file for bytes, with "rb". For sys.stdin, pass "-".')
        if isinstance(source, io.IOBase):
            name = str(getattr(source, "name", "")) or "The stream"
            _check_outputs([Location(name)], outputs)
            pipe = Pipe(source, name)  # type: ignore[arg-type]
            yield opening.of_files([RawFile(Location(name), name, pipe)], settings, cleanup)
        elif (frames := _frames_in(source)) is not None:
            yield opening.of_frames(frames, settings)
        else:
            with stop.at_once():  # opening a named pipe waits for its writer
                found = cleanup.enter_context(sources.opened(source, options, storage, spool=False))
            files, settings.options = found
            _check_outputs([file.stored for file in files], outputs)
            if stores := [source] if isinstance(source, Dataset) else stores_among(files):
                yield opening.of_dataset(as_one(stores, like, options, to_write=False), settings)
            else:
                yield opening.of_files(files, settings, cleanup)


def _frames_in(source: Any) -> Iterable[Any] | None:
    """None for paths and datasets."""
    if hasattr(source, "columns"):
        return [source]
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], Mapping):  # a dict for each row: one frame
            return [source]
        return source if source and hasattr(source[0], "columns") else None
    return source if isinstance(source, Iterable) and not isinstance(source, str) else None


def _check_outputs(inputs: Sequence[Location], outputs: Sequence[PathLike | None]) -> None:
    taken = {os.path.realpath(file.url) for file in inputs}
    for output in outputs:
        if output in (None, "-"):
            continue
        if (path := os.path.realpath(output or "")) in taken:
            raise ValueError(
                f"The output {output} is also an input, or named twice. Name another file."
            )
        taken.add(path)
