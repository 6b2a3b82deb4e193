"""Folders for what must be on disk while it is read."""

import shutil
import tempfile
import weakref
from typing import Any

from stream_clf.location import Location


class TemporaryFolder:
    """A folder under TMPDIR, removed when the last reference to it goes, or at exit."""

    def __init__(self) -> None:
        path = tempfile.mkdtemp(prefix="stream-clf-")
        self.location = Location(path, temporary=True)
        self.remove = weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self.location),)  # a worker's copy owns nothing
