"""The `stream-clf` command: arguments in, tables out.

`--help` must be quick, so the library, and even NumPy, is imported only inside functions.
"""

from stream_clf.cli.process import main

__all__ = ["main"]
