"""The list of a store's parts. Writing it is what commits them.

Each commit creates the next numbered manifest, and fails if that one exists. So a store is
always whole, and of two writers that started from one manifest only the first commits.
"""

import json
import os
import uuid
from dataclasses import dataclass

from stream_clf.data.schema import Columns
from stream_clf.errors import DataError
from stream_clf.location import Location, make_parent
from stream_clf.store.parts import Part
from stream_clf.store.zarr_files import METADATA, Json, checksum, damage_message, group_metadata

FORMAT_VERSION = 2
MARK = "stream_clf"  # the attribute of the root group that makes a folder our store


@dataclass(frozen=True)
class Manifest:
    generation: int
    columns: Columns
    parts: list[Part]
    label_dtype: str | None

    def content(self) -> Json:
        parts = [vars(part) for part in self.parts]
        return {"columns": self.columns.to_json(), "label_dtype": self.label_dtype, "parts": parts}


def is_store(store: Location) -> bool:
    """Whether this is one of our stores, though perhaps a damaged or an unfinished one."""
    try:
        return MARK in json.loads((store / METADATA).read())["attributes"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False


def latest_generation(store: Location) -> int:
    """0 if nothing is committed yet."""
    return max((int(name) for name in (store / "manifests").names() if name.isdecimal()), default=0)


def read_manifest(store: Location) -> Manifest:
    generation = latest_generation(store)
    if generation == 0:
        raise DataError(
            f"The store {store} has no manifest: its writer was stopped, or is still at work. "
            "Convert the data again."
        )
    file = _folder(store, generation) / METADATA
    try:
        attributes = json.loads(file.read())["attributes"]
        if not attributes and latest_generation(store) > generation:
            return read_manifest(store)  # a commit overtook us
        if (version := attributes["format_version"]) > FORMAT_VERSION:
            raise DataError(
                f"{store} has store format version {version}, and this release reads up to "
                f"version {FORMAT_VERSION}. Upgrade stream_clf."
            )
        content = attributes["content"]
        if checksum(json.dumps(content).encode()) != attributes["checksum"]:
            raise ValueError("it does not match its checksum")
        columns = Columns.from_json(content["columns"])
        parts = list(map(Part.from_json, content["parts"]))
        return Manifest(generation, columns, parts, content["label_dtype"])
    except DataError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        fault = f"its manifest {file} cannot be read ({error})"
        raise DataError(damage_message(store, fault)) from None


def commit(store: Location, manifest: Manifest) -> None:
    content = manifest.content()
    digest = checksum(json.dumps(content).encode())
    # A reader of version 1 would split such rows at random. It can go on reading all other stores.
    recipe = manifest.columns.recipe
    version = 2 if recipe and (recipe.time or recipe.group) else 1
    if any(part.has_nulls for part in manifest.parts):  # it would read nulls as zeros
        version = 2
    metadata = group_metadata({"format_version": version, "checksum": digest, "content": content})
    try:
        _create(_folder(store, manifest.generation), metadata)
    except FileExistsError:
        raise DataError(
            f"Another writer changed {store} while this one was at work, so nothing was added. "
            "Run the command again."
        ) from None


def retire(store: Location, generation: int) -> None:
    """Empty an outdated manifest. Its number stays taken, or a slow writer could commit to it."""
    with (_folder(store, generation) / METADATA).replacing() as file:
        file.write(group_metadata({}))


def _folder(store: Location, generation: int) -> Location:
    return store / f"manifests/{generation:06d}"


def _create(folder: Location, metadata: bytes) -> None:
    """Make a group appear whole, unless it exists."""
    if not folder.is_local:
        filesystem, path = (folder / METADATA).resolve()
        if filesystem.exists(path):
            raise FileExistsError(path)
        make_parent(filesystem, path)
        try:
            filesystem.pipe_file(path, metadata, mode="create")  # a conditional PUT
        except OSError:  # s3fs reports a failed condition as an invalid argument
            if not (folder / METADATA).exists():
                raise
            # A PUT whose answer was lost is sent again, and then meets its own object.
            if (folder / METADATA).read() != metadata:
                raise FileExistsError(path) from None
        return
    partial = Location(f"{folder.url}.{uuid.uuid4().hex[:8]}.partial")
    try:
        (partial / METADATA).write(metadata, durable=True)
        os.rename(partial.url, folder.url)  # fails if the folder is there and not empty
    except OSError:
        if folder.exists():
            raise FileExistsError(folder.url) from None
        raise
    finally:
        partial.remove()
