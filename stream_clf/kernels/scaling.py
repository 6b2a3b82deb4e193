"""Running centres and scales of columns, which one wild value cannot spoil.

A row is always standardised by the rows before it.
"""

import math

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Csr, Rows, column, count, span, value

# The numbers that a centred column keeps, and those of any other. They are part of the model
# format.
MOMENTS = 6
MEAN, VARIANCE, _N_VALUES, _N_CHANGES, _LAST, _RECENT = range(MOMENTS)
SCALE, COUNT = range(2)

CLIP, SPARSE_CLIP = 6.0, 3.0  # in scales, for centred columns and for the others
NORM = 4.0  # of a row's words, so that a long text is no surer than a short one
_LARGEST = 1e100  # so that squares stay finite
_LONG_MEMORY, _SHORT_MEMORY = 1e5, 100.0  # rows
_FIRST_CHANGES, _FALSE_START = 4.0, 100.0  # see `_centred`
_STALE_BELOW, _STALE_ABOVE = 0.1**2, 3.0**2  # the recent mean of z^2, which should be 1


@exact_kernel
def standardise(
    rows: Rows,
    weights: Array,
    centred: Array,
    words: Array,
    moments: Array,
    scales: Array,
    raw: Array,
    block: Array,
    rest: Csr,
) -> None:
    """Write each row's `centred` columns to `block` after its first, and the others to `rest`.

    A `block` of one column leaves them all to `rest`. NaN counts as the mean. `words` has the
    start and the end of each run of columns that count words. It and `centred` end with the width,
    and `raw` has room for the centred values. Rows without weight leave no trace.
    """
    size = 0
    for i in range(count(rows)):
        start, stop = span(rows, i)
        learns, n, edge, first, square = weights[i] > 0.0, 0, 0, size, 0.0
        raw[:] = 0.0
        if len(centred) <= len(scales):
            for k in range(*span(rows, min(i + 1, count(rows) - 1))):
                prefetch(address(scales, column(rows, k), 0), 1)
        for k in range(start, stop):
            x, j = value(rows, i, k), column(rows, k)
            while centred[n] < j:
                n += 1
            while words[edge] <= j:
                edge += 1
            if centred[n] == j:
                raw[n] = x
            elif x != 0.0:
                counts = edge % 2 and scales[j, SCALE] > 0.0  # a new word is unknown to `predict`
                z = _scaled(scales, j, x, learns)
                rest.values[size], rest.indices[size] = z, j
                size, square = size + 1, square + z * z * counts
        if edge:
            edge, factor = 0, NORM / math.sqrt(max(square, 1.0))
            for at in range(first, size):
                while words[edge] <= rest.indices[at]:
                    edge += 1
                rest.values[at] *= factor if edge % 2 else 1.0
        for n in range(len(raw)):
            z = 0.0 if math.isnan(raw[n]) else _centred(moments, n, raw[n], learns)
            if block.shape[1] > 1:
                block[i, n + 1] = z
            elif z != 0.0:
                rest.values[size], rest.indices[size] = z, centred[n]
                size += 1
        rest.indptr[i + 1] = size


@helper
def _scaled(scales: Array, j: int, x: float, learns: bool) -> float:
    """The scale moves by bounded factors, towards about the median size of the non-zero values."""
    scale, size = scales[j, SCALE], min(abs(x), _LARGEST)
    scales[j, COUNT] += learns
    if size == scale or (scale == 0.0 and not learns):  # a level's value is always 1
        return math.copysign(1.0, x)
    if learns:
        scale = scale or size
        n = min(scales[j, COUNT], _SHORT_MEMORY)
        scales[j, SCALE] = scale * (1.0 + 2.0 * (size - scale) / ((size + scale) * (n + 1.0)))
    return math.copysign(min(size / scale, SPARSE_CLIP), x)


@helper
def _centred(moments: Array, n: int, x: float, learns: bool) -> float:
    """Only a value that differs from the last one tells of the variance.

    So a rare flag is not blown up, and a column keeps its scale while it stands still. The first
    values cannot be clipped. If a change far smaller than theirs follows, one of them was wild, and
    the column starts anew.
    """
    own = moments[n]
    x = min(max(x, -_LARGEST), _LARGEST)
    deviation, gap, z = math.sqrt(own[VARIANCE]), x - own[MEAN], 0.0
    if deviation:
        gap = min(max(gap, -CLIP * deviation), CLIP * deviation)
        z = gap / deviation
    if learns:
        young = own[_N_CHANGES] <= _FIRST_CHANGES
        if young and 0.0 < _FALSE_START * abs(x - own[_LAST]) < deviation:
            own[MEAN], own[VARIANCE], own[_N_VALUES] = own[_LAST], 0.0, 1.0
            own[_N_CHANGES], own[_RECENT] = 0.0, 0.0
            deviation, gap, z = 0.0, x - own[MEAN], 0.0
        if own[_N_VALUES] and x != own[_LAST]:
            own[_RECENT] += (z * z - own[_RECENT]) / _SHORT_MEMORY if deviation else 1.0
            if not _STALE_BELOW < own[_RECENT] < _STALE_ABOVE:  # the units have changed
                own[_N_VALUES] = min(own[_N_VALUES], _SHORT_MEMORY / 4)
                own[_N_CHANGES] = min(own[_N_CHANGES], _SHORT_MEMORY / 4)
            own[_N_CHANGES] = min(own[_N_CHANGES] + 1.0, _LONG_MEMORY)
            own[VARIANCE] += (gap * gap - own[VARIANCE]) / own[_N_CHANGES]
        own[_N_VALUES] = min(own[_N_VALUES] + 1.0, _LONG_MEMORY)
        own[MEAN] += gap / own[_N_VALUES]
        own[_LAST] = x
    return z
