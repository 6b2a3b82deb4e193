import io
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import stream_clf as sc
from tests.catalog import MODELS

FIT = "fit both.csv --label late -o m.sclf"


def predictions(sh, line):
    return pd.read_csv(io.StringIO(sh(f"predict {line}").out))


def scores(sh, model):
    return predictions(sh, f"{model} both.csv --scores")["score"].to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_fitted_shown_and_used(sh, days, scratch, name):
    assert MODELS[name] in sh(f"{FIT} --model {name} {'-p shrinkage=oas' * (name == 'qda')}").out
    assert not os.listdir(scratch)
    assert sh.json("info m.sclf --verify")["model"] == name
    assert "2: no, yes" in sh("info m.sclf").out
    right = predictions(sh, "m.sclf both.csv")["prediction"] == days["late"]
    assert sh.json("evaluate m.sclf both.csv")["accuracy"] == pytest.approx(right.mean())


def test_probabilities_are_scikit_learns(sh, days):
    sh(f"{FIT} --drop shop --model logistic -p C=0.1 -p 'class_weight={{yes:3}}' -p max_iter=1e3")
    X = StandardScaler().fit_transform(days[["amount", "items"]])
    oracle = LogisticRegression(C=0.1, class_weight={"yes": 3}, tol=1e-10).fit(X, days["late"])
    found = predictions(sh, "m.sclf both.csv --proba --label late --keep shop")
    np.testing.assert_allclose(found["proba_yes"], oracle.predict_proba(X)[:, 1], atol=1e-4)
    assert found["shop"].equals(days["shop"])
    for flag, least in (("--threshold 0.8", 0.8), ("--loss-matrix '0,1;4,0'", 0.2)):
        decided = predictions(sh, f"m.sclf both.csv {flag}")["prediction"]
        assert decided.eq("yes").equals(found["proba_yes"] >= least)


@pytest.mark.slow
def test_a_store_is_appended_to_described_and_verified(sh, days):
    sh("convert monday.csv --label late --keep items -o s.zarr --shuffle")
    store = sh.json("convert tuesday.csv --keep items -o s.zarr --append")
    assert store["class_counts"] == days["late"].value_counts().sort_index().tolist()
    assert sh.json("info s.zarr --verify") == store | {"verified": True}
    assert "3 levels" in sh("info s.zarr").out
    sh("fit s.zarr --model knn -o m.sclf")
    assert sh.json("info m.sclf --verify")["training_store"].endswith("s.zarr")
    assert list(predictions(sh, "m.sclf s.zarr --keep items")) == ["prediction", "items"]


def test_the_holdout_is_that_of_split(sh, days):
    result = sh.json(f"{FIT} --model lda --holdout 0.25 --seed 3")
    train, test = sc.open_dataset("both.csv", label="late").split(0.25, 3)
    expected = sc.evaluate(sc.LinearDiscriminantAnalysis().fit(train), test)
    assert result["holdout"] == expected.to_dict()


def test_calibration_gives_an_svm_probabilities(sh, days):
    assert "Duality gap" in sh(f"{FIT} --model svm --standardize").out
    assert "--calibrate" in sh.refusal("predict m.sclf both.csv --proba")
    assert "Log loss, Brier score: not defined" in sh("evaluate m.sclf both.csv").out
    sh(f"{FIT} --model svm --standardize --calibrate")
    result = sh.json("evaluate m.sclf both.csv")
    assert result["log_loss"] < result["baseline"]["log_loss"]
    assert sh.json("info m.sclf")["top_features"]["yes"][0][0] == "amount"


def test_a_model_remembers_its_labels(sh, days):
    sh("fit both.csv --label shop --classes web,north --positive web --model lda -o m.sclf")
    for repeated in ("", "--classes north,web --positive web"):
        confusion = sh.json(f"evaluate m.sclf both.csv {repeated}")["confusion"]
        assert np.sum(confusion, axis=1).tolist() == [sum(days.shop == s) for s in ("north", "web")]
    assert "not web" in sh("evaluate m.sclf both.csv").out
    assert "--positive web" in sh.refusal("evaluate m.sclf both.csv --positive north")


