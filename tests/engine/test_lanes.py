import numpy as np
import pytest

from stream_clf.chunk import Chunk
from stream_clf.engine.lanes import Lanes
from stream_clf.engine.plan import advance
from stream_clf.engine.row_orders import Shuffled
from stream_clf.engine.threads import TaskThreads


class Recording:
    """Its summary is the rows that each lane had in each round."""

    def start(self):
        return []

    def fork(self, summary, n_lanes):
        return [[] for _ in range(n_lanes)]

    def learner_of(self, summary, chunk):
        return lambda lane, rows: lane.extend(chunk.ids[rows].tolist())

    def join(self, summary, lanes):
        return [*summary, lanes]


def rounds(lanes, n_rows, chunk_rows):
    plan = lanes.epoch(Recording(), "epoch", Shuffled(0, 0), n_rows)
    reducer = advance(plan).reducer
    summary = reducer.start()
    for start in range(0, n_rows, chunk_rows):
        rows = np.zeros((min(chunk_rows, n_rows - start), 1))
        summary = reducer.add(summary, Chunk(rows, offset=start))
    return advance(plan, summary).result


def test_each_round_is_divided_among_the_lanes():
    assert rounds(Lanes(2, 2, TaskThreads(1)), 9, 3) == [[[0, 2], [1, 3]], [[4, 6, 8], [5, 7]]]


def test_a_long_round_takes_several_buffers():
    [lanes] = rounds(Lanes(2, 10**5, TaskThreads(1)), 2**17, 5000)
    assert lanes == [list(range(lane, 2**17, 2)) for lane in range(2)]


@pytest.mark.parametrize(("count", "rows"), [(1, 700), (2, 2500), (3, 100)])
@pytest.mark.parametrize("chunk_rows", [37, 1024, 4096])
def test_slices_and_threads_do_not_change_a_rows_lane_or_round(count, rows, chunk_rows):
    whole = rounds(Lanes(count, rows, TaskThreads(1)), 9000, 9000)
    assert sorted(row for lanes in whole for lane in lanes for row in lane) == list(range(9000))
    assert rounds(Lanes(count, rows, TaskThreads(2)), 9000, chunk_rows) == whole
