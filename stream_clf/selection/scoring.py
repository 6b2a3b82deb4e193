"""The metrics of an evaluation by name: ours, and those of scikit-learn's scorers."""

from typing import Literal, NamedTuple, TypeAlias

from stream_clf.flags import setting
from stream_clf.metrics.top import RANKS

Source: TypeAlias = Literal["decisions", "probabilities", "ranking", "top"]


class Metric(NamedTuple):
    """`sign` times an evaluation's `attribute`, or its entry for `k`. `by_support` averages it."""

    attribute: str
    title: str
    source: Source
    higher_is_better: bool = True
    k: int | None = None
    sign: int = 1
    by_support: bool = False


TOP_TITLES = {"precision_at": "Precision", "recall_at": "Recall", "ndcg_at": "nDCG"}
_OF_CLASSES = {"precision": "precision", "recall": "recall", "f1": "F1"}
_OURS = [
    Metric("accuracy", "Accuracy", "decisions"),
    Metric("balanced_accuracy", "Balanced accuracy", "decisions"),
    *(Metric(name, name.title(), "decisions") for name in _OF_CLASSES),
    *(
        Metric(f"{average}_{name}", f"{average.title()} {title}", "decisions")
        for average in ("micro", "macro")
        for name, title in _OF_CLASSES.items()
    ),
    Metric("matthews_correlation", "Matthews correlation", "decisions"),
    Metric("hamming_loss", "Hamming loss", "decisions", False),
    Metric("roc_auc", "ROC AUC", "ranking"),
    Metric("average_precision", "Average precision", "ranking"),
    Metric("log_loss", "Log loss", "probabilities", False),
    Metric("brier_score", "Brier score", "probabilities", False),
    Metric("calibration_error", "Calibration error", "probabilities", False),
    Metric("cost", "Cost", "decisions", False),
    Metric("mean_cost", "Mean cost", "decisions", False),
]
METRICS = {metric.attribute: metric for metric in _OURS} | {
    f"{name}_{k}": Metric(name, f"{title} at {k}", "top", k=k)
    for name, title in TOP_TITLES.items()
    for k in RANKS
}


def _of_scikit_learn() -> dict[str, Metric]:
    named = {
        "matthews_corrcoef": METRICS["matthews_correlation"],
        "roc_auc_ovr": METRICS["roc_auc"],
    }
    for name, title in _OF_CLASSES.items():
        named |= {f"{name}_{mean}": METRICS[f"{mean}_{name}"] for mean in ("micro", "macro")}
        named[f"{name}_weighted"] = Metric(name, f"Weighted {title}", "decisions", by_support=True)
    for name in "log_loss", "brier_score":
        title = f"Minus the {METRICS[name].title.replace('Log', 'log')}"
        named[f"neg_{name}"] = METRICS[name]._replace(title=title, higher_is_better=True, sign=-1)
    return named


SCORINGS = METRICS | _of_scikit_learn()


def check_scoring(scoring: str) -> None:
    if scoring not in SCORINGS or "cost" in scoring:  # costs need a loss matrix
        known = ", ".join(name for name in METRICS if "cost" not in name)
        raise ValueError(
            f"{setting('scoring')} must be one of {known}, not {scoring!r}. scikit-learn's names "
            "for them, such as f1_macro and neg_log_loss, work too."
        )
