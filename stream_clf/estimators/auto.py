"""The classifier that chooses its own model."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import method_of, set_attributes
from stream_clf.estimators.parts import flattened
from stream_clf.estimators.pipelines import fitted_pipeline_of, model_of
from stream_clf.estimators.rows import dataset_for
from stream_clf.models.attributes import describing_attributes
from stream_clf.models.auto import resolved
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod
from stream_clf.models.settings import Seed


@dataclass(eq=False, repr=False)
class AutoClassifier(Classifier):
    """A good model for the data, with nothing to set.

    A table gets boosted trees. Text, wide rows and rows with several labels get a linear SVM
    with the squared hinge: after tf-idf if the values are counts, with its C chosen, with
    probabilities, and with a threshold for each label if rows have several.

    Parameters
    ----------
    random_state : int, default=0
        Draws the folds on which the choices are made.

    Attributes
    ----------
    best_model_ : classifier or sklearn.pipeline.Pipeline
        The ordinary model that does the work. It is what `stream_clf.save` writes.
    thresholds_ : ndarray of shape (n_labels,)
        Only if rows have several labels.

    Examples
    --------
    >>> import stream_clf as sc
    >>> texts = ["wheat crop", "oil price", "wheat price", "oil well"] * 10
    >>> tags = [["grain"], ["crude", "trade"], ["grain", "trade"], ["crude"]] * 10
    >>> tagger = sc.AutoClassifier().fit(texts, tags)
    >>> tagger.classes_[tagger.predict(["the price of wheat"])[0] == 1].tolist()
    ['grain', 'trade']
    """

    random_state: Seed = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        auto = method_of(self)
        method, data = resolved(PipelineMethod((), auto), dataset_for(auto, X, y, sample_weight))
        return self._adopt(method.fit(data))

    def _adopt(self, fitted: FittedPipeline) -> Self:
        """Make this the model that does the work."""
        attributes = describing_attributes(fitted.classifier)
        attributes |= describing_attributes(fitted.parts[0])
        attributes["n_passes_"] = sum(part.n_passes for part in fitted.parts)
        return set_attributes(self, attributes | {"best_model_": model_of(fitted)})

    def _parts(self) -> list[BaseEstimator]:
        return flattened(self)

    def _whole(self) -> FittedPipeline:
        check_is_fitted(self)
        return fitted_pipeline_of(self)

    def _has_probabilities(self) -> bool:
        return True
