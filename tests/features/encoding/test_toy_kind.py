"""A new kind of column takes one class, and an entry in `KINDS`."""

import ast
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import stream_clf as sc
from stream_clf.features.encoding.kinds.base import Column, ColumnProfile, Input
from stream_clf.features.encoding.recipe import KINDS
from tests.tables import encoded


@dataclass(frozen=True)
class Blob(Input):
    """Bytes, whose feature is their length less the mean length."""

    role = "blob"

    mean: float = 0.0

    @classmethod
    def takes(cls, arrow_type):
        return pa.types.is_binary(arrow_type)

    def profile(self, batch, missing):
        return ColumnProfile((int(self.read(batch, None).sum()), batch.n_rows))

    def from_profile(self, profile, learning):
        n_bytes, n_rows = profile.summary
        return replace(self, mean=n_bytes / n_rows)

    def read(self, batch, encoding):
        return pc.binary_length(batch.columns[self.name]).to_numpy()

    def encode(self, values, features, encoding, unseen):
        return [Column(features.start, values - self.mean)]

    @property
    def width(self):
        return 1

    def feature_names(self):
        return [f"{self.name}_length"]


def test_a_toy_kind_is_learnt_saved_and_served(monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, Blob.role, Blob)
    lengths = np.arange(200) % 10
    photos = [b"\xff" * n for n in lengths]
    table = pa.table({"shop": ["a", "b"] * 100, "photo": photos, "y": lengths > 4})
    train = encoded(table, label="y", chunk_rows=30)
    assert train.column("photo_length") == (lengths - 4.5).tolist()
    sc.save(sc.LogisticRegression().fit(train.data), tmp_path / "model.sclf")
    model = sc.load(tmp_path / "model.sclf")
    assert model.predict(table).tolist() == (lengths > 4).tolist()
    assert model.predict_one({"shop": "a", "photo": b"\xff" * 8})
    with pytest.raises(sc.DataError, match="blob column 'photo' cannot be exported"):
        sc.export(model, tmp_path / "model.sql")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [sc.AutoClassifier, sc.AdditiveClassifier, sc.GaussianNB, sc.DynamicLogisticRegression]
)
def test_models_and_drift_take_a_toy_kind_as_the_number_that_it_makes(model, monkeypatch):
    monkeypatch.setitem(KINDS, Blob.role, Blob)
    lengths = np.arange(1000) % 10
    y = lengths + np.random.default_rng(0).logistic(size=1000) > 4
    toy = pa.table({"photo": [b"\xff" * n for n in lengths]})
    plain = pa.table({"photo": lengths - 4.5})
    fitted, twin = (model().fit(table, y) for table in (toy, plain))
    np.testing.assert_allclose(fitted.predict_proba(toy), twin.predict_proba(plain))
    assert sc.drift(fitted, toy.filter(lengths > 6)).drifted == ["photo_length"]


def test_only_the_kinds_and_the_exporter_test_for_a_kind():
    root, classes = Path(sc.__file__).parent, {kind.__name__ for kind in KINDS.values()}

    def is_test(node):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            return any(getattr(part, "id", None) in classes for part in ast.walk(node.args[1]))
        if not isinstance(node, ast.Compare):
            return False
        parts = list(ast.walk(node))
        has_role = any(getattr(part, "attr", None) in ("role", "time_type") for part in parts)
        return has_role and any(
            isinstance(part, ast.Constant) and part.value in KINDS for part in parts
        )

    found = {
        path.parent.name
        for path in root.rglob("*.py")
        if any(map(is_test, ast.walk(ast.parse(path.read_text("utf-8")))))
    }
    assert found - {"kinds"} == {"exporting"}
