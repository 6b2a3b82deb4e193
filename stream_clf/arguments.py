"""Parsing and checking the settings that users pass. Each check raises ValueError."""

import contextlib
import fnmatch
import math
import numbers
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, cast

WORDS = {"true": True, "false": False, "none": None, "null": None}


def as_tuple(given: Any) -> tuple[Any, ...]:
    """Of no value, one or several."""
    if given is None:
        return ()
    return (given,) if isinstance(given, str | numbers.Number) else tuple(given)


def match_names(pattern: str, names: Collection[str]) -> list[str]:
    """The name itself if it is there, and otherwise those that fit it as a shell's pattern."""
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatch.fnmatchcase(name, pattern)]


def expand_patterns(patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """A pattern that matches nothing stays, to be refused as any unknown name is."""
    return [name for pattern in patterns for name in match_names(pattern, names) or [pattern]]


def typed_value(text: str) -> float | str | None:
    """Parse a number, true, false or none. Any other text is returned without its quotes."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return WORDS.get(text.lower(), text)


def check_that(name: str, value: object, wanted: str, holds: Callable[[float], bool]) -> None:
    """Require a number for which `holds` is true. `wanted` describes it in the message."""
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and holds(cast(float, value))
    ):
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def check_integer(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    whole = isinstance(value, numbers.Integral)
    check_that(name, value, f"an integer {bounds}", lambda n: whole and least <= n <= most)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
