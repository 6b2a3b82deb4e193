"""A graph as one query: a chain of SELECTs, each of which names the values that later ones use."""

import csv
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from stream_clf.errors import DataError
from stream_clf.exporting.graph import Graph, Node, Value
from stream_clf.kernels.rows import Array

MOST_NUMBERS = 250_000
_MOST_COLUMNS = {"duckdb": math.inf, "postgres": 1664, "sqlite": 2000}  # for each dialect
# The words that DuckDB loads as booleans. The space sets a boolean apart from any trimmed text.
_BOOLEANS = {" true": ("true", "t", "yes"), " false": ("false", "f", "no")}
_POSTGRES_NAME_BYTES = 63
_MOST_DEPTH = 6  # of operations in one expression: SQLite's parser has a stack of 100
_BRANCHES = 16  # of a sum or a CASE
_INFIX = {"add": exp.Add, "sub": exp.Sub, "mul": exp.Mul, "div": exp.Div}
_UNARY = {"abs": exp.Abs, "sqrt": exp.Sqrt, "exp": exp.Exp, "log": exp.Ln, "floor": exp.Floor}
_COMPARISONS = {"if_greater": exp.GT, "if_equal": exp.EQ}


def to_sql(graph: Graph, table: str, dialect: str, keep: Sequence[str]) -> str:
    dialect = {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower())
    if dialect not in _MOST_COLUMNS:
        raise ValueError(
            f"There is no export to {dialect!r}. Use duckdb, postgres or sqlite. For another "
            "database, export to postgres, translate the query with sqlglot.transpile(query, "
            "read='postgres', write=NAME), and compare its answers with those of predict."
        )
    generator = Dialect.get_or_raise(dialect).generator()
    kind = "proba" if graph.has_probabilities else "score"
    names = ["prediction", *(f"{kind}_{label}" for label in graph.classes.tolist())]
    if len(graph.numbers) < len(graph.classes):
        names[1:] = ["score"]
    _check_names([node.data for node in graph.inputs], names, keep, dialect)
    stages = _stages(graph, _MOST_COLUMNS[dialect] - len(keep), dialect)

    source = _table(table)
    prefix = "stage" if not table.lower().strip('"').startswith("stage") else "step"
    writer, parts = _Writer(dialect), []
    kept = [_column(name, "t") for name in keep]
    for number, nodes in enumerate(stages):
        columns = [_named(writer.value(node), f"v{node.serial}") for node in nodes]
        columns += [_named(column, f"k{k}") for k, column in enumerate(kept)]
        select = exp.Select(expressions=columns).from_(source, copy=False)
        if dialect != "duckdb":  # or they would copy each expression into all of its uses
            select = select.offset(0, copy=False)
        # DuckDB does that under a LIMIT, unless the stages are cut off from the table.
        hint = "MATERIALIZED " if dialect == "duckdb" and not number else ""
        parts.append(f"{prefix}{number} AS {hint}({generator.generate(select, copy=False)})")
        writer.named, source = set(nodes), exp.to_table(f"{prefix}{number}")
        kept = [exp.column(f"k{k}") for k in range(len(keep))]
    labels = [(writer.value(float(k)), _label(c)) for k, c in enumerate(graph.classes.tolist())]
    outputs = [_case(labels, None, writer.value(graph.best)), *map(writer.value, graph.numbers)]
    columns = [
        _named(v, name, True) for v, name in zip(outputs + kept, [*names, *keep], strict=True)
    ]
    select = exp.Select(expressions=columns).from_(source, copy=False)
    return "WITH " + ",\n".join(parts) + f"\n{generator.generate(select, copy=False)}\n"


def _check_names(inputs: list[str], outputs: list[str], keep: Sequence[str], dialect: str) -> None:
    def normalised(name: str) -> bytes:
        """PostgreSQL cuts a long name short, and the others ignore case."""
        letters = name.encode()
        return letters[:_POSTGRES_NAME_BYTES] if dialect == "postgres" else letters.lower()

    known: dict[bytes, str] = {}
    for name in [*inputs, *keep]:
        if (other := known.setdefault(normalised(name), name)) != name:
            raise DataError(f"{dialect} takes {other!r} and {name!r} for one column. Rename one.")
    for k, name in enumerate(keep):
        if normalised(name) in map(normalised, [*outputs, *keep[:k]]):
            raise DataError(
                f"The output would have two columns named {name!r}. Keep it once, or rename it in "
                "the table."
            )
    for name in outputs:
        if len(normalised(name)) < len(name.encode()):
            raise DataError(
                f"PostgreSQL would cut the name {name!r} to {_POSTGRES_NAME_BYTES} bytes. Fit with "
                "shorter labels."
            )


