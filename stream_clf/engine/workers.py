"""Making sure that a cluster can run our tasks."""

import importlib.metadata
import weakref
from typing import Any

from stream_clf.errors import ClusterError

_WAIT_SECONDS = 20
# For each client, the addresses that are known to have our version of the package.
_checked: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def ready_workers(client: Any) -> dict[str, dict[str, Any]]:
    """The workers by address, once it is sure that there are some and that they can run tasks."""
    if client.scheduler is None:
        raise ClusterError("The active Client has lost its scheduler. Close it, and connect again.")
    while not (workers := client.sync(client.scheduler.identity, n_workers=-1)["workers"]):
        _wait_for_a_worker(client)
    version = importlib.metadata.version
    if client not in _checked:  # the scheduler unpickles every graph
        try:
            _require_our_version("The scheduler", client.run_on_scheduler(version, "stream-clf"))
        except ImportError:
            _require_our_version("The scheduler", None)
        _checked[client] = set()
    if new := list(workers.keys() - _checked[client]):
        theirs = client.run(version, "stream-clf", workers=new, on_error="return")
        for address, found in theirs.items():
            if isinstance(found, str | ImportError):  # or else it has just died
                _require_our_version(f"The worker at {address}", found)
                _checked[client].add(address)
    return dict(workers)


def _wait_for_a_worker(client: Any) -> None:
    demand = client.submit(int, pure=False)  # an adaptive cluster grows only once it has a task
    try:
        while True:
            try:
                client.wait_for_workers(1, timeout=_WAIT_SECONDS)
                return
            except TimeoutError:
                if not getattr(client.cluster, "plan", None):  # or else some are being started
                    raise ClusterError(
                        f"No worker joined the cluster in {_WAIT_SECONDS} s. Start some with "
                        "`dask worker`, or wait for them with Client.wait_for_workers."
                    ) from None
    finally:
        demand.release()


def _require_our_version(process: str, found: object) -> None:
    ours = importlib.metadata.version("stream-clf")
    if found != ours:
        has = f"stream_clf {found}" if isinstance(found, str) else "no stream_clf"
        raise ClusterError(
            f"{process} has {has}. Install stream_clf {ours} on the scheduler and every worker."
        )
