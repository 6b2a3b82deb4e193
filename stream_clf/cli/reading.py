"""The options that say how to read raw files: a flag for each field of `ReadOptions`."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Annotated, Any

from stream_clf.cli import terminal, values
from stream_clf.cli.options import option
from stream_clf.location import StorageOptions, refuse_overwriting
from stream_clf.readers.options import OPTIONS, Option, ReadOptions, options_taking
from stream_clf.readers.registry import format_names
from stream_clf.wording import alternatives

if TYPE_CHECKING:
    from stream_clf.data.dataset import Dataset
    from stream_clf.models.pipeline import FittedPipeline
    from stream_clf.readers.base import Reader

# What is parsed for each kind of value. Any other is one text.
_TYPES: dict[str | None, object] = {None: bool | None, "N": int | None, "X": float | None}
_TYPES |= dict.fromkeys(["COLUMNS", "TEXTS", "A:B", "OLD=NEW", "FILE"], list[str] | None)


def _make_parameter(name: str, declared: Option) -> Parameter:
    flags = declared.flags or f"--{name.replace('_', '-')}"
    words = declared.help.format(formats=alternatives(format_names()))
    parsed = Annotated[_TYPES.get(declared.value, str | None), option(flags, words, declared.value)]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=parsed)


@dataclass(init=False)
class Reading:
    """Reading raw files (a column is a header, or a position from 1)."""

    __signature__ = Signature([_make_parameter(*item) for item in OPTIONS.items()])

    def __init__(self, **flags: Any) -> None:
        self._given = {name: value for name, value in flags.items() if value not in (None, [])}
        self.keep: list[str] | None = flags.get("keep")

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as keywords of `convert`."""
        given = dict(self._given)
        for name in given.keys() & options_taking("COLUMNS", "TEXTS"):
            given[name] = values.names(given[name])
        if "char_ngrams" in given:
            lengths = values.value(f"[{given['char_ngrams'].strip('()[]')}]")
            given["char_ngrams"] = lengths[0] if len(lengths) == 1 else lengths
        given["cross"] = values.column_pairs(given.get("cross"))
        given["label_map"] = values.label_map(given.get("label_map"))
        return given

    def read(self, sources: Sequence[str], storage: StorageOptions, **how: Any) -> "Dataset":
        """Read the data, and tell the user what was inferred and any warnings."""
        from stream_clf.api.reading import read

        result = read(list(sources), storage_options=storage, **how, **self.keywords())
        terminal.messages(result.notes, result.warnings)
        return result.data

    @contextlib.contextmanager
    def to_predict(
        self, sources: list[str], storage: StorageOptions, model: "FittedPipeline", output: str
    ) -> Iterator["Dataset | Reader"]:
        """Raw files and pipes are read directly, with no store between."""
        from stream_clf.engine.stop import Stop
        from stream_clf.readers.base import Streaming
        from stream_clf.streaming.sources import DatasetReader, open_reader

        options, stream = ReadOptions(**self.keywords()), Streaming(stop=Stop())
        check = functools.partial(refuse_overwriting, [output])
        with contextlib.ExitStack() as cleanup:
            reader = open_reader(
                sources, options, model.columns, stream, storage, check, cleanup, labelled=False
            )
            yield model.transform(reader.frame) if isinstance(reader, DatasetReader) else reader
        terminal.messages(reader.notes, reader.warnings)


class _NoPandas:
    def find_spec(self, name: str, *where: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_arrow_without_pandas() -> None:
    """At its first conversion Arrow imports pandas if it can, which takes 0.2 s."""
    import pyarrow

    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)
