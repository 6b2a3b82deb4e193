"""The additive model against boosted trees, on public tables and on a large synthetic one."""

from itertools import islice

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, roc_auc_score

import stream_clf as sc
from benchmarks.measure import Result, cli, once, warm


def public_tables(folder):
    """The training rows, the test rows and the label of each. Without a test file, every fifth."""
    plain = {"header": None, "skipinitialspace": True}
    train = pd.read_csv(folder / "adult/adult.data", **plain).add_prefix("c")
    test = pd.read_csv(folder / "adult/adult.test", skiprows=1, **plain).add_prefix("c")
    yield "Adult", train, test.assign(c14=test.c14.str.rstrip(".")), "c14"
    for name, file, label, dropped, options in [
        ("Bank", "bank/bank-full.csv.gz", "y", ["duration"], {"sep": ";"}),
        ("Magic", "tables/magic.csv.gz", "class", [], {}),
        ("Grid stability", "tables/grid-stability.csv.gz", "stabf", ["stab"], {}),
        ("Letter", "tables/letter.csv.gz", "16", [], plain),
        ("Amazon access", "tables/amazon-access.csv.gz", "ACTION", [], {}),
        ("Connect4", "tables/connect4.csv.gz", "target", [], {}),
        ("Covertype", "tables/covertype.parquet", "Cover_Type", [], {}),
    ]:
        read = pd.read_parquet if file.endswith("parquet") else pd.read_csv
        table = read(folder / file, **options).rename(columns=str).drop(columns=dropped)
        fifth = np.arange(len(table)) % 5 == 4
        yield name, table[~fifth], table[fifth], label


def _trees():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=2, verbose=-1)


def table_accuracy(work):
    for name, train, test, label in islice(public_tables(work.public), 5) if work.public else ():
        rows = sc.open_dataset(train, label=label)
        held_out, binary = sc.open_dataset(test, like=rows), len(rows.classes) == 2
        timed = (lambda call: warm(call, 3)) if binary else once
        seconds, model = timed(lambda rows=rows: sc.AdditiveClassifier().fit(rows))
        X = pd.concat([train, test]).drop(columns=label)
        X = X.astype({column: "category" for column in X if X[column].dtype.kind not in "if"})
        X, later, y = X[: len(train)], X[len(train) :], train[label]
        theirs, trees = timed(lambda X=X, y=y: _trees().fit(X, y))
        metric, linear = "roc_auc" if binary else "accuracy", sc.LogisticRegression().fit(rows)
        if binary:
            peer = roc_auc_score(test[label], trees.predict_proba(later)[:, 1])
        else:
            peer = accuracy_score(test[label], trees.predict(later))
        ours, plain = (getattr(sc.evaluate(each, held_out), metric) for each in (model, linear))
        notes = {metric: ours, "LightGBM": peer, "logistic": plain}
        goal = 12 if name == "Adult" else None
        yield Result(f"{name}: additive", seconds, "LightGBM", theirs, goal, True, notes=notes)


def _curved(n_rows, seed):
    """20 numbers, of which 8 have curves and two pairs interact."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 20), np.float32)
    a, b, c, d, e, f, g, h = X.T[:8]
    score = np.sin(2 * a) + b**2 / 2 - np.abs(c) + (d > 0.5) + np.tanh(e) + f / 2 + a * g / 2
    return X, score + (h > 0) * (c > 0) + random.logistic(size=n_rows) > 1


def large_table(work):
    (X, y), test = _curved(work.rows(5_000_000), 0), _curved(200_000, 1)
    store, file = work.folder / "curved.zarr", work.folder / "model"
    sc.write_dataset(store, X, y)
    seconds, peak = once(lambda: cli("fit", store, "-m", "additive", "--memory", "1GB", "-o", file))
    theirs, trees = once(lambda: _trees().fit(X, y))
    model, peer = sc.load(file), roc_auc_score(test[1], trees.predict_proba(test[0])[:, 1])
    notes = {
        "passes": model.n_passes_,
        "peak MB": peak,
        "roc_auc": sc.evaluate(model, *test).roc_auc,
    }
    name = f"{len(X):,} x 20: additive from a store with --memory 1GB, as a process"
    yield Result(
        name, seconds, "LightGBM in memory", theirs, 3, True, notes=notes | {"LightGBM": peer}
    )
