"""Scoring several linear models in one matrix product, which costs little more than one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Plan, together, viewed
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.scorer import GivenScores, LinearScorer, Scorer

K = TypeVar("K")

_STACKED_SCORES = 16


def scored_together(
    rules: Mapping[K, DecisionRule], plan_of: Callable[[K, DecisionRule], Plan[None]]
) -> Plan[list[Any]]:
    """Run a plan for each rule.

    The plans of stacked models see the joint scores as rows, and get a scorer that selects their
    own columns.
    """
    linear = {
        key: rule.scorer
        for key, rule in rules.items()
        if type(rule.scorer) is LinearScorer and 2 * rule.n_columns <= _STACKED_SCORES
    }
    plans: list[Plan[Any]] = [plan_of(key, rules[key]) for key in rules if key not in linear]
    keys = list(linear)
    while keys:
        size = _STACKED_SCORES // rules[keys[0]].n_columns
        stack, keys = keys[:size], keys[size:]
        joint, parts = _stacked([linear[key] for key in stack])
        own = [replace(rules[key], scorer=part) for key, part in zip(stack, parts, strict=True)]
        plans.append(viewed(together(list(map(plan_of, stack, own))), partial(_to_scores, joint)))
    return together(plans)


def _stacked(scorers: Sequence[LinearScorer]) -> tuple[Scorer, list[Scorer]]:
    """One scorer with the columns of all, and for each a scorer that picks its own from those."""
    weights = np.hstack([scorer.weights for scorer in scorers])
    intercept = np.concatenate([scorer.intercept for scorer in scorers])
    # A full set of columns fills the vector registers, and is faster than half as many.
    spare = _STACKED_SCORES - len(intercept) if len(intercept) > 4 else 0
    joint = LinearScorer(
        weights=np.pad(weights, [(0, 0), (0, spare)]), intercept=np.pad(intercept, (0, spare))
    )
    width, parts = len(scorers[0].intercept), list[Scorer]()
    for n, scorer in enumerate(scorers):
        traits = {field.name: getattr(scorer, field.name) for field in fields(Scorer)}
        parts.append(GivenScores(first=n * width, end=(n + 1) * width, **traits))
    return joint, parts


def _to_scores(scorer: Scorer, chunk: Chunk) -> Chunk:
    return chunk.with_rows(scorer.scores(chunk.rows))
