"""Files of sparse text to chunks, in one pass that also finds the base and the width.

Indices are taken to count from 1 until an index 0 appears. Chunks made before it are corrected.
"""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import union
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import HASHED, INDEXED
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers import blocks as text_blocks
from stream_clf.readers.base import (
    FIRST_ROWS,
    Arrival,
    Arrivals,
    Consumer,
    Labelled,
    Reader,
    Streaming,
    parse_ahead,
)
from stream_clf.readers.options import flag
from stream_clf.readers.sparse.arriving import Lines, SparseText, Widening, parse_lines
from stream_clf.readers.sparse.blocks import BlockParser, Parser, Summary, corrected, placed
from stream_clf.readers.sparse.checks import check_dialect, check_headers, check_side_files
from stream_clf.readers.sparse.faults import LineError
from stream_clf.readers.sparse.headers import Header, header_of
from stream_clf.readers.sparse.lines import BLOCK_BYTES, Block, Span, spans_of
from stream_clf.readers.sparse.parsed import (
    NAMED_FEATURE,
    OTHER_NAMESPACE,
    Outcome,
    Parsed,
    count_marks,
)
from stream_clf.readers.sparse.svmlight import parse_svmlight
from stream_clf.readers.sparse.vowpal import parse_vowpal
from stream_clf.wording import counted

T = TypeVar("T")

_TASK_BYTES = 4 * BLOCK_BYTES
_HASH_BITS = 18  # for the names in a stream, unless the options say otherwise


