"""Solver states on disk, so that a fit that was killed can go on."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, TypeVar

import numpy as np
import xxhash

from stream_clf import archive
from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan, Summing, relayed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Csr
from stream_clf.location import Location
from stream_clf.solvers.outcome import Outcome

FORMAT_VERSION = 3
_WORK_PER_WRITE = 10  # so that writing takes a tenth of the time at most


class _State(Protocol):
    @property
    def outcome(self) -> Outcome | None: ...


S = TypeVar("S", bound=_State)
T = TypeVar("T")


@dataclass(frozen=True)
class Checkpoint:
    """The place of one solver's state among those of a fit. `Checkpoint()` keeps nothing."""

    states: dict[str, Any] | None = None
    name: str = ""

    def __truediv__(self, name: object) -> "Checkpoint":
        return Checkpoint(self.states, f"{self.name}/{name}")

    def iterate(self, start: Plan[S], advance: Callable[[S], Plan[S]]) -> Plan[S]:
        """Advance a state until it has an outcome. It is saved only between passes."""
        state: S = (self.states or {}).get(self.name) or (yield from start)
        while state.outcome is None:
            state = yield from advance(state)
            if self.states is not None:
                self.states[self.name] = state
        return state


def checkpointed(
    plan_in: Callable[[Checkpoint], Plan[T]], file: Location, settings: Mapping[str, str]
) -> Plan[T]:
    """Run a plan from the states in `file`, save them between passes, and remove it at the end."""
    saved = archive.read(file, "checkpoint", {FORMAT_VERSION: _rebuild}) if file.exists() else None
    if saved is not None and saved["settings"] != settings:
        other = sorted(name for name in settings if saved["settings"].get(name) != settings[name])
        raise _refusal(file, f"other settings ({', '.join(other)})")
    digest = (yield Pass(Summing(_hash_chunk, 0), "fingerprint")) % 2**64
    if saved is not None and saved["data"] != digest:
        raise _refusal(file, "other data, or on other chunks of it")
    states: dict[str, Any] = {} if saved is None else saved["states"]
    written, due = dict(states), 0.0

    def save_before(request: Pass) -> Pass:
        nonlocal written, due
        now = time.monotonic()
        if now >= due and any(written.get(name) is not state for name, state in states.items()):
            content = {"settings": dict(settings), "data": digest, "states": states}
            archive.write(file, "checkpoint", FORMAT_VERSION, content, _unpack)
            written, due = dict(states), now + _WORK_PER_WRITE * (time.monotonic() - now)
        return request

    result = yield from relayed(plan_in(Checkpoint(states)), save_before)
    file.remove()
    return result


def _refusal(file: Location, cause: str) -> DataError:
    return DataError(
        f"The checkpoint {file} is from a fit with {cause}. Repeat that fit to finish it, or "
        "remove the file to start afresh."
    )


def _unpack(state: Any) -> tuple[str, Mapping[str, Any]]:
    name = f"{type(state).__module__}.{type(state).__name__}".removeprefix(f"{__package__}.")
    return name, {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}


def _rebuild(name: str, fields: dict[str, Any]) -> Any:
    """A file can only name the dataclasses that this package defines."""
    module, _, own = f"{__package__}.{name}".rpartition(".")
    kind = getattr(import_module(module), own)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)) or kind.__module__ != module:
        raise ValueError(f"{name} is not the state of a solver")
    return kind(**fields)


def _hash_chunk(chunk: Chunk) -> int:
    rows = chunk.rows[:3] if isinstance(chunk.rows, Csr) else (chunk.rows,)
    digest = xxhash.xxh3_64(seed=chunk.offset)
    for array in (*rows, chunk.labels, chunk.row_weights):
        digest.update(np.ascontiguousarray(array).data)
    return digest.intdigest()
