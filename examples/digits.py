"""Tell handwritten 8s from 9s in four ways, from memorising to learning.

A look-up table is perfect on the images that it has seen, and can only guess at new ones. The
nearest neighbour answers with the most similar image instead. The nearest centroid keeps just the
mean of each class, and the perceptron one weight for each pixel.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save, start
from sklearn.datasets import load_digits

import stream_clf as sc

options = start(__doc__)
X, y = load_digits(return_X_y=True)
X, y = X[y >= 8] / 16, y[y >= 8]
train, test = (X[:180], y[:180]), (X[180:], y[180:])


class LookUpTable:
    def fit(self, X, y):
        self.labels = {image.tobytes(): label for image, label in zip(X, y, strict=True)}
        self.guess = np.bincount(y).argmax()
        return self

    def score(self, X, y):
        return np.mean([self.labels.get(image.tobytes(), self.guess) for image in X] == y)


centroid, perceptron = sc.NearestCentroid(), sc.Perceptron(max_iter=100)
models = {
    "Look-up table": LookUpTable(),
    "Nearest neighbour": sc.KNeighborsClassifier(n_neighbors=1),
    "Nearest centroid": centroid,
    "Perceptron": perceptron,
}
seen, new = {}, {}
for name, model in models.items():
    model.fit(*train)
    seen[name], new[name] = model.score(*train), model.score(*test)
    print(f"{name:18} {seen[name]:6.1%} of the training images, {new[name]:.1%} of new ones")

figure, axes = plt.subplot_mosaic("AAAA;....;BCDE", figsize=(9, 6.5), height_ratios=[3, 0.2, 2])
ax, places = axes.pop("A"), np.arange(len(models))
for shift, scores, label in (-0.2, seen, "Training images"), (0.2, new, "New images"):
    ax.bar_label(ax.bar(places + shift, list(scores.values()), 0.4, label=label), fmt="{:.1%}")
ax.set(xticks=places, xticklabels=list(models), ylabel="Accuracy", ylim=(0, 1.08))
ax.yaxis.set_major_formatter("{x:.0%}")
figure.legend(loc="outside upper center", ncols=2)

eight, nine = centroid.centroids_
images = {  # blue speaks for 8, and red for 9
    "The mean 8": -eight,
    "The mean 9": nine,
    "Their difference": nine - eight,
    "The perceptron's weights": perceptron.coef_,
}
for ax, (title, image) in zip(axes.values(), images.items(), strict=True):
    ax.imshow(image.reshape(8, 8) / np.abs(image).max(), cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set_title(title)
    ax.set_axis_off()
save(figure, options)
