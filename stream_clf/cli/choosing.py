"""`stream-clf cv` and `compare`, which choose among settings and among models."""

import itertools
from dataclasses import replace
from typing import Annotated

from stream_clf.cli import options, terminal, values
from stream_clf.cli.options import AsJson, Data, Labels, Ordered, Seed, Steps, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.models.registry import classifier_named, classifier_names

_Scoring = Annotated[
    str, option("--scoring", "accuracy, macro_f1, roc_auc, log_loss or another metric.", "METRIC")
]


def cv(
    *,
    data: Data,
    model: Annotated[str, option("-m --model", options.MODEL_NAMES, "NAME")],
    param: options.Parameters = None,
    grid: Annotated[
        list[str] | None, option("--grid", "Values to try. Repeatable.", "KEY=V1,V2")
    ] = None,
    folds: Annotated[int, option("--folds --cv", "How many.", "K", least=2)] = 5,
    ordered: Ordered = False,
    scoring: _Scoring = "accuracy",
    seed: Seed = 0,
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
    resources.check_output(output)

    from stream_clf.models.pipeline import PipelineMethod
    from stream_clf.selection.cross_validation import cross_validate
    from stream_clf.selection.scoring import check_scoring
    from stream_clf.selection.training import named_method

    check_scoring(scoring)
    keys, methods, points = sorted(choices), [], []  # the order of scikit-learn's grids
    for point in itertools.product(*(choices[key] for key in keys)):
        method = named_method(model, parameters | dict(zip(keys, point, strict=True)), seed)
        methods.append(PipelineMethod(steps.methods(seed), method))
        points.append({key: getattr(method, key) for key in keys})
    with resources.applied():
        rows = labels.choice().applied(reading.read(data, storage, outputs=[output]))
        result = cross_validate(methods, points, rows, folds, scoring, seed, bool(output), ordered)
    if output is not None:
        resources.write_model(output, result.best_model)
        terminal.note(f"Saved the best, fitted on all rows, to {terminal.place(output)}.")
    tables = (replace(table, title=f"{method.title}: {table.title}") for table in result.tables())
    terminal.show(result.to_dict() if as_json else tables)


def compare(
    *,
    data: Data,
    models: Annotated[
        list[str] | None, option("--models", "Only these, such as lda,logistic.", "NAMES")
    ] = None,
    holdout: Annotated[float, option("--holdout", "The rows to rank on.", "SHARE")] = 0.2,
    ordered: Ordered = False,
    scoring: _Scoring = "accuracy",
    seed: Seed = 0,
    output: Annotated[
        str | None, option("-o --output", "Save the best, as it was ranked.", "MODEL")
    ] = None,
    as_json: AsJson = False,
    steps: Steps,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Fit every model that suits the data, and rank them."""
    storage, names = resources.storage, values.names(models)
    resources.check_output(output)
    values.check_holdout(holdout)

    from stream_clf.models.pipeline import PipelineMethod
    from stream_clf.selection import comparison
    from stream_clf.selection.scoring import check_scoring

    check_scoring(scoring)
    methods = {
        entry.name: PipelineMethod(steps.methods(seed), entry.method_class(**entry.compared_with))
        for entry in map(classifier_named, names or classifier_names())
    }

    def note(name: str, score: float) -> None:
        terminal.note(f"{name}: {scoring} {score:.4f}")

    with resources.applied():
        rows = labels.choice().applied(reading.read(data, storage, outputs=[output]))
        result = comparison.compare(methods, rows, holdout, scoring, seed, not names, ordered, note)
    if output is not None:
        resources.write_model(output, result.best_model)
        terminal.note(f"Saved {result.ranking[0].name} to {terminal.place(output)}.")
    terminal.show(result.to_dict() if as_json else result.tables())
