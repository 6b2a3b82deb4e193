"""A graph as an ONNX model. Operations of one kind and depth become one operation on a matrix."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from stream_clf import __version__
from stream_clf.errors import DataError
from stream_clf.exporting.graph import SPACES, Graph, Node, Tree, Value, has_whole_numbers
from stream_clf.kernels.rows import Array

MOST_NUMBERS = 50_000_000
_ML = "ai.onnx.ml"
_OPSET, _TEXT_OPSET, _ML_OPSET = 17, 20, 3  # only the later one can trim text
_DOUBLE, _INT, _STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING


def to_onnx(graph: Graph) -> bytes:
    numbers = "probabilities" if graph.has_probabilities else "scores"
    if graph.is_array:
        given = [("X", _DOUBLE, graph.inputs)]
    else:
        given = [(x.data, _STRING if x.op == "text" else _DOUBLE, [x]) for x in graph.inputs]
    writer = _Writer([name for name, *_ in given])
    for name, _, columns in given:
        if name in ("", "label", numbers):
            raise DataError(
                f"An ONNX input cannot be named {name!r}. Rename the column, and refit."
            )
        writer.place(name, columns)

    depths: dict[Node, int] = {}
    groups: dict[tuple[int, str, Hashable], list[Node]] = defaultdict(list)
    for node in graph.nodes():
        depths[node] = 1 + max((depths[a] for a in node.args if isinstance(a, Node)), default=0)
        if node.args:
            groups[depths[node], node.op, _batch_key(node)].append(node)
    for key in sorted(groups, key=lambda key: key[0]):
        writer.place(writer.compute(groups[key]), groups[key])

    classes = np.array(graph.classes.tolist())
    classes = graph.classes.astype(object) if classes.dtype.kind == "U" else classes
    best = writer.matrix([graph.best])
    best = writer.add("Where", writer.add("Equal", best, best), best, np.zeros(1))
    places = writer.add("Reshape", writer.add("Cast", best, to=_INT), np.array([-1]))
    writer.add("Gather", classes, places, out="label")
    writer.add("Identity", writer.matrix(graph.numbers), out=numbers)

    value_info = helper.make_tensor_value_info
    inputs = [value_info(name, kind, ["n", len(columns)]) for name, kind, columns in given]
    outputs = [
        value_info("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["n"]),
        value_info(numbers, _DOUBLE, ["n", len(graph.numbers)]),
    ]
    has_text = any(node.op == "code" for node in depths)
    versions = {"": _TEXT_OPSET if has_text else _OPSET, _ML: _ML_OPSET}
    opsets = [helper.make_opsetid(*version) for version in versions.items()]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "classifier", inputs, outputs, writer.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="stream-clf",
        producer_version=__version__,
    )
    return bytes(model.SerializeToString())


def _batch_key(node: Node) -> Hashable:
    """Equal for nodes that one operation can compute."""
    if node.op in ("code", "bucket"):
        return node
    if node.op in ("dot", "forest"):
        return id(node.args)
    return tuple(isinstance(arg, Node) for arg in node.args)


def _forest_attributes(trees: list[Tree], scores: list[int]) -> dict[str, Any]:
    lists: dict[str, list[object]] = defaultdict(list)
    for number, tree in enumerate(trees):
        n_splits, leaves = len(tree.sides), [0] * (len(tree.sides) + 1)
        ids, (at_most, above) = range(2 * n_splits + 1), zip(*tree.sides, strict=True)
        lists["nodes_treeids"] += [number] * len(ids)
        lists["nodes_nodeids"] += ids
        lists["nodes_modes"] += ["BRANCH_LEQ"] * n_splits + ["LEAF"] * len(leaves)
        lists["nodes_featureids"] += [*tree.args.tolist(), *leaves]
        lists["nodes_values"] += [*tree.thresholds, *leaves]
        lists["nodes_truenodeids"] += [*at_most, *leaves]
        lists["nodes_falsenodeids"] += [*above, *leaves]
        lists["target_treeids"] += [number] * (len(leaves) * len(scores))
        lists["target_nodeids"] += np.repeat(ids[n_splits:], len(scores)).tolist()
        lists["target_ids"] += [*range(len(scores))] * len(leaves)
        lists["target_weights"] += tree.values[scores].T.ravel().tolist()
    doubles = {  # a list would hold float32
        f"{name}_as_tensor": numpy_helper.from_array(np.array(lists.pop(name), float))
        for name in ("nodes_values", "target_weights")
    }
    return {"domain": _ML, "n_targets": len(scores), **lists, **doubles}


class _Writer:
    def __init__(self, taken: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._places: dict[Node, tuple[str, int]] = {}
        self._widths: dict[str, int] = {}
        used = set(taken)
        self._names = (name for k in itertools.count() if (name := f"v{k}") not in used)

    def add(self, op: str, *args: str | Array, out: str | None = None, **attributes: Any) -> str:
        """An argument is the name of a tensor, or an array."""
        names = [arg if isinstance(arg, str) else next(self._names) for arg in args]
        for name, arg in zip(names, args, strict=True):
            if not isinstance(arg, str):
                self.constants.append(numpy_helper.from_array(np.asarray(arg), name))
        out = out or next(self._names)
        self.nodes.append(helper.make_node(op, names, [out], **attributes))
        return out

    def place(self, tensor: str, columns: Sequence[Node]) -> None:
        self._widths[tensor] = len(columns)
        self._places.update((node, (tensor, k)) for k, node in enumerate(columns))

    def matrix(self, values: Sequence[Value]) -> str | Array:
        """A column for each value. Constants have one row."""
        if not isinstance(values[0], Node):
            return np.array([values], float)
        places = [self._places[node] for node in values]
        tensors = list(dict.fromkeys(tensor for tensor, _ in places))
        ends = list(itertools.accumulate((self._widths[t] for t in tensors), initial=0))
        starts = dict(zip(tensors, ends, strict=False))
        joined = self.add("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]
        columns = [starts[tensor] + k for tensor, k in places]
        if columns == list(range(ends[-1])):
            return joined
        return self.add("Gather", joined, np.array(columns, np.int64), axis=1)

    def compute(self, nodes: list[Node]) -> str:
        op, data, add = nodes[0].op, [node.data for node in nodes], self.add
        if op == "dot":
            return add("MatMul", self.matrix(nodes[0].args), np.column_stack(data))
        if op == "forest":
            attributes = _forest_attributes(data[0][0], [score for _, score in data])
            sums = add("TreeEnsembleRegressor", self.matrix(nodes[0].args), **attributes)
            return add("Cast", sums, to=_DOUBLE)
        args = [self.matrix(own) for own in zip(*(node.args for node in nodes), strict=True)]
        match op:
            case "if_greater" | "if_equal":
                return add("Where", add(op.removeprefix("if_").title(), *args[:2]), *args[2:])
            case "if_missing":  # NaN is not equal to itself
                return add("Where", add("Equal", args[0], args[0]), args[2], args[1])
            case "pick":
                levels, on, off = np.array(data, float).T
                return add("Where", add("Equal", args[0], levels), on, off)
            case "code":
                mapping, default = data[0]
                mapping = mapping or {"": default}
                codes = add(
                    "LabelEncoder",
                    self._trim(str(args[0]), nodes[0]),
                    domain=_ML,
                    keys_strings=list(mapping),
                    values_int64s=list(mapping.values()),
                    default_int64=default,
                )
                return add("Cast", codes, to=_DOUBLE)
            case "take":
                starts = np.cumsum([0, *map(len, data[:-1])], dtype=np.int64)
                places = add("Add", add("Cast", args[0], to=_INT), starts)
                return add("Gather", np.concatenate(data), places)
            case "bucket":
                return add("Cast", self._search(args[0], data[0]), to=_DOUBLE)
        return add(op.title(), *args)

    def _trim(self, text: str, code: Node) -> str:
        """The text without spaces at its ends. ONNX cannot tidy it in the other ways of `predict`.

        So a text that needs them stops the run, at a node whose name the runtime's error quotes.
        """
        add, pieces, zero = self.add, next(self._names), np.zeros(1, np.int64)
        split = helper.make_node("StringSplit", [text], [pieces, next(self._names)], maxsplit=0)
        self.nodes.append(split)
        # If all cells are empty, there is no piece to take.
        shape = add("Shape", add("Unsqueeze", text, np.array([-1])))
        blanks = add("Expand", np.array([[[""]]], object), shape)
        trimmed = add("Gather", add("Concat", pieces, blanks, axis=2), zero[0], axis=2)
        space = "[" + "".join(rf"\x{{{ord(letter):x}}}" for letter in SPACES) + "]"
        untidy = f"(?s){space}.*|.*{space}"
        if has_whole_numbers(code):
            untidy += r"|-?\d+\.00+"
        is_untidy = add("Cast", add("RegexFullMatch", trimmed, pattern=untidy), to=_INT)
        advice = f"Trim the cells of {code.args[0].data}, and write 7.00 as 7 ({pieces})"
        zeros = add("Gather", zero, is_untidy, name=advice)
        return add("GatherElements", trimmed, zeros, axis=1)

    def _search(self, x: str | Array, edges: Array) -> str | Array:
        """How many edges are at most x, by bisection. There may be millions."""
        n_steps = len(edges).bit_length()
        padded = np.full(2**n_steps, np.nan)
        padded[1 : len(edges) + 1] = edges
        table = self.add("Identity", padded)
        count: str | Array = np.zeros(1, np.int64)
        for power in reversed(range(n_steps)):
            more = self.add("Add", count, np.array([2**power], np.int64))
            passed = self.add("GreaterOrEqual", x, self.add("Gather", table, more))
            count = self.add("Where", passed, more, count)
        return count
