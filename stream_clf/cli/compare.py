"""`stream-clf compare`"""

from typing import Annotated, Any

from stream_clf.cli import terminal, values
from stream_clf.cli.modelling import Labels, Steps
from stream_clf.cli.options import AsJson, Data, Scoring, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources, check_output
from stream_clf.cli.terminal import counted

_BESIDE = "accuracy", "f1", "micro_f1", "macro_f1", "roc_auc", "log_loss"


def compare(
    *,
    data: Data,
    models: Annotated[
        list[str] | None, option("--models", "Only these, such as lda,logistic.", "NAMES")
    ] = None,
    holdout: Annotated[float, option("--holdout", "The rows to rank on.", "SHARE")] = 0.2,
    scoring: Scoring = "accuracy",
    seed: Annotated[int, option("--seed", "Of the holdout, and of online models.", "N")] = 0,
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
    check_output(output, storage, data)
    if not 0 < holdout < 1:
        raise ValueError(f"--holdout must lie between 0 and 1, not {holdout}.")

    import stream_clf as sc
    from stream_clf.models.catalog import model_class
    from stream_clf.selection.arguments import check_scoring

    check_scoring(scoring)
    for name in names:
        model_class(name)
    with resources.in_force():
        rows = labels.applied(reading.read(data, storage))
        result = sc.compare(
            rows,
            holdout=holdout,
            scoring=scoring,
            random_state=seed,
            models=names or None,
            steps=steps.unfitted(),
        )
    if output is not None:
        sc.save(result.best_model, output, storage_options=storage)
        terminal.note(f"Saved {result.ranking[0].name} to {terminal.place(output)}.")
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        _show(result)


def _show(result: Any) -> None:
    from stream_clf.cli.show_model import settings_line
    from stream_clf.selection.evaluation import METRICS, figure

    first = result.ranking[0].evaluation
    headlines = [line.name for line in first.headlines() if line.name in _BESIDE]
    keys = list(dict.fromkeys([result.scoring, *headlines]))
    work = f"{counted(first.n_rows, 'held-out row')}, {counted(result.n_passes, 'pass')}"
    terminal.title(f"{counted(len(result.ranking), 'model')} ranked on {work}")
    rows, baseline = [], dict[str, float]()
    for rank, entry in enumerate(result.ranking, 1):
        settings = {key: item for key, item in entry.params.items() if key != "random_state"}
        figures = [figure(getattr(entry.evaluation, key)) for key in keys]
        rows.append([rank, f"{entry.name} {settings_line(settings)}".strip(), *figures])
        baseline |= entry.evaluation.baseline
    rows.append(["", "constant guess", *(figure(baseline.get(key)) for key in keys)])
    terminal.table(["", "", *(METRICS[key].title for key in keys)], rows, "><>")
    notes = [(entry.name, note) for entry in result.ranking for note in entry.notes]
    for heading, remarks in (("Left out", list(result.left_out.items())), ("Notes", notes)):
        if remarks:
            terminal.heading(heading)
            terminal.facts(remarks)
