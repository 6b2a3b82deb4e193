"""`stream-clf predict`"""

from typing import Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.arrow_start import start_arrow_without_pandas
from stream_clf.cli.options import Data, Decisions, ModelFile, Positive, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources
from stream_clf.wording import counted


def predict(
    *,
    model_file: ModelFile,
    data: Data,
    output: Annotated[
        str,
        option(
            "-o --output",
            "A .csv, .tsv, .parquet, .zarr or folder/. - is standard output.",
            "PATH",
        ),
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
    resources.check_output(
        output if to_file else None, [model_file, *reading.inputs(data)], folder=True
    )

    start_arrow_without_pandas()
    from stream_clf.api.predicting_files import predict_files
    from stream_clf.data.labels.choice import LabelChoice
    from stream_clf.models.decisions import DecisionRule
    from stream_clf.models.model_file import read_model
    from stream_clf.selection.folders import output_at
    from stream_clf.selection.tabulate import Tabulate

    model = read_model(resources.location(model_file))
    choice = LabelChoice(positive=positive)
    choice.for_testing(model.classifier.schema)
    rule = DecisionRule.of(model.classifier).about(choice.pos_label(model.classifier.schema))
    rule = rule.for_predicting(**rule_options)
    keep = values.names(reading.keep) or None
    table = Tabulate(rule, proba, scores, keep, top=top).explaining(model, explain)
    with (
        terminal.rows_on_stdout(not to_file) as on_screen,
        resources.applied(False if on_screen else None),
    ):
        n_rows, *messages = predict_files(
            model, table, data, output_at(output, storage), reading.keywords(), storage
        )
    terminal.messages(*messages)
    if to_file:
        terminal.note(f"Wrote {counted(n_rows, 'prediction')} to {terminal.place(output)}.")
