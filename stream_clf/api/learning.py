"""Learning from rows as they arrive."""

from collections.abc import Sequence
from typing import Any

from stream_clf.arguments import check_that
from stream_clf.estimators.conversion import method_of
from stream_clf.estimators.parts import parts_of
from stream_clf.estimators.pipelines import fitted_pipeline_of, set_fitted_parts
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.model_file import write_model
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers.options import ReadOptions
from stream_clf.selection.evaluation import Evaluation
from stream_clf.streaming.stream import Stream


def learn(
    model: Any,
    source: object,
    *,
    classes: Sequence[object] | None = None,
    half_life: float | None = None,
    skip_bad_lines: bool = False,
    predictions: PathLike | None = None,
    save_to: PathLike | None = None,
    save_every: float = 60.0,
    storage_options: StorageOptions = None,
    **read_options: Any,
) -> Evaluation:
    """Score each row and then learn it, in the order of arrival and in constant memory.

    A row without a label is only scored. However the call ends, even by Ctrl-C or a bad line, the
    model has learnt the rows before that.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A stream_clf model that has `partial_fit`. It is changed in place. A fitted one continues
        learning, and reads the rows as it read its training data. The steps of a pipeline must be
        fitted, and do not change.
    source : path or DataFrame or file or iterator
        What `open_dataset` takes, an open binary file, or an iterator of frames or Arrow batches.
        An open file is read ahead, so its position is unknown if the call ends early.
    classes : list, optional
        All the labels, which later calls keep to. By default those of the first 1,000 rows, and
        others as they come.
    half_life : float, optional
        For a one-pass model, the number of later rows after which a row's weight is halved. The
        model remembers it for later calls.
    skip_bad_lines : bool
        Skip and count the rows that cannot be read, instead of stopping at the first.
    predictions : str or path, optional
        A CSV file for the columns of `write_predictions`, flushed as rows arrive. It must be
        new, so that a restart loses no earlier predictions.
    save_to : str or path, optional
        A model file, replaced every `save_every` seconds and at the end.
    save_every : float
        The seconds between saves.
    storage_options : dict, optional
        For fsspec, such as credentials.
    **read_options
        How to read the source, such as `label="y"`. They are those of `convert`.

    Returns
    -------
    Evaluation
        The metrics of the labelled rows, each as it was scored before it was learnt.
    """
    *steps, classifier = parts_of(model)
    method, fitted = method_of(classifier), classifier.__sklearn_is_fitted__()
    if steps and not fitted:
        raise ValueError(
            "Feature steps cannot learn from a stream. Fit the pipeline on some rows first."
        )
    check_that("save_every", save_every, "a number of seconds", lambda seconds: seconds >= 0)
    earlier = fitted_pipeline_of(model) if fitted else None

    def save(latest: FittedPipeline) -> None:
        set_fitted_parts(model, latest)
        if save_to is not None:
            write_model(Location.of(save_to, storage_options), latest)

    stream = Stream(
        method=method,
        earlier=earlier,
        classes=classes,
        skips=skip_bad_lines,
        half_life=half_life,
        predictions=predictions,
        storage=storage_options,
        save=save,
        save_seconds=save_every,
    )
    return stream.run(source, ReadOptions(**read_options), [save_to])
