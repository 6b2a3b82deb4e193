"""Models that learn a row at a time: the perceptron, SGD logistic regression and Pegasos."""

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.lanes import count_lanes
from stream_clf.engine.plan import Plan, summarise
from stream_clf.errors import DataError, DataWarning
from stream_clf.kernels.losses import Hinge, Logistic, Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.classifier import FittedClassifier, IncrementalMethod, warn_of_empty_classes
from stream_clf.models.far_values import FarCheck
from stream_clf.models.linear.iterative import FittedIterative, IterativeMethod
from stream_clf.models.method import check_alike, check_part, immutable, require_weight
from stream_clf.models.scorer import LinearScorer, Scorer
from stream_clf.models.settings import Auto, CheckedSeed, Limit, NonNegative, Positive, Tolerance
from stream_clf.models.units import Numbers, warn_of_dominant, warn_of_swamped
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.online.column_steps import NARROW, blank_columns, bytes_for_steps
from stream_clf.solvers.online.epochs import Epochs, MeanLoss, Online
from stream_clf.solvers.online.learner import OnlineState
from stream_clf.solvers.online.learning import GROUP_PROBLEMS
from stream_clf.solvers.problems import SURE_SCORE, Problems
from stream_clf.solvers.smooth.row_terms import TILE_SCORES
from stream_clf.stats.moments import Moments, MomentsOf

_MOST_COPIED_WEIGHTS = 2**20
_NO_GAIN, _WORSE, _MUCH_GAIN = 0.998, 1.02, 0.05  # as shares of a constant's loss
_TREND_EPOCHS = 5


@immutable
class FittedOnline(FittedIterative):
    """With `learner` and `seed`, `partial_fit` continues exactly where the fit stopped."""

    shown = ("progressive_loss", "progressive_error")

    learner: OnlineState
    seed: int
    progressive_loss: float
    progressive_error: float

    def scorer(self) -> Scorer:
        scorer = super().scorer()
        if not (self.has_probabilities and isinstance(scorer, LinearScorer)):
            return scorer
        # A declared class that has had no rows yet has probability 0.
        negative, positive = self.learner.classes_seen()
        sure = np.select([~positive, ~negative], [-np.inf, np.inf])
        return replace(scorer, intercept=scorer.intercept + sure)

    def moments_so_far(self) -> Moments | None:
        """None if it learns rows as they are, as do the models of files before version 3."""
        numbers = Numbers.of(self.schema)
        if numbers is None or self.history:
            return self.numbers
        return MomentsOf(len(numbers.columns)).start()

    def verify(self) -> None:
        averages = bool(len(self.learner.weight_sums))
        template = OnlineState.new(self.schema.n_features, len(self.problems), averages)
        if np.size(self.learner.columns):
            template = replace(template, columns=blank_columns(len(template.weights)))
        check_alike("The learner", self.learner, template)
        check_part("The seed", type(self.seed) is int and self.seed >= 0)
        keys = {"objective", "loss", "mistakes"}
        check_part("history_", all(entry.keys() >= keys for entry in self.history))
        super().verify()


