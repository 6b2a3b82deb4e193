"""Reading tables into plain arrays, for comparison."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from stream_clf.api.reading import read
from stream_clf.chunk import to_matrix


class Encoded(NamedTuple):
    data: object
    matrix: scipy.sparse.csr_array
    y: list | None
    chunks: list
    notes: str
    warnings: str

    @property
    def X(self):
        return self.matrix.toarray()

    @property
    def names(self):
        return list(self.data.feature_names)

    @property
    def recipe(self):
        return self.data.schema.recipe and self.data.schema.recipe.to_json()

    def column(self, name):
        return self.X[:, self.names.index(name)].tolist()


def encoded(source, like=None, **options):
    result = read(source, like=like.data if isinstance(like, Encoded) else like, **options)
    data = result.data
    chunks = [loader.load(()) for loader in data.loaders]
    blocks = [scipy.sparse.csr_array(to_matrix(chunk.rows)) for chunk in chunks]
    y = None
    if data.classes is not None:
        y = data.classes[np.concatenate([chunk.targets for chunk in chunks])].tolist()
    notes, warnings = "\n".join(result.notes), "\n".join(result.warnings)
    return Encoded(data, scipy.sparse.vstack(blocks, "csr"), y, chunks, notes, warnings)


def assert_same_rows(a, b):
    assert a.matrix.shape == b.matrix.shape
    assert (a.matrix != b.matrix).nnz == 0
    assert a.y == b.y


def written(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def mixed_frame(n_rows=300, seed=0):
    """Synthetic rows with every kind of column."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    words = np.array(["red", "Green", "blue", "café", "a", "sky's", "the", "line\nend", '"so"'])
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, n_rows),
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(10, 3, n_rows)),
            "job": rng.choice(["clerk", "cook, head", "student", None], n_rows),
            "member": rng.random(n_rows) < 0.3,
            "note": [" ".join(rng.choice(words, 8)) for _ in range(n_rows)],
            "y": rng.choice(["no", "yes"], n_rows),
        }
    )
