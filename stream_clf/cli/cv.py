"""`stream-clf cv`"""

import itertools
from dataclasses import replace
from typing import Annotated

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
    from stream_clf.selection.scoring import check_scoring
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
        [table] = result.tables()
        terminal.show([replace(table, title=f"{methods[0].classifier.title}: {table.title}")])
