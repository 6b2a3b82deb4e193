"""Decisions of least expected loss."""

from typing import Any

from stream_clf.data.arrays import as_dataset
from stream_clf.models.pipeline import prepared
from stream_clf.selection.rule import Rule


def decide(model: Any, X: Any, loss_matrix: Any) -> Any:
    """For each row, the class whose expected loss is least. A tie goes to the first.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours that has probabilities. `calibrate` gives them to the others.
    X : Dataset or array-like of shape (n_rows, n_features)
    loss_matrix : array-like of shape (n_classes, n_classes)
        Rows are the truth and columns the decision, in the order of `classes_`.

    Returns
    -------
    array of shape (n_rows,)
        Labels. Lazy where `predict` is.
    """
    classifier, data = prepared(model, as_dataset(X))
    rule = Rule.for_predicting(classifier._scorer(), classifier.classes_, loss_matrix=loss_matrix)
    return data.per_row(rule, classifier.classes_[:0], "decide")
