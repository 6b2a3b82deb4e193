"""`stream-clf fit`"""

import time
from typing import Annotated

from stream_clf.cli import options, terminal, values
from stream_clf.cli.options import MODEL_NAMES, AsJson, Data, Labels, Ordered, Seed, Steps, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted

_CALIBRATION_SHARE = 0.2


def fit(
    *,
    data: Data,
    model: Annotated[
        str | None, option("-m --model", f"{MODEL_NAMES} By default auto.", "NAME")
    ] = None,
    param: options.Parameters = None,
    output: options.ModelOutput,
    holdout: Annotated[
        float | None, option("--holdout", "Set this share aside, and evaluate on it.", "SHARE")
    ] = None,
    ordered: Ordered = False,
    seed: Seed = 0,
    calibrate: Annotated[
        bool, option("--calibrate", "Learn probabilities (Platt) from a fifth of the rows.")
    ] = False,
    tune_thresholds: Annotated[
        bool, option("--tune-thresholds", "Give each label the threshold of the best F1.")
    ] = False,
    folds: Annotated[
        int | None, option("--folds", "Calibrate or tune on K folds, and fit on all.", "K", least=2)
    ] = None,
    like: Annotated[
        str | None, option("--like", "Reuse a store's recipe, or a model's with its steps.", "PATH")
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
    resources.check_output(output)
    resources.check_output(checkpoint, resume or like)

    from stream_clf.cli.show_model import describe_model, evaluation_tables, model_table
    from stream_clf.data.dataset import Dataset
    from stream_clf.data.splits import describe_split
    from stream_clf.models.pipeline import titles
    from stream_clf.readers.sources import is_zarr
    from stream_clf.selection.evaluator import evaluate
    from stream_clf.selection.training import Training, finished_like, named_method, resumed_method

    earlier = None
    if resume is not None:
        earlier = resources.read_model(resume)
    elif like is not None and not is_zarr(file := resources.location(like)) and file.exists():
        earlier = resources.read_model(like)  # a store, or a wrong path, is left to the reader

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
    splits: dict[str, object] = {}
    split_facts: list[tuple[str, str]] = []

    def set_aside(purpose: str, share: float, seed: int) -> tuple[Dataset, Dataset]:
        train, test, kind = rows.held_out(share, seed, ordered)
        n_left_out = rows.n_rows - train.n_rows - test.n_rows
        splits[purpose] = {"split": kind, "n_rows_left_out": n_left_out}
        split_facts.append((purpose.title(), f"split {describe_split(kind, n_left_out)}"))
        return train, test

    with resources.applied():
        columns = like if earlier is None else earlier.columns
        rows = reading.read(data, storage, like=columns, outputs=[output, checkpoint])
        chosen, rows = training.for_rows(training.labelled(rows))
        is_automatic = chosen is not training
        chosen = chosen.out_of_fold(folds, calibrate, tune_thresholds, seed)
        if checkpoint is not None:
            chosen.check_can_checkpoint()
        held_out = calibration = None
        if holdout is not None:
            rows, held_out = set_aside("holdout", holdout, seed)
        if calibrate and not chosen.uses_folds:
            # Rows are renumbered by a split, so with one seed the two draws would be related.
            rows, calibration = set_aside("calibration", _CALIBRATION_SHARE, seed + 1)
        fitted = chosen.run(rows, None if checkpoint is None else resources.location(checkpoint))
        if calibration is not None:
            fitted = fitted.calibrated(calibration)
        resources.write_model(output, fitted)
        seconds, path = time.monotonic() - started, terminal.place(output)
        result = None if held_out is None else evaluate(fitted, held_out)
    chose = chosen.flags_beyond(training, fitted) if is_automatic else ""
    if as_json:
        run = {"path": path, "n_rows": rows.n_rows, "seconds": round(seconds, 3)}
        more = {"splits": splits, "chose": chose, "holdout": result and result.to_dict()}
        terminal.show(describe_model(fitted) | run | {key: x for key, x in more.items() if x})
    else:
        learnt = f"{counted(rows.n_rows, 'row')} in {seconds:,.1f} s"
        facts = [("Chose", chose), ("Learnt", learnt), *split_facts]
        tested = evaluation_tables(fitted, result, rows="held-out row") if result else []
        terminal.show([model_table(fitted, path, facts), *tested])
