"""Every classifier, by its short name."""

from stream_clf.models.registry import classifier_named, classifier_names

MODELS = {name: classifier_named(name).title for name in classifier_names()}


def model_class(name):
    return classifier_named(name).estimator_class
