"""Model files by their paths, as commands are given them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_clf.models.pipeline import FittedPipeline


def load(path: str, storage: Any) -> "FittedPipeline":
    from stream_clf.location import Location
    from stream_clf.models.model_file import read_model

    return read_model(Location.of(path, storage))


def save(model: "FittedPipeline", path: str, storage: Any) -> None:
    from stream_clf.location import Location
    from stream_clf.models.model_file import write_model

    write_model(Location.of(path, storage), model)
