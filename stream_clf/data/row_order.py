"""Dask data whose rows come in another order each time that it is computed.

A shuffle or a merge shows in the graph. A query without an order shows only when it runs again.
Such rows must come from one run with their labels, and are sorted, so that each keeps its number
from pass to pass.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from stream_clf.data.frames import is_dask_frame, is_pandas
from stream_clf.engine.config import active_client
from stream_clf.engine.row_orders import uniform
from stream_clf.engine.zipping import is_barrier, shuffles_of
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

FRAMES, _DELAYED = "values-", "from-value-"  # in the names of the layers that make arrays of them
_COMPARED_CELLS = 2**14
_IGNORED_BITS = 29  # of a float64, since sums over rows in another order round otherwise


def unordered_error(what: str, remedy: str = "") -> DataError:
    return DataError(
        f"{what} comes from a Dask shuffle or merge, or from a source such as a query whose order "
        f"of rows changes from run to run{remedy}, or persist the frame first."
    )


def count_shuffles(frame: Any) -> int:
    """How many shuffles a frame needs whose order of rows Dask does not promise."""
    return sum(map(is_barrier, frame.simplify().__dask_graph__()))


def comes_from(array: Any, *sources: str) -> bool:
    return any(source in name for name in array.dask.layers for source in sources)


def changes_order(data: Any) -> bool:
    """Whether a Dask frame or array is shuffled, or two runs of one of its blocks differ."""
    if is_dask_frame(data):
        return bool(count_shuffles(data)) or not _runs_agree(fingerprint, zip(data.partitions))
    if shuffles_of(data):
        return True
    if not comes_from(data, FRAMES, _DELAYED):
        return False  # stored arrays have an order, and are read no more often than a fit needs
    blocks = _delayed_blocks(data)
    if data.ndim > 1 and len(blocks) > 1 and _share_a_task(blocks[0], blocks[-1]):
        return False  # as for X - X.mean(0), a run may read all rows. Their labels will tell
    return not _runs_agree(fingerprint, [[blocks[np.argmax(data.chunks[0])]]])


def has_fixed_rows(frame: Any) -> bool:
    """Whether two runs of a frame's partition give the same rows, in whatever order."""
    return _runs_agree(_fingerprint_sorted, zip(frame.partitions))


def _runs_agree(digest: Callable[..., int], candidates: Iterable[Sequence[Any]]) -> bool:
    """Whether two runs have one digest, of the first blocks that are not empty."""
    import dask

    # Each run is a task of its own, since a cluster may still hold the result of the last.
    run = dask.delayed(digest, pure=False)
    for blocks in candidates:
        first = run(*blocks).compute()
        if first:
            return bool(first == run(*blocks).compute())
    return True


def _delayed_blocks(array: Any) -> Any:
    """The first of each row of blocks. Optimising would part it from the tasks that it shares."""
    return array.to_delayed(optimize_graph=False).reshape(array.numblocks[0], -1)[:, 0]


def _share_a_task(*blocks: Any) -> bool:
    from dask.core import istask
    from dask.optimization import cull

    first, last = (cull(dict(block.dask), [block.key])[0] for block in blocks)
    return any(istask(first[key]) for key in first.keys() & last.keys())


def fingerprint(block: Any) -> int:
    """Of some rows from all over a block, in their order. It is 0 for no rows."""
    if not np.ndim(block) or not block.shape[0]:
        return 0
    step = math.prod(block.shape) // _COMPARED_CELLS + 1
    return xxhash.xxh3_64_intdigest(_sort_keys(_by_row(block)[::step]).tobytes())


def _fingerprint_sorted(*blocks: Any) -> int:
    return sum(map(fingerprint, sort_rows(blocks)))


def check_pairs(arrays: Mapping[str, Any]) -> bool:
    """Refuse arrays whose rows could part. Returns whether their order changes.

    `arrays` has them by their names in messages.
    """
    lazy = {role: array for role, array in arrays.items() if hasattr(type(array), "rechunk")}
    unordered = next((role for role, array in lazy.items() if changes_order(array)), None)
    if unordered is None:
        return False
    edges = np.cumsum([0, *next(iter(lazy.values())).chunks[0]]).tolist()
    rows = slice(*max(itertools.pairwise(edges), key=lambda run: run[1] - run[0]))
    for role, array in arrays.items():
        if role != unordered and not (role in lazy and _share_runs(lazy[unordered], array, rows)):
            remedy = f", and {role} does not share that run. Pass both as columns of the Dask frame"
            raise unordered_error(unordered, remedy)
    if len({array.chunks[0] for array in lazy.values()}) > 1 and active_client() is not None:
        remedy = ". After a lost worker, Dask may redo only one array's blocks. Do not rechunk it"
        raise unordered_error(unordered, remedy)
    return True


def _share_runs(first: Any, other: Any, rows: slice) -> bool:
    """Whether two runs of these rows give the same pairs, in whatever order."""
    shuffles = shuffles_of(first), shuffles_of(other)
    if any(shuffles):
        return bool(set.intersection(*shuffles))
    pieces = (array[rows].rechunk(-1, method="tasks") for array in (first, other))
    return _runs_agree(_fingerprint_sorted, [[_delayed_blocks(piece)[0] for piece in pieces]])


def sort_rows(blocks: Sequence[Any]) -> list[Any]:
    """The blocks of the same rows, in an order that depends on their values alone."""
    order = np.lexsort([_sort_keys(block) for block in reversed(blocks) if block is not None])
    return [None if block is None else _by_row(block)[order] for block in blocks]


def _by_row(block: Any) -> Any:
    """What takes the positions of its rows."""
    return block.iloc if is_pandas(block) else block.tocsr() if hasattr(block, "tocsr") else block


def _sort_keys(block: Any) -> Array:
    """A hash of each row, so that sorted rows stay well mixed. Labels are their own keys."""
    from scipy.sparse import csr_array

    if is_pandas(block):
        from pandas.util import hash_pandas_object

        return np.asarray(hash_pandas_object(block.astype(str), index=False))
    if not hasattr(block, "tocsr"):
        block = np.asarray(block).reshape(len(block), math.prod(block.shape[1:]))
        if block.dtype.kind != "f" and (block.shape[1] == 1 or block.dtype.kind not in "biu"):
            return np.asarray(block[:, 0], str if block.dtype.kind in "OT" else None)
    matrix = csr_array(block.astype(float))
    rounded = (matrix.data.view(np.uint64) + 2 ** (_IGNORED_BITS - 1)) >> _IGNORED_BITS
    matrix.data = uniform((rounded << _IGNORED_BITS) + matrix.indices.astype(np.uint64), 0)
    keys: Array = matrix.sum(axis=1) % 1
    return keys
