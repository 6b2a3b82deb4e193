"""Texts and tags in the containers of other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_clf as sc

TEXTS = ["wheat crop", "oil price", "wheat price", "oil well", "corn crop"]
TAGS = [["grain"], ["crude", "trade"], ["grain", "trade"], ["crude"], ["grain"]]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series,
        lambda values: pl.Series(values * 2)[5:],
        lambda values: pa.array(values * 2)[5:],
        lambda values: pa.chunked_array([values[:2], values[2:]]),
        lambda values: pd.Series(values, dtype="category" if values is TEXTS else object),
        lambda values: pd.Series(values, dtype=pd.ArrowDtype(pa.array(values).type)),
    ],
)
def test_any_column_of_texts_or_tags_is_as_good_as_a_list(column):
    model = sc.MultinomialNB().fit(column(TEXTS), column(TAGS))
    expected = sc.MultinomialNB().fit(TEXTS, TAGS).predict_proba(TEXTS)
    np.testing.assert_array_equal(model.predict_proba(column(TEXTS)), expected)


def test_a_slice_of_an_arrow_table_has_its_own_words():
    """Each batch of a long table is such a slice."""
    table, y = pa.table({"text": ["Some Other Words"] * 3 + TEXTS}), [0, 1, 0, 1, 0]
    model = sc.MultinomialNB().fit(TEXTS, y)
    found = model.predict_proba(table[3:])
    np.testing.assert_array_equal(found, model.predict_proba(TEXTS))


def test_a_missing_text_may_come_first():
    model = sc.MultinomialNB().fit(TEXTS, TAGS)
    found, expected = (model.predict_proba([first, "oil"]) for first in (None, ""))
    np.testing.assert_array_equal(found, expected)


def test_a_matrix_of_tags_is_in_the_order_of_the_classes():
    model = sc.MultinomialNB().fit(TEXTS, TAGS)
    matrix = np.array([np.isin(model.classes_, tags) for tags in TAGS])
    assert sc.evaluate(model, TEXTS, matrix).macro_f1 == sc.evaluate(model, TEXTS, TAGS).macro_f1
    assert model.score(TEXTS, model.predict(TEXTS)) == 1
