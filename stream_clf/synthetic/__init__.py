"""Synthetic workloads of any size, generated a chunk at a time as they are read."""

from stream_clf.synthetic.dense import tall_dense
from stream_clf.synthetic.documents import rcv1_shaped

__all__ = ["rcv1_shaped", "tall_dense"]
