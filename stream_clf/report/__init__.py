"""Plots that draw on a matplotlib axis, and an HTML page of them. They need the `plot` extra."""

from stream_clf.report.page import write_report
from stream_clf.report.plots import (
    plot_calibration,
    plot_confusion,
    plot_learning_curve,
    plot_precision_recall,
    plot_roc,
    plot_top_features,
)

__all__ = [
    "plot_calibration",
    "plot_confusion",
    "plot_learning_curve",
    "plot_precision_recall",
    "plot_roc",
    "plot_top_features",
    "write_report",
]
