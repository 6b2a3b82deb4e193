"""Real schedulers, workers, servers and commands, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import time

import dask
import numpy as np

import stream_clf as sc

PATIENCE = 180  # seconds; only a hang reaches it


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for bound in sockets:
            bound.bind(("127.0.0.1", 0))
        return [bound.getsockname()[1] for bound in sockets]


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def start(*arguments, **options):
    """`stream-clf` with these arguments, under way."""
    words = [sys.executable, "-m", "stream_clf", *map(str, arguments)]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, status=0):
    """What a command printed: its results if it is to succeed, or else its messages."""
    try:
        results, messages = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == status, messages
    assert "Traceback" not in messages
    return messages if status else results


def command(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


class Cluster(contextlib.ExitStack):
    """A `dask scheduler`, and the `dask worker` processes that are added to it."""

    def __init__(self, folder):
        super().__init__()
        self.folder, [port] = folder, free_ports(1)
        self.address, self.workers = f"tcp://127.0.0.1:{port}", {}
        web = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        self._options = "--host", "127.0.0.1", *web
        self._dask("scheduler", "--port", str(port))

    def add_worker(self, *options, **environment):
        """Start a worker, and return its name. It has no nanny, so a dead one stays dead."""
        name = f"worker-{len(self.workers)}"
        fixed = "--no-nanny", "--nthreads", "1", "--memory-limit", "2GB", "--name", name
        self.workers[name] = self._dask("worker", self.address, *fixed, *options, **environment)
        return name

    def _dask(self, *arguments, python=sys.executable, **environment):
        log = self.enter_context(open(self.folder / "dask.log", "a"))  # noqa: SIM115
        process = subprocess.Popen(
            [python, "-m", "dask", *arguments, *self._options],
            cwd=self.folder,
            env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | environment,
            stdout=log,
            stderr=log,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


def addresses(client):
    """The address of each worker, by name."""
    workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"]
    return {worker["name"]: address for address, worker in workers.items()}


def rows(n_rows, n_features=8, n_classes=3, seed=0):
    """Synthetic rows without negative values, which every model takes."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, n_features))
    slopes = np.random.default_rng(0).normal(size=(n_features, n_classes))
    return X, (3 * (X - 0.5) @ slopes + random.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def write_svmlight(path, n_rows, seed=0):
    X, y = rows(n_rows, seed=seed)
    cells = " ".join(f"{column + 1}:%.4f" for column in range(X.shape[1]))
    np.savetxt(path, np.column_stack([y, X]), fmt=f"%d {cells}")
    return path


def contents(data, **options):
    """The dense rows of a dataset or a store, with the labels as the last column."""
    X, y = sc.open_dataset(data, **options).to_dask()
    X, y = X.compute(scheduler="sync"), y.compute(scheduler="sync")
    return np.column_stack([X.toarray() if hasattr(X, "toarray") else X, y])


@contextlib.contextmanager
def on(client):
    """Run the enclosed work, lazy arrays included, on a client's cluster."""
    with client.as_current(), dask.config.set(scheduler=client):
        yield
