"""Naive Bayes for counts: multinomial, Bernoulli and complement. Each is a linear model."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.base import FittedLinear, linear_fields
from stream_clf.models.method import immutable
from stream_clf.models.one_pass.base import (
    FittedOnePass,
    OnePassMethod,
    SizedReducer,
    Unready,
    log_of,
    priors_of,
)
from stream_clf.models.one_pass.scorers import FlagScorer
from stream_clf.models.scorer import LinearScorer
from stream_clf.models.settings import NonNegative, Priors, PseudoCounts
from stream_clf.models.units import Numbers
from stream_clf.stats.moments import ratio
from stream_clf.stats.sums import FlagsOf, LabelSums, Sums, SumsOf

# Stands for log 0 in `coef`, where 0 * -inf would be NaN. A class that has never seen a word
# gets probability 0, and if every class has missed some, those that missed fewest compete.
_LOG_ZERO = -1e5


@immutable
class FittedCounts(FittedOnePass, FittedLinear):
    shown: ClassVar[Sequence[str]] = (
        "class_count",
        "class_log_prior",
        "feature_count",
        "feature_log_prob",
    )

    summary: Sums
    class_log_prior: Array
    feature_log_prob: Array

    @property
    def class_count(self) -> Array:
        return self.summary.weights

    @property
    def feature_count(self) -> Array:
        return self.summary.sums

    def column_spreads(self) -> Array:
        """Only sums are kept, so the variance is that of Poisson counts, or of flags."""
        means = _column_sums(self.summary) / _all_rows(self.summary).weights.sum()
        flags = "binarize" in self.summarised_with
        scales = _count_scales(self.summary, self.schema)
        dispersions = np.maximum(1 - means * flags, 0) if scales is None else scales
        return np.vstack([means, np.sqrt(means * dispersions)])

    def linear_scorer(self, **traits: Any) -> LinearScorer:
        scorer, threshold = super().linear_scorer(**traits), self.summarised_with.get("binarize")
        return scorer if threshold is None else FlagScorer(**vars(scorer), threshold=threshold)


@immutable
class FittedComplement(FittedCounts):
    shown = ("feature_all",)

    @property
    def feature_all(self) -> Array:
        return _column_sums(self.summary)


@immutable
class CountingMethod(OnePassMethod):
    """A subclass gives `linear_form`."""

    saves = (FittedCounts, Unready, Sums, LabelSums)
    takes_multilabel = True
    needs_counts = True
    memory_remedy = "Use a smaller vocabulary, or fewer hash bits"

    alpha: PseudoCounts = 1.0
    fit_prior: bool = True
    class_prior: Priors | None = None

    def check(self, schema: Schema) -> None:
        super().check(schema)
        if np.shape(self.alpha) not in ((), (schema.n_features,)):
            raise ValueError(f"alpha must be one number, or one for each of {schema.n_features}.")

    def reducer(self, schema: Schema) -> SizedReducer:
        numbers, size = Numbers.of(schema), (schema.n_features, len(schema.labels))
        columns = tuple(numbers.columns.tolist()) if numbers else ()
        return SumsOf(*size, multilabel=schema.multilabel, numbers=columns)

    def estimate(self, summarised: FittedOnePass) -> FittedOnePass:
        counts, schema = summarised.summary, summarised.schema
        # Smoothing a million empty buckets would drown the counts in the occupied ones.
        occupied = _column_sums(counts) > 0 if schema.hashed else True
        used = np.broadcast_to(occupied, schema.n_features)
        scales = _count_scales(counts, schema)
        found: dict[str, Any]
        if schema.multilabel:
            pairs = map(counts.against_rest, range(len(schema.labels)))
            each = [self._fields(pair, used, scales) for pair in pairs]
            found = {name: np.array([own[name][-1] for own in each]) for name in each[0]}
        else:
            found = self._fields(counts, used, scales)
        fitted: FittedOnePass = self.saves[0](**vars(summarised), **found)
        return fitted

    def merged(self, a: FittedOnePass, b: FittedOnePass) -> FittedOnePass:
        scales = any(_count_scales(each.summary, each.schema) is not None for each in (a, b))
        if scales and any(each.summary.powers is None for each in (a, b)):
            raise DataError(
                "These models cannot merge: one has scaled the numbers of a table, and the other, "
                "of arrays or of an earlier release, took them for counts. Read both sets of rows "
                f"with one recipe ({with_option_names('--like')}), and fit that one again."
            )
        return super().merged(a, b)

    def _fields(self, counts: Sums, used: Array, scales: Array | None) -> dict[str, Array]:
        if scales is not None:
            counts = Sums(counts.weights, counts.sums / scales)
        sizes = counts.weights
        if self.class_prior is None:
            sizes = self.class_sizes(counts) if self.fit_prior else np.sign(sizes)
        log_prior = log_of(priors_of(self.class_prior, sizes, "class_prior"))
        alpha = np.where(used, self.alpha, 0.0)
        log_prob, coef, intercept = self.linear_form(counts, log_prior, alpha, used)
        logs = {"class_log_prior": log_prior, "feature_log_prob": log_prob}
        return linear_fields(coef if scales is None else coef / scales, intercept) | logs

    def class_sizes(self, counts: Sums) -> Array:
        """What the priors are in proportion to."""
        return counts.weights

    def linear_form(
        self, counts: Sums, log_prior: Array, alpha: Array, used: Array
    ) -> tuple[Array, Array, Array]:
        """`feature_log_prob`, which is 0 where not `used`, and each class's weights and offset."""
        raise NotImplementedError


