"""Dividing trials into batches that fit the memory budget."""

from collections.abc import Hashable, Iterator, Sequence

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
    for unit, costs in _units(trials, runner):
        more = sum((costs[key] for key in costs.keys() - counted), total)
        if not batches or more.model + _SUMMARIES_ALIVE * more.task > model_allowance():
            batches.append([])
            counted, more = set(), sum(costs.values(), Footprint(model=taken))
        batches[-1] += unit
        counted, total = counted | costs.keys(), more
        most |= total
    return batches, most


def _units(
    trials: Sequence[Trial], runner: TrialRunner
) -> Iterator[tuple[list[Trial], dict[Hashable, Footprint]]]:
    """The trials that must be in one batch, with their costs: those that share stacks, or one."""
    groups = {trial: group for group in runner.stacked(trials) for trial in group.trials}
    for alike in by_rows(trials):
        schemas = alike[0].method.schemas(runner.data.schema)
        for trial in alike:
            if trial not in groups:
                yield [trial], _costs(trial, schemas, runner)
            elif trial is groups[trial].trials[0]:
                group = groups[trial]
                costs = {group: group.footprint()} | _shared_costs(group.trials, schemas, runner)
                yield group.trials, costs


def _shared_costs(
    trials: Sequence[Trial], schemas: list[Schema], runner: TrialRunner
) -> dict[Hashable, Footprint]:
    """The memory of the trials' steps and metrics."""
    *inputs, schema = schemas
    steps = zip(trials[0].method.steps, inputs, strict=True)
    of_steps = sum((step.footprint(given) for step, given in steps), Footprint())
    of_metrics = Footprint(task=least_summary_bytes(schema, runner.metric, runner.details))
    return {trials[0].rows_key: of_steps} | {(trial, "metrics"): of_metrics for trial in trials}


def _costs(trial: Trial, schemas: list[Schema], runner: TrialRunner) -> dict[Hashable, Footprint]:
    """The parts of the memory that a trial needs. A part that trials share has the same key."""
    schema, costs = schemas[-1], _shared_costs([trial], schemas, runner)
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
