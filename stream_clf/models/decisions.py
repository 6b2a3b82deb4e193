"""How scores become decisions: as the model would, by a threshold, or by least expected loss."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.data.labels.classes import joined, listed, meaning, positions
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, alongside
from stream_clf.engine.row_orders import AnyOrder
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import loss_array
from stream_clf.metrics.top import best_columns
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.scorer import PaddedScorer, Scorer
from stream_clf.solvers.problems import ClassWeightsOf

T = TypeVar("T")
Threshold: TypeAlias = ArrayLike | Mapping[Any, float]

_AFFIRMING = {"yes", "y", "t", "positive", "pos"}  # each sorts after its opposite


@dataclass(frozen=True)
class DecisionRule:
    """A scorer, and the way to decide from its scores.

    A threshold is a probability if the scorer has them, and else a margin. It takes precedence
    over the losses, which then are only used to compute the cost. Each label may have its own.
    If it `always_tags`, a row that reaches no threshold gets the label that comes nearest. Of two
    classes, the threshold is that of the `positive` one, whose margin may be minus the score.
    """

    scorer: Scorer
    classes: Array
    threshold: float | Array | None = None
    losses: Array | None = None
    always_tags: bool = False
    positive: int = 1

    @classmethod
    def of(cls, fitted: FittedClassifier) -> "DecisionRule":
        """The model's own rule."""
        rule = cls(fitted.scorer(), fitted.classes).adjusted(fitted.thresholds)
        return replace(rule, always_tags=fitted.always_tags, positive=fitted.positive_position)

    def with_labels(self, labels: Array) -> "DecisionRule":
        """The rule for rows with these labels. If it gives tags, it never gives the new ones.

        Rare tags turn up in any corpus. If most are new, they are spelled otherwise: none is added.
        """
        is_new = positions(labels, self.classes) < 0
        if not (self.scorer.multilabel and 0 < 2 * is_new.sum() < len(is_new)):
            return self
        labels = joined(self.classes, labels[is_new])
        places, threshold = positions(self.classes, labels), self.threshold
        scorer = PaddedScorer(
            link=self.scorer.link,
            multilabel=True,
            inner=self.scorer,
            places=places,
            width=len(labels),
        )
        if threshold is not None:
            threshold = np.full(len(labels), np.inf)
            threshold[places] = self.threshold
        return replace(self, scorer=scorer, classes=labels, threshold=threshold)

    def about(self, pos_label: Any) -> "DecisionRule":
        """The rule with this positive class, if one is given. Its decisions stay as they are."""
        if pos_label is None:
            return self
        if not self.is_binary:
            raise ValueError(
                f"{either('--positive', 'pos_label')} chooses one of two classes, and the model "
                f"has {listed(self.classes)}. Its report has the figures of each."
            )
        [positive] = positions([pos_label], self.classes).tolist()
        if positive < 0:
            raise ValueError(
                f"There is no class {pos_label!r}. Choose from {listed(self.classes)}."
            )
        if positive == self.positive or self.threshold is None:
            return replace(self, positive=positive)
        mirrored = np.nextafter(self.scorer.has_probabilities - self.threshold, np.inf)
        return replace(self, positive=positive, threshold=float(mirrored))

    def adjusted(
        self, threshold: Threshold | None = None, loss_matrix: ArrayLike | None = None
    ) -> "DecisionRule":
        """The rule with a user's settings, or a ValueError."""
        rule = self
        if loss_matrix is not None:
            if self.scorer.multilabel:
                raise ValueError(
                    with_option_names(
                        "A loss matrix chooses one class a row, and this model is multilabel. Use "
                        "--threshold."
                    )
                )
            rule = replace(rule, losses=loss_array(loss_matrix, len(self.classes)))
            if self.scorer.has_probabilities:
                rule = replace(rule, threshold=None)
        if threshold is not None:
            rule = replace(rule, threshold=self._checked(threshold), always_tags=False)
        return rule

    def for_predicting(
        self, threshold: Threshold | None = None, loss_matrix: ArrayLike | None = None
    ) -> "DecisionRule":
        """Like `adjusted`, but no cost is reported, so a loss matrix must be able to decide."""
        if loss_matrix is not None and threshold is not None:
            raise ValueError("A threshold and a loss matrix both say how to decide. Pass one.")
        rule = self.adjusted(threshold, loss_matrix)
        if loss_matrix is not None:
            require_probabilities(self.scorer, "A loss matrix")
        return rule

    @property
    def n_columns(self) -> int:
        """The number of columns of the scores."""
        return 1 if self.is_binary else len(self.classes)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2 and not self.scorer.multilabel

    @property
    def effective_threshold(self) -> float | Array | None:
        """The one given, or the probability at which both decisions have the same expected loss."""
        if self.threshold is not None or self.losses is None:
            return self.threshold
        if not (self.is_binary and self.scorer.has_probabilities):
            return None
        losses = self.losses if self.positive else np.flip(self.losses)  # the positive class last
        false_alarm, miss = losses[0, 1] - losses[0, 0], losses[1, 0] - losses[1, 1]
        return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) > 0 else None

    def decide(self, scores: Array) -> Array:
        """Positions in the classes, or an indicator matrix if multilabel."""
        scorer = self.scorer
        if self.threshold is not None:
            values = scorer.probabilities(scores) if scorer.has_probabilities else scores
            if not scorer.multilabel:
                if not (self.positive or scorer.has_probabilities):
                    values = -values
                reaches = values[:, -self.positive] >= self.threshold
                return np.asarray(reaches == self.positive, np.int32)
            tags = values >= self.threshold
            if self.always_tags:
                untagged = np.flatnonzero(~tags.any(axis=1))
                tags[untagged, self._excess(values[untagged], self.threshold).argmax(axis=1)] = True
            return tags.view(np.uint8)
        if self.losses is not None and scorer.has_probabilities:
            cheapest: Array = (scorer.probabilities(scores) @ self.losses).argmin(axis=1)
            return cheapest
        return scorer.decide(scores)

    def _excess(self, values: Array, threshold: float | Array) -> Array:
        """How far each value is above its threshold: as a margin, or in log odds."""
        if not self.scorer.has_probabilities:
            return np.asarray(values - threshold)
        from scipy.special import logit

        return np.asarray(logit(values) - logit(np.clip(threshold, 0, np.nextafter(1, 0))))

    def best_labels(self, scores: Array, k: int) -> tuple[Array, Array]:
        """The positions of each row's `k` best classes, and their probabilities or margins."""
        margins = np.hstack([-scores, scores]) if self.is_binary else scores
        best = best_columns(margins, k)
        values = self.scorer.probabilities(scores) if self.scorer.has_probabilities else margins
        return best, np.take_along_axis(values, best, axis=1)

    def _checked(self, threshold: Threshold) -> float | Array:
        if not (self.is_binary or self.scorer.multilabel):
            raise ValueError(
                f"A threshold parts two classes, and there are {len(self.classes):,}. Use "
                f"{with_option_names('--loss-matrix')}."
            )
        given = self._by_label(threshold) if isinstance(threshold, Mapping) else threshold
        values = np.array(given, np.float64)
        if values.shape not in ((), (self.n_columns,)):
            raise ValueError(
                f"threshold must be one number, or {self.n_columns:,} in the order of classes_. "
                f"Its shape is {values.shape}."
            )
        if np.isnan(values).any():
            raise ValueError("threshold must be a number, not NaN.")
        # Infinity is what a histogram gives for "call no row positive".
        outside = values[(values < 0) | ((values > 1) & np.isfinite(values))]
        if self.scorer.has_probabilities and outside.size:
            raise ValueError(
                "This model has probabilities, so threshold must lie between 0 and 1, not "
                f"{outside[0]}."
            )
        return values if values.ndim and not self.is_binary else float(values.item())

    def _by_label(self, named: Mapping[Any, float]) -> Array:
        """A label that is not named keeps the threshold that it has."""
        labels = self.classes[[self.positive]] if self.is_binary else self.classes
        found = positions(list(named), labels)
        if (found < 0).any():
            raise ValueError(
                f"threshold names {list(named)[found.argmin()]!r}, which is not among the labels "
                f"that have one: {listed(labels)}."
            )
        usual = np.nextafter(0.5 if self.scorer.has_probabilities else 0.0, 1)
        values = np.full(len(labels), usual if self.threshold is None else self.threshold)
        values[found] = list(named.values())
        return values


