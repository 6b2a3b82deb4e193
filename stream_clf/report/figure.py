"""matplotlib, which is optional, and names that it must show as they are."""

from typing import Any

from stream_clf.wording import printable

_LONGEST_NAME = 28


def require_matplotlib() -> None:
    """Raise an ImportError that says what to install. Call it before a long evaluation."""
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise ImportError(
            "Plots and reports need matplotlib. Install it with: pip install matplotlib"
        ) from None


def axis_or_current(ax: Any) -> Any:
    if ax is not None:
        return ax
    require_matplotlib()
    import matplotlib.pyplot

    return matplotlib.pyplot.gca()


def literal(name: Any) -> str:
    """A name of modest length, in which matplotlib finds no formula."""
    text = printable(name)
    if len(text) > _LONGEST_NAME:  # names that share a long beginning differ at the end
        text = f"{text[: _LONGEST_NAME - 11]}…{text[-10:]}"
    return text.replace("$", r"\$")
