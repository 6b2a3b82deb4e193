"""The arguments and options that commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stream_clf.cli import values
from stream_clf.models.registry import ENTRIES, classifier_names
from stream_clf.wording import alternatives

if TYPE_CHECKING:
    from stream_clf.data.labels.choice import LabelChoice
    from stream_clf.models.steps.base import StepMethod


def option(flags: str, help: str, metavar: str | None = None, least: int | None = None) -> Any:
    return Option(*flags.split(), help=help, metavar=metavar, min=least)


Data = Annotated[
    list[str],
    Argument(metavar="DATA...", help="Stores, or raw files, globs and URLs. - is standard input."),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[str, option("-o --output", "The model file to write.", "MODEL")]
AsJson = Annotated[bool, option("--json", "Print one JSON object instead of tables.")]
Everything = Annotated[bool, option("--all", "List every class and term, however many.")]
Parameters = Annotated[
    list[str] | None,
    option("-p --param", "A setting of the model, such as C=10. Repeatable.", "KEY=VALUE"),
]
Report = Annotated[str | None, option("--report", "Also write a page with plots.", "FILE.html")]
Seed = Annotated[int, option("--seed", "Of the splits, landmarks and random models.", "N")]
Ordered = Annotated[bool, option("--ordered", "Test on later rows, in the order of the data.")]
Positive = Annotated[
    str | None,
    option(
        "--positive",
        "Fitting: this label (1) against the rest (0). Else: of two, the positive.",
        "LABEL",
    ),
]
StorageOptions = Annotated[
    list[str] | None,
    option("--storage-option", "For fsspec URLs. Never saved or shown. Repeatable.", "KEY=VALUE"),
]
MODEL_NAMES = f"{alternatives(classifier_names(choosers=True))}."


@dataclass(frozen=True)
class Decisions:
    """Decisions."""

    threshold: Annotated[
        float | None,
        option("--threshold", "The least probability (or else margin) of a positive row.", "T"),
    ] = None
    loss_matrix: Annotated[
        str | None,
        option(
            "--loss-matrix",
            "Choose the class of least expected loss. Rows are the truth: '0,1;5,0', or a CSV "
            "file.",
            "MATRIX",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "loss_matrix": values.loss_matrix(self.loss_matrix)}


@dataclass(frozen=True)
class Steps:
    """Feature steps (in this order, and saved with the model)."""

    tfidf: Annotated[bool, option("--tfidf", "Weigh counts of words by their rarity.")] = False
    sublinear_tf: Annotated[bool, option("--sublinear-tf", "With --tfidf: 1 + log(count).")] = False
    standardize: Annotated[bool, option("--standardize", "Scale columns to variance 1.")] = False
    pca: Annotated[
        float | None,
        option("--pca", "Keep N principal components, or a share of the variance: 0.9.", "N"),
    ] = None
    nystroem: Annotated[
        int | None, option("--nystroem", "Approximate an RBF kernel with N random rows.", "N")
    ] = None
    quadratic: Annotated[bool, option("--quadratic", "Add all squares and products.")] = False

    def __post_init__(self) -> None:
        if self.sublinear_tf and not self.tfidf:
            raise ValueError("--sublinear-tf is a setting of --tfidf. Pass both.")

    def methods(self, seed: int) -> tuple["StepMethod", ...]:
        steps: dict[str, dict[str, object]] = {}
        if self.tfidf:
            steps["tfidf"] = {"sublinear_tf": self.sublinear_tf}
        if self.standardize:
            steps["standardize"] = {}
        if self.pca is not None:
            steps["pca"] = {"n_components": int(self.pca) if self.pca.is_integer() else self.pca}
        if self.nystroem is not None:
            steps["nystroem"] = {"n_components": self.nystroem, "random_state": seed}
        if self.quadratic:
            steps["quadratic"] = {}
        return tuple(ENTRIES[name].method_class().updated(own) for name, own in steps.items())


@dataclass(frozen=True)
class Labels:
    """Labels (a model remembers these)."""

    classes: Annotated[
        list[str] | None, option("--classes", "Keep only these, such as 8,9.", "LABELS")
    ] = None
    positive: Positive = None

    def choice(self) -> "LabelChoice":
        from stream_clf.data.labels.choice import LabelChoice

        return LabelChoice(values.names(self.classes), self.positive)
