"""Transformers that work a chunk at a time, alone or in a scikit-learn `Pipeline`."""

from importlib import import_module
from typing import Any

# Names load on first use: reading a table uses this package too, and does without scikit-learn.
_HOMES = {"QuadraticFeatures": "quadratic", "StandardScaler": "scaler", "TfidfTransformer": "tfidf"}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
