"""Fit a store that is many times the memory budget, on one machine.

Logistic regression reads the synthetic rows from disk once for each Newton step. The memory of
the process stays flat meanwhile: the budget sets it, and not the size of the store.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import psutil
from common import GREY, ORANGE, save, start

import stream_clf as sc

options = start(__doc__)
n_rows, budget_mb = (1_000_000, 60) if options.small else (10_000_000, 100)
test = sc.synthetic.tall_dense(20_000, n_features=50, random_state=1)


def fit(data):
    with sc.config(memory=f"{budget_mb}MB"):
        return sc.LogisticRegression().fit(data)


def watch(function, *arguments):
    """The result of a call, and samples of the seconds and the megabytes that it had taken."""
    process, samples = psutil.Process(), []
    with ThreadPoolExecutor(1) as pool:
        samples.append((time.perf_counter(), process.memory_info().rss / 1e6))
        call = pool.submit(function, *arguments)
        while not call.done():
            time.sleep(0.01)
            samples.append((time.perf_counter(), process.memory_info().rss / 1e6))
    return call.result(), *np.subtract(samples, samples[0]).T


with tempfile.TemporaryDirectory(dir=options.out) as folder:
    # A small fit first, so that loading and compiling the code is not counted.
    fit(sc.write_dataset(f"{folder}/first.zarr", sc.synthetic.tall_dense(5_000, n_features=50)))
    train = sc.write_dataset(f"{folder}/train.zarr", sc.synthetic.tall_dense(n_rows, n_features=50))
    model, seconds, used_mb = watch(fit, train)

data_mb = train.n_rows * train.n_features * 4 / 1e6
accuracy = sc.evaluate(model, test).accuracy
print(f"{data_mb:,.0f} MB of rows, {model.n_passes_} passes, {used_mb.max():.0f} MB more memory")
print(f"Test accuracy {accuracy:.3f}")

figure, ax = plt.subplots(figsize=(7, 4.5))
ax.axhline(data_mb, color=ORANGE, label=f"The rows: {data_mb:,.0f} MB")
ax.axhline(budget_mb, color=GREY, linestyle="--", label=f"The budget: {budget_mb} MB")
ax.plot(seconds, used_mb, label=f"Added by the fit: at most {used_mb.max():.0f} MB")
ax.set(xlabel="Seconds", ylabel="MB", title=f"Fitting {n_rows:,} synthetic rows")
ax.legend(loc="center")
save(figure, options)
