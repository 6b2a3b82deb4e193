"""`stream-clf compare`"""

from typing import Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.options import AsJson, Data, Labels, Ordered, Scoring, Steps, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.models.registry import classifier_named, classifier_names


def compare(
    *,
    data: Data,
    models: Annotated[
        list[str] | None, option("--models", "Only these, such as lda,logistic.", "NAMES")
    ] = None,
    holdout: Annotated[float, option("--holdout", "The rows to rank on.", "SHARE")] = 0.2,
    ordered: Ordered = False,
    scoring: Scoring = "accuracy",
    seed: Annotated[int, option("--seed", "Of the holdout, landmarks and online models.", "N")] = 0,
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
    resources.check_output(output, reading.inputs(data))
    values.check_holdout(holdout)

    from stream_clf.models.model_file import write_model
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
        rows = labels.choice().applied(reading.read(data, storage))
        result = comparison.compare(methods, rows, holdout, scoring, seed, not names, ordered, note)
    if output is not None:
        write_model(resources.location(output), result.best_model)
        terminal.note(f"Saved {result.ranking[0].name} to {terminal.place(output)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        terminal.show(result.tables())
