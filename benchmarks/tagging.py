"""The automatic tagger, on public corpora and on all topics of the RCV1-shaped rows."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

import stream_clf as sc
from benchmarks.measure import Result, cli, once, warm
from benchmarks.race import logistic
from benchmarks.stacks import TIMED_TOPICS, snap_ml_seconds


def reuters_tagger(work):
    if work.public is None:
        return
    old, new = (
        pd.read_json(work.public / f"reuters-r90/{part}.jsonl.gz", lines=True)
        for part in ("train", "test")
    )
    words, tags = CountVectorizer().fit(old.text), MultiLabelBinarizer().fit(old.topics)
    train, test = ((words.transform(own.text), tags.transform(own.topics)) for own in (old, new))
    seconds, tagger = warm(lambda: sc.AutoClassifier().fit(*train))
    report = sc.evaluate(tagger, *test)
    notes = {"micro F1": report.micro_f1, "macro F1": report.macro_f1}
    yield Result("Reuters R90: the automatic fit, from counts", seconds, notes=notes)


def delicious_tagger(work):
    if work.public is None:
        return
    from liblinear.liblinearutil import problem, train

    files = [work.public / f"delicious/{part}.svm.gz" for part in ("train", "test")]
    X, tags, X_new, new_tags = load_svmlight_files(files, multilabel=True)
    columns = MultiLabelBinarizer().fit(tags + new_tags)
    Y, Y_new = columns.transform(tags), columns.transform(new_tags)
    seconds, tagger = once(lambda: sc.AutoClassifier().fit(X, Y))
    rows = problem(np.ones(X.shape[0]), X)

    def margins(y):
        np.ctypeslib.as_array(rows.y, y.shape)[:] = 2 * y - 1
        model = train(rows, "-q -B 1 -s 2 -m 2")
        w = model.get_labels()[0] * np.ctypeslib.as_array(model.w, (rows.n,))
        return X_new @ w[:-1] + w[-1]

    theirs, scores = once(lambda: np.column_stack([margins(y) for y in Y.T]))
    ours, peer = sc.evaluate(tagger, X_new, Y_new), sc.evaluate_scores(Y_new, scores)
    notes = {f"P@{k}": [ours.precision_at[k], peer.precision_at[k]] for k in (1, 5)}
    name = "Delicious: the automatic fit"
    yield Result(name, seconds, "one plain fit by LIBLINEAR", theirs, notes=notes)


def large_tagger(work):
    import snapml

    store, file = work.folder / "topics.zarr", work.folder / "tagger"
    sc.write_dataset(store, work.documents("topics"))
    seconds, peak = once(lambda: cli("fit", store, "--memory", "1GB", "-o", file))
    report = sc.evaluate(sc.load(file), work.documents("topics", times=0.1, random_state=1))
    X, Y = work.sparse[0], work.labels("topics")
    timed = np.argsort(-Y.sum(axis=0))[np.linspace(0, Y.shape[1] - 1, TIMED_TOPICS).astype(int)]
    peer = snapml.LogisticRegression
    each = [snap_ml_seconds(peer, logistic, 1, X, Y[:, topic], 1e-4) for topic in timed]
    notes = {"peak MB": peak, "micro F1": report.micro_f1, "macro F1": report.macro_f1}
    name = f"RCV1-shaped: the automatic fit of {Y.shape[1]} topics, from a store, as a process"
    yield Result(
        name, seconds, "one plain fit by Snap ML", np.mean(each) * Y.shape[1], 3, notes=notes
    )
