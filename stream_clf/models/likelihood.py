"""Models fitted by maximum likelihood, with or without a penalty."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.errors import DataError
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.rows import Array
from stream_clf.models.iterative import IterativeClassifier
from stream_clf.models.summary import Summary, term_names
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.likelihood import Estimate, Likelihood
from stream_clf.solvers.problems import Problems


class LikelihoodClassifier(IterativeClassifier):
    """A subclass names its loss and its link."""

    _loss: Loss
    _start: Array | None = None  # of a draft that starts warm: the earlier model's theta
    _multi_classes: tuple[str, ...] = ("auto", "ovr", "ovo")
    _memory_remedy = "Use solver='lbfgs', or fewer features (--hash-bits) or classes"

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "auto",
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.warm_start = warm_start

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check("C", "above 0 (inf for no penalty)", lambda C: C > 0)
        self._check("l1_ratio", "between 0 and 1", lambda ratio: 0 <= ratio <= 1)
        self._check("tol", "0 or more", lambda tol: tol >= 0)
        self._check_choice("solver", ("auto", "irls", "lbfgs"))

    def _draft(self) -> Self:
        draft = super()._draft()
        if self.warm_start and hasattr(self, "coef_"):
            draft._start = np.vstack([self.intercept_, self.coef_.T])
        return draft

    def _likelihood(self, schema: Schema) -> Likelihood:
        softmax = self._strategy(schema) == "multinomial"
        return Likelihood(
            loss=None if softmax else self._loss,
            n_rows=schema.n_rows,
            n_features=schema.n_features,
            n_scores=len(schema.labels) if softmax else 1,
            l2=(1 - self.l1_ratio) / self.C,
            l1=self.l1_ratio / self.C,
            fit_intercept=bool(self.fit_intercept),
            left_out=schema.reference_columns if self.fit_intercept else (),
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            copies=1 if softmax else len(self._problems(schema)),
        )

    def _footprint(self, schema: Schema) -> Footprint:
        likelihood = self._likelihood(schema)
        chunk_rows = min(schema.n_rows, int(CHUNK_BYTES / max(schema.row_bytes, 1)))
        scores = Footprint(task=3 * 8 * chunk_rows * (likelihood.n_scores - 1))
        return likelihood.footprint() * likelihood.copies + scores

    def _solve(self, schema: Schema, problems: Problems, checkpoint: Checkpoint) -> Plan[None]:
        likelihood, start = self._likelihood(schema), self._start
        shape = (schema.n_features + 1, likelihood.n_scores * likelihood.copies)
        if start is not None and start.shape != shape:
            raise DataError(
                f"A warm start needs the features and classes of the last fit, and {schema.origin} "
                "has others. Set warm_start=False."
            )
        if likelihood.loss is None:
            estimates = [(yield from likelihood.solve(start, checkpoint))]
        else:
            estimates = yield from self._each(
                problems,
                lambda p: likelihood.solve(
                    None if start is None else start[:, [p]], checkpoint / p
                ),
            )
        self._adopt_solutions(estimates, 1 / self.C, schema)
        self._inferences_ = [estimate.inference for estimate in estimates]
        self._left_out_ = list(likelihood.left_out)
        self._settings_ = {
            "l1": likelihood.l1,
            "l2": likelihood.l2,
            "intercept": self.fit_intercept,
        }
        self._explain_failures(estimates)

    def _explain_failures(self, estimates: list[Estimate]) -> None:
        reasons = {
            "max_iter": f"it reached max_iter={self.max_iter}. Raise max_iter or tol, or lower C.",
            "stalled": "rounding errors stop its progress. Raise tol, or standardise the columns.",
            "separated": (
                f"the classes are perfectly separated{self._separating(estimates)}, so the maximum "
                "likelihood lies at infinity. Use a finite C, or drop what gives the label away."
            ),
        }
        for outcome, reason in reasons.items():
            if failed := [n for n, estimate in enumerate(estimates) if estimate.outcome == outcome]:
                self._warn(reason, failed)

    def _separating(self, estimates: list[Estimate]) -> str:
        separated = [estimate for estimate in estimates if estimate.outcome == "separated"]
        if all(-e.inference.log_likelihood < 0.01 * e.statistics.row_weight for e in separated):
            return " (complete separation)"
        masks = [e.inference.separated for e in separated if e.inference.separated is not None]
        if not masks or not (terms := np.hstack(masks).any(axis=1)).any():
            return ""
        return f" in some rows (quasi-complete separation), by {listed(term_names(self)[terms])}"

    def summary(self) -> Summary:
        """The table of coefficients, with standard errors, tests and intervals.

        Returns
        -------
        Summary
            Print it, or read its arrays `coef`, `std_err`, `z`, `p`, `low`, `high` and
            `odds_ratio`, which follow `terms`: the intercept first. With several classes they have
            a column for each. Softmax shows each class against the first.
        """
        check_is_fitted(self)
        return Summary.of(self)
