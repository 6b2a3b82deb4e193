"""`stream-clf cv`"""

import itertools
from typing import Annotated, Any

from typer import Option

from stream_clf.cli import terminal, values
from stream_clf.cli.options import (
    MODEL_NAMES,
    AsJson,
    Data,
    Labels,
    Ordered,
    Parameters,
    Scoring,
    Steps,
    option,
)
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted


def cv(
    *,
    data: Data,
    model: Annotated[str, option("-m --model", MODEL_NAMES, "NAME")],
    param: Parameters = None,
    grid: Annotated[
        list[str] | None, option("--grid", "Values to try. Repeatable.", "KEY=V1,V2")
    ] = None,
    folds: Annotated[int, Option("--folds", "--cv", min=2, metavar="K", help="How many.")] = 5,
    ordered: Ordered = False,
    scoring: Scoring = "accuracy",
    seed: Annotated[int, option("--seed", "Of the folds, landmarks and online models.", "N")] = 0,
    output: Annotated[
        str | None, option("-o --output", "Refit the best on all rows, and save it.", "MODEL")
    ] = None,
    as_json: AsJson = False,
    steps: Steps,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Cross-validate a model, or a grid of its settings."""
    storage, parameters, choices = resources.storage, values.parameters(param), values.grid(grid)
    resources.check_output(output, reading.inputs(data))

    from stream_clf.models.model_file import write_model
    from stream_clf.models.pipeline import PipelineMethod
    from stream_clf.selection.cross_validation import cross_validate
    from stream_clf.selection.evaluation import check_scoring
    from stream_clf.selection.training import named_method

    check_scoring(scoring)
    keys = sorted(choices)  # the order of scikit-learn's grids
    grid_points = itertools.product(*(choices[key] for key in keys))
    typed = [parameters | dict(zip(keys, point, strict=True)) for point in grid_points]
    methods = [
        PipelineMethod(steps.methods(seed), named_method(model, each, seed)) for each in typed
    ]
    points = [{key: getattr(method.classifier, key) for key in keys} for method in methods]
    refit = output is not None
    with resources.applied():
        rows = labels.choice().applied(reading.read(data, storage))
        result = cross_validate(methods, points, rows, folds, scoring, seed, refit, ordered)
    if output is not None:
        write_model(resources.location(output), result.best_model)
        terminal.note(f"Saved the best, fitted on all rows, to {terminal.place(output)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        _show(result, methods[0].classifier.title, list(choices))


def _show(result: Any, kind: str, keys: list[str]) -> None:
    from stream_clf.cli.show_model import settings_line
    from stream_clf.data.splits import describe_split
    from stream_clf.selection.evaluation import METRICS, rounded

    work = f"{counted(result.scores.shape[1], 'fold')} of {counted(result.n_rows, 'row')}"
    passes = counted(result.n_passes, "pass")
    terminal.title(f"{kind}: {METRICS[result.scoring].title} in {work}, {passes}")
    rows = []
    for number, (point, scores) in enumerate(zip(result.params, result.scores, strict=True)):
        figures = result.mean[number], result.std[number], scores.min(), scores.max()
        best = "best" if number == result.best_index and len(result.params) > 1 else ""
        rows.append([*(point[key] for key in keys), *map(rounded, figures), best])
    terminal.table([*keys, "mean", "std", "lowest", "highest", ""], rows, "<" * len(keys) + ">")
    terminal.paragraph(f"Split {describe_split(result.split, result.n_rows_left_out)}.")
    for point, notes in zip(result.params, result.notes, strict=True):
        for note in notes:
            terminal.warn(f"With {settings_line(point)}: {note}" if point else note)
