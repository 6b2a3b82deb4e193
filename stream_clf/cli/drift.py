"""`stream-clf drift`"""

from typing import Annotated

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, Data, Everything, ModelFile, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources


def drift(
    *,
    model_file: ModelFile,
    data: Data,
    report: Annotated[
        str | None, option("--report", "Also write a page that plots each column.", "FILE.html")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
    reading: Reading,
    resources: Resources,
) -> None:
    """Find the columns that differ from a model's training rows."""
    resources.check_output(report, [model_file, *reading.inputs(data)])

    from stream_clf.models.model_file import read_model
    from stream_clf.selection.drift import measure_drift, require_profile

    if report is not None:
        from stream_clf.report.page import write_drift_page
        from stream_clf.report.plots import require_matplotlib

        require_matplotlib()
    model = read_model(resources.location(model_file))
    profile = require_profile(model)
    with resources.applied():
        rows = reading.read(data, resources.storage, like=model.columns, labelled=False)
        result = measure_drift(model, profile, rows)
    if report is not None:
        write_drift_page(resources.location(report), model, result)
        terminal.note(f"Wrote the report to {terminal.place(report)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        terminal.show(result.tables(everything))
