"""What the numeric formats share: their recipes, and the terms on which one is reused."""

from typing import Any

from stream_clf.errors import DataError
from stream_clf.readers.job import Job, flag

INDEXED, HASHED, DENSE = "indexed", "hashed names", "dense"
_READ_FROM = {
    INDEXED: "index:value pairs",
    HASHED: "hashed Vowpal Wabbit names",
    DENSE: "IDX or .npy",
}


def reused_recipe(job: Job, *kinds: str) -> dict[str, Any] | None:
    """The recipe of `like`, if there is one. It must be of a kind that this format can make."""
    recipe = None if job.like is None else job.like.recipe
    if recipe is not None and recipe["kind"] not in kinds:
        raise DataError(
            f"{job.files[0].name} is read as {job.format}, but the earlier data came from "
            f"{_READ_FROM.get(recipe['kind'], 'a table')}. Use files of the same kind, or correct "
            "the format with --format."
        )
    return recipe


def settled(job: Job, option: str) -> Any:
    """An option's value: that of the reused recipe, which the user may not contradict."""
    given = getattr(job.options, option)
    if job.like is None or (job.like.recipe is None and option != "n_features"):
        return given
    kept = job.like.n_features if option == "n_features" else (job.like.recipe or {}).get(option)
    if given is not None and given != kept:
        raise DataError(
            f"{flag(option)} is {given}, but the earlier data were read "
            f"{'without it' if kept is None else f'with {kept}'}, and their recipe is reused "
            "unchanged. Leave it out."
        )
    return kept


def divisor_of(job: Job) -> float | None:
    divide = settled(job, "divide")
    return None if divide in (None, 1) else float(divide)


def recipe_for(job: Job, kind: str, **terms: Any) -> dict[str, Any] | None:
    if job.like is not None:
        return job.like.recipe
    divisor = divisor_of(job)
    return {"kind": kind, **terms, **({} if divisor is None else {"divide": divisor})}
