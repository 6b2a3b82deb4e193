"""What the discriminative models share: class weights, binary problems and checkpoints."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from stream_clf.arguments import check_choice, check_that
from stream_clf.data.arrays import as_dataset
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, summarise, together, viewed
from stream_clf.errors import DataError, DataWarning
from stream_clf.kernels.rows import Array
from stream_clf.location import Location, PathLike
from stream_clf.models.class_weights import check_class_weight, class_factors
from stream_clf.models.linear import LinearClassifier
from stream_clf.models.scorer import Scorer, VotingScorer
from stream_clf.solvers.checkpoint import Checkpoint, checkpointed
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.outcome import History
from stream_clf.solvers.problems import ClassTotals, Problems, Reweighted

T = TypeVar("T")


class IterativeClassifier(LinearClassifier):
    """A linear model that a solver finds in several passes."""

    class_weight: Any
    fit_intercept: bool
    max_iter: int
    multi_class: str

    converged_: bool
    history_: History
    n_iter_: int

    _takes_multilabel = True
    _multi_classes: tuple[str, ...] = ("ovr", "ovo")
    _link: Any = None
    _memory_remedy = "Use fewer features (--hash-bits) or classes"

    def _solve(self, schema: Schema, problems: Problems, checkpoint: Checkpoint) -> Plan[None]:
        """Set the fitted attributes. Class weights are in the rows' weights already."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Learn from the data, starting afresh.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            NumPy, SciPy sparse, zarr, Dask or a numeric frame. It is read a chunk at a time.
        y : array-like of shape (n_rows,) or (n_rows, n_labels), optional
            Integers, booleans or strings, or an indicator matrix. A Dataset has its own.
        sample_weight : array-like of shape (n_rows,), optional
            Frequencies: a weight of 2 counts as the row twice.
        checkpoint : str or path, optional
            A file that holds the solver's state while the fit runs. If the fit is killed, the
            same call continues it. It costs one pass, to recognise the data.

        Returns
        -------
        self
        """
        data = as_dataset(X, y, sample_weight)
        draft = self._draft()
        draft._begin(data.schema)
        return self._run(draft, draft._resumable(data.schema, checkpoint), data)

    def _draft(self) -> Self:
        """The copy that `fit` works on."""
        draft: Self = clone(self)
        return draft

    def _resumable(self, schema: Schema, checkpoint: PathLike | None) -> Plan[None]:
        if checkpoint is None:
            return self._learn(schema)
        settings = {name: repr(value) for name, value in self.get_params().items()}
        settings |= {"model": type(self).__name__, "classes": repr(self.classes_.tolist())}
        plan_in = functools.partial(self._learn, schema)
        return checkpointed(plan_in, Location.of(checkpoint), settings)

    def _learn(self, schema: Schema, checkpoint: Checkpoint = Checkpoint()) -> Plan[None]:  # noqa: B008
        problems = self._problems(schema)
        self.multi_class_ = self._strategy(schema)
        if self.class_weight is None:
            return (yield from self._solve(schema, problems, checkpoint))
        weights = yield from self._class_weights(schema)
        if schema.multilabel:
            return (
                yield from self._solve(schema, replace(problems, label_weights=weights), checkpoint)
            )
        return (yield from viewed(self._solve(schema, problems, checkpoint), Reweighted(weights)))

    def _check_parameters(self) -> None:
        self._check("max_iter", "a whole number, at least 1", is_count)
        self._check_choice("multi_class", self._multi_classes)
        self._check_choice("fit_intercept", (True, False))
        check_class_weight(self)

    def _check(self, name: str, wanted: str, holds: Callable[[Any], bool]) -> None:
        check_that(f"{name} of {type(self).__name__}", getattr(self, name), wanted, holds)

    def _check_choice(self, name: str, choices: Sequence[Any]) -> None:
        check_choice(f"{name} of {type(self).__name__}", getattr(self, name), choices)

    def _strategy(self, schema: Schema) -> str:
        """How the classes become problems: "binary", "ovr", "ovo" or "multinomial"."""
        if schema.multilabel:
            if self.multi_class in ("ovo", "multinomial"):
                raise DataError(f"{schema.origin} is multilabel, which needs multi_class='ovr'.")
            return "ovr"
        if len(schema.labels) == 2:
            return "binary"
        if self.multi_class == "auto":
            return "multinomial" if "multinomial" in self._multi_classes else "ovr"
        return self.multi_class

    def _problems(self, schema: Schema) -> Problems:
        return Problems(len(schema.labels), schema.multilabel, self._strategy(schema) == "ovo")

    def _class_weights(self, schema: Schema) -> Plan[Array]:
        """A weight for each class; if multilabel, for the absence and presence of each label."""
        sums = np.ones(len(schema.labels) + 1)
        if self.class_weight == "balanced":
            sums = yield from summarise(ClassTotals(len(schema.labels)), "class weights")
        classes, totals = schema.labels, sums[:-1]
        if schema.multilabel:
            classes, totals = np.array([0, 1]), np.column_stack([sums[-1] - totals, totals])
        return class_factors(self.class_weight, classes, totals)

    @staticmethod
    def _each(problems: Problems, solve: Callable[[int], Plan[T]]) -> Plan[list[T]]:
        """Solve every binary problem, with each read of a chunk shared by all."""
        views = [functools.partial(problems.view, number) for number in range(len(problems))]
        return together([viewed(solve(number), view) for number, view in enumerate(views)])

    def _adopt_solutions(self, solutions: Sequence[Any], penalty: float, schema: Schema) -> None:
        """Set what every solver gives: `theta`, `history`, `outcome` and `statistics`."""
        surveys: list[ColumnStatistics] = [solution.statistics for solution in solutions]
        self._require_weight(sum(statistics.class_weights.sum() for statistics in surveys), schema)
        theta = np.hstack([solution.theta for solution in solutions])
        self.intercept_, self.coef_ = theta[0].copy(), np.ascontiguousarray(theta[1:].T)
        self.history_ = _joint_history([solution.history for solution in solutions])
        self.n_iter_ = len(self.history_)
        self.converged_ = all(solution.outcome == "converged" for solution in solutions)
        if self.multi_class_ in ("binary", "multinomial"):
            self._warn_of_empty_classes(surveys[0].class_rows == 0, schema)
        elif self.multi_class_ == "ovr" and not schema.multilabel:
            self._warn_of_empty_classes(np.array([not s.class_rows[1] for s in surveys]), schema)
        narrow = not schema.sparse or schema.n_features <= 1000  # words are rare, not ill-scaled
        if narrow and (swamped := surveys[0].swamped(penalty)):
            warnings.warn(
                f"The penalty swamps {listed([schema.name_of(j) for j in swamped])}, whose scale "
                "is tiny beside that of other columns. Standardise them (--standardize).",
                DataWarning,
                stacklevel=2,
            )

    def _warn_of_empty_classes(self, empty: Array, schema: Schema) -> None:
        if not empty.any():
            return
        message = f"Only one class of {schema.origin} has any weight, so the model is constant."
        if np.count_nonzero(~empty) > 1:
            message = (
                f"{schema.origin} gives no weight to {listed(self.classes_[empty])}, which the "
                "model therefore does not predict."
            )
        warnings.warn(message, DataWarning, stacklevel=2)

    @staticmethod
    def _require_weight(total: float, schema: Schema) -> None:
        if not total > 0:
            raise DataError(f"The weights of all rows of {schema.origin} are zero. Give some more.")

    def _warn(self, reason: str, failed: Sequence[int] = ()) -> None:
        """Say that the fit did not converge, and for which of several problems."""
        where = ""
        if failed and self.multi_class_ in ("ovr", "ovo"):
            where = f" for {listed([self._problem_names()[number] for number in failed], 5)}"
        message = f"{type(self).__name__} did not converge{where}: {reason}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _problem_names(self) -> list[str]:
        labels = self.classes_.tolist()
        if self.multi_class_ == "ovo":
            return [f"{b} against {a}" for n, a in enumerate(labels) for b in labels[n + 1 :]]
        return list(map(str, labels[1:] if self.multi_class_ == "binary" else labels))

    def _offers_probabilities(self) -> bool:
        strategy = getattr(self, "multi_class_", self.multi_class)
        return self._link is not None and strategy != "ovo"

    def _has_separate_boundaries(self) -> bool:
        return self.multi_class_ != "multinomial"

    def _scorer(self) -> Scorer:
        if self.multi_class_ == "ovo":
            codes = Problems(len(self.classes_), one_vs_one=True).codes
            return VotingScorer(pairs=self._linear_scorer(), codes=codes)
        separate = self.multi_class_ == "ovr"
        return self._linear_scorer(
            link=self._link, one_vs_rest=separate, multilabel=self.multilabel_
        )


def is_count(number: float) -> bool:
    return 1 <= number < np.inf and number == int(number)


def _joint_history(histories: Sequence[History]) -> History:
    """Of problems solved side by side: the sum of their objectives, and the largest of the rest."""
    histories = [history for history in histories if history]
    joint = []
    for step in range(max(map(len, histories), default=0)):
        entries = [history[min(step, len(history) - 1)] for history in histories]
        largest = {key: max(entry[key] for entry in entries) for key in entries[0]}
        joint.append({**largest, "objective": sum(entry["objective"] for entry in entries)})
    return joint
