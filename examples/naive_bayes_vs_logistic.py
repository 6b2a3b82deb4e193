"""Naive Bayes learns sooner, and logistic regression learns more (Ng and Jordan, 2001).

Each synthetic row has 101 independent bits, each of which equals the label 58% of the time. The
best possible rule is their majority, so the Bayes error is a binomial tail. One bit is also
repeated. Naive Bayes takes its copies for fresh evidence, however many rows it sees. Logistic
regression learns to discount them, but needs more rows to learn anything.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import GREY, save, start
from scipy.stats import binom

import stream_clf as sc

N_BITS, AGREEMENT, N_COPIES = 101, 0.58, 6

options = start(__doc__)
sizes = [400, 10_000] if options.small else [50, 100, 200, 400, 800, 1500, 3000, 10_000, 30_000]
n_repeats = 3 if options.small else 12
random = np.random.default_rng(0)


def sample(n_rows):
    y = np.arange(n_rows) % 2
    bits = (random.random((n_rows, N_BITS)) < AGREEMENT) == y[:, None]
    return np.hstack([bits, *[bits[:, :1]] * N_COPIES]).astype(float), y


bayes_error = binom.cdf(N_BITS // 2, N_BITS, AGREEMENT)
test = sample(20_000)
models = {"Naive Bayes": sc.BernoulliNB(), "Logistic regression": sc.LogisticRegression(C=1000)}

errors = {name: np.empty((len(sizes), n_repeats)) for name in models}
for step, repeat in np.ndindex(len(sizes), n_repeats):
    train = sample(sizes[step])
    for name, model in models.items():
        errors[name][step, repeat] = 1 - model.fit(*train).score(*test)

print(f"{'Test error at rows':20}", *(f"{size:6,}" for size in sizes))
figure, ax = plt.subplots(figsize=(7, 4.5))
for name, error in errors.items():
    ax.plot(sizes, error.mean(axis=1), "o-", label=name)
    ax.fill_between(sizes, *np.quantile(error, [0.25, 0.75], axis=1), alpha=0.2)
    print(f"{name:20}", *(f"{mean:6.1%}" for mean in error.mean(axis=1)))
ax.axhline(bayes_error, color=GREY, linestyle="--", label=f"Bayes error: {bayes_error:.1%}")
ax.set(xscale="log", xlabel="Training rows", ylabel="Test error", ylim=(0, None))
ax.set_title(f"The mean and the quartiles of {n_repeats} training sets")
ax.yaxis.set_major_formatter("{x:.0%}")
ax.legend()
save(figure, options)
