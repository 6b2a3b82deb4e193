"""The flags that choose feature steps and labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from stream_clf.cli import values
from stream_clf.cli.options import option
from stream_clf.models.registry import ENTRIES

if TYPE_CHECKING:
    from stream_clf.data.labels.choice import LabelChoice


@dataclass(frozen=True)
class Steps:
    """Feature steps (in this order, and saved with the model)."""

    tfidf: Annotated[bool, option("--tfidf", "Weigh counts of words by their rarity.")] = False
    sublinear_tf: Annotated[bool, option("--sublinear-tf", "With --tfidf: 1 + log(count).")] = False
    standardize: Annotated[bool, option("--standardize", "Scale columns to variance 1.")] = False
    quadratic: Annotated[bool, option("--quadratic", "Add all squares and products.")] = False

    def __post_init__(self) -> None:
        if self.sublinear_tf and not self.tfidf:
            raise ValueError("--sublinear-tf is a setting of --tfidf. Pass both.")

    def methods(self) -> tuple[Any, ...]:
        wanted = {"tfidf": self.tfidf, "standardize": self.standardize, "quadratic": self.quadratic}
        settings = {"tfidf": {"sublinear_tf": self.sublinear_tf}}
        names = (name for name in wanted if wanted[name])
        return tuple(ENTRIES[name].method_class(**settings.get(name, {})) for name in names)


@dataclass(frozen=True)
class Labels:
    """Labels (a model remembers these)."""

    classes: Annotated[
        list[str] | None, option("--classes", "Keep only these, such as 8,9.", "LABELS")
    ] = None
    positive: Annotated[
        str | None, option("--positive", "This label (1) against the rest (0).", "LABEL")
    ] = None

    def choice(self) -> "LabelChoice":
        from stream_clf.data.labels.choice import LabelChoice

        return LabelChoice(values.names(self.classes), self.positive)
