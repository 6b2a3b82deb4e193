"""Files of sparse text to chunks, in one pass that also finds the base and the width.

Indices count from 1 unless the first rows show otherwise. A later index 0 starts the read again.
"""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import union
from stream_clf.data.recipe import HASHED, INDEXED
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import (
    FIRST_ROWS,
    Arrival,
    Arrivals,
    Consumer,
    ReadAgain,
    Reader,
    Streaming,
    parse_ahead,
)
from stream_clf.readers.blocks import Span, cut_blocks
from stream_clf.readers.options import flag
from stream_clf.readers.sparse.arriving import (
    Lines,
    SparseText,
    Widening,
    parse_lines,
    written_rows,
)
from stream_clf.readers.sparse.blocks import BlockParser, Parser, Summary, placed
from stream_clf.readers.sparse.checks import check_dialect, check_headers
from stream_clf.readers.sparse.faults import LineError
from stream_clf.readers.sparse.lines import (
    BLOCK_BYTES,
    LEAST_BLOCK_BYTES,
    Block,
    Header,
    divide_work,
)
from stream_clf.readers.sparse.parsed import (
    NAMED_FEATURE,
    OTHER_BASE,
    OTHER_NAMESPACE,
    ZERO_INDEX,
    Outcome,
    Parsed,
    count_marks,
)
from stream_clf.readers.sparse.svmlight import parse_svmlight
from stream_clf.readers.sparse.vowpal import parse_vowpal
from stream_clf.wording import counted

T = TypeVar("T")

_TASK_BYTES = 4 * BLOCK_BYTES
_SAMPLE_BYTES = 2**16  # that are searched at a time for a sign of the first index
_HASH_BITS = 18  # for the names in a stream, unless the options say otherwise


class SparseReader(Reader):
    """What the formats with one sparse row a line share."""

    _next_parser: BlockParser | None = None  # after a `ReadAgain`

    @abstractmethod
    def parser(self) -> BlockParser:
        """The parser of this format. It is an error if the options do not suit it."""

    @abstractmethod
    def check_blocks(self, blocks: Sequence[Summary]) -> None:
        """Refuse what only the whole of the files shows."""

    def _parser(self, parse: Parser, sums_repeats: bool) -> BlockParser:
        zero_based, width = self.setting("zero_based"), self.setting("n_features")
        base = None if zero_based is None else 1 - zero_based
        if bits := self.setting("hash_bits"):
            base, width = 0, 2**bits
        return BlockParser(parse, sums_repeats, base, width, self.labelled, self.options)

    def _set_width(self, base: int, width: int, multilabel: bool = False) -> None:
        if bits := self.setting("hash_bits"):
            self.set_columns(width, HASHED, multilabel, hash_bits=int(bits))
            return
        self.set_columns(width, INDEXED, multilabel, zero_based=base == 0, n_features=width)
        if self.setting("zero_based") is None:
            self.notes.append(f"Indices count from {base}.")

    def _lines(self, encoding: str | None, block_bytes: int) -> Iterator[Lines]:
        for file in self.files:
            yield from SparseText(file, encoding).blocks(Span(), block_bytes=block_bytes)

    def _find_base(self, parser: BlockParser, texts: Iterable[Lines], skips: bool) -> int:
        """The first index. Any will do for new columns, but those of arrays need a proof."""
        if parser.base is not None:
            return parser.base
        for lines in texts:
            if header := lines.padded().header:
                return header.base
            events = parse_lines(replace(parser, labelled=False), skips, lines)
            rows = list(written_rows(events))
            if any(own.indices.min(initial=1) == 0 for own in rows):
                return 0
            end = max((own.width for own in rows), default=0)
            if self.like is None or end == self.like.n_features + 1:
                return 1
            if not skips and events and isinstance(events[-1], RowError):
                raise events[-1]
        if self.like is None:
            return 1
        raise DataError(
            f"The earlier data were arrays, and {self.files[0].name} does not show whether their "
            f"first column is index 0 or 1. Pass "
            f"{with_option_names('--zero-based or --one-based')}."
        )

    def map(self, consume: Consumer[T]) -> Generator[T]:
        parser = self._next_parser or self.parser()
        base = self._find_base(parser, self._lines(self.options.encoding, _SAMPLE_BYTES), False)
        parser = replace(parser, base=base)
        blocks = yield from self._parse(parser, consume)
        multilabel = self._is_multilabel(blocks)
        lacks_labels = any(b.n_rows > b.n_left_out and not b.labelled for b in blocks)
        if multilabel and lacks_labels and not parser.lists_labels:
            self._next_parser = replace(parser, lists_labels=True)
            raise ReadAgain
        self._check_not_empty(blocks)
        check_headers(blocks, base)
        self._set_width(base, self._find_width(blocks, base, parser.width), multilabel)
        self.check_blocks(blocks)

    def _parse(
        self, parser: BlockParser, consume: Consumer[T]
    ) -> Generator[T, None, list[Summary]]:
        tasks, total = divide_work(self.files, self.options.encoding)
        guessed = parser.base == 1 and self.like is None and self.options.zero_based is None
        run, blocks, line = functools.partial(parser.run, consume), [], 1
        with (
            progress_bar("parse", total) as advance,
            closing(map_in_order(run, tasks, "parse", _TASK_BYTES)) as finished,
        ):
            for cost, done in finished:
                advance(cost)
                for summary, results in done:
                    line = 1 if summary.first else line
                    blocks.append(replace(summary, first_line=line))
                    line, fault = line + summary.n_lines, summary.fault
                    if fault and guessed and fault.reason in (ZERO_INDEX, OTHER_BASE):
                        self._next_parser = replace(parser, base=0)
                        raise ReadAgain
                    if fault:
                        raise blocks[-1].error(fault.line, fault.message)
                    yield from results
        return blocks

    def _check_not_empty(self, blocks: Sequence[Summary]) -> None:
        filled = {block.file for block in blocks if block.n_rows}
        if not filled:
            raise DataError(f"{self.files[0].name} is empty: it has no rows. Check what wrote it.")
        if n_left_out := sum(block.n_left_out for block in blocks):
            if not any(block.labelled for block in blocks):
                raise DataError(f"No row of {self.files[0].name} has a label. Check what wrote it.")
            self.warnings.append(f"Left out {counted(n_left_out, 'row')} without a label.")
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

    def _find_width(self, blocks: Sequence[Summary], base: int, width: int | None) -> int:
        largest = max(block.largest for block in blocks)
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
                f"{self.files[0].name} has no features. Check its format "
                f"({with_option_names('--format')})."
            )
        if n_dropped := sum(block.n_dropped for block in blocks):
            self.warnings.append(f"{_dropped(n_dropped, width)} The largest index is {largest:,}.")
        return int(width)

    def arrivals(self, stream: Streaming) -> Arrivals:
        parser, first = self.parser(), next(stream.texts)
        waits = self.like is None or parser.base is None
        text, _ = first.first_lines(FIRST_ROWS if waits else 1, FIRST_ROWS)
        head = Lines(first.file.name, 1, text)
        parser = self._settle_parser(parser, head, stream.skips)
        on_disk = not any(file.pipe for file in self.files)
        with stream.stop.at_once() if on_disk else nullcontext():
            whole = self._lines(first.encoding, LEAST_BLOCK_BYTES)
            base = self._find_base(parser, whole if on_disk and self.like else [head], stream.skips)
            parser = replace(parser, base=base)
            parse = functools.partial(parse_lines, parser, stream.skips)
            found, end = parse(head), 0
            if on_disk and parser.width is None and not stream.grows:
                with suppress(DataError):  # it comes again, after the rows before it are learnt
                    for own in written_rows(parse_ahead(parse, whole)):
                        end = max(end, min(own.width - base, stream.most_width))
        arrivals = [event for event in found if isinstance(event, Arrival)]
        if self.like is None and not arrivals:
            raise stream.no_rows_error(found)
        rows, header = list(written_rows(found)), head.padded().header
        stated = header.sizes[1] if header and header.sizes else 1
        width = parser.width or max(stated, end, *(own.width - base for own in rows))
        self._set_width(base, width)
        fixed = self.options.n_features or self.columns.hashed or self.columns.recipe is None
        stream.grows &= not fixed
        may_drop = stream.skips or not (stream.grows or parser.width is None)
        self._widening = Widening(stream, base, width, width, self.divisor, may_drop)
        blocks = itertools.chain.from_iterable(
            cut_blocks(SparseText(own.file, None), own.pieces(), Span())
            for own in itertools.chain([first], stream.texts)
        )
        events = self._widening.place_all(parse_ahead(parse, blocks))
        classes = union(own.classes for own in arrivals if own.classes is not None)
        return Arrivals(events, True, classes, [placed(own, base, width) for own in rows])

    def _settle_parser(self, parser: BlockParser, head: Lines, skips: bool) -> BlockParser:
        """The parser for a stream that begins with these lines."""
        return parser

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        width = self._widening.width
        recipe = self.columns.recipe and self.columns.recipe.widened(width)
        return replace(self.columns, n_features=width, recipe=recipe), np.arange(width)

    def report_counts(self) -> None:
        if self._widening.n_dropped:
            self.warnings.append(_dropped(self._widening.n_dropped, self._widening.limit))


