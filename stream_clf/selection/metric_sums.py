"""The sums of an evaluation pass, and the metrics of the model and of a constant guess."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.engine.plan import Listed, merge
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.counting import HIGH, LOW, NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array
from stream_clf.metrics.confusion import ClassTotals, LabelCounts
from stream_clf.metrics.histogram import ScoreHistogram
from stream_clf.metrics.probability import ProbabilitySums
from stream_clf.metrics.ranking import (
    AUC_TOLERANCE,
    Ranking,
    auc_and_uncertainty,
    average_precision,
    bounds,
    mirrored,
)
from stream_clf.metrics.top import TopLabels
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.scorer import Scorer
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.scoring import METRICS

_PROBABILITY_METRICS = ("log_loss", "brier_score", "calibration_error")


@dataclass
class MetricSums:
    """All that a pass sums up. What was not asked for stays None or empty."""

    n_rows: int = 0
    n_weighted: int = 0
    weight: float = 0.0
    confusion: Array | None = None
    totals: Array | None = None  # the rows of `ClassTotals`, in place of the confusion matrix
    labels: LabelCounts | None = None
    probabilities: ProbabilitySums | None = None
    histograms: list[ScoreHistogram] = field(default_factory=list)
    own_margins: Listed[Array] | None = None  # in place of the histograms
    top: TopLabels | None = None

    def merge(self, other: "MetricSums") -> "MetricSums":
        return MetricSums(*map(merge, vars(self).values(), vars(other).values()))


def evaluation_of(
    rule: DecisionRule, sums: MetricSums, columns: list[Array], n_passes: int
) -> Evaluation:
    """`columns` has the bins of each column of scores."""
    if not sums.weight > 0:
        raise DataError("There are no rows to evaluate, or all their weights are zero.")
    result = Evaluation(sums.n_rows, sums.weight, n_passes, rule.classes, rule.scorer.multilabel)
    result.threshold = rule.effective_threshold
    result.pos_label = rule.classes[rule.positive].item() if rule.is_binary else None
    result.confusion = sums.confusion
    totals = sums.totals if sums.confusion is None else ClassTotals.of(sums.confusion)
    if totals is not None:
        _set_totals(result, ClassTotals(*totals), rule.positive)
    if sums.confusion is not None and rule.losses is not None:
        cost, support = (sums.confusion * rule.losses).sum(), sums.confusion.sum(axis=1)
        for name, unit in ("cost", 1), ("mean_cost", sums.weight):
            _set(result, name, cost / unit, (support @ rule.losses).min() / unit)
    if sums.labels is not None:
        _set_labels(result, sums.labels)
    if result.confusion is not None and not sums.n_weighted:
        result.confusion = _as_integers(result.confusion)
    if result.per_class and not sums.n_weighted:
        result.per_class["support"] = result.per_class["support"].astype(np.int64)
    if columns:
        _set_rankings(result, rule, columns)
    if sums.top is not None:
        result.precision_at, result.recall_at = sums.top.precision_at, sums.top.recall_at
        result.ndcg_at = sums.top.ndcg_at
    if sums.probabilities is not None:
        _set_probabilities(result, sums.probabilities)
    if not rule.scorer.has_probabilities:
        reason = with_option_names("The model has no probabilities. fit --calibrate adds some.")
        result.undefined.update(dict.fromkeys(_PROBABILITY_METRICS, reason))
        if rule.losses is not None and rule.threshold is None:
            result.notes.append(
                "Without probabilities the loss matrix cannot guide the decisions, so the cost "
                "is that of the usual ones."
            )
    if rule.scorer.scores_may_be_probabilities:
        _withhold_if_probabilities(result, rule, columns)
    return result


def _as_integers(counts: Array) -> Array:
    """In place, a row at a time: there may be no room for a second matrix."""
    integers = counts.view(np.int64)
    for number, row in enumerate(counts):
        integers[number] = row.astype(np.int64)
    return integers


def _withhold_if_probabilities(
    result: Evaluation, rule: DecisionRule, columns: list[Array]
) -> None:
    """Margins that all lie in [0, 1] may be probabilities, so report no decisions by sign."""
    reason = "The scores are margins. If they are probabilities, pass scale='probability'."
    result.undefined.update(dict.fromkeys(_PROBABILITY_METRICS, reason))
    decided_by_sign = rule.threshold is None and (rule.is_binary or result.multilabel)
    if not (decided_by_sign and all(b[0, LOW] >= 0 and b[-1, HIGH] <= 1 for b in columns)):
        return
    reason = "All scores lie in [0, 1]. Pass scale='probability', or a threshold."
    names = [name for name, metric in METRICS.items() if metric.source == "decisions"]
    for name in [*names, "confusion"]:
        if getattr(result, name) is not None:
            setattr(result, name, None)
            result.baseline.pop(name, None)
            result.undefined[name] = reason
    for name in ("precision", "recall", "f1"):
        del result.per_class[name]


def _set(result: Evaluation, name: str, value: float, guess: float | None, why: str = "") -> None:
    """Set a metric and its baseline, or if the value is NaN record `why` it is undefined."""
    if np.isnan(value):
        result.undefined[name] = why
        return
    setattr(result, name, float(value))
    if guess is not None:
        result.baseline[name] = float(guess)


def _only_class(result: Evaluation, position: int) -> str:
    return f"All rows are of one class, {listed(result.classes[position : position + 1])}."


def _set_averages(result: Evaluation, totals: ClassTotals, averaged: ClassTotals) -> None:
    result.per_class["support"] = totals.support
    for name in ("precision", "recall", "f1"):
        result.per_class[name] = getattr(totals, name)()
        for average in ("micro", "macro"):
            _set(result, f"{average}_{name}", getattr(averaged, name)(average), None)


def _set_totals(result: Evaluation, totals: ClassTotals, positive: int) -> None:
    shares, n_present = totals.support / totals.support.sum(), np.count_nonzero(totals.support)
    f1_if_always = 2 * shares / (1 + shares)
    _set_averages(result, totals, totals.occurring())
    result.baseline.update(
        micro_f1=float(shares.max()), macro_f1=float(f1_if_always.max() / n_present)
    )
    _set(result, "accuracy", totals.recall("micro"), shares.max())
    _set(result, "balanced_accuracy", totals.balanced_accuracy(), 1 / n_present)
    correlation = totals.matthews_correlation() if n_present > 1 else np.nan
    _set(result, "matthews_correlation", correlation, 0, _only_class(result, int(shares.argmax())))
    if len(shares) == 2:
        label = listed([result.pos_label])
        never, absent = f"No row is predicted to be {label}.", f"No row is of the class {label}."
        _set(result, "precision", totals.precision()[positive], shares[positive], never)
        _set(result, "recall", totals.recall()[positive], 1, absent)
        _set(result, "f1", totals.f1()[positive], f1_if_always[positive], absent)


def _set_labels(result: Evaluation, counts: LabelCounts) -> None:
    totals, weight = ClassTotals(*counts.totals), result.total_weight
    misses, alarms = totals.support - totals.hits, totals.predicted - totals.hits
    cells = [weight - totals.support - alarms, alarms, misses, totals.hits]
    result.confusion = np.maximum(np.stack(cells, axis=1), 0).reshape(-1, 2, 2)
    _set_averages(result, totals, totals)
    shares = totals.support / weight
    # The best constant guess for micro F1 is some number of the commonest labels.
    found, n_guessed = np.sort(shares)[::-1].cumsum(), np.arange(1, len(shares) + 1)
    result.baseline["micro_f1"] = float((2 * found / (n_guessed + shares.sum())).max())
    result.baseline["macro_f1"] = float((2 * shares / (1 + shares)).mean())
    _set(result, "accuracy", counts.all_right / weight, counts.unlabelled / weight)
    rarer = np.minimum(shares, 1 - shares)
    _set(result, "hamming_loss", (misses + alarms).mean() / weight, rarer.mean())


def _set_probabilities(result: Evaluation, sums: ProbabilitySums) -> None:
    shares = sums.support / result.total_weight
    outcomes, n_tasks = shares, 1
    if result.multilabel:
        outcomes, n_tasks = np.append(shares, 1 - shares), len(shares)
    outcomes = outcomes[outcomes > 0]
    entropy = float(outcomes @ np.log(1 / outcomes)) / n_tasks
    # With two outcomes the Brier score counts only one of them.
    n_counted = n_tasks * (2 if result.multilabel or len(shares) == 2 else 1)
    variance = float(outcomes @ (1 - outcomes)) / n_counted
    _set(result, "log_loss", sums.log_loss / result.total_weight, entropy)
    _set(result, "brier_score", sums.brier / result.total_weight, variance)
    result.calibration = sums.calibration()
    _set(result, "calibration_error", result.calibration.error, 0)


def _set_rankings(result: Evaluation, rule: DecisionRule, columns: list[Array]) -> None:
    labels = result.classes[[rule.positive]] if rule.is_binary else result.classes
    columns = columns if rule.positive else list(map(mirrored, columns))
    class_weights = np.array([[bins[:, k].sum() for k in (NEGATIVE, POSITIVE)] for bins in columns])
    ranked = class_weights.all(axis=1)
    area, uncertainty, precision = np.full((3, len(columns)), np.nan)
    for column in np.flatnonzero(ranked):
        bins = columns[column]
        area[column], uncertainty[column] = auc_and_uncertainty(bins)
        precision[column] = average_precision(bins)
        result.rankings[labels[column].item()] = Ranking(
            bins, _threshold_units(rule), not rule.positive
        )
    if not rule.is_binary:
        result.per_class.update(roc_auc=area, average_precision=precision)
    if not ranked.any():
        only = class_weights[0].argmax() == rule.positive
        reason = _only_class(result, int(only if rule.is_binary else class_weights[:, 1].argmax()))
        reason = "All rows have the same labels." if result.multilabel else reason
        names = "roc_auc", "roc_auc_bounds", "average_precision"
        result.undefined.update(dict.fromkeys(names, f"{reason} Ranking needs two."))
        return
    prevalence = class_weights[ranked, 1] / class_weights[ranked].sum(axis=1)
    _set(result, "roc_auc", area[ranked].mean(), 0.5)
    _set(result, "average_precision", precision[ranked].mean(), prevalence.mean())
    width = float(uncertainty[ranked].mean())
    result.roc_auc_bounds = bounds(float(area[ranked].mean()), width)
    if not ranked.all():
        result.notes.append(
            f"ROC AUC and average precision leave out {listed(labels[~ranked])}. Ranking needs "
            "scores both for rows of a class and for other rows."
        )
    if width > AUC_TOLERANCE:
        result.notes.append(
            f"ROC AUC is only known to within {width / 2:.2g}. More memory "
            f"({with_option_names('--memory')}) narrows it."
        )
    if rule.is_binary:
        [ranking] = result.rankings.values()
        result.operating_points["best_f1"] = ranking.threshold_for_f1()
        if rule.losses is not None:
            result.operating_points["least_cost"] = ranking.threshold_for_cost(rule.losses)


def _threshold_units(rule: DecisionRule) -> Callable[[Array], Array]:
    """What turns a column of margins into probabilities, where thresholds are those."""
    scorer = rule.scorer
    if not scorer.has_probabilities or scorer.scores_are_probabilities:
        return np.asarray
    link = scorer.link if rule.is_binary or scorer.multilabel else "logit"
    return Scorer(link=link, multilabel=True).probabilities
