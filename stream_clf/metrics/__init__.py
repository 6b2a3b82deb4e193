"""Metrics that are built a batch at a time, and that merge in any order."""

from stream_clf.metrics.confusion import ConfusionMatrix
from stream_clf.metrics.roc import RocHistogram
from stream_clf.metrics.top import TopLabels

__all__ = ["ConfusionMatrix", "RocHistogram", "TopLabels"]
