"""`stream-clf cv`"""

from typing import Annotated, Any

from typer import Option

from stream_clf.cli import terminal, values
from stream_clf.cli.modelling import Labels, Steps, configured, new_classifier, typed_like
from stream_clf.cli.options import MODEL_NAMES, AsJson, Data, Parameters, Scoring, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources, check_output
from stream_clf.cli.terminal import counted


def cv(
    *,
    data: Data,
    model: Annotated[str, option("-m --model", MODEL_NAMES, "NAME")],
    param: Parameters = None,
    grid: Annotated[
        list[str] | None, option("--grid", "Values to try. Repeatable.", "KEY=V1,V2")
    ] = None,
    folds: Annotated[int, Option("--folds", "--cv", min=2, metavar="K", help="How many.")] = 5,
    scoring: Scoring = "accuracy",
    seed: Annotated[int, option("--seed", "Of the folds, and of online models.", "N")] = 0,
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
    check_output(output, storage, data)

    from sklearn.model_selection import ParameterGrid

    import stream_clf as sc
    from stream_clf.models.pipeline import chained
    from stream_clf.selection.arguments import check_scoring

    check_scoring(scoring)
    for point in ParameterGrid(choices):
        classifier = configured(new_classifier(model, {}, seed), parameters | point)
    known = classifier.get_params()
    choices = {key: [typed_like(known[key], item) for item in choices[key]] for key in choices}
    with resources.in_force():
        rows = labels.applied(reading.read(data, storage))
        chain, refit = chained(steps.unfitted(), classifier), output is not None
        result = sc.cross_validate(
            chain, rows, folds, choices, scoring=scoring, random_state=seed, refit=refit
        )
    if output is not None:
        sc.save(result.best_model, output, storage_options=storage)
        terminal.note(f"Saved the best, fitted on all rows, to {terminal.place(output)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        _show(result, type(classifier).__name__, list(choices))


def _show(result: Any, kind: str, keys: list[str]) -> None:
    from stream_clf.cli.show_model import settings_line
    from stream_clf.selection.evaluation import METRICS, figure

    work = f"{counted(result.scores.shape[1], 'fold')} of {counted(result.n_rows, 'row')}"
    passes = counted(result.n_passes, "pass")
    terminal.title(f"{kind}: {METRICS[result.scoring].title} in {work}, {passes}")
    rows = []
    for number, (point, scores) in enumerate(zip(result.params, result.scores, strict=True)):
        figures = result.mean[number], result.std[number], scores.min(), scores.max()
        best = "best" if number == result.best_index and len(result.params) > 1 else ""
        rows.append([*(point[key] for key in keys), *map(figure, figures), best])
    terminal.table([*keys, "mean", "std", "lowest", "highest", ""], rows, "<" * len(keys) + ">")
    for point, notes in zip(result.params, result.notes, strict=True):
        for note in notes:
            terminal.warn(f"With {settings_line(point)}: {note}" if point else note)
