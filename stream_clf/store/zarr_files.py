"""Zarr v3 groups and single-chunk arrays, written and read as plain files.

Going through the zarr library costs milliseconds an array and reads 3 to 5 times slower than a
mapping. The tests open what this writes with zarr itself.
"""

import json
import math
import mmap
import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import xxhash

from stream_clf.kernels.rows import Array
from stream_clf.location import Location

Json: TypeAlias = Mapping[str, object]
Content: TypeAlias = bytes | memoryview

METADATA = "zarr.json"
TEXT = "string"
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_UTF8 = {"name": "vlen-utf8", "configuration": {}}
_ZSTD = {"name": "zstd", "configuration": {"level": 3, "checksum": False}}
_LEAST_MAPPED_BYTES = 2**15
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)  # or Windows would translate line ends
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class ArrayEntry(NamedTuple):
    """What the manifest holds of an array. Size and checksum are those of its file."""

    dtype: str
    shape: tuple[int, ...]
    size: int
    checksum: str
    compressed: bool

    @property
    def nbytes(self) -> int:
        if self.dtype == TEXT:
            return self.size + 56 * self.shape[0]  # each Python string has a header
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def metadata(self, attributes: Json) -> Json:
        grid = {"chunk_shape": [max(size, 1) for size in self.shape]}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": {TEXT: "", "bool": False}.get(self.dtype, 0),
            "codecs": [_UTF8 if self.dtype == TEXT else _LITTLE_ENDIAN, *[_ZSTD] * self.compressed],
            "attributes": attributes,
        }


def damage_message(store: Location, fault: str) -> str:
    return (
        f"The store {store} is damaged: {fault}. Restore it from a copy, or convert the data again."
    )


def checksum(content: Content) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def group(attributes: Json) -> Json:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def group_metadata(attributes: Json) -> bytes:
    return json.dumps(group(attributes)).encode()


def write_metadata(folder: Location, metadata: Json) -> None:
    (folder / METADATA).write(json.dumps(metadata).encode())


def chunk_name(ndim: int) -> str:
    return "c" + ".0" * ndim


def write_chunk(folder: Location, array: Array, compress: bool, durable: bool) -> ArrayEntry:
    """Write the values of an array of numbers, or of objects that are strings."""
    content: Content
    if array.dtype == object:
        from numcodecs import VLenUTF8

        dtype, content = TEXT, VLenUTF8().encode(array)
    else:
        stored = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<"))
        dtype, content = array.dtype.name, stored.reshape(-1).view(np.uint8).data
    if compress:
        from numcodecs import Zstd

        content = Zstd(level=3).encode(content)
    (folder / chunk_name(array.ndim)).write(content, durable=durable)
    return ArrayEntry(dtype, array.shape, len(content), checksum(content), compress)


def stamp(file: Location) -> tuple[int, ...]:
    """The inode, size and times of a local file. Any write changes them."""
    status = os.stat(file.url)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_file(file: Location, every_page: bool, start: int = 0, size: int | None = None) -> Content:
    """A file's bytes, mapped if it is local. Only then can `start` and `size` choose some."""
    if not file.is_local:
        return file.read()
    descriptor = os.open(file.url, _READING)  # a file object costs more than a short read
    try:
        size = os.fstat(descriptor).st_size if size is None else size
        if size < _LEAST_MAPPED_BYTES:
            if start:
                os.lseek(descriptor, start, os.SEEK_SET)
            return os.read(descriptor, size)
        if every_page and len(_mappings) >= _most_mappings():
            with open(descriptor, "rb", closefd=False) as stream:
                stream.seek(start)
                return stream.read(size)
        how = {"access": mmap.ACCESS_READ}
        if every_page and hasattr(mmap, "MAP_POPULATE"):
            # One call maps all pages faster than their faults would.
            how = {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE, "prot": mmap.PROT_READ}
        lead = start % mmap.ALLOCATIONGRANULARITY
        page = start - lead
        mapping = mmap.mmap(descriptor, lead + size, offset=page, **how)
        _mappings.add(mapping)
        return memoryview(mapping)[lead:]
    finally:
        os.close(descriptor)


def _most_mappings() -> int:
    """Each mapping holds a descriptor, and kept chunks must not use them all up.

    Windows has no `sysconf`. It cannot delete a mapped file, so there they are better read.
    """
    return os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else 0


def read_run(file: Location, entry: ArrayEntry, start: int, stop: int) -> Array:
    """array[start:stop] of a local, uncompressed array of numbers."""
    dtype, rest = np.dtype(entry.dtype), entry.shape[1:]
    step = dtype.itemsize * math.prod(rest)
    content = read_file(file, True, start * step, (stop - start) * step)
    return np.frombuffer(content, dtype).reshape(stop - start, *rest)


def decode(content: Content, entry: ArrayEntry) -> Array:
    if entry.compressed:
        from numcodecs import Zstd

        content = Zstd().decode(content) if entry.nbytes else b""  # it refuses an empty frame
    if entry.dtype == TEXT:
        from numcodecs import VLenUTF8

        return np.asarray(VLenUTF8().decode(content))
    return np.frombuffer(content, entry.dtype).reshape(entry.shape)
