"""Checks of the numbers and names that users pass as settings. Each raises ValueError."""

import math
import numbers
from collections.abc import Sequence
from typing import Any


def check_number(name: str, value: Any, most: float = math.inf) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and 0 <= float(value) <= most):
        bounds = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")


def check_integer(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be an integer {bounds}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
