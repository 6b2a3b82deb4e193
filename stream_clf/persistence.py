"""Estimators to and from the model file."""

import dataclasses
import functools
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from stream_clf import archive
from stream_clf.archive import MODEL_VERSION
from stream_clf.errors import DataError
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.consistency import check_consistency
from stream_clf.models.pipeline import is_pipeline, split_model

# The only types that a file can make. Their names and fields are part of the format.
_TYPES = {
    "BernoulliNB": "models.bernoulli_nb",
    "CalibratedClassifier": "models.calibrated",
    "ComplementNB": "models.complement_nb",
    "GaussianNB": "models.gaussian_nb",
    "Inference": "solvers.inference",
    "KNeighborsClassifier": "models.neighbors",
    "Learner": "solvers.online",
    "LinearDiscriminantAnalysis": "models.lda",
    "LinearSVM": "models.svm",
    "LogisticRegression": "models.logistic",
    "MultinomialNB": "models.multinomial_nb",
    "NearestCentroid": "models.centroid",
    "PegasosSVM": "models.pegasos",
    "Perceptron": "models.perceptron",
    "ProbitRegression": "models.probit",
    "QuadraticDiscriminantAnalysis": "models.qda",
    "RidgeClassifier": "models.ridge",
    "SGDLogisticRegression": "models.sgd_logistic",
    "QuadraticFeatures": "features.quadratic",
    "StandardScaler": "features.scaler",
    "TfidfTransformer": "features.tfidf",
    "HeldRows": "models.neighbor_rows",
    "StoredRows": "models.neighbor_rows",
    "Moments": "stats.moments",
    "Scatter": "stats.scatter",
    "Sums": "stats.sums",
}


def save(model: Any, path: PathLike, *, storage_options: StorageOptions = None) -> None:
    """Write a fitted model to one file of JSON and arrays.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        One of ours, alone or after steps from `stream_clf.features`.
    path : str or path
        A file or an fsspec URL. A file that is there is replaced only by a complete one.
    storage_options : dict, optional
        For fsspec, such as credentials. They are not saved.
    """
    check_is_fitted(split_model(model)[1])
    archive.write(Location.of(path, storage_options), "model", MODEL_VERSION, model, _unpack)


def load(path: PathLike, *, storage_options: StorageOptions = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A file or an fsspec URL.
    storage_options : dict, optional
        For fsspec, such as credentials. They also serve the store of a `KNeighborsClassifier`.

    Returns
    -------
    classifier or sklearn.pipeline.Pipeline

    Raises
    ------
    DataError
        If the file is damaged, or was written in a newer format.
    """
    location = Location.of(path, storage_options)
    model = archive.read(location, "model", MODEL_VERSION, functools.partial(_rebuild, location))
    try:
        check_consistency(model)
    except Exception as error:  # any value may stand anywhere
        raise DataError(
            f"{location} is damaged: it holds no usable model ({error}). Restore it from a copy, "
            "or fit again."
        ) from None
    return model


def _unpack(value: Any) -> tuple[str, Mapping[str, Any]]:
    name = type(value).__name__
    if name == "Pipeline" and is_pipeline(value):
        return name, {"steps": list(value.steps)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return "None", {}  # fitting has drawn a seed from it, and that is saved
    if hasattr(value, "why_unsaved"):
        raise DataError(value.why_unsaved)
    if type(value).__module__ != f"stream_clf.{_TYPES.get(name)}":
        raise TypeError(f"A model that holds a {name} cannot be saved. Use plain values instead.")
    if isinstance(value, BaseEstimator):
        learnt = {key: item for key, item in vars(value).items() if key.endswith("_")}
        return name, {"parameters": value.get_params(deep=False), "learnt": learnt}
    return name, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _rebuild(file: Location, name: str, fields: dict[str, Any]) -> Any:
    if name == "Pipeline":
        from sklearn.pipeline import Pipeline

        return Pipeline(fields["steps"])
    if name == "None":
        return None
    kind = getattr(import_module(f"stream_clf.{_TYPES[name]}"), name)
    if name == "StoredRows":
        rows = kind(**fields)
        # Credentials for one kind of server are not offered to another.
        if file.is_local or rows.url.partition("://")[0] == file.url.partition("://")[0]:
            vars(rows)["location"] = Location.of(rows.url, file.options)
        return rows
    if not issubclass(kind, BaseEstimator):
        return kind(**fields)
    if any(key[-1] != "_" or hasattr(kind, key) for key in fields["learnt"]):
        raise ValueError(f"a {name} has an attribute that fitting does not set")
    estimator = kind(**fields["parameters"])
    vars(estimator).update(fields["learnt"])
    return estimator
