"""Draw the margin and the support vectors of the SVM, on synthetic points.

The hard margin (C = inf) is the widest empty street between the classes, and the few points on
its kerbs fix it alone. A lower C widens the street, and lets points into it at a price.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save, scatter, start

import stream_clf as sc

options = start(__doc__)
y = np.arange(80) % 2
X = np.random.default_rng(0).normal(size=(len(y), 2)) + np.outer(y, [4, 3])
models = [sc.LinearSVM(C=C).fit(X, y) for C in (np.inf, 0.3, 0.02)]

across, up = np.meshgrid([-3, 7], [-3.5, 6.5])  # a plane needs only its corners
corners = np.column_stack([across.ravel(), up.ravel()])

figure, axes = plt.subplots(1, 3, figsize=(12, 4.3))
for ax, model in zip(axes, models, strict=True):
    scores = model.decision_function(corners).reshape(2, 2)
    ax.contourf(across, up, scores, [-1, 1], colors="0.93")
    ax.contour(across, up, scores, [-1, 0, 1], colors="k", linestyles=[":", "-", ":"], linewidths=1)
    scatter(ax, X, y, size=20)
    ax.scatter(*X[model.support_].T, s=90, facecolors="none", edgecolors="k")
    title = f"C = {model.C:g}: margin {model.margin_:.2f}, {len(model.support_)} support vectors"
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    print(title)
save(figure, options)
