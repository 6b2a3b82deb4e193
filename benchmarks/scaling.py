"""Out of core: time and memory against the budget, the rows, the width and the classes."""

import os
import shutil

import stream_clf as sc
from benchmarks.measure import Result, cli, once, warm

# One model of each family, as flags of `stream-clf fit`.
FAMILIES = {
    "multinomial-nb": [],
    "logistic": ["-p", "tol=1e-3"],
    "pegasos": ["-p", "max_iter=1", "-p", "tol=none"],
}


def _size(store):
    return sum(file.stat().st_size for file in store.rglob("c.*"))


def _fit(work, store, model, memory, flags):
    output = work.folder / "model"
    return once(
        lambda: cli("fit", store, "--model", model, "--memory", memory, *flags, "-o", output)
    )


def from_a_store(work):
    for layout, (X, y), models in [
        ("sparse", work.sparse, [sc.LogisticRegression(tol=1e-4), sc.PegasosSVM(max_iter=5)]),
        ("dense", work.dense, [sc.LogisticRegression(), sc.LinearDiscriminantAnalysis()]),
    ]:
        folder = work.folder / "store.zarr"
        store = sc.write_dataset(folder, X, y)
        for model in models:
            arrays, _ = warm(lambda model=model, X=X, y=y: model.fit(X, y), 3)
            with sc.config(memory=_size(folder) // 4):
                seconds, _ = warm(lambda model=model, store=store: model.fit(store), 3)
            name = f"{type(model).__name__} from a {layout} store 4x memory"
            yield Result(name, seconds, "from arrays", arrays, 1.5, at_most=True)
        shutil.rmtree(folder)


def more_rows(work):
    store, runs = work.folder / "store.zarr", {}
    for times in (1, 10):
        sc.write_dataset(store, work.documents(times=times))
        for model, flags in FAMILIES.items():
            if times == 1:
                _fit(work, store, model, "100MB", flags)  # compiling takes memory too
            runs[model, times] = _fit(work, store, model, "100MB", flags)
        shutil.rmtree(store)
    for model in FAMILIES:
        (seconds, peak), (more_seconds, more_peak) = runs[model, 1], runs[model, 10]
        notes = {"seconds at 1x": seconds, "seconds at 10x": more_seconds}
        name = f"{model} with --memory 100MB: peak at 10x RCV1's rows"
        yield Result(name, more_peak, "1x", peak, 1.1, at_most=True, unit="MB", notes=notes)


def wider(work):
    """A quarter of RCV1's rows, so that the work on the model itself shows."""
    store = work.folder / "store.zarr"
    shapes = {f"2^{bits} columns": {"n_features": 2**bits} for bits in (16, 20, 24)}
    shapes |= {f"{k} classes": {"target": "topic", "n_topics": k} for k in (10, 100)}
    for shape, settings in shapes.items():
        sc.write_dataset(store, work.documents(times=0.25, **settings))
        for model, flags in FAMILIES.items():
            flags = ["-p", "max_iter=5"] if model == "logistic" else flags
            if shape in ("2^20 columns", "10 classes"):
                _fit(work, store, model, "4GB", flags)  # these have kernels of their own
            seconds, peak = _fit(work, store, model, "4GB", flags)
            yield Result(f"{model}, {shape}, as a process", seconds, notes={"peak MB": peak})
        shutil.rmtree(store)


def beyond_the_machine(work):
    """Runs only when asked for by name."""
    store, wanted = work.folder / "large.zarr", 30e9 * work.scale
    if shutil.disk_usage(work.folder).free < 1.3 * wanted:
        raise SystemExit(f"{work.folder} has too little room for {wanted / 1e9:.0f} GB.")
    try:
        sc.write_dataset(store, sc.synthetic.tall_dense(int(wanted / 404)))
        os.sync()
        files = sorted(store.rglob("c.*"), key=lambda file: file.stat().st_mtime_ns)

        def forget():
            for path in files:
                with open(path, "rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

        forget()
        seconds, size = once(lambda: sum(len(file.read_bytes()) for file in files))
        for model, flags in {"lda": [], "logistic": [], "pegasos": FAMILIES["pegasos"]}.items():
            forget()
            taken, peak = _fit(work, store, model, "1GB", flags)
            passes = sc.load(work.folder / "model").n_passes_
            rate, disk = passes * _size(store) / taken / 1e6, size / seconds / 1e6
            notes = {"passes": passes, "peak MB": peak, "MB/s": rate, "disk MB/s": disk}
            name = f"{model} on {_size(store) / 1e9:.0f} GB with --memory 1GB"
            yield Result(name, taken, "plain reads", passes * seconds, 0.75, notes=notes)
    finally:
        shutil.rmtree(store, ignore_errors=True)
