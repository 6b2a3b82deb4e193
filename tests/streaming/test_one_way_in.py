"""Rows mean the same in a file, in a pipe and in a frame, however their bytes arrive."""

import csv
import io
import json
import random
import sys
import time

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from stream_clf.cli.app import run

WORDS = ["red", "sun", "café", "Köln", "blue"]
LEVELS = ["plain", "a, b", 'the "best"', "two\nlines", "tab\there", "é"]
TABLES = "csv", "tsv", "jsonl"
N_CLASSES = 16  # more than the features, so that equal probabilities mean equal rows


class Bytewise(io.RawIOBase):
    """Gives one byte at a time, and lets the other threads take it."""

    def __init__(self, text):
        self._text = io.BytesIO(text)

    def readable(self):
        return True

    def readinto(self, buffer):
        time.sleep(2e-4)
        return self._text.readinto(memoryview(buffer)[:1])


def random_rows(rng, n_rows):
    return [
        {
            "x": rng.choice([rng.randrange(9), round(rng.uniform(0, 9), 2)]),
            "kind": rng.choice(LEVELS),
            "text": " ".join(rng.choices(WORDS, k=rng.randrange(1, 4))),
            "y": number % N_CLASSES,
        }
        for number in range(n_rows)
    ]


def text_of(rows, name, rng):
    end = rng.choice(["\n", "\r\n"])
    if name in ("csv", "tsv"):
        out, delimiter = io.StringIO(), "," if name == "csv" else "\t"
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=end)
        writer.writerows([rows[0], *(row.values() for row in rows)])
        text = out.getvalue()
    else:
        text = "".join(line_of(row, name) + end * rng.choice([1, 1, 2]) for row in rows)
    return rng.choice([text, text.rstrip()]).encode()


def line_of(row, name):
    pairs = f"1:{row['x']} {2 + LEVELS.index(row['kind'])}:1"
    return {
        "jsonl": json.dumps(row, ensure_ascii=False),
        "fasttext": f"__label__{row['y']} {row['text']}",
        "svmlight": f"{row['y']} {pairs}",
        "vw": f"{row['y']} | {pairs}",
    }[name]


def dense(data):
    X = data.to_dask()[0].compute()
    return X.toarray() if hasattr(X, "toarray") else X


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.parametrize("name", [*TABLES, "fasttext", "svmlight", "vw"])
def test_a_file_a_pipe_and_a_frame_give_the_same_rows(name, seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, file = random.Random(seed), tmp_path / f"rows.{name}"
    file.write_bytes(text_of(random_rows(rng, 200), name, rng))
    options = {"label": "y", "text": ["text"]} if name in TABLES else {}
    model = sc.MultinomialNB().fit(sc.open_dataset(file, **options))
    assert model.n_features_in_ < N_CLASSES
    sc.save(model, "m.sclf")

    rows = random_rows(rng, 12)
    file.write_bytes(text_of(rows, name, rng))
    X = dense(sc.open_dataset(file, like=model))
    if name == "fasttext":
        assert X.sum(axis=1).tolist() == [len(row["text"].split()) for row in rows]
    else:
        assert X[:, 0].tolist() == [row["x"] for row in rows]
    if name in TABLES:
        np.testing.assert_array_equal(dense(sc.open_dataset(pd.DataFrame(rows), like=model)), X)

    pipe = io.BufferedReader(Bytewise(file.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert run(["predict", "m.sclf", "-", "--format", name, "--proba", "-o", "p.csv"]) == 0
    found = pd.read_csv("p.csv").iloc[:, 1:]
    np.testing.assert_allclose(found, model.predict_proba(X), rtol=1e-9)


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.txt"])
def test_fasttext_lines_are_learnt_under_any_name(name, tmp_path):
    (file := tmp_path / name).write_text("__label__a red, sun\n__label__b blue sea\n" * 3)
    model = sc.MultinomialNB().fit(sc.open_dataset(file))
    counts = model.feature_count_.copy()
    sc.learn(model, file)
    np.testing.assert_array_equal(model.feature_count_, 2 * counts)
