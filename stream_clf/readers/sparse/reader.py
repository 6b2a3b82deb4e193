"""Files of sparse text to chunks, in one pass that also finds the base and the width.

Indices count from 1 unless the first rows show otherwise. A later index 0 starts the read again.
"""

import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.classes import union
from stream_clf.data.labels.mapping import encoded
from stream_clf.data.recipe import BASE_IN_DOUBT, HASHED, INDEXED, unknown_base
from stream_clf.data.schema import Columns
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Csr
from stream_clf.readers.base import (
    FIRST_ROWS,
    Arrival,
    Arrivals,
    Consumer,
    Event,
    ReadAgain,
    Reader,
    Streaming,
    parse_ahead,
)
from stream_clf.readers.blocks import LineFile, Span, with_line_feeds
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import flag
from stream_clf.readers.sparse import lines, parsed
from stream_clf.readers.sparse.blocks import BlockParser, Summary, WrittenRows, placed
from stream_clf.readers.sparse.faults import LineError
from stream_clf.readers.sparse.lines import Block, Origin, read_in_order
from stream_clf.readers.sparse.widening import Widening
from stream_clf.wording import counted

T = TypeVar("T")

_TASK_BYTES = 4 * lines.BLOCK_BYTES
_SAMPLE_BYTES = 2**16  # that are searched at a time for a sign of the first index
_HASH_BITS = 18  # for the names in a stream, unless the options say otherwise


