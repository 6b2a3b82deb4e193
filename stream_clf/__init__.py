"""Classifiers that give the in-memory answer on data of any size, in bounded memory."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: scikit-learn, numba and Dask together take seconds to import.
_HOMES = {
    "DataError": "errors",
    "DataWarning": "errors",
    "Dataset": "data.dataset",
    "config": "engine.config",
    "convert": "api.reading",
    "open_dataset": "api.reading",
    "write_dataset": "api.reading",
    "save": "persistence",
    "load": "persistence",
    "evaluate": "selection.evaluate",
    "evaluate_scores": "selection.evaluate",
    "write_predictions": "selection.predictions",
    "decide": "selection.decide",
    "calibrate": "selection.calibrate",
    "cross_validate": "selection.cross_validate",
    "compare": "selection.compare",
    "BernoulliNB": "models.bernoulli_nb",
    "ComplementNB": "models.complement_nb",
    "GaussianNB": "models.gaussian_nb",
    "MultinomialNB": "models.multinomial_nb",
    "LinearDiscriminantAnalysis": "models.lda",
    "QuadraticDiscriminantAnalysis": "models.qda",
    "NearestCentroid": "models.centroid",
    "RidgeClassifier": "models.ridge",
    "KNeighborsClassifier": "models.neighbors",
    "LogisticRegression": "models.logistic",
    "ProbitRegression": "models.probit",
    "Perceptron": "models.perceptron",
    "SGDLogisticRegression": "models.sgd_logistic",
    "PegasosSVM": "models.pegasos",
    "LinearSVM": "models.svm",
}
_PACKAGES = ("features", "metrics", "report", "synthetic")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
