"""Predictions for raw tables: a large frame, and a small file in a process of its own."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import stream_clf as sc
from benchmarks.measure import Result, cli, in_turns, process, warm


def _adult(work):
    table = pd.read_csv(work.public / "adult/adult.data", header=None, skipinitialspace=True)
    return table.drop(columns=14).add_prefix("c"), table[14]


def raw_frame(work):
    if work.public is None:
        return
    X, y = _adult(work)
    rows = X.sample(work.rows(1_000_000), replace=True, random_state=0).index
    X, y = X.loc[rows], y[rows]
    levels = OneHotEncoder(handle_unknown="ignore"), list(X.select_dtypes(exclude="number"))
    encoder = make_column_transformer(levels, remainder=StandardScaler())
    ours, theirs = sc.LogisticRegression(), make_pipeline(encoder, LogisticRegression())
    calls = {"fit": lambda model: model.fit(X, y), "predict": lambda model: model.predict_proba(X)}
    for name, call in calls.items():
        own, peer = (warm(lambda m=model, call=call: call(m), 3)[0] for model in (ours, theirs))
        yield Result(f"{len(X):,} raw Adult rows: {name}", own, "ColumnTransformer", peer, 3)


def small_prediction(work):
    if work.public is None:
        return
    (X, y), model, file = _adult(work), work.folder / "adult.sclf", work.folder / "adult.csv"
    sc.save(sc.LogisticRegression().fit(X, y), model)
    X[:100].to_csv(file, index=False)
    ours, theirs = in_turns(
        lambda: cli("predict", model, file), lambda: process("-c", "import sklearn, pandas")
    )
    name = "predict for 100 raw rows, as a process"
    yield Result(name, ours, "import sklearn, pandas", theirs, 0.6, at_most=True)
