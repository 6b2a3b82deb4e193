"""Errors and warnings, each as one line on standard error."""

import functools
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import typer

from stream_clf.cli import terminal
from stream_clf.errors import ClusterError
from stream_clf.flags import command_line

_CLOSED_PIPE = 141  # what a shell reports of any program whose reader has gone
_EXPLAINED = ValueError, OSError, ImportError, MemoryError, ClusterError
# Failures of the network and of object stores, which have no common base class.
_REMOTE = {"aiobotocore", "aiohttp", "azure", "botocore", "distributed", "fsspec", "gcsfs"}
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_SHORTEST_SECRET = 6


def with_error_messages(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with messages in place of tracebacks."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        with command_line(), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warn_once = functools.cache(terminal.warn)
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            try:
                command(**arguments)
                sys.stdout.flush()
            except BrokenPipeError:
                raise typer.Exit(_CLOSED_PIPE) from None
            except (typer.Exit, typer.BadParameter):
                raise
            except Exception as error:
                if os.environ.get("STREAM_CLF_TRACEBACK"):
                    traceback.print_exc()
                terminal.fail(_redacted(arguments.get("storage_option") or (), _message(error)))
                raise typer.Exit(1) from None

    return guarded


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, _EXPLAINED) or type(error).__module__.partition(".")[0] in _REMOTE:
        return str(error) or type(error).__name__
    return f"Unexpected {type(error).__name__}: {error}. Set STREAM_CLF_TRACEBACK=1 to see where."


def _redacted(storage_options: Iterable[str], message: str) -> str:
    """Remove credentials, which the messages of other libraries may quote."""
    for option in storage_options:
        value = option.partition("=")[2]
        for secret in (value, *re.findall(r':\s*"([^"]*)"', value)):
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, "***")
    return _PASSWORD.sub("", message)
