"""No line of a later file is lost or misread."""

import pandas as pd
import pytest

import stream_clf as sc
from tests.tables import assert_same_rows, encoded, written


def test_a_blank_line_among_texts_without_a_header_is_a_row(tmp_path):
    train = encoded(written(tmp_path, "a\tred fox\nb\told dog\n" * 3), label=1, text=[2])
    new = encoded(written(tmp_path, "\nred fox\n\nold\n", "new.txt"), like=train)
    assert new.matrix.sum(axis=1).tolist() == [0, 2, 0, 1]


def test_a_json_key_that_changes_its_spelling_is_refused(tmp_path):
    lines = '{"amount": 1, "y": 0}\n{"amount": 2, "y": 1}\n'
    train = encoded(written(tmp_path, lines, "old.jsonl"), label="y")
    later = lines.replace("amount", "Amount")
    assert_same_rows(encoded(written(tmp_path, later, "new.jsonl"), like=train), train)
    with pytest.raises(sc.DataError, match="line 3, column 'Amount': other lines call it 'amount'"):
        encoded(written(tmp_path, lines + later, "new.jsonl"), like=train)


def test_tags_may_stand_on_lines_of_their_own():
    table = pd.DataFrame({"x": [1, 2, 3], "y": ["a\nb", "a", "b"]})
    data = sc.open_dataset(table, label="y", label_separator="\n")
    assert sc.MultinomialNB().fit(data).classes_.tolist() == ["a", "b"]