class SparseReader(Reader):
    """svmlight or Vowpal Wabbit text, which both have one sparse row a line."""

    _next_parser: BlockParser | None = None  # after a `ReadAgain`

    def _make_parser(self) -> BlockParser:
        vowpal, like, options = self.format == "vw", self.like, self.options
        self.require_recipe(*([INDEXED, HASHED] if vowpal else [INDEXED]))
        bits = int(self.setting("hash_bits") or 0)
        if not bits:
            zero_based, width = self.setting("zero_based"), self.setting("n_features")
            base = None if zero_based is None else 1 - zero_based
            declares = self.labelled and like is None and options.multilabel is not False
            return BlockParser(vowpal, base, width, self.labelled, options, declares)
        for option in {"n_features", "zero_based"}.intersection(options.given()):
            raise DataError(f"{flag(option)} does not apply to hashed names. Leave it out.")
        if like is not None and like.n_features != 2**bits:
            raise DataError(
                f"{flag('hash_bits')} makes {2**bits:,} columns, and the earlier data have "
                f"{like.n_features:,}. Use the same number of bits for both."
            )
        # The recipe of an earlier release hashes names as they are written.
        composes = not (like and like.recipe) or bool(like.recipe.setting("composed"))
        parser = BlockParser(vowpal, 0, 2**bits, self.labelled, options)
        return replace(parser, hash_bits=bits, composes=composes)

    def _set_width(
        self, base: int, width: int, multilabel: bool = False, is_guess: bool = False
    ) -> None:
        if bits := self.setting("hash_bits"):
            self.set_columns(width, HASHED, multilabel, hash_bits=int(bits), composed=True)
            return
        doubt = {BASE_IN_DOUBT: True} if is_guess else {}
        self.set_columns(
            width, INDEXED, multilabel, zero_based=base == 0, n_features=width, **doubt
        )
        if self.setting("zero_based") is None:
            self.notes.append(f"Indices count from {base}.")

    def _find_base(self, parser: BlockParser, blocks: Iterable[Block], skips: bool) -> int:
        """The first index. Any will do for new columns, but those of arrays need a proof."""
        if parser.base is not None:
            return parser.base
        for block in blocks:
            if block.header:
                return block.header.base
            events = _parse_events(replace(parser, labelled=False), skips, block)
            rows = list(_written_rows(events))
            if any(own.indices.min(initial=1) == 0 for own in rows):
                return 0
            end = max((own.width for own in rows), default=0)
            if self.like is None or end == self.like.n_features + 1:
                return 1
            if not skips and events and isinstance(events[-1], RowError):
                raise events[-1]
        if self.like is None:
            return 1
        raise unknown_base(self.files[0].name)

    def map(self, consume: Consumer[T]) -> Generator[T]:
        parser = self._next_parser or self._make_parser()
        samples = read_in_order(self.files, self.options.encoding, _SAMPLE_BYTES)
        base = self._find_base(parser, samples, skips=False)
        parser = replace(parser, base=base)
        blocks = yield from self._parse(parser, consume)
        multilabel = self._is_multilabel(blocks)
        lacks_labels = any(b.n_rows > b.n_left_out and not b.label_range for b in blocks)
        if multilabel and lacks_labels and not parser.lists_labels:
            self._next_parser = replace(parser, lists_labels=True)
            raise ReadAgain
        self._check_not_empty(blocks)
        _check_headers(blocks, base)
        width = self._find_width(blocks, base, parser.width)
        # Without a 0, only the index of the last column shows where the columns lie.
        shown = max(b.largest for b in blocks) == width or any(b.header for b in blocks)
        self._set_width(base, width, multilabel, self._guesses(base) and not shown)
        if parser.vowpal:
            _check_namespaces(blocks)
            return
        if self.setting("zero_based") is None and not any(block.header for block in blocks):
            _check_dialect(blocks)
        if any(block.extra for block in blocks):
            self.notes.append("Query ids (qid: and sid:) are not features, and were left out.")

    def _guesses(self, base: int | None) -> bool:
        return base == 1 and self.like is None and self.options.zero_based is None

    def _parse(
        self, parser: BlockParser, consume: Consumer[T]
    ) -> Generator[T, None, list[Summary]]:
        tasks, total = lines.divide_work(self.files, self.options.encoding)
        guessed = self._guesses(parser.base)
        run, blocks, line = functools.partial(parser.run, consume), [], 1
        with (
            progress_bar("parse", total) as advance,
            closing(map_in_order(run, tasks, "parse", _TASK_BYTES)) as finished,
        ):
            for cost, done in finished:
                advance(cost)
                for summary, results in done:
                    origin = summary.origin._replace(line=summary.origin.line or line)
                    blocks.append(replace(summary, origin=origin))
                    line, fault = origin.line + summary.n_lines, summary.fault
                    if fault and guessed and fault.reason in (parsed.ZERO_INDEX, parsed.OTHER_BASE):
                        self._next_parser = replace(parser, base=0)
                        raise ReadAgain
                    if fault:
                        raise origin.error(fault.line, fault.message)
                    yield from results
        return blocks

    def _check_not_empty(self, blocks: Sequence[Summary]) -> None:
        filled = {file for block in blocks for file in block.files}
        if not filled:
            raise DataError(f"{self.files[0].name} is empty: it has no rows. Check what wrote it.")
        if n_left_out := sum(block.n_left_out for block in blocks):
            if not any(block.label_range for block in blocks):
                raise DataError(f"No row of {self.files[0].name} has a label. Check what wrote it.")
            self.warnings.append(f"Left out {counted(n_left_out, 'row')} without a label.")
        self.warnings += [f"{f.name} has no rows." for f in self.files if f.name not in filled]

    def _is_multilabel(self, blocks: Sequence[Summary]) -> bool:
        """Whether the rows have lists of labels. If not, all have one label or all have none."""
        if not any(block.label_range for block in blocks):
            return False
        multilabel = self.options.multilabel
        if multilabel is None:
            listed = any(block.lists_labels for block in blocks)
            stated = any(block.header and block.header.sizes for block in blocks)
            multilabel = listed or (stated if self.like is None else self.like.multilabel)
        remedy = "Give it one, or leave out such rows with --skip-unlabelled."
        if self.format == "svmlight":
            remedy += " If rows may have any number, pass --multilabel."
        for block in () if multilabel else blocks:
            if block.first_unlabelled is not None:
                fault = f"the row has no label, and others have. {with_option_names(remedy)}"
                raise block.origin.error(block.first_unlabelled, fault)
        return multilabel

    def _find_width(self, blocks: Sequence[Summary], base: int, width: int | None) -> int:
        largest = max(block.largest for block in blocks)
        headers = [(block.header.sizes, block.origin) for block in blocks if block.header]
        widths = {sizes[1]: origin.names[0] for sizes, origin in headers if sizes}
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
        parser, first = self._make_parser(), next(stream.texts)
        waits = self.like is None or parser.base is None
        text, _ = first.first_lines(FIRST_ROWS if waits else 1, FIRST_ROWS)
        head = Block.of(with_line_feeds(text), Origin([first.file.name], 1))
        if parser.vowpal and not parser.hash_bits:
            parser = self._settle_namespace(parser, head, stream.skips)
        on_disk = not any(file.pipe for file in self.files)
        with stream.stop.at_once() if on_disk else nullcontext():
            whole = read_in_order(self.files, first.encoding, lines.LEAST_BLOCK_BYTES)
            base = self._find_base(parser, whole if on_disk and self.like else [head], stream.skips)
            parser = replace(parser, base=base, streamed=True)
            parse = functools.partial(_parse_events, parser, stream.skips)
            found, end = parse(head), 0
            if on_disk and parser.width is None and not stream.grows:
                with suppress(DataError):  # it comes again, after the rows before it are learnt
                    for own in _written_rows(parse_ahead(parse, whole)):
                        end = max(end, min(own.width - base, stream.most_width))
        rows, header = list(_written_rows(found)), head.header
        if self.like is None and not rows:
            raise stream.no_rows_error(found)
        stated = header.sizes[1] if header and header.sizes else 1
        width = parser.width or max(stated, end, *(own.width - base for own in rows))
        self._set_width(base, width)
        fixed = self.options.n_features or self.columns.hashed or self.columns.recipe is None
        stream.grows &= not fixed
        may_drop = stream.skips or not (stream.grows or parser.width is None)
        widening = Widening(stream, base, width, width, self.divisor, may_drop)
        blocks = _arriving_blocks(itertools.chain([first], stream.texts))
        events = widening.place_all(parse_ahead(parse, blocks))
        labels = (event.classes for event in found if isinstance(event, Arrival))
        classes = union(own for own in labels if own is not None)

        def current_columns(means: Array) -> tuple[Columns, Array]:
            width = widening.width
            recipe = self.columns.recipe and self.columns.recipe.widened(width)
            return replace(self.columns, n_features=width, recipe=recipe), np.arange(width)

        def report_counts() -> None:
            if widening.n_dropped:
                self.warnings.append(_dropped(widening.n_dropped, widening.limit))

        rows = [placed(own, base, width) for own in rows]
        return Arrivals(events, True, classes, rows, current_columns, report_counts)

    def _settle_namespace(self, parser: BlockParser, head: Block, skips: bool) -> BlockParser:
        """Fix the namespace of later indices. With names or several namespaces, hash instead."""
        parts = [part for _, part in parser.split_rows(skips, head)]
        reasons = {part.reason for part in parts if isinstance(part, LineError)}
        namespaces = [part.outcome.extra for part in parts if isinstance(part, WrittenRows)]
        first, *others = [*dict.fromkeys(filter(None, namespaces))] or [0]
        has_names = others or reasons & {parsed.NAMED_FEATURE, parsed.OTHER_NAMESPACE}
        if self.like is not None or not has_names:
            return replace(parser, namespace=first)
        self.options = replace(self.options, hash_bits=_HASH_BITS)
        self.notes.append(f"The names of features are hashed into 2^{_HASH_BITS} columns.")
        return self._make_parser()


