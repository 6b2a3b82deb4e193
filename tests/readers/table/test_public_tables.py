"""Real tables, with options only for their labels and roles."""

import gzip

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.naive_bayes import MultinomialNB

from tests.tables import encoded


@pytest.mark.parametrize(
    ("name", "label", "n_rows", "n_classes"),
    [
        ("bank/bank-full.csv.gz", "y", 45_211, 2),
        ("bank/bank.csv", "y", 4521, 2),
        ("criteo/train.txt", 1, 1000, 2),
        ("reference/saheart.csv", "chd", 462, 2),
        ("reference/vowel.csv", "y", 990, 11),
        ("reference/wdbc.csv", "diagnosis", 569, 2),
        ("reuters-r8/train.tsv.gz", 1, 5485, 8),
        ("reuters-r8/test.tsv.gz", 1, 2189, 8),
        ("titanic/titanic.csv", "Survived", 891, 2),
    ],
)
def test_every_row_is_read(name, label, n_rows, n_classes, public_data):
    result = encoded(public_data / name, label=label)
    assert (len(result.y), len(set(result.y))) == (n_rows, n_classes)


def texts_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [line.decode().partition("\t")[2] for line in file]


@pytest.mark.parametrize("ngrams", [1, 2])
def test_sms_counts_equal_count_vectorizer(ngrams, public_data):
    path = public_data / "sms-spam/SMSSpamCollection"
    result = encoded(path, label=1, ngrams=ngrams, char_ngrams=False)  # a few letters are Chinese
    oracle = CountVectorizer(ngram_range=(1, ngrams))
    assert (result.matrix != oracle.fit_transform(texts_of(path))).nnz == 0
    assert result.names == list(oracle.get_feature_names_out())


def test_sms_runs_of_characters_equal_char_wb(public_data):
    path = public_data / "sms-spam/SMSSpamCollection"
    result = encoded(path, label=1, quote="", char_ngrams=(2, 5))
    oracle = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5))
    assert (result.matrix != oracle.fit_transform(texts_of(path))).nnz == 0


def test_20_newsgroups(public_data):
    folder, oracle = public_data / "20newsgroups", CountVectorizer()
    train = encoded(folder / "train.tsv.gz", label=1, text=[2])
    assert (train.matrix != oracle.fit_transform(texts_of(folder / "train.tsv.gz"))).nnz == 0
    assert train.names == list(oracle.get_feature_names_out())
    test = encoded(folder / "test.tsv.gz", like=train)
    accuracy = MultinomialNB().fit(train.matrix, train.y).score(test.matrix, test.y)
    assert accuracy == pytest.approx(0.7989, abs=1e-4)


def test_adult(public_data):
    train = encoded(public_data / "adult/adult.data", label=15, drop=[3, 5])
    undotted = {">50K.": ">50K", "<=50K.": "<=50K"}
    test = encoded(public_data / "adult/adult.test", like=train, label_map=undotted)
    assert (len(train.y), len(test.y)) == (32_561, 16_281)
    X, numeric = train.X, np.array([name.count("=") == 0 for name in train.names])
    mean, scale = np.where(numeric, X.mean(axis=0), 0), np.where(numeric, X.std(axis=0), 1)
    X, X_test = (
        np.delete((rows - mean) / scale, train.data.schema.reference_columns, axis=1)
        for rows in (X, test.X)
    )
    model = LogisticRegression(solver="newton-cholesky").fit(X, train.y)
    chances = model.predict_proba(X_test)[:, 1]
    figures = model.score(X_test, test.y), roc_auc_score(test.y, chances), log_loss(test.y, chances)
    assert figures == pytest.approx((0.8523, 0.9051, 0.3180), abs=3e-4)
