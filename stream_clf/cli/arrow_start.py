"""Starting Arrow quickly, for commands that never make a frame."""

import sys


class _NoPandas:
    def find_spec(self, name: str, *where: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_arrow_without_pandas() -> None:
    """At its first conversion Arrow imports pandas if it can, which takes 0.2 s."""
    import pyarrow

    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)
