"""Folders for what must be on disk while it is read."""

import shutil
import tempfile
import weakref
from contextlib import AbstractContextManager
from typing import Any

from stream_clf.location import Location


class TemporaryFolder(AbstractContextManager["TemporaryFolder"]):
    """A folder under TMPDIR, removed with its context or its last reference, or at exit."""

    def __init__(self) -> None:
        path = tempfile.mkdtemp(prefix="stream-clf-")
        self.location = Location(path, temporary=True)
        self.remove = weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def __exit__(self, *error: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self.location),)  # a worker's copy owns nothing
