"""Datasets with other labels: a model's classes, some classes only, or one against the rest."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import Recode, as_indicator, listed, meaning, positions, union
from stream_clf.data.loaders import filtered
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class LabelChoice:
    """The labels that a user typed: `only` these, and then one `positive` against the rest."""

    only: Sequence[str] = ()
    positive: str | None = None

    def __bool__(self) -> bool:
        return bool(self.only) or self.positive is not None

    def applied(self, data: Dataset) -> Dataset:
        return with_label_view(data, self._view(data.schema.labels.tolist()))

    def pos_label(self, model: Schema) -> Any:
        """The class that `positive` names, unless the model was fitted on it against the rest."""
        if self.positive is None or "positive" in model.label_view:
            return None
        return _known_label(self.positive, model.labels.tolist())

    def for_testing(self, model: Schema) -> "LabelChoice":
        """What is left to apply to a model's test data, besides the model's own choice."""
        choice = self if "positive" in model.label_view else LabelChoice(self.only)
        if not (model.label_view or model.multilabel):
            return choice  # a model of all classes may be evaluated on the rows of some
        choice.check_repeats(model)
        return LabelChoice()

    def check_repeats(self, model: Schema) -> None:
        """The choice may repeat what a model remembers, and nothing else."""
        remembered = model.label_view
        known = [*remembered.get("only", ()), remembered.get("positive")]
        for key, chosen in self._view(known).items():
            if chosen != remembered.get(key):
                flag = "--classes" if key == "only" else "--positive"
                then = f"with {flag} {remembered[key]}" if key in remembered else f"without {flag}"
                raise ValueError(f"The model was fitted {then}. Leave {flag} out, or fit anew.")

    def _view(self, known: Sequence[object]) -> dict[str, Any]:
        """The choice as a `Schema.label_view`, spelled like the `known` labels."""
        view: dict[str, Any] = {}
        if only := {_known_label(label, known) for label in self.only}:
            view["only"] = sorted(only, key=lambda label: (isinstance(label, str), label))
        if self.positive is not None:
            view["positive"] = _known_label(self.positive, known)
        return view


def _known_label(text: str, known: Sequence[object]) -> object:
    """The known label that a text means: "+1" finds 1, and "true" finds True."""
    if text in known:
        return text
    return next((label for label in known if meaning(label) == meaning(text.strip())), text)


def with_labels_of(model: Schema, data: Dataset, borrow_classes: bool) -> Dataset:
    """Training rows labelled as an earlier model's were. A day's rows may lack some labels."""
    data = with_label_view(data, model.label_view, strict=False)
    if borrow_classes and len(data.schema.labels) < 2:
        return with_classes(data, union([model.labels, data.schema.labels]))
    return data


def with_classes(data: Dataset, classes: Array, multilabel: bool = False) -> Dataset:
    """The same rows with targets that index `classes`, which must hold all their labels."""
    own, origin = data.schema.labels, data.schema.origin
    if data.schema.multilabel and not multilabel:
        raise DataError(
            f"{origin} has several labels a row, and the model has one. Fit a model on multilabel "
            f"data, or choose one label with {with_option_names('--positive')}."
        )
    lookup = positions(own, classes)
    if (lookup < 0).any():
        raise DataError(
            f"{origin} has the label {listed(own[lookup < 0])}, which is not among the classes "
            f"{listed(classes)}. If it is another spelling of one, translate it with "
            f"{with_option_names('--label-map OLD=NEW')}."
        )
    if own.dtype != classes.dtype or not np.array_equal(own, classes):
        data = data.then(Recode(lookup, len(classes)), classes=classes)
    if multilabel and not data.schema.multilabel:
        data = data.then(functools.partial(_as_indicator, len(classes)), multilabel=True)
    return data


def with_label_view(data: Dataset, view: dict[str, Any], strict: bool = True) -> Dataset:
    """Apply `Schema.label_view`: keep "only" some classes, then make one "positive".

    Test data may lack a named label; training data (`strict`) may not.
    """
    if not view or data.schema.label_view == view:
        return data
    if "only" in view:
        data = _only(data, _find(data, view["only"], strict))
    if "positive" in view:
        [position] = _find(data, [view["positive"]], strict)
        step = functools.partial(_one_against_rest, int(position))
        data = data.then(step, classes=np.array([0, 1]), multilabel=False)
    return data.derived(data.loaders, label_view=view)


def _find(data: Dataset, labels: Sequence[object], strict: bool) -> Array:
    found = positions(labels, data.schema.labels)
    if strict and (found < 0).any():
        raise DataError(
            f"{data.schema.origin} has no label {labels[int(np.argmin(found))]!r}. "
            f"Its labels are {listed(data.schema.labels)}."
        )
    return found


def _only(data: Dataset, found: Array) -> Dataset:
    """The rows of some classes; of multilabel data, all rows and those labels."""
    classes, kept = data.schema.labels, np.unique(found[found >= 0])
    lookup = np.full(len(classes), -1, np.int32)
    lookup[kept] = np.arange(len(kept))
    data = data.then(Recode(lookup, len(kept)), classes=classes[kept])
    if data.schema.multilabel:
        return data
    with data.mapped(_count_labelled, "select classes") as counts:
        loaders = [
            filtered(loader, _is_labelled, count)
            for loader, count in zip(data.loaders, counts, strict=True)
        ]
    data = data.derived(loaders)
    if not data.n_rows:
        raise DataError(
            f"{data.schema.origin} has no rows of the chosen classes "
            f"({with_option_names('--classes')})."
        )
    return data


def _is_labelled(chunk: Chunk) -> Array:
    return chunk.labels >= 0


def _count_labelled(chunk: Chunk) -> int:
    return int(np.count_nonzero(_is_labelled(chunk)))


def _as_indicator(n_classes: int, chunk: Chunk) -> Chunk:
    return replace(chunk, targets=as_indicator(n_classes, chunk.labels))


def _one_against_rest(position: int, chunk: Chunk) -> Chunk:
    labels = chunk.labels
    if labels.ndim == 1 or position < 0:  # -1 is a class that these rows lack
        hits = (labels if labels.ndim == 1 else labels[:, 0]) == position
    else:
        hits = labels[:, position]
    return replace(chunk, targets=hits.astype(np.int32))
