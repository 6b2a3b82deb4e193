"""Results as pandas frames."""

from collections.abc import Mapping
from typing import Any

from stream_clf.errors import import_optional


def require_pandas() -> Any:
    return import_optional("pandas", "A frame needs pandas")


def frame(columns: Mapping[str, Any], *index: str) -> Any:
    """A DataFrame of these columns, of which those named in `index` label the rows."""
    table = require_pandas().DataFrame(columns)
    return table.set_index(list(index)) if index else table
