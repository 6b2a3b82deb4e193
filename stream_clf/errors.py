"""The errors and warnings that users can act on."""

import importlib
from types import ModuleType
from typing import Any


class DataError(ValueError):
    """Bad data or a damaged file. The message names the place, the cause and the remedy."""


class RowError(DataError):
    """An error in some rows only, which a stream can skip. The message names the first."""

    rows: Any = (True,)  # a flag for each row of the batch
    origin = ""  # the file or frame that the batch came from


class BudgetError(DataError, MemoryError):
    """The work cannot be done within the memory budget."""


class ClusterError(RuntimeError):
    """The Dask cluster cannot run the work."""


class DataWarning(UserWarning):
    """The data was used, but something in it was changed or ignored, or the result is doubtful."""


def import_optional(package: str, need: str) -> ModuleType:
    """Import a package that an extra installs. If it is absent, `need` begins the message."""
    try:
        return importlib.import_module(package)
    except ImportError:
        raise ImportError(f"{need}. Install it with: pip install {package}") from None