def _arriving_blocks(texts: Iterable[LiveText]) -> Iterator[Block | RowError | None]:
    for text in texts:
        source = LineFile(text.file, None, 0, lines.MOST_LINE_BYTES)
        for block in source.cut_pieces(text.pieces(), Span()):
            if block is None or isinstance(block, RowError):
                yield block
            else:
                yield Block.of(block.rows, Origin([text.file.name], block.span.line))


def _parse_events(parser: BlockParser, skips: bool, block: Block | RowError) -> list[Event]:
    """The rows, with their indices as written, and the error of each bad line."""
    if isinstance(block, RowError):
        return [block]
    events: list[Event] = []
    for origin, part in parser.split_rows(skips, block):
        if isinstance(part, LineError):
            events.append(origin.error(part.line, part.message))
        elif len(part.lines):
            targets, classes = np.full(len(part.lines), -1, np.int32), None
            if len(part.labels):
                targets[part.counts > 0], classes = encoded(part.labels, parser.options.label_map)
            chunk, lines = Chunk(part.rows, targets, part.weights), origin.line + part.lines
            events.append(Arrival(chunk, classes, origin.names[0], "line", lines))
    return events


def _written_rows(events: Iterable[Event]) -> Iterator[Csr]:
    for event in events:
        if isinstance(event, Arrival) and isinstance(event.chunk.rows, Csr):
            yield event.chunk.rows


def _dropped(n_values: int, width: int) -> str:
    return f"Dropped {counted(n_values, 'value')} of features beyond the width of {width:,}."


def _check_namespaces(blocks: Sequence[Summary]) -> None:
    named = [block for block in blocks if block.extra]
    for block in named:
        if block.extra != named[0].extra:
            raise block.origin.error(
                0,
                "from about here on the features are in a second namespace, where indices would "
                f"collide. Hash them with {with_option_names('--hash-bits 18')}.",
            )


def _check_headers(blocks: Sequence[Summary], base: int) -> None:
    """Refuse a file that contradicts its header."""
    starts = [position for position, block in enumerate(blocks) if block.origin.line == 1]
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
        name = own[0].origin.names[0]
        raise DataError(
            f"The header of {name} states {fault}. Fetch the file again, or correct its header."
        )


def _check_dialect(blocks: Sequence[Summary]) -> None:
    """Two other formats parse as svmlight, and mean something else by the first pair."""
    name, n_rows = blocks[0].origin.names[0], sum(block.n_rows for block in blocks)
    otherwise = f"If these are ordinary features, pass {with_option_names('--zero-based')}."
    square = n_rows == max(block.largest for block in blocks) > 2
    if square and sum(block.feature_0_sum for block in blocks) == n_rows * (n_rows + 1) // 2:
        raise DataError(
            f"{name} looks like LIBSVM's precomputed kernel, which is not supported: feature 0 "
            "numbers the rows, and there is a feature for each row. Use the rows that it was "
            f"computed from. {otherwise}"
        )
    unlabelled = not any(block.label_range for block in blocks)
    if unlabelled and set().union(*(block.first_indices for block in blocks)) == {0, 1}:
        raise DataError(
            f"The rows of {name} have no labels, and all begin with 0: or 1:. If that is XGBoost's "
            f"label:weight, write it as 'label cost:weight'. {otherwise}"
        )