class SparseReader(Reader):
    """What the formats with one sparse row a line share. Their `map` calls `map_lines`."""

    def chunks(self) -> Generator[Labelled]:
        """A chunk that was handed on cannot be corrected, so its columns must be known before."""
        known = self.setting("zero_based"), self.setting("n_features")
        if None in known and not self.setting("hash_bits"):
            raise DataError(
                f"To read {self.files[0].name} without a store, give both "
                f"{with_option_names('--n-features')} and "
                f"{with_option_names('--zero-based or --one-based')}."
            )
        return super().chunks()

    def parser(self, consume: Consumer[T]) -> BlockParser[T]:
        """The parser of this format. It is an error if the options do not suit it."""
        raise NotImplementedError

    def _parser(self, consume: Consumer[T], parse: Parser, sums_repeats: bool) -> BlockParser[T]:
        zero_based, width = self.setting("zero_based"), self.setting("n_features")
        base = None if zero_based is None else 1 - zero_based
        if bits := self.setting("hash_bits"):
            base, width = 0, 2**bits
        return BlockParser(parse, sums_repeats, consume, base, width, self.labelled, self.options)

    def set_width(self, base: int, width: int, multilabel: bool = False) -> None:
        if bits := self.setting("hash_bits"):
            self.set_columns(width, HASHED, multilabel, hash_bits=int(bits))
        else:
            self.set_columns(width, INDEXED, multilabel, zero_based=base == 0, n_features=width)

    def map_lines(self, consume: Consumer[T]) -> Generator[T, None, list[Summary]]:
        """`map`, which returns the summaries of the blocks."""
        parser = self.parser(consume)
        blocks = yield from self._parse(parser)
        self._check_not_empty(blocks)
        multilabel = self._is_multilabel(blocks)
        self.set_width(*self._finish_columns(blocks, parser.base, parser.width), multilabel)
        return blocks

    def _parse(self, parser: BlockParser[T]) -> Generator[T, None, list[Summary]]:
        spans, total = spans_of(self.files, self.options.encoding)
        guess = 1 if parser.base is None else parser.base
        under_way: deque[tuple[int, int]] = deque()
        error: DataError | None = None

        def tasks() -> Iterator[tuple[Span, int]]:
            for number, size, span in spans:
                if error:  # the tasks under way end first, so that none writes after the clean-up
                    return
                under_way.append((number, size))
                yield span, guess

        blocks, next_line = [], [1] * len(self.files)
        with (
            progress_bar("parse", total) as advance,
            closing(map_in_order(parser, tasks(), "parse", _TASK_BYTES)) as finished,
        ):
            for task in finished:
                number, size = under_way.popleft()
                name = self.files[number].name
                advance(size)
                for summary, results in task:
                    blocks.append(replace(summary, file=name, first_line=next_line[number]))
                    next_line[number] += summary.n_lines
                    guess = min(guess, summary.base)
                    if summary.fault and not error:
                        error = blocks[-1].error(*summary.fault)
                    if not error:
                        yield from results
        if error:
            raise error
        return blocks

    def _check_not_empty(self, blocks: Sequence[Summary]) -> None:
        filled = {block.file for block in blocks if block.n_rows}
        if n_left_out := sum(block.n_left_out for block in blocks):
            if not any(block.n_chunks for block in blocks):
                raise DataError(f"No row of {self.files[0].name} has a label. Check what wrote it.")
            self.warnings.append(f"Left out {counted(n_left_out, 'row')} without a label.")
        if not filled:
            raise DataError(f"{self.files[0].name} is empty: it has no rows. Check what wrote it.")
        self.warnings += [f"{f.name} has no rows." for f in self.files if f.name not in filled]

    def _is_multilabel(self, blocks: Sequence[Summary]) -> bool:
        """Whether the rows have lists of labels. If not, all have one label or all have none."""
        if not any(block.labelled for block in blocks):
            return False
        multilabel = self.options.multilabel
        if multilabel is None:
            listed = any(block.first_multilabel is not None for block in blocks)
            stated = any(block.header and block.header.sizes for block in blocks)
            multilabel = listed or (stated if self.like is None else self.like.multilabel)
        remedy = "Give it one, or leave out such rows with --skip-unlabelled."
        if self.format == "svmlight":
            remedy += " If rows may have any number, pass --multilabel."
        for block in () if multilabel else blocks:
            if (line := block.first_multilabel) is not None:
                raise block.error(
                    line,
                    with_option_names("the row has several labels. Leave out --no-multilabel."),
                )
            if (line := block.first_unlabelled) is not None:
                raise block.error(
                    line, f"the row has no label, and others have. {with_option_names(remedy)}"
                )
        return multilabel

    def _finish_columns(
        self, blocks: Sequence[Summary], base: int | None, width: int | None
    ) -> tuple[int, int]:
        """The final base and width. Chunks that do not fit them get a correction."""
        name, guessed = self.files[0].name, base is None
        largest = max(block.largest for block in blocks)
        if base is None:
            base = min(block.base for block in blocks)
            self.notes.append(f"Indices count from {base}.")
            stated = any(block.header for block in blocks)
            if self.like and base == 1 and largest < self.like.n_features and not stated:
                self.warnings.append(
                    f"The earlier data were arrays, and {name} does not show where its indices "
                    "begin, so they are counted from 1. Settle it with "
                    f"{with_option_names('--zero-based or --one-based')}."
                )
        self.warnings += check_headers(blocks, base, self.options.zero_based is not None)
        widths = {b.header.sizes[1]: b.file for b in blocks if b.header and b.header.sizes}
        if width is None and len(widths) > 1:
            (one, first), (other, second), *_ = widths.items()
            raise DataError(
                f"The header of {first} states {counted(one, 'feature')}, and that of {second} "
                f"{other:,}. If their indices mean the same, give the width with "
                f"{with_option_names('--n-features')}."
            )
        width = width or max([largest + 1 - base, *widths])
        if width < 1:
            raise DataError(
                f"{name} has no features. Check its format ({with_option_names('--format')})."
            )
        if n_dropped := sum(block.n_beyond[base] for block in blocks):
            self.warnings.append(
                f"Dropped {counted(n_dropped, 'value')} of features beyond the width of "
                f"{width:,}. The largest index is {largest:,}."
            )
        labelled = any(block.labelled for block in blocks)
        for position, block in enumerate(b for b in blocks for _ in range(b.n_chunks)):
            too_wide = guessed and block.n_beyond[base]
            if block.base != base or too_wide or block.labelled != labelled:
                correction = functools.partial(corrected, block.base, base, width, labelled)
                self.corrections[position] = correction
        return base, int(width)

    def arrivals(self, stream: Streaming) -> Arrivals:
        parser = self.parser(_ignore)
        if self.like is not None and parser.base is None:
            raise DataError(
                f"The model was fitted on arrays, and {stream.origin} cannot show in time where "
                f"its indices begin. Pass {with_option_names('--zero-based or --one-based')}."
            )
        first = next(stream.texts)
        text, _ = first.first_lines(FIRST_ROWS if self.like is None else 1, FIRST_ROWS)
        head = Lines(first.file.name, 1, text)
        parser = self._settle_parser(parser, head, stream.skips)
        found = parse_lines(parser, stream.skips, head)
        arrivals = [event for event in found if isinstance(event, Arrival)]
        if self.like is None and not arrivals:
            raise stream.no_rows_error(found)
        rows = [own.chunk.rows for own in arrivals if isinstance(own.chunk.rows, Csr)]
        header = header_of(head.padded())
        base = header.base if parser.base is None and header else parser.base
        if base is None:
            base = min((int(own.indices.min(initial=1)) for own in rows), default=1)
            self.notes.append(f"Indices count from {base}, by the first rows.")
        stated = header.sizes[1] if header and header.sizes else 0
        width = parser.width or max(1, stated, *(own.width - base for own in rows))
        self.set_width(base, width)
        fixed = self.options.n_features or self.columns.hashed or self.columns.recipe is None
        stream.grows &= not fixed
        self._widening = Widening(stream, base, width, width, self.divisor)
        blocks = itertools.chain.from_iterable(
            text_blocks.cut_blocks(SparseText(own.file, None), own.pieces(), text_blocks.Span())
            for own in itertools.chain([first], stream.texts)
        )
        parse = functools.partial(parse_lines, replace(parser, base=base), stream.skips)
        events = (
            self._widening.place(event) if isinstance(event, Arrival) else event
            for event in parse_ahead(parse, blocks)
        )
        classes = union(own.classes for own in arrivals if own.classes is not None)
        return Arrivals(events, True, classes, [placed(own, base, width) for own in rows])

    def _settle_parser(
        self, parser: BlockParser[None], head: Lines, skips: bool
    ) -> BlockParser[None]:
        """The parser for a stream that begins with these lines."""
        return parser

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        width = self._widening.width
        recipe = {**(self.columns.recipe or {}), "n_features": width}
        return replace(self.columns, n_features=width, recipe=recipe), np.arange(width)

    def report_counts(self) -> None:
        if self._widening.n_dropped:
            self.warnings.append(
                f"Dropped {counted(self._widening.n_dropped, 'value')} of features beyond the "
                f"width of {self._widening.limit:,}. A new model can have more with "
                f"{with_option_names('--n-features')}, and enough memory."
            )