def test_a_label_may_be_spelled_as_in_the_file(sh):
    Path("a.svm").write_text("+1 1:1\n-1 2:1\n+1 1:2\n2 2:3\n")
    view = sh.json("fit a.svm --positive +1 --model centroid -o m.sclf")["label_view"]
    assert view == {"positive": 1}


@pytest.mark.parametrize("steps", ["", "--standardize --quadratic"])
def test_the_daily_update_works_both_ways(sh, days, steps):
    sh(f"fit monday.csv --label late --model gaussian-nb -p var_smoothing=0.01 {steps} -o a.sclf")
    sh("fit tuesday.csv --resume a.sclf -o resumed.sclf")
    sh("fit both.csv --like a.sclf -o whole.sclf")
    repeated = f"--label late --model gaussian-nb -p var_smoothing=0.01 {steps}"
    for flags in ("", repeated):
        sh(f"fit tuesday.csv --like a.sclf {flags} -o b.sclf")
        sh("merge a.sclf b.sclf -o merged.sclf")
        np.testing.assert_allclose(scores(sh, "merged.sclf"), scores(sh, "whole.sclf"))
    np.testing.assert_allclose(scores(sh, "resumed.sclf"), scores(sh, "whole.sclf"))
    assert not np.allclose(scores(sh, "a.sclf"), scores(sh, "whole.sclf"))


def test_a_day_of_one_class_can_be_merged(sh, days):
    days[days["late"] == "no"].to_csv("quiet.csv", index=False)
    sh("fit monday.csv --label late --model multinomial-nb -o a.sclf")
    sh("fit quiet.csv --like a.sclf -o b.sclf")
    sh("merge a.sclf b.sclf -o merged.sclf")
    sh("fit monday.csv quiet.csv --like a.sclf -o whole.sclf")
    np.testing.assert_allclose(scores(sh, "merged.sclf"), scores(sh, "whole.sclf"))


@pytest.mark.slow
def test_an_online_model_resumes_exactly(sh, days):
    flags = "--model sgd-logistic -p max_iter=1 -p tol=none --checkpoint state"
    assert "Progressive" in sh(f"fit monday.csv --label late {flags} -o m.sclf").out
    expected = sc.load("m.sclf")
    expected.partial_fit(sc.open_dataset("tuesday.csv", like=expected))
    sh(f"fit tuesday.csv --resume m.sclf {flags} -o m.sclf")
    np.testing.assert_array_equal(sc.load("m.sclf").coef_, expected.coef_)
    assert not os.path.exists("state")


def test_cv_reports_the_grid_and_saves_the_best(sh, days):
    line = "cv both.csv --label late --model multinomial-nb --grid alpha=1,1000 --folds 3"
    result = sh.json(f"{line} -p fit_prior=false -o best.sclf")
    data, grid = sc.open_dataset("both.csv", label="late"), {"alpha": [1, 1000]}
    expected = sc.cross_validate(sc.MultinomialNB(fit_prior=False), data, 3, grid)
    assert result == expected.to_dict()
    assert sc.load("best.sclf").get_params() == expected.best_model.get_params()
    assert "3 folds of 400 rows, 2 passes" in sh(line).out


def test_compare_says_why_it_left_a_model_out(sh, days):
    line = "compare both.csv --label late --models lda,logistic,svm --scoring log_loss"
    result = sh.json(f"{line} --standardize -o best.sclf")
    assert list(result["left_out"]) == ["svm"]
    assert sh.json("info best.sclf")["model"] == result["ranking"][0]["name"]
    assert "svm  It has no probabilities" in sh(line).out


def test_a_report_and_a_test_set_of_one_class(sh, days):
    days[days["late"] == "no"].to_csv("quiet.csv", index=False)
    sh(f"{FIT} --model logistic")
    assert "All rows are of one class" in sh("evaluate m.sclf quiet.csv --report r.html").out
    assert "LogisticRegression" in Path("r.html").read_text()


@pytest.mark.slow
def test_many_classes_fit_a_page(sh):
    sc.write_dataset("s.zarr", sc.synthetic.rcv1_shaped(3000, 500, "topic"))
    sh("fit s.zarr --model multinomial-nb -o m.sclf")
    for line in ("info s.zarr", "info m.sclf", "evaluate m.sclf s.zarr"):
        short, whole = (sh(f"{line} {flag}").out.splitlines() for flag in ("", "--all"))
        assert len(short) < 50 < 100 < len(whole)
        assert max(map(len, short)) <= 100


