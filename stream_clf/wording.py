"""Counts and users' names, as messages, terminals and pages show them."""

from typing import Any


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def printable(text: Any) -> str:
    """The text with its control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def abridged(messages: list[str], rest: str, most: int = 20) -> list[str]:
    """The first messages, and `rest` formatted with the number of the others."""
    more = len(messages) - most
    return messages if more < 2 else [*messages[:most], rest.format(more)]


def shown(text: str) -> str:
    """A cell for a message: short, and with control characters made harmless."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
