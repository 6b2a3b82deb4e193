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
    """The batches, and a footprint that covers the largest. `taken` bytes are in use already."""
    batches: list[list[Trial]] = []
    counted: set[Hashable] = set()
    total = most = Footprint(model=taken)
    stacks = {trial: each for each in runner.stacked(trials) for trial in each.trials}
    footprints = {stacked: stacked.footprint() for stacked in set(stacks.values())}
    for group in by_rows(trials):
        schemas = group[0].method.schemas(runner.data.schema)
        for trial in group:
            costs = _costs(trial, schemas, runner)
            if trial in stacks:
                costs |= {trial: Footprint(), stacks[trial]: footprints[stacks[trial]]}
            more = sum((costs[key] for key in costs.keys() - counted), total)
            if not batches or more.model + _SUMMARIES_ALIVE * more.task > model_allowance():
                batches.append([])
                counted, more = set(), sum(costs.values(), Footprint(model=taken))
            batches[-1].append(trial)
            counted, total = counted | costs.keys(), more
            most |= total
    return batches, most


def _costs(trial: Trial, schemas: list[Schema], runner: TrialRunner) -> dict[Hashable, Footprint]:
    """The parts of the memory that a trial needs. A part that trials share has the same key."""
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
    # Models are computed from the summary one at a time, and only their scorers are kept.
    costs |= {reducer: Footprint(model=footprint.model), trial: Footprint(model=reducer.nbytes)}
    if trial.method.steps or runner.known is None:
        costs[reducer, trial.rows_key] = Footprint(task=footprint.task)
    return costs
