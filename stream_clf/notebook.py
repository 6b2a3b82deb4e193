"""Results as pandas frames."""

from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING

from stream_clf.errors import import_optional

if TYPE_CHECKING:
    from pandas import DataFrame


def require_pandas() -> ModuleType:
    return import_optional("pandas", "A frame needs pandas")


def frame(columns: Mapping[str, object], *index: str) -> "DataFrame":
    """A DataFrame of these columns, of which those named in `index` label the rows."""
    table = require_pandas().DataFrame(columns)
    return table.set_index(list(index)) if index else table
