"""The best few columns of each row of scores."""

from stream_clf.kernels.compiler import exact_kernel
from stream_clf.kernels.rows import Array


@exact_kernel
def find_best_columns(scores: Array, best: Array) -> None:
    """Fill each row of `best` with the columns of the highest scores. A tie goes to the first."""
    k = best.shape[1]
    for i in range(len(scores)):
        row, own, bar = scores[i], best[i], 0.0
        for column in range(len(row)):
            if column >= k and row[column] <= bar:
                continue
            place = min(column, k - 1)
            while place and row[own[place - 1]] < row[column]:
                own[place] = own[place - 1]
                place -= 1
            own[place] = column
            bar = row[own[min(column, k - 1)]]
