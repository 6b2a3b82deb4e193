"""The data of a run, made once and on demand."""

import gzip
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import stream_clf as sc
from stream_clf.synthetic.text import write_svmlight

RCV1_ROWS = 804_414


def in_memory(data):
    X, y = data.to_dask()
    blocks = [block.compute() for block in X.to_delayed().ravel()]
    rows = sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.vstack(blocks)
    return sp.csr_matrix(rows) if sp.issparse(rows) else rows, y.compute()


@dataclass
class Workloads:
    """`scale` multiplies the rows of synthetic data. `folder` is for scratch files."""

    folder: Path
    scale: float = 1.0
    rcv1: tuple | None = None  # the user's own training and test files

    def rows(self, full):
        return max(int(full * self.scale), 2000)

    def documents(self, target="binary", times=1, **more):
        return sc.synthetic.rcv1_shaped(int(self.rows(RCV1_ROWS) * times), target=target, **more)

    @cached_property
    def sparse(self):
        return in_memory(self.documents())

    @cached_property
    def sparse_test(self):
        return in_memory(self.documents(times=0.1, random_state=1))

    def labels(self, target):
        """Other labels of the same documents."""
        return self.documents(target).to_dask()[1].compute()

    @cached_property
    def dense(self):
        return in_memory(sc.synthetic.tall_dense(self.rows(2_000_000)))

    @cached_property
    def svmlight(self):
        write_svmlight(self.documents(), self.folder / "documents.svm")
        return self.folder / "documents.svm"

    @property
    def public(self):
        """The folder of public data sets, or None."""
        folder = Path(os.environ.get("STREAM_CLF_DATA", "../shared/data"))
        return folder if folder.is_dir() else None

    def mnist(self, part):
        def read(kind, offset):
            with gzip.open(self.public / f"mnist/{part}-{kind}-ubyte.gz") as file:
                return np.frombuffer(file.read(), np.uint8, offset=offset)

        n_rows = min(self.rows(60_000), 60_000)
        images = read("images-idx3", 16).reshape(-1, 784)[:n_rows]
        return images / np.float32(255), read("labels-idx1", 8)[:n_rows].astype(int)
