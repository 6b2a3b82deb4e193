"""Classify the Reuters RCV1 news stories, from your own svmlight files.

    python examples/rcv1.py TRAIN TEST

The files may be compressed. Each is parsed once, into a store. Then hinge loss and log loss are
each minimised twice: exactly, and by five epochs of stochastic gradient descent. The test errors
are close, because the last digits of the optimum matter little to new rows.
"""

import time

import matplotlib.pyplot as plt
from common import BLUE, ORANGE, save, start

import stream_clf as sc

options = start(__doc__, train="the training rows, as svmlight", test="the test rows, likewise")
train = sc.convert(options.train, options.out / "rcv1-train.zarr", format="svmlight")
test = sc.convert(options.test, options.out / "rcv1-test.zarr", format="svmlight", like=train)
print(train, test, sep="\n")

# C multiplies the sum of the losses and alpha goes with their mean, so alpha = 1 / (C n).
epochs = {"max_iter": 5, "tol": None}
models = {
    "SVM, exact": sc.LinearSVM(C=1),
    "SVM, Pegasos": sc.PegasosSVM(alpha=1 / train.n_rows, **epochs),
    "Logistic, exact": sc.LogisticRegression(C=10),
    "Logistic, SGD": sc.SGDLogisticRegression(alpha=1 / (10 * train.n_rows), **epochs),
}
errors, passes = {}, {}
for name, model in models.items():
    began = time.perf_counter()  # the very first run includes compiling
    model.fit(train)
    seconds = time.perf_counter() - began
    errors[name], passes[name] = 1 - model.score(test), model.n_passes_
    print(f"{name:16} error {errors[name]:.2%}, {passes[name]} passes, {seconds:.1f} s")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), sharey=True)
for ax, figures, style in (left, errors, "{:.2%}"), (right, passes, "{:.0f}"):
    bars = ax.barh(list(figures), list(figures.values()), color=[BLUE, ORANGE])
    ax.bar_label(bars, fmt=style, padding=3)
    ax.set_xticks([])
    ax.margins(x=0.15)
    ax.spines.bottom.set_visible(False)
left.invert_yaxis()
left.set_title(f"Error on {test.n_rows:,} rows")
right.set_title(f"Passes over {train.n_rows:,} rows")
save(figure, options)