def _ignore(*labelled: object) -> None:
    """A stream takes its chunks from the parser, and has no consumer."""


class SvmlightReader(SparseReader):
    def parser(self, consume: Consumer[T]) -> BlockParser[T]:
        self.require_recipe(INDEXED)
        declares = self.labelled and self.like is None and self.options.multilabel is not False
        parser = self._parser(consume, _svmlight, sums_repeats=False)
        return replace(parser, declares_labels=declares)

    def map(self, consume: Consumer[T]) -> Generator[T]:
        self.warnings += check_side_files(self.files, self.labelled)
        blocks = yield from self.map_lines(consume)
        self.warnings += check_dialect(blocks, self.setting("zero_based") is not None)
        if any(block.extra for block in blocks):
            self.notes.append("Query ids (qid: and sid:) are not features, and were left out.")


def _svmlight(block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    newlines, commas, colons = count_marks(block.text, block.size)
    out = Parsed.empty(newlines + 1, newlines + 1 + commas, colons)
    header = header_of(block) or Header(base=1)
    return out, Outcome(
        *parse_svmlight(block.text, header.end, header.n_lines, block.size, labelled, out)
    )


class VowpalReader(SparseReader):
    def parser(self, consume: Consumer[T]) -> BlockParser[T]:
        self.require_recipe(INDEXED, HASHED)
        bits = int(self.setting("hash_bits") or 0)
        for option in self.options.given():
            if bits and option in ("n_features", "zero_based"):
                raise DataError(f"{flag(option)} does not apply to hashed names. Leave it out.")
        if bits and self.like is not None and self.like.n_features != 2**bits:
            raise DataError(
                f"{flag('hash_bits')} makes {2**bits:,} columns, and the earlier data have "
                f"{self.like.n_features:,}. Use the same number of bits for both."
            )
        return self._parser(consume, functools.partial(_vowpal, bits), sums_repeats=True)

    def map(self, consume: Consumer[T]) -> Generator[T]:
        blocks = yield from self.map_lines(consume)
        named = [block for block in blocks if block.extra]
        for block in named:
            if block.extra != named[0].extra:
                raise block.error(
                    0,
                    with_option_names(
                        "from about here on the features are in a second namespace, where indices "
                        "would collide. Hash them with --hash-bits 18."
                    ),
                )

    def _settle_parser(
        self, parser: BlockParser[None], head: Lines, skips: bool
    ) -> BlockParser[None]:
        """Fix the namespace of later indices. With names or several namespaces, hash instead."""
        lines = head.text.split(b"\n")
        while not self.setting("hash_bits"):
            try:
                outcome = parser.rows_in(head._replace(text=b"\n".join(lines)).padded())[2]
                return replace(parser, parse=functools.partial(_vowpal, 0, namespace=outcome.extra))
            except LineError as error:
                if self.like is None and error.reason in (NAMED_FEATURE, OTHER_NAMESPACE):
                    self.options = replace(self.options, hash_bits=_HASH_BITS)
                    self.notes.append(
                        f"The names of features are hashed into 2^{_HASH_BITS} columns."
                    )
                elif not skips:
                    break
                del lines[error.args[0]]
        return self.parser(_ignore)


def _vowpal(
    hash_bits: int, block: Block, labelled: bool, namespace: int = 0
) -> tuple[Parsed, Outcome]:
    n_lines = count_marks(block.text, block.size)[0] + 1
    out = Parsed.empty(n_lines, n_lines, block.size // 2 + 1, scaled=True)
    return out, Outcome(*parse_vowpal(block.text, block.size, labelled, out, hash_bits, namespace))
