"""Boosted trees against LightGBM, CatBoost and XGBoost, on public tables and on a large store."""

import statistics

import dask.array as da
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import stream_clf as sc
from benchmarks.measure import Result, cli, median, once, warm
from benchmarks.tables import public_tables

BLOCK_ROWS = 250_000


def lightgbm(**settings):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=2, verbose=-1, **settings)


def trees_on_tables(work):
    """All have their defaults. The peers are told which columns are ids, and we are not."""
    if work.public is None:
        return
    from catboost import CatBoostClassifier

    ours_by_table, theirs_by_table = [], []
    once(
        lambda: [
            sc.BoostedTreesClassifier().fit(np.eye(200, 3), np.arange(200) % k) for k in (2, 3, 7)
        ]
    )
    for name, train, test, label in public_tables(work.public):
        X, y, truth = pd.concat([train, test]).drop(columns=label), train[label], test[label]
        old, new = X[: len(train)], X[len(train) :]
        seconds, model = median(lambda old=old, y=y: sc.BoostedTreesClassifier().fit(old, y))
        report = once(lambda model=model, new=new, truth=truth: sc.evaluate(model, new, truth))[1]
        levels = [c for c in X if X[c].dtype.kind not in "if" or name == "Amazon access"]
        X = X.astype(dict.fromkeys(levels, "category"))
        old, new, figures = X[: len(train)], X[len(train) :], {}
        catboost = CatBoostClassifier(
            thread_count=2, verbose=0, cat_features=levels, allow_writing_files=False
        )
        for title, peer in {"LightGBM": lightgbm(), "CatBoost": catboost}.items():
            taken, _ = once(lambda peer=peer, old=old, y=y: peer.fit(old, y))
            figures[title] = taken, log_loss(truth, peer.predict_proba(new))
        ours_by_table.append((seconds, report.log_loss))
        theirs_by_table.append(figures["CatBoost"])
        notes = {"log loss": report.log_loss, "accuracy": report.accuracy, **figures}
        yield Result(f"{name}: trees", seconds, "CatBoost", figures["CatBoost"][0], notes=notes)
    (seconds, loss), (theirs, their_loss) = (
        map(statistics.geometric_mean, zip(*own, strict=True))
        for own in (ours_by_table, theirs_by_table)
    )
    yield Result("All tables: geometric mean", seconds, "CatBoost", theirs, 5)
    yield Result("All tables: log loss", loss, "CatBoost", their_loss, 1.01, True, unit="log loss")


def interacting(n_rows, seed):
    """28 numbers, and a score of 40 terms that each join two to four of them."""
    X = np.random.default_rng(seed).standard_normal((n_rows, 28), np.float32)
    structure, score = np.random.default_rng(0), np.zeros(n_rows, np.float32)
    for _ in range(40):
        term = np.float32(structure.normal())
        for column in structure.choice(28, structure.integers(2, 5), replace=False):
            x, shift = X[:, column], np.float32(structure.normal() / 2)
            term = term * [x > shift, np.tanh(x + shift), np.abs(x) - 0.5][structure.integers(3)]
        score += term
    return X, 2 * score + np.random.default_rng([seed, 1]).logistic(size=n_rows) > 0


def stored(path, n_rows):
    for seed, first in enumerate(range(0, n_rows, BLOCK_ROWS), 2):
        rows = interacting(min(BLOCK_ROWS, n_rows - first), seed)
        data = sc.write_dataset(path, *rows, append=first > 0)
    return data


def external_xgboost(X, y, folder, n_trees):
    import xgboost

    class Blocks(xgboost.DataIter):
        def reset(self):
            self.firsts = iter(range(0, len(X), BLOCK_ROWS))

        def next(self, input_data):
            if (first := next(self.firsts, None)) is not None:
                input_data(data=X[first : first + BLOCK_ROWS], label=y[first : first + BLOCK_ROWS])
            return first is not None

    blocks = Blocks(cache_prefix=str(folder / "xgboost"))
    blocks.reset()
    settings = {"objective": "binary:logistic", "nthread": 2}
    return xgboost.train(settings, xgboost.ExtMemQuantileDMatrix(blocks, nthread=2), n_trees)


def trees_on_a_store(work):
    """We read a store within 300 MB, and LightGBM has the rows in memory."""
    data, file = stored(work.folder / "trees.zarr", work.rows(5_000_000)), work.folder / "trees"
    (X, y), (X_new, y_new) = da.compute(*data.to_dask()), interacting(work.rows(1_000_000), 1)
    size = f"{len(X):,} x 28"

    def loss_of(model):
        return log_loss(y_new, model.predict_proba(X_new))

    def fit(n_trees):
        with sc.config(memory="300MB"):
            return sc.BoostedTreesClassifier(n_trees, learning_rate=0.4, max_leaf_nodes=31).fit(
                data
            )

    theirs, small = once(lambda: lightgbm().fit(X, y))
    goal = loss_of(small)
    n_trees = next(n for n in range(20, 401, 4) if loss_of(fit(n)) <= goal)
    seconds, _ = median(lambda: fit(n_trees))
    notes = {"log loss": goal, "trees of 31 leaves at the rate 0.4": n_trees}
    yield Result(
        f"{size}: trees to default LightGBM's loss", seconds, "LightGBM", theirs, 10, notes=notes
    )

    taken, booster = once(lambda: external_xgboost(X, y, work.folder, 40))
    losses = (
        log_loss(y_new, booster.inplace_predict(X_new, iteration_range=(0, n)))
        for n in range(2, 41, 2)
    )
    needed = next((2 * n for n, loss in enumerate(losses, 1) if loss <= goal), 40)
    if needed < 40:
        taken, _ = once(lambda: external_xgboost(X, y, work.folder, needed))
    yield Result(
        f"{size}: the same",
        seconds,
        "XGBoost's external memory",
        taken,
        10,
        notes={"its trees": needed},
    )

    seconds, peak = once(lambda: cli("fit", data.store.url, "--memory", "300MB", "-o", file))
    theirs, large = once(
        lambda: lightgbm(n_estimators=200, num_leaves=127, learning_rate=0.2).fit(X, y)
    )
    model = sc.load(file)
    notes = {"log loss": loss_of(model), "LightGBM": loss_of(large), "peak MB": peak}
    notes["trees"] = model.n_estimators_
    name = f"{size}: trees with their defaults, as a process"
    yield Result(name, seconds, "LightGBM, 200 trees of 127 leaves", theirs, 2, notes=notes)

    alike = sc.BoostedTreesClassifier(200, max_leaf_nodes=127).fit(X[:200_000], y[:200_000])
    seconds, _ = warm(lambda: alike.predict_proba(X_new))
    theirs, _ = once(lambda: large.predict_proba(X_new))
    yield Result(
        f"predict_proba for {len(X_new):,} rows, 200 trees of 127 leaves",
        seconds,
        "LightGBM",
        theirs,
        5,
    )


def trees_on_more_rows(work):
    runs = []
    for times in 1, 10:
        path, flags = work.folder / f"trees-{times}.zarr", ("-m", "trees", "-p", "n_estimators=40")
        stored(path, times * work.rows(5_000_000))
        runs.append(
            once(
                lambda path=path, flags=flags: cli(
                    "fit", path, *flags, "--memory", "300MB", "-o", work.folder / "trees"
                )
            )
        )
    (seconds, peak), (more_seconds, more_peak) = runs
    name = "40 trees with --memory 300MB, on ten times the rows"
    yield Result(f"{name}: peak", more_peak, "1x", peak, 1.1, True, unit="MB")
    yield Result(f"{name}: time", more_seconds, "1x", seconds, 10, True)
