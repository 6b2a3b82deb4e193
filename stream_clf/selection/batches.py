"""Dividing trials into batches that fit the memory budget."""

from collections.abc import Hashable, Sequence

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.selection.evaluator import least_summary_bytes
from stream_clf.selection.trials import Trial, TrialRunner, by_rows

_SUMMARIES_ALIVE = 3  # a batch leaves room for this many copies of its summaries


def in_batches(
    trials: Sequence[Trial], runner: TrialRunner, taken: int = 0
) -> tuple[list[list[Trial]], Footprint]:
    """The batches, and room for any one of them. `taken` bytes are held already."""
    batches: list[list[Trial]] = []
    paid: set[Hashable] = set()
    total = most = Footprint(model=taken)
    for group in by_rows(trials):
        schemas = group[0].method.schemas(runner.data.schema)
        for trial in group:
            costs = _costs(trial, schemas, runner)
            more = sum((costs[key] for key in costs.keys() - paid), total)
            if not batches or more.model + _SUMMARIES_ALIVE * more.task > model_allowance():
                batches.append([])
                paid, more = set(), sum(costs.values(), Footprint(model=taken))
            batches[-1].append(trial)
            paid, total = paid | costs.keys(), more
            sizes = max(most.model, total.model), max(most.task, total.task)
            most = Footprint(*sizes, most.shuffles or total.shuffles)
    return batches, most


def _costs(trial: Trial, schemas: list[Schema], runner: TrialRunner) -> dict[Hashable, Footprint]:
    """What a trial takes, by keys that are equal where trials share it."""
    *inputs, schema = schemas
    steps = zip(trial.method.steps, inputs, strict=True)
    costs = {
        trial.rows_key: sum((step.footprint(given) for step, given in steps), Footprint()),
        (trial, "metrics"): Footprint(
            task=least_summary_bytes(schema, runner.metric, runner.details)
        ),
    }
    if trial.by_reference:
        return costs
    footprint, reducer = trial.method.classifier.footprint(schema), trial.reducer(schema)
    if reducer is None or runner.keeps_models:
        return costs | {trial: footprint}
    # One model is concluded at a time, and only its scorer stays.
    costs |= {reducer: Footprint(model=footprint.model), trial: Footprint(model=reducer.nbytes)}
    if trial.method.steps or runner.known is None:
        costs[reducer, trial.rows_key] = Footprint(task=footprint.task)
    return costs
