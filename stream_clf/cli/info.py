"""`stream-clf info`"""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, Everything, option
from stream_clf.cli.resources import Resources
from stream_clf.errors import DataError
from stream_clf.wording import counted

if TYPE_CHECKING:
    from stream_clf.location import Location


def info(
    *,
    path: Annotated[str, Argument(metavar="STORE_OR_MODEL", help="A path or a URL.")],
    verify: Annotated[bool, option("--verify", "Check every file.")] = False,
    top: Annotated[
        int, Option(min=1, metavar="N", help="Features to name, or terms to draw.")
    ] = 10,
    everything: Everything = False,
    as_json: AsJson = False,
    resources: Resources,
) -> None:
    """Show what a store holds, or what a model has learnt."""
    from stream_clf.readers.folders import is_zarr

    location = resources.location(path)
    if not location.exists():
        raise DataError(f"There is no store or model at {location}. Check the path.")
    with resources.applied():
        if is_zarr(location) or os.path.isdir(location.url):
            _store(location, terminal.place(path), verify, everything, as_json)
        else:
            _model(location, terminal.place(path), verify, top, everything, as_json)
    if verify and not as_json:
        print()
        terminal.title("Every checksum matches.")


def _verify(store: "Location") -> None:
    from stream_clf.store.verify import verify_store

    faults = verify_store(store)
    if faults:
        for fault in faults:
            terminal.fail(fault)
        raise DataError(f"{store} has {counted(len(faults), 'damaged file')}.")


def _store(store: "Location", path: str, verify: bool, everything: bool, as_json: bool) -> None:
    from stream_clf.cli.show_store import column_tables, describe_store, store_tables

    content = describe_store(store)
    if verify:
        _verify(store)
    if as_json:
        terminal.print_json(content | {"verified": verify})
        return
    columns = column_tables(content["recipe"], everything)
    terminal.show(store_tables(content, path, everything) + columns)


def _model(
    file: "Location", path: str, verify: bool, top: int, everything: bool, as_json: bool
) -> None:
    from stream_clf.cli import show_model as show
    from stream_clf.cli.show_terms import term_tables
    from stream_clf.display import json_data
    from stream_clf.location import Location
    from stream_clf.models.importance import ranked_inputs, ranked_terms, top_features
    from stream_clf.models.model_file import read_model

    model = read_model(file)  # which checks its checksums
    content = show.describe_model(model)
    if verify and "training_store" in content:
        _verify(Location.of(content["training_store"], file.options))
        model.classifier.scorer()  # refuses a store that has changed
    features, terms = top_features(model, top), ranked_terms(model)
    inputs, summary = ranked_inputs(model), show.summary_of(model, everything)
    if as_json:
        pairs = {label: [f[:2] for f in found] for label, found in (features or {}).items()}
        learnt: dict[str, object] = {"top_features": pairs or None}
        learnt["summary"] = None if summary is None else summary.to_dict()
        if terms:
            learnt["terms"] = list(map(show.describe_term, terms))
        if inputs:
            learnt["importances"] = inputs
        terminal.print_json(content | json_data(learnt) | {"verified": verify})
        return
    tables = [show.model_table(model, path)]
    if features is not None:
        tables.append(show.features_table(model, features, everything))
    if terms:
        tables += term_tables(
            terms, model.classifier.classes, show.class_names(model), top, everything
        )
    if inputs:
        tables.append(show.inputs_table(inputs, len(inputs) if everything else top))
    if summary is not None:
        tables += show.summary_tables(model, summary, everything)
    terminal.show(tables)
