"""Catching a reducer's `DataError`, so that the other models in a shared pass can go on."""

from dataclasses import dataclass
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Reducer, finished, merge
from stream_clf.errors import DataError


@dataclass(frozen=True)
class Attempt:
    """A summary, or why there is none."""

    summary: Any
    fault: str | None = None

    def result(self) -> Any:
        if self.fault:
            raise DataError(self.fault)
        return self.summary

    def merge(self, other: "Attempt") -> "Attempt":
        fault = self.fault or other.fault
        return Attempt(None, fault) if fault else Attempt(merge(self.summary, other.summary))


@dataclass(frozen=True)
class Attempting:
    """Wraps a reducer, and keeps the message of its `DataError` in place of raising it."""

    reducer: Reducer[Any]

    def start(self) -> Attempt:
        return Attempt(self.reducer.start())

    def add(self, attempt: Attempt, chunk: Chunk) -> Attempt:
        try:
            return attempt if attempt.fault else Attempt(self.reducer.add(attempt.summary, chunk))
        except DataError as error:
            return Attempt(None, str(error))

    def finish(self, attempt: Attempt) -> Attempt:
        return attempt if attempt.fault else Attempt(finished(self.reducer, attempt.summary))
