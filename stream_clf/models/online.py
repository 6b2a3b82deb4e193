"""Models that learn a row at a time, and can go on learning."""

import copy
import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from stream_clf.data.arrays import as_dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import distinct, listed, plain_labels
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, summarise, together
from stream_clf.engine.row_orders import BUFFER_ROWS
from stream_clf.errors import DataError, DataWarning
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.rows import Array
from stream_clf.location import PathLike
from stream_clf.models.iterative import IterativeClassifier, is_count
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, spot_statistics
from stream_clf.solvers.online import Epochs, Learner, MeanLoss, Online
from stream_clf.solvers.problems import SURE_SCORE, Problems

_NO_GAIN = 0.998  # of a constant's loss
_MOST_SURVEYED = 4096  # columns; wider rows are words or hashes, which share a scale


class OnlineClassifier(IterativeClassifier):
    """A subclass names its loss and its rule for steps."""

    average: bool
    n_shards: int
    parallel: str | None
    random_state: Any
    shuffle: bool
    tol: float | None

    _loss: Loss
    _unsettled = "the objective was still changing. Raise max_iter, or accept it with tol=None."
    _one_epoch = False  # of a draft: it is continuing a model

    def _rule(self) -> Rule:
        raise NotImplementedError

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn one epoch of more data, from exactly where the model stands.

        Parameters
        ----------
        X, y, sample_weight, checkpoint
            As for `fit`.
        classes : array-like, optional
            All the labels that will ever come. Needed in the first call, if it lacks some.

        Returns
        -------
        self
        """
        data = as_dataset(X, y, sample_weight)
        declared = None if classes is None else distinct(plain_labels(classes))
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' would differ from one partial_fit to the next. Pass a "
                "dict of weights."
            )
        if self.__sklearn_is_fitted__():
            if declared is not None and not np.array_equal(declared, self.classes_):
                raise DataError(
                    f"classes={listed(declared)} differs from the model's {listed(self.classes_)}. "
                    "An online model cannot gain classes: declare them all in the first call."
                )
            draft, data = copy.copy(self), self._labelled(data)
            draft._check_task(data.schema)
            draft._check_can_continue(data.schema)
        else:
            draft = self._draft()
            if declared is not None and not data.schema.multilabel:
                data = with_classes(data, declared)
            draft._begin(data.schema)
        draft._one_epoch = True
        return self._run(draft, draft._resumable(data.schema, checkpoint), data)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.tol is not None:
            self._check("tol", "None, 0 or more", lambda tol: tol >= 0)
        self._check("n_shards", "a whole number, at least 1", is_count)
        if isinstance(self.random_state, numbers.Real):
            self._check("random_state", "a whole number, 0 or more", lambda n: is_count(n + 1))
        self._check_choice("parallel", (None, "average"))
        self._check_choice("shuffle", (True, False))
        self._check_choice("average", (True, False))
        if self.parallel and not self.shuffle:
            raise ValueError("parallel='average' needs shuffle=True, or a shard may miss a class.")

    def _footprint(self, schema: Schema) -> Footprint:
        weights = 8 * schema.n_features * len(self._problems(schema))
        learner = weights * (2 if self.average else 1)
        signs = min(schema.n_rows, BUFFER_ROWS) * len(self._problems(schema))
        return Footprint(learner + weights + signs, learner, shuffles=bool(self.shuffle))

    def _solve(self, schema: Schema, problems: Problems, checkpoint: Checkpoint) -> Plan[None]:
        start = self._starting_point(schema, problems)
        online = Online(
            self._loss,
            self._rule(),
            problems,
            self.shuffle,
            int(self.n_shards) if self.parallel else 1,
            1 if self._one_epoch else self.max_iter,
            self.tol,
        )
        epochs, statistics = yield from self._surveying(online, start, checkpoint, schema)
        self._require_weight(epochs.learner.tallies["weight"].sum(), schema)
        weights, intercept = epochs.learner.parameters()
        empty = self._adopt_parameters(weights, intercept, epochs.learner.classes_seen(), problems)
        self._learner_, self._seed_ = epochs.learner, epochs.seed
        self.history_, self.n_iter_ = epochs.history, len(epochs.history)
        self.converged_ = epochs.outcome == "converged"
        first = epochs.history[len(start.history)]
        self.progressive_loss_, self.progressive_error_ = first["loss"], first["mistakes"]
        if self._one_epoch:
            return
        self._warn_of_empty_classes(empty, schema)
        if empty.any() and np.count_nonzero(~empty) == 1:
            return
        if statistics is not None and (column := statistics.dominant()) is not None:
            warnings.warn(
                f"The column {schema.name_of(column)!r} is on a far larger scale than most, which "
                "leaves the steps too short to learn them. Standardise the columns "
                "(--standardize).",
                DataWarning,
                stacklevel=2,
            )
        if not self.converged_ and self.tol is not None:
            self._warn(f"after max_iter={self.max_iter} epochs {self._unsettled}")
        # The running loss is that of noisy iterates, and on sorted labels it is low although the
        # model is useless. So a suspicion is checked on the result.
        constant = online.constant_loss(epochs.learner)
        if constant > 0 and (epochs.history[-1]["loss"] > _NO_GAIN * constant or not self.shuffle):
            measure = MeanLoss(self._loss, problems, weights, intercept)
            loss = measure.mean((yield from summarise(measure, "training loss")))
            self._compare_with_constant(loss, constant)

    def _surveying(
        self, online: Online, start: Epochs, checkpoint: Checkpoint, schema: Schema
    ) -> Plan[tuple[Epochs, ColumnStatistics | None]]:
        """The epochs, and a look at the columns that shares the read of the first."""
        resumed = self._one_epoch or checkpoint.states
        if resumed or schema.n_features > _MOST_SURVEYED:
            return (yield from online.run(start, checkpoint)), None
        plans: list[Plan[Any]] = [
            online.run(start, checkpoint),
            spot_statistics(schema.n_features, online.order(start)),
        ]
        epochs, statistics = yield from together(plans)
        return epochs, statistics

    def _adopt_parameters(
        self, weights: Array, intercept: Array, sides: Array, problems: Problems
    ) -> Array:
        """A problem that has met one side alone is constant. Returns the classes without weight."""
        negative, positive = sides
        lean = positive.astype(float) - negative
        self.coef_, self.intercept_ = weights.T, np.where(lean, SURE_SCORE * lean, intercept)
        if lean.any():
            self.coef_ = (weights * (lean == 0)).T
        if problems.multilabel:
            return np.zeros(problems.n_classes, bool)
        if self.multi_class_ == "ovr":
            self.intercept_[~positive] = -np.inf
            return np.asarray(~positive)
        if self.multi_class_ == "binary" and lean[0]:
            self.intercept_ *= np.inf
        met = (problems.codes > 0) & positive | (problems.codes < 0) & negative
        return np.asarray(~met.any(axis=1))

    def _compare_with_constant(self, loss: float, constant: float) -> None:
        # One column on a far larger scale makes the steps too short for all the others.
        if loss > _NO_GAIN * constant:
            worse = loss > 1.02 * constant
            change = "raise alpha or max_iter" if worse else "lower alpha"
            remedy = f"Standardise the columns (--standardize), or {change}."
            warnings.warn(
                f"{type(self).__name__} is {'worse' if worse else 'no better'} than a constant on "
                f"its training data: its loss is {loss:.4g}, against {constant:.4g}. "
                + (remedy if self.shuffle else "If the rows are sorted, use shuffle=True."),
                DataWarning,
                stacklevel=2,
            )

    def _starting_point(self, schema: Schema, problems: Problems) -> Epochs:
        if not hasattr(self, "_learner_"):
            seed = self.random_state
            if not isinstance(seed, numbers.Real):
                seed = check_random_state(seed).randint(2**31)
            learner = Learner.new(schema.n_features, len(problems), bool(self.average))
            return Epochs(learner, int(seed), [])
        return Epochs(self._learner_, self._seed_, self.history_)

    def _check_can_continue(self, schema: Schema) -> None:
        averages = bool(len(self._learner_.a))
        if averages != self.average or self.multi_class_ != self._strategy(schema):
            raise ValueError("average and multi_class cannot change between calls of partial_fit.")
