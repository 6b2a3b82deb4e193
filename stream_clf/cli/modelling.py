"""From flags to an unfitted model, its feature steps, and its view of the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from stream_clf.cli import values
from stream_clf.cli.options import option
from stream_clf.errors import DataError

if TYPE_CHECKING:
    from stream_clf.data.dataset import Dataset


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

    def unfitted(self) -> list[Any]:
        from stream_clf import features

        steps = [features.TfidfTransformer(sublinear_tf=self.sublinear_tf)] if self.tfidf else []
        steps += [features.StandardScaler()] if self.standardize else []
        return steps + ([features.QuadraticFeatures()] if self.quadratic else [])

    def allow(self, fitted: Sequence[Any]) -> bool:
        """Whether the flags name these very steps, or none at all."""
        own, theirs = (
            [(type(step), step.get_params()) for step in side] for side in (self.unfitted(), fitted)
        )
        return not own or own == theirs


@dataclass(frozen=True)
class Labels:
    """Labels (a model remembers these)."""

    classes: Annotated[
        list[str] | None, option("--classes", "Keep only these, such as 8,9.", "LABELS")
    ] = None
    positive: Annotated[
        str | None, option("--positive", "This label (1) against the rest (0).", "LABEL")
    ] = None

    def view(self, known: Sequence[Any]) -> dict[str, Any]:
        """As `with_label_view` takes it, in the spelling of the `known` labels."""
        view: dict[str, Any] = {}
        if only := values.names(self.classes):
            view["only"] = sorted({_spelled(label, known) for label in only}, key=_order)
        if self.positive is not None:
            view["positive"] = _spelled(self.positive, known)
        return view

    def applied(self, data: "Dataset") -> "Dataset":
        from stream_clf.data.labels.choice import with_label_view

        if data.schema.classes is None:
            raise DataError(
                f"{data.schema.origin} has no labels. Name the label column with --label, or for "
                "IDX and .npy their file with --labels-file."
            )
        return with_label_view(data, self.view(data.schema.labels.tolist()))

    def check_repeats(self, remembered: Mapping[str, Any]) -> None:
        """The flags may repeat what a model remembers, and nothing else."""
        known = [*remembered.get("only", ()), remembered.get("positive")]
        for key, chosen in self.view(known).items():
            if chosen != remembered.get(key):
                flag = "--classes" if key == "only" else "--positive"
                then = f"with {flag} {remembered[key]}" if key in remembered else f"without {flag}"
                raise ValueError(f"The model was fitted {then}. Leave {flag} out, or fit anew.")


def _spelled(text: str, known: Sequence[Any]) -> Any:
    """ "+1" finds the label 1, and "true" finds True."""
    if text in known or text.lstrip().startswith(("[", "(", "{")):
        return text
    meant = values.value(text)
    alike = (meant, str(meant)) if isinstance(meant, bool) else (meant,)
    return next((label for label in known if label in alike), text)


def _order(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def new_classifier(name: str, parameters: Mapping[str, Any], seed: int) -> Any:
    from stream_clf.models.catalog import model_class

    classifier = model_class(name)()
    if "random_state" in classifier.get_params():
        classifier.set_params(random_state=seed)
    return configured(classifier, parameters)


def configured(classifier: Any, parameters: Mapping[str, Any]) -> Any:
    """The classifier with these settings, which are checked before any data is read."""
    known = classifier.get_params(deep=False)
    for key, item in parameters.items():
        if key not in known:
            raise ValueError(
                f"{type(classifier).__name__} has no parameter {key!r}. Choose from "
                f"{', '.join(known)}."
            )
        classifier.set_params(**{key: typed_like(known[key], item)})
    classifier._check_parameters()
    return classifier


def typed_like(default: Any, item: Any) -> Any:
    """People write max_iter=1e4."""
    whole = type(default) is int and isinstance(item, float) and item.is_integer()
    return int(item) if whole else item