@immutable
class OnlineMethod(IterativeMethod, IncrementalMethod):
    """A subclass names its loss and its rule for steps. From a `start` it takes one epoch."""

    saves = (FittedOnline, OnlineState, FittedIterative, Moments)
    largest_value = 1e300  # large values are never squared
    centres_numbers = True
    loss: ClassVar[Loss]
    why_unconverged: ClassVar[str] = (
        "the objective was still changing. Raise max_iter, or accept it with tol=None."
    )

    max_iter: Limit = 10
    tol: Tolerance | None = 1e-3
    shuffle: bool = True
    average: bool = True
    parallel: Literal["average"] | None = None
    n_shards: Limit = 4
    n_lanes: Limit | Auto = "auto"
    random_state: CheckedSeed = 0

    def rule(self) -> Rule:
        raise NotImplementedError

    def check_settings(self) -> None:
        super().check_settings()
        if self.parallel and not self.shuffle:
            raise ValueError("parallel='average' needs shuffle=True, or a shard may miss a class.")

    def footprint(self, schema: Schema) -> Footprint:
        n_problems = len(self.problems_of(schema))
        weights = 8 * schema.n_features * n_problems
        learner = weights * (2 if self.average else 1)
        codes = 0 if schema.multilabel else len(schema.labels) * n_problems
        tiles = 4 * 8 * min(schema.n_rows * n_problems, TILE_SCORES)
        task = learner + tiles
        # Wide sparse rows seldom need steps of their own, so that room is checked when they do.
        if not (self.rule().rate or (schema.sparse and schema.n_features > NARROW)):
            task += bytes_for_steps(schema.n_features, n_problems)
        task *= self._count_lanes(schema)
        return Footprint(learner + weights + 2 * codes, task, shuffles=bool(self.shuffle))

    def classes_after(
        self, start: FittedClassifier | None, found: Array, declared: Array | None
    ) -> Array:
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' would differ from one partial_fit to the next. Pass a "
                "dict of weights."
            )
        if start is None:
            return found
        if declared is not None and not np.array_equal(declared, start.classes):
            raise DataError(
                f"classes={listed(declared)} differs from the model's {listed(start.classes)}. "
                "An online model cannot gain classes: declare them all in the first call."
            )
        return start.classes

    def untrained(self, schema: Schema, some_rows: Sequence[Rows] = ()) -> FittedOnline:
        return self.fitted_from(schema, self._first_state(schema), first_epoch=None)

    def fit(
        self, schema: Schema, start: FittedOnline | None, checkpoint: Checkpoint
    ) -> Plan[FittedOnline]:
        problems = yield from self.weighted_problems(schema)
        online = Online(
            loss=self.loss,
            rule=self.rule(),
            problems=problems,
            shuffle=self.shuffle,
            shards=int(self.n_shards) if self.parallel else 1,
            max_iter=self.max_iter if start is None else 1,
            tol=self.tol,
            n_lanes=self._count_lanes(schema),
            n_rows=schema.n_rows,
        )
        if start is None:
            first = self._first_state(schema)
        else:
            self.check_start(start)
            first = Epochs(start.learner, start.seed, start.history)
        epochs = yield from online.run(first, checkpoint)
        require_weight(epochs.learner.scalars["weight"].sum(), schema)
        if start is not None:
            return self.fitted_from(start.schema, epochs, first_epoch=epochs.history[start.n_iter])
        fitted = self.fitted_from(schema, epochs, first_epoch=epochs.history[0])
        empty = _empty_classes(epochs.learner, problems)
        warn_of_empty_classes(empty, schema)
        if empty.any() and np.count_nonzero(~empty) == 1:
            return fitted
        return (yield from _check_result(fitted, online, epochs))

    def measure_numbers(self, schema: Schema, start: object = None) -> Plan[Moments | None]:
        """Of all the rows so far. The learner keeps its weights for standardised numbers."""
        if not isinstance(start, FittedOnline):
            return (yield from super().measure_numbers(schema))
        numbers, earlier = Numbers.of(start.schema), start.moments_so_far()
        if numbers is None or earlier is None:
            return None
        return earlier.merge((yield from numbers.measure()))

    def check_start(self, start: FittedOnline) -> None:
        kept = bool(len(start.learner.weight_sums)), start.multi_class
        if kept != (self.average, self.strategy(start.schema)):
            raise ValueError("average and multi_class cannot change between calls of partial_fit.")

    def _count_lanes(self, schema: Schema) -> int:
        """Lanes gain nothing with many problems, which run in parallel, or many weights to copy."""
        n_problems = len(self.problems_of(schema))
        wide = schema.n_features > min(schema.n_rows, _MOST_COPIED_WEIGHTS // n_problems)
        # With one lane, another core shuffles the next rows. Only documents gain more from two.
        costly = schema.sparse and schema.n_features > NARROW
        if self.n_lanes == "auto" and (wide or n_problems > GROUP_PROBLEMS or not costly):
            return 1
        if self.parallel or not self.shuffle:
            return 1
        return count_lanes(self.n_lanes, schema.n_rows)

    def _first_state(self, schema: Schema) -> Epochs:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | None):  # the user's generator is left as it is
            seed = (np.random if seed is None else copy.deepcopy(seed)).randint(2**31)
        learner = OnlineState.new(
            schema.n_features, len(self.problems_of(schema)), bool(self.average)
        )
        return Epochs(learner, int(seed), [])

    def fitted_from(
        self, schema: Schema, epochs: Epochs, first_epoch: dict[str, float] | None
    ) -> FittedOnline:
        weights, intercept = epochs.learner.parameters(self.rule().radius)
        negative, positive = epochs.learner.classes_seen()
        strategy = self.strategy(schema)
        # A binary problem that has seen only one class predicts that class.
        only = positive.astype(float) - negative
        if only.any():
            sure = np.inf if strategy == "binary" else SURE_SCORE
            weights = weights * (only == 0)
            intercept = np.where(only, np.copysign(sure, only), intercept)
        if strategy == "ovr" and not schema.multilabel:
            intercept[~positive] = -np.inf
        return FittedOnline(
            method=self,
            schema=schema,
            coef=weights.T,
            intercept=intercept,
            multi_class=strategy,
            history=epochs.history,
            converged=epochs.outcome == "converged",
            learner=epochs.learner,
            seed=epochs.seed,
            progressive_loss=first_epoch["loss"] if first_epoch else math.nan,
            progressive_error=first_epoch["mistakes"] if first_epoch else math.nan,
        )


