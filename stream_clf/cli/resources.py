"""A command's memory, threads, cluster and credentials, and the files that it reads and writes."""

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from stream_clf.cli import terminal, values
from stream_clf.cli.options import StorageOptions, option
from stream_clf.errors import ClusterError, import_optional
from stream_clf.location import Location, refuse_overwriting

if TYPE_CHECKING:
    from distributed import Client

    from stream_clf.models.pipeline import FittedPipeline
    from stream_clf.selection.drift import Drift
    from stream_clf.selection.evaluation import Evaluation

_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Resources:
    """Resources."""

    memory: Annotated[
        str | None, option("--memory", "The budget, such as 1GB. By default half.", "SIZE")
    ] = None
    threads: Annotated[int | None, option("--threads", "By default one per core.", "N")] = None
    scheduler: Annotated[
        str | None, option("--scheduler", "Run on this Dask cluster.", "ADDRESS")
    ] = None
    storage_option: StorageOptions = None

    def __post_init__(self) -> None:
        size = self.memory
        if size and re.fullmatch(r"\d{0,6}(\.\d+)?", size):
            raise ValueError(f"--memory {size} has no unit. Write {size}MB or {size}GB.")

    @property
    def storage(self) -> dict[str, object] | None:
        return values.storage_options(self.storage_option)

    def location(self, path: str) -> Location:
        return Location.of(path, self.storage)

    def read_model(self, path: str) -> "FittedPipeline":
        from stream_clf.models.model_file import read_model

        return read_model(self.location(path))

    def write_model(self, path: str, model: "FittedPipeline") -> None:
        from stream_clf.models.model_file import write_model

        write_model(self.location(path), model)

    def check_report(self, path: str | None, model: str | None) -> None:
        self.check_output(path, model)
        if path is not None:
            import_optional("matplotlib", "Plots and reports need matplotlib")

    def write_report(
        self, path: str | None, model: "FittedPipeline", result: "Evaluation | Drift"
    ) -> None:
        if path is not None:
            from stream_clf.report.page import write_page

            write_page(self.location(path), model, result)
            terminal.note(f"Wrote the report to {terminal.place(path)}.")

    @contextlib.contextmanager
    def applied(self, progress: bool | None = None) -> Iterator[None]:
        from stream_clf.engine.config import config

        with (
            config(self.memory, self.threads, progress),
            contextlib.nullcontext() if self.scheduler is None else _client(self.scheduler),
        ):
            yield

    def check_output(
        self, path: str | None, model: str | None = None, folder: bool = False
    ) -> None:
        """Refuse a file that could not be written, or is the `model`, before any work is done."""
        if path is None:
            return
        if path in ("", "-"):
            raise ValueError(f"The output must be a file, not {path!r}.")
        refuse_overwriting([path], [Location.of(model)] if model else [])
        location = self.location(path)
        if not location.is_local:
            location.exists()  # raises if the server or the credentials are wrong
            return
        file = location.target
        if not folder and (os.path.isdir(file) or path.endswith(("/", os.sep))):
            raise ValueError(f"The output {path} is a folder. Name a file.")
        if location.exists() and not (os.path.isfile(file) or os.path.isdir(file)):  # a pipe
            return
        parent = os.path.dirname(file)
        while not os.path.exists(parent):
            parent = os.path.dirname(parent)
        try:
            tempfile.TemporaryFile(dir=parent).close()
        except OSError as error:
            reason = "a file is in its path" if error.errno == errno.ENOTDIR else error.strerror
            raise OSError(f"Cannot write {path}: {reason}.") from None


def _client(address: str) -> "Client":
    distributed = import_optional("distributed", "--scheduler needs distributed")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address, such as "
            "tcp://host:8786, and that `dask scheduler` is running."
        ) from None
