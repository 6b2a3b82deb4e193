"""`stream-clf evaluate`"""

from typing import Annotated

from stream_clf.cli import terminal
from stream_clf.cli.modelling import Labels
from stream_clf.cli.options import AsJson, Data, Deciding, Everything, ModelFile, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources, check_output


def evaluate(
    *,
    model_file: ModelFile,
    data: Data,
    report: Annotated[
        str | None, option("--report", "Also write a page of curves and tables.", "FILE.html")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
    deciding: Deciding,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Judge a model on labelled rows."""
    storage, decisions = resources.storage, deciding.keywords()
    check_output(report, storage, [model_file, *data])

    import stream_clf as sc
    from stream_clf.cli.show_evaluation import show_evaluation
    from stream_clf.models.pipeline import split_model
    from stream_clf.selection.rule import Rule

    if report is not None:
        from stream_clf.report.figure import require_matplotlib

        require_matplotlib()
    model = sc.load(model_file, storage_options=storage)
    classifier = split_model(model)[1]
    Rule.of(classifier._scorer(), classifier.classes_, **decisions)  # refuses before the reading
    # A model of all classes may be judged on the rows of some.
    narrows = not (classifier.label_view_ or classifier.multilabel_) and labels.positive is None
    if not narrows:
        labels.check_repeats(classifier.label_view_)
    with resources.in_force():
        rows = reading.read(data, storage, like=model)
        result = sc.evaluate(model, labels.applied(rows) if narrows else rows, **decisions)
    if report is not None:
        sc.report.write_report(report, model, result, storage)
        terminal.note(f"Wrote the report to {terminal.place(report)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        show_evaluation(model, result, everything)