def _empty_classes(learner: OnlineState, problems: Problems) -> Array:
    """Which classes have had no weight."""
    if problems.multilabel:
        return np.zeros(problems.n_classes, bool)
    negative, positive = learner.classes_seen()
    if not problems.one_vs_one and problems.n_classes > 2:
        return np.asarray(~positive)
    seen = (problems.codes > 0) & positive | (problems.codes < 0) & negative
    return np.asarray(~seen.any(axis=1))


@immutable
class PerceptronMethod(OnlineMethod):
    loss = Hinge(0.0)
    why_unconverged = (
        "it still made mistakes, so the classes may not be separable. Raise max_iter, use "
        "average=True with tol=None, or fit PegasosSVM."
    )

    eta0: Positive = 1.0
    tol: Tolerance | None = 0.0
    average: bool = False

    def whole_fit(
        self, schema: Schema, start: FittedOnline | None, checkpoint: Checkpoint
    ) -> Plan[FittedIterative]:
        """Its one step size suits the largest column."""
        fitted = yield from super().whole_fit(schema, start, checkpoint)
        if start is None and fitted.spreads is not None and schema.n_features <= NARROW:
            warn_of_dominant(self.title, schema, fitted.spreads, times=500)
        return fitted

    def rule(self) -> Rule:
        return Rule(0.0, float(self.eta0), bool(self.fit_intercept), bool(self.average), math.inf)


@immutable
class SgdLogisticMethod(OnlineMethod):
    loss = Logistic()
    link = "logit"

    alpha: NonNegative = 1e-4

    def rule(self) -> Rule:
        return Rule(float(self.alpha), 0.0, bool(self.fit_intercept), bool(self.average), math.inf)


@immutable
class PegasosMethod(OnlineMethod):
    loss = Hinge(1.0)

    alpha: Positive = 1e-4
    projection: bool = False

    def rule(self) -> Rule:
        radius = float(self.alpha) ** -0.5 if self.projection else math.inf
        return Rule(float(self.alpha), 0.0, bool(self.fit_intercept), bool(self.average), radius)


