"""Files of sparse text to parts, in one pass, settling the base and the width on the way.

Blocks are written as one-based until an index 0 turns up. Those written before it are mended.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from stream_clf.data.columns import Columns
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.kernels.parsed import Outcome, Parsed
from stream_clf.readers.cutting import streamed
from stream_clf.readers.job import Ingested, Job
from stream_clf.readers.lines import BLOCK_BYTES, Block, Span, spans_of
from stream_clf.readers.numeric import HASHED, INDEXED, divisor_of, recipe_for, settled
from stream_clf.readers.sparse_blocks import BlockWriter, Written
from stream_clf.store.parts import Part
from stream_clf.wording import counted

_TASK_BYTES = 4 * BLOCK_BYTES


class Placed(NamedTuple):
    """A block's result, and where the block begins."""

    written: Written
    file: str
    first_line: int

    def error(self, line: int, message: str) -> DataError:
        return DataError(f"{self.file}, line {self.first_line + line}: {message}")


def ingest_sparse(
    job: Job,
    parse: Callable[[Block, bool], tuple[Parsed, Outcome]],
    *,
    sums_repeats: bool = False,
    hash_bits: int | None = None,
) -> tuple[Ingested, list[Placed]]:
    zero_based, width = settled(job, "zero_based"), settled(job, "n_features")
    base = None if zero_based is None else 1 - zero_based
    if hash_bits:
        base, width = 0, 2**hash_bits
    sink, options = replace(job.sink, divisor=divisor_of(job)), job.options
    writer = BlockWriter(
        parse, sums_repeats, sink, base, width, job.labelled, options.label_map, options.chunk_rows
    )
    blocks = _write_blocks(job, writer)
    warnings = _check_not_empty(job, blocks)
    labelled, multilabel = _label_layout(job, blocks)
    largest = max(block.written.largest for block in blocks)
    notes = []
    if base is None:
        base = min(block.written.base for block in blocks)
        notes.append(f"Indices count from {base}.")
        if job.like is not None and base == 1 and largest < width:
            warnings.append(
                f"The earlier data were arrays, and {job.files[0].name} does not show where its "
                "indices begin, so they are counted from 1. Settle it with --zero-based or "
                "--one-based (zero_based=)."
            )
    if width is None and (width := largest + 1 - base) < 1:
        raise DataError(f"{job.files[0].name} has no features. Check its format (--format).")
    parts, n_dropped = _mended(blocks, replace(writer, base=base, width=width), labelled, writer)
    if n_dropped:
        warnings.append(
            f"Dropped {counted(n_dropped, 'value')} of features beyond the width of "
            f"{width:,}. The largest index is {largest:,}."
        )
    if hash_bits:
        recipe = recipe_for(job, HASHED, hash_bits=int(hash_bits))
    else:
        recipe = recipe_for(job, INDEXED, zero_based=base == 0, n_features=int(width))
    columns = job.like or Columns(int(width), recipe=recipe)
    columns = replace(columns, multilabel=multilabel, hashed=columns.hashed or bool(hash_bits))
    return Ingested(parts, columns, notes, warnings), blocks


def _write_blocks(job: Job, writer: BlockWriter) -> list[Placed]:
    spans, total = spans_of(job.files, job.options.encoding)
    guess = 1 if writer.base is None else writer.base
    under_way: deque[tuple[int, int]] = deque()
    error: DataError | None = None

    def tasks() -> Iterator[tuple[Span, int]]:
        for number, size, span in spans:
            if error:  # the tasks under way end first, so that none writes after the clean-up
                return
            under_way.append((number, size))
            yield span, guess

    blocks, next_line = [], [1] * len(job.files)
    with (
        progress_bar("parse", total) as advance,
        streamed(writer, tasks(), "parse", _TASK_BYTES) as results,
    ):
        for result in results:
            number, size = under_way.popleft()
            advance(size)
            for written in result:
                blocks.append(block := Placed(written, job.files[number].name, next_line[number]))
                next_line[number] += written.n_lines
                guess = min(guess, written.base)
                if written.fault and not error:
                    error = block.error(*written.fault)
    if error:
        raise error
    return blocks


def _check_not_empty(job: Job, blocks: Sequence[Placed]) -> list[str]:
    filled = {block.file for block in blocks if block.written.parts}
    if not filled:
        raise DataError(f"{job.files[0].name} is empty: it has no rows. Check what wrote it.")
    return [f"{file.name} has no rows." for file in job.files if file.name not in filled]


def _label_layout(job: Job, blocks: Sequence[Placed]) -> tuple[bool, bool]:
    """Whether the rows have labels, and whether they have lists of them."""
    if all(part.labels is None for block in blocks for part in block.written.parts):
        return False, False
    multilabel = job.options.multilabel
    if multilabel is None:
        listed = any(block.written.first_listed is not None for block in blocks)
        multilabel = listed or (job.like is not None and job.like.multilabel)
    for block in () if multilabel else blocks:
        if (line := block.written.first_listed) is not None:
            raise block.error(line, "the row has several labels. Leave out multilabel=False.")
        if (line := block.written.first_unlabelled) is not None:
            hint = "" if job.format != "svmlight" else ", or pass --multilabel (multilabel=True)"
            raise block.error(line, f"the row has no label, and others have. Give it one{hint}.")
    return True, multilabel


def _mended(
    blocks: Sequence[Placed], final: BlockWriter, labelled: bool, first: BlockWriter
) -> tuple[list[Part], int]:
    """The parts as they are once all is settled, and the number of values dropped."""
    assert final.base is not None and final.width is not None
    parts: list[Part] = []
    stale: dict[int, tuple[Part, int, bool]] = {}
    for written, *_ in blocks:
        too_wide = first.base is None and written.largest >= final.width + final.base
        for part in written.parts:
            if written.base != final.base or too_wide or (labelled and part.labels is None):
                stale[len(parts)] = part, written.base, labelled
            parts.append(part)
    n_dropped = sum(block.written.n_dropped for block in blocks)
    if stale:
        with streamed(final.rewrite, stale.values(), "renumber", _TASK_BYTES) as results:
            for position, (part, more) in zip(stale, results, strict=True):
                final.sink.discard(parts[position])
                parts[position] = part
                n_dropped += more
    return parts, n_dropped