def _dropped(n_values: int, width: int) -> str:
    return f"Dropped {counted(n_values, 'value')} of features beyond the width of {width:,}."


class SvmlightReader(SparseReader):
    def parser(self) -> BlockParser:
        self.require_recipe(INDEXED)
        declares = self.labelled and self.like is None and self.options.multilabel is not False
        return replace(self._parser(_svmlight, sums_repeats=False), declares_labels=declares)

    def check_blocks(self, blocks: Sequence[Summary]) -> None:
        if self.setting("zero_based") is None and not any(block.header for block in blocks):
            check_dialect(blocks)
        if any(block.extra for block in blocks):
            self.notes.append("Query ids (qid: and sid:) are not features, and were left out.")


def _svmlight(block: Block, labelled: bool) -> tuple[Parsed, Outcome]:
    newlines, commas, colons = count_marks(block.text, block.size)
    out = Parsed.empty(newlines + 1, newlines + 1 + commas, colons)
    header = block.header or Header(base=1)
    return out, Outcome(
        *parse_svmlight(block.text, header.end, header.n_lines, block.size, labelled, out)
    )


class VowpalReader(SparseReader):
    def parser(self) -> BlockParser:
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
        return self._parser(functools.partial(_vowpal, bits), sums_repeats=True)

    def check_blocks(self, blocks: Sequence[Summary]) -> None:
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

    def _settle_parser(self, parser: BlockParser, head: Lines, skips: bool) -> BlockParser:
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
                del lines[error.line]
        return self.parser()


def _vowpal(
    hash_bits: int, block: Block, labelled: bool, namespace: int = 0
) -> tuple[Parsed, Outcome]:
    n_lines = count_marks(block.text, block.size)[0] + 1
    out = Parsed.empty(n_lines, n_lines, block.size // 2 + 1, scaled=True)
    return out, Outcome(*parse_vowpal(block.text, block.size, labelled, out, hash_bits, namespace))
