"""The loops of the feature steps. Each writes the stored values of its output."""

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, kernel
from stream_clf.kernels.rows import Array, Csr, Rows, column, count, span, value


@exact_kernel
def standardise(rows: Rows, means: Array, scales: Array, out: Array) -> None:
    at = np.uint64(0)
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for k in range(start, stop):
            j = column(rows, k)
            out[at + k - start] = (value(rows, i, k) - means[j]) / scales[j]
        at += stop - start


@exact_kernel
def centre_sparse(rows: Csr, means: Array, scales: Array, centred: Array, out: Csr) -> None:
    """Like `standardise`, where only the `centred` columns have means. Every row gets those."""
    at = 0
    for i in range(count(rows)):
        k, n = rows.indptr[i], 0
        while k < rows.indptr[i + 1] or n < len(centred):
            stored = np.int64(rows.indices[k]) if k < rows.indptr[i + 1] else rows.width
            j, x = min(stored, centred[n] if n < len(centred) else rows.width), 0.0
            if j == stored:
                x, k = value(rows, i, k), k + 1
            n += n < len(centred) and j == centred[n]
            out.values[at], out.indices[at] = (x - means[j]) / scales[j], j
            at += 1
        out.indptr[i + 1] = at


@kernel
def weigh_terms(rows: Rows, idf: Array, power: int, out: Array) -> None:
    """Multiply by `idf`, then give each row a norm of 1: l1 or l2 by `power`, or none for 0."""
    at = np.uint64(0)
    for i in range(count(rows)):
        start, stop = span(rows, i)
        row, total = out[at : at + stop - start], 0.0
        for k in range(stop - start):
            row[k] = value(rows, i, start + k) * idf[column(rows, start + k)]
            total += abs(row[k]) if power == 1 else row[k] * row[k]
        if power and total > 0.0:
            scale = 1.0 / (total if power == 1 else np.sqrt(total))
            for k in range(stop - start):
                row[k] *= scale
        at += stop - start


@kernel
def quadratic_terms(rows: Rows, width: int, out: Array, indices: Array) -> None:
    """Each row's values, then x_a x_b for a <= b. Their columns too, unless `indices` is empty."""
    at = np.uint64(0)
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for lead in range(-1, np.int64(stop - start)):  # -1 is the constant 1: the linear terms
            first, factor, base = start, 1.0, np.int64(0)
            if lead >= 0:
                first = start + np.uint64(lead)
                factor, a = value(rows, i, first), np.int64(column(rows, first))
                base = (a + 1) * width - a * (a + 1) // 2
            for k in range(stop - first):
                out[at + k] = factor * value(rows, i, first + k)
            if len(indices):
                for k in range(stop - first):
                    indices[at + k] = base + np.int64(column(rows, first + k))
            at += stop - first
