"""Patterns in the options that name columns, and the crosses of all categories."""

import pandas as pd
import pytest

import stream_clf as sc

ROWS = pd.DataFrame(
    {"id_a": [1, 2] * 4, "id_b": [3, 3, 4, 4] * 2, "x*": range(8), "x2": 0.5, "town": [*"pq"] * 4}
).assign(y=[0, 1] * 4)


def inputs(**options):
    return sc.open_dataset(ROWS, **{"label": "y"} | options).schema.recipe.to_json()["inputs"]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ({"categorical": "id_*"}, {"categorical": ["id_a", "id_b"]}),
        ({"categorical": "*", "numeric": "x2"}, {"categorical": ["id_a", "id_b", "x*"]}),
        ({"label": "[y]", "drop": "id_?"}, {"drop": ["id_a", "id_b"]}),
        ({"drop": "x*"}, {"drop": 3}),
        ({"cross": [("id_*", "id_*")]}, {"cross": [("id_a", "id_b")]}),
        (
            {"categorical": "id_*", "cross": "all"},
            {"categorical": [1, 2], "cross": [(1, 2), (1, 5), (2, 5)]},
        ),
    ],
)
def test_a_pattern_is_the_names_that_it_matches(patterns, names):
    assert inputs(**patterns) == inputs(**names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "z*"}, r"names 'z\*'"),
        ({"weight": "id_*"}, "takes one column"),
        ({"cross": "all"}, "fewer than two"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sc.DataError, match=message):
        inputs(**options)


def test_options_may_be_repeated_for_later_rows():
    options = {"label": "y", "categorical": "id_*", "cross": "all"}
    first = sc.open_dataset(ROWS, **options)
    assert sc.open_dataset(ROWS, like=first, **options).feature_names == first.feature_names


def test_all_crosses_of_ids_are_learnt_as_well_as_by_vowpal_wabbit(public_data):
    file, model = public_data / "tables/amazon-access.csv.gz", sc.DynamicLogisticRegression()
    assert sc.learn(model, file, label="ACTION", categorical="*", cross="all").log_loss <= 0.1687
