"""The loop that takes the rows of a source, writes their predictions, and saves the model."""

import contextlib
import contextvars
import functools
import io
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

from stream_clf.chunk import Chunk
from stream_clf.engine.stop import Stop, Stopped
from stream_clf.errors import RowError
from stream_clf.location import Location, PathLike, StorageOptions, refuse_overwriting
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers.base import Reader, Streaming
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.registry import format_by_extension
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.output import Output
from stream_clf.selection.tabulate import Tabulate
from stream_clf.streaming.learners import check_method
from stream_clf.streaming.prequential import LearningSettings, Prequential
from stream_clf.streaming.sources import open_reader
from stream_clf.wording import counted

_STALL_SECONDS = 1.0  # well within the time between a service manager's SIGTERM and its SIGKILL


@dataclass(kw_only=True)
class Stream(LearningSettings):
    """One run of a model over a source.

    Attributes
    ----------
    save
        It gets the model every `save_seconds`, if there are new rows, and however the run ends.
    watch
        It is called after each event, and while the input is idle.
    conclude
        It gets the result, before a signal that ended the input takes its usual course.
    progress
        It is there once the first rows have come.
    saved
        The model that `save` last got.
    """

    predictions: PathLike | None = None
    storage: StorageOptions = None
    save: Callable[[FittedPipeline], None]
    save_seconds: float = math.inf
    note: Callable[[str], None] = lambda message: None
    watch: Callable[[Prequential], None] = lambda progress: None
    conclude: Callable[[Evaluation], None] = lambda result: None
    progress: Prequential = field(init=False)
    saved: FittedPipeline | None = None
    _output: Output | None = None
    _saved_at: float = field(default_factory=time.monotonic)
    _draft_bytes: int = 0

    def run(
        self, source: object, options: ReadOptions, other_outputs: Sequence[PathLike | None]
    ) -> Evaluation:
        """While it runs, a signal only ends the input. Its usual handler runs afterwards."""
        method, earlier = self.method, self.earlier
        check_method(method, self.half_life)
        like = earlier.columns if earlier else None
        check = functools.partial(self._check_outputs, other_outputs)
        grows = method.gains_columns and not (earlier and earlier.steps)
        declared = None if self.classes is None else list(self.classes)
        with Stop() as stop, contextlib.suppress(Stopped), contextlib.ExitStack() as cleanup:
            stream = Streaming(stop=stop, skips=self.skips, grows=grows, declared=declared)
            if earlier is None:
                stream.while_buffering = functools.partial(self._save_draft, stream, options)
            reader = open_reader(source, options, like, stream, self.storage, check, cleanup)
            result = self._take_all(reader, stream)
            self.conclude(result)
            return result
        raise KeyboardInterrupt  # a signal came before the first row, and its handler did not raise

    def _check_outputs(self, others: Sequence[PathLike | None], inputs: Sequence[Location]) -> None:
        refuse_overwriting([self.predictions, *others], inputs)
        if self.predictions is not None:
            self._output = Output(self.predictions, self.storage, live=True)

    def _save_draft(self, stream: Streaming, options: ReadOptions, lines: bytes) -> None:
        """Save a model of the first lines. The run itself still waits for all its first rows."""
        due = time.monotonic() >= self._saved_at + max(self.save_seconds, _STALL_SECONDS)
        if not due or len(lines) == self._draft_bytes:
            return
        settings = {own.name: getattr(self, own.name) for own in fields(LearningSettings)}
        draft = Stream(**settings, save=self.save)
        draft.warn = lambda message: None
        name = options.format or format_by_extension(stream.origin)
        # The rows may be too few yet. A signal has reached this run too, which ends on it.
        with contextlib.suppress(ValueError, KeyboardInterrupt):
            draft.run(io.BytesIO(lines), replace(options, encoding=None, format=name), [])
        self._draft_bytes, self._saved_at = len(lines), time.monotonic()

    def _take_all(self, reader: Reader, stream: Streaming) -> Evaluation:
        def keep_house() -> None:
            self._pass_on_messages(reader)
            if time.monotonic() >= self._saved_at + self.save_seconds:
                self._save()
            self.watch(progress)

        def finish() -> None:
            self._save()
            arrivals.report_counts()
            self._pass_on_messages(reader)
            if progress.n_skipped:
                self.warn(f"Skipped {counted(progress.n_skipped, 'bad line')} in all.")

        arrivals = reader.arrivals(stream)
        self._pass_on_messages(reader)
        self.progress = progress = Prequential(self, reader.columns, stream, arrivals)
        self._saved_at, stream.stop.while_waiting = time.monotonic(), keep_house
        with contextlib.ExitStack() as stack:
            if self._output is not None:
                progress.write = stack.enter_context(_watched(self._output, self._save))
            stack.callback(finish)
            for event in arrivals.events:
                if isinstance(event, RowError):
                    progress.skip_or_raise(event)
                elif event is not None:
                    progress.take(event)
                keep_house()
            self._save()  # if the last batch fails here, `finish` saves the model without it
        return progress.validation.evaluation(progress.positive_class())

    def _save(self) -> None:
        if self.progress.changed:
            model = self.progress.fitted()
            self.save(model)
            self.saved = model
        self.progress.changed, self._saved_at = False, time.monotonic()

    def _pass_on_messages(self, reader: Reader) -> None:
        for messages, tell in (reader.notes, self.note), (reader.warnings, self.warn):
            while messages:
                tell(messages.pop(0))


@contextlib.contextmanager
def _watched(
    output: Output, on_stall: Callable[[], None]
) -> Iterator[Callable[[Tabulate, Chunk], None]]:
    """The function that writes predictions. If their reader stalls, a thread calls `on_stall`."""
    deadline, lock, over = math.inf, threading.Lock(), threading.Event()

    def watch() -> None:
        while not over.wait(_STALL_SECONDS / 4):
            with lock:
                if time.monotonic() > deadline:
                    on_stall()

    def write_watched(tabulate: Tabulate, scores: Chunk) -> None:
        nonlocal deadline
        piece = output.encode(tabulate, scores)
        deadline = time.monotonic() + _STALL_SECONDS
        try:
            write(piece)
        finally:
            with lock:  # the model must not change during `on_stall`
                deadline = math.inf

    with output.opened() as write:
        threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True).start()
        try:
            yield write_watched
        finally:
            over.set()
