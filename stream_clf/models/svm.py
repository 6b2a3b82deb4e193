"""The exact linear support vector machine."""

import functools
from typing import Any

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.models.iterative import IterativeClassifier
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.svm import MaxMargin, Separator


class LinearSVM(IterativeClassifier):
    """Minimises `C * sum(weight * hinge) + |w|^2 / 2`, with a free intercept, to a proven gap.

    Up to about 1,000 columns it solves exactly for the rows near the margin, whatever their scale.
    Wider data takes dual coordinate ascent. It holds a dual value for each row and problem.

    Parameters
    ----------
    C : float, default=1.0
        `inf` is the hard margin. A warning says if the classes cannot be separated.
    tol : float, default=1e-4
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default=1000
        The most epochs, or rounds of the working set.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row, by its label.
    multi_class : {"ovr", "ovo"}, default="ovr"

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    margin_ : float or ndarray
        `2 / |w|`, for each problem if there are several.
    support_ : ndarray
        The numbers of the rows that are support vectors, of any problem.
    duality_gap_ : float
        As a share of the objective; the largest of any problem.
    converged_, n_iter_, n_passes_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import stream_clf as sc
    >>> model = sc.LinearSVM(C=float("inf")).fit([[0], [1], [4], [9]], [0, 0, 1, 1])
    >>> round(model.margin_, 6), model.support_
    (3.0, array([1, 2]))
    """

    _memory_remedy = "It holds a number for each row and problem: use PegasosSVM, which does not"

    def __init__(
        self,
        C: float = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check("C", "above 0 (inf for the hard margin)", lambda C: C > 0)
        self._check("tol", "0 or more", lambda tol: tol >= 0)

    def _max_margin(self, schema: Schema) -> MaxMargin:
        return MaxMargin(
            n_rows=schema.n_rows,
            n_features=schema.n_features,
            row_bytes=schema.row_bytes,
            C=float(self.C),
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
            copies=len(self._problems(schema)),
        )

    def _footprint(self, schema: Schema) -> Footprint:
        max_margin = self._max_margin(schema)
        return max_margin.footprint() * max_margin.copies

    def _solve(self, schema: Schema, problems: Problems, checkpoint: Checkpoint) -> Plan[None]:
        max_margin = self._max_margin(schema)
        found = yield from self._each(
            problems, lambda number: max_margin.solve(checkpoint / number)
        )
        self._adopt_solutions(found, 1 / self.C, schema)
        with np.errstate(divide="ignore"):
            margins = 2 / np.linalg.norm(self.coef_, axis=1)
        self.margin_ = float(margins[0]) if len(margins) == 1 else margins
        self.support_ = functools.reduce(np.union1d, [separator.support for separator in found])
        self.duality_gap_ = max(separator.gap for separator in found)
        self._explain_failures(found)

    def _explain_failures(self, found: list[Separator]) -> None:
        gap = f"a relative duality gap of {self.duality_gap_:.2g}"
        remedy = "Standardise the columns (--standardize), lower C, or raise"
        if np.isinf(self.C):
            remedy = "The classes may be not separable: use a finite C, or raise"
        reasons = {
            "max_iter": f"it reached max_iter={self.max_iter} with {gap}. {remedy} max_iter.",
            "stalled": f"it stopped making progress at {gap}. {remedy} tol.",
            "not separable": "the classes are not separable by a hyperplane. Use a finite C.",
        }
        for outcome, reason in reasons.items():
            if failed := [n for n, separator in enumerate(found) if separator.outcome == outcome]:
                self._warn(reason, failed)