def _stages(graph: Graph, most_columns: float, dialect: str) -> list[list[Node]]:
    """The columns of each SELECT but the last. If they are too many, short values are repeated."""
    nodes, outputs = graph.nodes(), [graph.best, *graph.numbers]
    args = {node: [arg for arg in node.args if isinstance(arg, Node)] for node in nodes}
    uses = Counter(outputs)
    for node in nodes:  # a CASE repeats its subject
        uses.update(args[node] * (2 if node.op in ("code", "take", "bucket") else 1))
    for longest_repeated in (0, 4, 16):
        ready: dict[Node, int] = {}  # the first stage that can use the value
        inline: dict[Node, tuple[int, int]] = {}  # the depth and the size of an unnamed value
        for node in nodes:
            below = [inline[arg] for arg in args[node] if arg in inline]
            depth = max((d for d, _ in below), default=0) + (3 if len(node.args) > 4 else 1)
            size = sum(s for _, s in below) + len(node.args)
            if node.op in ("code", "take", "bucket"):
                depth, size = depth + 2, size + _BRANCHES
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

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.named: set[Node] = set()

    def value(self, node: Value) -> Any:
        if not isinstance(node, Node):
            return self._float(node)
        if node in self.named:
            return exp.Column(this=exp.Identifier(this=f"v{node.serial}"))
        if not node.args:
            return self._input(node.op, _column(node.data, "t"))
        op, data = node.op, node.data
        if op == "dot":
            terms = [(self.value(x), w) for x, w in zip(node.args, data.tolist(), strict=True) if w]
            return _sum([x if w == 1 else _infix("mul", x, self._float(w)) for x, w in terms])
        args = list(map(self.value, node.args))
        if op in _INFIX:
            return _infix(op, *args)
        if op in _UNARY:
            return _UNARY[op](this=args[0])
        if op in _COMPARISONS:
            return _case([(_COMPARISONS[op](this=args[0], expression=args[1]), args[2])], args[3])
        match op:
            case "min" | "max":
                kind = exp.Least if op == "min" else exp.Greatest
                return kind(this=args[0], expressions=args[1:], ignore_nulls=True)
            case "if_missing":
                return _case([(exp.Is(this=args[0], expression=exp.Null()), args[1])], args[2])
            case "pick":
                level, on, off = map(self._float, data)
                return _case([(level, on)], off, args[0])
            case "code":
                return self._code(args[0], *data)
            case "take" if self.dialect != "sqlite":
                return self._element(args[0], data)
            case "take":
                return self._step_function(args[0].copy, np.arange(1.0, len(data)), data)
        return self._step_function(args[0].copy, data, np.arange(len(data) + 1.0))

    def _float(self, number: float) -> Any:
        """A bare 0.1 would be a DECIMAL, and a bare 2 would divide as an integer."""
        if math.isnan(number):
            return _cast(exp.Null(), "double")
        text = repr(float(number))
        literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return _cast(literal, "double") if self.dialect == "postgres" else literal

    def _input(self, kind: str, column: Any) -> Any:
        if kind == "text":
            text: Any = exp.Trim(this=_cast(column, "text"))
            if self.dialect == "duckdb":
                marked = exp.DPipe(this=_string(" "), expression=text.copy())
                stored_as = exp.Anonymous(this="TYPEOF", expressions=[column.copy()])
                text = _case([(_string("BOOLEAN"), marked)], text, stored_as)
            return exp.Coalesce(this=text, expressions=[_string("")])
        if kind == "seconds" and self.dialect == "sqlite":
            whole, exact, second = (
                _cast(
                    exp.Anonymous(this="STRFTIME", expressions=[_string(f), column.copy()]),
                    "double",
                )
                for f in ("%s", "%f", "%S")
            )
            return _infix("add", whole, _infix("sub", exact, second))
        if kind == "seconds":
            return _cast(exp.TimeToUnix(this=column), "double")
        if self.dialect == "sqlite":  # which would take an empty cell for 0
            return _cast(exp.Nullif(this=column, expression=_string("")), "double")
        number = _cast(column, "double")
        return exp.Nullif(this=number, expression=_cast(_string("NaN"), "double"))

    def _code(self, text: Any, mapping: dict[str, int], default: int) -> Any:
        if self.dialect == "sqlite":  # whose booleans are 0 and 1
            flags = {"0": "False", "1": "True"}
            mapping = {n: mapping[flag] for n, flag in flags.items() if flag in mapping} | mapping
        branches = [(_string(level), self._float(code)) for level, code in mapping.items()]
        if self.dialect == "duckdb":
            branches += self._booleans(mapping)
        return _case(branches, self._float(default), text) if branches else self._float(default)

    def _booleans(self, mapping: dict[str, int]) -> Iterator[tuple[Any, Any]]:
        """A boolean is the level that DuckDB would load as it, or an error if several would be."""
        for flag, words in _BOOLEANS.items():
            levels = {code: level for level, code in mapping.items() if level.lower() in words}
            if len(levels) == 1:
                yield _string(flag), self._float(*levels)
            elif levels:
                doubt = f"A boolean could be any of {[*levels.values()]}. Load its column as text."
                yield _string(flag), exp.Anonymous(this="ERROR", expressions=[_string(doubt)])

    def _element(self, index: Any, table: Array) -> Any:
        form = "[{}]" if self.dialect == "duckdb" else "{{{}}}"
        array = _cast(_string(form.format(",".join(map(repr, table.tolist())))), "double[]")
        place = _cast(_infix("add", index, self._float(1)), "int")
        return exp.Bracket(this=exp.Paren(this=array), expressions=[place], offset=1)

    def _step_function(self, x: Callable[[], Any], edges: Array, values: Array) -> Any:
        """values[the number of edges that are at most x], by a tree of CASEs."""
        if len(values) == 1 or (values == values[0]).all():
            return self._float(values[0])
        size = -(-len(values) // _BRANCHES)
        *parts, last = (
            self._step_function(x, edges[start : start + size - 1], values[start : start + size])
            for start in range(0, len(values), size)
        )
        tests = (exp.LT(this=x(), expression=self._float(e)) for e in edges[size - 1 :: size])
        return _case(list(zip(tests, parts, strict=True)), last)


def _infix(op: str, left: Any, right: Any) -> Any:
    typed = {"typed": True} if op == "div" else {}  # both are doubles, so it needs no cast
    return exp.Paren(this=_INFIX[op](this=left, expression=right, **typed))


def _sum(terms: list[Any]) -> Any:
    """In groups, since databases limit the depth of an expression."""
    if len(terms) > _BRANCHES:
        return _sum([_sum(terms[k : k + _BRANCHES]) for k in range(0, len(terms), _BRANCHES)])
    return exp.Paren(this=functools.reduce(lambda a, b: exp.Add(this=a, expression=b), terms))


def _case(branches: list[tuple[Any, Any]], default: Any, subject: Any = None) -> Any:
    ifs = [exp.If(this=test, true=value) for test, value in branches]
    return exp.Case(this=subject, ifs=ifs, default=default)


@functools.cache
def _type(name: str) -> Any:
    return exp.DataType.build(name, dialect="duckdb")


def _cast(value: Any, kind: str) -> Any:
    return exp.Cast(this=value, to=_type(kind).copy())


def _text(text: str) -> str:
    if "\0" in text:
        raise DataError(f"SQL cannot hold the NUL character in {text!r}. Fit on data without it.")
    return text


def _string(text: str) -> Any:
    return exp.Literal.string(_text(text))


def _label(label: Any) -> Any:
    return _string(label) if isinstance(label, str) else exp.convert(label)


def _quoted(name: str) -> Any:
    if not name:
        raise DataError("SQL has no empty names. Give the table and each column a name.")
    return exp.Identifier(this=_text(name), quoted=True)


def _column(name: str, table: str) -> Any:
    """With its table, or SQLite would read the name of an absent column as a string."""
    return exp.Column(this=_quoted(name), table=exp.to_identifier(table))


def _named(value: Any, name: str, quoted: bool = False) -> Any:
    if not quoted and isinstance(value, exp.Column) and not value.table and value.name == name:
        return value
    return exp.Alias(this=value, alias=_quoted(name) if quoted else exp.Identifier(this=name))


def _table(name: str) -> Any:
    """Dots separate the catalog, the schema and the table, except within double quotes."""
    parts = [part for line in csv.reader([name], delimiter=".") for part in line]
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"{name!r} is no table. Write TABLE, SCHEMA.TABLE or DB.SCHEMA.TABLE.")
    places = dict(zip(("this", "db", "catalog"), map(_quoted, reversed(parts)), strict=False))
    return exp.Table(**places, alias=exp.TableAlias(this=exp.to_identifier("t")))
