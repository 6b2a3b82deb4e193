"""Boosted trees."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.iterative import fit
from stream_clf.models.settings import ClassWeight, Seed


@dataclass(eq=False, repr=False)
class BoostedTreesClassifier(Classifier):
    """Gradient-boosted trees on the log loss, for a table of any size. They need no tuning.

    NaN is a missing value. Categories are learnt through the mean label of each level, and so are
    whole numbers that turn out to be ids. One tree serves all classes.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        The number of trees. "auto" stops when held-out rows gain no more. Those rows are the latest
        if the data has a `time`, and whole groups if it has a `group`.
    learning_rate : float or "auto", default="auto"
        The share of each tree's step that is taken. "auto" grows with the rows.
    max_leaf_nodes : int or "auto", default="auto"
        The most leaves of a tree, up to 256. "auto" grows with the rows and the classes.
    monotone : dict, optional
        By column, 1 if the score of `classes_[1]` may only rise with it, and -1 if it may only
        fall. Of "fraud" and "legit" that is "legit", whichever is the positive class.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label.
    random_state : int, default=0
        Draws the held-out rows, the samples and the columns of each tree. With one seed, the trees
        are the same for any chunks, threads, memory and workers.

    Attributes
    ----------
    n_estimators_, learning_rate_, max_leaf_nodes_ : int, float, int
        The settings of the fit.
    validation_loss_ : float or None
        The log loss of the held-out rows, at the number of trees that they chose.
    input_names_ : list of str
        The columns of the table, and the parts of its dates.
    feature_importances_ : ndarray of shape (n_inputs,)
        For each of those, its share of the variance that the splits give the trees.

    Examples
    --------
    >>> import stream_clf as sc
    >>> X = [[a, b] for a in range(20) for b in range(20)]
    >>> y = [(a < 10) == (b < 5) for a, b in X]
    >>> sc.BoostedTreesClassifier().fit(X, y).predict([[2, 2], [2, 12], [15, 12]])
    array([ True, False,  True])
    """

    n_estimators: int | str = "auto"
    _: KW_ONLY
    learning_rate: float | str = "auto"
    max_leaf_nodes: int | str = "auto"
    monotone: Mapping[Any, int] | None = None
    class_weight: ClassWeight = None
    random_state: Seed = 0

    fit = fit
