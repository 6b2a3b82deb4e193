"""A graph as one query: a chain of SELECTs, each of which names the values that later ones use."""

import csv
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_clf.errors import DataError
from stream_clf.exporting.dialects import Dialect, dialect_named
from stream_clf.exporting.graph import Graph, Node, Tree, Value
from stream_clf.exporting.sql_levels import case, choose_inputs, read_text, write_code
from stream_clf.kernels.rows import Array
from stream_clf.selection.tabulate import number_names

MOST_NUMBERS = 250_000
_MOST_DEPTH = 6  # of operations in one expression: SQLite's parser has a stack of 100
_BRANCHES = 16  # of a sum or a CASE
_MANY_EDGES = 1024
_CASE_DEPTHS = {"code": 2, "take": 2, "bucket": 2, "forest": 8}
_FORMS = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "div": "({} / {})",
    "abs": "ABS({})",
    "sqrt": "SQRT({})",
    "exp": "EXP({})",
    "log": "LN({})",
    "floor": "FLOOR({})",
    "min": "{dialect.least}({}, {})",
    "max": "{dialect.greatest}({}, {})",
    "if_greater": "CASE WHEN {} > {} THEN {} ELSE {} END",
    "if_equal": "CASE WHEN {} = {} THEN {} ELSE {} END",
    "if_missing": "CASE WHEN {} IS NULL THEN {} ELSE {} END",
}


def to_sql(graph: Graph, table: str, dialect_name: str, keep: Sequence[str]) -> str:
    dialect = dialect_named(dialect_name)
    kind = "proba" if graph.has_probabilities else "score"
    names = ["prediction", *number_names(kind, graph.classes, len(graph.numbers))]
    _check_names([node.data for node in graph.inputs], names, keep, dialect)
    for node in graph.nodes():
        if node.op == "code":
            choose_inputs(node, dialect)
    stages = _stages(graph, dialect.most_columns - len(keep), dialect.name)
    if len(stages) > dialect.most_stages:
        raise DataError(
            f"The query would need {len(stages)} stages, and {dialect.name} has room for "
            f"{dialect.most_stages}. Fit with fewer steps, or export to duckdb or ONNX."
        )

    source = f"{_table(table, dialect)} AS t"
    prefix = "stage" if not table.lower().strip('"').startswith("stage") else "step"
    writer, parts = _Writer(dialect), []
    kept = [f"t.{dialect.quoted(name)}" for name in keep]
    for number, nodes in enumerate(stages):
        columns = [_named(writer.value(node), f"v{node.serial}") for node in nodes]
        columns += [_named(column, f"k{k}") for k, column in enumerate(kept)]
        select = f"SELECT {', '.join(columns)} FROM {source}{dialect.stage_end}"
        source = f"{prefix}{number}"
        parts.append(f"{source} AS {'' if number else dialect.first_hint}({select})")
        writer.named, kept = set(nodes), [f"k{k}" for k in range(len(keep))]
    labels = [
        (dialect.constant(k), dialect.string(label) if isinstance(label, str) else str(label))
        for k, label in enumerate(graph.classes.tolist())
    ]
    outputs = [case(labels, "NULL", writer.value(graph.best)), *map(writer.value, graph.numbers)]
    columns = list(map(_named, outputs + kept, map(dialect.quoted, [*names, *keep])))
    return "WITH " + ",\n".join(parts) + f"\nSELECT {', '.join(columns)} FROM {source}\n"


def _check_names(
    inputs: list[str], outputs: list[str], keep: Sequence[str], dialect: Dialect
) -> None:
    known: dict[bytes, str] = {}
    for name in [*inputs, *keep]:
        if (other := known.setdefault(dialect.folded(name), name)) != name:
            raise DataError(
                f"{dialect.name} takes {other!r} and {name!r} for one column. Rename one."
            )
    for k, name in enumerate(keep):
        if dialect.folded(name) in map(dialect.folded, [*outputs, *keep[:k]]):
            raise DataError(
                f"The output would have two columns named {name!r}. Keep it once, or rename it in "
                "the table."
            )
    for name in outputs:
        if len(name.encode()) > dialect.most_name_bytes:
            raise DataError(
                f"{dialect.name} would cut the name {name!r} to {dialect.most_name_bytes} bytes. "
                "Fit with shorter labels."
            )


def _stages(graph: Graph, most_columns: int, dialect: str) -> list[list[Node]]:
    """The columns of each SELECT but the last. If they are too many, short values are repeated."""
    nodes, outputs = graph.nodes(), [graph.best, *graph.numbers]
    args = {node: [arg for arg in node.args if isinstance(arg, Node)] for node in nodes}
    uses = Counter(outputs)
    for node in nodes:  # a CASE repeats its subject
        uses.update(args[node] * (2 if node.op in _CASE_DEPTHS else 1))
    for longest_repeated in (0, 4, 16):
        ready: dict[Node, int] = {}  # the first stage that can use the value
        inline: dict[Node, tuple[int, int]] = {}  # the depth and the size of an unnamed value
        for node in nodes:
            below = [inline[arg] for arg in args[node] if arg in inline]
            depth = max((d for d, _ in below), default=0) + (3 if len(node.args) > 4 else 1)
            size = sum(s for _, s in below) + len(node.args)
            if node.op in _CASE_DEPTHS:
                depth, size = depth + _CASE_DEPTHS[node.op], size + _BRANCHES
            shared = uses[node] > 1 and size > longest_repeated and node.op != "pick"
            named = not node.args or shared or depth > _MOST_DEPTH
            ready[node] = max((ready[arg] for arg in args[node]), default=0) + named
            if not named:
                inline[node] = depth, size
        last = max(ready[node] for node in outputs)
        needed = dict.fromkeys(outputs, last)  # the last stage that uses the value
        stages: list[list[Node]] = [[] for _ in range(last)]
        for node in reversed(nodes):
            written = needed[node] if node in inline else ready[node] - 1
            for arg in args[node]:
                needed[arg] = max(needed.get(arg, 0), written)
            for stage in stages[written : needed[node]]:
                stage.append(node)
        if (width := max(len(outputs), *map(len, stages))) <= most_columns:
            return [stage[::-1] for stage in stages]
    raise DataError(
        f"The query would need {width:,} columns at once, and {dialect} has room for "
        f"{most_columns:,}. Fit with fewer features or classes, or export to duckdb or ONNX."
    )


