"""The part of a fitted value that prediction needs. It is small, as it goes to every task."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from stream_clf.chunk import frozen, sliced_rows
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models.overflow import LARGEST_VALUE, SizeCheck

TILE_SCORES = 2**18
Link: TypeAlias = Literal["logit", "probit"] | None  # None offers no probabilities


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """Turns rows into scores, and scores into decisions and probabilities.

    Scores have one column per class, or a single one for two classes: the margin of the second.
    With the "logit" link they are log-probabilities up to a constant; `one_vs_rest` makes each
    column a margin of its own.
    """

    link: Link = None
    one_vs_rest: bool = False
    multilabel: bool = False
    scores_are_probabilities: ClassVar[bool] = False
    scores_may_be_probabilities: ClassVar[bool] = False  # a user has only called them margins

    def scores(self, rows: Rows) -> Array:
        """float64, of shape (rows, 1) or (rows, classes). May hold infinities, never NaN."""
        raise NotImplementedError

    def tiles(self, rows: Rows, n_columns: int) -> Iterator[tuple[slice, Array]]:
        """Runs of the rows, and their scores: those of all rows can be far larger than the rows."""
        n_rows, step = rows.shape[0], max(TILE_SCORES // n_columns, 1)
        if n_rows <= step:
            yield slice(None), self.scores(rows)
            return
        for start in range(0, n_rows, step):
            run = slice(start, start + step)
            yield run, self.scores(frozen(sliced_rows(rows, run.start, run.stop)))

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in vars(self).values())

    @property
    def has_probabilities(self) -> bool:
        return self.link is not None

    def decide(self, scores: Array) -> Array:
        """Positions in the classes, or an indicator matrix if multilabel."""
        if self.multilabel:
            return (scores > 0).view(np.uint8)
        best: Array = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return best.astype(np.int32)

    def log_probabilities(self, scores: Array) -> Array:
        """One column per class. They sum to 1, unless multilabel."""
        if self.multilabel:
            return self._log_link(scores)
        if scores.shape[1] == 1:
            return self._log_link(np.hstack([-scores, scores]))
        return log_softmax(self._log_link(scores) if self.one_vs_rest else scores)

    def probabilities(self, scores: Array) -> Array:
        if self.link == "logit" and not self.multilabel and scores.shape[1] == 1:  # a shorter way
            with np.errstate(over="ignore"):
                return np.asarray(1 / (1 + np.exp(np.concatenate([scores, -scores], 1))))
        probabilities: Array = np.exp(self.log_probabilities(scores))
        return probabilities

    def margins(self, scores: Array) -> Array:
        """Columns that rank rows as the probabilities do, but never saturate."""
        if scores.shape[1] == 1 or self.multilabel or not self.has_probabilities:
            return scores
        return log_odds(self.log_probabilities(scores))

    def _log_link(self, margins: Array) -> Array:
        from scipy.special import log_expit, log_ndtr

        logs: Array = log_ndtr(margins) if self.link == "probit" else log_expit(margins)
        return logs


def log_odds(logs: Array) -> Array:
    """log(p / (1 - p)) of each class against all others, from log p."""
    likeliest = np.arange(len(logs)), logs.argmax(axis=1)
    others = logs.copy()
    others[likeliest] = -np.inf
    odds: Array = logs - np.log1p(-np.exp(others))
    # For the likeliest class 1 - p may round to 0, so it is summed from the others.
    runner_up = np.maximum(others.max(axis=1), np.finfo(np.float64).min)
    with np.errstate(divide="ignore"):
        odds[likeliest] -= runner_up + np.log(np.exp(others - runner_up[:, None]).sum(axis=1))
    # Round to about 1e-12, so that rounding errors do not break ties.
    rounded: Array = (odds + 4096) - 4096
    return rounded


def log_softmax(scores: Array) -> Array:
    """Rows that are -inf throughout come out uniform."""
    top = scores.max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        shifted = np.where(scores == top, 0.0, scores - top)
    logs: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs


@dataclass(frozen=True, kw_only=True)
class LinearScorer(Scorer):
    """scores = rows @ weights + intercept"""

    weights: Array  # (features, scores)
    intercept: Array

    def scores(self, rows: Rows) -> Array:
        features, offset = self.features(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = product(features, self.weights)
        # The sum of squares is the quickest scan, and never warns.
        if not (np.vdot(scores, scores) < np.inf or (np.abs(scores) < LARGEST_VALUE**2).all()):
            SizeCheck().check(rows)
        scores += self.intercept + offset @ self.weights if len(offset) else self.intercept
        return scores

    def features(self, rows: Rows) -> tuple[Rows, Array]:
        """What the weights multiply: rows, plus any offset that keeps sparse ones sparse."""
        return rows, np.zeros(0)


@dataclass(frozen=True, kw_only=True)
class VotingScorer(Scorer):
    """One-vs-one: a class scores its votes, and less than half a vote by its margins, for ties."""

    pairs: LinearScorer
    codes: Array  # the sign of each class in each pair

    def scores(self, rows: Rows) -> Array:
        return self.votes(self.pairs.scores(rows))

    def votes(self, margins: Array) -> Array:
        codes = self.codes.T.astype(np.float64)
        votes = (margins > 0) @ np.maximum(codes, 0) + (margins <= 0) @ np.maximum(-codes, 0)
        confidence = margins @ codes
        scores: Array = votes + confidence / (3 * (np.abs(confidence) + 1))
        return scores


@dataclass(frozen=True, kw_only=True)
class GivenScores(Scorer):
    """For rows that are scores already, of one model or of several side by side."""

    first: int = 0
    end: int | None = None

    def scores(self, rows: Rows) -> Array:
        return np.ascontiguousarray(np.asarray(rows)[:, self.first : self.end], np.float64)


@dataclass(frozen=True, kw_only=True)
class PaddedScorer(Scorer):
    """The scores of `inner` at their `places`, among columns of -inf."""

    inner: Scorer
    places: Array
    width: int

    def scores(self, rows: Rows) -> Array:
        scores = np.full((rows.shape[0], self.width), -np.inf)
        scores[:, self.places] = self.inner.scores(rows)
        return scores


def as_margin(scores: Array) -> Array:
    """The scores of two classes as the margin of the second; those of more as they are."""
    return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores
