"""Rows on their way to a model: through its recipe, other libraries' steps, or wider steps."""

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, metrics, preprocessing
from sklearn.pipeline import make_pipeline

import stream_clf as sc

random = np.random.default_rng(0)
FRAME = pd.DataFrame(random.standard_normal((500, 3)), columns=list("abc"))
y = (FRAME.a - FRAME.b + random.logistic(size=500) > 0).astype(int).to_numpy()
RAW = FRAME * 100 + 300


def test_a_frame_of_raw_values_does_not_skip_the_recipe():
    model = sc.LogisticRegression().fit(sc.open_dataset(RAW.assign(y=y), label="y", divide=100))
    followed = model.predict(RAW)
    np.testing.assert_array_equal(followed, model.predict(RAW.to_numpy() / 100))


def test_a_frame_of_raw_values_does_not_skip_the_steps():
    data = sc.open_dataset(RAW.assign(y=y), label="y")
    pipeline = make_pipeline(sc.features.StandardScaler(), sc.LogisticRegression()).fit(data)
    with pytest.raises(sc.DataError, match=r"raw columns.*StandardScaler.*Pipeline"):
        pipeline[-1].score(RAW, y)
    assert sc.evaluate(pipeline, RAW, y).accuracy == pipeline.score(RAW, y) == pipeline.score(data)
    assert sc.LogisticRegression().fit(data).score(RAW, y) > 0.7  # this recipe changes no value


def test_steps_of_other_libraries_serve_for_rows_in_memory(tmp_path):
    frame = FRAME.assign(shop=np.where(FRAME.c > 0, "web", "store"), chunks=1.0)
    encoder = preprocessing.OneHotEncoder(), ["shop"]
    columns = compose.make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(columns, sc.features.StandardScaler(), sc.LogisticRegression())
    probabilities = model.fit(frame, y).predict_proba(frame)
    result = sc.evaluate(model, frame, y)
    assert result.accuracy == pytest.approx(model.score(frame, y))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, probabilities))
    np.testing.assert_array_equal(sc.decide(model, frame, [[0, 1], [1, 0]]), model.predict(frame))
    sc.write_predictions(model, frame, tmp_path / "p.csv", proba=True)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").proba_1, probabilities[:, 1])
    np.testing.assert_allclose(
        sc.calibrate(model, frame, y).predict_proba(frame), probabilities, atol=0.03
    )
    with pytest.raises(TypeError, match="ColumnTransformer cannot run a chunk at a time"):
        sc.evaluate(model, sc.open_dataset(frame.assign(y=y), label="y"))


def test_an_array_too_wide_for_the_budget_is_refused_and_the_remedy_works(tmp_path):
    X, labels = random.random((4000, 100), np.float32), np.arange(4000) % 2
    model = make_pipeline(sc.features.QuadraticFeatures(), sc.GaussianNB())
    with sc.config(memory="150MB"):
        with pytest.raises(MemoryError, match=r"5,150 features needs 165 MB.*write_dataset"):
            model.fit(X, labels)
        assert (
            model.fit(sc.write_dataset(tmp_path / "x.zarr", X, labels))[-1].n_features_in_ == 5150
        )


def test_names_are_heeded_where_one_is_a_number():
    frame = FRAME.rename(columns={"c": 2024})
    model = sc.LogisticRegression().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "b", "2024"]
    with pytest.raises(sc.DataError, match="Column 0 of X is 'b'"):
        model.predict(frame[["b", "a", 2024]])
