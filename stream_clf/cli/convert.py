"""`stream-clf convert`"""

from typing import Annotated

from stream_clf.cli import terminal
from stream_clf.cli.options import AsJson, Data, option
from stream_clf.cli.reading import Reading
from stream_clf.cli.resources import Resources


def convert(
    *,
    files: Data,
    output: Annotated[str, option("-o --output", "The store to write.", "STORE")],
    like: Annotated[
        str | None, option("--like", "Reuse the recipe of this store or model.", "PATH")
    ] = None,
    append: Annotated[bool, option("--append", "Add to the store, by its recipe.")] = False,
    shuffle: Annotated[bool, option("--shuffle", "Write the rows in random order.")] = False,
    seed: Annotated[int, option("--seed", "Of the shuffle.", "N")] = 0,
    compress: Annotated[bool, option("--compress", "Smaller, and slower to read.")] = False,
    as_json: AsJson = False,
    reading: Reading,
    resources: Resources,
) -> None:
    """Parse raw files into a store."""
    from stream_clf.cli.show_store import describe_store, store_tables
    from stream_clf.store.copying import Target

    if output in ("", "-"):
        raise ValueError(f"A store is a folder, so the output cannot be {output!r}.")
    store = resources.location(output)
    with resources.applied():
        target = Target(store, append, shuffle, seed, compress)
        reading.read(files, resources.storage, target=target, like=like)
    content = describe_store(store)
    terminal.show(content if as_json else store_tables(content, terminal.place(output), False))