def _check_result(fitted: FittedOnline, online: Online, epochs: Epochs) -> Plan[FittedOnline]:
    """Give the fit's warnings. A model that is worse than a constant has not converged."""
    method, schema, is_perceptron = fitted.method, fitted.schema, bool(online.rule.rate)
    constant, loss = online.constant_loss(epochs.learner), None
    doubtful = not (fitted.converged or method.tol is None or _has_levelled_off(online, epochs))
    # The running loss is noisy, and misleads on sorted rows.
    may_be_useless = epochs.history[-1]["loss"] > _NO_GAIN * constant or not online.shuffle
    if not is_perceptron and (doubtful or may_be_useless):
        parameters = epochs.learner.parameters(online.rule.radius)
        measure = MeanLoss(online.loss, online.problems, *parameters)
        loss = measure.mean((yield from summarise(measure, "training loss")))
    unconverged = doubtful and not _has_levelled_off(online, epochs, loss)
    is_useless = loss is not None and loss > _NO_GAIN * constant > 0
    if is_useless or (unconverged and is_perceptron):  # a far value in any column may be why
        check = FarCheck.of(method, schema)
        yield from replace(check, numbers=np.arange(schema.n_features)).refuse()
    if unconverged:
        fitted.warn_unconverged(f"after max_iter={method.max_iter} epochs {method.why_unconverged}")
    if not epochs.learner.steps.shared:
        warn_of_swamped("The penalty alpha", schema, _find_swamped(online, epochs.learner))
    if loss is None or not is_useless:
        return fitted
    worse = loss > _WORSE * constant
    remedy = "Raise alpha or max_iter." if worse else "Lower alpha."
    warnings.warn(
        f"{method.title} is {'worse' if worse else 'no better'} than a constant on its training "
        f"data: its loss is {loss:.4g}, against {constant:.4g}. "
        + (remedy if online.shuffle else "If the rows are sorted, use shuffle=True."),
        DataWarning,
        stacklevel=2,
    )
    return replace(fitted, converged=False) if worse else fitted


def _has_levelled_off(online: Online, epochs: Epochs, loss: float | None = None) -> bool:
    """Whether an epoch now changes the fit by less than another sample of the rows would.

    That is a standard error, and the variance of a row's loss or mistake is about its mean.
    Where the result's `loss` is below the running one, that much of the change was only noise
    dying down. A perceptron must also make fewer mistakes than a constant.
    """
    scalars, history = epochs.learner.scalars, epochs.history
    if len(history) <= _TREND_EPOCHS:
        return False
    measure = "mistakes" if online.rule.rate else "objective"
    earlier, last = history[-1 - _TREND_EPOCHS][measure], history[-1][measure]
    error = np.sqrt(last * len(history) / (scalars["rows"].mean() * online.shards))
    share = epochs.learner.positive_shares()
    lately = np.mean([entry["mistakes"] for entry in history[-_TREND_EPOCHS:]])
    if online.rule.rate and lately + error > np.minimum(share, 1 - share).mean():
        return False
    noise = 0.0 if loss is None else max(history[-1]["loss"] - loss, 0.0)
    return bool(abs(earlier - last) <= _TREND_EPOCHS * error + noise)


def _find_swamped(online: Online, learner: OnlineState) -> Array:
    """The useful columns whose scale is so small that the penalty suppresses them."""
    # At the optimum the loss has the slope -alpha w, and a curvature of about the variance / 4.
    alpha, curvatures = online.rule.alpha, learner.steps.columns.deviations**2 / 4
    slopes = alpha * learner.parameters(online.rule.radius)[0]
    gains = np.einsum("jp,jp->j", slopes, slopes) / (2 * len(online.problems))
    small = (curvatures > 0) & (curvatures < min(alpha, 1e-2 * curvatures.max()))
    return np.flatnonzero(small & (gains > _MUCH_GAIN * online.constant_loss(learner) * curvatures))
