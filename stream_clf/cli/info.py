"""`stream-clf info`"""

import os
from typing import Annotated

from typer import Argument

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, Everything, option
from stream_clf.cli.resources import Resources
from stream_clf.display import Table
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.wording import counted


def info(
    *,
    path: Annotated[str, Argument(metavar="STORE_OR_MODEL", help="A path or a URL.")],
    verify: Annotated[bool, option("--verify", "Check every file.")] = False,
    top: Annotated[int, option("--top", "Features to name, or terms to draw.", "N", least=1)] = 10,
    everything: Everything = False,
    as_json: AsJson = False,
    resources: Resources,
) -> None:
    """Show what a store holds, or what a model has learnt."""
    from stream_clf.readers.sources import is_zarr

    location, place = resources.location(path), terminal.place(path)
    if not location.exists():
        raise DataError(f"There is no store or model at {location}. Check the path.")
    with resources.applied():
        if is_zarr(location) or os.path.isdir(location.url):
            from stream_clf.cli.show_store import column_tables, describe_store, store_tables

            content = describe_store(location)
            if verify:
                _verify(location)
            tables = store_tables(content, place, everything)
            tables += column_tables(content["recipe"], everything)
        else:
            from stream_clf.cli.show_learnt import describe_learnt, learnt_tables
            from stream_clf.cli.show_model import describe_model, model_table

            model = resources.read_model(path)  # which checks its checksums
            content, tables = describe_model(model), [model_table(model, place)]
            if verify and "training_store" in content:
                _verify(resources.location(content["training_store"]))
                model.classifier.scorer()  # refuses a store that has changed
            if as_json:
                content |= describe_learnt(model, top, everything)
            else:
                tables += learnt_tables(model, top, everything)
    if verify:
        tables.append(Table("Every checksum matches."))
    terminal.show(content | {"verified": verify} if as_json else tables)


def _verify(store: Location) -> None:
    from stream_clf.store.verify import verify_store

    faults = verify_store(store)
    if faults:
        for fault in faults:
            terminal.fail(fault)
        raise DataError(f"{store} has {counted(len(faults), 'damaged file')}.")
