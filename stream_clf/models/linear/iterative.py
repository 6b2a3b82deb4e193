"""The base of the linear models that a solver fits in several passes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any, ClassVar, Self, TypeVar

from stream_clf.arguments import check_choice
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataError
from stream_clf.features.scaling import Scaling
from stream_clf.kernels.rows import Array
from stream_clf.models.class_weights import find_factors
from stream_clf.models.classifier import ClassifierMethod
from stream_clf.models.linear.base import FittedLinear
from stream_clf.models.method import check_alike, check_part, immutable
from stream_clf.models.profiling import ENOUGH_ROWS, with_spreads
from stream_clf.models.scorer import Link, Scorer, VotingScorer
from stream_clf.models.settings import ClassWeight, Limit
from stream_clf.models.units import Numbers
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History
from stream_clf.solvers.problems import Problems
from stream_clf.stats.moments import Moments, MomentsOf

T = TypeVar("T")


@immutable
class FittedIterative(FittedLinear):
    """`multi_class` is how classes became problems: "binary", "ovr", "ovo" or "multinomial".

    If it learnt a table's `Numbers` standardised, it keeps their moments in `numbers`.
    """

    shown: ClassVar[Sequence[str]] = ("multi_class", "history", "n_iter", "converged")

    multi_class: str
    history: History = field(default_factory=list)
    converged: bool = True
    spreads: Array | None = None  # files of version 1 have none
    numbers: Moments | None = None

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def problems(self) -> Problems:
        return Problems(len(self.classes), self.schema.multilabel, self.multi_class == "ovo")

    @property
    def has_probabilities(self) -> bool:
        return self.method.link is not None and self.multi_class != "ovo"

    @property
    def has_separate_boundaries(self) -> bool:
        return self.multi_class != "multinomial"

    def in_own_units(self, numbers: Moments | None) -> Self:
        """The model for raw rows, where this one was fitted on rows with these moments scaled."""
        scaling = self.method.scaling(self.schema, numbers)
        if scaling is None:
            return self
        coef = self.coef / scaling.scales
        intercept = self.intercept - coef @ scaling.origin
        return replace(self, coef=coef, intercept=intercept, numbers=numbers)

    def sizes(self) -> dict[str, int]:
        return super().sizes() | {"scores": len(self.problems)}

    def scorer(self) -> Scorer:
        if self.multi_class == "ovo":
            return VotingScorer(pairs=self.linear_scorer(), codes=self.problems.codes)
        return self.linear_scorer(
            link=self.method.link,
            one_vs_rest=self.multi_class == "ovr",
            multilabel=self.schema.multilabel,
        )

    def column_spreads(self) -> Array | None:
        # A user may have assigned coefficients of another width.
        fits = getattr(self.spreads, "shape", None) == (2, self.schema.n_features)
        return self.spreads if fits else None

    def class_contrasts(self) -> Array:
        if self.multi_class == "ovo":  # the mean over a class's pairs
            means: Array = self.problems.codes @ self.coef / (len(self.classes) - 1)
            return means
        return super().class_contrasts()

    def problem_names(self) -> list[str]:
        labels = self.classes.tolist()
        if self.multi_class == "ovo":
            signs = self.problems.codes.T
            return [f"{labels[s.argmax()]} against {labels[s.argmin()]}" for s in signs]
        return list(map(str, labels[1:] if self.multi_class == "binary" else labels))

    def warn_unconverged(self, reason: str, problems: Sequence[int] = ()) -> None:
        from sklearn.exceptions import ConvergenceWarning

        where = ""
        if problems and self.multi_class in ("ovr", "ovo"):
            names = self.problem_names()
            where = f" for {listed([names[number] for number in problems], 5)}"
        message = f"{self.method.title} did not converge{where}: {reason}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def verify(self) -> None:
        strategy = replace(self.method, multi_class=self.multi_class).strategy(self.schema)
        known = strategy in ("binary", *self.method.multi_classes)
        check_part("multi_class_", known and strategy == self.multi_class)
        entries = (
            type(value) in (int, float) for entry in self.history for value in entry.values()
        )
        check_part("history_", type(self.history) is list and all(entries))
        if self.numbers is not None:
            check_alike("The units", self.numbers, MomentsOf(self.numbers.cells.shape[1]).start())
        super().verify()


@immutable
class IterativeMethod(ClassifierMethod):
    takes_multilabel = True
    takes_checkpoint = True
    memory_remedy = "Use fewer features (--hash-bits) or classes"
    leaner: ClassVar[Sequence[tuple[str, Mapping[str, str]]]] = (
        ("Use multi_class='ovr'", {"multi_class": "ovr"}),
    )
    multi_classes: ClassVar[tuple[str, ...]] = ("ovr", "ovo")
    link: ClassVar[Link] = None
    # Exact solvers need no centring, and their intercept keeps its standard error so.
    centres_numbers: ClassVar[bool] = False

    max_iter: Limit = 1000
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    multi_class: str = "ovr"

    @property
    def has_probabilities(self) -> bool:
        return self.link is not None and self.multi_class != "ovo"

    def check_settings(self) -> None:
        super().check_settings()
        check_choice(f"multi_class of {self.title}", self.multi_class, self.multi_classes)

    def measure_numbers(self, schema: Schema, start: object = None) -> Plan[Moments | None]:
        """The moments that `scaling` takes, or None if the rows are to be learnt as they are."""
        numbers = Numbers.of(schema)
        return None if numbers is None else (yield from numbers.measure())

    def scaling(self, schema: Schema, moments: Moments | None) -> Scaling | None:
        numbers, centres = Numbers.of(schema), self.centres_numbers and bool(self.fit_intercept)
        return None if numbers is None or moments is None else numbers.scaling(moments, centres)

    def standardised(
        self, plan: Plan[T], schema: Schema, start: object = None
    ) -> Plan[tuple[T, Moments | None]]:
        """The result of a plan on standardised numbers, and what `in_own_units` then takes."""
        numbers = yield from self.measure_numbers(schema, start)
        scaling = self.scaling(getattr(start, "schema", schema), numbers)
        return (yield from scaling.applied(plan, schema) if scaling else plan), numbers

    def fit_standardised(
        self, schema: Schema, start: Any, checkpoint: Checkpoint
    ) -> Plan[FittedIterative]:
        """The fit on a table's standardised numbers, with coefficients in their own units."""
        plan: Plan[FittedIterative] = super().whole_fit(schema, start, checkpoint)
        fitted, numbers = yield from self.standardised(plan, schema, start)
        return fitted.in_own_units(numbers)

    def whole_fit(
        self, schema: Schema, start: Any, checkpoint: Checkpoint
    ) -> Plan[FittedIterative]:
        """The `spreads` of `start` stay if the new rows are few."""
        plan = self.fit_standardised(schema, start, checkpoint)
        earlier = getattr(start, "spreads", None)
        if earlier is not None and schema.n_rows < ENOUGH_ROWS:
            return replace((yield from plan), spreads=earlier)
        fitted, spreads = yield from with_spreads(plan, schema)
        return replace(fitted, spreads=earlier if spreads is None else spreads)

    def strategy(self, schema: Schema) -> str:
        """The `multi_class` of a fit on this data."""
        if schema.multilabel:
            if self.multi_class in ("ovo", "multinomial"):
                raise DataError(f"{schema.origin} is multilabel, which needs multi_class='ovr'.")
            return "ovr"
        if len(schema.labels) == 2:
            return "binary"
        if self.multi_class == "auto":
            return "multinomial" if "multinomial" in self.multi_classes else "ovr"
        return self.multi_class

    def weighs_classes(self, schema: Schema) -> bool:
        return schema.multilabel  # a row then has another factor in each problem

    def problems_of(self, schema: Schema) -> Problems:
        return Problems(len(schema.labels), schema.multilabel, self.strategy(schema) == "ovo")

    def weighted_problems(self, schema: Schema) -> Plan[Problems]:
        problems = self.problems_of(schema)
        if self.class_weight is None or not self.weighs_classes(schema):
            return problems
        return replace(problems, label_weights=(yield from find_factors(self, schema)))
