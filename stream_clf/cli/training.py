"""The three ways in which `fit` starts: afresh, like an earlier model, or on top of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone

from stream_clf.cli import terminal
from stream_clf.cli.modelling import Labels, Steps, configured, new_classifier
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes, with_label_view
from stream_clf.data.labels.classes import union
from stream_clf.location import Location
from stream_clf.models.catalog import model_class
from stream_clf.models.iterative import IterativeClassifier
from stream_clf.models.one_pass import OnePassClassifier
from stream_clf.models.pipeline import chained, learner_of, split_model


@dataclass
class Training:
    """What is to be fitted. A step that is fitted already stays frozen."""

    classifier: Any
    steps: list[Any]
    labels: Labels
    label_view: dict[str, Any] = field(default_factory=dict)  # an earlier model's
    peer: Any = None  # the classifier that this one is meant to merge with
    resumes: bool = False

    @classmethod
    def afresh(
        cls, name: str, parameters: Mapping[str, Any], seed: int, steps: Steps, labels: Labels
    ) -> "Training":
        return cls(new_classifier(name, parameters, seed), steps.unfitted(), labels)

    @classmethod
    def like(
        cls,
        earlier: Any,
        name: str | None,
        parameters: Mapping[str, Any],
        seed: int,
        steps: Steps,
        labels: Labels,
    ) -> "Training":
        """Two models merge only if they saw the same columns, so fitted steps are handed on."""
        peer, fitted = learner_of(earlier), split_model(earlier)[0]
        if name is None:
            training = cls(configured(clone(peer), parameters), steps.unfitted(), labels)
        else:
            training = cls.afresh(name, parameters, seed, steps, labels)
        same_kind = type(training.classifier) is type(peer)
        if fitted and steps.allow(fitted) and (same_kind or training.steps):
            training.steps = fitted
            names = ", ".join(type(step).__name__ for step in fitted)
            terminal.note(f"The feature steps are those of the earlier model, frozen: {names}.")
        if same_kind and labels.view(()) == {}:
            training.peer, training.label_view = peer, peer.label_view_
        return training

    @classmethod
    def resuming(
        cls,
        earlier: Any,
        name: str | None,
        parameters: Mapping[str, Any],
        steps: Steps,
        labels: Labels,
    ) -> "Training":
        fitted, classifier = split_model(earlier)
        kind = type(classifier).__name__
        if not hasattr(classifier, "partial_fit"):
            raise ValueError(
                f"A {kind} cannot be resumed: only one-pass and online models can learn more rows, "
                "such as multinomial-nb, lda, sgd-logistic and pegasos. Fit it on all the data; "
                "--checkpoint lets an interrupted fit go on."
            )
        if name is not None and model_class(name) is not type(classifier):
            raise ValueError(f"The model to resume is a {kind}, not {name}. Leave --model out.")
        if not steps.allow(fitted):
            raise ValueError(
                "--resume keeps the model's feature steps frozen, and these flags name others. "
                "Leave them out."
            )
        if "max_iter" in parameters:
            terminal.warn("--resume takes one epoch, whatever max_iter is.")
        labels.check_repeats(classifier.label_view_)
        return cls(
            configured(classifier, parameters),
            fitted,
            Labels(),
            classifier.label_view_,
            resumes=True,
        )

    def check_can_checkpoint(self) -> None:
        if not isinstance(self.classifier, IterativeClassifier):
            raise ValueError(
                f"--checkpoint is for iterative and online models. {type(self.classifier).__name__}"
                " reads the data once, so leave it out."
            )

    def labelled(self, data: Dataset) -> Dataset:
        """A day's rows may lack a label that the earlier model chose."""
        return with_label_view(self.labels.applied(data), self.label_view, strict=False)

    def run(self, data: Dataset, checkpoint: Location | None) -> Any:
        classifier = self.classifier
        if isinstance(self.peer, OnePassClassifier) and len(data.schema.labels) < 2:
            data = with_classes(data, union([self.peer.classes_, data.schema.labels]))
        if not self.resumes:
            classifier._check_labels(data.schema)  # before the steps take their passes
        for step in self.steps:
            data = (step if hasattr(step, "n_features_in_") else step.fit(data)).transform(data)
        learn = classifier.partial_fit if self.resumes else classifier.fit
        learn(data, **({} if checkpoint is None else {"checkpoint": checkpoint}))
        return chained(self.steps, classifier)
