"""A fitted model at work."""

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import stream_clf as sc
from benchmarks.measure import Result, in_turns

N_CALLS = 2000


def _for_each(call, rows):
    return lambda: [call(row) for row in rows]


def one_row(work):
    """Raw rows of Adult's test file, against scikit-learn on rows that are encoded already."""
    if not work.public:
        return
    plain = {"header": None, "skipinitialspace": True}
    X = pd.read_csv(work.public / "adult/adult.data", **plain).add_prefix("c")
    later = pd.read_csv(work.public / "adult/adult.test", skiprows=1, nrows=N_CALLS, **plain)
    y, later = X.pop("c14"), later.add_prefix("c")[X.columns]
    encoder = make_column_transformer(
        (StandardScaler(), list(X.select_dtypes("number"))),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    peer = LogisticRegression(max_iter=1000).fit(encoder.fit_transform(X), y)
    models = {"logistic": sc.LogisticRegression(), "additive": sc.AdditiveClassifier()}
    raw = later.to_dict("records")
    seconds = in_turns(
        _for_each(peer.predict_proba, encoder.transform(later)[:, None]),
        *(_for_each(model.fit(X, y).predict_proba_one, raw) for model in models.values()),
    )
    theirs, *ours = (total / N_CALLS * 1e6 for total in seconds)
    for name, own in zip(models, ours, strict=True):
        yield Result(f"Adult: one raw row, {name}", own, "scikit-learn", theirs, 3, unit="µs")
