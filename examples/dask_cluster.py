"""Run the same calls on a Dask cluster, and get the same model.

While a `Client` is active, its workers write the store, keep its chunks and send back sums. Two
local processes stand in for a cluster here. For a real one, use `Client("tcp://scheduler:8786")`
and put the store where all the workers see it. This needs the `cluster` extra.
"""

import tempfile

import matplotlib.pyplot as plt
import numpy as np
from common import save, start
from distributed import Client, get_task_stream

import stream_clf as sc

if __name__ == "__main__":  # the worker processes import this file
    options = start(__doc__)
    n_rows = 20_000 if options.small else 1_000_000
    rows = sc.synthetic.tall_dense(n_rows, n_features=50, chunk_rows=n_rows // 16)

    with tempfile.TemporaryDirectory(dir=options.out.resolve()) as folder:
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
            train = sc.write_dataset(f"{folder}/train.zarr", rows)
            with get_task_stream() as tasks:
                on_cluster = sc.LogisticRegression().fit(train)
        on_one_machine = sc.LogisticRegression().fit(train)

    difference = np.abs(on_cluster.coef_ - on_one_machine.coef_).max()
    print(f"{len(tasks.data)} tasks. The coefficients differ by at most {difference:.1g}.")

    busy = {}  # for each worker, when its tasks began and ended
    for task in tasks.data:
        spans = [(s["start"], s["stop"]) for s in task["startstops"] if s["action"] == "compute"]
        busy.setdefault(task["worker"], []).extend(spans)
    first = min(began for spans in busy.values() for began, _ in spans)

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), width_ratios=[3, 2])
    for number, spans in enumerate(busy.values(), 1):
        began, ended = np.transpose(spans) - first
        left.barh(f"Worker {number}", ended - began, left=began, height=0.5)
    left.set(xlabel="Seconds", title=f"The tasks of {on_cluster.n_passes_} passes")
    right.axline((0, 0), slope=1, color="lightgrey", zorder=0)
    right.scatter(on_one_machine.coef_, on_cluster.coef_, s=15)
    right.set(xlabel="On one machine", ylabel="On the cluster", title="The coefficients agree")
    save(figure, options)
