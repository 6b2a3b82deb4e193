"""`stream-clf predict`, `evaluate` and `drift`, which run a saved model on rows."""

from typing import Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.options import (
    AsJson,
    Data,
    Decisions,
    Everything,
    Labels,
    ModelFile,
    Positive,
    Report,
    option,
)
from stream_clf.cli.reading import Reading, start_arrow_without_pandas
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted


def predict(
    *,
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        str, option("-o --output", "A .csv, .tsv, .parquet, .zarr, folder/ or - (stdout).", "PATH")
    ] = "-",
    proba: Annotated[bool, option("--proba", "Add the probability of each class.")] = False,
    scores: Annotated[bool, option("--scores", "Add the margins.")] = False,
    explain: Annotated[int, option("--explain", "Add the N largest parts of each score.", "N")] = 0,
    top: Annotated[int, option("--top", "Add the K best labels, and their scores.", "K")] = 0,
    positive: Positive = None,
    decisions: Decisions,
    reading: Reading,
    resources: Resources,
) -> None:
    """Write a prediction for each row, in order."""
    storage, rule_options, to_file = resources.storage, decisions.keywords(), output != "-"
    if to_file:
        resources.check_output(output, model_file, folder=True)

    start_arrow_without_pandas()
    from stream_clf.models.decisions import DecisionRule
    from stream_clf.selection.folders import output_at
    from stream_clf.selection.predictions import write_table
    from stream_clf.selection.tabulate import Tabulate

    model, choice = resources.read_model(model_file), Labels(positive=positive).choice()
    choice.for_testing(model.classifier.schema)
    rule = DecisionRule.of(model.classifier).about(choice.pos_label(model.classifier.schema))
    rule = rule.for_predicting(**rule_options)
    keep = values.names(reading.keep) or None
    table = Tabulate(rule, proba, scores, keep, top=top).explaining(model, explain)
    target = output_at(output, storage)
    with (
        terminal.rows_on_stdout(not to_file) as on_screen,
        resources.applied(False if on_screen else None),
        reading.to_predict(data, storage, model, output) as rows,
    ):
        n_rows = write_table(model, rows, table, target)
    if to_file:
        terminal.note(f"Wrote {counted(n_rows, 'prediction')} to {terminal.place(output)}.")


def evaluate(
    *,
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    everything: Everything = False,
    as_json: AsJson = False,
    decisions: Decisions,
    labels: Labels,
    reading: Reading,
    resources: Resources,
) -> None:
    """Judge a model on labelled rows."""
    storage, rule_options = resources.storage, decisions.keywords()
    resources.check_report(report, model_file)

    from stream_clf.cli.show_model import evaluation_tables
    from stream_clf.models.decisions import DecisionRule
    from stream_clf.selection import evaluator

    model = resources.read_model(model_file)
    pos_label = labels.choice().pos_label(model.classifier.schema)
    rule = DecisionRule.of(model.classifier).about(pos_label).adjusted(**rule_options)
    choice = labels.choice().for_testing(model.classifier.schema)
    with resources.applied():
        rows = choice.applied(reading.read(data, storage, like=model.columns, outputs=[report]))
        result = evaluator.evaluate(model, rows, rule)
    resources.write_report(report, model, result)
    terminal.show(result.to_dict() if as_json else evaluation_tables(model, result, everything))


def drift(
    *,
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    everything: Everything = False,
    as_json: AsJson = False,
    reading: Reading,
    resources: Resources,
) -> None:
    """Find the columns that differ from a model's training rows."""
    resources.check_report(report, model_file)

    from stream_clf.selection.drift import measure_drift, require_profile

    model, storage = resources.read_model(model_file), resources.storage
    profile = require_profile(model)
    with resources.applied():
        rows = reading.read(data, storage, like=model.columns, labelled=False, outputs=[report])
        result = measure_drift(model, profile, rows)
    resources.write_report(report, model, result)
    terminal.show(result.to_dict() if as_json else result.tables(everything))
