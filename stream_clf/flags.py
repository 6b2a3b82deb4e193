"""Naming an option in a message: as a flag on the command line, and as a keyword in Python.

Messages are written with flags, and `with_option_names` translates them for Python. Call it before
inserting the user's text, so that a column or a path that looks like a flag stays as it is.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Any other flag is the keyword of the same name.
_IN_PYTHON = {
    "--decimal ,": "decimal=','",
    "--decimal .": "decimal='.'",
    "--encoding utf-16": "encoding='utf-16'",
    "--hash-bits 18": "hash_bits=18",
    "--header or --no-header": "header=True or header=False",
    "--label-map OLD=NEW": "label_map={old: new}",
    "--like MODEL": "like=model",
    "--like STORE_OR_MODEL": "like=store_or_model",
    "--like STORE": "like=store",
    "--like or --resume": "like=",
    "--multilabel or --no-multilabel": "multilabel=True or multilabel=False",
    "--no-multilabel": "multilabel=False",
    "--quote ''": "quote=''",
    "--storage-option": "storage_options=",
    "--zero-based or --one-based": "zero_based=True or zero_based=False",
    **{
        f"--{name.replace('_', '-')}": f"{name}=True"
        for name in (
            "multilabel",
            "proba",
            "scores",
            "skip_bad_lines",
            "skip_unlabelled",
            "zero_based",
        )
    },
    "convert --append": "convert(..., append=True)",
    "--append": "convert(..., append=True)",
    "--memory": "stream_clf.config(memory=...)",
    "fit --calibrate": "stream_clf.calibrate",
    "fit --resume": "partial_fit",
    "--classes, --positive": "the same labels in y",
    "--positive": "a y that is True for that label alone",
    "--standardize": "a features.StandardScaler in a pipeline",
    "--tfidf": "a features.TfidfTransformer",
    "--pca": "a features.PCA in a pipeline",
    "--nystroem": "a features.Nystroem in a pipeline",
    "-p n_lanes=N": "n_lanes=",
}
_PHRASE = re.compile(
    "|".join(rf"{re.escape(each)}(?![\w-])" for each in sorted(_IN_PYTHON, key=len, reverse=True))
    + r"|--[a-z]+(?:-[a-z]+)*"
)

_in_command = False  # global, so that all threads of the process agree
_for_command: ContextVar[bool] = ContextVar("stream_clf_for_command", default=False)


def _on_command_line() -> bool:
    return _in_command or _for_command.get()


def with_option_names(words: str) -> str:
    """The text, with its flags replaced by their Python equivalents unless a command is running."""
    return words if _on_command_line() else _PHRASE.sub(_in_python, words)


def either(command_line: str, python: str) -> str:
    """Choose between two texts, for advice that `with_option_names` cannot translate."""
    return command_line if _on_command_line() else python


def setting(name: str) -> str:
    """The name of an option: `--n-features` on the command line, and `n_features` in Python."""
    return either(f"--{name.replace('_', '-')}", name)


def _in_python(flag: re.Match[str]) -> str:
    return _IN_PYTHON.get(flag[0]) or f"{flag[0][2:].replace('-', '_')}="


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Within this context, messages name flags."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def carried(task: Callable[..., T]) -> Callable[..., T]:
    """Make a task name options as its sender does. A worker may serve commands and Python."""
    return functools.partial(_run_for_command, task) if _on_command_line() else task


def _run_for_command(task: Callable[..., T], *arguments: object, **keywords: object) -> T:
    token = _for_command.set(True)
    try:
        return task(*arguments, **keywords)
    finally:
        _for_command.reset(token)
