"""What only the whole of an svmlight file, or its neighbours, can show."""

import itertools
import os
from collections.abc import Iterator, Sequence
from operator import attrgetter

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sparse.blocks import Summary
from stream_clf.wording import counted

_SIDE_FILES = ".weight", ".query", ".group", ".init", ".position", ".base_margin"


def check_headers(blocks: Sequence[Summary], base: int, settled: bool) -> Iterator[str]:
    """Refuse a file that contradicts its header, and yield warnings.

    `settled` says that an option has chosen the base.
    """
    numbers = itertools.accumulate(block.first_line == 1 for block in blocks)
    for _, numbered in itertools.groupby(zip(numbers, blocks, strict=True), lambda pair: pair[0]):
        own = [block for _, block in numbered]
        name, header = own[0].file, own[0].header
        if header is None:
            continue
        if header.base != base and not settled:
            yield (
                f"{name} states that its indices count from {header.base}, but they are counted "
                f"from {base}, as in the other data. Check that its columns are the same."
            )
        if header.sizes is None:
            continue
        n_rows, n_features, n_labels = header.sizes
        found = sum(map(attrgetter("n_rows"), own))
        labels = [label for block in own for label in block.label_range]
        fault = None
        if (largest := max(block.largest for block in own)) >= n_features + base:
            fault = f"{counted(n_features, 'feature')} from {base}, and it has the index {largest}"
        elif strays := [label for label in labels if not 0 <= label < n_labels]:
            fault = f"{counted(n_labels, 'label')} from 0, and it has the label {strays[0]}"
        elif found < n_rows == sum(block.n_lines for block in own) - header.n_lines - 1:
            yield f"Left out {counted(n_rows - found, 'blank row')} of {name}."
        elif found != n_rows:
            fault = f"{counted(n_rows, 'row')}, and it has {found:,}"
        if fault:
            raise DataError(
                f"The header of {name} states {fault}. Fetch the file again, or correct its header."
            )


def check_dialect(blocks: Sequence[Summary], settled: bool) -> Iterator[str]:
    """Two other formats parse as svmlight, and mean something else by the first pair."""
    name, n_rows = blocks[0].file, sum(block.n_rows for block in blocks)
    if settled or any(block.header for block in blocks):
        return
    square = n_rows == max(block.largest for block in blocks) > 2
    if square and sum(block.feature_0_sum for block in blocks) == n_rows * (n_rows + 1) // 2:
        raise DataError(
            f"{name} looks like LIBSVM's precomputed kernel, which is not supported: feature 0 "
            "numbers the rows, and there is a feature for each row. Use the rows that it was "
            "computed from. If these are ordinary features, pass "
            f"{with_option_names('--zero-based')}."
        )
    unlabelled = not any(block.labelled for block in blocks)
    if unlabelled and set().union(*(block.first_indices for block in blocks)) == {0, 1}:
        yield (
            f"The rows of {name} have no labels, and all begin with 0: or 1:. If that is XGBoost's "
            "label:weight, write it as 'label cost:weight'. If it is a feature, pass "
            f"{with_option_names('--zero-based')}."
        )


def check_side_files(files: Sequence[RawFile], labelled: bool) -> Iterator[str]:
    """LightGBM and XGBoost keep more columns in files that are named after the data."""
    for file in files:
        if file.name.endswith(_SIDE_FILES):
            raise DataError(
                f"{file.name} is named as a side file of LightGBM or XGBoost, which holds no rows. "
                "Name only the data files, or if it is one, rename it."
            )
        if labelled and file.location.is_local and os.path.isfile(f"{file.location.url}.weight"):
            yield (
                f"The weights in {file.name}.weight are not read. To use them, write each after "
                "its row's label, as in '1 cost:0.5'."
            )
