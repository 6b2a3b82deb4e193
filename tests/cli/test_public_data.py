"""Every public file, from raw to an evaluated model."""

import dask
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import diags_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

import stream_clf as sc

ADULT = "--label-map '>50K.=>50K' --label-map '<=50K.=<=50K'"
TEXT = "--label 1 --text 2"
HELD_OUT = {
    "bank/bank.csv": "--label y",
    "criteo/train.txt": "--label 1",
    "titanic/titanic.csv": "--label Survived --drop PassengerId,Ticket --text Name",
    "sms-spam/SMSSpamCollection": TEXT,
    "reference/saheart.csv": "--label chd --drop row.names",
    "reference/vowel.csv": "--label y --drop row.names --drop is_train",
    "reference/wdbc.csv": "--label diagnosis --drop id",
    "svmlight/heart_scale": "",
    "svmlight/letor_head.txt": "",
}
PAIRS = [
    ("rcv1-sample/train.vw.gz", "rcv1-sample/test.vw.gz", "", "accuracy", 0.8),
    ("reuters-r8/train.tsv.gz", "reuters-r8/test.tsv.gz", TEXT, "accuracy", 0.94),
    ("svmlight/a9a", "svmlight/a9a.t", "", "accuracy", 0.84),
    ("svmlight/dna.scale", "svmlight/dna.scale.t", "", "accuracy", 0.93),
    ("svmlight/yeast_train.txt.gz", "svmlight/yeast_test.txt.gz", "", "micro_f1", 0.6),
]


@pytest.fixture(autouse=True)
def _data(sh, public_data, tmp_path):
    (tmp_path / "data").symlink_to(public_data)


@pytest.mark.parametrize(("file", "flags"), HELD_OUT.items())
def test_single_files(sh, file, flags):
    fit = sh.json(f"fit data/{file} {flags} --model logistic --holdout 0.3 -o m.sclf")
    sh(f"convert data/{file} {flags} -o s.zarr")
    data = sc.open_dataset("s.zarr")
    used = np.delete(np.arange(data.n_features), data.schema.reference_columns)
    (X, y), (X_test, y_test) = (dask.compute(*side.to_dask()) for side in data.split(0.3))
    numbers = [feature for column in data.schema.inputs for feature in column.numbers]
    scales = np.ones(data.n_features)
    if numbers:
        scales[numbers] = StandardScaler(with_mean=False).fit(X[:, numbers]).scale_
    X, X_test = ((rows @ diags_array(1 / scales))[:, used] for rows in (X, X_test))
    reference = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000)
    probabilities = reference.fit(X, y).predict_proba(X_test)
    # With several classes, the AUC is the mean of each class against the rest.
    ranked = reference.classes_[1:] if len(reference.classes_) == 2 else reference.classes_
    truth = y_test[:, None] == ranked
    auc = roc_auc_score(truth, probabilities[:, -len(ranked) :])
    assert fit["holdout"]["roc_auc"] == pytest.approx(auc, abs=1e-4)
    loss = log_loss(y_test, probabilities, labels=reference.classes_)
    assert fit["holdout"]["log_loss"] == pytest.approx(loss, rel=1e-4)
    assert sh.json(f"evaluate m.sclf data/{file}")["n_rows"] == (
        fit["n_rows"] + fit["holdout"]["n_rows"]
    )


@pytest.mark.parametrize(("train", "test", "flags", "metric", "least"), PAIRS)
def test_pairs_of_files(sh, train, test, flags, metric, least):
    model = "multinomial-nb" if flags else "logistic"
    sh(f"fit data/{train} {flags} --model {model} -o m.sclf")
    assert sh.json(f"evaluate m.sclf data/{test} {flags}")[metric] > least


