"""Writing a model in the format that a file's name asks for."""

from collections.abc import Sequence

from stream_clf.arguments import expand_patterns
from stream_clf.errors import import_optional
from stream_clf.exporting.model import graph_of
from stream_clf.features.encoding.stored import table_recipe
from stream_clf.location import Location
from stream_clf.models.pipeline import FittedPipeline

_PACKAGES = {"sql": "sqlglot", "onnx": "onnx"}


def write_export(
    model: FittedPipeline,
    location: Location,
    table: str | None,
    dialect: str | None,
    keep: Sequence[str],
) -> None:
    kind = str(location).rpartition(".")[2].lower()
    if kind not in _PACKAGES:
        raise ValueError(f"The format of {location} is unknown. End its name in .sql or .onnx.")
    package = _PACKAGES[kind]
    import_optional(
        package, f"Exporting to {kind.upper()} needs {package}, which the extra `{kind}` brings"
    )
    if kind == "sql":
        from stream_clf.exporting import to_sql

        graph = graph_of(model, to_sql.MOST_NUMBERS)
        table = "data" if table is None else table
        recipe = table_recipe(model.input_schema.recipe)
        keep = expand_patterns(
            keep, recipe.columns if recipe else model.columns.feature_names or ()
        )
        content = to_sql.to_sql(graph, table, dialect or "duckdb", keep).encode()
    elif table is not None or dialect is not None or keep:
        raise ValueError("ONNX has no table, dialect or columns to keep. Leave them out.")
    else:
        from stream_clf.exporting import to_onnx

        content = to_onnx.to_onnx(graph_of(model, to_onnx.MOST_NUMBERS))
    with location.replacing() as file:
        file.write(content)
