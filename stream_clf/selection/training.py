"""The three ways in which the `fit` command starts: afresh, like a model, or on top of one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import LabelChoice, with_labels_of
from stream_clf.flags import setting
from stream_clf.location import Location
from stream_clf.models import fitting
from stream_clf.models.auto import AutoMethod, resolved
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier, IncrementalMethod
from stream_clf.models.one_pass.base import FittedOnePass
from stream_clf.models.out_of_fold import OutOfFoldMethod, out_of_fold
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod, fit_steps
from stream_clf.models.registry import classifier_named, entry_of
from stream_clf.models.steps.base import FittedStep, StepMethod


def named_method(name: str, settings: Mapping[str, Any], seed: int) -> Any:
    return classifier_named(name).seeded(seed).updated(settings)


def resumed_method(earlier: FittedClassifier, name: str | None, settings: Mapping[str, Any]) -> Any:
    title = earlier.method.title
    if not isinstance(earlier.method, IncrementalMethod):
        raise ValueError(
            f"A {title} cannot be resumed: only one-pass and online models can learn more "
            "rows, such as multinomial-nb, lda, sgd-logistic and pegasos. Fit it on all the "
            "data; --checkpoint lets an interrupted fit go on."
        )
    if name is not None and classifier_named(name).title != title:
        raise ValueError(f"The model to resume is a {title}, not {name}. Leave --model out.")
    if "max_iter" in settings:
        warnings.warn("--resume takes one epoch, whatever max_iter is.", stacklevel=2)
    return earlier.method.updated(settings)


def finished_like(model: FittedPipeline, method: ClassifierMethod) -> ClassifierMethod:
    """With folds, if the model owes them its thresholds or its having probabilities at all."""
    tunes = model.classifier.thresholds is not None
    calibrates = model.classifier.has_probabilities and not model.uncalibrated.has_probabilities
    if not (tunes or calibrates):
        return method
    return out_of_fold(method, tunes=tunes, calibrates=calibrates)


def _unseeded(step: Any) -> str:
    """A step's name and settings without its seed, since `--seed` may be meant for the holdout."""
    return repr((step.title, step.chosen_settings() | {"random_state": None}))


@dataclass(frozen=True)
class Training:
    """What is to be fitted.

    Attributes
    ----------
    steps
        Steps that are fitted already stay frozen.
    earlier
        A classifier whose labels this one takes, to resume it or to merge with it later.
    """

    method: Any
    steps: Sequence[StepMethod | FittedStep]
    labels: LabelChoice
    earlier: FittedClassifier | None = None
    resumes: bool = False

    def like(self, model: FittedPipeline) -> "Training":
        """Two models merge only if they saw the same columns, so fitted steps are handed on."""
        peer = model.uncalibrated
        same_kind = type(self.method.inner if self.uses_folds else self.method) is type(peer.method)
        frozen = model.steps and self._allows_steps_of(model) and (same_kind or self.steps)
        earlier = peer if same_kind and not self.labels else None
        return replace(self, steps=model.steps if frozen else self.steps, earlier=earlier)

    def on_top_of(self, model: FittedPipeline) -> "Training":
        if not self._allows_steps_of(model):
            raise ValueError(
                "--resume keeps the model's feature steps frozen, and these flags name others. "
                "Leave them out."
            )
        self.labels.check_repeats(model.classifier.schema)
        return Training(self.method, model.steps, LabelChoice(), model.classifier, resumes=True)

    def _allows_steps_of(self, model: FittedPipeline) -> bool:
        """Whether the user named the model's own steps, or none at all."""
        own = [_unseeded(step.method) for step in model.steps]
        return list(map(_unseeded, self.steps)) in ([], own)

    def for_rows(self, data: Dataset) -> tuple["Training", Dataset]:
        """With `auto` replaced by its choice."""
        if not isinstance(self.method, AutoMethod):
            return self, data
        steps = tuple(step.method if isinstance(step, FittedStep) else step for step in self.steps)
        chosen, data = resolved(PipelineMethod(steps, self.method), data)
        return replace(self, method=chosen.classifier, steps=self.steps or chosen.steps), data

    def out_of_fold(
        self, n_folds: int | None, calibrates: bool, tunes: bool, seed: int
    ) -> "Training":
        """With folds for probabilities and thresholds, if they are asked for or were chosen."""
        if not (n_folds or tunes or isinstance(self.method, OutOfFoldMethod)):
            return self
        if self.resumes:
            raise ValueError("Folds need all the rows, and --resume has only the new ones.")
        asked = {"n_folds": n_folds, "calibrates": calibrates, "tunes": tunes, "seed": seed}
        settings = {name: value for name, value in asked.items() if value}
        return replace(self, method=out_of_fold(self.method, **settings))

    @property
    def uses_folds(self) -> bool:
        return isinstance(self.method, OutOfFoldMethod)

    def flags_beyond(self, asked: "Training", fitted: FittedPipeline) -> str:
        """The flags of `fit` that repeat what `auto` chose, where it was `asked` to choose."""
        classifier = fitted.uncalibrated
        settings = classifier.method.chosen_settings()
        settings.pop("random_state", None)
        if "C" in settings:
            settings["C"] = vars(classifier)["C"]
        flags = [f"--model {entry_of(type(classifier.method)).name}"]
        flags += [f"-p {name}={value}" for name, value in settings.items()]
        for step in fitted.steps[len(asked.steps) :]:
            flags.append(f"--{entry_of(type(step.method)).name}")
            flags += map(setting, step.method.chosen_settings())
        if self.uses_folds and self.method.calibrates:
            flags.append(f"--calibrate --folds {self.method.n_folds}")
        if self.uses_folds and self.method.tunes:
            flags.append("--tune-thresholds")
        return " ".join(flags)

    def check_can_checkpoint(self) -> None:
        if self.uses_folds:
            raise ValueError(
                "--checkpoint cannot continue a fit with folds. Leave it out, or name a model."
            )
        if not self.method.takes_checkpoint:
            raise ValueError(
                "--checkpoint is for the iterative and online models, and trees. "
                f"{self.method.title} cannot continue a fit, so leave it out."
            )

    def labelled(self, data: Dataset) -> Dataset:
        data = self.labels.applied(data)
        if self.earlier is None:
            return data
        merges = isinstance(self.earlier, FittedOnePass) and not self.resumes
        return with_labels_of(self.earlier.schema, data, borrow_classes=merges)

    def run(self, data: Dataset, checkpoint: Location | None) -> FittedPipeline:
        if not self.resumes:
            self.method.check_labels(data.schema)  # before the steps take their passes
        steps, data = fit_steps(self.steps, data)
        if self.resumes:
            fitted = fitting.partial_fit(self.method, data, self.earlier, checkpoint=checkpoint)
        else:
            fitted = fitting.fit(self.method, data, checkpoint=checkpoint)
        return FittedPipeline(steps, fitted)
