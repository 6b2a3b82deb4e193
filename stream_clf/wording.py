"""Counts, sizes and users' names, as messages, terminals and pages show them."""

from collections.abc import Mapping, Sequence

_MOST_MESSAGES = 20


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def printable(text: object) -> str:
    """The text with its control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def shortened(name: object, head: int, gap: str, tail: int) -> str:
    """A long name without its middle, since names that begin alike differ at the end."""
    text = printable(name)
    return text if len(text) <= head + len(gap) + tail else text[:head] + gap + text[-tail:]


def short_name(name: object) -> str:
    """A name from the data, in at most 40 characters."""
    return shortened(name, 25, "...", 12)


def format_settings(settings: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def first_of(name: str, count: int) -> str:
    """A name for `count` files or stores, from that of the first."""
    return f"{name} (and {count - 1:,} more)" if count > 1 else name


def alternatives(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def abridged(messages: list[str], rest: str) -> list[str]:
    """The first messages, and `rest` formatted with the number of the others."""
    more = len(messages) - _MOST_MESSAGES
    return messages if more < 2 else [*messages[:_MOST_MESSAGES], rest.format(more)]


def shown(text: str) -> str:
    """A cell for a message: short, and with control characters made harmless."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
