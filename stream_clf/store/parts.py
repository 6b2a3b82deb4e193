"""A part of a store: one chunk, written by one task and never changed after its commit."""

import functools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, checked, has_nulls, index_type
from stream_clf.data.labels.classes import as_indicator, positions, recode
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.location import Location
from stream_clf.readers.base import divided
from stream_clf.store import zarr_files
from stream_clf.store.zarr_files import ArrayEntry, Json

T = TypeVar("T")

_EXTRAS, _NULLS = "extras/", "_nulls"
# The local parts that passed, and have not been written since.
_verified: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Part:
    """A part's entry in the manifest.

    Its targets index its own `labels`, so that tasks need not agree on the classes, and
    codes stay as they are when an append brings a new class. `counts` has the rows of each.
    Its values are divided by `divisor` as they are loaded, so that pixels stay bytes on disk.
    """

    name: str
    n_rows: int
    arrays: dict[str, ArrayEntry]
    labels: list[int | float | str] | None = None
    counts: list[int] | None = None
    extras: list[str] = field(default_factory=list)
    divisor: float | None = None

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Part":
        arrays = {
            name: ArrayEntry(dtype, tuple(shape), *rest)
            for name, (dtype, shape, *rest) in entry["arrays"].items()
        }
        return cls(**{**entry, "arrays": arrays})

    @property
    def sparse(self) -> bool:
        return "X" not in self.arrays

    @property
    def has_nulls(self) -> bool:
        return any(path.endswith(_NULLS) for path in self.arrays)

    @property
    def dtype(self) -> str:
        """The type of the loaded values."""
        stored = self._values.dtype
        return "float64" if self.divisor is not None and stored == "uint8" else stored

    @property
    def nbytes(self) -> int:
        widening = 7 * self._values.nbytes if self.dtype != self._values.dtype else 0
        return sum(entry.nbytes for entry in self.arrays.values()) + widening

    @property
    def _values(self) -> ArrayEntry:
        return self.arrays["X/data" if self.sparse else "X"]

    def metadata(self, width: int) -> dict[str, Json]:
        """The content of each zarr.json of the part, by the path of its folder."""
        scale: Json = {} if self.divisor is None else {"divisor": self.divisor}
        attributes: dict[str, Json] = {"X": scale, "X/data": scale, "y": {"labels": self.labels}}
        nodes = {"": zarr_files.group({})}
        if self.sparse:  # an anndata CSR group
            encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
            nodes["X"] = zarr_files.group({**encoding, "shape": [self.n_rows, width]})
        if self.extras:
            nodes[_EXTRAS] = zarr_files.group({"names": self.extras})
        for path, entry in self.arrays.items():
            nodes[path] = entry.metadata(attributes.get(path, {}))
        return nodes


@dataclass(frozen=True)
class PartWriter:
    """Writes parts into a store from any thread or worker. Readers see them after a commit."""

    store: Location
    prefix: str  # begins the name of each part, so that a failed writer can find its own
    compress: bool
    durable: bool  # flush to the disk, because older data is at stake
    divisor: float | None = None

    def scratch(self) -> "PartWriter":
        """A writer of parts that will be discarded before the commit."""
        return replace(self, compress=False, durable=False)

    def write(self, chunk: Chunk, labels: Array | None) -> Part:
        """Write a checked chunk whose targets index `labels`.

        The width of sparse rows need not be final: the commit writes it.
        """
        name = f"{self.prefix}-{uuid.uuid4().hex[:12]}"
        folder = self.store / "parts" / name
        if not (self.store / zarr_files.METADATA).exists():
            raise DataError(_unreachable(self.store))
        arrays: dict[str, Array]
        if isinstance(rows := chunk.rows, Csr):
            indices = rows.indices.astype(index_type(rows.width), copy=False)
            arrays = {"X/data": rows.values, "X/indices": indices, "X/indptr": rows.indptr}
        else:
            arrays = {"X": rows}
        if labels is not None:
            arrays["y"] = chunk.labels
        if chunk.weights is not None:
            arrays["weights"] = chunk.weights
        for n, column in enumerate(chunk.extras.values()):
            arrays[f"{_EXTRAS}{n}"] = np.asarray(column)
            if has_nulls(column):
                arrays[f"{_EXTRAS}{n}{_NULLS}"] = np.ma.getmaskarray(column)
        entries = {
            path: zarr_files.write_chunk(folder / path, array, self.compress, self.durable)
            for path, array in arrays.items()
        }
        part = Part(name, chunk.n_rows, entries, extras=list(chunk.extras), divisor=self.divisor)
        if labels is not None:
            part = replace(part, labels=labels.tolist(), counts=_counts(chunk.labels, len(labels)))
        for path, metadata in part.metadata(rows.shape[1]).items():
            if not (part.sparse and path == "X"):
                zarr_files.write_metadata(folder / path, metadata)
        return part

    def write_cut(self, labels: Array | None, most_rows: int | None, chunk: Chunk) -> list[Part]:
        return [self.write(piece, labels) for piece in chunk.pieces(most_rows)]

    def read(self, part: Part, width: int) -> Chunk:
        """A part that is not yet committed, with targets that index its own labels."""
        return PartSource(self.store, part, width, None)((), None)

    def discard(self, part: Part) -> None:
        (self.store / "parts" / part.name).remove()

    def write_shape(self, part: Part, width: int) -> None:
        """Complete a sparse part, whose width is known only at the commit."""
        zarr_files.write_metadata(self.store / "parts" / part.name / "X", part.metadata(width)["X"])


