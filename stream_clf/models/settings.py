"""The types of settings. A method's fields are checked against them.

A setting is checked if its type is a union of `Annotated` rules, `Literal`s, bool and None.
"""

import functools
import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike


class Rule(NamedTuple):
    """`wanted` describes, in a message, the values for which it `holds`."""

    wanted: str
    holds: Callable[[Any], object]


def number_rule(wanted: str, holds: Callable[[float], bool], kind: type = numbers.Real) -> Rule:
    return Rule(wanted, lambda x: isinstance(x, kind) and not isinstance(x, bool) and holds(x))  # type: ignore[arg-type]


def _are_weights(value: ArrayLike) -> bool:
    array = np.asarray(value)
    return array.dtype.kind in "iuf" and bool((np.isfinite(array) & (array >= 0)).all())


_AT_LEAST_0 = number_rule("a finite number of at least 0", lambda x: 0 <= x < math.inf)
_LIST = Rule(
    "a list of numbers of at least 0", lambda x: np.ndim(x) == 1 and _are_weights(x) and np.any(x)
)
_FACTORS = Rule(
    "a dict of finite numbers of at least 0",
    lambda x: isinstance(x, Mapping) and all(map(_AT_LEAST_0.holds, x.values())),
)
_GENERATOR = Rule("a RandomState", lambda x: isinstance(x, np.random.RandomState))

Auto: TypeAlias = Literal["auto"]
NonNegative = Annotated[float, _AT_LEAST_0]
Positive = Annotated[float, number_rule("a finite number above 0", lambda x: 0 < x < math.inf)]
Share = Annotated[float, number_rule("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Tolerance = Annotated[float, number_rule("a number of at least 0", lambda x: x >= 0)]
Count = Annotated[int, number_rule("an integer of at least 1", lambda n: n >= 1, numbers.Integral)]
# People write max_iter=1e4.
Limit = Annotated[int, number_rule("a whole number of at least 1", lambda n: n >= 1 and n % 1 == 0)]
Whole = Annotated[int, number_rule("a whole number of at least 0", lambda n: n >= 0 and n % 1 == 0)]
PseudoCounts = Annotated[ArrayLike, Rule(f"{_AT_LEAST_0.wanted}, or a list", _are_weights)]
Priors = Annotated[ArrayLike, _LIST]
ClassWeight: TypeAlias = Annotated[Mapping[Any, float], _FACTORS] | Literal["balanced"] | None
Seed: TypeAlias = int | np.random.RandomState | None
CheckedSeed: TypeAlias = Whole | Annotated[np.random.RandomState, _GENERATOR] | None


def check_setting(name: str, value: object, kind: Any) -> None:
    rules = _rules_of(kind)
    if rules and not any(rule.holds(value) for rule in rules):
        wanted = " or ".join(rule.wanted for rule in rules)
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")


@functools.cache
def _rules_of(kind: Hashable) -> list[Rule]:
    """A value must meet one of them. A type that is not checked has none."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = list(map(_rules_of, parts))
        return [rule for rules in options for rule in rules] if all(options) else []
    if origin is Annotated:
        return list(parts[1:])
    choices = parts if origin is Literal else {bool: (True, False), NoneType: (None,)}.get(kind, ())
    return [Rule(repr(choice), functools.partial(_is_choice, choice)) for choice in choices]


def _is_choice(choice: object, value: object) -> bool:
    return isinstance(value, Hashable) and value == choice
