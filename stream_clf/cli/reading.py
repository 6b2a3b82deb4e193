"""The options that say how to read raw files: a flag for each field of `ReadOptions`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from stream_clf.cli import terminal, values
from stream_clf.cli.options import option
from stream_clf.readers.registry import format_names
from stream_clf.wording import alternatives

if TYPE_CHECKING:
    from stream_clf.data.dataset import Dataset

_FORMAT_HELP = f"{alternatives(format_names())}."
_COLUMN_LISTS = "drop", "categorical", "text", "numeric", "date", "keep"
Text = str | None
Texts = list[str] | None
Count = int | None


@dataclass(frozen=True)
class Reading:
    """Reading raw files (a column is a header, or a position from 1)."""

    label: Annotated[Text, option("--label", "The column of classes.", "COLUMN")] = None
    weight: Annotated[Text, option("--weight", "The column of row weights.", "COLUMN")] = None
    time: Annotated[Text, option("--time", "Splits test on later rows.", "COLUMN")] = None
    group: Annotated[Text, option("--group", "Splits keep these rows together.", "COLUMN")] = None
    drop: Annotated[Texts, option("--drop", "Leave these out.", "COLUMNS")] = None
    categorical: Annotated[Texts, option("--categorical", "One-hot encode these.", "COLUMNS")] = (
        None
    )
    text: Annotated[Texts, option("--text", "Count the words in these.", "COLUMNS")] = None
    numeric: Annotated[Texts, option("--numeric", "Read these as numbers.", "COLUMNS")] = None
    date: Annotated[Texts, option("--date", "Read these as dates or times.", "COLUMNS")] = None
    keep: Annotated[Texts, option("--keep", "Carry these along to predictions.", "COLUMNS")] = None
    cross: Annotated[Texts, option("--cross", "Add a level for each pair of levels.", "A:B")] = None
    label_map: Annotated[
        Texts, option("--label-map", "Respell a label. Repeatable.", "OLD=NEW")
    ] = None
    format: Annotated[Text, option("--format", _FORMAT_HELP, "KIND")] = None
    encoding: Annotated[Text, option("--encoding", "Of text. By default UTF-8.", "NAME")] = None
    delimiter: Annotated[Text, option("--delimiter", "Of CSV: a character, or tab.", "C")] = None
    quote: Annotated[Text, option("--quote", "Of CSV. Empty for none.", "C")] = None
    decimal: Annotated[Text, option("--decimal", "Of a table: a point or a comma.", "C")] = None
    header: Annotated[
        bool | None, option("--header/--no-header", "Whether a CSV file has names.")
    ] = None
    skip_rows: Annotated[Count, option("--skip-rows", "Lines above the table.", "N")] = None
    missing: Annotated[Texts, option("--missing", "What marks a missing value.", "TEXTS")] = None
    min_count: Annotated[Count, option("--min-count", "Least for a level or word.", "N")] = None
    max_levels: Annotated[Count, option("--max-levels", "Of a category (1,000).", "N")] = None
    max_words: Annotated[Count, option("--max-words", "Of a text (1,000,000).", "N")] = None
    ngrams: Annotated[Count, option("--ngrams", "Count runs of up to N words.", "N")] = None
    char_ngrams: Annotated[
        Text, option("--char-ngrams", "Count runs of M to N characters, or: false.", "M,N")
    ] = None
    hash_bits: Annotated[Count, option("--hash-bits", "Hash names into 2^N columns.", "N")] = None
    labels_file: Annotated[
        Texts, option("--labels-file", "The labels of an IDX or .npy file.", "FILE")
    ] = None
    divide: Annotated[
        float | None, option("--divide", "Divide values by this, such as 255.", "X")
    ] = None
    n_features: Annotated[Count, option("--n-features", "The width of svmlight rows.", "N")] = None
    zero_based: Annotated[
        bool | None, option("--zero-based/--one-based", "Where svmlight indices start.")
    ] = None
    multilabel: Annotated[
        bool | None, option("--multilabel/--no-multilabel", "Whether rows list several labels.")
    ] = None
    label_separator: Annotated[
        Text, option("--label-separator", "The mark between listed labels.", "C")
    ] = None
    skip_unlabelled: Annotated[
        bool | None, option("--skip-unlabelled", "Leave out the rows without a label.")
    ] = None
    chunk_rows: Annotated[Count, option("--chunk-rows", "The most rows in a chunk.", "N")] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as keywords of `convert`."""
        given = {name: item for name, item in vars(self).items() if item not in (None, [])}
        for name in given.keys() & {*_COLUMN_LISTS, "missing"}:
            given[name] = values.names(given[name])
        if self.char_ngrams is not None:
            lengths = values.value(f"[{self.char_ngrams.strip('()[]')}]")
            given["char_ngrams"] = lengths[0] if len(lengths) == 1 else lengths
        cross = values.column_pairs(self.cross)
        return given | {"label_map": values.label_map(self.label_map), "cross": cross}

    def inputs(self, data: Sequence[str]) -> list[str]:
        """The paths that are read, which no output may replace."""
        return [*data, *(self.labels_file or ())]

    def read(self, sources: Sequence[str], storage: Any, **how: Any) -> "Dataset":
        """Read the data, and tell the user what was inferred and any warnings."""
        from stream_clf.api.reading import read

        result = read(list(sources), storage_options=storage, **how, **self.keywords())
        terminal.messages(result.notes, result.warnings)
        return result.data
