"""What all models of mergeable statistics share: one read, `partial_fit` and `merge`."""

import functools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.data.recipe import StoredRecipe
from stream_clf.errors import DataWarning
from stream_clf.estimators.pipelines import fitted_pipeline_of, model_of
from stream_clf.models.pipeline import FittedPipeline
from tests.containers import chunk_sizes
from tests.estimators.test_contract import N_ROWS, assert_same, rows

MODELS = [
    sc.GaussianNB(),
    sc.MultinomialNB(fit_prior=False),
    sc.BernoulliNB(binarize=1.5),
    sc.ComplementNB(),
    sc.LinearDiscriminantAnalysis(shrinkage="oas"),
    sc.QuadraticDiscriminantAnalysis(reg_param=0.1),
    sc.NearestCentroid(shrink_threshold=0.5),
    sc.RidgeClassifier(),
    sc.RidgeClassifier(class_weight="balanced"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@given(st.sampled_from(MODELS), chunk_sizes(N_ROWS), st.sampled_from([np.asarray, sp.csr_array]))
def test_partial_fit_in_any_batches_equals_fit(model, sizes, layout):
    X, y, weights = rows(3, sort=True)
    stepwise = clone(model)
    for batch in np.split(np.arange(N_ROWS), np.cumsum(sizes)[:-1]):
        if len(batch):
            stepwise.partial_fit(layout(X[batch]), y[batch], [0, 1, 2], weights[batch])
    assert_same(stepwise, clone(model).fit(X, y, weights), X)


@each_model
def test_merge_of_different_classes_equals_fit_and_changes_neither_side(model):
    X, y, weights = rows(4, sort=True)
    y = np.array(["a", "bb", "ccc", "dddd"])[y]
    early, late = (clone(model).fit(X[s], y[s], weights[s]) for s in np.s_[:100, 100:])
    before = early.decision_function(X)
    whole = clone(model).fit(X, y, weights)
    for merged in early.merge(late), late.merge(early):
        np.testing.assert_array_equal(merged.classes_, whole.classes_)
        assert_same(merged, whole, X)
    np.testing.assert_array_equal(early.decision_function(X), before)
    assert_same(early.partial_fit(X[100:], y[100:], sample_weight=weights[100:]), whole, X)


@each_model
@pytest.mark.parametrize("classes", [[0, 1], [-1, 0, 1]])
def test_a_class_without_rows_is_never_predicted(model, classes):
    X, y, _ = rows(2)
    present = y >= (len(classes) == 2)
    model = clone(model).partial_fit(X[present], y[present], classes=classes)
    assert classes[0] not in model.predict(X)
    assert not np.isnan(model.decision_function(X)).any()
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(X)[:, 0].any()
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each_model
def test_each_block_is_read_once(model):
    X, y, _ = rows(3)
    reads = []
    blocks = da.from_array(X, chunks=(50, -1))
    counted = blocks.map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])
    assert clone(model).fit(counted, y).n_passes_ == 1
    assert sum(reads) == N_ROWS


def merge_models(models):
    return model_of(functools.reduce(FittedPipeline.merge, map(fitted_pipeline_of, models)))


def test_models_that_cannot_merge_are_refused_by_name(tmp_path):
    X, y, _ = rows(2)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = sc.BernoulliNB().fit(frame, y)
    others = {
        "the other a GaussianNB": sc.GaussianNB().fit(X, y),
        "alpha is 1.0 in one and 2 in the other": sc.BernoulliNB(alpha=2).fit(X, y),
        "5 features and the other 4": sc.BernoulliNB().fit(X[:, :4], y),
        "'a' where the other has 'e'": sc.BernoulliNB().fit(frame.iloc[:, ::-1], y),
        "text and others are numbers": sc.BernoulliNB().fit(X, np.array(["no", "yes"])[y]),
        "binarize was 1": sc.BernoulliNB(binarize=1).fit(X, y).set_params(binarize=0.0),
    }
    for cause, other in others.items():
        with pytest.raises(sc.DataError, match=cause):
            model.merge(other)
    data = as_dataset(X, y)
    a, b = (
        sc.GaussianNB().fit(data.derived(data.loaders, recipe=StoredRecipe({"v": v})))
        for v in (1, 2)
    )
    with pytest.raises(sc.DataError, match="different recipes"):
        a.merge(b)


def test_pipelines_merge_only_with_the_same_steps():
    X, y, _ = rows(2)
    for step in sc.features.QuadraticFeatures(), sc.features.StandardScaler():
        pipeline = make_pipeline(step, sc.GaussianNB())
        thirds = [clone(pipeline).fit(X[n::3], y[n::3]) for n in range(3)]
        if isinstance(step, sc.features.StandardScaler):
            with pytest.raises(sc.DataError, match=r"feature steps .*different rows"):
                merge_models(thirds)
        else:
            assert_same(merge_models(thirds)[-1], pipeline.fit(X, y)[-1], step.transform(X))
    with pytest.raises(sc.DataError, match="KNeighborsClassifier cannot merge"):
        merge_models([sc.KNeighborsClassifier().fit(X, y)] * 2)


def test_partial_fit_keeps_rows_that_do_not_yet_make_a_model():
    X, y, _ = rows(2)
    model = sc.QuadraticDiscriminantAnalysis()
    with pytest.warns(DataWarning, match="cannot predict yet"):
        model.partial_fit(X[:6], y[:6], classes=[0, 1])
    with pytest.raises(sc.DataError, match="singular"):
        model.predict(X)
    assert_same(model.partial_fit(X[6:], y[6:]), clone(model).fit(X, y), X)
    with pytest.raises(sc.DataError, match="label 1, which is not among the classes 0, 2"):
        model.partial_fit(X, y, classes=[0, 2])


@pytest.mark.parametrize(
    "model",
    [
        sc.MultinomialNB(alpha=-1),
        sc.MultinomialNB(alpha=[1, 2]),
        sc.MultinomialNB(prior_from="words"),
        sc.BernoulliNB(class_prior=[0.2, 0.3, 0.5]),
        sc.GaussianNB(priors=[-1, 2]),
        sc.GaussianNB(var_smoothing=np.nan),
        sc.LinearDiscriminantAnalysis(shrinkage="auto"),
        sc.LinearDiscriminantAnalysis(n_components=2),
        sc.QuadraticDiscriminantAnalysis(reg_param=2),
        sc.NearestCentroid(priors="equal"),
        sc.RidgeClassifier(class_weight={7: 1}),
        sc.KNeighborsClassifier(n_neighbors=0),
    ],
    ids=repr,
)
def test_a_bad_setting_is_refused_by_name(model):
    with pytest.raises(ValueError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(*rows(2))
