"""Dividing trials into batches that fit the memory budget."""

from collections.abc import Hashable, Sequence

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.selection.evaluator import least_summary_bytes
from stream_clf.selection.trials import Trial, TrialGroup, TrialRunner, by_rows

_SUMMARIES_ALIVE = 3  # a batch leaves room for this many copies of its summaries


def in_batches(
    trials: Sequence[Trial], runner: TrialRunner, taken: int = 0
) -> tuple[list[list[Trial]], Footprint]:
    """The batches, and a footprint that covers the largest. `taken` bytes are in use already."""
    batches: list[list[Trial]] = []
    counted: set[Hashable] = set()
    total = most = Footprint(model=taken)
    groups = {trial: group for group in runner.stacked(trials) for trial in group.trials}
    units = (groups.get(trial, trial) for alike in by_rows(trials) for trial in alike)
    for unit in dict.fromkeys(units):  # trials that share stacks must be in one batch
        members = unit.trials if isinstance(unit, TrialGroup) else [unit]
        costs = _costs(unit, members, runner)
        more = sum((costs[key] for key in costs.keys() - counted), total)
        if not batches or more.model + _SUMMARIES_ALIVE * more.task > model_allowance():
            batches.append([])
            counted, more = set(), sum(costs.values(), Footprint(model=taken))
        batches[-1] += members
        counted, total = counted | costs.keys(), more
        most |= total
    return batches, most


def _costs(
    unit: Trial | TrialGroup, members: list[Trial], runner: TrialRunner
) -> dict[Hashable, Footprint]:
    """The parts of the memory that a unit needs. A part that units share has the same key."""
    trial = members[0]
    *inputs, schema = trial.method.schemas(runner.data.schema)
    steps = zip(trial.method.steps, inputs, strict=True)
    of_metrics = Footprint(task=least_summary_bytes(schema, runner.metric, runner.details))
    costs: dict[Hashable, Footprint] = {
        trial.rows_key: sum((step.footprint(given) for step, given in steps), Footprint()),
        (unit, "metrics"): of_metrics * len(members),
    }
    if isinstance(unit, TrialGroup):
        return costs | {unit: unit.footprint()}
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
