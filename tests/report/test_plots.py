import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.metrics import average_precision_score, roc_auc_score

import stream_clf as sc


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_areas_under_the_drawn_curves_are_the_metrics(ax):
    y = np.arange(50_000) % 5 == 0
    scores = np.random.default_rng(0).normal(size=len(y)) + y
    evaluation = sc.evaluate_scores(y, scores)
    false, true = sc.report.plot_roc(evaluation, ax).lines[-1].get_data()
    assert len(false) < 2000
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(y, scores), abs=1e-3)
    line = sc.report.plot_precision_recall(evaluation, Figure().subplots()).lines[0]
    corners = line.get_path().vertices
    assert (np.diff(corners, axis=0) == 0).any(axis=1).all()  # steps, and no slopes
    area = -np.trapezoid(corners[:, 1], corners[:, 0])
    assert area == pytest.approx(average_precision_score(y, scores), abs=2e-3)


def test_the_model_plots_show_its_history_and_weights(ax):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = sc.LogisticRegression().fit(X, y == 2)
    drawn = sc.report.plot_learning_curve(model, ax).lines[0].get_ydata()
    assert list(drawn) == [step["objective"] for step in model.history_]
    bars = sc.report.plot_top_features(model, Figure().subplots())
    names = [label.get_text() for label in bars.get_yticklabels()]
    widths = dict(zip(names, [bar.get_width() for bar in bars.patches], strict=True))
    assert widths == pytest.approx(dict(X.std(ddof=0) * model.coef_[0]))


def test_top_features_are_those_of_the_positive_class(ax):
    X, y = load_iris(return_X_y=True)
    model = sc.LogisticRegression().fit(X, ["fraud" if k == 2 else "legit" for k in y])
    assert sc.report.plot_top_features(model, ax).get_title() == "fraud"


@pytest.mark.parametrize("plot", ["roc", "precision_recall", "confusion", "top_features"])
def test_dollar_signs_are_no_formula(ax, plot):
    X, y = load_iris(return_X_y=True)
    names = np.array([r"$\nonsense{$", r"\$a$ $b^$", "_under"])
    X = pd.DataFrame(X, columns=[*names, "$$"])
    model = sc.GaussianNB().fit(X, names[y])
    subject = model if plot == "top_features" else sc.evaluate(model, X, names[y])
    getattr(sc.report, f"plot_{plot}")(subject, ax).figure.draw_without_rendering()
    texts = ax.get_legend().get_texts() if ax.get_legend() else ax.get_yticklabels()
    shown = " ".join(text.get_text().replace(r"\$", "$") for text in texts)
    assert all(name in shown for name in names)


def test_a_plot_without_data_says_why(ax):
    evaluation = sc.evaluate_scores([1, 1], [-1.0, 2.0])
    with pytest.raises(ValueError, match="one class"):
        sc.report.plot_roc(evaluation, ax)
    with pytest.raises(ValueError, match="margins"):
        sc.report.plot_calibration(evaluation, ax)


def test_without_matplotlib_the_message_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        sc.report.write_report(tmp_path / "r.html", None, sc.evaluate_scores([0, 1], [-1, 1]))
