"""The result of evaluating a model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from stream_clf.flags import setting
from stream_clf.kernels.rows import Array
from stream_clf.metrics.probability import Calibration
from stream_clf.metrics.ranking import OperatingPoint, Ranking
from stream_clf.notebook import frame, html_result
from stream_clf.selection.json_data import json_data

Source: TypeAlias = Literal["decisions", "probabilities", "ranking"]


class Metric(NamedTuple):
    title: str
    source: Source
    higher_is_better: bool = True


METRICS = {
    "accuracy": Metric("Accuracy", "decisions"),
    "balanced_accuracy": Metric("Balanced accuracy", "decisions"),
    "precision": Metric("Precision", "decisions"),
    "recall": Metric("Recall", "decisions"),
    "f1": Metric("F1", "decisions"),
    "micro_precision": Metric("Micro precision", "decisions"),
    "micro_recall": Metric("Micro recall", "decisions"),
    "micro_f1": Metric("Micro F1", "decisions"),
    "macro_precision": Metric("Macro precision", "decisions"),
    "macro_recall": Metric("Macro recall", "decisions"),
    "macro_f1": Metric("Macro F1", "decisions"),
    "matthews_correlation": Metric("Matthews correlation", "decisions"),
    "hamming_loss": Metric("Hamming loss", "decisions", False),
    "roc_auc": Metric("ROC AUC", "ranking"),
    "average_precision": Metric("Average precision", "ranking"),
    "log_loss": Metric("Log loss", "probabilities", False),
    "brier_score": Metric("Brier score", "probabilities", False),
    "calibration_error": Metric("Calibration error", "probabilities", False),
    "cost": Metric("Cost", "decisions", False),
    "mean_cost": Metric("Mean cost", "decisions", False),
}
OPERATING_POINTS = {"best_f1": "Best F1", "least_cost": "Least cost"}


def check_scoring(scoring: str) -> None:
    known = [name for name in METRICS if "cost" not in name]  # costs need a loss matrix
    if scoring not in known:
        raise ValueError(
            f"{setting('scoring')} must be one of {', '.join(known)}, not {scoring!r}."
        )


class Headline(NamedTuple):
    """A line of a summary: a metric beside a constant guess's, or why it is undefined."""

    name: str
    title: str
    value: float | None
    baseline: float | None
    reason: str | None

    @property
    def is_worse_than_guess(self) -> bool:
        if self.value is None or self.baseline is None:
            return False
        gain = self.value - self.baseline
        return (gain if METRICS[self.name].higher_is_better else -gain) < -1e-9


