import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.estimators.pipelines import fitted_pipeline_of
from stream_clf.models import explain

FRUITS = ["apple", "fig", "plum"]


def top_features(model, n=10):
    return explain.top_features(fitted_pipeline_of(model), n)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        sc.MultinomialNB(),
        sc.ComplementNB(),
        sc.GaussianNB(),
        sc.QuadraticDiscriminantAnalysis(),
        sc.RidgeClassifier(),
        sc.LogisticRegression(),
        sc.LogisticRegression(multi_class="ovo"),
        make_pipeline(sc.features.TfidfTransformer(), sc.NearestCentroid()),
    ],
    ids=repr,
)
def test_each_class_is_explained_by_its_own_word(model, n_classes):
    y = np.arange(300) % n_classes
    counts = np.random.default_rng(0).poisson(1 + 3 * np.eye(4)[y])
    model.fit(pd.DataFrame(counts, columns=[*FRUITS, "the"]), np.array(FRUITS)[y])
    found = top_features(model, n=2)
    assert list(found) == FRUITS[:n_classes]
    for label, ((name, weight), (_, lesser)) in found.items():
        assert name == label and weight > max(lesser, 0)


def test_names_follow_the_steps_and_neighbours_have_none():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = X[:, 0] * X[:, 2] > 0
    model = make_pipeline(sc.features.QuadraticFeatures(), sc.RidgeClassifier()).fit(X, y)
    assert top_features(model)[True][0] == ("x0 x2", model[-1].coef_.max())
    assert top_features(model)[False][-1][1] < 0
    assert top_features(sc.KNeighborsClassifier().fit(X, y)) is None