@immutable
class MultinomialMethod(CountingMethod):
    prior_from: Literal["rows", "tokens"] = "rows"

    def class_sizes(self, counts: Sums) -> Array:
        return counts.weights if self.prior_from == "rows" else counts.sums.sum(axis=1)

    def linear_form(
        self, counts: Sums, log_prior: Array, alpha: Array, used: Array
    ) -> tuple[Array, Array, Array]:
        smoothed = counts.sums + alpha
        log_prob = _log_shares(smoothed, smoothed.sum(axis=1, keepdims=True), used)
        return log_prob, _finite(log_prob), log_prior


@immutable
class BernoulliMethod(CountingMethod):
    needs_counts = False
    summary_settings = ("binarize",)
    summary_copies = 5

    largest_value = np.inf  # only flags are summed

    binarize: NonNegative | None = 0.0

    def reducer(self, schema: Schema) -> SizedReducer:
        return FlagsOf(
            schema.n_features, len(schema.labels), self.binarize, multilabel=schema.multilabel
        )

    def linear_form(
        self, counts: Sums, log_prior: Array, alpha: Array, used: Array
    ) -> tuple[Array, Array, Array]:
        rows, present = counts.weights[:, None], counts.sums
        log_prob = _log_shares(present + alpha, rows + 2 * alpha, used)
        absent = _finite(_log_shares(np.maximum(rows - present, 0) + alpha, rows + 2 * alpha, used))
        return log_prob, _finite(log_prob) - absent, log_prior + absent.sum(axis=1)


@immutable
class ComplementMethod(CountingMethod):
    saves = (FittedComplement, Unready, Sums, LabelSums)

    norm: bool = False

    def linear_form(
        self, counts: Sums, log_prior: Array, alpha: Array, used: Array
    ) -> tuple[Array, Array, Array]:
        others = counts.sums.sum(axis=0) - counts.sums + alpha
        weights = -_finite(_log_shares(others, others.sum(axis=1, keepdims=True), used))
        if self.norm:
            weights = ratio(weights, weights.sum(axis=1, keepdims=True))
        return weights, weights, np.where(counts.weights > 0, 0.0, -np.inf)


def _count_scales(counts: Sums, schema: Schema) -> Array | None:
    """The units of a table's numbers. If it holds nothing but whole numbers, they are counts."""
    numbers = Numbers.of(schema)
    if numbers is None or counts.powers is None:
        return None
    (squares, fractions), total = counts.powers, _all_rows(counts).weights.sum()
    if len(numbers.columns) == numbers.width and not fractions.any():
        return None
    return numbers.count_scales(_column_sums(counts)[numbers.columns] / total, squares / total)


def _all_rows(counts: Sums) -> Sums:
    """Sums that hold each row once."""
    return counts.whole if isinstance(counts, LabelSums) else counts


def _column_sums(counts: Sums) -> Array:
    return np.asarray(_all_rows(counts).sums.sum(axis=0))


def _log_shares(counts: Array, totals: Array, used: Array) -> Array:
    """log(counts / totals) in the place of `counts`: -inf for 0 / 0, and 0 where not `used`."""
    counts /= np.where(totals > 0, totals, 1.0)
    with np.errstate(divide="ignore"):
        np.log(counts, out=counts)
    counts[:, ~used] = 0.0
    return counts


def _finite(logs: Array) -> Array:
    """The logarithms with `_LOG_ZERO` for -inf. Not a copy, if there is none."""
    return logs if logs.min() > _LOG_ZERO else np.maximum(logs, _LOG_ZERO)
