"""`stream-clf evaluate`"""

from typing import Annotated

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, Data, Decisions, Everything, Labels, ModelFile, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources


def evaluate(
    *,
    model_file: ModelFile,
    data: Data,
    report: Annotated[
        str | None, option("--report", "Also write a page of curves and tables.", "FILE.html")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
    decisions: Decisions,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Judge a model on labelled rows."""
    storage, rule_options = resources.storage, decisions.keywords()
    resources.check_output(report, [model_file, *reading.inputs(data)])

    from stream_clf.cli.show_evaluation import show_evaluation
    from stream_clf.models.decisions import DecisionRule
    from stream_clf.models.model_file import read_model
    from stream_clf.selection import evaluator

    if report is not None:
        from stream_clf.report.page import write_page
        from stream_clf.report.plots import require_matplotlib

        require_matplotlib()
    model = read_model(resources.location(model_file))
    pos_label = labels.choice().pos_label(model.classifier.schema)
    rule = DecisionRule.of(model.classifier).about(pos_label).adjusted(**rule_options)
    choice = labels.choice().for_testing(model.classifier.schema)
    with resources.applied():
        rows = choice.applied(reading.read(data, storage, like=model.columns))
        result = evaluator.evaluate(model, rows, rule)
    if report is not None:
        write_page(resources.location(report), model, result)
        terminal.note(f"Wrote the report to {terminal.place(report)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        show_evaluation(model, result, everything)