def test_rcv1_from_a_store(sh):
    assert "1,000 rows" in sh("convert data/rcv1-sample/train.svm.bz2 -o train.zarr").out
    sh("fit train.zarr --model logistic -p C=10 -o model.sclf --memory 100MB")
    assert "0.8780" in sh("evaluate model.sclf data/rcv1-sample/test.svm.bz2").out
    header, *rows = sh("predict model.sclf data/rcv1-sample/test.svm.bz2").out.splitlines()
    assert (header, len(rows), set(rows)) == ("prediction", 500, {"-1", "1"})


def test_bank_scores_a_new_file(sh):
    sh("fit data/bank/bank-full.csv.gz --label y --drop duration --model logistic -o bank.sclf")
    new = pd.read_csv("data/bank/bank.csv", sep=";").drop(columns="y").iloc[:, ::-1]
    new.to_csv("new.csv", index_label="id")
    sh("predict bank.sclf new.csv --keep id -o scores.parquet")
    scores = pd.read_parquet("scores.parquet")
    assert list(scores) == ["prediction", "id"]
    assert scores["id"].astype(int).tolist() == list(range(4521))
    assert "poutcome=success" in sh("info bank.sclf").out


def test_newsgroups(sh):
    flags = f"{TEXT} --tfidf --sublinear-tf --model svm -p tol=0.01"
    sh(f"fit data/20newsgroups/train.tsv.gz {flags} -o news.sclf")
    result = sh.json("evaluate news.sclf data/20newsgroups/test.tsv.gz")
    assert result["accuracy"] == pytest.approx(0.852, abs=0.003)


def test_mnist(sh):
    def files(part):
        stem = f"data/mnist/{part}"
        return f"{stem}-images-idx3-ubyte.gz --labels-file {stem}-labels-idx1-ubyte.gz"

    sh(f"fit {files('train')} --divide 255 --model lda -o digits.sclf")
    assert sh.json(f"evaluate digits.sclf {files('t10k')}")["accuracy"] == pytest.approx(0.8730)
    one_epoch = "-p max_iter=1 -p tol=none -p shuffle=false"
    sh(f"fit {files('train')} --divide 255 --classes 8,9 --model perceptron {one_epoch} -o p.sclf")
    assert sh.json(f"evaluate p.sclf {files('t10k')}")["confusion"] == [[926, 48], [10, 999]]


@pytest.mark.slow
def test_mnist_through_a_kernel(sh):
    train, test = (
        f"data/mnist/{part}-images-idx3-ubyte.gz "
        f"--labels-file data/mnist/{part}-labels-idx1-ubyte.gz"
        for part in ("train", "t10k")
    )
    sh(f"fit {train} --divide 255 --pca 40 --nystroem 1300 --model lda --memory 500MB -o k.sclf")
    assert sh.json(f"evaluate k.sclf {test}")["accuracy"] >= 0.97


def test_adult(sh):
    sh("fit data/adult/adult.data --label 15 --drop 3,5 --model logistic -o adult.sclf")
    evaluate = "evaluate adult.sclf data/adult/adult.test"
    assert "--label-map" in sh.refusal(evaluate)
    result = sh.json(f"{evaluate} {ADULT} --loss-matrix '0,1;5,0' --threshold 0.5")
    figures = [result[name] for name in ("accuracy", "roc_auc", "log_loss")]
    assert figures == pytest.approx([0.8523, 0.9051, 0.3180], abs=0.003)
    assert result["cost"] == pytest.approx(8620, rel=0.005)
    cheapest = sh.json(f"{evaluate} {ADULT} --loss-matrix '0,1;5,0'")
    assert cheapest["cost"] == pytest.approx(5220, rel=0.005)


def test_saheart_table(sh):
    flags = "--label chd --drop row.names,adiposity,typea --model logistic -p C=inf"
    sh(f"fit data/reference/saheart.csv {flags} -o m.sclf")
    words = " ".join(sh("info m.sclf").out.split())
    assert "famhist=Present 0.939185 0.224874" in words
    assert "Log-likelihood -241.587016" in words
