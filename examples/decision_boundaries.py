"""Draw the boundary of every model in two dimensions, without and with quadratic features.

One synthetic class curls round the other, so no line parts them. Given the squares and the product
of the two columns as well, the linear models draw conics. The naive Bayes models of counts and
bits are made for text, and it shows.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import BLUE, ORANGE, save, scatter, start
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import stream_clf as sc

options = start(__doc__)
random = np.random.default_rng(0)
y = np.arange(300) % 2
angle = random.uniform(-0.6, np.pi + 0.2, len(y))
arc = 0.33 * np.column_stack([np.cos(angle), np.sin(angle)])
X = np.clip(random.normal([0.5, 0.43], 0.06, (len(y), 2)) + arc * y[:, None], 0, 1)

epochs = {"max_iter": 20, "tol": None}
standardised = [
    sc.NearestCentroid(),
    sc.KNeighborsClassifier(),
    sc.GaussianNB(),
    sc.LinearDiscriminantAnalysis(),
    sc.QuadraticDiscriminantAnalysis(),
    sc.RidgeClassifier(),
    sc.LogisticRegression(),
    sc.ProbitRegression(),
    sc.LinearSVM(),
    sc.Perceptron(average=True, **epochs),
    sc.SGDLogisticRegression(alpha=0.01, **epochs),
    sc.PegasosSVM(alpha=0.01, **epochs),
    sc.DynamicLogisticRegression(),
    sc.AdditiveClassifier(),
    sc.BoostedTreesClassifier(),
]
non_negative = [sc.MultinomialNB(), sc.ComplementNB(), sc.BernoulliNB(binarize=0.5)]

ticks = np.linspace(0, 1, 30 if options.small else 300)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)


def draw(ax, title, *steps):
    """Fit a pipeline of the steps, shade its decisions, and return its training accuracy."""
    pipeline = clone(make_pipeline(*steps)).fit(X, y)
    decisions = pipeline.predict(grid).reshape(len(ticks), -1)
    accuracy = pipeline.score(X, y)
    ax.contourf(ticks, ticks, decisions, [-0.5, 0.5, 1.5], colors=[BLUE, ORANGE], alpha=0.2)
    scatter(ax, X, y, size=5)
    ax.set_title(f"{title}: {accuracy:.0%} fitted", fontsize=9)
    ax.set_axis_off()
    return accuracy


print("Accuracy on the training rows")
figure = plt.figure(figsize=(13, 15))
plain, quadratic = {}, {}
for panel, model in zip(figure.subfigures(6, 3).flat, standardised + non_negative, strict=False):
    name = type(model).__name__
    scaler = [sc.features.StandardScaler()] if model in standardised else []
    left, right = panel.subplots(1, 2)
    plain[name] = draw(left, "Plain", *scaler, model)
    quadratic[name] = draw(right, "Quadratic", *scaler, sc.features.QuadraticFeatures(), model)
    panel.suptitle(name, fontweight="bold")
    print(f"{name:30} {plain[name]:4.0%} plain, {quadratic[name]:4.0%} quadratic")
save(figure, options)
