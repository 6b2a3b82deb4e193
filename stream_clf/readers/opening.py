"""The reader of files or pipes whose rows are wanted as they come."""

import contextlib
import itertools
from collections.abc import Generator, Sequence
from dataclasses import replace

from stream_clf.data.schema import Columns
from stream_clf.readers import registry
from stream_clf.readers.base import FIRST_ROWS, Reader, Streaming
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sources import spooled


def open_files(
    files: Sequence[RawFile],
    options: ReadOptions,
    like: Columns | None,
    labelled: bool,
    stream: Streaming,
    cleanup: contextlib.ExitStack,
) -> Reader:
    """Text to be learnt, or from a pipe, is read as it arrives. Other pipes are copied to disk."""
    stream.origin, in_order = files[0].name, labelled or any(file.pipe for file in files)
    with stream.stop.at_once():
        if not (in_order and registry.FORMATS[registry.format_by_first_line(files, options)].lines):
            files = [spooled(file, cleanup) for file in files]
            return registry.reader_for(None, files, options, labelled, like)
    texts = cleanup.enter_context(contextlib.closing(_texts(files, options.encoding, stream)))
    first, decoded = next(texts), replace(options, encoding=None)
    first.while_waiting = stream.while_buffering
    stream.texts = itertools.chain([first], texts)
    if registry.named_format(files, options):
        name = registry.format_of(files, options, like)
    else:
        head, _ = first.first_lines(FIRST_ROWS if like is None else 1, FIRST_ROWS)
        name = registry.format_of([first.as_file(head)], decoded, like) if head.strip() else "csv"
    reader = registry.reader_for(None, files, replace(decoded, format=name), labelled, like)
    reader.stream = stream
    return reader


def _texts(
    files: Sequence[RawFile], encoding: str | None, stream: Streaming
) -> Generator[LiveText]:
    for file in files:
        with contextlib.closing(LiveText(file, encoding, stream.stop)) as text:
            stream.opened[file.name] = text
            yield text
        if stream.stop.requested:
            return