def require_probabilities(scorer: Scorer, needed_by: str) -> None:
    if not scorer.has_probabilities:
        raise ValueError(
            f"{needed_by} needs probabilities, and this model has none. Give it some with "
            f"{with_option_names('fit --calibrate')}, or use its margins "
            f"({either('--scores', 'decision_function')}, {with_option_names('--threshold')})."
        )


def positive_class(classes: Array, weights: Array) -> int:
    """The position of the class that thresholds, F1 and reasons refer to.

    Of two names that do not say, it is the rarer. Else it is the second.
    """
    # In float32, the order of the sums cannot break a tie.
    return int(_is_the_second(classes) or np.float32(weights[1]) <= np.float32(weights[0]))


def with_positive_class(plan: Plan[T], schema: Schema) -> Plan[tuple[T, int]]:
    """The plan's result, and the `positive_class`."""
    if schema.classes is None or schema.multilabel or _is_the_second(schema.classes):
        return (yield from plan), 1
    result, weights = yield from alongside(plan, lambda _: ClassWeightsOf(2), AnyOrder())
    return result, positive_class(schema.classes, weights)


def _is_the_second(classes: Array) -> bool:
    """Whether the classes alone say so."""
    second = meaning(classes[1].item()) if len(classes) == 2 else None
    return not isinstance(second, str) or second.lower() in _AFFIRMING