@dataclass(repr=False, eq=False)
class Evaluation:
    """The result of `evaluate`. A metric that is undefined, or does not apply, is None.

    Attributes
    ----------
    n_rows, total_weight : int, float
        The number of rows and the sum of their weights. Metrics count rows by their weights.
    n_passes : int
        The number of times that the data was read.
    classes, multilabel : ndarray, bool
        The sorted labels, and whether a row can have several.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows are the truth. If multilabel, one 2 x 2 matrix for each label.
    accuracy, balanced_accuracy, matthews_correlation : float
        If multilabel, a row is accurate when all its labels are.
    precision, recall, f1 : float
        Of the second of two classes. `micro_f1`, `macro_f1` and the others cover all classes.
    hamming_loss : float
        If multilabel, the share of all labels that are wrong.
    roc_auc, average_precision : float
        For more than two classes, the mean of each against the rest.
    roc_auc_bounds : tuple of float
        They enclose the exact AUC.
    log_loss, brier_score, calibration_error : float
        The quality of the probabilities, if the model has them. Lower is better.
    calibration : tuple of ndarray
        `predicted`, `observed` and `weight`, for each occupied tenth of [0, 1].
    cost, mean_cost, threshold : float
        The total loss, the loss of a row, and the threshold that was applied.
    per_class : dict of ndarray
        "support", "precision", "recall", "f1", "roc_auc" and "average_precision"; NaN where
        undefined.
    rankings : dict
        By label, the curves and thresholds of each class that has both positive and negative rows.
        Each has the methods of `RocHistogram`, except `update` and `merge`. Of two classes, only
        the second is there.
    operating_points : dict
        For two classes, the thresholds with the "best_f1" and the "least_cost" on these rows.
    baseline : dict
        By the name of a metric, what the best constant guess scores.
    undefined : dict
        By the name of a metric, why it is None.
    course : dict of ndarray
        Only from `learn`: the learning curve, in up to 500 intervals of the stream. For each, it
        has the "rows" and "seconds" up to its end, the model's mean "loss", and that of a running
        "constant" guess. The loss is the log loss, or without probabilities the error rate.
    notes : list of str
        What a reader of the metrics should know.
    """

    n_rows: int
    total_weight: float
    n_passes: int
    classes: Array
    multilabel: bool
    confusion: Array | None = None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    micro_precision: float | None = None
    micro_recall: float | None = None
    micro_f1: float | None = None
    macro_precision: float | None = None
    macro_recall: float | None = None
    macro_f1: float | None = None
    matthews_correlation: float | None = None
    hamming_loss: float | None = None
    roc_auc: float | None = None
    roc_auc_bounds: tuple[float, float] | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    brier_score: float | None = None
    calibration_error: float | None = None
    calibration: Calibration | None = None
    cost: float | None = None
    mean_cost: float | None = None
    threshold: float | None = None
    per_class: dict[str, Array] = field(default_factory=dict)
    rankings: dict[Any, Ranking] = field(default_factory=dict)
    operating_points: dict[str, OperatingPoint] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    course: dict[str, Array] | None = None

    def headlines(self) -> list[Headline]:
        """The main metrics for this kind of task, in the order to show them."""
        if self.multilabel:
            names = ["micro_f1", "macro_f1", "accuracy", "hamming_loss"]
        else:
            f1 = "f1" if len(self.classes) == 2 else "macro_f1"
            names = ["accuracy", "balanced_accuracy", f1, "matthews_correlation"]
        names += ["roc_auc", "average_precision", "log_loss", "brier_score", "cost"]
        return [
            Headline(name, METRICS[name].title, value, self.baseline.get(name), reason)
            for name in names
            for value, reason in [(getattr(self, name), self.undefined.get(name))]
            if value is not None or reason is not None
        ]

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON data, without `rankings` and what does not apply."""
        return {
            name: json_data(value, infinite=lambda _: None)
            for name, value in vars(self).items()
            if name != "rankings" and (value is not None or name in self.undefined)
        }

    def to_frame(self) -> Any:
        """A pandas DataFrame with the `value` and `baseline` of each metric, or why `undefined`."""
        names = [n for n in METRICS if getattr(self, n) is not None or n in self.undefined]
        columns = {
            "metric": names,
            "value": np.array([getattr(self, name) for name in names], float),
            "baseline": np.array([self.baseline.get(name) for name in names], float),
            "undefined": [self.undefined.get(name, "") for name in names],
        }
        return frame(columns, "metric")

    def _size(self) -> str:
        kind = "labels" if self.multilabel else "classes"
        return f"{self.n_rows:,} rows, {len(self.classes):,} {kind}"

    def _repr_html_(self) -> str:
        lines = self.headlines()
        rows = [(line.title, rounded(line.value), rounded(line.baseline)) for line in lines]
        notes = [f"{line.title}: {line.reason}" for line in lines if line.reason] + self.notes
        page = html_result(self._size(), ["Metric", "Model", "Constant guess"], rows, notes)
        if self.per_class:
            page += html_result("Classes", *class_table(self, range(len(self.classes))))
        return page

    def __repr__(self) -> str:
        lines = [f"{self._size():<30}{'model':>10}{'constant guess':>16}"]
        for line in self.headlines():
            figures = f"{rounded(line.value):>10}{rounded(line.baseline):>16}"
            lines.append(f"{line.title:<30}{line.reason or figures}")
        return "\n".join([*lines, *self.notes])


def class_table(
    evaluation: Evaluation, shown: Iterable[int]
) -> tuple[list[str], Iterator[list[Any]]]:
    """A header, and the metrics of the classes at these positions."""
    columns = dict(evaluation.per_class)
    support = columns.pop("support")
    rows = (
        [evaluation.classes[k], weight_text(support[k]), *(rounded(c[k]) for c in columns.values())]
        for k in shown
    )
    return ["Class", "Rows", *(METRICS[name].title for name in columns)], rows


def weight_text(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"


def rounded(value: float | None) -> str:
    """A metric, rounded for display."""
    if value is None or math.isnan(value):
        return "-"
    if 0 < abs(value) < 1e-3:
        return f"{value:.2e}"
    if abs(value) >= 1000 or (abs(value) > 1 and value == round(value)):
        return f"{value:,.0f}"
    return f"{value:.4f}"