class _Writer:
    """Makes expressions from the columns that the stage before has `named`."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.named: set[Node] = set()

    def value(self, node: Value) -> str:
        dialect, constant = self.dialect, self.dialect.constant
        if not isinstance(node, Node):
            return constant(node)
        if node in self.named:
            return f"v{node.serial}"
        if not node.args:
            return self._input(node)
        args, data = list(map(self.value, node.args)), node.data
        match node.op:
            case "dot":
                terms = zip(args, data.tolist(), strict=True)
                return _sum([x if w == 1 else f"{x} * {constant(w)}" for x, w in terms if w])
            case "pick":
                level, on, off = map(constant, data)
                return case([(level, on)], off, args[0])
            case "code":
                return write_code(node, dialect, *args)
            case "take" if dialect.has_arrays:
                return dialect.element(data, args[0])
            case "take":
                return self._step_function(args[0], np.arange(1.0, len(data)), data)
            case "bucket":
                return self._step_function(args[0], data, np.arange(len(data) + 1.0))
            case "forest":
                trees, score = data
                return _sum([self._tree(tree, score, args) for tree in trees])
        return _FORMS[node.op].format(*args, dialect=dialect)

    def _input(self, node: Node) -> str:
        dialect, kind, name = self.dialect, node.op, node.data
        # With its table, or SQLite would read the name of an absent column as a string.
        column = f"t.{dialect.quoted(name)}"
        if node.doubtful:
            text = dialect.as_text(column)
            test = f"TRIM({text}) LIKE '{node.doubtful}' AND NOT {dialect.is_number(column)}"
            error = dialect.error(f"Convert {name} to numbers, as its text is in doubt: ", text)
            return case([(test, error)], dialect.number(column, name))
        if kind == "number":
            return dialect.number(column, name)
        if kind == "seconds":
            return dialect.seconds(column, name)
        return read_text(kind, column, dialect)

    def _tree(self, tree: Tree, score: int, args: list[str]) -> str:
        """The larger side of a split continues its CASE. So 256 leaves nest 8 deep at most."""
        constant, n_splits = self.dialect.constant, len(tree.sides)
        texts = [""] * n_splits + [f"ELSE {constant(value)}" for value in tree.values[score]]
        sizes = [1] * len(texts)
        for split in reversed(range(n_splits)):
            small, large = sorted(tree.sides[split], key=sizes.__getitem__)
            sign = ">" if small == tree.sides[split][1] else "<="
            test = f"{args[tree.args[split]]} {sign} {constant(tree.thresholds[split])}"
            then = f"CASE {texts[small]} END" if small < n_splits else texts[small][len("ELSE ") :]
            texts[split] = f"WHEN {test} THEN {then} {texts[large]}"
            sizes[split] = sizes[small] + sizes[large]
        return f"CASE {texts[0]} END"

    def _step_function(self, x: str, edges: Array, values: Array, are_many: bool = False) -> str:
        """values[the number of edges that are at most x], by a tree of CASEs."""
        if (values == values[0]).all():
            return self.dialect.constant(values[0])
        size, are_many = -(-len(values) // _BRANCHES), are_many or len(edges) > _MANY_EDGES
        *parts, last = (
            self._step_function(
                x, edges[start : start + size - 1], values[start : start + size], are_many
            )
            for start in range(0, len(values), size)
        )
        bounds = [self.dialect.constant(edge) for edge in edges[size - 1 :: size]]
        if are_many:
            bounds = [self.dialect.one_of_many.format(constant=b, column=x) for b in bounds]
        return case(zip((f"{x} < {bound}" for bound in bounds), parts, strict=True), last)


def _sum(terms: list[str]) -> str:
    """In groups, since databases limit the depth of an expression."""
    if len(terms) > _BRANCHES:
        return _sum([_sum(terms[k : k + _BRANCHES]) for k in range(0, len(terms), _BRANCHES)])
    return f"({' + '.join(terms)})"


def _named(value: str, name: str) -> str:
    return value if value == name else f"{value} AS {name}"


def _table(name: str, dialect: Dialect) -> str:
    """Dots separate the catalog, the schema and the table, except within double quotes."""
    parts = [part for line in csv.reader([name], delimiter=".") for part in line]
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"{name!r} is no table. Write TABLE, SCHEMA.TABLE or DB.SCHEMA.TABLE.")
    return ".".join(map(dialect.quoted, parts))
