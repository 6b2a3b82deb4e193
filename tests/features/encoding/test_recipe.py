import copy

import numpy as np
import pytest

import stream_clf as sc
from stream_clf.features.encoding.stored import check_recipe
from tests.tables import encoded, mixed_frame, written


@pytest.fixture(scope="module")
def table():
    return encoded(mixed_frame(), label="y", text=["note"])


def test_a_reopened_store_knows_the_column_of_each_feature(table, tmp_path):
    sc.convert(table.data, tmp_path / "store")
    inputs = sc.open_dataset(tmp_path / "store").schema.inputs
    assert [len(c.numbers) for c in inputs] == [1, 1, 0, 0, 0]
    assert [c.n_levels for c in inputs] == [0, 0, *(c.stop - c.start for c in inputs[2:4]), 0]
    assert [j for c in inputs for j in c.terms] == [*range(inputs[4].start, len(table.names))]
    owners = [c.name for c in inputs for _ in range(c.start, c.stop)]
    assert all(name.startswith(owner) for name, owner in zip(table.names, owners, strict=True))


def test_hashed_columns_share_their_features():
    inputs = encoded(mixed_frame(), label="y", text=["note"], hash_bits=4).data.schema.inputs
    assert [(c.start, c.stop) for c in inputs] == [(0, 1), (1, 3), (3, 19), (3, 19), (3, 19)]


def test_after_feature_steps_columns_and_width_are_unknown(table, tmp_path):
    data = sc.features.QuadraticFeatures().fit_transform(table.data)
    assert data.schema.inputs == sc.convert(data, tmp_path / "store").schema.inputs == ()
    check_recipe(data.schema.recipe.to_json(), data.n_features)


def test_every_readers_recipe_fits_its_own_width_only(table, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    for data in (
        table.data,
        encoded(mixed_frame(), label="y", text=["note"], hash_bits=4).data,
        sc.open_dataset(tmp_path / "a.npy", divide=255),
        sc.open_dataset(written(tmp_path, "1 2:1\n", "a.svm")),
        sc.open_dataset(written(tmp_path, "1 | word\n", "a.vw"), hash_bits=3),
    ):
        check_recipe(data.schema.recipe.to_json(), data.n_features)
        with pytest.raises(sc.DataError, match="features, and"):
            check_recipe(data.schema.recipe.to_json(), data.n_features + 1)


@pytest.mark.parametrize(
    ("column", "key", "value"),
    [
        (None, "kind", None),
        (None, "divide", 0),
        (None, "hash_bits", 3),
        (None, "label", "absent"),
        (None, "label_type", "float"),
        (None, "label_map", {"a": 1}),
        (None, "missing", "NA"),
        (None, "steps", ["Quadratic"]),
        (None, "inputs", [3]),
        (None, "unknown", 1),
        (0, "mean", "1"),
        (0, "mean", float("nan")),
        (0, "name", "income"),
        (0, "role", "colour"),
        (2, "commonest", 4),
        (2, "levels", [1, 2, 3, 4]),
        (4, "ngrams", 10**9),
    ],
)
def test_a_damaged_table_recipe_is_refused(table, column, key, value):
    recipe = copy.deepcopy(table.recipe)
    (recipe if column is None else recipe["inputs"][column])[key] = value
    with pytest.raises(sc.DataError, match="The recipe is damaged"):
        check_recipe(recipe, table.data.n_features)


@pytest.mark.parametrize(
    "recipe",
    [
        [],
        {"kind": "indexed", "n_features": 2},
        {"kind": "indexed", "n_features": 2, "zero_based": "no"},
        {"kind": "hashed names", "hash_bits": 10**9},
        {"kind": "dense", "n_features": 2, "divide": -1},
    ],
)
def test_a_damaged_numeric_recipe_is_refused(recipe):
    with pytest.raises(sc.DataError, match="The recipe is damaged"):
        check_recipe(recipe, 2)
