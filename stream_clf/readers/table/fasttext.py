"""fastText's lines as a table of labels and a text. Any word that begins __label__ is a label."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.registry import FASTTEXT_LABEL
from stream_clf.readers.table.lines import LinesReader, Parse


@dataclass
class FastTextReader(LinesReader):
    def __post_init__(self) -> None:
        if self.like is None:
            options = self.options
            label, text = options.label or FASTTEXT_LABEL, options.text or ["text"]
            self.options = replace(options, label=label, text=text)

    def parser(self, recipe: Recipe | None) -> Parse:
        """The columns take the names of an earlier table of one text."""
        if recipe is not None and len(recipe.sources) == 1:
            return functools.partial(_parse, recipe.label or FASTTEXT_LABEL, recipe.sources[0])
        return functools.partial(_parse, FASTTEXT_LABEL, "text")


def _parse(label: str, text: str, lines: pa.Array) -> dict[str, pa.Array]:
    split = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    words, ends = split.flatten(), split.offsets.to_numpy()
    is_label = pc.starts_with(words, FASTTEXT_LABEL)
    label_ends = np.append(0, is_label.to_numpy(zero_copy_only=False).cumsum())[ends]
    names = pc.utf8_slice_codeunits(words.filter(is_label), len(FASTTEXT_LABEL)).cast(pa.string())
    counts = np.diff(label_ends)
    if counts.max() > 1:
        labels = pa.ListArray.from_arrays(label_ends, names)
    else:
        labels = names.take(pa.array(label_ends[:-1], mask=counts == 0))
    rest = pa.ListArray.from_arrays(ends - label_ends, words.filter(pc.invert(is_label)))
    bare = np.repeat(np.diff(ends) == counts, counts)
    if bare.any() and pc.match_substring_regex(names.filter(bare), r"\pZ").true_count:
        raise ValueError("only no-break spaces follow the label. Write plain spaces between words.")
    columns = {label: labels, text: pc.binary_join(rest, pa.scalar(" ", STRING))}
    return columns if len(names) else {text: columns[text]}
