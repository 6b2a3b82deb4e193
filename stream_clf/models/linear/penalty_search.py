"""`C="auto"`: the C whose models have the least log loss on rows that they did not learn.

An SVM's margins are first multiplied by the slope that suits them best. Its own loss would favour a
large C merely for making them large.

C is the variance of a prior on the weights. It hardly depends on the number of rows or of labels,
so the search takes a sample of the rows, and the commonest labels. It starts at 1, and walks along
..., 0.1, 0.3, 1, 3, 10, ... for as long as that may help.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.samples import sample_bytes, sample_in_memory
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split, inner_folds
from stream_clf.engine.budget import Footprint
from stream_clf.engine.config import config
from stream_clf.engine.plan import Listing, Plan, summarise, together, viewed
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.models.class_weights import with_class_weights
from stream_clf.models.linear.variants import Variant
from stream_clf.models.method import require_weight
from stream_clf.models.scorer import LinearScorer, Scorer, log_odds, log_softmax
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import thinned_statistics
from stream_clf.solvers.problems import ClassWeightsOf, Problems
from stream_clf.solvers.solution import Solution

if TYPE_CHECKING:
    from stream_clf.models.linear.exact import ExactMethod

N_FOLDS = 3
_STEPS = range(-12, 9)  # from 1e-6 to 1e4, for rows of weight 1 and length 1
_MEASURED_ROWS = 1000
_NO_DIFFERENCE = 1e-3  # as a share of the loss
# Each step above 1 makes an SVM slower and its rare words count more, so it must gain this share.
_SVM_TOLL = 0.03
_MARGIN_STEP = 1 / 128
_MARGINS = np.arange(-30, 30, _MARGIN_STEP)
_SLOPES = np.geomspace(0.1, 30, 120)
_MOST_AT_ONCE = 2 * STACK  # problems, whose weights are all in memory


def search_footprint(method: "ExactMethod", schema: Schema) -> Footprint:
    numbers = range(min(len(method.problems_of(schema)), STACK))
    variants = [Variant(1.0, None, numbers)] * min(_MOST_AT_ONCE // len(numbers), 3 * N_FOLDS)
    return Footprint(2 * sample_bytes(schema)) + method.footprint_of(schema, variants)


def choose_c(method: "ExactMethod", schema: Schema, seed: int) -> Plan[float]:
    sample = yield from sample_in_memory(schema)
    plan = with_class_weights(_walk(method.rough(), sample.schema, seed), method, sample.schema)
    with config(progress=False), sample.passes(search_footprint(method, schema)) as passes:
        return float(passes.run(method.standardised(plan, sample.schema))[0])


def _walk(method: "ExactMethod", schema: Schema, seed: int) -> Plan[float]:
    splits = yield from inner_folds(schema, N_FOLDS, seed)
    problems = yield from method.weighted_problems(schema)
    weights = yield from summarise(ClassWeightsOf(problems.n_classes), "class weights")
    require_weight(weights[-1], schema)
    search = _Search(method, schema.ungrouped(), problems, _commonest(problems, weights), splits)
    # C multiplies the rows' weights and |x|^2. Far below the best C the loss is flat, so short
    # rows start higher.
    measuring = thinned_statistics(schema.n_features, -(-schema.n_rows // _MEASURED_ROWS))
    square = (yield from summarise(measuring, "lengths")).typical_square
    origin = 2 * round(np.log10(schema.n_rows / weights[-1] / min(square or 1, 1)))
    toll = 1 if method.link else 1 + _SVM_TOLL
    losses, steps = dict[int, float](), [-1, 0, 1]
    while steps:
        found = yield from search.losses([_c_at(origin + step) for step in steps])
        losses |= {
            step: loss * toll ** max(step, 0) for step, loss in zip(steps, found, strict=True)
        }
        low, high, steps = min(losses), max(losses), []
        # Above some C all rows are fitted and the loss is flat, so only a rise ends the way down.
        if losses[low] <= min(losses.values()) * (1 + _NO_DIFFERENCE) and low - 1 in _STEPS:
            steps.append(low - 1)
        if losses[high] < losses[high - 1] * (1 - _NO_DIFFERENCE) and high + 1 in _STEPS:
            steps.append(high + 1)
    return _c_at(origin + min(losses, key=losses.__getitem__))


def _c_at(step: int) -> float:
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def _commonest(problems: Problems, weights: Array) -> list[int]:
    """The problems with the most positive rows, as many as one stack holds."""
    positives = weights[:-1] if problems.multilabel else weights[:-1] @ (problems.codes > 0)
    return np.argsort(-positives, kind="stable")[:STACK].tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Search:
    method: "ExactMethod"
    schema: Schema
    problems: Problems
    numbers: list[int]
    splits: Sequence[Split]

    def losses(self, candidates: list[float]) -> Plan[list[float]]:
        """The out-of-fold log loss at each C."""
        trials = [(C, split) for C in candidates for split in self.splits]
        size, counts = _MOST_AT_ONCE // len(self.numbers), list[Array]()
        for first in range(0, len(trials), size):
            some = trials[first : first + size]
            variants = [Variant(C, split.trains_on, self.numbers) for C, split in some]
            found = yield from self.method.solve(self.schema, variants, None, Checkpoint())
            tests = (split.test for _, split in some)
            counts += yield from together(list(map(viewed, map(self._margins, found), tests)))
        by_c = np.reshape(counts, (len(candidates), -1, len(_MARGINS))).sum(axis=1)
        link = self.method.link
        slopes = _SLOPES if link is None else np.ones(1)
        scorer = Scorer(link="probit" if link == "probit" else "logit", multilabel=True)
        losses = -by_c @ scorer.log_probabilities(np.outer(_MARGINS, slopes))
        return list(map(float, losses.min(axis=1)))

    def _margins(self, solutions: Sequence[Solution]) -> Plan[Array]:
        theta = np.hstack([solution.theta for solution in solutions], dtype=float)
        scorer = LinearScorer(weights=theta[1:], intercept=theta[0])
        counts = yield from summarise(Listing(functools.partial(self._count, scorer)), "margins")
        return sum(counts, np.zeros(len(_MARGINS)))

    def _count(self, scorer: LinearScorer, chunk: Chunk) -> Array:
        """The weight at each of `_MARGINS`. A softmax's margin is the log odds of the truth."""
        scores, weights = scorer.scores(chunk.rows), chunk.row_weights
        if self.method.strategy(self.schema) == "multinomial":
            margins = log_odds(log_softmax(scores))[np.arange(chunk.n_rows), chunk.labels]
        else:
            signs = self.problems.signs(chunk.labels, np.array(self.numbers))
            costs = self.problems.sign_weights[self.numbers, (signs > 0).astype(int)]
            margins, weights = signs * scores, weights[:, None] * costs * np.abs(signs)
        places = np.rint((margins - _MARGINS[0]) / _MARGIN_STEP).clip(0, len(_MARGINS) - 1)
        return np.bincount(places.astype(int).ravel(), weights.ravel(), len(_MARGINS))