@pytest.mark.parametrize("on_terminal", [False, True])
def test_names_stay_text(sh, days, monkeypatch, on_terminal):
    days.columns = ["[/bold]a\x1b[2J", ":smile:", "shop\x07", "late"]
    days.replace({"yes": "[red]y\x1b]0;x\x07", "web": "w\u202e\x9b"}).to_csv("x.csv", index=False)
    monkeypatch.setenv("TERM", "dumb")  # so that we send no escape sequences of our own
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    lines = ["convert x.csv --label late -o s.zarr", "info s.zarr"]
    lines += ["fit s.zarr --model logistic -o m.sclf", "info m.sclf", "evaluate m.sclf x.csv"]
    for line in lines + ["predict m.sclf x.csv"] * on_terminal:
        _, out, err = sh(line)
        assert (out + err).replace("\n", "").isprintable()
        assert r"[red]y\x1b]0;x\x07" in out
    assert ":smile:" in sh("info m.sclf").out


def test_a_warning_is_one_line(sh, days):
    _, out, err = sh(f"{FIT} --model logistic -p max_iter=1")
    assert err.splitlines()[-1].startswith("warning: LogisticRegression did not converge")
    assert ".py" not in err
    assert "did not converge in 1 iteration" in out


@pytest.mark.slow
def test_on_a_cluster(sh, days, cluster):
    sh(f"{FIT} --model lda")
    there = f"--scheduler {cluster.scheduler_address}"
    sh(f"fit both.csv --label late --model lda -o there.sclf {there}")
    found = predictions(sh, f"there.sclf both.csv --scores {there}")["score"]
    np.testing.assert_allclose(found, scores(sh, "m.sclf"))


@pytest.mark.slow
def test_the_demo_leaves_nothing(sh, scratch):
    out = sh("demo").out
    accuracies = [float(line.split()[1]) for line in out.splitlines() if "  Accuracy" in line]
    assert len(accuracies) == 4
    assert min(accuracies) > 0.85
    assert "--model additive" in out and "$ stream-clf learn" in out
    assert os.listdir() == os.listdir(scratch) == []


def test_generated_files_are_read_by_other_libraries(sh):
    sh("generate loans --rows 100001 -o loans.csv")  # more than one block
    loans = pd.read_csv("loans.csv", parse_dates=["issued"])
    assert loans["id"].tolist() == [*range(1, 100_002)]
    assert loans["issued"].is_monotonic_increasing and {*loans["defaulted"]} == {"yes", "no"}
    sh("generate documents --rows 50 --seed 3 -o documents.svm")
    _, y = load_svmlight_file("documents.svm")
    assert (y == sc.synthetic.rcv1_shaped(50, random_state=3).to_dask()[1].compute()).all()
    assert "End the file's name in .csv" in sh.refusal("generate loans -o loans.parquet")


@pytest.mark.slow
def test_an_additive_model_is_drawn_and_explained(sh, days):
    sh("fit both.csv --label late -m additive -p 'pairs=[[amount,shop]]' -o m.sclf")
    shown = sh("info m.sclf").out
    assert all(f"{name}, for yes" in shown for name in ("amount", "shop", "amount & shop"))
    assert sh.json("info m.sclf")["terms"][0]["name"] == "amount"
    sh("evaluate m.sclf both.csv --report r.html")
    with open("r.html") as page:
        assert 'alt="amount &amp; shop"' in page.read()
    assert sh("predict m.sclf both.csv --explain 1").out.startswith("prediction,reason_1,share_1\n")


def test_learn_makes_the_folder_of_its_predictions(sh, days):
    sh("learn both.csv --label late -o models/m.sclf --predictions answers/today.csv")
    assert len(pd.read_csv("answers/today.csv")) == len(days)


def test_a_resumed_stream_keeps_earlier_predictions(sh, days):
    sh("learn monday.csv --label late -o m.sclf --predictions p.csv")
    again = "learn tuesday.csv --resume m.sclf -o m.sclf --predictions"
    assert "p.csv holds earlier predictions" in sh.refusal(f"{again} p.csv")
    sh(f"{again} q.csv")
    assert len(pd.read_csv("p.csv")) + len(pd.read_csv("q.csv")) == len(days)
