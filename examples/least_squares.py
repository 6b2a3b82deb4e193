"""Why least squares fails as a classifier: it punishes points for being too right.

Synthetic points are added far on the correct side of the boundary. Their log loss and hinge loss
are next to nothing, so those boundaries stay. Their squared error is huge, so least squares turns
its boundary to shrink it, and gets near points wrong.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import GREEN, GREY, save, scatter, start

import stream_clf as sc

options = start(__doc__)
random = np.random.default_rng(0)
y = np.arange(120) % 2
X = random.normal(size=(len(y), 2)) @ [[0.9, 0.7], [-0.35, 0.45]] + np.outer(y, [1.8, -1.8])
X_far = np.vstack([X, random.normal([11, -6], 0.6, (30, 2))])
y_far = np.append(y, np.ones(30, int))

models = {
    "Least squares": (sc.RidgeClassifier(alpha=0), "crimson"),
    "Logistic": (sc.LogisticRegression(), GREEN),
    "SVM": (sc.LinearSVM(), "black"),
}
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.3))


def draw(ax, title, X, y):
    """Fit each model, draw its boundary, and return its count of mistakes."""
    scatter(ax, X, y)
    mistakes = {}
    for name, (model, colour) in models.items():
        mistakes[name] = int((model.fit(X, y).predict(X) != y).sum())
        (w1, w2), b = model.coef_.ravel(), model.intercept_.item()
        ax.axline(
            (0, -b / w2), slope=-w1 / w2, color=colour, label=f"{name}: {mistakes[name]} wrong"
        )
    ax.set(title=title, xlim=(-4, 13), ylim=(-8, 4))
    ax.legend(loc="lower left", bbox_to_anchor=(0.1, 0))
    print(f"{title}, mistakes:", ", ".join(f"{name} {n}" for name, n in mistakes.items()))
    return mistakes


before = draw(left, "Two classes", X, y)
after = draw(middle, "With far, correct points", X_far, y_far)

margin = np.linspace(-2, 3.5, 500)
right.plot(margin, (1 - margin) ** 2, color="crimson", label="Squared error")
right.plot(margin, np.log2(1 + np.exp(-margin)), color=GREEN, label="Log loss, in bits")
right.plot(margin, np.maximum(0, 1 - margin), color="black", label="Hinge")
right.plot(margin, margin < 0, color=GREY, linestyle="--", label="Mistake")
right.set(title="The losses", xlabel="Margin: y (w·x + b), with y = ±1", ylim=(-0.1, 5))
right.legend(loc="upper center")
save(figure, options)
