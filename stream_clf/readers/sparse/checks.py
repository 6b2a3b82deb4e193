"""What only the whole of the files can show."""

import itertools
from collections.abc import Sequence

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.sparse.blocks import Summary
from stream_clf.wording import counted


def check_headers(blocks: Sequence[Summary], base: int) -> None:
    """Refuse a file that contradicts its header."""
    starts = [position for position, block in enumerate(blocks) if block.first]
    for start, stop in itertools.pairwise([*starts, len(blocks)]):
        own, header = blocks[start:stop], blocks[start].header
        if header is None or header.sizes is None:
            continue
        n_rows, n_features, n_labels = header.sizes
        found, largest = sum(block.n_rows for block in own), max(block.largest for block in own)
        strays = [label for b in own for label in b.label_range if not 0 <= label < n_labels]
        if largest >= n_features + base:
            fault = f"{counted(n_features, 'feature')} from {base}, and it has the index {largest}"
        elif strays:
            fault = f"{counted(n_labels, 'label')} from 0, and it has the label {strays[0]}"
        elif found != n_rows:
            fault = f"{counted(n_rows, 'row')}, and it has {found:,}, as a blank line is no row"
        else:
            continue
        raise DataError(
            f"The header of {own[0].file} states {fault}. Fetch the file again, or correct its "
            "header."
        )


def check_dialect(blocks: Sequence[Summary]) -> None:
    """Two other formats parse as svmlight, and mean something else by the first pair."""
    name, n_rows = blocks[0].file, sum(block.n_rows for block in blocks)
    otherwise = f"If these are ordinary features, pass {with_option_names('--zero-based')}."
    square = n_rows == max(block.largest for block in blocks) > 2
    if square and sum(block.feature_0_sum for block in blocks) == n_rows * (n_rows + 1) // 2:
        raise DataError(
            f"{name} looks like LIBSVM's precomputed kernel, which is not supported: feature 0 "
            "numbers the rows, and there is a feature for each row. Use the rows that it was "
            f"computed from. {otherwise}"
        )
    unlabelled = not any(block.labelled for block in blocks)
    if unlabelled and set().union(*(block.first_indices for block in blocks)) == {0, 1}:
        raise DataError(
            f"The rows of {name} have no labels, and all begin with 0: or 1:. If that is XGBoost's "
            f"label:weight, write it as 'label cost:weight'. {otherwise}"
        )
