"""The columns of an earlier store or model, which new data must have too."""

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import other_steps, steps_of
from stream_clf.errors import DataError


def check_readable(like: Columns | None) -> None:
    """A recipe names the feature steps that followed it, but cannot repeat them."""
    if like is not None and "steps" in (like.recipe or {}):
        raise DataError(
            f"The earlier rows went through {steps_of(like.recipe)}, which reading a file cannot "
            "repeat. Read it like the untransformed data and apply the same fitted steps, or fit "
            "and save the steps with the model as a Pipeline."
        )


def check_stored(data: Dataset, like: Columns, other: str) -> None:
    """Refuse parsed rows whose columns are not those of `like`, which `other` names."""
    if fault := other_steps(data.schema.recipe, like.recipe):
        raise DataError(f"{data.schema.origin} and {other} {fault}")
    if fault := Columns.of(data.schema).mismatch(like, other):
        raise DataError(
            f"{data.schema.origin} {fault}. Convert its raw files again with --like "
            "STORE_OR_MODEL (like=)."
        )
