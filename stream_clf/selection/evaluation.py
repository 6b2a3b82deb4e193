"""The result of evaluating a model, and its tables."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_clf.display import (
    MOST_LISTED,
    Result,
    Table,
    choose_listed,
    frame,
    json_data,
    note_unlisted,
)
from stream_clf.kernels.rows import Array
from stream_clf.metrics.probability import Calibration
from stream_clf.metrics.ranking import OperatingPoint, Ranking
from stream_clf.metrics.top import RANKS
from stream_clf.selection.scoring import METRICS, SCORINGS, TOP_TITLES
from stream_clf.wording import counted

WORSE = "worse than a constant"
_AIMS = {"best_f1": "Best F1", "least_cost": "Least cost"}
_MOST_IN_MATRIX = 12  # classes
_WIDEST_HEADER = 70  # characters of the names above a confusion matrix


@dataclass(repr=False, eq=False)
class Evaluation(Result):
    """The result of `evaluate`. A metric that is undefined, or does not apply, is None.

    Attributes
    ----------
    n_rows, total_weight : int, float
        The number of rows and the sum of their weights. Metrics count rows by their weights.
    n_passes : int
        The number of times that the data was read.
    classes, multilabel : ndarray, bool
        The sorted labels, and whether a row can have several.
    pos_label : str or int or bool
        The positive one of two classes.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows are the truth. If multilabel, one 2 x 2 matrix for each label.
    accuracy, balanced_accuracy, matthews_correlation : float
        If multilabel, a row is accurate when all its labels are.
    precision, recall, f1 : float
        Of `pos_label`. `micro_f1`, `macro_f1` and the others cover all classes.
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
    precision_at, recall_at, ndcg_at : dict
        By k, for 1, 3 and 5, how good each row's k best labels are. Not for two classes.
    cost, mean_cost : float
        The total loss, and the loss of a row.
    threshold : float or ndarray
        The threshold that was applied, or that of each label.
    per_class : dict of ndarray
        "support", "precision", "recall", "f1", "roc_auc" and "average_precision"; NaN where
        undefined.
    rankings : dict
        By label, the curves and thresholds of each class that has both positive and negative rows.
        Each has the methods of `RocHistogram`, except `update` and `merge`. Of two classes, only
        the positive one is there.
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
    pos_label: Any = None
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
    precision_at: dict[int, float] | None = None
    recall_at: dict[int, float] | None = None
    ndcg_at: dict[int, float] | None = None
    cost: float | None = None
    mean_cost: float | None = None
    threshold: float | Array | None = None
    per_class: dict[str, Array] = field(default_factory=dict)
    rankings: dict[Any, Ranking] = field(default_factory=dict)
    operating_points: dict[str, OperatingPoint] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    course: dict[str, Array] | None = None

    def value_of(self, scoring: str) -> float | None:
        """A metric by its name as `scoring`, such as "macro_f1" or "precision_at_5"."""
        metric = SCORINGS[scoring]
        value = getattr(self, metric.attribute)
        if metric.by_support:
            by_class = np.nan_to_num(self.per_class[metric.attribute])
            value = np.average(by_class, weights=self.per_class["support"])
        if value is None or value == {}:
            return None
        return metric.sign * float(value[metric.k] if metric.k else value)

    def headlines(self) -> list[str]:
        """The names of the main metrics for this kind of task, in the order to show them."""
        if self.multilabel:
            names = ["micro_f1", "macro_f1", "accuracy", "hamming_loss"]
        else:
            f1 = "f1" if len(self.classes) == 2 else "macro_f1"
            names = ["accuracy", "balanced_accuracy", f1, "matthews_correlation"]
        names += ["roc_auc", "average_precision", "log_loss", "brier_score", "cost"]
        return [name for name in names if self._applies(name)]

    def _applies(self, name: str) -> bool:
        return self.value_of(name) is not None or name in self.undefined

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON data, without `rankings` and what does not apply."""
        return {
            name: json_data(value, infinite=lambda _: None)
            for name, value in vars(self).items()
            if name != "rankings" and (value is not None or name in self.undefined)
        }

    def to_frame(self) -> Any:
        """A pandas DataFrame with the `value` and `baseline` of each metric, or why `undefined`."""
        names = list(filter(self._applies, METRICS))
        columns = {
            "metric": names,
            "value": np.array([self.value_of(name) for name in names], float),
            "baseline": np.array([self.baseline.get(name) for name in names], float),
            "undefined": [self.undefined.get(name, "") for name in names],
        }
        return frame(columns, "metric")

    def tables(self, everything: bool = False) -> list[Table]:
        details = [class_table(self, None if everything else MOST_LISTED)]
        if self.confusion is not None and not self.multilabel:
            fits = everything or len(self.classes) <= _MOST_IN_MATRIX
            tabulate = _confusion_table if fits else mistakes_table
            details.append(tabulate(self.confusion, self.classes))
        details += top_table(self), thresholds_table(self.operating_points)
        return [metrics_table(self), *(table for table in details if table.rows)]


def describe_rows(result: Evaluation, noun: str = "row") -> str:
    facts = [counted(result.n_rows, noun)]
    if result.total_weight != result.n_rows:
        facts.append(f"total weight {result.total_weight:,.6g}")
    if len(result.classes) == 2 and not result.multilabel:
        positive = result.classes[1] if result.pos_label is None else result.pos_label
        facts.append(f"positive class {positive}")
    else:
        facts.append(counted(len(result.classes), "label" if result.multilabel else "class"))
    if isinstance(result.threshold, np.ndarray):
        facts.append("a threshold for each")
    elif result.threshold is not None:
        facts.append(f"threshold {result.threshold:.6g}")
    return ", ".join(facts)


def metrics_table(result: Evaluation) -> Table:
    rows = []
    undefined: dict[str, list[str]] = defaultdict(list)
    for name in result.headlines():
        title, value = METRICS[name].title, result.value_of(name)
        if value is None:
            undefined[result.undefined[name]].append(title)
        else:
            baseline = rounded(result.baseline.get(name))
            rows.append((title, rounded(value), baseline, _comment_on(result, name, value)))
    notes = [f"{', '.join(titles)}: not defined. {why}" for why, titles in undefined.items()]
    header = ["", "model", "constant guess", ""]
    return Table(describe_rows(result), header, rows, notes + result.notes, "<>>~")


def _comment_on(result: Evaluation, name: str, value: float) -> str:
    comments = []
    if name == "roc_auc" and result.roc_auc_bounds:
        low, high = result.roc_auc_bounds
        comments.append("exact" if low == high else f"between {low:.6f} and {high:.6f}")
    gain = value - result.baseline.get(name, value)
    if (gain if METRICS[name].higher_is_better else -gain) < -1e-9:
        comments.append(WORSE)
    return ", ".join(comments)


def top_table(result: Evaluation) -> Table:
    has_many = result.multilabel or len(result.classes) > _MOST_IN_MATRIX
    rows = [
        (title, *(rounded(result.value_of(f"{name}_{k}")) for k in RANKS))
        for name, title in TOP_TITLES.items()
        if has_many and result.precision_at
    ]
    return Table("The best labels of each row", ["", *(f"at {k}" for k in RANKS)], rows)


def class_table(result: Evaluation, most: int | None) -> Table:
    columns = dict(result.per_class)
    support = columns.pop("support", np.empty(0))
    listed = choose_listed(support.tolist(), most)
    rows = [
        (result.classes[k], _format_weight(support[k]), *(rounded(c[k]) for c in columns.values()))
        for k in listed
    ]
    title, noun = ("Labels", "label") if result.multilabel else ("Classes", "class")
    if len(listed) < len(support):
        title += ", the commonest first"
    size = "rows" if result.total_weight == result.n_rows else "weight"
    header = ["", size, *(METRICS[name].title for name in columns)]
    notes = note_unlisted(len(support) - len(listed), noun)
    if any(np.isnan(column[listed]).any() for column in columns.values()):
        notes.append("A dash marks a figure that is undefined for lack of rows or predictions.")
    return Table(title, header, rows, notes)


def _confusion_table(counts: Array, classes: Array) -> Table:
    header = names = list(map(str, classes))
    if sum(map(len, names)) > _WIDEST_HEADER:  # numbers head the columns, and precede the names
        header = [f"({number})" for number in range(1, len(names) + 1)]
        names = [f"{key:>{len(header[-1])}} {names[n]}" for n, key in enumerate(header)]
    rows = [(name, *map(_format_weight, row)) for name, row in zip(names, counts, strict=True)]
    return Table("Confusion (rows are the truth)", ["", *header], rows)


def mistakes_table(counts: Array, classes: Array) -> Table:
    pairs, rows = np.argwhere(counts), []
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    for truth, decision in pairs[np.argsort(-counts[tuple(pairs.T)], kind="stable")[:10]]:
        count = counts[truth, decision]
        share = f"{count / counts[truth].sum():.1%}"
        rows.append((classes[truth], classes[decision], _format_weight(count), share))
    header = ["truth", "predicted", "count", "of the truth"]
    return Table("Commonest mistakes", header, rows, align="<<>")


def thresholds_table(points: Mapping[str, OperatingPoint]) -> Table:
    rows = [
        (
            _AIMS.get(aim, aim),
            f"{point.threshold:.6g}",
            *map(rounded, (point.precision, point.recall, point.f1)),
            *map(_format_weight, (point.false_positives, point.false_negatives)),
        )
        for aim, point in points.items()
    ]
    header = ["", "threshold", "Precision", "Recall", "F1", "false positives", "false negatives"]
    return Table("Best thresholds for these rows", header, rows)


def _format_weight(weight: float) -> str:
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
