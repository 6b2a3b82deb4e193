"""`stream-clf learn`"""

import contextlib
import functools
import sys
import time
from typing import TYPE_CHECKING, Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.options import AsJson, Data, ModelOutput, Parameters, Positive, Report, option
from stream_clf.cli.reading import Reading, start_arrow_without_pandas
from stream_clf.cli.resources import Resources
from stream_clf.errors import DataError
from stream_clf.wording import counted

if TYPE_CHECKING:  # the help is shown without them
    from stream_clf.selection.evaluation import Evaluation
    from stream_clf.streaming.prequential import Prequential

_SCREEN_SECONDS, _MOST_LOG_SECONDS = 0.5, 60


def learn(
    *,
    data: Data,
    output: ModelOutput,
    model: Annotated[
        str | None, option("-m --model", "dynamic, or an online or one-pass model.", "NAME")
    ] = None,
    param: Parameters = None,
    resume: Annotated[
        str | None, option("--resume", "Go on from this model, by its recipe.", "MODEL")
    ] = None,
    classes: Annotated[
        list[str] | None, option("--classes", "Declare all the labels, such as no,yes.", "LABELS")
    ] = None,
    positive: Positive = None,
    predictions: Annotated[
        str | None,
        option("--predictions", "CSV, flushed as rows arrive. - is standard output.", "FILE"),
    ] = None,
    save_every: Annotated[str, option("--save-every", "Such as 30s or 5m.", "TIME")] = "60s",
    half_life: Annotated[
        float | None, option("--half-life", "A one-pass model forgets at this pace.", "ROWS")
    ] = None,
    skip_bad_lines: Annotated[bool, option("--skip-bad-lines", "Count them, and go on.")] = False,
    report: Report = None,
    as_json: AsJson = False,
    reading: Reading,
    resources: Resources,
) -> None:
    """Score each row and then learn it, as the rows arrive."""
    parameters, save_seconds = values.parameters(param), values.seconds(save_every, "--save-every")
    to_stdout = predictions == "-"
    resources.check_output(output)
    resources.check_output(None if to_stdout else predictions, resume)
    resources.check_report(report, resume)
    if resources.scheduler is not None:
        raise ValueError("learn takes the rows in order, on this machine. Leave --scheduler out.")

    start_arrow_without_pandas()
    from stream_clf.cli.show_model import evaluation_tables
    from stream_clf.readers.options import ReadOptions
    from stream_clf.selection.training import named_method, resumed_method
    from stream_clf.streaming.stream import Stream

    earlier = None if resume is None else resources.read_model(resume)
    if earlier is None:
        method = named_method(model or "dynamic", parameters, 0)
    else:
        method = resumed_method(earlier.classifier, model, parameters)
    status = _Status()

    def note_saved() -> None:
        if stream.saved is not None:
            terminal.note(status.line(stream.progress))
            seen = counted(stream.saved.classifier.n_rows_seen, "row")
            terminal.note(f"Saved {terminal.place(output)}, which has seen {seen}.")

    def conclude(result: "Evaluation") -> None:
        learning.close()
        if stream.saved is None:
            raise DataError("Every line was skipped, so there is no model to save.")
        resources.write_report(report, stream.saved, result)
        counts = {
            "n_rows_seen": stream.saved.classifier.n_rows_seen,
            "n_skipped": stream.progress.n_skipped,
            "n_unlabelled": stream.progress.n_rows - result.n_rows,
        }
        with contextlib.redirect_stdout(sys.stderr if to_stdout else sys.stdout):
            if as_json:
                terminal.show(result.to_dict() | counts)
            elif result.total_weight:
                terminal.show(evaluation_tables(stream.saved, result, rows="streamed row"))

    stream = Stream(
        method=method,
        earlier=earlier,
        classes=values.names(classes) or None,
        skips=skip_bad_lines,
        positive=positive,
        half_life=half_life,
        predictions=predictions,
        storage=resources.storage,
        save=functools.partial(resources.write_model, output),
        save_seconds=save_seconds,
        note=terminal.note,
        warn=terminal.warn,
        watch=status,
        conclude=conclude,
    )
    with resources.applied(progress=False), contextlib.ExitStack() as learning:
        learning.callback(note_saved)
        learning.enter_context(terminal.rows_on_stdout(to_stdout))
        stream.run(data, ReadOptions(**reading.keywords()), [output, report])


class _Status:
    """The progress line. In a log, the pauses between lines double until they reach a minute."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._shown = self._started, 0

    def __call__(self, progress: "Prequential") -> None:
        (then, n_rows), now = self._shown, time.monotonic()
        log_pause = min(max(then - self._started, 1), _MOST_LOG_SECONDS)
        pause = _SCREEN_SECONDS if sys.stderr.isatty() else log_pause
        if progress.n_rows > n_rows and now > then + pause:
            terminal.status(self.line(progress, (progress.n_rows - n_rows) / (now - then)))
            self._shown = now, progress.n_rows

    def line(self, progress: "Prequential", rate: float | None = None) -> str:
        rate = rate or progress.n_rows / (time.monotonic() - self._started)
        rows = counted(progress.n_rows, "row")
        return f"{rows}, {rate:,.0f} rows/s, {progress.validation.line()}"
