"""Published results, and scikit-learn's, on public data."""

import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn import naive_bayes
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

import stream_clf as sc


def test_vowel_errors_are_those_of_the_elements_of_statistical_learning(public_data):
    table = pd.read_csv(public_data / "reference" / "vowel.csv")
    sides = [(side.filter(like="x."), side.y) for _, side in table.groupby(table.is_train == 0)]
    for model, errors in (
        (sc.LinearDiscriminantAnalysis(), [167, 257]),
        (sc.QuadraticDiscriminantAnalysis(), [6, 244]),
    ):
        model.fit(*sides[0])
        assert [(model.predict(X) != y).sum() for X, y in sides] == errors


@pytest.mark.filterwarnings("error::stream_clf.errors.DataWarning")
def test_mnist(public_data):
    def read(name, header):
        content = gzip.decompress((public_data / "mnist" / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    train, test = (
        (
            read(f"{s}-images-idx3", 16).reshape(-1, 784) / np.float32(255),
            read(f"{s}-labels-idx1", 8),
        )
        for s in ("train", "t10k")
    )
    assert sc.LinearDiscriminantAnalysis().fit(*train).score(*test) == pytest.approx(0.8730)
    quadratic = sc.QuadraticDiscriminantAnalysis(reg_param=0.1)
    assert quadratic.fit(*train).score(*test) == pytest.approx(0.9570)


def test_20_newsgroups(public_data):
    def read(name):
        with gzip.open(public_data / "20newsgroups" / name, "rt", encoding="utf-8") as lines:
            return zip(*(line.split("\t", 1) for line in lines), strict=True)

    (labels, texts), (test_labels, test_texts) = read("train.tsv.gz"), read("test.tsv.gz")
    words = CountVectorizer()
    X, test = words.fit_transform(texts), words.transform(test_texts)
    for alpha, accuracy in (1, 0.7989), (0.01, 0.8261):
        model = sc.MultinomialNB(alpha=alpha).fit(X, labels)
        assert model.score(test, test_labels) == pytest.approx(accuracy, abs=5e-5)


@pytest.mark.parametrize("name", ["svmlight/a9a", "rcv1-sample/train.svm.bz2"])
def test_naive_bayes_equals_scikit_learns(public_data, name):
    X, y = load_svmlight_file(public_data / name)
    ours, theirs = sc.MultinomialNB().fit(X, y), naive_bayes.MultinomialNB().fit(X, y)
    np.testing.assert_allclose(ours.feature_log_prob_, theirs.feature_log_prob_, rtol=1e-12)
    np.testing.assert_allclose(ours.class_log_prior_, theirs.class_log_prior_, rtol=1e-12)
