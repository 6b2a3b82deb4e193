"""One atomic, versioned file of JSON and arrays, for models and checkpoints. No pickle.

The file is an uncompressed zip: `header.json`, and the raw bytes of each array that the header
describes. Nothing is allocated that the file does not really hold.
"""

import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

import numpy as np

from stream_clf.errors import DataError
from stream_clf.location import Location

_HEADER = "header.json"
_PLAIN_TYPE = re.compile(r"[<>|][biufSU]\d+")
# Turn other objects into (type name, fields), and back.
Unpack = Callable[[Any], tuple[str, Mapping[str, object]]]
Rebuild = Callable[[str, dict[str, Any]], object]


def write(location: Location, kind: str, version: int, content: object, unpack: Unpack) -> None:
    """Save nested lists, tuples, dicts, scalars and arrays."""
    arrays: list[np.ndarray] = []
    header = {"kind": kind, "version": version, "content": _encode(content, arrays, unpack)}
    with location.replacing() as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}"), "w", force_zip64=True) as member:
                member.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def read(
    location: Location,
    kind: str,
    versions: Mapping[int, Rebuild],
    finish: Callable[[Any], object] = lambda content: content,
) -> Any:
    """The content of a file of this kind, rebuilt as its version needs, and then given to `finish`.

    An exception while rebuilding or finishing is reported as a damaged file.
    """
    try:
        file = location.open()
    except (FileNotFoundError, IsADirectoryError):
        raise DataError(f"There is no {kind} file at {location}. Check the path.") from None
    try:
        with file, _opened(file, location, kind) as archive:
            members = archive.infolist()
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise zipfile.BadZipFile("it is compressed")
            if sum(member.compress_size for member in members) > file.seek(0, os.SEEK_END):
                raise zipfile.BadZipFile("its members are larger than it is")
            header = json.loads(archive.read(_HEADER))
            _check_header(header, location, kind, max(versions))
            unread = {member.filename: member for member in members}  # each is read once at most
            rebuild = versions[header["version"]]
            return finish(
                _decode(header["content"], lambda name: archive.read(unread.pop(name)), rebuild)
            )
    except (_WrongFormat, MemoryError):
        raise
    except Exception as error:  # damage can surface as nearly any exception
        cause = str(error).removesuffix(".")
        raise DataError(
            f"{location} is damaged, or is not a stream_clf {kind} file ({cause}). "
            "Restore it from a copy, or fit again."
        ) from None


class _WrongFormat(DataError):
    """A file of another kind or version, which is not reported as damaged."""


def _opened(file: IO[bytes], location: Location, kind: str) -> zipfile.ZipFile:
    if not b"PK".startswith(file.read(2)):
        raise _WrongFormat(
            f"{location} is not a stream_clf {kind} file, or is damaged from its first byte. Check "
            "the path. If it holds raw data, `convert` makes a store of it and `fit` a model."
        )
    return zipfile.ZipFile(file)


def _check_header(header: dict[str, Any], location: Location, kind: str, version: int) -> None:
    if header["kind"] != kind:
        raise _WrongFormat(f"{location} is a {header['kind']} file, where a {kind} file is needed.")
    if header["version"] > version:
        raise _WrongFormat(
            f"{location} has {kind} format version {header['version']}, and this release reads "
            f"up to version {version}. Upgrade stream_clf."
        )


def _encode(value: object, arrays: list[np.ndarray], unpack: Unpack) -> object:
    """JSON in which every object has one key, which names its type."""

    def each(items: Iterable[object]) -> list[object]:
        # A model may have millions of levels, for which a call each is slow.
        return [item if type(item) is str else _encode(item, arrays, unpack) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": each(value)}
        if not _PLAIN_TYPE.fullmatch(value.dtype.str):
            raise TypeError(f"An array of {value.dtype} cannot be saved.")
        arrays.append(value)
        return {"array": [len(arrays) - 1, value.dtype.str, value.shape]}
    if type(value) is list:
        return each(value)
    if type(value) is tuple:
        return {"tuple": each(value)}
    if type(value) is dict:
        return {"dict": [each(value), each(value.values())]}
    name, fields = unpack(value)
    return {"object": [name, _encode(dict(fields), arrays, unpack)]}


def _decode(value: Any, member: Callable[[str], bytes], rebuild: Rebuild) -> Any:
    def each(items: Iterable[object]) -> list[object]:
        return [_decode(item, member, rebuild) for item in items]

    match value:
        case list():
            return each(value)
        case {"float": text}:
            return float(text)
        case {"objects": items}:
            return np.array(each(items), dtype=object)
        case {"array": [number, dtype, shape]}:
            if not _PLAIN_TYPE.fullmatch(dtype):
                raise ValueError("an array of an unknown type")
            return np.frombuffer(member(f"arrays/{number}"), dtype).reshape(shape).copy()
        case {"tuple": items}:
            return tuple(each(items))
        case {"dict": [keys, items]}:
            return dict(zip(each(keys), each(items), strict=True))
        case {"object": [name, fields]}:
            return rebuild(name, _decode(fields, member, rebuild))
        case dict():
            raise ValueError("an entry of an unknown type")
    return value
