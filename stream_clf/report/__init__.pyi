"""What type checkers see of the names that `__init__.py` loads on first use."""

from stream_clf.api.report import plot_learning_curve as plot_learning_curve
from stream_clf.api.report import plot_top_features as plot_top_features
from stream_clf.api.report import write_report as write_report
from stream_clf.report.plots import plot_calibration as plot_calibration
from stream_clf.report.plots import plot_confusion as plot_confusion
from stream_clf.report.plots import plot_precision_recall as plot_precision_recall
from stream_clf.report.plots import plot_roc as plot_roc
