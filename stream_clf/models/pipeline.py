"""Feature steps and a classifier as one method, and as one fitted value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Columns, Schema
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.models.calibration import FittedPlatt, calibrated
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier
from stream_clf.models.fitting import check_rows, fit
from stream_clf.models.method import Fitted, check_part
from stream_clf.models.one_pass.base import FittedOnePass
from stream_clf.models.profiling import InputProfile
from stream_clf.models.steps.base import FittedStep, StepMethod

# The (name, part) pairs of a scikit-learn `Pipeline`. A part is `USED` for the next step or the
# classifier, a layout for a pipeline within, or else None or "passthrough".
Layout: TypeAlias = list[tuple[str, Any]]
USED = "used"


@dataclass(frozen=True)
class FittedPipeline:
    """A whole model: any number of feature steps, and a classifier."""

    steps: tuple[FittedStep, ...]
    classifier: FittedClassifier
    layout: Layout | None = None

    @property
    def parts(self) -> list[Fitted]:
        return [*self.steps, self.classifier]

    @property
    def input_schema(self) -> Schema:
        """The schema of the rows before the steps."""
        return self.parts[0].schema

    @property
    def columns(self) -> Columns:
        """What a reader must make for this model."""
        last = Columns.of(self.classifier.schema)
        first = Columns.of(self.input_schema) if self.steps else last
        return replace(first, multilabel=last.multilabel, classes=last.classes)

    @property
    def uncalibrated(self) -> FittedClassifier:
        classifier = self.classifier
        while isinstance(classifier, FittedPlatt):
            classifier = classifier.method.estimator
        return classifier

    @property
    def profile(self) -> InputProfile | None:
        """Of the rows before the steps."""
        if self.steps:
            return self.steps[0].profile
        return self.classifier.profile or self.uncalibrated.profile

    def with_profile(self, profile: InputProfile | None) -> "FittedPipeline":
        """With this profile in its first part, and none in the later ones."""
        if not self.steps and profile is self.profile:
            return self
        parts = (replace(part, profile=None if n else profile) for n, part in enumerate(self.parts))
        *steps, classifier = parts
        return replace(self, steps=tuple(steps), classifier=classifier)  # type: ignore[arg-type]

    def calibrated(self, data: Dataset) -> "FittedPipeline":
        """The model, calibrated on these rows. Its last step keeps its name in a `Pipeline`."""
        named = [(part.method.title.lower(), USED) for part in self.parts]
        classifier = calibrated(self.classifier, self.transform(data))
        return FittedPipeline(self.steps, classifier, named if self.steps else None)

    def transform(self, data: Dataset) -> Dataset:
        """The rows, lazily, as the classifier takes them."""
        for step in self.steps:
            data = step.transform(data)
        return check_rows(self.classifier, data)

    def check_can_merge(self) -> FittedOnePass:
        if not isinstance(self.classifier, FittedOnePass):
            raise DataError(
                f"A {self.classifier.method.title} cannot merge: only models of one-pass "
                "statistics can, such as naive Bayes and LDA. Fit it on all the data at once."
            )
        return self.classifier

    def merge(self, other: "FittedPipeline") -> "FittedPipeline":
        """The model of the rows of both. Their steps must be the same, fitted on the same rows."""
        classifier = self.check_can_merge()
        pairs = zip(self.steps, other.steps, strict=False)
        if len(self.steps) != len(other.steps) or not all(a.equals(b) for a, b in pairs):
            raise DataError(
                f"These models cannot merge: their feature steps ({titles(self.steps)}; "
                f"{titles(other.steps)}) differ, or were fitted on different rows. Add rows to one "
                f"of them with {with_option_names('fit --resume')}."
            )
        return FittedPipeline(self.steps, classifier.merge(other.classifier))

    def verify(self) -> None:
        check_part("The classifier", isinstance(self.classifier, FittedClassifier))
        self.classifier.verify_decisions()
        for step, following in pairwise(self.parts):
            if not isinstance(step, FittedStep):
                raise ValueError("One of its steps is no feature step.")
            check_part("A step", step.width == following.schema.n_features)
            step.chunk_map()
        if self.layout is not None:
            parts = _parts(self.layout)
            whole = parts.count(USED) == len(self.steps) + 1
            check_part("The layout", whole and set(parts) <= {USED, None, "passthrough"})


@dataclass(frozen=True)
class PipelineMethod:
    """Wraps a classifier's method in feature steps."""

    steps: tuple[StepMethod, ...]
    classifier: ClassifierMethod

    def schemas(self, schema: Schema) -> list[Schema]:
        """What each step will be given, and last what the classifier will."""
        schemas = [schema]
        for step in self.steps:
            schemas.append(step.output_schema(schemas[-1]))
        return schemas

    def fit(self, data: Dataset) -> FittedPipeline:
        steps, data = fit_steps(self.steps, data)
        return FittedPipeline(steps, fit(self.classifier, data))


def fit_steps(
    steps: Sequence[StepMethod | FittedStep], data: Dataset
) -> tuple[tuple[FittedStep, ...], Dataset]:
    """The fitted steps, and the rows after them. A step that is fitted already stays frozen."""
    fitted: list[FittedStep] = []
    for step in steps:
        fitted.append(step if isinstance(step, FittedStep) else fit(step, data))
        data = fitted[-1].transform(data)
    return tuple(fitted), data


def titles(steps: Sequence[FittedStep]) -> str:
    return ", ".join(step.method.title for step in steps) or "none"


def _parts(layout: Layout) -> list[Any]:
    check_part("The layout", all(isinstance(name, str) for name, _ in layout))
    nested = (_parts(part) if isinstance(part, list) else [part] for _, part in layout)
    return [part for parts in nested for part in parts]
