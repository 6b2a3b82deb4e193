"""An automatic fit of rows that cannot be cut into three folds."""

import pandas as pd
import pytest

import stream_clf as sc


@pytest.mark.slow
@pytest.mark.parametrize("role", ["time", "group"])
@pytest.mark.parametrize("n_values", [1, 2, 3])
def test_a_day_or_a_group_is_enough(role, n_values):
    table = pd.DataFrame({"note": ["win cash", "at lunch"] * 30, "spam": [1, 0] * 30})
    table["key"] = table.index * n_values // 60
    model = sc.AutoClassifier().fit(
        sc.open_dataset(table, label="spam", text="note", **{role: "key"})
    )
    assert model.predict(["cash", "lunch"]).tolist() == [1, 0]


def test_four_texts_are_enough():
    texts, classes = ["win cash", "free cash", "at lunch", "lunch now"], [1, 1, 0, 0]
    assert sc.AutoClassifier().fit(texts, classes).predict(texts).tolist() == classes
