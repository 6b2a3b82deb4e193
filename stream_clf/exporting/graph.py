"""Operations on columns of float64. A value is a `Node`, or a float if all rows have the same."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

HUGE = 1e150  # stands in for infinity, which SQL lacks; its square is still finite
MOST_OPERATIONS = 300_000
SPACES = list(filter(str.isspace, map(chr, range(0x3001))))  # which `predict` trims
_ELEMENTWISE: dict[str, Callable[..., "Value"]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "floor": np.floor,
    "if_greater": lambda a, b, then, other: np.where(a > b, then, other),
    "if_equal": lambda a, b, then, other: np.where(a == b, then, other),
    "if_missing": lambda a, then, other: np.where(np.isnan(a), then, other),
}


@dataclass
class Budget:
    """Stops a graph as soon as it is too large."""

    most_numbers: int
    operations: int = 0
    numbers: int = 0

    def check(self, operations: int, numbers: int) -> None:
        for used, most, unit in (
            (self.operations + operations, MOST_OPERATIONS, "operations"),
            (self.numbers + numbers, self.most_numbers, "coefficients"),
        ):
            if used > most:
                raise DataError(
                    f"The model is too large to export: it takes over {most:,} {unit}. Fit it "
                    "with fewer features, levels, pairs, trees or components."
                )


def _operator(op: str, reflected: bool = False) -> Callable[["Value", "Value"], "Value"]:
    return lambda a, b: apply(op, b, a) if reflected else apply(op, a, b)


class Node:
    """An elementwise operation, or one of these, with its `data`.

    number, seconds, text   an input; its name
    code                    the number of a text; (mapping, default)
    pick                    (k, on, off): `on` where the code is k, and else `off`
    take                    table[x]; the table
    bucket                  how many edges are at most x; the edges
    dot                     a weighted sum; the weights
    forest                  the sum of one score over trees; (the trees, the score)
    """

    __array_ufunc__ = None  # so that NumPy's scalars leave arithmetic to this class
    doubtful = ""  # of a number: a LIKE pattern for text that `predict` may not read as SQL does

    def __init__(
        self, op: str, args: Sequence["Value"], data: Any = None, budget: Budget | None = None
    ) -> None:
        self.op, self.args, self.data = op, args, data
        self.budget: Budget = budget or next(a.budget for a in args if isinstance(a, Node))
        if op == "code":
            self.budget.numbers += len(data[0])
        elif isinstance(data, np.ndarray):
            self.budget.numbers += len(data)
        elif op != "pick":
            self.budget.numbers += sum(isinstance(arg, float) for arg in args)
        self.budget.operations += 1
        self.budget.check(0, 0)
        self.serial = self.budget.operations

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)


Value: TypeAlias = Any


@dataclass(frozen=True)
class Tree:
    """Its splits are numbered from 0, the root, and its leaves after them.

    Split s leads to `sides[s][x > thresholds[s]]`, where x is the forest's argument `args[s]`.
    `values` has a row for each score, and a column for each leaf.
    """

    args: Array
    thresholds: list[float]
    sides: list[tuple[int, int]]
    values: Array


@dataclass(frozen=True)
class Graph:
    """`best` is a position in `classes`. `numbers` are probabilities, or else scores."""

    inputs: list[Node]
    is_array: bool  # the inputs are the columns of one matrix
    classes: Array
    best: Node
    numbers: list[Node]
    has_probabilities: bool

    def nodes(self) -> list[Node]:
        """The nodes that the outputs need, each after its arguments."""
        found = {self.best, *self.numbers}
        waiting = list(found)
        while waiting:
            new = {arg for arg in waiting.pop().args if isinstance(arg, Node)} - found
            found |= new
            waiting += new
        return sorted(found, key=lambda node: (bool(node.args), node.serial))


def finite(numbers: Array) -> Array:
    return np.asarray(np.where(np.isinf(numbers), np.copysign(HUGE, numbers), numbers))


def _constant(number: Value) -> float:
    return math.copysign(HUGE, number) if math.isinf(number) else float(number)


def apply(op: str, *args: Value) -> Value:
    """An elementwise operation. Constants, and functions of one one-hot column, are folded."""
    args = tuple(arg if isinstance(arg, Node) else _constant(arg) for arg in args)
    if args[-1] == {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(op):
        return args[0]
    nodes = [arg for arg in args if isinstance(arg, Node)]
    if not nodes:
        return _constant(_ELEMENTWISE[op](*args))
    if all(n.op == "pick" for n in nodes) and len({(*n.args, n.data[0]) for n in nodes}) == 1:
        both = (np.array(arg.data[1:]) if isinstance(arg, Node) else arg for arg in args)
        on, off = map(_constant, _ELEMENTWISE[op](*both))
        return Node("pick", nodes[0].args, (nodes[0].data[0], on, off))
    return Node(op, args)


def one_hot(code: Node, width: int) -> list[Value]:
    """The code is a whole number from 0 to `width`, which sets no column."""
    return [Node("pick", [code], (k, 1.0, 0.0)) for k in range(width)]


def has_whole_numbers(code: Node) -> bool:
    """Whether a level is spelled like 7.0, for which `predict` also takes 7.00."""
    return any(re.fullmatch(r"-?\d+\.0", spelling) for spelling in code.data[0])


def take(index: Value, table: ArrayLike) -> Value:
    cells = finite(np.asarray(table, float))
    if not isinstance(index, Node):
        return float(cells[int(index)])
    return float(cells[0]) if (cells == cells[0]).all() else Node("take", [index], cells)


def bucket(x: Value, edges: Array) -> Value:
    if isinstance(x, Node) and len(edges):
        return Node("bucket", [x], edges)
    return float(np.searchsorted(edges, x, "right")) if len(edges) else 0.0


def find(x: Value, mapping: dict[float, int], default: int) -> Node:
    """`mapping.get(x, default)`"""
    keys = np.array(sorted(mapping) or [0], float)
    place = bucket(x, keys[1:])
    found = take(place, [mapping.get(key, default) for key in keys])
    return Node("if_equal", [x, take(place, keys), found, float(default)])


def product(values: Sequence[Value], weights: Array) -> list[Value]:
    """values @ weights. All levels of a category become one look-up."""
    weights, levels = finite(weights), defaultdict(list)
    plain, offsets = [], np.zeros(weights.shape[1])
    for j, value in enumerate(values):
        if not isinstance(value, Node):
            offsets += value * weights[j]
        elif value.op == "pick":
            levels[value.args[0]].append(j)
        else:
            plain.append(j)
    nodes = tuple(values[j] for j in plain)
    sums = [[Node("dot", nodes, own) if own.any() else 0.0] for own in weights[plain].T]
    for code, columns in levels.items():
        places, *sides = np.array([values[j].data for j in columns]).T
        on, off = np.zeros((2, int(places.max()) + 2, weights.shape[1]))
        for table, side in zip((on, off), sides, strict=True):
            np.add.at(table, places.astype(int), side[:, None] * weights[columns])
        # Each level gets the `off` of all others, summed without a subtraction that would cancel.
        on[1:] += off.cumsum(axis=0)[:-1]
        on[:-1] += off[::-1].cumsum(axis=0)[::-1][1:]
        index = apply("min", code, len(on) - 1)
        for terms, table in zip(sums, on.T, strict=True):
            terms.append(take(index, table))
    return [total(terms) + offset for terms, offset in zip(sums, offsets, strict=True)]


def weighted_sum(values: Sequence[Value], weights: Array | None = None) -> Value:
    return product(values, (np.ones(len(values)) if weights is None else weights)[:, None])[0]


def total(values: Iterable[Value]) -> Value:
    values = list(values)
    nodes = tuple(value for value in values if isinstance(value, Node))
    rest = float(sum(value for value in values if not isinstance(value, Node)))
    if len(nodes) > 1:
        return Node("dot", nodes, np.ones(len(nodes))) + rest
    return nodes[0] + rest if nodes else rest


def extreme(op: str, values: Sequence[Value]) -> Value:
    """The "min" or "max" of many."""
    if half := len(values) // 2:
        return apply(op, extreme(op, values[:half]), extreme(op, values[half:]))
    return values[0]


def clip(x: Value, low: float, high: float) -> Value:
    return apply("min", apply("max", x, low), high)


def decay(x: Value, least: float = -700.0) -> Value:
    """exp(x) for x <= 0, and 0 below `least`: PostgreSQL raises an error on underflow."""
    return apply("if_greater", x, least, apply("exp", clip(x, least, 0.0)), 0.0)
