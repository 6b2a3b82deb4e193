"""The text of a file or a pipe, in whatever pieces it arrives."""

import codecs
import functools
import io
import itertools
import threading
from collections.abc import Callable, Iterator

import numpy as np

from stream_clf.engine.stop import Stop
from stream_clf.readers.blocks import LINE_END, Bytes
from stream_clf.readers.rawfile import Pipe, RawFile, not_in_encoding

_BACKLOG_BYTES, _READ_BYTES, _MOST_HEAD_BYTES = 8 * 2**20, 2**20, 64 * 2**20
_IDLE_SECONDS = 0.1


class LiveText:
    """A thread reads ahead while rows are used, so a faster writer gives larger pieces.

    A request to stop ends the text, but then it is not `complete`: its last line may be cut.
    `while_waiting` gets the lines so far, whenever `first_lines` has too few.
    """

    def __init__(self, file: RawFile, encoding: str | None, stop: Stop) -> None:
        self.file, self.encoding, self.complete, self._stop = file, encoding, False, stop
        self._head, self._backlog, self._changed = b"", list[bytes](), threading.Condition()
        self._n_examined = self._n_waiting = 0
        self._n_line_ends = dict.fromkeys(b"\n\r", 0)
        self.while_waiting: Callable[[bytes], None] = lambda lines: None
        self._ended = self._closed = False
        self._error: BaseException | None = None
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    @property
    def n_whole_lines(self) -> int:
        """A row after these has come without a line end, so its writer may have been cut off."""
        return max(self._n_line_ends.values())

    def first_lines(self, least: int, most: int) -> tuple[bytes, bool]:
        """Wait for `least` lines. Returns up to `most` of them, and whether more may follow."""
        ends: list[int] = []
        while True:
            found = LINE_END.finditer(self._head, ends[-2] if ends[1:] else 0)
            ends[-1:] = [match.end() for match in itertools.islice(found, most)]
            if len(ends) >= least:
                self._n_examined = ends[:most][-1]
                return self._head[: self._n_examined], True
            self.while_waiting(self._head[: max(ends, default=0)])
            more = b"" if len(self._head) > _MOST_HEAD_BYTES else self._take(_IDLE_SECONDS)
            if more == b"":
                return self._head if self.complete else self._head[: max(ends, default=0)], False
            self._head += more or b""

    def as_file(self, text: bytes) -> RawFile:
        """Some of the text, for code that examines a file's beginning."""
        return RawFile(self.file.location, self.file.name, Pipe(io.BytesIO(text)))

    def pieces(self, start: int = 0) -> Iterator[Bytes | None]:
        """The text from `start` on. None comes before each wait, during it, and at the end.

        The lines of `first_lines` are a piece of their own, however many came with them.
        """
        piece: bytes | None = self._head[max(start, self._n_examined) :] or None
        yield Bytes(self._head[start : self._n_examined])
        self._head = b""
        while piece != b"":
            yield None if piece is None else Bytes(piece)
            piece = self._take(0 if piece else _IDLE_SECONDS, before_error=piece is not None)
        if self.complete:
            yield Bytes(b"", final=True)
        yield None

    def _take(self, seconds: float, before_error: bool = False) -> bytes | None:
        with self._changed:
            self._closed |= self._stop.requested
            self._changed.wait_for(lambda: self._n_waiting or self._ended or self._closed, seconds)
            piece, self._backlog, self._n_waiting = b"".join(self._backlog), [], 0
            self._changed.notify()
            if piece or not (self._ended or self._closed):
                return piece or None
            if self._error and before_error:  # a None lets the rows before it through
                return None
            if self._error:
                raise self._error
            self.complete = self._ended
            return b""

    def _read(self) -> None:
        try:
            with self.file.open() as stream:
                pieces = iter(functools.partial(stream.read1, _READ_BYTES), b"")
                if self.encoding is not None:
                    # A byte that is not in the encoding becomes invalid UTF-8, and so a bad line.
                    texts = codecs.iterdecode(pieces, self.encoding, "surrogateescape")
                    pieces = (text.encode(errors="surrogatepass") for text in texts)
                if not all(map(self._add, pieces)):
                    return
        except UnicodeError as error:
            self._error = not_in_encoding(self.file.name, self.encoding, error)
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _add(self, piece: bytes) -> bool:
        for byte in filter(piece.__contains__, b"\n\r"):
            self._n_line_ends[byte] += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == byte))
        with self._changed:
            if self._closed:
                return False
            self._backlog.append(piece)
            self._n_waiting += len(piece)
            self._changed.notify()
            self._changed.wait_for(lambda: self._n_waiting < _BACKLOG_BYTES or self._closed)
            return not self._closed