def _counts(targets: Array, n_labels: int) -> list[int]:
    counts = np.bincount(targets, minlength=n_labels) if targets.ndim == 1 else targets.sum(axis=0)
    return list(counts.tolist())


def _unreachable(store: Location) -> str:
    return (
        f"The store {store} is not there. If it was not removed, then a worker cannot see it: "
        "put it on a file system that all workers share, or in an object store (s3://...)."
    )


@dataclass(frozen=True)
class PartSource:
    """Loads a part, with targets that index `classes`."""

    store: Location
    part: Part
    width: int
    classes: Array | None
    multilabel: bool = False
    keepalive: object = None  # a temporary store is removed when the last reference to this goes

    def __call__(self, inputs: Sequence[object], picks: Array | None) -> Chunk:
        if picks is None:
            chunk = self.load()
        elif self.maps_runs and len(picks) > 1 and (picks[1:] - picks[:-1] == 1).all():
            chunk = self._run(int(picks[0]), int(picks[-1]) + 1)
        else:
            chunk = self.load(whole=False).take(picks)
        chunk = divided(chunk, self.part.divisor, str(self.store))
        if self.classes is None or chunk.targets is None:
            return chunk
        targets = chunk.targets
        if self.multilabel and targets.ndim == 1:
            targets = as_indicator(len(self._lookup), targets)
        return replace(chunk, targets=recode(targets, self._lookup, len(self.classes)))

    @functools.cached_property
    def _lookup(self) -> Array:
        assert self.classes is not None
        return positions(self.part.labels or [], self.classes)

    def load(self, whole: bool = True, verify: bool = False) -> Chunk:
        """The stored chunk. Checksums are verified if `verify`, or if the files are new to us."""
        identity = self._identity()
        known = identity in _verified and not verify
        read = functools.partial(zarr_files.read_file, every_page=whole or not known)
        files = {path: self._reading(read, path) for path in self.part.arrays}
        for path, entry in () if known else self.part.arrays.items():
            if len(files[path]) != entry.size:
                raise self._damaged(path, f"has {len(files[path]):,} bytes of {entry.size:,}")
            if zarr_files.checksum(files[path]) != entry.checksum:
                raise self._damaged(path, "does not match its checksum")
        arrays = map(zarr_files.decode, files.values(), self.part.arrays.values())
        chunk = self._chunk(dict(zip(files, arrays, strict=True)))
        if not known:
            chunk = checked(chunk, f"Part {self.part.name} of {self.store}")
            if identity:
                _verified.add(identity)
        return chunk

    @functools.cached_property
    def maps_runs(self) -> bool:
        entries = self.part.arrays.values()
        plain = not any(e.compressed or e.dtype == zarr_files.TEXT for e in entries)
        return plain and self.store.is_local

    def _run(self, start: int, stop: int) -> Chunk:
        """Consecutive rows, such as a block of a shuffle, without the other pages of the part."""
        if self._identity() not in _verified:
            self.load()

        def read(path: str, start: int, stop: int) -> Array:
            entry = self.part.arrays[path]
            return self._reading(lambda file: zarr_files.read_run(file, entry, start, stop), path)

        by_row = [path for path in self.part.arrays if not path.startswith("X/")]
        arrays = {path: read(path, start, stop) for path in by_row}
        if self.part.sparse:
            indptr = read("X/indptr", start, stop + 1)
            stored = int(indptr[0]), int(indptr[-1])
            arrays |= {path: read(path, *stored) for path in ("X/data", "X/indices")}
            arrays["X/indptr"] = indptr - indptr[0]
        return self._chunk(arrays)

    def _identity(self) -> tuple[object, ...] | None:
        """A key that changes whenever a local part's files do. None for a remote part."""
        if not self.store.is_local:
            return None
        stamps = [self._reading(zarr_files.stamp, path) for path in self.part.arrays]
        return self.part.name, self.width, *self.part.arrays.values(), *stamps

    def _reading(self, read: Callable[[Location], T], path: str) -> T:
        try:
            return read(self._files[path])
        except FileNotFoundError:
            if not self.store.exists():
                raise DataError(_unreachable(self.store)) from None
            if not (self.store / "parts" / self.part.name).exists():
                raise DataError(
                    f"The store {self.store} has no part {self.part.name}. If it was written anew "
                    "after it was opened, open it again. Otherwise it is damaged: restore it from "
                    "a copy, or convert the data again."
                ) from None
            raise self._damaged(path, "is missing") from None

    def _chunk(self, arrays: dict[str, Array]) -> Chunk:
        rows: Rows
        if self.part.sparse:
            rows = Csr(arrays["X/data"], arrays["X/indices"], arrays["X/indptr"], self.width)
        else:
            rows = arrays["X"]
        extras = {name: arrays[f"{_EXTRAS}{n}"] for n, name in enumerate(self.part.extras)}
        for n, name in enumerate(self.part.extras):
            if (nulls := arrays.get(f"{_EXTRAS}{n}{_NULLS}")) is not None:
                extras[name] = np.ma.masked_array(extras[name], nulls)
        # Copies, since kernels compile once more for read-only arrays.
        targets, weights = (arrays[n].copy() if n in arrays else None for n in ("y", "weights"))
        return Chunk(rows, targets, weights, extras)

    @functools.cached_property
    def _files(self) -> dict[str, Location]:
        folder = self.store / "parts" / self.part.name
        return {
            path: folder / path / zarr_files.chunk_name(len(entry.shape))
            for path, entry in self.part.arrays.items()
        }

    def _damaged(self, path: str, fault: str) -> DataError:
        fault = f"the chunk {self._files[path]} {fault}"
        return DataError(zarr_files.damage_message(self.store, fault))
