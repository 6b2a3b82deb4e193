"""Checking that the parts of a model fit each other, since kernels trust what they are given.

A model that we fitted is consistent. One that was read from a file need not be.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from stream_clf.chunk import MAX_FEATURES, Chunk, checked
from stream_clf.data.schema import Schema
from stream_clf.features.base import Transforms
from stream_clf.kernels.rows import Csr
from stream_clf.models.base import Classifier
from stream_clf.models.calibrated import CalibratedClassifier
from stream_clf.models.iterative import IterativeClassifier
from stream_clf.models.neighbor_rows import HeldRows, StoredRows
from stream_clf.models.neighbors import KNeighborsClassifier
from stream_clf.models.one_pass import OnePassClassifier
from stream_clf.models.online import OnlineClassifier
from stream_clf.models.pipeline import split_model
from stream_clf.solvers.online import Learner
from stream_clf.solvers.problems import Problems
from stream_clf.stats.moments import Moments, MomentsOf
from stream_clf.stats.scatter import Scatter, ScatterOf
from stream_clf.stats.sums import Sums

# The shapes of float64 attributes: in features, classes, scores, the columns that QDA uses, and
# the components of LDA.
_SHAPES = {
    "d": "mean_ scale_ idf_ xbar_",
    "k": "class_prior_ priors_ _offsets_",
    "s": "intercept_ slope_ offset_",
    "kd": "theta_ means_",
    "sd": "coef_",
    "2s": "_limits_",
    "kuu": "_whiteners_",
    "dc": "scalings_",
}
_VALUE_TYPES = np.uint8, np.float32, np.float64
_INDEX_TYPES = np.uint16, np.uint32


def check_consistency(model: Any) -> None:
    """Raise if predicting, learning more or merging would hand a kernel arrays that do not fit."""
    steps, classifier = split_model(model)
    for estimator in (*steps, classifier):
        _check_estimator(estimator)
    for step, following in pairwise([*steps, classifier]):
        _require(isinstance(step, Transforms), "a step")
        step._step()
        _require(step._width_out() == following.n_features_in_, "the width of a step")


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} does not fit the rest")


def _array(value: Any, shape: tuple[int, ...], part: str, *types: type) -> None:
    fits = isinstance(value, np.ndarray) and value.shape == shape
    _require(fits and value.dtype in (types or (np.float64,)), part)


def _count(value: Any, least: int, most: int, part: str) -> None:
    _require(type(value) is int and least <= value <= most, part)


def _check_estimator(estimator: Any) -> None:
    _count(width := estimator.n_features_in_, 1, MAX_FEATURES, "n_features_in_")
    _require(isinstance(estimator.recipe_, dict | None), "recipe_")
    if hasattr(estimator, "feature_names_in_"):
        _array(estimator.feature_names_in_, (width,), "feature_names_in_", object)
    sizes = {"d": width, "2": 2}
    if not isinstance(estimator, Classifier):
        estimator._check(Schema(1, width, sparse=True))
        _check_shapes(estimator, sizes)
        return
    _check_classes(estimator)
    sizes |= {"k": len(estimator.classes_), "s": _n_scores(estimator)}
    if isinstance(estimator, OnePassClassifier):
        _check_summary(estimator)
        if estimator._fault_ is not None:  # it refuses to predict, and learns from the summary
            _require(isinstance(estimator._fault_, str), "_fault_")
            return
    if hasattr(estimator, "_columns_"):
        columns = estimator._columns_
        _array(columns, (len(columns),), "_columns_", np.int64)
        _require(np.array_equal(columns, np.unique(columns.clip(0, width - 1))), "_columns_")
        sizes["u"] = len(columns)
    if hasattr(estimator, "scalings_"):
        sizes["c"] = min(estimator.scalings_.shape[1], width)
    if hasattr(estimator, "theta_"):
        _array(estimator.var_, (sizes["k"], width), "var_")
        _array(estimator._used_, (sizes["k"], width), "_used_", np.bool_)
    _check_shapes(estimator, sizes)
    if isinstance(estimator, OnlineClassifier):
        _check_learner(estimator, sizes["s"])
    if isinstance(estimator, CalibratedClassifier):
        _check_estimator(inner := estimator.estimator)
        same = inner.n_features_in_ == width and inner.multilabel_ == estimator.multilabel_
        _require(same and np.array_equal(inner.classes_, estimator.classes_), "estimator")
        _require(vars(estimator).keys() >= {"slope_", "offset_", "_limits_"}, "the calibration")
    elif isinstance(estimator, KNeighborsClassifier):
        _check_training(estimator)  # its scorer would open a store, which loading must not
    else:
        with np.errstate(all="ignore"):
            estimator._scorer()  # which needs every attribute that predicting does


def _check_shapes(estimator: Any, sizes: Mapping[str, int]) -> None:
    for axes, names in _SHAPES.items():
        for name in vars(estimator).keys() & names.split():
            _array(getattr(estimator, name), tuple(sizes[axis] for axis in axes), name)


def _check_classes(model: Classifier) -> None:
    classes = model.classes_
    _require(type(model.multilabel_) is bool, "multilabel_")
    _require(model._takes_multilabel or not model.multilabel_, "multilabel_")
    _require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_")
    _require(len(classes) >= 2 - model.multilabel_, "classes_")
    _require(np.array_equal(np.unique(classes).tolist(), classes), "classes_")
    _require(isinstance(model.label_view_, dict), "label_view_")


def _n_scores(model: Classifier) -> int:
    n_classes, strategy = len(model.classes_), None
    if isinstance(model, IterativeClassifier):
        strategy = model.multi_class_
        known = ["binary"] if n_classes == 2 else model._multi_classes
        _require(strategy in (["ovr"] if model.multilabel_ else known), "multi_class_")
    return len(Problems(n_classes, model.multilabel_, strategy == "ovo"))


def _check_summary(model: OnePassClassifier) -> None:
    width, n_classes, summary = model.n_features_in_, len(model.classes_), model._summary_
    settings = model._summarised_with_
    _require(settings.keys() == set(model._summary_settings), "_summarised_with_")
    _require(isinstance(settings.get("binarize"), int | float | None), "_summarised_with_")
    _require(type(model._hashed_) is bool, "_hashed_")
    for column in model._reference_columns_:
        _count(column, 0, width - 1, "_reference_columns_")
    schema = Schema(1, width, sparse=False, classes=model.classes_)
    reducer = type(model)(**settings)._reducer(schema)
    if isinstance(reducer, ScatterOf):
        _require(isinstance(summary, Scatter) and summary.pooled is reducer.pooled, "_summary_")
        _array(summary.matrices, (1 if reducer.pooled else n_classes, width, width), "_summary_")
        summary = summary.moments
    if isinstance(reducer, ScatterOf | MomentsOf):
        _require(isinstance(summary, Moments), "_summary_")
        _array(summary.cells, (n_classes, width, 4), "_summary_")
    else:
        _require(isinstance(summary, Sums), "_summary_")
        _array(summary.sums, (n_classes, width), "_summary_")
    _array(summary.weights, (n_classes,), "_summary_")


def _check_learner(model: OnlineClassifier, n_problems: int) -> None:
    learner, width = model._learner_, model.n_features_in_
    _require(isinstance(learner, Learner), "_learner_")
    _array(learner.v, (width, n_problems), "_learner_")
    _array(learner.a, (width * bool(len(learner.a)), n_problems), "_learner_")
    _array(learner.numbers, Learner.new(0, n_problems, False).numbers.shape, "_learner_")
    _count(learner.shards, 1, 1, "_learner_")
    _require(type(model._seed_) is int and model._seed_ >= 0, "_seed_")
    _require(type(model.history_) is list, "history_")
    for entry in model.history_:
        _require(
            all(type(entry[key]) is float for key in ("objective", "loss", "mistakes")), "history_"
        )


def _check_training(model: KNeighborsClassifier) -> None:
    training: Any = model._training_
    width = model.n_features_in_
    _require(type(model._sparse_) is bool, "_sparse_")
    _count(model.n_samples_fit_, 1, 2**63, "n_samples_fit_")
    if isinstance(training, StoredRows):  # its parts are checked as they are read
        _require(isinstance(training.url, str), "_training_")
        return
    _require(isinstance(training, HeldRows) and training.blocks, "_training_")
    for chunk in training.parts():
        _check_chunk(chunk, width, len(model.classes_), model._sparse_)


def _check_chunk(chunk: Chunk, width: int, n_classes: int, sparse: bool) -> None:
    rows, n_rows, part = chunk.rows, len(chunk.labels), "_training_"
    _require(isinstance(rows, Csr) == sparse, part)
    if isinstance(rows, Csr):
        _count(rows.width, width, width, part)
        _array(rows.values, (len(rows.values),), part, *_VALUE_TYPES)
        _array(rows.indices, rows.values.shape, part, *_INDEX_TYPES)
        _array(rows.indptr, (n_rows + 1,), part, np.int64)
    else:
        _array(rows, (n_rows, width), part, *_VALUE_TYPES)
    _array(chunk.labels, (n_rows,), part, np.int32)
    _require(0 <= chunk.labels.min() <= chunk.labels.max() < n_classes, part)
    _array(chunk.picked, (n_rows,), part, np.int64)
    _array(chunk.row_weights, (n_rows,), part)
    _require(checked(chunk, "A training row") is chunk, part)
