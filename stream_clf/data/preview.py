"""Rows that are few enough to look at, as a pandas frame."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.schema import Schema
from stream_clf.display import require_pandas
from stream_clf.engine.budget import Footprint, require

_WIDEST_DENSIFIED = 1000


def check_fits(n_rows: int, width: int) -> None:
    what = f"A frame of {n_rows:,} rows and {width:,} columns"
    require(Footprint(8 * n_rows * width), what, "Take fewer rows")


def matrix_frame(matrix: Any, name_of: Callable[[int], str]) -> Any:
    """A wide sparse matrix gives only the columns in which it stores a value."""
    columns = range(matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        if len(columns) > _WIDEST_DENSIFIED:
            used, places = np.unique(matrix.indices, return_inverse=True)
            columns, shape = used.tolist(), (matrix.shape[0], len(used))
            matrix = type(matrix)((matrix.data, places, matrix.indptr), shape=shape)
        check_fits(*matrix.shape)
        matrix = matrix.toarray()
    return require_pandas().DataFrame(matrix, columns=list(map(name_of, columns)))


def first_rows(n: int, chunk: Chunk) -> Chunk:
    return chunk.take(np.arange(min(n, chunk.n_rows)))


def rows_frame(chunks: Sequence[Chunk], n: int, schema: Schema) -> Any:
    """The first `n` rows of these chunks, with their labels in a last column."""
    from scipy import sparse

    blocks = [to_matrix(chunk.rows).astype(schema.dtype) for chunk in chunks]
    if schema.sparse:
        matrix = sparse.vstack(list(map(sparse.csr_array, blocks)), "csr")
    else:
        matrix = np.vstack(blocks)
    table = matrix_frame(matrix[:n], schema.name_of)
    if (classes := schema.classes) is not None:
        targets = np.concatenate([chunk.labels for chunk in chunks])[:n]
        if schema.multilabel:
            labels: Any = [classes[row > 0].tolist() for row in targets]
        else:
            labels = classes[targets]
        name = (schema.recipe and schema.recipe.label) or "label"
        table.insert(table.shape[1], name, labels, allow_duplicates=True)
    return table
