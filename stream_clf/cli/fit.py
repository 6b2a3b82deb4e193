"""`stream-clf fit`"""

import time
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_clf.cli import terminal, values
from stream_clf.cli.options import (
    MODEL_NAMES,
    AsJson,
    Data,
    Labels,
    ModelOutput,
    Ordered,
    Parameters,
    Steps,
    option,
)
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted

if TYPE_CHECKING:
    from stream_clf.data.dataset import Dataset
    from stream_clf.models.pipeline import FittedPipeline
    from stream_clf.selection.evaluation import Evaluation

_CALIBRATION_SHARE = 0.2


def fit(
    *,
    data: Data,
    model: Annotated[
        str | None, option("-m --model", f"{MODEL_NAMES} By default auto.", "NAME")
    ] = None,
    param: Parameters = None,
    output: ModelOutput,
    holdout: Annotated[
        float | None, option("--holdout", "Set this share aside, and evaluate on it.", "SHARE")
    ] = None,
    ordered: Ordered = False,
    seed: Annotated[int, option("--seed", "Of the splits, landmarks and random models.", "N")] = 0,
    calibrate: Annotated[
        bool, option("--calibrate", "Learn probabilities (Platt) from a fifth of the rows.")
    ] = False,
    tune_thresholds: Annotated[
        bool, option("--tune-thresholds", "Give each label the threshold of the best F1.")
    ] = False,
    folds: Annotated[
        int | None,
        Option("--folds", min=2, metavar="K", help="Calibrate or tune on K folds, and fit on all."),
    ] = None,
    like: Annotated[
        str | None,
        option("--like", "Reuse the recipe of a store or model, and a model's steps.", "PATH"),
    ] = None,
    resume: Annotated[
        str | None, option("--resume", "Learn the data on top of this model.", "MODEL")
    ] = None,
    checkpoint: Annotated[
        str | None, option("--checkpoint", "Lets the same command finish a killed fit.", "FILE")
    ] = None,
    as_json: AsJson = False,
    steps: Steps,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Fit a model, and save it with its recipe."""
    started, storage, parameters = time.monotonic(), resources.storage, values.parameters(param)
    values.check_holdout(holdout)
    if ordered and holdout is None and not calibrate:
        raise ValueError("--ordered says which rows are set aside. Pass --holdout or --calibrate.")
    if folds is not None and not (calibrate or tune_thresholds):
        raise ValueError("--folds is a setting of --calibrate and --tune-thresholds. Pass one.")
    if like is not None and resume is not None:
        raise ValueError("--resume reads the data by the model's own recipe. Leave --like out.")
    inputs = reading.inputs(data)
    resources.check_output(output, inputs)
    resources.check_output(checkpoint, [*inputs, output])

    from stream_clf.models.model_file import read_model, write_model
    from stream_clf.models.pipeline import titles
    from stream_clf.readers.folders import is_zarr
    from stream_clf.selection.evaluator import evaluate
    from stream_clf.selection.training import Training, finished_like, named_method, resumed_method

    earlier = None
    if resume is not None:
        earlier = read_model(resources.location(resume))
    elif like is not None and not is_zarr(file := resources.location(like)) and file.exists():
        earlier = read_model(file)  # a store, or a wrong path, is left to the reader

    if earlier is not None and resume is not None:
        method = resumed_method(earlier.classifier, model, parameters)
    elif earlier is not None and model is None:
        method = earlier.uncalibrated.method.updated(parameters)
        if checkpoint is None and not calibrate:
            method = finished_like(earlier, method)
    elif model is None and parameters:
        raise ValueError(f"-p sets a model's parameters. Choose it with --model: {MODEL_NAMES}")
    else:
        method = named_method(model or "auto", parameters, seed)
    training = Training(method, steps.methods(seed), labels.choice())
    if earlier is not None:
        training = training.like(earlier) if resume is None else training.on_top_of(earlier)
        if resume is None and earlier.steps and training.steps is earlier.steps:
            frozen = titles(earlier.steps)
            terminal.note(f"The feature steps are those of the earlier model, frozen: {frozen}.")
    if checkpoint is not None:
        training.check_can_checkpoint()
    with resources.applied():
        columns = like if earlier is None else earlier.columns
        rows = training.labelled(reading.read(data, storage, like=columns))
        chosen, rows = training.for_rows(rows)
        is_automatic = chosen is not training
        chosen = chosen.out_of_fold(folds, calibrate, tune_thresholds, seed)
        if checkpoint is not None:
            chosen.check_can_checkpoint()
        splits: dict[str, dict[str, Any]] = {}
        held_out = calibration = None
        if holdout is not None:
            rows, held_out, splits["holdout"] = _split(rows, holdout, seed, ordered)
        if calibrate and not chosen.uses_folds:
            # Rows are renumbered by a split, so with one seed the two draws would be related.
            rows, calibration, splits["calibration"] = _split(
                rows, _CALIBRATION_SHARE, seed + 1, ordered
            )
        fitted = chosen.run(rows, None if checkpoint is None else resources.location(checkpoint))
        if calibration is not None:
            fitted = fitted.calibrated(calibration)
        write_model(resources.location(output), fitted)
        seconds = time.monotonic() - started
        result = None if held_out is None else evaluate(fitted, held_out)
    run = {"path": terminal.place(output), "n_rows": rows.n_rows, "seconds": round(seconds, 3)}
    run |= {"splits": splits} if splits else {}
    run |= {"chose": chosen.flags_beyond(training, fitted)} if is_automatic else {}
    _show(fitted, run, result, as_json)


def _split(
    rows: "Dataset", share: float, seed: int, ordered: bool
) -> tuple["Dataset", "Dataset", dict[str, Any]]:
    train, test, kind = rows.held_out(share, seed, ordered)
    return train, test, {"split": kind, "n_rows_left_out": rows.n_rows - train.n_rows - test.n_rows}


def _show(
    model: "FittedPipeline", run: dict[str, Any], result: "Evaluation | None", as_json: bool
) -> None:
    from stream_clf.cli.show_evaluation import show_evaluation
    from stream_clf.cli.show_model import describe_model, model_table
    from stream_clf.data.splits import describe_split

    if as_json:
        holdout = {} if result is None else {"holdout": result.to_dict()}
        terminal.print_json(describe_model(model) | run | holdout)
        return
    facts = [("Chose", run.get("chose", ""))]
    facts.append(("Learnt", f"{counted(run['n_rows'], 'row')} in {run['seconds']:,.1f} s"))
    for purpose, how in run.get("splits", {}).items():
        split = describe_split(how["split"], how["n_rows_left_out"])
        facts.append((purpose.title(), f"split {split}"))
    terminal.show([model_table(model, run["path"], facts)])
    if result is not None:
        print()
        show_evaluation(model, result, rows="held-out row")
