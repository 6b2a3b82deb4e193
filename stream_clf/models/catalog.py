"""The short name of each model, as the command line and `compare` spell it."""

from typing import Any

import stream_clf

MODELS = {
    "centroid": "NearestCentroid",
    "knn": "KNeighborsClassifier",
    "gaussian-nb": "GaussianNB",
    "multinomial-nb": "MultinomialNB",
    "bernoulli-nb": "BernoulliNB",
    "complement-nb": "ComplementNB",
    "lda": "LinearDiscriminantAnalysis",
    "qda": "QuadraticDiscriminantAnalysis",
    "least-squares": "RidgeClassifier",
    "logistic": "LogisticRegression",
    "probit": "ProbitRegression",
    "perceptron": "Perceptron",
    "sgd-logistic": "SGDLogisticRegression",
    "pegasos": "PegasosSVM",
    "svm": "LinearSVM",
}


def model_class(name: str) -> Any:
    if name not in MODELS:
        raise ValueError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return getattr(stream_clf, MODELS[name])
