"""Many binary problems on the same rows: topics, folds and values of C."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

import stream_clf as sc
from benchmarks.measure import Result, median, once, warm
from benchmarks.race import hinge, ladder, logistic, scores

TIMED_TOPICS = 5  # of Snap ML, from the commonest to the rarest. Each is a fit of its own


def _objectives(loss, C, model, X, Y, columns=slice(None)):
    """For each of these columns of Y. No intercept is penalised."""
    own = SimpleNamespace(
        coef_=np.atleast_2d(model.coef_)[columns].astype(float),
        intercept_=np.atleast_1d(model.intercept_)[columns],
    )
    margins = np.where(Y[:, columns] > 0, 1, -1) * scores(own, X)
    return C * loss(margins).sum(axis=0) + np.square(own.coef_).sum(axis=1) / 2


def _loosest(fit, excess, gap, tolerances):
    """The seconds, the excess and the tolerance of the first fit within the gap, or of the last."""
    for tol in tolerances:
        seconds, model = once(lambda tol=tol: fit(tol))
        if (found := excess(model)) <= gap:
            break
    return seconds, found, tol


def snap_ml_seconds(kind, loss, C, X, y, gap):
    """Snap ML penalises its intercept, so it is held to its own optimum."""

    def fit(tol):
        return kind(regularizer=1 / C, fit_intercept=True, tol=tol, n_jobs=2).fit(X, labels)

    def objective(model):
        return _objectives(loss, C, model, X, y[:, None])[0] + np.square(model.intercept_).sum() / 2

    labels = np.where(y > 0, 1, -1).astype(np.float32)
    best = objective(fit(1e-4))
    return _loosest(fit, lambda model: objective(model) / best - 1, gap, ladder(0.1, 1e-4))[0]


def exact_topics(work):
    import snapml

    X, Y = work.sparse[0], work.labels("topics")
    timed = np.argsort(-Y.sum(axis=0))[np.linspace(0, Y.shape[1] - 1, TIMED_TOPICS).astype(int)]
    for name, kind, peer, loss, C, gap, target in [
        (
            "logistic to 1e-4",
            sc.LogisticRegression,
            snapml.LogisticRegression,
            logistic,
            1,
            1e-4,
            20,
        ),
        ("SVM to 1e-3", sc.LinearSVM, snapml.SupportVectorMachine, hinge, 0.128, 1e-3, 12),
    ]:

        def fit(tol, kind=kind, C=C):
            return kind(C, tol=tol).fit(X, Y)

        best = _objectives(loss, C, fit(gap / 20), X, Y)

        def excess(model, loss=loss, C=C, best=best):
            return (_objectives(loss, C, model, X, Y) / best - 1).max()

        seconds, found, tol = _loosest(fit, excess, gap, ladder(1e-2, gap))
        seconds, _ = median(lambda fit=fit, tol=tol: fit(tol), (seconds, None))
        each = [snap_ml_seconds(peer, loss, C, X, Y[:, topic], gap) for topic in timed]
        notes = {"tol": tol, "worst excess": found, "peer seconds of single topics": each}
        name = f"RCV1-shaped: {Y.shape[1]} topics, {name}"
        yield Result(name, seconds, "Snap ML", np.mean(each) * Y.shape[1], target, notes=notes)


def logistic_grid(work):
    """Ours are proved to be within 1e-3. Snap ML reaches that on one fold, and scores none."""
    import snapml

    (X, y), values = work.sparse, np.geomspace(1e-2, 10, 10).tolist()
    model, grid = sc.LogisticRegression(tol=1e-3), {"C": values}
    seconds, result = warm(lambda: sc.cross_validate(model, (X, y), 5, grid, refit=False), tries=3)
    rows, labels = X[result.folds() > 0], y[result.folds() > 0]
    peer = snapml.LogisticRegression
    theirs = 5 * sum(snap_ml_seconds(peer, logistic, C, rows, labels, 1e-3) for C in values)
    name = "RCV1-shaped: 5 folds x 10 values of C of logistic"
    yield Result(name, seconds, "Snap ML's 50 fits", theirs, 6)


def real_tags(work):
    """Both sides have their default tolerance. LIBLINEAR's rows are converted once, untimed."""
    if work.public is None:
        return
    from liblinear.liblinearutil import problem, train

    news = pd.read_json(work.public / "reuters-r90/train.jsonl.gz", lines=True)
    tasks = {
        "Reuters R90": (TfidfVectorizer(sublinear_tf=True).fit_transform(news.text), news.topics),
        "Delicious": load_svmlight_file(work.public / "delicious/train.svm.gz", multilabel=True),
    }
    for name, (X, tags) in tasks.items():
        X.sort_indices()
        Y, rows = MultiLabelBinarizer().fit_transform(tags), problem(np.ones(X.shape[0]), X)

        def liblinear(flags, rows=rows, Y=Y):
            weights = []
            for y in Y.T:
                np.ctypeslib.as_array(rows.y, y.shape)[:] = 2 * y - 1
                model = train(rows, f"-q -B 1 {flags}")
                sign = model.get_labels()[0]
                weights.append(sign * np.ctypeslib.as_array(model.w, (rows.n,)))
            return SimpleNamespace(
                coef_=np.array(weights)[:, :-1], intercept_=np.array(weights)[:, -1]
            )

        def objective(model, X=X, Y=Y):
            return _objectives(lambda margins: hinge(margins) ** 2, 1, model, X, Y).sum()

        seconds, ours = warm(lambda X=X, Y=Y: sc.LinearSVM(loss="squared_hinge").fit(X, Y))
        for peer, flags in {"its default": "-s 1", "Newton on two cores": "-s 2 -m 2"}.items():
            theirs, model = median(lambda flags=flags, fit=liblinear: fit(flags))
            notes = {"objective": objective(ours), "peer objective": objective(model)}
            row = f"{name}: {Y.shape[1]} labels, squared hinge"
            yield Result(row, seconds, f"LIBLINEAR, {peer}", theirs, 5, notes=notes)
